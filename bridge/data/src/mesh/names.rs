//! The names of a mesh's variables, and of the attributes that tie them to it.

use super::CellType;
use crate::{Error, Result, check_name};

/// Rows of a code and a count. A piece has one for its points, one for each list of cells, and one if it has ghosts.
pub const PIECES: &str = "pieces";
pub const POINTS: &str = "points";
/// Where the points of a static mesh are in this step.
pub const MOVED_POINTS: &str = "moved_points";
pub const GLOBAL_IDS: &str = "global_ids";
pub const GHOSTS: &str = "ghosts";
const CELLS: &str = "cells/";

/// The codes in [`PIECES`] that are not those of cell types.
pub const POINTS_CODE: u64 = 0;
pub const GHOSTS_CODE: u64 = 255;

/// Every variable of a mesh has this attribute, whose value is the mesh's name.
pub const MESH: &str = "mesh";
/// A field has this attribute, whose value is "points" or "cells".
pub const ASSOCIATION: &str = "association";
/// An attribute of [`PIECES`]: the number that cells give to a piece's first point.
pub const FIRST_NODE: &str = "first_node";

pub fn of(mesh: &str, part: &str) -> String {
    format!("{mesh}/{part}")
}

pub fn cells(cell_type: CellType) -> String {
    format!("{CELLS}{cell_type}")
}

/// What a subscription names if it wants all of a mesh's fields.
pub fn all_fields(mesh: &str) -> String {
    of(mesh, "")
}

pub fn check_mesh(mesh: &str) -> Result<()> {
    check_name("a mesh", mesh)?;
    if mesh.contains('/') {
        return Err(Error::Invalid(format!("{mesh:?} cannot name a mesh; leave out the '/'")));
    }
    Ok(())
}

pub fn check_field(field: &str) -> Result<()> {
    check_name("a field", field)?;
    if [PIECES, POINTS, MOVED_POINTS, GLOBAL_IDS, GHOSTS].contains(&field) || field.starts_with(CELLS) {
        return Err(Error::Invalid(format!(
            "{field:?} cannot name a field, since it names a part of every mesh; choose another name"
        )));
    }
    Ok(())
}
