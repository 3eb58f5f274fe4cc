//! Decides what the spool's thread does next. A step that is on the disk stays held, but its memory can be taken back.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use bytesize::ByteSize;
use slabwire_data::manifest::Layout;
use slabwire_data::{Error, Result};
use slabwire_wire::report::Keep;

use super::memory::{Memory, OVERHEAD, cost};
use super::run_end::RunEnd;
use super::spool_tasks::{BlockToLoad, Done, Need, Slots, Task};
use super::steps::{Contents, HeldStep, Steps};
use crate::spool::record::{BlockLocation, Marks};
use crate::spool::segment::SpooledStep;

#[derive(Debug, Default)]
pub(super) struct Spooling {
    /// The setting `spool_limit`.
    limit: u64,
    /// Steps below this are on the disk, or were released before they got there.
    written: u64,
    written_statics: usize,
    written_marks: Marks,
    /// The steps that are both on the disk and in memory.
    resident: BTreeSet<u64>,
    /// What has to be in memory, the most pressing first.
    needs: Vec<Need>,
    /// The layout that was read back last. The next probably shares its attributes and static variables.
    last_read: Arc<Layout>,
    is_at_limit: bool,
    failure: Option<Error>,
    /// Once the spool is finished, this is the number of steps that it keeps, or why it could not be sealed.
    pub sealed: Option<Result<u64>>,
    pub has_thread_ended: bool,
    has_warned_of_memory: bool,
}

impl Spooling {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    /// For a replay, which has nothing to write.
    pub fn read_only() -> Self {
        Self { written: u64::MAX, written_statics: usize::MAX, ..Self::default() }
    }

    /// What somebody waits for is read back first, and writing comes before reading ahead. The seal comes last.
    /// After an abort too, the steps that had ended are written.
    pub fn next_task(
        &mut self,
        steps: &mut Steps,
        memory: &mut Memory,
        keep: &Keep,
        end: &RunEnd,
    ) -> Option<Task> {
        if self.sealed.is_some() {
            return Some(Task::Stop);
        }
        // Nothing can be written until the leader has told the run's id.
        let kept_from = keep.kept_from.filter(|_| keep.run != 0);
        if end.is_finished() && kept_from.is_none() {
            return Some(Task::Remove);
        }
        if let Some(read) = self.read_task(false, steps, memory) {
            return Some(read);
        }
        let task = self.write_task(steps, keep, kept_from?, end);
        if task.is_none() && end.is_finished() {
            self.sealed = self.obstacle().map(Err);
            return Some(Task::Stop);
        }
        task.or_else(|| self.read_task(true, steps, memory))
    }

    /// Returns the number of a step that could not be read back, and has to be given up.
    pub fn on_done(&mut self, done: Done, steps: &mut Steps, memory: &Memory, keep: &Keep) -> Option<u64> {
        match done {
            Done::Written(number, locations) => {
                self.written = number + 1;
                steps.get_mut(number)?.on_disk = Some(locations);
                self.resident.insert(number);
            }
            Done::HeadRead(number, Ok(step)) if steps.is_held(number) => {
                self.on_head(number, step, steps, memory)
            }
            Done::HeadRead(_, Ok(_)) => {}
            Done::Loaded(number, Ok(blocks)) => {
                let stored = &mut steps.get_mut(number)?.contents.blocks;
                for BlockToLoad { slot, buffer, .. } in blocks {
                    *stored.get_mut(slot)? = Some(buffer.filled());
                }
            }
            Done::HeadRead(number, Err(error)) | Done::Loaded(number, Err(error)) => {
                // It is no failure that the file of a released step has gone.
                if keep.kept_from.is_some_and(|first| first <= number) && self.failure.is_none() {
                    tracing::warn!("{error}");
                    self.failure = Some(error);
                }
                return Some(number);
            }
            Done::Damaged(number, fault) => {
                let step = steps.get_mut(number)?;
                step.layout = Some(Arc::new(Layout { fault: Some(fault), ..Layout::default() }));
                step.contents.blocks.clear();
            }
            Done::NoRoom => self.is_at_limit = true,
            Done::Failed(error) => self.failure = Some(error),
            Done::Sealed(kept) => self.sealed = Some(Ok(kept)),
        }
        None
    }

    pub fn on_evicted(&mut self, numbers: Range<u64>) {
        while let Some(&number) = self.resident.range(numbers.clone()).next() {
            self.resident.remove(&number);
        }
    }

    /// Returns whether they differ from the needs before.
    pub fn set_needs(&mut self, needs: Vec<Need>) -> bool {
        std::mem::replace(&mut self.needs, needs) != self.needs
    }

    pub fn will_make_room(&self, steps: &Steps) -> bool {
        let has_unwritten = steps.range(self.written..).next().is_some();
        (has_unwritten || !self.resident.is_empty() || !self.needs.is_empty()) && self.obstacle().is_none()
    }

    /// Why the spool takes no more steps, if no reader can change that by releasing some.
    pub fn lasting_obstacle(&self, has_run_ended: bool) -> Option<Error> {
        self.obstacle().filter(|_| has_run_ended || self.failure.is_some())
    }

    /// Takes back the memory of a step that is on the disk, for a new step. Returns whether there was one.
    /// The most pressing need stays, so that its reader makes progress, and so do the layouts that somebody waits for.
    pub fn unload_for_new_step(&mut self, steps: &mut Steps) -> bool {
        self.unload(steps, |place, need| place == 0 || need.is_awaited_layout())
    }

    /// The room that new steps leave free, so that a step can still be read back when the spool is at its limit.
    pub fn room_to_load(&self, memory: &Memory) -> usize {
        if self.resident.is_empty() && memory.fits_beside_three_steps(0) { memory.largest_step } else { 0 }
    }

    /// Why the spool takes no more steps at present.
    fn obstacle(&self) -> Option<Error> {
        let at_limit = || {
            Error::Spool(format!(
                "the spool is at spool_limit = {}, with only the steps before {}; raise it",
                ByteSize(self.limit),
                self.written
            ))
        };
        self.failure.clone().or(self.is_at_limit.then(at_limit))
    }

    /// Takes back the oldest step that is not needed, or else the least pressing one of those that need not stay.
    fn unload(&mut self, steps: &mut Steps, must_stay: impl Fn(usize, &Need) -> bool) -> bool {
        let places = |step: u64| self.needs.iter().enumerate().filter(move |(_, need)| need.step == step);
        let idle = self.resident.iter().copied().find(|&step| places(step).next().is_none());
        let may_go =
            |step: &u64| self.resident.contains(step) && !places(*step).any(|(at, own)| must_stay(at, own));
        let Some(number) = idle.or_else(|| self.needs.iter().rev().map(|need| need.step).find(may_go)) else {
            return false;
        };
        self.resident.remove(&number);
        steps.unload(number);
        true
    }

    /// Makes room for the need at this place, at the cost of less pressing ones. Returns whether there is room now.
    fn make_room(&mut self, place: usize, bytes: usize, steps: &mut Steps, memory: &Memory) -> bool {
        // Reading ahead leaves room for a new step.
        let bytes = bytes + if self.needs[place].is_urgent { 0 } else { memory.largest_step };
        while !memory.has_room(bytes)
            && self.unload(steps, |other, need| other <= place || need.is_awaited_layout())
        {}
        memory.has_room(bytes)
    }

    /// Reads what the most pressing need lacks. Once one has to wait for room, only awaited layouts may pass it.
    fn read_task(&mut self, reads_ahead: bool, steps: &mut Steps, memory: &mut Memory) -> Option<Task> {
        let mut lacks_room = false;
        for place in 0..self.needs.len() {
            let need = self.needs[place].clone();
            if !need.is_awaited_layout() && (lacks_room || !(need.is_urgent || reads_ahead)) {
                continue;
            }
            let Need { step: number, slots, is_urgent } = need;
            let Some(step) = steps.get(number) else {
                if steps.is_held(number) && (self.make_room(place, OVERHEAD, steps, memory) || is_urgent) {
                    return Some(Task::ReadHead(number));
                }
                lacks_room |= steps.is_held(number);
                continue;
            };
            let missing = missing_blocks(step, &slots);
            if missing.is_empty() {
                continue;
            }
            let needed: usize = missing.iter().map(|(_, location)| cost(location.len)).sum();
            memory.largest_step = memory.largest_step.max(needed);
            // With room for fewer than three steps, or with steps that have grown, not even one step may fit. That one is
            // read back over the limit, since its reader would otherwise wait for ever.
            let is_first = is_urgent && self.needs[..place].iter().all(|need| need.slots == Slots::None);
            if self.make_room(place, needed, steps, memory) || is_first {
                return self.load_task(number, missing, needed, memory);
            }
            lacks_room = true;
        }
        None
    }

    fn load_task(
        &mut self,
        number: u64,
        missing: Vec<(usize, BlockLocation)>,
        needed: usize,
        memory: &Memory,
    ) -> Option<Task> {
        let allocate = |(slot, location): (usize, BlockLocation)| {
            Some(BlockToLoad { slot, buffer: memory.allocate(location.len)?, location })
        };
        let blocks = missing.into_iter().map(allocate).collect::<Option<_>>();
        if blocks.is_none() && !std::mem::replace(&mut self.has_warned_of_memory, true) {
            tracing::warn!(
                "the system has no {needed} bytes to read a step back from the spool, so its reader waits; lower `memory`"
            );
        }
        Some(Task::Load(number, blocks?))
    }

    fn on_head(&mut self, number: u64, step: SpooledStep, steps: &mut Steps, memory: &Memory) {
        let SpooledStep { stamp, layout, blocks } = step;
        let mut layout_bytes = blocks.len() * 2 * size_of::<BlockLocation>();
        if let Some(layout) = &layout {
            layout_bytes += layout.memory_beside(&self.last_read);
            self.last_read = layout.clone();
        }
        let contents = Contents {
            blocks: vec![None; blocks.len()],
            bookkeeping: memory.charge(OVERHEAD + layout_bytes),
        };
        steps.insert(number, HeldStep { stamp, layout, layout_bytes, contents, on_disk: Some(blocks) });
        self.resident.insert(number);
    }

    fn write_task(&mut self, steps: &Steps, keep: &Keep, kept_from: u64, end: &RunEnd) -> Option<Task> {
        if self.failure.is_some() {
            return None;
        }
        if self.written_marks != keep.kept {
            self.written_marks = keep.kept.clone();
            // The steps that readers have released may make room on the disk.
            self.is_at_limit = false;
            return Some(Task::Marks(keep.kept.clone()));
        }
        if let Some(block) = steps.statics.get(self.written_statics) {
            self.written_statics += 1;
            return Some(Task::Static(block.bytes.clone()));
        }
        if let Some((number, step)) = steps.range(self.written.max(kept_from)..).next() {
            return (!self.is_at_limit).then(|| write_step(number, step));
        }
        let whole = keep.until.unwrap_or(u64::MAX).min(steps.ended);
        let is_complete = whole == steps.ended && end.closed_at.is_some();
        end.is_finished().then_some(Task::Seal(is_complete.then_some(whole), whole.saturating_sub(kept_from)))
    }
}

fn write_step(number: u64, HeldStep { stamp, layout, contents, .. }: &HeldStep) -> Task {
    let blocks = contents.blocks.iter().flatten().map(|block| block.bytes.clone());
    Task::Write(number, *stamp, layout.clone(), blocks.collect())
}

/// Those of these blocks that are only in the spool, each with its slot.
fn missing_blocks(step: &HeldStep, slots: &Slots) -> Vec<(usize, BlockLocation)> {
    let missing = |slot: usize| match step.contents.blocks.get(slot)? {
        None => Some((slot, step.on_disk.as_ref()?.get(slot)?.clone())),
        Some(_) => None,
    };
    match slots {
        Slots::None => Vec::new(),
        Slots::These(slots) => slots.iter().copied().filter_map(missing).collect(),
        Slots::All => (0..step.contents.blocks.len()).filter_map(missing).collect(),
    }
}
