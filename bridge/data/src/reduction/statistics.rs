//! The count, extremes, mean and variance of some values.

use super::batches::Batch;
use crate::{ElementType, Field, RecordType, Result};

/// So many sums are kept side by side, which lets the compiler vectorise them without changing their order.
const LANES: usize = 8;

/// The record that [`Reduction::stats`](super::Reduction::stats) gives. With no values, the places are -1 and the rest NaN.
#[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Stats {
    pub count: i64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// The mean of the squares of the distances from the mean, as `numpy.var` gives it.
    pub variance: f64,
    /// The place of the first lowest value, counted over the elements of the selected array in row-major order.
    pub argmin: i64,
    pub argmax: i64,
}

impl Stats {
    pub(super) const NONE: Self = Self {
        count: 0,
        min: f64::NAN,
        max: f64::NAN,
        mean: f64::NAN,
        variance: f64::NAN,
        argmin: -1,
        argmax: -1,
    };

    #[doc(hidden)]
    pub fn element_type() -> Result<ElementType> {
        use ElementType::{F64, I64};
        record(&[
            ("count", I64),
            ("min", F64),
            ("max", F64),
            ("mean", F64),
            ("variance", F64),
            ("argmin", I64),
            ("argmax", I64),
        ])
    }

    #[inline(always)]
    pub(super) fn add(&mut self, batch: &Batch, kept: &mut Vec<f64>) {
        let mut values = batch.values;
        let mut found = sum_and_extremes(values);
        if found[0].is_nan() {
            kept.clear();
            kept.extend(values.iter().filter(|value| !value.is_nan()));
            values = kept;
            found = sum_and_extremes(values);
        }
        if values.is_empty() {
            return;
        }
        let [sum, min, max] = found;
        let count = values.len() as f64;
        // The second pass is over values that are still in the cache. It also corrects the rounding in the first mean.
        let rough = if min == max { min } else { sum / count };
        let [shift, squares] = deviations(values, rough).map(|sum| sum / count);
        let mean = if shift.is_finite() { rough + shift } else { rough };
        let place = |wanted: f64, best: f64, best_place: i64, is_better: bool| {
            let mut lowest = if wanted == best { best_place } else { i64::MAX };
            if is_better || wanted == best {
                batch.for_each_run(|run, first| {
                    let within = (first < lowest as usize)
                        .then(|| batch.values[run].iter().position(|value| *value == wanted));
                    lowest = within.flatten().map_or(lowest, |within| lowest.min((first + within) as i64));
                });
            }
            lowest
        };
        let argmin = place(min, self.min, self.argmin, self.count == 0 || min < self.min);
        let argmax = place(max, self.max, self.argmax, self.count == 0 || max > self.max);
        let variance = squares - shift * shift;
        self.merge(Self {
            count: count as i64,
            min,
            max,
            mean,
            variance: if variance < 0.0 { 0.0 } else { variance },
            argmin,
            argmax,
        });
    }

    /// Joins the means and the variances by Chan's formula, which stays accurate beside a large mean.
    pub(super) fn merge(&mut self, other: Self) {
        if self.count == 0 || other.count == 0 {
            return *self = if self.count == 0 { other } else { *self };
        }
        let count = self.count.saturating_add(other.count);
        let share = other.count as f64 / count as f64;
        let gap = other.mean - self.mean;
        self.variance =
            (1.0 - share) * self.variance + share * other.variance + gap * gap * share * (1.0 - share);
        self.mean = if gap.is_finite() {
            self.mean + gap * share
        } else {
            (1.0 - share) * self.mean + share * other.mean
        };
        self.count = count;
        if (other.min, other.argmin) < (self.min, self.argmin) {
            self.min = other.min;
            self.argmin = other.argmin;
        }
        if (-other.max, other.argmax) < (-self.max, self.argmax) {
            self.max = other.max;
            self.argmax = other.argmax;
        }
    }
}

/// A record whose fields have 8 bytes each.
pub(super) fn record(fields: &[(&str, ElementType)]) -> Result<ElementType> {
    let field = |(place, (name, element)): (usize, &(&str, ElementType))| Field {
        name: (*name).to_owned(),
        element: element.clone(),
        shape: Vec::new(),
        offset: 8 * place,
    };
    RecordType::new(8 * fields.len(), fields.iter().enumerate().map(field)).map(ElementType::Record)
}

#[inline(always)]
fn sum_and_extremes(values: &[f64]) -> [f64; 3] {
    let mut sums = [0.0; LANES];
    let mut lows = [f64::INFINITY; LANES];
    let mut highs = [f64::NEG_INFINITY; LANES];
    for_each_lane(values, |lane, value| {
        sums[lane] += value;
        lows[lane] = if lows[lane] < value { lows[lane] } else { value };
        highs[lane] = if highs[lane] > value { highs[lane] } else { value };
    });
    [
        sums.iter().sum(),
        lows.into_iter().fold(f64::INFINITY, f64::min),
        highs.into_iter().fold(f64::NEG_INFINITY, f64::max),
    ]
}

/// The sum of the distances from `mean`, and that of their squares.
#[inline(always)]
fn deviations(values: &[f64], mean: f64) -> [f64; 2] {
    let mut sums = [0.0; LANES];
    let mut squares = [0.0; LANES];
    for_each_lane(values, |lane, value| {
        sums[lane] += value - mean;
        squares[lane] += (value - mean) * (value - mean);
    });
    [sums.iter().sum(), squares.iter().sum()]
}

#[inline(always)]
pub(super) fn for_each_lane(values: &[f64], mut visit: impl FnMut(usize, f64)) {
    let (whole, rest) = values.as_chunks::<LANES>();
    for values in whole {
        (0..LANES).for_each(|lane| visit(lane, values[lane]));
    }
    rest.iter().for_each(|value| visit(0, *value));
}
