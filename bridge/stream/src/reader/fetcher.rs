//! Gets a reader rank's bytes from the writer ranks that hold them, and deposits each at its final place.
//!
//! The reader asks only for what it has already allocated, so no credit is needed to bound its memory, and
//! the writer needs to know nothing of its selections.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rangemap::RangeSet;
use slabwire_data::compression::{Codec, MAX_RAW};
use slabwire_data::question::{Question, ReductionQuestion};
use slabwire_data::reduction::Shares;
use slabwire_data::{Error, Result, pool};
use slabwire_job::{Data, Handled, Input, Outbox, Violation};
use slabwire_peer::LinkId;
use slabwire_slab::{MAX_CUT_BYTES, Part};
use slabwire_wire::message::{Ask, Fetch, Message};

use super::array::{Array, Spares};
use super::mesh::MeshPieces;
use super::mesh_inquiry::{Answers, MeshInquiry, Recall};
use super::plan::FetchPlan;
use super::query::{Fetched, Goal, Outcome, Task};
use super::reduced::Reducing;
use super::request_state::RequestState;
use super::writer_links::WriterLinks;
use crate::answer::Answer;
use crate::settings::ReaderSettings;

/// A fetch whose cuts take this many bytes goes in a frame of its own.
const LARGE_CUTS: usize = 1 << 10;

/// The most small fetches in one frame. Their cuts then take at most 16 MiB, which is well within a frame.
const FETCHES_PER_FRAME: usize = 1 << 14;

/// About the memory that is spent on each writer rank that sends a part of an array, beside the bytes.
const TRANSFER_COST: usize = 256;

const UNASKED: Violation = Violation("bytes that were not asked of it");

/// Without the setting `memory`, answers are limited as if a step of this size had come.
const HUGE_STEP: usize = 1 << 40;

/// The most steps that wait for answers of unknown size. A mesh counts as large as it last was, until it has come.
const MAX_ASKING: usize = 4;

/// Names the arrays that are fetched together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request(u64);

#[derive(Debug)]
pub(super) struct Fetcher {
    pub settings: ReaderSettings,
    unsent: BTreeMap<usize, Vec<Fetch>>,
    /// A reduction gets its shares when it is sent.
    unsent_asks: Vec<(usize, Ask, Option<Arc<Shares>>)>,
    /// Whether the writer knows version 2 of the wire.
    pub knows_version_2: bool,
    recall: Recall,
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
    slots: Vec<Slot>,
    tickets: std::ops::Range<u64>,
    unfinished: usize,
    cost: usize,
    /// The part of the cost that is for answers, whose size was a guess.
    expected: usize,
    state: RequestState,
}

/// Where the bytes for one task go.
#[derive(Debug)]
enum Slot {
    Array(Task, Array),
    /// There is an answer for each rank that was asked.
    Asking(Asked, Vec<Answer>),
    Answered(Result<Outcome>),
}

#[derive(Debug)]
enum Asked {
    /// It has the earlier answers that hold a static mesh's cells, if there are any.
    Mesh(Arc<MeshInquiry>, Option<Arc<Answers>>),
    Reduction(Arc<Reducing>),
}

/// What one writer rank sends for one task. A ticket names it on the wire.
#[derive(Debug)]
struct Transfer {
    request: Request,
    slot: usize,
    /// Its place among the plan's parts, or among the answers.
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
        let sides =
            if matches!(fetch.codec, Some(Codec::Predicting(_))) { part.sides.clone() } else { Vec::new() };
        Fetch { cuts: part.cuts.clone(), sides, ..fetch }
    }
}

impl Fetcher {
    pub fn new(settings: &ReaderSettings) -> Self {
        Self {
            settings: settings.clone(),
            unsent: BTreeMap::new(),
            unsent_asks: Vec::new(),
            knows_version_2: false,
            recall: Recall::default(),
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

    /// Whether a step of these tasks fits beside those that are held.
    pub fn has_room(&self, tasks: &[Task]) -> bool {
        // Only the first answers to a question show how large they are, and only they bring a static mesh's cells.
        let is_new =
            |task: &Task| matches!(&task.goal, Goal::Mesh(inquiry) if self.recall.size(inquiry).is_none());
        let is_asking = |own: &Assembly| {
            own.state == RequestState::Arriving
                && own.slots.iter().any(|slot| match slot {
                    Slot::Asking(Asked::Reduction(reducing), _) => reducing.shape.is_none(),
                    other => matches!(other, Slot::Asking(..)),
                })
        };
        let most = if tasks.iter().any(is_new) { 1 } else { MAX_ASKING };
        if self.requests.values().filter(|own| is_asking(own)).count() >= most {
            return false;
        }
        let cost = self.cost(tasks);
        // Once two steps are on their way, room is left for the arrays that the user gives back. Otherwise every step
        // would touch fresh memory.
        let needed = cost.saturating_mul(if self.used / 2 < cost { 1 } else { 2 });
        self.used == 0
            || self.used.saturating_add(needed).saturating_add(bookkeeping(tasks))
                <= self.settings.memory.for_steps(self.largest_step.max(cost))
    }

    /// Allocates an array for each task, and queues the fetches that fill them. For a mesh, it queues questions.
    ///
    /// An `urgent` request is a `get`. Its array goes straight to the caller, so it waits for no room.
    pub fn start(
        &mut self,
        step: u64,
        tasks: Vec<Task>,
        urgent: bool,
        links: &WriterLinks,
    ) -> Result<Request> {
        let cost = self.cost(&tasks);
        let expected =
            self.cost(tasks.iter().filter(|task| matches!(task.goal, Goal::Mesh(_) | Goal::Reducing(_))));
        let bookkeeping = bookkeeping(&tasks);
        let too_large = |limit| Error::TooLarge { what: "this rank's selection".into(), needed: cost, limit };
        if cost > self.settings.memory.for_steps(cost) {
            return Err(too_large(self.settings.memory.for_steps(cost)));
        }
        let room = self
            .settings
            .memory
            .for_steps(self.largest_step.max(cost))
            .saturating_sub(self.used.saturating_add(cost));
        let mut slots = tasks.iter().map(|task| self.allocate(task, room)).collect::<Result<Vec<_>>>()?;
        self.largest_step = self.largest_step.max(cost);
        tasks.iter().for_each(|task| task.plan.is_counted.store(true, Relaxed));
        let cost = cost + bookkeeping;
        self.set_used(self.used + cost);

        let request = Request(self.serial);
        self.serial += 1;
        let first_ticket = self.serial;
        let mut state = RequestState::Arriving;
        for (place, (slot, Task { plan, .. })) in slots.iter_mut().zip(&tasks).enumerate() {
            let ranks = match slot {
                Slot::Asking(asked, answers) => self.queue_questions(step, urgent, plan, asked, answers),
                _ => self.queue_fetches(step, urgent, plan),
            };
            let sharers = plan.shares.iter().flat_map(|shares| &shares.list).map(|share| share.rank);
            let mut needed = ranks.iter().map(|(rank, _)| *rank).chain(sharers);
            state = needed
                .find_map(|rank| Some(RequestState::Lost(rank, links.obstacle(rank)?)))
                .unwrap_or(state);
            for (part, (rank, codec)) in ranks.into_iter().enumerate() {
                self.transfers.insert(
                    self.serial,
                    Transfer { request, slot: place, part, rank, received: RangeSet::new(), codec },
                );
                self.serial += 1;
            }
        }
        let unfinished = (self.serial - first_ticket) as usize;
        self.requests.insert(
            request,
            Assembly { slots, tickets: first_ticket..self.serial, unfinished, cost, expected, state },
        );
        if unfinished == 0 {
            self.complete(request);
        }
        Ok(request)
    }

    /// Afterwards the spare buffers take at most `room`.
    fn allocate(&self, task @ Task { plan, goal }: &Task, room: usize) -> Result<Slot> {
        match goal {
            Goal::Mesh(inquiry) => {
                return Ok(Slot::Asking(
                    Asked::Mesh(inquiry.clone(), self.recall.geometry(inquiry)),
                    Vec::new(),
                ));
            }
            Goal::Reducing(reducing) => {
                return Ok(Slot::Asking(Asked::Reduction(reducing.clone()), Vec::new()));
            }
            _ => {}
        }
        let mut buffer = self.spares.lock().pool.take(plan.bytes(), room).ok_or_else(|| {
            Error::Invalid(format!(
                "the system has no {} bytes for {:?}; select less of it",
                plan.bytes(),
                plan.variable.name
            ))
        })?;
        plan.pieces.holes.iter().for_each(|hole| hole.fill(&mut buffer, &plan.variable.fill()));
        let element = plan.variable.element_type().clone();
        Ok(Slot::Array(
            task.clone(),
            Array::new(buffer, element, &plan.section, &plan.pieces, Arc::downgrade(&self.spares)),
        ))
    }

    /// The fetches get the next tickets. Returns the rank and the codec of each.
    fn queue_fetches(
        &mut self,
        step: u64,
        urgent: bool,
        plan: &Arc<FetchPlan>,
    ) -> Vec<(usize, Option<Codec>)> {
        let step = (!plan.variable.is_static()).then_some(step);
        // So many chunks may wait to be decompressed that each must be a small part of the memory for links.
        let max_raw = (self.settings.memory.for_links() / 8).clamp(1 << 16, MAX_RAW);
        let codec = self.settings.compression.codec(&plan.variable, self.knows_version_2.then_some(max_raw));
        for (ticket, part) in (self.serial..).zip(&plan.pieces.parts) {
            let fetch = Fetch {
                ticket,
                step,
                plan: ticket,
                cuts: Vec::new(),
                forget: Vec::new(),
                urgent,
                codec,
                sides: Vec::new(),
            };
            let fetch = self.sent_plans.entry(part.rank).or_default().complete(fetch, plan, part);
            self.unsent.entry(part.rank).or_default().push(fetch);
        }
        plan.pieces.parts.iter().map(|part| (part.rank, codec)).collect()
    }

    /// As `queue_fetches`. It adds to `answers` one that waits for each question.
    fn queue_questions(
        &mut self,
        step: u64,
        urgent: bool,
        plan: &FetchPlan,
        asked: &Asked,
        answers: &mut Vec<Answer>,
    ) -> Vec<(usize, Option<Codec>)> {
        let holders = Vec::from_iter(plan.pieces.parts.iter().map(|part| part.rank));
        let questions = match asked {
            Asked::Mesh(inquiry, geometry) => {
                let questions = inquiry.questions(&holders, geometry.is_some()).into_iter();
                Vec::from_iter(questions.map(|(rank, question)| (rank, Question::Mesh(question))))
            }
            Asked::Reduction(reducing) => {
                let computation = reducing.computation.clone();
                let question = ReductionQuestion {
                    computation,
                    digest: reducing.shares.digest,
                    shares: Vec::new(),
                    is_final: true,
                };
                Vec::from_iter(holders.first().map(|rank| (*rank, Question::Reduction(question))))
            }
        };
        let limit = self.settings.memory.for_steps(HUGE_STEP);
        let mut ranks = Vec::new();
        for (ticket, (rank, question)) in (self.serial..).zip(questions) {
            self.unsent_asks.push((rank, Ask { ticket, step, urgent, limit, question }, plan.shares.clone()));
            answers.push(Answer::new(limit));
            ranks.push((rank, None));
        }
        ranks
    }

    /// Returns a request that has failed before it could start.
    pub fn failed(&mut self, state: RequestState) -> Request {
        let request = Request(self.serial);
        self.serial += 1;
        self.requests.insert(
            request,
            Assembly { slots: Vec::new(), tickets: 0..0, unfinished: 0, cost: 0, expected: 0, state },
        );
        request
    }

    pub fn state(&self, request: Request) -> &RequestState {
        self.requests.get(&request).map_or(&RequestState::Gone, |assembly| &assembly.state)
    }

    /// Ends a request that is whole, and returns what each task has brought.
    pub fn take(&mut self, request: Request) -> Result<Vec<Fetched>> {
        let fetched = |slot| match slot {
            Slot::Array(task, array) => Ok(Fetched::Array(task, array)),
            Slot::Answered(outcome) => Ok(Fetched::Answer(outcome)),
            Slot::Asking(..) => Err(Error::Internal("a step was taken before its answers had come".into())),
        };
        let slots = self.requests.get_mut(&request).map(|assembly| std::mem::take(&mut assembly.slots));
        self.forget(request);
        slots.into_iter().flatten().map(fetched).collect()
    }

    /// Ends the request. Its arrays no longer count, and bytes that still come for them are dropped.
    pub fn forget(&mut self, request: Request) {
        if let Some(assembly) = self.requests.remove(&request) {
            assembly.tickets.for_each(|ticket| drop(self.transfers.remove(&ticket)));
            self.set_used(self.used - assembly.cost);
        }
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

    /// Takes the length of an answer, or the reason why there is none.
    pub fn on_answer(&mut self, from: Option<usize>, ticket: u64, len: Result<usize>) -> Handled {
        self.advance(from, ticket, |transfer, slot| match slot {
            Slot::Asking(_, answers) => {
                answers[transfer.part].on_length(len).map(|()| answers[transfer.part].is_finished())
            }
            _ => Err(Violation("an answer to no question")),
        })
    }

    fn deposit(&mut self, from: Option<usize>, data: &Data) -> Handled {
        self.advance(from, data.ticket, |transfer, slot| match slot {
            Slot::Array(task, array) => {
                let part = &task.plan.pieces.parts[transfer.part];
                if data.offset.saturating_add(data.len()) > part.bytes() {
                    return Err(UNASKED);
                }
                let mut offset = data.offset;
                for fragment in &data.fragments {
                    part.deposit(&mut array.buffer, offset, fragment);
                    offset += fragment.len();
                }
                transfer.received.insert(data.offset..offset);
                Ok(transfer.received.first() == Some(&(0..part.bytes())))
            }
            Slot::Asking(_, answers) => {
                answers[transfer.part].on_data(data).map(|()| answers[transfer.part].is_finished())
            }
            Slot::Answered(_) => Ok(false),
        })
    }

    /// Applies what a rank has sent for a ticket. `apply` returns whether that finishes the transfer.
    fn advance(
        &mut self,
        from: Option<usize>,
        ticket: u64,
        apply: impl FnOnce(&mut Transfer, &mut Slot) -> Result<bool, Violation>,
    ) -> Handled {
        let Some(transfer) = self.transfers.get_mut(&ticket) else { return Ok(()) };
        let request = transfer.request;
        let Some(assembly) = self.requests.get_mut(&request) else { return Ok(()) };
        if from != Some(transfer.rank) {
            return Err(UNASKED);
        }
        let slot = &mut assembly.slots[transfer.slot];
        if apply(transfer, slot)? {
            self.transfers.remove(&ticket);
            assembly.unfinished -= 1;
            if assembly.unfinished == 0 {
                self.complete(request);
            }
        }
        Ok(())
    }

    /// Marks a request as whole, unless it has failed, and learns from its answers.
    fn complete(&mut self, request: Request) {
        let Some(assembly) =
            self.requests.get_mut(&request).filter(|own| own.state == RequestState::Arriving)
        else {
            return;
        };
        assembly.state = RequestState::Whole;
        self.has_news = true;
        let answered = assembly
            .slots
            .iter()
            .flat_map(|slot| if let Slot::Asking(_, answers) = slot { &answers[..] } else { &[] });
        let answered: usize = answered.map(Answer::len).sum();
        let unforeseen = answered.saturating_sub(assembly.expected);
        assembly.cost += unforeseen;
        self.largest_step = self.largest_step.max(answered);
        for slot in &mut assembly.slots {
            let Slot::Asking(asked, answers) = slot else { continue };
            let room = self.settings.memory.for_steps(self.largest_step);
            let outcome = answers.drain(..).map(Answer::into_bytes).collect::<Result<Vec<_>>>().and_then(
                |mut bytes| match asked {
                    Asked::Reduction(reducing) => Ok(Outcome::Reduced(reducing.clone(), bytes.pop(), room)),
                    Asked::Mesh(inquiry, geometry) => {
                        let answers = Arc::new(Answers { bytes, fields: inquiry.fields.len() });
                        if answers.len() > room {
                            return Err(Error::TooLarge {
                                what: "this rank's selection".into(),
                                needed: answers.len(),
                                limit: room,
                            });
                        }
                        self.recall.add(inquiry, &answers, geometry, room / 2);
                        Ok(Outcome::Mesh(MeshPieces {
                            inquiry: inquiry.clone(),
                            answers,
                            geometry: geometry.take(),
                        }))
                    }
                },
            );
            *slot = Slot::Answered(outcome);
        }
        self.set_used(self.used + unforeseen);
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
        for (rank, mut ask, shares) in self.unsent_asks.drain(..) {
            if let (Question::Reduction(question), Some(shares)) = (&mut ask.question, shares) {
                // Without a rank's contact, the request has failed already.
                let Some(listed) = links.shares_to_send(&shares) else { continue };
                question.shares = listed;
            }
            links.send(rank, Message::Ask(Box::new(ask)), out);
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

    /// The memory that the arrays of these tasks take, and that their answers are expected to.
    fn cost<'a>(&self, tasks: impl IntoIterator<Item = &'a Task>) -> usize {
        let cost = |task: &Task| match &task.goal {
            Goal::Mesh(inquiry) => self.recall.size(inquiry).unwrap_or_default(),
            Goal::Reducing(reducing) => reducing.bytes().unwrap_or_default(),
            _ => pool::capacity(task.plan.bytes()),
        };
        tasks.into_iter().map(cost).fold(0, usize::saturating_add)
    }
}

/// What a step with these tasks takes beside its arrays. A plan counts with the first step that uses it.
fn bookkeeping(tasks: &[Task]) -> usize {
    let own = |plan: &FetchPlan| if plan.is_counted.load(Relaxed) { 0 } else { plan.footprint() };
    tasks
        .iter()
        .map(|Task { plan, .. }| {
            own(plan) + TRANSFER_COST * plan.shares.as_ref().map_or(plan.pieces.parts.len(), |_| 1)
        })
        .sum()
}
