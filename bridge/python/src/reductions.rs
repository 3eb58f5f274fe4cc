//! The native part of reductions.

use pyo3::prelude::*;

use crate::calls::call;

#[pyclass(frozen)]
pub struct Reduction(pub slabwire::Reduction);

#[pymethods]
impl Reduction {
    #[staticmethod]
    fn stats() -> Self {
        Self(slabwire::Reduction::stats())
    }

    #[staticmethod]
    fn histogram(bins: usize, range: Option<(f64, f64)>) -> Self {
        Self(slabwire::Reduction::histogram(bins, range))
    }

    #[staticmethod]
    fn along(py: Python, fold: &str, axes: Option<Vec<isize>>, weights: Option<&str>) -> PyResult<Self> {
        let reduction = slabwire::Reduction::along(call(py, || fold.parse())?, axes.as_deref());
        Ok(Self(weights.into_iter().fold(reduction, slabwire::Reduction::weighted_by)))
    }

    #[staticmethod]
    fn coarsen(py: Python, factors: Vec<usize>, fold: &str) -> PyResult<Self> {
        Ok(Self(slabwire::Reduction::coarsen(&factors, call(py, || fold.parse())?)))
    }

    #[staticmethod]
    fn between(low: f64, high: f64) -> Self {
        Self(slabwire::Reduction::between(low, high))
    }
}
