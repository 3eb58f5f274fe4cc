//! Version 2 of the wire, which adds outlines, lookups, questions, a second codec and shortcuts to version 1. Nothing in this file may change its bytes.
//!
//! The meaning of each field is told at its live type.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use slabwire_data::mesh::{self, answer};
use slabwire_data::{compression, manifest, outline, question, reduction};

use crate::frozen::InArc;
use crate::v1::{
    Attributes, Batch, Contact, Controls, Cut, ElementType, Error, Placement, ReaderStatus, Region,
    Shuffling, VariableStatus,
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
    Ask(ask: Box<Ask>),
    Answer(ticket: u64, len: Result<usize, Error>),
    Fetch(fetches: Vec<Fetch>),
});

frozen_struct!(Fetch for message::Fetch {
    ticket: u64,
    step: Option<u64>,
    plan: u64,
    cuts: Vec<Cut>,
    forget: Vec<u64>,
    urgent: bool,
    codec: Option<Codec>,
    sides: Vec<[usize; 3]>,
});

frozen_enum!(Codec for compression::Codec { Shuffling(codec: Shuffling), Predicting(codec: Predicting) });

frozen_struct!(Predicting for compression::Predicting {
    width: usize,
    is_float: bool,
    is_complex: bool,
    bound: Option<Bound>,
    marks: [Option<f64>; 3],
    max_raw: usize,
});

frozen_enum!(Bound for compression::Bound { Absolute(bound: f64), Relative(part: f64) });

frozen_struct!(Ask for message::Ask { ticket: u64, step: u64, urgent: bool, limit: usize, question: Question });

frozen_enum!(Question for question::Question { Mesh(question: MeshQuestion), Reduction(question: ReductionQuestion) });

frozen_struct!(ReductionQuestion for question::ReductionQuestion {
    computation: InArc<Computation>,
    digest: [u64; 2],
    shares: Vec<(Share, Contact)>,
    is_final: bool,
});

frozen_struct!(Share for reduction::Share { rank: usize, cuts: Vec<(Cut, Cut)> });

frozen_struct!(Computation for reduction::Computation { source: Source, shape: Vec<usize>, operation: Operation });

frozen_struct!(Source for reduction::Source {
    variable: String,
    is_static: bool,
    element: ElementType,
    width: usize,
    is_magnitude: bool,
    marks: Vec<f64>,
    weights: Option<(String, Vec<f64>)>,
    ghosts: Option<String>,
});

frozen_enum!(Operation for reduction::Operation {
    Stats,
    Histogram { bins: usize, range: Option<(f64, f64)>, is_log: bool },
    WholeHistogram { bins: usize, range: (f64, f64) },
    Fold { fold: Fold, factors: Vec<usize> },
    Between { low: f64, high: f64 },
});

frozen_enum!(Fold for reduction::Fold { Mean, Sum, Min, Max, Count });

frozen_struct!(MeshQuestion for answer::MeshQuestion {
    mesh: String,
    portion: Portion,
    fields: Vec<(String, Association)>,
    sent_fields: usize,
    is_moved: bool,
    is_particles: bool,
    has_geometry: bool,
});

frozen_struct!(Portion for mesh::Portion {
    within: Option<([f64; 3], [f64; 3])>,
    plane: Option<([f64; 3], [f64; 3])>,
    conditions: Vec<(String, RangeInclusive<f64>)>,
    is_surface: bool,
    gap: usize,
    fraction: Option<[usize; 3]>,
    has_bounds: bool,
});

frozen_enum!(Association for mesh::Association { Points, Cells });

frozen_enum!(Kind for manifest::Kind { Put, Append, Static, StaticRows });

frozen_struct!(OwnArrangement for manifest::Arrangement {
    kind: Kind,
    element: ElementType,
    shape: Vec<usize>,
    tile: Option<Vec<usize>>,
    blocks: Vec<Placement>,
} without branches);

// A spool holds this. It has the bytes of version 1's layout, with one more kind.
frozen_struct!(Layout for manifest::Layout {
    arrays: BTreeMap<String, OwnArrangement>,
    statics: InArc<BTreeMap<String, OwnArrangement>>,
    attributes: InArc<BTreeMap<String, Attributes>>,
    fault: Option<String>,
    edition: Option<u64>,
    declined: BTreeSet<String>,
    controls: InArc<Controls>,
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
