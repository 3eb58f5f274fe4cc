//! The options with which a writer, a reader or a group is opened.

use pyo3::prelude::*;

use crate::calls::is_interrupted;
use crate::handle::Stopper;

#[pyclass(frozen)]
pub struct Options(slabwire::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(
        job: &str,
        place: Option<(usize, usize)>,
        launch: Option<&str>,
        settings: Vec<(String, String)>,
    ) -> Self {
        let mut options = slabwire::Options::new(job).interrupted_by(is_interrupted);
        if let Some((rank, size)) = place {
            options = options.rank(rank, size);
        }
        if let Some(launch) = launch {
            options = options.launch(launch);
        }
        Self(settings.iter().fold(options, |options, (name, value)| options.set(name, value)))
    }
}

impl Options {
    pub fn stopped_by(&self, stopper: &Stopper) -> slabwire::Options {
        self.0.clone().stopped_by(stopper.flag.clone())
    }
}
