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

#[allow(missing_docs, reason = "it is for Slabwire's own tools")]
mod coupling;
mod group;
mod host;
mod launcher;
mod listed_writers;
mod options;
mod reader;
mod request;
#[cfg(test)]
mod schedules;
#[allow(missing_docs, reason = "the manual describes each setting")]
mod settings;
mod shell;
mod writer;

pub use group::Group;
pub use options::Options;
pub use reader::{Reader, Step};
pub use request::Request;
#[doc(hidden)]
pub use slabwire_data::allocation;
pub use slabwire_data::mesh::{Association, CellType, MeshSelection, Piece};
pub use slabwire_data::reduction::{Fold, Found, Reduction, Stats};
pub use slabwire_data::{
    Attribute, Block, Complex32, Complex64, Element, ElementType, Error, FOREVER, Field, Parameter, Policy,
    Record, RecordType, Result, Variable,
};
pub use slabwire_derive::{Node, Record};
pub use slabwire_group::linked::rust::Node;
pub use slabwire_group::{Operation, Status};
pub use slabwire_slab::{Axis, Distribution, Selection, SelectionError, Spread};
pub use slabwire_stream::{Array, Mesh, Summary};
pub use writer::Writer;

/// For the bindings, the derive macros and Slabwire's own tools. It may change in any release.
#[doc(hidden)]
pub mod raw {
    pub use slabwire_data::compression::Bound;
    pub use slabwire_data::mesh::names as mesh_names;
    pub use slabwire_data::numbers::for_each_real;
    pub use slabwire_data::reduction::log_range;
    pub use slabwire_data::{Conversion, Packing, Plain, levels};
    pub use slabwire_group::linked::rust::{Describing, Loading, Member, Saving};
    pub use slabwire_group::linked::{Contents, Heap, Kind, Sent, for_each_node};
    pub use slabwire_group::{Arrival, Collective, Parts, Pending, Raw};
    pub use slabwire_slab::Region;
    pub use slabwire_stream::reader::query::{Outcome, Query};

    pub use crate::coupling::{Coupling, parse as parse_coupling_file};
    pub use crate::group::opening::{MESSAGES, open_group};
    pub use crate::host::floating_point::with_default_floating_point;
    pub use crate::host::log::enter as enter_log;
    pub use crate::host::standard_streams::StandardError;
    pub use crate::host::threads::spawn;
    pub use crate::host::workers::workers;
    pub use crate::launcher::launched_rank;
    pub use crate::listed_writers::watch_writers;
    pub use crate::settings::MAX_WORKERS;
    pub use crate::shell::runtime;
    pub use crate::writer::replay::{ReplayFrom, replay};
}
