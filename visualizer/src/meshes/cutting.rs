//! Samples a mesh at the points of a slice. Within a cell, values are interpolated linearly between its corners.

use slabwire::CellType;

use super::arrows::{self, Arrow};
use super::sample::{Sample, Vertex};
use crate::part::{self, OUTSIDE, Part};
use crate::raster::{blend, fill_triangle};

/// A slice has about this many arrows along its longer side.
const ARROWS: f64 = 20.0;

/// A cell that has no area in the slice is drawn this many samples wide, to each side.
const STROKE: f64 = 1.0;

/// An even grid of points in the plane of a slice.
struct Grid {
    /// Which of z, y and x run along its rows and its columns.
    axes: [usize; 2],
    first: [f64; 2],
    spacing: [f64; 2],
    size: [usize; 2],
}

/// Fills in the values of a slice or of the probe, and what is drawn over it. Also returns the range of the values in the cut.
pub fn cut(mut part: Part, sample: &Sample, has_edges: bool) -> (Part, Option<(f64, f64)>) {
    let sides = part.patch.sides();
    // A flat mesh has no z among its rulers.
    let lacking = 3 - part.positions.len();
    let plane = (0..part.positions.len())
        .find(|axis| !sides.contains(axis))
        .map(|axis| (axis, part.positions[axis][0]));
    let grid = Grid {
        axes: sides.map(|side| side + lacking),
        first: sides.map(|side| part.positions[side][0]),
        spacing: sides.map(|side| part.edges[side][1] - part.edges[side][0]),
        size: sides.map(|side| part.patch.count[side]),
    };
    let coarse = grid.for_arrows();
    let mut values = vec![OUTSIDE; grid.size[0] * grid.size[1]];
    let mut vectors = vec![None; coarse.size[0] * coarse.size[1]];
    let mut lines = Vec::new();
    let mut range = None;
    let mut polygon = Vec::new();
    sample.for_each_cell(|cell_type, corners| {
        polygon.clear();
        match plane {
            Some(plane) => cross_section(cell_type, corners, plane, grid.axes, &mut polygon),
            None if cell_type.faces().is_empty() => polygon.extend(corners),
            None => {}
        }
        let ends = range.into_iter().flat_map(<[f64; 2]>::from);
        range = part::range(Vec::from_iter(ends).iter().chain(polygon.iter().map(|corner| &corner.value)));
        grid.fill(&polygon, |point, corners, weights| {
            values[point] = blend(corners.map(|corner| corner.value), weights)
        });
        if !sample.vectors.is_empty() && polygon.len() > 2 {
            coarse.fill(&polygon, |point, corners, weights| {
                vectors[point] =
                    Some(grid.axes.map(|axis| blend(corners.map(|corner| corner.vector[axis]), weights)));
            });
        }
        if has_edges {
            let ends = (0..polygon.len()).flat_map(|corner| [corner, (corner + 1) % polygon.len()]);
            lines.extend(
                ends.flat_map(|end| sides.map(|side| part.fraction(side, polygon[end].at[side + lacking]))),
            );
        }
    });
    let arrow = |(point, vector): (usize, &Option<[f64; 2]>)| {
        let at = [0, 1].map(|side| {
            coarse.first[side]
                + coarse.spacing[side] * [point / coarse.size[1], point % coarse.size[1]][side] as f64
        });
        vector.map(|[up, across]| Arrow { at: [0.0, at[0], at[1]], vector: [0.0, up, across] })
    };
    let (strokes, longest) = arrows::strokes(
        &Vec::from_iter(vectors.iter().enumerate().filter_map(arrow)),
        0.9 * coarse.spacing[0].max(coarse.spacing[1]),
    );
    part.shapes.arrows =
        strokes.iter().flat_map(|end| [0, 1].map(|side| part.fraction(sides[side], end[side + 1]))).collect();
    part.shapes.lines = lines;
    part.longest_arrow = longest;
    part.values = values;
    (part, range)
}

/// Adds the corners of the figure in which a plane across `axis` meets a cell, in order around it.
fn cross_section(
    cell_type: CellType,
    corners: &[Vertex],
    (axis, position): (usize, f64),
    sides: [usize; 2],
    polygon: &mut Vec<Vertex>,
) {
    let mut cross = |from: usize, to: usize| {
        let (a, b) = (corners[from], corners[to]);
        if (a.at[axis] > position) != (b.at[axis] > position) {
            let part = (position - a.at[axis]) / (b.at[axis] - a.at[axis]);
            let mix = |a: f64, b: f64| blend([a, b, b], [0.0, part, 0.0]);
            let mix_all = |a: [f64; 3], b: [f64; 3]| [0, 1, 2].map(|axis| mix(a[axis], b[axis]));
            polygon.push(Vertex {
                at: mix_all(a.at, b.at),
                value: mix(a.value, b.value),
                vector: mix_all(a.vector, b.vector),
            });
        }
    };
    match cell_type.faces() {
        [] => (0..corners.len()).for_each(|corner| cross(corner, (corner + 1) % corners.len())),
        // Two faces have each edge, and run along it in opposite directions.
        faces => faces.iter().for_each(|face| {
            let edges = (0..face.len()).map(|corner| (face[corner], face[(corner + 1) % face.len()]));
            edges.filter(|(from, to)| from < to).for_each(|(from, to)| cross(from, to));
        }),
    }
    if polygon.len() > 3 {
        let middle = sides
            .map(|side| polygon.iter().map(|corner| corner.at[side]).sum::<f64>() / polygon.len() as f64);
        let angle =
            |corner: &Vertex| (corner.at[sides[0]] - middle[0]).atan2(corner.at[sides[1]] - middle[1]);
        polygon.sort_by(|a, b| angle(a).total_cmp(&angle(b)));
    }
}

impl Grid {
    /// A coarser grid over the same area, with about the same spacing along both sides.
    fn for_arrows(&self) -> Self {
        let lengths = [0, 1].map(|side| self.spacing[side] * self.size[side] as f64);
        let size =
            lengths.map(|length| (ARROWS * length / lengths[0].max(lengths[1])).round().max(1.0) as usize);
        let spacing = [0, 1].map(|side| lengths[side] / size[side] as f64);
        Self {
            axes: self.axes,
            first: [0, 1].map(|side| self.first[side] + spacing[side] / 2.0),
            spacing,
            size,
        }
    }

    /// Hands each point that a convex polygon covers to `visit`, with the three corners around it and their weights.
    fn fill(&self, polygon: &[Vertex], mut visit: impl FnMut(usize, [&Vertex; 3], [f64; 3])) {
        let place = |corner: &Vertex| {
            [0, 1].map(|side| (corner.at[self.axes[side]] - self.first[side]) / self.spacing[side])
        };
        let mut fill = |places, corners| {
            fill_triangle(places, self.size, |point, weights| visit(point, corners, weights))
        };
        match polygon {
            [] => {}
            [a] | [a, _] => {
                let b = &polygon[polygon.len() - 1];
                let [from, to] = [a, b].map(place);
                let (sin, cos) = (to[0] - from[0]).atan2(to[1] - from[1]).sin_cos();
                let beside = |[row, column]: [f64; 2], along: f64, across: f64| {
                    [
                        row + STROKE * (along * sin + across * cos),
                        column + STROKE * (along * cos - across * sin),
                    ]
                };
                let strip = [
                    beside(from, -1.0, -1.0),
                    beside(from, -1.0, 1.0),
                    beside(to, 1.0, 1.0),
                    beside(to, 1.0, -1.0),
                ];
                fill([strip[0], strip[1], strip[2]], [a, a, b]);
                fill([strip[0], strip[2], strip[3]], [a, b, b]);
            }
            [first, rest @ ..] => rest.windows(2).for_each(|pair| {
                let corners = [first, &pair[0], &pair[1]];
                fill(corners.map(place), corners);
            }),
        }
    }
}
