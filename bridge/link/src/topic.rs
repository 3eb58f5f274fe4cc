//! The sets of listings that a process can ask the directory for.
//!
//! A job that reads from another is listed as `JOB@SOURCE`. A name with a `#` is that of a rank within a job.

use serde::{Deserialize, Serialize};

/// The order of the variants is the wire format: add at the end.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Topic {
    Name(String),
    /// The jobs that read from this one.
    ReadersOf(String),
    AllJobs,
}

/// Whether a rank is listed under this name for its children, and not a job's leader.
pub(crate) fn is_within_job(name: &str) -> bool {
    name.contains('#')
}

impl Topic {
    /// The topics that a listing with this name belongs to.
    pub fn all_with(name: &str) -> impl Iterator<Item = Self> {
        let readers = name.split_once('@').map(|(_, source)| Self::ReadersOf(source.to_owned()));
        let of_jobs = readers.into_iter().chain([Self::AllJobs]).filter(|_| !is_within_job(name));
        of_jobs.chain([Self::Name(name.to_owned())])
    }

    pub fn includes(&self, name: &str) -> bool {
        match self {
            Self::Name(own) => own == name,
            _ if is_within_job(name) => false,
            Self::ReadersOf(job) => name.split_once('@').is_some_and(|(_, source)| source == job),
            Self::AllJobs => true,
        }
    }
}
