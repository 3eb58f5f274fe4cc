//! How processes and jobs are found.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// How to reach one process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// Drawn at random by the process, to tell it from another that has the same port later or elsewhere.
    /// 0 stands for whoever answers.
    pub node: u64,
    /// Where the process listens. All of these are dialled at once.
    pub addresses: Vec<SocketAddr>,
}

/// A job's entry in the directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// The name that the job is found by. It must be usable as a file's name.
    pub name: String,
    /// How to reach the job's leader.
    pub contact: Contact,
}
