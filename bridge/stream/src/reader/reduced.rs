//! A reduction that has been matched with one step, and its result.

use std::sync::Arc;

use slabwire_data::Result;
use slabwire_data::reduction::{Computation, Shares};

use super::array::Array;

#[derive(Debug)]
pub struct Reducing {
    pub(super) computation: Arc<Computation>,
    pub(super) shares: Arc<Shares>,
    /// The result's shape, unless that depends on the values.
    pub(super) shape: Option<Vec<usize>>,
    /// The lowest selected index on each axis of the variable.
    pub(super) start: Vec<usize>,
}

impl Reducing {
    /// The bytes of the result, if they are known beforehand.
    pub(super) fn bytes(&self) -> Option<usize> {
        Some(
            self.shape.as_ref()?.iter().fold(self.computation.element_type().ok()?.size(), |len, extent| {
                len.saturating_mul(*extent)
            }),
        )
    }

    /// Makes the result from the writer's answer. There is none if no rank holds anything of the selection.
    pub(super) fn array(&self, answer: Option<Vec<u8>>, limit: usize) -> Result<Array> {
        let bytes = answer.map_or_else(|| self.computation.of_nothing(limit), Ok)?;
        let element = self.computation.element_type()?;
        if self.bytes().map_or(!bytes.len().is_multiple_of(element.size()), |len| len != bytes.len()) {
            return Err(self.computation.faulty());
        }
        let shape = self.shape.clone().unwrap_or(vec![bytes.len() / element.size()]);
        let mut array = Array::fresh(element, shape)?;
        array.bytes_mut().copy_from_slice(&bytes);
        Ok(array.placed(self.start.clone(), Vec::new()))
    }
}
