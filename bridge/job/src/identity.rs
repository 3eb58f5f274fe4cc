//! Who a process is.

use slabwire_wire::status::JobStatus;

/// Bounds what a leader sets aside for a job before its ranks have joined.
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

    /// Its leader's name in the directory. One job may be listed once as a writer, and once for each source.
    pub fn listing(&self) -> String {
        match &self.source {
            Some(source) => format!("{}@{source}", self.job),
            None => self.job.clone(),
        }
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

/// Puts ranks into words, as "rank 3" or "rank 3 and 5 more". Returns `None` if there are none.
pub fn some_ranks(mut ranks: impl Iterator<Item = usize>) -> Option<String> {
    let first = ranks.next()?;
    Some(match ranks.count() {
        0 => format!("rank {first}"),
        more => format!("rank {first} and {more} more"),
    })
}
