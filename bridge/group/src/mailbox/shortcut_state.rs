//! What a mailbox knows of its shortcuts as a whole. What concerns one peer is kept with that peer.

use std::collections::BTreeSet;
use std::sync::Arc;

use slabwire_job::Time;
use slabwire_peer::{Datagrams, LinkId};
use slabwire_wire::message::Message;

#[derive(Default)]
pub(super) struct Shortcuts {
    pub socket: Option<Arc<dyn Datagrams>>,
    /// The peers that have lately been sent datagrams.
    pub in_use: BTreeSet<usize>,
    /// When the background thread will next look for batches to repeat.
    pub next_look: Option<Time>,
    /// What the background thread has yet to tell peers about their shortcuts to this rank.
    pub unsent: Vec<(LinkId, Message)>,
}

impl Shortcuts {
    /// Whether the background thread has something to send, or has to start looking for batches to repeat.
    pub fn need_background(&self) -> bool {
        !self.unsent.is_empty() || (self.next_look.is_none() && !self.in_use.is_empty())
    }
}
