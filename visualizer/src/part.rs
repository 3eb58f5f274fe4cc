//! One part of a frame: a slice, a line, a volume, a surface, points or the probe, with what is drawn over it.

use serde::{Serialize, Serializer};

use crate::ruler::{Ruler, Warp};
use crate::view::Patch;

/// In a slice of a mesh, this stands for a place outside the mesh. NaN is a place inside that has no value.
pub const OUTSIDE: f64 = f64::NEG_INFINITY;

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Part {
    #[serde(flatten)]
    pub patch: Patch,
    /// The positions of the part's cells along each axis.
    pub positions: Vec<Vec<f64>>,
    /// Where each of those cells begins, and where the last ends. A cell of a thinned part also covers those left out after it.
    pub edges: Vec<Vec<f64>>,
    /// One value for each cell, or for each corner of a surface's triangles. A point has four: its value, and then z, y
    /// and x. The values travel after the JSON, and the page puts them here.
    #[serde(skip_serializing)]
    #[cfg_attr(test, ts(type = "Float64Array"))]
    pub values: Vec<f64>,
    pub shapes: Shapes,
    /// The magnitude for which the longest arrow stands.
    pub longest_arrow: Option<f64>,
    /// How a slice of a curvilinear grid lies in space.
    pub warp: Option<Warp>,
}

/// Places are fractions, from 0 to 1. In a slice they run with the indices, first along its vertical axis. In three
/// dimensions they are z, y and x within the frame's box.
///
/// The JSON has only the length of each list. They travel after all values, and the page puts them here.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Shapes {
    /// The two ends of each edge of a cell or a block.
    #[serde(serialize_with = "length")]
    #[cfg_attr(test, ts(type = "Float32Array"))]
    pub lines: Vec<f32>,
    /// The two ends of each stroke of an arrow.
    #[serde(serialize_with = "length")]
    #[cfg_attr(test, ts(type = "Float32Array"))]
    pub arrows: Vec<f32>,
    /// The three corners of each triangle of a surface.
    #[serde(serialize_with = "length")]
    #[cfg_attr(test, ts(type = "Float32Array"))]
    pub corners: Vec<f32>,
    /// Each point's diameter, as a fraction of the largest.
    #[serde(serialize_with = "length")]
    #[cfg_attr(test, ts(type = "Float32Array"))]
    pub sizes: Vec<f32>,
    /// For each pixel of a warp, row by row, the place of its cell among the values, or -1 if it has none.
    #[serde(serialize_with = "length")]
    #[cfg_attr(test, ts(type = "Float32Array"))]
    pub cells: Vec<f32>,
}

impl Part {
    /// Without rulers, it has no positions.
    pub fn new(patch: Patch, rulers: &[Ruler], values: Vec<f64>) -> Self {
        let cells = |axis: usize, more: usize| {
            let cells = (patch.start[axis]..).step_by(patch.strides[axis]).take(patch.count[axis] + more);
            cells.map(move |cell| cell.min(rulers[axis].count))
        };
        let position = |axis: usize, ruler: &Ruler, cell: usize| match patch.blocks {
            Some(_) => {
                ruler.position(cell).midpoint(ruler.position(ruler.count.min(cell + patch.strides[axis]) - 1))
            }
            None => ruler.position(cell),
        };
        let axes = || rulers.iter().enumerate();
        Self {
            positions: axes()
                .map(|(axis, ruler)| cells(axis, 0).map(|cell| position(axis, ruler, cell)).collect())
                .collect(),
            edges: axes()
                .map(|(axis, ruler)| cells(axis, 1).map(|cell| ruler.edge(cell)).collect())
                .collect(),
            values,
            patch,
            shapes: Shapes::default(),
            longest_arrow: None,
            warp: None,
        }
    }

    /// Returns how far along an axis of the part a position lies, from its first edge to its last.
    pub fn fraction(&self, axis: usize, position: f64) -> f32 {
        let edges = &self.edges[axis];
        ((position - edges[0]) / (edges[edges.len() - 1] - edges[0])) as f32
    }
}

impl Shapes {
    /// The lists, in the order in which they travel.
    pub fn lists(&self) -> [&[f32]; 5] {
        [&self.lines, &self.arrows, &self.corners, &self.sizes, &self.cells]
    }
}

fn length<S: Serializer>(list: &[f32], serializer: S) -> Result<S::Ok, S::Error> {
    list.len().serialize(serializer)
}

/// Returns the lowest and highest of the finite values.
pub fn range<'a>(values: impl Iterator<Item = &'a f64>) -> Option<(f64, f64)> {
    let ends = values
        .filter(|value| value.is_finite())
        .fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
    (ends.0 <= ends.1).then_some(ends)
}
