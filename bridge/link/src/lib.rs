//! Authenticated links between processes, and the directory through which jobs find each other.
//! This crate knows bytes and names, not arrays.
//!
//! A *connection* is one hop, over QUIC or TLS. A *circuit* crosses one connection, or several that hubs join.
//! Over TCP, a connection may have further *lanes*, which carry only its chunks.
//! A *link* outlives its circuits: when one breaks, another is opened, and what was not acknowledged is sent again.
#![forbid(unsafe_code)]

mod address;
mod congestion;
mod connection;
mod connections;
mod directory;
mod endpoint;
mod failure;
mod hello;
mod hub;
mod keys;
mod member;
mod packet;
mod sequence;
mod switchboard;
mod throttle;

pub use address::{resolve, split_host_port};
pub use connection::Connection;
pub use connections::MAX_LINKS;
pub use directory::Directory;
pub use endpoint::{Config, Endpoint, Routing, pipe};
pub use hub::Hub;
pub use keys::Secret;
pub use packet::decode_any;
pub use slabwire_peer::{
    Chunk, Contact, Event, LinkError, LinkId, Listing, MAX_CHUNK, MAX_CHUNKS_IN_FLIGHT, News, Recycled,
    Route, Transport, codec,
};
pub use switchboard::{Operator, Switchboard};
