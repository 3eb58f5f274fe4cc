//! A process's links, as their user sees them. The [`LinkDriver`] does the work, in a task of its own.

use std::collections::HashSet;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use crate::driver::{Command, HubView, LinkDriver};
use crate::{Chunk, Contact, Endpoint, Event, LinkError, LinkId, Listing, Route};

/// The events that may wait for the user. Each may hold a chunk, so the driver waits at this many.
const EVENT_QUEUE: usize = 32;

/// The owner of a process's links and their tasks.
pub struct Links {
    handle: LinksHandle,
    events: mpsc::Receiver<(LinkId, Event)>,
    /// The links whose events the user still wants.
    open: HashSet<LinkId>,
    /// This holds the driver's one task, and aborts it when dropped.
    driver: JoinSet<()>,
    /// The tasks that search for the peers of new links.
    searches: JoinSet<()>,
}

/// Lets other tasks, such as the directory's, use a process's [`Links`].
#[derive(Debug, Clone)]
pub struct LinksHandle {
    pub(crate) endpoint: Endpoint,
    /// The queue is bounded by its users: links limit their frames, and callers their chunks.
    commands: mpsc::UnboundedSender<Command>,
    pub(crate) hub: watch::Receiver<HubView>,
    /// Whether the processes that it probes are of this one's job.
    pub(crate) probes_own_job: bool,
}

impl Links {
    /// Starts to accept links, and to keep a connection to the hub if there is one.
    pub fn new(endpoint: &Endpoint) -> Self {
        let (event_sender, events) = mpsc::channel(EVENT_QUEUE);
        let (commands, command_receiver) = mpsc::unbounded_channel();
        let (view, hub) = watch::channel(HubView::default());
        let mut driver = JoinSet::new();
        driver.spawn(LinkDriver::new(endpoint, view).run(command_receiver, event_sender));
        let handle = LinksHandle { endpoint: endpoint.clone(), commands, hub, probes_own_job: false };
        Self { handle, events, open: HashSet::new(), driver, searches: JoinSet::new() }
    }

    /// A handle for a [`Directory`](crate::Directory), or for probing.
    pub fn handle(&self) -> LinksHandle {
        self.handle.clone()
    }

    /// Adds a link to the process that `finding` will yield. What is sent before then waits for it. A link within
    /// a job (`is_own_job`) goes directly if it can, whatever the routing.
    pub fn open(
        &mut self,
        id: LinkId,
        is_own_job: bool,
        finding: impl Future<Output = Result<Contact, LinkError>> + Send + 'static,
    ) {
        while self.searches.try_join_next().is_some() {}
        let handle = self.handle();
        let (search_guard, link_ended) = oneshot::channel();
        self.open.insert(id);
        handle.send(Command::Add { id, is_own_job, search_guard });
        self.searches.spawn(async move {
            tokio::select! {
                found = finding => handle.send(Command::Found(id, found)),
                _ = link_ended => {}
            }
        });
    }

    /// Queues a frame. Frames arrive once and in order, ahead of chunks.
    pub fn send(&mut self, id: LinkId, body: Bytes) {
        self.handle.send(Command::Send(id, body));
    }

    /// Queues a chunk. Chunks arrive in any order.
    pub fn send_chunk(&mut self, id: LinkId, chunk: Chunk) {
        self.handle.send(Command::SendChunk(id, chunk));
    }

    /// Closes the link once its frames are delivered, and tells the peer its fault, if any.
    pub fn close(&mut self, id: LinkId, fault: Option<LinkError>) {
        self.open.remove(&id);
        self.handle.send(Command::Close(id, fault));
    }

    /// Waits for an event. Nothing is lost if the call is cancelled.
    pub async fn next(&mut self) -> (LinkId, Event) {
        loop {
            let event = self.events.recv().await.expect("the driver runs until it is told to finish");
            if self.is_current(&event) {
                return event;
            }
        }
    }

    /// Returns an event that has already happened, without waiting.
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
        self.handle.send(Command::Finish);
        self.driver.join_next().await;
    }

    /// Keeps track of which links are open, and says whether the event is for one of them.
    fn is_current(&mut self, (id, event): &(LinkId, Event)) -> bool {
        match event {
            Event::Opened(_) if *id >= LinkId::ACCEPTED => self.open.insert(*id),
            Event::Closed(_) => self.open.remove(id),
            _ => self.open.contains(id),
        }
    }
}

impl LinksHandle {
    /// The way to a listed job, if it answers and still holds its name. The caller bounds the wait.
    pub async fn probe(&self, listing: &Listing) -> Result<Route, LinkError> {
        let (answer, answered) = oneshot::channel();
        self.send(Command::Probe { listing: listing.clone(), is_own_job: self.probes_own_job, answer });
        answered.await.unwrap_or(Err(LinkError::Finished))
    }

    /// Has this process of the job relay for this one, in place of a connection of its own to the hub.
    pub fn use_gateway(&self, gateway: &Contact) {
        self.send(Command::UseGateway(gateway.node));
    }

    /// Gives the driver a command. It is ignored once the driver has finished.
    pub(crate) fn send(&self, command: Command) {
        let _ = self.commands.send(command);
    }
}
