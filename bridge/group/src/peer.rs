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
    /// Of this rank's room there.
    pub spent: usize,
    /// Of its room here, and what it has not been told of.
    pub held: usize,
    pub freed: usize,
    /// The messages that wait for their receives, here and there.
    pub announced: usize,
    pub announced_by_peer: usize,
    /// The sends that it has asked for, in order, each with the ticket for its chunks and the bytes sent so far.
    pub pulled: VecDeque<(u64, u64, usize)>,
    pub chunks: usize,
    pub chunk_bytes: usize,
    pub is_bye_queued: bool,
    /// It has been told whose death this rank ends for.
    pub has_blame: bool,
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

impl Peer {
    /// Takes note of a batch's counts. Returns false if they cannot be true.
    pub fn on_batch(&mut self, batch: &Batch) -> bool {
        let is_sound = batch.confirmed <= self.sent && batch.freed <= self.spent;
        if is_sound {
            self.confirmed = self.confirmed.max(batch.confirmed);
            self.spent -= batch.freed;
            self.received += u64::from(!batch.posts.is_empty());
            self.is_leaving |= batch.posts.contains(&Post::Bye);
            self.must_answer |= self.is_leaving && !batch.posts.is_empty();
        }
        is_sound
    }

    /// `share` is the room that each has at the other.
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

    /// For a peer that has gone. Returns the bytes of the chunks that were on their way to it.
    pub fn give_up(&mut self) -> usize {
        (self.posts, self.pulled, self.chunks) = Default::default();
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
