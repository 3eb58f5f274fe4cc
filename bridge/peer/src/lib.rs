//! What a process knows of its peers: their addresses, the ways to them, and what happens on its links.
//!
//! `slabwire-link` produces these with real sockets, and the state machines consume them. They have a crate of their
//! own so that the machines cannot reach a socket or a clock.
#![forbid(unsafe_code)]

pub mod codec;
mod contact;
mod datagrams;
mod error;
mod event;
mod recycled;
mod route;

pub use contact::{Contact, Listing};
pub use datagrams::{DatagramKey, Datagrams, MAX_DATAGRAM};
pub use error::LinkError;
pub use event::{Chunk, Event, LinkId, MAX_CHUNKS_IN_FLIGHT, News};
pub use recycled::Recycled;
pub use route::{Bulk, MAX_CHUNK, ONE_ROOM, Route, Transport, USUAL_CHUNK};
