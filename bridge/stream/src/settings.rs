//! The settings that the state machines go by. The manual's page on settings says what each means.

use std::ops::Range;
use std::time::Duration;

use slabwire_data::Error;
use slabwire_data::compression::Compression;
use slabwire_job::MemoryCap;

use crate::spool::record::Marks;

/// How long a short run waits for the directory, and for ranks that have not started, when it has no reader.
pub(crate) const START_GRACE: Duration = Duration::from_secs(5);

/// The leader ends the run when `linger` is up. A rank waits this much longer for that news before it ends by itself.
pub(crate) const LEADER_MARGIN: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Default)]
pub struct WriterSettings {
    pub memory: MemoryCap,
    pub chunk_size: Option<usize>,
    /// It is false for `retain = "subscribed"`.
    pub retains_all: bool,
    /// The `keep_for` readers that take whole steps from this stream.
    pub keep_for: Vec<String>,
    /// The `keep_for` readers that have narrowed streams of their own.
    pub narrowed: Vec<String>,
    pub has_spool: bool,
    pub spool_limit: u64,
    pub linger: Duration,
    pub resumed: Option<Resumed>,
}

/// The run that `slabwire replay` carries on.
#[derive(Debug, Clone, PartialEq)]
pub struct Resumed {
    pub run: u64,
    pub marks: Marks,
    /// The numbers of the steps that it serves from the spool.
    pub steps: Range<u64>,
    /// One above the last step's index.
    pub next_index: u64,
    /// The error that readers get after the last step, if the run did not close.
    pub ending: Option<Error>,
}

#[derive(Debug, Clone, Default)]
pub struct ReaderSettings {
    pub memory: MemoryCap,
    pub compression: Compression,
    /// It is true for `ack = "manual"`.
    pub acks_by_hand: bool,
    pub linger: Duration,
    /// The reader gives up a silent run as soon as another has taken its name.
    pub ends_when_replaced: bool,
}

#[cfg(test)]
impl WriterSettings {
    pub fn for_tests() -> Self {
        let linger = Duration::from_secs(60);
        Self { retains_all: true, spool_limit: u64::MAX, linger, ..Self::default() }
    }
}
