//! The native part of `Writer`.

use std::path::PathBuf;

use pyo3::prelude::*;
use slabwire::Attribute;

use crate::arrays::View;
use crate::calls::{call, timeout};
use crate::exiting::GilPermit;
use crate::handle::{Handle, Stopper};
use crate::meshes::PieceArrays;
use crate::options::Options;
use crate::parameters::{DescribedParameter, describe_parameters};
use crate::selection::Distribution;

/// The fields of a `Summary`: steps, skipped, spooled and void.
type Summary = (u64, u64, u64, Option<String>);

#[pyclass(frozen)]
pub struct Writer(Handle<slabwire::Writer>);

/// The value of an attribute or a parameter. The variants are tried in this order.
#[derive(FromPyObject)]
enum Value {
    Boolean(bool),
    Integer(i64),
    Number(f64),
    Text(String),
    Integers(Vec<i64>),
    Numbers(Vec<f64>),
    Texts(Vec<String>),
}

#[derive(FromPyObject)]
enum Place {
    At(Vec<usize>),
    Distributed(Py<Distribution>),
}

#[pymethods]
impl Writer {
    #[new]
    fn new(py: Python, file: PathBuf, options: &Options) -> PyResult<Self> {
        let stopper = Stopper::default();
        let writer = call(py, || slabwire::Writer::open(file, options.stopped_by(&stopper)))?;
        Ok(Self(Handle::new(writer, "writer", stopper)))
    }

    fn describe(&self, py: Python, variable: &str, key: &str, value: Value) -> PyResult<()> {
        self.0.call(py, |writer| writer.describe(variable, key, value))
    }

    fn wants(&self, py: Python, name: &str) -> PyResult<bool> {
        self.0.call(py, |writer| writer.wants(name))
    }

    fn declare(&self, py: Python, name: &str, value: Value, low: f64, high: f64) -> PyResult<()> {
        self.0.call(py, |writer| writer.declare(name, value, low..=high))
    }

    /// `broadcast` returns rank 0's bytes.
    fn steer(
        &self,
        py: Python,
        broadcast: Py<PyAny>,
        seconds: Option<f64>,
    ) -> PyResult<Vec<DescribedParameter>> {
        let mut raised = Ok(());
        let share = |bytes: &mut [u8]| {
            let Some(_permit) = GilPermit::get() else { return };
            match Python::attach(|py| broadcast.call1(py, (&*bytes,))?.extract::<Vec<u8>>(py)) {
                Ok(theirs) => bytes.iter_mut().zip(theirs).for_each(|(own, theirs)| *own = theirs),
                Err(error) => raised = Err(error),
            }
        };
        let outcome = self.0.call(py, |writer| {
            writer.steer(share, timeout(seconds)?)?;
            Ok(describe_parameters(writer.parameters()))
        });
        raised.and(outcome)
    }

    fn begin_step(&self, py: Python, index: Option<u64>, time: Option<f64>) -> PyResult<()> {
        self.0.call(py, |writer| match index {
            Some(index) => writer.begin_step_at(index, time),
            None => writer.begin_step(time),
        })
    }

    fn put(
        &self,
        name: &str,
        is_static: bool,
        array: &Bound<PyAny>,
        shape: Vec<usize>,
        place: Place,
    ) -> PyResult<()> {
        let view = View::of(array)?;
        self.0.call(array.py(), |writer| match (&place, is_static) {
            (Place::At(start), false) => writer.put(name, view.block()?, &shape, start),
            (Place::At(start), true) => writer.put_static(name, view.block()?, &shape, start),
            (Place::Distributed(distribution), false) => {
                writer.put_distributed(name, view.block()?, &shape, &distribution.get().0)
            }
            (Place::Distributed(distribution), true) => {
                writer.put_static_distributed(name, view.block()?, &shape, &distribution.get().0)
            }
        })
    }

    fn append(&self, name: &str, array: &Bound<PyAny>) -> PyResult<()> {
        let view = View::of(array)?;
        self.0.call(array.py(), |writer| writer.append(name, view.block()?))
    }

    fn put_mesh(&self, py: Python, name: &str, is_static: bool, piece: PieceArrays) -> PyResult<()> {
        let views = piece.views()?;
        let put = if is_static { slabwire::Writer::put_static_mesh } else { slabwire::Writer::put_mesh };
        self.0.call(py, |writer| put(writer, name, views.piece()?))
    }

    fn put_field(&self, mesh: &str, field: &str, array: &Bound<PyAny>, on: &str) -> PyResult<()> {
        let view = View::of(array)?;
        self.0.call(array.py(), |writer| writer.put_field(mesh, field, view.block()?, on.parse()?))
    }

    fn put_level(
        &self,
        name: &str,
        level: usize,
        array: &Bound<PyAny>,
        shape: Vec<usize>,
        start: Vec<usize>,
    ) -> PyResult<()> {
        let view = View::of(array)?;
        self.0.call(array.py(), |writer| writer.put_level(name, level, view.block()?, &shape, &start))
    }

    fn end_step(&self, py: Python) -> PyResult<()> {
        self.0.call(py, slabwire::Writer::end_step)
    }

    fn abort_step(&self, py: Python) -> PyResult<()> {
        self.0.call(py, slabwire::Writer::abort_step)
    }

    fn close(&self, py: Python) -> PyResult<Option<Summary>> {
        self.0.close(py, |writer| {
            writer.close().map(|summary| (summary.steps, summary.skipped, summary.spooled, summary.void))
        })
    }

    fn abort(&self, py: Python) -> PyResult<()> {
        self.0.stop_and_close(py, |_| Ok(()))
    }
}

impl From<Value> for Attribute {
    fn from(value: Value) -> Self {
        match value {
            Value::Boolean(value) => Attribute::Boolean(value),
            Value::Integer(value) => Attribute::Integer(value),
            Value::Number(value) => Attribute::Number(value),
            Value::Text(value) => Attribute::Text(value),
            Value::Integers(values) => Attribute::Integers(values),
            Value::Numbers(values) => Attribute::Numbers(values),
            Value::Texts(values) => Attribute::Texts(values),
        }
    }
}
