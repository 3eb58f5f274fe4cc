//! What the store and the spool's thread say to each other.

use std::sync::Arc;

use slabwire_data::pool::Buffer;
use slabwire_data::{Error, Result};

use super::accounting::EmptyBlock;
use crate::spool::record::{Head, Location, Marks};

/// What the store wants done.
pub enum Task {
    /// Write the next static block.
    Static(Arc<Buffer>),
    /// Note how far the readers have come, and remove the steps that all have released.
    Marks(Marks),
    /// Write a step with these blocks.
    Write(Head, Vec<Arc<Buffer>>),
    /// Read the step of this number back into these blocks.
    Load(u64, Location, Vec<EmptyBlock>),
    /// Make the spool durable. The first number is how many steps the rank has ended, or `None` if its run broke off.
    /// The second is how many of them are kept.
    Seal(Option<u64>, u64),
    /// Remove the files, since every reader has had every step.
    Remove,
    Stop,
}

/// What came of a task.
pub enum Done {
    Written(u64, Location),
    /// The step was not written, since the spool is at `spool_limit`.
    NoRoom,
    Loaded(u64, Vec<EmptyBlock>, Result<()>),
    Failed(Error),
    /// The spool is finished, and keeps this many steps.
    Sealed(u64),
}
