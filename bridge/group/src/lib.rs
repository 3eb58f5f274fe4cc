//! The state machines of messages and collectives, and linked structures. The `slabwire` crate gives them a thread,
//! sockets and time.
#![allow(
    missing_docs,
    reason = "what users see of it is documented, and the rest is for Slabwire's own crates"
)]

mod arrival;
mod blame;
mod collective;
mod gatherer;
mod leader;
pub mod linked;
mod mailbox;
mod members;
mod peer;
mod raw;
mod reduction;
mod request;
#[cfg(test)]
mod schedules;

pub use arrival::{Arrival, Status};
pub use collective::{Collective, Parts};
pub use gatherer::GroupGatherer;
pub use leader::GroupLeader;
pub use mailbox::{GroupRank, Mailbox, ShortcutListener};
pub use raw::Raw;
pub use reduction::Operation;
pub use request::Pending;
