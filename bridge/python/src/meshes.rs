//! The native parts of meshes.

use pyo3::prelude::*;
use slabwire::{Piece, Result};

use crate::arrays::{Array, View};

type Pair = ([f64; 3], [f64; 3]);

#[pyclass(frozen)]
pub struct MeshSelection(pub slabwire::MeshSelection);

/// A mesh's points, cells, global ids, point data and cell data.
pub type Mesh =
    (Array, Vec<(&'static str, Array)>, Option<Array>, Vec<(String, Array)>, Vec<(String, Array)>);

/// A piece's points, cells, global ids and ghosts, as NumPy arrays.
#[derive(FromPyObject)]
pub struct PieceArrays<'py>(
    Bound<'py, PyAny>,
    Vec<(String, Bound<'py, PyAny>)>,
    Option<Bound<'py, PyAny>>,
    Option<Bound<'py, PyAny>>,
);

/// The same, in a form that needs no GIL.
pub struct PieceViews<'a> {
    points: View<'a>,
    cells: Vec<(&'a str, View<'a>)>,
    global_ids: Option<View<'a>>,
    ghosts: Option<View<'a>>,
}

#[pymethods]
impl MeshSelection {
    #[new]
    fn new(
        fields: Option<Vec<String>>,
        within: Option<Pair>,
        plane: Option<Pair>,
        filters: Vec<(String, f64, f64)>,
        surface: bool,
        share: bool,
    ) -> Self {
        let mut selection = slabwire::MeshSelection::all();
        selection = fields.into_iter().fold(selection, |own, fields| own.fields(fields));
        selection = within.into_iter().fold(selection, |own, (low, high)| own.within(low, high));
        selection = plane.into_iter().fold(selection, |own, (origin, normal)| own.cut_by(origin, normal));
        selection =
            filters.into_iter().fold(selection, |own, (field, low, high)| own.filter(&field, low..=high));
        selection = if surface { selection.surface() } else { selection };
        Self(if share { selection.share() } else { selection })
    }
}

impl PieceArrays<'_> {
    pub fn views(&self) -> PyResult<PieceViews<'_>> {
        let Self(points, cells, global_ids, ghosts) = self;
        Ok(PieceViews {
            points: View::of(points)?,
            cells: cells
                .iter()
                .map(|(name, nodes)| Ok((&**name, View::of(nodes)?)))
                .collect::<PyResult<_>>()?,
            global_ids: global_ids.as_ref().map(View::of).transpose()?,
            ghosts: ghosts.as_ref().map(View::of).transpose()?,
        })
    }
}

impl PieceViews<'_> {
    pub fn piece(&self) -> Result<Piece<'_>> {
        let mut piece = Piece::new(self.points.block()?);
        for (name, nodes) in &self.cells {
            piece = piece.cells(name.parse()?, nodes.block()?);
        }
        if let Some(ids) = &self.global_ids {
            piece = piece.global_ids(ids.block()?);
        }
        if let Some(flags) = &self.ghosts {
            piece = piece.ghosts(flags.block()?);
        }
        Ok(piece)
    }
}

pub fn describe_mesh(mesh: slabwire::Mesh) -> Mesh {
    let fields = |fields: std::collections::BTreeMap<String, slabwire::Array>| {
        fields.into_iter().map(|(name, array)| (name, array.into())).collect()
    };
    let cells = mesh.cells.into_iter().map(|(cell_type, nodes)| (cell_type.name(), nodes.into())).collect();
    (
        mesh.points.into(),
        cells,
        mesh.global_ids.map(Into::into),
        fields(mesh.point_data),
        fields(mesh.cell_data),
    )
}

/// Returns VTK's number for the cell type with this name.
#[pyfunction]
pub fn vtk_cell_type(py: Python, name: &str) -> PyResult<u8> {
    crate::calls::call(py, || Ok(name.parse::<slabwire::CellType>()? as u8))
}
