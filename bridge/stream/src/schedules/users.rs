//! The user's thread of each rank, as a sequence of turns that never block.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::script::{Fate, ReaderScript, Script, value};
use crate::reader::fetcher::Request;
use crate::reader::intake::{Delivery, Intake};
use crate::writer::draft::{Draft, Place, Put};
use crate::writer::store::Store;
use crate::{Array, Summary};
use slabwire_data::manifest::Kind;
use slabwire_data::{Axis, Block, Error, Result, Selection};
use slabwire_job::Shared;
use slabwire_job::Time;

/// How a turn ends.
pub enum Turn {
    Computes(Duration),
    /// Until the background thread has done something.
    Waits,
    Dies,
    Ends,
}

#[derive(Debug, Default)]
pub struct Written {
    pub ended: u64,
    /// How often it has had to wait for room.
    pub waits: u64,
    pub is_waiting: bool,
    pub was_admitted: bool,
    pub most_bytes: usize,
    pub most_links: usize,
    pub outcome: Option<Result<Summary>>,
}

#[derive(Debug, Default)]
pub struct Read {
    /// Each step's index, and the count of those skipped before it.
    pub steps: Vec<(u64, u64)>,
    /// On rank 0: the writer has described its run to it.
    pub has_attached: bool,
    pub oldest: Duration,
    pub gets: u64,
    /// To writer ranks.
    pub links: usize,
    pub end: Option<Result<()>>,
}

pub struct Simulation {
    pub rank: usize,
    pub store: Arc<Shared<Store>>,
    pub draft: Draft,
    pub is_open: bool,
    pub written: Written,
}

pub struct Viewer {
    pub rank: usize,
    pub script: ReaderScript,
    pub intake: Arc<Shared<Intake>>,
    pub is_asking: bool,
    pub getting: Option<(Request, u64)>,
    pub read: Read,
}

impl Simulation {
    pub fn turn(&mut self, script: &Script, now: Time, rng: &mut Rng) -> Turn {
        let step = self.written.ended;
        if step == script.steps {
            self.store.lock().close(now);
            return Turn::Ends;
        }
        match self.write(script, step, now) {
            Ok(Some(turn)) => turn,
            Ok(None) => {
                (self.is_open, self.written.is_waiting, self.written.ended) = (false, false, step + 1);
                let hiccup = if rng.u8(..50) == 0 { 10.0 } else { 2.0 };
                Turn::Computes(script.period.mul_f64(if script.is_steady { 1.0 } else { hiccup * rng.f64() }))
            }
            Err(Error::Full { .. }) => {
                self.written.waits += u64::from(!std::mem::replace(&mut self.written.is_waiting, true));
                Turn::Waits
            }
            Err(error) => panic!("{error}: {script:?}"),
        }
    }

    fn write(&mut self, script: &Script, step: u64, now: Time) -> Result<Option<Turn>> {
        if !self.is_open {
            self.draft.begin(&self.store, None, Some(step as f64))?;
            self.is_open = true;
        }
        let (shape, rows) = (script.shape(step), script.rows(step, self.rank));
        let values: Vec<u32> =
            rows.clone().flat_map(|row| (0..shape[1]).map(move |column| value(step, row, column))).collect();
        let count = [rows.len(), shape[1]];
        let (block, place) = (&Block::new(&values, &count), Place::At(&[rows.start, 0]));
        let copied =
            self.draft.copy(&self.store, Put { kind: Kind::Put, name: "u", block, shape: &shape, place })?;
        self.draft.add(&self.store, copied)?;
        if script.fate == Fate::Killed(self.rank, step) {
            return Ok(Some(Turn::Dies));
        }
        if script.fate == Fate::Aborts(self.rank, step) {
            self.store.lock().abort(now);
            return Ok(Some(Turn::Ends));
        }
        self.draft.end(&self.store, script.aborter(step) != Some(self.rank), now).map(|()| None)
    }
}

impl Viewer {
    pub fn subscribe(&self, stride: i64) {
        let mut axes = [Axis::every(stride); 2];
        axes[self.script.axis] = Axis::Share;
        self.intake.lock().subscribe("u", "u", Selection::new(axes)).unwrap();
    }

    pub fn turn(&mut self, script: &Script, now: Time, rng: &mut Rng) -> Turn {
        if let Some((request, step)) = self.getting {
            let Some(got) = self.intake.lock().got(request, step) else { return Turn::Waits };
            self.intake.lock().forget(request);
            self.getting = None;
            match got {
                Ok(array) => check(&array, step, [1, 1], script),
                Err(Error::StepGone { .. } | Error::PeerLost { .. }) => {}
                Err(error) => panic!("{error}: {script:?}"),
            }
            self.read.gets += 1;
            return Turn::Computes(Duration::ZERO);
        }
        let taken = self.read.steps.len() as u64;
        if self.script.fate == Fate::Killed(self.rank, taken) {
            return Turn::Dies;
        }
        if self.script.fate == Fate::Aborts(self.rank, taken) {
            self.intake.lock().abort();
            return Turn::Ends;
        }
        if !std::mem::replace(&mut self.is_asking, true) {
            self.intake.lock().ask();
        }
        let Some(outcome) = self.intake.lock().take(now) else { return Turn::Waits };
        self.is_asking = false;
        match outcome {
            Ok(Some(delivery)) => self.look_at(&delivery, script, rng),
            end => {
                self.read.end = Some(end.map(drop));
                self.intake.lock().close();
                return Turn::Ends;
            }
        }
        Turn::Computes(self.script.period.mul_f64(2.0 * rng.f64()))
    }

    fn look_at(&mut self, delivery: &Delivery, script: &Script, rng: &mut Rng) {
        let (step, subscribed) = (delivery.offer.index, &delivery.arrays["u"]);
        assert_eq!(delivery.offer.time, Some(step as f64));
        let (shape, array) = (script.shape(step), subscribed.array.as_ref().unwrap());
        let stride = |axis: usize| match subscribed.selection.axes()[axis] {
            Axis::Slice { step, .. } => step as usize,
            _ => 1,
        };
        let section = subscribed.selection.resolve(&shape, self.rank, self.script.ranks).unwrap();
        assert_eq!(array.shape(), section.shape());
        check(array, step, [stride(0), stride(1)], script);
        self.read.steps.push((step, delivery.offer.passed));
        self.read.oldest = self.read.oldest.max(delivery.offer.age);
        match rng.u8(..10) {
            0 => self.subscribe(rng.i64(1..4)),
            1 if script.ranks < 100 => {
                let row = rng.i64(..shape[0] as i64).rem_euclid(shape[0] as i64);
                let (variable, selection) =
                    (&delivery.manifest.variables[0], Selection::new([(row..).into()]));
                self.getting =
                    Some((self.intake.lock().get(&delivery.offer, variable, &selection).unwrap(), step));
            }
            _ => {}
        }
    }
}

fn check(array: &Array, step: u64, strides: [usize; 2], script: &Script) {
    let (&[rows, columns], &[top, left]) = (array.shape(), array.start()) else { panic!("not 2-D") };
    let expected = (0..rows).flat_map(|row| {
        (0..columns).map(move |column| value(step, top + row * strides[0], left + column * strides[1]))
    });
    assert!(array.values::<u32>().unwrap().iter().copied().eq(expected), "step {step} is wrong: {script:?}");
}
