//! The measurements that `slabwire bench` and `slabwire tune` make between two sites. Both sides make the same calls,
//! and get the same figures.

use std::cell::Cell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use slabwire::{Block, Error, FOREVER, Group, Operation, Options, Policy, Reader, Result, Selection, Writer};

/// The longest wait for the other side, once the two have met.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// A step is a cube of `f64` with this side: 16 MiB.
const SIDE: usize = 128;

/// How long the writer or the reader waits before it checks whether the trial is over.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Which end this is. Arrays flow from `sim` to `view`.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Side {
    /// At the simulation's site
    Sim,
    /// At the reader's site
    View,
}

pub type Settings<'a> = [(&'a str, String)];

/// The ranks of both sites, joined in one group.
pub struct Sites {
    pub group: Group,
    pub round_trip: Duration,
    /// How many ranks the `sim` side has. They come first, so this is also the first rank of the `view` side.
    pub sim_ranks: usize,
    file: PathBuf,
    side: Side,
    purpose: &'static str,
    trials: Cell<u32>,
}

impl Sites {
    pub fn meet(file: &Path, side: Side, purpose: &'static str) -> Result<Self> {
        let jobs = ["sim", "view"].map(|side| format!("{purpose}-{side}"));
        let options = Options::new(&jobs[side as usize]);
        if slabwire_tools::launched_rank()? == 0 {
            let other = if side == Side::Sim { "view" } else { "sim" };
            eprintln!("Waiting for `slabwire {purpose} {} {other}` at the other site", file.display());
        }
        let group = Group::open(file, &[&jobs[0], &jobs[1]], options, FOREVER)?;
        let sim_ranks = group.ranks_of(&jobs[0])?.len();
        let file = file.to_owned();
        let trials = Cell::new(0);
        let mut own = Self { group, round_trip: Duration::ZERO, sim_ranks, file, side, purpose, trials };
        own.round_trip = Duration::from_secs_f64(own.ping_pong(8)?);
        Ok(own)
    }

    /// Returns whether this is the first rank of its side.
    pub fn is_first_of_side(&self) -> bool {
        [0, self.sim_ranks].contains(&self.group.rank())
    }

    /// Returns how long a trial lasts. Congestion control can settle in the first half, and the second half is measured.
    pub fn trial_time(&self) -> Duration {
        (40 * self.round_trip).clamp(Duration::from_millis(900), Duration::from_secs(4))
    }

    /// Returns rank 0's value on every rank.
    pub fn agree(&self, value: f64) -> Result<f64> {
        Ok(self.group.broadcast(&[value], 0, TIMEOUT)?[0])
    }

    /// Repeats `work` for about a quarter of a second, and returns rank 0's median time.
    pub fn time(&self, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
        let mut once = || {
            let start = Instant::now();
            work().map(|()| start.elapsed().as_secs_f64())
        };
        self.group.barrier(TIMEOUT)?;
        let repeats = self.agree(0.25 / once()?)?.clamp(3.0, 200.0) as usize;
        let mut times = (0..repeats).map(|_| once()).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        self.agree(times[repeats / 2])
    }

    /// Measures the seconds that a message takes there and back, between the two sides' first ranks.
    pub fn ping_pong(&self, bytes: usize) -> Result<f64> {
        let group = &self.group;
        let message = vec![0u64; bytes / 8];
        self.time(|| match group.rank() {
            0 => group
                .send(&message, self.sim_ranks, 0, TIMEOUT)
                .and_then(|()| group.recv::<u64>(None, Some(0), TIMEOUT).map(drop)),
            _ if self.is_first_of_side() => {
                group.send(&group.recv::<u64>(Some(0), Some(0), TIMEOUT)?.0, 0, 0, TIMEOUT)
            }
            _ => Ok(()),
        })
    }

    /// Measures the bytes a second in messages of this size, when many are in flight at once.
    pub fn messages(&self, bytes: usize, settings: &Settings) -> Result<f64> {
        let jobs = self.next_jobs();
        let mut rate = 0.0;
        let group = Group::open(&self.file, &[&jobs[0], &jobs[1]], self.options(&jobs, settings), TIMEOUT)?;
        let start = Instant::now();
        let time = self.trial_time();
        let ahead = ((16 << 20) / bytes).clamp(2, 4096);
        let mut requests = VecDeque::new();
        let message = vec![0u64; bytes / 8];
        if group.rank() == 0 {
            while start.elapsed() < time {
                requests.push_back(group.isend(&message, self.sim_ranks, 0)?);
                if let Some(mut oldest) = (requests.len() >= ahead).then(|| requests.pop_front()).flatten() {
                    oldest.wait(TIMEOUT)?;
                }
            }
            group.send::<u64>(&[], self.sim_ranks, 0, TIMEOUT)?;
        } else if self.is_first_of_side() {
            let mut arrivals = Vec::new();
            loop {
                while requests.len() < ahead {
                    requests.push_back(group.irecv::<u64>(message.len(), Some(0), Some(0))?);
                }
                match requests.pop_front().map(|mut oldest| oldest.wait(TIMEOUT)).transpose()? {
                    Some(status) if status.count > 0 => arrivals.push(start.elapsed()),
                    _ => break,
                }
            }
            // Only the second half of the time counts, unless that has fewer than two arrivals.
            let first = arrivals.partition_point(|at| *at < time / 2).min(arrivals.len().saturating_sub(2));
            if let [first, rest @ .., last] = &arrivals[first..] {
                rate = ((rest.len() + 1) * bytes) as f64 / (*last - *first).as_secs_f64();
            }
        }
        let rate = self.group.allreduce(&[rate], Operation::Sum, TIMEOUT)?[0];
        drop(requests);
        group.close(TIMEOUT).map(|()| rate)
    }

    /// Measures the bytes a second of a stream that delivers this selection of every step. Returns 0 if nothing gets
    /// through.
    pub fn stream(&self, selection: Selection, settings: &Settings) -> Result<f64> {
        let jobs = self.next_jobs();
        // The reader's ranks stop by the clock, at different steps. Unless they acknowledge steps by hand, the writer warns
        // that some rank has missed those.
        let options = self
            .options(&jobs, settings)
            .set("compression", "none")
            .set("ack", "manual")
            .set("follow", false);
        let sum = |own: f64| self.group.allreduce(&[own], Operation::Sum, TIMEOUT).map(|sums| sums[0]);
        if self.side == Side::Sim {
            let options = options.set("keep_for", &jobs[1]).set("spool", "").set("retain", "all");
            let mut writer = Writer::open(&self.file, options.set("when_full", "error").set("linger", 0))?;
            self.group.barrier(TIMEOUT)?;
            self.write(&mut writer)?;
            let rate = sum(0.0)?;
            // The writer has steps that nobody will take, so closing fails. Rank 0 closes first, because it would
            // warn that the run has ended if another rank gave up on those steps before it did.
            if self.group.rank() == 0 {
                let _ = writer.close();
                self.group.barrier(TIMEOUT)?;
            } else {
                self.group.barrier(TIMEOUT)?;
                let _ = writer.close();
            }
            return Ok(rate);
        }
        self.group.barrier(TIMEOUT)?;
        let mut reader = Reader::open(&self.file, &jobs[0], Policy::All, options)?;
        reader.subscribe("u", selection)?;
        let rate = self.read(&mut reader)?;
        reader.close()?;
        if self.is_first_of_side() {
            (0..self.sim_ranks).try_for_each(|rank| self.group.send::<u8>(&[], rank, 1, TIMEOUT))?;
        }
        let rate = sum(rate)?;
        self.group.barrier(TIMEOUT).map(|()| rate)
    }

    /// Writes steps until the other side says that it has had enough.
    fn write(&self, writer: &mut Writer) -> Result<()> {
        let [first, end] = [0, 1].map(|next| SIDE * (self.group.rank() + next) / self.sim_ranks);
        let count = [end - first, SIDE, SIDE];
        let mut is_open = false;
        let block = vec![1.0; count.iter().product()];
        let mut enough = self.group.irecv::<u8>(0, None, Some(1))?;
        loop {
            let mut step = || {
                if !is_open {
                    writer.begin_step(None)?;
                    is_open = true;
                }
                writer.put("u", Block::new(&block, &count), &[SIDE; 3], &[first, 0, 0])?;
                is_open = false;
                writer.end_step()
            };
            let pause = match step() {
                Err(Error::Full { .. }) => POLL_INTERVAL,
                outcome => outcome.map(|()| Duration::ZERO)?,
            };
            match enough.wait(pause) {
                Err(Error::Timeout { .. }) => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    /// Reads steps for one trial, and returns the bytes a second of its second half.
    fn read(&self, reader: &mut Reader) -> Result<f64> {
        let mut read_until = |end: Instant, bytes: u64| {
            while Instant::now() < end && reader.received_bytes()? < bytes {
                match reader.next(POLL_INTERVAL) {
                    Ok(_) => reader.ack()?,
                    Err(Error::Timeout { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok((Instant::now(), reader.received_bytes()?))
        };
        let (began, 1..) = read_until(Instant::now() + Duration::from_secs(2) + 15 * self.round_trip, 1)?
        else {
            return Ok(0.0);
        };
        let (middle, before) = read_until(began + self.trial_time() / 2, u64::MAX)?;
        let (end, after) = read_until(began + self.trial_time(), u64::MAX)?;
        Ok((after - before) as f64 / (end - middle).as_secs_f64())
    }

    /// Returns new job names for both sides, so that no trial meets the jobs of an earlier one.
    fn next_jobs(&self) -> [String; 2] {
        self.trials.set(self.trials.get() + 1);
        ["sim", "view"].map(|side| format!("{}-{side}-{}", self.purpose, self.trials.get()))
    }

    fn options(&self, jobs: &[String; 2], settings: &Settings) -> Options {
        settings
            .iter()
            .fold(Options::new(&jobs[self.side as usize]), |options, (name, value)| options.set(name, value))
    }
}
