//! Copies into a large array with stores that bypass the cache. An ordinary store first reads the line that it overwrites,
//! and pushes the simulation's own data out. Without that, a step is put or received in about 0.6 of the time.

use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

/// A smaller array may well be in the cache when it is next used.
const MIN_TARGET: usize = 4 << 20;

/// In a shorter run, too many lines are only partly written.
const MIN_RUN: usize = 1 << 10;

/// Fewer bytes do not repay the wait for the stores to end.
const MIN_BYTES: usize = 32 << 10;

#[repr(C, align(64))]
struct CacheLine([__m128i; 4]);

/// Whether so many runs of this length, into a buffer of `target` bytes, are copied faster by [`copy`].
pub(super) fn pays(run: usize, runs: usize, target: usize) -> bool {
    target >= MIN_TARGET && run >= MIN_RUN && run.saturating_mul(runs) >= MIN_BYTES
}

/// Copies `run` bytes from each place in `source` to its place in `target`.
#[allow(unsafe_code)]
pub(super) fn copy(
    source: &[u8],
    target: &mut [u8],
    run: usize,
    places: impl Iterator<Item = (usize, usize)>,
) {
    for (from, to) in places {
        // SAFETY: Any bytes are a valid cache line.
        let (head, lines, tail) = unsafe { target[to..][..run].align_to_mut::<CacheLine>() };
        let (first, rest) = source[from..][..run].split_at(head.len());
        let (middle, last) = rest.split_at(size_of_val(lines));
        head.copy_from_slice(first);
        tail.copy_from_slice(last);
        for (line, bytes) in lines.iter_mut().zip(middle.as_chunks::<64>().0) {
            for (word, bytes) in line.0.iter_mut().zip(bytes.as_chunks::<16>().0) {
                // SAFETY: Both are references to 16 bytes, and the target is aligned. Every x86-64 has SSE2.
                unsafe { _mm_stream_si128(word, _mm_loadu_si128(bytes.as_ptr().cast())) };
            }
        }
    }
    // SAFETY: Every x86-64 has SSE. The fence orders these stores before any later use of the target.
    unsafe { _mm_sfence() };
}

#[cfg(test)]
mod tests {
    use crate::Pattern;

    #[test]
    fn rows_at_any_alignment_arrive_and_their_neighbours_are_left_alone() {
        let packed = Vec::from_iter((0..40 * 1100).map(|place| (place % 251) as u8 + 1));
        for (run, shift) in (1024..1100).zip(0..) {
            assert!(super::pays(run, 40, super::MIN_TARGET));
            let mut array = vec![0; super::MIN_TARGET];
            let mut expected = array.clone();
            for (row, bytes) in packed.chunks(run).take(40).enumerate() {
                expected[shift + (39 - row) * 1101..][..run].copy_from_slice(bytes);
            }
            let rows = Pattern::view(&[40, run], &[-1101, 1], shift + 39 * 1101, 1, array.len()).unwrap();
            rows.scatter(&mut array, 0, &packed[..40 * run]);
            assert!(array == expected, "with rows of {run} bytes");
        }
    }
}
