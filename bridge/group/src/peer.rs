//! One rank's dealings with another: what waits to be sent, and how much of the other's room it has used.

use std::collections::{BTreeMap, VecDeque};

use slabwire_job::Outbox;
use slabwire_peer::{DatagramKey, LinkId};
use slabwire_wire::message::Message;
use slabwire_wire::post::{Batch, Post};

use crate::blame::Blame;

/// A batch takes no more posts beyond this many bytes.
const BATCH: usize = 256 << 10;

/// Keeps a frozen peer's backlog well below what a link will hold.
const MAX_UNCONFIRMED: u64 = 1024;

/// The most batches that may have gone only as datagrams. Beyond that the link, which joins many posts, is quicker.
const MAX_UNREPEATED: usize = 32;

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
    pub shortcut: Shortcut,
}

/// How things stand with the shortcuts to a peer and from it.
#[derive(Debug, Default)]
pub(crate) struct Shortcut {
    /// The port and the key that the peer has offered.
    pub offer: Option<(u16, DatagramKey)>,
    /// The peer has said that datagrams reach it.
    pub works: bool,
    /// Whether the peer has been offered this rank's port, and whether a datagram has come from it.
    pub is_offered: bool,
    pub is_heard: bool,
    /// The last batches that were sent, as far as they have gone only as datagrams and are not confirmed.
    unrepeated: VecDeque<Batch>,
    /// How many batches had been sent at the last two looks for ones to repeat.
    marks: [u64; 2],
    /// The batches that have come ahead of their turn, by their numbers.
    early: BTreeMap<u64, Batch>,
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
            let unrepeated = &mut self.shortcut.unrepeated;
            unrepeated.drain(..unrepeated.len().saturating_sub((self.sent - self.confirmed) as usize));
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
        if posts.is_empty() && !self.is_owed(share) {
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

    /// Whether it is owed a batch, even one without posts.
    pub fn is_owed(&self, share: usize) -> bool {
        self.must_answer || self.freed > share / 4 || self.received - self.answered >= MAX_UNCONFIRMED / 4
    }

    /// Whether the number of batches sent has just doubled. Trying a shortcut at these times costs little if it never works.
    pub fn is_trial_due(&self) -> bool {
        self.sent.is_power_of_two()
    }

    /// Returns the waiting posts as a batch with its number, if one more may go as a datagram.
    pub fn draft_numbered(&self, from: usize) -> Option<(u64, Batch)> {
        let has_room =
            self.shortcut.unrepeated.len() < MAX_UNREPEATED && self.sent - self.confirmed < MAX_UNCONFIRMED;
        let batch = || Batch {
            from,
            confirmed: self.received,
            freed: 0,
            posts: self.posts.iter().cloned().collect(),
        };
        has_room.then(|| (self.sent + 1, batch()))
    }

    /// Takes note that the batch from [`draft_numbered`](Self::draft_numbered) has gone as a datagram.
    pub fn on_numbered_sent(&mut self, batch: Batch) {
        self.posts.clear();
        self.sent += 1;
        self.last_whole = self.sent;
        self.answered = self.received;
        self.shortcut.unrepeated.push_back(batch);
    }

    /// Begins a look for batches to repeat. Returns whether any has been sent since the last look.
    pub fn mark_numbered(&mut self) -> bool {
        let [_, last] = self.shortcut.marks;
        self.shortcut.marks = [last, self.sent];
        self.sent > last
    }

    /// Whether a batch that had gone as a datagram before the last look is still not confirmed.
    pub fn has_overdue_numbered(&self) -> bool {
        self.first_unrepeated() <= self.shortcut.marks[0]
    }

    /// Sends on the link what has gone only as datagrams. That must come before any other posts, which bear no number.
    pub fn repeat_numbered(&mut self, out: &mut Outbox) {
        for (number, batch) in (self.first_unrepeated()..).zip(self.shortcut.unrepeated.drain(..)) {
            self.link.iter().for_each(|link| out.send(*link, Message::NumberedPosts(number, batch.clone())));
        }
    }

    /// Keeps a numbered batch until its turn. One that is far ahead is dropped, since it will be repeated.
    pub fn keep_numbered(&mut self, number: u64, batch: Batch) {
        if (self.received + 1..=self.received + 2 * MAX_UNREPEATED as u64).contains(&number) {
            self.shortcut.early.insert(number, batch);
        }
    }

    pub fn next_numbered(&mut self) -> Option<Batch> {
        self.shortcut.early.remove(&(self.received + 1))
    }

    /// Drops what waits for a peer that has gone. Returns the bytes of the chunks that were on their way to it.
    pub fn give_up(&mut self) -> usize {
        self.posts = VecDeque::new();
        self.pulled = VecDeque::new();
        self.shortcut = Shortcut::default();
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

    fn first_unrepeated(&self) -> u64 {
        self.sent + 1 - self.shortcut.unrepeated.len() as u64
    }
}

fn is_whole_message(post: &Post) -> bool {
    matches!(post, Post::Whole(..)) && !Blame::is_in(post)
}
