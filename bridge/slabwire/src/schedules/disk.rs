//! Stands in for one rank's spool thread and its files. Each task takes a while.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use slabwire_data::manifest::Layout;
use slabwire_stream::spool::record::BlockLocation;
use slabwire_stream::spool::segment::SpooledStep;
use slabwire_stream::writer::store::{Done, Store, Task};
use slabwire_wire::report::Stamp;

use crate::Error;

pub struct Disk {
    /// The blocks of each step.
    pub steps: BTreeMap<u64, Vec<Vec<u8>>>,
    heads: BTreeMap<u64, (Stamp, Option<Arc<Layout>>)>,
    /// The number of steps that the seal says the rank has ended.
    pub seal: Option<u64>,
    pub loads: usize,
    /// How often a step has not fitted.
    pub refusals: usize,
    pub has_stopped: bool,
    /// It stands for `spool_limit`, but counts steps.
    limit: usize,
    delay: Duration,
    rng: Rng,
    task: Option<Task>,
}

impl Disk {
    pub fn new(seed: u64, limit: usize, delay: Duration) -> Self {
        Self {
            steps: BTreeMap::new(),
            heads: BTreeMap::new(),
            seal: None,
            loads: 0,
            refusals: 0,
            has_stopped: false,
            limit,
            delay,
            rng: Rng::with_seed(seed),
            task: None,
        }
    }

    /// Finishes the task in hand, and takes the next. Returns how long that one takes.
    pub fn work(&mut self, store: &mut Store) -> Option<Duration> {
        if self.has_stopped {
            return None;
        }
        if let Some(done) = self.task.take().and_then(|task| self.carry_out(task)) {
            store.spooled(done);
        }
        let (_, task) = store.spool_task()?;
        if matches!(task, Task::Stop) {
            self.has_stopped = true;
            store.on_spool_thread_ended();
            return None;
        }
        self.task = Some(task);
        Some(self.delay.mul_f64(2.0 * self.rng.f64()))
    }

    pub fn is_reading(&self) -> bool {
        matches!(self.task, Some(Task::Load(..)))
    }

    pub fn drop_task(&mut self) {
        self.task = None;
    }

    fn read_head(&self, number: u64) -> Result<SpooledStep, Error> {
        let blocks = self.steps.get(&number).ok_or(Error::Spool("its file is gone".into()))?;
        let blocks =
            blocks.iter().map(|block| BlockLocation { len: block.len(), ..BlockLocation::default() });
        let (stamp, layout) = self.heads[&number].clone();
        Ok(SpooledStep { stamp, layout, blocks: blocks.collect() })
    }

    fn carry_out(&mut self, task: Task) -> Option<Done> {
        match task {
            Task::Marks(marks) => {
                self.steps = self.steps.split_off(marks.values().min()?);
                None
            }
            Task::Write(..) if self.steps.len() >= self.limit => {
                self.refusals += 1;
                Some(Done::NoRoom)
            }
            Task::Write(number, stamp, layout, blocks) => {
                self.steps.insert(number, blocks.iter().map(|block| block.to_vec()).collect());
                self.heads.insert(number, (stamp, layout));
                Some(Done::Written(number, self.read_head(number).ok()?.blocks))
            }
            Task::ReadHead(number) => Some(Done::HeadRead(number, self.read_head(number))),
            Task::Load(number, mut blocks) => {
                self.loads += 1;
                let read = self.read_head(number).map(|_| {
                    blocks
                        .iter_mut()
                        .for_each(|block| block.buffer.copy_from_slice(&self.steps[&number][block.slot]));
                    blocks
                });
                Some(Done::Loaded(number, read))
            }
            Task::Seal(steps, kept) => {
                self.seal = steps;
                Some(Done::Sealed(kept))
            }
            Task::Remove => {
                self.steps.clear();
                Some(Done::Sealed(0))
            }
            Task::Static(_) | Task::Stop => unreachable!("no script leads to this task"),
        }
    }
}

impl std::fmt::Debug for Disk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a spool of the steps {:?}, with the seal {:?}", self.steps.keys(), self.seal)
    }
}
