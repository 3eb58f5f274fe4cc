//! The packets that wait to be sent on a connection.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::mpsc;

use crate::packet::Packet;

/// The bytes that are counted for each queued packet besides its payload.
const OVERHEAD: usize = 128;

/// The queues from which a connection sends. Whoever fills them must bound them, by their [`ByteCount`].
pub(crate) struct SendQueues {
    pub control: mpsc::UnboundedReceiver<QueuedPacket>,
    pub chunks: mpsc::UnboundedReceiver<QueuedPacket>,
}

/// The bytes that some queued packets take. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct ByteCount(Arc<AtomicUsize>);

/// A packet whose bytes are counted until it is dropped.
pub(crate) struct QueuedPacket {
    pub packet: Packet,
    counts: Option<[ByteCount; 2]>,
}

impl ByteCount {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl QueuedPacket {
    /// Adds the packet to the count of its lane, and to the total of all connections.
    pub fn counted(packet: Packet, lane: &ByteCount, total: &ByteCount) -> Self {
        let counts = [lane.clone(), total.clone()];
        for count in &counts {
            count.0.fetch_add(OVERHEAD + packet.payload_len(), Relaxed);
        }
        Self { packet, counts: Some(counts) }
    }

    /// Wraps a packet that the connection makes by itself, and sends at once.
    pub fn uncounted(packet: Packet) -> Self {
        Self { packet, counts: None }
    }
}

impl Drop for QueuedPacket {
    fn drop(&mut self) {
        for count in self.counts.iter().flatten() {
            count.0.fetch_sub(OVERHEAD + self.packet.payload_len(), Relaxed);
        }
    }
}
