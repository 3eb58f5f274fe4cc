//! Sets that are still being built. Adding an operand only notes it. All operands of one operation are combined
//! when the set is first needed, in sorted order and by halves, which takes O(n log n).

use std::sync::{Arc, OnceLock};

use crate::set::{Combiner, Operation, Set, Slab};
use crate::{MAX_RUNS, SlabError};

/// The last link of a chain of operands, which stands for the set that the whole chain makes.
pub(crate) struct Formula {
    pub axes: usize,
    operand: Operand,
    /// What the operand is combined with. These links make a chain of one operation.
    earlier: Option<(Operation, Arc<Formula>)>,
    /// The number of operands in the chain.
    len: usize,
    value: OnceLock<Result<Set, SlabError>>,
}

pub(crate) enum Operand {
    Hyperslab(Box<[Slab]>),
    Set(Set),
}

impl Formula {
    pub fn new(axes: usize, operand: Operand) -> Arc<Self> {
        Arc::new(Self { axes, operand, earlier: None, len: 1, value: OnceLock::new() })
    }

    /// How many operands wait for this operation.
    pub fn chained(&self, operation: Operation) -> usize {
        if self.earlier.as_ref().is_some_and(|(chained, _)| *chained == operation) { self.len } else { 0 }
    }

    pub fn then(self: &Arc<Self>, operation: Operation, operand: Operand) -> Result<Arc<Self>, SlabError> {
        let earlier = match &self.earlier {
            Some((chained, _)) if *chained != operation || self.value.get().is_some() => {
                Self::new(self.axes, Operand::Set(self.value()?))
            }
            _ if self.len == MAX_RUNS => return Err(SlabError::TooComplex),
            _ => self.clone(),
        };
        let len = earlier.len + 1;
        Ok(Arc::new(Self {
            axes: self.axes,
            operand,
            earlier: Some((operation, earlier)),
            len,
            value: OnceLock::new(),
        }))
    }

    pub fn value(&self) -> Result<Set, SlabError> {
        self.value.get_or_init(|| self.evaluate(&mut Combiner::new())).clone()
    }

    fn evaluate(&self, combiner: &mut Combiner) -> Result<Set, SlabError> {
        let chain = std::iter::successors(Some(self), |link| Some(&link.earlier.as_ref()?.1));
        let mut operands: Vec<_> = chain.map(|link| (link.operand.extent(), &link.operand)).collect();
        match self.earlier {
            Some((Operation::Intersection, _)) => by_halves(combiner, Operation::Intersection, &operands),
            Some((Operation::Difference, _)) => {
                let first = by_halves(combiner, Operation::Union, &operands.split_off(self.len - 1))?;
                let others = in_order(combiner, Operation::Union, operands)?;
                combiner.combine(Operation::Difference, &first, &others)
            }
            Some((operation, _)) => in_order(combiner, operation, operands),
            None => by_halves(combiner, Operation::Union, &operands),
        }
    }
}

/// An operand, with where it starts and ends on the first axis.
type Sortable<'a> = ([usize; 2], &'a Operand);

/// Combines operands in the order of their first axis, and simply joins those that do not overlap on it. That is right
/// only for operations that keep what just one side has: union and symmetric difference.
fn in_order(
    combiner: &mut Combiner,
    operation: Operation,
    mut operands: Vec<Sortable>,
) -> Result<Set, SlabError> {
    operands.sort_unstable_by_key(|([start, _], _)| *start);
    let mut end = 0;
    let clusters = operands.chunk_by(|([_, earlier], _), ([start, _], _)| {
        end = end.max(*earlier);
        *start < end
    });
    let mut sets =
        clusters.map(|cluster| by_halves(combiner, operation, cluster)).collect::<Result<Vec<_>, _>>()?;
    if sets.len() == 1 { Ok(sets.remove(0)) } else { Combiner::join(sets) }
}

fn by_halves(combiner: &mut Combiner, operation: Operation, operands: &[Sortable]) -> Result<Set, SlabError> {
    match operands {
        [(_, Operand::Hyperslab(slabs))] => combiner.hyperslab(slabs),
        [(_, Operand::Set(set))] => Ok(set.clone()),
        _ => {
            let (low, high) = operands.split_at(operands.len() / 2);
            let low = by_halves(combiner, operation, low)?;
            let high = by_halves(combiner, operation, high)?;
            combiner.combine(operation, &low, &high)
        }
    }
}

impl Operand {
    fn extent(&self) -> [usize; 2] {
        match self {
            Self::Hyperslab(slabs) => match slabs.first() {
                Some(&[start, _, 1, block]) if block > 0 => [start, start + block],
                Some(&[start, stride, count, block]) if block > 0 => [start, start + stride * count],
                _ => [0, 0],
            },
            Self::Set(set) => {
                set.as_ref().map(|node| node.extent()).map_or([0, 0], |extent| [extent.start, extent.end])
            }
        }
    }
}

/// Drops the chain link by link, since dropping a long one recursively would overflow the stack.
impl Drop for Formula {
    fn drop(&mut self) {
        let mut earlier = self.earlier.take();
        while let Some(mut link) = earlier.and_then(|(_, link)| Arc::into_inner(link)) {
            earlier = link.earlier.take();
        }
    }
}

impl std::fmt::Debug for Formula {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a set on {} axes", self.axes)
    }
}

/// Two formulas are equal if they make the same set.
impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        let differ =
            || Combiner::new().combine(Operation::SymmetricDifference, &self.value()?, &other.value()?);
        std::ptr::eq(self, other) || (self.axes == other.axes && differ() == Ok(None))
    }
}

impl Eq for Formula {}
