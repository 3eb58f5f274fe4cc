//! Stands in for the shell of every process at once: a clock, a directory, and links that delay and reorder.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use slabwire_peer::{Chunk, Contact, LinkError, LinkId, News, Route, Transport};

use super::script::Script;
use super::users::{Read, Simulation, Turn, Viewer, Written};
use crate::reader::intake::{Intake, ReaderRank};
use crate::reader::leader::ReaderLeader;
use crate::settings::ReaderSettings;
use crate::writer::leader::WriterLeader;
use crate::writer::rank::WriterRank;
use crate::writer::store::Store;
use slabwire_job::Identity;
use slabwire_job::Shared;
use slabwire_job::{Action, Data, Input, Process, Time};
use slabwire_wire::message::Message;

const PEER_TIMEOUT: Duration = Duration::from_secs(60);

/// A node, and its name for a link.
type End = (usize, LinkId);

pub struct World {
    script: Script,
    rng: Rng,
    now: Time,
    events: BTreeMap<(Time, u64), (usize, Event)>,
    serial: u64,
    nodes: Vec<Node>,
    wires: BTreeMap<End, Wire>,
    listed: BTreeMap<String, usize>,
    seeking: Vec<(End, String)>,
}

enum Event {
    Start,
    Input(Input),
    Connect(LinkId, usize),
    Poll,
    Turn,
}

struct Node {
    identity: Identity,
    /// `None` before it starts and after it ends.
    process: Option<Machine>,
    user: User,
    is_waiting: bool,
    poll_at: Option<Time>,
}

enum Machine {
    Writer(Box<Process<WriterRank, WriterLeader>>),
    Reader(Box<Process<ReaderRank, ReaderLeader>>),
}

enum User {
    Simulation(Simulation),
    Viewer(usize, Viewer),
}

#[derive(Default)]
struct Wire {
    peer: Option<End>,
    /// Sent before the link was made.
    unsent: Vec<Message>,
    /// When the last frame arrives.
    busy_until: Time,
}

impl World {
    pub fn new(script: Script) -> Self {
        let (events, wires, listed) = Default::default();
        let (rng, nodes, seeking) = (Rng::with_seed(script.seed), Vec::new(), Vec::new());
        let mut world = Self {
            script: script.clone(),
            rng,
            now: Time::ZERO,
            events,
            serial: 0,
            nodes,
            wires,
            listed,
            seeking,
        };
        for rank in 0..script.ranks {
            let identity =
                Identity { job: "sim".into(), source: None, launch: String::new(), rank, size: script.ranks };
            let store = Arc::new(Shared::new(Store::new(script.writer_settings()), Default::default()));
            let (draft, written) = Default::default();
            let user = Simulation { rank, store, draft, is_open: false, written };
            world.add(
                identity,
                User::Simulation(user),
                script.starts_at,
                script.drift * rank as u32 / script.ranks as u32,
            );
        }
        for (job, reader) in script.readers.iter().enumerate() {
            for rank in 0..reader.ranks {
                let (name, source) = (format!("view{job}"), Some("sim".into()));
                let identity =
                    Identity { job: name, source, launch: String::new(), rank, size: reader.ranks };
                let intake = Arc::new(Shared::new(
                    Intake::new(&identity, "sim", &ReaderSettings::default()),
                    Default::default(),
                ));
                let read = Read::default();
                let user =
                    Viewer { rank, script: reader.clone(), intake, is_asking: false, getting: None, read };
                user.subscribe(1);
                world.add(identity, User::Viewer(job, user), reader.starts_at, Duration::ZERO);
            }
        }
        world
    }

    /// Runs until nothing more can happen.
    pub fn run(mut self) -> (Vec<Written>, Vec<Vec<Read>>) {
        while let Some(((time, _), (node, event))) = self.events.pop_first() {
            assert!(self.serial < 50_000_000, "it never settles: {:?}", self.script);
            self.now = time;
            self.dispatch(node, event);
        }
        let (mut written, mut read) =
            (Vec::new(), Vec::from_iter(self.script.readers.iter().map(|_| Vec::new())));
        for node in self.nodes {
            match node.user {
                User::Simulation(user) => written.push(user.written),
                User::Viewer(job, user) => read[job].push(user.read),
            }
        }
        (written, read)
    }

    fn add(&mut self, identity: Identity, user: User, starts_at: Time, head_start: Duration) {
        let starts_at = starts_at + self.delay();
        self.nodes.push(Node { identity, process: None, user, is_waiting: false, poll_at: None });
        self.at(starts_at, self.nodes.len() - 1, Event::Start);
        self.at(starts_at + head_start, self.nodes.len() - 1, Event::Turn);
    }

    fn at(&mut self, time: Time, node: usize, event: Event) {
        self.serial += 1;
        self.events.insert((time, self.serial), (node, event));
    }

    fn delay(&mut self) -> Duration {
        let stall = if self.rng.u8(..100) == 0 { 8.0 } else { 1.0 };
        self.script.latency.mul_f64(stall * (0.5 + self.rng.f64()))
    }

    fn dispatch(&mut self, id: usize, event: Event) {
        let (node, now) = (&mut self.nodes[id], self.now);
        match (event, &mut node.process) {
            (Event::Start, _) => node.start(id, &self.script),
            (_, None) => return,
            (Event::Connect(link, target), _) => return self.connect((id, link), target),
            (Event::Input(input), Some(process)) => {
                match (&input, &mut node.user) {
                    (Input::Message(_, Message::Admit), User::Simulation(user)) => {
                        user.written.was_admitted = true
                    }
                    (Input::Opened(..), User::Simulation(user)) => user.written.most_links += 1,
                    (Input::Message(_, Message::Run { .. }), User::Viewer(_, user)) => {
                        user.read.has_attached = true
                    }
                    _ => {}
                }
                let is_open = match &input {
                    Input::Closed(link, _) => self.wires.remove(&(id, *link)).is_some(),
                    Input::Opened(link, _)
                    | Input::Rerouted(link, _)
                    | Input::Message(link, _)
                    | Input::Data(link, _)
                    | Input::Sent(link, _) => self.wires.contains_key(&(id, *link)),
                    Input::News(_) => true,
                };
                match process {
                    _ if !is_open => return,
                    Machine::Writer(process) => process.handle(input, now),
                    Machine::Reader(process) => process.handle(input, now),
                }
            }
            (Event::Poll, _) if node.poll_at == Some(now) => return self.poll(id),
            (Event::Poll, _) => return,
            (Event::Turn, _) => return self.turn(id, true),
        }
        self.wake(id);
    }

    /// The background thread runs a moment later, so that inputs come in batches of any size.
    fn wake(&mut self, id: usize) {
        let time = self.now + Duration::from_micros(self.rng.u64(..100));
        self.poll_at(id, time);
    }

    fn poll_at(&mut self, id: usize, time: Time) {
        if self.nodes[id].poll_at.is_none_or(|planned| time < planned) {
            self.nodes[id].poll_at = Some(time);
            self.at(time, id, Event::Poll);
        }
    }

    fn turn(&mut self, id: usize, is_fresh: bool) {
        let node = &mut self.nodes[id];
        let turn = match &mut node.user {
            User::Simulation(user) => user.turn(&self.script, self.now, &mut self.rng),
            User::Viewer(_, user) => user.turn(&self.script, self.now, &mut self.rng),
        };
        node.is_waiting = matches!(turn, Turn::Waits);
        match turn {
            Turn::Computes(time) => self.at(self.now + time, id, Event::Turn),
            Turn::Dies => return self.stop(id, LinkError::Silent),
            Turn::Waits if !is_fresh => return,
            Turn::Waits | Turn::Ends => {}
        }
        self.wake(id);
    }

    fn poll(&mut self, id: usize) {
        let node = &mut self.nodes[id];
        node.poll_at = None;
        let ((actions, alarm), is_finished) = match node.process.as_mut().unwrap() {
            Machine::Writer(process) => (process.poll(self.now), process.is_finished()),
            Machine::Reader(process) => (process.poll(self.now), process.is_finished()),
        };
        if let User::Simulation(user) = &mut node.user {
            let store = user.store.lock();
            let (held, limit) = store.audit();
            user.written.most_bytes = user.written.most_bytes.max(held);
            assert!(held <= limit, "{held} bytes are held: {:?}", self.script);
            if is_finished && store.closed_at.is_some() {
                user.written.outcome = Some(store.summary());
            }
        }
        let was_waiting = node.is_waiting;
        actions.into_iter().for_each(|action| self.act(id, action));
        if was_waiting {
            self.turn(id, false);
        }
        match alarm {
            _ if is_finished => self.stop(id, LinkError::Finished),
            Some(alarm) => self.poll_at(id, alarm.max(self.now)),
            None => {}
        }
    }

    fn act(&mut self, id: usize, action: Action) {
        let delay = self.delay();
        match action {
            Action::Send(link, message) => self.send((id, link), message),
            Action::SendChunk(link, chunk) => self.send_chunk((id, link), chunk),
            Action::Dial(link, contact, _) => {
                if let User::Viewer(_, viewer) = &mut self.nodes[id].user {
                    viewer.read.links += 1;
                }
                self.wires.insert((id, link), Wire::default());
                self.at(self.now + 3 * delay, id, Event::Connect(link, contact.node as usize));
            }
            Action::Find { link, mut names, .. } => {
                self.wires.insert((id, link), Wire::default());
                self.seeking.push(((id, link), names.pop().unwrap()));
                self.introduce();
            }
            Action::Close(_, Some(fault)) => panic!("{fault}: {:?}", self.script),
            Action::Close(link, None) => self.hang_up((id, link), LinkError::Finished),
            Action::List(name) => {
                self.listed.insert(name, id);
                let names = self.listed.keys().cloned().collect();
                self.at(self.now + delay, id, Event::Input(Input::News(News::Listed(names))));
                self.introduce();
            }
            Action::LeaveNote(_) => {}
            Action::Unlist => self.listed.retain(|_, node| *node != id),
        }
    }

    fn introduce(&mut self) {
        for (end, name) in std::mem::take(&mut self.seeking) {
            let time = self.now + 3 * self.delay();
            match self.listed.get(&name) {
                Some(&target) => self.at(time, end.0, Event::Connect(end.1, target)),
                None => self.seeking.push((end, name)),
            }
        }
    }

    fn connect(&mut self, from: End, target: usize) {
        if self.nodes[target].process.is_none() {
            return self.at(
                self.now + PEER_TIMEOUT,
                from.0,
                Event::Input(Input::Closed(from.1, LinkError::Silent)),
            );
        }
        self.serial += 1;
        let to = (target, LinkId(LinkId::ACCEPTED.0 + self.serial));
        let Some(wire) = self.wires.get_mut(&from) else { return };
        wire.peer = Some(to);
        let unsent = std::mem::take(&mut wire.unsent);
        self.wires.insert(to, Wire { peer: Some(from), ..Wire::default() });
        let window = [512, 1 << 20][self.rng.usize(..2)];
        let route = Route {
            transport: Transport::Quic,
            hubs: 0,
            address: ([127, 0, 0, 1], 1).into(),
            round_trip: 2 * self.script.latency,
            window,
            link_number: self.serial,
        };
        [from, to]
            .into_iter()
            .for_each(|end| self.at(self.now, end.0, Event::Input(Input::Opened(end.1, route))));
        unsent.into_iter().for_each(|message| self.send(from, message));
    }

    fn send(&mut self, from: End, message: Message) {
        let arrives = self.now + self.delay();
        let Some(wire) = self.wires.get_mut(&from) else { return };
        let Some((node, link)) = wire.peer else { return wire.unsent.push(message) };
        wire.busy_until = wire.busy_until.max(arrives);
        let time = wire.busy_until;
        self.at(time, node, Event::Input(Input::Message(link, message)));
    }

    fn send_chunk(&mut self, from: End, Chunk { ticket, offset, mut bytes, .. }: Chunk) {
        let Some((node, link)) = self.wires.get(&from).and_then(|wire| wire.peer) else { return };
        let (len, mut last) = (bytes.len(), self.now);
        while !bytes.is_empty() {
            let at = self.rng.usize(..bytes.len()) * self.rng.usize(..2);
            let data = Data { ticket, offset: offset + at, fragments: vec![bytes.split_off(at)] };
            let arrives = self.now + self.delay();
            last = last.max(arrives);
            self.at(arrives, node, Event::Input(Input::Data(link, data)));
        }
        self.at(last + self.script.latency, from.0, Event::Input(Input::Sent(from.1, len)));
    }

    fn hang_up(&mut self, end: End, cause: LinkError) {
        let delay = if cause == LinkError::Silent { PEER_TIMEOUT } else { self.delay() };
        if let Some(Wire { peer: Some((node, link)), busy_until, .. }) = self.wires.remove(&end) {
            self.at(busy_until.max(self.now + delay), node, Event::Input(Input::Closed(link, cause)));
        }
    }

    fn stop(&mut self, id: usize, cause: LinkError) {
        self.nodes[id].process = None;
        self.listed.retain(|_, node| *node != id);
        let ends =
            Vec::from_iter(self.wires.range((id, LinkId(0))..(id + 1, LinkId(0))).map(|(end, _)| *end));
        ends.into_iter().for_each(|end| self.hang_up(end, cause.clone()));
    }
}

impl Node {
    fn start(&mut self, id: usize, script: &Script) {
        let (identity, contact) = (&self.identity, Contact { node: id as u64, addresses: Vec::new() });
        self.process = Some(match &self.user {
            User::Simulation(user) => {
                let settings = script.writer_settings();
                let rank = WriterRank::new(identity, &settings, user.store.clone());
                let leader = || WriterLeader::new(identity, &settings);
                Machine::Writer(Box::new(Process::new(identity.clone(), contact, rank, leader)))
            }
            User::Viewer(_, user) => {
                let leader = || {
                    ReaderLeader::new(identity, "sim", user.script.policy, None, &ReaderSettings::default())
                };
                let rank = ReaderRank(user.intake.clone());
                Machine::Reader(Box::new(Process::new(identity.clone(), contact, rank, leader)))
            }
        });
    }
}
