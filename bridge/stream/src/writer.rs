//! A writer's state machines. The user's thread fills a draft, the store holds the steps, the rank serves them, the
//! gatherers sum up what the ranks hold, and the leader decides which steps each reader is offered.

mod answerer;
mod child;
mod delegation;
mod descriptions;
pub mod draft;
pub mod gatherer;
pub mod leader;
mod lookups;
pub mod put;
pub mod rank;
mod reporter;
mod server;
pub mod store;
pub(crate) mod summary;
