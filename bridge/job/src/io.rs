//! What goes into a state machine, and what comes out of it.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use slabwire_peer::{Chunk, Contact, LinkError, LinkId, News, Route};
use slabwire_wire::message::{DepartureNote, Message};

/// A moment, as the time since the process opened its writer, reader or group.
pub type Time = Duration;

#[derive(Debug)]
pub enum Input {
    Opened(LinkId, Route),
    Rerouted(LinkId, Route),
    Message(LinkId, Message),
    Data(LinkId, Data),
    /// The peer has a chunk of this many bytes.
    Sent(LinkId, usize),
    Closed(LinkId, LinkError),
    News(News),
}

/// Consecutive bytes of the answer to a fetch.
#[derive(Debug)]
pub struct Data {
    pub ticket: u64,
    pub offset: usize,
    pub fragments: Vec<Bytes>,
}

#[derive(Debug)]
pub enum Action {
    Send(LinkId, Message),
    SendChunk(LinkId, Chunk),
    /// Opens a link to a process. The flag says whether that is a rank of this job.
    Dial(LinkId, Contact, bool),
    /// Opens a link to the leader that is listed under the first of these names that has one, whenever there is one.
    Find {
        link: LinkId,
        names: Vec<String>,
        /// Whether that leader is this job's own.
        is_own_job: bool,
        /// Whether an earlier link to it has failed.
        after_failure: bool,
        /// The directory is to go on telling what becomes of that leader.
        is_watched: bool,
    },
    /// Closes a link, with the peer's fault if there is one, and otherwise in good order.
    Close(LinkId, Option<LinkError>),
    /// Claims this name in the directory, until `Unlist`.
    List(String),
    Unlist,
    /// Replaces what this job has left in the directory.
    LeaveNote(DepartureNote),
}

/// What a peer sent that it should not have. Its link is closed, and nothing else comes of it.
#[derive(Debug)]
pub struct Violation(pub &'static str);

pub type Handled = Result<(), Violation>;

pub const OUT_OF_TURN: Handled = Err(Violation("a message out of turn"));

/// Collects what the machines want done.
#[derive(Debug, Default)]
pub struct Outbox {
    pub actions: Vec<Action>,
    pub(crate) to_leader: VecDeque<Message>,
    pub(crate) to_ranks: VecDeque<(usize, Message)>,
    links: u64,
    /// The earliest time at which a machine wants to be polled again.
    pub(crate) alarm: Option<Time>,
}

impl Outbox {
    pub fn send(&mut self, link: LinkId, message: Message) {
        self.actions.push(Action::Send(link, message));
    }

    pub fn tell_leader(&mut self, message: Message) {
        self.to_leader.push_back(message);
    }

    /// Nothing comes of it if the rank has not joined.
    pub fn tell_rank(&mut self, rank: usize, message: Message) {
        self.to_ranks.push_back((rank, message));
    }

    pub fn close(&mut self, link: LinkId) {
        self.actions.push(Action::Close(link, None));
    }

    pub fn dial(&mut self, contact: Contact, is_own_job: bool) -> LinkId {
        self.links += 1;
        self.actions.push(Action::Dial(LinkId(self.links), contact, is_own_job));
        LinkId(self.links)
    }

    pub fn find(&mut self, names: Vec<String>, is_own_job: bool, after_failure: bool) -> LinkId {
        self.links += 1;
        self.actions.push(Action::Find {
            link: LinkId(self.links),
            names,
            is_own_job,
            after_failure,
            is_watched: false,
        });
        LinkId(self.links)
    }

    /// Does as `find` does, for the leader of a job that this one reads from.
    pub fn find_source(&mut self, names: Vec<String>, after_failure: bool) -> LinkId {
        self.links += 1;
        let link = LinkId(self.links);
        self.actions.push(Action::Find { link, names, is_own_job: false, after_failure, is_watched: true });
        link
    }

    /// Whether `deadline` has come. If not, the process is polled again when it does.
    pub fn is_due(&mut self, deadline: Time, now: Time) -> bool {
        if now < deadline {
            self.poll_at(deadline);
        }
        now >= deadline
    }

    /// Runs `work`, and returns the earliest time that it asked to be polled at.
    pub fn alarm_of(&mut self, work: impl FnOnce(&mut Self)) -> Option<Time> {
        let others = self.alarm.take();
        work(self);
        let own = self.alarm;
        others.into_iter().for_each(|time| self.poll_at(time));
        own
    }

    pub fn poll_at(&mut self, time: Time) {
        self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
    }
}
