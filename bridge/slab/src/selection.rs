//! What a reader asks for, before the shape of the variable is known.

use std::sync::Arc;

use crate::axis::slab_end;
use crate::formula::{Formula, Operand};
use crate::set::{Operation, Slab};
use crate::{Axis, Distribution, MAX_AXES, Section, SelectionError, SlabError, Stride};

/// The indices of a variable that a reader wants. It is matched with the shape anew at every step.
///
/// Hyperslabs combine as in HDF5. The result is a set with no shape: it arrives flat, in row-major order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    axes: Vec<Axis>,
    /// This is set, in place of `axes`, for a combination of hyperslabs.
    set: Option<Arc<Formula>>,
    distribution: Option<Arc<Distribution>>,
}

impl Selection {
    /// The whole variable.
    pub fn all() -> Self {
        Self::default()
    }

    /// This reader rank's even part of the first axis.
    pub fn share() -> Self {
        Self::new([Axis::Share])
    }

    /// One entry for each leading axis. The axes after those are taken whole.
    pub fn new(axes: impl IntoIterator<Item = Axis>) -> Self {
        Self { axes: axes.into_iter().collect(), set: None, distribution: None }
    }

    /// HDF5's regular hyperslab. The result has `count × block` elements on each axis.
    pub fn hyperslab<const N: usize>(
        start: [usize; N],
        stride: [usize; N],
        count: [usize; N],
        block: [usize; N],
    ) -> Self {
        Self::new((0..N).map(|i| Axis::Slab {
            start: start[i],
            stride: stride[i],
            count: count[i],
            block: block[i],
        }))
    }

    /// The indices in either. Both are hyperslabs or made from them, with the same number of axes.
    /// Adding n of them one at a time takes O(n log n) in all, most of it when the result is first used.
    pub fn union(&self, other: &Self) -> Result<Self, SelectionError> {
        self.combine(Operation::Union, other)
    }

    /// The indices in both. See [`union`](Self::union).
    pub fn intersection(&self, other: &Self) -> Result<Self, SelectionError> {
        self.combine(Operation::Intersection, other)
    }

    /// The indices in this one and not in the other. See [`union`](Self::union).
    pub fn difference(&self, other: &Self) -> Result<Self, SelectionError> {
        self.combine(Operation::Difference, other)
    }

    /// The indices in exactly one of the two. See [`union`](Self::union).
    pub fn symmetric_difference(&self, other: &Self) -> Result<Self, SelectionError> {
        self.combine(Operation::SymmetricDifference, other)
    }

    /// The number of indices in a hyperslab, or in what is made from hyperslabs.
    pub fn elements(&self) -> Result<usize, SelectionError> {
        Ok(self.formula()?.value()?.map_or(0, |set| set.elements))
    }

    /// The part that one process holds when the selected array is dealt to a grid. It arrives as that process's
    /// local array.
    pub fn distributed(self, distribution: Distribution) -> Self {
        Self { distribution: Some(distribution.into()), ..self }
    }

    /// The entries that the selection was made from. A combination of hyperslabs has none.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// Whether it is a combination of hyperslabs or has a distribution, so that its axes do not tell all.
    #[doc(hidden)]
    pub fn is_composite(&self) -> bool {
        self.set.is_some() || self.distribution.is_some()
    }

    /// Finds the faults that do not depend on a shape.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), SlabError> {
        if let Some(set) = &self.set {
            return if self.distribution.is_some() {
                Err(SlabError::DistributedSet)
            } else {
                set.value().map(drop)
            };
        }
        if self.named_axes() > MAX_AXES || self.axes.len() > 2 * MAX_AXES {
            return Err(SlabError::TooManyAxes(self.axes.len()));
        }
        if self.axes.iter().filter(|entry| **entry == Axis::Ellipsis).count() > 1 {
            return Err(SlabError::TwoEllipses);
        }
        self.axes.iter().enumerate().try_for_each(|(axis, entry)| match *entry {
            Axis::Slice { step: 0, .. } => Err(SlabError::ZeroStride { axis }),
            Axis::Slab { start, stride, count, block } => {
                slab_end(axis, [start, stride, count, block]).map(drop)
            }
            _ => Ok(()),
        })
    }

    /// What reader `rank` of `ranks` takes from a variable of this shape.
    #[doc(hidden)]
    pub fn resolve(&self, shape: &[usize], rank: usize, ranks: usize) -> Result<Section, SlabError> {
        self.check()?;
        if let Some(set) = &self.set {
            return Section::of_set(set, shape);
        }
        Section::of_axes(&self.spelt_out(shape)?, self.distribution.as_deref(), shape, (rank, ranks))
    }

    /// What [`resolve`](Self::resolve) would take, axis by axis, if the indices are evenly spaced on every axis.
    #[doc(hidden)]
    pub fn strides(&self, shape: &[usize], rank: usize, ranks: usize) -> Option<Vec<Stride>> {
        self.check().ok().filter(|()| !self.is_composite())?;
        let named = self.spelt_out(shape).ok()?.into_iter().filter(|entry| *entry != Axis::New);
        named.zip(shape).map(|(entry, &extent)| Stride::of(entry, extent, (rank, ranks))).collect()
    }

    /// The entries, with the ellipsis or the missing axes filled in, so that each axis of the shape has one.
    fn spelt_out(&self, shape: &[usize]) -> Result<Vec<Axis>, SlabError> {
        let found = self.named_axes();
        let is_hyperslab = found > 0 && self.axes.iter().all(|entry| matches!(entry, Axis::Slab { .. }));
        if found > shape.len() || (is_hyperslab && found < shape.len()) {
            return Err(SlabError::SelectionAxes { found, shape: shape.to_vec() });
        }
        let mut axes = self.axes.clone();
        let rest = axes
            .iter()
            .position(|entry| *entry == Axis::Ellipsis)
            .map_or(axes.len()..axes.len(), |at| at..at + 1);
        axes.splice(rest, std::iter::repeat_n(Axis::ALL, shape.len() - found));
        Ok(axes)
    }

    fn named_axes(&self) -> usize {
        self.axes.iter().filter(|entry| !matches!(entry, Axis::Ellipsis | Axis::New)).count()
    }

    fn combine(&self, operation: Operation, other: &Self) -> Result<Self, SelectionError> {
        let chain = |selection: &Self| selection.set.as_ref().map_or(0, |set| set.chained(operation));
        // The longer chain of operands is the one to extend, on whichever side it is written. So a loop that adds
        // hyperslabs one at a time never evaluates its result on the way.
        let is_swapped = operation != Operation::Difference && chain(other) > chain(self);
        let (first, second) = if is_swapped { (other, self) } else { (self, other) };
        let first = first.formula()?;
        let (axes, operand) = second.operand()?;
        if first.axes != axes {
            return Err(SlabError::MixedAxes(first.axes, axes).into());
        }
        Ok(Self { set: Some(first.then(operation, operand)?), ..Self::default() })
    }

    fn formula(&self) -> Result<Arc<Formula>, SlabError> {
        match (&self.set, &self.distribution) {
            (Some(set), None) => Ok(set.clone()),
            _ => self.operand().map(|(axes, operand)| Formula::new(axes, operand)),
        }
    }

    fn operand(&self) -> Result<(usize, Operand), SlabError> {
        self.check()?;
        if let Some(set) = &self.set {
            return Ok((set.axes, Operand::Set(set.value()?)));
        }
        let slabs = self.axes.iter().map(|entry| match *entry {
            Axis::Slab { start, stride, count, block } => Some([start, stride, count, block]),
            _ => None,
        });
        match slabs.collect::<Option<Box<[Slab]>>>() {
            Some(slabs) if !slabs.is_empty() && self.distribution.is_none() => {
                Ok((slabs.len(), Operand::Hyperslab(slabs)))
            }
            _ => Err(SlabError::NoHyperslab),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_is_not_worked_out_while_differences_are_added_to_it() {
        let run = |start, len| Selection::hyperslab([start], [1], [1], [len]);
        let holed = |at| run(at, 9).difference(&run(at + 2, 1)).unwrap().difference(&run(at + 4, 1)).unwrap();
        let union = (1..50).fold(holed(0), |union, n| union.union(&holed(10 * n)).unwrap());
        assert_eq!(union.set.as_ref().unwrap().chained(Operation::Union), 50);
        assert_eq!(union.elements(), Ok(350));
    }
}
