//! Evenly spaced indices: the simple form that most selections have on each axis.

use std::ops::Range;

use crate::Axis;
use crate::axis::resolve_axis;

/// Evenly spaced indices on one axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Stride {
    pub first: usize,
    pub step: isize,
    pub count: usize,
}

impl Stride {
    /// The indices that `entry` selects, if they are evenly spaced. `place` is the reader's rank and number of ranks.
    pub(crate) fn of(entry: Axis, extent: usize, place: (usize, usize)) -> Option<Self> {
        let (walk, first) = resolve_axis(entry, 0, extent, place).ok()?;
        let count = walk.map_or(0, |walk| walk.count);
        let step = match entry {
            _ if count < 2 => 1,
            Axis::Slice { step, .. } => step as isize,
            Axis::Slab { stride, block: 1, .. } => stride as isize,
            Axis::Slab { stride, count, block, .. } if count > 1 && stride != block => return None,
            _ => 1,
        };
        Some(Self { first, step, count })
    }

    /// Which of its indices lie in `range`. The result counts them from 0, in the stride's own order.
    pub fn within(&self, range: Range<usize>) -> Range<usize> {
        let (near, far) = match self.step > 0 {
            true => (range.start.saturating_sub(self.first), range.end.saturating_sub(self.first)),
            false => {
                ((self.first + 1).saturating_sub(range.end), (self.first + 1).saturating_sub(range.start))
            }
        };
        let place = |distance: usize| distance.div_ceil(self.step.unsigned_abs()).min(self.count);
        place(near)..place(far)
    }
}
