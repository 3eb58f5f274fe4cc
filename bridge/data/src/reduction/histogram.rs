//! Counts values into bins whose edges are, to the last bit, those that `numpy.histogram` has.

pub(super) struct Histogram {
    edges: Vec<f64>,
    is_log: bool,
    pub counts: Vec<i64>,
}

/// The ends of a logarithmic scale for values in this range, if it can have one. One that would reach 0 spans six powers of ten.
pub fn log_range((low, high): (f64, f64)) -> Option<(f64, f64)> {
    (high > 0.0 && low < high)
        .then(|| (if low > 0.0 { low } else { 10f64.powf(high.log10().ceil() - 6.0) }, high))
}

impl Histogram {
    /// NumPy has the edges for `f32` values as `f32`. It also computes them so, if it has found the range itself.
    pub fn new(bins: usize, (low, high): (f64, f64), is_log: bool, is_single: bool, is_found: bool) -> Self {
        let rounded = |value: f64, is_single: bool| if is_single { f64::from(value as f32) } else { value };
        let exact = |value: f64| rounded(value, is_single && is_found);
        let (low, high) = if low == high { (exact(low - 0.5), exact(high + 0.5)) } else { (low, high) };
        let step = exact(exact(high - low) / bins as f64);
        let edge = |bin: usize| match bin {
            0 => low,
            _ if bin == bins => high,
            _ if is_log => low * (high / low).powf(bin as f64 / bins as f64),
            _ if step.is_finite() => exact(bin as f64 * step) + low,
            _ => (bins - bin) as f64 / bins as f64 * low + bin as f64 / bins as f64 * high,
        };
        Self {
            edges: (0..=bins).map(|bin| rounded(edge(bin), is_single)).collect(),
            is_log,
            counts: vec![0; bins],
        }
    }

    pub fn add(&mut self, values: &[f64]) {
        let Self { edges, is_log, counts } = self;
        let last = counts.len() - 1;
        let (low, high) = (edges[0], edges[last + 1]);
        let search = |value: f64| edges[1..=last].partition_point(|edge| *edge <= value);
        if *is_log {
            return values
                .iter()
                .filter(|value| **value <= high)
                .for_each(|value| counts[search(*value)] += 1);
        }
        let bins_per_unit = counts.len() as f64 / (high - low);
        for &value in values.iter().filter(|value| (low..=high).contains(*value)) {
            let guess = (((value - low) * bins_per_unit) as u32 as usize).min(last);
            counts[if edges[guess] <= value && value < edges[guess + 1] { guess } else { search(value) }] +=
                1;
        }
    }
}
