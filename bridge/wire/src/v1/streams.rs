//! What writers and readers say.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use slabwire_data::{compression, steering, subscription};

use super::arrays::Layout;
use super::errors::Error;
use crate::frozen::InArc;
use crate::{frozen_enum, frozen_struct, message};

frozen_struct!(Report for message::Report {
    epoch: u64,
    ended: u64,
    next_index: u64,
    held: Vec<Range<u64>>,
    spans: Vec<Span>,
    stamps: Vec<(u64, Stamp)>,
    closed: bool,
    needs_subscriptions: bool,
});

frozen_struct!(Span for message::Span { steps: Range<u64>, first_index: u64, content: Content });

frozen_enum!(Content for message::Content { Aborted, Unchanged, Changed(layout: InArc<Layout>) });

frozen_struct!(Stamp for message::Stamp { index: u64, time: Option<f64>, ended_at: Duration });

frozen_struct!(Keep for message::Keep {
    epoch: u64,
    floor: u64,
    queued_from: Option<u64>,
    kept_from: Option<u64>,
    pins: BTreeMap<u64, Pin>,
    until: Option<u64>,
    run: u64,
    kept: BTreeMap<String, u64>,
});

frozen_enum!(Pin for message::Pin { Delivered, Queued, Sending });

frozen_struct!(Demand for message::Demand { credit: u64, arrived: u64, released: u64, acked: Option<u64> });

frozen_struct!(Offer for message::Offer {
    step: u64,
    index: u64,
    time: Option<f64>,
    age: Duration,
    passed: u64,
    void: Option<String>,
});

frozen_struct!(Progress for message::Progress {
    started: bool,
    wants: Option<u64>,
    arrived: u64,
    released: u64,
    acked: Option<u64>,
    gone: Vec<u64>,
    fault: Option<Error>,
    left: bool,
    bytes: u64,
} without first_missed);

frozen_struct!(Fetch for message::Fetch {
    ticket: u64,
    step: Option<u64>,
    plan: u64,
    cuts: Vec<Cut>,
    forget: Vec<u64>,
    urgent: bool,
    codec: Option<Codec>,
});

frozen_struct!(Cut for slabwire_slab::Cut { slot: usize, table: Vec<CutEntry>, whole: CutPiece });

frozen_enum!(CutEntry for slabwire_slab::CutEntry {
    Repeat { count: usize, stride: usize, inner: CutPiece },
    Sequence(pieces: Vec<CutPiece>),
});

frozen_enum!(CutPiece for slabwire_slab::CutPiece {
    Run { offset: usize, bytes: usize },
    Entry { offset: usize, number: usize },
});

frozen_struct!(Codec for compression::Codec { width: usize, tolerance: Option<f64> });

frozen_enum!(Axis for slabwire_slab::Axis {
    Index(index: i64),
    Slice { start: Option<i64>, stop: Option<i64>, step: i64 },
    Slab { start: usize, stride: usize, count: usize, block: usize },
    Share,
    Ellipsis,
    New,
});

frozen_struct!(Subscription for subscription::Subscription { id: u64, variable: String, axes: Vec<Axis>, place: (usize, usize) });

frozen_struct!(Wanted for subscription::Wanted { edition: u64, subscriptions: Vec<Subscription> });

frozen_enum!(SteerCommand for steering::SteerCommand { Set(name: String, value: f64), Pause, Resume, Step });

frozen_struct!(DepartureNote for message::DepartureNote { endings: Vec<(u64, Result<(), Error>)> });
