//! Starts fetches, and makes their plans while the lock on the reader's state is free.
//!
//! A plan can take seconds, and every call of the user needs that lock, even to time out. So the code here copies what
//! it needs under the lock, plans without it, and takes it again to start the fetch. It plans on the thread that calls
//! it, which keeps the state machine deterministic.

use slabwire_data::manifest::Manifest;
use slabwire_data::{Error, Result};
use slabwire_job::{Outbox, Shared, Time};
use slabwire_wire::message::Offer;

use super::fetcher::Request;
use super::locator::{Located, SearchKey};
use super::plan::{Check, PlanInputs};
use super::query::{Goal, Query, Task};
use super::state::ReaderState;
use super::subscriptions::Chosen;

/// A `get` whose fetch has not started. It is for the user's thread.
#[derive(Debug)]
pub struct Get {
    offer: Offer,
    /// Each has the search for its blocks, if the manifest does not list them.
    tasks: Vec<(PlanInputs, Goal, Option<SearchKey>)>,
}

impl Get {
    /// Returns `None` if the step has nothing of this name. The caller must not hold the lock, and is to wake the
    /// background thread afterwards.
    pub fn new(
        shared: &Shared<ReaderState>,
        offer: &Offer,
        manifest: &Manifest,
        name: &str,
        query: &Query,
    ) -> Result<Option<Self>> {
        let place = {
            let state = shared.lock();
            state.check_can_get(offer)?;
            state.place()
        };
        let Some(tasks) = query.inputs(manifest, name, place).transpose()? else { return Ok(None) };
        let with_search = |(inputs, goal): (PlanInputs, Goal)| {
            let search =
                inputs.search_key(offer.step).map(|key| shared.lock().begin_search(key, &inputs.variable));
            (inputs, goal, search)
        };
        Ok(Some(Self { offer: offer.clone(), tasks: tasks.into_iter().map(with_search).collect() }))
    }

    /// Returns whether its blocks have been found. `None` means that the caller must wait.
    pub fn find_blocks(&mut self, state: &mut ReaderState) -> Option<Result<()>> {
        for (inputs, _, search) in &mut self.tasks {
            match search.as_ref().map(|key| state.locate(key, &inputs.variable)) {
                Some(Located::Blocks(blocks)) => inputs.found = Some(blocks),
                Some(Located::Failed(failure)) => {
                    return state.get_failure(Some(&failure), self.offer.index).map(Err);
                }
                Some(Located::Pending) => return state.get_failure(None, self.offer.index).map(Err),
                None => {}
            }
        }
        Some(Ok(()))
    }

    /// Frees what the searches hold. It is to be called however the wait for the blocks has ended.
    pub fn end_search(&self, state: &mut ReaderState) {
        self.tasks.iter().flat_map(|(.., search)| search).for_each(|key| state.forget_search(key));
    }

    /// Makes the plans and starts the fetch. The caller must not hold the lock.
    pub fn start(self, shared: &Shared<ReaderState>, check: Check<'_>) -> Result<Request> {
        let tasks = self.tasks.into_iter().map(|(inputs, goal, _)| Task::new(inputs.plan(check)?, goal));
        let tasks = tasks.collect::<Result<_>>()?;
        shared.lock().start_get(&self.offer, tasks)
    }
}

/// Starts to fetch the subscribed parts of as many offers as there is room for. It is for the background thread.
///
/// Offers start in order, so that a later step never takes the memory that an earlier one needs. A subscription that
/// changes during planning applies from a later offer. Otherwise a user who kept changing it would never get a step.
pub(super) fn start_subscribed(shared: &Shared<ReaderState>, now: Time, out: &mut Outbox) {
    let check = &mut || if shared.lock().is_reading() { Ok(()) } else { Err(Error::Interrupted) };
    loop {
        let Some((step, mut chosen)) = shared.lock().choose_for_next_offer() else { return };
        let is_slow = chosen.iter().any(Chosen::needs_plan);
        let mut is_pending = false;
        for inputs in chosen.iter_mut().flat_map(Chosen::unplanned) {
            match find_blocks(shared, step, inputs) {
                Some(Located::Blocks(blocks)) => inputs.found = Some(blocks),
                Some(Located::Pending) => is_pending = true,
                Some(Located::Failed(failure)) => {
                    shared.lock().fail_next_offer(failure);
                    return out.poll_at(now);
                }
                None => {}
            }
        }
        if is_pending {
            return shared.lock().wait_for_blocks(chosen);
        }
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

/// Returns `None` if the manifest lists all the blocks. Otherwise it also begins the same search in the next few offers,
/// so that a layout that changes with every step does not cost its round trips one step after another.
fn find_blocks(shared: &Shared<ReaderState>, step: u64, inputs: &PlanInputs) -> Option<Located> {
    let key = inputs.search_key(step)?;
    let located = shared.lock().locate(&key, inputs.source());
    let upcoming = shared.lock().upcoming(inputs);
    for (step, inputs) in upcoming {
        if let Some(key) = inputs.search_key(step) {
            shared.lock().locate_ahead(&key, inputs.source());
        }
    }
    Some(located)
}

#[cfg(test)]
mod tests;
