//! The steps that one writer rank holds, within its memory. When there is no room it decides alone, by the
//! leader's last [`Keep`], so that the simulation never waits for a message.
//!
//! The user's thread, the background thread and the spool's thread share the store under one lock.

mod accounting;
mod eviction;
mod lending;
mod memory;
mod run_end;
mod spool_tasks;
mod spooling;
mod steps;

use std::ops::Range;
use std::sync::Arc;

pub use accounting::{Charge, EmptyBlock, StoredBlock};
use bytes::Bytes;
use memory::{Memory, OVERHEAD, cost};
pub use run_end::RunEnd;
use slabwire_data::manifest::{Kind, Layout};
use slabwire_data::pool::Buffer;
use slabwire_data::steering::SteerCommands;
use slabwire_data::subscription::Wanted;
use slabwire_data::{Error, Result, name_readers};
use slabwire_job::Time;
use slabwire_wire::report::{Holdings, Keep, Stamp};
pub use spool_tasks::{BlockToLoad, Done, Need, Slots, Task};
use spooling::Spooling;
use steps::Steps;
pub use steps::{Absence, Contents, HeldStep};

use crate::Summary;
use crate::settings::{Resumed, WriterSettings};
use crate::spool::record::Marks;

#[derive(Debug)]
pub struct Store {
    settings: WriterSettings,
    steps: Steps,
    memory: Memory,
    /// The leader's last word on which steps to keep.
    keep: Arc<Keep>,
    reporting: Reporting,
    spooling: Option<Spooling>,
    /// What readers have subscribed to. It is `None` until the leader has said.
    pub wanted: Option<Arc<Wanted>>,
    pub steering: SteerCommands,
    pub run_end: RunEnd,
}

/// Whether the rank has something to report, and may.
#[derive(Debug)]
struct Reporting {
    has_news: bool,
    /// Each `Keep` allows one report.
    is_turn: bool,
    /// The rank asks to be told what readers have subscribed to.
    needs_subscriptions: bool,
}

/// Room for one block.
#[derive(Debug)]
pub struct Reservation {
    /// There is no block if its step is to be skipped.
    pub block: Option<EmptyBlock>,
    /// This counts towards the size of the open step, or of the static blocks.
    pub size: Charge,
}

/// The calls of the user's thread.
impl Store {
    pub fn new(settings: WriterSettings) -> Self {
        let keeps_steps = !settings.keep_for.is_empty();
        let (steps, first, spooling) = match &settings.resumed {
            Some(Resumed { steps, next_index, .. }) => {
                (Steps::spooled(steps.clone(), *next_index), steps.start, Some(Spooling::read_only()))
            }
            None => (
                Steps::default(),
                0,
                (keeps_steps && settings.has_spool).then(|| Spooling::new(settings.spool_limit)),
            ),
        };
        Self {
            steps,
            memory: Memory::new(settings.memory),
            keep: Arc::new(Keep { kept_from: keeps_steps.then_some(first), ..Keep::default() }),
            reporting: Reporting {
                has_news: true,
                is_turn: false,
                needs_subscriptions: !settings.retains_all,
            },
            spooling,
            wanted: None,
            steering: SteerCommands::default(),
            run_end: RunEnd::default(),
            settings,
        }
    }

    /// Opens a step. There are no contents for one that is to be skipped.
    pub fn begin(&mut self) -> Result<Option<Contents>> {
        if let Some(Err(refusal @ (Error::Duplicate(_) | Error::Invalid(_)))) = &self.run_end.outcome {
            return Err(refusal.clone());
        }
        let has_room = self.can_be_whole() && self.make_room(OVERHEAD, self.is_needed())?;
        let contents =
            has_room.then(|| Contents { blocks: Vec::new(), bookkeeping: self.memory.charge(OVERHEAD) });
        self.memory.trim_pool();
        Ok(contents)
    }

    /// Makes room for a block of `len` bytes. It has no effect if it fails.
    pub fn reserve(&mut self, name: &str, len: usize, kind: Kind, is_skipped: bool) -> Result<Reservation> {
        self.memory.check_step_size(name, len)?;
        let is_static = kind.is_static();
        let largest_before = self.memory.largest_step;
        let size = self.memory.count_block(len, is_static);
        let is_stored = is_static || (!is_skipped && self.can_be_whole());
        let block =
            if is_stored { self.allocate(name, len, is_static || self.is_needed()) } else { Ok(None) };
        if block.is_err() {
            self.memory.largest_step = largest_before;
        }
        Ok(Reservation { block: block?, size })
    }

    /// Stores a static block. `size` is from the block's reservation.
    pub fn add_static(&mut self, block: Arc<StoredBlock>, size: Charge) {
        self.steps.statics.push(block);
        self.memory.keep_static(size);
    }

    /// Ends the open step, which is `None` if it was skipped. Returns whether that can be reported now.
    pub fn end(&mut self, index: u64, step: Option<HeldStep>) -> bool {
        match step {
            _ if !self.can_be_whole() => {}
            Some(mut step) => {
                if step.layout.is_none() {
                    step.contents.blocks.clear();
                }
                step.contents.bookkeeping.absorb(self.memory.charge(step.layout_bytes));
                self.steps.insert(self.steps.ended, step);
            }
            None => self.steps.skipped += 1,
        }
        self.steps.ended += 1;
        self.steps.next_index = index + 1;
        self.reporting.has_news = true;
        self.reporting.is_turn
    }

    /// Has the leader tell this rank of subscriptions from now on.
    pub fn ask_for_subscriptions(&mut self) {
        self.reporting.needs_subscriptions = true;
    }

    pub fn retains_all(&self) -> bool {
        self.settings.retains_all
    }

    pub fn is_full(&self) -> bool {
        self.memory.is_full
    }

    pub fn close(&mut self, now: Time) {
        self.run_end.closed_at = Some(now);
        self.reporting.has_news = true;
    }

    /// Gives the run up, unless it has been closed to its end.
    pub fn abort(&mut self, now: Time) {
        self.reporting.has_news |= self.run_end.abort(now);
    }

    /// Says what an abort has given up, as the end of a sentence. Only the first call returns it.
    ///
    /// Rank 0 speaks for the ranks that abort only after another has ended the run, but not for their spools.
    pub fn take_losses(&mut self, rank: usize) -> Option<String> {
        let has_ended_the_run = self.run_end.take_unreported_abort()?;
        if !(has_ended_the_run || rank == 0 || matches!(self.sealed(), Some(Err(_)))) {
            return None;
        }
        let released = self.keep.kept.values().copied().min().unwrap_or_default();
        let kept = self.steps.ended.saturating_sub(released);
        let readers = name_readers(&self.settings.keep_for);
        let consequence = match self.sealed() {
            _ if kept == 0 || self.settings.keep_for.is_empty() => {
                "The steps that readers had not taken are lost; call `close` to deliver them".into()
            }
            Some(Ok(spooled @ 1..)) => format!("The {spooled} steps kept for {readers} are in the spool"),
            Some(Err(error)) => {
                format!("Not all of the {kept} steps kept for {readers} are in the spool: {error}")
            }
            _ => format!("The {kept} steps kept for {readers} are lost; call `close`, or set `spool`"),
        };
        Some(format!("after {} steps. {consequence}", self.steps.ended))
    }

    /// What `close` returns. Steps that are sealed into the spool do not count as undelivered.
    pub fn summary(&self) -> Result<Summary> {
        let outcome = self.run_end.outcome.clone();
        let outcome = outcome.ok_or_else(|| Error::Internal("the writer ended with no outcome".into()))?;
        let mut summary =
            Summary { steps: self.steps.ended, skipped: self.steps.skipped, spooled: 0, void: None };
        match (outcome, self.sealed()) {
            (Err(Error::Undelivered { .. }), Some(sealed)) if self.keep.run != 0 => {
                summary.spooled = sealed.clone()?
            }
            (outcome, _) => summary.void = outcome?,
        }
        Ok(summary)
    }

    /// Where each `keep_for` reader would resume.
    pub fn marks(&self) -> Marks {
        self.keep.kept.clone()
    }

    /// Whether the open step can still become whole, which it cannot once another rank has closed before it.
    fn can_be_whole(&self) -> bool {
        self.keep.until.is_none_or(|until| self.steps.ended < until)
    }

    /// Whether a reader must have the open step.
    fn is_needed(&self) -> bool {
        eviction::needed_from(&self.keep) < u64::MAX
    }

    /// Returns `None` if the block's step has to be skipped for lack of room.
    fn allocate(&mut self, name: &str, len: usize, is_needed: bool) -> Result<Option<EmptyBlock>> {
        if !self.make_room(cost(len), is_needed)? {
            return Ok(None);
        }
        self.memory.allocate(len).map(Some).ok_or_else(|| {
            Error::Invalid(format!(
                "the system has no {len} bytes for a copy of {name:?}; check its count, or lower `memory`"
            ))
        })
    }

    /// Gives up steps until `cost` fits. Returns false if the new step is the one to give up.
    fn make_room(&mut self, cost: usize, is_needed: bool) -> Result<bool> {
        while !self.memory.has_room(cost.saturating_add(self.room_to_load())) {
            if self.spooling.as_mut().is_some_and(|spooling| spooling.unload_for_new_step(&mut self.steps)) {
                continue;
            }
            match eviction::least_needed(&self.steps, &self.keep, is_needed) {
                Some(step) => self.evict(step..step + 1),
                None if is_needed => {
                    self.memory.is_full = true;
                    let has_run_ended = self.run_end.outcome.is_some();
                    let stuck = self.spooling.as_ref().and_then(|own| own.lasting_obstacle(has_run_ended));
                    return Err(stuck.unwrap_or(Error::Full { readers: self.settings.keep_for.clone() }));
                }
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    fn evict(&mut self, numbers: Range<u64>) {
        if self.steps.remove(numbers.clone()) {
            self.spooling.iter_mut().for_each(|spooling| spooling.on_evicted(numbers.clone()));
            self.reporting.has_news = true;
        }
    }
}

/// The calls of the background thread.
impl Store {
    /// Gives up the steps that the leader's new [`Keep`] no longer names, and allows the next report.
    pub fn apply(&mut self, keep: Arc<Keep>) {
        self.reporting.has_news |= keep.epoch != self.keep.epoch;
        self.reporting.is_turn = true;
        self.memory.is_full = false;
        self.keep = keep.clone();
        eviction::unneeded(&keep).for_each(|steps| self.evict(steps));
    }

    /// If anything may have changed and it is this rank's turn, returns its `Keep`, what it holds, and whether it needs
    /// the subscriptions. A rank that leaves does not wait for its turn.
    pub fn take_news(&mut self, rank: usize, is_leaving: bool) -> Option<(Arc<Keep>, Holdings, bool)> {
        let Reporting { has_news, is_turn, needs_subscriptions } = self.reporting;
        if !(has_news && (is_turn || is_leaving)) || self.run_end.outcome.is_some() {
            return None;
        }
        self.reporting.has_news = false;
        let Steps { ended, next_index, .. } = self.steps;
        let is_closed = self.run_end.closed_at.is_some();
        let holdings = Holdings {
            ended,
            next_index,
            intact: self.steps.intact(),
            furthest: (rank, ended),
            first_closed: is_closed.then_some((rank, ended)),
            first_unclosed: (!is_closed).then_some((rank, next_index)),
        };
        Some((self.keep.clone(), holdings, needs_subscriptions))
    }

    /// Notes that the rank has used its turn.
    pub fn on_reported(&mut self) {
        self.reporting.is_turn = false;
    }

    /// Returns a step's stamp, and its layout unless it was aborted. With `needs_blocks`, all its blocks must be in memory.
    pub fn head(&self, number: u64, needs_blocks: bool) -> Result<(Stamp, Option<Arc<Layout>>), Absence> {
        let step = self.steps.find(number)?;
        if needs_blocks && step.contents.blocks.iter().any(Option::is_none) {
            return Err(Absence::OnDisk);
        }
        Ok((step.stamp, step.layout.clone()))
    }

    /// Ends the run on this rank. Later steps are checked, but copied only for the spool.
    pub fn end_run(&mut self, outcome: Result<Option<String>>) {
        if self.run_end.outcome.is_some() {
            return;
        }
        let mut keep = Keep { floor: u64::MAX, run: self.keep.run, kept: self.marks(), ..Keep::default() };
        match &outcome {
            Err(error) if self.has_spool() && self.keep.run != 0 => {
                keep.kept_from = self.keep.kept_from;
                keep.until = match error {
                    // A rank that is behind the first to close still has steps to spool.
                    Error::Undelivered { .. } => None,
                    // A rank that is behind the lost one spools the steps that the lost one had ended.
                    _ => self.keep.until.max(Some(self.steps.ended)),
                };
            }
            _ => keep.until = Some(0),
        }
        self.run_end.outcome = Some(outcome);
        self.apply(Arc::new(keep));
        self.memory.empty_pool();
    }

    pub fn next_index(&self) -> u64 {
        self.steps.next_index
    }

    /// The number of steps that a `keep_for` reader has yet to release.
    pub fn kept_steps(&self) -> u64 {
        self.keep.kept_from.map_or(0, |from| self.steps.ended.saturating_sub(from))
    }

    /// The most bytes that a reduction may take.
    pub fn room_for_reductions(&self) -> usize {
        self.memory.limit() / 2
    }

    /// Returns the bytes of a block to copy from. With `None` for the step, it is a static block.
    pub fn block(&self, step: Option<u64>, slot: usize) -> Result<Arc<Buffer>, Absence> {
        self.steps.block(step, slot).map(|block| block.bytes.clone())
    }

    /// Returns this range of a block without a copy, if the block has at least `least_len` bytes and may be lent.
    pub fn lend(
        &self,
        step: Option<u64>,
        slot: usize,
        least_len: usize,
        range: Range<usize>,
    ) -> Option<Bytes> {
        let block = self.steps.block(step, slot).ok()?;
        if block.bytes.len() < least_len || self.has_spool() {
            return None;
        }
        lending::lend(block, range, &self.memory)
    }
}

/// The calls that concern the spool. Without a spool they do nothing.
impl Store {
    pub fn has_spool(&self) -> bool {
        self.spooling.is_some()
    }

    /// Whether it has steps for the spool, and still lacks the run's id to file them under.
    pub fn needs_run_id(&self) -> bool {
        self.has_spool() && self.keep.run == 0 && self.steps.ended > 0
    }

    /// Whether the spool will make room by itself.
    pub fn is_spooling(&self) -> bool {
        self.spooling.as_ref().is_some_and(|spooling| spooling.will_make_room(&self.steps))
    }

    /// Says what has to be in memory. Returns whether that may give the spool's thread something to do.
    pub fn set_needs(&mut self, needs: Vec<Need>) -> bool {
        let has_changed = self.spooling.as_mut().is_some_and(|spooling| spooling.set_needs(needs));
        self.memory.is_full &= !has_changed;
        has_changed
    }

    /// Returns the run's id, and the next thing for the spool's thread to do.
    pub fn spool_task(&mut self) -> Option<(u64, Task)> {
        let task = self.spooling.as_mut()?.next_task(
            &mut self.steps,
            &mut self.memory,
            &self.keep,
            &self.run_end,
        )?;
        Some((self.keep.run, task))
    }

    /// Takes note of what came of the spool's last task.
    pub fn spooled(&mut self, done: Done) {
        let Some(spooling) = &mut self.spooling else { return };
        self.memory.is_full = false;
        self.reporting.has_news |= !matches!(done, Done::Written(..));
        if let Some(unreadable) = spooling.on_done(done, &mut self.steps, &self.memory, &self.keep) {
            self.evict(unreadable..unreadable + 1);
        }
    }

    /// Notes that the spool's thread has ended, or could not be started.
    pub fn on_spool_thread_ended(&mut self) {
        self.spooling.iter_mut().for_each(|spooling| spooling.has_thread_ended = true);
    }

    pub fn has_spool_thread_ended(&self) -> bool {
        self.spooling.as_ref().is_none_or(|spooling| spooling.has_thread_ended)
    }

    fn sealed(&self) -> Option<&Result<u64>> {
        self.spooling.as_ref()?.sealed.as_ref()
    }

    fn room_to_load(&self) -> usize {
        self.spooling.as_ref().map_or(0, |spooling| spooling.room_to_load(&self.memory))
    }
}

/// The calls with which tests check the accounts.
impl Store {
    /// Counts the bytes that are really held, and returns them with the limit on them.
    pub fn audit(&self) -> (usize, usize) {
        (self.steps.block_lens().sum::<usize>() + self.memory.pooled(), self.memory.limit())
    }

    /// What counts against `memory` beyond the steps and static blocks that are held.
    /// It is 0 unless a step is open, lent or being read back.
    pub fn charged_elsewhere(&self) -> usize {
        let bookkeeping: usize = self.steps.range(..).map(|(_, step)| OVERHEAD + step.layout_bytes).sum();
        self.memory.charged() - bookkeeping - self.steps.block_lens().map(cost).sum::<usize>()
    }

    /// Whether a link still holds a part of some block.
    pub fn is_lending(&self) -> bool {
        self.memory.is_lending()
    }
}
