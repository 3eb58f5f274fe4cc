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
    /// A worker has compressed so many bytes into chunks for this link.
    Compressed(LinkId, Vec<Chunk>, usize),
    /// A worker has decompressed what came on this link, or has found it faulty.
    Decompressed(LinkId, Option<Data>),
    /// A worker has answered a question that came on this link.
    Answered(LinkId, slabwire_data::Result<Bytes>),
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

impl Data {
    pub fn len(&self) -> usize {
        self.fragments.iter().map(Bytes::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

#[derive(Debug)]
pub enum Action {
    Send(LinkId, Message),
    SendChunk(LinkId, Chunk),
    /// Has a worker do this, and hands its result to the process.
    Work(Work),
    /// Opens a link to a process. The flag says whether that is a rank of this job.
    Dial(LinkId, Contact, bool),
    /// Opens a link to the leader that is listed under the first of these names that has one, whenever there is one.
    Find {
        link: LinkId,
        names: Vec<String>,
        /// Whether an earlier link to it has failed.
        after_failure: bool,
        /// The directory is to go on telling what becomes of that leader.
        is_watched: bool,
    },
    /// Opens a link to this rank's parent, whenever that is listed under this name.
    FindParent {
        link: LinkId,
        name: String,
        after_failure: bool,
    },
    /// Closes a link, with the peer's fault if there is one, and otherwise in good order.
    Close(LinkId, Option<LinkError>),
    /// Claims this name in the directory, until `Unlist`.
    List(String),
    Unlist,
    /// Lists a rank other than rank 0 for its children to find, under [`Identity::listing_of`](crate::Identity::listing_of).
    ListForChildren,
    /// Replaces what this job has left in the directory.
    LeaveNote(DepartureNote),
}

/// A computation that would keep control messages waiting, if the machines did it themselves.
pub struct Work(pub Box<dyn FnOnce() -> Input + Send>);

impl std::fmt::Debug for Work {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Work")
    }
}

/// What a peer sent that it should not have. Its link is closed, and nothing else comes of it.
#[derive(Debug)]
pub struct Violation(pub &'static str);

pub type Handled = Result<(), Violation>;

pub const OUT_OF_TURN: Handled = Err(Violation("a message out of turn"));

/// Whom a message within the job is for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Recipient {
    /// The rank's own gatherer.
    Gatherer,
    /// The gatherer's parent, or on rank 0 the leader.
    Parent,
    /// Rank 0's gatherer, from the leader.
    Ranks,
    Child(usize),
}

/// Collects what the machines want done.
#[derive(Debug, Default)]
pub struct Outbox {
    pub actions: Vec<Action>,
    pub(crate) within_job: VecDeque<(Recipient, Message)>,
    links: u64,
    /// The earliest time at which a machine wants to be polled again.
    pub(crate) alarm: Option<Time>,
}

impl Outbox {
    pub fn send(&mut self, link: LinkId, message: Message) {
        self.actions.push(Action::Send(link, message));
    }

    /// For a rank. The message goes by way of the gatherers, which may merge it with others.
    pub fn tell_leader(&mut self, message: Message) {
        self.within_job.push_back((Recipient::Gatherer, message));
    }

    /// For the leader. The gatherers pass the message on to the ranks that it concerns.
    pub fn tell_ranks(&mut self, message: Message) {
        self.within_job.push_back((Recipient::Ranks, message));
    }

    /// For a gatherer.
    pub fn tell_parent(&mut self, message: Message) {
        self.within_job.push_back((Recipient::Parent, message));
    }

    /// For a gatherer. Nothing comes of it if the child has not joined, or has gone.
    pub fn tell_child(&mut self, child: usize, message: Message) {
        self.within_job.push_back((Recipient::Child(child), message));
    }

    /// For a gatherer with so many children.
    pub fn tell_children(&mut self, children: usize, message: &Message) {
        (0..children).for_each(|child| self.tell_child(child, message.clone()));
    }

    /// For tests: what has been said within the job, and not passed on yet.
    pub fn within_job(&self) -> impl Iterator<Item = &Message> {
        self.within_job.iter().map(|(_, message)| message)
    }

    pub fn work(&mut self, work: impl FnOnce() -> Input + Send + 'static) {
        self.actions.push(Action::Work(Work(Box::new(work))));
    }

    pub fn close(&mut self, link: LinkId) {
        self.actions.push(Action::Close(link, None));
    }

    pub fn dial(&mut self, contact: Contact, is_own_job: bool) -> LinkId {
        self.open(|link| Action::Dial(link, contact, is_own_job))
    }

    pub fn find(&mut self, names: Vec<String>, after_failure: bool) -> LinkId {
        self.open(|link| Action::Find { link, names, after_failure, is_watched: false })
    }

    /// Does as `find` does, for the leader of a job that this one reads from.
    pub fn find_source(&mut self, names: Vec<String>, after_failure: bool) -> LinkId {
        self.open(|link| Action::Find { link, names, after_failure, is_watched: true })
    }

    pub(crate) fn find_parent(&mut self, name: String, after_failure: bool) -> LinkId {
        self.open(|link| Action::FindParent { link, name, after_failure })
    }

    fn open(&mut self, action: impl FnOnce(LinkId) -> Action) -> LinkId {
        self.links += 1;
        self.actions.push(action(LinkId(self.links)));
        LinkId(self.links)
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
