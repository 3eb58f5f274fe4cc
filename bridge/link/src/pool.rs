//! Runs all of a process's connections, and merges what happens on them into one sequence of events.

mod lanes;

use std::collections::{BTreeSet, HashMap};

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::connection::{
    ByteCount, ConnectionEvent, ConnectionId, FLUSH_TIMEOUT, QueuedPacket, Reporter, SendQueues,
};
use crate::endpoint::Arrivals;
use crate::hello::Hello;
use crate::packet::Packet;
use crate::{Connection, Endpoint, LinkError, Route, Transport};

/// The events that may wait for the pool's owner. Each may hold a chunk, so connections stop reading at this many.
const EVENT_QUEUE: usize = 32;

pub(crate) struct ConnectionPool {
    pub endpoint: Endpoint,
    open: HashMap<ConnectionId, OpenConnection>,
    /// The connections to hubs. Some may have ended.
    hubs: Vec<ConnectionId>,
    arrivals: Arrivals,
    /// There is one task for each lane of each connection.
    tasks: JoinSet<()>,
    lane_dials: JoinSet<Vec<Connection>>,
    /// The connections whose routes have changed since their owner was told.
    changed: BTreeSet<ConnectionId>,
    has_warned_of_encryption: bool,
    last_id: ConnectionId,
    event_sender: mpsc::Sender<ConnectionEvent>,
    events: mpsc::Receiver<ConnectionEvent>,
    /// The bytes that wait to be sent, on all connections together.
    queued: ByteCount,
    max_queued: usize,
    /// The `Down` events, not yet reported, of connections that were dropped for filling the queues.
    dropped: Vec<ConnectionEvent>,
}

pub(crate) struct OpenConnection {
    pub peer: Hello,
    pub route: Route,
    /// The first lane is the connection itself, and carries all control.
    lanes: Vec<Lane>,
    own: Hello,
    quic: Option<quinn::Connection>,
    /// The bytes of the chunks that have crossed it in either direction, until its lanes are chosen.
    chunk_bytes: usize,
}

struct Lane {
    /// Both queues are bounded in bytes, by [`ConnectionPool::max_queued`].
    control: mpsc::UnboundedSender<QueuedPacket>,
    chunks: mpsc::UnboundedSender<QueuedPacket>,
    queued: ByteCount,
    task: AbortHandle,
}

impl ConnectionPool {
    /// Starts to accept connections. The windows of links should keep the queues below `max_queued` bytes. If they
    /// fail to, the connection with the longest queue is dropped, and its links resume on another.
    pub fn new(endpoint: &Endpoint, max_queued: usize) -> Self {
        let (event_sender, events) = mpsc::channel(EVENT_QUEUE);
        Self {
            endpoint: endpoint.clone(),
            open: HashMap::new(),
            hubs: Vec::new(),
            arrivals: Arrivals::new(endpoint),
            tasks: JoinSet::new(),
            lane_dials: JoinSet::new(),
            changed: BTreeSet::new(),
            has_warned_of_encryption: false,
            last_id: 0,
            event_sender,
            events,
            queued: ByteCount::default(),
            max_queued,
            dropped: Vec::new(),
        }
    }

    pub fn get(&self, id: ConnectionId) -> Option<&OpenConnection> {
        self.open.get(&id)
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// How many sockets the connections have to themselves. Those over QUIC share one.
    pub fn sockets(&self) -> usize {
        self.open
            .values()
            .map(|open| open.lanes.len() - usize::from(open.route.transport == Transport::Quic))
            .sum()
    }

    /// The connections to hubs.
    pub fn hubs(&self) -> Vec<ConnectionId> {
        self.hubs.iter().copied().filter(|id| self.open.contains_key(id)).collect()
    }

    /// The connections whose peers are wanted.
    pub fn ids_where(&self, is_wanted: impl Fn(&Hello) -> bool) -> Vec<ConnectionId> {
        self.open.iter().filter(|(_, open)| is_wanted(&open.peer)).map(|(id, _)| *id).collect()
    }

    /// Starts to run a connection. No `Up` event follows, so the caller must act as if it had had one.
    pub fn adopt(&mut self, connection: Connection) -> (ConnectionId, Hello) {
        self.last_id += 1;
        let id = self.last_id;
        let peer = connection.peer.clone();
        let route = connection.route;
        let own = connection.own.clone();
        info!("connected to {} over {}", route.address, route.transport);
        if own.is_clear && !peer.is_clear && !self.has_warned_of_encryption {
            self.has_warned_of_encryption = true;
            warn!("{} does not have encrypt = false, so the link to it stays encrypted", route.address);
        }
        if peer.is_hub {
            self.hubs.retain(|id| self.open.contains_key(id));
            self.hubs.push(id);
        }
        let quic = connection.quic.clone();
        let lanes = vec![self.start_lane(id, connection)];
        self.open.insert(id, OpenConnection { peer: peer.clone(), route, lanes, own, quic, chunk_bytes: 0 });
        (id, peer)
    }

    /// Queues a packet. It is lost if the connection has ended.
    pub fn send(&mut self, id: ConnectionId, packet: impl Into<Packet>) {
        let packet = packet.into();
        self.choose_lanes(id, &packet);
        let Some(open) = self.open.get(&id) else { return };
        let lane = if packet.is_chunk() { open.lane_for_chunk() } else { &open.lanes[0] };
        let queue = if packet.is_chunk() { &lane.chunks } else { &lane.control };
        // This fails only if the lane's task has ended, and the task reports that by itself.
        let _ = queue.send(QueuedPacket::counted(packet, &lane.queued, &self.queued));
        self.enforce_max_queued();
    }

    /// Closes a connection once what is queued has been sent. Nothing more is reported of it.
    pub fn close(&mut self, id: ConnectionId) {
        self.open.remove(&id);
    }

    /// Waits for an event. Nothing is lost if the call is cancelled.
    pub async fn next(&mut self) -> ConnectionEvent {
        loop {
            if let Some(event) = self.dropped.pop() {
                return event;
            }
            if let Some(id) = self.changed.pop_first() {
                return ConnectionEvent::Changed(id);
            }
            tokio::select! {
                connection = self.arrivals.next() => {
                    if !connection.is_lane() {
                        let (id, peer) = self.adopt(connection);
                        return ConnectionEvent::Up(id, peer);
                    }
                    self.add_lane(connection);
                }
                Some(Ok(lanes)) = self.lane_dials.join_next() => lanes.into_iter().for_each(|lane| self.add_lane(lane)),
                Some(event) = self.events.recv() => return self.on_event(event),
                Some(_) = self.tasks.join_next() => {}
            }
        }
    }

    /// Whether no event is waiting.
    pub fn is_quiet(&self) -> bool {
        self.events.is_empty()
    }

    /// Closes every connection, and gives what is queued a moment to leave.
    pub async fn finish(mut self) {
        self.open.clear();
        self.events.close();
        let patience = FLUSH_TIMEOUT + self.endpoint.config.allowance(1);
        let _ = timeout(patience, async { while self.tasks.join_next().await.is_some() {} }).await;
        self.endpoint.finish().await;
    }

    /// Drops the connection with the longest queue, if all queues together are too long.
    fn enforce_max_queued(&mut self) {
        // The total is quick to read, but still includes the packets of connections that are being closed.
        if self.queued.get() > self.max_queued
            && self.open.values().map(OpenConnection::queued).sum::<usize>() > self.max_queued
            && let Some((&id, _)) = self.open.iter().max_by_key(|(_, open)| open.queued())
            && let Some(open) = self.open.remove(&id)
        {
            warn!("dropped {}, for which too much is queued", open.route.address);
            for lane in &open.lanes {
                lane.task.abort();
            }
            self.dropped.push(ConnectionEvent::Down(id, open.peer));
        }
    }

    /// Runs one lane of the connection `id` in a task, which for a further lane is a worker's. When any lane ends, the
    /// whole connection is reported down.
    fn start_lane(&mut self, id: ConnectionId, connection: Connection) -> Lane {
        let (control, control_queue) = mpsc::unbounded_channel();
        let (chunks, chunk_queue) = mpsc::unbounded_channel();
        let queues = SendQueues { control: control_queue, chunks: chunk_queue };
        let reporter = Reporter { id, events: self.event_sender.clone() };
        let config = self.endpoint.config.clone();
        let throttle = self.endpoint.throttle.clone();
        let is_further_lane = connection.is_lane();
        let runtime = if is_further_lane { self.endpoint.workers().next() } else { Handle::current() };
        let running = async move {
            let peer = connection.peer.clone();
            let address = connection.route.address;
            match connection.run(queues, &config, &throttle, &reporter).await {
                fault @ LinkError::Protocol(_) => warn!("dropped {address}: {fault}"),
                cause => info!("the connection to {address} is over: {cause}"),
            }
            if is_further_lane {
                // If the peer is closing, its last frames may still be arriving on the first lane.
                let _ = timeout(FLUSH_TIMEOUT, reporter.events.closed()).await;
            }
            reporter.report_down(peer).await;
        };
        let task = self.tasks.spawn_on(running, &runtime);
        Lane { control, chunks, queued: ByteCount::default(), task }
    }

    /// Takes note of what a lane has reported, and returns the event that the owner is to see.
    fn on_event(&mut self, event: ConnectionEvent) -> ConnectionEvent {
        let was_open = match &event {
            ConnectionEvent::Down(id, _) => self.open.remove(id).is_some(),
            ConnectionEvent::Packet(id, packet) => {
                self.choose_lanes(*id, packet);
                self.open.contains_key(id)
            }
            ConnectionEvent::Up(id, _) | ConnectionEvent::Changed(id) => self.open.contains_key(id),
            ConnectionEvent::Stale => false,
        };
        if was_open { event } else { ConnectionEvent::Stale }
    }
}

impl OpenConnection {
    fn queued(&self) -> usize {
        self.lanes.iter().map(|lane| lane.queued.get()).sum()
    }

    /// The lane with the shortest queue. The first lane stands in until a further one has been dialled.
    fn lane_for_chunk(&self) -> &Lane {
        let candidates = self.lanes.iter().skip(usize::from(!self.has_chunks_on_first_lane()));
        candidates.min_by_key(|lane| lane.queued.get()).unwrap_or(&self.lanes[0])
    }
}
