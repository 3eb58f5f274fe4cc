//! The steps that one writer rank holds, within its memory. When there is no room it decides alone, by the
//! leader's last [`Keep`], so that the simulation never waits for a message.

mod accounting;
mod lending;
mod spool_tasks;
mod spooling;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rangemap::RangeSet;

use crate::Summary;
use crate::settings::WriterSettings;
use crate::spool::record::{Location, Marks};
use accounting::Account;
pub use accounting::{Charge, EmptyBlock, StoredBlock};
use slabwire_data::manifest::{Kind, Layout};
use slabwire_data::pool::{self, Buffer, Pool};
use slabwire_data::steering::SteerCommands;
use slabwire_data::subscription::Wanted;
use slabwire_data::{Error, Result};
use slabwire_job::Time;
use slabwire_wire::message::{Content, Keep, Pin, Report, Span, Stamp};
pub use spool_tasks::{Done, Task};
use spooling::Spooling;

/// Charged for each step and each block, for its bookkeeping. So even empty steps cannot pile up for ever.
const OVERHEAD: usize = 512;

#[derive(Debug)]
pub struct Store {
    settings: WriterSettings,
    steps: BTreeMap<u64, Held>,
    held: RangeSet<u64>,
    statics: Vec<Arc<StoredBlock>>,
    keep: Arc<Keep>,
    pool: Arc<Mutex<Pool>>,
    spooling: Option<Spooling>,

    /// Held steps, static blocks, lent blocks and the open step.
    used: Account,
    /// The part of that which chunks point into.
    lent: Account,
    /// The static blocks, also while they are being copied, and the charge for those that are stored.
    static_bytes: Account,
    static_charge: Charge,
    /// What the open step's blocks take, or would take if it were not being skipped.
    open_bytes: Account,
    largest_step: usize,
    /// The last attempt found the memory full, and nothing has been freed since.
    full: bool,

    ended: u64,
    next_index: u64,
    skipped: u64,
    reported: u64,
    reported_layout: Option<Arc<Layout>>,
    has_news: bool,
    /// Each [`Keep`] allows one report, so the leader sets the pace whatever the step rate.
    may_report: bool,

    /// `None` until the leader has told it.
    pub wanted: Option<Arc<Wanted>>,
    is_curious: bool,
    pub orders: SteerCommands,
    pub closed_at: Option<Time>,
    pub aborted_at: Option<Time>,
    /// Whether the abort is what ended the run. It is `None` if there is nothing, or nothing more, to say of one.
    abort_to_report: Option<bool>,
    /// How the run ended, which may be before this rank closes.
    pub outcome: Option<Result<Option<String>>>,
}

#[derive(Debug)]
pub struct Held {
    pub stamp: Stamp,
    /// `None` for an aborted step.
    pub layout: Option<Arc<Layout>>,
    /// About what the layout takes, if this step is the first to have it.
    pub layout_bytes: usize,
    pub contents: Contents,
    /// Once this is set, the blocks may be given up.
    pub on_disk: Option<Location>,
}

/// The memory of one step.
#[derive(Debug)]
pub struct Contents {
    /// Dense and row-major.
    pub blocks: Vec<Arc<StoredBlock>>,
    bookkeeping: Charge,
}

/// Room for one block.
#[derive(Debug)]
pub struct Reservation {
    /// `None` if its step is to be skipped.
    pub block: Option<EmptyBlock>,
    /// Counts towards the size of the open step, or of the static blocks.
    pub size: Charge,
}

/// Why a block is not in memory.
#[derive(Debug, PartialEq, Eq)]
pub enum Absence {
    OnDisk,
    Gone,
}

impl Store {
    pub fn new(settings: WriterSettings) -> Self {
        let first = settings.resumed.as_ref().map_or(0, |resumed| resumed.first);
        let keep = Keep { kept_from: (!settings.keep_for.is_empty()).then_some(first), ..Keep::default() };
        let static_bytes = Account::default();
        Self {
            spooling: keep.kept_from.filter(|_| settings.has_spool).map(|_| Spooling::default()),
            wanted: None,
            orders: SteerCommands::default(),
            is_curious: !settings.retains_all,
            has_news: !settings.retains_all,
            settings,
            steps: BTreeMap::new(),
            held: RangeSet::new(),
            statics: Vec::new(),
            keep: Arc::new(keep),
            pool: Arc::default(),
            used: Account::default(),
            lent: Account::default(),
            static_charge: static_bytes.charge(0),
            static_bytes,
            open_bytes: Account::default(),
            largest_step: 0,
            full: false,
            ended: first,
            next_index: 0,
            skipped: 0,
            reported: 0,
            reported_layout: None,
            may_report: false,
            closed_at: None,
            aborted_at: None,
            abort_to_report: None,
            outcome: None,
        }
    }

    /// Opens a step. There are no contents for one that is to be skipped.
    pub fn begin(&mut self) -> Result<Option<Contents>> {
        if let Some(Err(refusal @ (Error::Duplicate(_) | Error::Invalid(_)))) = &self.outcome {
            return Err(refusal.clone());
        }
        let has_room = self.can_be_whole() && self.make_room(OVERHEAD, self.is_needed())?;
        let contents =
            has_room.then(|| Contents { blocks: Vec::new(), bookkeeping: self.used.charge(OVERHEAD) });
        self.pool.lock().trim(self.limit().saturating_sub(self.used.total()));
        Ok(contents)
    }

    /// Makes room for a block of `len` bytes. It has no effect if it fails.
    pub fn reserve(&mut self, name: &str, len: usize, kind: Kind, is_skipped: bool) -> Result<Reservation> {
        let cost = cost(len);
        let needed = (self.static_bytes.total() + OVERHEAD + self.open_bytes.total()).saturating_add(cost);
        if self.settings.memory.is_set() && needed > self.limit() {
            let what = format!("with {name:?}, this rank's part of a step");
            return Err(Error::TooLarge { what, needed, limit: self.limit() });
        }
        let is_static = kind == Kind::Static;
        let size = if is_static { self.static_bytes.charge(cost) } else { self.open_bytes.charge(cost) };
        let largest_before = self.largest_step;
        if !is_static {
            self.largest_step = self.largest_step.max(OVERHEAD + self.open_bytes.total());
        }
        let is_wanted = is_static || (!is_skipped && self.can_be_whole());
        let has_room =
            if is_wanted { self.make_room(cost, is_static || self.is_needed()) } else { Ok(false) };
        let refused = || {
            Error::Invalid(format!(
                "the system has no {len} bytes for a copy of {name:?}; check its count, or lower `memory`"
            ))
        };
        let block = has_room
            .and_then(|has_room| has_room.then(|| self.allocate(len).ok_or_else(refused)).transpose());
        block.map(|block| Reservation { block, size }).inspect_err(|_| self.largest_step = largest_before)
    }

    /// `size` is from the block's reservation.
    pub fn add_static(&mut self, block: Arc<StoredBlock>, size: Charge) {
        self.statics.push(block);
        self.static_charge.absorb(size);
    }

    /// Ends the open step, which is `None` if it was skipped. Returns whether that can be reported now.
    pub fn end(&mut self, index: u64, step: Option<Held>) -> bool {
        match step {
            _ if !self.can_be_whole() => {}
            Some(mut step) => {
                if step.layout.is_none() {
                    step.contents.blocks.clear();
                }
                step.contents.bookkeeping.absorb(self.used.charge(step.layout_bytes));
                self.steps.insert(self.ended, step);
                self.held.insert(self.ended..self.ended + 1);
            }
            None => self.skipped += 1,
        }
        self.ended += 1;
        self.next_index = index + 1;
        self.has_news = true;
        self.may_report
    }

    /// Has the leader tell this rank of subscriptions from now on.
    pub fn inquire(&mut self) {
        self.is_curious = true;
    }

    pub fn retains_all(&self) -> bool {
        self.settings.retains_all
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn close(&mut self, now: Time) {
        (self.closed_at, self.has_news) = (Some(now), true);
    }

    /// For a rank that leaves: what it has not yet reported goes out of turn.
    pub fn last_report(&mut self, with_stamps: bool) -> Option<Report> {
        self.may_report = true;
        self.report(with_stamps)
    }

    /// Gives the run up, unless it has been closed to its end.
    pub fn abort(&mut self, now: Time) {
        let has_closed = self.closed_at.is_some() && self.outcome.is_some();
        if self.aborted_at.is_none() && !has_closed {
            self.aborted_at = Some(now);
            self.abort_to_report = Some(self.outcome.is_none());
            self.has_news = true;
        }
    }

    /// What an abort has given up, as the end of a sentence, once.
    /// Rank 0 speaks for the ranks that abort only after another has ended the run, but not for their spools.
    pub fn take_losses(&mut self, rank: usize) -> Option<String> {
        let sealed = self.spooling.as_ref().and_then(|spooling| spooling.sealed.as_ref());
        let has_spool_failed = matches!(sealed, Some(Err(_)));
        self.abort_to_report
            .take()
            .filter(|&has_ended_the_run| has_ended_the_run || rank == 0 || has_spool_failed)?;
        let readers = &self.settings.keep_for;
        let released = self.keep.kept.values().copied().min().unwrap_or_default();
        let kept = if readers.is_empty() { 0 } else { self.ended.saturating_sub(released) };
        let consequence = match sealed {
            _ if kept == 0 => {
                "The steps that readers had not taken are lost; call `close` to deliver them".into()
            }
            Some(Ok(spooled @ 1..)) => format!("The {spooled} steps kept for {readers:?} are in the spool"),
            Some(Err(error)) => {
                format!("Not all of the {kept} steps kept for {readers:?} are in the spool: {error}")
            }
            _ => format!("The {kept} steps kept for {readers:?} are lost; call `close`, or set `spool`"),
        };
        Some(format!("after {} steps. {consequence}", self.ended))
    }

    /// Whether it has steps for the spool, and still lacks the run's id to file them under.
    pub fn needs_run_id(&self) -> bool {
        self.has_spool() && self.keep.run == 0 && self.ended > 0
    }

    pub fn summary(&self) -> Result<Summary> {
        let outcome = self
            .outcome
            .clone()
            .unwrap_or_else(|| Err(Error::Internal("the writer ended with no outcome".into())));
        let (void, spooled) =
            match (outcome, self.spooling.as_ref().and_then(|spooling| spooling.sealed.clone())) {
                (Err(Error::Undelivered { .. }), Some(sealed)) if self.keep.run != 0 => (None, sealed?),
                (outcome, _) => (outcome?, 0),
            };
        Ok(Summary { steps: self.ended, skipped: self.skipped, spooled, void })
    }

    /// Where each `keep_for` reader would resume.
    pub fn marks(&self) -> Marks {
        self.keep.kept.clone()
    }

    pub fn has_spool(&self) -> bool {
        self.spooling.is_some()
    }

    pub fn next_index(&self) -> u64 {
        self.next_index
    }

    /// The steps that a `keep_for` reader has yet to release.
    pub fn kept_steps(&self) -> u64 {
        self.keep.kept_from.map_or(0, |from| self.ended.saturating_sub(from))
    }

    /// The bytes of a block of this step, or with `None` of a static block, to copy from.
    pub fn block(&self, step: Option<u64>, slot: usize) -> Result<Arc<Buffer>, Absence> {
        self.stored_block(step, slot).map(|block| block.bytes.clone())
    }

    pub fn apply(&mut self, keep: Arc<Keep>) {
        self.has_news |= keep.epoch != self.keep.epoch;
        (self.keep, self.may_report, self.full) = (keep, true, false);
        let past = self
            .steps
            .range(..self.keep.floor.min(self.needed_from()))
            .filter(|(step, _)| !self.keep.pins.contains_key(step));
        let unneeded: Vec<u64> = past
            .chain(self.steps.range(self.keep.until.unwrap_or(u64::MAX)..))
            .map(|(step, _)| *step)
            .collect();
        unneeded.into_iter().for_each(|step| self.evict(step));
    }

    /// Ends the run on this rank. Later steps are checked, but copied only for the spool.
    pub fn end_run(&mut self, outcome: Result<Option<String>>) {
        if self.outcome.is_none() {
            let (until, kept_from) = match &outcome {
                _ if !self.has_spool() || self.keep.run == 0 => (Some(0), None),
                // A rank that is behind the first to close still has steps to spool.
                Err(Error::Undelivered { .. }) => (None, self.keep.kept_from),
                // A rank that is behind the lost one spools the steps that the lost one had ended.
                Err(_) => (self.keep.until.max(Some(self.ended)), self.keep.kept_from),
                Ok(_) => (Some(0), None),
            };
            let (run, kept) = (self.keep.run, self.marks());
            self.outcome = Some(outcome);
            self.apply(Arc::new(Keep { floor: u64::MAX, until, kept_from, run, kept, ..Keep::default() }));
            self.pool.lock().trim(0);
        }
    }

    /// What has changed, if the leader is ready to hear it.
    pub fn report(&mut self, with_stamps: bool) -> Option<Report> {
        if !(self.has_news && self.may_report) || self.outcome.is_some() {
            return None;
        }
        (self.has_news, self.may_report) = (false, false);
        let (mut spans, mut stamps) = (Vec::<Span>::new(), Vec::new());
        for (&number, step) in self.steps.range(self.reported..) {
            let content = match (&step.layout, &self.reported_layout) {
                (None, _) => Content::Aborted,
                (Some(layout), Some(reported)) if Arc::ptr_eq(layout, reported) => Content::Unchanged,
                (Some(layout), _) => Content::Changed(self.reported_layout.insert(layout.clone()).clone()),
            };
            let continues = |span: &Span| {
                let same_content = match content {
                    Content::Aborted => matches!(span.content, Content::Aborted),
                    Content::Unchanged => !matches!(span.content, Content::Aborted),
                    Content::Changed(_) => false,
                };
                same_content
                    && span.steps.end == number
                    && span.first_index + (number - span.steps.start) == step.stamp.index
            };
            match spans.last_mut() {
                Some(span) if continues(span) => span.steps.end += 1,
                _ => spans.push(Span { steps: number..number + 1, first_index: step.stamp.index, content }),
            }
            stamps.extend(with_stamps.then_some((number, step.stamp)));
        }
        self.reported = self.ended;
        let (held, closed) = (self.held.iter().cloned().collect(), self.closed_at.is_some());
        Some(Report {
            epoch: self.keep.epoch,
            ended: self.ended,
            next_index: self.next_index,
            held,
            spans,
            stamps,
            closed,
            is_curious: self.is_curious,
        })
    }

    /// The bytes that are really held, counted anew, and the limit on them.
    pub fn audit(&self) -> (usize, usize) {
        let blocks = self.steps.values().flat_map(|step| &step.contents.blocks).chain(&self.statics);
        (blocks.map(|block| block.bytes.len()).sum::<usize>() + self.pool.lock().bytes(), self.limit())
    }

    /// What counts against `memory` beyond the steps and static blocks that are held, counted anew.
    /// It is 0 unless a step is open, lent or being read back.
    pub fn charged_elsewhere(&self) -> usize {
        let blocks = self.steps.values().flat_map(|step| &step.contents.blocks).chain(&self.statics);
        let bookkeeping: usize = self.steps.values().map(|step| OVERHEAD + step.layout_bytes).sum();
        let held = bookkeeping + blocks.map(|block| cost(block.bytes.len())).sum::<usize>();
        self.used.total() + self.open_bytes.total() - held
    }

    fn stored_block(&self, step: Option<u64>, slot: usize) -> Result<&Arc<StoredBlock>, Absence> {
        let blocks = match step.map(|step| self.steps.get(&step).ok_or(Absence::Gone)).transpose()? {
            Some(Held { contents, on_disk: Some(location), .. })
                if contents.blocks.len() < location.lens.len() =>
            {
                return Err(Absence::OnDisk);
            }
            Some(step) => &step.contents.blocks,
            None => &self.statics,
        };
        blocks.get(slot).ok_or(Absence::Gone)
    }

    /// A buffer that counts against `memory`, or `None` if the system refuses it.
    fn allocate(&self, len: usize) -> Option<EmptyBlock> {
        let charge = self.used.charge(cost(len));
        let buffer = self.pool.lock().take(len, self.limit().saturating_sub(self.used.total()))?;
        Some(EmptyBlock { buffer, charge, pool: Arc::downgrade(&self.pool) })
    }

    fn limit(&self) -> usize {
        let statics = if self.settings.memory.is_set() { 0 } else { self.static_bytes.total() };
        self.settings.memory.for_steps(self.largest_step).saturating_add(statics)
    }

    fn can_be_whole(&self) -> bool {
        self.keep.until.is_none_or(|until| self.ended < until)
    }

    fn needed_from(&self) -> u64 {
        self.keep.queued_from.unwrap_or(u64::MAX).min(self.keep.kept_from.unwrap_or(u64::MAX))
    }

    /// Whether a reader must have the open step.
    fn is_needed(&self) -> bool {
        self.needed_from() < u64::MAX
    }

    /// Gives up steps until `cost` fits. Returns false if the new step is the one to give up.
    fn make_room(&mut self, cost: usize, is_needed: bool) -> Result<bool> {
        while (self.used.total() + self.room_to_load()).saturating_add(cost) > self.limit() {
            if self.unload(true) {
                continue;
            }
            match self.cheapest(is_needed) {
                Some(step) => self.evict(step),
                None if is_needed => {
                    self.full = true;
                    return Err(self
                        .spool_dead_end()
                        .unwrap_or(Error::Full { readers: self.settings.keep_for.clone() }));
                }
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// The step whose loss does the least harm: a spare one, then one held for `latest` readers, then the
    /// oldest that an `all` reader waits for.
    fn cheapest(&self, for_needed: bool) -> Option<u64> {
        let mut pinned: Option<(Pin, u64)> = None;
        for (&step, _) in self.steps.range(..self.needed_from()) {
            let Some(&pin) = self.keep.pins.get(&step) else { return Some(step) };
            // Of queued steps the newest goes, since the least of it has been sent.
            if pinned
                .is_none_or(|(cheapest, _)| pin < cheapest || (pin, cheapest) == (Pin::Queued, Pin::Queued))
            {
                pinned = Some((pin, step));
            }
        }
        match pinned {
            Some((pin, step)) => (pin < Pin::Sending || for_needed).then_some(step),
            None => self.steps.range(..self.keep.kept_from.unwrap_or(u64::MAX)).next().map(|(step, _)| *step),
        }
    }

    fn evict(&mut self, number: u64) {
        if self.steps.remove(&number).is_some() {
            self.held.remove(number..number + 1);
            self.spooling.iter_mut().for_each(|spooling| _ = spooling.resident.remove(&number));
            self.has_news = true;
        }
    }
}

fn cost(len: usize) -> usize {
    pool::capacity(len) + OVERHEAD
}
