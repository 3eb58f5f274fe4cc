//! NumPy's dtypes as element types, and the reverse.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use slabwire::{ElementType, Error, Field, RecordType};

use crate::calls::exception;

pub fn element(dtype: &Bound<PyAny>) -> PyResult<ElementType> {
    // `dtype.name` is Python code, and would cost more than the rest of a small put.
    let kind: char = dtype.getattr("kind")?.extract()?;
    let size: usize = dtype.getattr("itemsize")?.extract()?;
    if let Some(plain) =
        ElementType::ALL.iter().find(|element| element.name().starts_with(kind) && element.size() == size)
    {
        return Ok(plain.clone());
    }
    let Some(names) = dtype.getattr("names")?.extract::<Option<Vec<String>>>()? else {
        let remedy = "use astype to make it bool, an integer, float32, float64, complex64 or complex128";
        return Err(exception(
            dtype.py(),
            Error::Invalid(format!("an array of {dtype} cannot be sent; {remedy}")),
        ));
    };
    let fields = names.into_iter().map(|name| {
        let entry = dtype.getattr("fields")?.get_item(&name)?;
        let whole = entry.get_item(0)?;
        let offset = entry.get_item(1)?.extract()?;
        let base = whole.getattr("base")?;
        let mut shape: Vec<usize> = whole.getattr("shape")?.extract()?;
        // C has its texts as arrays of bytes.
        if base.getattr("kind")?.extract::<char>()? == 'S' {
            shape.push(base.getattr("itemsize")?.extract()?);
            return Ok(Field { name, element: ElementType::U8, shape, offset });
        }
        Ok(Field { name, element: element(&base)?, shape, offset })
    });
    RecordType::new(size, fields.collect::<PyResult<Vec<_>>>()?)
        .map(ElementType::Record)
        .map_err(|error| exception(dtype.py(), error))
}

pub fn dtype<'py>(py: Python<'py>, element: &ElementType) -> PyResult<Bound<'py, PyAny>> {
    let make = py.import("numpy")?.getattr("dtype")?;
    let ElementType::Record(record) = element else { return make.call1((element.name(),)) };
    let form = PyDict::new(py);
    let fields = record.fields().iter();
    let formats = fields.clone().map(|field| Ok((field.element.name(), PyTuple::new(py, &field.shape)?)));
    form.set_item("names", Vec::from_iter(fields.clone().map(|field| &field.name)))?;
    form.set_item("formats", formats.collect::<PyResult<Vec<_>>>()?)?;
    form.set_item("offsets", Vec::from_iter(fields.map(|field| field.offset)))?;
    form.set_item("itemsize", record.size())?;
    make.call1((form,))
}
