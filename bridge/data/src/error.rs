//! The error type of all Slabwire calls.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use slabwire_peer::LinkError;

use crate::name_readers;

/// The result of a Slabwire call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The text names the value at fault and the remedy.
#[derive(Debug, Clone, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// The coupling file or a setting is missing or wrong.
    #[error("{0}")]
    Config(String),

    /// An argument is wrong. The call had no effect.
    #[error("{0}")]
    Invalid(String),

    /// A call was made out of order, or in a forked child.
    #[error("{0}")]
    Usage(String),

    /// The step has no such variable, or the reader had not subscribed to it.
    #[error("step {step} has no {name:?}; {remedy}")]
    UnknownVariable { name: String, step: u64, remedy: String },

    /// Nothing was consumed, and the call can be made again.
    #[error("waited {after:.1?} for {waiting_for}")]
    Timeout { waiting_for: String, after: Duration },

    /// It could not fit even if nothing else were held.
    #[error("{what} needs {}, but `memory` leaves {} for steps; raise `memory`", size(*needed), size(*limit))]
    TooLarge { what: String, needed: usize, limit: usize },

    /// `when_full = "error"`, and the memory is full of steps that are kept for `readers`.
    #[error(
        "`memory` is full of steps kept for {}; start those readers, or raise `memory`, or set `spool` and `spool_limit`",
        name_readers(readers)
    )]
    Full { readers: Vec<String> },

    /// `get` came too late.
    #[error(
        "the writer no longer holds step {step}; subscribe to what you need, or raise the writer's `memory`"
    )]
    StepGone { step: u64 },

    /// The writer's ranks disagreed about this step. The reader can go on to the next.
    #[error("step {step} is void: {reason}")]
    StepVoid { step: u64, reason: String },

    /// A reader with the policy `all` has missed a step, and gets no more.
    #[error(
        "job {job:?} has given up steps that this reader had not taken, from step {step}, since the reader was too far behind; \
        name the reader in `keep_for`, raise the writer's `memory` and `linger`, or use the policy \"latest\""
    )]
    Overrun { job: String, step: u64 },

    /// A rank died, aborted or fell silent, which ends its job's run.
    #[error("lost rank {rank} of job {job:?} at step {step}: {cause}")]
    PeerLost { job: String, rank: usize, step: u64, cause: String },

    /// The writer closed before these readers had released its last steps.
    #[error(
        "the last {steps} steps were not delivered to {} within `linger`; raise `linger`, or start the readers earlier",
        name_readers(readers)
    )]
    Undelivered { readers: Vec<String>, steps: u64 },

    /// Another live job has this one's name.
    #[error("{0}")]
    Duplicate(String),

    /// The other side has another secret, or no protocol version in common with this one.
    #[error("{0}")]
    Refused(String),

    /// A socket could not be opened, or a peer could not be reached.
    #[error("{0}")]
    Network(String),

    /// The flag of `Options::stopped_by`, or a binding's check for Ctrl-C, ended a wait.
    #[error("the call was stopped, by another thread or by a signal")]
    Interrupted,

    /// A fault in Slabwire itself.
    #[error("{0}; this is a bug in Slabwire, please report it")]
    Internal(String),

    /// The spool is full, damaged or cannot be written.
    #[error("{0}")]
    Spool(String),

    /// What was sent does not fit what was asked for: it is too long, or has another type or other fields.
    #[error("{0}")]
    Mismatch(String),

    /// A rank that a message or a collective needs has died or closed. `rank` counts within its job.
    #[error("lost rank {rank} of job {job:?}: {cause}")]
    RankLost { job: String, rank: usize, cause: String },
}

impl From<LinkError> for Error {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Taken(_) => Self::Duplicate(error.to_string()),
            _ if error.is_refusal() => Self::Refused(error.to_string()),
            _ => Self::Network(error.to_string()),
        }
    }
}

impl From<crate::SelectionError> for Error {
    fn from(error: crate::SelectionError) -> Self {
        Self::Invalid(error.to_string())
    }
}

fn size(bytes: usize) -> ByteSize {
    ByteSize(bytes as u64)
}
