//! The native parts of `Reader` and `Step`.

use std::path::PathBuf;

use parking_lot::RwLock;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use slabwire::{Attribute, Variable};

use crate::arrays::Array;
use crate::calls::{call, timeout};
use crate::handle::{Handle, Stopper};
use crate::meshes::{Mesh, MeshSelection, describe_mesh};
use crate::options::Options;
use crate::parameters::{DescribedParameter, describe_parameters};
use crate::reductions::Reduction;
use crate::selection::Selection;

/// A variable's name, shape and dtype, whether it is static, and its attributes.
type DescribedVariable<'py> = (String, Vec<usize>, Bound<'py, PyAny>, bool, Bound<'py, PyDict>);

#[pyclass(frozen)]
pub struct Reader(Handle<slabwire::Reader>);

#[pyclass(frozen)]
pub struct Step(RwLock<slabwire::Step>);

#[pymethods]
impl Reader {
    #[new]
    fn new(py: Python, file: PathBuf, source: &str, policy: &str, options: &Options) -> PyResult<Self> {
        let stopper = Stopper::default();
        let reader =
            call(py, || slabwire::Reader::open(file, source, policy.parse()?, options.stopped_by(&stopper)))?;
        Ok(Self(Handle::new(reader, "reader", stopper)))
    }

    fn variables<'py>(&self, py: Python<'py>, seconds: Option<f64>) -> PyResult<Vec<DescribedVariable<'py>>> {
        let variables = self.0.call(py, |reader| reader.variables(timeout(seconds)?))?;
        variables.iter().map(|variable| describe(py, variable)).collect()
    }

    fn subscribe(
        &self,
        py: Python,
        label: &str,
        name: &str,
        selection: &Selection,
        reduction: Option<&Reduction>,
    ) -> PyResult<()> {
        let selection = selection.0.clone();
        self.0.call(py, |reader| match reduction {
            Some(reduction) => reader.subscribe_reduced(label, name, selection, reduction.0.clone()),
            None => reader.subscribe_as(label, name, selection),
        })
    }

    fn subscribe_mesh(&self, py: Python, label: &str, name: &str, selection: &MeshSelection) -> PyResult<()> {
        self.0.call(py, |reader| reader.subscribe_mesh_as(label, name, selection.0.clone()))
    }

    fn unsubscribe(&self, py: Python, label: &str) -> PyResult<()> {
        self.0.call(py, |reader| reader.unsubscribe(label))
    }

    fn next(&self, py: Python, seconds: Option<f64>) -> PyResult<Option<Step>> {
        Ok(self.0.call(py, |reader| reader.next(timeout(seconds)?))?.map(|step| Step(step.into())))
    }

    fn ack(&self, py: Python) -> PyResult<()> {
        self.0.call(py, slabwire::Reader::ack)
    }

    fn set_parameter(&self, py: Python, name: &str, value: f64) -> PyResult<()> {
        self.0.call(py, |reader| reader.set_parameter(name, value))
    }

    fn pause(&self, py: Python) -> PyResult<()> {
        self.0.call(py, slabwire::Reader::pause)
    }

    fn resume(&self, py: Python) -> PyResult<()> {
        self.0.call(py, slabwire::Reader::resume)
    }

    fn single_step(&self, py: Python) -> PyResult<()> {
        self.0.call(py, slabwire::Reader::single_step)
    }

    fn is_paused(&self, py: Python) -> PyResult<bool> {
        self.0.call(py, |reader| reader.is_paused())
    }

    fn received_bytes(&self, py: Python) -> PyResult<u64> {
        self.0.call(py, |reader| reader.received_bytes())
    }

    fn stop(&self) {
        self.0.stopper.stop();
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.0.stop_and_close(py, slabwire::Reader::close)
    }

    fn abort(&self, py: Python) -> PyResult<()> {
        self.0.stop_and_close(py, |_| Ok(()))
    }
}

#[pymethods]
impl Step {
    /// Returns the step's index, time, count of skipped steps, age and run.
    fn header(&self) -> (u64, Option<f64>, u64, f64, u64) {
        let step = self.0.read();
        (step.index(), step.time(), step.skipped(), step.age().as_secs_f64(), step.run())
    }

    fn variables<'py>(&self, py: Python<'py>) -> PyResult<Vec<DescribedVariable<'py>>> {
        self.0.read().variables().map(|variable| describe(py, variable)).collect()
    }

    fn parameters(&self) -> Vec<DescribedParameter> {
        describe_parameters(self.0.read().parameters())
    }

    fn names(&self) -> Vec<String> {
        self.0.read().names().map(str::to_owned).collect()
    }

    fn selection(&self, py: Python, name: &str) -> PyResult<Selection> {
        call(py, || self.0.read().selection(name).cloned().map(Selection))
    }

    /// Returns the variable that a label stands for, and whether that is reduced.
    fn subject(&self, py: Python, label: &str) -> PyResult<(String, bool)> {
        let step = self.0.read();
        let is_reduced = matches!(step.query(label), Some(slabwire::raw::Query::Reduced(..)));
        call(py, || Ok((step.name_of(label)?.to_owned(), is_reduced)))
    }

    /// Moves an array out. Python calls this only while it makes its `Step`, so no other thread holds the lock.
    fn take(&self, py: Python, name: &str) -> PyResult<Array> {
        call(py, || self.0.write().take(name).map(Array::from))
    }

    /// Raises the error that says why the step has no array of this name.
    fn check(&self, py: Python, name: &str) -> PyResult<()> {
        call(py, || self.0.read().array(name).map(drop))
    }

    fn get(
        &self,
        py: Python,
        name: &str,
        selection: &Selection,
        reduction: Option<&Reduction>,
        seconds: Option<f64>,
    ) -> PyResult<Array> {
        let get = || match reduction {
            Some(reduction) => self.0.read().get_reduced(name, &selection.0, &reduction.0, timeout(seconds)?),
            None => self.0.read().get(name, &selection.0, timeout(seconds)?),
        };
        call(py, || get().map(Array::from))
    }

    fn meshes(&self) -> Vec<String> {
        self.0.read().meshes().map(str::to_owned).collect()
    }

    fn mesh(&self, py: Python, name: &str) -> PyResult<Mesh> {
        call(py, || self.0.read().mesh(name).map(describe_mesh))
    }

    fn get_mesh(
        &self,
        py: Python,
        name: &str,
        selection: &MeshSelection,
        seconds: Option<f64>,
    ) -> PyResult<Mesh> {
        call(py, || self.0.read().get_mesh(name, &selection.0, timeout(seconds)?).map(describe_mesh))
    }
}

fn describe<'py>(py: Python<'py>, variable: &Variable) -> PyResult<DescribedVariable<'py>> {
    let attributes = PyDict::new(py);
    for (key, value) in variable.attributes() {
        let value = match value {
            Attribute::Text(value) => value.into_py_any(py),
            Attribute::Integer(value) => value.into_py_any(py),
            Attribute::Number(value) => value.into_py_any(py),
            Attribute::Boolean(value) => value.into_py_any(py),
            Attribute::Texts(values) => PyTuple::new(py, values)?.into_py_any(py),
            Attribute::Integers(values) => PyTuple::new(py, values)?.into_py_any(py),
            other => PyTuple::new(py, other.numbers().unwrap_or_default())?.into_py_any(py),
        };
        attributes.set_item(key, value?)?;
    }
    let name = variable.name().to_owned();
    let dtype = crate::dtypes::dtype(py, variable.element_type())?;
    Ok((name, variable.shape().to_vec(), dtype, variable.is_static(), attributes))
}
