//! Gets a reader rank's bytes from the writer ranks that hold them, and deposits each at its final place.
//!
//! The reader asks only for what it has already allocated, so no credit is needed to bound its memory, and
//! the writer needs to know nothing of its selections.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rangemap::RangeSet;
use slabwire_data::compression::Codec;
use slabwire_data::{Error, Result, pool};
use slabwire_job::{Data, Handled, Input, Outbox, Violation};
use slabwire_peer::LinkId;
use slabwire_slab::{MAX_CUT_BYTES, Part};
use slabwire_wire::message::{Fetch, Message};

use super::array::{Array, Spares};
use super::plan::FetchPlan;
use super::request_state::RequestState;
use super::writer_links::WriterLinks;
use crate::settings::ReaderSettings;

/// A fetch whose cuts take this many bytes goes in a frame of its own.
const LARGE_CUTS: usize = 1 << 10;

/// The most small fetches in one frame. Their cuts then take at most 16 MiB, which is well within a frame.
const FETCHES_PER_FRAME: usize = 1 << 14;

/// About the memory that is spent on each writer rank that sends a part of an array, beside the bytes.
const TRANSFER_COST: usize = 256;

/// Names the arrays that are fetched together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request(u64);

#[derive(Debug)]
pub(super) struct Fetcher {
    settings: ReaderSettings,
    unsent: BTreeMap<usize, Vec<Fetch>>,
    /// The chunks that have come since the last poll, and are compressed.
    compressed: Vec<(LinkId, Codec, Data)>,
    sent_plans: HashMap<usize, SentPlans>,
    requests: HashMap<Request, Assembly>,
    transfers: HashMap<u64, Transfer>,
    /// The next number for a request or a ticket.
    serial: u64,
    spares: Arc<Mutex<Spares>>,
    /// The bytes that all requests take, with their arrays and plans.
    used: usize,
    largest_step: usize,
    /// The array bytes that have come so far, as they were on the wire.
    pub received: u64,
    /// A request has become whole or has failed since the user was last woken.
    pub has_news: bool,
}

/// The arrays of one request, while they are filled.
#[derive(Debug)]
struct Assembly {
    arrays: Vec<(Arc<FetchPlan>, Array)>,
    tickets: std::ops::Range<u64>,
    unfinished: usize,
    cost: usize,
    state: RequestState,
}

/// What one writer rank sends for one array. A ticket names it on the wire.
#[derive(Debug)]
struct Transfer {
    request: Request,
    array: usize,
    part: usize,
    rank: usize,
    /// Ranges are kept, and not a count, because bytes may come twice.
    received: RangeSet<usize>,
    codec: Option<Codec>,
}

/// The plans that one writer rank has been sent. A plan's cuts, which say what bytes to pack, are sent once, and later
/// fetches name them by number.
#[derive(Debug, Default)]
struct SentPlans {
    /// The key is the plan's address, which the weak reference keeps from being used again.
    plans: BTreeMap<usize, SentPlan>,
    /// The bytes that their cuts take on the writer rank.
    footprint: usize,
}

#[derive(Debug)]
struct SentPlan {
    plan: Weak<FetchPlan>,
    number: u64,
    footprint: usize,
}

impl SentPlans {
    /// Makes `fetch` name a plan that was sent before. Failing that, adds the cuts, and the plans that the writer may forget.
    fn complete(&mut self, mut fetch: Fetch, plan: &Arc<FetchPlan>, part: &Part) -> Fetch {
        let address = Arc::as_ptr(plan) as usize;
        if let Some(sent) = self.plans.get(&address) {
            return Fetch { plan: sent.number, ..fetch };
        }
        self.footprint += part.footprint();
        self.plans.retain(|_, sent| {
            let stays = sent.plan.strong_count() > 0 && self.footprint <= MAX_CUT_BYTES;
            if !stays {
                fetch.forget.push(sent.number);
                self.footprint -= sent.footprint;
            }
            stays
        });
        let sent = SentPlan { plan: Arc::downgrade(plan), number: fetch.plan, footprint: part.footprint() };
        self.plans.insert(address, sent);
        Fetch { cuts: part.cuts.clone(), ..fetch }
    }
}

impl Fetcher {
    pub fn new(settings: &ReaderSettings) -> Self {
        Self {
            settings: settings.clone(),
            unsent: BTreeMap::new(),
            compressed: Vec::new(),
            sent_plans: HashMap::new(),
            requests: HashMap::new(),
            transfers: HashMap::new(),
            serial: 0,
            spares: Arc::default(),
            used: 0,
            largest_step: 0,
            received: 0,
            has_news: false,
        }
    }

    /// Whether a step of these plans fits beside those that are held.
    pub fn has_room(&self, plans: &[Arc<FetchPlan>]) -> bool {
        let cost = cost(plans);
        // Once two steps are on their way, room is left for the arrays that the user gives back. Otherwise every step
        // would touch fresh memory.
        let needed = cost.saturating_mul(if self.used / 2 < cost { 1 } else { 2 });
        self.used == 0
            || self.used.saturating_add(needed).saturating_add(bookkeeping(plans))
                <= self.settings.memory.for_steps(self.largest_step.max(cost))
    }

    /// Allocates an array for each plan, and queues the fetches that fill them.
    ///
    /// An `urgent` request is a `get`. Its array goes straight to the caller, so it waits for no room.
    pub fn start(
        &mut self,
        step: u64,
        plans: Vec<Arc<FetchPlan>>,
        urgent: bool,
        links: &WriterLinks,
    ) -> Result<Request> {
        let cost = cost(&plans);
        let bookkeeping = bookkeeping(&plans);
        let too_large = |limit| Error::TooLarge { what: "this rank's selection".into(), needed: cost, limit };
        if cost > self.settings.memory.for_steps(cost) {
            return Err(too_large(self.settings.memory.for_steps(cost)));
        }
        let mut arrays = Vec::new();
        for plan in plans {
            let room = self
                .settings
                .memory
                .for_steps(self.largest_step.max(cost))
                .saturating_sub(self.used.saturating_add(cost));
            let mut buffer = self.spares.lock().pool.take(plan.bytes(), room).ok_or_else(|| {
                Error::Invalid(format!(
                    "the system has no {} bytes for {:?}; select less of it",
                    plan.bytes(),
                    plan.variable.name
                ))
            })?;
            plan.pieces.holes.iter().for_each(|hole| hole.fill(&mut buffer, &plan.variable.fill()));
            let array = Array::new(
                buffer,
                plan.variable.element_type().clone(),
                &plan.section,
                &plan.pieces,
                Arc::downgrade(&self.spares),
            );
            arrays.push((plan, array));
        }
        self.largest_step = self.largest_step.max(cost);
        arrays.iter().for_each(|(plan, _)| plan.is_counted.store(true, Relaxed));
        let cost = cost + bookkeeping;
        self.set_used(self.used + cost);

        let request = Request(self.serial);
        self.serial += 1;
        let first_ticket = self.serial;
        let mut state = RequestState::Whole;
        for (array, (plan, _)) in arrays.iter().enumerate() {
            let step = (!plan.variable.is_static()).then_some(step);
            let codec = self.settings.compression.codec(&plan.variable);
            for (part, from) in plan.pieces.parts.iter().enumerate() {
                match links.obstacle(from.rank) {
                    Some(cause) => state = RequestState::Lost(from.rank, cause),
                    None if state == RequestState::Whole => state = RequestState::Arriving,
                    None => {}
                }
                let fetch = Fetch {
                    ticket: self.serial,
                    step,
                    plan: self.serial,
                    cuts: Vec::new(),
                    forget: Vec::new(),
                    urgent,
                    codec,
                };
                let fetch = self.sent_plans.entry(from.rank).or_default().complete(fetch, plan, from);
                self.unsent.entry(from.rank).or_default().push(fetch);
                self.transfers.insert(
                    self.serial,
                    Transfer { request, array, part, rank: from.rank, received: RangeSet::new(), codec },
                );
                self.serial += 1;
            }
        }
        let unfinished = (self.serial - first_ticket) as usize;
        self.requests.insert(
            request,
            Assembly { arrays, tickets: first_ticket..self.serial, unfinished, cost, state },
        );
        Ok(request)
    }

    /// Returns a request that has failed before it could start.
    pub fn failed(&mut self, state: RequestState) -> Request {
        let request = Request(self.serial);
        self.serial += 1;
        self.requests
            .insert(request, Assembly { arrays: Vec::new(), tickets: 0..0, unfinished: 0, cost: 0, state });
        request
    }

    pub fn state(&self, request: Request) -> &RequestState {
        self.requests.get(&request).map_or(&RequestState::Gone, |assembly| &assembly.state)
    }

    /// Ends the request. Its arrays no longer count, and bytes that still come for them are dropped.
    pub fn take(&mut self, request: Request) -> Vec<Array> {
        let Some(assembly) = self.requests.remove(&request) else { return Vec::new() };
        assembly.tickets.for_each(|ticket| drop(self.transfers.remove(&ticket)));
        self.set_used(self.used - assembly.cost);
        assembly.arrays.into_iter().map(|(_, array)| array).collect()
    }

    /// Takes a chunk as it has come on `link`. `from` is the writer rank that has sent it, if a writer rank has.
    pub fn on_data(&mut self, link: LinkId, from: Option<usize>, data: Data) -> Handled {
        self.received += data.len() as u64;
        match self.transfers.get(&data.ticket).filter(|_| !data.is_empty()).map(|transfer| transfer.codec) {
            Some(Some(codec)) => self.compressed.push((link, codec, data)),
            Some(None) => self.deposit(from, &data)?,
            None => {}
        }
        Ok(())
    }

    pub fn on_decompressed(&mut self, from: Option<usize>, data: Option<Data>) -> Handled {
        let data =
            data.filter(|data| !data.is_empty()).ok_or(Violation("a chunk that cannot be decompressed"))?;
        // Its link may have ended meanwhile.
        from.map_or(Ok(()), |_| self.deposit(from, &data))
    }

    fn deposit(&mut self, from: Option<usize>, data: &Data) -> Handled {
        let Some(transfer) = self.transfers.get_mut(&data.ticket) else { return Ok(()) };
        let Some(assembly) = self.requests.get_mut(&transfer.request) else { return Ok(()) };
        let (plan, array) = &mut assembly.arrays[transfer.array];
        let part = &plan.pieces.parts[transfer.part];
        if from != Some(transfer.rank) || data.offset.saturating_add(data.len()) > part.bytes() {
            return Err(Violation("bytes that were not asked of it"));
        }
        let mut offset = data.offset;
        for fragment in &data.fragments {
            part.deposit(&mut array.buffer, offset, fragment);
            offset += fragment.len();
        }
        transfer.received.insert(data.offset..offset);
        if transfer.received.first() == Some(&(0..part.bytes())) {
            self.transfers.remove(&data.ticket);
            assembly.unfinished -= 1;
            if assembly.unfinished == 0 && assembly.state == RequestState::Arriving {
                assembly.state = RequestState::Whole;
                self.has_news = true;
            }
        }
        Ok(())
    }

    /// Fails the request that this ticket belongs to, if it belongs to one.
    pub fn on_failed(&mut self, ticket: u64, failure: &RequestState) {
        if let Some(transfer) = self.transfers.remove(&ticket) {
            self.fail(transfer.request, failure.clone());
        }
    }

    pub fn on_rank_lost(&mut self, rank: usize, cause: &str) {
        let waiting: Vec<Request> = self
            .transfers
            .values()
            .filter(|transfer| transfer.rank == rank)
            .map(|transfer| transfer.request)
            .collect();
        waiting
            .into_iter()
            .for_each(|request| self.fail(request, RequestState::Lost(rank, cause.to_owned())));
    }

    /// Sends the fetches that are waiting, and gives workers the chunks to decompress.
    pub fn poll(&mut self, links: &mut WriterLinks, out: &mut Outbox) {
        for (link, codec, data) in self.compressed.drain(..) {
            out.work(move || {
                let raw = codec.decode(&data.fragments.concat());
                Input::Decompressed(link, raw.map(|raw| Data { fragments: vec![raw.into()], ..data }))
            });
        }
        for (rank, fetches) in std::mem::take(&mut self.unsent) {
            let is_small =
                |fetch: &Fetch| fetch.cuts.iter().map(|cut| cut.footprint()).sum::<usize>() < LARGE_CUTS;
            for fetches in fetches
                .chunks(FETCHES_PER_FRAME)
                .flat_map(|fetches| fetches.chunk_by(|a, b| is_small(a) && is_small(b)))
            {
                links.send(rank, Message::Fetch(fetches.to_vec()), out);
            }
        }
    }

    fn fail(&mut self, request: Request, state: RequestState) {
        if let Some(assembly) =
            self.requests.get_mut(&request).filter(|assembly| assembly.state == RequestState::Arriving)
        {
            assembly.state = state;
            self.has_news = true;
        }
    }

    fn set_used(&mut self, used: usize) {
        self.used = used;
        self.spares.lock().room = self.settings.memory.for_steps(self.largest_step).saturating_sub(used);
    }
}

/// The memory that the arrays of these plans take.
fn cost(plans: &[Arc<FetchPlan>]) -> usize {
    plans.iter().map(|plan| pool::capacity(plan.bytes())).fold(0, usize::saturating_add)
}

/// What a step with these plans takes beside its arrays. A plan counts with the first step that uses it.
fn bookkeeping(plans: &[Arc<FetchPlan>]) -> usize {
    let own = |plan: &FetchPlan| if plan.is_counted.load(Relaxed) { 0 } else { plan.footprint() };
    plans.iter().map(|plan| own(plan) + TRANSFER_COST * plan.pieces.parts.len()).sum()
}
