//! `slabwire._native`: what the Python package needs of the library. `_native.pyi` lists it.

mod arrays;
mod calls;
mod dtypes;
mod exiting;
mod group;
mod handle;
mod listings;
mod meshes;
mod options;
mod parameters;
mod reader;
mod reductions;
mod selection;
mod writer;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        arrays::{Array, Values, convert},
        exiting::begin_exit,
        group::{Group, Request},
        listings::Listings,
        meshes::{MeshSelection, vtk_cell_type},
        options::Options,
        reader::{Reader, Step},
        reductions::Reduction,
        selection::{Distribution, Selection},
        writer::Writer,
    };
}
