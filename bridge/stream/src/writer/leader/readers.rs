//! All of a writer's readers: it attaches, serves and dismisses them, and knows where each `keep_for` reader stands.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use slabwire_data::{Error, Policy, Result};
use slabwire_job::{Handled, OUT_OF_TURN, Outbox, Time};
use slabwire_peer::{LinkError, LinkId, Route};
use slabwire_wire::message::{Demand, Message};
use slabwire_wire::status::ReaderStatus;
use tracing::{info, warn};

use super::attached_reader::{AttachedReader, Dismissal, Round};
use super::departures::Departures;
use super::ledger::Ledger;
use crate::settings::WriterSettings;
use crate::spool::record::Marks;

pub(super) struct Readers {
    /// The name of the writer's job.
    writer: String,
    pub attached: BTreeMap<LinkId, AttachedReader>,
    /// The links that are open.
    routes: BTreeMap<LinkId, Route>,
    /// Each `keep_for` reader's first unreleased step, whether or not the reader is attached.
    pub kept: Marks,
    /// The readers that have been told how the run ends.
    pub told_of_end: BTreeSet<String>,
    pub departures: Departures,
}

impl Readers {
    pub fn new(writer: &str, settings: &WriterSettings) -> Self {
        Self {
            writer: writer.to_owned(),
            attached: BTreeMap::new(),
            routes: BTreeMap::new(),
            kept: match &settings.resumed {
                Some(resumed) => resumed.marks.clone(),
                None => settings.keep_for.iter().map(|job| (job.clone(), 0)).collect(),
            },
            told_of_end: BTreeSet::new(),
            departures: Departures::default(),
        }
    }

    /// The link of the attached reader with this name.
    pub fn find(&self, job: &str) -> Option<LinkId> {
        self.attached.iter().find(|(_, reader)| reader.job == job).map(|(&link, _)| link)
    }

    pub fn on_opened(&mut self, link: LinkId, route: Route) {
        self.routes.insert(link, route);
    }

    pub fn attach(
        &mut self,
        link: LinkId,
        job: String,
        policy: Policy,
        ledger: &mut Ledger,
        out: &mut Outbox,
    ) {
        let Some(&route) = self.routes.get(&link) else { return };
        // The directory has settled that the newcomer is the live one.
        if let Some(old) = self.find(&job) {
            self.dismiss(old, LinkError::Taken(job.clone()).into(), out);
        }
        info!("reader {job:?} has attached to {:?}", self.writer);
        let resume = self.kept.get(&job).copied();
        if resume.is_some() && policy == Policy::Latest {
            warn!(
                "steps are kept for {job:?}, but it skips them, since its policy is \"latest\"; use \"all\""
            );
        }
        let first = resume.unwrap_or(ledger.keep.floor);
        let mut reader = AttachedReader::new(job, policy, link, &route, first, resume.is_some());
        if policy == Policy::All && resume.is_none() {
            reader.starts_after = Some(ledger.request_epoch());
        }
        self.attached.insert(link, reader);
    }

    pub fn on_demand(&mut self, link: LinkId, demand: Demand, ledger: &Ledger, now: Time) -> Handled {
        let Some(reader) = self.attached.get_mut(&link) else { return OUT_OF_TURN };
        reader.on_demand(demand, ledger, now)?;
        if let Some(first) = self.kept.get_mut(&reader.job) {
            *first = reader.mark();
        }
        Ok(())
    }

    /// Returns the reader that was attached by this link.
    pub fn on_closed(&mut self, link: LinkId) -> Option<AttachedReader> {
        self.routes.remove(&link);
        self.attached
            .remove(&link)
            .inspect(|reader| info!("reader {:?} has left {:?}", reader.job, self.writer))
    }

    /// A reader whose link has timed out may only be frozen, and will then want to know what has happened.
    pub fn on_silent(&mut self, reader: &AttachedReader, ending: Option<Result<()>>, ledger: &Ledger) {
        let ending = match ending {
            Some(ending) if reader.knows_end && reader.has_all_offers() => ending,
            _ => Err(reader.overrun(&self.writer).unwrap_or_else(|| Error::PeerLost {
                job: self.writer.clone(),
                rank: 0,
                step: ledger.holdings().next_index,
                cause: "it went on without this reader, which was silent for longer than peer_timeout".into(),
            })),
        };
        self.departures.add(reader, ending);
    }

    /// Offers each reader what there is for it, and drops the `all` readers that have missed a step.
    pub fn serve(&mut self, round: &Round, out: &mut Outbox) {
        let mut dismissed = Vec::new();
        for (&link, reader) in self.attached.iter_mut().filter(|(_, reader)| !reader.knows_end) {
            match reader.serve(round, out) {
                Err(Dismissal::Overrun(step)) => {
                    warn!("reader {:?} has fallen too far behind, and is dropped at step {step}", reader.job);
                    dismissed.push((link, Error::Overrun { job: self.writer.clone(), step }));
                }
                Err(Dismissal::Refusal(error)) => dismissed.push((link, error)),
                Ok(()) if reader.knows_end => drop(self.told_of_end.insert(reader.job.clone())),
                Ok(()) => {}
            }
        }
        dismissed.into_iter().for_each(|(link, error)| self.dismiss(link, error, out));
    }

    /// The last ranks have joined. What the others have confirmed says nothing of the steps that those still hold.
    pub fn on_all_joined(&mut self, ledger: &mut Ledger) {
        for epoch in self.attached.values_mut().filter_map(|reader| reader.starts_after.as_mut()) {
            *epoch = ledger.request_epoch();
        }
    }

    /// Moves each `keep_for` reader's mark past the steps that it has released, and past aborted ones.
    pub fn advance_marks(&mut self, ledger: &Ledger) {
        for (job, first) in &mut self.kept {
            let reader = self.attached.values().find(|reader| reader.job == *job);
            *first = ledger.past_aborted(reader.map_or(*first, AttachedReader::mark));
        }
    }

    /// The steps that must be described for the readers. An absent reader's first is, since it may have been aborted.
    pub fn steps_to_describe(&self) -> impl Iterator<Item = Range<u64>> {
        let absent = self.kept.iter().filter(|(job, _)| self.find(job).is_none());
        self.attached
            .values()
            .flat_map(AttachedReader::steps_to_describe)
            .chain(absent.map(|(_, &first)| first..first + 1))
    }

    /// The first step that some `keep_for` reader has not released.
    pub fn kept_from(&self) -> Option<u64> {
        self.kept.values().copied().min()
    }

    /// The first step that some other `all` reader has yet to get.
    pub fn queued_from(&self) -> Option<u64> {
        let queueing =
            self.attached.values().filter(|reader| reader.policy == Policy::All && !reader.is_kept);
        queueing.map(AttachedReader::first_unarrived).min()
    }

    /// The first step that would be new to some `latest` reader that needs one.
    pub fn latest_wanted_from(&self) -> Option<u64> {
        self.attached.values().filter(|reader| reader.needs_latest()).map(|reader| reader.next).min()
    }

    /// Hangs up on every reader as the run ends with `outcome`, and tells each what that means for it. `ending` is what
    /// a reader that has had all its steps was told.
    pub fn dismiss_all(
        &mut self,
        outcome: &Result<()>,
        ending: Result<()>,
        ledger: &Ledger,
        out: &mut Outbox,
    ) {
        if matches!(outcome, Ok(()) | Err(Error::Undelivered { .. })) {
            self.departures.on_closed(ledger.ended());
        }
        while let Some((&link, reader)) = self.attached.first_key_value() {
            self.told_of_end.insert(reader.job.clone());
            if let Err(lost @ (Error::PeerLost { .. } | Error::Duplicate(_))) = outcome {
                self.dismiss(link, lost.clone(), out);
            } else if reader.knows_end && reader.has_all_offers() {
                self.departures.add(reader, ending.clone());
                self.attached.remove(&link);
                self.hang_up(link, out);
            } else {
                let late = self.why_cut_short(reader, ledger);
                warn!("{late}");
                let overrun =
                    reader.overrun(&self.writer).filter(|_| matches!(late, Error::Undelivered { .. }));
                self.dismiss(link, overrun.unwrap_or(late), out);
            }
        }
        self.departures.publish(out);
    }

    pub fn hang_up(&mut self, link: LinkId, out: &mut Outbox) {
        self.routes.remove(&link);
        out.close(link);
    }

    /// Lists the attached readers, and then the `keep_for` readers that are absent.
    pub fn status(&self, ledger: &Ledger) -> Vec<ReaderStatus> {
        let status = |job: &String, policy, first: u64| ReaderStatus {
            job: job.clone(),
            policy,
            lag: ledger.ended().saturating_sub(first),
        };
        let attached = self
            .attached
            .values()
            .map(|reader| status(&reader.job, Some(reader.policy), reader.first_unarrived()));
        let absent = self.kept.iter().filter(|(job, _)| self.find(job).is_none());
        attached.chain(absent.map(|(job, &first)| status(job, None, first))).collect()
    }

    pub fn dismiss(&mut self, link: LinkId, error: Error, out: &mut Outbox) {
        if let Some(reader) = self.attached.remove(&link).filter(|reader| !reader.is_done()) {
            self.departures.add(&reader, Err(error.clone()));
            out.send(link, Message::End(Err(error)));
        }
        self.hang_up(link, out);
    }

    /// The error for a reader that has not had all its steps when `linger` runs out.
    fn why_cut_short(&self, reader: &AttachedReader, ledger: &Ledger) -> Error {
        match ledger.holdings().first_unclosed {
            Some((rank, step)) => Error::PeerLost {
                job: self.writer.clone(),
                rank,
                step,
                cause: "another rank closed, and `linger` ran out before this one did".to_owned(),
            },
            None => Error::Undelivered {
                readers: vec![reader.job.clone()],
                steps: ledger.ended().saturating_sub(reader.first_unreleased()),
            },
        }
    }
}
