//! What can be wrong with shapes, blocks and selections.

use crate::{MAX_AXES, MAX_RUNS};

/// Why selections cannot be combined, or a distribution cannot be made or applied.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SelectionError(pub(crate) String);

impl From<SlabError> for SelectionError {
    fn from(error: SlabError) -> Self {
        let subject = if let SlabError::DistributionShape { .. } = error { "array" } else { "selection" };
        Self(format!("the {subject} {error}"))
    }
}

/// What is wrong with a shape, block or selection. Each text reads on from a subject, such as
/// `block of "u"`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum SlabError {
    #[error("has {0} axes, but the limit is {MAX_AXES}")]
    TooManyAxes(usize),
    #[error("has {found} axes in its {what}, but needs {expected}; give one number for each axis")]
    AxisCount { what: &'static str, found: usize, expected: usize },
    #[error("has the shape {0:?}, which is more than 2^63 bytes; check for a negative or unset extent")]
    Huge(Vec<usize>),
    #[error("ends at {} on axis {axis}, but the shape is {extent} (start {start} + count {count})",
        *start as u128 + *count as u128)]
    BlockOutside { axis: usize, start: usize, count: usize, extent: usize },
    #[error(
        "asks for index {index} on axis {axis}, but the shape is {extent} there; pick an index below that"
    )]
    IndexOutside { axis: usize, index: i64, extent: usize },
    #[error("ends at {end} on axis {axis}, but the shape is {extent}; lower its start or count")]
    SlabOutside { axis: usize, end: usize, extent: usize },
    #[error("names {found} axes, but the shape is {shape:?}")]
    SelectionAxes { found: usize, shape: Vec<usize> },
    #[error("has stride 0 on axis {axis}; use 1 to take every element")]
    ZeroStride { axis: usize },
    #[error(
        "has blocks of {block} that overlap at stride {stride} on axis {axis}; make the stride at least {block}"
    )]
    Overlap { axis: usize, block: usize, stride: usize },
    #[error(
        "overflows on axis {axis} (start {start} + stride {stride} × count {count}); check for a negative value"
    )]
    Overflow { axis: usize, start: usize, stride: usize, count: usize },
    #[error("has more than one ellipsis; keep one")]
    TwoEllipses,
    #[error("is not made of hyperslabs; only those can be combined and counted")]
    NoHyperslab,
    #[error("combines hyperslabs of {0} and {1} axes; give all the same number")]
    MixedAxes(usize, usize),
    #[error("has 2^63 elements or more; check for a negative count")]
    TooManyElements,
    #[error(
        "is too complex: the limit is {MAX_RUNS} runs that do not repeat; divide it among several subscriptions"
    )]
    TooComplex,
    #[error("combines hyperslabs, so it has no shape to distribute; give each rank its own part")]
    DistributedSet,
    #[error("has the shape {shape:?}, but its distribution is for {made_for}; make them agree")]
    DistributionShape { made_for: String, shape: Vec<usize> },
    #[error("was given up before it was matched with the blocks")]
    Abandoned,
    #[error("has a stride of 0, an overlap, an overflow or too many levels")]
    BadCut,
    #[error("reaches bytes {low} to {high} of a buffer of {len} bytes; check its count, strides and padding")]
    BufferTooShort { low: i128, high: i128, len: usize },
}
