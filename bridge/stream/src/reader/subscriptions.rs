//! A reader rank's subscriptions, and what each amounts to in a step.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use super::fetcher::FetchPlan;
use slabwire_data::manifest::Manifest;
use slabwire_data::subscription::{Subscription, part_name};
use slabwire_data::{Error, Result, Selection, Variable};
use slabwire_job::{Outbox, Time};

/// Far longer than a subscription takes to reach the writer's ranks.
const STALL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    /// By label, oldest first. A writer that retains only what is subscribed goes on with an older one until it has
    /// heard of a newer.
    labels: BTreeMap<String, Vec<ActiveSubscription>>,
    ids: RandomState,
    count: u64,
    has_news: bool,
    stalled_since: Option<Time>,
}

#[derive(Debug)]
struct ActiveSubscription {
    id: u64,
    name: String,
    selection: Selection,
    /// The first offer that holds its part.
    granted_from: Option<u64>,
    is_told: bool,
    /// Good for as long as the variable's blocks stay where they are.
    order: Option<(Arc<Variable>, Result<Arc<FetchPlan>>)>,
}

/// A label, the selection that applies to it, and how to fetch that.
pub(super) type Applied = (String, Selection, Result<Arc<FetchPlan>>);

impl Subscriptions {
    pub fn add(&mut self, label: &str, name: &str, selection: Selection) {
        let line = self.labels.entry(label.to_owned()).or_default();
        if line.last().is_some_and(|last| (&*last.name, &last.selection) == (name, &selection)) {
            return;
        }
        // The one in force stays, and so does the next, or a slider that keeps moving would show nothing new.
        line.retain(|old| old.name == name && old.is_told);
        line.truncate(2);
        (self.count, self.has_news) = (self.count + 1, true);
        let id = self.ids.hash_one(self.count);
        line.push(ActiveSubscription {
            id,
            name: name.to_owned(),
            selection,
            granted_from: None,
            is_told: false,
            order: None,
        });
    }

    pub fn remove(&mut self, label: &str) {
        self.has_news |= self.labels.remove(label).is_some();
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// For another run of the writer.
    pub fn renew(&mut self) {
        for line in self.labels.values_mut() {
            line.drain(..line.len() - 1);
            line[0].granted_from = None;
        }
        self.has_news = true;
    }

    pub fn grant(&mut self, ids: &[u64], offer: u64) {
        let granted =
            self.labels.values_mut().flatten().filter(|subscription| ids.contains(&subscription.id));
        granted.for_each(|subscription| _ = subscription.granted_from.get_or_insert(offer));
    }

    /// The writer skips steps while its subscriptions do not fit, and without a step no newer one replaces an older. So when no
    /// step comes, the older ones are given up.
    pub fn review(&mut self, has_steps: bool, now: Time, out: &mut Outbox) {
        if has_steps || self.labels.values().all(|line| line.len() == 1) {
            self.stalled_since = None;
        } else if out.is_due(*self.stalled_since.get_or_insert(now) + STALL, now) {
            self.labels.values_mut().for_each(|line| drop(line.drain(..line.len() - 1)));
            (self.has_news, self.stalled_since) = (true, None);
        }
    }

    /// All of them, if they have changed. `place` is this rank, and the number of ranks.
    pub fn take_subscriptions(&mut self, place: (usize, usize)) -> Option<Vec<Subscription>> {
        let subscriptions = self.labels.values_mut().flatten().map(
            |ActiveSubscription { id, name, selection, is_told, .. }| {
                *is_told = true;
                let axes = if selection.is_composite() { Vec::new() } else { selection.axes().to_vec() };
                Subscription { id: *id, variable: name.clone(), axes, place }
            },
        );
        std::mem::take(&mut self.has_news).then(|| subscriptions.collect())
    }

    /// Offers come here in order.
    pub fn apply(&mut self, manifest: &Manifest, offer: u64, place: (usize, usize)) -> Vec<Applied> {
        let mut applied = Vec::new();
        for (label, line) in &mut self.labels {
            let variable = manifest.find(&line[0].name);
            let is_whole =
                manifest.edition.is_none() || variable.is_some_and(|variable| variable.is_static());
            let is_held = |subscription: &ActiveSubscription| {
                is_whole || subscription.granted_from.is_some_and(|from| from <= offer)
            };
            if let Some(newest) = line.iter().rposition(is_held) {
                self.has_news |= line.drain(..newest).count() > 0;
                let (part, subscription) = (manifest.find(&part_name(line[0].id)), &mut line[0]);
                let order = variable.map(|variable| subscription.order(variable, part, place));
                applied.extend(order.map(|order| (label.clone(), subscription.selection.clone(), order)));
            }
        }
        applied
    }
}

impl ActiveSubscription {
    fn order(
        &mut self,
        variable: &Arc<Variable>,
        part: Option<&Arc<Variable>>,
        place: (usize, usize),
    ) -> Result<Arc<FetchPlan>> {
        let source = part.unwrap_or(variable);
        let fits = |(old, order): &&(Arc<Variable>, Result<Arc<FetchPlan>>)| {
            let is_like = |old: &Variable| old.shape() == variable.shape() && old.fill() == variable.fill();
            Arc::ptr_eq(old, source)
                || (old.name == source.name
                    && old.array == source.array
                    && order.as_ref().is_ok_and(|order| is_like(&order.variable)))
        };
        if let Some((_, order)) = self.order.as_ref().filter(fits) {
            return order.clone();
        }
        self.order.insert((source.clone(), order(variable, part, &self.selection, place))).1.clone()
    }
}

pub(super) fn order(
    variable: &Arc<Variable>,
    part: Option<&Arc<Variable>>,
    selection: &Selection,
    (rank, ranks): (usize, usize),
) -> Result<Arc<FetchPlan>> {
    let section = selection.resolve(variable.shape(), rank, ranks);
    match section.and_then(|section| FetchPlan::new(variable.clone(), part.map(|part| &**part), section)) {
        Ok(order) => Ok(Arc::new(order)),
        Err(error) => Err(Error::Invalid(format!("selection of {:?} {error}", variable.name))),
    }
}
