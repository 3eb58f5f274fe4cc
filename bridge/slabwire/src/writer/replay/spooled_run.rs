//! Reads the parts that all ranks have spooled of a step, as one step of a single rank.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeSet;
use slabwire_data::manifest::Layout;
use slabwire_data::outline::Outline;
use slabwire_job::Time;
use slabwire_slab::Placement;
use slabwire_stream::spool::rank_steps::FileError;
use slabwire_stream::spool::record::BlockLocation;
use slabwire_stream::spool::scan::Scan;
use slabwire_stream::spool::segment::SpooledStep;
use slabwire_wire::report::Stamp;

use crate::{Error, Result};

/// For the index of a step that cannot be read, this many steps before it are tried.
const INDEX_SEARCH: usize = 256;

/// One rank's layout in a step, and the number of blocks that its record has.
type RankLayout = (Arc<Layout>, usize);

pub(super) struct SpooledRun<T> {
    scan: Scan,
    /// It is given what a user should know, in words.
    tell: T,
    /// The ranks' layouts when they were last merged, and what came of it.
    merged: Option<(Vec<RankLayout>, Arc<Layout>)>,
    /// The steps of which the user has been told that they are void.
    void: RangeSet<u64>,
    pub first_void: Option<String>,
}

impl<T: Fn(String)> SpooledRun<T> {
    pub fn new(scan: Scan, tell: T) -> Self {
        Self { scan, tell, merged: None, void: RangeSet::new(), first_void: None }
    }

    pub fn statics(&self) -> impl Iterator<Item = &BlockLocation> {
        self.scan.ranks.iter().flat_map(|rank| &rank.statics)
    }

    /// The error that readers get after the steps below `end`, if the run did not close there.
    pub fn ending(&self, end: u64, next_index: u64) -> Option<Error> {
        let ranks = &self.scan.ranks;
        let rank = ranks.iter().position(|rank| rank.sealed.is_none_or(|steps| steps > end))?;
        let partial = ranks.iter().map(|rank| rank.written.saturating_sub(end)).max().unwrap_or_default();
        let cause = format!(
            "the run did not close, and its spool ends here; {partial} later steps were written only in part"
        );
        Some(Error::PeerLost { job: self.scan.job.clone(), rank, step: next_index, cause })
    }

    /// The index that a step would have if it followed on from the last one before it that can be read.
    pub fn index_after(&mut self, number: u64) -> u64 {
        let earlier =
            (0..number).rev().take(INDEX_SEARCH).find_map(|earlier| Some((earlier, self.index_of(earlier)?)));
        earlier.map_or(number, |(earlier, index)| index.saturating_add(number - earlier)).min(i64::MAX as u64)
    }

    /// The number of the first of these steps whose index is at least `index`.
    pub fn first_step_from(&mut self, index: u64, steps: Range<u64>) -> Result<u64> {
        let mut left = steps.clone();
        while !left.is_empty() {
            let middle = left.start.midpoint(left.end - 1);
            if self.index_of(middle).unwrap_or_else(|| self.index_after(middle)) >= index {
                left.end = middle;
            } else {
                left.start = middle + 1;
            }
        }
        if left.start < steps.end {
            return Ok(left.start);
        }
        let held = match self.index_after(steps.end).checked_sub(1).filter(|_| !steps.is_empty()) {
            Some(last) => format!("its last has the index {last}"),
            None => "the run has served them all".to_owned(),
        };
        Err(Error::Invalid(format!("the spool has no step from index {index} on; {held}")))
    }

    /// A step that cannot be read whole comes back as a void one.
    pub fn read_step(&mut self, number: u64, now: Time) -> SpooledStep {
        let mut step = self.read_parts(number).unwrap_or_else(|fault| {
            let stamp = Stamp { index: self.tell_void(number, &fault), time: None, ended_at: now };
            let layout = Some(Arc::new(Layout { fault: Some(fault), ..Layout::default() }));
            SpooledStep { stamp, layout, blocks: Vec::new() }
        });
        step.stamp.index = step.stamp.index.min(i64::MAX as u64);
        step.stamp.ended_at = now;
        step
    }

    /// Takes note that a block of this step could not be read, and returns why in words.
    pub fn on_damage(&mut self, number: u64, error: &FileError) -> String {
        let fault = in_words(error);
        self.tell_void(number, &fault);
        fault
    }

    /// Returns the step's index.
    fn tell_void(&mut self, number: u64, fault: &str) -> u64 {
        let index = self.index_of(number).unwrap_or_else(|| self.index_after(number));
        if !self.void.contains(&number) {
            self.void.insert(number..number + 1);
            let void = format!("step {index} is void: {fault}");
            self.first_void.get_or_insert_with(|| void.clone());
            (self.tell)(void);
        }
        index
    }

    fn index_of(&mut self, number: u64) -> Option<u64> {
        self.scan
            .ranks
            .iter_mut()
            .find_map(|rank| Some(rank.steps.read_step(number, None).ok()??.stamp.index))
    }

    /// The error says why the step is void.
    fn read_parts(&mut self, number: u64) -> Result<SpooledStep, String> {
        let mut parts = Vec::<SpooledStep>::new();
        for (rank, own) in self.scan.ranks.iter_mut().enumerate() {
            let like = parts.last().and_then(|part| part.layout.as_deref());
            let part = own.steps.read_step(number, like).map_err(|error| in_words(&error))?;
            parts.push(part.ok_or_else(|| format!("rank {rank}'s part of it is missing from the spool"))?);
        }
        let stamp = parts[0].stamp;
        if parts.iter().any(|part| part.stamp.index != stamp.index) {
            return Err("its ranks gave it different indices".to_owned());
        }
        let layouts = parts.iter().map(|part| Some((part.layout.clone()?, part.blocks.len())));
        let Some(layouts) = layouts.collect::<Option<Vec<_>>>() else {
            return Ok(SpooledStep { stamp, layout: None, blocks: Vec::new() });
        };
        let is_same = |last: &[RankLayout]| {
            last.iter().zip(&layouts).all(|(a, b)| Arc::ptr_eq(&a.0, &b.0) && a.1 == b.1)
        };
        if !self.merged.as_ref().is_some_and(|(last, _)| is_same(last)) {
            let whole = self.merge(&layouts)?;
            self.merged = Some((layouts, Arc::new(whole)));
        }
        let layout = self.merged.as_ref().map(|(_, whole)| whole.clone());
        Ok(SpooledStep { stamp, layout, blocks: parts.into_iter().flat_map(|part| part.blocks).collect() })
    }

    /// Returns the layout of a single rank that holds all ranks' blocks, rank after rank.
    fn merge(&self, layouts: &[RankLayout]) -> Result<Layout, String> {
        let mut outlines = Vec::new();
        for (rank, (layout, _)) in layouts.iter().enumerate() {
            layout
                .all_arrays()
                .try_for_each(|(name, array)| array.check().map_err(|error| format!("{name:?} {error}")))?;
            outlines.push(Outline::of_rank(layout, rank, true)?);
        }
        let outline = Outline::merge(&Vec::from_iter(outlines.iter().enumerate()))?;
        let step_slots = slots_of(layouts.iter().map(|(_, blocks)| *blocks));
        let static_slots = slots_of(self.scan.ranks.iter().map(|rank| rank.statics.len()));
        let mut whole = Layout { controls: outline.controls.unheeded().into(), ..Layout::default() };
        for (name, array) in outline.named() {
            let is_static = array.kind.is_static();
            let slots = if is_static { &static_slots } else { &step_slots };
            if array.blocks.iter().any(|block| block.slot >= slots[block.rank].len()) {
                return Err(format!("a block of {name:?} is missing from the spool"));
            }
            let mut array = array.clone();
            array.blocks.reverse();
            for Placement { rank, slot, .. } in &mut array.blocks {
                *slot += slots[std::mem::take(rank)].start;
            }
            let arrays = if is_static { Arc::make_mut(&mut whole.statics) } else { &mut whole.arrays };
            arrays.insert(name.clone(), array);
        }
        whole.attributes = Arc::new(outline.attributes);
        Ok(whole)
    }
}

/// The slots that each rank's blocks get, given how many each has.
fn slots_of(counts: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    counts.scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end)).collect()
}

fn in_words((file, error): &FileError) -> String {
    format!("{}: {error}", file.display())
}
