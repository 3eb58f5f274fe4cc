//! The store's side of the spool. A step that is on the disk stays held, but its memory can be taken back.

use std::collections::BTreeSet;

use super::{Done, EmptyBlock, Store, Task, cost};
use crate::spool::record::{Head, Marks};
use slabwire_data::{Error, Result};

#[derive(Debug, Default)]
pub(super) struct Spooling {
    /// Steps below this are on the disk, or were released before they got there.
    written: u64,
    statics: usize,
    marks: Marks,
    /// The steps that are both on the disk and in memory.
    pub resident: BTreeSet<u64>,
    /// The steps that are being fetched.
    wanted: BTreeSet<u64>,
    is_at_limit: bool,
    failure: Option<Error>,
    pub sealed: Option<Result<u64>>,
    has_thread_ended: bool,
    has_warned_of_memory: bool,
}

impl Store {
    /// The next thing for the spool's thread to do, and the run's id.
    pub fn spool_task(&mut self) -> Option<(u64, Task)> {
        let run = self.keep.run;
        // After an abort too, the steps that had ended are written.
        let has_closed = self.closed_at.or(self.aborted_at).is_some() && self.outcome.is_some();
        if self.spooling.as_ref()?.sealed.is_some() {
            return Some((run, Task::Stop));
        }
        if has_closed && (self.keep.kept_from.is_none() || run == 0) {
            return Some((run, Task::Remove));
        }
        if let Some(load) = self.load_task() {
            return Some((run, load));
        }
        let (spooling, kept_from) = (self.spooling.as_mut()?, self.keep.kept_from.filter(|_| run != 0)?);
        let next = self.steps.range(spooling.written.max(kept_from)..).next();
        let task = if spooling.failure.is_some() {
            None
        } else if spooling.marks != self.keep.kept {
            (spooling.marks, spooling.is_at_limit) = (self.keep.kept.clone(), false);
            Some(Task::Marks(spooling.marks.clone()))
        } else if let Some(block) = self.statics.get(spooling.statics) {
            spooling.statics += 1;
            Some(Task::Static(block.bytes.clone()))
        } else if let Some((&number, step)) = next {
            let head = Head::Step {
                number,
                index: step.stamp.index,
                time: step.stamp.time,
                layout: step.layout.clone(),
            };
            (!spooling.is_at_limit).then(|| {
                Task::Write(head, step.contents.blocks.iter().map(|block| block.bytes.clone()).collect())
            })
        } else {
            let steps = self.keep.until.unwrap_or(u64::MAX).min(self.ended);
            has_closed.then_some(Task::Seal(
                (steps == self.ended && self.closed_at.is_some()).then_some(steps),
                steps.saturating_sub(kept_from),
            ))
        };
        if task.is_none() && has_closed {
            let failure = self.spool_obstacle();
            self.spooling.as_mut()?.sealed = failure.map(Err);
            return Some((run, Task::Stop));
        }
        Some((run, task?))
    }

    pub fn spooled(&mut self, done: Done) {
        let Some(spooling) = &mut self.spooling else { return };
        self.full = false;
        match done {
            Done::Written(number, location) => {
                spooling.written = number + 1;
                if let Some(step) = self.steps.get_mut(&number) {
                    step.on_disk = Some(location);
                    spooling.resident.insert(number);
                }
            }
            Done::Loaded(number, buffers, read) => {
                match (self.steps.get_mut(&number), read) {
                    (Some(step), Ok(())) => {
                        step.contents.blocks = buffers.into_iter().map(EmptyBlock::filled).collect();
                        spooling.resident.insert(number);
                    }
                    (None, Ok(())) => {}
                    (step, Err(error)) => {
                        // Its file may have gone because it was released meanwhile.
                        spooling.failure = spooling.failure.take().or(step.map(|_| error));
                        self.evict(number);
                    }
                }
            }
            Done::NoRoom => spooling.is_at_limit = true,
            Done::Failed(error) => spooling.failure = Some(error),
            Done::Sealed(steps) => spooling.sealed = Some(Ok(steps)),
        }
    }

    /// The spool's thread has ended, or could not be started.
    pub fn on_spool_thread_ended(&mut self) {
        self.spooling.iter_mut().for_each(|spooling| spooling.has_thread_ended = true);
    }

    pub fn has_spool_thread_ended(&self) -> bool {
        self.spooling.as_ref().is_none_or(|spooling| spooling.has_thread_ended)
    }

    /// Returns whether that gives the spool's thread something to do.
    pub fn want(&mut self, steps: impl Iterator<Item = u64>) -> bool {
        self.spooling.as_mut().is_some_and(|spooling| {
            let old = std::mem::replace(&mut spooling.wanted, steps.collect());
            self.full &= old == spooling.wanted;
            old != spooling.wanted
        })
    }

    /// Whether the spool will make room by itself.
    pub fn is_spooling(&self) -> bool {
        let has_work = |own: &Spooling| {
            self.steps.range(own.written..).next().is_some()
                || !own.resident.is_empty()
                || !own.wanted.is_empty()
        };
        self.spooling.as_ref().is_some_and(has_work) && self.spool_obstacle().is_none()
    }

    /// What to say when the memory is full and no reader can help it.
    pub(super) fn spool_dead_end(&self) -> Option<Error> {
        self.spool_obstacle().filter(|_| {
            self.outcome.is_some() || self.spooling.as_ref().is_some_and(|own| own.failure.is_some())
        })
    }

    /// Takes back the memory of the oldest step that is on the disk and not being fetched. For a new step, one
    /// that is being fetched will do too, but for the oldest, so that the reader gets on.
    pub(super) fn unload(&mut self, for_new_step: bool) -> bool {
        let Some(Spooling { resident, wanted, .. }) = &mut self.spooling else { return false };
        let fetched = resident.iter().rfind(|step| for_new_step && Some(*step) != wanted.first());
        let Some(&number) = resident.iter().find(|step| !wanted.contains(step)).or(fetched) else {
            return false;
        };
        resident.remove(&number);
        self.steps.entry(number).and_modify(|step| step.contents.blocks = Vec::new());
        true
    }

    /// The room that new steps leave free, so that a reader can get on when the spool is at its limit.
    pub(super) fn room_to_load(&self) -> usize {
        let is_needed = self.spooling.as_ref().is_some_and(|own| own.resident.is_empty())
            && self.static_bytes.total() + 3 * self.largest_step <= self.limit();
        if is_needed { self.largest_step } else { 0 }
    }

    fn spool_obstacle(&self) -> Option<Error> {
        let (spooling, limit) = (self.spooling.as_ref()?, bytesize::ByteSize(self.settings.spool_limit));
        let at_limit = || {
            Error::Spool(format!(
                "the spool is at spool_limit = {limit}, with only the steps before {}; raise it",
                spooling.written
            ))
        };
        spooling.failure.clone().or(spooling.is_at_limit.then(at_limit))
    }

    fn load_task(&mut self) -> Option<Task> {
        let Spooling { resident, wanted, .. } = self.spooling.as_ref()?;
        let absent = |&number: &u64| Some((number, self.steps.get(&number)?.on_disk.clone()?));
        let (number, location) = wanted.difference(resident).find_map(absent)?;
        let needed: usize = location.lens.iter().map(|&len| cost(len)).sum();
        while self.used.total() + needed > self.limit() && self.unload(false) {}
        // With room for fewer than three steps, or steps that have grown, the first goes over the limit. Waiting
        // would be for ever.
        if self.used.total() + needed > self.limit() && !self.spooling.as_ref()?.resident.is_empty() {
            return None;
        }
        let buffers = location.lens.iter().map(|&len| self.allocate(len)).collect::<Option<_>>();
        if buffers.is_none() && !std::mem::replace(&mut self.spooling.as_mut()?.has_warned_of_memory, true) {
            tracing::warn!(
                "the system has no {needed} bytes to read a step back from the spool, so its reader waits; lower `memory`"
            );
        }
        Some(Task::Load(number, location, buffers?))
    }
}
