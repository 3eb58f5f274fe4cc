//! The steps and static blocks that a rank holds, and how far its run has come.
//!
//! A step's *number* counts the steps that the rank has ended before it. Its *index* is what users see, and may jump.

use std::collections::BTreeMap;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use rangemap::RangeSet;
use slabwire_data::manifest::Layout;
use slabwire_wire::message::Stamp;

use super::accounting::{Charge, StoredBlock};
use crate::spool::record::Location;

#[derive(Debug, Default)]
pub(super) struct Steps {
    by_number: BTreeMap<u64, HeldStep>,
    /// The same numbers as ranges, so that a report need not visit every step.
    numbers: RangeSet<u64>,
    pub statics: Vec<Arc<StoredBlock>>,
    /// How many steps have ended, which is also the number of the open step.
    pub ended: u64,
    /// One above the last step's index.
    pub next_index: u64,
    /// How many steps there was no room for.
    pub skipped: u64,
}

#[derive(Debug)]
pub struct HeldStep {
    pub stamp: Stamp,
    /// An aborted step has no layout.
    pub layout: Option<Arc<Layout>>,
    /// Roughly the memory that the layout takes, if this step is the first to have it.
    pub layout_bytes: usize,
    pub contents: Contents,
    /// Once this is set, the blocks may be given up.
    pub on_disk: Option<Location>,
}

/// The memory of one step.
#[derive(Debug)]
pub struct Contents {
    /// Each block is dense and row-major.
    pub blocks: Vec<Arc<StoredBlock>>,
    pub(super) bookkeeping: Charge,
}

/// Why a block is not in memory.
#[derive(Debug, PartialEq, Eq)]
pub enum Absence {
    OnDisk,
    Gone,
}

impl Steps {
    pub fn starting_at(first: u64) -> Self {
        Self { ended: first, ..Self::default() }
    }

    pub fn insert(&mut self, number: u64, step: HeldStep) {
        self.by_number.insert(number, step);
        self.numbers.insert(number..number + 1);
    }

    /// Returns whether the step was held.
    pub fn remove(&mut self, number: u64) -> bool {
        let was_held = self.by_number.remove(&number).is_some();
        if was_held {
            self.numbers.remove(number..number + 1);
        }
        was_held
    }

    pub fn get(&self, number: u64) -> Option<&HeldStep> {
        self.by_number.get(&number)
    }

    pub fn get_mut(&mut self, number: u64) -> Option<&mut HeldStep> {
        self.by_number.get_mut(&number)
    }

    pub fn range(&self, numbers: impl RangeBounds<u64>) -> impl Iterator<Item = (u64, &HeldStep)> {
        self.by_number.range(numbers).map(|(&number, step)| (number, step))
    }

    pub fn held_ranges(&self) -> Vec<Range<u64>> {
        self.numbers.iter().cloned().collect()
    }

    /// Finds a block of a step. With `None` for the step, it finds a static block.
    pub fn block(&self, step: Option<u64>, slot: usize) -> Result<&Arc<StoredBlock>, Absence> {
        let Some(number) = step else { return self.statics.get(slot).ok_or(Absence::Gone) };
        let HeldStep { contents, on_disk, .. } = self.get(number).ok_or(Absence::Gone)?;
        if on_disk.as_ref().is_some_and(|location| contents.blocks.len() < location.lens.len()) {
            return Err(Absence::OnDisk);
        }
        contents.blocks.get(slot).ok_or(Absence::Gone)
    }

    /// The length of every block that is in memory.
    pub fn block_lens(&self) -> impl Iterator<Item = usize> {
        let blocks = self.by_number.values().flat_map(|step| &step.contents.blocks);
        blocks.chain(&self.statics).map(|block| block.bytes.len())
    }
}
