//! What writers and readers say.

use std::time::Duration;

use slabwire_data::{compression, steering, subscription};

use super::errors::Error;
use crate::frozen::{Converted, Frozen, too_new};
use crate::{frozen_enum, frozen_struct, message};

frozen_struct!(Demand for message::Demand { credit: u64, arrived: u64, released: u64, acked: Option<u64> });

frozen_struct!(Offer for message::Offer {
    step: u64,
    index: u64,
    time: Option<f64>,
    age: Duration,
    passed: u64,
    void: Option<String>,
});

frozen_struct!(Fetch for message::Fetch {
    ticket: u64,
    step: Option<u64>,
    plan: u64,
    cuts: Vec<Cut>,
    forget: Vec<u64>,
    urgent: bool,
    codec: Option<Codec>,
} without sides);

frozen_struct!(Cut for slabwire_slab::Cut { slot: usize, table: Vec<CutEntry>, whole: CutPiece });

frozen_enum!(CutEntry for slabwire_slab::CutEntry {
    Repeat { count: usize, stride: usize, inner: CutPiece },
    Sequence(pieces: Vec<CutPiece>),
});

frozen_enum!(CutPiece for slabwire_slab::CutPiece {
    Run { offset: usize, bytes: usize },
    Entry { offset: usize, number: usize },
});

frozen_struct!(Shuffling for compression::Shuffling { width: usize, tolerance: Option<f64> });

/// This version has only one codec, and so no number for it.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Codec(Shuffling);

impl Frozen for Codec {
    type Live = compression::Codec;

    fn freeze(live: &Self::Live) -> Converted<Self> {
        let compression::Codec::Shuffling(own) = live else { return Err(too_new("Codec")) };
        Shuffling::freeze(own).map(Self)
    }

    fn thaw(self) -> Converted<Self::Live> {
        self.0.thaw().map(compression::Codec::Shuffling)
    }
}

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
