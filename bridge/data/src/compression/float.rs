//! The two types whose values may be rounded.

use std::ops::{Add, Mul, Sub};

pub trait Float:
    bytemuck::Pod + Into<f64> + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const MAX: f64;

    fn nearest(value: f64) -> Self;
}

impl Float for f32 {
    const MAX: f64 = f32::MAX as f64;

    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const MAX: f64 = f64::MAX;

    fn nearest(value: f64) -> Self {
        value
    }
}

/// Adding this to an `f64` rounds it: the sum has no bits left for a fraction, and holds the integer in its low bits.
pub const ROUNDING_BIAS: f64 = (3u64 << 51) as f64;

/// The distance between the points to which values are rounded. It is a little under twice the tolerance, so that a
/// value halfway between two points is still within it.
pub fn grid(tolerance: f64) -> f64 {
    1.999 * tolerance
}
