//! Decides what the spool's thread does next. A step that is on the disk stays held, but its memory can be taken back.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use slabwire_data::{Error, Result};
use slabwire_wire::message::Keep;

use super::accounting::EmptyBlock;
use super::memory::{Memory, cost};
use super::run_end::RunEnd;
use super::spool_tasks::{Done, Task};
use super::steps::{HeldStep, Steps};
use crate::spool::record::{Head, Marks};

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
    /// The steps that readers are fetching.
    fetched: BTreeSet<u64>,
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

    /// Reading back comes before writing, and the seal comes last. After an abort too, the steps that had ended are
    /// written.
    pub fn next_task(
        &mut self,
        steps: &mut Steps,
        memory: &Memory,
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
        if let Some(load) = self.load_task(steps, memory) {
            return Some(load);
        }
        let task = self.write_task(steps, keep, kept_from?, end);
        if task.is_none() && end.is_finished() {
            self.sealed = self.obstacle().map(Err);
            return Some(Task::Stop);
        }
        task
    }

    /// Returns the number of a step that could not be read back, and has to be given up.
    pub fn on_done(&mut self, done: Done, steps: &mut Steps) -> Option<u64> {
        match done {
            Done::Written(number, location) => {
                self.written = number + 1;
                steps.get_mut(number)?.on_disk = Some(location);
                self.resident.insert(number);
            }
            Done::Loaded(number, buffers, read) => {
                // The step may have been released meanwhile. Then it is no failure that its file has gone.
                let step = steps.get_mut(number)?;
                if let Err(error) = read {
                    self.failure.get_or_insert(error);
                    return Some(number);
                }
                step.contents.blocks = buffers.into_iter().map(EmptyBlock::filled).collect();
                self.resident.insert(number);
            }
            Done::NoRoom => self.is_at_limit = true,
            Done::Failed(error) => self.failure = Some(error),
            Done::Sealed(kept) => self.sealed = Some(Ok(kept)),
        }
        None
    }

    pub fn on_evicted(&mut self, number: u64) {
        self.resident.remove(&number);
    }

    /// Returns whether the steps differ from those that were being fetched before.
    pub fn set_fetched(&mut self, steps: BTreeSet<u64>) -> bool {
        std::mem::replace(&mut self.fetched, steps) != self.fetched
    }

    pub fn will_make_room(&self, steps: &Steps) -> bool {
        let has_unwritten = steps.range(self.written..).next().is_some();
        (has_unwritten || !self.resident.is_empty() || !self.fetched.is_empty()) && self.obstacle().is_none()
    }

    /// Why the spool takes no more steps, if no reader can change that by releasing some.
    pub fn lasting_obstacle(&self, has_run_ended: bool) -> Option<Error> {
        self.obstacle().filter(|_| has_run_ended || self.failure.is_some())
    }

    /// Takes back the memory of the oldest step that is on the disk and not being fetched, and returns whether there
    /// was one. A new step may also displace a step that is being fetched. But the oldest of those stays, so that its
    /// reader makes progress.
    pub fn unload(&mut self, steps: &mut Steps, for_new_step: bool) -> bool {
        let idle = self.resident.iter().find(|step| !self.fetched.contains(step));
        let busy = self.resident.iter().rfind(|step| for_new_step && Some(*step) != self.fetched.first());
        let Some(&number) = idle.or(busy) else { return false };
        self.resident.remove(&number);
        if let Some(step) = steps.get_mut(number) {
            step.contents.blocks = Vec::new();
        }
        true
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

    fn load_task(&mut self, steps: &mut Steps, memory: &Memory) -> Option<Task> {
        let on_disk = |&number: &u64| Some((number, steps.get(number)?.on_disk.clone()?));
        let (number, location) = self.fetched.difference(&self.resident).find_map(on_disk)?;
        let needed: usize = location.lens.iter().map(|&len| cost(len)).sum();
        while !memory.has_room(needed) && self.unload(steps, false) {}
        // With room for fewer than three steps, or with steps that have grown, not even one step may fit. That one is
        // read back over the limit, since its reader would otherwise wait for ever.
        if !memory.has_room(needed) && !self.resident.is_empty() {
            return None;
        }
        let buffers = location.lens.iter().map(|&len| memory.allocate(len)).collect::<Option<_>>();
        if buffers.is_none() && !std::mem::replace(&mut self.has_warned_of_memory, true) {
            tracing::warn!(
                "the system has no {needed} bytes to read a step back from the spool, so its reader waits; lower `memory`"
            );
        }
        Some(Task::Load(number, location, buffers?))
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
    let head = Head::Step { number, index: stamp.index, time: stamp.time, layout: layout.clone() };
    Task::Write(head, contents.blocks.iter().map(|block| block.bytes.clone()).collect())
}
