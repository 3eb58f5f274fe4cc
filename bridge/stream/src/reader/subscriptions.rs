//! A reader rank's subscriptions: which of them applies to a step, and the plan that was last made for each.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::manifest::Manifest;
use slabwire_data::subscription::{Subscription, part_name};
use slabwire_data::{Result, Selection, Variable};
use slabwire_job::{Outbox, Time};

use super::plan::{Check, FetchPlan, PlanInputs};
use super::query::{Goal, Query, Task};

/// After this long without a step, older subscriptions are given up. It is far longer than a subscription takes to
/// reach the writer's ranks.
const STALL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    /// The versions of each label's subscription, oldest first. A writer that retains only what is subscribed goes on
    /// with an older version until it has heard of a newer one.
    labels: BTreeMap<String, Vec<ActiveSubscription>>,
    /// An id is the hash of `count`, so that the ids of different ranks and readers differ.
    ids: RandomState,
    count: u64,
    /// The list has changed since it was last sent.
    has_changed: bool,
    stalled_since: Option<Time>,
}

#[derive(Debug)]
struct ActiveSubscription {
    id: u64,
    name: String,
    query: Query,
    /// The first offer that holds its part.
    granted_from: Option<u64>,
    is_sent: bool,
    /// One for each of its tasks.
    cached: Vec<CachedPlan>,
}

/// The outcome of planning. It is good while the variable keeps its shape, and the blocks of `source` their places.
#[derive(Debug, Clone)]
struct CachedPlan {
    variable: Arc<Variable>,
    source: Arc<Variable>,
    /// What was taken from a level of an adaptive grid, which depends on the other levels too.
    of_level: Option<Selection>,
    plan: Result<Arc<FetchPlan>>,
}

/// A subscription that applies to an offer, and that may still need plans.
#[derive(Debug)]
pub(super) struct Chosen {
    label: String,
    name: String,
    id: u64,
    query: Query,
    tasks: Result<Vec<(PlanInputs, Goal, Option<CachedPlan>)>>,
}

/// A subscription that applies to an offer, with its tasks or the reason why it does not fit the step.
pub(super) struct Planned {
    pub label: String,
    pub name: String,
    pub query: Query,
    pub tasks: Result<Vec<Task>>,
    id: u64,
    plans: Vec<CachedPlan>,
}

impl Subscriptions {
    pub fn add(&mut self, label: &str, name: &str, query: Query) {
        let versions = self.labels.entry(label.to_owned()).or_default();
        if versions.last().is_some_and(|last| (&*last.name, &last.query) == (name, &query)) {
            return;
        }
        // The version in force stays, and so does the next one. Otherwise a slider that keeps moving would show nothing new.
        versions.retain(|old| old.name == name && old.is_sent);
        versions.truncate(2);
        self.count += 1;
        self.has_changed = true;
        let id = self.ids.hash_one(self.count);
        versions.push(ActiveSubscription {
            id,
            name: name.to_owned(),
            query,
            granted_from: None,
            is_sent: false,
            cached: Vec::new(),
        });
    }

    pub fn remove(&mut self, label: &str) {
        self.has_changed |= self.labels.remove(label).is_some();
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// Prepares for another run of the writer, which has granted nothing yet.
    pub fn renew(&mut self) {
        for versions in self.labels.values_mut() {
            versions.drain(..versions.len() - 1);
            versions[0].granted_from = None;
        }
        self.has_changed = true;
    }

    /// Notes that the writer holds the parts of these subscriptions from this offer on.
    pub fn grant(&mut self, ids: &[u64], offer: u64) {
        let granted =
            self.labels.values_mut().flatten().filter(|subscription| ids.contains(&subscription.id));
        granted.for_each(|subscription| _ = subscription.granted_from.get_or_insert(offer));
    }

    /// Gives up the older versions of each subscription if no step has come for a while.
    ///
    /// The writer skips steps while the subscribed parts do not fit its memory, and only a step lets a newer version
    /// replace an older one. So a version that is too large would otherwise stop the stream for good.
    pub fn drop_stalled(&mut self, has_steps: bool, now: Time, out: &mut Outbox) {
        if has_steps || self.labels.values().all(|versions| versions.len() == 1) {
            self.stalled_since = None;
        } else if out.is_due(*self.stalled_since.get_or_insert(now) + STALL, now) {
            self.labels.values_mut().for_each(|versions| drop(versions.drain(..versions.len() - 1)));
            self.has_changed = true;
            self.stalled_since = None;
        }
    }

    /// Returns all subscriptions, if they have changed since the last call. `place` is this rank, and the number of ranks.
    pub fn take_if_changed(&mut self, place: (usize, usize)) -> Option<Vec<Subscription>> {
        let subscriptions = self.labels.values_mut().flatten().flat_map(
            |ActiveSubscription { id, name, query, is_sent, .. }| {
                *is_sent = true;
                let names = query.wanted_names(name);
                // A reduction that needs other variables takes them all whole, so that their blocks match.
                let axes = match &*query {
                    Query::Array(selection) | Query::Reduced(selection, _)
                        if !selection.is_composite() && names.len() == 1 =>
                    {
                        selection.axes()
                    }
                    _ => &[],
                };
                let wanted = |variable| Subscription { id: *id, variable, axes: axes.to_vec(), place };
                Vec::from_iter(names.into_iter().map(wanted))
            },
        );
        std::mem::take(&mut self.has_changed).then(|| subscriptions.collect())
    }

    /// Chooses the version of each subscription that applies to this offer. Offers must come here in order.
    pub fn choose(&mut self, manifest: &Manifest, offer: u64, place: (usize, usize)) -> Vec<Chosen> {
        let mut chosen = Vec::new();
        for (label, versions) in &mut self.labels {
            let variable = manifest.find(&versions[0].name);
            let is_whole =
                manifest.edition.is_none() || variable.is_some_and(|variable| variable.is_static());
            let is_held = |subscription: &ActiveSubscription| {
                is_whole || subscription.granted_from.is_some_and(|from| from <= offer)
            };
            let Some(newest) = versions.iter().rposition(is_held) else { continue };
            self.has_changed |= versions.drain(..newest).count() > 0;
            let ActiveSubscription { id, name, query, cached, .. } = &versions[0];
            let Some(tasks) = query.inputs(manifest, name, place) else { continue };
            let with_cache = |(mut inputs, goal): (PlanInputs, Goal)| {
                inputs.part = manifest.find(&part_name(*id)).cloned();
                let cached = cached.iter().find(|cached| cached.fits(&inputs)).cloned();
                (inputs, goal, cached)
            };
            let tasks = tasks.map(|tasks| tasks.into_iter().map(with_cache).collect());
            chosen.push(Chosen {
                label: label.clone(),
                name: name.clone(),
                id: *id,
                query: query.clone(),
                tasks,
            });
        }
        chosen
    }

    /// Keeps the plans for later steps, unless the user has ended or replaced their subscription in the meantime.
    pub fn cache(&mut self, planned: &mut Planned) {
        if let Some(versions) = self.labels.get_mut(&planned.label)
            && let Some(subscription) = versions.iter_mut().find(|version| version.id == planned.id)
        {
            subscription.cached = std::mem::take(&mut planned.plans);
        }
    }
}

impl CachedPlan {
    /// Whether planning from `inputs` would come to the same.
    fn fits(&self, inputs: &PlanInputs) -> bool {
        if self.of_level.as_ref().is_some_and(|selection| *selection != inputs.selection) {
            return false;
        }
        let source = inputs.source();
        let is_alike =
            |old: &Variable| old.shape() == inputs.variable.shape() && old.fill() == inputs.variable.fill();
        (Arc::ptr_eq(&self.variable, &inputs.variable) && Arc::ptr_eq(&self.source, source))
            || (self.source.name == source.name
                && self.source.array == source.array
                && self.plan.as_ref().is_ok_and(|plan| is_alike(&plan.variable)))
    }
}

impl Chosen {
    pub fn needs_plan(&self) -> bool {
        self.tasks.iter().flatten().any(|(.., cached)| cached.is_none())
    }

    /// What the plans that it still lacks are to be made from.
    pub fn unplanned(&mut self) -> impl Iterator<Item = &mut PlanInputs> {
        self.tasks.iter_mut().flatten().filter(|(.., cached)| cached.is_none()).map(|(inputs, ..)| inputs)
    }

    /// Makes the plans that the cache lacks. That can take seconds, so never call it with the lock held.
    pub fn plan(self, check: Check<'_>) -> Planned {
        let Self { label, name, id, query, tasks } = self;
        let mut plans = Vec::new();
        let mut task = |(inputs, goal, cached): (PlanInputs, Goal, Option<CachedPlan>)| {
            let cached = cached.unwrap_or_else(|| CachedPlan {
                plan: inputs.plan(check),
                source: inputs.source().clone(),
                of_level: matches!(goal, Goal::Level(_)).then_some(inputs.selection),
                variable: inputs.variable,
            });
            let plan = cached.plan.clone();
            plans.push(cached);
            Task::new(plan?, goal)
        };
        let tasks = tasks.and_then(|tasks| tasks.into_iter().map(&mut task).collect());
        Planned { label, name, query, tasks, id, plans }
    }
}
