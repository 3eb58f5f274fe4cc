//! Fetches only the bricks of a volume that an isosurface passes through.
//!
//! The writer first sends each brick's lowest and highest value. In a brick that is not fetched, the lowest stands in for
//! all cells. It lies on the same side of the surface as they do, so the picture is the one that all cells would give.

use std::array::from_fn;
use std::ops::Range;

use slabwire::{Axis, Fold, Reduction, Selection, Step, Variable};

use crate::field;
use crate::look::Scale;
use crate::reduced::Quantity;
use crate::source::{Need, Source, fetch, fetch_each};
use crate::view::View;

/// The cells along a brick's side. Smaller bricks would fit a surface better, but their extremes would cost more.
const SIDE: usize = 8;

/// A volume of at most this many cells is fetched whole, which saves a round trip.
const MAX_WHOLE: usize = 1 << 18;

/// This stands for a level that is yet to be fetched. Real ones are from 0 to 1, or NaN.
const AWAITED: f32 = -1.0;

/// Some planes of a volume, in bricks.
pub struct Bricks<'a> {
    variable: &'a Variable,
    view: &'a View,
    quantity: Quantity<'a>,
    planes: Range<usize>,
}

/// What the writer has said of each brick.
pub struct Extremes {
    pub lows: Vec<f64>,
    pub highs: Vec<f64>,
    /// How many of its cells have a value. It is not fetched if all do.
    counts: Option<Vec<f64>>,
}

impl<'a> Bricks<'a> {
    /// Returns `None` if the planes are better fetched whole, or can only be.
    pub fn new(
        variable: &'a Variable,
        view: &'a View,
        planes: Range<usize>,
        source: &Source,
    ) -> Option<Self> {
        let quantity = Quantity::of_grid(variable, view, source)?;
        (quantity.shape.iter().product::<usize>() > MAX_WHOLE).then_some(Self {
            variable,
            view,
            quantity,
            planes,
        })
    }

    pub fn needs(&self) -> [Need; 3] {
        [self.need(Fold::Min), self.need(Fold::Max), self.quantity.need(self.axes(), Reduction::stats())]
    }

    pub fn fetch_extremes(&self, step: &Step) -> slabwire::Result<Extremes> {
        let mut ends = Vec::new();
        let mut is_whole = true;
        fetch_each(step, &self.needs(), |place, array| {
            match place {
                0 | 1 => ends.push(self.quantity.unpack(array)?),
                _ => is_whole = array.stats()?.count as usize == self.shape().iter().product::<usize>(),
            }
            Ok(())
        })?;
        let counts =
            (!is_whole).then(|| fetch(step, &self.need(Fold::Count), |array| Ok(array.values()?.to_vec())));
        let [lows, highs] = ends.try_into().unwrap_or_default();
        Ok(Extremes { lows, highs, counts: counts.transpose()? })
    }

    /// Returns each cell's level on the scale. It is exact within `reach` cells of the surface at this level.
    pub fn fetch_levels(
        &self,
        step: &Step,
        extremes: &Extremes,
        scale: &Scale,
        surface: f64,
        reach: usize,
    ) -> anyhow::Result<Vec<f32>> {
        let [_, rows, row] = self.shape();
        let [_, brick_rows, brick_row] = self.grid();
        let stand_ins = Vec::from_iter(extremes.lows.iter().map(|low| scale.level(*low) as f32));
        let mut levels = slabwire::allocation::with_capacity(
            self.shape().iter().product(),
            slabwire::allocation::Purpose::Array,
        )?;
        for line in 0..self.planes.len() * rows {
            let first = (line / rows / SIDE * brick_rows + line % rows / SIDE) * brick_row;
            levels.extend((0..row).map(|cell| stand_ins[first + cell / SIDE]));
        }
        let mut union: Option<Selection> = None;
        for [planes, lines, cells] in self.boxes(&self.crossed(extremes, scale, surface), reach) {
            for first in
                planes.clone().flat_map(|plane| lines.clone().map(move |line| (plane * rows + line) * row))
            {
                levels[first..][cells.clone()].fill(AWAITED);
            }
            let own =
                self.select([planes.start + self.planes.start..planes.end + self.planes.start, lines, cells]);
            union = Some(union.map_or(Ok(own.clone()), |union| union.union(&own))?);
        }
        let Some(union) = union else { return Ok(levels) };
        let need = (self.variable.name().to_owned(), union.into());
        let values = fetch(step, &need, |array| field::scalars(array, self.variable, self.view.component))?;
        // A union arrives in row-major order.
        let awaited = levels.iter_mut().filter(|level| **level == AWAITED);
        awaited.zip(values).for_each(|(level, value)| *level = scale.level(value) as f32);
        Ok(levels)
    }

    fn axes(&self) -> [Axis; 3] {
        [Axis::from(self.planes.start as i64..self.planes.end as i64), Axis::ALL, Axis::ALL]
    }

    fn need(&self, fold: Fold) -> Need {
        self.quantity.blocks(self.axes(), &[SIDE], fold)
    }

    fn shape(&self) -> [usize; 3] {
        [self.planes.len(), self.quantity.shape[1], self.quantity.shape[2]]
    }

    /// How many bricks there are along each axis.
    fn grid(&self) -> [usize; 3] {
        self.shape().map(|extent| extent.div_ceil(SIDE))
    }

    /// Returns whether each brick must be fetched. That is so if the surface crosses it, or passes between it and a
    /// neighbour, or if only some of its cells have a value.
    fn crossed(&self, Extremes { lows, highs, counts }: &Extremes, scale: &Scale, surface: f64) -> Vec<bool> {
        let shape = self.shape();
        let grid = self.grid();
        let level = |value: &f64| f64::from(scale.level(*value) as f32);
        let has_below = Vec::from_iter(lows.iter().map(|low| level(low) < surface));
        let is_all_above = Vec::from_iter(lows.iter().map(|low| level(low) >= surface));
        let is_crossed = |brick: usize| {
            let at = [brick / grid[2] / grid[1], brick / grid[2] % grid[1], brick % grid[2]];
            let cells: usize = (0..3).map(|axis| SIDE.min(shape[axis] - SIDE * at[axis])).product();
            let [planes, lines, bricks] =
                from_fn(|axis| at[axis].saturating_sub(1)..grid[axis].min(at[axis] + 2));
            let mut lines =
                planes.flat_map(|plane| lines.clone().map(move |line| (plane * grid[1] + line) * grid[2]));
            let is_patchy =
                counts.as_ref().is_some_and(|counts| 0.0 < counts[brick] && counts[brick] < cells as f64);
            is_patchy
                || has_below[brick]
                    && (level(&highs[brick]) >= surface
                        || lines.any(|first| is_all_above[first..][bricks.clone()].contains(&true)))
        };
        (0..lows.len()).map(is_crossed).collect()
    }

    /// Returns the cells of each run of crossed bricks, and `reach` more on every side.
    fn boxes(&self, crossed: &[bool], reach: usize) -> Vec<[Range<usize>; 3]> {
        let shape = self.shape();
        let [_, lines, row] = self.grid();
        let cells = |axis: usize, first: usize, count: usize| {
            (SIDE * first).saturating_sub(reach)..shape[axis].min(SIDE * (first + count) + reach)
        };
        let mut boxes = Vec::new();
        for (line, bricks) in crossed.chunks(row).enumerate() {
            let mut first = 0;
            for run in bricks.chunk_by(PartialEq::eq) {
                boxes.extend(run[0].then(|| {
                    [cells(0, line / lines, 1), cells(1, line % lines, 1), cells(2, first, run.len())]
                }));
                first += run.len();
            }
        }
        boxes
    }

    /// A union takes only hyperslabs that name every axis.
    fn select(&self, drawn: [Range<usize>; 3]) -> Selection {
        let outer = self.view.outer_indices(self.variable).into_iter().map(|index| index..index + 1);
        let components =
            self.variable.shape()[field::extents(self.variable).len()..].iter().map(|width| 0..*width);
        let slab = |indices: Range<usize>| Axis::Slab {
            start: indices.start,
            stride: indices.len(),
            count: 1,
            block: indices.len(),
        };
        Selection::new(outer.chain(drawn).chain(components).map(slab))
    }
}
