//! Answers fetches: packs what reader ranks ask for into chunks, within the transport's share of the memory.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use slabwire_data::compression::{Bound, Codec, Hints, MAX_RAW, Predicting};
use slabwire_job::{Action, Handled, Input, Outbox, Shared, Violation};
use slabwire_peer::{Chunk, LinkId, MAX_CHUNK, MAX_CHUNKS_IN_FLIGHT, Recycled, Route};
use slabwire_slab::{MAX_CUT_BYTES, Patterns};
use slabwire_wire::message::{Ask, Fetch, Message};

use super::store::{Absence, Need, Slots, Store};
use crate::settings::WriterSettings;

/// A link with nothing in flight may always send this much, so that frozen readers cannot stop it.
const MIN_CHUNK: usize = 1 << 10;

/// One poll packs about this many bytes, and then the links get their turn.
const BURST: usize = 2 << 20;

/// The most bytes that workers are given to compress at once. An urgent fetch may have to wait for them.
const MAX_COMPRESSING: usize = 2 * MAX_RAW;

/// A relative bound goes by the range of this many of a transfer's values, beside the chunk's own.
const SAMPLE: usize = 1024;

/// A chunk to be predicted ends where the next cut has other sides, unless it would then be shorter than this.
const MIN_PREDICTED: usize = 32 << 10;

/// The most fetches that may wait on one link. It allows for a reader's window of steps, times hundreds of variables.
const MAX_QUEUED: usize = 1 << 18;

/// For each link, the spool's thread is told of this many fetches, so that it can read ahead.
const READ_AHEAD: usize = 8;

#[derive(Debug)]
pub(super) struct Server {
    /// The most bytes that all links together may have in flight.
    budget: usize,
    /// The setting. Without it, each link has the size that suits its route.
    chunk_size: Option<usize>,
    in_flight: usize,
    /// The bytes that are with workers. They count as in flight too.
    compressing: usize,
    /// The chunks that have come back from workers, and have yet to be sent.
    compressed: Vec<(LinkId, Chunk)>,
    clients: HashMap<LinkId, Client>,
    /// The links with something to send.
    busy: BTreeSet<LinkId>,
    /// Whose turn is next.
    turn: LinkId,
}

/// A reader rank that fetches over one link.
#[derive(Debug, Default)]
struct Client {
    window: usize,
    chunk_size: usize,
    in_flight: usize,
    chunks_in_flight: usize,
    queue: VecDeque<Transfer>,
    /// The tickets of fetches whose step is no longer held. The reader has yet to be told.
    gone: Vec<u64>,
    /// The same for fetches whose blocks are damaged in the spool, each with how.
    damaged: Vec<(u64, String)>,
    /// A reader of the first release can only be told that a damaged step is gone.
    knows_damage: bool,
    plans: HashMap<u64, Arc<Cuts>>,
    /// The bytes of the answers in its queue.
    answer_bytes: usize,
    /// The memory that all its plans take.
    footprint: usize,
}

/// A fetch that is being answered.
#[derive(Debug)]
struct Transfer {
    ticket: u64,
    step: Option<u64>,
    urgent: bool,
    source: Source,
    codec: Option<Codec>,
    /// The range of a sample of the values, once a relative bound has needed it.
    range: Option<(f64, f64)>,
    sent: usize,
}

/// How a worker is to compress a chunk, and the most bytes that the wire takes in one.
type Compressing = (Codec, Hints, usize);

#[derive(Debug)]
enum Source {
    Blocks(Arc<Cuts>),
    Answer(Bytes),
}

/// The bytes that one plan takes from this rank's blocks.
#[derive(Debug, Default)]
struct Cuts {
    /// Each pattern is labelled with its block's slot, and the least length that the block must have.
    patterns: Patterns<(usize, usize)>,
    /// Where each run of cuts with the same sides ends, and those sides.
    sides: Vec<(usize, [usize; 3])>,
    /// The slots of those blocks.
    slots: Arc<Vec<usize>>,
    footprint: usize,
}

impl Server {
    pub fn new(settings: &WriterSettings) -> Self {
        Self {
            budget: settings.memory.for_links(),
            chunk_size: settings.chunk_size,
            in_flight: 0,
            compressing: 0,
            compressed: Vec::new(),
            clients: HashMap::new(),
            busy: BTreeSet::new(),
            turn: LinkId(0),
        }
    }

    /// Half of the peer's window is left for messages other than chunks.
    pub fn on_opened(&mut self, link: LinkId, route: &Route) {
        self.clients.insert(
            link,
            Client { window: route.window / 2, knows_damage: route.reads_sections, ..Client::default() },
        );
        self.on_route(link, route);
    }

    pub fn on_route(&mut self, link: LinkId, route: &Route) {
        let chunk_size = self.chunk_size.unwrap_or(route.chunk_size());
        self.clients.entry(link).and_modify(|client| client.chunk_size = chunk_size);
    }

    pub fn on_closed(&mut self, link: LinkId) {
        self.busy.remove(&link);
        self.in_flight -= self.clients.remove(&link).map_or(0, |client| client.in_flight);
    }

    pub fn on_sent(&mut self, link: LinkId, bytes: usize) {
        if let Some(client) = self.clients.get_mut(&link) {
            client.chunks_in_flight -= 1;
            client.in_flight -= bytes;
            self.in_flight -= bytes;
        }
    }

    pub fn on_compressed(&mut self, link: LinkId, chunks: Vec<Chunk>, len_before: usize) {
        self.compressing -= len_before;
        if let Some(client) = self.clients.get_mut(&link) {
            let len: usize = chunks.iter().map(|chunk| chunk.bytes.len()).sum();
            client.in_flight = client.in_flight - len_before + len;
            client.chunks_in_flight += chunks.len() - 1;
            self.in_flight = self.in_flight - len_before + len;
            self.compressed.extend(chunks.into_iter().map(|chunk| (link, chunk)));
        }
    }

    pub fn on_fetch(&mut self, link: LinkId, fetch: Fetch) -> Handled {
        let Some(client) = self.clients.get_mut(&link) else { return Ok(()) };
        if client.queue.len() >= MAX_QUEUED {
            return Err(Violation("too many fetches at once"));
        }
        self.busy.insert(link);
        let cuts = client.plan(&fetch)?;
        if fetch.codec.is_some_and(|codec| !codec.fits(cuts.patterns.bytes())) {
            return Err(Violation("a compression that does not fit its array"));
        }
        let Fetch { ticket, step, urgent, codec, .. } = fetch;
        client.enqueue(Transfer {
            ticket,
            step,
            urgent,
            source: Source::Blocks(cuts),
            codec,
            range: None,
            sent: 0,
        });
        Ok(())
    }

    pub fn is_open(&self, link: LinkId) -> bool {
        self.clients.contains_key(&link)
    }

    pub fn send_answer(&mut self, link: LinkId, &Ask { ticket, urgent, .. }: &Ask, answer: Bytes) {
        let Some(client) = self.clients.get_mut(&link).filter(|_| !answer.is_empty()) else { return };
        self.busy.insert(link);
        client.answer_bytes += answer.len();
        client.enqueue(Transfer {
            ticket,
            step: None,
            urgent,
            source: Source::Answer(answer),
            codec: None,
            range: None,
            sent: 0,
        });
    }

    pub fn unsent_answers(&self, link: LinkId) -> usize {
        self.clients.get(&link).map_or(0, |client| client.answer_bytes)
    }

    /// Sends a chunk on each busy link in turn. Returns whether it stopped with more that could be sent.
    pub fn poll(&mut self, store: &Shared<Store>, out: &mut Outbox) -> bool {
        out.actions.extend(self.compressed.drain(..).map(|(link, chunk)| Action::SendChunk(link, chunk)));
        let mut packed = 0;
        let mut idle = 0;
        while idle < self.busy.len() && packed < BURST {
            let Some(&link) = self.busy.range(self.turn..).chain(&self.busy).next() else { break };
            self.turn = LinkId(link.0 + 1);
            let Some(client) = self.clients.get_mut(&link) else { break };
            let room = client.window.min(share_of_budget(self.budget, self.in_flight - client.in_flight));
            match client.next_chunk(room, self.compressing < MAX_COMPRESSING, store) {
                Some((chunk, codec)) => {
                    let len = chunk.bytes.len();
                    idle = 0;
                    packed += len;
                    self.in_flight += len;
                    match codec {
                        Some((codec, hints, limit)) => {
                            self.compressing += len;
                            out.work(move || {
                                let parts = codec.encode(&chunk.bytes, &hints, limit).into_iter();
                                let chunks = parts.map(|(start, bytes)| Chunk {
                                    offset: chunk.offset + start,
                                    bytes: bytes.into(),
                                    ..chunk
                                });
                                Input::Compressed(link, chunks.collect(), len)
                            });
                        }
                        None => out.actions.push(Action::SendChunk(link, chunk)),
                    }
                }
                None if client.queue.is_empty() => {}
                None => idle += 1,
            }
            if !client.gone.is_empty() {
                out.send(link, Message::Gone(std::mem::take(&mut client.gone)));
            }
            client.damaged.drain(..).for_each(|(ticket, how)| out.send(link, Message::Damaged(ticket, how)));
            if client.queue.is_empty() {
                self.busy.remove(&link);
            }
        }
        packed >= BURST
    }

    /// The blocks that the next fetches take. Those that links wait for come first, and the oldest step first of all.
    pub fn needs(&self) -> Vec<Need> {
        let queues = self.busy.iter().filter_map(|link| Some(&self.clients.get(link)?.queue));
        let transfers = queues.flat_map(|queue| queue.iter().take(READ_AHEAD).enumerate());
        let mut needs = Vec::from_iter(transfers.filter_map(|(place, Transfer { step, source, .. })| {
            let Source::Blocks(cuts) = source else { return None };
            Some(Need { step: (*step)?, slots: Slots::These(cuts.slots.clone()), is_urgent: place == 0 })
        }));
        needs.sort_by_key(|need| (!need.is_urgent, need.step));
        needs
    }
}

/// What one link may have in flight, beside the bytes of the others.
///
/// A killed reader's bytes stay in flight until `peer_timeout`. So each link takes only half of what is free,
/// and very little of the last eighth. Then a live reader still gets chunks of a useful size beside dozens of dead ones.
fn share_of_budget(budget: usize, others: usize) -> usize {
    let free = budget.saturating_sub(others);
    if free > budget / 8 { free / 2 } else { free / 32 }
}

impl Client {
    fn enqueue(&mut self, transfer: Transfer) {
        let place = self.queue.partition_point(|earlier| earlier.urgent || !transfer.urgent);
        self.queue.insert(place, transfer);
    }

    /// Returns the cuts for a fetch. They come with a plan's first fetch, and are checked and remembered then.
    fn plan(&mut self, fetch: &Fetch) -> Result<Arc<Cuts>, Violation> {
        for plan in fetch.forget.iter().chain((!fetch.cuts.is_empty()).then_some(&fetch.plan)) {
            self.footprint -= self.plans.remove(plan).map_or(0, |cuts| cuts.footprint);
        }
        if !fetch.cuts.is_empty() {
            let mut cuts =
                Cuts { footprint: fetch.cuts.iter().map(|cut| cut.footprint()).sum(), ..Cuts::default() };
            if self.footprint + cuts.footprint > MAX_CUT_BYTES {
                return Err(Violation("cuts past the limit of complexity"));
            }
            for (place, cut) in fetch.cuts.iter().enumerate() {
                let fault = Violation("a cut with a stride of 0, an overlap or an overflow");
                let checked = cut
                    .pattern()
                    .ok()
                    .filter(|(_, end)| isize::try_from(cuts.patterns.bytes() + end).is_ok());
                let (pattern, end) = checked.ok_or(fault)?;
                cuts.patterns.push((cut.slot, end), pattern);
                let sides = fetch.sides.get(place).copied().unwrap_or_default();
                cuts.sides.pop_if(|(_, last)| *last == sides);
                cuts.sides.push((cuts.patterns.bytes(), sides));
            }
            cuts.slots =
                Arc::new(BTreeSet::from_iter(fetch.cuts.iter().map(|cut| cut.slot)).into_iter().collect());
            self.footprint += cuts.footprint;
            self.plans.insert(fetch.plan, cuts.into());
        }
        self.plans.get(&fetch.plan).cloned().ok_or(Violation("a fetch with no cuts"))
    }

    /// Returns the next chunk and the codec that it still needs, if there is room for it and its step is in memory.
    fn next_chunk(
        &mut self,
        room: usize,
        may_compress: bool,
        store: &Shared<Store>,
    ) -> Option<(Chunk, Option<Compressing>)> {
        loop {
            let transfer =
                self.queue.front_mut().filter(|transfer| may_compress || transfer.codec.is_none())?;
            let limit = (room / 4).clamp(MIN_CHUNK, self.chunk_size);
            let (len, codec) = match transfer.codec {
                Some(codec) => {
                    // The default chunk size is for array bytes on their way to the socket, which these are not yet.
                    let limit = (room / 4).clamp(MIN_CHUNK, MAX_CHUNK);
                    let (hints, left) = transfer.hints(codec, store);
                    (left.min(codec.raw_len(limit.max(room / 2), limit, &hints)), Some((codec, hints, limit)))
                }
                None => (limit.min(transfer.len() - transfer.sent), None),
            };
            if self.chunks_in_flight > 0
                && (self.in_flight + len > room || self.chunks_in_flight >= MAX_CHUNKS_IN_FLIGHT)
            {
                return None;
            }
            let chunk = match transfer.pack(len, store) {
                Err(Absence::OnDisk) => return None,
                Err(Absence::Damaged(how)) if self.knows_damage => {
                    self.damaged.push((transfer.ticket, how));
                    None
                }
                Err(_) => {
                    self.gone.push(transfer.ticket);
                    None
                }
                Ok(chunk) => Some(chunk),
            };
            if let Source::Answer(_) = transfer.source {
                self.answer_bytes -= len;
            }
            if chunk.is_none() || transfer.sent == transfer.len() {
                self.queue.pop_front();
            }
            if let Some(chunk) = chunk {
                self.chunks_in_flight += 1;
                self.in_flight += chunk.bytes.len();
                return Some((chunk, codec));
            }
        }
    }
}

impl Transfer {
    fn len(&self) -> usize {
        match &self.source {
            Source::Blocks(cuts) => cuts.patterns.bytes(),
            Source::Answer(answer) => answer.len(),
        }
    }

    /// Returns what is known of the next bytes, and for how many of them it holds.
    fn hints(&mut self, codec: Codec, store: &Shared<Store>) -> (Hints, usize) {
        let Source::Blocks(cuts) = &self.source else { return (Hints::default(), self.len() - self.sent) };
        if let (Codec::Predicting(own @ Predicting { bound: Some(Bound::Relative(_)), .. }), None) =
            (codec, self.range)
        {
            self.range = own.range_of(&self.sample(cuts, own.width, store));
        }
        let rest = &cuts.sides[cuts.sides.partition_point(|(end, _)| *end <= self.sent)..];
        let end =
            rest.iter().map(|(end, _)| *end).find(|end| end - self.sent >= MIN_PREDICTED && codec.fits(*end));
        let hints =
            Hints { sides: rest.first().map(|(_, sides)| *sides).unwrap_or_default(), range: self.range };
        (hints, end.unwrap_or(self.len()) - self.sent)
    }

    /// Returns evenly spaced values from among those that are sent. A block may also have others, such as a stale halo.
    fn sample(&self, cuts: &Cuts, width: usize, store: &Shared<Store>) -> Vec<u8> {
        let stride = (self.len() / width / SAMPLE) | 1;
        let mut values = Vec::new();
        let mut last = None;
        for first in (0..self.len()).step_by(stride * width) {
            let Some((&(slot, needed), pattern, offset, range)) = cuts.patterns.locate(first, width).next()
            else {
                break;
            };
            if last.as_ref().is_none_or(|(own, _)| *own != slot) {
                last = store.lock().block(self.step, slot).ok().map(|block| (slot, block));
            }
            if let Some(block) =
                last.as_ref().and_then(|(_, block)| block.get(..needed)).filter(|_| range.len() == width)
            {
                let end = values.len();
                values.resize(end + width, 0);
                pattern.gather(block, offset, &mut values[end..]);
            }
        }
        values
    }

    fn pack(&mut self, len: usize, store: &Shared<Store>) -> Result<Chunk, Absence> {
        let bytes = match &self.source {
            Source::Blocks(cuts) => {
                self.borrow(cuts, len, store).map_or_else(|| self.gather(cuts, len, store), Ok)?
            }
            Source::Answer(answer) => answer.slice(self.sent..self.sent + len),
        };
        self.sent += len;
        Ok(Chunk { ticket: self.ticket, offset: self.sent - len, bytes, urgent: self.urgent })
    }

    /// Returns the next bytes without a copy, if they are contiguous in one block and the store lends it.
    fn borrow(&self, cuts: &Cuts, len: usize, store: &Shared<Store>) -> Option<Bytes> {
        let (&(slot, needed), pattern, offset, range) = cuts.patterns.locate(self.sent, len).next()?;
        let first = pattern.contiguous().filter(|_| range.len() == len)? + offset;
        store.lock().lend(self.step, slot, needed, first..first + len)
    }

    /// Copies the next bytes, with the store unlocked. A cut that reaches outside its block is answered as gone.
    fn gather(&self, cuts: &Cuts, len: usize, store: &Shared<Store>) -> Result<Bytes, Absence> {
        let mut bytes = Recycled::new(len);
        for (&(slot, needed), pattern, offset, range) in cuts.patterns.locate(self.sent, len) {
            let block = store.lock().block(self.step, slot)?;
            pattern.gather(block.get(..needed).ok_or(Absence::Gone)?, offset, &mut bytes.as_mut()[range]);
        }
        Ok(bytes.into())
    }
}
