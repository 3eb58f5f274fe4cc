//! How much a hub can take on with its memory and its file descriptors, and what it says when that is not enough.

use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use tokio::time::Instant;

use crate::relay::MIN_WINDOW;

/// About the bytes that an idle connection costs. Half of the hub's memory is for these, and half for queues.
const CONNECTION_COST: usize = 32 << 10;

/// The connections that a hub takes beyond those that its memory pays for, so that even a tiny hub is of use.
const SPARE_CONNECTIONS: usize = 8;

/// A hub knows the way to one process for each this many bytes of its memory. A route takes about an eighth of that.
const MEMORY_PER_ROUTE: usize = 2 << 10;

/// The file descriptors that are left for handshakes, UDP sockets, workers and the hub's own use.
const SPARE_DESCRIPTORS: usize = 128;

/// While a hub is full, it says so this often.
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Capacity {
    memory: usize,
    descriptors: usize,
    next_notice: Instant,
}

/// What a hub has run out of.
#[derive(Debug, Clone, Copy)]
pub(super) enum Shortage {
    Connections,
    Descriptors,
    Routes,
    Circuits,
}

/// The memory that a hub needs for so many members, and for relaying so many links.
pub fn hub_memory_for(members: usize, links: usize) -> usize {
    (2 * members * CONNECTION_COST).max(4 * 2 * links * MIN_WINDOW)
}

impl Capacity {
    pub fn new(memory: usize) -> Self {
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(usize::MAX, |(soft, _)| soft as usize);
        Self { memory, descriptors, next_notice: Instant::now() }
    }

    pub fn for_queues(&self) -> usize {
        self.memory / 2
    }

    /// The windows add up to half of what the queues may hold, since a sender may overshoot by a chunk.
    pub fn for_windows(&self) -> usize {
        self.memory / 4
    }

    pub fn max_connections(&self) -> usize {
        self.memory / 2 / CONNECTION_COST + SPARE_CONNECTIONS
    }

    pub fn max_sockets(&self) -> usize {
        self.descriptors.saturating_sub(SPARE_DESCRIPTORS).max(SPARE_CONNECTIONS)
    }

    pub fn max_routes(&self) -> usize {
        self.memory / MEMORY_PER_ROUTE + self.max_connections()
    }

    /// Says what the hub lacks and how to mend that, as the end of a sentence.
    pub fn explain(&self, shortage: Shortage) -> String {
        let (most, what) = match shortage {
            Shortage::Connections => (self.max_connections(), "members"),
            Shortage::Routes => (self.max_routes(), "processes"),
            Shortage::Circuits => (self.for_windows() / MIN_WINDOW / 2, "relayed links"),
            Shortage::Descriptors => {
                return format!(
                    "it may open only {} files; restart it with a higher `ulimit -n`",
                    self.descriptors
                );
            }
        };
        let memory = bytesize::ByteSize(self.memory as u64);
        format!("its memory = {memory} has room for {most} {what}; restart it with more `memory`")
    }

    /// Whether it is time to tell the log and the members again that the hub is full.
    pub fn take_notice(&mut self) -> bool {
        let is_due = Instant::now() >= self.next_notice;
        if is_due {
            self.next_notice = Instant::now() + NOTICE_INTERVAL;
        }
        is_due
    }
}
