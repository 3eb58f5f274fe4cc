//! Version 2 of the wire, which adds outlines, lookups and shortcuts to version 1. Nothing in this file may change its bytes.
//!
//! The meaning of each field is told at its live type.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use slabwire_data::{manifest, outline};

use crate::frozen::InArc;
use crate::v1::{
    Attributes, Batch, Contact, Controls, ElementType, Kind, Placement, ReaderStatus, Region, VariableStatus,
};
use crate::{frozen_enum, frozen_struct, message, status};

frozen_enum!(Message for message::Message {
    Start { run: u64, ranks: usize },
    Contacts(contacts: InArc<Contacts>),
    Outline(change: InArc<OutlineChange>),
    Lookup(lookup: Lookup),
    Found(found: Found),
    Damaged(ticket: u64, reason: String),
    Status(status: Box<JobStatus>),
    Shortcut(port: u16, key: [u8; 16]),
    ShortcutWorks,
    NumberedPosts(number: u64, batch: Batch),
});

frozen_struct!(JobStatus for status::JobStatus {
    job: String,
    source: Option<String>,
    ranks: usize,
    state: String,
    steps: u64,
    newest: Option<u64>,
    bytes: u64,
    variables: Vec<VariableStatus>,
    readers: Vec<ReaderStatus>,
    route: Option<RouteStatus>,
});

frozen_struct!(RouteStatus for status::RouteStatus {
    transport: String,
    address: String,
    hubs: u8,
    round_trip_ms: f64,
    bulk: String,
    why: String,
});

pub type Contacts = Vec<(usize, Contact)>;

frozen_struct!(Branch for manifest::Branch { ranks: Range<usize>, bounds: Region, first_row: usize, version: u64 });

frozen_struct!(Arrangement for manifest::Arrangement {
    kind: Kind,
    element: ElementType,
    shape: Vec<usize>,
    tile: Option<Vec<usize>>,
    blocks: Vec<Placement>,
    branches: Vec<Branch>,
});

frozen_struct!(OutlinedArray for outline::OutlinedArray { first_rank: usize, array: Arrangement });

frozen_enum!(Detail for outline::Detail { Short, TooManyBlocks, Flat });

frozen_struct!(OutlineChange for outline::OutlineChange {
    arrays: BTreeMap<String, Option<InArc<OutlinedArray>>>,
    attributes: BTreeMap<String, Option<Attributes>>,
    declined: BTreeSet<String>,
    edition: Option<u64>,
    controls: InArc<Controls>,
    detail: Detail,
});

frozen_struct!(Lookup for message::Lookup {
    ticket: u64,
    step: Option<u64>,
    variable: String,
    ranks: Range<usize>,
    within: Region,
});

frozen_struct!(Found for message::Found {
    ticket: u64,
    blocks: Vec<Placement>,
    branches: Vec<Branch>,
    contacts: Contacts,
    has_more: bool,
});

#[cfg(test)]
mod golden;
