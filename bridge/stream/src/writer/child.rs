//! What a gatherer knows of one child, and the leader of rank 0's gatherer.
//!
//! Each [`Keep`] that goes down gives the child one turn to report, so the parent sets the pace whatever the step rate.
//! Each new `Keep` has the next *epoch*, and a report names the last epoch that its ranks have applied. So the leader
//! learns that all ranks have heard something by waiting for the epoch that carried it.

use std::collections::VecDeque;
use std::sync::Arc;

use slabwire_data::subscription::Wanted;
use slabwire_job::{Handled, Violation};
use slabwire_wire::message::Message;
use slabwire_wire::report::{Holdings, Keep, Report};

use super::descriptions::DescriptionReceiver;

#[derive(Debug)]
pub(super) struct Child {
    pub holdings: Holdings,
    pub descriptions: DescriptionReceiver,
    pub applied_epoch: u64,
    pub needs_subscriptions: bool,
    sent_epoch: u64,
    /// The `Keep`s that it had not had when it last reported.
    unanswered: VecDeque<Arc<Keep>>,
    /// It has used up its turn to report.
    awaits_keep: bool,
    /// The edition of the subscriptions that it was last sent.
    sent_edition: Option<u64>,
}

impl Child {
    pub fn new(first_rank: usize) -> Self {
        Self {
            holdings: Holdings::at_start(first_rank),
            descriptions: DescriptionReceiver::default(),
            applied_epoch: 0,
            needs_subscriptions: false,
            sent_epoch: 0,
            unanswered: VecDeque::new(),
            awaits_keep: true,
            sent_edition: None,
        }
    }

    pub fn on_report(&mut self, report: Report, job_size: usize) -> Handled {
        let Holdings { ended, intact, .. } = &report.holdings;
        let is_sound = *ended <= i64::MAX as u64
            && intact.is_sorted_by(|a, b| a.end < b.start)
            && report.spans.iter().all(|span| span.steps.end <= *ended);
        if !is_sound {
            return Err(Violation("a report of steps that it has not ended"));
        }
        report.spans.into_iter().try_for_each(|span| self.descriptions.enter(span, job_size))?;
        // The child will forget what these do not name, as soon as it has them.
        self.unanswered.retain(|keep| keep.epoch > report.epoch);
        self.unanswered.iter().for_each(|keep| self.descriptions.on_keep(keep));
        self.holdings = report.holdings;
        self.applied_epoch = report.applied_epoch;
        self.needs_subscriptions = report.needs_subscriptions;
        self.awaits_keep = true;
        Ok(())
    }

    /// Sends the `Keep` if the child waits for its turn, or has answered an older one. The subscriptions go only along
    /// with a `Keep`. So nothing piles up for a frozen rank.
    pub fn publish(&mut self, keep: &Arc<Keep>, wanted: Option<&Arc<Wanted>>, mut send: impl FnMut(Message)) {
        let is_new = self.sent_epoch < keep.epoch;
        if !(self.awaits_keep || (is_new && self.unanswered.is_empty())) {
            return;
        }
        self.awaits_keep = false;
        if is_new {
            self.sent_epoch = keep.epoch;
            self.unanswered.push_back(keep.clone());
            self.descriptions.on_keep(keep);
        }
        if let Some(wanted) = wanted.filter(|_| self.needs_subscriptions)
            && self.sent_edition.replace(wanted.edition) != Some(wanted.edition)
        {
            send(Message::Wanted(wanted.clone()));
        }
        send(Message::Keep(keep.clone()));
    }
}
