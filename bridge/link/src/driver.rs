//! The task that keeps a process's links on circuits. It dials the peer, asks to be dialled, or goes through the hub,
//! and does so again after every cut, until `peer_timeout` has passed.
//!
//! This file has the task's loop, and hands out its commands and events. `dialling` finds a link a connection,
//! `circuits` opens, accepts and ends the circuits on it, `hub_client` speaks to the hub, and `gateway` lets
//! one process do that for many.

mod circuits;
mod dialling;
mod gateway;
mod hub_client;
mod link;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use hub_client::HubClient;
pub(crate) use hub_client::HubView;
use link::{Circuit, Link, LinkNumber, Probe};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::codec::MAX_FRAME;
use crate::connection::{ConnectionEvent, ConnectionId};
use crate::hello::Hello;
use crate::packet::{CircuitSignal, Packet, Signal};
use crate::pool::ConnectionPool;
use crate::relay::Relay;
use crate::topic::Topic;
use crate::{
    Chunk, Config, Connection, Contact, Endpoint, Event, LinkError, LinkId, Listing, Route, Transport,
};

/// How often the links that wait for something are looked at. Their deadlines may be overrun by this much.
const REVIEW_INTERVAL: Duration = Duration::from_millis(50);

/// The least that the windows of the links may add up to that a gateway relays. It has room for a thousand of them.
const MIN_RELAY_BUDGET: usize = 8 << 20;

/// A connection that has carried no circuit for between one and two of these is closed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// A probe ends when its caller stops waiting. This limit only backs that up.
const PROBE_LIMIT: Duration = Duration::from_secs(3600);

/// Events are passed on once this many have gathered, even if more packets are waiting.
const EVENT_BATCH: usize = 16;

/// While packets arrive without a break, the driver still sends after one in this many, on average.
const FLUSH_ODDS: u8 = 32;

/// What [`Links`](crate::Links) and the directory ask of the driver.
#[derive(Debug)]
pub(crate) enum Command {
    /// Adds a link whose peer is still being searched for. The driver drops `search_guard` to end the search.
    Add {
        id: LinkId,
        is_own_job: bool,
        search_guard: oneshot::Sender<()>,
    },
    /// Gives the outcome of the search for a link's peer.
    Found(LinkId, Result<Contact, LinkError>),
    Send(LinkId, Bytes),
    SendChunk(LinkId, Chunk),
    /// Closes a link, and tells the peer its fault, if any.
    Close(LinkId, Option<LinkError>),
    /// Asks whether a listed job answers, and still holds its name.
    Probe {
        listing: Listing,
        is_own_job: bool,
        answer: oneshot::Sender<Result<Route, LinkError>>,
    },
    /// Sets or withdraws this process's listing.
    List(Option<Listing>),
    /// Has the hub tell of these listings from now on.
    Watch(Topic),
    /// Makes this node the process's gateway.
    UseGateway(u64),
    /// Leaves a note at the hub, under a job's name.
    LeaveNote(String, Vec<u8>),
    /// Asks the hub for the note under a job's name.
    AskNote(String, oneshot::Sender<Vec<u8>>),
    /// Closes every link, and then ends the driver.
    Finish,
}

pub(crate) struct LinkDriver {
    pool: ConnectionPool,
    hub: HubClient,
    /// Whether a connection to the hub is to be kept, and whether a dial to it is under way or waiting.
    needs_hub: bool,
    is_dialling_hub: bool,
    /// The node that relays for this process.
    gateway: Option<u64>,
    /// The nodes that this process relays for, each with its connection.
    members: HashMap<u64, ConnectionId>,
    relay: Relay,
    /// The connection to each node that this process reaches without a hub.
    direct: HashMap<u64, ConnectionId>,
    /// The connections that carried no circuit at the last sweep, and have carried none since.
    unused: HashSet<ConnectionId>,
    dials: JoinSet<(DialTarget, Result<Connection, LinkError>)>,
    /// The nodes for which a dial is under way.
    dialling: HashSet<u64>,

    links: HashMap<LinkNumber, Link>,
    numbers: HashMap<LinkId, LinkNumber>,
    circuits: HashMap<Circuit, LinkNumber>,
    /// The links that have a deadline, because they wait for a circuit or are closing.
    waiting: HashSet<LinkNumber>,
    /// The links that may have something to send.
    unflushed: HashSet<LinkNumber>,
    /// The id of the last link that a peer opened.
    last_accepted: LinkId,

    /// The events that have not been passed on yet.
    events: Vec<(LinkId, Event)>,
    is_finishing: bool,
    rng: fastrand::Rng,
}

#[derive(Debug, Clone, Copy)]
enum DialTarget {
    Hub,
    Node(u64),
}

impl LinkDriver {
    /// The driver will publish what it knows of its hub in `view`.
    pub fn new(endpoint: &Endpoint, view: watch::Sender<HubView>) -> Self {
        // Callers keep their chunks within one window, so only a peer that reads nothing comes near this.
        let max_queued = 2 * endpoint.config.window + 2 * MAX_FRAME;
        Self {
            pool: ConnectionPool::new(endpoint, max_queued),
            hub: HubClient::new(view),
            needs_hub: false,
            is_dialling_hub: false,
            gateway: None,
            members: HashMap::new(),
            relay: Relay::new(endpoint.config.window.max(MIN_RELAY_BUDGET)),
            direct: HashMap::new(),
            unused: HashSet::new(),
            dials: JoinSet::new(),
            dialling: HashSet::new(),
            links: HashMap::new(),
            numbers: HashMap::new(),
            circuits: HashMap::new(),
            waiting: HashSet::new(),
            unflushed: HashSet::new(),
            last_accepted: LinkId::ACCEPTED,
            events: Vec::new(),
            is_finishing: false,
            rng: fastrand::Rng::with_seed(endpoint.contact().node),
        }
    }

    /// Runs until it has been told to finish, and its last link has ended.
    pub async fn run(
        mut self,
        mut commands: mpsc::UnboundedReceiver<Command>,
        events: mpsc::Sender<(LinkId, Event)>,
    ) {
        if !self.config().has_gateway {
            self.need_hub();
        }
        let mut next_sweep = Instant::now() + SWEEP_INTERVAL;
        let mut next_review = Instant::now();
        while !(self.is_finishing && self.links.is_empty()) {
            tokio::select! {
                Some(command) = commands.recv() => self.on_command(command),
                event = self.pool.next() => self.on_connection_event(event),
                Some(Ok((target, dialled))) = self.dials.join_next() => self.on_dialled(target, dialled),
                () = sleep_until(next_review), if !self.waiting.is_empty() => {
                    next_review = Instant::now() + REVIEW_INTERVAL;
                    for number in self.waiting.clone() {
                        self.review(number);
                    }
                }
                () = sleep_until(next_sweep) => {
                    next_sweep = Instant::now() + SWEEP_INTERVAL;
                    self.close_unused_connections();
                }
            }
            // Waiting until no packet is left lets one acknowledgement answer several of them.
            if self.pool.is_quiet() || self.events.len() >= EVENT_BATCH || self.rng.u8(..FLUSH_ODDS) == 0 {
                self.flush();
                for event in self.events.drain(..) {
                    // Nobody listens once the process is finishing.
                    let _ = events.send(event).await;
                }
            }
        }
        self.dials.shutdown().await;
        self.pool.finish().await;
    }

    fn config(&self) -> &Config {
        &self.pool.endpoint.config
    }

    fn on_command(&mut self, command: Command) {
        match command {
            Command::Add { id, is_own_job, search_guard } => {
                let number = self.rng.u64(..);
                let link = Link {
                    id: Some(id),
                    is_own_job,
                    prefers_sockets: is_own_job,
                    _search_guard: Some(search_guard),
                    ..Link::default()
                };
                self.links.insert(number, link);
                self.numbers.insert(id, number);
            }
            Command::Found(id, found) => {
                let Some((number, link)) = self.link_for_command(id) else { return };
                match found {
                    Ok(contact) => {
                        link.contact = Some(contact);
                        self.seek_circuit(number, self.config().peer_timeout);
                    }
                    Err(cause) => self.end(number, cause),
                }
            }
            Command::Send(id, frame) => {
                if let Some((number, link)) = self.link_for_command(id)
                    && let Err(cause) = link.sequence.send(frame)
                {
                    self.end(number, cause);
                }
            }
            Command::SendChunk(id, chunk) => {
                if let Some((_, link)) = self.link_for_command(id) {
                    link.sequence.send_chunk(chunk);
                }
            }
            Command::Close(id, fault) => {
                if let Some(&number) = self.numbers.get(&id) {
                    self.close(number, fault);
                }
            }
            Command::Probe { listing: Listing { name, contact }, is_own_job, answer } => {
                let number = self.rng.u64(..);
                let probe = Some(Probe { name, answer });
                self.links.insert(
                    number,
                    Link {
                        contact: Some(contact),
                        is_own_job: true,
                        prefers_sockets: is_own_job,
                        probe,
                        ..Link::default()
                    },
                );
                self.seek_circuit(number, PROBE_LIMIT);
            }
            Command::List(listing) => self.hub.set_listing(&mut self.pool, listing),
            Command::Watch(topic) => {
                self.need_hub();
                self.hub.watch(&mut self.pool, topic);
            }
            Command::UseGateway(node) => {
                self.gateway = Some(node);
                self.join_gateway();
            }
            Command::LeaveNote(name, bytes) => self.hub.leave_note(&mut self.pool, name, bytes),
            Command::AskNote(name, answer) => self.hub.ask_for_note(&mut self.pool, name, answer),
            Command::Finish => {
                self.is_finishing = true;
                for number in Vec::from_iter(self.links.keys().copied()) {
                    self.close(number, None);
                }
            }
        }
    }

    /// The link that a command names, unless it has ended. It is flushed afterwards.
    fn link_for_command(&mut self, id: LinkId) -> Option<(LinkNumber, &mut Link)> {
        let number = *self.numbers.get(&id)?;
        self.unflushed.insert(number);
        Some((number, self.links.get_mut(&number)?))
    }

    fn on_connection_event(&mut self, event: ConnectionEvent) {
        match event {
            ConnectionEvent::Up(id, peer) => self.on_connection_up(id, &peer),
            ConnectionEvent::Down(id, peer) => self.on_connection_down(id, &peer),
            ConnectionEvent::Packet(id, packet) => self.on_packet(id, packet),
            ConnectionEvent::Changed(id) => self.on_route_changed(id),
            ConnectionEvent::Stale => {}
        }
    }

    /// A second connection to one peer comes up if both sides dial at once, or if the peer tries several addresses and is
    /// about to drop it. It is only kept in reserve, so that all links to that peer have one route.
    fn on_connection_up(&mut self, id: ConnectionId, peer: &Hello) {
        if peer.is_hub {
            self.hub.on_connected(&mut self.pool, id);
            return self.tell_hub_of_members();
        }
        let is_better = |old: &ConnectionId| self.is_over_files(*old) && !self.is_over_files(id);
        if self.direct.get(&peer.node).is_none_or(is_better) {
            self.use_connection(peer.node, id);
        }
    }

    /// Makes a connection the way to a node. It is taken by the links that wait for that node, and by those that go through the hub.
    fn use_connection(&mut self, node: u64, id: ConnectionId) {
        self.direct.insert(node, id);
        if self.gateway == Some(node) {
            self.join_gateway();
        }
        let should_move = |link: &Link| {
            link.was_opened_to(node)
                && link.circuit.is_none_or(|circuit| {
                    circuit.connection != id && Some(circuit.connection) == self.way_to_hub()
                })
                && link.may_go_direct(self.config().routing)
        };
        let moving = self.links.iter().filter(|(_, link)| should_move(link)).map(|(number, _)| *number);
        for number in Vec::from_iter(moving) {
            self.open_circuit(number, id);
        }
    }

    /// If a connection that has ended was the way to a node, any other to that node takes its place.
    fn replace_connection(&mut self, node: u64, ended: ConnectionId) {
        if self.direct.get(&node) != Some(&ended) {
            return;
        }
        self.direct.remove(&node);
        let others = self.pool.ids_where(|peer| peer.node == node);
        if let Some(newest) = others.into_iter().max_by_key(|id| (!self.is_over_files(*id), *id)) {
            self.use_connection(node, newest);
        }
    }

    fn is_over_files(&self, id: ConnectionId) -> bool {
        self.pool.get(id).is_some_and(|connection| connection.route.transport == Transport::Files)
    }

    fn on_connection_down(&mut self, id: ConnectionId, peer: &Hello) {
        self.replace_connection(peer.node, id);
        if self.hub.connection() == Some(id) {
            let pause = self.hub.on_disconnected(&self.pool.endpoint);
            self.dial_hub(pause);
        }
        self.remove_member(peer.node, id);
        self.cut_circuits_on(id);
    }

    fn cut_circuits_on(&mut self, connection: ConnectionId) {
        self.relay.on_connection_down(&mut self.pool, connection);
        for (_, number) in
            Vec::from_iter(self.circuits.extract_if(|circuit, _| circuit.connection == connection))
        {
            self.on_cut(number);
        }
    }

    fn on_packet(&mut self, connection: ConnectionId, packet: Packet) {
        match packet.signal {
            Signal::Circuit(id, CircuitSignal::Open(open)) if self.is_for_another(open.to) => {
                self.relay_open(Circuit { connection, id }, open)
            }
            Signal::Circuit(id, CircuitSignal::Open(open)) => self.on_open(Circuit { connection, id }, open),
            Signal::Circuit(id, _) if self.relay.carries(connection, id) => {
                self.relay.forward(&mut self.pool, connection, packet)
            }
            Signal::Circuit(id, signal) => {
                self.on_circuit_signal(Circuit { connection, id }, signal, packet.payload)
            }
            Signal::CallMe { to, contact, hops } if self.is_for_another(to) => {
                self.relay_call(connection, to, contact, hops)
            }
            Signal::CallMe { contact, .. } if !self.direct.contains_key(&contact.node) => {
                self.dial(contact, false)
            }
            Signal::List(_) => self.add_member(connection),
            signal if self.hub.connection() == Some(connection) => self.hub.on_signal(&self.pool, signal),
            Signal::Full(_) => self.on_gateway_full(),
            _ => {}
        }
    }

    /// Hands the pool all that the links' windows allow them to send.
    fn flush(&mut self) {
        let own_window = self.config().window;
        for number in self.unflushed.drain() {
            let Some(Link { sequence, circuit: Some(circuit), .. }) = self.links.get_mut(&number) else {
                continue;
            };
            while let Some((signal, payload)) = sequence.next(own_window) {
                self.pool.send(circuit.connection, Packet::new(Signal::Circuit(circuit.id, signal), payload));
            }
        }
    }
}
