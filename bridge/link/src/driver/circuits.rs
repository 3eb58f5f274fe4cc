//! How a link's circuits are opened and accepted, and how the link ends.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::LinkDriver;
use super::link::{Circuit, Link, LinkNumber};
use crate::connection::ConnectionId;
use crate::packet::{
    CircuitSignal, FIRST_ATTEMPT_WITH_SECTIONS, HOPS_FLAG_READS_SECTIONS, Open, Packet, Purpose,
};
use crate::{Event, LinkError, Route};

/// How long a closed link tries to deliver its last frames.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);

impl LinkDriver {
    /// Asks the link's peer for a new circuit, whose first hop is `connection`.
    pub(super) fn open_circuit(&mut self, number: LinkNumber, connection: ConnectionId) {
        let circuit = Circuit { connection, id: self.rng.u64(..) };
        self.attach(number, circuit);
        let config = &self.pool.endpoint.config;
        let Some(link) = self.links.get_mut(&number) else { return };
        link.attempt = (link.attempt + 1).max(FIRST_ATTEMPT_WITH_SECTIONS);
        link.tried_at = Some(Instant::now());
        link.deadline.get_or_insert(Instant::now() + config.peer_timeout);
        self.waiting.insert(number);
        let purpose = match &link.probe {
            Some(probe) => Purpose::Probe(probe.name.clone()),
            None if link.route.is_some() => Purpose::Resume,
            None => Purpose::Start,
        };
        let to = link.contact.as_ref().map_or(0, |contact| contact.node);
        let open = Open { to, link: number, attempt: link.attempt, purpose, window: config.window, hops: 0 };
        self.send_on(circuit, CircuitSignal::Open(open));
    }

    /// Answers a peer that asks for a circuit, and puts its link on that circuit if the answer is yes.
    pub(super) fn on_open(&mut self, circuit: Circuit, open: Open) {
        let Some(first_hop) = self.pool.get(circuit.connection).map(|connection| connection.route) else {
            return;
        };
        let answer = self.answer_to(&open);
        let is_accepted = matches!(answer, CircuitSignal::Accept { .. });
        self.send_on(circuit, answer);
        if !is_accepted || matches!(open.purpose, Purpose::Probe(_)) {
            return;
        }
        let link = self.links.entry(open.link).or_insert_with(|| {
            self.last_accepted.0 += 1;
            self.numbers.insert(self.last_accepted, open.link);
            Link { id: Some(self.last_accepted), ..Link::default() }
        });
        link.attempt = open.attempt;
        self.attach(open.link, circuit);
        let reads_sections = open.opener_reads_sections();
        self.on_accepted(
            open.link,
            Route { hubs: open.hops, window: open.window, reads_sections, ..first_hop },
        );
    }

    /// Handles any signal on a circuit but the one that opens it.
    pub(super) fn on_circuit_signal(&mut self, circuit: Circuit, signal: CircuitSignal, payload: Vec<Bytes>) {
        let Some(&number) = self.circuits.get(&circuit) else { return };
        let Some(link) = self.links.get_mut(&number) else { return };
        let Some(first_hop) = self.pool.get(circuit.connection).map(|connection| connection.route) else {
            return;
        };
        self.unflushed.insert(number);
        match signal {
            CircuitSignal::Accept { window, hops } => {
                let reads_sections = hops & HOPS_FLAG_READS_SECTIONS != 0;
                let hubs = hops & !HOPS_FLAG_READS_SECTIONS;
                let round_trip = match link.tried_at {
                    Some(opened_at) if hubs > 0 => opened_at.elapsed(),
                    _ => first_hop.round_trip,
                };
                self.on_accepted(number, Route { hubs, window, round_trip, reads_sections, ..first_hop });
            }
            CircuitSignal::Shut { is_final: true } => self.end(number, LinkError::Finished),
            CircuitSignal::Shut { is_final: false } => {
                self.circuits.remove(&circuit);
                self.on_cut(number);
            }
            signal => {
                let mut events = Vec::new();
                let outcome = link.sequence.receive(signal, payload, &mut events);
                if let Some(id) = link.id {
                    self.events.extend(events.into_iter().map(|event| (id, event)));
                }
                if let Err(cause) = outcome {
                    self.end(number, cause);
                }
            }
        }
    }

    /// Tells the users of a connection's links what has been found out about it.
    pub(super) fn on_route_changed(&mut self, connection: ConnectionId) {
        let Some(first_hop) = self.pool.get(connection).map(|connection| connection.route) else { return };
        for (_, number) in self.circuits.iter().filter(|(circuit, _)| circuit.connection == connection) {
            if let Some(Link { id: Some(id), route: Some(route), deadline: None, .. }) =
                self.links.get_mut(number)
            {
                route.bulk = first_hop.bulk;
                if route.hubs == 0 {
                    route.round_trip = first_hop.round_trip;
                }
                self.events.push((*id, Event::Rerouted(*route)));
            }
        }
    }

    /// Closes a link for its user. It lives on until its last frames are delivered, or `FAREWELL_TIMEOUT` has passed.
    pub(super) fn close(&mut self, number: LinkNumber, fault: Option<LinkError>) {
        let Some(link) = self.links.get_mut(&number) else { return };
        let Some(id) = link.id.take() else { return };
        self.numbers.remove(&id);
        if link.attempt == 0 {
            // The peer has never heard of this link.
            return self.end(number, LinkError::Finished);
        }
        link.sequence.say_goodbye(fault);
        link.deadline = Some(Instant::now() + FAREWELL_TIMEOUT + self.pool.endpoint.config.allowance(1));
        self.waiting.insert(number);
        self.unflushed.insert(number);
    }

    /// Forgets a link at once, and tells its peer and its user.
    pub(super) fn end(&mut self, number: LinkNumber, cause: LinkError) {
        let Some(link) = self.links.remove(&number) else { return };
        self.waiting.remove(&number);
        if let Some(circuit) = link.circuit {
            self.circuits.remove(&circuit);
            self.send_on(circuit, CircuitSignal::Shut { is_final: true });
        }
        if let Some(id) = link.id {
            self.numbers.remove(&id);
            self.events.push((id, Event::Closed(cause)));
        } else if let Some(probe) = link.probe {
            // The asker may have stopped waiting.
            let _ = probe.answer.send(Err(cause));
        }
    }

    fn answer_to(&self, open: &Open) -> CircuitSignal {
        let accept = open.accept(self.config().window);
        let latest_attempt = self.links.get(&open.link).map(|link| link.attempt);
        match (&open.purpose, latest_attempt) {
            _ if open.to != self.pool.endpoint.contact().node => CircuitSignal::Shut { is_final: true },
            (Purpose::Probe(name), _) if name.is_empty() || self.hub.is_listed_as(name) => accept,
            // A later circuit of the link has overtaken this one.
            (_, Some(attempt)) if attempt >= open.attempt => CircuitSignal::Shut { is_final: false },
            (Purpose::Start | Purpose::Resume, Some(_)) => accept,
            (Purpose::Start, None) if !self.is_finishing => accept,
            _ => CircuitSignal::Shut { is_final: true },
        }
    }

    /// Puts the link on a circuit, in place of any that it has.
    fn attach(&mut self, number: LinkNumber, circuit: Circuit) {
        let Some(link) = self.links.get_mut(&number) else { return };
        link.sequence.rewind();
        if let Some(old) = link.circuit.replace(circuit) {
            self.circuits.remove(&old);
            self.send_on(old, CircuitSignal::Shut { is_final: false });
        }
        self.circuits.insert(circuit, number);
        self.unused.remove(&circuit.connection);
        self.unflushed.insert(number);
    }

    /// Reports that the link's circuit has been accepted, by this end or by the other.
    fn on_accepted(&mut self, number: LinkNumber, route: Route) {
        let Some(link) = self.links.get_mut(&number) else { return };
        if let Some(probe) = link.probe.take() {
            // The asker may have stopped waiting.
            let _ = probe.answer.send(Ok(route));
            return self.end(number, LinkError::Finished);
        }
        let route = Route { link_number: number, ..route };
        let event =
            if link.route.replace(route).is_some() { Event::Rerouted(route) } else { Event::Opened(route) };
        link.sequence.window = route.window;
        // A link that has been closed keeps its deadline.
        if let Some(id) = link.id {
            link.deadline = None;
            self.waiting.remove(&number);
            self.events.push((id, event));
        }
    }

    fn send_on(&mut self, circuit: Circuit, signal: CircuitSignal) {
        self.pool.send(circuit.connection, Packet::on_circuit(circuit.id, signal));
    }
}
