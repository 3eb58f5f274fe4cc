//! Steps on disk, for `keep_for` readers that have not taken them. docs/formats.md describes the files.

pub mod record;
pub mod scan;

use std::path::Path;

use slabwire_data::Error;

/// The error for a failure in `doing` something to a spool's file or folder.
pub fn fault(doing: &str, path: &Path, error: &std::io::Error) -> Error {
    let remedy = match error.kind() {
        std::io::ErrorKind::InvalidData | std::io::ErrorKind::UnexpectedEof => {
            "it is damaged; use a copy, if there is one"
        }
        _ => "check the space, quota and permissions there",
    };
    Error::Spool(format!("cannot {doing} {} ({error}); {remedy}", path.display()))
}
