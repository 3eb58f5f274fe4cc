//! Turns a plain random script into one with cuts, a spool, steering and the like.
//! All of this is drawn from a generator of its own, so the plain script of a seed stays what it is.

use std::time::Duration;

use fastrand::Rng;
use slabwire_job::simulated_network::{Outage, PEER_TIMEOUT};
use slabwire_wire::message::ALL_WINDOW;

use super::script::{Fate, ReaderScript, Script};
use crate::Policy;

/// What a script is about. Where that concerns a reader, it is the first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scenario {
    Plain,
    /// The reader is frozen or cut off for longer than `peer_timeout`.
    Silence,
    /// The spool holds `limit` steps, and takes about `delay` for a task.
    Spool {
        limit: usize,
        delay: Duration,
        is_reader_absent: bool,
    },
    /// The writer retains only what is subscribed. After so many steps, that is for a while more than its memory.
    Retain {
        excess_after: Option<usize>,
    },
    Steering {
        single_steps: u64,
    },
    /// A `keep_for` reader fails, and is started again after the pause.
    Restart {
        failure: Failure,
        pause: Duration,
    },
    /// A writer rank aborts in its first step, while the readers wait.
    EarlyAbort,
}

/// How a reader's first run ends, after so many steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Failure {
    /// Its [`Fate`] says how.
    Dies,
    Closes {
        after: usize,
    },
    /// A rank subscribes to more than its memory. After the error it closes, or else takes that back and reads on.
    TooLarge {
        rank: usize,
        after: usize,
        reads_on: bool,
    },
}

/// A row of so many columns is long enough to be lent to a chunk, instead of being copied.
const WIDE: usize = 8200;

impl Script {
    /// The seeds take the scenarios in turn.
    pub fn with_scenario(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed ^ 0x7715_7ed0_0000_0000);
        let mut script = Self::random(seed, rng.usize(1..5), rng.usize(1..4), 40);
        if script.readers.is_empty() {
            script.readers = Self::calm(seed, 1, rng.usize(1..4), 1).readers;
        }
        script.keeps_notes = true;
        script.audits_always = true;
        script.repeats_chunks = rng.bool();
        script.appends = rng.u8(..3) == 0;
        match seed % 10 {
            0 => script.add_cuts(rng),
            1 => script.add_namesake_or_loans(rng),
            2 => script.add_silence(rng),
            3 | 4 => script.add_spool(rng),
            5 => script.retain_subscribed(rng),
            6 => script.add_steering(rng),
            7 | 8 => script.add_restart(rng),
            _ => script.abort_early(rng),
        }
        script
    }

    /// Each reader, at some step, sets off an outage of one rank or one job. Even end to end they are no timeout.
    fn add_cuts(&mut self, rng: &mut Rng) {
        for job in 0..self.readers.len() {
            let ranks = if rng.bool() { 0..self.ranks } else { self.nodes_of_reader(job) };
            let one = rng.usize(ranks.clone());
            let outage = Outage {
                nodes: if rng.bool() { ranks } else { one..one + 1 },
                lasts: PEER_TIMEOUT / (4 << rng.u32(..12)),
                is_freeze: rng.u8(..3) == 0,
            };
            self.readers[job].outage = Some((self.some_step(rng), outage));
        }
    }

    fn add_namesake_or_loans(&mut self, rng: &mut Rng) {
        if rng.u8(..3) > 0 {
            // The namesake must list itself while the first run lasts.
            self.has_namesake = true;
            self.fate = Fate::Lives;
            self.period = self.period.max(Duration::from_millis(1));
            self.is_steady = true;
            return;
        }
        self.columns = WIDE;
        self.ranks = 1;
        self.steps = self.steps.min(10);
        self.fate = Fate::Lives;
        self.is_restless = false;
        self.keep_one_reader().axis = 0;
        self.add_cuts(rng);
    }

    fn add_silence(&mut self, rng: &mut Rng) {
        self.scenario = Scenario::Silence;
        self.fate = Fate::Lives;
        // The writer closes before the timeout or after it, and is gone or not when the reader is back.
        self.period = [self.period, Duration::from_secs(5)][rng.usize(..2)];
        // Otherwise its ranks could close further apart than `linger`.
        self.is_steady |= self.period > Duration::from_secs(1);
        self.linger = Duration::from_secs([30, 600][rng.usize(..2)]);
        let lasts = PEER_TIMEOUT.mul_f64(1.0 + 2.0 * rng.f64());
        let outage = Outage { nodes: self.nodes_of_reader(0), lasts, is_freeze: rng.bool() };
        let after = self.some_step(rng);
        let reader = self.keep_one_reader();
        reader.policy = if rng.u8(..4) == 0 { Policy::Latest } else { Policy::All };
        reader.is_kept = false;
        reader.outage = Some((after, outage));
    }

    fn add_spool(&mut self, rng: &mut Rng) {
        let limit = if rng.u8(..3) == 0 { rng.usize(1..20) } else { usize::MAX };
        let is_reader_absent = rng.u8(..3) == 0;
        self.scenario =
            Scenario::Spool { limit, delay: Duration::from_micros(10 << rng.u32(..14)), is_reader_absent };
        self.is_tight = rng.u8(..4) > 0;
        // The books of a spooled step stay in memory, so there must be room for those of all steps, but not for the steps.
        self.columns = 300;
        self.steps = self.steps.min(24);
        if self.fate.step() >= Some(self.steps) {
            self.fate = Fate::Lives;
        }
        self.linger = Duration::from_millis([0, 100, 600_000, 600_000][rng.usize(..4)]);
        if rng.u8(..4) == 0 {
            self.fate = Fate::Aborts(rng.usize(..self.ranks), rng.u64(..self.steps));
        }
        let reader = self.keep_one_reader();
        reader.policy = Policy::All;
        reader.is_kept = true;
        if is_reader_absent {
            reader.ranks = 0;
        } else if rng.bool() {
            self.add_cuts(rng);
        }
    }

    fn retain_subscribed(&mut self, rng: &mut Rng) {
        let excess_after = rng.bool().then(|| rng.usize(1..4));
        self.scenario = Scenario::Retain { excess_after };
        self.slow_down(rng);
        self.is_tight = excess_after.is_some();
        self.readers.truncate(if self.is_tight { 1 } else { 2 });
        for reader in &mut self.readers {
            reader.is_kept = false;
            reader.starts_at = Duration::ZERO;
            reader.period = reader.period.min(self.period / 2);
        }
        if self.is_tight {
            // Each subscription multiplies the blocks, and only the excess is to be more than fits.
            self.strips = 1;
            // Otherwise a rank that is far ahead could make its last step during the excess.
            self.is_steady = true;
            self.keep_one_reader().policy = if rng.u8(..4) == 0 { Policy::All } else { Policy::Latest };
        }
    }

    fn add_steering(&mut self, rng: &mut Rng) {
        self.scenario = Scenario::Steering { single_steps: rng.u64(..4) };
        self.slow_down(rng);
        self.is_tight = false;
        self.readers.truncate(2);
        let pauser = &mut self.readers[0];
        pauser.is_kept = false;
        pauser.starts_at = Duration::ZERO;
        pauser.period = pauser.period.min(self.period);
        // It meets its fate in the pause, and not at any step.
        pauser.fate = [Fate::Lives, Fate::Killed(0, u64::MAX), Fate::Aborts(0, u64::MAX)][rng.usize(..3)];
    }

    fn add_restart(&mut self, rng: &mut Rng) {
        self.fate = Fate::Lives;
        let is_long = rng.u8(..40) == 0;
        if is_long {
            // Only a run that is longer than the window can repeat more than the window.
            self.steps = ALL_WINDOW + 100;
            self.ranks = 1;
            self.is_tight = false;
        }
        let rank = rng.usize(..self.readers[0].ranks);
        let after = rng.usize(..self.steps as usize);
        let (failure, fate) = match rng.u8(..if is_long { 2 } else { 5 }) {
            0 => (Failure::Dies, Fate::Killed(rank, after as u64)),
            1 => (Failure::Dies, Fate::Aborts(rank, after as u64)),
            2 => (Failure::Closes { after }, Fate::Lives),
            // A writer whose memory is full would wait for the restart, and a reader that reads on for the writer.
            _ => (
                Failure::TooLarge { rank, after: after / 4, reads_on: !self.is_tight && rng.bool() },
                Fate::Lives,
            ),
        };
        self.scenario = Scenario::Restart { failure, pause: Duration::from_millis(1 << rng.u32(..18)) };
        let reader = self.keep_one_reader();
        reader.policy = Policy::All;
        reader.is_kept = true;
        reader.fate = fate;
        if !is_long && rng.u8(..4) == 0 {
            self.add_cuts(rng);
        }
    }

    fn abort_early(&mut self, rng: &mut Rng) {
        self.scenario = Scenario::EarlyAbort;
        self.fate = Fate::Aborts(rng.usize(..self.ranks), 0);
        self.latency = self.latency.min(Duration::from_millis(10));
        self.starts_at = Duration::from_secs(1);
        self.drift = self.drift.min(Duration::from_millis(10)) * rng.u32(..2);
        for reader in &mut self.readers {
            reader.starts_at = Duration::ZERO;
            reader.fate = Fate::Lives;
        }
    }

    /// Makes a run that lasts long enough for its readers to have a say in it.
    fn slow_down(&mut self, rng: &mut Rng) {
        self.fate = Fate::Lives;
        self.steps = rng.u64(30..40);
        self.latency = self.latency.min(Duration::from_millis(5));
        self.period = (10 * self.latency).max(Duration::from_millis(2));
        self.drift = self.period * rng.u32(..2);
    }

    /// The reader that is left does not die.
    fn keep_one_reader(&mut self) -> &mut ReaderScript {
        self.readers.truncate(1);
        self.readers[0].fate = Fate::Lives;
        &mut self.readers[0]
    }

    /// A number of steps that a reader is likely to get.
    fn some_step(&self, rng: &mut Rng) -> usize {
        1 + rng.usize(..self.steps as usize) / rng.usize(1..10)
    }
}
