//! A group whose element types are known only at run time. Every language's group is made of one.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::{ElementType, Error, Result};
use slabwire_job::Shared;
use slabwire_wire::post::{Channel, Envelope, World};

use crate::mailbox::{Filter, Mailbox, Receive, Sink, Source};
use crate::members::Members;
use crate::request::{Awaited, note_blame};
use crate::{Pending, Status};

/// One rank's end of a group.
pub struct Raw {
    pub(crate) shared: Arc<Shared<Mailbox>>,
    pub(crate) members: Arc<Members>,
    world: Arc<World>,
    rank: usize,
    /// Dropping it aborts the group, and waits for its background thread. A subgroup has none.
    thread: Option<Box<dyn Send + Sync>>,
}

impl Raw {
    /// Waits until all jobs have met. `thread` is the hold on the background thread that serves the mailbox.
    pub fn wait_for_members(
        shared: Arc<Shared<Mailbox>>,
        thread: Box<dyn Send + Sync>,
        timeout: Duration,
    ) -> Result<Self> {
        let met = |mailbox: &mut Mailbox| {
            mailbox.world.clone().map(|world| Ok((world, mailbox.own))).or(mailbox.failure.clone().map(Err))
        };
        let (world, rank) = shared.wait(timeout, met, |mailbox| mailbox.waiting_for.clone())?;
        let members = Members::new(&world, 0, 0, (0..world.size()).collect()).into();
        Ok(Self { shared, members, world, rank, thread: Some(thread) })
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.members.in_world.len()
    }

    pub fn ranks_of(&self, job: &str) -> Result<Vec<usize>> {
        let jobs = Vec::from_iter(self.world.parties.iter().map(|party| &*party.job));
        let place = jobs.iter().position(|known| *known == job);
        let ranks = self.world.ranks(
            place.ok_or_else(|| Error::Invalid(format!("there is no job {job:?}; name one of {jobs:?}")))?,
        );
        Ok((0..self.size()).filter(|&rank| ranks.contains(&self.members.in_world[rank])).collect())
    }

    pub fn subgroup(&self, id: u64, ranks: &[usize]) -> Result<Option<Self>> {
        let in_world = ranks.iter().map(|&rank| self.in_world(rank)).collect::<Result<_>>()?;
        let members = Members::new(&self.world, self.members.id, id, in_world);
        if let Some(twice) =
            (0..ranks.len()).find(|&place| members.in_group[&members.in_world[place]] != place)
        {
            return Err(Error::Invalid(format!(
                "a subgroup cannot have rank {} twice; name it once",
                ranks[twice]
            )));
        }
        let shared = self.shared.clone();
        let world = self.world.clone();
        let members = Arc::new(members);
        Ok(ranks.iter().position(|&rank| rank == self.rank).map(|rank| Self {
            shared,
            members,
            world,
            rank,
            thread: None,
        }))
    }

    /// Returns the same group for a second owner. Closing that one does nothing.
    pub fn alias(&self) -> Self {
        let shared = self.shared.clone();
        let members = self.members.clone();
        let world = self.world.clone();
        Self { shared, members, world, rank: self.rank, thread: None }
    }

    /// Starts a send. The bytes must be whole elements.
    pub fn isend(&self, element: &ElementType, bytes: Vec<u8>, to: usize, tag: u64) -> Result<Pending> {
        self.isend_from(element, bytes.into(), to, tag)
    }

    /// Starts a send of bytes that are lent until the request has ended or is dropped.
    pub fn isend_lent(
        &self,
        element: &ElementType,
        bytes: impl AsRef<[u8]> + Send + 'static,
        to: usize,
        tag: u64,
    ) -> Result<Pending> {
        self.isend_from(element, Source::Lent(Box::new(bytes)), to, tag)
    }

    fn isend_from(&self, element: &ElementType, mut source: Source, to: usize, tag: u64) -> Result<Pending> {
        if let Cow::Owned(wire) = element.to_wire(source.as_ref())? {
            source = wire.into();
        }
        self.post(Channel::Tagged, element.on_wire(), source, to, tag)
    }

    /// Starts a receive. The sink has room for `at_most` elements, and is lent until the request has ended or is
    /// dropped. Without a sink, the bytes come back in the arrival.
    pub fn irecv(
        &self,
        element: Option<&ElementType>,
        at_most: usize,
        mut sink: Option<Sink>,
        from: Option<usize>,
        tag: Option<u64>,
    ) -> Result<Pending> {
        let unpacking = element
            .filter(|element| matches!(element, ElementType::Record(_)))
            .map(|element| (element.clone(), sink.take()));
        let receive = Receive {
            filter: self.filter(Channel::Tagged, from, tag)?,
            element: element.map(ElementType::on_wire),
            at_most,
            sink,
        };
        let mut pending = self.start_receive(receive, from)?;
        pending.unpacking = unpacking;
        Ok(pending)
    }

    pub fn probe(&self, from: Option<usize>, tag: Option<u64>, timeout: Duration) -> Result<Status> {
        let filter = self.filter(Channel::Tagged, from, tag)?;
        self.shared.check_process()?;
        let waiting_for = |_: &Mailbox| Awaited::Receive(from, tag).to_string();
        note_blame(&self.shared, self.shared.wait(timeout, |mailbox| mailbox.probe(&filter), waiting_for))
    }

    /// The first half of `close`: it waits for this rank's messages, and not for its job's other ranks.
    pub fn leave(&self, timeout: Duration) -> Result<()> {
        self.shared.check_process()?;
        self.shared.lock().close();
        self.shared.wake_background();
        self.shared.wait(
            timeout,
            |mailbox| (mailbox.has_left || mailbox.failure.is_some()).then(|| mailbox.close_result()),
            Mailbox::close_waits_for,
        )
    }

    pub fn close(mut self, timeout: Duration) -> Result<()> {
        self.shared.check_process()?;
        let Some(_thread) = self.thread.take() else { return Ok(()) };
        self.shared.begin_closing();
        self.shared.lock().close();
        self.shared.wake_background();
        let outcome = |mailbox: &mut Mailbox| self.shared.is_stopped().then(|| mailbox.close_result());
        self.shared.wait(timeout, outcome, Mailbox::close_waits_for)
    }

    pub(crate) fn post(
        &self,
        channel: Channel,
        element: ElementType,
        source: Source,
        to: usize,
        tag: u64,
    ) -> Result<Pending> {
        let count = source.as_ref().len().checked_div(element.size());
        let count = count
            .ok_or_else(|| Error::Invalid("a record with no fields cannot be sent; give it some".into()))?;
        let status = Status { rank: to, tag, count };
        let context = (self.members.id, channel);
        self.shared.check_process()?;
        let to = self.in_world(to)?;
        let ticket =
            self.start(|mailbox| mailbox.send(to, Envelope { context, tag, element }, source, status))?;
        Ok(Pending::of_send(&self.shared, context, ticket, status))
    }

    pub(crate) fn start_receive(&self, receive: Receive, from: Option<usize>) -> Result<Pending> {
        self.shared.check_process()?;
        let context = receive.filter.context;
        let tag = receive.filter.tag;
        let ticket = self.start(|mailbox| mailbox.receive(receive))?;
        Ok(Pending::of_receive(&self.shared, context, ticket, from, tag))
    }

    /// Starts a request, and wakes the background thread if that leaves it anything to do.
    fn start<T>(&self, request: impl FnOnce(&mut Mailbox) -> Result<T>) -> Result<T> {
        let mut mailbox = self.shared.lock();
        let ticket = request(&mut mailbox);
        let is_busy = mailbox.is_busy();
        drop(mailbox);
        if is_busy {
            self.shared.wake_background();
        }
        note_blame(&self.shared, ticket)
    }

    pub(crate) fn filter(&self, channel: Channel, from: Option<usize>, tag: Option<u64>) -> Result<Filter> {
        let source = from.map(|rank| self.in_world(rank)).transpose()?;
        Ok(Filter { members: self.members.clone(), context: (self.members.id, channel), source, tag })
    }

    pub(crate) fn in_world(&self, rank: usize) -> Result<usize> {
        self.members.in_world.get(rank).copied().ok_or_else(|| {
            Error::Invalid(format!(
                "there is no rank {rank} in a group of {}; ranks count from 0",
                self.size()
            ))
        })
    }
}

impl std::fmt::Debug for Raw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.rank, self.size())
    }
}
