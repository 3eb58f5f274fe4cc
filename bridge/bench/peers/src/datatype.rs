//! The real MPI's derived datatypes. MPI must have been started.

use mpi::datatype::{UserDatatype, View};
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, Communicator, Equivalence, FromRaw};
use slabwire_slab::Spread;

use crate::Slabs;

/// Builds nested MPI vectors that start at the first selected element, and returns them with that element's offset.
pub fn vectors(shape: &[usize], slabs: &Slabs) -> (UserDatatype, usize) {
    let mut datatype = UserDatatype::contiguous(1, &f64::equivalent_datatype());
    let mut step = 1;
    let mut first = 0;
    for (&extent, &[start, stride, count, block]) in shape.iter().zip(slabs).rev() {
        for (count, stride) in
            [(block, step), (count, stride * step)].into_iter().filter(|(count, _)| *count > 1)
        {
            datatype = UserDatatype::heterogeneous_vector(count as i32, 1, 8 * stride as isize, &datatype);
        }
        first += start * step;
        step *= extent;
    }
    (datatype, first)
}

/// Calls `MPI_Type_create_darray`.
#[allow(unsafe_code)]
pub fn darray(
    rank: usize,
    shape: &[usize],
    spreads: &[Spread],
    grid: &[usize],
    column_major: bool,
) -> UserDatatype {
    let [shape, grid] = [shape, grid].map(|list| Vec::from_iter(list.iter().map(|&number| number as i32)));
    let (kinds, blocks): (Vec<_>, Vec<_>) = (spreads.iter())
        .map(|spread| match *spread {
            Spread::Cyclic(block) => (ffi::MPI_DISTRIBUTE_CYCLIC as i32, block as i32),
            _ => (ffi::MPI_DISTRIBUTE_BLOCK as i32, ffi::MPI_DISTRIBUTE_DFLT_DARG),
        })
        .unzip();
    let order = if column_major { ffi::MPI_ORDER_FORTRAN } else { ffi::MPI_ORDER_C } as i32;
    let size = grid.iter().product();
    let axes = shape.len() as i32;
    let element = f64::equivalent_datatype().as_raw();
    let mut datatype = element;
    // SAFETY: all four lists have one number for each axis, and the new datatype has no other owner.
    unsafe {
        let [shape, kinds, blocks, grid] = [&shape, &kinds, &blocks, &grid].map(|list| list.as_ptr());
        ffi::MPI_Type_create_darray(
            size,
            rank as i32,
            axes,
            shape,
            kinds,
            blocks,
            grid,
            order,
            element,
            &mut datatype,
        );
        ffi::MPI_Type_commit(&mut datatype);
        UserDatatype::from_raw(datatype)
    }
}

/// Calls `MPI_Pack` for one datatype, which must lie within `array`. Returns the number of bytes packed.
#[allow(unsafe_code)]
pub fn pack(datatype: &UserDatatype, array: &[f64], packed: &mut [f64]) -> usize {
    // SAFETY: the callers' datatypes were made for this array's shape.
    let view = unsafe { View::with_count_and_datatype(array, 1, datatype) };
    SimpleCommunicator::world().pack_into(&view, bytemuck::cast_slice_mut(packed), 0) as usize
}
