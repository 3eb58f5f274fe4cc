//! The three parts that writers, readers and groups each fill in their own way.
//!
//! Every process has a rank and a gatherer. The gatherers form the job's [`Tree`](crate::Tree), and the leader sits on
//! top of rank 0's. So the leader deals with one party, however many ranks there are.

use slabwire_data::Error;
use slabwire_peer::{Contact, LinkId, News, Route};
use slabwire_wire::message::{Lookup, Message};
use slabwire_wire::report::RankCount;
use slabwire_wire::status::JobStatus;

use crate::{Handled, Input, OUT_OF_TURN, Outbox, Time};

/// What every rank does for its own user.
pub trait Rank {
    /// Takes a message from the job's own leader.
    fn on_leader(&mut self, message: Message, now: Time) -> Handled;
    /// Takes an input from a link to another job's rank.
    fn on_input(&mut self, input: Input) -> Handled;
    /// Takes news of the way that a link takes.
    fn on_rerouted(&mut self, _: LinkId, _: &Route) {}
    /// Takes a change in how the rank stands with its job.
    fn on_join_state(&mut self, join_state: JoinState);
    /// Does all that can be done now, and puts what comes of it into `out`.
    fn poll(&mut self, now: Time, out: &mut Outbox);
    /// Whether its user has closed or dropped it, and it has nothing left to do.
    fn is_finished(&self) -> bool;
}

/// How a rank stands with its job.
#[derive(Debug)]
pub enum JoinState {
    /// It has not joined yet. This is its parent's rank, or its own if it is rank 0, and the reason.
    Waiting(usize, String),
    /// The hub turns it away, though that may yet be mended.
    RefusedByHub(Error),
    /// It has a way to the leader, who is listed.
    Joined,
    /// The job has turned it away for good.
    Refused(Error),
    /// This rank is lost for this reason, and the way to the leader led through it.
    Orphaned(usize, String),
}

/// Merges what its children say into one message for its parent, and passes on to them what comes down.
///
/// Children are numbered as in [`Tree::children`](crate::Tree::children), so child 0 is the process's own rank.
pub trait Gatherer {
    fn on_joined(&mut self, child: usize, contact: Contact, out: &mut Outbox);
    fn on_child(&mut self, child: usize, message: Message, now: Time, out: &mut Outbox) -> Handled;
    /// A child's link has ended, or the process's own rank is finished.
    fn on_child_gone(&mut self, child: usize, cause: String, now: Time, out: &mut Outbox);
    fn on_parent(&mut self, message: Message, out: &mut Outbox) -> Handled;
    /// Answers a reader rank's question about the blocks of the ranks below this one.
    fn on_lookup(&mut self, _: LinkId, _: Lookup, _: &mut Outbox) -> Handled {
        OUT_OF_TURN
    }
    fn poll(&mut self, now: Time, out: &mut Outbox);
    /// Whether its children can do without it. It is asked only once the process's own rank is finished.
    fn is_finished(&self) -> bool;
}

/// Keeps a job's books.
pub trait Leader {
    /// Takes what the directory has to tell.
    fn on_news(&mut self, news: News, now: Time);
    /// Takes the ranks that have yet to join.
    fn on_absent(&mut self, ranks: Option<RankCount>);
    /// Takes a message from rank 0's gatherer, which speaks for all ranks.
    fn on_ranks(&mut self, message: Message, now: Time, out: &mut Outbox) -> Handled;
    /// Takes an input from a link to another job's leader.
    fn on_input(&mut self, input: Input, now: Time, out: &mut Outbox) -> Handled;
    /// Ends the run, and tells the ranks why.
    fn fail(&mut self, error: Error, out: &mut Outbox);
    fn poll(&mut self, now: Time, out: &mut Outbox);
    /// Whether the run still claims its name.
    fn is_live(&self) -> bool;
    /// Whether nobody needs it any more.
    fn is_finished(&self) -> bool;
    fn status(&self) -> JobStatus;
}
