//! Selections, the plans that match them with blocks, and the kernels that move the bytes. No I/O.
//!
//! A [`Selection`] is resolved against a shape into a [`Section`]. A [`Plan`] divides the section among
//! the blocks that hold it. Each piece is gathered from its block, and scattered to its final place, by a
//! [`Pattern`]. All of these describe what repeats only once.

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("Slabwire needs a 64-bit little-endian CPU");

mod axis;
mod cover;
mod cut;
mod distribution;
mod error;
mod formula;
mod intersect;
mod kernel;
mod limits;
mod mask;
mod pattern;
mod places;
mod plan;
mod region;
mod section;
mod selection;
mod set;
mod stride;
mod walk;

pub use axis::Axis;
pub use cut::{Cut, CutEntry, CutPiece, MAX_CUT_BYTES};
pub use distribution::{Distribution, Spread};
pub use error::{SelectionError, SlabError};
pub use intersect::Method;
pub use limits::{MAX_AXES, MAX_RUNS};
pub use pattern::{Pattern, Patterns};
pub use plan::{Part, Placement, Plan};
pub use region::{Region, check_shape, row_major_strides};
pub use section::Section;
pub use selection::Selection;
pub use stride::Stride;
