//! Buffers for chunks, which are used again. The allocator would clear each one, and hand its pages back to the kernel.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

/// Buffers smaller than this are not kept, since the allocator handles them well.
const LEAST: usize = 32 << 10;

/// The bytes of spare buffers that a process keeps. They were all in use once, so they never raise the peak of memory.
const MOST_SPARE: usize = 16 << 20;

/// Nobody waits for this lock, so it is safe in a forked child.
type Spares = Mutex<Vec<Vec<u8>>>;

/// The threads that make buffers share one set of spares, which is freed when the last of them ends.
static SHARED: Mutex<Weak<Spares>> = Mutex::new(Weak::new());

thread_local! {
    static SPARES: Arc<Spares> = {
        let Ok(mut shared) = SHARED.try_lock() else { return Arc::default() };
        let spares = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&spares);
        spares
    };
}

/// A buffer that may hold old bytes at first. When it is dropped, it is kept for the next one.
#[derive(Debug)]
pub struct Recycled {
    bytes: Vec<u8>,
    len: usize,
    home: Weak<Spares>,
}

impl Recycled {
    /// A buffer of `len` bytes. It reuses the one that was dropped last, which is the likeliest to be in the cache.
    pub fn new(len: usize) -> Self {
        if len < LEAST {
            return Self { bytes: vec![0; len], len, home: Weak::new() };
        }
        SPARES.with(|spares| {
            let spare = spares.try_lock().ok().and_then(|mut spares| spares.pop());
            // A much larger one would take more memory than its user counts.
            let bytes =
                spare.filter(|bytes| (len..=2 * len).contains(&bytes.len())).unwrap_or_else(|| vec![0; len]);
            Self { bytes, len, home: Arc::downgrade(spares) }
        })
    }

    /// A buffer that holds these parts, end to end.
    pub fn concat(parts: &[impl AsRef<[u8]>]) -> Self {
        let mut joined = Self::new(parts.iter().map(|part| part.as_ref().len()).sum());
        let mut at = 0;
        for part in parts.iter().map(AsRef::as_ref) {
            joined.bytes[at..][..part.len()].copy_from_slice(part);
            at += part.len();
        }
        joined
    }
}

impl AsRef<[u8]> for Recycled {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl AsMut<[u8]> for Recycled {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }
}

impl From<Recycled> for Bytes {
    fn from(mut own: Recycled) -> Self {
        if own.len < LEAST { std::mem::take(&mut own.bytes).into() } else { Self::from_owner(own) }
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade()
            && let Ok(mut spares) = home.try_lock()
            && spares.iter().map(Vec::len).sum::<usize>() < MOST_SPARE
        {
            spares.push(std::mem::take(&mut self.bytes));
        }
    }
}
