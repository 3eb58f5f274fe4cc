//! Starts fetches, and makes their plans while the lock on the reader's state is free.
//!
//! A plan can take seconds, and every call of the user needs that lock, even to time out. So both functions here
//! copy what they need under the lock, plan without it, and take it again to start the fetch. They plan on the thread
//! that calls them, which keeps the state machine deterministic.

use std::sync::Arc;

use slabwire_data::{Error, Result, Selection, Variable};
use slabwire_job::{Outbox, Shared, Time};
use slabwire_wire::message::Offer;

use super::fetcher::Request;
use super::plan::{Check, PlanInputs};
use super::state::ReaderState;
use super::subscriptions::Chosen;

/// Starts a `get` from the step of this offer. It is for the user's thread, which must not hold the lock.
pub fn start_get(
    shared: &Shared<ReaderState>,
    offer: &Offer,
    variable: &Arc<Variable>,
    selection: &Selection,
    check: Check<'_>,
) -> Result<Request> {
    let place = {
        let state = shared.lock();
        state.check_can_get(offer)?;
        state.place()
    };
    let inputs = PlanInputs { variable: variable.clone(), part: None, selection: selection.clone(), place };
    let plan = inputs.plan(check)?;
    shared.lock().start_get(offer, plan)
}

/// Starts to fetch the subscribed parts of as many offers as there is room for. It is for the background thread.
///
/// Offers start in order, so that a later step never takes the memory that an earlier one needs. A subscription that
/// changes during planning applies from a later offer. Otherwise a user who kept changing it would never get a step.
pub(super) fn start_subscribed(shared: &Shared<ReaderState>, now: Time, out: &mut Outbox) {
    let check = &mut || if shared.lock().is_reading() { Ok(()) } else { Err(Error::Interrupted) };
    loop {
        let Some(chosen) = shared.lock().choose_for_next_offer() else { return };
        let is_slow = chosen.iter().any(Chosen::needs_plan);
        let planned = chosen.into_iter().map(|chosen| chosen.plan(check)).collect();
        if !shared.lock().start_next_offer(planned) {
            return;
        }
        if is_slow {
            // The links get their turn before the next offer, which may need a new plan too.
            return out.poll_at(now);
        }
    }
}

#[cfg(test)]
mod tests;
