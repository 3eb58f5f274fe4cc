//! Gathers the readers' subscriptions, and passes them to the writer's ranks that ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use slabwire_data::subscription::{Subscription, Wanted};
use slabwire_data::{Error, Result};
use slabwire_job::{MAX_RANKS, Violation};
use slabwire_peer::LinkId;

/// A list of this many subscriptions still fits in a frame.
const MAX_SUBSCRIPTIONS: usize = 1 << 17;

#[derive(Debug, Default)]
pub(super) struct SubscriptionList {
    /// By each reader's link, and then by its ranks.
    by_reader: BTreeMap<LinkId, BTreeMap<usize, Vec<Subscription>>>,
    count: usize,
    /// It rises with every change to the list.
    pub edition: u64,
    /// The list as it was last made for the writer's ranks. None is made until one of them asks.
    list: Option<Arc<Wanted>>,
}

impl SubscriptionList {
    /// Replaces a reader rank's subscriptions. The inner error is for the reader, if there are too many.
    pub fn enter(
        &mut self,
        link: LinkId,
        rank: usize,
        subscriptions: Vec<Subscription>,
    ) -> Result<Result<()>, Violation> {
        if rank >= MAX_RANKS || !subscriptions.iter().all(Subscription::is_sound) {
            return Err(Violation("subscriptions that are unsound"));
        }
        let by_rank = self.by_reader.entry(link).or_default();
        let count = self.count + subscriptions.len() - by_rank.get(&rank).map_or(0, Vec::len);
        if count > MAX_SUBSCRIPTIONS {
            return Ok(Err(Error::Invalid(format!(
                "the ranks of the writer's readers have {count} subscriptions together, but the limit is {MAX_SUBSCRIPTIONS}; \
                 join selections with a union, or use get"
            ))));
        }
        self.count = count;
        by_rank.insert(rank, subscriptions);
        self.edition += 1;
        Ok(Ok(()))
    }

    /// Forgets the readers that have gone.
    pub fn retain(&mut self, is_attached: impl Fn(LinkId) -> bool) {
        let before = self.count;
        self.by_reader.retain(|link, by_rank| {
            self.count -= if is_attached(*link) { 0 } else { by_rank.values().map(Vec::len).sum() };
            is_attached(*link)
        });
        self.edition += u64::from(self.count < before);
    }

    /// Makes the list for the ranks anew if it is out of date, and returns whether it was.
    pub fn update_list(&mut self) -> bool {
        if self.list.as_ref().is_some_and(|list| list.edition == self.edition) {
            return false;
        }
        let mut subscriptions =
            Vec::from_iter(self.by_reader.values().flat_map(BTreeMap::values).flatten().cloned());
        subscriptions.sort_by(|a, b| a.variable.cmp(&b.variable));
        self.list = Some(Arc::new(Wanted { edition: self.edition, subscriptions }));
        true
    }

    pub fn list(&self) -> Option<&Arc<Wanted>> {
        self.list.as_ref()
    }
}
