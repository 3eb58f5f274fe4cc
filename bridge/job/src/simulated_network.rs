//! Stands in for the shell of every process at once: a clock, a directory, and links that delay, reorder and stall.
//! It does not know what the processes are for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use fastrand::Rng;
use slabwire_peer::{Bulk, Chunk, Contact, LinkError, LinkId, News, Route, Transport};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::{Conversation, v1};

use crate::{Action, Data, Gatherer, Identity, Input, Leader, Process, RADIX, Rank, Time};

pub const PEER_TIMEOUT: Duration = Duration::from_secs(60);

/// How often the real directory looks for a new note.
const WATCH: Duration = Duration::from_millis(500);

/// A program: the threads of one rank, but for the background thread.
pub trait Node {
    /// Opens its writer, reader or group.
    fn start(&mut self, contact: Contact) -> Box<dyn Machine>;
    /// Runs the user's thread until it would block.
    fn turn(&mut self, now: Time, rng: &mut Rng) -> Turn;
    /// Sees what the process is about to be given.
    fn on_input(&mut self, _: &Input) {}
    /// Sees what the process has just asked for.
    fn on_polled(&mut self, _: &[Action], _is_finished: bool) {}
    /// Runs a further thread, which may outlive the process. Returns how long its next task takes, if it has one.
    fn work(&mut self) -> Option<Duration> {
        None
    }
    /// Whether other jobs are to treat it as a process of the first release.
    fn is_of_first_release(&self) -> bool {
        false
    }
    /// An outage that is to begin now, because the user's thread has got so far.
    fn take_outage(&mut self) -> Option<Outage> {
        None
    }
}

/// A [`Process`] of any kind.
pub trait Machine {
    fn identity(&self) -> &Identity;
    fn handle(&mut self, input: Input, now: Time);
    fn poll(&mut self, now: Time) -> (Vec<Action>, Option<Time>);
    fn is_finished(&self) -> bool;
}

/// How a turn of the user's thread ends.
pub enum Turn {
    Computes(Duration),
    /// It waits until another thread has done something.
    Waits,
    Dies,
    Ends,
}

/// When a node is launched.
#[derive(Debug, Clone)]
pub enum Launch {
    /// About then. Its user's first turn comes so much later still.
    At(Time, Duration),
    /// As soon as a job has this name.
    OnceListed(String),
    /// As a launcher restarts a job: this long after one of these nodes has ended, it kills the rest and starts anew.
    Replacing(Range<usize>, Duration),
}

/// A time in which nothing passes between some nodes and the others. Their links end if it reaches `peer_timeout`.
#[derive(Debug, Clone)]
pub struct Outage {
    pub nodes: Range<usize>,
    pub lasts: Duration,
    /// The nodes themselves stand still too.
    pub is_freeze: bool,
}

#[derive(Debug, Clone)]
pub struct Conditions {
    pub seed: u64,
    pub latency: Duration,
    /// Some chunks arrive twice even without an outage, as when a link is redialled at once.
    pub repeats_chunks: bool,
    /// The directory passes notes on, which a hub of the first release does not.
    pub keeps_notes: bool,
    /// Each message is encoded, to count its bytes.
    pub counts_bytes: bool,
}

/// What one node's background thread has done.
#[derive(Debug, Default, Clone, Copy)]
pub struct Work {
    /// The inputs that it has taken, and the actions that it has asked for.
    pub events: u64,
    /// The bytes of the messages that it has sent and received, if they are counted. Chunks are left out.
    pub bytes: u64,
    /// The real time that its machines have taken.
    pub time: Duration,
    /// How many links it has had.
    pub links: usize,
}

/// What has befallen the links and the directory.
#[derive(Debug, Default, Clone, Copy)]
pub struct NetworkFaults {
    pub stalled_inputs: usize,
    pub repeated_chunks: usize,
    pub timed_out_links: usize,
    pub notes: usize,
}

pub struct Network<N> {
    conditions: Conditions,
    /// Describes the schedule in a failure.
    label: String,
    rng: Rng,
    /// Faults draw from this, so that a new kind leaves the schedules that lack it as they are.
    fault_rng: Rng,
    now: Time,
    events: BTreeMap<(Time, u64), (usize, Event)>,
    serial: u64,
    hosts: Vec<Host<N>>,
    unlaunched: Vec<(usize, Launch)>,
    wires: BTreeMap<End, Wire>,
    /// Each with the time at which it is over.
    outages: Vec<(Outage, Time)>,
    directory: Directory,
    faults: NetworkFaults,
}

/// A node, and its name for a link.
type End = (usize, LinkId);

enum Event {
    Start,
    Kill,
    Input(Input),
    Connect(LinkId, usize),
    Poll,
    Turn,
    WorkDone,
    /// The links between these nodes and the others have been silent for `peer_timeout`.
    TimeOut(Range<usize>),
}

struct Host<N> {
    node: N,
    /// `None` before it starts and after it ends.
    process: Option<Box<dyn Machine>>,
    is_waiting: bool,
    is_working: bool,
    is_killed: bool,
    poll_at: Option<Time>,
    work: Work,
}

#[derive(Default)]
struct Wire {
    peer: Option<End>,
    /// What was to be sent before the link was made.
    unsent: Vec<Action>,
    /// When the last frame arrives.
    busy_until: Time,
    /// Nothing but that news arrives any more.
    has_timed_out: bool,
}

#[derive(Default)]
struct Directory {
    listed: BTreeMap<String, usize>,
    /// The name that each leader has been listed under, also after its run.
    names: BTreeMap<usize, String>,
    /// The links that wait for each name to be listed.
    seeking: BTreeMap<String, Vec<End>>,
    /// The name whose notes each node is told of.
    watched: BTreeMap<usize, String>,
}

impl NetworkFaults {
    pub fn add(&mut self, other: Self) {
        self.stalled_inputs += other.stalled_inputs;
        self.repeated_chunks += other.repeated_chunks;
        self.timed_out_links += other.timed_out_links;
        self.notes += other.notes;
    }
}

/// The clock and the threads.
impl<N: Node> Network<N> {
    pub fn new(conditions: Conditions, label: String) -> Self {
        Self {
            rng: Rng::with_seed(conditions.seed),
            fault_rng: Rng::with_seed(conditions.seed.rotate_left(32) ^ 1),
            conditions,
            label,
            now: Time::ZERO,
            events: BTreeMap::new(),
            serial: 0,
            hosts: Vec::new(),
            unlaunched: Vec::new(),
            wires: BTreeMap::new(),
            outages: Vec::new(),
            directory: Directory::default(),
            faults: NetworkFaults::default(),
        }
    }

    /// Nodes are numbered from 0, in the order in which they are added.
    pub fn add(&mut self, node: N, launch: Launch) {
        let id = self.hosts.len();
        self.hosts.push(Host {
            node,
            process: None,
            is_waiting: false,
            is_working: false,
            is_killed: false,
            poll_at: None,
            work: Work::default(),
        });
        match launch {
            Launch::At(time, setting_up) => {
                let time = time + self.delay();
                self.launch(id, time, setting_up);
            }
            launch => self.unlaunched.push((id, launch)),
        }
    }

    /// Runs until nothing more can happen.
    pub fn run(mut self) -> (Vec<N>, NetworkFaults, Vec<Work>) {
        let most_events = 50_000_000.max(10_000 * self.hosts.len() as u64);
        while let Some(((time, serial), (id, event))) = self.events.pop_first() {
            assert!(self.serial < most_events, "it never settles: {}", self.label);
            self.now = time;
            match self.held_until(id, &event) {
                Some(time) => self.hold_back(time, serial, id, event),
                None => self.dispatch(id, event),
            }
        }
        let (nodes, work) = self.hosts.into_iter().map(|host| (host.node, host.work)).unzip();
        (nodes, self.faults, work)
    }

    fn launch(&mut self, id: usize, time: Time, setting_up: Duration) {
        self.at(time, id, Event::Start);
        self.at(time + setting_up, id, Event::Turn);
    }

    fn at(&mut self, time: Time, id: usize, event: Event) {
        self.serial += 1;
        self.events.insert((time, self.serial), (id, event));
    }

    fn delay(&mut self) -> Duration {
        let stall = if self.rng.u8(..100) == 0 { 8.0 } else { 1.0 };
        self.conditions.latency.mul_f64(stall * (0.5 + self.rng.f64()))
    }

    fn dispatch(&mut self, id: usize, event: Event) {
        let host = &mut self.hosts[id];
        match event {
            Event::Start if host.is_killed => {}
            Event::Start => {
                // A run's id is its leader's number, and 0 stands for none.
                let contact = Contact { node: id as u64 + 1, addresses: Vec::new() };
                host.process = Some(host.node.start(contact));
                self.wake(id);
            }
            Event::Kill => self.kill(id),
            Event::WorkDone => self.finish_work(id),
            Event::TimeOut(nodes) => self.time_out(&nodes),
            _ if host.process.is_none() => {}
            Event::Connect(link, target) => self.connect((id, link), target),
            Event::Input(input) => self.deliver(id, input),
            Event::Poll if host.poll_at == Some(self.now) => self.poll(id),
            Event::Poll => {}
            Event::Turn => self.turn(id, true),
        }
    }

    /// The background thread runs a moment later, so that inputs come in batches of any size.
    fn wake(&mut self, id: usize) {
        let time = self.now + Duration::from_micros(self.rng.u64(..100));
        self.poll_at(id, time);
    }

    fn poll_at(&mut self, id: usize, time: Time) {
        if self.hosts[id].poll_at.is_none_or(|planned| time < planned) {
            self.hosts[id].poll_at = Some(time);
            self.at(time, id, Event::Poll);
        }
    }

    fn turn(&mut self, id: usize, is_fresh: bool) {
        let host = &mut self.hosts[id];
        let turn = host.node.turn(self.now, &mut self.rng);
        host.is_waiting = matches!(turn, Turn::Waits);
        if let Some(outage) = host.node.take_outage() {
            self.begin_outage(id, outage);
        }
        match turn {
            Turn::Computes(time) => self.at(self.now + time, id, Event::Turn),
            Turn::Dies => return self.kill(id),
            Turn::Waits if !is_fresh => return,
            Turn::Waits | Turn::Ends => {}
        }
        self.work(id);
        self.wake(id);
    }

    fn poll(&mut self, id: usize) {
        let host = &mut self.hosts[id];
        host.poll_at = None;
        let process = host.process.as_mut().unwrap();
        let began = Instant::now();
        let (actions, alarm) = process.poll(self.now);
        host.work.time += began.elapsed();
        host.work.events += actions.len() as u64;
        let is_finished = process.is_finished();
        host.node.on_polled(&actions, is_finished);
        let was_waiting = host.is_waiting;
        actions.into_iter().for_each(|action| self.act(id, action));
        if was_waiting {
            self.turn(id, false);
        }
        self.work(id);
        match alarm {
            _ if is_finished => self.stop(id, LinkError::Finished),
            Some(alarm) => self.poll_at(id, alarm.max(self.now)),
            None => {}
        }
    }

    fn work(&mut self, id: usize) {
        let host = &mut self.hosts[id];
        if !host.is_working
            && !host.is_killed
            && let Some(time) = host.node.work()
        {
            host.is_working = true;
            self.at(self.now + time, id, Event::WorkDone);
        }
    }

    fn finish_work(&mut self, id: usize) {
        self.hosts[id].is_working = false;
        self.work(id);
        self.wake(id);
    }

    fn kill(&mut self, id: usize) {
        self.hosts[id].is_killed = true;
        self.stop(id, LinkError::Silent);
    }

    fn stop(&mut self, id: usize, cause: LinkError) {
        self.hosts[id].process = None;
        self.unlist(id);
        let ends =
            Vec::from_iter(self.wires.range((id, LinkId(0))..(id + 1, LinkId(0))).map(|(end, _)| *end));
        ends.into_iter().for_each(|end| self.hang_up(end, cause.clone()));
        for (next, launch) in std::mem::take(&mut self.unlaunched) {
            match launch {
                Launch::Replacing(nodes, pause) if nodes.contains(&id) => {
                    nodes.for_each(|old| self.at(self.now + pause, old, Event::Kill));
                    // A launch takes longer than the old run's last frames do.
                    let time = self.now + pause + 30 * self.conditions.latency + self.delay();
                    self.launch(next, time, Duration::ZERO);
                }
                launch => self.unlaunched.push((next, launch)),
            }
        }
    }

    fn act(&mut self, id: usize, action: Action) {
        let delay = self.delay();
        match action {
            Action::Send(link, _) => self.send((id, link), action),
            Action::SendChunk(link, chunk) => self.send_chunk((id, link), chunk),
            Action::Work(work) => self.at(self.now + delay, id, Event::Input(work.0())),
            Action::Dial(link, contact, _) => {
                self.wires.insert((id, link), Wire::default());
                self.at(self.now + 3 * delay, id, Event::Connect(link, contact.node as usize - 1));
            }
            Action::Find { link, mut names, is_watched, .. } => {
                let name = names.pop().unwrap();
                self.directory.watched.extend(is_watched.then(|| (id, name.clone())));
                self.seek((id, link), name);
            }
            Action::FindParent { link, name, .. } => self.seek((id, link), name),
            Action::Close(_, Some(fault)) => panic!("{fault}: {}", self.label),
            Action::Close(link, None) => self.hang_up((id, link), LinkError::Finished),
            Action::List(name) => self.list(id, name, delay),
            Action::ListForChildren => {
                let identity = self.hosts[id].process.as_ref().unwrap().identity();
                self.announce(id, identity.listing_of(identity.rank));
            }
            Action::LeaveNote(note) => self.leave_note(id, &v1::DepartureNote::encode(&note).unwrap()),
            Action::Unlist => self.unlist(id),
        }
    }
}

/// The directory.
impl<N: Node> Network<N> {
    fn list(&mut self, id: usize, name: String, delay: Duration) {
        if self.directory.listed.contains_key(&name) {
            return self.tell(self.now + delay, id, News::Trouble(LinkError::Taken(name)));
        }
        self.announce(id, name.clone());
        let jobs = self.directory.listed.keys().filter(|name| !name.contains('#'));
        self.tell(self.now + delay, id, News::Listed(jobs.cloned().collect()));
        for (next, launch) in std::mem::take(&mut self.unlaunched) {
            match launch {
                Launch::OnceListed(awaited) if awaited == name => self.launch(next, self.now, Duration::ZERO),
                launch => self.unlaunched.push((next, launch)),
            }
        }
    }

    fn announce(&mut self, id: usize, name: String) {
        self.directory.listed.insert(name.clone(), id);
        for end in self.directory.seeking.remove(&name).unwrap_or_default() {
            self.introduce(end, id);
        }
        self.directory.names.insert(id, name);
    }

    fn unlist(&mut self, id: usize) {
        if let Some(name) = self.directory.names.get(&id)
            && self.directory.listed.get(name) == Some(&id)
        {
            self.directory.listed.remove(name);
        }
    }

    fn seek(&mut self, end: End, name: String) {
        self.wires.insert(end, Wire::default());
        match self.directory.listed.get(&name) {
            Some(&target) => self.introduce(end, target),
            None => self.directory.seeking.entry(name).or_default().push(end),
        }
    }

    fn introduce(&mut self, end: End, target: usize) {
        let time = self.now + 3 * self.delay();
        self.at(time, end.0, Event::Connect(end.1, target));
    }

    /// Each watcher looks at its own moments, and so hears of notes in the order in which they were left.
    fn leave_note(&mut self, id: usize, note: &[u8]) {
        let Some(name) = self.directory.names.get(&id).filter(|_| self.conditions.keeps_notes) else {
            return;
        };
        let watchers = self.directory.watched.iter().filter(|(_, watched)| *watched == name);
        for watcher in Vec::from_iter(watchers.map(|(watcher, _)| *watcher)) {
            let phase = Rng::with_seed(self.conditions.seed + watcher as u64).u128(..WATCH.as_nanos());
            let wait = WATCH.as_nanos() - (self.now.as_nanos() + phase) % WATCH.as_nanos();
            self.tell(self.now + Duration::from_nanos(wait as u64), watcher, News::Note(note.to_vec()));
        }
    }

    fn tell(&mut self, time: Time, id: usize, news: News) {
        self.at(time, id, Event::Input(Input::News(news)));
    }
}

/// The links.
impl<N: Node> Network<N> {
    fn connect(&mut self, from: End, target: usize) {
        if self.hosts[target].process.is_none() {
            let closed = Input::Closed(from.1, LinkError::Silent);
            return self.at(self.now + PEER_TIMEOUT, from.0, Event::Input(closed));
        }
        self.serial += 1;
        let to = (target, LinkId(LinkId::ACCEPTED.0 + self.serial));
        let Some(wire) = self.wires.get_mut(&from) else { return };
        wire.peer = Some(to);
        let unsent = std::mem::take(&mut wire.unsent);
        self.wires.insert(to, Wire { peer: Some(from), ..Wire::default() });
        let route = Route {
            bulk: Bulk::TooLittle,
            transport: Transport::Quic,
            hubs: 0,
            address: ([127, 0, 0, 1], 1).into(),
            round_trip: 2 * self.conditions.latency,
            window: [512, 1 << 20][self.rng.usize(..2)],
            link_number: self.serial,
            reads_sections: ![from.0, target].iter().any(|&id| self.hosts[id].node.is_of_first_release()),
        };
        for (id, link) in [from, to] {
            self.at(self.now, id, Event::Input(Input::Opened(link, route)));
        }
        unsent.into_iter().for_each(|action| self.send(from, action));
    }

    fn send(&mut self, from: End, action: Action) {
        let arrives = self.now + self.delay();
        let Some(wire) = self.wires.get_mut(&from) else { return };
        let Some((id, link)) = wire.peer else { return wire.unsent.push(action) };
        let Action::Send(_, message) = action else { unreachable!("only frames wait for their link") };
        wire.busy_until = wire.busy_until.max(arrives);
        let time = wire.busy_until;
        if self.conditions.counts_bytes {
            let bytes = Conversation::new(true).encode(&message).unwrap().len() as u64;
            [from.0, id].into_iter().for_each(|end| self.hosts[end].work.bytes += bytes);
        }
        self.at(time, id, Event::Input(Input::Message(link, message)));
    }

    fn send_chunk(&mut self, from: End, Chunk { ticket, offset, mut bytes, .. }: Chunk) {
        let Some((id, link)) = self.wires.get(&from).and_then(|wire| wire.peer) else { return };
        if self.conditions.repeats_chunks && self.fault_rng.u8(..8) == 0 {
            self.repeat(self.now, (id, link), Data { ticket, offset, fragments: vec![bytes.clone()] });
        }
        let len = bytes.len();
        let mut last = self.now;
        while !bytes.is_empty() {
            let at = self.rng.usize(..bytes.len()) * self.rng.usize(..2);
            let data = Data { ticket, offset: offset + at, fragments: vec![bytes.split_off(at)] };
            let arrives = self.now + self.delay();
            last = last.max(arrives);
            self.at(arrives, id, Event::Input(Input::Data(link, data)));
        }
        self.at(last + self.conditions.latency, from.0, Event::Input(Input::Sent(from.1, len)));
    }

    /// The copy may overtake the first, or come long after it.
    fn repeat(&mut self, after: Time, to: End, data: Data) {
        self.faults.repeated_chunks += 1;
        let delay = self.conditions.latency.mul_f64(0.5 + 8.0 * self.fault_rng.f64().powi(3));
        self.at(after + delay, to.0, Event::Input(Input::Data(to.1, data)));
    }

    fn deliver(&mut self, id: usize, input: Input) {
        let host = &mut self.hosts[id];
        host.node.on_input(&input);
        if let Some(link) = link_of(&input) {
            let Some(wire) = self.wires.get(&(id, link)) else { return };
            if wire.has_timed_out && !matches!(input, Input::Closed(_, LinkError::Silent)) {
                return;
            }
            if matches!(input, Input::Closed(..)) {
                self.wires.remove(&(id, link));
            }
        }
        self.faults.notes += usize::from(matches!(input, Input::News(News::Note(_))));
        host.work.events += 1;
        host.work.links += usize::from(matches!(input, Input::Opened(..)));
        let began = Instant::now();
        host.process.as_mut().unwrap().handle(input, self.now);
        host.work.time += began.elapsed();
        self.wake(id);
    }

    fn hang_up(&mut self, end: End, cause: LinkError) {
        let delay = if cause == LinkError::Silent { PEER_TIMEOUT } else { self.delay() };
        if let Some(Wire { peer: Some((id, link)), busy_until, .. }) = self.wires.remove(&end) {
            self.at(busy_until.max(self.now + delay), id, Event::Input(Input::Closed(link, cause)));
        }
    }
}

/// Outages.
impl<N: Node> Network<N> {
    fn begin_outage(&mut self, id: usize, outage: Outage) {
        if outage.lasts >= PEER_TIMEOUT {
            self.at(self.now + PEER_TIMEOUT, id, Event::TimeOut(outage.nodes.clone()));
        }
        let over_at = self.now + outage.lasts;
        self.outages.push((outage, over_at));
    }

    /// The end of an outage that keeps this event from happening now.
    fn held_until(&self, id: usize, event: &Event) -> Option<Time> {
        if self.outages.is_empty() {
            return None;
        }
        let peer = match event {
            Event::TimeOut(_) | Event::Kill => return None,
            Event::Connect(_, target) => Some(*target),
            Event::Input(input) => {
                let wire = link_of(input).and_then(|link| self.wires.get(&(id, link)));
                wire.filter(|wire| !wire.has_timed_out).and_then(|wire| wire.peer).map(|(peer, _)| peer)
            }
            _ => None,
        };
        let is_in_the_way = |Outage { nodes, is_freeze, .. }: &Outage| {
            (*is_freeze && nodes.contains(&id))
                || peer.is_some_and(|peer| nodes.contains(&peer) != nodes.contains(&id))
        };
        let holding =
            self.outages.iter().filter(|(outage, over_at)| self.now < *over_at && is_in_the_way(outage));
        holding.map(|(_, over_at)| *over_at).max()
    }

    /// The event keeps its serial number, so the frames of a link stay in order.
    fn hold_back(&mut self, time: Time, serial: u64, id: usize, event: Event) {
        match &event {
            Event::Poll if self.hosts[id].poll_at == Some(self.now) => self.hosts[id].poll_at = Some(time),
            // A link that is redialled sends again what was not confirmed.
            Event::Input(Input::Data(link, Data { ticket, offset, fragments })) => {
                let data = Data { ticket: *ticket, offset: *offset, fragments: fragments.clone() };
                self.repeat(time, (id, *link), data);
            }
            _ => {}
        }
        self.faults.stalled_inputs += usize::from(matches!(event, Event::Input(_)));
        self.events.insert((time, serial), (id, event));
    }

    fn time_out(&mut self, nodes: &Range<usize>) {
        let mut ends = Vec::new();
        for (&end, wire) in &mut self.wires {
            if wire.peer.is_some_and(|(peer, _)| nodes.contains(&peer) != nodes.contains(&end.0)) {
                wire.has_timed_out = true;
                ends.push(end);
            }
        }
        self.faults.timed_out_links += ends.len();
        for (id, link) in ends {
            self.at(self.now, id, Event::Input(Input::Closed(link, LinkError::Silent)));
        }
    }
}

impl<R: Rank, G: Gatherer, L: Leader> Machine for Process<R, G, L> {
    fn identity(&self) -> &Identity {
        Process::identity(self)
    }

    fn handle(&mut self, input: Input, now: Time) {
        Process::handle(self, input, now);
    }

    fn poll(&mut self, now: Time) -> (Vec<Action>, Option<Time>) {
        Process::poll(self, now)
    }

    fn is_finished(&self) -> bool {
        Process::is_finished(self)
    }
}

fn link_of(input: &Input) -> Option<LinkId> {
    match input {
        Input::Opened(link, _)
        | Input::Rerouted(link, _)
        | Input::Message(link, _)
        | Input::Data(link, _)
        | Input::Sent(link, _)
        | Input::Closed(link, _) => Some(*link),
        Input::News(_) | Input::Compressed(..) | Input::Decompressed(..) | Input::Answered(..) => None,
    }
}

/// The base of the jobs' trees in the schedule with this seed. The small ones give even a few ranks several levels.
pub fn radix_for(seed: u64) -> usize {
    [RADIX, 2, 3][seed as usize % 3]
}

/// The seeds to run: `usual` many, unless `SCHEDULE=n` names one or `SCHEDULES=n` gives their number.
pub fn seeds(usual: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    number("SCHEDULE").map_or(0..number("SCHEDULES").unwrap_or(usual), |seed| seed..seed + 1)
}
