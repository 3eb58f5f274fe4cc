//! How a link comes by a circuit, at first and after each cut.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Link, Member, RETRY};
use crate::connections::ConnectionId;
use crate::packet::{Along, FIRST_ATTEMPT_WITH_SECTIONS, Open, Packet, Purpose, Signal};
use crate::{Connection, Contact, Endpoint, LinkError, Routing};

impl Member {
    pub(super) fn on_dialled(&mut self, node: Option<u64>, dialled: Result<Connection, LinkError>) {
        node.inspect(|node| _ = self.dialling.remove(node));
        match (node, dialled) {
            (_, Ok(connection)) => {
                let up = self.connections.adopt(connection);
                self.note(up, false);
            }
            (None, Err(cause)) => {
                self.board.send_replace(Some(Err(cause)));
                self.dial_hub(Endpoint::redial_pause(
                    self.hub_failures,
                    self.connections.endpoint.config.via.is_some(),
                ));
                self.hub_failures = self.hub_failures.saturating_add(1);
            }
            (Some(node), Err(cause)) => {
                let is_stuck = |link: &Link| {
                    link.circuit.is_none() && link.contact.as_ref().is_some_and(|to| to.node == node)
                };
                for number in Vec::from_iter(
                    self.unsettled
                        .iter()
                        .copied()
                        .filter(|number| self.links.get(number).is_some_and(is_stuck)),
                ) {
                    // A stranger may have a dead job's port, so a wrong secret proves nothing here.
                    match (&cause, self.links.get_mut(&number)) {
                        (LinkError::Version { .. }, _) => self.end(number, cause.clone()),
                        (LinkError::Local(_), Some(link))
                            if link.probe.is_some() && !self.connections.endpoint.has_hub() =>
                        {
                            self.end(number, cause.clone());
                        }
                        (LinkError::WrongSecret(address), Some(link)) => {
                            link.trouble =
                                Some(LinkError::Broken(format!("another process listens on {address}")));
                        }
                        (_, link) => link.into_iter().for_each(|link| link.trouble = Some(cause.clone())),
                    }
                }
            }
        }
    }

    pub(super) fn on_cut(&mut self, number: u64) {
        let Some(link) = self.links.get_mut(&number) else { return };
        link.circuit = None;
        if link.deadline.is_none() {
            // Part of the silence has passed in noticing it.
            let endpoint = &self.connections.endpoint;
            self.unsettle(number, endpoint.config.peer_timeout - endpoint.idle());
        }
    }

    /// Starts to look for a circuit.
    pub(super) fn unsettle(&mut self, number: u64, patience: Duration) {
        self.links
            .entry(number)
            .and_modify(|link| (link.deadline, link.tried_at) = (Some(Instant::now() + patience), None));
        self.unsettled.insert(number);
        self.review(number);
    }

    pub(super) fn review(&mut self, number: u64) {
        let (now, Some(link)) = (Instant::now(), self.links.get(&number)) else { return };
        if link.deadline.is_some_and(|deadline| now >= deadline)
            || link.probe.as_ref().is_some_and(|(_, asker)| asker.is_closed())
        {
            let cause = link.trouble.clone().filter(|_| !link.was_accepted);
            return self.end(number, cause.unwrap_or(LinkError::Silent));
        }
        let is_due = link.circuit.is_none() && link.tried_at.is_none_or(|time| now >= time + RETRY);
        let Some(contact) = link.contact.clone().filter(|_| is_due) else { return };
        let (may_go_direct, is_first) = (self.may_go_direct(link), link.tried_at.is_none());
        self.links.entry(number).and_modify(|link| link.tried_at = Some(now));
        if may_go_direct {
            if let Some(&connection) = self.direct.get(&contact.node) {
                return self.open(number, connection);
            }
            self.dial(contact.clone());
            if is_first {
                return;
            }
            self.tell_hub(Signal::CallMe {
                to: contact.node,
                contact: self.connections.endpoint.contact().clone(),
                hops: 0,
            });
        }
        if let Some(hub) = self.hub.filter(|_| self.connections.endpoint.config.routing != Routing::Direct) {
            self.open(number, hub);
        }
    }

    pub(super) fn may_go_direct(&self, link: &Link) -> bool {
        link.near || self.connections.endpoint.config.routing != Routing::Hub
    }

    pub(super) fn open(&mut self, number: u64, connection: ConnectionId) {
        let (circuit, config) = (self.rng.u64(..), self.connections.endpoint.config.clone());
        self.attach(number, (connection, circuit));
        let Some(link) = self.links.get_mut(&number) else { return };
        link.attempt = (link.attempt + 1).max(FIRST_ATTEMPT_WITH_SECTIONS);
        link.tried_at = Some(Instant::now());
        link.deadline.get_or_insert(Instant::now() + config.peer_timeout);
        self.unsettled.insert(number);
        let purpose = match &link.probe {
            Some((name, _)) => Purpose::Probe(name.clone()),
            None if link.was_accepted => Purpose::Resume,
            None => Purpose::Start,
        };
        let to = link.contact.as_ref().map_or(0, |contact| contact.node);
        let open = Open { to, link: number, attempt: link.attempt, purpose, window: config.window, hops: 0 };
        self.connections.send(connection, Packet::along(circuit, Along::Open(open)));
    }

    pub(super) fn sweep(&mut self) {
        for id in self.unused.drain() {
            self.connections.close(id);
            self.direct.retain(|_, connection| *connection != id);
        }
        self.unused = self.connections.table.keys().copied().filter(|id| Some(*id) != self.hub).collect();
        self.circuits.keys().for_each(|(id, _)| _ = self.unused.remove(id));
    }

    pub(super) fn dial(&mut self, contact: Contact) {
        if self.dialling.insert(contact.node) {
            let endpoint = self.connections.endpoint.clone();
            self.dials.spawn(async move {
                (Some(contact.node), endpoint.dial(&contact, endpoint.config.transport).await)
            });
        }
    }

    pub(super) fn dial_hub(&mut self, pause: Duration) {
        let endpoint = self.connections.endpoint.clone();
        if endpoint.has_hub() {
            self.dials.spawn(async move {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                (None, endpoint.dial_any_hub().await)
            });
        }
    }
}
