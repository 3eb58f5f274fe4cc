//! What Slabwire jobs say to each other, and the bytes that it travels as. No I/O.
//!
//! The state machines work with [`message::Message`], which may change from release to release.
//! A [`Conversation`] turns it into frames that the peer's release can read, and back.
#![allow(
    missing_docs,
    reason = "what users see of it is documented, and the rest is for Slabwire's own crates"
)]

mod conversation;
pub mod frozen;
pub mod message;
pub mod post;
pub mod report;
mod sections;
pub mod status;
pub mod v1;
pub mod v2;
mod within_job;

pub use conversation::Conversation;
