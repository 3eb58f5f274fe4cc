//! Version 1 of the wire, which every release reads. Nothing in this folder may change its bytes.
//!
//! What is newer travels in sections, beside a message of version 1 or in its place.
//! The meaning of each field is told at its live type.

mod arrays;
mod errors;
#[cfg(test)]
mod golden;
mod groups;
mod jobs;
mod messages;
mod streams;

pub use arrays::{Attribute, ElementType, Layout, VariableAttributes};
pub use errors::Error;
pub use messages::Message;
pub use streams::DepartureNote;
