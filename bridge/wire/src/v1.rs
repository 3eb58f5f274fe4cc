//! Version 1 of the wire, which every release reads. Nothing in this folder may change its bytes.
//!
//! What is newer travels in sections, which a peer skips if it does not know them.
//! The meaning of each field is told at its live type.

mod arrays;
mod errors;
#[cfg(test)]
mod golden;
mod groups;
mod jobs;
mod messages;
mod streams;

pub use arrays::{Attribute, ElementType, Layout};
pub(crate) use arrays::{Attributes, Controls, Placement, Region};
pub use errors::Error;
pub(crate) use groups::Batch;
pub(crate) use jobs::{Contact, ReaderStatus, VariableStatus};
pub use messages::Message;
pub use streams::DepartureNote;
pub(crate) use streams::{Cut, Shuffling};
