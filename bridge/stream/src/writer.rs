//! A writer's state machines. The user's thread fills a draft, the store holds the steps, the rank serves them, and the
//! leader decides which steps each reader is offered.

pub mod draft;
pub mod leader;
pub mod put;
pub mod rank;
mod server;
pub mod store;
pub(crate) mod summary;
