//! An adaptive grid as a recording has it: every block of every level, with its values on the cells.

use std::sync::Arc;

use slabwire::raw::{Query, Region, levels};
use slabwire::{Association, Error, Selection, Step, Variable};

use super::geometry::{Geometry, Level};
use super::table::{self, Table};
use crate::field;
use crate::ruler::Ruler;
use crate::source::{Need, fetch_blocks};

pub fn needs(grid: &Variable) -> Vec<Need> {
    let need =
        |level: &String| (level.clone(), Query::Blocks { selection: Selection::all(), has_values: true });
    levels::of(grid).into_iter().flatten().map(need).collect()
}

pub fn table(step: &Step, grid: &Variable) -> slabwire::Result<Table> {
    let axes = field::extents(grid).len().min(3);
    let width = grid.shape()[axes..].iter().product();
    // The coarsest level has the origin that the user gave, which is the same to the last digit whichever others there are.
    let coarsest = levels::of(grid)
        .and_then(|names| step.variables().find(|own| own.name() == names[0]))
        .unwrap_or(grid);
    let coarsest = if coarsest.shape().len() == grid.shape().len() { coarsest } else { grid };
    let origin = along_xyz(axes, 0.0, |axis| Ruler::even(coarsest, axis).edge(0));
    let spacing_of = |level: &Variable, axis| Ruler::even(level, axis).spacing().unwrap_or(1.0);
    let thickness = axes.checked_sub(1).map_or(1.0, |last| spacing_of(coarsest, last));
    let mut levels = Vec::new();
    let mut bytes = Vec::new();
    let mut error_bound = None;
    for need in needs(grid) {
        let Some(variable) = step.variables().find(|own| own.name() == need.0) else { continue };
        if variable.element_type() != grid.element_type()
            || variable.shape().get(axes..) != grid.shape().get(axes..)
        {
            return Err(Error::Invalid(format!(
                "{:?} has another type or other axes than the finest level; give all levels the same",
                variable.name()
            )));
        }
        error_bound = error_bound.or(step.error_bound(variable));
        let boxes = fetch_blocks(step, &need, |blocks, values| {
            bytes.extend_from_slice(values.bytes());
            let blocks = blocks.iter().filter(|block| !block.count.contains(&0));
            blocks.map(|block| sides(variable, block, axes)).collect()
        })?;
        let spacing = along_xyz(axes, thickness, |axis| spacing_of(variable, axis));
        levels.push(Level { spacing, boxes });
    }
    let mut columns = table::columns(grid, Association::Cells, width, bytes, error_bound);
    // These describe the step's finest level, and the file's levels have their own.
    for attributes in columns.iter_mut().filter_map(|own| own.attributes.as_mut()) {
        attributes.retain(|key, _| !["origin", "spacing", levels::LEVELS].contains(&key.as_str()));
    }
    Ok(Table { owner: None, geometry: Arc::new(Geometry::Levels { origin, axes, levels }), columns })
}

/// Returns a block's first and last cell along x, y and z.
fn sides(level: &Variable, block: &Region, axes: usize) -> slabwire::Result<[[i64; 2]; 3]> {
    if block.count[axes..] != level.shape()[axes..] {
        return Err(Error::Invalid(format!(
            "a block of {:?} has the shape {:?}, and so only some components of its cells; put them all in one block",
            level.name(),
            block.count
        )));
    }
    let ends = |axis: usize| [block.start[axis] as i64, (block.start[axis] + block.count[axis]) as i64 - 1];
    Ok(along_xyz(axes, [0, 0], ends))
}

/// The grid's last axis in space is x.
fn along_xyz<T: Copy>(axes: usize, absent: T, of_axis: impl Fn(usize) -> T) -> [T; 3] {
    [1, 2, 3].map(|from_last| axes.checked_sub(from_last).map_or(absent, &of_axis))
}
