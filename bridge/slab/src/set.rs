//! Any set of indices, as runs on the first axis with a set of the other axes under each. What repeats is held
//! once, so two strided hyperslabs combine in a time that depends on their strides, not on their counts.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use num_integer::Integer;

use crate::walk::{Pair, Walk};
use crate::{MAX_RUNS, SlabError};

/// Start, stride, count and block on one axis.
pub(crate) type Slab = [usize; 4];

/// `None` is the empty set.
pub(crate) type Set = Option<Arc<Node>>;

/// A set that is not empty. A node with no items stands for a single element, and lies under each run of the last axis.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Node {
    pub elements: usize,
    /// The number of runs that describe it, on this axis and below. [`MAX_RUNS`] limits this.
    weight: usize,
    items: Vec<Item>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Item {
    Run(Run),
    /// The runs, which count from `start`, once in each of `repeats` periods.
    Cycle {
        start: usize,
        period: usize,
        repeats: usize,
        runs: Arc<[Run]>,
    },
}

/// Neighbouring indices on one axis that all have the same set of the remaining axes `below` them.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Run {
    start: usize,
    end: usize,
    below: Arc<Node>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Union,
    Intersection,
    Difference,
    SymmetricDifference,
}

/// Combines sets. It counts its work, so that a combination with no short description soon ends in an error.
pub(crate) struct Combiner {
    /// The node for a single element, which all sets share.
    point: Arc<Node>,
    steps_left: usize,
}

/// The last two sets that were combined under a run, and the result. Neighbouring runs often have the same.
type LastCombination<'a> = Option<([&'a Arc<Node>; 2], Set)>;

impl Combiner {
    pub fn new() -> Self {
        Self { point: Arc::new(Node { elements: 1, ..Node::default() }), steps_left: 0 }
    }

    pub fn hyperslab(&self, slabs: &[Slab]) -> Result<Set, SlabError> {
        let mut set = Some(self.point.clone());
        for &[start, stride, count, block] in slabs.iter().rev() {
            let Some(below) = set.filter(|_| count > 0 && block > 0) else { return Ok(None) };
            set = Node::of(vec![if count == 1 || stride == block {
                Item::Run(Run { start, end: start + count * block, below })
            } else {
                Item::Cycle {
                    start,
                    period: stride,
                    repeats: count,
                    runs: [Run { start: 0, end: block, below }].into(),
                }
            }])?;
        }
        Ok(set)
    }

    pub fn combine(&mut self, operation: Operation, a: &Set, b: &Set) -> Result<Set, SlabError> {
        self.steps_left = 8 * MAX_RUNS;
        self.under(operation, [a.as_ref(), b.as_ref()], &mut None)
    }

    /// Joins sets that follow each other on the first axis.
    pub fn join(sets: Vec<Set>) -> Result<Set, SlabError> {
        let mut items = Vec::new();
        for node in sets.into_iter().flatten() {
            let own = Arc::try_unwrap(node).map_or_else(|shared| shared.items.clone(), |node| node.items);
            for item in own {
                push(&mut items, item);
            }
        }
        Node::of(items)
    }

    /// Combines the two sets that lie under one index.
    fn under<'a>(
        &mut self,
        operation: Operation,
        sets: [Option<&'a Arc<Node>>; 2],
        recent: &mut LastCombination<'a>,
    ) -> Result<Set, SlabError> {
        use Operation::*;
        let (a, b) = match sets {
            [Some(a), Some(b)] if a.items.is_empty() || Arc::ptr_eq(a, b) => {
                return Ok(matches!(operation, Union | Intersection).then(|| a.clone()));
            }
            [Some(a), Some(b)] => (a, b),
            [a, None] => return Ok(a.filter(|_| operation != Intersection).cloned()),
            [None, b] => return Ok(b.filter(|_| matches!(operation, Union | SymmetricDifference)).cloned()),
        };
        match recent {
            Some(([x, y], set)) if Arc::ptr_eq(x, a) && Arc::ptr_eq(y, b) => Ok(set.clone()),
            _ => Ok(recent.insert(([a, b], self.sweep(operation, [&a.items, &b.items])?)).1.clone()),
        }
    }

    /// Goes along the axis, in stretches over which each side has one item or none.
    fn sweep(&mut self, operation: Operation, mut sides: [&[Item]; 2]) -> Result<Set, SlabError> {
        let mut items = Vec::with_capacity(sides[0].len() + sides[1].len());
        let mut recent = None;
        let mut index = 0;
        while sides.iter().any(|side| !side.is_empty()) {
            let heads = sides.map(|side| side.first().map(|item| (item, item.extent())));
            let edges =
                heads.iter().flatten().map(|(_, at)| if at.start <= index { at.end } else { at.start });
            let end = edges.min().unwrap_or(index);
            let here = heads.map(|head| head.filter(|(_, at)| at.start <= index).map(|(item, _)| item));
            let [p, q] =
                here.map(|item| if let Some(Item::Cycle { period, .. }) = item { *period } else { 1 });
            let period = if p == q { p } else { (p / p.gcd(&q)).saturating_mul(q) };
            if period > 1 && (end - index) / period > 1 {
                let mut once = Vec::new();
                let repeats = (end - index) / period;
                self.runs(operation, here, index..index + period, &mut recent, &mut once)?;
                if let Some(item) = cycle(index, period, repeats, once) {
                    push(&mut items, item);
                }
                index += period * repeats;
            }
            self.runs(operation, here, index..end, &mut recent, &mut items)?;
            index = end;
            for side in
                sides.iter_mut().filter(|side| side.first().is_some_and(|item| item.extent().end == end))
            {
                *side = &side[1..];
            }
        }
        items.shrink_to_fit();
        Node::of(items)
    }

    /// Combines two items over a range of indices, run by run, and adds the result to `items`.
    fn runs<'a>(
        &mut self,
        operation: Operation,
        sides: [Option<&'a Item>; 2],
        Range { mut start, end: last }: Range<usize>,
        recent: &mut LastCombination<'a>,
        items: &mut Vec<Item>,
    ) -> Result<(), SlabError> {
        while start < last {
            self.steps_left = self
                .steps_left
                .checked_sub(1)
                .filter(|_| items.len() <= MAX_RUNS)
                .ok_or(SlabError::TooComplex)?;
            let [(a, a_end), (b, b_end)] = sides.map(|item| item.map_or((None, last), |item| item.at(start)));
            let end = match (operation, a, b) {
                // The result is empty until this side resumes, however finely the other side is divided.
                (Operation::Intersection | Operation::Difference, None, _) => a_end,
                (Operation::Intersection, _, None) => b_end,
                _ => a_end.min(b_end),
            }
            .min(last);
            if let Some(below) = self.under(operation, [a, b], recent)? {
                push(items, Item::Run(Run { start, end, below }));
            }
            start = end;
        }
        Ok(())
    }
}

/// Adds an item at the end, and merges it with the last if they are runs that touch and have the same set below.
fn push(items: &mut Vec<Item>, item: Item) {
    match (items.last_mut(), item) {
        (Some(Item::Run(last)), Item::Run(run)) if last.end == run.start && last.below == run.below => {
            last.end = run.end
        }
        (_, item) => items.push(item),
    }
}

/// The item that repeats the runs of one period.
fn cycle(start: usize, period: usize, repeats: usize, once: Vec<Item>) -> Option<Item> {
    let runs = once.into_iter().filter_map(|item| if let Item::Run(run) = item { Some(run) } else { None });
    let runs: Arc<[Run]> =
        runs.map(|run| Run { start: run.start - start, end: run.end - start, ..run }).collect();
    match &runs[..] {
        [] => None,
        [run] if run.end - run.start == period => {
            Some(Item::Run(Run { start, end: start + period * repeats, ..run.clone() }))
        }
        _ => Some(Item::Cycle { start, period, repeats, runs }),
    }
}

impl Item {
    fn extent(&self) -> Range<usize> {
        match *self {
            Self::Run(Run { start, end, .. }) => start..end,
            Self::Cycle { start, period, repeats, .. } => start..start + period * repeats,
        }
    }

    fn runs(&self) -> (&[Run], usize) {
        match self {
            Self::Run(run) => (std::slice::from_ref(run), 1),
            Self::Cycle { runs, repeats, .. } => (runs, *repeats),
        }
    }

    /// What lies under an index of its extent, and where that next changes.
    fn at(&self, index: usize) -> (Option<&Arc<Node>>, usize) {
        match self {
            Self::Run(run) => (Some(&run.below), run.end),
            Self::Cycle { start, period, runs, .. } => {
                let offset = (index - start) % period;
                let (below, until) = match runs.get(runs.partition_point(|run| run.end <= offset)) {
                    Some(run) if run.start <= offset => (Some(&run.below), run.end),
                    next => (None, next.map_or(*period, |run| run.start)),
                };
                (below, index - offset + until)
            }
        }
    }
}

impl Node {
    fn of(items: Vec<Item>) -> Result<Set, SlabError> {
        let mut elements = 0usize;
        let mut weight = 0;
        let mut recent = [None; 2];
        for (runs, repeats) in items.iter().map(Item::runs) {
            for Run { start, end, below } in runs {
                elements = elements.saturating_add(below.elements.saturating_mul((end - start) * repeats));
                let is_shared = recent.contains(&Some(Arc::as_ptr(below)));
                recent = [Some(Arc::as_ptr(below)), recent[0]];
                weight += 1 + if is_shared { 0 } else { below.weight };
            }
        }
        match (isize::try_from(elements), weight) {
            (Err(_), _) => Err(SlabError::TooManyElements),
            (_, weight) if weight > MAX_RUNS => Err(SlabError::TooComplex),
            _ => Ok((elements > 0).then(|| Arc::new(Self { elements, weight, items }))),
        }
    }

    /// The stretch of the first axis that its items take up.
    pub fn extent(&self) -> Range<usize> {
        self.items
            .first()
            .zip(self.items.last())
            .map_or(0..0, |(first, last)| first.extent().start..last.extent().end)
    }

    /// Maps its indices to their places in row-major order, and widens each axis's `bounds` to hold them.
    pub fn walk(
        &self,
        bounds: &mut [Range<usize>],
        known: &mut HashMap<*const Node, Arc<Walk>>,
    ) -> Option<Arc<Walk>> {
        let (own, others) = bounds.split_first_mut()?;
        if let Some(walk) = known.get(&std::ptr::from_ref(self)) {
            return Some(walk.clone());
        }
        let mut place = 0;
        let items = self.items.iter().filter_map(|item| {
            let (runs, repeats) = item.runs();
            let before = place;
            let runs = runs.iter().map(|Run { start, end, below }| {
                let first = Pair::new(*start, place);
                place += (end - start) * below.elements;
                Walk::one(first, below.walk(others, known))
                    .repeated(end - start, Pair::new(1, below.elements))
            });
            let once = Walk::sequence(runs.collect())?;
            let Item::Cycle { start, period, .. } = *item else { return Some(once) };
            let each = place - before;
            place = before + each * repeats;
            Some(once.moved(Pair::new(start, 0)).repeated(repeats, Pair::new(period, each)))
        });
        let walk = Arc::new(Walk::sequence(items.collect())?);
        let first = walk.first.index as usize;
        *own = own.start.min(first)..own.end.max(first + walk.span());
        known.insert(self, walk.clone());
        Some(walk)
    }
}
