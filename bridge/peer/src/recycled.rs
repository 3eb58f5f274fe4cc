//! Buffers for chunks, which are used again. The allocator would clear each one, and hand its pages back to the kernel.

use std::cell::RefCell;

use bytes::Bytes;

/// Buffers smaller than this are not kept, since the allocator handles them well.
const LEAST: usize = 32 << 10;

/// The bytes of spare buffers that a thread keeps. They were all in use once, so they never raise the peak of memory.
const MOST_SPARE: usize = 8 << 20;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// A buffer that may hold old bytes at first. When it is dropped, its thread keeps it for the next one.
#[derive(Debug)]
pub struct Recycled {
    bytes: Vec<u8>,
    len: usize,
}

impl Recycled {
    /// A buffer of `len` bytes. It reuses the one that was dropped last, which is the likeliest to be in the cache.
    pub fn new(len: usize) -> Self {
        let spare = (len >= LEAST).then(|| SPARE.with_borrow_mut(Vec::pop)).flatten();
        Self { bytes: spare.filter(|bytes| bytes.len() >= len).unwrap_or_else(|| vec![0; len]), len }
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
        // This fails if the thread is ending, and the buffer is then simply freed.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if self.bytes.len() >= LEAST && spare.iter().map(Vec::len).sum::<usize>() < MOST_SPARE {
                spare.push(std::mem::take(&mut self.bytes));
            }
        });
    }
}
