//! The writer's leader gathers its readers' subscriptions here, and passes them to ranks that ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use slabwire_peer::LinkId;

use slabwire_data::subscription::{Subscription, Wanted};
use slabwire_job::MAX_RANKS;
use slabwire_job::{Handled, Outbox, Violation};
use slabwire_wire::message::Message;

/// Their list then fits in a frame.
const MAX_WISHES: usize = 1 << 17;

#[derive(Debug, Default)]
pub(super) struct SubscriptionList {
    by_rank: BTreeMap<(LinkId, usize), Vec<Subscription>>,
    count: usize,
    pub edition: u64,
    /// The edition that each rank that has asked was last sent.
    curious: BTreeMap<usize, Option<u64>>,
    /// The newest edition that the ranks have been woken for.
    announced: u64,
}

impl SubscriptionList {
    pub fn enter(&mut self, link: LinkId, rank: usize, subscriptions: Vec<Subscription>) -> Handled {
        if rank >= MAX_RANKS
            || self.count + subscriptions.len() > MAX_WISHES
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
    pub fn keep(&mut self, is_attached: impl Fn(LinkId) -> bool) {
        let before = self.count;
        self.by_rank.retain(|(link, _), subscriptions| {
            self.count -= if is_attached(*link) { 0 } else { subscriptions.len() };
            is_attached(*link)
        });
        self.edition += u64::from(self.count < before);
    }

    pub fn add_curious(&mut self, rank: usize) {
        self.curious.entry(rank).or_default();
    }

    /// To a rank that is about to be sent its [`Keep`](slabwire_wire::message::Keep), so that a frozen one is sent no more.
    /// `wanted` holds the list for the next rank.
    pub fn tell(&mut self, rank: usize, wanted: &mut Option<Arc<Wanted>>, out: &mut Outbox) {
        if self.curious.get_mut(&rank).is_some_and(|told| told.replace(self.edition) != Some(self.edition)) {
            let wanted = wanted.get_or_insert_with(|| {
                let mut subscriptions = Vec::from_iter(self.by_rank.values().flatten().cloned());
                subscriptions.sort_by(|a, b| a.variable.cmp(&b.variable));
                Arc::new(Wanted { edition: self.edition, subscriptions })
            });
            out.tell_rank(rank, Message::Wanted(wanted.clone()));
        }
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::replace(&mut self.announced, self.edition) != self.edition && !self.curious.is_empty()
    }
}
