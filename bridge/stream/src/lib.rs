//! The state machines of writers and readers, and the spool's format. The `slabwire` crate gives them threads, sockets
//! and time.
#![forbid(unsafe_code)]
#![allow(
    missing_docs,
    reason = "what users see of it is documented, and the rest is for Slabwire's own crates"
)]

mod answer;
mod known_shares;
pub mod reader;
pub mod settings;
pub mod spool;
pub mod writer;

pub use reader::array::Array;
pub use reader::mesh::Mesh;
pub use writer::summary::Summary;
