//! The settings of an endpoint, and of the links that use it.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Secret, Transport};

/// The most that [`Config::links`] may be.
pub const MAX_LINKS: usize = 16;

/// Beyond this many, a new handshake displaces the oldest. So strangers who dawdle keep nobody out.
pub(crate) const MAX_HANDSHAKES: usize = 256;

/// A connection that is silent for this long is given up. That costs little, since its links look for another.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

/// What an endpoint needs to know.
#[derive(Debug, Clone)]
pub struct Config {
    /// The coupling's secret. Only processes that hold it can connect.
    pub secret: Secret,
    /// The name or address of the interface to use, or `None` for all of them.
    pub interface: Option<String>,
    /// The port to listen on, or 0 for any free port.
    pub port: u16,
    /// The silence after which a link is lost.
    pub peer_timeout: Duration,
    /// The bytes that a peer may have on their way to this side. The library drains links as fast as they
    /// fill, so this much is held only behind a lost packet.
    pub window: usize,
    /// The transport to dial with, or `None` for whichever works.
    pub transport: Option<Transport>,
    /// The folder that can carry connections, and in which jobs then list themselves.
    pub exchange: Option<PathBuf>,
    /// The size of the stack for the thread that uses that folder.
    pub stack_size: usize,
    /// Whether TCP is tried before QUIC, when `transport` is `None`.
    pub prefers_tcp: bool,
    /// The number of TCP connections over which chunks are spread, to a peer that this side dials.
    pub links: usize,
    /// Whether chunks may cross TCP unencrypted.
    pub is_clear: bool,
    /// The most bytes a second that all connections together may send.
    pub max_rate: Option<f64>,
    /// The number of ranks in this job. Together they take no more of a crowded network than one flow would.
    pub flows: usize,
    /// Which ways the links that this side opens may take.
    pub routing: Routing,
    /// The addresses of hubs, each as `HOST:PORT`.
    pub hubs: Vec<String>,
    /// The `HOST:PORT` of an HTTP proxy through which to reach hubs.
    pub proxy: Option<String>,
    /// A command, such as `ssh login1`, that runs another command on a hub's machine.
    pub via: Option<String>,
    /// Whether this process is a hub.
    pub is_hub: bool,
    /// Whether this process is to get a gateway. If so, it dials the hub only when it has to.
    pub has_gateway: bool,
}

/// Which ways a link may take.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Routing {
    /// Directly if it can, and else through hubs.
    #[default]
    Auto,
    /// From rank to rank, with either end dialling.
    Direct,
    /// Through hubs.
    Hub,
}

impl Config {
    /// What to call the hub in a message to the user.
    pub(crate) fn hub_name(&self) -> String {
        self.via.as_ref().map_or(self.hubs.join(" or "), |via| format!("behind `{via}`"))
    }

    /// The silence after which a connection is given up. It leaves its links time to find another.
    pub(crate) fn idle_timeout(&self) -> Duration {
        if self.exchange.is_some() { self.peer_timeout / 2 } else { IDLE_TIMEOUT.min(self.peer_timeout / 2) }
    }

    /// What to add to a timeout that has to cover so many round trips. A file may take seconds to show on another node.
    pub fn allowance(&self, round_trips: u32) -> Duration {
        if self.exchange.is_some() { self.peer_timeout / 12 * round_trips } else { Duration::ZERO }
    }
}
