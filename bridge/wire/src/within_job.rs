//! The bytes of the messages that pass only between the ranks of one job. Those are always of one release, so unlike
//! the versions of the wire, this file may change freely.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::frozen::InArc;
use crate::v1::Error;
use crate::v2::{Contacts, OutlineChange};
use crate::{frozen_enum, frozen_struct, message, report};

frozen_enum!(Message for message::Message {
    Absent(ranks: Option<RankCount>),
    Orphaned { rank: usize, cause: String },
    Report(report: Box<Report>),
    Keep(keep: InArc<Keep>),
    Lost { error: Error, ended: u64 },
    Progress(progress: Box<Progress>),
    Void(offer: u64, reason: String),
});

frozen_struct!(RankCount for report::RankCount { first: usize, count: usize });

frozen_struct!(Report for report::Report {
    epoch: u64,
    applied_epoch: u64,
    holdings: Holdings,
    spans: Vec<Span>,
    contacts: Contacts,
    needs_subscriptions: bool,
});

frozen_struct!(Holdings for report::Holdings {
    ended: u64,
    next_index: u64,
    intact: Vec<Range<u64>>,
    furthest: (usize, u64),
    first_closed: Option<(usize, u64)>,
    first_unclosed: Option<(usize, u64)>,
});

frozen_struct!(Span for report::Span { steps: Range<u64>, first_index: u64, content: Content, stamps: Vec<Stamp> });

frozen_enum!(Content for report::Content { Aborted, Void(reason: String), Unchanged, Changed(change: Box<OutlineChange>) });

frozen_struct!(Stamp for report::Stamp { index: u64, time: Option<f64>, ended_at: Duration });

frozen_struct!(Keep for report::Keep {
    epoch: u64,
    floor: u64,
    queued_from: Option<u64>,
    kept_from: Option<u64>,
    pins: BTreeMap<u64, Pin>,
    until: Option<u64>,
    run: u64,
    kept: BTreeMap<String, u64>,
    described: Vec<Range<u64>>,
    is_flat: bool,
});

frozen_enum!(Pin for report::Pin { Delivered, Queued, Sending });

frozen_struct!(Progress for report::Progress {
    present: Option<Presence>,
    released_by_all: u64,
    acked: Option<u64>,
    first_missed: Option<u64>,
    gone: Vec<u64>,
    damaged: Vec<(u64, String)>,
    fault: Option<Error>,
    bytes: u64,
});

frozen_struct!(Presence for report::Presence {
    idle: Option<RankCount>,
    has_started: bool,
    wants: Option<u64>,
    arrived: u64,
    released: u64,
    acks_by_hand: bool,
});
