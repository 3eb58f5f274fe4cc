//! The hub: a directory of jobs, and a relay for ranks that cannot reach each other. But for the notes of
//! jobs that have ended, it keeps nothing that its members would not tell it again. So it can be killed and restarted.

mod notes;
mod routes;

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use tokio::task::JoinSet;
use tracing::{info, warn};

use crate::connections::{ConnectionId, Connections, Happening};
use crate::hello::Hello;
use crate::packet::{Along, MAX_HOPS, Packet, Signal};
use crate::{Connection, Endpoint, LinkError, Listing};
use notes::Notes;
use routes::{Routes, Way};

/// About what an idle connection costs. Half of the memory is for these, and half for queues.
const CONNECTION_COST: usize = 32 << 10;

/// The least that a circuit is allowed to have under way.
const MIN_WINDOW: usize = 4 << 10;

const REJOIN: Duration = Duration::from_millis(50);

/// A hub that is listening.
pub struct Hub {
    connections: Connections,
    routes: Routes,
    notes: Notes,
    /// Both ends of each circuit, each with the other's connection.
    circuits: HashMap<(ConnectionId, u64), ConnectionId>,
    memory: usize,
    /// The other hubs to dial: an address, or `None` for the `via` command. Each has its connection while it lasts.
    joins: Vec<(Option<String>, Option<ConnectionId>)>,
    dials: JoinSet<(usize, Result<Connection, LinkError>)>,
    failures: HashMap<usize, u32>,
}

impl Hub {
    /// Serves on an endpoint that was bound as a hub's, within `memory` bytes. It joins the hubs at `join`, and
    /// those that the endpoint's settings name.
    pub fn new(endpoint: &Endpoint, join: &[String], memory: usize) -> Self {
        let addresses = join.iter().chain(&endpoint.config.hubs).cloned().map(Some);
        let joins =
            addresses.chain(endpoint.config.via.as_ref().map(|_| None)).map(|hub| (hub, None)).collect();
        let (routes, circuits, dials, failures) = Default::default();
        Self {
            connections: Connections::new(endpoint, memory / 2),
            routes,
            notes: Notes::default(),
            circuits,
            memory,
            joins,
            dials,
            failures,
        }
    }

    /// Serves members until the future is dropped.
    pub async fn serve(mut self) -> Infallible {
        (0..self.joins.len()).for_each(|join| self.dial(join, Duration::ZERO));
        loop {
            let happening = tokio::select! {
                happening = self.connections.next() => happening,
                Some(Ok((join, dialled))) = self.dials.join_next() => match self.on_dialled(join, dialled) {
                    Some(happening) => happening,
                    None => continue,
                },
            };
            self.note(happening);
        }
    }

    fn dial(&mut self, join: usize, pause: Duration) {
        let (endpoint, hub) = (self.connections.endpoint.clone(), self.joins[join].0.clone());
        self.dials.spawn(async move {
            tokio::time::sleep(pause).await;
            (join, endpoint.dial_hub(hub.as_deref(), endpoint.config.transport).await)
        });
    }

    fn on_dialled(&mut self, join: usize, dialled: Result<Connection, LinkError>) -> Option<Happening> {
        match dialled {
            Ok(connection) if connection.peer.node == self.connections.endpoint.contact().node => None,
            Ok(connection) => {
                let up = self.connections.adopt(connection);
                self.joins[join].1 = if let Happening::Up(id, _) = up { Some(id) } else { None };
                self.failures.remove(&join);
                Some(up)
            }
            Err(trouble) => {
                let failures = *self
                    .failures
                    .entry(join)
                    .and_modify(|count| *count = count.saturating_add(1))
                    .or_default();
                if failures == 0 {
                    info!(
                        "cannot join the hub {} yet: {trouble}",
                        self.joins[join].0.as_deref().unwrap_or("behind `via`")
                    );
                }
                self.dial(join, Endpoint::redial_pause(failures, self.joins[join].0.is_none()));
                None
            }
        }
    }

    fn note(&mut self, happening: Happening) {
        match happening {
            Happening::Up(id, peer) if peer.node == self.connections.endpoint.contact().node => {
                self.connections.close(id)
            }
            Happening::Up(id, peer) if peer.is_hub => {
                info!("joined another hub");
                self.routes.nodes().into_iter().for_each(|node| self.advertise(node, &[id]));
            }
            Happening::Up(id, _) if self.connections.table.len() > self.memory / 2 / CONNECTION_COST + 8 => {
                warn!(
                    "turned a member away, having {} already; raise the hub's `memory`",
                    self.connections.table.len() - 1
                );
                self.connections.close(id);
            }
            Happening::Up(id, _) => self.connections.send(id, Signal::Listings(self.routes.listings())),
            Happening::Stale => {}
            Happening::Down(id, peer) => {
                let nodes = if peer.is_hub { self.routes.nodes() } else { vec![peer.node] };
                nodes.into_iter().for_each(|node| self.learn(node, id, None, None));
                for ((_, circuit), other) in
                    Vec::from_iter(self.circuits.extract_if(|(end, _), _| *end == id))
                {
                    self.circuits.remove(&(other, circuit));
                    self.connections.send(other, Packet::along(circuit, Along::Shut { is_final: false }));
                }
                if let Some(join) = self.joins.iter().position(|(_, connection)| *connection == Some(id)) {
                    self.dial(join, REJOIN);
                }
            }
            Happening::Packet(id, Packet { signal, payload }) => match signal {
                Signal::Circuit(circuit, along) => self.relay(id, circuit, along, payload),
                Signal::CallMe { to, contact, hops } => {
                    if let Some(way) = self.routes.best(to).filter(|_| hops < MAX_HOPS) {
                        self.connections.send(way.connection, Signal::CallMe { to, contact, hops: hops + 1 });
                    }
                }
                Signal::List(listing) => {
                    if let Some(entry) = self.connections.table.get(&id) {
                        self.learn(entry.peer.node, id, Some(0), listing);
                    }
                }
                Signal::Reach { node, hops, listing } => {
                    self.learn(node, id, hops.filter(|hops| *hops < MAX_HOPS).map(|hops| hops + 1), listing);
                }
                Signal::Note { name, bytes, hops } => {
                    if self.notes.keep(&name, &bytes) && hops < MAX_HOPS {
                        let is_other_hub =
                            |other, peer: &Hello| other != id && peer.is_hub && peer.knows_notes;
                        let hubs = self
                            .connections
                            .table
                            .iter()
                            .filter(|(other, entry)| is_other_hub(**other, &entry.peer));
                        let note = Signal::Note { name, bytes, hops: hops + 1 };
                        for hub in Vec::from_iter(hubs.map(|(hub, _)| *hub)) {
                            self.connections.send(hub, note.clone());
                        }
                    }
                }
                Signal::AskNote(name) => {
                    let bytes = self.notes.find(&name).to_vec();
                    self.connections.send(id, Signal::Note { name, bytes, hops: 0 });
                }
                Signal::Ping | Signal::Listings(_) => {}
            },
        }
    }

    /// Senders keep within the window that they are told, so lowering it bounds each circuit's queue here. A
    /// receiver that is frozen fills only its own.
    fn relay(&mut self, from: ConnectionId, circuit: u64, mut along: Along, payload: Vec<bytes::Bytes>) {
        let share = (self.memory / 4 / self.circuits.len().max(4)).max(MIN_WINDOW);
        match &mut along {
            Along::Open(open) => {
                let has_room = self.circuits.len() < self.memory / 4 / MIN_WINDOW;
                let way = self
                    .routes
                    .best(open.to)
                    .filter(|way| has_room && way.connection != from && open.hops < MAX_HOPS);
                let Some(&Way { connection: to, .. }) = way else {
                    return self
                        .connections
                        .send(from, Packet::along(circuit, Along::Shut { is_final: false }));
                };
                self.circuits.extend([((from, circuit), to), ((to, circuit), from)]);
                (open.hops, open.window) = (open.hops + 1, open.window.min(share));
            }
            Along::Accept { window, .. } | Along::Ack { window, .. } => *window = share.min(*window),
            _ => {}
        }
        let Some(&to) = self.circuits.get(&(from, circuit)) else { return };
        if let Along::Shut { .. } = along {
            [from, to].into_iter().for_each(|end| _ = self.circuits.remove(&(end, circuit)));
        }
        self.connections.send(to, Packet { signal: Signal::Circuit(circuit, along), payload });
    }

    fn learn(&mut self, node: u64, connection: ConnectionId, hops: Option<u8>, listing: Option<Listing>) {
        let (has_moved, is_relisted) =
            self.routes.set(node, connection, hops.map(|hops| Way { connection, hops, listing }));
        let peers = |hubs: bool| {
            Vec::from_iter(
                self.connections
                    .table
                    .iter()
                    .filter(|(_, entry)| entry.peer.is_hub == hubs)
                    .map(|(id, _)| *id),
            )
        };
        let [hubs, members] = [has_moved.then(|| peers(true)), is_relisted.then(|| peers(false))]
            .map(Option::unwrap_or_default);
        self.advertise(node, &hubs);
        if is_relisted {
            let listings = self.routes.listings();
            info!("the jobs are now {:?}", listings.iter().map(|listing| &listing.name).collect::<Vec<_>>());
            members
                .into_iter()
                .for_each(|member| self.connections.send(member, Signal::Listings(listings.clone())));
        }
    }

    /// A hub is not told of a way that leads back through itself.
    fn advertise(&mut self, node: u64, hubs: &[ConnectionId]) {
        for &hub in hubs {
            let peer = |id| self.connections.table.get(&id).map(|entry| entry.peer.node);
            let way = self.routes.best(node).filter(|way| peer(way.connection) != peer(hub));
            let reach = Signal::Reach {
                node,
                hops: way.map(|way| way.hops),
                listing: way.and_then(|way| way.listing.clone()),
            };
            self.connections.send(hub, reach);
        }
    }
}
