//! What happens in one schedule, and the data that is written in it.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use slabwire_job::RADIX;
use slabwire_job::simulated_network::{Outage, radix_for};

use super::scenarios::Scenario;
use crate::Policy;
use crate::settings::Settings;

pub const APPENDED_COLUMNS: usize = 3;

#[derive(Debug, Clone)]
pub struct Script {
    pub seed: u64,
    pub ranks: usize,
    pub steps: u64,
    pub starts_at: Duration,
    /// The mean time for a step.
    pub period: Duration,
    /// How much later than rank 0 the last rank begins its steps.
    pub drift: Duration,
    /// Every step takes exactly the period, as when halos hold the ranks together.
    pub is_steady: bool,
    pub latency: Duration,
    /// The writers' memory holds only a few steps.
    pub is_tight: bool,
    /// Shapes change, and some steps are aborted.
    pub is_restless: bool,
    pub fate: Fate,
    pub readers: Vec<ReaderScript>,
    pub scenario: Scenario,
    pub columns: usize,
    /// Each rank puts its rows as this many blocks, side by side.
    pub strips: usize,
    /// The base of the jobs' trees.
    pub radix: usize,
    pub linger: Duration,
    /// Each step also has a variable of appended rows, whose counts change.
    pub appends: bool,
    /// A second job is launched with the writer's name.
    pub has_namesake: bool,
    pub repeats_chunks: bool,
    pub keeps_notes: bool,
    /// The writer's memory is accounted for after every poll, and not only at the end.
    pub audits_always: bool,
    /// The rows that each rank holds change with every step.
    pub is_shifting: bool,
    pub counts_bytes: bool,
}

#[derive(Debug, Clone)]
pub struct ReaderScript {
    pub ranks: usize,
    pub policy: Policy,
    pub is_kept: bool,
    pub starts_at: Duration,
    pub period: Duration,
    /// The axis that its ranks share. The writer's ranks share axis 0.
    pub axis: usize,
    pub fate: Fate,
    /// It begins when rank 0 has had so many steps.
    pub outage: Option<(usize, Outage)>,
    /// The writer treats it as a reader of the first release.
    pub is_of_first_release: bool,
}

/// What befalls one rank of a job, and after how many steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Lives,
    /// Its links go silent.
    Killed(usize, u64),
    /// It drops its writer or reader.
    Aborts(usize, u64),
}

impl Fate {
    pub fn rank(self) -> Option<usize> {
        match self {
            Self::Lives => None,
            Self::Killed(rank, _) | Self::Aborts(rank, _) => Some(rank),
        }
    }

    pub fn step(self) -> Option<u64> {
        match self {
            Self::Lives => None,
            Self::Killed(_, step) | Self::Aborts(_, step) => Some(step),
        }
    }

    fn random(rng: &mut Rng, ranks: usize, steps: u64) -> Self {
        match rng.u8(..12) {
            0 => Self::Killed(rng.usize(..ranks), rng.u64(..steps)),
            1 => Self::Aborts(rng.usize(..ranks), rng.u64(..steps)),
            _ => Self::Lives,
        }
    }
}

impl Script {
    /// One `latest` reader, and no mishap.
    pub fn calm(seed: u64, ranks: usize, reader_ranks: usize, steps: u64) -> Self {
        let period = Duration::from_millis(2);
        let starts_at = Duration::ZERO;
        let fate = Fate::Lives;
        let policy = Policy::Latest;
        let reader = ReaderScript {
            ranks: reader_ranks,
            policy,
            is_kept: false,
            starts_at,
            period,
            axis: 1,
            fate,
            outage: None,
            is_of_first_release: false,
        };
        Self {
            seed,
            ranks,
            steps,
            starts_at: Duration::from_secs(1),
            period,
            drift: Duration::ZERO,
            is_steady: true,
            latency: Duration::from_millis(3),
            is_tight: false,
            is_restless: false,
            fate,
            readers: vec![reader],
            scenario: Scenario::Plain,
            columns: 67,
            strips: 1,
            radix: if ranks > 100 { RADIX } else { radix_for(seed) },
            linger: Duration::from_secs(600),
            appends: false,
            has_namesake: false,
            repeats_chunks: false,
            keeps_notes: false,
            audits_always: false,
            is_shifting: false,
            counts_bytes: false,
        }
    }

    pub fn random(seed: u64, ranks: usize, reader_ranks: usize, most_steps: u64) -> Self {
        let rng = &mut Rng::with_seed(!seed);
        let steps = rng.u64(1..=most_steps);
        let time = |rng: &mut Rng| Duration::from_micros(10 << rng.u32(..14));
        let period = time(rng);
        let starts_at = Duration::from_millis(rng.u64(..1000));
        let drift = period * [0, 1, 20][rng.usize(..3)];
        let readers = (0..[0, 1, 1, 1, 2, 3][rng.usize(..if ranks > 100 { 4 } else { 6 })]).map(|job| {
            let policy = if rng.bool() { Policy::All } else { Policy::Latest };
            let is_kept = policy == Policy::All && rng.bool();
            let late = starts_at + (period * steps as u32).mul_f64(rng.f64());
            ReaderScript {
                ranks: reader_ranks,
                policy,
                is_kept,
                starts_at: if rng.bool() { Duration::ZERO } else { late },
                period: time(rng),
                axis: usize::from(rng.u8(..4) < if ranks > 100 { 1 } else { 3 }),
                fate: Fate::random(rng, reader_ranks, steps),
                outage: None,
                is_of_first_release: (seed + job).is_multiple_of(5),
            }
        });
        let readers = readers.collect();
        Self {
            starts_at,
            period,
            drift,
            is_steady: rng.u8(..4) == 0,
            latency: time(rng),
            is_tight: rng.bool(),
            is_restless: rng.bool(),
            fate: Fate::random(rng, ranks, steps),
            readers,
            strips: if ranks > 100 { 1 } else { [1, 1, 5, 12][seed as usize % 4] },
            ..Self::calm(seed, ranks, reader_ranks, steps)
        }
    }

    pub fn writer_settings(&self) -> Settings {
        let kept = self.readers.iter().enumerate().filter(|(_, reader)| reader.is_kept);
        Settings {
            memory: slabwire_job::MemoryCap(
                self.is_tight.then(|| 8 * (1536 + 512 * self.strips + 3 * 4 * self.shape(0)[1])),
            ),
            keep_for: kept.map(|(job, _)| format!("view{job}")).collect(),
            linger: self.linger,
            retains_all: !matches!(self.scenario, Scenario::Retain { .. }),
            spool: matches!(self.scenario, Scenario::Spool { .. }).then(|| "unused".into()),
            // A turn never blocks.
            full_timeout: Duration::ZERO,
            ..Settings::default()
        }
    }

    /// Whether a `keep_for` reader dies, so that the writer may rightly wait for it.
    pub fn keeps_in_vain(&self) -> bool {
        self.readers.iter().any(|reader| reader.is_kept && reader.fate != Fate::Lives)
    }

    pub fn shape(&self, step: u64) -> [usize; 2] {
        let growth = if self.is_restless { step as usize / 7 % 3 } else { 0 };
        [self.ranks * 3 / 2 + growth, self.columns]
    }

    /// The rows that a writer rank holds.
    pub fn rows(&self, step: u64, rank: usize) -> Range<usize> {
        let rows = self.shape(step)[0];
        let shift = if self.is_shifting { step as usize % 2 * self.ranks / 2 } else { 0 };
        let first = |rank: usize| (rows * rank + shift) / self.ranks;
        first(rank)..first(rank + 1)
    }

    /// The columns of each of a rank's blocks.
    pub fn strips(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.strips)
            .map(|strip| self.columns * strip / self.strips..self.columns * (strip + 1) / self.strips)
    }

    /// The rows that a writer rank appends, which may be none.
    pub fn appended_rows(&self, step: u64, rank: usize) -> Range<usize> {
        let count = |rank: usize| Rng::with_seed(self.seed + step / 2 * 100 + rank as u64).usize(..4);
        let first = (0..rank).map(count).sum();
        first..first + count(rank)
    }

    /// The network's numbers for a reader's ranks.
    pub fn nodes_of_reader(&self, job: usize) -> Range<usize> {
        let first = self.ranks + self.readers[..job].iter().map(|reader| reader.ranks).sum::<usize>();
        first..first + self.readers[job].ranks
    }

    /// The steps that no rank aborts.
    pub fn whole_steps(&self) -> impl Iterator<Item = u64> {
        (0..self.steps).filter(|&step| !self.is_aborted(step))
    }

    /// The rank that aborts this step, if one does.
    pub fn aborter(&self, step: u64) -> Option<usize> {
        let mut rng = Rng::with_seed(self.seed * 1000 + step);
        (self.is_restless && rng.u8(..12) == 0).then(|| rng.usize(..self.ranks))
    }

    pub fn is_aborted(&self, step: u64) -> bool {
        self.aborter(step).is_some()
    }
}

pub fn values(step: u64, rows: Range<usize>, columns: Range<usize>) -> Vec<u32> {
    rows.flat_map(|row| columns.clone().map(move |column| value(step, row, column))).collect()
}

pub fn value(step: u64, row: usize, column: usize) -> u32 {
    (step as u32).rotate_left(21) ^ ((row as u32) << 7 | column as u32)
}
