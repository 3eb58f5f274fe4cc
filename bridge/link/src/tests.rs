//! Tests of the link driver and the hub on virtual time.
//!
//! They run the real code, TLS included, on a network that is kept in memory. tokio's clock is paused, and jumps ahead
//! whenever every task waits. So a minute of silence takes no time, and the tests can say exactly when things happen.
//! Only `sockets` uses real sockets and real time, to check what the network in memory stands in for.

mod directory;
mod driver;
mod hub;
mod network;
mod process;
mod sections;
mod sockets;
