//! A writer rank's user, as a sequence of turns that never block.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use slabwire_job::simulated_network::{Machine, Node, Turn};
use slabwire_job::{Action, Identity, Input, Process, Shared, Time};
use slabwire_link::Contact;
use slabwire_stream::writer::gatherer::WriterGatherer;
use slabwire_stream::writer::leader::WriterLeader;
use slabwire_stream::writer::rank::WriterRank;
use slabwire_stream::writer::store::Store;
use slabwire_wire::message::Message;

use super::disk::Disk;
use super::scenarios::Scenario;
use super::script::{APPENDED_COLUMNS, Fate, Script, values};
use super::steering::{Broadcasts, SteeredRank};
use crate::{Block, Error, Result, Summary, Writer};

#[derive(Debug, Default)]
pub struct Written {
    pub ended: u64,
    /// How often it has had to wait for room.
    pub waits: u64,
    pub is_waiting: bool,
    pub was_admitted: bool,
    pub most_bytes: usize,
    /// How often its memory was found to be all accounted for, and how often some was lent.
    pub audits: usize,
    pub loans: usize,
    /// What `close` returned, or the error with which a step failed.
    pub outcome: Option<Result<Summary>>,
    /// What it says on standard error after an abort.
    pub losses: Option<String>,
    pub disk: Option<Disk>,
}

pub struct Simulation {
    pub identity: Identity,
    /// It belongs to a second job with the writer's name.
    pub is_namesake: bool,
    script: Rc<Script>,
    store: Arc<Shared<Store>>,
    writer: Writer,
    steered: Option<SteeredRank>,
    stage: Stage,
    /// How many blocks of the open step's "u" it has put, while it waits to put the next.
    strips_put: usize,
    has_closed: bool,
    written: Written,
}

/// The last call of the current step that has succeeded.
#[derive(PartialEq, PartialOrd)]
enum Stage {
    Ended,
    Steered,
    Begun,
    Put,
}

impl Simulation {
    pub fn new(script: &Rc<Script>, rank: usize, is_namesake: bool, broadcasts: &Broadcasts) -> Self {
        let launch = if is_namesake { "namesake".into() } else { String::new() };
        let identity = Identity {
            job: "sim".into(),
            source: None,
            launch,
            rank,
            size: script.ranks,
            radix: script.radix,
        };
        let store =
            Arc::new(Shared::new(Store::new(script.writer_settings().for_writer()), Default::default()));
        let mut writer = Writer::without_threads(&identity, script.writer_settings(), store.clone());
        let is_steered = matches!(script.scenario, Scenario::Steering { .. });
        let disk = match script.scenario {
            Scenario::Spool { limit, delay, .. } => Some(Disk::new(script.seed + rank as u64, limit, delay)),
            _ => None,
        };
        Self {
            identity,
            is_namesake,
            script: script.clone(),
            store,
            steered: is_steered.then(|| SteeredRank::new(rank, &mut writer, broadcasts)),
            writer,
            stage: Stage::Ended,
            strips_put: 0,
            has_closed: false,
            written: Written { disk, ..Written::default() },
        }
    }

    /// For when the network is gone, and with it every chunk.
    pub fn finish(mut self) -> Written {
        drop(self.writer);
        self.written.disk.iter_mut().for_each(Disk::drop_task);
        let mut store = self.store.lock();
        assert_eq!(store.charged_elsewhere(), 0, "memory was never given back: {:?}", self.script);
        assert!(!store.is_lending(), "a loan was never given back: {:?}", self.script);
        if self.has_closed {
            self.written.outcome = Some(store.summary());
        }
        self.written.losses = store.take_losses(self.identity.rank);
        self.written
    }

    /// Carries the step on from where it had to wait. Returns `None` once it has ended.
    fn write(&mut self, step: u64, now: Time) -> Result<Option<Turn>> {
        let script = &self.script;
        let rank = self.identity.rank;
        if self.stage < Stage::Steered {
            if let Some(wait) =
                self.steered.as_mut().and_then(|own| own.steer(&mut self.writer, step, script))
            {
                return Ok(Some(wait));
            }
            self.stage = Stage::Steered;
        }
        if self.stage < Stage::Begun {
            self.writer.begin_step(step as f64)?;
            self.stage = Stage::Begun;
        }
        if self.stage < Stage::Put {
            let shape = script.shape(step);
            let rows = script.rows(step, rank);
            for columns in script.strips().skip(self.strips_put) {
                let values = values(step, rows.clone(), columns.clone());
                let count = [rows.len(), columns.len()];
                self.writer.put("u", Block::new(&values, &count), &shape, &[rows.start, columns.start])?;
                self.strips_put += 1;
            }
            self.strips_put = 0;
            self.stage = Stage::Put;
        }
        if script.appends {
            let rows = script.appended_rows(step, rank);
            let values = values(step, rows.clone(), 0..APPENDED_COLUMNS);
            self.writer.append("p", Block::new(&values, &[rows.len(), APPENDED_COLUMNS]))?;
        }
        if script.fate == Fate::Killed(rank, step) && !self.is_namesake {
            return Ok(Some(Turn::Dies));
        }
        if script.fate == Fate::Aborts(rank, step) && !self.is_namesake {
            self.store.lock().abort(now);
            return Ok(Some(Turn::Ends));
        }
        self.writer.end_step_at(script.aborter(step) != Some(rank), now).map(|()| None)
    }
}

impl Node for Simulation {
    fn start(&mut self, contact: Contact) -> Box<dyn Machine> {
        let settings = self.script.writer_settings().for_writer();
        let rank = WriterRank::new(&self.identity, &settings, self.store.clone());
        let leader = || WriterLeader::new(&self.identity, contact.clone(), &settings);
        let gatherer = WriterGatherer::new(&self.identity, &settings);
        Box::new(Process::new(self.identity.clone(), contact.clone(), rank, gatherer, leader))
    }

    fn turn(&mut self, now: Time, rng: &mut Rng) -> Turn {
        let step = self.written.ended;
        if step == self.script.steps {
            self.store.lock().close(now);
            return Turn::Ends;
        }
        match self.write(step, now) {
            Ok(Some(turn)) => turn,
            Ok(None) => {
                self.stage = Stage::Ended;
                self.written.is_waiting = false;
                self.written.ended += 1;
                let hiccup = if rng.u8(..50) == 0 { 10.0 } else { 2.0 };
                let periods = if self.script.is_steady { 1.0 } else { hiccup * rng.f64() };
                Turn::Computes(self.script.period.mul_f64(periods))
            }
            // There is no room, and `full_timeout` is 0.
            Err(Error::Timeout { .. }) => {
                self.written.waits += u64::from(!std::mem::replace(&mut self.written.is_waiting, true));
                Turn::Waits
            }
            Err(error) => {
                self.written.outcome = Some(Err(error));
                self.store.lock().abort(now);
                Turn::Ends
            }
        }
    }

    fn on_input(&mut self, input: &Input) {
        self.written.was_admitted |= matches!(input, Input::Message(_, Message::Admit));
    }

    fn on_polled(&mut self, _: &[Action], is_finished: bool) {
        let store = self.store.lock();
        let (held, limit) = store.audit();
        self.written.most_bytes = self.written.most_bytes.max(held);
        assert!(held <= limit, "{held} bytes are held: {:?}", self.script);
        let is_reading_back = self.written.disk.as_ref().is_some_and(Disk::is_reading);
        if store.is_lending() {
            self.written.loans += 1;
        } else if self.script.audits_always && self.stage < Stage::Begun && !is_reading_back {
            assert_eq!(store.charged_elsewhere(), 0, "memory was not given back: {:?}", self.script);
            self.written.audits += 1;
        }
        self.has_closed = is_finished && store.run_end.closed_at.is_some();
    }

    fn work(&mut self) -> Option<Duration> {
        self.written.disk.as_mut()?.work(&mut self.store.lock())
    }
}
