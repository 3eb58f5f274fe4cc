//! What jobs that exchange messages say to each other.
//!
//! Here a rank is a place in the *world*: all jobs' ranks, job after job.

use std::ops::Range;

use bytes::Bytes;
use slabwire_data::{ElementType, Error};
use slabwire_peer::Contact;

/// One job.
#[derive(Debug, Clone, PartialEq)]
pub struct GroupJob {
    pub job: String,
    /// The bytes that each of its ranks has for messages that come before their receives.
    pub room: usize,
    pub contacts: Vec<Contact>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct World {
    pub parties: Vec<GroupJob>,
}

/// What every rank needs to know. Leaders pass it on.
#[derive(Debug, Clone, PartialEq)]
pub enum Notice {
    /// These ranks have closed, and all that they sent has arrived.
    Left(Range<usize>),
    Lost(Range<usize>, String),
    /// A group's collectives fail, from the one with this number on. The largest number marks a blame instead.
    Broken {
        group: u64,
        from: u64,
        error: Error,
    },
}

/// All that one rank has for another at one moment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Batch {
    pub from: usize,
    /// How many batches with posts the sender has had from the receiver.
    pub confirmed: u64,
    /// The room that the receiver's messages no longer take at the sender, since its last batch.
    pub freed: usize,
    pub posts: Vec<Post>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Post {
    /// A message for which the receiver has room.
    Whole(Envelope, Bytes),
    /// A message of `len` bytes that waits at the sender.
    Announce { envelope: Envelope, len: usize, ticket: u64 },
    /// Asks for that message, in chunks that bear the receiver's ticket `into`.
    Pull { ticket: u64, into: u64 },
    /// It was received, but its bytes are not needed.
    Skip(u64),
    /// It will never be received, since the receiver is closing.
    Refuse(u64),
    /// The last post, which is confirmed at once.
    Bye,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Envelope {
    pub context: Context,
    pub tag: u64,
    pub element: ElementType,
}

/// A group's id, and one of its channels. Messages match only within one context.
pub type Context = (u64, Channel);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Channel {
    Tagged,
    Collective,
    Linked,
}

impl World {
    pub fn size(&self) -> usize {
        self.parties.iter().map(|party| party.contacts.len()).sum()
    }

    /// Returns the group ranks of the job at this place in the group.
    pub fn ranks(&self, job: usize) -> Range<usize> {
        let first = self.parties[..job].iter().map(|party| party.contacts.len()).sum();
        first..first + self.parties[job].contacts.len()
    }

    /// The place of a rank's job, and its rank in that.
    pub fn locate(&self, mut rank: usize) -> Option<(usize, usize)> {
        for (job, party) in self.parties.iter().enumerate() {
            match rank.checked_sub(party.contacts.len()) {
                Some(beyond) => rank = beyond,
                None => return Some((job, rank)),
            }
        }
        None
    }
}

impl Envelope {
    /// The room that a message of `len` bytes takes while it waits for its receive.
    pub fn cost(&self, len: usize) -> usize {
        let fields = if let ElementType::Record(record) = &self.element { record.fields() } else { &[] };
        len + 192 + fields.iter().map(|field| 96 + field.name.len() + 8 * field.shape.len()).sum::<usize>()
    }
}
