//! How most processes of a large job do without a connection to the hub.
//!
//! Such a process has a *gateway*: another process of its job, which has a connection to the hub and relays for it.
//! To the hub, the gateway looks like a further hub with a few members. A process that cannot reach its gateway
//! directly, or finds it full, dials the hub after all.

use std::time::Duration;

use super::LinkDriver;
use super::link::Circuit;
use crate::Contact;
use crate::connection::ConnectionId;
use crate::packet::{Open, Signal};

/// The calls of a process that has a gateway.
impl LinkDriver {
    /// The connection on which to reach a peer that cannot be dialled.
    pub(super) fn way_to_hub(&self) -> Option<ConnectionId> {
        self.connection_to_gateway().or(self.hub.connection())
    }

    /// Asks the gateway to relay for this process, if it is connected, and hangs up on the hub.
    pub(super) fn join_gateway(&mut self) {
        let Some(gateway) = self.connection_to_gateway() else { return };
        self.pool.send(gateway, Signal::List(None));
        self.needs_hub = false;
        if let Some(hub) = self.hub.leave() {
            self.pool.close(hub);
            self.cut_circuits_on(hub);
        }
    }

    /// The gateway relays as many links as its memory allows, so further ones must go to the hub directly.
    pub(super) fn on_gateway_full(&mut self) {
        self.gateway = None;
        self.need_hub();
    }

    /// Begins to keep a connection to the hub, unless it does already.
    pub(super) fn need_hub(&mut self) {
        if !std::mem::replace(&mut self.needs_hub, true) {
            self.dial_hub(Duration::ZERO);
        }
    }

    fn connection_to_gateway(&self) -> Option<ConnectionId> {
        self.direct.get(&self.gateway.filter(|_| self.pool.endpoint.has_hub())?).copied()
    }
}

/// The calls of a process that is a gateway.
impl LinkDriver {
    pub(super) fn add_member(&mut self, connection: ConnectionId) {
        if let Some(node) = self.pool.get(connection).map(|member| member.peer.node) {
            self.members.insert(node, connection);
            self.hub.send(&mut self.pool, Signal::Reach { node, hops: Some(0), listing: None });
        }
    }

    pub(super) fn remove_member(&mut self, node: u64, connection: ConnectionId) {
        if self.members.get(&node) == Some(&connection) {
            self.members.remove(&node);
            self.hub.send(&mut self.pool, Signal::Reach { node, hops: None, listing: None });
        }
    }

    pub(super) fn tell_hub_of_members(&mut self) {
        for &node in self.members.keys() {
            self.hub.send(&mut self.pool, Signal::Reach { node, hops: Some(0), listing: None });
        }
    }

    /// Whether a signal for this node is to be passed on.
    pub(super) fn is_for_another(&self, node: u64) -> bool {
        node != self.pool.endpoint.contact().node && !self.members.is_empty()
    }

    pub(super) fn relay_open(&mut self, Circuit { connection, id }: Circuit, open: Open) {
        let next = self.way_to(open.to);
        if !self.relay.has_room() {
            for member in
                self.members.values().filter(|member| [Some(connection), next].contains(&Some(**member)))
            {
                self.pool.send(*member, Signal::Full(String::new()));
            }
        }
        self.relay.open(&mut self.pool, connection, id, open, next);
    }

    pub(super) fn relay_call(&mut self, from: ConnectionId, to: u64, contact: Contact, hops: u8) {
        if let Some(next) = self.way_to(to).filter(|next| *next != from) {
            self.pool.send(next, Signal::CallMe { to, contact, hops });
        }
    }

    fn way_to(&self, node: u64) -> Option<ConnectionId> {
        self.members.get(&node).copied().or(self.hub.connection())
    }
}
