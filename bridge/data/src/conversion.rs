//! Copies elements from one layout of their fields to another. It knows only offsets: `element.rs` matches the fields.

use std::borrow::Cow;

use crate::Result;
use crate::allocation::{self, Purpose};

/// Copies elements field by field.
#[derive(Debug, Clone)]
pub struct Conversion {
    /// The bytes in one element of the source, and in one of the target.
    pub(crate) sizes: (usize, usize),
    /// The stretches to copy, each with its offset in the source, its offset in the target, and its length.
    pub(crate) runs: Vec<(usize, usize, usize)>,
}

impl Conversion {
    /// Converts as many whole elements as both slices have. Bytes outside the fields stay as they are.
    #[inline]
    pub fn apply(&self, from: &[u8], to: &mut [u8]) {
        if self.is_plain() {
            let len = from.len().min(to.len());
            return to[..len].copy_from_slice(&from[..len]);
        }
        for (from, to) in from.chunks_exact(self.sizes.0.max(1)).zip(to.chunks_exact_mut(self.sizes.1.max(1)))
        {
            for &(source, target, len) in &self.runs {
                to[target..][..len].copy_from_slice(&from[source..][..len]);
            }
        }
    }

    /// Returns the converted elements. It copies nothing if the layouts are the same.
    pub fn convert<'a>(&self, from: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if self.is_plain() {
            return Ok(from.into());
        }
        let len = (from.len() / self.sizes.0.max(1)).saturating_mul(self.sizes.1);
        let mut to = allocation::zeroed(len, Purpose::Records)?;
        self.apply(from, &mut to);
        Ok(to.into())
    }

    /// Whether it changes nothing.
    #[inline]
    #[doc(hidden)]
    pub fn is_plain(&self) -> bool {
        matches!(self.runs[..], [(0, 0, len)] if self.sizes == (len, len))
    }
}
