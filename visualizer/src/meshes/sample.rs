//! A part of a mesh or of particles, as plain numbers. Positions and vectors have z first, as a grid's axes do.

use std::collections::BTreeMap;

use slabwire::{Array, Association, CellType, Mesh, MeshSelection, Selection, Step, Variable};

use crate::source::{fetch, fetch_mesh};
use crate::subject::{Subject, Subjects, Support};
use crate::view::View;
use crate::{part, rows};

/// The variables that a view takes its colours, its arrows and its sizes from.
pub struct Wanted<'a> {
    pub subject: Subject<'a>,
    component: Option<usize>,
    arrows: Option<&'a Variable>,
    sizes: Option<&'a Variable>,
}

pub struct Sample {
    pub points: Vec<[f64; 3]>,
    pub cells: BTreeMap<CellType, Array>,
    pub values: Vec<f64>,
    are_values_on_cells: bool,
    /// It is empty unless arrows are wanted.
    pub vectors: Vec<[f64; 3]>,
    are_vectors_on_cells: bool,
    /// It is empty unless sizes are wanted.
    pub sizes: Vec<f64>,
    /// The lowest and the highest corner of the whole, with x first, if that is known.
    pub bounds: Option<[[f64; 3]; 2]>,
}

/// A corner of a cell, or a point between two.
#[derive(Debug, Clone, Copy, Default)]
pub struct Vertex {
    pub at: [f64; 3],
    pub value: f64,
    pub vector: [f64; 3],
}

impl<'a> Wanted<'a> {
    pub fn new(view: &View, subject: &Subject<'a>, subjects: &Subjects<'a>) -> Self {
        let siblings = subjects.siblings(subject);
        let find =
            |name: &Option<String>| siblings.iter().copied().find(|own| Some(own.name()) == name.as_deref());
        let arrows = find(&view.arrows).filter(|own| rows::is_vector(own));
        Self { subject: subject.clone(), component: view.component, arrows, sizes: find(&view.sizes) }
    }

    /// Selects the fields of a mesh.
    pub fn fields(&self) -> MeshSelection {
        MeshSelection::all().fields(self.columns().filter_map(field_name))
    }

    /// All variables that are needed, other than those that make up a mesh.
    pub fn columns(&self) -> impl Iterator<Item = &'a Variable> {
        let positions =
            if let Support::Particles(positions) = &self.subject.support { &positions[..] } else { &[] };
        let positions = positions.iter().map(|(variable, _)| *variable);
        [self.subject.variable].into_iter().chain(self.arrows).chain(self.sizes).chain(positions)
    }
}

impl Sample {
    pub fn of_mesh(
        step: &Step,
        name: &str,
        selection: MeshSelection,
        wanted: &Wanted<'_>,
    ) -> slabwire::Result<Self> {
        let Mesh { points, cells, point_data, cell_data, bounds, .. } = fetch_mesh(step, name, selection)?;
        let array = |variable| {
            field_name(variable)
                .and_then(|name| point_data.get(name).or(cell_data.get(name)))
                .unwrap_or(&points)
        };
        let is_on_cells = |variable: &Variable| variable.association() == Some(Association::Cells);
        let variable = wanted.subject.variable;
        let placed =
            if let Support::Mesh { points, .. } = wanted.subject.support { points } else { variable };
        Ok(Self {
            points: reversed(rows::vectors(&points, placed)),
            values: rows::scalars(array(variable), variable, wanted.component)?,
            are_values_on_cells: is_on_cells(variable),
            vectors: wanted.arrows.map(|own| reversed(rows::vectors(array(own), own))).unwrap_or_default(),
            are_vectors_on_cells: wanted.arrows.is_some_and(is_on_cells),
            sizes: wanted
                .sizes
                .map(|own| rows::scalars(array(own), own, None))
                .transpose()?
                .unwrap_or_default(),
            cells,
            bounds,
        })
    }

    pub fn of_rows(step: &Step, selection: &Selection, wanted: &Wanted) -> slabwire::Result<Self> {
        let need = |variable: &Variable| (variable.name().to_owned(), selection.clone().into());
        let scalars =
            |own: &Variable, component| fetch(step, &need(own), |array| rows::scalars(array, own, component));
        let vectors =
            |own: &Variable| fetch(step, &need(own), |array| Ok(reversed(rows::vectors(array, own))));
        let values = scalars(wanted.subject.variable, wanted.component)?;
        let mut points = vec![[0.0; 3]; values.len()];
        if let Support::Particles(positions) = &wanted.subject.support {
            positions.iter().try_fold(0, |axis, (own, field)| {
                fetch(step, &need(own), |array| {
                    Ok(rows::read_vectors(array.bytes(), own, *field, axis, &mut points))
                })
            })?;
        }
        let ends = [0, 1, 2].map(|axis| part::range(points.iter().map(|point| &point[axis])));
        Ok(Self {
            bounds: ends.iter().all(Option::is_some).then(|| {
                let ends = ends.map(Option::unwrap_or_default);
                [ends.map(|(low, _)| low), ends.map(|(_, high)| high)]
            }),
            points: reversed(points),
            cells: BTreeMap::new(),
            values,
            are_values_on_cells: false,
            vectors: wanted.arrows.map(vectors).transpose()?.unwrap_or_default(),
            are_vectors_on_cells: false,
            sizes: wanted.sizes.map(|own| scalars(own, None)).transpose()?.unwrap_or_default(),
        })
    }

    /// Hands each cell's linear type and corners to `visit`.
    pub fn for_each_cell(&self, mut visit: impl FnMut(CellType, &[Vertex])) {
        let mut cell = 0;
        let mut corners = Vec::new();
        for (cell_type, nodes) in &self.cells {
            for nodes in nodes.values::<i64>().unwrap_or_default().chunks_exact(cell_type.nodes()) {
                corners.clear();
                corners.extend(nodes[..cell_type.linear().nodes()].iter().map(|&node| {
                    let row = |is_on_cells| if is_on_cells { cell } else { node as usize };
                    Vertex {
                        at: self.points[node as usize],
                        value: self.values.get(row(self.are_values_on_cells)).copied().unwrap_or(f64::NAN),
                        vector: self.vectors.get(row(self.are_vectors_on_cells)).copied().unwrap_or_default(),
                    }
                }));
                visit(cell_type.linear(), &corners);
                cell += 1;
            }
        }
    }
}

/// The name that a field has within its mesh. The mesh's points have none.
fn field_name(variable: &Variable) -> Option<&str> {
    variable.association()?;
    Some(&variable.name()[variable.mesh()?.len() + 1..])
}

fn reversed(mut vectors: Vec<[f64; 3]>) -> Vec<[f64; 3]> {
    vectors.iter_mut().for_each(|vector| vector.reverse());
    vectors
}
