//! What is recorded of a step.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use slabwire::Variable;
use slabwire::raw::levels;

use crate::field;
use crate::rulers;
use crate::subject::{Subjects, is_rows};

pub enum Chosen<'a> {
    /// A mesh, and its fields unless all are wanted.
    Mesh(&'a str, Option<Vec<&'a str>>),
    Levels(&'a Variable),
    /// A variable on a grid, or rows.
    Array(&'a Variable),
}

/// Returns what these names stand for, or with no names everything. What has the most axes comes first, and so gets the
/// file that the user has named.
pub fn choose<'a>(subjects: &Subjects<'a>, names: &[String]) -> Vec<Chosen<'a>> {
    let is_named = |name: &str| names.iter().any(|own| own == name);
    let parts = if names.is_empty() { parts_of_grids(subjects) } else { HashSet::new() };
    let mut meshes = BTreeMap::<&str, Vec<&str>>::new();
    let mut others = Vec::new();
    for &variable in &subjects.variables {
        let name = variable.name();
        match variable.mesh() {
            Some(mesh) if names.is_empty() || is_named(mesh) || is_named(name) => {
                meshes
                    .entry(mesh)
                    .or_default()
                    .extend(variable.association().and(name.get(mesh.len() + 1..)));
            }
            None if is_named(name) || (names.is_empty() && !parts.contains(name)) => others.push(variable),
            _ => {}
        }
    }
    let is_placed = |own: &&'a Variable| is_rows(own) && matches!(subjects.positions(own), Ok(Some(_)));
    others.sort_by_cached_key(|own| (own.is_static(), Reverse((spatial_axes(own), is_placed(own)))));
    let meshes = meshes.into_iter().map(|(mesh, fields)| {
        let is_whole = names.is_empty() || is_named(mesh);
        Chosen::Mesh(mesh, (!is_whole).then_some(fields))
    });
    let other = |own| if levels::of(own).is_some() { Chosen::Levels(own) } else { Chosen::Array(own) };
    meshes.chain(others.into_iter().map(other)).collect()
}

/// Returns how many of a variable's axes span space. Any further axes count as components.
pub fn spatial_axes(variable: &Variable) -> usize {
    if is_rows(variable) { 1 } else { field::extents(variable).len().min(3) }
}

/// Returns the variables that are in a file as part of another: levels, and static coordinates that give its points.
fn parts_of_grids<'a>(subjects: &Subjects<'a>) -> HashSet<&'a str> {
    let find = |name: &str| subjects.find(name);
    let mut parts = HashSet::new();
    for &grid in subjects.variables.iter().filter(|own| own.mesh().is_none() && !is_rows(own)) {
        if let Some(names) = levels::of(grid) {
            parts.extend(names.iter().map(String::as_str));
            continue;
        }
        let straight = rulers::coordinates_of(grid, find).0.into_iter().zip(grid.shape()).take(3);
        let straight =
            straight.filter_map(|(name, extent)| find(name?).filter(|own| own.shape() == [*extent]));
        let curved = field::curved_coordinates(grid, find)
            .into_iter()
            .flatten()
            .filter(|_| field::extents(grid).len() <= 3);
        parts
            .extend(straight.chain(curved).filter(|own| own.is_static() && *own != grid).map(Variable::name));
    }
    parts
}
