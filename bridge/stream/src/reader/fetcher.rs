//! Gets a reader rank's bytes from the writer ranks that hold them, and deposits each at its final place.
//!
//! The reader asks only for what it has already allocated, so no credit is needed to bound its memory, and
//! the writer needs to know nothing of its selections.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rangemap::RangeSet;
use slabwire_peer::{Contact, LinkId};
use slabwire_slab::{MAX_CUT_BYTES, Part, Plan, Section, SlabError};

use super::array::{Array, Spares};
use crate::settings::ReaderSettings;
use slabwire_data::compression::Codec;
use slabwire_data::pool;
use slabwire_data::{Error, Result, Selection, Variable};
use slabwire_job::{Data, Handled, Outbox, Violation};
use slabwire_wire::message::{Fetch, Message};

/// A part of a variable, and who holds it.
#[derive(Debug)]
pub(super) struct FetchPlan {
    pub variable: Arc<Variable>,
    section: Section,
    plan: Plan,
}

/// Names the arrays that are fetched together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request(u64);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum State {
    Arriving,
    Whole,
    /// The writer has given the step up.
    Gone,
    /// A writer rank that holds some of it cannot be reached, for this reason.
    Lost(usize, String),
}

#[derive(Debug)]
pub(super) struct Fetcher {
    settings: ReaderSettings,
    pub contacts: Arc<Vec<Contact>>,
    /// Only to the writer ranks that this rank has needed.
    links: HashMap<usize, LinkId>,
    ranks: HashMap<LinkId, usize>,
    lost: HashMap<usize, String>,
    unsent: BTreeMap<usize, Vec<Fetch>>,
    taught: HashMap<usize, Taught>,
    requests: HashMap<Request, Assembly>,
    transfers: HashMap<u64, Transfer>,
    /// Numbers both requests and tickets.
    serial: u64,
    spares: Arc<Mutex<Spares>>,
    used: usize,
    largest_step: usize,
    pub received: u64,
    /// Some request is no longer arriving.
    pub has_news: bool,
}

#[derive(Debug)]
struct Assembly {
    arrays: Vec<(Arc<FetchPlan>, Array)>,
    tickets: std::ops::Range<u64>,
    unfinished: usize,
    cost: usize,
    state: State,
}

#[derive(Debug)]
struct Transfer {
    request: Request,
    array: usize,
    part: usize,
    rank: usize,
    /// So that bytes that come twice count once.
    received: RangeSet<usize>,
    codec: Option<Codec>,
}

/// The cuts that one writer rank has been sent, so that a subscription's are sent once.
#[derive(Debug, Default)]
struct Taught {
    /// By the order's address, with its number and footprint.
    plans: BTreeMap<usize, (Weak<FetchPlan>, u64, usize)>,
    footprint: usize,
}

impl Taught {
    fn complete(&mut self, mut fetch: Fetch, order: &Arc<FetchPlan>, part: &Part) -> Fetch {
        let address = Arc::as_ptr(order) as usize;
        if let Some((_, plan, _)) = self.plans.get(&address) {
            return Fetch { plan: *plan, ..fetch };
        }
        self.footprint += part.footprint();
        self.plans.retain(|_, (order, plan, footprint)| {
            let stays = order.strong_count() > 0 && self.footprint <= MAX_CUT_BYTES;
            if !stays {
                fetch.forget.push(*plan);
                self.footprint -= *footprint;
            }
            stays
        });
        self.plans.insert(address, (Arc::downgrade(order), fetch.plan, part.footprint()));
        Fetch { cuts: part.cuts.clone(), ..fetch }
    }
}

impl FetchPlan {
    /// A `part` is the section as a variable of its own.
    pub fn new(
        variable: Arc<Variable>,
        part: Option<&Variable>,
        section: Section,
    ) -> Result<Self, SlabError> {
        let array = &part.unwrap_or(&variable).array;
        let whole = part.map(|part| Selection::all().resolve(part.shape(), 0, 1)).transpose()?;
        let source = whole.as_ref().unwrap_or(&section);
        if (source.elements(), &array.element) != (section.elements(), variable.element_type()) {
            return Err(SlabError::BadCut);
        }
        let plan = Plan::new(source, &array.shape, array.tile(), &array.blocks, array.element.size())?;
        Ok(Self { variable, section, plan })
    }

    fn bytes(&self) -> usize {
        self.section.elements() * self.variable.element_type().size()
    }
}

impl Fetcher {
    pub fn new(settings: &ReaderSettings) -> Self {
        Self {
            settings: settings.clone(),
            contacts: Arc::default(),
            links: HashMap::new(),
            ranks: HashMap::new(),
            lost: HashMap::new(),
            unsent: BTreeMap::new(),
            taught: HashMap::new(),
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

    /// Whether a step of these orders fits beside those that are held.
    pub fn has_room(&self, orders: &[Arc<FetchPlan>]) -> bool {
        let cost = cost(orders);
        // Once two are on their way, room is left for the arrays that the user gives back. Else every step would touch fresh memory.
        let needed = cost.saturating_mul(if self.used / 2 < cost { 1 } else { 2 });
        self.used == 0
            || self.used.saturating_add(needed) <= self.settings.memory.for_steps(self.largest_step.max(cost))
    }

    /// An `urgent` request is a `get`. Its array goes straight to the caller, so it waits for no room.
    pub fn start(&mut self, step: u64, orders: Vec<Arc<FetchPlan>>, urgent: bool) -> Result<Request> {
        let cost = cost(&orders);
        let too_large = |limit| Error::TooLarge { what: "this rank's selection".into(), needed: cost, limit };
        if cost > self.settings.memory.for_steps(cost) {
            return Err(too_large(self.settings.memory.for_steps(cost)));
        }
        let mut arrays = Vec::new();
        for order in orders {
            let room = self
                .settings
                .memory
                .for_steps(self.largest_step.max(cost))
                .saturating_sub(self.used.saturating_add(cost));
            let mut buffer = self.spares.lock().pool.take(order.bytes(), room).ok_or_else(|| {
                Error::Invalid(format!(
                    "the system has no {} bytes for {:?}; select less of it",
                    order.bytes(),
                    order.variable.name
                ))
            })?;
            order.plan.holes.iter().for_each(|hole| hole.fill(&mut buffer, &order.variable.fill()));
            let array = Array::new(
                buffer,
                order.variable.element_type().clone(),
                &order.section,
                &order.plan,
                Arc::downgrade(&self.spares),
            );
            arrays.push((order, array));
        }
        self.largest_step = self.largest_step.max(cost);
        self.set_used(self.used + cost);

        let request = Request(self.serial);
        self.serial += 1;
        let first_ticket = self.serial;
        let mut state = State::Whole;
        for (array, (order, _)) in arrays.iter().enumerate() {
            let step = (!order.variable.is_static()).then_some(step);
            let codec = self.settings.compression.codec(&order.variable);
            for (part, from) in order.plan.parts.iter().enumerate() {
                match self.lost.get(&from.rank) {
                    Some(cause) => state = State::Lost(from.rank, cause.clone()),
                    None if state == State::Whole => state = State::Arriving,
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
                let fetch = self.taught.entry(from.rank).or_default().complete(fetch, order, from);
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

    pub fn state(&self, request: Request) -> &State {
        self.requests.get(&request).map_or(&State::Gone, |assembly| &assembly.state)
    }

    /// Ends the request. Its arrays no longer count, and bytes that still come for them are dropped.
    pub fn take(&mut self, request: Request) -> Vec<Array> {
        let Some(assembly) = self.requests.remove(&request) else { return Vec::new() };
        assembly.tickets.for_each(|ticket| drop(self.transfers.remove(&ticket)));
        self.set_used(self.used - assembly.cost);
        assembly.arrays.into_iter().map(|(_, array)| array).collect()
    }

    pub fn on_data(&mut self, link: LinkId, mut data: Data) -> Handled {
        let mut len: usize = data.fragments.iter().map(|fragment| fragment.len()).sum();
        self.received += len as u64;
        let Some(transfer) = self.transfers.get_mut(&data.ticket).filter(|_| len > 0) else { return Ok(()) };
        let Some(assembly) = self.requests.get_mut(&transfer.request) else { return Ok(()) };
        if let Some(codec) = transfer.codec {
            let raw = codec.decode(&data.fragments.concat()).filter(|raw| !raw.is_empty());
            data.fragments = vec![raw.ok_or(Violation("a chunk that cannot be decompressed"))?.into()];
            len = data.fragments[0].len();
        }
        let (order, array) = &mut assembly.arrays[transfer.array];
        let part = &order.plan.parts[transfer.part];
        if self.ranks.get(&link) != Some(&transfer.rank) || data.offset.saturating_add(len) > part.bytes() {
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
            if assembly.unfinished == 0 && assembly.state == State::Arriving {
                (assembly.state, self.has_news) = (State::Whole, true);
            }
        }
        Ok(())
    }

    pub fn on_gone(&mut self, ticket: u64) {
        if let Some(transfer) = self.transfers.remove(&ticket) {
            self.fail(transfer.request, State::Gone);
        }
    }

    pub fn on_closed(&mut self, link: LinkId, cause: String) {
        let Some(rank) = self.ranks.remove(&link) else { return };
        let waiting: Vec<Request> = self
            .transfers
            .values()
            .filter(|transfer| transfer.rank == rank)
            .map(|transfer| transfer.request)
            .collect();
        waiting.into_iter().for_each(|request| self.fail(request, State::Lost(rank, cause.clone())));
        self.lost.insert(rank, cause);
    }

    /// Sends the fetches that are waiting.
    pub fn poll(&mut self, out: &mut Outbox) {
        for (rank, fetches) in std::mem::take(&mut self.unsent) {
            let link = *self.links.entry(rank).or_insert_with(|| {
                let link = out.dial(self.contacts[rank].clone(), false);
                self.ranks.insert(link, rank);
                link
            });
            // Large cuts go in frames of their own.
            let is_small =
                |fetch: &Fetch| fetch.cuts.iter().map(|cut| cut.footprint()).sum::<usize>() < 1 << 10;
            for fetches in fetches
                .chunks(1 << 14)
                .flat_map(|fetches| fetches.chunk_by(|a, b| is_small(a) && is_small(b)))
            {
                out.send(link, Message::Fetch(fetches.to_vec()));
            }
        }
    }

    fn fail(&mut self, request: Request, state: State) {
        if let Some(assembly) =
            self.requests.get_mut(&request).filter(|assembly| assembly.state == State::Arriving)
        {
            (assembly.state, self.has_news) = (state, true);
        }
    }

    fn set_used(&mut self, used: usize) {
        self.used = used;
        self.spares.lock().room = self.settings.memory.for_steps(self.largest_step).saturating_sub(used);
    }
}

fn cost(orders: &[Arc<FetchPlan>]) -> usize {
    orders.iter().map(|order| pool::capacity(order.bytes())).fold(0, usize::saturating_add)
}
