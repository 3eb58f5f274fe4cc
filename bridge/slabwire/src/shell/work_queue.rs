//! The work that the machines have handed to the workers.

use std::collections::VecDeque;

use slabwire_job::{Input, Work};
use slabwire_link::{MAX_CHUNK, Workers};
use tokio::task::JoinSet;

pub(super) struct WorkQueue {
    workers: Workers,
    /// The most pieces of work that are with the workers at once, and that should wait besides.
    limit: usize,
    running: JoinSet<Input>,
    waiting: VecDeque<Work>,
}

impl WorkQueue {
    /// A piece of work and its result take at most a chunk's bytes. All together take at most half of `memory_for_links`.
    pub fn new(workers: Workers, memory_for_links: usize) -> Self {
        Self {
            workers,
            limit: (memory_for_links / 4 / MAX_CHUNK).max(1),
            running: JoinSet::new(),
            waiting: VecDeque::new(),
        }
    }

    pub fn add(&mut self, work: Work) {
        if self.running.len() < self.limit {
            self.running.spawn_on(async { work.0() }, &self.workers.next());
        } else {
            self.waiting.push_back(work);
        }
    }

    /// If so, no more is taken from the links. That slows a sender down to the workers' pace.
    pub fn is_full(&self) -> bool {
        self.waiting.len() >= self.limit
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
