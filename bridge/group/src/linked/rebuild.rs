//! The receiver's side: creates and fills nodes from packets.

use std::ops::Range;

use slabwire_data::Result;
use slabwire_data::allocation::{self, Purpose};
use slabwire_wire::frozen::Frozen;

use super::format::{
    EARLIER, NEW, NONE, Packets, malformed, take_counted, take_lists, take_number, take_values,
};
use super::kinds::{self, KindV1, WireLayout};
use super::prefetch::{AHEAD, BATCH, prefetch_item};
use super::{Heap, Kind, Sent};

struct Rebuild<'a, H: Heap> {
    heap: &'a mut H,
    kinds: &'a [Kind],
    layouts: &'a [WireLayout],
    /// The nodes that have been created, by their numbers.
    nodes: Vec<H::Node>,
    /// The kind of each node. It stays empty if there is only one kind.
    kind_of: Vec<u32>,
    /// The targets of a batch's links.
    targets: Vec<Option<H::Node>>,
    spans: Vec<Range<usize>>,
    /// The targets that are earlier nodes. They may be anywhere in memory, so they are prefetched, and resolved later.
    earlier: Vec<EarlierObject>,
}

#[derive(Clone, Copy)]
struct EarlierObject {
    /// Its index in `targets`.
    place: usize,
    number: usize,
    kind: usize,
}

/// Returns the root, and the number of nodes.
pub(super) fn rebuild<H: Heap>(
    heap: &mut H,
    packets: &mut Packets<impl FnMut() -> Result<Vec<u8>>>,
) -> Result<(Option<H::Node>, usize)> {
    let kinds = heap.kinds().to_vec();
    let mut own = Rebuild {
        kinds: &kinds,
        layouts: &Vec::from_iter(kinds.iter().map(WireLayout::of)),
        heap,
        nodes: Vec::new(),
        kind_of: Vec::new(),
        targets: Vec::new(),
        spans: Vec::new(),
        earlier: Vec::new(),
    };
    let outcome = own.read_all(packets);
    if outcome.is_err() {
        (0..own.nodes.len()).for_each(|number| own.heap.unlink(own.kind(number), own.nodes[number]));
    }
    for number in outcome.is_ok().into()..own.nodes.len() {
        if let Some(&later) = own.nodes.get(number + AHEAD) {
            H::warm(later);
        }
        own.heap.release(own.kind(number), own.nodes[number]);
    }
    outcome.map(|()| (own.nodes.first().copied(), own.nodes.len()))
}

impl<H: Heap> Rebuild<'_, H> {
    fn read_all(&mut self, packets: &mut Packets<impl FnMut() -> Result<Vec<u8>>>) -> Result<()> {
        let mut bytes = packets.advance()?;
        let sent = Vec::<KindV1>::decode(take_counted(&mut bytes)?).map_err(|_| malformed())?;
        kinds::check(&sent, &kinds::on_wire(self.kinds))?;
        if take_number(&mut bytes).ok_or_else(malformed)? > 0 {
            self.create(0)?;
        }
        let mut filled = 0;
        while filled < self.nodes.len() {
            let batch = self.read_batch(filled, &mut bytes)?;
            self.fill(filled, &batch)?;
            filled += batch.len();
            if batch.is_empty() {
                bytes = packets.advance()?;
            }
        }
        Ok(())
    }

    /// Finds or creates the targets of the nodes from `first` on, and returns the values of those nodes.
    fn read_batch<'a>(&mut self, first: usize, packet: &mut &'a [u8]) -> Result<Vec<&'a [u8]>> {
        let mut batch = Vec::with_capacity(BATCH);
        let mut bytes = *packet;
        for own in first..first + BATCH {
            let Some(layout) = (own < self.nodes.len()).then(|| &self.layouts[self.kind(own)]) else { break };
            if bytes.is_empty() && !layout.is_empty() {
                break;
            }
            batch.push(take_values(layout, &mut bytes)?);
            let spans = self.spans.len();
            self.spans.resize(spans + layout.links.len(), 0..0);
            for &(link, kind) in &layout.links {
                let start = self.targets.len();
                // Each target takes a byte at least.
                let count =
                    take_number(&mut bytes).filter(|count| *count <= bytes.len()).ok_or_else(malformed)?;
                allocation::reserve(&mut self.targets, count, Purpose::Structure)?;
                for _ in 0..count {
                    self.add_target(kind, take_number(&mut bytes).ok_or_else(malformed)?)?;
                }
                self.spans[spans + link] = start..self.targets.len();
            }
        }
        (self.earlier.len().saturating_sub(AHEAD)..self.earlier.len())
            .try_for_each(|late| self.resolve(late))?;
        self.earlier.clear();
        *packet = bytes;
        Ok(batch)
    }

    #[inline(always)]
    fn add_target(&mut self, kind: usize, code: usize) -> Result<()> {
        let target = match code {
            NONE => None,
            NEW => Some(self.create(kind)?),
            _ => {
                let number = (self.nodes.len() - 1).checked_sub(code - EARLIER).ok_or_else(malformed)?;

                prefetch_item(&self.nodes, number);
                if let Some(due) = self.earlier.len().checked_sub(AHEAD) {
                    self.resolve(due)?;
                }
                allocation::reserve(&mut self.earlier, 1, Purpose::Structure)?;
                self.earlier.push(EarlierObject { place: self.targets.len(), number, kind });
                None
            }
        };
        self.targets.push(target);
        Ok(())
    }

    /// Stores the address of an earlier target. It checks the target's kind, since a heap relies on that.
    #[inline(always)]
    fn resolve(&mut self, earlier: usize) -> Result<()> {
        let EarlierObject { place, number, kind } = self.earlier[earlier];
        H::warm(self.nodes[number]);
        self.targets[place] = Some(self.nodes[number]);
        (self.kind(number) == kind).then_some(()).ok_or_else(malformed)
    }

    #[inline(always)]
    fn create(&mut self, kind: usize) -> Result<H::Node> {
        // Room comes first, so that every node that is created is also released.
        allocation::reserve(&mut self.nodes, 1, Purpose::Structure)?;
        if self.kinds.len() > 1 {
            allocation::reserve(&mut self.kind_of, 1, Purpose::Structure)?;
        }
        let node = self.heap.create(kind)?;
        self.nodes.push(node);
        if self.kinds.len() > 1 {
            self.kind_of.push(kind as u32);
        }
        Ok(node)
    }

    #[inline(always)]
    fn kind(&self, number: usize) -> usize {
        self.kind_of.get(number).map_or(0, |&kind| kind as usize)
    }

    fn fill(&mut self, first: usize, batch: &[&[u8]]) -> Result<()> {
        let mut converted = Vec::new();
        let mut lists = Vec::new();
        let mut spans = &self.spans[..];
        for (own, values) in (first..).zip(batch) {
            let place = self.kind(own);
            let kind = &self.kinds[place];
            let layout = &self.layouts[place];
            let own_spans = spans;
            let (mut plain, rest) = values.split_at(layout.size);
            if !layout.is_as_sent {
                converted.clear();
                allocation::reserve(&mut converted, layout.size_in_memory, Purpose::Structure)?;
                converted.resize(layout.size_in_memory, 0);
                kind.plain.take_from_wire(plain, &mut converted);
                plain = &converted;
            }
            if !layout.lists.is_empty() {
                take_lists(kind, layout, rest, &mut lists)?;
            }
            spans = &spans[layout.links.len()..];
            let sent = Sent { plain, lists: &mut lists, targets: &self.targets, spans: own_spans };
            self.heap.fill(place, self.nodes[own], sent)?;
        }
        self.targets.clear();
        self.spans.clear();
        Ok(())
    }
}
