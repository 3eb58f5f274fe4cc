//! Authenticated links between processes, and the directory through which jobs find each other.
//! This crate knows bytes and names, not arrays.
//!
//! - A *node* is one process. It draws a random number, by which the others know it.
//! - A *connection* is one hop between two nodes, over QUIC or TLS. It may have further *lanes* over TCP or in
//!   shared memory, which carry only its chunks.
//! - A *circuit* crosses one connection, or several that hubs join end to end.
//! - A *link* outlives its circuits: when one breaks, another is opened, and what was not acknowledged is sent again.
//! - A hub's *members* are the nodes that are connected to it and are not hubs themselves.
//! - A *gateway* is a member that relays for other processes of its job, so that they need not be members.
//!
//! The modules build on each other in this order. `packet` and `hello` say what crosses a `connection`. An `endpoint`
//! dials and accepts connections, and a `pool` runs them. The `hub` and the link `driver` each own a pool. A job uses
//! the driver through `links`, and finds other jobs through the `directory`.

mod address;
mod config;
mod congestion;
mod connection;
mod datagrams;
mod directory;
mod driver;
mod endpoint;
mod failure;
mod fuzz;
mod hello;
mod hub;
mod keys;
mod links;
mod packet;
mod pool;
mod relay;
mod sequence;
mod stream;
#[cfg(test)]
mod tests;
mod throttle;
mod topic;
mod workers;

pub use address::{resolve, split_host_port};
pub use config::{Config, MAX_LINKS, Routing};
pub use connection::Connection;
pub use datagrams::DatagramSocket;
pub use directory::{Directory, ParentSearch, folder_beside};
pub use endpoint::{Endpoint, pipe};
pub use fuzz::decode_any;
pub use hub::{Hub, hub_memory_for};
pub use keys::Secret;
pub use links::{Links, LinksHandle};
pub use slabwire_peer::{
    Bulk, Chunk, Contact, Datagrams, Event, LinkError, LinkId, Listing, MAX_CHUNK, MAX_CHUNKS_IN_FLIGHT,
    News, Recycled, Route, Transport, codec,
};
pub use workers::Workers;
