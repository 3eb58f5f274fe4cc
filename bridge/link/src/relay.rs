//! Joins two connections into a circuit, and passes packets between them. Hubs and gateways do this.
//!
//! Senders keep within the window that they are told. So the relay bounds each circuit's queue by lowering the
//! windows that pass through it, and a receiver that is frozen fills only the queue of its own circuit.

use std::collections::HashMap;

use crate::connection::ConnectionId;
use crate::packet::{CircuitSignal, Form, Open, Packet, Signal};
use crate::pool::ConnectionPool;

/// The smallest window that a circuit is given. A circuit for which not even this is left is refused.
pub(crate) const MIN_WINDOW: usize = 4 << 10;

/// The budget is divided by at least this, so that the first circuit leaves room for the next.
const MIN_SHARES: usize = 4;

pub(crate) struct Relay {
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

    pub fn has_room(&self) -> bool {
        self.onward.len() < self.budget / MIN_WINDOW
    }

    /// Whether this connection is one of the two of a relayed circuit with this id.
    pub fn carries(&self, connection: ConnectionId, circuit: u64) -> bool {
        self.onward.contains_key(&(connection, circuit))
    }

    /// Leads a circuit that has come in on the connection `from` on to `next`. If there is no way or no room, it is shut.
    pub fn open(
        &mut self,
        pool: &mut ConnectionPool,
        from: ConnectionId,
        circuit: u64,
        mut open: Open,
        next: Option<ConnectionId>,
    ) {
        let Some(to) = next.filter(|&next| next != from && self.has_room()) else {
            return shut(pool, from, circuit);
        };
        open.window = open.window.min(self.share());
        self.onward.insert((from, circuit), to);
        self.onward.insert((to, circuit), from);
        pool.send(to, Packet::on_circuit(circuit, CircuitSignal::Open(open)));
    }

    /// Passes on any later signal that has come in on the connection `from`.
    pub fn forward(&mut self, pool: &mut ConnectionPool, from: ConnectionId, mut packet: Packet) {
        let Signal::Circuit(circuit, signal) = &mut packet.signal else { return };
        if let CircuitSignal::Accept { window, .. } | CircuitSignal::Ack { window, .. } = signal {
            *window = self.share().min(*window);
        }
        let Some(&to) = self.onward.get(&(from, *circuit)) else { return };
        if let CircuitSignal::Shut { .. } = signal {
            self.onward.remove(&(from, *circuit));
            self.onward.remove(&(to, *circuit));
        }
        // The packet may wait long for a slow receiver, and must not hold up the sender's other circuits.
        if packet.form == Form::InSharedMemory {
            packet.payload = vec![packet.joined_payload().into()];
            packet.form = Form::Plain;
        }
        pool.send(to, packet);
    }

    /// Shuts the circuits that crossed a connection which has ended.
    pub fn on_connection_down(&mut self, pool: &mut ConnectionPool, id: ConnectionId) {
        for ((_, circuit), other) in Vec::from_iter(self.onward.extract_if(|(from, _), _| *from == id)) {
            self.onward.remove(&(other, circuit));
            shut(pool, other, circuit);
        }
    }

    /// The window that each circuit may have.
    fn share(&self) -> usize {
        (self.budget / self.onward.len().max(MIN_SHARES)).max(MIN_WINDOW)
    }
}

/// Tells one end that its circuit is over, and that it may try another.
fn shut(pool: &mut ConnectionPool, connection: ConnectionId, circuit: u64) {
    pool.send(connection, Packet::on_circuit(circuit, CircuitSignal::Shut { is_final: false }));
}
