//! What rank 0 prints: progress, and the share of the time that was not spent computing.

use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

/// The first line comes after this long. Each later pause is half as long again, so a batch log stays short.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Progress {
    steps: u64,
    is_root: bool,
    start: Instant,
    computing: Duration,
    next_line: Duration,
}

impl Progress {
    pub fn new(steps: u64, world: &SimpleCommunicator) -> Self {
        let is_root = world.rank() == 0;
        let start = Instant::now();
        Self { steps, is_root, start, computing: Duration::ZERO, next_line: FIRST_PAUSE }
    }

    /// Runs `work`, and counts its time as computing. All other time counts as Slabwire's.
    pub fn computing(&mut self, work: impl FnOnce()) {
        let start = Instant::now();
        work();
        self.computing += start.elapsed();
    }

    pub fn show(&mut self, done: u64) {
        let elapsed = self.start.elapsed();
        if self.is_root && elapsed >= self.next_line {
            self.next_line = elapsed + (elapsed / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            eprintln!("step {done} of {}, {:.1} a second", self.steps, done as f64 / elapsed.as_secs_f64());
        }
    }

    pub fn finish(self, world: &SimpleCommunicator) {
        let elapsed = self.start.elapsed().as_secs_f64();
        let own = elapsed - self.computing.as_secs_f64();
        let mut worst = 0.0f64;
        world.all_reduce_into(&own, &mut worst, SystemOperation::max());
        if self.is_root {
            let share = 100.0 * worst / elapsed;
            eprintln!(
                "{} steps in {elapsed:.2} s; {share:.1}% of it in Slabwire, on the rank with the most",
                self.steps
            );
        }
    }
}
