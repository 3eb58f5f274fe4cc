//! The calls that make and use a `slabwire_distribution`.

use std::ffi::c_int;

use slabwire::{Distribution, Error, Result, Selection, Spread};

use crate::arguments::{List, Out, create, given};
use crate::constants::SLABWIRE_BLOCK;
use crate::selection::or_all;
use crate::status::call;

/// Returns the caller's shape, or else the one that the distribution was given.
pub fn shape_for<'a>(
    distribution: &'a Distribution,
    shape: &'a List<usize>,
    axes: usize,
) -> Result<&'a [usize]> {
    given(shape.optional(axes, "shape")?.or(distribution.shape()), "shape")
}

fn axes(axes: c_int) -> Result<usize> {
    let refusal = || Error::Invalid(format!("a distribution has {axes} axes, but must have 1 to 32"));
    (1..=32).contains(&axes).then_some(axes as usize).ok_or_else(refusal)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_distribute(
    distribution: Out<Option<Box<Distribution>>>,
    count: c_int,
    blocks: List<usize>,
    grid: List<usize>,
    rank: c_int,
    shape: List<usize>,
    column_major: c_int,
) -> c_int {
    let make = || {
        let count = axes(count)?;
        let blocks = blocks.get(count, "list of blocks")?;
        let grid = grid.get(count, "grid")?;
        let shape = shape.optional(count, "shape")?;
        if rank < 0
            || [blocks, grid, shape.unwrap_or_default()].concat().iter().any(|&number| (number as isize) < 0)
        {
            return Err(Error::Invalid(format!(
                "the rank {rank}, a block size, the grid or the shape is negative; check them"
            )));
        }
        let spreads: Vec<_> = blocks
            .iter()
            .map(|&block| if block == SLABWIRE_BLOCK { Spread::Block } else { Spread::Cyclic(block) })
            .collect();
        Ok(match shape {
            None if column_major == 0 => Distribution::new(&spreads, grid, rank as usize)?,
            shape => Distribution::darray(
                rank as usize,
                given(shape, "shape")?,
                &spreads,
                grid,
                column_major != 0,
            )?,
        })
    };
    call(|| create(distribution, make))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_distribute_scalapack(
    distribution: Out<Option<Box<Distribution>>>,
    descriptor: Option<&[c_int; 9]>,
    rows: c_int,
    columns: c_int,
    row: c_int,
    column: c_int,
) -> c_int {
    let make =
        || Ok(Distribution::scalapack(given(descriptor, "descriptor")?, [rows, columns], [row, column])?);
    call(|| create(distribution, make))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_local_shape(
    distribution: Option<&Distribution>,
    count: c_int,
    shape: List<usize>,
    local: *mut usize,
) -> c_int {
    call(|| {
        let distribution = given(distribution, "distribution")?;
        let count = axes(count)?;
        let own = distribution.local_shape(shape_for(distribution, &shape, count)?)?;
        if own.len() != count {
            return Err(Error::Invalid(format!(
                "the distribution has {} axes, not {count}; make them agree",
                own.len()
            )));
        }
        let local = given(std::ptr::NonNull::new(local), "place for the local shape")?;
        // SAFETY: the header asks for room for one number on each axis.
        unsafe { local.as_ptr().copy_from(own.as_ptr(), count) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_select_distributed(
    selection: Option<&mut Option<Box<Selection>>>,
    distribution: Option<&Distribution>,
) -> c_int {
    call(|| {
        let selection = given(selection, "selection")?;
        let distribution = given(distribution, "distribution")?;
        *selection = Some(or_all(selection.as_deref()).distributed(distribution.clone()).into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_distribution_free(distribution: Option<&mut Option<Box<Distribution>>>) {
    distribution.and_then(Option::take);
}
