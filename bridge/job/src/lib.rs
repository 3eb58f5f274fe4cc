//! What writers, readers and groups have in common: a job of ranks, of which rank 0 has a leader that keeps the books.
//!
//! A [`Rank`], a [`Gatherer`] and a [`Leader`] are state machines with no I/O and no clock. Inputs go in, actions come
//! out, and the time is an argument. So the same machines run on real sockets, and in seeded schedules on virtual time.
#![forbid(unsafe_code)]
#![allow(
    missing_docs,
    reason = "what users see of it is documented, and the rest is for Slabwire's own crates"
)]

mod identity;
mod io;
mod memory;
mod process;
mod roles;
mod roster;
mod rounds;
mod shared;
#[cfg(feature = "simulated-network")]
pub mod simulated_network;
mod tree;

pub use identity::{Identity, MAX_RANKS};
pub use io::{Action, Data, Handled, Input, OUT_OF_TURN, Outbox, Time, Violation, Work};
pub use memory::{DEFAULT_MEMORY, MemoryCap};
pub use process::Process;
pub use roles::{Gatherer, JoinState, Leader, Rank};
pub use rounds::RoundTimer;
pub use shared::{INTERRUPT_CHECK, Interruptions, Listener, Shared};
pub use tree::{RADIX, Tree, child_with};

/// The log's target for what a user should see without asking, though nothing is wrong.
pub const NOTICE: &str = "slabwire::notice";
