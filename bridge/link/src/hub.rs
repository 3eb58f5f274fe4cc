//! The hub: a directory of jobs, and a relay for ranks that cannot reach each other.
//!
//! It can be killed and restarted, because its members tell it again all that it needs. Only the notes of jobs that
//! have ended are lost.

mod capacity;
mod joins;
mod notes;
mod routes;
mod watchers;

use std::convert::Infallible;

pub use capacity::hub_memory_for;
use capacity::{Capacity, Shortage};
use joins::Joins;
use notes::Notes;
use routes::{NextHop, Routes};
use tracing::{info, warn};
use watchers::Watchers;

use crate::connection::{ConnectionEvent, ConnectionId};
use crate::hello::Hello;
use crate::packet::{CircuitSignal, MAX_HOPS, Packet, Signal};
use crate::pool::ConnectionPool;
use crate::relay::Relay;
use crate::topic::{Topic, is_within_job};
use crate::{Endpoint, Listing};

/// A hub that is listening.
pub struct Hub {
    pool: ConnectionPool,
    capacity: Capacity,
    routes: Routes,
    watchers: Watchers,
    notes: Notes,
    relay: Relay,
    joins: Joins,
}

impl Hub {
    /// Serves on an endpoint that was bound as a hub's, within `memory` bytes. It joins the hubs at `join`, and
    /// those that the endpoint's settings name.
    pub fn new(endpoint: &Endpoint, join: &[String], memory: usize) -> Self {
        let capacity = Capacity::new(memory);
        Self {
            pool: ConnectionPool::new(endpoint, capacity.for_queues()),
            relay: Relay::new(capacity.for_windows()),
            capacity,
            routes: Routes::default(),
            watchers: Watchers::default(),
            notes: Notes::default(),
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
                    ConnectionEvent::Down(id, _) => self.on_connection_down(id),
                    ConnectionEvent::Packet(id, packet) => self.on_packet(id, packet),
                    ConnectionEvent::Changed(_) | ConnectionEvent::Stale => {}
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
        } else if self.pool.len() > self.capacity.max_connections() {
            self.turn_away(id, peer, Shortage::Connections);
        } else if self.pool.sockets() > self.capacity.max_sockets() {
            self.turn_away(id, peer, Shortage::Descriptors);
        } else {
            // This is the member's welcome. Only one of the first release hears of listings without asking.
            let listings = if peer.knows_version_2 { Vec::new() } else { self.routes.first_listings() };
            self.pool.send(id, Signal::Listings(listings));
        }
    }

    fn turn_away(&mut self, id: ConnectionId, peer: &Hello, shortage: Shortage) {
        if peer.knows_version_2 {
            self.pool.send(id, Signal::Full(self.capacity.explain(shortage)));
        }
        self.pool.close(id);
        self.on_shortage(shortage);
    }

    /// Tells the log and all members, since any of them may be waiting for the process that has been turned away.
    fn on_shortage(&mut self, shortage: Shortage) {
        if self.capacity.take_notice() {
            let reason = self.capacity.explain(shortage);
            warn!("this hub is full: {reason}");
            for member in self.pool.ids_where(|peer| !peer.is_hub && peer.knows_version_2) {
                self.pool.send(member, Signal::Full(reason.clone()));
            }
        }
    }

    fn on_connection_down(&mut self, id: ConnectionId) {
        self.watchers.remove(id);
        for node in self.routes.nodes_behind(id) {
            self.update_route(node, id, None, None);
        }
        self.relay.on_connection_down(&mut self.pool, id);
        self.joins.on_connection_down(id);
    }

    fn on_packet(&mut self, from: ConnectionId, packet: Packet) {
        match packet.signal {
            Signal::Circuit(circuit, CircuitSignal::Open(mut open)) => {
                let next =
                    self.routes.best(open.to).filter(|_| open.hops < MAX_HOPS).map(|next| next.connection);
                open.hops = open.hops.saturating_add(1);
                if next.is_some() && !self.relay.has_room() {
                    self.on_shortage(Shortage::Circuits);
                }
                self.relay.open(&mut self.pool, from, circuit, open, next);
            }
            Signal::Circuit(..) => self.relay.forward(&mut self.pool, from, packet),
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
            Signal::Reach { node, hops: Some(_), .. }
                if self.routes.best(node).is_none() && self.routes.len() >= self.capacity.max_routes() =>
            {
                self.on_shortage(Shortage::Routes)
            }
            Signal::Reach { node, hops, listing } => {
                let hops = hops.filter(|hops| *hops < MAX_HOPS).map(|hops| hops + 1);
                self.update_route(node, from, hops, listing);
            }
            Signal::Watch(topic) => self.on_watch(from, topic),
            Signal::Note { name, bytes, hops } => {
                let is_news = self.notes.keep(&name, &bytes);
                if is_news && hops < MAX_HOPS {
                    let note = Signal::Note { name, bytes, hops: hops + 1 };
                    for &hub in &self.pool.hubs() {
                        if hub != from && self.pool.get(hub).is_some_and(|hub| hub.peer.knows_version_2) {
                            self.pool.send(hub, note.clone());
                        }
                    }
                }
            }
            Signal::AskNote(name) => {
                let bytes = self.notes.find(&name).to_vec();
                self.pool.send(from, Signal::Note { name, bytes, hops: 0 });
            }
            Signal::Ping
            | Signal::Listings(_)
            | Signal::Listed { .. }
            | Signal::Watching(_)
            | Signal::Full(_)
            | Signal::InSlots { .. }
            | Signal::SlotsFreed(_) => {}
        }
    }

    fn on_watch(&mut self, member: ConnectionId, topic: Topic) {
        if self.watchers.add(member, &topic) {
            for listing in self.routes.listings().filter(|listing| topic.includes(&listing.name)) {
                self.pool.send(
                    member,
                    Signal::Listed { node: listing.contact.node, listing: Some(listing.clone()) },
                );
            }
        }
        self.pool.send(member, Signal::Watching(topic));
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
        let old = self.routes.best(node).cloned();
        self.routes.set(node, connection, hops.map(|hops| NextHop { connection, hops, listing }));
        let new = self.routes.best(node).cloned();
        if new != old {
            self.pool.hubs().into_iter().for_each(|hub| self.advertise(node, hub));
        }
        let [old, new] = [old, new].map(|next| next.and_then(|next| next.listing));
        if new != old {
            old.iter().for_each(|old| self.announce(node, &old.name, None));
            new.iter().for_each(|new| self.announce(node, &new.name, Some(new)));
        }
    }

    /// Tells the members that a listing with this name has come, or with `None` that it has gone.
    fn announce(&mut self, node: u64, name: &str, listing: Option<&Listing>) {
        for member in self.watchers.of(name) {
            self.pool.send(member, Signal::Listed { node, listing: listing.cloned() });
        }
        if !is_within_job(name) {
            info!("job {name:?} has {}", if listing.is_some() { "come" } else { "gone" });
            for member in self.pool.ids_where(|peer| !peer.is_hub && !peer.knows_version_2) {
                self.pool.send(member, Signal::Listings(self.routes.first_listings()));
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
