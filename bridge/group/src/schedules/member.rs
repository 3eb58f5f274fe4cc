//! The user of one rank of a group, as a sequence of turns that never block. It checks every message that it gets.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use slabwire_data::{ElementType, Error, Result};
use slabwire_job::simulated_network::{Machine, Node, Outage, Turn, radix_for};
use slabwire_job::{Action, Identity, Process, Shared, Time};
use slabwire_peer::Contact;
use slabwire_wire::post::{Channel, Context, Envelope};

use super::script::{Call, Fate, LONG, MEMORY, Message, RankScript, Script};
use crate::blame::Blame;
use crate::gatherer::GroupGatherer;
use crate::leader::GroupLeader;
use crate::mailbox::{Filter, GroupRank, Mailbox, Receive, Source};
use crate::members::Members;
use crate::{Arrival, Status};

/// A job that has not met the others waits for a new launch of one that has died, so `open` needs a timeout.
const OPEN_TIMEOUT: Duration = Duration::from_secs(600);

/// A `close` waits for its long messages to be received. If it comes early, their receiver may be waiting for a later one.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3600);

const CONTEXT: Context = (0, Channel::Tagged);

/// What one rank saw. Messages are given by their numbers.
#[derive(Debug, Default)]
pub struct Record {
    pub has_opened: bool,
    /// The messages whose sends have not failed, as far as it has waited for them.
    pub sent: Vec<usize>,
    /// The messages that were still being sent when it closed.
    pub dropped: Vec<usize>,
    pub received: Vec<usize>,
    pub long: usize,
    pub wildcards: usize,
    /// The error that made it give up.
    pub error: Option<Error>,
    /// The message that a receive was for, if that named its source and failed while this rank was in the group.
    pub missed: Option<usize>,
    pub closed: Option<Result<()>>,
    pub has_close_timed_out: bool,
    pub has_ended: bool,
}

pub struct Member {
    pub record: Record,
    script: Rc<Script>,
    rank: usize,
    identity: Identity,
    mailbox: Arc<Shared<Mailbox>>,
    /// It is `None` until the group is open.
    members: Option<Arc<Members>>,
    calls_made: usize,
    receiving: Option<u64>,
    /// The tickets of sends that are not over, each with its message.
    sending: VecDeque<(u64, usize)>,
    outage: Option<(usize, Outage)>,
}

impl Member {
    pub fn new(script: &Rc<Script>, rank: usize) -> Self {
        let own = &script.ranks[rank];
        let identity = Identity {
            job: script.jobs[own.job].clone(),
            source: Some("+messages".into()),
            launch: String::new(),
            rank: own.rank,
            size: script.size_of(own.job),
            radix: radix_for(script.seed),
        };
        let mailbox = Mailbox::new(&identity, slabwire_job::MemoryCap(Some(MEMORY)), None);
        Self {
            record: Record::default(),
            script: script.clone(),
            rank,
            identity,
            mailbox: Arc::new(Shared::new(mailbox, Default::default())),
            members: None,
            calls_made: 0,
            receiving: None,
            sending: VecDeque::new(),
            outage: own.outage.clone(),
        }
    }

    fn own(&self) -> &RankScript {
        &self.script.ranks[self.rank]
    }

    fn open(&mut self, now: Time) -> Turn {
        let mut mailbox = self.mailbox.lock();
        if let Some(world) = &mailbox.world {
            assert_eq!(mailbox.own, self.rank, "{:?}", self.script);
            self.members = Some(Members::new(world, 0, 0, (0..world.size()).collect()).into());
            self.record.has_opened = true;
            return Turn::Computes(Duration::ZERO);
        }
        if mailbox.failure.is_none() && now < OPEN_TIMEOUT {
            return Turn::Computes(self.script.latency + (now - self.own().starts_at) / 8);
        }
        self.record.error = mailbox.failure.clone();
        mailbox.abort();
        Turn::Ends
    }

    /// Makes the next call, or goes on waiting in it.
    fn call(&mut self, rng: &mut Rng) -> Result<Turn> {
        let is_over = match self.own().calls.get(self.calls_made) {
            Some(&Call::Send(number)) => self.send(number).map(|()| true)?,
            Some(&Call::Receive(number)) => self.receive(number)?,
            None => return self.wait_for_sends(),
        };
        self.calls_made += usize::from(is_over);
        Ok(if is_over { Turn::Computes(self.script.period.mul_f64(2.0 * rng.f64())) } else { Turn::Waits })
    }

    fn send(&mut self, number: usize) -> Result<()> {
        let Message { to, tag, len, .. } = self.script.messages[number];
        let envelope = Envelope { context: CONTEXT, tag, element: ElementType::U8 };
        let source = Source::Owned(Bytes::from_static(self.script.bytes(number)));
        let ticket = self.mailbox.lock().send(to, envelope, source, Status { rank: to, tag, count: len })?;
        match ticket {
            Some(ticket) if self.own().waits_for_sends => self.sending.push_back((ticket, number)),
            _ => {
                ticket.into_iter().for_each(|ticket| self.mailbox.lock().forget(ticket, CONTEXT));
                self.record.sent.push(number);
            }
        }
        Ok(())
    }

    /// Returns whether the receive is over.
    fn receive(&mut self, number: usize) -> Result<bool> {
        let message = self.script.messages[number];
        let source = self.own().names_source.then_some(message.from);
        let tag = self.own().names_tag.then_some(message.tag);
        let ticket = match self.receiving {
            Some(ticket) => ticket,
            None => {
                let filter = Filter { members: self.members.clone().unwrap(), context: CONTEXT, source, tag };
                let receive =
                    Receive { filter, element: Some(ElementType::U8), at_most: usize::MAX, sink: None };
                *self.receiving.insert(self.mailbox.lock().receive(receive)?)
            }
        };
        let Some(outcome) = self.mailbox.lock().take(ticket) else { return Ok(false) };
        self.receiving = None;
        if outcome.is_err() && self.mailbox.lock().failure.is_none() {
            self.record.missed = source.and_then(|source| self.oldest_unreceived(source, tag));
        }
        self.check_arrival(&outcome?, source, tag);
        Ok(true)
    }

    fn oldest_unreceived(&self, from: usize, tag: Option<u64>) -> Option<usize> {
        (0..self.script.messages.len()).find(|number| {
            let message = self.script.messages[*number];
            let is_match =
                message.from == from && message.to == self.rank && tag.is_none_or(|tag| tag == message.tag);
            is_match && !self.record.received.contains(number)
        })
    }

    fn check_arrival(
        &mut self,
        Arrival { status, bytes, .. }: &Arrival,
        source: Option<usize>,
        tag: Option<u64>,
    ) {
        let script = &self.script;
        assert!(source.is_none_or(|source| source == status.rank), "{status:?}: {script:?}");
        let number = self.oldest_unreceived(status.rank, tag);
        let number = number.unwrap_or_else(|| panic!("{status:?} was never sent, or came twice: {script:?}"));
        let Message { from, tag, len, .. } = script.messages[number];
        assert_eq!(
            *status,
            Status { rank: from, tag, count: len },
            "message {number} is overtaken: {script:?}"
        );
        assert!(bytes == script.bytes(number), "message {number} has the wrong bytes: {script:?}");
        self.record.received.push(number);
        self.record.long += usize::from(len >= LONG);
        self.record.wildcards += usize::from(source.is_none());
    }

    fn wait_for_sends(&mut self) -> Result<Turn> {
        while let Some(&(ticket, number)) = self.sending.front() {
            let Some(outcome) = self.mailbox.lock().take(ticket) else { return Ok(Turn::Waits) };
            self.sending.pop_front();
            outcome?;
            self.record.sent.push(number);
        }
        Ok(self.close())
    }

    /// Requests are dropped first, as a user's are.
    fn close(&mut self) -> Turn {
        let mut mailbox = self.mailbox.lock();
        for (ticket, number) in self.sending.drain(..) {
            mailbox.forget(ticket, CONTEXT);
            self.record.dropped.push(number);
        }
        mailbox.close();
        let is_early = self.calls_made < self.own().calls.len();
        if is_early { Turn::Computes(CLOSE_TIMEOUT) } else { Turn::Ends }
    }

    fn abort(&mut self) -> Turn {
        self.mailbox.lock().abort();
        Turn::Ends
    }
}

impl Node for Member {
    fn start(&mut self, contact: Contact) -> Box<dyn Machine> {
        let jobs = &self.script.jobs;
        let room = self.mailbox.lock().room;
        let group_rank =
            GroupRank { mailbox: self.mailbox.clone(), identity: self.identity.clone(), jobs: jobs.clone() };
        let leader = || GroupLeader::new(&self.identity, jobs, self.own().job, room);
        Box::new(Process::new(
            self.identity.clone(),
            contact,
            group_rank,
            GroupGatherer::new(&self.identity),
            leader,
        ))
    }

    fn turn(&mut self, now: Time, rng: &mut Rng) -> Turn {
        let place = (self.rank, self.calls_made);
        let is_closing = self.mailbox.lock().is_closing;
        match self.script.fate {
            _ if self.members.is_none() => self.open(now),
            _ if is_closing => {
                self.record.has_close_timed_out = true;
                self.abort()
            }
            Fate::Killed(rank, after) if (rank, after) == place => Turn::Dies,
            Fate::Aborts(rank, after) if (rank, after) == place => self.abort(),
            Fate::Closes(rank, after) if (rank, after) == place => self.close(),
            _ => self.call(rng).unwrap_or_else(|error| {
                self.mailbox.lock().set_blame(Blame::of(&error));
                self.record.error = Some(error);
                // After a rank's close in good order, an abort would be the first death.
                let may_abort = !matches!(self.script.fate, Fate::Closes(..));
                if self.own().aborts_on_error && may_abort { self.abort() } else { self.close() }
            }),
        }
    }

    fn on_polled(&mut self, _: &[Action], is_finished: bool) {
        let mailbox = self.mailbox.lock();
        self.record.has_ended = is_finished;
        self.record.closed = (is_finished && !mailbox.is_aborted).then(|| mailbox.close_result());
    }

    fn take_outage(&mut self) -> Option<Outage> {
        let is_open = self.members.is_some();
        self.outage.take_if(|(after, _)| is_open && *after <= self.calls_made).map(|(_, outage)| outage)
    }
}
