//! What jobs that exchange messages say.

use std::ops::Range;

use bytes::Bytes;

use super::arrays::ElementType;
use super::errors::Error;
use super::jobs::Contact;
use crate::{frozen_enum, frozen_struct, post};

frozen_struct!(GroupJob for post::GroupJob { job: String, room: usize, contacts: Vec<Contact> });

frozen_struct!(World for post::World { parties: Vec<GroupJob> });

frozen_enum!(Notice for post::Notice {
    Left(ranks: Range<usize>),
    Lost(ranks: Range<usize>, cause: String),
    Broken { group: u64, from: u64, error: Error },
});

frozen_struct!(Batch for post::Batch { from: usize, confirmed: u64, freed: usize, posts: Vec<Post> });

frozen_enum!(Post for post::Post {
    Whole(envelope: Envelope, bytes: Bytes),
    Announce { envelope: Envelope, len: usize, ticket: u64 },
    Pull { ticket: u64, into: u64 },
    Skip(ticket: u64),
    Refuse(ticket: u64),
    Bye,
});

frozen_struct!(Envelope for post::Envelope { context: (u64, Channel), tag: u64, element: ElementType });

frozen_enum!(Channel for post::Channel { Tagged, Collective, Linked });
