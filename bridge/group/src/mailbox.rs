//! One rank's sends and receives, and the matching between them. This side is the user's; `background` is the
//! background thread's.

mod background;
mod group_rank;
mod receive;
mod shortcut;
mod shortcut_state;
mod source;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
pub use group_rank::GroupRank;
use rangemap::{RangeMap, RangeSet};
use receive::{Body, Unexpected};
pub(crate) use receive::{Filter, Receive, Sink};
pub use shortcut::ShortcutListener;
use shortcut_state::Shortcuts;
use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Error, Result};
use slabwire_job::{Identity, MemoryCap};
use slabwire_peer::{LinkId, USUAL_CHUNK};
use slabwire_wire::post::{Channel, Context, Envelope, Notice, Post, World};
pub(crate) use source::Source;

use crate::blame::{Blame, CLOSED};
use crate::peer::Peer;
use crate::{Arrival, Status};

/// A message of up to this many bytes may be sent whole. A longer one is announced, and waits for its receive.
const MAX_WHOLE: usize = (1 << 20) + 1024;

/// A message of up to this many bytes is kept even when memory is short, since a note of its loss would be no smaller.
const MAX_ALWAYS_KEPT: usize = 64;

/// The most bytes that one rank may have waiting, unreceived, at another.
const MAX_SHARE: usize = 32 << 20;

/// The most messages from one rank to another that may wait at the sender.
const MAX_ANNOUNCED: usize = 1 << 16;

#[derive(Default)]
pub struct Mailbox {
    pub world: Option<Arc<World>>,
    pub waiting_for: String,
    /// The error that has ended this rank's part in the group.
    pub failure: Option<Error>,
    /// This rank's number in the world.
    pub own: usize,
    /// The world ranks of this rank's job.
    job_ranks: std::ops::Range<usize>,
    /// The world ranks whose way to their leader leads through this rank.
    dependants: std::ops::Range<usize>,
    /// The bytes that this rank keeps for whole messages that no receive has matched.
    pub room: usize,
    /// The part of its room that each rank allots to each sender.
    share: usize,
    /// The setting, if it is set.
    packet_size: Option<usize>,
    /// The limit on `chunk_bytes`, which counts the chunks that are on their way to all peers.
    chunk_budget: usize,
    chunk_bytes: usize,

    peers: foldhash::HashMap<usize, Peer>,
    /// The peers for which there may be something to send.
    peers_to_poll: BTreeSet<usize>,
    links: HashMap<LinkId, LinkState>,
    shortcuts: Shortcuts,
    /// The ranks that have gone, each with the cause, or with `None` if it has closed normally.
    gone: RangeMap<usize, Option<String>>,
    /// The ranks that end because of another's death.
    blames: RangeMap<usize, Blame>,
    /// The ranks that need their leader no more. One that has said goodbye to this rank may still be delivering to
    /// others.
    departed: RangeSet<usize>,
    /// The number of collectives that each group has begun.
    collectives: HashMap<u64, u64>,
    /// The number and the error of the first collective that has failed in each group.
    broken: HashMap<u64, (u64, Error)>,
    notices: Vec<Notice>,

    last_ticket: u64,
    sends: foldhash::HashMap<u64, Sending>,
    /// Receives that no message has matched, oldest first.
    posted: foldhash::HashMap<Context, VecDeque<(u64, Receive)>>,
    receiving: foldhash::HashMap<u64, Receiving>,
    /// Messages that no receive has matched, by context and source.
    unexpected: BTreeMap<(Context, usize), VecDeque<Unexpected>>,
    done: foldhash::HashMap<u64, Result<Arrival>>,
    /// Something has happened that a waiting user must be woken for.
    has_news: bool,

    /// The death that the user was told of last, unless the user has gone on to another send or receive since.
    blame: Option<Blame>,
    /// This rank has closed or aborted, and the background thread has yet to pass on its `blame`.
    owes_blame: bool,

    pub is_closing: bool,
    pub is_aborted: bool,
    pub has_left: bool,
    /// The error of a message that may not have arrived, and that no request will report.
    undelivered: Option<Error>,
}

#[derive(Default)]
struct LinkState {
    rank: Option<usize>,
    window: usize,
    /// The size of chunk that suits its route, once it is open.
    chunk_size: Option<usize>,
    /// A batch has come on it, so the other end knows whose it is.
    is_answered: bool,
    knows_shortcuts: bool,
    /// The other end's address, if it is in the same machine room and knows of shortcuts.
    nearby_ip: Option<IpAddr>,
}

struct Sending {
    to: usize,
    source: Source,
    /// The status that the send will end with, or `None` if nobody waits for it any more.
    status: Option<Status>,
}

struct Receiving {
    from: usize,
    arrival: Arrival,
    sink: Option<Sink>,
    missing: RangeSet<usize>,
    /// It is a packet of a linked structure that there is no memory for. Its last byte tells whether others follow.
    keeps_last_byte_only: bool,
}

impl Mailbox {
    pub fn new(identity: &Identity, memory: MemoryCap, packet_size: Option<usize>) -> Self {
        Self {
            waiting_for: format!("rank 0 of job {:?}", identity.job),
            // The other half holds this rank's own small messages until they have arrived.
            room: memory.for_steps(0) / 2,
            chunk_budget: memory.for_links(),
            packet_size,
            ..Self::default()
        }
    }

    /// The size of the packets in which linked structures move.
    pub fn packet_size(&self) -> usize {
        self.packet_size.unwrap_or(USUAL_CHUNK)
    }

    /// Returns a ticket, unless the message has been copied and so the send is over.
    pub fn send(
        &mut self,
        to: usize,
        envelope: Envelope,
        source: Source,
        status: Status,
    ) -> Result<Option<u64>> {
        self.check_open()?;
        self.gone_error(to).map_or(Ok(()), Err)?;
        self.set_blame(None);
        let len = source.as_ref().len();
        let ticket = self.ticket();
        let peer = self.peers.entry(to).or_default();
        let cost = envelope.cost(len);
        allocation::reserve_in_queue(&mut peer.posts, 1, Purpose::Message)?;
        if len <= MAX_WHOLE && peer.used_there + cost <= self.share {
            peer.posts.push_back(Post::Whole(envelope, source.to_bytes()?));
            peer.used_there += cost;
            if !self.send_by_shortcut(to) {
                self.peers_to_poll.insert(to);
            }
            return Ok(None);
        }
        if peer.announced == MAX_ANNOUNCED {
            return Err(Error::Usage(format!(
                "{MAX_ANNOUNCED} sends to one rank are waiting for their receives, which is the limit; wait for some"
            )));
        }
        allocation::reserve_entry(&mut self.sends, Purpose::Message)?;
        self.peers_to_poll.insert(to);
        peer.announced += 1;
        peer.posts.push_back(Post::Announce { envelope, len, ticket });
        self.sends.insert(ticket, Sending { to, source, status: Some(status) });
        Ok(Some(ticket))
    }

    pub fn receive(&mut self, receive: Receive) -> Result<u64> {
        let ticket = self.ticket();
        let context = receive.filter.context;
        allocation::reserve_entry(&mut self.done, Purpose::Message)?;
        self.set_blame(None);
        let found = self.find(&receive.filter).and_then(|(from, place)| {
            let queue = self.unexpected.get_mut(&(context, from))?;
            let message = queue.remove(place)?;
            if queue.is_empty() {
                self.unexpected.remove(&(context, from));
            }
            Some((from, message))
        });
        match found {
            Some((from, message)) => self.deliver(ticket, receive, from, message),
            None => {
                self.check_open()?;
                match self.unmatchable_error(&receive.filter) {
                    Some(error) => self.finish(ticket, Err(error)),
                    None => {
                        let posted = self.posted.entry(context).or_default();
                        allocation::reserve_in_queue(posted, 1, Purpose::Message)?;
                        posted.push_back((ticket, receive));
                    }
                }
            }
        }
        Ok(ticket)
    }

    pub fn probe(&self, filter: &Filter) -> Option<Result<Status>> {
        match self.find(filter) {
            Some((from, place)) => {
                Some(Ok(filter.status(from, &self.unexpected[&(filter.context, from)][place])))
            }
            None => self.check_open().err().or_else(|| self.unmatchable_error(filter)).map(Err),
        }
    }

    /// Returns how a request has ended, and forgets it.
    pub fn take(&mut self, ticket: u64) -> Option<Result<Arrival>> {
        self.done.remove(&ticket)
    }

    /// Takes back a receive that no message has matched. Returns whether there was one.
    pub fn withdraw(&mut self, ticket: u64, context: Context) -> bool {
        let Some(posted) = self.posted.get_mut(&context) else { return false };
        posted.iter().position(|(own, _)| *own == ticket).and_then(|place| posted.remove(place)).is_some()
    }

    /// Lets a send go on without the memory that it was lent. If there is none for a copy, the send ends.
    pub fn copy_send(&mut self, ticket: u64) -> Result<()> {
        let Some(sending) = self.sends.get_mut(&ticket) else { return Ok(()) };
        match sending.source.to_bytes() {
            Ok(bytes) => {
                sending.source = Source::Owned(bytes);
                Ok(())
            }
            Err(error) => {
                self.finish_send(ticket, Err(error.clone()));
                Err(error)
            }
        }
    }

    /// Gives back the memory that a request was lent. A send goes on from a copy.
    pub fn forget(&mut self, ticket: u64, context: Context) {
        if let Some(sending) = self.sends.get_mut(&ticket) {
            sending.status = None;
            // Nobody waits for the send any more, so `close` reports its failure.
            let _ = self.copy_send(ticket);
        } else if self.done.remove(&ticket).is_none() && self.receiving.remove(&ticket).is_none() {
            self.withdraw(ticket, context);
        }
    }

    /// Ends a send that is under way. Its receiver learns of that when this rank closes.
    pub fn cancel_send(&mut self, ticket: u64) {
        self.finish_send(ticket, Err(closed()));
    }

    /// Whether the background thread has something to do.
    pub fn is_busy(&self) -> bool {
        !self.peers_to_poll.is_empty() || !self.notices.is_empty() || self.shortcuts.need_background()
    }

    /// Counts a new collective of the group, and returns its number.
    pub fn begin_collective(&mut self, group: u64) -> Result<u64> {
        let begun = self.collectives.entry(group).or_default();
        let number = std::mem::replace(begun, *begun + 1);
        self.collective_error(group, number).map_or(Ok(number), Err)
    }

    pub fn collective_error(&self, group: u64, number: u64) -> Option<Error> {
        self.broken.get(&group).filter(|(from, _)| *from <= number).map(|(_, error)| error.clone())
    }

    /// Fails the group's collectives from the number `from` on. All members are told, since some would wait for this
    /// rank for ever.
    pub fn break_collectives(&mut self, group: u64, from: u64, error: Error) {
        if self.collective_error(group, from).is_none() {
            self.broken.insert(group, (from, error.clone()));
            self.notices.push(Notice::Broken { group, from, error });
        }
    }

    /// Takes note of the death that the user is being told of, or with `None` that the user goes on.
    pub(crate) fn set_blame(&mut self, blame: Option<Blame>) {
        // A rank whose part has ended cannot go on, though it may still receive what it holds.
        let may_change = blame.is_some() || self.failure.is_none();
        if may_change && !self.is_closing && !self.is_aborted {
            self.blame = blame;
        }
    }

    /// Whether this rank would end because of another's death, if it ended now.
    pub fn has_blame(&self) -> bool {
        self.blame.is_some()
    }

    /// Returns the error for the other ranks of a collective that this rank leaves with `error`.
    pub fn passed_on(&self, error: &Error) -> Error {
        match Blame::of(error).zip(self.job_and_rank(self.own)).filter(|_| !Blame::is_passed_on(error)) {
            Some((blame, (job, rank))) => blame.error(&job, rank, "has given up a collective"),
            None => error.clone(),
        }
    }

    /// Begins to close. This rank receives no more, and leaves once its own messages have arrived.
    pub fn close(&mut self) {
        self.owes_blame |= !self.is_closing && self.has_blame();
        self.is_closing = true;
        self.fail_receives(|_, _| Some(closed()));
        for ((_, from), queue) in std::mem::take(&mut self.unexpected) {
            queue.into_iter().for_each(|message| self.refuse(from, message));
        }
    }

    /// Ends every request, so no lent memory is touched again.
    pub fn fail(&mut self, error: Error) {
        self.fail_receives(|_, _| Some(error.clone()));
        self.fail_transfers(|_| true, &error);
        self.failure.get_or_insert(error);
        self.has_news = true;
    }

    pub fn abort(&mut self) {
        self.owes_blame = self.has_blame();
        self.is_aborted = true;
        self.fail(closed());
    }

    /// Returns the error that `close` must report, if any.
    pub fn close_result(&self) -> Result<()> {
        self.failure.clone().or(self.undelivered.clone()).map_or(Ok(()), Err)
    }

    /// Says what a `close` is waiting for.
    pub fn close_waits_for(&self) -> String {
        let name = |rank| {
            self.job_and_rank(rank)
                .map(|(job, rank)| format!("rank {rank} of job {job:?}"))
                .unwrap_or_default()
        };
        match self.peers.iter().filter(|(_, peer)| !peer.is_settled()).map(|(rank, _)| *rank).min() {
            Some(rank) => format!("{} to receive what was sent to it", name(rank)),
            None => format!("{} to close", name(self.remaining_rank().unwrap_or(self.own))),
        }
    }

    fn ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }

    fn check_open(&self) -> Result<()> {
        self.failure.clone().or(self.is_closing.then(closed)).map_or(Ok(()), Err)
    }

    /// Finds the oldest unexpected message that passes the filter. Returns its source, and its place in that source's
    /// queue.
    fn find(&self, filter: &Filter) -> Option<(usize, usize)> {
        let (first, last) = filter.source.map_or((0, usize::MAX), |source| (source, source));
        let queues = self.unexpected.range((filter.context, first)..=(filter.context, last));
        let firsts = queues.filter_map(|(&(_, from), queue)| {
            let place = queue.iter().position(|message| filter.matches(from, &message.envelope))?;
            Some((queue[place].order, from, place))
        });
        firsts.min().map(|(_, from, place)| (from, place))
    }

    /// Returns an error if the ranks that could send a matching message have gone.
    fn unmatchable_error(&self, filter: &Filter) -> Option<Error> {
        if let Some(source) = filter.source {
            return self.gone_error(source);
        }
        let is_member = |rank: &usize| filter.members.in_group.contains_key(rank);
        let lost = self
            .gone
            .iter()
            .filter(|(_, cause)| cause.is_some())
            .flat_map(|(ranks, _)| ranks.clone())
            .find(is_member);
        let mut others = filter.members.in_world.iter().copied().filter(|&rank| rank != self.own);
        // What this rank has sent to itself may not have been delivered yet.
        let has_own_posts = self.peers.get(&self.own).is_some_and(|own| !own.posts.is_empty());
        if lost.is_none() && !has_own_posts && others.clone().all(|rank| self.gone.contains_key(&rank)) {
            return self
                .gone_error(others.clone().find(|rank| self.blames.contains_key(rank)).or(others.next())?);
        }
        self.gone_error(lost?)
    }

    /// Returns the error for a call that needs `rank`, if that rank has gone.
    fn gone_error(&self, rank: usize) -> Option<Error> {
        let cause = self.gone.get(&rank)?.clone();
        Some(self.lost_error(rank, cause.unwrap_or_else(|| CLOSED.into())))
    }

    /// Returns the error for a rank that has gone. If it went because another died, the error names that other rank.
    fn lost_error(&self, rank: usize, cause: String) -> Error {
        let blame = self.blames.get(&rank);
        let (job, rank) = self.job_and_rank(rank).unwrap_or_default();
        match blame {
            Some(blame) => blame.error(&job, rank, "has ended"),
            None => Error::RankLost { job, rank, cause },
        }
    }

    /// Returns a world rank's job, and its rank within that job.
    fn job_and_rank(&self, rank: usize) -> Option<(String, usize)> {
        let world = self.world.as_ref()?;
        world.locate(rank).map(|(job, rank)| (world.parties[job].job.clone(), rank))
    }

    /// Returns a rank that depends on this one and has not gone, if there is one.
    fn remaining_rank(&self) -> Option<usize> {
        self.departed.gaps(&self.dependants).flatten().next()
    }

    fn on_message(&mut self, from: usize, envelope: Envelope, len: usize, body: Body) {
        let mut message = Unexpected { order: self.ticket(), envelope, len, body };
        let context = message.envelope.context;
        let waiting = self.posted.get_mut(&context).and_then(|posted| {
            posted.remove(
                posted.iter().position(|(_, receive)| receive.filter.matches(from, &message.envelope))?,
            )
        });
        let has_sink = waiting.as_ref().is_some_and(|(_, receive)| receive.sink.is_some());
        // The bytes stay unless they go to a sink. Those of this rank's own messages were admitted when they were sent.
        if let Body::Whole(bytes) = &mut message.body
            && from != self.own
            && !has_sink
            && len > MAX_ALWAYS_KEPT
            && allocation::admit(len, Purpose::Message).is_err()
        {
            *bytes = Bytes::copy_from_slice(&bytes[len - 1..]);
        }
        match waiting {
            Some((ticket, receive)) => self.deliver(ticket, receive, from, message),
            None if self.is_closing => self.refuse(from, message),
            None => self.unexpected.entry((context, from)).or_default().push_back(message),
        }
        self.has_news = true;
    }

    /// Gives a message to the receive that it has matched. As in MPI, the message is consumed even if it does not fit.
    /// So is one that there is no memory for.
    fn deliver(&mut self, ticket: u64, receive: Receive, from: usize, message: Unexpected) {
        let status = receive.filter.status(from, &message);
        let fitting = receive.check(status, &message.envelope.element);
        self.release(from, &message);
        let Unexpected { envelope, len, body, .. } = message;
        let mut sink = receive.sink;
        let is_packet = envelope.context.1 == Channel::Linked;
        let mut arrival = Arrival { status, element: envelope.element, bytes: Vec::new() };
        let outcome = match body {
            Body::Whole(bytes) if bytes.len() < len && !is_packet => {
                fitting.and(Err(allocation::refused(len, Purpose::Message)))
            }
            Body::Whole(bytes) => fitting.and_then(|()| {
                match &mut sink {
                    Some(sink) => (**sink).as_mut()[..len].copy_from_slice(&bytes),
                    None => arrival.bytes = allocation::into_vec(bytes, Purpose::Message)?,
                }
                Ok(arrival)
            }),
            Body::Announced(theirs) => {
                let mut fitting =
                    fitting.and(self.check_open()).and(self.gone_error(from).map_or(Ok(()), Err));
                let mut keeps_last_byte_only = false;
                if fitting.is_ok() && sink.is_none() {
                    match allocation::reserve(&mut arrival.bytes, len, Purpose::Message) {
                        Err(_) if is_packet => keeps_last_byte_only = true,
                        reserved => fitting = reserved,
                    }
                }
                if fitting.is_ok() && len > 0 {
                    self.post(from, Post::Pull { ticket: theirs, into: ticket });
                    let missing = RangeSet::from_iter(Some(0..len));
                    self.receiving
                        .insert(ticket, Receiving { from, arrival, sink, missing, keeps_last_byte_only });
                    return;
                }
                self.post(from, Post::Skip(theirs));
                fitting.map(|()| arrival)
            }
        };
        self.finish(ticket, outcome);
    }

    fn refuse(&mut self, from: usize, message: Unexpected) {
        self.release(from, &message);
        if let Body::Announced(ticket) = message.body {
            self.post(from, Post::Refuse(ticket));
        }
    }

    /// Gives back the room that the message took here.
    fn release(&mut self, from: usize, message: &Unexpected) {
        let Some(peer) = self.peers.get_mut(&from) else { return };
        if let Body::Announced(_) = message.body {
            return peer.announced_by_peer -= 1;
        }
        let cost = message.envelope.cost(message.len);
        peer.used_here -= cost;
        peer.freed += cost;
        self.peers_to_poll.extend((peer.freed > self.share / 4).then_some(from));
    }

    fn post(&mut self, to: usize, post: Post) {
        if let Some(peer) = self.peers.get_mut(&to) {
            peer.posts.push_back(post);
            self.peers_to_poll.insert(to);
        }
    }

    fn finish(&mut self, ticket: u64, outcome: Result<Arrival>) {
        self.done.insert(ticket, outcome);
        self.has_news = true;
    }

    fn finish_send(&mut self, ticket: u64, outcome: Result<()>) {
        let Some(Sending { to, status, .. }) = self.sends.remove(&ticket) else { return };
        self.peers.entry(to).and_modify(|peer| peer.announced -= 1);
        match status {
            Some(status) => self.finish(ticket, outcome.map(|()| Arrival::of_send(status))),
            None => self.undelivered = self.undelivered.take().or(outcome.err()),
        }
    }

    fn fail_receives(&mut self, error_for: impl Fn(&Self, &Filter) -> Option<Error>) {
        for (context, posted) in std::mem::take(&mut self.posted) {
            for (ticket, receive) in posted {
                match error_for(self, &receive.filter) {
                    Some(error) => self.finish(ticket, Err(error)),
                    None => self.posted.entry(context).or_default().push_back((ticket, receive)),
                }
            }
        }
    }

    fn fail_transfers(&mut self, with: impl Fn(usize) -> bool, error: &Error) {
        let sends = Vec::from_iter(
            self.sends.iter().filter(|(_, sending)| with(sending.to)).map(|(ticket, _)| *ticket),
        );
        sends.into_iter().for_each(|ticket| self.finish_send(ticket, Err(error.clone())));
        for (ticket, _) in Vec::from_iter(self.receiving.extract_if(|_, receiving| with(receiving.from))) {
            self.finish(ticket, Err(error.clone()));
        }
    }
}

fn closed() -> Error {
    Error::Usage("the group is closed; open another".into())
}
