//! What the store and the spool's thread say to each other.

use std::sync::Arc;

use slabwire_data::manifest::Layout;
use slabwire_data::pool::Buffer;
use slabwire_data::{Error, Result};
use slabwire_wire::report::Stamp;

use super::accounting::EmptyBlock;
use crate::spool::record::{BlockLocation, Marks};
use crate::spool::segment::SpooledStep;

/// A step that must be in memory, with some of its blocks.
#[derive(Debug, Clone, PartialEq)]
pub struct Need {
    pub step: u64,
    pub slots: Slots,
    /// Somebody waits for it now. Any other is read ahead, if there is time and room.
    pub is_urgent: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Slots {
    None,
    These(Arc<Vec<usize>>),
    All,
}

impl Need {
    pub(super) fn is_awaited_layout(&self) -> bool {
        self.is_urgent && self.slots == Slots::None
    }
}

/// A block that is being read back.
pub struct BlockToLoad {
    pub slot: usize,
    pub location: BlockLocation,
    pub buffer: EmptyBlock,
}

/// What the store wants done.
pub enum Task {
    /// Write the next static block.
    Static(Arc<Buffer>),
    /// Note how far the readers have come, and remove the steps that all have released.
    Marks(Marks),
    /// Write the step of this number. An aborted one has no layout.
    Write(u64, Stamp, Option<Arc<Layout>>, Vec<Arc<Buffer>>),
    /// Read back all of the step of this number but its blocks.
    ReadHead(u64),
    /// Read back these blocks of the step of this number.
    Load(u64, Vec<BlockToLoad>),
    /// Make the spool durable. The first number is how many steps the rank has ended, or `None` if its run broke off.
    /// The second is how many of them are kept.
    Seal(Option<u64>, u64),
    /// Remove the files, since every reader has had every step.
    Remove,
    Stop,
}

/// What came of a task.
pub enum Done {
    Written(u64, Vec<BlockLocation>),
    /// The step was not written, since the spool is at `spool_limit`.
    NoRoom,
    HeadRead(u64, Result<SpooledStep>),
    Loaded(u64, Result<Vec<BlockToLoad>>),
    /// A replay could not read a block of this step, for this reason. The step is void, and the others are served.
    Damaged(u64, String),
    Failed(Error),
    /// The spool is finished, and keeps this many steps.
    Sealed(u64),
}
