//! The same selections in HDF5, in MPI and in Slabwire, over arrays of `f64`.

pub mod datatype;
pub mod hdf5;

use slabwire_slab::{Axis, Pattern, Placement, Plan, Region, Selection};

/// A hyperslab, given as the start, stride, count and block on each axis.
pub type Slabs = [[usize; 4]];

/// Returns Slabwire's selection for these slabs.
pub fn hyperslab(slabs: &Slabs) -> Selection {
    Selection::new(slabs.iter().map(|&[start, stride, count, block]| Axis::Slab {
        start,
        stride,
        count,
        block,
    }))
}

/// Returns the pattern that a writer of the whole array packs for a selection.
pub fn pattern(selection: &Selection, shape: &[usize]) -> Pattern {
    let block = Placement { rank: 0, slot: 0, region: Region::whole(shape) };
    let plan = Plan::new(&selection.resolve(shape, 0, 1).unwrap(), shape, shape, &[block], 8).unwrap();
    plan.parts.first().map(|part| part.cuts[0].pattern().unwrap().0).unwrap_or_default()
}
