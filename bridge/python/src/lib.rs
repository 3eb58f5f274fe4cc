//! `slabwire._native`: what the Python package needs of the library. `_native.pyi` lists it.

mod arrays;
mod calls;
mod dtypes;
mod exiting;
mod group;
mod reader;
mod selection;
mod writer;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        arrays::{Array, Values, convert},
        calls::Options,
        exiting::begin_exit,
        group::{Group, Request},
        reader::{Reader, Step},
        selection::{Distribution, Selection},
        writer::Writer,
    };
}
