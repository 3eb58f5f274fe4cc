//! The leader's books on the job's ranks: which steps all hold, what those steps are, and which [`Keep`] they have.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use slabwire_data::outline::Outline;
use slabwire_data::subscription::Wanted;
use slabwire_job::{Handled, Outbox};
use slabwire_peer::Contact;
use slabwire_wire::report::{Content, Holdings, Keep, RankCount, Report, Stamp};
use tracing::warn;

use crate::writer::child::Child;
use crate::writer::descriptions::Description;

/// How many steps from the first unseen one are described without being asked for. Ranks can end this many in the time
/// of one round, before the leader falls behind.
const LOOK_AHEAD: u64 = 1 << 10;

#[derive(Debug)]
pub(super) struct Ledger {
    ranks: Child,
    size: usize,
    /// The ranks that have yet to join.
    pub absent: Option<RankCount>,
    /// Where rank 0 is, and the ranks that outlines have named. With a flat `Keep`, all ranks come to be here.
    pub contacts: BTreeMap<usize, Contact>,
    /// The newest `Keep`.
    pub keep: Arc<Keep>,
    /// The next round begins an epoch even if its `Keep` is the same as the last.
    pub needs_epoch: bool,
    /// Each step below this has been described, or was given up first.
    seen: u64,
    /// The first disagreement between ranks that made a step void.
    pub first_void: Option<String>,
}

impl Ledger {
    /// The steps below `seen` are described only when a reader needs them.
    pub fn new(size: usize, own: Contact, seen: u64) -> Self {
        Self {
            ranks: Child::new(0),
            size,
            absent: RankCount::of(1..size),
            contacts: [(0, own)].into(),
            keep: Arc::default(),
            needs_epoch: false,
            seen,
            first_void: None,
        }
    }

    pub fn enter(&mut self, mut report: Report) -> Handled {
        self.contacts.extend(std::mem::take(&mut report.contacts));
        for span in &report.spans {
            if let (Content::Void(reason), None) = (&span.content, &self.first_void) {
                let void = self.first_void.insert(format!("step {} is void: {reason}", span.first_index));
                warn!("{void}");
            }
        }
        self.ranks.on_report(report, self.size)?;
        while let Some(step) = self.first_unseen() {
            let Some((.., end)) = self.ranks.descriptions.get(step) else {
                self.seen = step;
                return Ok(());
            };
            self.seen = end;
        }
        self.seen = self.seen.max(self.ended());
        Ok(())
    }

    /// Sends the ranks `keep`, which comes with the present epoch and gets the next if anything has changed.
    pub fn publish(&mut self, keep: Keep, wanted: Option<&Arc<Wanted>>, out: &mut Outbox) {
        if std::mem::take(&mut self.needs_epoch) || keep != *self.keep {
            self.keep = Arc::new(Keep { epoch: self.next_epoch(), ..keep });
        }
        self.ranks.publish(&self.keep, wanted, |message| out.tell_ranks(message));
    }

    /// The steps that it wants described for its own sake: the newest whole one, and those that it has yet to see.
    pub fn steps_to_describe(&self) -> impl Iterator<Item = Range<u64>> {
        self.newest().map(|step| step..step + 1).into_iter().chain(Some(self.seen..self.seen + LOOK_AHEAD))
    }

    pub fn holdings(&self) -> &Holdings {
        &self.ranks.holdings
    }

    /// The number of steps that every rank has ended.
    pub fn ended(&self) -> u64 {
        self.holdings().ended
    }

    /// Returns `None` unless every rank holds the step, and it has been described.
    pub fn verdict(&self, step: u64) -> Option<(&Description, &Stamp)> {
        let (description, ..) = self.ranks.descriptions.get(step).filter(|_| self.holdings().holds(step))?;
        Some((description, self.ranks.descriptions.stamps(step..step + 1).next()?))
    }

    /// The first step from `step` on that is not known to be aborted.
    pub fn past_aborted(&self, mut step: u64) -> u64 {
        while let Some((Description::Aborted, _, end)) = self.ranks.descriptions.get(step) {
            step = end;
        }
        step
    }

    /// The newest step that every rank holds and has described, and none has aborted.
    pub fn newest(&self) -> Option<u64> {
        let mut whole = self.ranks.descriptions.iter().rev().filter(|(_, own)| **own != Description::Aborted);
        whole.find_map(|(steps, _)| self.holdings().held_among(steps.clone()).last()).map(|held| held.end - 1)
    }

    /// The outline of the newest step that was whole.
    pub fn newest_outline(&self) -> Option<&Arc<Outline>> {
        self.ranks.descriptions.newest()
    }

    /// The first step that may yet turn out to be the newest whole one.
    pub fn floor(&self) -> u64 {
        self.newest().unwrap_or(self.seen)
    }

    /// The first step that every rank holds, and that has not been described.
    pub fn first_unseen(&self) -> Option<u64> {
        self.holdings().held_among(self.seen..u64::MAX).next().map(|held| held.start)
    }

    /// Whether the next round or two will bring the descriptions of the last steps, which may show one to be void.
    pub fn is_nearly_up_to_date(&self) -> bool {
        self.first_unseen().is_some_and(|step| self.ended() - step <= LOOK_AHEAD)
    }

    /// The step from which on no rank lacks any step that it has ended.
    pub fn unbroken_from(&self) -> u64 {
        self.holdings().intact.last().map_or(0, |steps| steps.start)
    }

    /// The number of steps that the fastest rank has ended.
    pub fn most_ended(&self) -> u64 {
        self.holdings().furthest.1
    }

    /// The first step that can never be whole, because a rank has closed before it.
    pub fn until(&self) -> Option<u64> {
        self.holdings().first_closed.map(|(_, ended)| ended)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The id of rank 0's process.
    pub fn leader_node(&self) -> u64 {
        self.contacts[&0].node
    }

    pub fn needs_subscriptions(&self) -> bool {
        self.ranks.needs_subscriptions
    }

    /// The epoch that every rank that has joined has applied.
    pub fn applied_epoch(&self) -> u64 {
        self.ranks.applied_epoch
    }

    pub fn next_epoch(&self) -> u64 {
        self.keep.epoch + 1
    }

    /// Has the next round begin an epoch, and returns that epoch.
    pub fn request_epoch(&mut self) -> u64 {
        self.needs_epoch = true;
        self.next_epoch()
    }
}
