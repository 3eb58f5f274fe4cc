//! Records which steps each rank holds. A step that all ranks hold is *judged*: it is whole, void or aborted.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeMap;
use slabwire_data::manifest::{Layout, Manifest};
use slabwire_job::{Handled, Violation};
use slabwire_wire::message::{Content, Report, Stamp};
use tracing::warn;

#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub ranks: Vec<RankRecord>,
    /// Every rank has ended the steps below this.
    pub judged: u64,
    /// The verdicts on the steps that every rank still holds.
    verdicts: RangeMap<u64, Verdict>,
    stamps: RangeMap<u64, Stamp>,
    /// The last layouts that were assembled, and what came of it.
    assembled: Option<(Vec<ByAddress<Layout>>, Verdict)>,
    /// The manifest of the newest step that was whole.
    pub manifest: Option<Arc<Manifest>>,
    /// The first disagreement between ranks that made a step void.
    pub first_void: Option<String>,
}

/// What one rank has reported.
#[derive(Debug, Clone, Default)]
pub(super) struct RankRecord {
    pub ended: u64,
    pub next_index: u64,
    pub closed: bool,
    held: Vec<Range<u64>>,
    /// Its held steps that are not judged yet.
    entries: RangeMap<u64, Entry>,
    layout: Option<ByAddress<Layout>>,
}

#[derive(Debug, Clone, PartialEq)]
struct Entry {
    /// The index less the number, which stays the same while indices are consecutive.
    index_offset: u64,
    /// Aborted steps have no layout.
    layout: Option<ByAddress<Layout>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Verdict {
    Whole(ByAddress<Manifest>),
    /// Why the ranks' parts do not fit together.
    Void(Arc<str>),
    Aborted,
}

/// A value that is equal only to itself, so that runs of steps are merged without comparing their layouts.
#[derive(Debug)]
pub(super) struct ByAddress<T>(pub Arc<T>);

impl Ledger {
    pub fn new(size: usize) -> Self {
        Self { ranks: vec![RankRecord::default(); size], ..Self::default() }
    }

    pub fn enter(&mut self, rank: usize, report: Report) -> Handled {
        let record = &mut self.ranks[rank];
        let mut ranges = report.held.iter().chain(report.spans.iter().map(|span| &span.steps));
        let is_sound = (record.ended..=i64::MAX as u64).contains(&report.ended)
            && ranges.all(|range| range.start < range.end && range.end <= report.ended)
            && report.held.is_sorted_by(|a, b| a.end < b.start)
            && report.stamps.iter().all(|(step, _)| *step < report.ended);
        if !is_sound {
            return Err(Violation("a report of steps that it has not ended"));
        }
        for span in report.spans {
            if let Content::Changed(layout) = &span.content {
                layout
                    .all_arrays()
                    .try_for_each(|(_, array)| array.check())
                    .map_err(|_| Violation("a layout out of bounds"))?;
                record.layout = Some(ByAddress(layout.clone()));
            }
            let layout = record.layout.clone().filter(|_| !matches!(span.content, Content::Aborted));
            record.entries.insert(
                span.steps.clone(),
                Entry { index_offset: span.first_index.wrapping_sub(span.steps.start), layout },
            );
        }
        keep_only(&mut record.entries, &report.held);
        if rank == 0 {
            self.stamps.extend(report.stamps.into_iter().map(|(step, stamp)| (step..step + 1, stamp)));
            keep_only(&mut self.stamps, &report.held);
        }
        record.ended = report.ended;
        record.next_index = report.next_index;
        record.closed = report.closed;
        record.held = report.held;
        Ok(())
    }

    /// Judges the steps that all ranks have ended since the last call. The work grows with the number of
    /// layouts, not of steps.
    pub fn settle(&mut self) {
        let common = self.ranks[1..]
            .iter()
            .fold(self.ranks[0].held.clone(), |common, record| intersect(&common, &record.held));
        keep_only(&mut self.verdicts, &common);
        for range in common {
            let mut step = range.start.max(self.judged);
            while step < range.end
                && let Some((end, verdict)) = self.judge(step)
            {
                self.verdicts.insert(step..end.min(range.end), verdict);
                step = end;
            }
        }
        let judged = self.ranks.iter().map(|record| record.ended).min().unwrap_or_default();
        if judged > self.judged {
            self.judged = judged;
            self.ranks.iter_mut().for_each(|record| record.entries.remove(0..judged));
        }
    }

    /// Returns `None` unless every rank holds the step.
    pub fn verdict(&self, step: u64) -> Option<(&Verdict, &Stamp)> {
        self.verdicts.get(&step).zip(self.stamps.get(&step))
    }

    /// The first step from `step` on that is not known to be aborted.
    pub fn past_aborted(&self, step: u64) -> u64 {
        self.verdicts
            .get_key_value(&step)
            .filter(|(_, verdict)| **verdict == Verdict::Aborted)
            .map_or(step, |(steps, _)| steps.end)
    }

    /// The newest step that every rank holds and none aborted.
    pub fn newest(&self) -> Option<u64> {
        self.verdicts
            .iter()
            .rev()
            .find(|(_, verdict)| **verdict != Verdict::Aborted)
            .map(|(steps, _)| steps.end - 1)
    }

    /// Whether some rank has passed the step and does not hold it.
    pub fn is_lost(&self, step: u64) -> bool {
        self.ranks
            .iter()
            .any(|record| step < record.ended && !record.held.iter().any(|held| held.contains(&step)))
    }

    /// The step from which on no rank lacks any step that it has ended.
    pub fn unbroken_from(&self) -> u64 {
        let start = |record: &RankRecord| {
            record.held.last().filter(|held| held.end == record.ended).map_or(record.ended, |held| held.start)
        };
        self.ranks.iter().map(start).max().unwrap_or_default()
    }

    /// The number of steps that the fastest rank has ended.
    pub fn most_ended(&self) -> u64 {
        self.ranks.iter().map(|record| record.ended).max().unwrap_or_default()
    }

    /// The rank that closed after the fewest steps, and that number.
    pub fn first_closed(&self) -> Option<(usize, u64)> {
        let closed = self.ranks.iter().enumerate().filter(|(_, record)| record.closed);
        closed.map(|(rank, record)| (rank, record.ended)).min_by_key(|&(_, ended)| ended)
    }

    /// The first step that can never be whole, because a rank has closed before it.
    pub fn until(&self) -> Option<u64> {
        self.first_closed().map(|(_, ended)| ended)
    }

    /// The lowest rank that has not closed.
    pub fn first_unclosed(&self) -> Option<usize> {
        self.ranks.iter().position(|record| !record.closed)
    }

    /// The verdict on `step`, and the end of the run of steps that share it.
    fn judge(&mut self, step: u64) -> Option<(u64, Verdict)> {
        let entries: Vec<_> =
            self.ranks.iter().map(|record| record.entries.get_key_value(&step)).collect::<Option<_>>()?;
        let end = entries.iter().map(|(steps, _)| steps.end).min()?;
        let Some(layouts) = entries.iter().map(|(_, entry)| entry.layout.clone()).collect::<Option<Vec<_>>>()
        else {
            return Some((end, Verdict::Aborted));
        };
        let index = |rank: usize| step.wrapping_add(entries[rank].1.index_offset);
        let verdict = if let Some(rank) = (1..entries.len()).find(|&rank| index(rank) != index(0)) {
            Verdict::Void(
                format!(
                    "rank 0 gives it the index {}, but rank {rank} gives {}; every rank must end every step",
                    index(0),
                    index(rank)
                )
                .into(),
            )
        } else {
            match &self.assembled {
                Some((earlier, verdict)) if *earlier == layouts => verdict.clone(),
                _ => {
                    let verdict = match Manifest::assemble(layouts.iter().map(|layout| &*layout.0)) {
                        Ok(manifest) => {
                            Verdict::Whole(ByAddress(self.manifest.insert(Arc::new(manifest)).clone()))
                        }
                        Err(reason) => Verdict::Void(reason.into()),
                    };
                    self.assembled.insert((layouts, verdict)).1.clone()
                }
            }
        };
        if let (Verdict::Void(reason), None) = (&verdict, &self.first_void) {
            let void = self.first_void.insert(format!("step {} is void: {reason}", index(0)));
            warn!("{void}");
        }
        Some((end, verdict))
    }
}

/// Removes everything outside `ranges`, which ascend.
fn keep_only<V: Clone + PartialEq>(map: &mut RangeMap<u64, V>, ranges: &[Range<u64>]) {
    let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
    let ends = ranges.iter().map(|range| range.start).chain([u64::MAX]);
    starts.zip(ends).filter(|(start, end)| start < end).for_each(|(start, end)| map.remove(start..end));
}

/// The ranges that lie in both lists, which ascend.
fn intersect(a: &[Range<u64>], b: &[Range<u64>]) -> Vec<Range<u64>> {
    let overlaps = a.iter().flat_map(|a| {
        let touching = b[b.partition_point(|b| b.end <= a.start)..].iter().take_while(|b| b.start < a.end);
        touching.map(|b| a.start.max(b.start)..a.end.min(b.end))
    });
    overlaps.collect()
}

impl<T> Clone for ByAddress<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for ByAddress<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
