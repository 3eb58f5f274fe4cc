//! VTKHDF's `UnstructuredGrid`. Points and cells are written only when they change, and later steps refer to them.

use hdf5_metno::Result;
use slabwire::ElementType;

use super::new_rows::NewRows;
use super::plan::Plan;
use crate::record::geometry::{Cells, Geometry, Points};

/// Where a step's geometry starts in the datasets.
#[derive(Clone, Copy, Default)]
pub struct Offsets {
    part: usize,
    points: usize,
    cells: usize,
    connectivity: usize,
}

/// Plans a step's points and cells. `last` is the geometry of the step before, and where that lies.
pub fn plan(
    plan: &mut Plan,
    points: &Points,
    cells: &Cells,
    last: Option<(&Geometry, Offsets)>,
) -> Result<Offsets> {
    let mut offsets = last.map(|(_, offsets)| offsets).unwrap_or_default();
    let (has_points, has_cells) = match last {
        Some((Geometry::Unstructured { points: old_points, cells: old_cells }, _)) => {
            (old_points == points, old_points.count() == points.count() && old_cells == cells)
        }
        _ => (false, false),
    };
    if !has_points {
        offsets.points =
            plan.push(NewRows::new(plan.root, "Points", &[3], ElementType::F64, points.bytes())?);
    }
    if !has_cells {
        let mut types = Vec::new();
        let mut ends = vec![0];
        let mut connectivity = Vec::new();
        for (cell_type, mut nodes) in cells.lists() {
            let count = nodes.len() / cell_type.nodes();
            types.resize(types.len() + count, cell_type as u8);
            ends.extend((1..=count).map(|cell| (connectivity.len() + cell * cell_type.nodes()) as i64));
            connectivity.append(&mut nodes);
        }
        offsets.part = plan.add("NumberOfPoints", &[], &[points.count() as i64])?;
        plan.add("NumberOfCells", &[], &[types.len() as i64])?;
        plan.add("NumberOfConnectivityIds", &[], &[connectivity.len() as i64])?;
        plan.add("Offsets", &[], &ends)?;
        offsets.cells = plan.add("Types", &[], &types)?;
        offsets.connectivity = plan.add("Connectivity", &[], &connectivity)?;
    }
    plan.add_to_steps("PartOffsets", &[], &[offsets.part])?;
    plan.add_to_steps("NumberOfParts", &[], &[1])?;
    plan.add_to_steps("PointOffsets", &[], &[offsets.points])?;
    plan.add_to_steps("CellOffsets", &[1], &[offsets.cells])?;
    plan.add_to_steps("ConnectivityIdOffsets", &[1], &[offsets.connectivity])?;
    Ok(offsets)
}
