//! When a leader or a gatherer does its next round. Spacing rounds out bounds their cost, whatever the step rate.

use std::time::Duration;

use crate::{Outbox, Time};

/// A gatherer's round costs a message to and from each child, so rounds are this far apart for each.
const ROUND_PER_CHILD: Duration = Duration::from_micros(20);

/// Timers tick in milliseconds, so a few rounds may follow each other at once.
const ROUND_SLACK: Duration = Duration::from_millis(2);

pub struct RoundTimer {
    /// Something has happened since the last round.
    pub has_news: bool,
    /// When a round is due even with no news.
    pub alarm: Option<Time>,
    spacing: Duration,
    not_before: Time,
}

impl RoundTimer {
    pub fn new(spacing: Duration) -> Self {
        Self { has_news: true, alarm: None, spacing, not_before: Time::ZERO }
    }

    pub fn for_children(children: usize) -> Self {
        Self::new(ROUND_PER_CHILD * (children - 1) as u32)
    }

    /// Whether there is a reason for a round.
    pub fn is_wanted(&self, now: Time, out: &mut Outbox) -> bool {
        self.has_news || self.alarm.is_some_and(|alarm| out.is_due(alarm, now))
    }

    /// Begins a round, or returns false if the last one is too recent.
    pub fn try_begin(&mut self, now: Time, out: &mut Outbox) -> bool {
        if !out.is_due(self.not_before, now) {
            return false;
        }
        self.has_news = false;
        self.not_before = self.not_before.max(now.saturating_sub(ROUND_SLACK)) + self.spacing;
        true
    }
}
