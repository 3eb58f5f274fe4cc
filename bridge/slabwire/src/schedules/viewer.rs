//! A reader rank's user, as a sequence of turns that never block. It checks every array that it gets.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use slabwire_job::simulated_network::{Machine, Node, Outage, Turn};
use slabwire_job::{Action, Identity, Input, Process, Shared, Time};
use slabwire_link::Contact;
use slabwire_stream::reader::fetcher::Request;
use slabwire_stream::reader::gatherer::ReaderGatherer;
use slabwire_stream::reader::leader::ReaderLeader;
use slabwire_stream::reader::planning::Get;
use slabwire_stream::reader::query::Outcome;
use slabwire_stream::reader::rank::ReaderRank;
use slabwire_stream::reader::state::{Delivery, ReaderState};
use slabwire_wire::message::Message;

use super::scenarios::{Failure, Scenario};
use super::script::{APPENDED_COLUMNS, Fate, ReaderScript, Script, value};
use super::steering::{Broadcasts, Pauser};
use crate::settings::Settings;
use crate::{Array, Axis, Error, Result, Selection};

/// This many further subscriptions fit neither a writer's nor a reader's memory, where a script limits that.
const EXCESS_SUBSCRIPTIONS: usize = 64;

/// What one reader rank has seen, for the checks at the end of a schedule.
#[derive(Debug, Default)]
pub struct Read {
    /// Each step's index, and the count of those skipped before it.
    pub steps: Vec<(u64, u64)>,
    /// How many of those it has finished with, by asking for another or by closing.
    pub released: usize,
    /// The writer's parameter in each step, if it has one.
    pub parameters: Vec<f64>,
    pub paused_at: Option<u64>,
    /// Whether the writer has described its run to this rank. It does so only to rank 0.
    pub has_attached: bool,
    /// The greatest age that a step had when it was taken.
    pub oldest: Duration,
    pub gets: u64,
    pub lookups: usize,
    pub appended_rows: usize,
    /// How many steps had a different selection from the step before.
    pub changes: usize,
    /// How many steps it had when it first could not take one.
    pub too_large_after: Option<usize>,
    /// How many links it has dialled to writer ranks.
    pub links: usize,
    pub end: Option<Result<()>>,
    pub ended_at: Time,
}

pub struct Viewer {
    pub job: usize,
    /// It belongs to its job's second run, in which nothing goes wrong.
    pub is_restarted: bool,
    pub read: Read,
    identity: Identity,
    script: Rc<Script>,
    own: ReaderScript,
    state: Arc<Shared<ReaderState>>,
    is_asking: bool,
    /// The `get` that it is waiting for, with the step's index.
    getting: Option<(Request, u64)>,
    /// The same, while its blocks are looked up.
    locating: Option<(Get, u64)>,
    last_selection: Option<Selection>,
    pauser: Option<Pauser>,
    /// After this many steps, it subscribes to more than fits in memory.
    excess_after: Option<usize>,
    has_excess: bool,
}

impl Viewer {
    pub fn new(
        script: &Rc<Script>,
        job: usize,
        rank: usize,
        is_restarted: bool,
        broadcasts: &Broadcasts,
    ) -> Self {
        let mut own = script.readers[job].clone();
        let mut settings = Settings::default();
        let mut pauser = None;
        let mut excess_after = None;
        match script.scenario {
            _ if is_restarted => own.fate = Fate::Lives,
            _ if job > 0 => {}
            Scenario::Steering { single_steps } if rank == 0 => {
                pauser = Some(Pauser::new(single_steps, broadcasts))
            }
            Scenario::Retain { excess_after: after } if rank == 0 => excess_after = after,
            Scenario::Restart { failure: Failure::TooLarge { rank: failing, after, .. }, .. }
                if rank == failing =>
            {
                excess_after = Some(after);
                settings.memory.0 = Some(4 * size_of::<u32>() * (script.shape(0)[0] + 2) * script.columns);
            }
            _ => {}
        }
        own.outage.take_if(|_| rank > 0 || is_restarted);
        let launch = if is_restarted { "restart".into() } else { String::new() };
        let identity = Identity {
            job: format!("view{job}"),
            source: Some("sim".into()),
            launch,
            rank,
            size: own.ranks,
            radix: script.radix,
        };
        let mut state = ReaderState::new(&identity, "sim", &settings.for_reader());
        if script.appends {
            state.subscribe("p", "p", Selection::new([Axis::Share])).unwrap();
        }
        let viewer = Self {
            job,
            is_restarted,
            read: Read::default(),
            identity,
            script: script.clone(),
            own,
            state: Arc::new(Shared::new(state, Default::default())),
            is_asking: false,
            getting: None,
            locating: None,
            last_selection: None,
            pauser,
            excess_after,
            has_excess: false,
        };
        viewer.subscribe(1);
        viewer
    }

    fn subscribe(&self, stride: i64) {
        let mut axes = [Axis::every(stride); 2];
        axes[self.own.axis] = Axis::Share;
        self.state.lock().subscribe("u", "u", Selection::new(axes)).unwrap();
    }

    fn set_excess(&mut self, has_excess: bool) {
        self.has_excess = has_excess;
        let mut state = self.state.lock();
        for label in (0..EXCESS_SUBSCRIPTIONS).map(|number| format!("excess{number}")) {
            if has_excess {
                state.subscribe(&label, "u", Selection::new([Axis::every(1), (1..).into()])).unwrap();
            } else {
                state.unsubscribe(&label);
            }
        }
    }

    fn close(&mut self) -> Turn {
        self.read.released = self.read.steps.len();
        self.state.lock().close();
        Turn::Ends
    }

    fn start_get(&mut self, mut get: Get, step: u64) -> Turn {
        let Some(found) = get.find_blocks(&mut self.state.lock()) else {
            self.locating = Some((get, step));
            return Turn::Waits;
        };
        get.end_search(&mut self.state.lock());
        match found.and_then(|()| get.start(&self.state, &mut || Ok(()))) {
            Ok(request) => self.getting = Some((request, step)),
            Err(error) => self.check_get(Err(error), step),
        }
        Turn::Computes(Duration::ZERO)
    }

    fn finish_get(&mut self, request: Request, step: u64) -> Turn {
        let Some(got) = self.state.lock().get_outcome(request, step) else { return Turn::Waits };
        self.state.lock().forget(request);
        self.getting = None;
        self.check_get(got, step);
        Turn::Computes(Duration::ZERO)
    }

    fn check_get(&mut self, got: Result<Outcome>, step: u64) {
        match got {
            Ok(outcome) => check(outcome.array().unwrap(), step, [1, 1], &self.script),
            Err(Error::StepGone { .. })
                if !self.own.is_kept
                    || self.script.linger < Duration::from_secs(60)
                    || self.script.keeps_in_vain()
                    || self.script.fate != Fate::Lives => {}
            Err(Error::PeerLost { .. }) => {}
            Err(error) => panic!("{error}: {:?}", self.script),
        }
        self.read.gets += 1;
    }

    /// Does what the script says for this rank between two steps, if anything.
    fn between_steps(&mut self) -> Option<Turn> {
        let taken = self.read.steps.len();
        let rank = self.identity.rank;
        if self.own.fate == Fate::Killed(rank, taken as u64) {
            return Some(Turn::Dies);
        }
        if self.own.fate == Fate::Aborts(rank, taken as u64) {
            self.state.lock().abort();
            return Some(Turn::Ends);
        }
        if let Some(pauser) = self.pauser.as_mut().filter(|_| taken > 0) {
            let turn = pauser.turn(&mut self.state.lock(), &self.script);
            self.read.paused_at = pauser.paused_at;
            return turn;
        }
        if self.excess_after.take_if(|after| *after == taken).is_some() {
            self.set_excess(true);
            return matches!(self.script.scenario, Scenario::Retain { .. })
                .then(|| Turn::Computes(8 * self.script.period));
        }
        match self.script.scenario {
            Scenario::Retain { .. } if self.has_excess => self.set_excess(false),
            Scenario::Restart { failure: Failure::Closes { after }, .. }
                if self.job == 0 && !self.is_restarted && taken == after + rank % 2 =>
            {
                return Some(self.close());
            }
            _ => {}
        }
        None
    }

    fn on_too_large(&mut self) -> Turn {
        self.read.too_large_after.get_or_insert(self.read.steps.len());
        self.set_excess(false);
        match self.script.scenario {
            Scenario::Restart { failure: Failure::TooLarge { reads_on: true, .. }, .. } => {
                Turn::Computes(Duration::ZERO)
            }
            _ => self.close(),
        }
    }

    fn check_step(&mut self, delivery: &Delivery, rng: &mut Rng) {
        let script = self.script.clone();
        let step = delivery.offer.index;
        assert_eq!(delivery.offer.time, Some(step as f64));
        let subscribed =
            delivery.arrays.get("u").unwrap_or_else(|| panic!("step {step} lacks u: {script:?}"));
        let shape = script.shape(step);
        let stride = |axis: usize| match subscribed.query.selection().unwrap().axes()[axis] {
            Axis::Slice { step, .. } => step as usize,
            _ => 1,
        };
        let array = subscribed.outcome.as_ref().unwrap().array().unwrap();
        let section = subscribed
            .query
            .selection()
            .unwrap()
            .resolve(&shape, self.identity.rank, self.own.ranks)
            .unwrap();
        assert_eq!(array.shape(), section.shape());
        check(array, step, [stride(0), stride(1)], &script);
        if script.appends {
            self.check_appended(delivery);
        }
        let last_selection = self.last_selection.replace(subscribed.query.selection().unwrap().clone());
        self.read.changes +=
            usize::from(last_selection.is_some_and(|last| Some(&last) != subscribed.query.selection()));
        self.read.steps.push((step, delivery.offer.passed));
        self.read.parameters.extend(delivery.manifest.controls.parameters.first().map(|first| first.value()));
        self.read.oldest = self.read.oldest.max(delivery.offer.age);
        match rng.u8(..10) {
            0 => self.subscribe(rng.i64(1..4)),
            1 if matches!(script.scenario, Scenario::Retain { .. }) => self.subscribe(rng.i64(1..4)),
            1 if script.ranks < 100 => {
                let row = rng.i64(..shape[0] as i64).rem_euclid(shape[0] as i64);
                let get = Get::new(
                    &self.state,
                    &delivery.offer,
                    &delivery.manifest,
                    "u",
                    &Selection::new([(row..).into()]).into(),
                );
                self.locating = Some((get.unwrap().unwrap(), step));
            }
            _ => {}
        }
    }

    fn check_appended(&mut self, delivery: &Delivery) {
        let step = delivery.offer.index;
        let shape = [self.script.appended_rows(step, self.script.ranks - 1).end, APPENDED_COLUMNS];
        let subscribed = &delivery.arrays["p"];
        let array = subscribed.outcome.as_ref().unwrap().array().unwrap();
        let section = subscribed
            .query
            .selection()
            .unwrap()
            .resolve(&shape, self.identity.rank, self.own.ranks)
            .unwrap();
        assert_eq!(array.shape(), section.shape(), "step {step}: {:?}", self.script);
        check(array, step, [1, 1], &self.script);
        self.read.appended_rows += array.shape()[0];
    }
}

impl Node for Viewer {
    fn start(&mut self, contact: Contact) -> Box<dyn Machine> {
        let settings = &Settings::default().for_reader();
        let leader = || ReaderLeader::new(&self.identity, "sim", self.own.policy, None, settings);
        let gatherer = ReaderGatherer::new(&self.identity, settings);
        Box::new(Process::new(
            self.identity.clone(),
            contact,
            ReaderRank(self.state.clone()),
            gatherer,
            leader,
        ))
    }

    fn is_of_first_release(&self) -> bool {
        self.own.is_of_first_release
    }

    fn turn(&mut self, now: Time, rng: &mut Rng) -> Turn {
        if let Some((get, step)) = self.locating.take() {
            return self.start_get(get, step);
        }
        if let Some((request, step)) = self.getting {
            return self.finish_get(request, step);
        }
        if !self.is_asking {
            if let Some(turn) = self.between_steps() {
                return turn;
            }
            self.is_asking = true;
            self.read.released = self.read.steps.len();
            self.state.lock().ask();
        }
        let Some(outcome) = self.state.lock().take(now) else { return Turn::Waits };
        self.is_asking = false;
        match outcome {
            Ok(Some(delivery)) => self.check_step(&delivery, rng),
            Err(Error::TooLarge { .. }) if self.has_excess || self.read.too_large_after.is_some() => {
                return self.on_too_large();
            }
            end => {
                self.read.end = Some(end.map(drop));
                self.read.ended_at = now;
                return self.close();
            }
        }
        Turn::Computes(self.own.period.mul_f64(2.0 * rng.f64()))
    }

    fn on_input(&mut self, input: &Input) {
        self.read.has_attached |=
            matches!(input, Input::Message(_, Message::Start { .. } | Message::Run { .. }));
        if let Input::Message(_, Message::Found(_)) = input {
            assert!(!self.own.is_of_first_release, "it was sent a branch: {:?}", self.script);
            self.read.lookups += 1;
        }
    }

    fn on_polled(&mut self, actions: &[Action], _: bool) {
        self.read.links += actions.iter().filter(|action| matches!(action, Action::Dial(..))).count();
    }

    fn take_outage(&mut self) -> Option<Outage> {
        self.own.outage.take_if(|(after, _)| *after <= self.read.steps.len()).map(|(_, outage)| outage)
    }
}

fn check(array: &Array, step: u64, strides: [usize; 2], script: &Script) {
    let &[rows, columns] = array.shape() else { panic!("not 2-D") };
    let &[top, left] = array.start() else { panic!("not 2-D") };
    let expected = (0..rows).flat_map(|row| {
        (0..columns).map(move |column| value(step, top + row * strides[0], left + column * strides[1]))
    });
    assert!(array.values::<u32>().unwrap().iter().copied().eq(expected), "step {step} is wrong: {script:?}");
}
