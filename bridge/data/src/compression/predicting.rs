//! The codec between peers that know version 2 of the wire. It keeps numbers exactly with `pco`, or rounds floating-point
//! ones after predicting each from its neighbours on all axes.

use std::borrow::Cow;

use pco::ChunkConfig;
use pco::data_types::Number;
use pco::standalone::{simple_compress, simple_decompress_into};

use super::entropy::{self, Packed};
use super::float::Float;
use super::quantizer::{EXACT, has_exact};
use super::shuffling::{shuffle, unshuffle};
use super::{Bound, LOSSLESS, PREDICTED, interpolation, lorenzo};
use crate::numbers::each;
use crate::vectorised::vectorised;

/// Below so many bits a value, Lorenzo's codes are mostly the noise of its own rounding, and interpolation does better.
const SMOOTH: f64 = 2.4;

/// Where Lorenzo's codes are longer than so many bits, the bound is tight enough for cubics to follow a smooth field better.
const TIGHT: f64 = 6.0;

/// Values that span more than so many tolerances are rounded from their median, and not from the middle of their range.
const MAX_SPAN: f64 = 1e6;

/// A last axis of at most this length is taken for the components of a vector, and each is predicted by itself.
const MAX_LANES: usize = 4;

pub(super) const MAX_MARKS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Predicting {
    /// The bytes in a number, which are 2, 4 or 8.
    pub width: usize,
    pub is_float: bool,
    pub is_complex: bool,
    pub bound: Option<Bound>,
    /// The values that mark missing data. They arrive exactly, and no other value arrives as one of them.
    pub marks: [Option<f64>; MAX_MARKS],
    /// The most array bytes that the reader takes in one chunk.
    pub max_raw: usize,
}

/// What the writer knows of the numbers in a chunk.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hints {
    /// The last three sides of the box that they are from. Wrong ones only cost ratio.
    pub sides: [usize; 3],
    /// The lowest and the highest of some other values of the same field.
    pub range: Option<(f64, f64)>,
}

/// How the numbers of a chunk are laid out: in planes of rows, with the lanes of each cell side by side.
#[derive(Debug, Clone, Copy)]
struct Shape {
    rows: usize,
    row: usize,
    lanes: usize,
}

impl Predicting {
    pub(super) fn is_sound(&self) -> bool {
        [2, 4, 8].contains(&self.width)
            && (self.width >= 4 || !self.is_float)
            && self.bound.is_none_or(|bound| self.is_float && bound.is_sound())
    }

    /// Returns the longest length up to `most` that holds whole planes, or else whole rows, or else whole numbers.
    pub fn aligned(&self, most: usize, hints: &Hints) -> usize {
        let Shape { rows, row, lanes } = self.shape(hints);
        let units = [rows.saturating_mul(row), row, 1].map(|cells| cells.saturating_mul(lanes * self.width));
        units
            .into_iter()
            .find(|unit| *unit <= most)
            .map_or(most - most % self.width, |unit| most - most % unit)
    }

    /// Returns the range of some of a field's values. It lies within the field's, so a relative bound can go by it.
    pub fn range_of(&self, raw: &[u8]) -> Option<(f64, f64)> {
        match self.width {
            4 => self.range::<f32>(&numbers(raw)),
            _ => self.range::<f64>(&numbers(raw)),
        }
    }

    /// Returns the chunk's form and body.
    pub(super) fn encode(&self, raw: &[u8], hints: &Hints) -> Option<(u8, Vec<u8>)> {
        let rounded = self.bound.and_then(|bound| match self.width {
            4 => self.round::<f32>(&numbers(raw), bound, hints),
            _ => self.round::<f64>(&numbers(raw), bound, hints),
        });
        rounded.map(|body| (PREDICTED, body)).or_else(|| {
            let body = match (self.width, self.is_float) {
                (2, _) => keep::<i16>(raw),
                (4, false) => keep::<i32>(raw),
                (4, true) => keep::<f32>(raw),
                (_, false) => keep::<i64>(raw),
                (_, true) => keep::<f64>(raw),
            };
            Some((LOSSLESS, body?))
        })
    }

    pub(super) fn decode(&self, form: u8, body: &[u8], len: usize) -> Option<Vec<u8>> {
        match (form, self.width, self.is_float) {
            (LOSSLESS, 2, _) => unpack::<i16>(body, len),
            (LOSSLESS, 4, false) => unpack::<i32>(body, len),
            (LOSSLESS, 4, true) => unpack::<f32>(body, len),
            (LOSSLESS, _, false) => unpack::<i64>(body, len),
            (LOSSLESS, _, true) => unpack::<f64>(body, len),
            (PREDICTED, 4, true) => restore::<f32>(body, len / 4),
            (PREDICTED, 8, true) => restore::<f64>(body, len / 8),
            _ => None,
        }
    }

    fn shape(&self, hints: &Hints) -> Shape {
        let parts = 1 + usize::from(self.is_complex);
        match hints.sides.map(|side| side.max(1)) {
            [rows, row, lanes] if row > 1 && lanes <= MAX_LANES => Shape { rows, row, lanes: lanes * parts },
            [_, rows, row] => Shape { rows, row, lanes: parts },
        }
    }

    /// The range of the values that are finite and are no marks.
    #[inline(always)]
    fn range<T: Float>(&self, values: &[T]) -> Option<(f64, f64)> {
        let marks = self.marks.map(|mark| T::nearest(mark.unwrap_or(f64::NAN)));
        let [least, most] = [-T::MAX, T::MAX].map(T::nearest);
        let mut lows = [most; 16];
        let mut highs = [least; 16];
        let (whole, rest) = values.as_chunks::<16>();
        let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(T::nearest(f64::NAN)));
        for rows in [whole, &[last]] {
            for values in rows {
                for lane in 0..16 {
                    let value = values[lane];
                    let counts = (value != marks[0])
                        & (value != marks[1])
                        & (value != marks[2])
                        & (value >= least)
                        & (value <= most);
                    let value = if counts { value } else { T::nearest(f64::NAN) };
                    lows[lane] = if value < lows[lane] { value } else { lows[lane] };
                    highs[lane] = if value > highs[lane] { value } else { highs[lane] };
                }
            }
        }
        let low = lows.into_iter().map(Into::into).fold(f64::MAX, f64::min);
        let high = highs.into_iter().map(Into::into).fold(f64::MIN, f64::max);
        (low <= high).then_some((low, high))
    }

    /// Returns `None` if rounding gains nothing.
    fn round<T: Float>(&self, values: &[T], bound: Bound, hints: &Hints) -> Option<Vec<u8>> {
        let (low, high) = vectorised(
            #[inline(always)]
            || self.range(values),
        )?;
        let (lowest, highest) = hints
            .range
            .map_or((low, high), |(other_low, other_high)| (low.min(other_low), high.max(other_high)));
        let tolerance = Some(bound.tolerance(lowest, highest)).filter(|tolerance| tolerance.is_normal())?;
        // An outlier, such as a fill value that nobody has declared, must not take all other values out of reach of the middle.
        let is_wide = high - low > MAX_SPAN * tolerance;
        let middle = is_wide.then(|| median(values)).flatten().unwrap_or(low.midpoint(high));
        let shape = self.shape(hints).fitted(values.len());
        let mut body = [tolerance, middle].map(f64::to_le_bytes).concat();
        body.extend([shape.rows, shape.row, shape.lanes].map(|side| (side as u32).to_le_bytes()).concat());
        for lane in 0..shape.lanes {
            let own = shape.lane(values, lane);
            let mut hidden = Cow::Borrowed(&*own);
            for mark in self.marks.iter().flatten().map(|mark| T::nearest(*mark).into()) {
                let hide = |value: &mut T| {
                    *value = if ((*value).into() - mark).abs() <= tolerance {
                        T::nearest(f64::NAN)
                    } else {
                        *value
                    }
                };
                hidden.to_mut().iter_mut().for_each(hide);
            }
            let sides = shape.sides(values.len());
            let is_smooth = is_smooth(&hidden, sides, tolerance, middle);
            let (codes, places) = vectorised(
                #[inline(always)]
                || match is_smooth {
                    true => interpolation::encode(&hidden, sides, tolerance, middle),
                    false => with_places_of_exact(lorenzo::encode(&hidden, sides, tolerance, middle)),
                },
            );
            let exact = Vec::from_iter(places.into_iter().map(|place| own[place]));
            if exact.len() == own.len() && shape.lanes == 1 {
                return None;
            }
            let Packed { tables, tokens, bits } =
                entropy::encode(&codes, if is_smooth { interpolation::sides_of_codes(sides) } else { sides });
            let exact =
                zstd::bulk::compress(&shuffle(bytemuck::cast_slice(&exact), size_of::<T>()), 1).ok()?;
            body.push(is_smooth.into());
            for part in [zstd::bulk::compress(&tables, 1).ok()?, tokens, bits, exact] {
                body.extend((part.len() as u32).to_le_bytes());
                body.extend(part);
            }
        }
        Some(body)
    }
}

fn restore<T: Float>(body: &[u8], count: usize) -> Option<Vec<u8>> {
    let (head, mut body) = body.split_at_checked(28)?;
    let [tolerance, middle] = bytemuck::pod_read_unaligned::<[f64; 2]>(&head[..16]);
    let [rows, row, lanes] = bytemuck::pod_read_unaligned::<[u32; 3]>(&head[16..]).map(|side| side as usize);
    let shape = Shape { rows, row, lanes };
    let fitted = shape.fitted(count);
    if count == 0
        || !(1..=2 * MAX_LANES).contains(&lanes)
        || (fitted.rows, fitted.row, fitted.lanes) != (rows, row, lanes)
    {
        return None;
    }
    let sides = shape.sides(count);

    let mut raw = Vec::new();
    for lane in 0..lanes {
        let is_smooth = *body.split_off_first()? != 0;
        let mut part = || {
            let len = u32::from_le_bytes(body.split_off(..4)?.try_into().ok()?);
            body.split_off(..len as usize)
        };
        let tables = zstd::bulk::decompress(part()?, 1 << 13).ok()?;
        let packed = Packed { tables: &tables[..], tokens: part()?, bits: part()? };
        let neighbours = if is_smooth { interpolation::sides_of_codes(sides) } else { sides };
        let codes = entropy::decode(&packed, sides.iter().product(), neighbours)?;
        let (mut values, places) = vectorised(
            #[inline(always)]
            || match is_smooth {
                true => {
                    let (values, places) = interpolation::decode::<T>(&codes, sides, tolerance, middle);
                    drop(codes);
                    (bytemuck::cast_slice(&values).to_vec(), places)
                }
                false => {
                    let (codes, places) = with_places_of_exact(codes);
                    (lorenzo::decode::<T>(codes, sides, tolerance, middle), places)
                }
            },
        );
        let size = size_of::<T>();
        let len = places.len() * size;
        let exact = zstd::bulk::decompress(part()?, len).ok().filter(|exact| exact.len() == len)?;
        for (place, value) in places.into_iter().zip(unshuffle(&exact, size).chunks(size)) {
            values[place * size..][..size].copy_from_slice(value);
        }
        if lanes == 1 {
            values.truncate(count * size);
            return Some(values);
        }
        raw.resize(count * size, 0);
        let targets = raw.chunks_exact_mut(size).skip(lane).step_by(lanes);
        targets.zip(values.chunks_exact(size)).for_each(|(target, value)| target.copy_from_slice(value));
    }
    Some(raw)
}

impl Shape {
    /// Shrinks it so that `count` numbers fill at least one plane.
    fn fitted(self, count: usize) -> Self {
        let lanes = self.lanes.clamp(1, count.max(1));
        let cells = count.div_ceil(lanes).max(1);
        let row = self.row.clamp(1, cells);
        Self { rows: self.rows.clamp(1, cells.div_ceil(row)), row, lanes }
    }

    fn sides(self, count: usize) -> [usize; 3] {
        [count.div_ceil(self.rows * self.row * self.lanes), self.rows, self.row]
    }

    /// Returns one lane's numbers. The last plane is filled up with those of the plane or the row before it.
    fn lane<T: Copy>(self, values: &[T], lane: usize) -> Cow<'_, [T]> {
        let [planes, rows, row] = self.sides(values.len());
        let mut own = match self.lanes {
            1 => Cow::Borrowed(values),
            lanes => Cow::Owned(values[lane..].iter().step_by(lanes).copied().collect()),
        };
        for place in own.len()..planes * rows * row {
            let back = [rows * row, row, 1].into_iter().find(|back| *back <= place).unwrap_or(1);
            let repeated = own[place - back];
            own.to_mut().push(repeated);
        }
        own
    }
}

/// Goes by a few hundred of the values. Each counts once, since a fill value may be most of them.
fn median<T: Float>(values: &[T]) -> Option<f64> {
    let sample = values.iter().step_by((values.len() / 256) | 1).map(|value| (*value).into());
    let mut sample = Vec::from_iter(sample.filter(|value: &f64| value.is_finite()));
    sample.sort_by(f64::total_cmp);
    sample.dedup();
    sample.get(sample.len() / 2).copied()
}

/// Whether interpolation suits the values better than Lorenzo's predictor. It goes by about a twelfth of them, from the middle.
fn is_smooth<T: Float>(values: &[T], mut sides: [usize; 3], tolerance: f64, middle: f64) -> bool {
    let axis = sides.iter().position(|side| *side > 1).unwrap_or(2);
    let layer = values.len() / sides[axis];
    let layers = sides[axis].min(sides[axis] / 12 + 2);
    let sample = &values[(sides[axis] - layers) / 2 * layer..][..layers * layer];
    sides[axis] = layers;
    let codes = vectorised(
        #[inline(always)]
        || lorenzo::encode(sample, sides, tolerance, middle),
    );
    // The first layer has none before it to be predicted from.
    let codes = &codes[layer * usize::from(layers > 1)..];
    let length = mean_length(codes);
    if length <= TIGHT {
        return entropy::estimate(codes) < SMOOTH;
    }
    let (rival, _) = vectorised(
        #[inline(always)]
        || interpolation::encode(sample, sides, tolerance, middle),
    );
    mean_length(&rival) < length
}

/// Returns about how many binary digits the codes have. Those of exact values are left out.
fn mean_length(codes: &[i32]) -> f64 {
    let sample = codes.iter().step_by(13).filter(|code| **code != EXACT);
    let digits: u32 = sample.clone().map(|code| u32::BITS - code.unsigned_abs().leading_zeros()).sum();
    f64::from(digits) / sample.count().max(1) as f64
}

#[inline(always)]
fn with_places_of_exact(codes: Vec<i32>) -> (Vec<i32>, Vec<usize>) {
    let searched = if has_exact(&codes) { codes.len() } else { 0 };
    let places = (0..searched).filter(|place| codes[*place] == EXACT).collect();
    (codes, places)
}

fn numbers<T: bytemuck::Pod>(raw: &[u8]) -> Cow<'_, [T]> {
    bytemuck::try_cast_slice(raw).map_or_else(|_| each(raw).collect(), Cow::Borrowed)
}

fn keep<T: Number + bytemuck::Pod>(raw: &[u8]) -> Option<Vec<u8>> {
    simple_compress::<T>(&numbers(raw), &ChunkConfig::default()).ok()
}

fn unpack<T: Number + bytemuck::Pod>(body: &[u8], len: usize) -> Option<Vec<u8>> {
    let mut values = vec![T::zeroed(); len / size_of::<T>()];
    let progress = simple_decompress_into(body, &mut values).ok()?;
    (progress.n_processed == values.len()).then(|| bytemuck::cast_slice(&values).to_vec())
}
