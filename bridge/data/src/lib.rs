//! What a step is: elements, records, attributes, blocks and layouts, and how they are compressed. No I/O.
//!
//! The `slabwire` crate re-exports the public types. Their members that are hidden from the documentation are for
//! Slabwire's own crates.
#![allow(
    missing_docs,
    reason = "what users see of it is documented, and the rest is for Slabwire's own crates"
)]

pub mod allocation;
mod attribute;
mod block;
pub mod compression;
mod conversion;
mod element;
mod error;
pub mod levels;
pub mod manifest;
pub mod mesh;
mod message_layout;
mod names;
pub mod numbers;
pub mod outline;
mod policy;
pub mod pool;
pub mod question;
mod reader_names;
pub mod reduction;
mod rust_records;
pub mod steering;
pub mod subscription;
mod vectorised;

pub use attribute::Attribute;
pub use block::Block;
pub use conversion::Conversion;
pub use element::{Complex32, Complex64, Element, ElementType, Field, RecordType};
pub use error::{Error, Result};
pub use manifest::Variable;
pub use names::{check_job_name, check_name};
pub use policy::Policy;
pub use reader_names::name_readers;
pub use rust_records::{Packing, Plain, Record};
pub use slabwire_slab::{Axis, Distribution, Selection, SelectionError};
pub use steering::Parameter;

/// The timeout that never runs out.
pub const FOREVER: std::time::Duration = std::time::Duration::MAX;
