//! Who a process is.

use slabwire_wire::status::JobStatus;

use crate::Tree;

/// The most ranks in a job.
pub const MAX_RANKS: usize = 1 << 20;

/// One process's place in a coupling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub job: String,
    /// The job that it reads from. A writer has none.
    pub source: Option<String>,
    /// An id that all ranks of this launch share, and no other launch has.
    pub launch: String,
    pub rank: usize,
    pub size: usize,
    /// The base of the job's tree, which is [`RADIX`](crate::RADIX) outside tests.
    pub radix: usize,
}

impl Identity {
    /// What `slabwire status` shows of a job that is in this state, before its figures are added.
    pub fn status(&self, state: String) -> JobStatus {
        JobStatus {
            job: self.job.clone(),
            source: self.source.clone(),
            ranks: self.size,
            state,
            ..JobStatus::default()
        }
    }

    /// Its rank, and the number of ranks.
    pub fn place(&self) -> (usize, usize) {
        (self.rank, self.size)
    }

    pub fn tree(&self) -> Tree {
        Tree { rank: self.rank, size: self.size, radix: self.radix }
    }

    /// Its leader's name in the directory. One job may be listed once as a writer, and once for each source.
    pub fn listing(&self) -> String {
        match &self.source {
            Some(source) => format!("{}@{source}", self.job),
            None => self.job.clone(),
        }
    }

    /// The name under which the children of this rank of the job find it.
    pub fn listing_of(&self, rank: usize) -> String {
        if rank == 0 { self.listing() } else { self.post_of(rank) }
    }

    /// A name for this rank that no other launch has. No job's name has a `#`.
    pub fn post_of(&self, rank: usize) -> String {
        format!("{}{rank}", self.launch_prefix())
    }

    /// What all those names of this launch begin with.
    pub fn launch_prefix(&self) -> String {
        format!("{}#{:08x}#", self.listing(), crc32fast::hash(self.launch.as_bytes()))
    }

    /// The jobs among `listings` that read from this one.
    pub fn readers_among<'a>(&self, listings: &'a [String]) -> impl Iterator<Item = &'a str> {
        listings
            .iter()
            .filter_map(|name| name.split_once('@'))
            .filter(|(_, source)| self.job.split('+').next() == Some(source))
            .map(|(job, _)| job)
    }
}
