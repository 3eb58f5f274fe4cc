//! The way that a link takes.

use std::net::SocketAddr;
use std::time::Duration;

/// The most bytes in one chunk, or in any other payload.
pub const MAX_CHUNK: usize = 1 << 20;

/// A chunk of this size is worth a QUIC stream of its own, and stays in the cache until it is sent.
pub const USUAL_CHUNK: usize = 256 << 10;

/// A shorter round trip is taken for one machine room. It allows for a busy node, and for 100 km of fibre.
pub const ONE_ROOM: Duration = Duration::from_millis(2);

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
    /// Files in a folder that both ends can reach.
    Files,
}

/// What carries a connection's chunks. In all but the first three cases, the connection itself does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bulk {
    /// A lane in shared memory.
    SharedMemory,
    /// Encrypted lanes over TCP.
    Lanes,
    /// Lanes over TCP, in the clear.
    ClearLanes,
    /// Too few chunks have crossed for lanes to pay.
    TooLittle,
    /// The round trip is too long for one machine room.
    FarApart,
    /// A setting, the peer's release or the kind of connection allows no lanes.
    NoChoice,
    /// Lanes would pay, but none has been opened.
    NoLane,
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
    /// What carries chunks over the first hop.
    pub bulk: Bulk,
}

impl Route {
    /// Whether the round trip shows both ends to be in one machine room.
    pub fn is_in_one_room(&self) -> bool {
        self.round_trip < ONE_ROOM
    }

    /// The size of chunk that suits this way. On a lane in one machine room, the cost of each chunk's acknowledgement
    /// counts.
    pub fn chunk_size(&self) -> usize {
        let has_lanes = matches!(self.bulk, Bulk::SharedMemory | Bulk::Lanes | Bulk::ClearLanes);
        if has_lanes && self.hubs == 0 && self.is_in_one_room() { MAX_CHUNK } else { USUAL_CHUNK }
    }
}

impl std::fmt::Display for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["quic", "tcp", "proxy", "command", "files"][*self as usize])
    }
}
