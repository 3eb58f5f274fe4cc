//! A reader's state machines. Each rank fetches its parts of the steps that the writer offers, and the reader's
//! leader commits a step once all ranks have it.

pub(crate) mod array;
mod current_step;
pub mod fetcher;
pub mod gatherer;
pub mod leader;
mod locator;
pub(crate) mod mesh;
mod mesh_inquiry;
mod overlay;
mod plan;
pub mod planning;
pub mod query;
pub mod rank;
mod reduced;
mod request_state;
pub mod state;
mod subscriptions;
mod writer_links;
