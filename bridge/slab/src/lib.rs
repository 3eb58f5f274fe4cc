//! Selections, the plans that match them with blocks, and the kernels that move the bytes. No I/O.
//!
//! A [`Selection`] is resolved against a shape into a [`Section`]. A [`Plan`] divides the section among
//! the blocks that hold it. Each piece is gathered from its block, and scattered to its final place, by a
//! [`Pattern`]. All of these describe what repeats only once.

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("Slabwire needs a 64-bit little-endian CPU");

mod cover;
mod cut;
mod distribution;

mod error;
mod formula;
mod kernel;
mod mask;
mod meet;
mod pattern;
mod plan;
mod region;
mod section;
mod selection;
mod set;
mod walk;

pub use cut::{Cut, CutEntry, CutPiece, MAX_CUT_BYTES};
pub use distribution::{Distribution, Spread};

pub use error::{SelectionError, SlabError};
pub use meet::Method;
pub use pattern::{Pattern, Patterns};
pub use plan::{Part, Placement, Plan};
pub use region::{MAX_AXES, Region, check_shape, row_major_strides};
pub use section::{Section, Stride};
pub use selection::{Axis, Selection};

/// The most runs of indices that a selection, or its share of one block, may need once what repeats is
/// counted once. It is also the most hyperslabs that can be combined.
pub const MAX_RUNS: usize = 1 << 22;
