//! Joins two connections into a circuit, and passes packets between them.
//!
//! Senders keep within the window that they are told. So the relay bounds each circuit's queue by lowering the
//! windows that pass through it, and a receiver that is frozen fills only the queue of its own circuit.

use std::collections::HashMap;

use bytes::Bytes;

use super::routes::Routes;
use crate::connection::ConnectionId;
use crate::packet::{CircuitSignal, MAX_HOPS, Packet, Signal};
use crate::pool::ConnectionPool;

/// The smallest window that a circuit is given. A circuit for which not even this is left is refused.
const MIN_WINDOW: usize = 4 << 10;

/// The budget is divided by at least this, so that the first circuit leaves room for the next.
const MIN_SHARES: usize = 4;

pub(super) struct Relay {
    /// For a circuit's id and the connection that a packet comes in on, the connection that it goes out on. Each
    /// circuit has two entries, one for each direction.
    onward: HashMap<(ConnectionId, u64), ConnectionId>,
    /// The bytes that the windows of all circuits may add up to.
    budget: usize,
}

impl Relay {
    pub fn new(budget: usize) -> Self {
        Self { onward: HashMap::new(), budget }
    }

    /// Passes on a signal that has come in on the connection `from`.
    pub fn forward(
        &mut self,
        pool: &mut ConnectionPool,
        routes: &Routes,
        from: ConnectionId,
        circuit: u64,
        mut signal: CircuitSignal,
        payload: Vec<Bytes>,
    ) {
        let share = (self.budget / self.onward.len().max(MIN_SHARES)).max(MIN_WINDOW);
        match &mut signal {
            CircuitSignal::Open(open) => {
                let has_room = self.onward.len() < self.budget / MIN_WINDOW;
                let to = match routes.best(open.to) {
                    Some(next) if has_room && next.connection != from && open.hops < MAX_HOPS => {
                        next.connection
                    }
                    _ => return shut(pool, from, circuit),
                };
                self.onward.insert((from, circuit), to);
                self.onward.insert((to, circuit), from);
                open.hops += 1;
                open.window = open.window.min(share);
            }
            CircuitSignal::Accept { window, .. } | CircuitSignal::Ack { window, .. } => {
                *window = share.min(*window);
            }
            _ => {}
        }
        let Some(&to) = self.onward.get(&(from, circuit)) else { return };
        if let CircuitSignal::Shut { .. } = signal {
            self.onward.remove(&(from, circuit));
            self.onward.remove(&(to, circuit));
        }
        pool.send(to, Packet { signal: Signal::Circuit(circuit, signal), payload });
    }

    /// Shuts the circuits that crossed a connection which has ended.
    pub fn on_connection_down(&mut self, pool: &mut ConnectionPool, id: ConnectionId) {
        for ((_, circuit), other) in Vec::from_iter(self.onward.extract_if(|(from, _), _| *from == id)) {
            self.onward.remove(&(other, circuit));
            shut(pool, other, circuit);
        }
    }
}

/// Tells one end that its circuit is over, and that it may try another.
fn shut(pool: &mut ConnectionPool, connection: ConnectionId, circuit: u64) {
    pool.send(connection, Packet::on_circuit(circuit, CircuitSignal::Shut { is_final: false }));
}
