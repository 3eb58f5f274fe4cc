//! The way that a link takes.

use std::net::SocketAddr;
use std::time::Duration;

/// How a connection is carried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Transport {
    Quic,
    Tcp,
    /// TCP through an HTTP proxy.
    Proxy,
    /// A command's standard input and output.
    Command,
}

/// What is known of the way to a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    /// How the first hop is carried.
    pub transport: Transport,
    /// The first hop's far end.
    pub address: SocketAddr,
    /// The number of hubs on the way.
    pub hubs: u8,
    /// The round trip to the peer, as measured when this way was set up.
    pub round_trip: Duration,
    /// The bytes that the peer will buffer.
    pub window: usize,
    /// The number by which both ends know the link that takes this way.
    pub link_number: u64,
    /// Whether the process at the far end reads frames that are made of sections. The first release does not.
    pub reads_sections: bool,
}

impl std::fmt::Display for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["quic", "tcp", "proxy", "command"][*self as usize])
    }
}
