//! How a send or a receive has ended.

use slabwire_data::ElementType;

/// What a message was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Its sender; or for a send, its receiver.
    pub rank: usize,
    /// Its tag.
    pub tag: u64,
    /// The number of its elements.
    pub count: usize,
}

/// How a request has ended.
#[derive(Debug)]
pub struct Arrival {
    pub status: Status,
    pub element: ElementType,
    /// Empty for a send, and for a receive with a sink.
    pub bytes: Vec<u8>,
}

impl Arrival {
    pub(crate) fn of_send(status: Status) -> Self {
        Self { status, element: ElementType::U8, bytes: Vec::new() }
    }
}
