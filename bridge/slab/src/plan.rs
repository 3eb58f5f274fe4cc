//! Matching a section with the blocks that hold it: what each writer rank sends, and where that goes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cover::cover;
use crate::intersect::{Intersector, Method, Owner};
use crate::walk::{Form, Walk};
use crate::{Cut, MAX_CUT_BYTES, Pattern, Patterns, Region, Section, SlabError, row_major_strides};

/// A block's place in its variable, and who holds it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Placement {
    /// The writer rank.
    pub rank: usize,
    /// Which of that rank's blocks it is.
    pub slot: usize,
    /// The indices that it holds of every tile.
    pub region: Region,
}

/// Who supplies each element of a section, and where it goes in the result.
#[derive(Debug, Default)]
pub struct Plan {
    /// One for each writer rank that holds some of the section.
    pub parts: Vec<Part>,
    /// The places in the result that no block covers.
    pub holes: Vec<Pattern>,
    /// The number of elements in the holes.
    pub missing: usize,
}

/// One writer rank's share of a plan.
#[derive(Debug, Default)]
pub struct Part {
    /// The writer rank.
    pub rank: usize,
    /// What it packs, in order.
    pub cuts: Vec<Cut>,
    /// For each cut, how many indices it takes on the last three axes on which it takes several.
    pub sides: Vec<[usize; 3]>,
    places: Patterns<()>,
}

/// Where some elements lie in a block, and where they go in the result. It is `None` for no elements.
type PatternPair = Option<[Pattern; 2]>;

/// Works out the patterns for one piece of one block.
struct PatternBuilder<'a> {
    intersector: &'a mut Intersector,
    owners: Vec<Owner>,
    /// The bytes between neighbours on each axis of the block.
    strides: Vec<isize>,
    element_size: usize,
    /// The patterns of the walks that have been seen, since many indices have the same walk under them.
    known: HashMap<*const Walk, PatternPair>,
    /// How many indices were last taken on each axis.
    counts: Vec<usize>,
}

impl Placement {
    /// Returns it as it is behind so many appended rows.
    pub fn moved_down(mut self, rows: usize) -> Self {
        self.region.move_down(rows);
        self
    }
}

impl Plan {
    /// The box in which blocks must lie to hold any of the section. There is none for an empty section.
    pub fn bounds(section: &Section, tile: &[usize]) -> Option<Region> {
        let bounds = section.bounds.iter().zip(tile).map(|(bounds, &period)| {
            if bounds.end <= period { (bounds.start, bounds.len()) } else { (0, period) }
        });
        let (start, count) = (section.elements() > 0).then(|| bounds.unzip())?;
        Some(Region { start, count })
    }

    /// Ownership repeats after `tile`, which is the `shape` itself unless the variable is block-cyclic. The blocks
    /// lie inside the tile. Where they overlap, the first wins, and the others' bytes are not asked for.
    pub fn new(
        section: &Section,
        shape: &[usize],
        tile: &[usize],
        blocks: &[Placement],
        element_size: usize,
    ) -> Result<Self, SlabError> {
        Self::by(Method::Chosen, section, shape, tile, blocks, element_size, || true)
    }

    /// Like [`new`](Self::new), but with a given method, and a way to give up: `goes_on` is asked before each block,
    /// and the error is [`SlabError::Abandoned`] if it says no.
    pub fn by(
        method: Method,
        section: &Section,
        shape: &[usize],
        tile: &[usize],
        blocks: &[Placement],
        element_size: usize,
        mut goes_on: impl FnMut() -> bool,
    ) -> Result<Self, SlabError> {
        let mut plan = Self::default();
        let Some(wanted) = Self::bounds(section, tile) else { return Ok(plan) };
        let (touched, boxes): (Vec<&Placement>, Vec<Region>) =
            blocks.iter().filter_map(|block| Some((block, block.region.clipped(&wanted)?))).unzip();
        let mut parts = BTreeMap::<usize, Part>::new();
        for (piece, holder) in cover(wanted, &boxes) {
            if !goes_on() {
                return Err(SlabError::Abandoned);
            }
            let intersector = &mut Intersector::new(method);
            let holder = holder.map(|holder| touched[holder]);
            let region = holder.map_or(&piece, |block| &block.region);
            let strides = row_major_strides(&region.tiled_count(tile, shape), element_size);
            let owners = piece.owners(region, tile).collect();
            let mut builder = PatternBuilder {
                intersector,
                owners,
                strides,
                element_size,
                known: HashMap::new(),
                counts: vec![1; shape.len()],
            };
            match (builder.axis(0, &section.walk)?, holder) {
                (Some([cut, place]), Some(&Placement { rank, slot, .. })) => {
                    let part = parts.entry(rank).or_insert_with(|| Part { rank, ..Part::default() });
                    part.cuts.push(Cut::new(slot, &cut));
                    part.places.push((), place);
                    let mut long = builder.counts.iter().rev().filter(|count| **count > 1);
                    let [last, middle, first] = [(); 3].map(|()| long.next().copied().unwrap_or(1));
                    part.sides.push([first, middle, last]);
                }
                (Some([_, hole]), None) => {
                    plan.missing += hole.bytes() / element_size;
                    plan.holes.push(hole);
                }
                (None, _) => {}
            }
        }
        plan.parts = parts.into_values().collect();
        if plan.parts.iter().any(|part| part.footprint() > MAX_CUT_BYTES) {
            return Err(SlabError::TooComplex);
        }
        Ok(plan)
    }
}

impl Part {
    /// The bytes that the rank sends.
    pub fn bytes(&self) -> usize {
        self.places.bytes()
    }

    /// About the bytes that its cuts take.
    pub fn footprint(&self) -> usize {
        self.cuts.iter().map(Cut::footprint).sum()
    }

    /// Where the bytes of each cut go in the result. [`Cut::places`] reads these.
    pub fn places(&self) -> impl Iterator<Item = Cut> {
        self.places.locate(0, self.bytes()).map(|((), place, ..)| Cut::new(0, place))
    }

    /// Puts the bytes that the rank sent from `offset` on in their final places.
    pub fn deposit(&self, result: &mut [u8], offset: usize, bytes: &[u8]) {
        for ((), place, offset, range) in self.places.locate(offset, bytes.len()) {
            place.scatter(result, offset, &bytes[range]);
        }
    }
}

impl PatternBuilder<'_> {
    /// The patterns for the part of `walk` that the piece holds, on this axis and all later ones.
    fn axis(&mut self, axis: usize, walk: &Option<Arc<Walk>>) -> Result<PatternPair, SlabError> {
        let Some(walk) = walk else { return Ok(Some([0, 0].map(|at| Pattern::run(at, self.element_size)))) };
        if let Some(both) = self.known.get(&Arc::as_ptr(walk)) {
            return Ok(both.clone());
        }
        let held = self.intersector.intersect(Walk::clone(walk), &self.owners[axis])?;
        self.counts[axis] = held.as_ref().map_or(self.counts[axis], |held| held.count);
        let both = held.map_or(Ok(None), |held| self.in_bytes(axis, &held))?;
        self.known.insert(Arc::as_ptr(walk), both.clone());
        Ok(both)
    }

    /// Turns a walk over the block's own indices into patterns of bytes.
    fn in_bytes(&mut self, axis: usize, walk: &Walk) -> Result<PatternPair, SlabError> {
        self.intersector.spend(1)?;
        let step = self.strides[axis];
        let size = self.element_size as isize;
        let both = match &walk.form {
            Form::One(below) => self.axis(axis + 1, below)?,
            Form::Repeat { count, stride, inner } => self.in_bytes(axis, inner)?.map(|[cut, place]| {
                [cut.repeated(*count, stride.index * step), place.repeated(*count, stride.place * size)]
            }),
            Form::Sequence(parts) => {
                let parts = parts.iter().filter_map(|part| self.in_bytes(axis, part).transpose());
                let (cuts, places) = parts.map(|both| both.map(<(_, _)>::from)).collect::<Result<_, _>>()?;
                Pattern::sequence(cuts).zip(Pattern::sequence(places)).map(Into::into)
            }
        };
        Ok(both
            .map(|[cut, place]| [cut.moved(walk.first.index * step), place.moved(walk.first.place * size)]))
    }
}
