use std::path::PathBuf;

use pyo3::prelude::*;
use slabwire::{Attribute, Parameter};

use crate::arrays::View;
use crate::calls::{Handle, Options, Stopper, call, timeout};
use crate::exiting::Pass;
use crate::selection::Distribution;

/// Steps, skipped, spooled and void.
type Summary = (u64, u64, u64, Option<String>);

/// A parameter's name, type, value and range.
pub type Described = (String, &'static str, f64, (f64, f64));

#[pyclass(frozen)]
pub struct Writer(Handle<slabwire::Writer>);

/// Tried in this order.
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
    Dealt(Py<Distribution>),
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
    fn steer(&self, py: Python, broadcast: Py<PyAny>, seconds: Option<f64>) -> PyResult<Vec<Described>> {
        let mut raised = Ok(());
        let share = |bytes: &mut [u8]| {
            let Some(_pass) = Pass::get() else { return };
            match Python::attach(|py| broadcast.call1(py, (&*bytes,))?.extract::<Vec<u8>>(py)) {
                Ok(theirs) => bytes.iter_mut().zip(theirs).for_each(|(own, theirs)| *own = theirs),
                Err(error) => raised = Err(error),
            }
        };
        let outcome = self.0.call(py, |writer| {
            writer.steer(share, timeout(seconds)?)?;
            Ok(described(writer.parameters()))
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
            (Place::Dealt(dealt), false) => {
                writer.put_distributed(name, view.block()?, &shape, &dealt.get().0)
            }
            (Place::Dealt(dealt), true) => {
                writer.put_static_distributed(name, view.block()?, &shape, &dealt.get().0)
            }
        })
    }

    fn append(&self, name: &str, array: &Bound<PyAny>) -> PyResult<()> {
        let view = View::of(array)?;
        self.0.call(array.py(), |writer| writer.append(name, view.block()?))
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

pub fn described(parameters: &[Parameter]) -> Vec<Described> {
    let describe = |own: &Parameter| {
        (own.name().to_owned(), own.element_type().name(), own.value(), own.range().into_inner())
    };
    parameters.iter().map(describe).collect()
}
