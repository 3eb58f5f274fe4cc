//! What a selection takes on one axis, and which indices that is once the extent is known.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use serde::{Deserialize, Serialize};

use crate::SlabError;
use crate::set::Slab;
use crate::walk::{Pair, Walk};

/// What a selection takes on one axis. Negative numbers count from the end, as in NumPy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Axis {
    /// One index. The axis does not appear in the result.
    Index(i64),
    /// NumPy's `start:stop:step`, clipped to the shape.
    Slice { start: Option<i64>, stop: Option<i64>, step: i64 },
    /// HDF5's `count` blocks of `block` indices, `stride` apart. It must lie inside the shape.
    Slab { start: usize, stride: usize, count: usize, block: usize },
    /// This reader rank's even part of the axis.
    Share,
    /// All of every axis that is not otherwise named: NumPy's `...`.
    Ellipsis,
    /// An axis of length 1 that appears only in the result: NumPy's `None`.
    New,
}

impl Axis {
    /// The whole axis.
    pub const ALL: Self = Self::every(1);

    /// Every `step`th index of the axis: NumPy's `::step`.
    pub const fn every(step: i64) -> Self {
        Self::Slice { start: None, stop: None, step }
    }
}

impl From<i64> for Axis {
    fn from(index: i64) -> Self {
        Self::Index(index)
    }
}

impl From<Range<i64>> for Axis {
    fn from(range: Range<i64>) -> Self {
        Self::Slice { start: Some(range.start), stop: Some(range.end), step: 1 }
    }
}

impl From<RangeFrom<i64>> for Axis {
    fn from(range: RangeFrom<i64>) -> Self {
        Self::Slice { start: Some(range.start), stop: None, step: 1 }
    }
}

impl From<RangeTo<i64>> for Axis {
    fn from(range: RangeTo<i64>) -> Self {
        Self::Slice { start: None, stop: Some(range.end), step: 1 }
    }
}

impl From<RangeFull> for Axis {
    fn from(_: RangeFull) -> Self {
        Self::ALL
    }
}

/// Resolves `entry` for the axis numbered `axis`, as reader `rank` of `ranks`. Returns the walk from the ordinals
/// 0, 1, 2, … to the selected indices, or `None` if there are none, and the index at which the selection starts.
pub(crate) fn resolve_axis(
    entry: Axis,
    axis: usize,
    extent: usize,
    (rank, ranks): (usize, usize),
) -> Result<(Option<Walk>, usize), SlabError> {
    let strided = |first: usize, count: usize, step: isize| {
        let one = Walk::one(Pair::new(0, first), None);
        ((count > 0).then(|| one.repeated(count, Pair { index: 1, place: step })), first)
    };
    Ok(match entry {
        Axis::Index(index) => match if index < 0 { index + extent as i64 } else { index } {
            place if (0..extent as i64).contains(&place) => strided(place as usize, 1, 1),
            _ => return Err(SlabError::IndexOutside { axis, index, extent }),
        },
        Axis::Slice { start, stop, step } => {
            let extent = extent as i64;
            let (low, high) = if step > 0 { (0, extent) } else { (-1, extent - 1) };
            let clip = |bound: i64| if bound < 0 { bound + extent } else { bound }.clamp(low, high);
            let (from, to) = if step > 0 { (low, high) } else { (high, low) };
            let from = start.map_or(from, clip);
            let to = stop.map_or(to, clip);
            let count =
                (((to - from) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize);
            strided(from.max(0) as usize, count, step as isize)
        }
        Axis::Slab { start, stride, count, block } => match slab_end(axis, [start, stride, count, block])? {
            end if end > extent => return Err(SlabError::SlabOutside { axis, end, extent }),
            0 => strided(start.min(extent), 0, 1),
            _ => (strided(start, block, 1).0.map(|run| run.repeated(count, Pair::new(block, stride))), start),
        },
        Axis::Share => {
            let each = extent / ranks;
            let extra = extent % ranks;
            strided(rank * each + rank.min(extra), each + usize::from(rank < extra), 1)
        }
        Axis::Ellipsis | Axis::New => strided(0, extent, 1),
    })
}

/// One past the last index of a hyperslab's axis, or 0 if it is empty.
pub(crate) fn slab_end(axis: usize, [start, stride, count, block]: Slab) -> Result<usize, SlabError> {
    if stride == 0 {
        return Err(SlabError::ZeroStride { axis });
    }
    if count > 1 && block > stride {
        return Err(SlabError::Overlap { axis, block, stride });
    }
    if count == 0 || block == 0 {
        return Ok(0);
    }
    (count - 1)
        .checked_mul(stride)
        .and_then(|reach| reach.checked_add(start)?.checked_add(block))
        .filter(|&end| isize::try_from(end).is_ok())
        .ok_or(SlabError::Overflow { axis, start, stride, count })
}
