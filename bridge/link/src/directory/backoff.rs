//! The pauses between looks at the directory.

use std::time::Duration;

/// Pauses that start short, for jobs that start together, and grow, for those that wait for hours.
pub(super) struct Backoff {
    next: Duration,
}

impl Backoff {
    pub const LONGEST: Duration = Duration::from_millis(500);

    pub fn starting_at(first: Duration) -> Self {
        Self { next: first }
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next).await;
        self.next = (self.next * 5 / 4).min(Self::LONGEST);
    }
}
