//! The steps and static blocks that a rank holds, and how far its run has come.
//!
//! A step's *number* counts the steps that the rank has ended before it. Its *index* is what users see, and may jump.

use std::collections::BTreeMap;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use rangemap::RangeSet;
use slabwire_data::manifest::Layout;
use slabwire_wire::report::Stamp;

use super::accounting::{Charge, StoredBlock};
use crate::spool::record::BlockLocation;

#[derive(Debug, Default)]
pub(super) struct Steps {
    /// The held steps that are in memory, wholly or in part.
    by_number: BTreeMap<u64, HeldStep>,
    /// The numbers of all held steps. Of one that is only in the spool, nothing else is in memory.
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
    /// Where each block is in the spool. Once this is set, the step's memory may be taken back.
    pub on_disk: Option<Vec<BlockLocation>>,
}

/// The memory of one step.
#[derive(Debug)]
pub struct Contents {
    /// Each block is dense and row-major. One that is only in the spool is `None`.
    pub blocks: Vec<Option<Arc<StoredBlock>>>,
    pub(super) bookkeeping: Charge,
}

/// Why a block is not in memory.
#[derive(Debug, PartialEq, Eq)]
pub enum Absence {
    OnDisk,
    Gone,
    /// It could not be read back, as the text says.
    Damaged(String),
}

impl Steps {
    /// For a replay, whose steps have all ended and are in the spool.
    pub fn spooled(steps: Range<u64>, next_index: u64) -> Self {
        let numbers = RangeSet::from_iter(Some(steps.clone()).filter(|steps| !steps.is_empty()));
        Self { numbers, ended: steps.end, next_index, ..Self::default() }
    }

    pub fn insert(&mut self, number: u64, step: HeldStep) {
        self.by_number.insert(number, step);
        self.numbers.insert(number..number + 1);
    }

    /// Returns whether any of these steps was held.
    pub fn remove(&mut self, numbers: Range<u64>) -> bool {
        let was_held = self.numbers.overlaps(&numbers);
        if was_held {
            while let Some((&number, _)) = self.by_number.range(numbers.clone()).next() {
                self.by_number.remove(&number);
            }
            self.numbers.remove(numbers);
        }
        was_held
    }

    /// Takes a step out of memory. It stays held, in the spool.
    pub fn unload(&mut self, number: u64) {
        self.by_number.remove(&number);
    }

    pub fn is_held(&self, number: u64) -> bool {
        self.numbers.contains(&number)
    }

    pub fn find(&self, number: u64) -> Result<&HeldStep, Absence> {
        self.get(number).ok_or_else(|| if self.is_held(number) { Absence::OnDisk } else { Absence::Gone })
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

    /// The steps that are held or have yet to end.
    pub fn intact(&self) -> Vec<Range<u64>> {
        let mut intact = Vec::from_iter(self.numbers.iter().cloned());
        match intact.last_mut() {
            Some(last) if last.end == self.ended => last.end = u64::MAX,
            _ => intact.push(self.ended..u64::MAX),
        }
        intact
    }

    /// Finds a block of a step. With `None` for the step, it finds a static block.
    pub fn block(&self, step: Option<u64>, slot: usize) -> Result<&Arc<StoredBlock>, Absence> {
        let Some(number) = step else { return self.statics.get(slot).ok_or(Absence::Gone) };
        let HeldStep { contents, layout, .. } = self.find(number)?;
        if let Some(fault) = layout.as_ref().and_then(|layout| layout.fault.clone()) {
            return Err(Absence::Damaged(fault));
        }
        contents.blocks.get(slot).ok_or(Absence::Gone)?.as_ref().ok_or(Absence::OnDisk)
    }

    /// The length of every block that is in memory.
    pub fn block_lens(&self) -> impl Iterator<Item = usize> {
        let blocks = self.by_number.values().flat_map(|step| &step.contents.blocks).flatten();
        blocks.chain(&self.statics).map(|block| block.bytes.len())
    }
}
