//! One rank's dealings with another: what waits to be sent, and how much of the other's room it has used.

use std::collections::VecDeque;

use slabwire_peer::LinkId;
use slabwire_wire::post::{Batch, Post};

use crate::blame::Blame;

/// A batch takes no more posts beyond this many bytes.
const BATCH: usize = 256 << 10;

/// Keeps a frozen peer's backlog well below what a link will hold.
const MAX_UNCONFIRMED: u64 = 1024;

#[derive(Debug, Default)]
pub(crate) struct Peer {
    /// Both may have dialled. Each sends on one link only, which keeps its posts in order.
    pub link: Option<LinkId>,
    pub posts: VecDeque<Post>,
    /// The bytes that this rank's whole messages take of the peer's room.
    pub used_there: usize,
    /// The bytes that the peer's whole messages take of this rank's room.
    pub used_here: usize,
    /// The bytes that have been freed here since the peer was last told.
    pub freed: usize,
    /// The number of messages that this rank has announced to the peer, and has not yet sent.
    pub announced: usize,
    /// The number of messages that the peer has announced, and that no receive has matched.
    pub announced_by_peer: usize,
    /// The sends whose bytes the peer has asked for, in order.
    pub pulled: VecDeque<PulledSend>,
    /// The number of chunks that are on their way to the peer.
    pub chunks: usize,
    pub chunk_bytes: usize,
    pub is_bye_queued: bool,
    /// The peer is being told which death has made this rank end.
    pub is_blame_queued: bool,
    /// These count the batches with posts: sent, confirmed by the peer, received, and confirmed to the peer.
    sent: u64,
    confirmed: u64,
    received: u64,
    answered: u64,
    must_answer: bool,
    /// It has said goodbye, and waits for each batch to be confirmed.
    is_leaving: bool,
    /// The last batch that held a whole message.
    last_whole: u64,
}

/// A send that is going out in chunks.
#[derive(Debug)]
pub(crate) struct PulledSend {
    pub ticket: u64,
    /// The ticket of the receive, which each chunk carries.
    pub into: u64,
    /// The bytes that have been sent so far.
    pub sent: usize,
}

impl Peer {
    /// Takes note of a batch's counts. Returns false if they cannot be true.
    pub fn on_batch(&mut self, batch: &Batch) -> bool {
        let is_sound = batch.confirmed <= self.sent && batch.freed <= self.used_there;
        if is_sound {
            self.confirmed = self.confirmed.max(batch.confirmed);
            self.used_there -= batch.freed;
            self.received += u64::from(!batch.posts.is_empty());
            self.is_leaving |= batch.posts.contains(&Post::Bye);
            self.must_answer |= self.is_leaving && !batch.posts.is_empty();
        }
        is_sound
    }

    /// Returns the next batch, if there are posts or a confirmation is due. `share` is the room that each has at the
    /// other.
    pub fn next_batch(&mut self, from: usize, share: usize) -> Option<Batch> {
        let mut posts = Vec::new();
        let mut bytes = 0;
        while self.sent - self.confirmed < MAX_UNCONFIRMED
            && bytes < BATCH
            && let Some(post) = self.posts.pop_front()
        {
            bytes += match &post {
                Post::Whole(envelope, data) => envelope.cost(data.len()),
                Post::Announce { envelope, .. } => envelope.cost(0),
                _ => 32,
            };
            posts.push(post);
        }
        let is_owed = self.must_answer
            || self.freed > share / 4
            || self.received - self.answered >= MAX_UNCONFIRMED / 4;
        if posts.is_empty() && !is_owed {
            return None;
        }
        self.sent += u64::from(!posts.is_empty());
        if posts.iter().any(is_whole_message) {
            self.last_whole = self.sent;
        }
        self.answered = self.received;
        self.must_answer = false;
        Some(Batch { from, confirmed: self.received, freed: std::mem::take(&mut self.freed), posts })
    }

    /// Drops what waits for a peer that has gone. Returns the bytes of the chunks that were on their way to it.
    pub fn give_up(&mut self) -> usize {
        self.posts = VecDeque::new();
        self.pulled = VecDeque::new();
        self.chunks = 0;
        std::mem::take(&mut self.chunk_bytes)
    }

    /// Whether a send that has ended here may not have arrived.
    pub fn has_unconfirmed_messages(&self) -> bool {
        self.confirmed < self.last_whole || self.chunks > 0 || self.posts.iter().any(is_whole_message)
    }

    /// Whether any post has come from it.
    pub fn has_posted(&self) -> bool {
        self.received > 0
    }

    /// Whether it has all that was sent to it.
    pub fn is_settled(&self) -> bool {
        self.posts.is_empty() && self.confirmed == self.sent && self.announced == 0 && self.chunks == 0
    }
}

fn is_whole_message(post: &Post) -> bool {
    matches!(post, Post::Whole(..)) && !Blame::is_in(post)
}
