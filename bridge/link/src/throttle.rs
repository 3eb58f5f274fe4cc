//! Holds all of an endpoint's connections to `max_rate` together.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// A frame of at most this many bytes is taken for control, and never waits. Longer ones carry users' messages.
pub(crate) const MAX_UNTHROTTLED: usize = 4 << 10;

/// Timers fire late by about this much, so a sender may catch up on this much unused time.
const SLACK: Duration = Duration::from_millis(5);

/// Clones share one limit. Without a limit, nothing is held back.
#[derive(Debug, Clone)]
pub(crate) struct Throttle(Option<Arc<Limit>>);

#[derive(Debug)]
struct Limit {
    bytes_per_second: f64,
    /// When all that has been sent would have left, at that rate.
    busy_until: Mutex<Instant>,
}

impl Throttle {
    pub fn new(bytes_per_second: Option<f64>) -> Self {
        let limit =
            |bytes_per_second| Arc::new(Limit { bytes_per_second, busy_until: Instant::now().into() });
        Self(bytes_per_second.map(limit))
    }

    /// Counts bytes that are being sent.
    pub fn charge(&self, bytes: usize) {
        if let Some(limit) = &self.0 {
            let duration = Duration::from_secs_f64(bytes as f64 / limit.bytes_per_second);
            let mut busy_until = limit.busy_until();
            *busy_until = busy_until.max(Instant::now() - SLACK) + duration;
        }
    }

    /// Waits until the rate allows more to be sent.
    pub async fn ready(&self) {
        let Some(limit) = &self.0 else { return };
        let busy_until = *limit.busy_until();
        if busy_until > Instant::now() {
            sleep_until(busy_until).await;
        }
    }
}

impl Limit {
    fn busy_until(&self) -> MutexGuard<'_, Instant> {
        self.busy_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
