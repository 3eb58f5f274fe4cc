//! A reader's machines. Each rank fetches its parts of the steps on offer, and the leader commits those that all have.

pub(crate) mod array;
pub mod fetcher;
pub mod leader;
pub mod state;
mod subscriptions;
