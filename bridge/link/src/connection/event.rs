//! What connections report to their owner.

use tokio::sync::mpsc;

use crate::hello::Hello;
use crate::packet::Packet;

/// Names a connection within one process. Later connections have higher ids.
pub(crate) type ConnectionId = u64;

#[derive(Debug)]
pub(crate) enum ConnectionEvent {
    /// A connection has been made, to the peer that sent this hello.
    Up(ConnectionId, Hello),
    Packet(ConnectionId, Packet),
    /// The connection has gained a lane, or more is known of its path.
    Changed(ConnectionId),
    /// The connection to the peer that sent this hello has ended.
    Down(ConnectionId, Hello),
    /// Stands in for an event of a connection that has since been closed. An owner that puts work off until no
    /// event is waiting must be woken by these too.
    Stale,
}

/// Passes one connection's events to its owner. They are lost once the process is finishing, when nobody listens.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub id: ConnectionId,
    pub events: mpsc::Sender<ConnectionEvent>,
}

impl Reporter {
    pub async fn report_packet(&self, packet: Packet) {
        let _ = self.events.send(ConnectionEvent::Packet(self.id, packet)).await;
    }

    pub async fn report_down(&self, peer: Hello) {
        let _ = self.events.send(ConnectionEvent::Down(self.id, peer)).await;
    }
}
