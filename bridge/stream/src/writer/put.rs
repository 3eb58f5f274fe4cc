//! A block that the user puts, and the one way to take a part of it.

use slabwire_data::manifest::Kind;
use slabwire_data::{Block, Distribution, Error, Result};
use slabwire_slab::{Region, Stride};

/// One call that writes a block.
#[derive(Debug, Clone, Copy)]
pub struct Put<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub block: &'a Block<'a>,
    pub shape: &'a [usize],
    pub place: Place<'a>,
}

/// Where a block lies in its variable.
#[derive(Debug, Clone, Copy)]
pub enum Place<'a> {
    At(&'a [usize]),
    Distributed(&'a Distribution),
}

/// The part of a block that lies on evenly spaced indices of its variable.
///
/// Those indices make up a smaller variable, and the part is a block of that. So it is checked, copied and served like
/// any other block. Subscriptions under `retain = "subscribed"` and narrowed `keep_for` readers both take their parts so.
pub struct Part<'a> {
    whole: Put<'a>,
    whole_start: &'a [usize],
    indices: &'a [Stride],
    /// `start` and `count` say where the part lies in the smaller variable.
    start: Vec<usize>,
    count: Vec<usize>,
}

impl Place<'_> {
    /// Returns the variable's tile if it is block-cyclic, and the block's region.
    pub(super) fn region(
        self,
        block: &Block,
        shape: &[usize],
    ) -> Result<(Option<Vec<usize>>, Region), String> {
        match self {
            Self::At(start) => Ok((None, Region { start: start.to_vec(), count: block.count.to_vec() })),
            Self::Distributed(distribution) => {
                let (tile, region) = distribution.tile(shape).map_err(|error| error.to_string())?;
                let local = region.tiled_count(&tile, shape);
                let count = block.count;
                if local != count && !(local.contains(&0) && count.contains(&0)) {
                    return Err(format!(
                        "has the count {count:?}, but this process holds {local:?} of {shape:?}; give its local array"
                    ));
                }
                Ok(((tile != shape).then_some(tile), region))
            }
        }
    }
}

impl<'a> Part<'a> {
    /// `whole` has been checked, and its block is one box at `whole_start`. `indices` has an entry for each axis.
    pub fn new(whole: Put<'a>, whole_start: &'a [usize], indices: &'a [Stride]) -> Self {
        let ranges = whole_start.iter().zip(whole.block.count).map(|(&start, count)| start..start + count);
        let taken = indices.iter().zip(ranges).map(|(indices, range)| indices.within(range));
        let (start, count) = taken.map(|taken| (taken.start, taken.len())).unzip();
        Self { whole, whole_start, indices, start, count }
    }

    pub fn is_empty(&self) -> bool {
        self.count.contains(&0)
    }

    /// Hands the part to `copy` as a block of the variable `name`. The block is a view of the user's memory, so the
    /// part costs no copy but that one.
    pub fn put_as<T>(&self, name: &str, copy: impl FnOnce(Put) -> Result<T>) -> Result<T> {
        let (mut strides, mut offset) = self.whole.block.strides().map_err(Error::Invalid)?;
        // These can overflow only where the result is never used: in an empty part, or as the stride of an axis with
        // one element. The view is checked against the user's memory in any case.
        for (axis, Stride { first, step, .. }) in self.indices.iter().enumerate() {
            let in_variable = first.wrapping_add_signed(step.wrapping_mul(self.start[axis] as isize));
            let in_block = in_variable.wrapping_sub(self.whole_start[axis]);
            offset = offset.wrapping_add_signed(strides[axis].wrapping_mul(in_block as isize));
            strides[axis] = strides[axis].wrapping_mul(*step);
        }
        let block = &self.whole.block.view(&self.count, &strides, offset);
        let shape = &Vec::from_iter(self.indices.iter().map(|indices| indices.count));
        copy(Put { kind: self.whole.kind, name, block, shape, place: Place::At(&self.start) })
    }
}
