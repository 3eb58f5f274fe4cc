//! What a receive asks for.

use std::sync::Arc;

use bytes::Bytes;
use slabwire_data::{ElementType, Error, Result};
use slabwire_wire::post::{Context, Envelope};

use crate::Status;
use crate::members::Members;

/// Where a message is to go, lent until its receive is over.
pub type Sink = Box<dyn AsMut<[u8]> + Send>;

/// Which messages a receive or a probe matches.
#[derive(Clone)]
pub struct Filter {
    pub(crate) members: Arc<Members>,
    pub context: Context,
    /// The sender's rank in the world.
    pub source: Option<usize>,
    pub tag: Option<u64>,
}

pub struct Receive {
    pub filter: Filter,
    /// The element type on the wire. `None` takes any.
    pub element: Option<ElementType>,
    /// The most elements that the message may have.
    pub at_most: usize,
    /// Without a sink, the bytes come back in the [`Arrival`](crate::Arrival).
    pub sink: Option<Sink>,
}

/// A message that has arrived, or has been announced, and that no receive has matched yet.
pub(super) struct Unexpected {
    pub order: u64,
    pub envelope: Envelope,
    pub len: usize,
    pub body: Body,
}

pub(super) enum Body {
    /// The bytes came with the message. If there was no memory for them, only the last is left.
    Whole(Bytes),
    /// The bytes wait at the sender, and are pulled with this ticket.
    Announced(u64),
}

impl Filter {
    pub(super) fn matches(&self, from: usize, envelope: &Envelope) -> bool {
        self.source.is_none_or(|source| source == from) && self.tag.is_none_or(|tag| tag == envelope.tag)
    }

    pub(super) fn status(&self, from: usize, message: &Unexpected) -> Status {
        let rank = self.members.in_group.get(&from);
        let Envelope { tag, element, .. } = &message.envelope;
        Status {
            rank: rank.copied().unwrap_or_default(),
            tag: *tag,
            count: message.len / element.size().max(1),
        }
    }
}

impl Receive {
    pub(super) fn check(&self, Status { rank, tag, count }: Status, sent: &ElementType) -> Result<()> {
        let mismatch =
            |problem| Error::Mismatch(format!("in the message from rank {rank} with tag {tag}, {problem}"));
        if let Some(wanted) = &self.element {
            sent.check_same(wanted).map_err(|error| mismatch(error.to_string()))?;
        }
        if count > self.at_most {
            let room = self.at_most;
            return Err(mismatch(format!(
                "there are {count} elements, but the receive has room for {room}; give it more, or probe first"
            )));
        }
        Ok(())
    }
}
