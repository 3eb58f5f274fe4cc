//! A rank's share of the `memory` setting: what is in use, what still fits, and the pool that buffers come from.

use std::sync::Arc;

use parking_lot::Mutex;
use slabwire_data::pool::{self, Pool};
use slabwire_data::{Error, Result};
use slabwire_job::MemoryCap;

use super::accounting::{Account, Charge, EmptyBlock};

/// Each step and each block is charged this much for its bookkeeping, so even empty steps cannot pile up for ever.
pub(super) const OVERHEAD: usize = 512;

#[derive(Debug)]
pub(super) struct Memory {
    cap: MemoryCap,
    pool: Arc<Mutex<Pool>>,
    /// This counts held steps, static blocks, lent blocks and the open step.
    used: Account,
    /// This counts the part of `used` that chunks point into.
    lent: Account,
    /// This counts the static blocks, also while they are being copied.
    static_bytes: Account,
    /// The part of `static_bytes` that is stored for good.
    static_charge: Charge,
    /// What the open step's blocks take, or would take if it were not being skipped.
    open_bytes: Account,
    pub largest_step: usize,
    /// The last attempt found the memory full, and nothing has been freed since.
    pub is_full: bool,
}

/// What a block of `len` bytes is charged.
pub(super) fn cost(len: usize) -> usize {
    pool::capacity(len) + OVERHEAD
}

impl Memory {
    pub fn new(cap: MemoryCap) -> Self {
        let static_bytes = Account::default();
        Self {
            cap,
            pool: Arc::default(),
            used: Account::default(),
            lent: Account::default(),
            static_charge: static_bytes.charge(0),
            static_bytes,
            open_bytes: Account::default(),
            largest_step: 0,
            is_full: false,
        }
    }

    /// The most that may be in use. If `memory` is not set, it grows with the steps and the static blocks.
    pub fn limit(&self) -> usize {
        let statics = if self.cap.is_set() { 0 } else { self.static_bytes.total() };
        self.cap.for_steps(self.largest_step).saturating_add(statics)
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.used.total().saturating_add(bytes) <= self.limit()
    }

    /// Whether `bytes` would fit if only the static blocks and three of the largest steps were held.
    pub fn fits_beside_three_steps(&self, bytes: usize) -> bool {
        bytes + self.static_bytes.total() + 3 * self.largest_step <= self.limit()
    }

    /// Fails if the open step could never fit with one more block of `len` bytes.
    pub fn check_step_size(&self, name: &str, len: usize) -> Result<()> {
        let needed =
            (self.static_bytes.total() + OVERHEAD + self.open_bytes.total()).saturating_add(cost(len));
        if self.cap.is_set() && needed > self.limit() {
            let what = format!("with {name:?}, this rank's part of a step");
            return Err(Error::TooLarge { what, needed, limit: self.limit() });
        }
        Ok(())
    }

    /// Counts a block towards the size of the static blocks or of the open step, whether or not it will be stored.
    pub fn count_block(&mut self, len: usize, is_static: bool) -> Charge {
        if is_static {
            return self.static_bytes.charge(cost(len));
        }
        let size = self.open_bytes.charge(cost(len));
        self.largest_step = self.largest_step.max(OVERHEAD + self.open_bytes.total());
        size
    }

    /// Keeps what [`count_block`](Self::count_block) returned for a static block until the run ends.
    pub fn keep_static(&mut self, size: Charge) {
        self.static_charge.absorb(size);
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.used.charge(bytes)
    }

    /// Returns a buffer that counts as used, or `None` if the system refuses it.
    pub fn allocate(&self, len: usize) -> Option<EmptyBlock> {
        let charge = self.charge(cost(len));
        let buffer = self.pool.lock().take(len, self.free())?;
        Some(EmptyBlock { buffer, charge, pool: Arc::downgrade(&self.pool) })
    }

    /// Counts a block of `len` bytes as lent, unless that would leave too little for new steps.
    pub fn charge_loan(&self, len: usize) -> Option<Charge> {
        self.fits_beside_three_steps(self.lent.total() + cost(len)).then(|| self.lent.charge(cost(len)))
    }

    pub fn is_lending(&self) -> bool {
        self.lent.total() > 0
    }

    /// Frees the pooled buffers that do not fit beside what is in use.
    pub fn trim_pool(&self) {
        self.pool.lock().trim(self.free());
    }

    pub fn empty_pool(&self) {
        self.pool.lock().trim(0);
    }

    pub fn pooled(&self) -> usize {
        self.pool.lock().bytes()
    }

    /// The sum of what is in use and of the open step's size.
    pub fn charged(&self) -> usize {
        self.used.total() + self.open_bytes.total()
    }

    fn free(&self) -> usize {
        self.limit().saturating_sub(self.used.total())
    }
}
