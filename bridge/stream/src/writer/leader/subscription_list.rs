//! Gathers the readers' subscriptions, and passes them to the writer's ranks that ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use slabwire_data::subscription::{Subscription, Wanted};
use slabwire_job::{Handled, MAX_RANKS, Outbox, Violation};
use slabwire_peer::LinkId;
use slabwire_wire::message::Message;

/// A list of this many subscriptions still fits in a frame.
const MAX_SUBSCRIPTIONS: usize = 1 << 17;

#[derive(Debug, Default)]
pub(super) struct SubscriptionList {
    /// The key is a reader's link and one of that reader's ranks.
    by_rank: BTreeMap<(LinkId, usize), Vec<Subscription>>,
    count: usize,
    /// It rises with every change to the list.
    pub edition: u64,
    /// The writer's ranks that have asked for the list, with the edition that each was last sent.
    recipients: BTreeMap<usize, Option<u64>>,
    /// The newest edition that the ranks have been woken for.
    announced: u64,
}

impl SubscriptionList {
    pub fn enter(&mut self, link: LinkId, rank: usize, subscriptions: Vec<Subscription>) -> Handled {
        if rank >= MAX_RANKS
            || self.count + subscriptions.len() > MAX_SUBSCRIPTIONS
            || !subscriptions.iter().all(Subscription::is_sound)
        {
            return Err(Violation("subscriptions that are unsound, or more than 131,072"));
        }
        self.count += subscriptions.len();
        self.count -= self.by_rank.insert((link, rank), subscriptions).map_or(0, |old| old.len());
        self.edition += 1;
        Ok(())
    }

    /// Forgets the readers that have gone.
    pub fn retain(&mut self, is_attached: impl Fn(LinkId) -> bool) {
        let before = self.count;
        self.by_rank.retain(|(link, _), subscriptions| {
            self.count -= if is_attached(*link) { 0 } else { subscriptions.len() };
            is_attached(*link)
        });
        self.edition += u64::from(self.count < before);
    }

    pub fn add_recipient(&mut self, rank: usize) {
        self.recipients.entry(rank).or_default();
    }

    /// Sends the list to a rank that has asked and lacks this edition. It goes only along with a `Keep`, so that lists do
    /// not pile up for a frozen rank. `wanted` caches the list from one rank to the next.
    pub fn tell(&mut self, rank: usize, wanted: &mut Option<Arc<Wanted>>, out: &mut Outbox) {
        if self.recipients.get_mut(&rank).is_some_and(|told| told.replace(self.edition) != Some(self.edition))
        {
            let wanted = wanted.get_or_insert_with(|| {
                let mut subscriptions = Vec::from_iter(self.by_rank.values().flatten().cloned());
                subscriptions.sort_by(|a, b| a.variable.cmp(&b.variable));
                Arc::new(Wanted { edition: self.edition, subscriptions })
            });
            out.tell_rank(rank, Message::Wanted(wanted.clone()));
        }
    }

    /// Whether the list has changed since the last call, and some rank needs to know.
    pub fn take_news(&mut self) -> bool {
        std::mem::replace(&mut self.announced, self.edition) != self.edition && !self.recipients.is_empty()
    }
}
