//! NumPy arrays in and out, through `__array_interface__`, so that no NumPy is needed to build.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use slabwire::allocation::{self, Purpose};
use slabwire::raw::Conversion;
use slabwire::{Block, ElementType, Result};

use crate::calls::call;
use crate::dtypes;

/// Where a NumPy array's elements are. It borrows the array, which keeps them there.
pub struct View<'a> {
    _array: std::marker::PhantomData<&'a ()>,
    address: usize,
    pub element: ElementType,
    is_big_endian: bool,
    count: Vec<usize>,
    strides: Vec<isize>,
}

/// An array that has arrived. NumPy takes it as the base of a view, and so keeps it alive.
#[pyclass(frozen)]
pub struct Array {
    array: slabwire::Array,
    address: usize,
}

/// The elements of a message that has arrived. NumPy views them as bytes, and so keeps them alive.
#[pyclass(frozen)]
pub struct Values {
    element: ElementType,
    bytes: Vec<u8>,
    address: usize,
}

impl<'a> View<'a> {
    pub fn of(array: &'a Bound<PyAny>) -> PyResult<Self> {
        let interface = array.getattr("__array_interface__")?;
        let dtype = array.getattr("dtype")?;
        Ok(Self {
            _array: std::marker::PhantomData,
            address: interface.get_item("data")?.get_item(0)?.extract()?,
            element: dtypes::element(&dtype)?,
            is_big_endian: !dtype.getattr("isnative")?.is_truthy()?,
            count: array.getattr("shape")?.extract()?,
            strides: array.getattr("strides")?.extract()?,
        })
    }

    pub fn block(&self) -> Result<Block<'_>> {
        let (bytes, offset) = self.span()?;
        let block =
            Block::from_bytes(bytes, self.element.clone(), &self.count).strided(&self.strides, offset);
        Ok(if self.is_big_endian { block.big_endian() } else { block })
    }

    /// Returns the bytes of an array that is contiguous, and in this CPU's byte order.
    pub fn dense(&self) -> Result<&[u8]> {
        self.span().map(|(bytes, _)| bytes)
    }

    /// Returns the bytes that the array spans, and the offset of its first element in them.
    #[allow(unsafe_code)]
    fn span(&self) -> Result<(&[u8], usize)> {
        let (offset, len) = Block::span(&self.count, &self.strides, &self.element)?;
        let first = self.address.wrapping_sub(offset) as *const u8;
        // SAFETY: NumPy vouches for every element, so they lie in one allocation, which the borrow keeps alive.
        let bytes = (len > 0).then(|| unsafe { std::slice::from_raw_parts(first, len) });
        Ok((bytes.unwrap_or_default(), offset))
    }
}

impl From<slabwire::Array> for Array {
    fn from(mut array: slabwire::Array) -> Self {
        Self { address: array.bytes_mut().as_mut_ptr() as usize, array }
    }
}

#[pymethods]
impl Array {
    #[getter(__array_interface__)]
    fn interface<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        interface(py, self.array.element_type(), self.array.shape(), self.address)
    }

    #[getter]
    fn start(&self) -> Vec<usize> {
        self.array.start().to_vec()
    }

    #[getter]
    fn missing(&self) -> usize {
        self.array.missing()
    }
}

impl Values {
    pub fn new(element: ElementType, mut bytes: Vec<u8>) -> Self {
        Self { element, address: bytes.as_mut_ptr() as usize, bytes }
    }
}

#[pymethods]
impl Values {
    #[getter(__array_interface__)]
    fn interface<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        interface(py, &ElementType::U8, &[self.bytes.len()], self.address)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        dtypes::dtype(py, &self.element)
    }
}

/// Copies a contiguous array's records into the layout of `dtype`.
#[pyfunction]
pub fn convert(array: &Bound<PyAny>, dtype: &Bound<PyAny>) -> PyResult<Values> {
    let view = View::of(array)?;
    let wanted = dtypes::element(dtype)?;
    let bytes = call(array.py(), || {
        let converted = Conversion::new(&view.element, &wanted)?.convert(view.dense()?)?;
        allocation::into_owned(converted, Purpose::Records)
    })?;
    Ok(Values::new(wanted, bytes))
}

fn interface<'py>(
    py: Python<'py>,
    element: &ElementType,
    shape: &[usize],
    address: usize,
) -> PyResult<Bound<'py, PyDict>> {
    let dtype = dtypes::dtype(py, element)?;
    let interface = PyDict::new(py);
    interface.set_item("version", 3)?;
    interface.set_item("shape", PyTuple::new(py, shape)?)?;
    interface.set_item("typestr", dtype.getattr("str")?)?;
    if let ElementType::Record(_) = element {
        interface.set_item("descr", dtype.getattr("descr")?)?;
    }
    interface.set_item("data", (address, false))?;
    Ok(interface)
}
