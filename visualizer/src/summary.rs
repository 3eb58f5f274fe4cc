//! The statistics and the histogram of a whole field, which the writer's ranks compute. Only rank 0 asks for them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use slabwire::raw::{log_range, mesh_names};
use slabwire::{Axis, Reduction, Step};

use crate::reduced::Quantity;
use crate::source::{Need, Source, fetch_each, is_subscribed};
use crate::subject::{Subject, Support};
use crate::view::{Detail, View};

const BINS: usize = 48;

/// A field of up to this many cells is summed up in every step.
const MAX_EVERY_STEP: usize = 1 << 22;

/// After a larger one has been summed up, steps pass without that for this many times as long as it took.
const REST: u32 = 10;

/// One summary is kept for each browser that there may be.
const MAX_KEPT: usize = 16;

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// For a large field, it may be an earlier step than the frame's.
    pub step: u64,
    time: Option<f64>,
    /// How many cells have a finite value, and how many have none.
    count: usize,
    lacking: usize,
    /// The minimum, the mean and the maximum, if there is any value.
    pub statistics: Option<[f64; 3]>,
    /// The values at the ends of the histogram. On a logarithmic scale, the first bin also has all lower values.
    ends: (f64, f64),
    is_log: bool,
    counts: Vec<i64>,
}

/// How a view's field is summed up.
pub struct Summing<'a> {
    quantity: Quantity<'a>,
    is_log: bool,
}

/// The latest summaries, newest last.
#[derive(Default)]
pub struct Summaries(VecDeque<Kept>);

struct Kept {
    needs: [Need; 2],
    summary: Arc<Summary>,
    next_due: Instant,
}

impl<'a> Summing<'a> {
    /// Returns `None` if the writer cannot sum the field up, or if the frame has all of it anyway.
    pub fn of(subject: &Subject<'a>, view: &View, source: &Source) -> Option<Self> {
        let quantity = Quantity::of(subject, view, source).filter(|quantity| !quantity.shape.is_empty())?;
        let slices = view.patches(quantity.shape, 0, false);
        let is_all_shown = subject.support == Support::Grid && slices[0].count == quantity.shape;
        // The writer knows only the stored numbers, whose logarithms would not do.
        let is_log = view.log && quantity.packing.is_proportional();
        (!is_all_shown).then_some(Self { quantity, is_log })
    }

    /// Returns what to subscribe to.
    pub fn subscriptions(&self) -> impl Iterator<Item = Need> + use<> {
        let is_small = self.cells() <= MAX_EVERY_STEP;
        self.needs().into_iter().filter(move |_| is_small)
    }

    fn cells(&self) -> usize {
        self.quantity.shape.iter().product()
    }

    /// The writer counts no ghosts, so they cannot be told from cells that have no value.
    fn has_ghosts(&self, step: &Step) -> bool {
        let ghosts = self.quantity.variable.mesh().map(|mesh| mesh_names::of(mesh, mesh_names::GHOSTS));
        ghosts.is_some_and(|ghosts| step.variables().any(|own| own.name() == ghosts))
    }

    fn needs(&self) -> [Need; 2] {
        let histogram =
            if self.is_log { Reduction::log_histogram(BINS) } else { Reduction::histogram(BINS, None) };
        [Reduction::stats(), histogram]
            .map(|reduction| self.quantity.need(vec![Axis::ALL; self.quantity.shape.len()], reduction))
    }

    fn fetch(&self, step: &Step) -> slabwire::Result<Summary> {
        let mut stats = None;
        let mut counts = Vec::new();
        fetch_each(step, &self.needs(), |place, array| {
            match place {
                0 => stats = Some(array.stats()?),
                _ => counts = array.values()?.to_vec(),
            }
            Ok(())
        })?;
        let stats = stats.filter(|stats| stats.count > 0);
        let packing = self.quantity.packing;
        let mut statistics = stats.map(|own| [own.min, own.mean, own.max].map(|value| packing.unpack(value)));
        if packing.is_falling() {
            statistics.iter_mut().for_each(|statistics| statistics.reverse());
            counts.reverse();
        }
        let log_ends = stats.and_then(|own| log_range((own.min, own.max))).filter(|_| self.is_log);
        let ends = log_ends.map(|(low, high)| (packing.unpack(low), packing.unpack(high)));
        let count = stats.map_or(0, |stats| stats.count as usize);
        Ok(Summary {
            step: step.index(),
            time: step.time(),
            count,
            lacking: if self.has_ghosts(step) { 0 } else { self.cells().saturating_sub(count) },
            statistics,
            ends: ends.or(statistics.map(|[low, _, high]| (low, high))).unwrap_or((0.0, 1.0)),
            is_log: log_ends.is_some(),
            counts,
        })
    }
}

impl Summaries {
    /// Returns this step's summary, or an earlier one if the frame is not to wait for that.
    pub fn get(&mut self, summing: &Summing, step: &Step, detail: Detail) -> Option<Arc<Summary>> {
        let needs = summing.needs();
        let place = self.0.iter().position(|kept| kept.needs == needs);
        let mut kept = place.and_then(|place| self.0.remove(place));
        let is_due = |kept: &Kept| {
            detail.is_held || summing.cells() <= MAX_EVERY_STEP || Instant::now() >= kept.next_due
        };
        let is_wanted = match &kept {
            Some(kept) if kept.summary.step == step.index() => false,
            _ if needs.iter().all(|need| is_subscribed(step, need)) => true,
            _ if detail.is_rough && summing.cells() > MAX_EVERY_STEP => false,
            kept => kept.as_ref().is_none_or(is_due),
        };
        let start = Instant::now();
        // If the step is gone, the frame makes do with what there is, and the page says so.
        if is_wanted && let Ok(summary) = summing.fetch(step) {
            let took = start.elapsed().max(Duration::from_millis(1));
            kept = Some(Kept { needs, summary: Arc::new(summary), next_due: Instant::now() + REST * took });
        }
        let summary = kept.as_ref().map(|kept| kept.summary.clone());
        self.0.extend(kept);
        self.0.drain(..self.0.len().saturating_sub(MAX_KEPT));
        summary
    }
}
