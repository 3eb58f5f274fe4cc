//! Slabwire couples programs that run as separate jobs. A simulation puts the blocks of its arrays and goes
//! on computing. A reader elsewhere names the parts that it wants, and only those cross the network.
//!
//! ```no_run
//! use slabwire::{Axis, Block, FOREVER, Options, Policy, Reader, Selection, Writer};
//!
//! # fn main() -> slabwire::Result<()> {
//! // In the simulation, on a rank that holds the first 32 of 64 rows:
//! let mut writer = Writer::open("run.toml", Options::new("sim"))?;
//! let rows = vec![0.0f64; 32 * 48];
//! writer.begin_step(0.1)?;
//! writer.put("u", Block::new(&rows, &[32, 48]), &[64, 48], &[0, 0])?;
//! writer.end_step()?;
//! writer.close()?;
//!
//! // In another job:
//! let mut reader = Reader::open("run.toml", "sim", Policy::Latest, Options::new("view"))?;
//! reader.subscribe("u", Selection::new([Axis::every(4), Axis::Index(10)]))?;
//! while let Some(step) = reader.next(FOREVER)? {
//!     println!("{:?}", step.array("u")?.values::<f64>()?);
//! }
//! reader.close()
//! # }
//! ```

// The derive macros name the crate.
extern crate self as slabwire;

#[doc(hidden)]
pub mod allocation;
mod attribute;
mod block;
mod compression;
mod coupling;
mod element;
mod error;
#[allow(missing_docs, reason = "what `raw` exports is for the bindings")]
mod group;
mod host;
mod launcher;
mod log;
mod manifest;
mod message;
mod options;
mod pool;
mod process;
mod reader;
mod record;
#[cfg(test)]
mod schedules;
mod settings;
mod shared;
mod shell;
mod spool;
mod status;
mod steering;
#[doc(hidden)]
pub mod tools;
mod tuned;
mod wish;
mod writer;

pub use attribute::Attribute;
pub use block::Block;
pub use element::{Complex32, Complex64, Element, ElementType};
pub use error::{Error, Result};
pub use group::linked::rust::Node;
pub use group::{Group, Operation, Request, Status};
pub use manifest::Variable;
pub use options::Options;
pub use reader::{Array, Policy, Reader, Step};
pub use record::rust::Record;
pub use record::{Field, RecordType};
pub use slabwire_derive::{Node, Record};
pub use slabwire_slab::{Axis, Distribution, Selection, SelectionError, Spread};
pub use steering::Parameter;
pub use writer::{Summary, Writer};

/// The timeout that never runs out.
pub const FOREVER: std::time::Duration = std::time::Duration::MAX;

/// For the bindings and the derive macros. It may change in any release.
#[doc(hidden)]
pub mod raw {
    pub use crate::group::linked::rust::{Describing, Member};
    pub use crate::group::linked::rust_heap::{Loading, Saving};
    pub use crate::group::linked::{Contents, Heap, Kind, Sent};
    pub use crate::group::raw::{MESSAGES, Raw};
    pub use crate::group::{Arrival, Collective, Parts, Pending};
    pub use crate::host::floating_point::with_default_floating_point;
    pub use crate::host::standard_streams::StandardError;
    pub use crate::host::threads::spawn;
    pub use crate::record::Conversion;
    pub use crate::record::rust::{Packing, Plain};
}
