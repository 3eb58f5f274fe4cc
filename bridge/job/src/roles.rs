//! The two parts that writers, readers and groups each fill in their own way.

use slabwire_data::Error;
use slabwire_peer::{Contact, News};
use slabwire_wire::message::Message;
use slabwire_wire::status::JobStatus;

use crate::{Handled, Input, Outbox, Time};

/// What every rank does, rank 0 included.
pub trait Rank {
    /// Takes a message from the job's own leader.
    fn on_leader(&mut self, message: Message, now: Time) -> Handled;
    /// Takes an input from a link to another job's rank.
    fn on_input(&mut self, input: Input) -> Handled;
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
    /// It has no leader yet, for this reason.
    Waiting(String),
    /// The hub turns it away, though that may yet be mended.
    RefusedByHub(Error),
    /// It has a leader, who is listed.
    Joined,
    /// The leader has turned it away for good.
    Refused(Error),
    /// The link to its leader has ended, for this reason.
    Orphaned(String),
}

/// Keeps a job's books.
pub trait Leader {
    /// Takes what the directory has to tell.
    fn on_news(&mut self, news: News, now: Time);
    fn on_joined(&mut self, rank: usize, contact: Contact, out: &mut Outbox);
    /// Takes a message from one of the job's own ranks.
    fn on_rank(&mut self, rank: usize, message: Message, now: Time) -> Handled;
    fn on_rank_lost(&mut self, rank: usize, cause: String, out: &mut Outbox);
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
