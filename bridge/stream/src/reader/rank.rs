//! The background thread's side of a reader rank. It passes inputs to the shared state, and wakes the user.

use std::sync::Arc;

use slabwire_job::{Handled, Input, JoinState, Outbox, Rank, Shared, Time};
use slabwire_wire::message::Message;

use super::planning;
use super::state::ReaderState;

/// The state machine that drives a [`ReaderState`].
pub struct ReaderRank(pub Arc<Shared<ReaderState>>);

impl Rank for ReaderRank {
    fn on_leader(&mut self, message: Message, now: Time) -> Handled {
        let is_for_user = !matches!(message, Message::Offer(_));
        let handled = self.0.lock().on_leader(message, now);
        if is_for_user {
            self.0.wake_user();
        }
        handled
    }

    fn on_input(&mut self, input: Input) -> Handled {
        self.0.lock().on_input(input)
    }

    fn on_join_state(&mut self, join_state: JoinState) {
        self.0.lock().on_join_state(join_state);
        self.0.wake_user();
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        self.0.lock().drop_stalled_subscriptions(now, out);
        planning::start_subscribed(&self.0, now, out);
        let mut state = self.0.lock();
        state.poll(out);
        if state.take_news() {
            self.0.wake_user();
        }
    }

    fn is_finished(&self) -> bool {
        self.0.lock().is_finished()
    }
}
