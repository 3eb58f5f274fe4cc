//! Decides which of the writer's offers the reader's ranks return to their users, and how many more to ask for.

use std::collections::VecDeque;
use std::time::Duration;

use slabwire_data::Policy;
use slabwire_job::{Outbox, Time};
use slabwire_wire::message::{ALL_WINDOW, Demand, Message, Offer};
use slabwire_wire::report::Progress;

/// The most offers that a `latest` reader may have unreleased. [`ALL_WINDOW`] is the same for the policy `all`.
const LATEST_WINDOW: u64 = 8;

/// A `latest` reader that keeps up has one step arriving while the next is asked for. Further steps would only
/// grow stale.
const LATEST_AHEAD: u64 = 2;

/// A step that has waited less than this, or than twice its own transfer, is not worth replacing.
const MIN_FRESH_FOR: Duration = Duration::from_millis(5);

pub(super) struct Offers {
    pub policy: Policy,
    /// The offers from `decided` on.
    pending: VecDeque<PendingOffer>,
    /// Offers below this are committed or dropped.
    decided: u64,
    /// One above the last offer that was committed.
    pub committed: u64,
    pace: Pace,
    /// The writer has a newer step than the last one offered.
    pub is_superseded: bool,
    /// The demand that was last sent to the writer.
    demand: Demand,
    /// The writer's numbers for the steps that are offered and not released.
    unreleased: VecDeque<u64>,
    /// The number of the first step that was released though some rank did not get it.
    first_missed: Option<u64>,
    /// How many steps have been committed.
    pub steps: u64,
    /// The writer's index of the last of them.
    pub newest: Option<u64>,
    /// One above the writer's index of the last offer, for errors to name.
    pub next_index: u64,
}

/// An offer that is neither committed nor dropped yet.
struct PendingOffer {
    index: u64,
    offered_at: Time,
    arrived_at: Option<Time>,
    is_gone: bool,
}

/// Whether a `latest` reader comes back so soon that a step fetched ahead is still fresh. A slower one is
/// sent a step only when it asks, so that it gets the newest, and no bytes are wasted on it.
#[derive(Default)]
struct Pace {
    is_fast: bool,
    /// The reader counts as fast if it wants its next step by this time, when a step fetched ahead goes stale.
    back_by: Option<Time>,
}

impl Offers {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            pending: VecDeque::new(),
            decided: 0,
            committed: 0,
            pace: Pace::default(),
            is_superseded: false,
            demand: Demand::default(),
            unreleased: VecDeque::new(),
            first_missed: None,
            steps: 0,
            newest: None,
            next_index: 0,
        }
    }

    /// How many offers there have been.
    pub fn count(&self) -> u64 {
        self.decided + self.pending.len() as u64
    }

    /// Whether the writer may make another.
    pub fn has_credit(&self) -> bool {
        self.count() < self.demand.credit
    }

    /// The writer's index of the first offer that is not decided.
    pub fn first_pending(&self) -> Option<u64> {
        self.pending.front().map(|offer| offer.index)
    }

    pub fn add(&mut self, offer: &Offer, now: Time) {
        self.unreleased.push_back(offer.step);
        self.pending.push_back(PendingOffer {
            index: offer.index,
            offered_at: now,
            arrived_at: None,
            is_gone: false,
        });
        self.is_superseded = false;
        self.next_index = offer.index.saturating_add(1);
    }

    pub fn on_gone(&mut self, number: u64) {
        if let Some(offer) =
            number.checked_sub(self.decided).and_then(|place| self.pending.get_mut(place as usize))
        {
            offer.is_gone = true;
        }
    }

    /// Commits or drops the offers that have arrived on all ranks, as the policy says. `is_failing` says that no more
    /// will come. It returns the index of a step that an `all` reader has missed.
    pub fn decide(&mut self, ranks: &Progress, is_failing: bool, now: Time, out: &mut Outbox) -> Option<u64> {
        let arrived = ranks.present?.arrived.saturating_sub(self.decided) as usize;
        self.pending.iter_mut().take(arrived).for_each(|offer| _ = offer.arrived_at.get_or_insert(now));
        if self.policy == Policy::All {
            self.commit(0, self.pending.iter().take(arrived).take_while(|offer| !offer.is_gone).count(), out);
            return self.first_pending().filter(|_| self.is_first_gone());
        }
        if self.is_wanted(ranks) || is_failing {
            if let Some(back_by) = self.pace.back_by.take() {
                self.pace.is_fast = now <= back_by;
            }
            if let Some(newest) = self.pending.iter().take(arrived).rposition(|offer| !offer.is_gone) {
                let PendingOffer { offered_at, arrived_at, .. } = self.pending[newest];
                let arrived_at = arrived_at.unwrap_or(now);
                let fresh_for = MIN_FRESH_FOR.max(2 * (arrived_at - offered_at));
                let has_successor = self.is_superseded || newest + 1 < self.pending.len();
                if has_successor && now > arrived_at + fresh_for && !is_failing {
                    self.commit(newest + 1, 0, out);
                } else {
                    self.pace.back_by = Some(now + fresh_for);
                    self.commit(newest, 1, out);
                }
            }
        }
        while self.is_first_gone() {
            self.commit(1, 0, out);
        }
        None
    }

    /// Returns the demand for the writer, if it has changed.
    pub fn update_demand(&mut self, ranks: &Progress, has_ended: bool) -> Option<Demand> {
        // Once all have left, a step counts as released only if every rank had taken it.
        let released = ranks.present.map_or(ranks.released_by_all, |present| present.released);
        let released = released.min(self.decided).max(self.demand.released);
        let arrived =
            self.decided + self.pending.iter().take_while(|offer| offer.arrived_at.is_some()).count() as u64;
        let credit = match self.policy {
            _ if has_ended || ranks.present.is_none_or(|present| present.idle.is_some()) => 0,
            Policy::All => released + ALL_WINDOW,
            Policy::Latest if self.pace.is_fast => {
                (self.decided + LATEST_AHEAD).min(released + LATEST_WINDOW)
            }
            Policy::Latest => (self.decided + u64::from(self.is_wanted(ranks))).min(released + LATEST_WINDOW),
        };
        let steps = self.unreleased.drain(..(released - self.demand.released) as usize);
        for (offer, step) in (self.demand.released..released).zip(steps) {
            if ranks.first_missed.is_some_and(|missed| missed <= offer) {
                self.first_missed.get_or_insert(step);
            }
        }
        let acked = ranks.acked.into_iter().chain(self.first_missed).min();
        let demand = Demand { credit: credit.max(self.demand.credit), arrived, released, acked };
        (std::mem::replace(&mut self.demand, demand) != demand).then_some(demand)
    }

    /// Whether a rank is waiting for a step beyond those that are committed.
    fn is_wanted(&self, ranks: &Progress) -> bool {
        ranks.present.and_then(|present| present.wants).is_some_and(|after| after >= self.committed)
    }

    fn is_first_gone(&self) -> bool {
        self.pending.front().is_some_and(|offer| offer.is_gone && offer.arrived_at.is_some())
    }

    /// Drops the first `dropped` undecided offers, and commits the `count` after them.
    fn commit(&mut self, dropped: usize, count: usize, out: &mut Outbox) {
        let Some(last) = self.pending.drain(..dropped + count).next_back() else { return };
        let first = self.decided + dropped as u64;
        self.decided = first + count as u64;
        if count > 0 {
            self.committed = self.decided;
            self.steps += count as u64;
            self.newest = Some(last.index);
        }
        out.tell_ranks(Message::Commit(first..self.decided));
    }
}
