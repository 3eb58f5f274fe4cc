//! Folds the values of a selection into the cells of a smaller array. A rank keeps only the pages of it that it adds to.

use super::batches::Batch;
use super::statistics::for_each_lane;
use crate::Result;
use crate::allocation::{self, Purpose};
use crate::numbers::each;

/// How several values become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Fold {
    Mean,
    Sum,
    Min,
    Max,
    /// For the visualizer: how many values there are.
    #[doc(hidden)]
    Count,
}

const PAGE: usize = 256;

/// What a cell has so far, and the weight or the number of the values behind that.
type Cell = [f64; 2];

pub(super) struct Cells {
    fold: Fold,
    /// The length of each axis of the selection, and how many of its indices go into one cell.
    axes: Vec<(usize, usize)>,
    count: usize,
    pages: Vec<Option<Box<[Cell; PAGE]>>>,
}

/// How many cells the result has. The largest factor leaves one cell even of an empty axis.
pub(super) fn count(shape: &[usize], factors: &[usize]) -> usize {
    let cells =
        |(extent, factor): (&usize, &usize)| if *factor == usize::MAX { 1 } else { extent.div_ceil(*factor) };
    shape.iter().zip(factors).map(cells).product()
}

impl Cells {
    pub fn new(fold: Fold, shape: &[usize], factors: &[usize]) -> Result<Self> {
        // Neighbouring axes that are both kept whole, or both folded whole, act as one. That makes the rows longer.
        let mut axes = vec![(1, 1)];
        for (&extent, &factor) in shape.iter().zip(factors).filter(|(extent, _)| **extent > 1) {
            match axes.last_mut() {
                Some((length, 1)) if factor == 1 => *length *= extent,
                Some((length, own)) if *own >= *length && factor >= extent => {
                    (*length, *own) = (*length * extent, *length * extent)
                }
                _ => axes.push((extent, factor.min(extent))),
            }
        }
        let count = count(shape, factors);
        let mut pages = allocation::with_capacity(count.div_ceil(PAGE), Purpose::Array)?;
        pages.resize(count.div_ceil(PAGE), None);
        Ok(Self { fold, axes, count, pages })
    }

    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        let (row, factor) = self.axes[self.axes.len() - 1];
        let mut outcome = Ok(());
        batch.for_each_run(|mut run, mut place| {
            while !run.is_empty() && outcome.is_ok() {
                let cell = self.cell_of(place);
                let column = place % row;
                let to_end_of_page = (PAGE - cell % PAGE).saturating_mul(factor) - column % factor;
                let own = run.start..run.start + run.len().min(row - column).min(to_end_of_page);
                let fold = self.fold;
                outcome = self.page(cell / PAGE).map(|page| {
                    let weights = batch.weights.map(|weights| &weights[own.clone()]);
                    add_row(
                        fold,
                        &mut page[cell % PAGE..],
                        &batch.values[own.clone()],
                        weights,
                        factor,
                        column % factor,
                    );
                });
                place += own.len();
                run.start = own.end;
            }
        });
        outcome
    }

    /// Each page that it has, after its number.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let pages =
            || self.pages.iter().enumerate().filter_map(|(number, page)| Some((number, page.as_ref()?)));
        let mut bytes = allocation::with_capacity(pages().count() * (8 + 16 * PAGE), Purpose::Array)?;
        for (number, page) in pages() {
            bytes.extend(number.to_le_bytes());
            bytes.extend_from_slice(bytemuck::cast_slice(&page[..]));
        }
        Ok(bytes)
    }

    /// Adds what `to_bytes` has given on another rank. Returns false if the bytes cannot be that.
    pub fn merge(&mut self, bytes: &[u8]) -> Result<bool> {
        let fold = self.fold;
        let pages = bytes.chunks_exact(8 + 16 * PAGE);
        for page in pages.clone() {
            let number: usize = bytemuck::pod_read_unaligned(&page[..8]);
            if number >= self.pages.len() {
                return Ok(false);
            }
            self.page(number)?
                .iter_mut()
                .zip(each::<Cell>(&page[8..]))
                .for_each(|(own, other)| *own = join(fold, *own, other));
        }
        Ok(pages.remainder().is_empty())
    }

    /// The value of each cell as an `f64`. A cell without values has NaN, or 0 for a sum.
    pub fn finish(&self) -> Result<Vec<u8>> {
        let mut bytes = allocation::with_capacity(8 * self.count, Purpose::Array)?;
        let blank = [empty(self.fold); PAGE];
        for [value, weight] in
            self.pages.iter().flat_map(|page| page.as_deref().unwrap_or(&blank)).take(self.count)
        {
            let result = match self.fold {
                Fold::Sum => *value,
                Fold::Count => *weight,
                _ if *weight == 0.0 => f64::NAN,
                Fold::Mean => value / weight,
                _ => *value,
            };
            bytes.extend(result.to_le_bytes());
        }
        Ok(bytes)
    }

    fn cell_of(&self, mut place: usize) -> usize {
        let mut cell = 0;
        let mut stride = 1;
        for &(extent, factor) in self.axes.iter().rev() {
            cell += place % extent / factor * stride;
            place /= extent;
            stride *= extent.div_ceil(factor);
        }
        cell
    }

    fn page(&mut self, number: usize) -> Result<&mut [Cell; PAGE]> {
        if self.pages[number].is_none() {
            allocation::admit(16 * PAGE, Purpose::Array)?;
        }
        Ok(self.pages[number].get_or_insert_with(|| Box::new([empty(self.fold); PAGE])))
    }
}

/// Adds a stretch of one row. Each cell takes `factor` values, and the first has had `done` of its own.
fn add_row(
    fold: Fold,
    cells: &mut [Cell],
    values: &[f64],
    weights: Option<&[f64]>,
    factor: usize,
    done: usize,
) {
    match (fold, weights) {
        (_, Some(weights)) => {
            for (place, (value, weight)) in
                values.iter().zip(weights).enumerate().filter(|(_, (a, b))| !a.is_nan() && !b.is_nan())
            {
                let cell = &mut cells[(done + place) / factor];
                *cell = join(Fold::Sum, *cell, [value * weight, *weight]);
            }
        }
        // Each arm has a loop of its own, with no choice left in it.
        (Fold::Min, None) => add_values(Fold::Min, cells, values, factor, done),
        (Fold::Max, None) => add_values(Fold::Max, cells, values, factor, done),
        (Fold::Mean | Fold::Sum | Fold::Count, None) => add_values(Fold::Sum, cells, values, factor, done),
    }
}

#[inline(always)]
fn add_values(fold: Fold, cells: &mut [Cell], values: &[f64], factor: usize, done: usize) {
    let of_value = |value: f64| if value.is_nan() { empty(fold) } else { [value, 1.0] };
    if factor == 1 {
        return cells
            .iter_mut()
            .zip(values)
            .for_each(|(cell, value)| *cell = join(fold, *cell, of_value(*value)));
    }
    let (head, rest) = values.split_at(values.len().min(factor - done));
    for (cell, values) in cells.iter_mut().zip([head].into_iter().chain(rest.chunks(factor))) {
        if values.len() < 32 {
            *cell = values.iter().fold(*cell, |cell, value| join(fold, cell, of_value(*value)));
        } else {
            let mut lanes = [empty(fold); 8];
            for_each_lane(values, |lane, value| lanes[lane] = join(fold, lanes[lane], of_value(value)));
            *cell = lanes.into_iter().fold(*cell, |cell, lane| join(fold, cell, lane));
        }
    }
}

#[inline(always)]
fn empty(fold: Fold) -> Cell {
    match fold {
        Fold::Mean | Fold::Sum | Fold::Count => [0.0, 0.0],
        Fold::Min => [f64::INFINITY, 0.0],
        Fold::Max => [f64::NEG_INFINITY, 0.0],
    }
}

#[inline(always)]
fn join(fold: Fold, [own, own_weight]: Cell, [other, weight]: Cell) -> Cell {
    let value = match fold {
        Fold::Mean | Fold::Sum | Fold::Count => own + other,
        Fold::Min if other < own => other,
        Fold::Max if other > own => other,
        Fold::Min | Fold::Max => own,
    };
    [value, own_weight + weight]
}
