//! Makes a selection from an adaptive grid out of one from each level. The finest level that has a cell gives its value.

use std::sync::Arc;

use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Axis, Error, Result, Selection, Variable};
use slabwire_slab::{Section, Stride};

use super::array::Array;

#[derive(Debug)]
pub struct Overlay {
    grid: Arc<Variable>,
    section: Section,
    /// The selected indices on each axis, as the finest level counts them.
    strides: Vec<Stride>,
    /// The shape of each level, and the indices that are fetched from it.
    levels: Vec<(Vec<usize>, Vec<Stride>)>,
}

impl Overlay {
    pub(super) fn new(
        grid: &Arc<Variable>,
        levels: &[&Arc<Variable>],
        selection: &Selection,
        (rank, ranks): (usize, usize),
    ) -> Result<Self> {
        let invalid = |problem: String| Error::Invalid(format!("selection of {:?} {problem}", grid.name));
        let section =
            selection.resolve(grid.shape(), rank, ranks).map_err(|error| invalid(error.to_string()))?;
        let strides = selection.strides(grid.shape(), rank, ranks).ok_or_else(|| {
            invalid("is not evenly spaced, as one of an adaptive grid must be; use slices, or take its levels one by one".into())
        })?;
        let is_alike = |level: &Variable| {
            level.element_type() == grid.element_type() && level.shape().len() == grid.shape().len()
        };
        if let Some(odd) = levels.iter().find(|level| !is_alike(level) || level.shape().contains(&0)) {
            return Err(invalid(format!(
                "has a level that is {}, and another that is {}; give all the same type and number of axes",
                odd.array.form(),
                grid.array.form()
            )));
        }
        let covering = |level: &&Arc<Variable>| {
            let axes = strides.iter().zip(level.shape().iter().zip(grid.shape()));
            (
                level.shape().to_vec(),
                axes.map(|(stride, (&coarse, &fine))| covering(stride, coarse, fine)).collect(),
            )
        };
        let levels = levels.iter().map(covering).collect();
        Ok(Self { grid: grid.clone(), section, strides, levels })
    }

    /// What to fetch from the level at this place.
    pub(super) fn selection(&self, level: usize) -> Selection {
        Selection::new(self.levels[level].1.iter().map(|&Stride { first, step, count }| Axis::Slice {
            start: Some(first as i64),
            stop: Some((first + count * step as usize) as i64),
            step: step as i64,
        }))
    }

    /// `arrays` has what was fetched from each level, with the coarsest first.
    pub(super) fn compose(&self, arrays: Vec<Array>) -> Result<Array> {
        let size = self.grid.element_type().size();
        let mut whole = Array::fresh(self.grid.element_type().clone(), self.section.shape().to_vec())?;
        let fill = self.grid.fill();
        whole.bytes_mut().chunks_exact_mut(size).for_each(|element| element.copy_from_slice(&fill));
        let mut is_missing = allocation::with_capacity(self.section.elements(), Purpose::Array)?;
        is_missing.resize(self.section.elements(), true);
        let filled = self
            .levels
            .iter()
            .zip(arrays)
            .filter(|(_, array)| array.missing() < array.shape().iter().product());
        for ((shape, fetched), array) in filled {
            allocation::admit(array.bytes().len() / size, Purpose::Array)?;
            let holes = array.missing_mask();
            let offsets = self.offsets(shape, fetched);
            let (columns, outer) =
                offsets.split_last().map_or((&[0][..], &[][..]), |(last, outer)| (last, outer));
            let rows = whole
                .bytes_mut()
                .chunks_exact_mut(size * columns.len())
                .zip(is_missing.chunks_exact_mut(columns.len()));
            for (mut row, (bytes, is_missing)) in rows.enumerate() {
                let mut first = 0;
                for offsets in outer.iter().rev() {
                    first += offsets[row % offsets.len()];
                    row /= offsets.len();
                }
                for ((element, is_missing), column) in
                    bytes.chunks_exact_mut(size).zip(is_missing).zip(columns)
                {
                    if !holes[first + column] {
                        element.copy_from_slice(&array.bytes()[(first + column) * size..][..size]);
                        *is_missing = false;
                    }
                }
            }
        }
        Ok(whole.placed(self.section.start(), is_missing))
    }

    /// For each axis and each selected index on it, how many elements into a level's array that takes one.
    fn offsets(&self, shape: &[usize], fetched: &[Stride]) -> Vec<Vec<usize>> {
        let offsets = (0..shape.len()).map(|axis| {
            let elements: usize = fetched[axis + 1..].iter().map(|later| later.count).product();
            let cells = (0..self.strides[axis].count)
                .map(|place| coarse_index(&self.strides[axis], place, shape[axis], self.grid.shape()[axis]));
            cells.map(|cell| (cell - fetched[axis].first) / fetched[axis].step as usize * elements).collect()
        });
        offsets.collect()
    }
}

/// The cell of a level with `coarse` cells that holds the middle of a selected one among `fine` cells.
fn coarse_index(stride: &Stride, place: usize, coarse: usize, fine: usize) -> usize {
    let index = stride.first.wrapping_add_signed(stride.step * place as isize);
    ((2 * index as u128 + 1) * coarse as u128 / (2 * fine as u128)) as usize
}

/// The rising indices to fetch from a level. They have gaps only if the selection's step is a whole number of its cells.
fn covering(stride: &Stride, coarse: usize, fine: usize) -> Stride {
    let Some(last) = stride.count.checked_sub(1) else { return Stride { first: 0, step: 1, count: 0 } };
    let ends = [0, last].map(|place| coarse_index(stride, place, coarse, fine));
    let cells = stride.step.unsigned_abs() as u128 * coarse as u128;
    let step = if cells.is_multiple_of(fine as u128) { (cells / fine as u128) as usize } else { 1 };
    Stride { first: ends[0].min(ends[1]), step: step as isize, count: ends[0].abs_diff(ends[1]) / step + 1 }
}
