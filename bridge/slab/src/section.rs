//! A selection resolved against a shape.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::axis::resolve_axis;
use crate::formula::Formula;
use crate::intersect::{Intersector, Method};
use crate::walk::Walk;
use crate::{Axis, Distribution, SlabError, row_major_strides};

/// Which indices of a variable a reader rank takes, and where each goes in the result.
#[derive(Debug, Clone)]
pub struct Section {
    /// Maps the selected indices of the first axis to places in the result, counted in elements. It is `None` if the
    /// variable has no axes, or nothing is selected.
    pub(crate) walk: Option<Arc<Walk>>,
    /// The range that holds the selected indices, on each axis of the variable.
    pub(crate) bounds: Vec<Range<usize>>,
    shape: Vec<usize>,
}

/// One axis of a regular selection: a walk from the ordinals 0, 1, 2, … to the variable's indices.
struct SelectedAxis {
    walk: Option<Walk>,
    /// The index to report as its start if it is empty.
    start: usize,
    /// Its axis in the result, if it has one.
    result_axis: Option<usize>,
}

impl Section {
    /// The shape of the result, as NumPy would give it.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The lowest selected index on each axis of the variable.
    pub fn start(&self) -> Vec<usize> {
        self.bounds.iter().map(|bounds| bounds.start).collect()
    }

    /// The number of selected elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn of_set(formula: &Formula, shape: &[usize]) -> Result<Self, SlabError> {
        if formula.axes != shape.len() {
            return Err(SlabError::SelectionAxes { found: formula.axes, shape: shape.to_vec() });
        }
        let Some(node) = formula.value()? else {
            return Ok(Self { walk: None, bounds: vec![0..0; shape.len()], shape: vec![0] });
        };
        let mut bounds = vec![Range { start: usize::MAX, end: 0 }; shape.len()];
        let walk = node.walk(&mut bounds, &mut HashMap::new());
        match (0..shape.len()).find(|&axis| bounds[axis].end > shape[axis]) {
            Some(axis) => Err(SlabError::SlabOutside { axis, end: bounds[axis].end, extent: shape[axis] }),
            None => Ok(Self { walk, bounds, shape: vec![node.elements] }),
        }
    }

    /// `axes` name every axis of the shape, and have been checked. `place` is the reader's rank and number of ranks.
    pub(crate) fn of_axes(
        axes: &[Axis],
        distribution: Option<&Distribution>,
        shape: &[usize],
        place: (usize, usize),
    ) -> Result<Self, SlabError> {
        let mut taken = Vec::new();
        let mut result = Vec::new();
        for &entry in axes {
            if entry == Axis::New {
                result.push(1);
                continue;
            }
            let (walk, start) = resolve_axis(entry, taken.len(), shape[taken.len()], place)?;
            let result_axis = (!matches!(entry, Axis::Index(_))).then_some(result.len());
            if result_axis.is_some() {
                result.push(walk.as_ref().map_or(0, |walk| walk.count));
            }
            taken.push(SelectedAxis { walk, start, result_axis });
        }
        if let Some(distribution) = distribution {
            let owners = distribution.owners(&result)?;
            let mut intersector = Intersector::new(Method::Chosen);
            for axis in &mut taken {
                if let (Some(walk), Some(owner)) =
                    (axis.walk.clone(), axis.result_axis.map(|result_axis| &owners[result_axis]))
                {
                    axis.walk =
                        if owner.piece.is_empty() { None } else { intersector.intersect(walk, owner)? };
                }
            }
            let (tile, region) = distribution.tile(&result)?;
            result = region.tiled_count(&tile, &result);
        }
        let strides = row_major_strides(&result, 1);
        // Each axis's walk is turned round to map indices to places, and gets the next axis's walk under it.
        let mut walk = None;
        let mut bounds = Vec::new();
        for SelectedAxis { walk: own, start, result_axis } in taken.into_iter().rev() {
            walk = own.map(|own| {
                Arc::new(own.inverted(result_axis.map_or(0, |result_axis| strides[result_axis]), &walk))
            });
            let first = walk.as_ref().map_or(start, |walk| walk.first.index as usize);
            bounds.insert(0, first..first + walk.as_ref().map_or(0, |walk| walk.span()));
        }
        Ok(Self { walk, bounds, shape: result })
    }
}
