//! Memory for a user's data, which the system may refuse.
//!
//! Rust aborts when an ordinary allocation fails, and bookkeeping and chunk buffers are too many to check one by one.
//! So data is refused a little early, while there is still room for those.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};

use bytes::Bytes;
use memmap2::MmapMut;

use crate::{Error, Result};

/// The memory that data must leave free. It holds a dozen chunks of the largest size, and the bookkeeping between two probes.
const HEADROOM: usize = 16 << 20;

/// A probe costs two system calls, which is little beside the first touch of this many bytes.
const PROBE_EVERY: usize = 1 << 20;

/// Each allocation counts as this much more, so that a great many tiny ones lead to a probe too.
const OVERHEAD: usize = 64;

/// A queue or a table of up to this many bytes counts as bookkeeping, and grows into the headroom.
const SMALL_TABLE: usize = 64 << 10;

thread_local! {
    /// The bytes that this thread has been granted since its last probe.
    static UNPROBED: Cell<usize> = const { Cell::new(0) };
}

/// What memory is wanted for, which the error names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A block of a variable, or a selection from one.
    Array,
    /// Records, or values that are copied out of them.
    Records,
    /// A message from rank to rank, or the request for one.
    Message,
    /// A collective's values.
    Collective,
    /// The nodes of a linked structure, its packets or its tables.
    Structure,
    /// The tables for freeing a linked structure. They may use most of the headroom, since that gives memory back.
    Freeing,
}

/// Checks that `len` more bytes would leave the headroom free. Call it before allocating them by other means.
#[inline]
pub fn admit(len: usize, purpose: Purpose) -> Result<()> {
    let unprobed = UNPROBED.get().saturating_add(len).saturating_add(OVERHEAD);
    if unprobed < PROBE_EVERY {
        UNPROBED.set(unprobed);
        return Ok(());
    }
    probe(len, purpose)
}

/// Makes room for `more` items. Like [`Vec::reserve`], it at least doubles a list that has to grow.
#[inline(always)]
pub fn reserve<T>(list: &mut Vec<T>, more: usize, purpose: Purpose) -> Result<()> {
    if list.capacity() - list.len() >= more { Ok(()) } else { grow(list, more, purpose) }
}

/// Returns an empty list with room for `count` items.
pub fn with_capacity<T>(count: usize, purpose: Purpose) -> Result<Vec<T>> {
    let mut list = Vec::new();
    reserve(&mut list, count, purpose)?;
    Ok(list)
}

/// Returns a list of `count` zeroes.
pub fn zeroed<T: Copy + Default>(count: usize, purpose: Purpose) -> Result<Vec<T>> {
    let mut list = with_capacity(count, purpose)?;
    list.resize(count, T::default());
    Ok(list)
}

pub fn copy(bytes: &[u8], purpose: Purpose) -> Result<Vec<u8>> {
    concat(&[bytes], purpose)
}

/// Joins the parts end to end.
pub fn concat(parts: &[impl AsRef<[u8]>], purpose: Purpose) -> Result<Vec<u8>> {
    let len = parts.iter().map(|part| part.as_ref().len()).fold(0, usize::saturating_add);
    let mut joined = with_capacity(len, purpose)?;
    parts.iter().for_each(|part| joined.extend_from_slice(part.as_ref()));
    Ok(joined)
}

/// Copies the bytes only if they are borrowed.
pub fn into_owned(bytes: Cow<[u8]>, purpose: Purpose) -> Result<Vec<u8>> {
    match bytes {
        Cow::Borrowed(bytes) => copy(bytes, purpose),
        Cow::Owned(bytes) => Ok(bytes),
    }
}

/// Copies the bytes only if they are shared.
pub fn into_vec(bytes: Bytes, purpose: Purpose) -> Result<Vec<u8>> {
    if bytes.is_unique() { Ok(bytes.into()) } else { copy(&bytes, purpose) }
}

/// Makes room for `more` items in a queue.
#[inline]
pub fn reserve_in_queue<T>(queue: &mut VecDeque<T>, more: usize, purpose: Purpose) -> Result<()> {
    if queue.capacity() - queue.len() >= more {
        return Ok(());
    }
    let len = admit_table::<T>(queue.len() + more.max(queue.len()), purpose)?;
    queue.try_reserve(more).map_err(|_| refused(len, purpose))
}

/// Makes room for one more entry in a map.
#[inline]
pub fn reserve_entry<K: Eq + Hash, V>(
    map: &mut HashMap<K, V, impl BuildHasher>,
    purpose: Purpose,
) -> Result<()> {
    if map.len() < map.capacity() {
        return Ok(());
    }
    let len = admit_table::<(K, V)>(2 * map.len(), purpose)?;
    map.try_reserve(1).map_err(|_| refused(len, purpose))
}

/// Returns the error for `len` bytes that cannot be had.
#[cold]
pub fn refused(len: usize, purpose: Purpose) -> Error {
    let (what, remedy) = match purpose {
        Purpose::Array => ("an array", "take less at once"),
        Purpose::Records => ("a copy of records", "take fewer at once"),
        Purpose::Message => ("a message", "send less at once"),
        Purpose::Collective => ("a collective", "give it fewer values at once"),
        Purpose::Structure => ("a linked structure", "send it in parts"),
        Purpose::Freeing => ("the walk that frees a linked structure", "free something else first"),
    };
    Error::Invalid(format!(
        "the system has no {len} bytes for {what}; {remedy}, or give the process more memory (see `ulimit -v`)"
    ))
}

fn grow<T>(list: &mut Vec<T>, more: usize, purpose: Purpose) -> Result<()> {
    let count = list.len().saturating_add(more).max(list.capacity().saturating_mul(2));
    let len = (count - list.capacity()).saturating_mul(size_of::<T>());
    admit(len, purpose)?;
    list.try_reserve_exact(count - list.len()).map_err(|_| refused(len, purpose))
}

/// Returns the bytes that `count` entries take.
fn admit_table<T>(count: usize, purpose: Purpose) -> Result<usize> {
    let len = count.saturating_mul(size_of::<T>());
    if len > SMALL_TABLE {
        admit(len, purpose)?;
    }
    Ok(len)
}

/// Asks the system for `len` bytes and the headroom, and gives them back untouched. After a refusal, the thread's next
/// allocation probes again.
#[cold]
fn probe(len: usize, purpose: Purpose) -> Result<()> {
    let headroom = if purpose == Purpose::Freeing { HEADROOM / 8 } else { HEADROOM };
    let wanted = len.saturating_add(headroom);
    let is_free = MmapMut::map_anon(wanted).is_ok() || allocator_has(wanted);
    UNPROBED.set(if is_free { 0 } else { PROBE_EVERY });
    if is_free { Ok(()) } else { Err(refused(len, purpose)) }
}

/// What the program has freed may have stayed with the allocator, where a mapping cannot get at it.
fn allocator_has(len: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let has_it = trial.try_reserve_exact(len).is_ok();
    // The compiler would remove an allocation that nothing looks at, and take it to succeed.
    std::hint::black_box(&mut trial);
    has_it
}
