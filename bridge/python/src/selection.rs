//! The native parts of selections and distributions.

use pyo3::prelude::*;
use slabwire::{Axis, Error, Spread};

use crate::calls::{call, exception};

#[pyclass(frozen, eq)]
#[derive(PartialEq)]
pub struct Selection(pub slabwire::Selection);

#[pyclass(frozen)]
pub struct Distribution(pub slabwire::Distribution);

/// One axis, as `_selections.py` spells it.
#[derive(FromPyObject, IntoPyObject)]
enum Entry {
    Index(i64),
    Slice(Option<i64>, Option<i64>, i64),
    Slab(usize, usize, usize, usize),
    Word(String),
}

#[pymethods]
impl Selection {
    #[new]
    fn new(py: Python, entries: Vec<Entry>) -> PyResult<Self> {
        let selection = slabwire::Selection::new(entries.into_iter().map(|entry| match entry {
            Entry::Index(index) => Axis::Index(index),
            Entry::Slice(start, stop, step) => Axis::Slice { start, stop, step },
            Entry::Slab(start, stride, count, block) => Axis::Slab { start, stride, count, block },
            Entry::Word(word) if word == "share" => Axis::Share,
            Entry::Word(word) if word == "new" => Axis::New,
            Entry::Word(_) => Axis::Ellipsis,
        }));
        selection.check().map_err(|error| exception(py, Error::Invalid(format!("the selection {error}"))))?;
        Ok(Self(selection))
    }

    fn combine(&self, py: Python, operation: char, other: &Self) -> PyResult<Self> {
        let operation = match operation {
            '|' => slabwire::Selection::union,
            '&' => slabwire::Selection::intersection,
            '-' => slabwire::Selection::difference,
            _ => slabwire::Selection::symmetric_difference,
        };
        call(py, || Ok(Self(operation(&self.0, &other.0)?)))
    }

    fn elements(&self, py: Python) -> PyResult<usize> {
        call(py, || Ok(self.0.elements()?))
    }

    fn distributed(&self, distribution: &Distribution) -> Self {
        Self(self.0.clone().distributed(distribution.0.clone()))
    }

    /// Returns the entry for each axis, or `None` for a selection that such a list cannot describe.
    fn entries(&self) -> Option<Vec<Entry>> {
        let entries = self.0.axes().iter().map(|axis| match *axis {
            Axis::Index(index) => Entry::Index(index),
            Axis::Slice { start, stop, step } => Entry::Slice(start, stop, step),
            Axis::Slab { start, stride, count, block } => Entry::Slab(start, stride, count, block),
            Axis::Share => Entry::Word("share".into()),
            Axis::New => Entry::Word("new".into()),
            _ => Entry::Word("...".into()),
        });
        (!self.0.is_composite()).then(|| entries.collect())
    }
}

#[pymethods]
impl Distribution {
    /// A block of `None` stands for one block for each process.
    #[new]
    fn new(
        py: Python,
        blocks: Vec<Option<usize>>,
        grid: Vec<usize>,
        rank: usize,
        shape: Option<Vec<usize>>,
        column_major: bool,
    ) -> PyResult<Self> {
        let spreads: Vec<_> =
            blocks.iter().map(|block| block.map_or(Spread::Block, Spread::Cyclic)).collect();
        call(py, || {
            Ok(Self(match shape {
                Some(shape) => slabwire::Distribution::darray(rank, &shape, &spreads, &grid, column_major)?,
                None => slabwire::Distribution::new(&spreads, &grid, rank)?,
            }))
        })
    }

    #[staticmethod]
    fn scalapack(py: Python, descriptor: [i32; 9], grid: [i32; 2], place: [i32; 2]) -> PyResult<Self> {
        call(py, || Ok(Self(slabwire::Distribution::scalapack(&descriptor, grid, place)?)))
    }

    fn shape(&self) -> Option<Vec<usize>> {
        self.0.shape().map(<[usize]>::to_vec)
    }

    fn local_shape(&self, py: Python, shape: Vec<usize>) -> PyResult<Vec<usize>> {
        call(py, || Ok(self.0.local_shape(&shape)?))
    }
}
