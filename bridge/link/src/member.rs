//! Keeps a process's links on circuits: it dials, asks to be dialled, goes through the hub, and does so again
//! after every cut, until `peer_timeout` has passed.

mod dialling;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::connections::{ConnectionId, Connections, Happening};
use crate::packet::{Along, HOPS_FLAG_READS_SECTIONS, Open, Packet, Purpose, Signal};
use crate::sequence::Sequence;
use crate::{Chunk, Connection, Contact, Endpoint, Event, LinkError, LinkId, Listing, Route};

/// How long a direct dial has to itself, and the pause between tries. A link that has gone through the hub
/// moves to a direct connection that comes up later.
const RETRY: Duration = Duration::from_millis(250);

/// How long a closed link tries to deliver its last frames.
const FAREWELL: Duration = Duration::from_secs(2);

/// A connection that has carried no circuit for between one and two of these is closed.
const SWEEP: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) enum Command {
    /// Dropping `alive` ends the search.
    Expect {
        id: LinkId,
        near: bool,
        alive: oneshot::Sender<()>,
    },
    Found(LinkId, Result<Contact, LinkError>),
    Send(LinkId, Vec<u8>),
    SendChunk(LinkId, Chunk),
    Close(LinkId, Option<LinkError>),
    Probe(Listing, oneshot::Sender<Result<Route, LinkError>>),
    List(Option<Listing>),
    /// With the name that it is left under.
    LeaveNote(String, Vec<u8>),
    AskNote(String, oneshot::Sender<Vec<u8>>),
    Finish,
}

pub(crate) struct Member {
    connections: Connections,
    direct: HashMap<u64, ConnectionId>,
    hub: Option<ConnectionId>,
    hub_failures: u32,
    /// Each with the node that it is for, or `None` for the hub.
    dials: JoinSet<(Option<u64>, Result<Connection, LinkError>)>,
    dialling: HashSet<u64>,
    /// By the number that both ends know them by.
    links: HashMap<u64, Link>,
    numbers: HashMap<LinkId, u64>,
    circuits: HashMap<(ConnectionId, u64), u64>,
    /// The links that have a timer, and those that may have something to send.
    unsettled: HashSet<u64>,
    touched: HashSet<u64>,
    unused: HashSet<ConnectionId>,
    listing: Option<Listing>,
    /// This process's note, which each new connection to the hub is given again.
    note: Option<Signal>,
    /// Who waits for the hub's answer to the last question about a note.
    note_asker: Option<oneshot::Sender<Vec<u8>>>,
    board: watch::Sender<Option<Result<Vec<Listing>, LinkError>>>,
    events: Vec<(LinkId, Event)>,
    accepted: u64,
    rng: fastrand::Rng,
}

#[derive(Default)]
struct Link {
    /// `None` for a probe, and once it is closed here.
    id: Option<LinkId>,
    sequence: Sequence,
    /// Only the end that opened it has the other's contact, and reopens it.
    contact: Option<Contact>,
    near: bool,
    circuit: Option<(ConnectionId, u64)>,
    attempt: u64,
    was_accepted: bool,
    /// When the circuit was opened, or else when to try next.
    tried_at: Option<Instant>,
    /// When it is given up, unless a circuit is accepted first.
    deadline: Option<Instant>,
    trouble: Option<LinkError>,
    probe: Option<(String, oneshot::Sender<Result<Route, LinkError>>)>,
    _search: Option<oneshot::Sender<()>>,
}

impl Member {
    pub fn new(endpoint: &Endpoint, board: watch::Sender<Option<Result<Vec<Listing>, LinkError>>>) -> Self {
        let (direct, dials, dialling, links, numbers, circuits, unsettled, touched, unused, events) =
            Default::default();
        // Its callers keep chunks within one window, so only a peer that reads nothing comes near this.
        let connections =
            Connections::new(endpoint, 2 * endpoint.config.window + 2 * crate::codec::MAX_FRAME);
        let (accepted, rng) = (LinkId::ACCEPTED.0, fastrand::Rng::with_seed(endpoint.contact().node));
        Self {
            connections,
            direct,
            hub: None,
            hub_failures: 0,
            dials,
            dialling,
            links,
            numbers,
            circuits,
            unsettled,
            touched,
            unused,
            listing: None,
            note: None,
            note_asker: None,
            board,
            events,
            accepted,
            rng,
        }
    }

    pub async fn run(
        mut self,
        mut commands: mpsc::UnboundedReceiver<Command>,
        reports: mpsc::Sender<(LinkId, Event)>,
    ) {
        self.dial_hub(Duration::ZERO);
        let (mut is_finishing, mut sweep, mut review) = (false, Instant::now() + SWEEP, Instant::now());
        while !(is_finishing && self.links.is_empty()) {
            tokio::select! {
                Some(command) = commands.recv() => {
                    is_finishing |= matches!(command, Command::Finish);
                    self.obey(command);
                }
                happening = self.connections.next() => self.note(happening, is_finishing),
                Some(Ok((node, dialled))) = self.dials.join_next() => self.on_dialled(node, dialled),
                () = sleep_until(review), if !self.unsettled.is_empty() => {
                    review = Instant::now() + RETRY / 5;
                    self.unsettled.clone().into_iter().for_each(|number| self.review(number));
                }
                () = sleep_until(sweep) => {
                    sweep = Instant::now() + SWEEP;
                    self.sweep();
                }
            }
            // Waiting for a lull lets one acknowledgement answer several packets.
            if self.connections.is_quiet() || self.events.len() >= 16 || self.rng.u8(..32) == 0 {
                self.flush();
                for event in self.events.drain(..) {
                    // Nobody listens once the process is finishing.
                    let _ = reports.send(event).await;
                }
            }
        }
        self.dials.shutdown().await;
        self.connections.finish().await;
    }

    fn obey(&mut self, command: Command) {
        let number = match &command {
            Command::Found(id, _)
            | Command::Send(id, _)
            | Command::SendChunk(id, _)
            | Command::Close(id, _) => {
                let Some(&number) = self.numbers.get(id) else { return };
                number
            }
            Command::Expect { .. } | Command::Probe(..) => self.rng.u64(..),
            Command::List(listing) => {
                self.listing.clone_from(listing);
                return self.tell_hub(Signal::List(listing.clone()));
            }
            Command::LeaveNote(name, bytes) => {
                self.note = Some(Signal::Note { name: name.clone(), bytes: bytes.clone(), hops: 0 });
                return self.give_note();
            }
            Command::AskNote(..) => return self.ask_note(command),
            Command::Finish => {
                return Vec::from_iter(self.links.keys().copied())
                    .into_iter()
                    .for_each(|number| self.close(number, None));
            }
        };
        let (link, timeout) =
            (self.links.entry(number).or_default(), self.connections.endpoint.config.peer_timeout);
        self.touched.insert(number);
        match command {
            Command::Expect { id, near, alive } => {
                *link = Link { id: Some(id), near, _search: Some(alive), ..Link::default() };
                self.numbers.insert(id, number);
            }
            Command::Found(_, Ok(contact)) => {
                link.contact = Some(contact);
                self.unsettle(number, timeout);
            }
            Command::Probe(Listing { name, contact }, answer) => {
                *link = Link {
                    contact: Some(contact),
                    near: true,
                    probe: Some((name, answer)),
                    ..Link::default()
                };
                self.unsettle(number, Duration::from_secs(3600));
            }
            Command::Found(_, Err(cause)) => self.end(number, cause),
            Command::Send(_, frame) => {
                link.sequence.send(frame).unwrap_or_else(|cause| self.end(number, cause))
            }
            Command::SendChunk(_, chunk) => link.sequence.send_chunk(chunk),
            Command::Close(_, fault) => self.close(number, fault),
            Command::List(_) | Command::LeaveNote(..) | Command::AskNote(..) | Command::Finish => {}
        }
    }

    fn note(&mut self, happening: Happening, is_finishing: bool) {
        match happening {
            Happening::Up(id, peer) if peer.is_hub => {
                (self.hub, self.hub_failures) = (Some(id), 0);
                self.tell_hub(Signal::List(self.listing.clone()));
                self.give_note();
            }
            Happening::Up(id, peer) => {
                self.direct.insert(peer.node, id);
                let is_for_it = |link: &Link| {
                    link.contact.as_ref().is_some_and(|contact| contact.node == peer.node)
                        && link.circuit.is_none_or(|(over, _)| Some(over) == self.hub)
                        && self.may_go_direct(link)
                };
                let moving: Vec<u64> = self
                    .links
                    .iter()
                    .filter(|(_, link)| is_for_it(link))
                    .map(|(number, _)| *number)
                    .collect();
                moving.into_iter().for_each(|number| self.open(number, id));
            }
            Happening::Stale => {}
            Happening::Down(id, peer) => {
                if self.direct.get(&peer.node) == Some(&id) {
                    self.direct.remove(&peer.node);
                }
                if self.hub.take_if(|hub| *hub == id).is_some() {
                    self.board.send_replace(Some(Err(LinkError::Broken("it is being dialled again".into()))));
                    self.dial_hub(RETRY / 5);
                }
                let cut: Vec<u64> =
                    self.circuits.extract_if(|(over, _), _| *over == id).map(|(_, number)| number).collect();
                cut.into_iter().for_each(|number| self.on_cut(number));
            }
            Happening::Packet(id, Packet { signal, payload }) => match signal {
                Signal::Circuit(circuit, Along::Open(open)) => {
                    self.on_open((id, circuit), open, is_finishing)
                }
                Signal::Circuit(circuit, along) => self.on_along((id, circuit), along, payload),
                Signal::CallMe { contact, .. } if !self.direct.contains_key(&contact.node) => {
                    self.dial(contact)
                }
                Signal::Listings(listings) => drop(self.board.send_replace(Some(Ok(listings)))),
                Signal::Note { bytes, .. } => drop(self.note_asker.take().map(|asker| asker.send(bytes))),
                _ => {}
            },
        }
    }

    fn on_open(&mut self, circuit: (ConnectionId, u64), open: Open, is_finishing: bool) {
        let accept = open.accept(self.connections.endpoint.config.window);
        let known = self.links.get(&open.link).map(|link| link.attempt);
        let answer = match (&open.purpose, known) {
            _ if open.to != self.connections.endpoint.contact().node => Along::Shut { is_final: true },
            (Purpose::Probe(name), _)
                if name.is_empty() || self.listing.as_ref().is_some_and(|own| own.name == *name) =>
            {
                accept
            }
            (_, Some(attempt)) if attempt >= open.attempt => Along::Shut { is_final: false },
            (Purpose::Start | Purpose::Resume, Some(_)) => accept,
            (Purpose::Start, None) if !is_finishing => accept,
            _ => Along::Shut { is_final: true },
        };
        let is_taken = matches!(answer, Along::Accept { .. }) && !matches!(open.purpose, Purpose::Probe(_));
        let Some(route) = self.connections.table.get(&circuit.0).map(|entry| entry.route) else { return };
        self.connections.send(circuit.0, Packet::along(circuit.1, answer));
        if !is_taken {
            return;
        }
        if known.is_none() {
            self.accepted += 1;
            self.numbers.insert(LinkId(self.accepted), open.link);
            self.links.insert(open.link, Link { id: Some(LinkId(self.accepted)), ..Link::default() });
        }
        self.attach(open.link, circuit);
        self.links.entry(open.link).and_modify(|link| link.attempt = open.attempt);
        let reads_sections = open.opener_reads_sections();
        self.settle(open.link, Route { hubs: open.hops, window: open.window, reads_sections, ..route });
    }

    fn on_along(&mut self, circuit: (ConnectionId, u64), along: Along, payload: Vec<bytes::Bytes>) {
        let Some(&number) = self.circuits.get(&circuit) else { return };
        let (Some(link), Some(entry)) = (self.links.get_mut(&number), self.connections.table.get(&circuit.0))
        else {
            return;
        };
        self.touched.insert(number);
        match along {
            Along::Accept { window, hops } => {
                let reads_sections = hops & HOPS_FLAG_READS_SECTIONS != 0;
                let hubs = hops & !HOPS_FLAG_READS_SECTIONS;
                let round_trip = link
                    .tried_at
                    .map(|time| time.elapsed())
                    .filter(|_| hubs > 0)
                    .unwrap_or(entry.route.round_trip);
                self.settle(number, Route { hubs, window, round_trip, reads_sections, ..entry.route });
            }
            Along::Shut { is_final: true } => self.end(number, LinkError::Finished),
            Along::Shut { is_final: false } => {
                self.circuits.remove(&circuit);
                self.on_cut(number);
            }
            along => {
                let mut events = Vec::new();
                let outcome = link.sequence.receive(along, payload, &mut events);
                self.events.extend(events.into_iter().filter_map(|event| Some((link.id?, event))));
                outcome.unwrap_or_else(|cause| self.end(number, cause));
            }
        }
    }

    /// Puts the link on a circuit, in place of any that it has.
    fn attach(&mut self, number: u64, circuit: (ConnectionId, u64)) {
        let Some(link) = self.links.get_mut(&number) else { return };
        link.sequence.rewind();
        if let Some(old) = link.circuit.replace(circuit) {
            self.circuits.remove(&old);
            self.connections.send(old.0, Packet::along(old.1, Along::Shut { is_final: false }));
        }
        self.circuits.insert(circuit, number);
        self.unused.remove(&circuit.0);
        self.touched.insert(number);
    }

    fn settle(&mut self, number: u64, route: Route) {
        let Some(link) = self.links.get_mut(&number) else { return };
        if let Some((_, asker)) = link.probe.take() {
            // It may have stopped waiting.
            let _ = asker.send(Ok(route));
            return self.end(number, LinkError::Finished);
        }
        let route = Route { link_number: number, ..route };
        link.sequence.window = route.window;
        let is_resumed = std::mem::replace(&mut link.was_accepted, true);
        if let Some(id) = link.id {
            link.deadline = None;
            self.unsettled.remove(&number);
            self.events.push((id, if is_resumed { Event::Rerouted(route) } else { Event::Opened(route) }));
        }
    }

    fn close(&mut self, number: u64, fault: Option<LinkError>) {
        let Some(link) = self.links.get_mut(&number) else { return };
        let Some(id) = link.id.take() else { return };
        self.numbers.remove(&id);
        if link.attempt == 0 {
            return self.end(number, LinkError::Finished);
        }
        link.sequence.say_goodbye(fault);
        link.deadline = Some(Instant::now() + FAREWELL);
        self.unsettled.insert(number);
        self.touched.insert(number);
    }

    fn end(&mut self, number: u64, cause: LinkError) {
        let Some(link) = self.links.remove(&number) else { return };
        self.unsettled.remove(&number);
        if let Some(circuit) = link.circuit {
            self.circuits.remove(&circuit);
            self.connections.send(circuit.0, Packet::along(circuit.1, Along::Shut { is_final: true }));
        }
        if let Some(id) = link.id {
            self.numbers.remove(&id);
            self.events.push((id, Event::Closed(cause)));
        } else if let Some((_, asker)) = link.probe {
            let _ = asker.send(Err(cause));
        }
    }

    fn flush(&mut self) {
        let window = self.connections.endpoint.config.window;
        for number in self.touched.drain() {
            let Some(Link { sequence, circuit: Some((connection, circuit)), .. }) =
                self.links.get_mut(&number)
            else {
                continue;
            };
            while let Some((along, payload)) = sequence.next(window) {
                self.connections
                    .send(*connection, Packet { signal: Signal::Circuit(*circuit, along), payload });
            }
        }
    }

    fn hub_knows_notes(&self) -> bool {
        self.hub.and_then(|hub| self.connections.table.get(&hub)).is_some_and(|hub| hub.peer.knows_notes)
    }

    fn give_note(&mut self) {
        if let Some(note) = self.note.clone().filter(|_| self.hub_knows_notes()) {
            self.tell_hub(note);
        }
    }

    /// With no hub to ask, dropping the command tells the asker so.
    fn ask_note(&mut self, command: Command) {
        if let Command::AskNote(name, asker) = command
            && self.hub_knows_notes()
        {
            self.note_asker = Some(asker);
            self.tell_hub(Signal::AskNote(name));
        }
    }

    fn tell_hub(&mut self, signal: Signal) {
        if let Some(hub) = self.hub {
            self.connections.send(hub, signal);
        }
    }
}
