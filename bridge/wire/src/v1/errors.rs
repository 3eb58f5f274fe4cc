//! The errors that one job passes to another.

use std::time::Duration;

use crate::frozen_enum;

frozen_enum!(Error for slabwire_data::Error {
    Config(text: String),
    Invalid(text: String),
    Usage(text: String),
    UnknownVariable { name: String, step: u64, remedy: String },
    Timeout { waiting_for: String, after: Duration },
    TooLarge { what: String, needed: usize, limit: usize },
    Full { readers: Vec<String> },
    StepGone { step: u64 },
    StepVoid { step: u64, reason: String },
    Overrun { job: String, step: u64 },
    PeerLost { job: String, rank: usize, step: u64, cause: String },
    Undelivered { readers: Vec<String>, steps: u64 },
    Duplicate(text: String),
    Refused(text: String),
    Network(text: String),
    Interrupted,
    Internal(text: String),
    Spool(text: String),
    Mismatch(text: String),
    RankLost { job: String, rank: usize, cause: String },
});
