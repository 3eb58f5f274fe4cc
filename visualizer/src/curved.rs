//! Curvilinear grids, whose coordinates have several axes, as an ocean model's latitude and longitude do.

use slabwire::{Axis, Selection, Step, Variable};

use crate::field;
use crate::part::{self, Part};
use crate::raster::fill_triangle;
use crate::ruler::{Ruler, Warp};
use crate::source::{Need, fetch};
use crate::view::Patch;

/// The pixels along each side of a warp.
const PIXELS: usize = 512;

/// Returns what a patch needs of a coordinate, which has only the last of the patch's axes.
pub fn need(coordinate: &Variable, patch: &Patch) -> Need {
    let axes = (patch.count.len() - coordinate.shape().len()..patch.count.len()).map(|axis| {
        let (start, step) = (patch.start[axis] as i64, patch.strides[axis] as i64);
        Axis::Slice { start: Some(start), stop: Some(start + step * patch.count[axis] as i64), step }
    });
    (coordinate.name().to_owned(), Selection::new(axes).into())
}

/// Works out how a slice lies in space, if a coordinate bends either of its axes. There is an entry for each axis that is drawn.
pub fn warp(
    step: &Step,
    slice: &Part,
    rulers: &[Ruler],
    coordinates: &[Option<&Variable>],
) -> slabwire::Result<Option<(Warp, Vec<f32>)>> {
    let axes = slice.patch.sides();
    let count = axes.map(|axis| slice.patch.count[axis]);
    if axes.iter().all(|axis| coordinates[*axis].is_none()) || count.contains(&1) {
        return Ok(None);
    }
    let mut centres = [Vec::new(), Vec::new()];
    for (side, axis) in axes.into_iter().enumerate() {
        let cells = 0..count[0] * count[1];
        centres[side] = match coordinates[axis] {
            Some(coordinate) => {
                let own = fetch(step, &need(coordinate, &slice.patch), |array| {
                    field::quantities(array, coordinate)
                })?;
                cells.map(|cell| own[cell % own.len()]).collect()
            }
            None => {
                cells.map(|cell| slice.positions[axis][[cell / count[1], cell % count[1]][side]]).collect()
            }
        };
    }
    let is_longitude = axes.map(|axis| coordinates[axis].is_some_and(field::is_longitude));
    let corners = [0, 1].map(|side| corners(&centres[side], count, is_longitude[side]));
    let ends = corners
        .each_ref()
        .map(|corners| part::range(corners.as_flattened().iter()).filter(|(low, high)| low < high));
    let [Some(upright), Some(across)] = ends else { return Ok(None) };
    let rulers = [(0, upright), (1, across)].map(|(side, ends)| {
        let ruler = coordinates[axes[side]].map_or(rulers[axes[side]].clone(), Ruler::of_coordinate);
        ruler.spanning(ends, PIXELS)
    });
    let mut cells = vec![-1.0; PIXELS * PIXELS];
    for (cell, (upright, across)) in corners[0].iter().zip(&corners[1]).enumerate() {
        let pixel = |corner: usize| [rulers[0].index_at(upright[corner]), rulers[1].index_at(across[corner])];
        for triangle in [[0, 1, 2], [0, 2, 3]] {
            fill_triangle(triangle.map(pixel), [PIXELS; 2], |pixel, _| cells[pixel] = cell as f32);
        }
    }
    let edges = rulers.each_ref().map(|ruler| (0..=PIXELS).map(|pixel| ruler.edge(pixel)).collect());
    Ok(Some((Warp { rulers, edges }, cells)))
}

/// Returns one coordinate of each cell's four corners, in order around it. A corner lies amid the four cells that meet there.
fn corners(centres: &[f64], count: [usize; 2], is_longitude: bool) -> Vec<[f64; 4]> {
    let of_cell = |cell: usize| {
        let at = [cell / count[1], cell % count[1]];
        let offset = |moves: [isize; 2]| {
            let row = at[0].checked_add_signed(moves[0]).filter(|row| *row < count[0])?;
            let column = at[1].checked_add_signed(moves[1]).filter(|column| *column < count[1])?;
            let offset = centres[row * count[1] + column] - centres[cell];
            // A neighbour beyond the date line is near, and not a whole turn away.
            Some(if is_longitude { offset - 360.0 * (offset / 360.0).round() } else { offset })
                .filter(|offset| offset.is_finite())
        };
        // At the rim, the grid is taken to go on as it does on the other side.
        let or_mirrored = |moves: [isize; 2]| {
            offset(moves).or(offset(moves.map(|part| -part)).map(|own| -own)).unwrap_or(0.0)
        };
        [[-1, -1], [-1, 1], [1, 1], [1, -1]].map(|[down, across]| {
            let sides = or_mirrored([down, 0]) + or_mirrored([0, across]);
            centres[cell] + (sides + offset([down, across]).unwrap_or(sides)) / 4.0
        })
    };
    (0..centres.len()).map(of_cell).collect()
}
