//! The work that the machines have handed to the workers.

use std::collections::VecDeque;

use slabwire_job::{Input, Work};
use slabwire_link::Workers;
use tokio::task::JoinSet;

/// The most pieces of work that are with the workers at once. Each result may be as large as a chunk.
const MAX_RUNNING: usize = 16;

/// While this many more wait, no more is taken from the links. That slows a sender down to the workers' pace.
const MAX_WAITING: usize = 64;

pub(super) struct WorkQueue {
    workers: Workers,
    running: JoinSet<Input>,
    waiting: VecDeque<Work>,
}

impl WorkQueue {
    pub fn new(workers: Workers) -> Self {
        Self { workers, running: JoinSet::new(), waiting: VecDeque::new() }
    }

    pub fn add(&mut self, work: Work) {
        if self.running.len() < MAX_RUNNING {
            self.running.spawn_on(async { work.0() }, &self.workers.next());
        } else {
            self.waiting.push_back(work);
        }
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() >= MAX_WAITING
    }

    /// Waits for a result, or returns `None` if there is no work. Nothing is lost if the call is cancelled.
    pub async fn next(&mut self) -> Option<Input> {
        let done = self.running.join_next().await?;
        if let Some(work) = self.waiting.pop_front() {
            self.add(work);
        }
        // The machines would wait for ever for work that has panicked, so the background thread ends as well.
        Some(done.expect("work neither panics nor is cancelled"))
    }
}
