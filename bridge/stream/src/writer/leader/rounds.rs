//! When the leader does its next round. A round costs a message to and from each rank, so rounds are spaced out.

use std::time::Duration;

use slabwire_job::{Outbox, Time};

/// Spacing rounds by this much for each rank bounds the leader's load, whatever the step rate.
const ROUND_PER_RANK: Duration = Duration::from_micros(20);
const SHORTEST_ROUND: Duration = Duration::from_micros(200);

/// Timers tick in milliseconds, so a few rounds may follow each other at once.
const ROUND_SLACK: Duration = Duration::from_millis(2);

pub(super) struct RoundTimer {
    /// Something has happened since the last round.
    pub has_news: bool,
    /// When a round is due even with no news.
    pub alarm: Option<Time>,
    spacing: Duration,
    not_before: Time,
}

impl RoundTimer {
    pub fn new(ranks: usize) -> Self {
        let spacing = SHORTEST_ROUND.max(ROUND_PER_RANK * ranks as u32);
        Self { has_news: true, alarm: None, spacing, not_before: Time::ZERO }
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
