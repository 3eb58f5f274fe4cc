//! A process's links, as its user sees them. [`Member`] does the work, in a task of its own.

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use crate::member::{Command, Member};
use crate::{Chunk, Contact, Endpoint, Event, LinkError, LinkId, Listing, Route};

/// Each event may hold a chunk. The member waits when it is full.
const EVENT_QUEUE: usize = 32;

/// The owner of a process's links and their tasks.
pub struct Switchboard {
    operator: Operator,
    events: mpsc::Receiver<(LinkId, Event)>,
    open: std::collections::HashSet<LinkId>,
    member: JoinSet<()>,
    searches: JoinSet<()>,
}

/// What the directory needs of a switchboard.
#[derive(Debug, Clone)]
pub struct Operator {
    pub(crate) endpoint: Endpoint,
    /// Bounded by its users: links limit their frames, and callers their chunks.
    commands: mpsc::UnboundedSender<Command>,
    /// The hub's listings, or why there are none. `None` until the first attempt has ended.
    pub(crate) listings: watch::Receiver<Option<Result<Vec<Listing>, LinkError>>>,
}

impl Switchboard {
    /// Starts to accept links, and to keep a connection to the hub if there is one.
    pub fn new(endpoint: &Endpoint) -> Self {
        let ((reports, events), (commands, orders)) = (mpsc::channel(EVENT_QUEUE), mpsc::unbounded_channel());
        let ((board, listings), mut member) = (watch::channel(None), JoinSet::new());
        member.spawn(Member::new(endpoint, board).run(orders, reports));
        let operator = Operator { endpoint: endpoint.clone(), commands, listings };
        Self { operator, events, open: Default::default(), member, searches: JoinSet::new() }
    }

    /// For a [`Directory`](crate::Directory).
    pub fn operator(&self) -> Operator {
        self.operator.clone()
    }

    /// Adds a link to the process that `finding` will yield. What is sent before then waits for it. A link within
    /// a job is `near`, and goes directly if it can, whatever the routing.
    pub fn open(
        &mut self,
        id: LinkId,
        near: bool,
        finding: impl Future<Output = Result<Contact, LinkError>> + Send + 'static,
    ) {
        while self.searches.try_join_next().is_some() {}
        let (operator, (alive, closed)) = (self.operator(), oneshot::channel());
        self.open.insert(id);
        operator.order(Command::Expect { id, near, alive });
        self.searches.spawn(async move {
            tokio::select! {
                found = finding => operator.order(Command::Found(id, found)),
                _ = closed => {}
            }
        });
    }

    /// Queues a frame. Frames arrive once and in order, ahead of chunks.
    pub fn send(&mut self, id: LinkId, body: Vec<u8>) {
        self.operator.order(Command::Send(id, body));
    }

    /// Queues a chunk. Chunks arrive in any order.
    pub fn send_chunk(&mut self, id: LinkId, chunk: Chunk) {
        self.operator.order(Command::SendChunk(id, chunk));
    }

    /// Closes the link once its frames are delivered, and tells the peer its fault, if any.
    pub fn close(&mut self, id: LinkId, fault: Option<LinkError>) {
        self.open.remove(&id);
        self.operator.order(Command::Close(id, fault));
    }

    /// Waits for an event. Nothing is lost if the call is cancelled.
    pub async fn next(&mut self) -> (LinkId, Event) {
        loop {
            let event = self.events.recv().await.expect("the member runs until it is told to finish");
            if self.is_current(&event) {
                return event;
            }
        }
    }

    /// An event that has already happened.
    pub fn try_next(&mut self) -> Option<(LinkId, Event)> {
        loop {
            let event = self.events.try_recv().ok()?;
            if self.is_current(&event) {
                return Some(event);
            }
        }
    }

    /// Closes every link once its frames are delivered, or a few seconds have passed.
    pub async fn finish(mut self) {
        self.events.close();
        self.operator.order(Command::Finish);
        self.member.join_next().await;
    }

    fn is_current(&mut self, (id, event): &(LinkId, Event)) -> bool {
        match event {
            Event::Opened(_) if *id >= LinkId::ACCEPTED => self.open.insert(*id),
            Event::Closed(_) => self.open.remove(id),
            _ => self.open.contains(id),
        }
    }
}

impl Operator {
    /// The way to a listed job, if it answers and still holds its name. The caller bounds the wait.
    pub async fn probe(&self, listing: &Listing) -> Result<Route, LinkError> {
        let (answer, answered) = oneshot::channel();
        self.order(Command::Probe(listing.clone(), answer));
        answered.await.unwrap_or(Err(LinkError::Finished))
    }

    /// Nothing comes of it once the member has finished.
    pub(crate) fn order(&self, command: Command) {
        let _ = self.commands.send(command);
    }
}
