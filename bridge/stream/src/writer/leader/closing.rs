//! Decides when and how a run ends once a rank has closed. It lingers for the readers, for at most `linger`.

use std::collections::BTreeSet;

use slabwire_data::{Error, Result, name_readers};
use slabwire_job::{NOTICE, Outbox, Time};
use tracing::info;

use super::attached_reader::AttachedReader;
use super::ledger::Ledger;
use super::readers::Readers;
use crate::settings::{START_GRACE, WriterSettings};

#[derive(Default)]
pub(super) struct Closing {
    job: String,
    settings: WriterSettings,
    /// When the first rank closed.
    pub closed_at: Option<Time>,
    /// Some rank has lingered for as long as it may, and leaves.
    pub is_overdue: bool,
    /// The ranks that have not closed show that they are alive by applying this epoch.
    liveness_epoch: Option<u64>,
    has_given_notice: bool,
}

impl Closing {
    pub fn new(job: &str, settings: &WriterSettings) -> Self {
        Self { job: job.to_owned(), settings: settings.clone(), ..Self::default() }
    }

    /// How the stream ends for readers, once no more steps can become whole.
    pub fn ending(&self, ledger: &Ledger) -> Option<Result<()>> {
        let holdings = ledger.holdings();
        let (first, steps) = holdings.first_closed.filter(|&(_, steps)| holdings.ended >= steps)?;
        let (rank, most_ended) = holdings.furthest;
        if most_ended > steps {
            let job = &self.job;
            return Some(Err(Error::Usage(format!(
                "rank {first} of job {job:?} closed after {steps} steps, but rank {rank} went on; every rank must end every step"
            ))));
        }
        let replayed_error = self.settings.resumed.as_ref().and_then(|resumed| resumed.ending.clone());
        holdings.first_unclosed.is_none().then_some(replayed_error.map_or(Ok(()), Err))
    }

    /// How the run ends, if it is time. `is_expecting` says that a reader which was waiting for the run may still come.
    pub fn outcome(
        &mut self,
        ledger: &mut Ledger,
        readers: &Readers,
        is_expecting: bool,
        now: Time,
        out: &mut Outbox,
    ) -> Option<Result<()>> {
        let closed_at = self.closed_at?;
        let until = ledger.until()?;
        let behind = readers.kept.iter().filter(|(_, first)| **first < until).map(|(job, _)| job);
        let undelivered = readers.kept_from().map_or(0, |first| until.saturating_sub(first));
        // Ranks that start late still need the run's id for their spools.
        let is_gathering = ledger.absent.is_some() && self.settings.has_spool;
        let linger = self.settings.linger.max(START_GRACE * u32::from(is_gathering));
        if self.is_overdue || out.is_due(closed_at + linger, now) {
            let has_readers = !(readers.attached.is_empty() && readers.kept.is_empty());
            return Some(match ledger.absent.map(|ranks| ranks.first) {
                Some(rank) if has_readers => {
                    let cause = "it never reached rank 0".to_owned();
                    Err(Error::PeerLost { job: self.job.clone(), rank, step: 0, cause })
                }
                _ if undelivered > 0 => {
                    Err(Error::Undelivered { readers: behind.cloned().collect(), steps: undelivered })
                }
                _ => self.ending(ledger).unwrap_or(Ok(())),
            });
        }
        if is_expecting || undelivered > 0 || !readers.attached.values().all(AttachedReader::may_be_left) {
            if !self.has_given_notice
                && self.settings.resumed.is_none()
                && out.is_due(closed_at + START_GRACE, now)
            {
                self.give_notice(readers.attached.values().map(|reader| &reader.job).chain(behind).collect());
            }
            return None;
        }
        if ledger.is_nearly_up_to_date() {
            return None;
        }
        if ledger.holdings().first_unclosed.is_none() {
            return self.ending(ledger);
        }
        // Nobody reads, so the first rank to close need not wait for the last, only learn that it is alive.
        if !out.is_due(closed_at + START_GRACE, now) {
            return None;
        }
        let epoch = *self.liveness_epoch.get_or_insert_with(|| ledger.request_epoch());
        (ledger.applied_epoch() >= epoch).then(|| self.ending(ledger).unwrap_or(Ok(())))
    }

    fn give_notice(&mut self, readers: BTreeSet<&String>) {
        self.has_given_notice = true;
        info!(
            target: NOTICE,
            "job {:?} is waiting for {} to take its last steps, for at most linger = {:?}",
            self.job,
            name_readers(readers),
            self.settings.linger
        );
    }
}
