//! The first release's codec, which also serves records and bytes. A chunk's body is a Zstandard frame.
//!
//! The frame holds words with their first bytes together, then their second, and so on, since neighbours differ least
//! in the high ones. For a lossy chunk the words are the differences between values that are rounded to a grid. A value
//! that the grid cannot hold within the tolerance, such as NaN, follows the words as it is.

use super::float::{Float, ROUNDING_BIAS, grid};
use super::{Bound, ROUNDED, SHUFFLED};

/// This word stands for a value that follows as it is. No difference has all bits set.
const ESCAPE: i32 = -1;

/// The grid reaches this many points from zero, so that every difference fits a word.
const GRID_REACH: f64 = (1 << 29) as f64;

/// What [`point`] returns for a value that the grid cannot hold.
const OFF_THE_GRID: i32 = i32::MIN;

/// Zstandard's level. Higher ones gain little here, and are too slow for a fast link.
const LEVEL: i32 = 1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shuffling {
    /// The bytes in a word. Chunks hold whole words.
    pub width: usize,
    /// The largest error that is allowed, if the words are floating-point numbers and may be rounded.
    pub tolerance: Option<f64>,
}

impl Shuffling {
    pub(super) fn is_sound(&self) -> bool {
        let is_float = |tolerance| Bound::Absolute(tolerance).is_sound() && self.width >= 4;
        [1, 2, 4, 8].contains(&self.width) && self.tolerance.is_none_or(is_float)
    }

    /// Returns the chunk's form and body.
    pub(super) fn encode(&self, raw: &[u8]) -> Option<(u8, Vec<u8>)> {
        let rounded = self.tolerance.and_then(|tolerance| match self.width {
            4 => round::<f32>(raw, tolerance),
            _ => round::<f64>(raw, tolerance),
        });
        let (form, words) =
            rounded.map_or_else(|| (SHUFFLED, shuffle(raw, self.width)), |words| (ROUNDED, words));
        Some((form, zstd::bulk::compress(&words, LEVEL).ok()?))
    }

    pub(super) fn decode(&self, form: u8, body: &[u8], len: usize) -> Option<Vec<u8>> {
        let words = zstd::bulk::decompress(body, 2 * len).ok()?;
        match (form, self.width) {
            (SHUFFLED, width) => (words.len() == len).then(|| unshuffle(&words, width)),
            (ROUNDED, 4) => restore::<f32>(&words, len / 4, self.tolerance?),
            (ROUNDED, _) => restore::<f64>(&words, len / 8, self.tolerance?),
            _ => None,
        }
    }
}

/// Returns the nearest point of the grid. The error is checked on the value that the reader will compute from that
/// point, which is what guarantees the tolerance.
///
/// It avoids casts and branches, which would keep the compiler from vectorising it.
#[inline(always)]
fn point<T: Float>(value: f64, tolerance: f64) -> i32 {
    let scaled = value * (1.0 / grid(tolerance));
    let sum = scaled + ROUNDING_BIAS;
    let seen: f64 = T::nearest((sum - ROUNDING_BIAS) * grid(tolerance)).into();
    let fits = (scaled.abs() < GRID_REACH) & ((seen - value).abs() < tolerance);
    if fits { sum.to_bits() as i32 } else { OFF_THE_GRID }
}

/// Returns the words of a lossy chunk, or `None` if no value fits the grid.
fn round<T: Float>(raw: &[u8], tolerance: f64) -> Option<Vec<u8>> {
    let values = raw.chunks_exact(size_of::<T>());
    let mut last = 0;
    let mut escaped = Vec::new();
    let mut words = Vec::from_iter(
        values.clone().map(|bytes| point::<T>(bytemuck::pod_read_unaligned::<T>(bytes).into(), tolerance)),
    );
    for (word, bytes) in words.iter_mut().zip(values) {
        *word = if *word == OFF_THE_GRID {
            escaped.extend_from_slice(bytes);
            ESCAPE
        } else {
            let difference = *word - std::mem::replace(&mut last, *word);
            (difference << 1) ^ (difference >> 31)
        };
    }
    let mut words = shuffle(bytemuck::cast_slice(&words), 4);
    let has_gained = escaped.len() < raw.len();
    words.append(&mut escaped);
    has_gained.then_some(words)
}

fn restore<T: Float>(words: &[u8], count: usize, tolerance: f64) -> Option<Vec<u8>> {
    let (words, escaped) = words.split_at_checked(4 * count)?;
    let mut raw = vec![0; count * size_of::<T>()];
    let mut escaped = escaped.chunks_exact(size_of::<T>());
    let mut last = 0i32;
    for (value, word) in raw.chunks_exact_mut(size_of::<T>()).zip(unshuffle(words, 4).as_chunks().0) {
        match i32::from_le_bytes(*word) {
            ESCAPE => value.copy_from_slice(escaped.next()?),
            word => {
                last = last.wrapping_add((word as u32 >> 1) as i32 ^ -(word & 1));
                value.copy_from_slice(bytemuck::bytes_of(&T::nearest(f64::from(last) * grid(tolerance))));
            }
        }
    }
    Some(raw)
}

pub(super) fn shuffle(words: &[u8], width: usize) -> Vec<u8> {
    match width {
        2 => to_planes::<2>(words.as_chunks().0),
        4 => to_planes::<4>(words.as_chunks().0),
        8 => to_planes::<8>(words.as_chunks().0),
        _ => words.to_vec(),
    }
}

/// Picks each byte with a shift, which the compiler vectorises. It does not vectorise an index.
fn to_planes<const WIDTH: usize>(words: &[[u8; WIDTH]]) -> Vec<u8> {
    let mut planes = Vec::with_capacity(WIDTH * words.len());
    for place in 0..WIDTH {
        planes.extend(words.iter().map(|word| {
            let mut part = [0; 4];
            let len = WIDTH.min(4);
            part[..len].copy_from_slice(&word[place & 4..][..len]);
            (u32::from_le_bytes(part) >> (8 * (place & 3))) as u8
        }));
    }
    planes
}

pub(super) fn unshuffle(planes: &[u8], width: usize) -> Vec<u8> {
    let mut words = vec![0; planes.len()];
    for (place, plane) in planes.chunks_exact((planes.len() / width).max(1)).enumerate() {
        words.chunks_exact_mut(width).zip(plane).for_each(|(word, byte)| word[place] = *byte);
    }
    words
}
