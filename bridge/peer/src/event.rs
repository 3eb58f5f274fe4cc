//! What links carry, and what they and the directory report.

use std::net::SocketAddr;

use bytes::Bytes;

use crate::{LinkError, Route};

/// The chunks that a caller may have unconfirmed on one link. Compressed ones are small, and a long link with losses
/// needs three round trips' worth.
pub const MAX_CHUNKS_IN_FLIGHT: usize = 512;

/// Names a link within one process. The caller numbers the links that it opens, below [`Self::ACCEPTED`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

impl LinkId {
    /// The first number for a link that a peer opened.
    pub const ACCEPTED: Self = Self(1 << 62);
}

/// Bytes that say where they belong.
#[derive(Debug, Clone)]
pub struct Chunk {
    /// The request that they answer, as its sender numbered it.
    pub ticket: u64,
    /// Where in the answer they start.
    pub offset: usize,
    /// There are at most [`MAX_CHUNK`](crate::MAX_CHUNK) of them.
    pub bytes: Bytes,
    /// Whether to overtake other chunks.
    pub urgent: bool,
}

/// What happened on a link. `Closed` is its last event, and does not follow closing it on this side.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Event {
    /// The link is open. This is its first event, unless it fails to open.
    Opened(Route),
    /// The link has resumed after a cut, has found a better way, or knows more of its way.
    Rerouted(Route),
    /// A frame has arrived. Frames arrive once and in order.
    Frame(Vec<u8>),
    /// A chunk has arrived. After a cut it may arrive again.
    Data { ticket: u64, offset: usize, fragments: Vec<Bytes> },
    /// The peer has confirmed a chunk of this many bytes.
    Sent(usize),
    /// The link has ended, for this reason.
    Closed(LinkError),
}

/// What the directory has to say while it is used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum News {
    /// This job is now listed. These are the listings of the jobs that were waiting to read from it.
    Listed(Vec<String>),
    /// What holds things up for now, in words for the user.
    Waiting(String),
    /// A fault that someone has to mend. The directory goes on trying.
    Trouble(LinkError),
    /// The job that is looked for listed itself at these addresses meanwhile, and did not answer within `peer_timeout`.
    Unanswered(Vec<SocketAddr>),
    /// The job that is watched is silent, and another that answers has its name.
    Replaced,
    /// The note that a job of the watched name has left.
    Note(Vec<u8>),
}
