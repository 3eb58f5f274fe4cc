//! How descriptions of steps go up the job's tree.
//!
//! Only the steps that the leader's [`Keep`] names are described, and both ends forget a description as soon as a `Keep`
//! no longer names its step. So the books stay small however many steps are held.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rangemap::{RangeMap, RangeSet};
use slabwire_data::outline::Outline;
use slabwire_job::{Handled, Violation};
use slabwire_wire::report::{Content, Holdings, Keep, Span, Stamp};

/// What some ranks have made of a step.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Description {
    Whole(ByAddress<Outline>),
    /// Why the ranks' parts do not fit together.
    Void(Arc<str>),
    Aborted,
}

/// Steps with consecutive numbers and indices, and one description.
pub(super) struct Described {
    pub steps: Range<u64>,
    pub first_index: u64,
    pub description: Description,
    pub stamps: Vec<Stamp>,
}

/// A value that is equal only to itself, so that runs of steps are merged without comparing their outlines.
#[derive(Debug)]
pub(super) struct ByAddress<T>(pub Arc<T>);

/// The sending end.
#[derive(Debug)]
pub(super) struct DescriptionSender {
    /// The most bytes that the receiver is made to hold for one of the `Keep`'s ranges, beside its first step.
    allowance: usize,
    sent: RangeSet<u64>,
    /// What the receiver holds for each sent step whose outline was a new one.
    costs: BTreeMap<u64, usize>,
    last: Option<Arc<Outline>>,
    is_flat: bool,
}

/// The receiving end.
#[derive(Debug, Default)]
pub(super) struct DescriptionReceiver {
    entries: RangeMap<u64, Entry>,
    stamps: BTreeMap<u64, Stamp>,
    last: Arc<Outline>,
    /// The highest step that has been described as whole, with its outline. It is never forgotten.
    newest: Option<(u64, Arc<Outline>)>,
}

#[derive(Debug, Clone, PartialEq)]
struct Entry {
    /// The index less the number, which stays the same while indices are consecutive.
    index_offset: u64,
    description: Description,
}

impl DescriptionSender {
    pub fn new(allowance: usize) -> Self {
        Self { allowance, sent: RangeSet::new(), costs: BTreeMap::new(), last: None, is_flat: false }
    }

    /// It must see every `Keep` that the receiver has sent.
    pub fn on_keep(&mut self, keep: &Keep) {
        if keep.is_flat && !self.is_flat {
            self.sent.clear();
        }
        self.is_flat = keep.is_flat;
        unnamed_steps(keep).into_iter().for_each(|steps| self.sent.remove(steps));
        self.costs.retain(|step, _| self.sent.contains(step));
    }

    /// Returns the spans that are to be sent now. `describe` is given steps that are due, and describes some of the
    /// first. If it cannot yet, the rest of that range waits too.
    pub fn fill(
        &mut self,
        keep: &Keep,
        holdings: &Holdings,
        mut describe: impl FnMut(Range<u64>) -> Option<Described>,
    ) -> Vec<Span> {
        let mut spans = Vec::new();
        for named in keep.described.iter().filter(|named| !named.is_empty()) {
            let mut bytes: usize = self.costs.range(named.start + 1..named.end).map(|(_, cost)| cost).sum();
            'named: for held in holdings.held_among(named.clone()) {
                while let Some(due) = { self.sent.gaps(&held).next() } {
                    let is_awaited = due.start == named.start;
                    let Some(described) =
                        (is_awaited || bytes < self.allowance).then(|| describe(due)).flatten()
                    else {
                        break 'named;
                    };
                    let cost = self.add(described, &mut spans);
                    bytes += if is_awaited { 0 } else { cost };
                }
            }
        }
        spans
    }

    /// Returns what the receiver will hold for it.
    fn add(&mut self, described: Described, spans: &mut Vec<Span>) -> usize {
        let Described { steps, first_index, description, mut stamps } = described;
        let mut cost = 0;
        let content = match description {
            Description::Aborted => Content::Aborted,
            Description::Void(reason) => Content::Void(reason.to_string()),
            Description::Whole(ByAddress(outline)) => match self.last.replace(outline.clone()) {
                Some(last) if Arc::ptr_eq(&last, &outline) => Content::Unchanged,
                last => {
                    let change = outline.change_from(&last.unwrap_or_default());
                    cost = outline.footprint_after(&change);
                    self.costs.insert(steps.start, cost);
                    Content::Changed(Box::new(change))
                }
            },
        };
        self.sent.insert(steps.clone());
        let continues = |span: &Span| {
            let is_alike = match (&span.content, &content) {
                (Content::Changed(_), Content::Unchanged) => true,
                (_, Content::Changed(_)) => false,
                (earlier, later) => earlier == later,
            };
            is_alike
                && span.steps.end == steps.start
                && span.first_index + (steps.start - span.steps.start) == first_index
        };
        match spans.last_mut() {
            Some(span) if continues(span) => {
                span.steps.end = steps.end;
                span.stamps.append(&mut stamps);
            }
            _ => spans.push(Span { steps, first_index, content, stamps }),
        }
        cost
    }
}

impl DescriptionReceiver {
    pub fn enter(&mut self, span: Span, job_size: usize) -> Handled {
        let Span { steps, first_index, content, stamps } = span;
        if steps.is_empty() {
            return Err(Violation("a description of no steps"));
        }
        let description = match content {
            Content::Aborted => Description::Aborted,
            Content::Void(reason) => Description::Void(reason.into()),
            Content::Unchanged => Description::Whole(ByAddress(self.last.clone())),
            Content::Changed(change) if change.is_sound(job_size) => {
                self.last = Arc::new(self.last.changed_by(&change));
                Description::Whole(ByAddress(self.last.clone()))
            }
            Content::Changed(_) => return Err(Violation("a layout out of bounds")),
        };
        if let Description::Whole(ByAddress(outline)) = &description
            && self.newest.as_ref().is_none_or(|(newest, _)| *newest < steps.end)
        {
            self.newest = Some((steps.end - 1, outline.clone()));
        }
        self.stamps.extend(steps.clone().zip(stamps));
        let index_offset = first_index.wrapping_sub(steps.start);
        self.entries.insert(steps, Entry { index_offset, description });
        Ok(())
    }

    /// Forgets the steps that the `Keep` does not name.
    pub fn on_keep(&mut self, keep: &Keep) {
        for steps in unnamed_steps(keep) {
            while let Some((&step, _)) = self.stamps.range(steps.clone()).next() {
                self.stamps.remove(&step);
            }
            self.entries.remove(steps);
        }
    }

    /// The step's description and index, and the end of the run of steps that go on from it alike.
    pub fn get(&self, step: u64) -> Option<(&Description, u64, u64)> {
        let (steps, entry) = self.entries.get_key_value(&step)?;
        Some((&entry.description, step.wrapping_add(entry.index_offset), steps.end))
    }

    /// The runs of steps that are described, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Range<u64>, &Description)> {
        self.entries.iter().map(|(steps, entry)| (steps, &entry.description))
    }

    pub fn stamps(&self, steps: Range<u64>) -> impl Iterator<Item = &Stamp> {
        self.stamps.range(steps).map(|(_, stamp)| stamp)
    }

    pub fn newest(&self) -> Option<&Arc<Outline>> {
        self.newest.as_ref().map(|(_, outline)| outline)
    }
}

fn unnamed_steps(keep: &Keep) -> Vec<Range<u64>> {
    let named = RangeSet::from_iter(keep.described.iter().filter(|steps| !steps.is_empty()).cloned());
    named.gaps(&(0..u64::MAX)).collect()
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
