//! Compressed chunks. Each stands alone: a form, the length of its array bytes (u32), and a Zstandard frame.
//!
//! The frame holds words with their first bytes together, then their second, and so on, since neighbours differ least
//! in the high ones. For a lossy chunk the words are the differences between values that are rounded to a grid. A value
//! that the grid cannot hold within the tolerance, such as NaN, follows the words as it is.

use slabwire_peer::MAX_CHUNK;

use crate::levels::LEVEL_OF;
use crate::{ElementType, Variable};

/// The most array bytes in one compressed chunk. It leaves room for a chunk that compression makes larger.
pub const MAX_RAW: usize = MAX_CHUNK / 2;

// The forms of a chunk, which its first byte gives.
const STORED: u8 = 0;
const SHUFFLED: u8 = 1;
const ROUNDED: u8 = 2;

/// This word stands for a value that follows as it is. No difference has all bits set.
const ESCAPE: i32 = -1;

/// The grid reaches this many points from zero, so that every difference fits a word.
const GRID_REACH: f64 = (1 << 29) as f64;

/// What [`point`] returns for a value that the grid cannot hold.
const OFF_THE_GRID: i32 = i32::MIN;

/// Adding this to an `f64` rounds it: the sum has no bits left for a fraction, and holds the integer in its low bits.
const ROUNDING_BIAS: f64 = (3u64 << 51) as f64;

/// The share of a complex number's tolerance that each of its two parts gets. It is a little under the root of a half.
const TOLERANCE_PER_PART: f64 = 0.7;

/// Zstandard's level. Higher ones gain little here, and are too slow for a fast link.
const LEVEL: i32 = 1;

/// The setting `compression`. An entry with a name is for that variable, and one without is for all others.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Compression(Vec<(Option<String>, Choice)>);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Choice {
    None,
    Lossless,
    Within(f64),
}

/// How the chunks that answer one fetch are compressed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Codec {
    /// The bytes in a word. Chunks hold whole words.
    pub width: usize,
    /// The largest error that is allowed, if the words are floating-point numbers and may be rounded.
    pub tolerance: Option<f64>,
}

trait Float: bytemuck::Pod + Into<f64> {
    fn nearest(value: f64) -> Self;
}

impl Compression {
    pub fn parse<'a>(entries: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let entry = |entry: &str| {
            let (name, choice) = entry
                .rsplit_once('=')
                .map_or((None, entry), |(name, choice)| (Some(name.trim().to_owned()), choice));
            let choice = match (&*choice.trim().to_lowercase(), choice.trim().parse()) {
                ("none", _) => Choice::None,
                ("lossless", _) | (_, Ok(0.0)) => Choice::Lossless,
                (_, Ok(tolerance)) if is_tolerance(tolerance) => Choice::Within(tolerance),
                _ => return Err("write \"none\", \"lossless\" or the largest error, as in \"1e-3\" or \"lossless, u=1e-3\"".into()),
            };
            Ok((name, choice))
        };
        entries.map(entry).collect::<Result<_, _>>().map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(name, _)| name.as_deref())
    }

    /// Returns how to compress a variable, if at all. A static one, such as the coordinates of a grid, loses nothing
    /// unless an entry names it.
    pub fn codec(&self, variable: &Variable) -> Option<Codec> {
        let tolerance = self.tolerance(variable)?;
        Some(match variable.element_type() {
            ElementType::F32 => Codec { width: 4, tolerance },
            ElementType::F64 => Codec { width: 8, tolerance },
            element @ (ElementType::Complex32 | ElementType::Complex64) => Codec {
                width: element.size() / 2,
                tolerance: tolerance.map(|whole| whole * TOLERANCE_PER_PART),
            },
            element => Codec { width: 1 << element.size().trailing_zeros().min(3), tolerance: None },
        })
    }

    /// The largest error that an element of this variable may arrive with, if it may have any.
    pub fn error_bound(&self, variable: &Variable) -> Option<f64> {
        self.codec(variable)?.tolerance.and(self.tolerance(variable)?)
    }

    /// The outer `None` is for no compression, and the inner one for a lossless one.
    fn tolerance(&self, variable: &Variable) -> Option<Option<f64>> {
        let find =
            |wanted| self.0.iter().rfind(|(name, _)| name.as_deref() == wanted).map(|(_, choice)| *choice);
        // An entry for an adaptive grid is for all its levels.
        let grid = variable.attributes.get(LEVEL_OF).and_then(|grid| find(Some(grid.text()?)));
        Some(match (find(Some(variable.name())).or(grid), find(None)) {
            (Some(Choice::None), _) | (None, None | Some(Choice::None)) => return None,
            (Some(Choice::Within(tolerance)), _) => Some(tolerance),
            (None, Some(Choice::Within(tolerance))) if !variable.is_static() => Some(tolerance),
            _ => None,
        })
    }
}

impl Codec {
    /// Whether it is a valid codec for this many bytes. A codec from a peer must pass before it is used.
    pub fn fits(&self, bytes: usize) -> bool {
        let is_float = |tolerance| is_tolerance(tolerance) && self.width >= 4;
        [1, 2, 4, 8].contains(&self.width)
            && bytes.is_multiple_of(self.width)
            && self.tolerance.is_none_or(is_float)
    }

    pub fn encode(&self, raw: &[u8]) -> Vec<u8> {
        let rounded = self.tolerance.and_then(|tolerance| match self.width {
            4 => round::<f32>(raw, tolerance),
            _ => round::<f64>(raw, tolerance),
        });
        let (form, words) =
            rounded.map_or_else(|| (SHUFFLED, shuffle(raw, self.width)), |words| (ROUNDED, words));
        let frame = zstd::bulk::compress(&words, LEVEL).ok().filter(|frame| frame.len() < raw.len());
        let (form, body) = frame.as_deref().map_or((STORED, raw), |frame| (form, frame));
        [&[form][..], &(raw.len() as u32).to_le_bytes(), body].concat()
    }

    /// Returns `None` for bytes that `encode` did not make.
    pub fn decode(&self, chunk: &[u8]) -> Option<Vec<u8>> {
        let (&[form, len @ ..], body) = chunk.split_first_chunk::<5>()?;
        let len = Some(u32::from_le_bytes(len) as usize).filter(|&len| len <= MAX_RAW && self.fits(len))?;
        let words = || zstd::bulk::decompress(body, 2 * len).ok();
        let raw = match (form, self.width) {
            (STORED, _) => body.to_vec(),
            (SHUFFLED, width) => unshuffle(&words().filter(|words| words.len() == len)?, width),
            (ROUNDED, 4) => restore::<f32>(&words()?, len / 4, self.tolerance?)?,
            (ROUNDED, _) => restore::<f64>(&words()?, len / 8, self.tolerance?)?,
            _ => return None,
        };
        (raw.len() == len).then_some(raw)
    }
}

fn is_tolerance(tolerance: f64) -> bool {
    tolerance > 0.0 && tolerance.is_finite()
}

/// The grid's spacing. It is a little under twice the tolerance, so that a value halfway between two points is still within it.
fn grid(tolerance: f64) -> f64 {
    1.999 * tolerance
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

fn shuffle(words: &[u8], width: usize) -> Vec<u8> {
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

fn unshuffle(planes: &[u8], width: usize) -> Vec<u8> {
    let mut words = vec![0; planes.len()];
    for (place, plane) in planes.chunks_exact((planes.len() / width).max(1)).enumerate() {
        words.chunks_exact_mut(width).zip(plane).for_each(|(word, byte)| word[place] = *byte);
    }
    words
}

impl Float for f32 {
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    fn nearest(value: f64) -> Self {
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bits_come_back_within_any_tolerance() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let tolerance = [1e-320, 1e-9, 1e-3, 0.5, 1e30, f64::MAX][rng.usize(..6)];
            let values = Vec::from_iter((0..rng.usize(..300)).map(|place| match rng.u8(..12) {
                0 => f64::from_bits(rng.u64(..)),
                1 => {
                    [f64::NAN, f64::INFINITY, -f64::INFINITY, f64::MAX, f32::MAX.into(), -0.0][rng.usize(..6)]
                }
                2 => tolerance * 0.9995 * f64::from(rng.i32(..) >> rng.u32(..32)),
                _ => (place as f64 / 20.0).sin(),
            }));
            check(&values, tolerance);
            check(&Vec::from_iter(values.iter().map(|&value| value as f32)), tolerance);
        }
    }

    fn check<T: Float>(values: &[T], tolerance: f64) {
        let raw = bytemuck::cast_slice(values);
        let width = size_of::<T>();
        let lossless = Codec { width, tolerance: None };
        let lossy = Codec { width, tolerance: Some(tolerance) };
        assert_eq!(lossless.decode(&lossless.encode(raw)).unwrap(), raw);
        let back = lossy.decode(&lossy.encode(raw)).unwrap();
        for (sent, back) in raw.chunks(width).zip(back.chunks(width)) {
            let [a, b]: [f64; 2] = [sent, back].map(|bytes| bytemuck::pod_read_unaligned::<T>(bytes).into());
            assert!(sent == back || (a - b).abs() <= tolerance, "{a} came back as {b}, for {tolerance}");
        }
    }

    #[test]
    fn a_chunk_keeps_its_meaning() {
        let values = [0.0, 1.0, f64::INFINITY, -1.0, -1.0, -1.0, -1.0, -1.0];
        let codec = Codec { width: 8, tolerance: Some(0.25) };
        let chunk = codec.encode(bytemuck::cast_slice(&values));
        let words = hex::encode(zstd::bulk::decompress(&chunk[5..], 99).unwrap());
        assert_eq!(chunk[..5], [ROUNDED, 64, 0, 0, 0]);
        assert_eq!(words, format!("0004ff0700000000{}000000000000f07f", "0000ff0000000000".repeat(3)));
        assert_eq!(codec.decode(&chunk).unwrap()[8..16], 0.9995f64.to_le_bytes());
    }
}
