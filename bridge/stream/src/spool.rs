//! Steps on disk, for `keep_for` readers that have not taken them. docs/formats.md describes the files.

pub mod index;
pub mod rank_steps;
pub mod record;
pub mod scan;
pub mod segment;

use std::path::Path;

use slabwire_data::Error;

/// The error for a failure in `doing` something to a spool's file or folder.
pub fn fault(doing: &str, path: &Path, error: &std::io::Error) -> Error {
    let remedy = match error.kind() {
        _ if record::is_damage(error) => "it is damaged; use a copy, if there is one",
        std::io::ErrorKind::InvalidInput => "give each run a folder of its own",
        _ => "check the space, quota and permissions there",
    };
    Error::Spool(format!("cannot {doing} {} ({error}); {remedy}", path.display()))
}
