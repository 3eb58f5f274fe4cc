use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::manifest::{Arrangement, Kind, Manifest};
use slabwire_data::{Axis, ElementType, Error, Selection, Variable};
use slabwire_job::{Identity, Outbox, Rank, Shared, Time};
use slabwire_wire::message::{Message, Offer};

use super::Get;
use crate::reader::fetcher::Request;
use crate::reader::plan::{Check, probe};
use crate::reader::rank::ReaderRank;
use crate::reader::state::ReaderState;
use crate::settings::ReaderSettings;

/// Returns a variable with no blocks, so that its steps arrive as soon as they are planned.
fn variable() -> Arc<Variable> {
    let array = Arrangement {
        kind: Kind::Put,
        element: ElementType::U8,
        shape: vec![8],
        tile: None,
        blocks: Vec::new(),
        branches: Vec::new(),
    };
    Arc::new(Variable { name: "u".into(), array, attributes: Default::default() })
}

fn offer(step: u64) -> Offer {
    Offer { step, index: step, time: None, age: Duration::ZERO, passed: 0, void: None }
}

/// Returns a rank that subscribes to all of `u`, and has been offered this many steps.
fn offered(steps: u64) -> ReaderRank {
    let identity = Identity {
        job: "view".into(),
        source: Some("sim".into()),
        launch: String::new(),
        rank: 0,
        size: 1,
        radix: 64,
    };
    let mut state = ReaderState::new(&identity, "sim", &ReaderSettings::default());
    state.subscribe("u", "u", Selection::all()).unwrap();
    let mut rank = ReaderRank(Arc::new(Shared::new(state, Default::default())));
    let manifest = Manifest { variables: vec![variable()], ..Manifest::default() };
    rank.on_leader(Message::Manifest(Arc::new(manifest)), Time::ZERO).unwrap();
    for step in 0..steps {
        rank.on_leader(Message::Offer(offer(step)), Time::ZERO).unwrap();
    }
    rank
}

/// Makes the user's `call` in the middle of each plan, and fails if the lock is held then. Returns a count of the plans.
fn during_planning(rank: &ReaderRank, call: impl Fn(&Shared<ReaderState>) + 'static) -> Rc<Cell<usize>> {
    let shared = rank.0.clone();
    let plans = Rc::new(Cell::new(0));
    let counter = plans.clone();
    probe::set(move || {
        // There is only this thread, so a lock that is held now would stay held however long one waited.
        assert!(shared.is_usable_at_exit(), "the lock is held during planning");
        counter.set(counter.get() + 1);
        call(&shared);
    });
    plans
}

fn start_get(rank: &ReaderRank, selection: &Selection, check: Check<'_>) -> Result<Request, Error> {
    let manifest = Manifest { variables: vec![variable()], ..Manifest::default() };
    Get::new(&rank.0, &offer(0), &manifest, "u", &selection.clone().into())?.unwrap().start(&rank.0, check)
}

/// Polls until the rank asks for no further turn, and returns how many turns it took.
fn poll(rank: &mut ReaderRank) -> usize {
    let mut out = Outbox::default();
    (1..).find(|_| out.alarm_of(|out| rank.poll(Time::ZERO, out)) != Some(Time::ZERO)).unwrap()
}

/// Commits this many steps, and returns the length of `u` in each.
fn lengths(rank: &mut ReaderRank, steps: u64) -> Vec<usize> {
    rank.on_leader(Message::Commit(0..steps), Time::ZERO).unwrap();
    let deliveries = (0..steps).map(|_| rank.0.lock().take(Time::ZERO).unwrap().unwrap().unwrap());
    deliveries
        .map(|delivery| delivery.arrays["u"].outcome.as_ref().unwrap().array().unwrap().shape()[0])
        .collect()
}

#[test]
fn next_times_out_while_a_subscription_is_planned() {
    let mut rank = offered(3);
    let plans = during_planning(&rank, |shared| {
        let next = shared.wait(Duration::ZERO, |state| state.take(Time::ZERO), ReaderState::waiting_for);
        assert!(matches!(next, Err(Error::Timeout { .. })), "{next:?}");
    });
    poll(&mut rank);
    assert_eq!(lengths(&mut rank, 3), [8, 8, 8]);
    assert_eq!(plans.get(), 1, "one plan serves all steps of a layout");
}

#[test]
fn a_subscription_that_changes_during_planning_applies_from_the_next_offer() {
    let mut rank = offered(3);
    let stride = Cell::new(1);
    let plans = during_planning(&rank, move |shared| {
        stride.set(2 * stride.get());
        shared.lock().subscribe("u", "u", Selection::new([Axis::every(stride.get())])).unwrap();
    });
    assert!(poll(&mut rank) >= 3, "the links get a turn after each plan");
    assert_eq!(lengths(&mut rank, 3), [8, 4, 2]);
    assert_eq!(plans.get(), 3);
}

#[test]
fn a_reader_that_closes_during_planning_plans_no_more() {
    let mut rank = offered(2);
    let plans = during_planning(&rank, |shared| shared.lock().close());
    poll(&mut rank);
    assert!(rank.is_finished());
    assert_eq!(plans.get(), 1);
}

#[test]
fn a_get_is_planned_without_the_lock() {
    let rank = offered(0);
    let plans = during_planning(&rank, |_| {});
    let request = start_get(&rank, &Selection::new([Axis::every(2)]), &mut || Ok(())).unwrap();
    assert_eq!(rank.0.lock().get_outcome(request, 0).unwrap().unwrap().array().unwrap().shape(), [4]);
    assert_eq!(plans.get(), 1);
}

#[test]
fn a_get_fails_if_the_reader_closes_during_planning() {
    let rank = offered(0);
    during_planning(&rank, |shared| shared.lock().close());
    let request = start_get(&rank, &Selection::all(), &mut || Ok(()));
    assert!(matches!(request, Err(Error::Usage(_))), "{request:?}");
}

#[test]
fn a_get_is_given_up_in_the_middle_of_planning() {
    let rank = offered(0);
    let request = start_get(&rank, &Selection::all(), &mut || Err(Error::Interrupted));
    assert_eq!(request.unwrap_err(), Error::Interrupted);
}
