//! What the driver knows of one link.

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::connection::ConnectionId;
use crate::sequence::Sequence;
use crate::{Contact, LinkError, LinkId, Route, Routing};

/// The number by which both ends know a link. Its opener draws it at random.
pub(super) type LinkNumber = u64;

/// This process's end of a circuit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Circuit {
    /// The connection that is its first hop.
    pub connection: ConnectionId,
    pub id: u64,
}

#[derive(Default)]
pub(super) struct Link {
    /// What the user calls the link. A probe has no id, and neither has a link that the user has closed.
    pub id: Option<LinkId>,
    pub sequence: Sequence,
    /// How to reach the peer. Only the end that opened the link has this, and only that end opens its circuits.
    pub contact: Option<Contact>,
    /// Whether the link stays within one job. If so, it goes directly if it can, whatever the routing.
    pub is_own_job: bool,
    /// Whether its peer is of the same job, and so is tried over sockets even if `transport` says files.
    pub prefers_sockets: bool,
    pub circuit: Option<Circuit>,
    /// The `attempt` of its latest circuit, or 0 if it has never had one.
    pub attempt: u64,
    /// The way of the last circuit that was accepted, if any ever was.
    pub route: Option<Route>,
    /// When this end last opened a circuit, or looked for a connection to open one on.
    pub tried_at: Option<Instant>,
    /// When the link is given up, unless a circuit is accepted first.
    pub deadline: Option<Instant>,
    /// Why the last dial failed. The user is told this if the link never opens.
    pub dial_error: Option<LinkError>,
    /// This is set if the link only asks whether its peer is there.
    pub probe: Option<Probe>,
    /// Dropping this ends the search for the peer.
    pub _search_guard: Option<oneshot::Sender<()>>,
}

pub(super) struct Probe {
    /// The name that the peer must hold. Any live peer accepts an empty name.
    pub name: String,
    pub answer: oneshot::Sender<Result<Route, LinkError>>,
}

impl Link {
    /// Whether this end opened the link, and `node` is its peer.
    pub fn was_opened_to(&self, node: u64) -> bool {
        self.contact.as_ref().is_some_and(|contact| contact.node == node)
    }

    pub fn may_go_direct(&self, routing: Routing) -> bool {
        self.is_own_job || routing != Routing::Hub
    }

    /// Whether its deadline has passed, or it is a probe for which nobody waits any longer.
    pub fn has_expired(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| now >= deadline)
            || self.probe.as_ref().is_some_and(|probe| probe.answer.is_closed())
    }
}
