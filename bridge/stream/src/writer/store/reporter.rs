//! Tells the leader which steps this rank holds. A report describes only the steps that are new since the last one.

use std::sync::Arc;

use slabwire_data::manifest::Layout;
use slabwire_wire::message::{Content, Report, Span};

use super::steps::Steps;

#[derive(Debug, Default)]
pub(super) struct Reporter {
    /// Something has changed since the last report.
    pub has_news: bool,
    /// Each `Keep` from the leader allows one report, so the leader sets the pace whatever the step rate.
    pub may_report: bool,
    /// The rank asks to be told what readers have subscribed to.
    pub needs_subscriptions: bool,
    /// The steps below this have been reported.
    reported: u64,
    last_layout: Option<Arc<Layout>>,
}

impl Reporter {
    /// A rank that needs the subscriptions asks for them before its first step.
    pub fn new(needs_subscriptions: bool) -> Self {
        Self { has_news: needs_subscriptions, needs_subscriptions, ..Self::default() }
    }

    /// Returns `None` if there is no news, or if it is not this rank's turn.
    pub fn report(&mut self, steps: &Steps, epoch: u64, closed: bool, with_stamps: bool) -> Option<Report> {
        if !(self.has_news && self.may_report) {
            return None;
        }
        self.has_news = false;
        self.may_report = false;
        let mut spans = Vec::new();
        let mut stamps = Vec::new();
        for (number, step) in steps.range(self.reported..) {
            let content = match (&step.layout, &self.last_layout) {
                (None, _) => Content::Aborted,
                (Some(layout), Some(last)) if Arc::ptr_eq(layout, last) => Content::Unchanged,
                (Some(layout), _) => Content::Changed(self.last_layout.insert(layout.clone()).clone()),
            };
            append(&mut spans, number, step.stamp.index, content);
            stamps.extend(with_stamps.then_some((number, step.stamp)));
        }
        self.reported = steps.ended;
        Some(Report {
            epoch,
            ended: steps.ended,
            next_index: steps.next_index,
            held: steps.held_ranges(),
            spans,
            stamps,
            closed,
            needs_subscriptions: self.needs_subscriptions,
        })
    }
}

/// Adds a step to the last span if it carries that on, and otherwise begins a new span.
fn append(spans: &mut Vec<Span>, number: u64, index: u64, content: Content) {
    let continues = |span: &Span| {
        let same_content = match content {
            Content::Aborted => matches!(span.content, Content::Aborted),
            Content::Unchanged => !matches!(span.content, Content::Aborted),
            Content::Changed(_) => false,
        };
        same_content && span.steps.end == number && span.first_index + (number - span.steps.start) == index
    };
    match spans.last_mut() {
        Some(span) if continues(span) => span.steps.end += 1,
        _ => spans.push(Span { steps: number..number + 1, first_index: index, content }),
    }
}
