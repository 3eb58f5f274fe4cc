//! How a send or a receive has ended.

use slabwire_data::ElementType;

/// The rank, tag and length of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender of a message that was received, or the receiver of one that was sent.
    pub rank: usize,
    /// Its tag.
    pub tag: u64,
    /// The number of its elements.
    pub count: usize,
}

/// The result of a request that has succeeded.
#[derive(Debug)]
pub struct Arrival {
    pub status: Status,
    pub element: ElementType,
    /// They are empty for a send, and for a receive with a sink.
    pub bytes: Vec<u8>,
}

impl Arrival {
    pub(crate) fn of_send(status: Status) -> Self {
        Self { status, element: ElementType::U8, bytes: Vec::new() }
    }
}
