//! Readers that were waiting in the directory before the run began. The first steps are held for them for a moment.

use std::collections::BTreeSet;
use std::time::Duration;

use slabwire_job::{Outbox, Time};

use super::readers::Readers;
use crate::settings::START_GRACE;

/// How long the first steps wait for these readers, which look for the writer twice a second.
const READER_GRACE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct ExpectedReaders {
    /// Those that have not attached yet. It is `None` until the directory has answered.
    jobs: Option<BTreeSet<String>>,
    deadline: Option<Time>,
}

impl ExpectedReaders {
    /// Only the directory's first list counts. Returns whether this was the first.
    pub fn on_listed<'a>(&mut self, jobs: impl Iterator<Item = &'a str>, now: Time) -> bool {
        if self.jobs.is_some() {
            return false;
        }
        self.jobs = Some(jobs.map(str::to_owned).collect());
        self.deadline = Some(now + READER_GRACE);
        true
    }

    /// Whether any of them may still attach.
    pub fn may_come(&mut self, readers: &Readers, now: Time, out: &mut Outbox) -> bool {
        if let Some(jobs) = &mut self.jobs {
            jobs.retain(|job| !readers.told_of_end.contains(job) && readers.find(job).is_none());
        }
        self.jobs.as_ref().is_none_or(|jobs| !jobs.is_empty())
            && !out.is_due(*self.deadline.get_or_insert(now + START_GRACE), now)
    }
}
