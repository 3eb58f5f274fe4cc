//! Which connections get further lanes for their chunks, and of what kind.
//!
//! QUIC is the better transport between sites. In one machine room it costs several times the CPU of TCP, and on one node
//! both lose to shared memory. So a connection that carries many chunks over a short path gets a lane that suits it.

use tracing::info;

use super::{ConnectionPool, OpenConnection};
use crate::address::descriptors_to_spare;
use crate::connection::{ConnectionId, RING};
use crate::packet::Packet;
use crate::{Bulk, Connection, MAX_LINKS, Transport};

/// A lane costs a handshake and a file descriptor, so a connection gets none until it has carried this many bytes of chunks.
const BULK_BYTES: usize = 1 << 20;

/// The most lanes that a process has without its settings asking for them.
const MAX_CHOSEN_LANES: usize = 64;

impl ConnectionPool {
    /// Takes note of a packet in either direction, and dials the connection's lanes when it is time to.
    pub(super) fn choose_lanes(&mut self, id: ConnectionId, packet: &Packet) {
        let are_asked_for = self.are_lanes_asked_for();
        let Some(open) = self.open.get_mut(&id) else { return };
        let before = open.route;
        open.notice_short_path();
        if packet.is_chunk() && matches!(open.route.bulk, Bulk::TooLittle | Bulk::FarApart) {
            open.chunk_bytes = open.chunk_bytes.saturating_add(packet.payload_len());
            if are_asked_for || open.chunk_bytes >= BULK_BYTES {
                open.route.bulk = open.obstacle_to_lanes(self.endpoint.config.links).unwrap_or(Bulk::NoLane);
            }
        }
        if open.route != before {
            self.changed.insert(id);
        }
        if open.route.bulk == Bulk::NoLane && before.bulk != Bulk::NoLane && open.own.bundle != 0 {
            self.dial_lanes(id);
        }
    }

    /// Adds a lane to the connection that it belongs to. It is dropped if there is none, or no room for it.
    pub(super) fn add_lane(&mut self, lane: Connection) {
        let takes_it = |open: &OpenConnection| {
            open.bundle() == lane.bundle()
                && open.peer.node == lane.peer.node
                && open.lanes.len() <= MAX_LINKS
        };
        let Some((&id, open)) = self.open.iter().find(|(_, open)| takes_it(open)) else { return };
        let (bulk, how) = match lane.has_shared_memory() {
            true => (Bulk::SharedMemory, "in shared memory"),
            false if open.is_clear() => (Bulk::ClearLanes, "in the clear"),
            false => (Bulk::Lanes, "encrypted"),
        };
        if lane.awaits_welcome() && !self.has_room_for(bulk) {
            return;
        }
        info!("added a lane to {}, {how}", open.route.address);
        let round_trip = lane.route.round_trip;
        let lane = self.start_lane(id, lane);
        if let Some(open) = self.open.get_mut(&id) {
            open.lanes.push(lane);
            open.route.bulk = bulk;
            open.route.round_trip = open.route.round_trip.min(round_trip);
            self.changed.insert(id);
        }
    }

    fn dial_lanes(&mut self, id: ConnectionId) {
        let Some(open) = self.open.get(&id).filter(|_| self.has_room_for(Bulk::Lanes)) else { return };
        let may_share_memory = open.own.takes_shared_memory
            && open.peer.takes_shared_memory
            && self.has_room_for(Bulk::SharedMemory);
        let local = may_share_memory.then_some(open.peer.node);
        let count = self.endpoint.config.links - usize::from(open.has_chunks_on_first_lane());
        self.lane_dials.spawn(self.endpoint.clone().dial_lanes(
            local,
            open.route.address,
            open.bundle(),
            count,
        ));
    }

    fn are_lanes_asked_for(&self) -> bool {
        self.endpoint.config.links > 1 || self.endpoint.config.is_clear
    }

    /// Whether one more lane leaves the process most of its file descriptors, and keeps its rings within half of its window.
    fn has_room_for(&self, kind: Bulk) -> bool {
        let pending = self.lane_dials.len();
        if kind == Bulk::SharedMemory {
            let rings = self.open.values().filter(|open| open.route.bulk == Bulk::SharedMemory).count();
            return (rings + pending + 1) * RING <= self.endpoint.config.window / 2;
        }
        let lanes: usize = self.open.values().map(|open| open.lanes.len() - 1).sum();
        self.are_lanes_asked_for() || lanes + pending < MAX_CHOSEN_LANES.min(descriptors_to_spare())
    }
}

impl OpenConnection {
    /// Whether chunks take the first lane even beside others. The first release expects that, unless they go in the clear.
    pub(super) fn has_chunks_on_first_lane(&self) -> bool {
        !self.is_clear() && !self.peer.knows_version_2
    }

    fn is_clear(&self) -> bool {
        self.own.is_clear && self.peer.is_clear
    }

    /// The number by which further lanes say that they belong to this connection.
    fn bundle(&self) -> u64 {
        self.own.bundle | self.peer.bundle
    }

    /// A handshake on a busy node is slow even if the path is short. QUIC's later packets tell.
    fn notice_short_path(&mut self) {
        if let Some(quic) = self.quic.as_ref().filter(|_| !self.route.is_in_one_room()) {
            let route = crate::Route { round_trip: quic.min_rtt(), ..self.route };
            if route.is_in_one_room() {
                self.route = route;
            }
        }
    }

    fn obstacle_to_lanes(&self, links: usize) -> Option<Bulk> {
        match self.route.transport {
            Transport::Tcp => (links == 1 && self.has_chunks_on_first_lane()).then_some(Bulk::NoChoice),
            Transport::Quic if !(self.own.takes_tcp_lanes && self.peer.takes_tcp_lanes) => {
                Some(Bulk::NoChoice)
            }
            Transport::Quic => (!self.route.is_in_one_room()).then_some(Bulk::FarApart),
            Transport::Proxy | Transport::Command | Transport::Files => Some(Bulk::NoChoice),
        }
    }
}
