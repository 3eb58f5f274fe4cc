//! Buffers for array bytes. They are reused because the first touch of fresh memory costs many times the copy.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::allocation::{self, Purpose};

/// From this size on a buffer is mapped by itself, so that it can have huge pages and truly goes when freed.
const MIN_MAPPED: usize = 1 << 20;

/// The allocator reuses smaller buffers than this well by itself. In a pool they would take more than they count for.
const MIN_POOLED: usize = 4 << 10;

/// Bytes that are aligned for every element type. What they hold at first is unspecified.
#[derive(Debug, Default)]
pub struct Buffer {
    memory: Memory,
    len: usize,
}

#[derive(Debug)]
enum Memory {
    Heap(Vec<u128>),
    Mapped(MmapMut),
}

/// Spare buffers, by capacity.
#[derive(Debug, Default)]
pub struct Pool {
    spare: BTreeMap<usize, Vec<Buffer>>,
    bytes: usize,
}

/// Returns the memory behind a buffer of `len` bytes. Rounding up by at most a sixteenth lets blocks of nearly the
/// same size share buffers.
pub fn capacity(len: usize) -> usize {
    len.next_multiple_of((len.next_power_of_two() / 32).max(16))
}

impl Pool {
    /// Returns a buffer of `len` bytes, or `None` if the system has no memory for it. Afterwards the spare buffers take
    /// at most `room` bytes.
    pub fn take(&mut self, len: usize, room: usize) -> Option<Buffer> {
        let capacity = capacity(len);
        let reused = self.pop(capacity);
        self.trim(room);
        let memory = match reused {
            Some(buffer) => buffer.memory,
            None => Memory::fresh(capacity).or_else(|| {
                // Spare buffers of other sizes may be all that stands in the way.
                self.trim(0);
                Memory::fresh(capacity)
            })?,
        };
        Some(Buffer { memory, len })
    }

    pub fn give(&mut self, buffer: Buffer) {
        if buffer.len >= MIN_POOLED {
            self.bytes += capacity(buffer.len);
            self.spare.entry(capacity(buffer.len)).or_default().push(buffer);
        }
    }

    /// Frees spare buffers until they take at most `room`.
    pub fn trim(&mut self, room: usize) {
        while self.bytes > room
            && let Some(&smallest) = self.spare.keys().next()
        {
            self.pop(smallest);
        }
    }

    /// Returns the bytes that the spare buffers take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes the buffer that was given last, which is the likeliest to be in the cache.
    fn pop(&mut self, capacity: usize) -> Option<Buffer> {
        let buffers = self.spare.get_mut(&capacity)?;
        let buffer = buffers.pop();
        if buffers.is_empty() {
            self.spare.remove(&capacity);
        }
        self.bytes -= capacity;
        buffer
    }
}

impl Memory {
    fn fresh(capacity: usize) -> Option<Self> {
        if capacity < MIN_MAPPED {
            return allocation::zeroed(capacity / 16, Purpose::Array).ok().map(Self::Heap);
        }
        allocation::admit(capacity, Purpose::Array).ok()?;
        let map = MmapMut::map_anon(capacity).ok()?;
        // This is only advice, and some kernels refuse it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Some(Self::Mapped(map))
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Heap(words) => &bytemuck::cast_slice(words)[..self.len],
            Memory::Mapped(map) => &map[..self.len],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Heap(words) => &mut bytemuck::cast_slice_mut(words)[..self.len],
            Memory::Mapped(map) => &mut map[..self.len],
        }
    }
}
