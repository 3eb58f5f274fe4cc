//! The hub: a directory of jobs, and a relay for ranks that cannot reach each other.
//!
//! It can be killed and restarted, because its members tell it again all that it needs. Only the notes of jobs that
//! have ended are lost.

mod joins;
mod notes;
mod relay;
mod routes;

use std::convert::Infallible;

use joins::Joins;
use notes::Notes;
use relay::Relay;
use routes::{NextHop, Routes};
use tracing::{info, warn};

use crate::connection::{ConnectionEvent, ConnectionId};
use crate::hello::Hello;
use crate::packet::{MAX_HOPS, Packet, Signal};
use crate::pool::ConnectionPool;
use crate::{Endpoint, Listing};

/// About the bytes that an idle connection costs. Half of the hub's memory is for these, and half for queues.
const CONNECTION_COST: usize = 32 << 10;

/// The connections that a hub takes beyond those that its memory pays for, so that even a tiny hub is of use.
const SPARE_CONNECTIONS: usize = 8;

/// A hub that is listening.
pub struct Hub {
    pool: ConnectionPool,
    max_connections: usize,
    routes: Routes,
    notes: Notes,
    relay: Relay,
    joins: Joins,
}

impl Hub {
    /// Serves on an endpoint that was bound as a hub's, within `memory` bytes. It joins the hubs at `join`, and
    /// those that the endpoint's settings name.
    pub fn new(endpoint: &Endpoint, join: &[String], memory: usize) -> Self {
        Self {
            pool: ConnectionPool::new(endpoint, memory / 2),
            max_connections: memory / 2 / CONNECTION_COST + SPARE_CONNECTIONS,
            routes: Routes::default(),
            notes: Notes::default(),
            // The windows add up to half of what the queues may hold, since a sender may overshoot by a chunk.
            relay: Relay::new(memory / 4),
            joins: Joins::new(endpoint, join),
        }
    }

    /// Serves members until the future is dropped.
    pub async fn serve(mut self) -> Infallible {
        self.joins.dial_all();
        loop {
            tokio::select! {
                event = self.pool.next() => match event {
                    ConnectionEvent::Up(id, peer) => self.on_connection_up(id, &peer),
                    ConnectionEvent::Down(id, peer) => self.on_connection_down(id, &peer),
                    ConnectionEvent::Packet(id, packet) => self.on_packet(id, packet),
                    ConnectionEvent::Stale => {}
                },
                (join, connection) = self.joins.next() => {
                    let (id, peer) = self.pool.adopt(connection);
                    self.joins.on_connected(join, id);
                    self.on_connection_up(id, &peer);
                }
            }
        }
    }

    fn on_connection_up(&mut self, id: ConnectionId, peer: &Hello) {
        if peer.node == self.pool.endpoint.contact().node {
            // The coupling file lists this hub among the others, so it has dialled itself.
            self.pool.close(id);
        } else if peer.is_hub {
            info!("joined another hub");
            for node in self.routes.nodes() {
                self.advertise(node, id);
            }
        } else if self.pool.len() > self.max_connections {
            warn!("turned a member away, having {} already; raise the hub's `memory`", self.pool.len() - 1);
            self.pool.close(id);
        } else {
            self.pool.send(id, Signal::Listings(self.routes.listings()));
        }
    }

    fn on_connection_down(&mut self, id: ConnectionId, peer: &Hello) {
        let nodes = if peer.is_hub { self.routes.nodes() } else { vec![peer.node] };
        for node in nodes {
            self.update_route(node, id, None, None);
        }
        self.relay.on_connection_down(&mut self.pool, id);
        self.joins.on_connection_down(id);
    }

    fn on_packet(&mut self, from: ConnectionId, Packet { signal, payload }: Packet) {
        match signal {
            Signal::Circuit(circuit, signal) => {
                self.relay.forward(&mut self.pool, &self.routes, from, circuit, signal, payload);
            }
            Signal::CallMe { to, contact, hops } => {
                if let Some(next) = self.routes.best(to)
                    && hops < MAX_HOPS
                {
                    self.pool.send(next.connection, Signal::CallMe { to, contact, hops: hops + 1 });
                }
            }
            Signal::List(listing) => {
                if let Some(member) = self.pool.get(from) {
                    self.update_route(member.peer.node, from, Some(0), listing);
                }
            }
            Signal::Reach { node, hops, listing } => {
                let hops = hops.filter(|hops| *hops < MAX_HOPS).map(|hops| hops + 1);
                self.update_route(node, from, hops, listing);
            }
            Signal::Note { name, bytes, hops } => {
                let is_news = self.notes.keep(&name, &bytes);
                if is_news && hops < MAX_HOPS {
                    let note = Signal::Note { name, bytes, hops: hops + 1 };
                    for hub in self.pool.ids_where(|peer| peer.is_hub && peer.knows_notes) {
                        if hub != from {
                            self.pool.send(hub, note.clone());
                        }
                    }
                }
            }
            Signal::AskNote(name) => {
                let bytes = self.notes.find(&name).to_vec();
                self.pool.send(from, Signal::Note { name, bytes, hops: 0 });
            }
            Signal::Ping | Signal::Listings(_) => {}
        }
    }

    /// Records that `connection` leads to `node` through `hops` other hubs, or with `None` that it no longer does.
    /// Hubs and members are told whatever that changes for them.
    fn update_route(
        &mut self,
        node: u64,
        connection: ConnectionId,
        hops: Option<u8>,
        listing: Option<Listing>,
    ) {
        let changed =
            self.routes.set(node, connection, hops.map(|hops| NextHop { connection, hops, listing }));
        if changed.best_route {
            for hub in self.pool.ids_where(|peer| peer.is_hub) {
                self.advertise(node, hub);
            }
        }
        if changed.listings {
            let listings = self.routes.listings();
            info!("the jobs are now {:?}", listings.iter().map(|listing| &listing.name).collect::<Vec<_>>());
            for member in self.pool.ids_where(|peer| !peer.is_hub) {
                self.pool.send(member, Signal::Listings(listings.clone()));
            }
        }
    }

    /// Tells another hub whether this one reaches `node`. A route that leads back through that hub does not count.
    fn advertise(&mut self, node: u64, hub: ConnectionId) {
        let peer_on = |id| self.pool.get(id).map(|open| open.peer.node);
        let next = self.routes.best(node).filter(|next| peer_on(next.connection) != peer_on(hub));
        let hops = next.map(|next| next.hops);
        let listing = next.and_then(|next| next.listing.clone());
        self.pool.send(hub, Signal::Reach { node, hops, listing });
    }
}
