//! How a link finds a connection for its circuit, at first and after each cut.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::link::LinkNumber;
use super::{DialTarget, LinkDriver};
use crate::packet::Signal;
use crate::{Connection, Contact, LinkError, Routing, Transport};

/// The pause between a link's tries. It is also the head start that a direct dial gets before the hub is tried.
/// It can be short, because a link that has gone through the hub moves to a direct connection that comes up later.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

impl LinkDriver {
    /// Starts to look for a circuit, and gives the link up if none is accepted within `patience`.
    pub(super) fn seek_circuit(&mut self, number: LinkNumber, patience: Duration) {
        let Some(link) = self.links.get_mut(&number) else { return };
        link.deadline = Some(Instant::now() + patience);
        link.tried_at = None;
        self.waiting.insert(number);
        self.review(number);
    }

    /// Takes note that the link has lost its circuit.
    pub(super) fn on_cut(&mut self, number: LinkNumber) {
        let Some(link) = self.links.get_mut(&number) else { return };
        link.circuit = None;
        if link.deadline.is_none() {
            // It takes the idle timeout to notice that a connection is silent, so that part has already passed.
            self.seek_circuit(number, self.config().peer_timeout - self.config().idle_timeout());
        }
    }

    /// Ends a waiting link whose time is up, or tries again to give it a circuit if a try is due.
    pub(super) fn review(&mut self, number: LinkNumber) {
        let now = Instant::now();
        let routing = self.config().routing;
        let Some(link) = self.links.get_mut(&number) else { return };
        if link.has_expired(now) {
            let dial_error = link.dial_error.clone().filter(|_| link.route.is_none());
            let full_hub = self.hub.fullness().filter(|_| link.circuit.is_none() || link.route.is_none());
            return self.end(number, full_hub.or(dial_error).unwrap_or(LinkError::Silent));
        }
        if link.circuit.is_some() || link.tried_at.is_some_and(|time| now < time + RETRY_PAUSE) {
            return;
        }
        let Some(contact) = link.contact.clone() else { return };
        let is_first_try = link.tried_at.is_none();
        let prefers_sockets = link.prefers_sockets;
        link.tried_at = Some(now);
        if link.may_go_direct(routing) {
            let to = contact.node;
            if let Some(&connection) = self.direct.get(&to) {
                return self.open_circuit(number, connection);
            }
            self.dial(contact, prefers_sockets);
            if is_first_try {
                return;
            }
            // A firewall may let the peer dial this process, though not the other way round.
            let contact = self.pool.endpoint.contact().clone();
            if let Some(hub) = self.way_to_hub() {
                self.pool.send(hub, Signal::CallMe { to, contact, hops: 0 });
            }
        }
        if let Some(hub) = self.way_to_hub()
            && routing != Routing::Direct
        {
            self.open_circuit(number, hub);
        }
    }

    /// Dials a node, unless it is being dialled already.
    pub(super) fn dial(&mut self, contact: Contact, prefers_sockets: bool) {
        if self.dialling.insert(contact.node) {
            let endpoint = self.pool.endpoint.clone();
            let transport =
                endpoint.config.transport.filter(|only| !prefers_sockets || *only != Transport::Files);
            self.dials.spawn(async move {
                (DialTarget::Node(contact.node), endpoint.dial(&contact, transport).await)
            });
        }
    }

    /// Dials the hub after `pause`, if the settings name one and it is needed.
    pub(super) fn dial_hub(&mut self, pause: Duration) {
        let endpoint = self.pool.endpoint.clone();
        if endpoint.has_hub() && self.needs_hub && !std::mem::replace(&mut self.is_dialling_hub, true) {
            self.dials.spawn(async move {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                (DialTarget::Hub, endpoint.dial_any_hub().await)
            });
        }
    }

    pub(super) fn on_dialled(&mut self, target: DialTarget, dialled: Result<Connection, LinkError>) {
        match target {
            DialTarget::Node(node) => drop(self.dialling.remove(&node)),
            DialTarget::Hub => self.is_dialling_hub = false,
        }
        match (target, dialled) {
            (DialTarget::Hub, _) if !self.needs_hub => {}
            (_, Ok(connection)) => {
                let (id, peer) = self.pool.adopt(connection);
                self.on_connection_up(id, &peer);
            }
            (DialTarget::Hub, Err(cause)) => {
                let pause = self.hub.on_dial_failed(&self.pool.endpoint, cause);
                self.dial_hub(pause);
            }
            (DialTarget::Node(node), Err(cause)) => self.on_dial_failed(node, &cause),
        }
    }

    /// Closes the connections that have carried no circuit since the last call. Those on the way to the hub always stay.
    pub(super) fn close_unused_connections(&mut self) {
        let unused = std::mem::take(&mut self.unused).into_iter();
        let closing = Vec::from_iter(unused.filter_map(|id| Some((id, self.pool.get(id)?.peer.node))));
        closing.iter().for_each(|(id, _)| self.pool.close(*id));
        for (id, node) in closing {
            self.replace_connection(node, id);
            self.cut_circuits_on(id);
        }
        self.unused.extend(self.pool.ids_where(|_| true));
        for used in self
            .circuits
            .keys()
            .map(|circuit| circuit.connection)
            .chain(self.hub.connection())
            .chain(self.way_to_hub())
            .chain(self.members.values().copied())
        {
            self.unused.remove(&used);
        }
    }

    /// Ends the links that wait for `node` if trying again is pointless, and else has them remember the cause.
    fn on_dial_failed(&mut self, node: u64, cause: &LinkError) {
        let has_hub = self.pool.endpoint.has_hub();
        if self.gateway == Some(node) {
            self.need_hub();
        }
        for number in self.waiting.clone() {
            let Some(link) = self.links.get_mut(&number) else { continue };
            if link.circuit.is_some() || !link.was_opened_to(node) {
                continue;
            }
            match cause {
                LinkError::Version { .. } => self.end(number, cause.clone()),
                LinkError::Local(_) if link.probe.is_some() && !has_hub => self.end(number, cause.clone()),
                // A stranger may have a dead job's port, so a wrong secret proves nothing here.
                LinkError::WrongSecret(address) => {
                    link.dial_error =
                        Some(LinkError::Broken(format!("another process listens on {address}")));
                }
                _ => link.dial_error = Some(cause.clone()),
            }
        }
    }
}
