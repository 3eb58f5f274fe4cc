//! What a browser wants to see, and the parts of a variable that it amounts to.

use serde::{Deserialize, Serialize};
use slabwire::{Axis, Distribution, Selection, Spread, Variable};

use crate::field;
use crate::team::ViewerRanks;

/// The most cells along a slice's side. A larger one is thinned until the user zooms in.
const MAX_SIDE: usize = 512;

/// The most cells along the side of a rough slice. Three such slices cross a new link in about two round trips.
const ROUGH_SIDE: usize = 48;

/// A slice of at most this many cells is never rough.
const MAX_QUICK_SLICE: usize = 1 << 15;

/// The writer makes block means of a volume with this many cells in well under a round trip.
const MAX_QUICK_VOLUME: usize = 1 << 22;

/// The most points of a line.
const MAX_LINE: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct View {
    /// The variable to show. Without a name, it is the largest field.
    pub variable: Option<String>,
    /// The component of a vector to show. Without one, the magnitude is shown.
    pub component: Option<usize>,
    /// For a variable with more than three axes, the index on each axis before the last three. Without one, it is 0.
    pub outer: Vec<usize>,
    /// The index at which each of the last three axes is sliced. Without one, it is sliced in the middle.
    pub at: [Option<usize>; 3],
    /// For each slice, the ranges of indices that it shows: first on its vertical axis, and then across. A line has only the first.
    pub zoom: [Option<[[usize; 2]; 2]>; 3],
    /// The indices of the cell whose value is charted over time.
    pub probe: Option<Vec<usize>>,
    /// For a mesh, the z, y and x at which it is cut. They stand in for `at`.
    #[cfg_attr(test, ts(skip))]
    pub planes: [Option<f64>; 3],
    /// Whether the edges of a mesh's cells are drawn, or those of an adaptive grid's blocks.
    pub edges: bool,
    /// The vector field of the same mesh or particles to draw as arrows.
    pub arrows: Option<String>,
    /// The field of the same particles that gives their sizes.
    pub sizes: Option<String>,
    /// The most cells of the volume that the browser can take. With 0 it gets no volume, and no surface.
    pub cells: usize,
    /// Whether each cell of a coarse volume is the maximum of its block, and not the mean.
    pub peaks: bool,
    /// Whether the histogram's bins are equal on a logarithmic scale.
    pub log: bool,
}

/// How much a frame is to have.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Detail {
    /// The most cells of the volume, or the most particles.
    pub cells: usize,
    /// Whether large parts that did not come with the step are thinned, so that they come at once.
    pub is_rough: bool,
    /// Whether the user is waiting for no other frame, so that this one may take its time.
    pub is_held: bool,
}

/// How the cells of a block are combined into one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Blocks {
    Means,
    Maxima,
}

/// Evenly spaced cells, with an entry for each axis that is drawn.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Patch {
    pub role: Role,
    pub start: Vec<usize>,
    pub strides: Vec<usize>,
    pub count: Vec<usize>,
    /// If this is set, each cell stands for the whole block up to the next.
    pub blocks: Option<Blocks>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase", tag = "kind", content = "cut")]
pub enum Role {
    /// A slice, with the axis that is held fixed. A variable with two axes is shown whole, and has no such axis.
    Slice(Option<usize>),
    Line,
    Volume,
    Surface,
    Points,
    Probe,
}

impl Detail {
    /// All that a view asks for, with at most so many cells in the volume.
    pub fn full(cells: usize) -> Self {
        Self { cells, is_rough: false, is_held: true }
    }
}

impl View {
    /// Whether they differ at most in the size of their volumes.
    pub fn looks_like(&self, other: &Self) -> bool {
        let plain = |view: &Self| Self { cells: view.cells.min(1), ..view.clone() };
        plain(self) == plain(other)
    }

    /// Returns the index on each of the variable's axes before those that are drawn.
    pub fn outer_indices(&self, variable: &Variable) -> Vec<usize> {
        let extents = field::extents(variable);
        let outer = extents[..extents.len() - drawn_shape(variable).len()].iter().enumerate();
        outer
            .map(|(axis, extent)| self.outer.get(axis).copied().unwrap_or(0).min(extent.saturating_sub(1)))
            .collect()
    }

    /// Selects these indices of the axes that are drawn.
    pub fn select(&self, variable: &Variable, drawn: impl IntoIterator<Item = Axis>) -> Selection {
        let outer = self.outer_indices(variable).into_iter().map(|index| Axis::Index(index as i64));
        Selection::new(outer.chain(drawn))
    }

    /// Returns the patches that this view shows of a grid. The volume gets at most `cells` cells, which is what the link
    /// can take. An adaptive grid is thinned only by powers of two, so that the same holds for its coarser levels.
    pub fn patches(&self, shape: &[usize], cells: usize, is_adaptive: bool) -> Vec<Patch> {
        let rounded = |stride: usize| if is_adaptive { stride.next_power_of_two() } else { stride };
        let whole = |role| Patch {
            role,
            start: vec![0; shape.len()],
            strides: vec![1; shape.len()],
            count: shape.to_vec(),
            blocks: None,
        };
        let cuts = if shape.len() < 3 { vec![None] } else { vec![Some(0), Some(1), Some(2)] };
        let mut patches = Vec::from_iter(cuts.into_iter().zip(self.zoom).map(|(cut, zoom)| {
            let mut slice = whole(if shape.len() == 1 { Role::Line } else { Role::Slice(cut) });
            for (axis, [from, to]) in
                (0..shape.len()).filter(|&axis| Some(axis) != cut).zip(zoom.into_iter().flatten())
            {
                slice.start[axis] = from.min(shape[axis] - 1);
                slice.count[axis] = to.clamp(slice.start[axis] + 1, shape[axis]) - slice.start[axis];
            }
            if let Some(axis) = cut {
                slice.start[axis] = self.at[axis].unwrap_or(shape[axis] / 2).min(shape[axis] - 1);
                slice.count[axis] = 1;
            }
            slice.thinned(|count| rounded(count.div_ceil(if shape.len() == 1 { MAX_LINE } else { MAX_SIDE })))
        }));
        if shape.len() == 3 && self.cells > 0 {
            // No side is thinned below 8 cells, or is longer than every browser's textures may be.
            let thinned = |stride: usize| {
                whole(Role::Volume).thinned(|count| rounded(stride.min(count / 8).max(count.div_ceil(256))))
            };
            let strides = 1..=shape.iter().copied().max().unwrap_or(1);
            patches.extend(
                strides.map(thinned).find(|volume| volume.cells() <= cells.min(self.cells).max(4096)),
            );
        }
        let is_inside =
            |at: &Vec<usize>| at.len() == shape.len() && at.iter().zip(shape).all(|(at, extent)| at < extent);
        patches.extend(self.probe.clone().filter(is_inside).map(|start| Patch {
            start,
            count: vec![1; shape.len()],
            ..whole(Role::Probe)
        }));
        patches
    }
}

impl Patch {
    pub fn cells(&self) -> usize {
        self.count.iter().product()
    }

    pub fn is_slice(&self) -> bool {
        matches!(self.role, Role::Slice(_))
    }

    /// The vertical axis of a slice, and the one across. For the probe, they are the last two.
    pub fn sides(&self) -> [usize; 2] {
        match self.role {
            Role::Slice(Some(1)) => [0, 2],
            Role::Slice(Some(2)) => [0, 1],
            _ => [self.count.len() - 2, self.count.len() - 1],
        }
    }

    /// Returns a patch that comes at once, if this one of a grid with that shape would not.
    pub fn rough(&self, shape: &[usize]) -> Option<Self> {
        let side = match self.role {
            Role::Slice(_) if self.cells() > MAX_QUICK_SLICE => ROUGH_SIDE,
            Role::Volume if shape.iter().product::<usize>() > MAX_QUICK_VOLUME => ROUGH_SIDE / 3,
            _ => return None,
        };
        // A power of two suits the levels of an adaptive grid too.
        Some(Self { blocks: None, ..self.clone() }.thinned(|count| count.div_ceil(side).next_power_of_two()))
    }

    /// Keeps one cell in so many, which `factor` gives for an axis with some count of them.
    fn thinned(mut self, factor: impl Fn(usize) -> usize) -> Self {
        for (count, stride) in self.count.iter_mut().zip(&mut self.strides) {
            let factor = factor(*count).max(1);
            *stride *= factor;
            *count = count.div_ceil(factor);
        }
        self
    }
}

/// Returns the lengths of the axes that are drawn, which are the last three in space.
pub fn drawn_shape(variable: &Variable) -> &[usize] {
    let extents = field::extents(variable);
    &extents[extents.len().saturating_sub(3)..]
}

/// Returns this rank's part of a selection, divided along the first axis whatever the variable's shape is. `axes`
/// must have an entry for every axis.
pub fn own_share(axes: Vec<Axis>, team: &ViewerRanks) -> slabwire::Result<Selection> {
    let grid = Vec::from_iter((0..axes.len()).map(|axis| if axis == 0 { team.size() } else { 1 }));
    Ok(match grid.first() {
        None | Some(1) => Selection::new(axes),
        Some(_) => Selection::new(axes).distributed(Distribution::new(
            &vec![Spread::Block; grid.len()],
            &grid,
            team.rank(),
        )?),
    })
}
