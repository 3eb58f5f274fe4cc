//! Communication sets in closed form: the part of a walk that one block-cyclic owner holds.
//!
//! Walk and owner both repeat, so their intersection repeats with the least common multiple of their periods, and
//! only one such period is worked out. As in Lee and Chen (Parallel Computing 28(9), 2002), there are two ways
//! to do that, and the sizes of the blocks decide between them.

use std::ops::Range;

use num_integer::Integer;

use crate::walk::{Form, Pair, Walk};
use crate::{MAX_RUNS, SlabError};

/// The lattice is used when it has this many times fewer candidates than the sets have blocks to visit.
/// `bridge/bench/run methods` measures where the two cost the same.
const LATTICE_ADVANTAGE: usize = 2;

/// How to find the blocks that overlap within one period.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    /// Whichever is expected to be faster.
    #[default]
    Chosen,
    /// Visits the larger side's blocks. The other side's blocks inside each are one regular set.
    Sets,
    /// Solves for the blocks that overlap with the extended Euclidean algorithm, and visits no others.
    Lattice,
}

/// The indices on one axis that belong to a piece of a block. Of every `period` indices, the block holds the range
/// `block`, and the piece the range `piece` within that.
#[derive(Debug, Clone)]
pub(crate) struct Owner {
    pub piece: Range<usize>,
    pub block: Range<usize>,
    pub period: usize,
}

/// Intersects walks with owners. It counts its work, so that a result with no short description soon ends in an error.
pub(crate) struct Intersector {
    method: Method,
    steps_left: usize,
}

impl Owner {
    /// The first stretch of its indices that ends after `index`.
    fn stretch_from(&self, index: usize) -> Range<usize> {
        let shift = (index + self.period - self.piece.end) / self.period * self.period;
        self.piece.start + shift..self.piece.end + shift
    }

    /// Renumbers a walk that lies in one stretch, from the variable's indices to the block's own.
    fn local(&self, mut walk: Walk) -> Walk {
        let (periods, rest) = (walk.first.index as usize).div_rem(&self.period);
        walk.first.index = (periods * self.block.len() + rest - self.block.start) as isize;
        walk
    }
}

impl Intersector {
    pub fn new(method: Method) -> Self {
        Self { method, steps_left: 4 * MAX_RUNS }
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), SlabError> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(SlabError::TooComplex)?;
        Ok(())
    }

    /// What `owner` holds of the walk, with its block's own indices.
    pub fn intersect(&mut self, walk: Walk, owner: &Owner) -> Result<Option<Walk>, SlabError> {
        self.spend(1)?;
        let first = walk.first.index as usize;
        let stretch = owner.stretch_from(first);
        if first + walk.span() <= stretch.start {
            return Ok(None);
        }
        let mut found = Vec::new();
        match &walk.form {
            Form::Repeat { count, stride, inner } if !holds(&stretch, first, walk.span()) => {
                let item = inner.moved(walk.first);
                let count = *count;
                let stride = *stride;
                // After this many items, the walk is at the same place in the owner's period again.
                let cycle = owner.period / owner.period.gcd(&(stride.index as usize));
                let cycles = if count / cycle > 1 { count / cycle } else { 0 };
                if cycles > 0 {
                    let shift = stride * cycle;
                    let index = (shift.index as usize / owner.period * owner.block.len()) as isize;
                    let once = Walk::sequence(self.items(&item, cycle, stride, owner)?);
                    found.extend(once.map(|once| once.repeated(cycles, Pair { index, ..shift })));
                }
                if count > cycles * cycle {
                    let rest = item.moved(stride * (cycles * cycle));
                    found.append(&mut self.items(&rest, count - cycles * cycle, stride, owner)?);
                }
            }
            Form::Sequence(parts) if !holds(&stretch, first, walk.span()) => {
                let mut rest = &parts[..];
                while let Some(part) = rest.split_off_first() {
                    let Some(held) = self.intersect(part.moved(walk.first), owner)? else {
                        let next = owner.stretch_from(first + part.first.index as usize).start;
                        let before = rest
                            .partition_point(|part| first + part.first.index as usize + part.span() <= next);
                        rest = &rest[before..];
                        continue;
                    };
                    found.push(held);
                }
            }
            _ => return Ok(Some(owner.local(walk))),
        }
        Ok(Walk::sequence(found))
    }

    /// What `owner` holds of `count` copies of `item`, `stride` apart. The copies make less than two cycles.
    fn items(
        &mut self,
        item: &Walk,
        count: usize,
        stride: Pair,
        owner: &Owner,
    ) -> Result<Vec<Walk>, SlabError> {
        let step = stride.index as usize;
        // The offsets at which an item touches a stretch.
        let window = owner.piece.len() + item.span() - 1;
        let visits = count.min(count.saturating_mul(step) / owner.period);
        let use_lattice = match self.method {
            _ if window > owner.period || visits < 2 => false,
            Method::Chosen => (window / owner.period.gcd(&step)).saturating_mul(LATTICE_ADVANTAGE) < visits,
            method => method == Method::Lattice,
        };
        if use_lattice {
            self.by_lattice(item, count, stride, owner)
        } else {
            self.by_sets(item, count, stride, owner)
        }
    }

    fn by_sets(
        &mut self,
        item: &Walk,
        count: usize,
        stride: Pair,
        owner: &Owner,
    ) -> Result<Vec<Walk>, SlabError> {
        let first = item.first.index as usize;
        let span = item.span();
        let step = stride.index as usize;
        let mut found = Vec::new();
        let mut number = 0;
        while number < count {
            self.spend(1)?;
            let index = first + number * step;
            let stretch = owner.stretch_from(index);
            if index + span <= stretch.start {
                number = (stretch.start + 1 - span - first).div_ceil(step);
            } else if holds(&stretch, index, span) {
                let inside = ((stretch.end - span - index) / step + 1).min(count - number);
                found.push(owner.local(item.moved(stride * number)).repeated(inside, stride));
                number += inside;
            } else {
                found.extend(self.intersect(item.moved(stride * number), owner)?);
                number += 1;
            }
        }
        Ok(found)
    }

    /// Item n ends `(end + n × step) mod period` after a stretch's start, and touches it if that is within the
    /// window. Only every gcd-th offset occurs, and each gives one n in a cycle.
    fn by_lattice(
        &mut self,
        item: &Walk,
        count: usize,
        stride: Pair,
        owner: &Owner,
    ) -> Result<Vec<Walk>, SlabError> {
        let period = owner.period as i128;
        let euclid = (stride.index as i128).extended_gcd(&period);
        let gcd = euclid.gcd;
        let cycle = period / gcd;
        let end = (item.first + item.reach).index as i128 - owner.piece.start as i128;
        let offsets =
            (end.rem_euclid(gcd) as usize..owner.piece.len() + item.span() - 1).step_by(gcd as usize);
        self.spend(offsets.len())?;
        let mut number = (-end.div_euclid(gcd) % cycle * euclid.x).rem_euclid(cycle) as usize;
        let advance = euclid.x.rem_euclid(cycle) as usize;
        let cycle = cycle as usize;
        let mut numbers = Vec::new();
        for _ in offsets {
            numbers.extend([number, number + cycle].into_iter().filter(|&number| number < count));
            number = (number + advance) % cycle;
        }
        numbers.sort_unstable();
        numbers
            .into_iter()
            .filter_map(|number| self.intersect(item.moved(stride * number), owner).transpose())
            .collect()
    }
}

fn holds(stretch: &Range<usize>, first: usize, span: usize) -> bool {
    stretch.start <= first && first + span <= stretch.end
}
