//! Both ends of steering: writer ranks that call `steer` before each step, and a reader that gives them commands.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use slabwire_data::steering::SteerCommand;
use slabwire_job::simulated_network::Turn;
use slabwire_stream::reader::state::ReaderState;

use super::script::{Fate, Script};
use crate::{Error, Writer};

pub const FIRST_VALUE: f64 = 1.0;
pub const SECOND_VALUE: f64 = 7.0;

/// For each step that the writer's rank 0 has been allowed to make, what it has broadcast.
pub type Broadcasts = Rc<RefCell<Vec<Vec<Vec<u8>>>>>;

pub struct SteeredRank {
    rank: usize,
    broadcasts: Broadcasts,
    /// How long it has waited for the next broadcast.
    waited: Duration,
}

/// A reader rank that pauses the run, changes the parameter, lets it make single steps, and resumes it or dies.
pub struct Pauser {
    single_steps: u64,
    broadcasts: Broadcasts,
    stage: Stage,
    /// The first step that the pause has held back.
    pub paused_at: Option<u64>,
}

#[derive(Clone, Copy)]
enum Stage {
    Reading,
    Pausing,
    Paused(u64),
    Stepping(u64),
    Done,
}

impl SteeredRank {
    pub fn new(rank: usize, writer: &mut Writer, broadcasts: &Broadcasts) -> Self {
        writer.declare("gain", FIRST_VALUE, 0.0..=10.0).unwrap();
        Self { rank, broadcasts: broadcasts.clone(), waited: Duration::ZERO }
    }

    /// Returns how to wait, unless the step may be made.
    pub fn steer(&mut self, writer: &mut Writer, step: u64, script: &Script) -> Option<Turn> {
        let mut broadcasts = self.broadcasts.borrow_mut();
        if self.rank == 0 {
            let mut sent = Vec::new();
            match writer.steer(|bytes| sent.push(bytes.to_vec()), Duration::ZERO) {
                Ok(()) => broadcasts.push(sent),
                Err(Error::Timeout { .. }) => return Some(Turn::Waits),
                Err(error) => panic!("{error}: {script:?}"),
            }
            return None;
        }
        let Some(sent) = broadcasts.get(step as usize) else {
            assert!(self.waited < Duration::from_secs(3600), "the pause never ends: {script:?}");
            let pause = script.period + self.waited / 4;
            self.waited += pause;
            return Some(Turn::Computes(pause));
        };
        self.waited = Duration::ZERO;
        let mut sent = sent.iter();
        writer.steer(|bytes| bytes.copy_from_slice(sent.next().unwrap()), Duration::ZERO).unwrap();
        None
    }
}

impl Pauser {
    pub fn new(single_steps: u64, broadcasts: &Broadcasts) -> Self {
        Self { single_steps, broadcasts: broadcasts.clone(), stage: Stage::Reading, paused_at: None }
    }

    /// Gives the next commands, and leaves ample time for them to take effect. Returns `None` when it is time to read on.
    pub fn turn(&mut self, reader: &mut ReaderState, script: &Script) -> Option<Turn> {
        let made = self.broadcasts.borrow().len() as u64;
        let mut give = |command| reader.steer(command).unwrap_or_else(|error| panic!("{error}: {script:?}"));
        self.stage = match self.stage {
            Stage::Done => return None,
            // The run was over before the order came.
            Stage::Reading | Stage::Pausing if made == script.steps => Stage::Done,
            Stage::Reading => {
                give(SteerCommand::Pause);
                Stage::Pausing
            }
            Stage::Pausing => Stage::Paused(made),
            Stage::Paused(paused_at) => {
                assert_eq!(made, paused_at, "the run went on in a pause: {script:?}");
                give(SteerCommand::Set("gain".into(), SECOND_VALUE));
                (0..self.single_steps).for_each(|_| give(SteerCommand::Step));
                assert!(reader.is_paused, "the reader has not heard of its pause: {script:?}");
                self.paused_at = Some(paused_at);
                Stage::Stepping(paused_at)
            }
            Stage::Stepping(paused_at) => {
                assert_eq!(made, script.steps.min(paused_at + self.single_steps), "{script:?}");
                match script.readers[0].fate {
                    Fate::Killed(..) => return Some(Turn::Dies),
                    Fate::Aborts(..) => {
                        reader.abort();
                        return Some(Turn::Ends);
                    }
                    Fate::Lives if made < script.steps => give(SteerCommand::Resume),
                    Fate::Lives => {}
                }
                Stage::Done
            }
        };
        Some(Turn::Computes(100 * (script.latency + script.period)))
    }
}
