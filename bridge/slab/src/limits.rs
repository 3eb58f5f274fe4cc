//! The limits on shapes and selections.

/// The most axes that a variable can have, as in HDF5.
pub const MAX_AXES: usize = 32;

/// The most runs of indices that a selection, or its share of one block, may need once what repeats is
/// counted once. It is also the most hyperslabs that can be combined.
pub const MAX_RUNS: usize = 1 << 22;
