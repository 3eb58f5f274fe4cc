//! Boxes of indices, and the shapes of dense arrays.

use serde::{Deserialize, Serialize};

use crate::intersect::Owner;
use crate::{MAX_AXES, SlabError};

/// A box of indices.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Region {
    /// The first index on each axis.
    pub start: Vec<usize>,
    /// The number of indices on each axis.
    pub count: Vec<usize>,
}

impl Region {
    /// The whole of an array.
    pub fn whole(shape: &[usize]) -> Self {
        Self { start: vec![0; shape.len()], count: shape.to_vec() }
    }

    /// Checks that the region lies inside `shape`.
    pub fn check(&self, shape: &[usize]) -> Result<(), SlabError> {
        for (what, found) in [("start", self.start.len()), ("count", self.count.len())] {
            if found != shape.len() {
                return Err(SlabError::AxisCount { what, found, expected: shape.len() });
            }
        }
        for (axis, &extent) in shape.iter().enumerate() {
            let start = self.start[axis];
            let count = self.count[axis];
            if start.checked_add(count).is_none_or(|end| end > extent) {
                return Err(SlabError::BlockOutside { axis, start, count, extent });
            }
        }
        Ok(())
    }

    /// The smallest region that holds all of these, if there are any.
    pub fn around<'a>(regions: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut regions = regions.into_iter();
        let mut bounds = regions.next()?.clone();
        for region in regions {
            for axis in 0..bounds.start.len() {
                let end = bounds.end(axis).max(region.end(axis));
                bounds.start[axis] = bounds.start[axis].min(region.start[axis]);
                bounds.count[axis] = end - bounds.start[axis];
            }
        }
        Some(bounds)
    }

    /// Whether it shares an index with `other`, which has as many axes.
    pub fn meets(&self, other: &Self) -> bool {
        (0..self.start.len())
            .all(|axis| self.start[axis].max(other.start[axis]) < self.end(axis).min(other.end(axis)))
    }

    /// Moves it on by so many indices of its first axis.
    pub fn move_down(&mut self, rows: usize) {
        self.start.iter_mut().take(1).for_each(|first| *first += rows);
    }

    /// The number of indices in the region.
    pub fn elements(&self) -> usize {
        self.count.iter().product()
    }

    /// How many indices it holds on each axis of `shape`, when it is repeated in every `tile`.
    pub fn tiled_count(&self, tile: &[usize], shape: &[usize]) -> Vec<usize> {
        let count = |axis: usize| {
            let tiles = shape[axis] / tile[axis].max(1);
            let rest = shape[axis] % tile[axis].max(1);
            tiles * self.count[axis] + rest.saturating_sub(self.start[axis]).min(self.count[axis])
        };
        (0..shape.len()).map(count).collect()
    }

    /// Describes, axis by axis, the owner of this region, which is a piece of `block`.
    pub(crate) fn owners(&self, block: &Self, tile: &[usize]) -> impl Iterator<Item = Owner> {
        let range = |region: &Self, axis: usize| region.start[axis]..region.end(axis);
        (0..tile.len()).map(move |axis| Owner {
            piece: range(self, axis),
            block: range(block, axis),
            period: tile[axis],
        })
    }

    /// The part inside `other`, if there is one.
    pub fn clipped(&self, other: &Self) -> Option<Self> {
        let ranges = (0..self.start.len())
            .map(|axis| self.start[axis].max(other.start[axis])..self.end(axis).min(other.end(axis)));
        let is_empty = ranges.clone().any(|range| range.is_empty());
        let (start, count) = (!is_empty).then(|| ranges.map(|range| (range.start, range.len())).unzip())?;
        Some(Self { start, count })
    }

    pub(crate) fn end(&self, axis: usize) -> usize {
        self.start[axis] + self.count[axis]
    }

    pub(crate) fn contains(&self, other: &Self) -> bool {
        (0..self.start.len())
            .all(|axis| self.start[axis] <= other.start[axis] && other.end(axis) <= self.end(axis))
    }
}

/// Checks that every byte offset in an array of this shape fits an `isize`, which the arithmetic of this
/// crate relies on.
pub fn check_shape(shape: &[usize], element_size: usize) -> Result<(), SlabError> {
    if shape.len() > MAX_AXES {
        return Err(SlabError::TooManyAxes(shape.len()));
    }
    match shape.iter().try_fold(element_size, |bytes, &extent| bytes.checked_mul(extent.max(1))) {
        Some(bytes) if isize::try_from(bytes).is_ok() => Ok(()),
        _ => Err(SlabError::Huge(shape.to_vec())),
    }
}

/// The bytes between neighbours on each axis of a dense array whose shape passed [`check_shape`].
pub fn row_major_strides(shape: &[usize], element_size: usize) -> Vec<isize> {
    let mut strides = vec![0; shape.len()];
    let mut stride = element_size;
    for (slot, &extent) in strides.iter_mut().zip(shape).rev() {
        *slot = stride as isize;
        stride *= extent.max(1);
    }
    strides
}
