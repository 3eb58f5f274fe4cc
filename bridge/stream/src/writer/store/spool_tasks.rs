//! What the store and the spool's thread say to each other.

use std::sync::Arc;

use slabwire_data::pool::Buffer;
use slabwire_data::{Error, Result};

use super::accounting::EmptyBlock;
use crate::spool::record::{Head, Location, Marks};

/// What the store wants done.
pub enum Task {
    Static(Arc<Buffer>),
    Marks(Marks),
    Write(Head, Vec<Arc<Buffer>>),
    Load(u64, Location, Vec<EmptyBlock>),
    /// With the number of steps that the rank has ended, unless its run broke off before; and of those that are kept.
    Seal(Option<u64>, u64),
    /// Every reader has had every step.
    Remove,
    Stop,
}

/// What came of a task.
pub enum Done {
    Written(u64, Location),
    /// At `spool_limit`.
    NoRoom,
    Loaded(u64, Vec<EmptyBlock>, Result<()>),
    Failed(Error),
    Sealed(u64),
}
