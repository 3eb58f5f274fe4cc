//! Counts memory by ownership. Whatever takes a share of `memory` holds a [`Charge`], and dropping it gives the share
//! back. So no code path can forget to return it.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use slabwire_data::pool::{Buffer, Pool};

/// The sum of the charges that are alive.
#[derive(Debug, Clone, Default)]
pub(super) struct Account(Arc<AtomicUsize>);

/// Bytes that count in an [`Account`] until this is dropped.
#[derive(Debug)]
pub struct Charge {
    account: Account,
    bytes: usize,
}

/// A buffer that counts against `memory`, and is being filled.
#[derive(Debug)]
pub struct EmptyBlock {
    pub(super) buffer: Buffer,
    pub(super) charge: Charge,
    pub(super) pool: Weak<Mutex<Pool>>,
}

/// A block's bytes. When it is dropped they stop counting, and the buffer goes back to its pool.
#[derive(Debug)]
pub struct StoredBlock {
    /// Whoever copies from the block clones only this, and not the charge. So a step that is given up makes room at
    /// once, and its buffer is freed a moment later, when the copy is done.
    pub(super) bytes: Arc<Buffer>,
    /// What the block is charged as lent memory, while chunks point into it.
    pub(super) loan: Mutex<Weak<Charge>>,
    _charge: Charge,
    pool: Weak<Mutex<Pool>>,
}

impl Account {
    pub fn total(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Relaxed);
        Charge { account: self.clone(), bytes }
    }
}

impl Charge {
    /// Takes over another charge of the same account.
    pub fn absorb(&mut self, mut other: Self) {
        debug_assert!(Arc::ptr_eq(&self.account.0, &other.account.0));
        self.bytes += std::mem::take(&mut other.bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.0.fetch_sub(self.bytes, Relaxed);
    }
}

impl EmptyBlock {
    pub fn filled(self) -> Arc<StoredBlock> {
        let Self { buffer, charge, pool } = self;
        Arc::new(StoredBlock { bytes: Arc::new(buffer), loan: Mutex::default(), _charge: charge, pool })
    }
}

impl Deref for EmptyBlock {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer
    }
}

impl DerefMut for EmptyBlock {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }
}

impl Drop for StoredBlock {
    fn drop(&mut self) {
        // Never waiting for the lock keeps this safe in a forked child.
        if let Some(buffer) = Arc::get_mut(&mut self.bytes)
            && let Some(pool) = self.pool.upgrade()
            && let Some(mut pool) = pool.try_lock()
        {
            pool.give(std::mem::take(buffer));
        }
    }
}
