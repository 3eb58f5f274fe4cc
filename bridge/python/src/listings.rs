//! The native part of `Ensemble`: the writers that a coupling has.

use std::path::PathBuf;

use pyo3::prelude::*;
use slabwire::Error;

use crate::calls::call;
use crate::exiting::GilPermit;
use crate::handle::Stopper;
use crate::options::Options;

#[pyclass(frozen)]
#[derive(Default)]
pub struct Listings(Stopper);

#[pymethods]
impl Listings {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Calls `tell` with the listed writers again and again, until it is stopped.
    fn watch(&self, py: Python, file: PathBuf, options: &Options, tell: Py<PyAny>) -> PyResult<()> {
        let tell = |writers| {
            let _permit = GilPermit::get().ok_or(Error::Interrupted)?;
            let told = Python::try_attach(|py| {
                tell.call1(py, (writers,)).map(drop).map_err(|error| error.to_string())
            });
            told.ok_or(Error::Interrupted)?.map_err(Error::Invalid)
        };
        call(py, || slabwire::raw::watch_writers(&file, &options.stopped_by(&self.0), tell))
    }

    fn stop(&self) {
        self.0.stop();
    }
}
