//! A group whose element types are known only at run time. Every language's group is made of one.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::leader::GroupLeader;
use super::mailbox::{Carrier, Filter, Mailbox, Receive, Sink, Source};
use super::members::Members;
use super::post::{Channel, Envelope, World};
use super::request::{Awaited, reported};
use super::{Pending, Status};
use crate::host::exit::{self, AtExit};
use crate::options::check_job_name;
use crate::process::Process;
use crate::shared::Shared;
use crate::shell::Background;
use crate::{ElementType, Error, Options, Result};

/// Stands for the source in a job's listing, and is no job's name.
pub const MESSAGES: &str = "+messages";

/// Each job's leader links to all the others.
const MAX_JOBS: usize = 64;

/// See [`Group`](super::Group).
pub struct Raw {
    pub(super) shared: Arc<Shared<Mailbox>>,
    pub(super) members: Arc<Members>,
    world: Arc<World>,
    rank: usize,
    /// `None` for a subgroup.
    thread: Option<Thread>,
}

/// Dropping it aborts.
struct Thread {
    background: Background<Mailbox>,
    _at_exit: Arc<BlameAtExit>,
}

/// A program that exits on hearing of a rank's death, and leaves its group open, still tells the others why it ends.
struct BlameAtExit(Arc<Shared<Mailbox>>);

impl Raw {
    pub fn open(coupling_file: &Path, jobs: &[&str], options: &Options, timeout: Duration) -> Result<Self> {
        let (mut identity, coupling) = options.resolve(coupling_file, None)?;
        let invalid = |problem: &str| {
            Error::Invalid(format!("job {:?} cannot open a group of {jobs:?}; {problem}", identity.job))
        };
        if jobs.len() > MAX_JOBS || (1..jobs.len()).any(|place| jobs[..place].contains(&jobs[place])) {
            return Err(invalid("name each job once, and at most 64"));
        }
        jobs.iter().try_for_each(|job| check_job_name(job)).map_err(Error::Invalid)?;
        let own =
            jobs.iter().position(|job| *job == identity.job).ok_or_else(|| invalid("add it to the list"))?;
        identity.source = Some(MESSAGES.into());
        let (jobs, mailbox) = (
            Vec::from_iter(jobs.iter().map(|job| job.to_string())),
            Mailbox::new(&identity, &coupling.settings),
        );
        let (room, shared) = (mailbox.room, Arc::new(Shared::new(mailbox, options.interruptions.clone())));
        let carrier = Carrier { mailbox: shared.clone(), identity: identity.clone(), jobs: jobs.clone() };
        let background = Background::start(coupling, shared.clone(), |contact| {
            Process::new(identity.clone(), contact, carrier, || GroupLeader::new(&identity, &jobs, own, room))
        })?;
        let at_exit = Arc::new(BlameAtExit(shared.clone()));
        exit::register(&at_exit);
        let thread = Thread { background, _at_exit: at_exit };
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
        let jobs = Vec::from_iter(self.world.0.iter().map(|party| &*party.job));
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
        let (shared, world, members) = (self.shared.clone(), self.world.clone(), Arc::new(members));
        Ok(ranks.iter().position(|&rank| rank == self.rank).map(|rank| Self {
            shared,
            members,
            world,
            rank,
            thread: None,
        }))
    }

    /// The same group, for a second owner. Closing it does nothing.
    pub fn alias(&self) -> Self {
        let (shared, members, world) = (self.shared.clone(), self.members.clone(), self.world.clone());
        Self { shared, members, world, rank: self.rank, thread: None }
    }

    /// The bytes are whole elements.
    pub fn isend(&self, element: &ElementType, bytes: Vec<u8>, to: usize, tag: u64) -> Result<Pending> {
        self.isend_from(element, bytes.into(), to, tag)
    }

    /// The same for bytes that are lent until the request has ended or is dropped.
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

    /// The sink has room for `at_most` elements, and is lent likewise. Without one, the bytes are in the arrival.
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
        let mut pending = self.expect(receive, from)?;
        pending.unpacking = unpacking;
        Ok(pending)
    }

    pub fn probe(&self, from: Option<usize>, tag: Option<u64>, timeout: Duration) -> Result<Status> {
        let filter = self.filter(Channel::Tagged, from, tag)?;
        self.shared.check_process()?;
        let waiting_for = |_: &Mailbox| Awaited::Receive(from, tag).to_string();
        reported(&self.shared, self.shared.wait(timeout, |mailbox| mailbox.probe(&filter), waiting_for))
    }

    /// The first half of `close`: it waits for this rank's messages, and not for its job's other ranks.
    pub fn leave(&self, timeout: Duration) -> Result<()> {
        self.shared.check_process()?;
        self.shared.lock().close();
        self.shared.wake_background();
        self.shared.wait(
            timeout,
            |mailbox| (mailbox.has_left || mailbox.failure.is_some()).then(|| mailbox.outcome()),
            Mailbox::held_up_by,
        )
    }

    pub fn close(mut self, timeout: Duration) -> Result<()> {
        self.shared.check_process()?;
        let Some(_thread) = self.thread.take() else { return Ok(()) };
        self.shared.begin_closing();
        self.shared.lock().close();
        self.shared.wake_background();
        let outcome = |mailbox: &mut Mailbox| self.shared.is_stopped().then(|| mailbox.outcome());
        self.shared.wait(timeout, outcome, Mailbox::held_up_by)
    }

    pub(super) fn post(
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
        let (status, context) = (Status { rank: to, tag, count }, (self.members.id, channel));
        self.shared.check_process()?;
        let sent =
            self.shared.lock().send(self.in_world(to)?, Envelope { context, tag, element }, source, status);
        let ticket = reported(&self.shared, sent)?;
        self.shared.wake_background();
        Ok(Pending::of_send(&self.shared, context, ticket, status))
    }

    pub(super) fn expect(&self, receive: Receive, from: Option<usize>) -> Result<Pending> {
        self.shared.check_process()?;
        let (context, tag, mut mailbox) = (receive.filter.context, receive.filter.tag, self.shared.lock());
        let ticket = mailbox.receive(receive);
        if mailbox.is_busy() {
            self.shared.wake_background();
        }
        drop(mailbox);
        let ticket = reported(&self.shared, ticket)?;
        Ok(Pending::of_receive(&self.shared, context, ticket, from, tag))
    }

    pub(super) fn filter(&self, channel: Channel, from: Option<usize>, tag: Option<u64>) -> Result<Filter> {
        let source = from.map(|rank| self.in_world(rank)).transpose()?;
        Ok(Filter { members: self.members.clone(), context: (self.members.id, channel), source, tag })
    }

    pub(super) fn in_world(&self, rank: usize) -> Result<usize> {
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

impl Drop for Thread {
    fn drop(&mut self) {
        if self.background.shared.check_process().is_ok() {
            self.background.shared.lock().abort();
        }
    }
}

impl AtExit for BlameAtExit {
    fn run(&self) {
        let shared = &self.0;
        if shared.is_usable_at_exit() && shared.lock().has_blame() {
            shared.lock().abort();
            shared.wake_background();
            // As for any abort, the background thread gives its last frames a few seconds at most.
            shared.wait_until(|_| shared.is_stopped().then_some(()));
        }
    }
}
