//! The state machine of one rank of a group, through which the background thread drives the rank's [`Mailbox`].

use std::sync::Arc;

use slabwire_data::Error;
use slabwire_job::{Handled, Identity, Input, JoinState, OUT_OF_TURN, Outbox, Rank, Shared, Time};
use slabwire_peer::{LinkId, Route};
use slabwire_wire::message::Message;

use super::Mailbox;
use crate::blame::Blame;

/// Hands what the leader and the links say to the mailbox, and wakes the user when there is news.
pub struct GroupRank {
    pub mailbox: Arc<Shared<Mailbox>>,
    pub identity: Identity,
    pub jobs: Vec<String>,
}

impl Rank for GroupRank {
    fn on_leader(&mut self, message: Message, _: Time) -> Handled {
        let mut mailbox = self.mailbox.lock();
        match message {
            Message::Waiting(what) => mailbox.waiting_for = what,
            Message::World(world) if mailbox.world.is_none() => {
                mailbox.on_world(world, &self.identity, &self.jobs)
            }
            Message::Notices(notices) => mailbox.on_notices(notices),
            Message::End(Err(error)) => mailbox.fail(error),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_input(&mut self, input: Input) -> Handled {
        self.mailbox.lock().on_input(input)
    }

    fn on_rerouted(&mut self, link: LinkId, route: &Route) {
        self.mailbox.lock().on_route(link, route);
    }

    fn on_join_state(&mut self, join_state: JoinState) {
        let mut mailbox = self.mailbox.lock();
        let job = self.identity.job.clone();
        match join_state {
            JoinState::Waiting(rank, why) if self.identity.rank > 0 => {
                mailbox.waiting_for = format!("rank {rank} of job {job:?}: {why}")
            }
            JoinState::Waiting(..) | JoinState::Joined => {}
            JoinState::RefusedByHub(error) | JoinState::Refused(error) => mailbox.fail(error),
            JoinState::Orphaned(..) if mailbox.has_left => mailbox.dependants = 0..0,
            JoinState::Orphaned(rank, cause) => {
                let error = match mailbox.world {
                    Some(_) => mailbox.lost_error(mailbox.job_ranks.start + rank, cause),
                    None => Error::RankLost { job, rank, cause },
                };
                // It will end because of this, even if its user is closing and has had no error.
                mailbox.blame = mailbox.blame.take().or(Blame::of(&error));
                mailbox.owes_blame |= mailbox.is_closing;
                mailbox.fail(error)
            }
        }
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        let mut mailbox = self.mailbox.lock();
        mailbox.poll_shortcuts(now, out);
        if mailbox.poll(out) {
            out.poll_at(now);
        }
        if std::mem::take(&mut mailbox.has_news) {
            self.mailbox.wake_user();
        }
    }

    /// A rank passes on what becomes of the ranks below it in the job's tree, so it stays until they have gone.
    fn is_finished(&self) -> bool {
        let mailbox = self.mailbox.lock();
        let has_ended = mailbox.is_aborted
            || (mailbox.is_closing && mailbox.failure.is_some())
            || (mailbox.has_left && mailbox.remaining_rank().is_none());
        has_ended && !mailbox.owes_blame
    }
}
