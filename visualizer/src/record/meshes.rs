//! A mesh as a recording has it: its pieces joined, with a table for each field.

use std::sync::Arc;

use slabwire::raw::mesh_names;
use slabwire::{Association, ElementType, MeshSelection, Step, Variable};

use super::geometry::{Cells, Geometry, Points};
use super::table::{self, Column, Table, Values};
use crate::rows;
use crate::source::fetch_mesh;

pub fn selection(fields: Option<Vec<&str>>) -> MeshSelection {
    fields.map_or(MeshSelection::all(), |fields| MeshSelection::all().fields(fields))
}

pub fn tables(step: &Step, name: &str, selection: MeshSelection) -> slabwire::Result<Vec<Table>> {
    let mesh = fetch_mesh(step, name, selection)?;
    let find = |part: &str| {
        let wanted = mesh_names::of(name, part);
        step.variables().find(|own| own.name() == wanted)
    };
    let points = find(mesh_names::MOVED_POINTS).or(find(mesh_names::POINTS));
    let points =
        Points::listed(&points.map(|variable| rows::vectors(&mesh.points, variable)).unwrap_or_default());
    let lists = mesh.cells.iter().map(|(cell_type, nodes)| Ok((*cell_type, nodes.values::<i64>()?.to_vec())));
    let cells = if mesh.cells.is_empty() {
        Cells::Vertices(points.count())
    } else {
        Cells::Listed(lists.collect::<slabwire::Result<_>>()?)
    };
    let geometry = Arc::new(Geometry::Unstructured { points, cells });
    let table = |columns| Table { owner: Some(name.to_owned()), geometry: geometry.clone(), columns };

    let ids_name = mesh_names::of(name, mesh_names::GLOBAL_IDS);
    let ids = mesh.global_ids.map(|ids| Values::plain(ids_name, ElementType::I64, ids.bytes().to_vec()));
    let is_static = find(mesh_names::GLOBAL_IDS).is_some_and(Variable::is_static);
    let ids = ids.map(|ids| Values { column: Column { is_static, ..ids.column }, ..ids });
    let mut tables = Vec::from_iter(ids.map(|ids| table(vec![ids])));
    for (on, fields) in [(Association::Points, &mesh.point_data), (Association::Cells, &mesh.cell_data)] {
        for (variable, array) in fields.iter().filter_map(|(field, array)| Some((find(field)?, array))) {
            tables.push(table(table::columns(
                variable,
                on,
                rows::width(variable),
                array.bytes().to_vec(),
                None,
            )));
        }
    }
    if tables.is_empty() {
        tables.push(table(Vec::new()));
    }
    Ok(tables)
}
