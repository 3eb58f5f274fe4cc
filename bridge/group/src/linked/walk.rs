//! The sender's side: visits a structure's nodes in the order in which they travel.

use std::collections::VecDeque;

use slabwire_data::Result;
use slabwire_data::allocation::{self, Purpose};

use super::format::{EARLIER, MAX_NUMBER, NEW, NONE, put_number};
use super::kinds::WireLayout;
use super::numbering::Numbering;
use super::prefetch::{AHEAD, BATCH, prefetch};
use super::{Contents, Heap};

/// A batch holds a copy of its nodes, so it ends early once it has this many bytes.
const BATCH_BYTES: usize = 1 << 20;

/// A node, without its links.
pub(super) struct Visit<'a, N> {
    pub kind: usize,
    pub layout: &'a WireLayout,
    pub node: N,
    pub plain: &'a [u8],
    pub lists: &'a [Vec<u8>],
}

/// Calls `visit` once for each node that can be reached, with its kind and its plain fields, so that they can be freed.
pub fn for_each_node<H: Heap>(
    heap: &H,
    root: H::Node,
    mut visit: impl FnMut(usize, H::Node, &[u8]) -> Result<()>,
) -> Result<()> {
    walk(heap, root, &mut Vec::new(), Purpose::Freeing, |visited, unwanted| {
        unwanted.clear();
        visit(visited.kind, visited.node, visited.plain)
    })
}

/// Calls `visit` for each node, and then adds its links to `wire`.
#[inline(always)]
pub(super) fn walk<H: Heap>(
    heap: &H,
    root: H::Node,
    wire: &mut Vec<u8>,
    purpose: Purpose,
    mut visit: impl FnMut(Visit<H::Node>, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let layouts = Vec::from_iter(heap.kinds().iter().map(WireLayout::of));
    let sizes = (0..layouts.len()).map(|kind| heap.size(kind));
    let mut numbering = Numbering::new(sizes, H::address(root), purpose)?;
    let mut waiting = VecDeque::from([(0, root)]);
    let mut contents = Contents::new(purpose);
    let mut slots = Vec::new();
    while !waiting.is_empty() {
        let mut batch = 0;
        let mut listed = 0;
        while batch < waiting.len().min(BATCH) && listed + contents.plain.len() < BATCH_BYTES {
            if let Some(&(kind, later)) = waiting.get(batch + AHEAD) {
                prefetch(H::address(later));
                prefetch(H::address(later) + heap.size(kind) / 2);
            }
            let (kind, node) = waiting[batch];
            let first = contents.spans.len();
            let lists = contents.lists.len();
            allocation::reserve(&mut contents.plain, layouts[kind].size_in_memory, purpose)?;
            heap.read(kind, node, &mut contents)?;
            let new_targets = contents.targets.len() - slots.len();
            allocation::reserve(&mut slots, new_targets, purpose)?;
            listed += contents.lists[lists..].iter().map(Vec::len).sum::<usize>();
            batch += 1;
            for (span, &(_, kind)) in contents.spans[first..].iter().zip(&heap.kinds()[kind].links) {
                for target in &contents.targets[span.clone()] {
                    slots.push(match target {
                        Some(target) => numbering.slot(kind, H::address(*target))?,
                        None => 0,
                    });
                }
            }
        }

        allocation::reserve_in_queue(&mut waiting, slots.len(), purpose)?;
        let mut plain = &contents.plain[..];
        let mut lists = &contents.lists[..];
        let mut spans = &contents.spans[..];
        for _ in 0..batch {
            let Some((kind, node)) = waiting.pop_front() else { break };
            let layout = &layouts[kind];
            let (own_plain, own_lists, own_spans);
            (own_plain, plain) = plain.split_at(layout.size_in_memory);
            (own_lists, lists) = lists.split_at(layout.lists.len());
            (own_spans, spans) = spans.split_at(layout.links.len());
            visit(Visit { kind, layout, node, plain: own_plain, lists: own_lists }, wire)?;
            for &(link, kind) in &layout.links {
                allocation::reserve(wire, MAX_NUMBER * (1 + own_spans[link].len()), purpose)?;
                put_number(wire, own_spans[link].len());
                for place in own_spans[link].clone() {
                    let code = match contents.targets[place] {
                        None => NONE,
                        Some(target) => match numbering.mention(slots[place])? {
                            Some(since) => EARLIER + since,
                            None => {
                                waiting.push_back((kind, target));
                                NEW
                            }
                        },
                    };
                    put_number(wire, code);
                }
            }
        }
        contents.clear();
        slots.clear();
    }
    Ok(())
}
