//! The measurements that `slabwire bench` and `slabwire tune` make between two sites. Both sides make the same calls,
//! and get the same figures.

use std::cell::Cell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use slabwire::{Block, Error, FOREVER, Group, Operation, Options, Policy, Reader, Result, Selection, Writer};

/// The longest wait for the other side, once the two have met.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A step is a cube of `f64` with this side: 16 MiB.
const SIDE: usize = 128;

/// How often a stream's ends look up from their work.
const GLANCE: Duration = Duration::from_millis(2);

/// Which end this is. Arrays flow from `sim` to `view`.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Side {
    /// At the simulation's site
    Sim,
    /// At the reader's site
    View,
}

pub type Settings<'a> = [(&'a str, String)];

pub struct Sites {
    pub group: Group,
    pub round_trip: Duration,
    /// The other side's first rank is the first that is not the simulation's.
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
        let (sim_ranks, file, trials) = (group.ranks_of(&jobs[0])?.len(), file.to_owned(), Cell::new(0));
        let mut own = Self { group, round_trip: Duration::ZERO, sim_ranks, file, side, purpose, trials };
        own.round_trip = Duration::from_secs_f64(own.ping_pong(8)?);
        Ok(own)
    }

    /// Whether this is the first rank of its side.
    pub fn is_speaker(&self) -> bool {
        [0, self.sim_ranks].contains(&self.group.rank())
    }

    /// Long enough for congestion control to settle in its first half.
    pub fn trial_time(&self) -> Duration {
        (40 * self.round_trip).clamp(Duration::from_millis(900), Duration::from_secs(4))
    }

    /// Rank 0's value.
    pub fn agree(&self, value: f64) -> Result<f64> {
        Ok(self.group.broadcast(&[value], 0, PATIENCE)?[0])
    }

    /// Rank 0's median time for `work`, which is repeated for about a quarter of a second.
    pub fn time(&self, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
        let mut once = || {
            let start = Instant::now();
            work().map(|()| start.elapsed().as_secs_f64())
        };
        self.group.barrier(PATIENCE)?;
        let repeats = self.agree(0.25 / once()?)?.clamp(3.0, 200.0) as usize;
        let mut times = (0..repeats).map(|_| once()).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        self.agree(times[repeats / 2])
    }

    /// The seconds there and back, between the two sides' first ranks.
    pub fn ping_pong(&self, bytes: usize) -> Result<f64> {
        let (group, message) = (&self.group, vec![0u64; bytes / 8]);
        self.time(|| match group.rank() {
            0 => group
                .send(&message, self.sim_ranks, 0, PATIENCE)
                .and_then(|()| group.recv::<u64>(None, Some(0), PATIENCE).map(drop)),
            _ if self.is_speaker() => {
                group.send(&group.recv::<u64>(Some(0), Some(0), PATIENCE)?.0, 0, 0, PATIENCE)
            }
            _ => Ok(()),
        })
    }

    /// The bytes a second in messages of this size, which do not wait for each other.
    pub fn messages(&self, bytes: usize, settings: &Settings) -> Result<f64> {
        let (jobs, mut rate) = (self.next_jobs(), 0.0);
        let group = Group::open(&self.file, &[&jobs[0], &jobs[1]], self.options(&jobs, settings), PATIENCE)?;
        let (start, time, ahead) = (Instant::now(), self.trial_time(), ((16 << 20) / bytes).clamp(2, 4096));
        let (mut requests, message) = (VecDeque::new(), vec![0u64; bytes / 8]);
        if group.rank() == 0 {
            while start.elapsed() < time {
                requests.push_back(group.isend(&message, self.sim_ranks, 0)?);
                if let Some(mut oldest) = (requests.len() >= ahead).then(|| requests.pop_front()).flatten() {
                    oldest.wait(PATIENCE)?;
                }
            }
            group.send::<u64>(&[], self.sim_ranks, 0, PATIENCE)?;
        } else if self.is_speaker() {
            let mut arrivals = Vec::new();
            loop {
                while requests.len() < ahead {
                    requests.push_back(group.irecv::<u64>(message.len(), Some(0), Some(0))?);
                }
                match requests.pop_front().map(|mut oldest| oldest.wait(PATIENCE)).transpose()? {
                    Some(status) if status.count > 0 => arrivals.push(start.elapsed()),
                    _ => break,
                }
            }
            // The second half of the time, but at least two arrivals.
            let first = arrivals.partition_point(|at| *at < time / 2).min(arrivals.len().saturating_sub(2));
            if let [first, rest @ .., last] = &arrivals[first..] {
                rate = ((rest.len() + 1) * bytes) as f64 / (*last - *first).as_secs_f64();
            }
        }
        let rate = self.group.allreduce(&[rate], Operation::Sum, PATIENCE)?[0];
        drop(requests);
        group.close(PATIENCE).map(|()| rate)
    }

    /// The bytes a second that a selection of every step flows at; 0 if nothing gets through.
    pub fn stream(&self, selection: Selection, settings: &Settings) -> Result<f64> {
        let jobs = self.next_jobs();
        let options =
            self.options(&jobs, settings).set("compression", "none").set("ack", "auto").set("follow", false);
        let sum = |own: f64| self.group.allreduce(&[own], Operation::Sum, PATIENCE).map(|sums| sums[0]);
        if self.side == Side::Sim {
            let options = options.set("keep_for", &jobs[1]).set("spool", "").set("retain", "all");
            let mut writer = Writer::open(&self.file, options.set("when_full", "error").set("linger", 0))?;
            self.group.barrier(PATIENCE)?;
            self.write(&mut writer)?;
            let rate = sum(0.0)?;
            // It has steps that nobody will take, so closing fails. Rank 0 goes first: if another rank gave up on
            // them before it, it would warn that the run has ended.
            if self.group.rank() == 0 {
                let _ = writer.close();
                self.group.barrier(PATIENCE)?;
            } else {
                self.group.barrier(PATIENCE)?;
                let _ = writer.close();
            }
            return Ok(rate);
        }
        self.group.barrier(PATIENCE)?;
        let mut reader = Reader::open(&self.file, &jobs[0], Policy::All, options)?;
        reader.subscribe("u", selection)?;
        let rate = self.read(&mut reader)?;
        reader.close()?;
        if self.is_speaker() {
            (0..self.sim_ranks).try_for_each(|rank| self.group.send::<u8>(&[], rank, 1, PATIENCE))?;
        }
        let rate = sum(rate)?;
        self.group.barrier(PATIENCE).map(|()| rate)
    }

    /// Until the other side says that it has had enough.
    fn write(&self, writer: &mut Writer) -> Result<()> {
        let [first, end] = [0, 1].map(|next| SIDE * (self.group.rank() + next) / self.sim_ranks);
        let (count, mut is_open) = ([end - first, SIDE, SIDE], false);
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
                Err(Error::Full { .. }) => GLANCE,
                outcome => outcome.map(|()| Duration::ZERO)?,
            };
            match enough.wait(pause) {
                Err(Error::Timeout { .. }) => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    fn read(&self, reader: &mut Reader) -> Result<f64> {
        let mut read_until = |end: Instant, bytes: u64| {
            while Instant::now() < end && reader.received_bytes()? < bytes {
                match reader.next(GLANCE) {
                    Ok(_) | Err(Error::Timeout { .. }) => {}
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
