//! What happens in one schedule of a group. Ranks are numbered across all jobs, unless it says otherwise.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use slabwire_job::simulated_network::{Outage, PEER_TIMEOUT};

/// With this `memory`, a rank has room for a few short messages from each other rank, and for no long one.
pub const MEMORY: usize = 64 << 10;
pub const LONG: usize = 16 << 10;

const MOST_MESSAGES: usize = 40;

pub struct Script {
    pub seed: u64,
    pub jobs: Vec<String>,
    pub ranks: Vec<RankScript>,
    /// The messages, in the order in which they are sent.
    pub messages: Vec<Message>,
    /// The mean time between two calls.
    pub period: Duration,
    pub latency: Duration,
    pub repeats_chunks: bool,
    pub fate: Fate,
}

#[derive(Debug)]
pub struct RankScript {
    pub job: usize,
    /// The rank within its job.
    pub rank: usize,
    pub starts_at: Duration,
    pub calls: Vec<Call>,
    pub names_source: bool,
    pub names_tag: bool,
    /// If this is false, the rank drops its requests, and leaves its sends to `close`.
    pub waits_for_sends: bool,
    /// If this is false, the rank closes after an error.
    pub aborts_on_error: bool,
    /// An outage, and the number of calls after which it begins.
    pub outage: Option<(usize, Outage)>,
}

#[derive(Debug, Clone, Copy)]
pub struct Message {
    pub from: usize,
    pub to: usize,
    pub tag: u64,
    pub len: usize,
}

/// Each has the number of a message. A send does not wait. A receive does, and may get another message that matches.
#[derive(Debug, Clone, Copy)]
pub enum Call {
    Send(usize),
    Receive(usize),
}

/// What happens to one rank, and after how many calls.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    AllLive,
    Killed(usize, usize),
    Aborts(usize, usize),
    Closes(usize, usize),
    /// A rank's outage is longer than `peer_timeout`, so each side takes the other for dead.
    Silence,
}

impl Script {
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(!seed);
        let time = |rng: &mut Rng| Duration::from_micros(10 << rng.u32(..14));
        let jobs = Vec::from_iter((0..rng.usize(1..4)).map(|job| format!("job{job}")));
        let mut ranks = Vec::new();
        for job in 0..jobs.len() {
            let starts_at = time(rng);
            let least = if jobs.len() == 1 { 2 } else { 1 };
            ranks.extend((0..rng.usize(least..4)).map(|rank| RankScript::random(rng, job, rank, starts_at)));
        }
        let messages = Vec::from_iter((0..rng.usize(1..=MOST_MESSAGES)).map(|_| Message {
            from: rng.usize(..ranks.len()),
            to: rng.usize(..ranks.len()),
            tag: rng.u64(..3),
            len: match rng.u8(..8) {
                0 => 0,
                1 | 2 => rng.usize(LONG..2 * LONG),
                _ => rng.usize(..1500),
            },
        }));
        let mut script = Self {
            seed,
            jobs,
            ranks,
            messages,
            period: time(rng),
            latency: time(rng),
            repeats_chunks: rng.bool(),
            fate: Fate::AllLive,
        };
        script.deal_calls(rng);
        script.add_mishaps(rng);
        script
    }

    /// No two messages have the same bytes.
    pub fn bytes(&self, message: usize) -> &'static [u8] {
        static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let mut rng = Rng::with_seed(0);
            (0..2 * LONG + MOST_MESSAGES).map(|_| rng.u8(..)).collect()
        });
        &NOISE[message..][..self.messages[message].len]
    }

    /// All calls have one order, in which each receive comes some time after its send. So no script is a deadlock.
    fn deal_calls(&mut self, rng: &mut Rng) {
        let mut unreceived = Vec::new();
        for (number, message) in self.messages.iter().enumerate() {
            self.ranks[message.from].calls.push(Call::Send(number));
            unreceived.push(number);
            while !unreceived.is_empty() && (rng.bool() || number + 1 == self.messages.len()) {
                let received = unreceived.swap_remove(rng.usize(..unreceived.len()));
                self.ranks[self.messages[received].to].calls.push(Call::Receive(received));
            }
        }
    }

    fn add_mishaps(&mut self, rng: &mut Rng) {
        let victim = rng.usize(..self.ranks.len());
        let after = rng.usize(..=self.ranks[victim].calls.len());
        self.fate = match rng.u8(..10) {
            0 | 1 => Fate::Killed(victim, after),
            2 | 3 => Fate::Aborts(victim, after),
            4 => Fate::Closes(victim, after),
            5 => Fate::Silence,
            _ => Fate::AllLive,
        };
        // A receive from any rank waits while any other is there, which may in turn wait for this one.
        if matches!(self.fate, Fate::Closes(..)) && self.ranks.len() > 2 {
            self.ranks.iter_mut().for_each(|rank| rank.names_source = true);
        }
        if self.fate == Fate::Silence || rng.u8(..3) == 0 {
            let rank = rng.usize(..self.ranks.len());
            let job = self.ranks[rank].job;
            let first = rank - self.ranks[rank].rank;
            let nodes = if rng.bool() { rank..rank + 1 } else { first..first + self.size_of(job) };
            let lasts = if self.fate == Fate::Silence {
                2 * PEER_TIMEOUT
            } else {
                PEER_TIMEOUT / (2 << rng.u32(..12))
            };
            let after = rng.usize(..=self.ranks[rank].calls.len());
            self.ranks[rank].outage = Some((after, Outage { nodes, lasts, is_freeze: rng.u8(..3) == 0 }));
        }
    }

    /// Whether a job and a rank within it are the name of `rank`.
    pub fn is_named(&self, rank: usize, job: &str, in_job: usize) -> bool {
        self.jobs[self.ranks[rank].job] == job && self.ranks[rank].rank == in_job
    }

    pub fn size_of(&self, job: usize) -> usize {
        self.ranks.iter().filter(|rank| rank.job == job).count()
    }
}

impl RankScript {
    fn random(rng: &mut Rng, job: usize, rank: usize, starts_at: Duration) -> Self {
        Self {
            job,
            rank,
            starts_at,
            calls: Vec::new(),
            names_source: rng.u8(..3) > 0,
            names_tag: rng.bool(),
            waits_for_sends: rng.bool(),
            aborts_on_error: rng.bool(),
            outage: None,
        }
    }
}

/// The calls and messages would fill pages, and the seed gives them again.
impl std::fmt::Debug for Script {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { seed, fate, latency, period, .. } = self;
        let sizes = Vec::from_iter((0..self.jobs.len()).map(|job| self.size_of(job)));
        let outage = self.ranks.iter().find_map(|rank| rank.outage.as_ref());
        write!(
            f,
            "seed {seed}, jobs of {sizes:?}, {fate:?}, latency {latency:?}, period {period:?}, outage {outage:?}"
        )
    }
}
