//! VTKHDF's `OverlappingAMR`. A level's group is made when the level first comes, and has no blocks in other steps.
//!
//! VTK reads only grids with three axes, so a flat one is one cell thick. VTK then cannot tell which cells a finer level
//! covers, so the file marks those.

use std::collections::HashSet;

use hdf5_metno::{Group, Result};

use super::attributes;
use super::plan::Plan;
use crate::record::geometry::{Level, each_index};
use crate::record::table::Values;

/// VTK's array of flags for each cell, and its flag for one that is not shown. VTK would clear its flag for a refined one.
const GHOSTS: &str = "vtkGhostType";
const HIDDEN: u8 = 32;

pub fn describe(root: &Group, origin: [f64; 3]) -> Result<()> {
    attributes::write_word(root, "Type", b"OverlappingAMR")?;
    attributes::write_word(root, "GridDescription", b"XYZ")?;
    attributes::list(root, "Origin", &origin)
}

/// Returns the spacings of the file's levels, with any finer ones of this step. It fails if the step has a new level
/// that is not the finest.
pub fn spacings_with(known: &[[f64; 3]], levels: &[Level]) -> Option<Vec<[f64; 3]>> {
    let mut spacings = known.to_vec();
    for level in levels.iter().filter(|level| !known.contains(&level.spacing)) {
        if spacings.len() == known.len() && known.last().is_some_and(|finest| level.spacing[0] > finest[0]) {
            return None;
        }
        spacings.push(level.spacing);
    }
    Some(spacings)
}

/// Plans a step's blocks and values. Each column has the values of all levels, end to end.
pub fn plan(
    plan: &mut Plan,
    spacings: &[[f64; 3]],
    levels: &[Level],
    columns: &[(String, Values)],
    is_flat: bool,
) -> Result<()> {
    let mut levels = levels.iter().peekable();
    let mut first_cell = 0;
    for (number, spacing) in spacings.iter().enumerate() {
        let level = levels.next_if(|level| level.spacing == *spacing);
        let boxes = level.map_or(&[][..], |level| &level.boxes);
        let cells = level.map_or(0, Level::cells);
        let offset = plan.add(&format!("Level{number}/AMRBox"), &[6], boxes.as_flattened().as_flattened())?;
        plan.add_to_steps(&format!("Level{number}/AMRBoxOffset"), &[], &[offset])?;
        plan.add_to_steps(&format!("Level{number}/NumberOfAMRBox"), &[], &[boxes.len()])?;
        for (name, Values { column, bytes, attributes }) in columns {
            let size = column.components * column.element.size();
            let bytes = bytes[first_cell * size..][..cells * size].to_vec();
            let own = Values { column: column.clone(), bytes, attributes: attributes.clone() };
            let row = Vec::from_iter((column.components != 1).then_some(column.components));
            let offset = plan.add_column(&format!("Level{number}/CellData/{name}"), &row, own)?;
            plan.add_to_steps(&format!("Level{number}/CellDataOffset/{name}"), &[], &[offset])?;
        }
        if is_flat {
            let flags = level.map(|level| refined(level, levels.peek().copied())).unwrap_or_default();
            let offset = plan.add(&format!("Level{number}/CellData/{GHOSTS}"), &[], &flags)?;
            plan.add_to_steps(&format!("Level{number}/CellDataOffset/{GHOSTS}"), &[], &[offset])?;
        }
        first_cell += cells;
    }
    Ok(())
}

pub fn create_level(root: &Group, number: usize, spacing: [f64; 3]) -> Result<()> {
    let level = root.create_group(&format!("Level{number}"))?;
    attributes::list(&level, "Spacing", &spacing)?;
    for data in ["PointData", "CellData", "FieldData"] {
        level.create_group(data)?;
        root.create_group(&format!("Steps/Level{number}/{data}Offset"))?;
    }
    Ok(())
}

/// Returns a flag for each of a level's cells.
fn refined(level: &Level, finer: Option<&Level>) -> Vec<u8> {
    let cells = |sides: [[i64; 2]; 3]| {
        let counts = [2, 1, 0].map(|axis| (sides[axis][1] + 1 - sides[axis][0]).max(0) as usize);
        each_index(counts).map(move |index| [0, 1, 2].map(|axis| sides[axis][0] + index[2 - axis] as i64))
    };
    let mut covered = HashSet::new();
    if let Some(finer) = finer {
        let ratios =
            [0, 1, 2].map(|axis| ((level.spacing[axis] / finer.spacing[axis]).round() as i64).max(1));
        for sides in &finer.boxes {
            let whole_cells = |axis: usize| {
                [(sides[axis][0] + ratios[axis] - 1) / ratios[axis], (sides[axis][1] + 1) / ratios[axis] - 1]
            };
            covered.extend(cells([0, 1, 2].map(whole_cells)));
        }
    }
    level
        .boxes
        .iter()
        .flat_map(|sides| cells(*sides))
        .map(|cell| if covered.contains(&cell) { HIDDEN } else { 0 })
        .collect()
}
