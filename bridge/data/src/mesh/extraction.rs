//! Works out which cells and points of a piece a reader gets.

use std::ops::RangeInclusive;

use super::stored::{Rows, StoredPiece};
use super::surface::{CellList, outer_faces};
use super::{Association, CellType, Portion};
use crate::allocation::Purpose::Array;
use crate::allocation::{reserve, with_capacity, zeroed};
use crate::numbers::{each, for_each_real, is_real};
use crate::{Error, Result};

/// The rows of a piece's variables that are taken. `None` stands for all of them.
#[derive(Debug)]
pub(super) struct Taken {
    pub points: Option<Vec<u32>>,
    /// For each cell that is sent, the cell of the piece that it is or belongs to.
    pub cells: Option<Vec<u32>>,
    pub cell_counts: Vec<(CellType, usize)>,
}

/// A point's sides have a bit for each of the box's six walls that it is beyond, and one for each side of the plane. A
/// cell is left out if all its nodes share a bit.
const BELOW_PLANE: u8 = 1 << 6;
const ABOVE_PLANE: u8 = 1 << 7;

/// Returns what is taken, and the nodes of those cells in the new numbering.
pub(super) fn extract(piece: &StoredPiece, portion: &Portion) -> Result<(Taken, Vec<u32>)> {
    let sides = sides_of_points(piece, portion)?;
    if !sides.is_empty() && sides.iter().fold(u8::MAX, |all, own| all & own) != 0 {
        return Ok((
            Taken { points: Some(Vec::new()), cells: Some(Vec::new()), cell_counts: Vec::new() },
            Vec::new(),
        ));
    }
    let mut conditions = Vec::new();
    for (field, range) in &portion.conditions {
        conditions.push((piece.fields[&**field].0, matches(field, piece.fields[&**field].1, range)?));
    }
    let mut is_ghost = zeroed::<bool>(piece.ghosts.map_or(0, |flags| flags.len()), Array)?;
    if let Some(flags) = piece.ghosts.filter(|flags| flags.width == 1) {
        for_each_real(flags.element, flags.bytes, |place, flag| is_ghost[place] = flag != 0.0);
    }
    let is_ghost = |item: u32| is_ghost.get(item as usize) == Some(&true);

    if piece.is_particles {
        let is_taken = |point: &u32| {
            sides.get(*point as usize).is_none_or(|sides| *sides == 0)
                && conditions.iter().all(|(_, matches)| matches.get(*point as usize) == Some(&true))
                && !is_ghost(*point)
        };
        let mut points = with_capacity(piece.point_count, Array)?;
        points.extend((0..piece.point_count as u32).filter(is_taken));
        let is_kept = thinning(portion, points.len());
        let mut places = 0..;
        points.retain(|_| places.next().is_some_and(&is_kept));
        points.shrink_to_fit();
        let points = (points.len() < piece.point_count).then_some(points);
        return Ok((Taken { points, cells: None, cell_counts: Vec::new() }, Vec::new()));
    }

    let is_taken = |cell: u32, nodes: &[u32]| {
        let matches = |(on, matches): &(Association, Vec<bool>)| match on {
            Association::Points => nodes.iter().any(|node| matches[*node as usize]),
            Association::Cells => matches[cell as usize],
        };
        (sides.is_empty() || nodes.iter().fold(u8::MAX, |all, node| all & sides[*node as usize]) == 0)
            && conditions.iter().all(matches)
    };
    let mut lists = select_cells(piece, is_taken)?;
    // A ghost hides the face that it shares with a real cell, so the ghosts go only after the surface is found.
    if portion.is_surface {
        lists = outer_faces(lists, piece.point_count)?;
    }
    if piece.ghosts.is_some() {
        lists.iter_mut().for_each(|list| list.retain(|parent| !is_ghost(parent)));
    }
    if portion.gap > 0 || portion.fraction.is_some() {
        let is_kept = thinning(portion, lists.iter().map(|list| list.parents.len()).sum());
        let mut places = 0..;
        lists.iter_mut().for_each(|list| list.retain(|_| places.next().is_some_and(&is_kept)));
    }
    renumber(piece, lists, portion, portion.is_surface)
}

/// Returns the lowest and the highest corner of the box around the finite points.
pub(super) fn bounds(piece: &StoredPiece) -> [[f64; 3]; 2] {
    let mut bounds = [[f64::INFINITY; 3], [f64::NEG_INFINITY; 3]];
    for_each_point(piece.points, |_, point| {
        if point.iter().all(|part| part.is_finite()) {
            for (axis, part) in point.into_iter().enumerate() {
                bounds[0][axis] = bounds[0][axis].min(part);
                bounds[1][axis] = bounds[1][axis].max(part);
            }
        }
    });
    bounds
}

fn for_each_point(points: Rows, mut visit: impl FnMut(usize, [f64; 3])) {
    let mut point = [0.0; 3];
    let mut axis = 0;
    let mut number = 0;
    for_each_real(points.element, points.bytes, |_, part| {
        point[axis.min(2)] = part;
        axis += 1;
        if axis == points.width {
            visit(number, point);
            axis = 0;
            number += 1;
        }
    });
}

/// The list is empty if the positions do not matter.
fn sides_of_points(piece: &StoredPiece, portion: &Portion) -> Result<Vec<u8>> {
    if !portion.depends_on_positions() {
        return Ok(Vec::new());
    }
    let mut sides = zeroed(piece.point_count, Array)?;
    for_each_point(piece.points, |number, point| {
        let mut own = 0;
        if let Some((low, high)) = portion.within {
            for axis in 0..3 {
                own |= u8::from(point[axis] < low[axis]) << axis
                    | u8::from(point[axis] > high[axis]) << (3 + axis);
            }
        }
        if let Some((origin, normal)) = portion.plane {
            let height: f64 = (0..3).map(|axis| (point[axis] - origin[axis]) * normal[axis]).sum();
            own |= if height < 0.0 { BELOW_PLANE } else { u8::from(height > 0.0) * ABOVE_PLANE };
        }
        sides[number] = if point.iter().any(|part| part.is_nan()) { u8::MAX } else { own };
    });
    Ok(sides)
}

fn matches(field: &str, rows: Rows, range: &RangeInclusive<f64>) -> Result<Vec<bool>> {
    if rows.width != 1 || !is_real(rows.element) {
        return Err(Error::Invalid(format!(
            "the field {field:?} cannot filter a mesh; name one with a real number in each row"
        )));
    }
    let mut matches = zeroed(rows.len(), Array)?;
    for_each_real(rows.element, rows.bytes, |row, value| matches[row] = range.contains(&value));
    Ok(matches)
}

/// Returns whether the item at each place among `count` is kept.
fn thinning(portion: &Portion, count: usize) -> impl Fn(usize) -> bool + use<> {
    let [from, to, parts] = portion.fraction.unwrap_or([0, 1, 1]);
    let place_of = |part: usize| (count as u128 * part as u128 / parts.max(1) as u128) as usize;
    let places = place_of(from)..place_of(to);
    let stride = portion.gap.saturating_add(1);
    move |place| places.contains(&place) && place % stride == 0
}

fn select_cells(piece: &StoredPiece, is_taken: impl Fn(u32, &[u32]) -> bool) -> Result<Vec<CellList>> {
    let misfit = |cell_type| {
        Error::Invalid(format!(
            "a piece has {cell_type} cells that do not fit its points; put them with the calls for meshes"
        ))
    };
    let mut lists = Vec::new();
    let mut cell = 0;
    for &(cell_type, rows) in piece.cells.iter().filter(|(_, rows)| rows.len() > 0) {
        let mut list = CellList::new(cell_type);
        let mut buffer = [0; 32];
        let size = rows.element.size();
        if rows.width != cell_type.nodes() || ![4, 8].contains(&size) {
            return Err(misfit(cell_type));
        }
        for row in rows.bytes.chunks_exact(rows.row_bytes()) {
            let nodes = &mut buffer[..rows.width];
            let mut highest = 0;
            let mut store = |node: &mut u32, given: u64| {
                let number = given.wrapping_sub(piece.first_node);
                highest = number.max(highest);
                *node = number as u32;
            };
            match size {
                4 => {
                    nodes.iter_mut().zip(each::<u32>(row)).for_each(|(node, given)| store(node, given.into()))
                }
                _ => nodes.iter_mut().zip(each::<u64>(row)).for_each(|(node, given)| store(node, given)),
            }
            if highest >= piece.point_count as u64 {
                return Err(misfit(cell_type));
            }
            if is_taken(cell, nodes) {
                list.push(cell, nodes.iter().copied())?;
            }
            cell += 1;
        }
        lists.push(list);
    }
    Ok(lists)
}

/// Keeps only the points that the cells use, in their old order. A whole piece keeps all its points.
fn renumber(
    piece: &StoredPiece,
    lists: Vec<CellList>,
    portion: &Portion,
    are_faces: bool,
) -> Result<(Taken, Vec<u32>)> {
    let cell_counts = Vec::from_iter(lists.iter().map(|list| (list.cell_type, list.parents.len())));
    let mut nodes = Vec::new();
    let mut parents = Vec::new();
    for mut list in lists {
        reserve(&mut nodes, list.nodes.len(), Array)?;
        reserve(&mut parents, list.parents.len(), Array)?;
        nodes.append(&mut list.nodes);
        parents.append(&mut list.parents);
    }
    let is_narrowed = *portion != Portion { has_bounds: portion.has_bounds, ..Portion::default() };
    if parents.len() == piece.cell_count() && !(parents.is_empty() && is_narrowed) && !are_faces {
        return Ok((Taken { points: None, cells: None, cell_counts }, nodes));
    }
    let mut numbers = zeroed::<u32>(piece.point_count, Array)?;
    nodes.iter().for_each(|node| numbers[*node as usize] = 1);
    let mut points = with_capacity(numbers.iter().filter(|is_used| **is_used == 1).count(), Array)?;
    for (point, number) in numbers.iter_mut().enumerate().filter(|(_, is_used)| **is_used == 1) {
        *number = points.len() as u32;
        points.push(point as u32);
    }
    nodes.iter_mut().for_each(|node| *node = numbers[*node as usize]);
    Ok((Taken { points: Some(points), cells: Some(parents), cell_counts }, nodes))
}
