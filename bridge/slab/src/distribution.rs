//! Block and block-cyclic distributions, as in MPI and ScaLAPACK.

use crate::intersect::Owner;
use crate::{MAX_AXES, Region, SelectionError, SlabError};

/// How an array's indices are dealt to a grid of processes, and which of those this one is. A process holds its
/// elements in a dense local array, in their global order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Distribution {
    axes: Vec<AxisDistribution>,
    /// The global shape, if it was made for one.
    shape: Option<Vec<usize>>,
}

/// How one axis is dealt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spread {
    /// One block for each process, of `⌈extent / processes⌉` indices; the last may be short or empty.
    Block,
    /// Blocks of this many indices, dealt in turn. `Cyclic(1)` is the cyclic distribution.
    Cyclic(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct AxisDistribution {
    spread: Spread,
    processes: usize,
    /// This process's place in the order in which blocks are dealt, or `None` if it is not in the grid.
    turn: Option<usize>,
}

impl Distribution {
    /// For `rank` in a row-major `grid`, which has 1 on the axes that are not dealt. A rank beyond the grid
    /// holds nothing.
    pub fn new(spreads: &[Spread], grid: &[usize], rank: usize) -> Result<Self, SelectionError> {
        let ranks =
            grid.iter().try_fold(1usize, |ranks, &processes| ranks.checked_mul(processes)).unwrap_or(0);
        if spreads.len() != grid.len()
            || !(1..=MAX_AXES).contains(&grid.len())
            || ranks == 0
            || spreads.contains(&Spread::Cyclic(0))
        {
            return Err(SelectionError(format!(
                "{spreads:?} over the grid {grid:?} is no distribution; give both for each of 1 to {MAX_AXES} axes, with no 0"
            )));
        }
        let mut below = ranks;
        let axes = spreads.iter().zip(grid).map(|(&spread, &processes)| {
            below /= processes;
            AxisDistribution { spread, processes, turn: (rank < ranks).then_some(rank / below % processes) }
        });
        Ok(Self { axes: axes.collect(), shape: None })
    }

    /// From the arguments of `MPI_Type_create_darray`. `MPI_DISTRIBUTE_BLOCK` with a block size is that
    /// [`Spread::Cyclic`], and `MPI_DISTRIBUTE_NONE` is [`Spread::Block`] over one process. With `column_major`,
    /// for `MPI_ORDER_FORTRAN`, it describes the variable with the axes reversed.
    pub fn darray(
        rank: usize,
        gsizes: &[usize],
        spreads: &[Spread],
        psizes: &[usize],
        column_major: bool,
    ) -> Result<Self, SelectionError> {
        let mut axes = Self::new(spreads, psizes, rank)?.axes;
        let mut shape = gsizes.to_vec();
        if shape.len() != axes.len() {
            return Err(SelectionError(format!(
                "gsizes is {gsizes:?}, but psizes is {psizes:?}; give both for each axis"
            )));
        }
        if column_major {
            axes.reverse();
            shape.reverse();
        }
        Ok(Self { axes, shape: Some(shape) })
    }

    /// From a ScaLAPACK descriptor, and the process grid and this process's place in it, as `BLACS_GRIDINFO`
    /// gives them. The matrix is column-major, so the variable has the shape `[N, M]`.
    pub fn scalapack(descriptor: &[i32; 9], grid: [i32; 2], place: [i32; 2]) -> Result<Self, SelectionError> {
        let &[kind, _, rows, columns, row_block, column_block, first_row, first_column, _] = descriptor;
        let is_outside = place.contains(&-1);
        let dealing = |axis: usize, block: i32, first: i32| {
            let processes = if is_outside { 1 } else { grid[axis] };
            let inside = 0..grid[axis];
            let fits = kind == 1
                && block > 0
                && (is_outside || (inside.contains(&first) && inside.contains(&place[axis])));
            let turn = || (!is_outside).then(|| (place[axis] - first).rem_euclid(processes) as usize);
            fits.then(|| AxisDistribution {
                spread: Spread::Cyclic(block as usize),
                processes: processes as usize,
                turn: turn(),
            })
        };
        match (dealing(1, column_block, first_column), dealing(0, row_block, first_row)) {
            (Some(across), Some(down)) if rows.min(columns) >= 0 => {
                Ok(Self { axes: vec![across, down], shape: Some(vec![columns as usize, rows as usize]) })
            }
            _ => Err(SelectionError(format!(
                "{descriptor:?} is not the descriptor of a dense matrix for process {place:?} of {grid:?}; check DESCINIT's INFO"
            ))),
        }
    }

    /// The global shape that `darray` or `scalapack` was given.
    pub fn shape(&self) -> Option<&[usize]> {
        self.shape.as_deref()
    }

    /// The shape of this process's local array, for an array of this global shape.
    pub fn local_shape(&self, shape: &[usize]) -> Result<Vec<usize>, SelectionError> {
        let (tile, region) = self.tile(shape)?;
        Ok(region.tiled_count(&tile, shape))
    }

    /// The box after which ownership repeats, and this process's part of it.
    #[doc(hidden)]
    pub fn tile(&self, shape: &[usize]) -> Result<(Vec<usize>, Region), SlabError> {
        if shape.len() != self.axes.len() || self.shape().is_some_and(|own| own != shape) {
            let made_for =
                self.shape().map_or(format!("{} axes", self.axes.len()), |own| format!("the shape {own:?}"));
            return Err(SlabError::DistributionShape { made_for, shape: shape.to_vec() });
        }
        let mut tile = Vec::new();
        let mut region = Region::whole(&[]);
        for (&AxisDistribution { spread, processes, turn }, &extent) in self.axes.iter().zip(shape) {
            let block = match spread {
                Spread::Cyclic(block) if processes > 1 => block,
                _ => extent.div_ceil(processes),
            };
            let edge = |turn: usize| turn.saturating_mul(block).min(extent);
            let (start, end) = turn.map_or((0, 0), |turn| (edge(turn), edge(turn + 1)));
            tile.push(edge(processes));
            region.start.push(start);
            region.count.push(end - start);
        }
        Ok((tile, region))
    }

    pub(crate) fn owners(&self, shape: &[usize]) -> Result<Vec<Owner>, SlabError> {
        let (tile, region) = self.tile(shape)?;
        Ok(region.owners(&region, &tile).collect())
    }
}
