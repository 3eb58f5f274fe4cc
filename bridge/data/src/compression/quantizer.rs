//! Rounds the difference between a value and its prediction to a whole number of steps.

use super::float::{Float, ROUNDING_BIAS, grid};

/// This code stands for a value that is sent as it is.
pub const EXACT: i32 = i32::MIN;

/// No value is more steps from its prediction, so that sums of eight codes still fit.
const REACH: f64 = (1 << 26) as f64;

#[derive(Debug, Clone, Copy)]
pub struct Quantizer {
    tolerance: f64,
    step: f64,
    steps_per_unit: f64,
}

impl Quantizer {
    pub fn new(tolerance: f64) -> Self {
        Self { tolerance, step: grid(tolerance), steps_per_unit: 1.0 / grid(tolerance) }
    }

    /// Returns a value's code, and what the reader will compute from it. The error is checked on that, which is what
    /// guarantees the tolerance. NaN gets the code [`EXACT`].
    ///
    /// It avoids casts and branches, which would keep the compiler from vectorising it.
    #[inline(always)]
    pub fn round<T: Float>(&self, value: T, prediction: f64) -> (i32, T) {
        let steps = (value.into() - prediction) * self.steps_per_unit;
        let sum = steps + ROUNDING_BIAS;
        let seen = T::nearest(prediction + (sum - ROUNDING_BIAS) * self.step);
        let fits = (steps.abs() < REACH) & ((seen.into() - value.into()).abs() < self.tolerance);
        (if fits { sum.to_bits() as i32 } else { EXACT }, seen)
    }

    #[inline(always)]
    pub fn restore<T: Float>(&self, code: i32, prediction: f64) -> T {
        T::nearest(prediction + f64::from(code) * self.step)
    }
}

/// It looks at every code, so that the compiler can vectorise it.
#[inline(always)]
pub fn has_exact(codes: &[i32]) -> bool {
    codes.iter().fold(false, |has_exact, code| has_exact | (*code == EXACT))
}
