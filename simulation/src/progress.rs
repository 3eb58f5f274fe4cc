//! What rank 0 prints: progress, and how much time was not spent computing.

use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use nix::time::ClockId;

/// The first line comes after this long. Each later pause is half as long again, so a batch log stays short.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Progress {
    steps: u64,
    is_root: bool,
    start: Instant,
    computing: Duration,
    /// The CPU time that the process had used at the start, and that this thread has spent computing.
    cpu_at_start: Duration,
    cpu_computing: Duration,
    next_line: Duration,
}

impl Progress {
    pub fn new(steps: u64, world: &SimpleCommunicator) -> Self {
        let is_root = world.rank() == 0;
        let start = Instant::now();
        Self {
            steps,
            is_root,
            start,
            computing: Duration::ZERO,
            cpu_at_start: cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID),
            cpu_computing: Duration::ZERO,
            next_line: FIRST_PAUSE,
        }
    }

    /// Runs `work`, and counts its time as computing. All other time counts as Slabwire's.
    pub fn computing(&mut self, work: impl FnOnce()) {
        let start = Instant::now();
        let cpu_before = cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID);
        work();
        self.cpu_computing += cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID) - cpu_before;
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
        let cpu = cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID) - self.cpu_at_start;
        let own = [cpu, self.cpu_computing].map(|time| time.as_secs_f64());
        let mut sums = [0.0f64; 2];
        world.all_reduce_into(&own, &mut sums, SystemOperation::sum());
        if self.is_root {
            let [cpu, computing] = sums;
            eprintln!(
                "Slabwire's calls and threads took {:.2}% of {cpu:.2} s of CPU time",
                100.0 * (cpu - computing) / cpu
            );
            let share = 100.0 * worst / elapsed;
            eprintln!(
                "{} steps in {elapsed:.2} s; {share:.1}% of it in Slabwire, on the rank with the most",
                self.steps
            );
        }
    }
}

/// Every Linux has the two clocks that are asked for.
fn cpu_time(clock: ClockId) -> Duration {
    clock.now().map(Duration::from).unwrap_or_default()
}
