//! Reductions: what a reader asks to have computed from a selection, by the ranks that hold it.
//!
//! The reader matches a [`Reduction`] with a variable, which gives a [`Computation`]. Each writer rank computes a partial
//! result from its [`Share`] of the selection. Those are merged in the order of the ranks, so timing changes nothing.

mod batches;
mod cells;
mod companion;
mod computation;
mod histogram;
mod request;
mod shares;
mod statistics;

pub use batches::Source;
pub use cells::Fold;
pub use computation::{Computation, Found, Operation};
pub use histogram::log_range;
pub use request::Reduction;
pub use shares::{Share, Shares};
pub use statistics::Stats;
