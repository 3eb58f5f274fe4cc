//! The background thread: it gives a [`Process`] its sockets and its clock, and decides nothing.

mod work_queue;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use slabwire_job::{Action, Data, Gatherer, Identity, Input, Leader, Process, Rank, Shared};
use slabwire_link::{
    Config, Contact, Directory, Endpoint, Event, LinkError, LinkId, Links, News, ParentSearch,
};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::message::Message;
use slabwire_wire::{Conversation, v1};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use work_queue::WorkQueue;

use crate::coupling::Coupling;
use crate::host::threads;
use crate::host::workers::workers;
use crate::settings::MAX_DURATION;
use crate::{Error, FOREVER, Result};

/// Inputs taken between two polls. More share a poll's cost; fewer keep answers prompt.
const BATCH: usize = 256;

/// The longest that a process's end waits for the file system to take its note.
const NOTE_PATIENCE: Duration = Duration::from_secs(2);

/// The user's hold on a background thread. Dropping it waits for the thread, which must have been told to end.
#[derive(Debug)]
pub(crate) struct Background<S> {
    pub shared: Arc<Shared<S>>,
    thread: Option<JoinHandle<()>>,
}

struct Shell {
    coupling: Coupling,
    links: Links,
    work: WorkQueue,
    /// One for each link that is open.
    conversations: BTreeMap<LinkId, Conversation>,
    /// The last message with its frame, so that one that goes to many children is encoded and held only once.
    last_sent: Option<(Message, Bytes)>,
    identity: Identity,
    /// The tasks that hold the job's listing.
    listing: JoinSet<()>,
    /// The task that keeps an eye on the listing of the job that this one reads from, or that looks for the rank's parent.
    watching: JoinSet<()>,
    /// The newest note for the directory, and the task that leaves it there, once there is one.
    notes: Option<(watch::Sender<Vec<u8>>, JoinSet<()>)>,
    news: mpsc::Sender<News>,
}

/// Releases waiting users even if the thread panics.
struct StopOnExit<S>(Arc<Shared<S>>);

/// One thread for the links, and one more that looks up files and host names.
pub fn runtime() -> Result<Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder
        .enable_all()
        .max_blocking_threads(1)
        .thread_keep_alive(MAX_DURATION)
        .thread_name("slabwire-lookup");
    builder.thread_stack_size(threads::stack_size()).build().map_err(threads::cannot_start)
}

/// Opens this process's sockets. Nothing is sent yet.
fn set_up(coupling: &Coupling, has_gateway: bool) -> Result<(Runtime, Endpoint)> {
    // tokio panics if it cannot start the thread for lookups. So that starts now, once there is known to be room for it.
    threads::check_room()?;
    let runtime = runtime()?;
    drop(runtime.spawn_blocking(|| {}));
    let endpoint =
        runtime.block_on(async { Endpoint::bind(Config { has_gateway, ..coupling.link_config() }) })?;
    Ok((runtime, endpoint.with_workers(workers(coupling.settings.workers.unwrap_or(1)))))
}

impl<S: Send + 'static> Background<S> {
    /// Waits until the thread has its sockets, so that a bad `interface` fails here. The caller's stack may be too
    /// small to make the keys on.
    pub fn start<R, G, L>(
        identity: &Identity,
        coupling: Coupling,
        shared: Arc<Shared<S>>,
        process: impl FnOnce(Contact) -> Process<R, G, L>,
    ) -> Result<Self>
    where
        R: Rank + Send + 'static,
        G: Gatherer + Send + 'static,
        L: Leader + Send + 'static,
    {
        let (report, reported) = std::sync::mpsc::sync_channel(1);
        let (hand_over, handed_over) = std::sync::mpsc::sync_channel(1);
        let has_gateway = identity.tree().leans_on_parent();
        let guard = StopOnExit(shared.clone());
        let thread = threads::spawn("slabwire", &coupling.settings.thread_cpus.clone(), move || {
            let (runtime, endpoint) = match set_up(&coupling, has_gateway) {
                Ok(parts) => parts,
                Err(error) => return drop(report.send(Err(error))),
            };
            let _ = report.send(Ok(endpoint.contact().clone()));
            if let Ok(process) = handed_over.recv() {
                runtime.block_on(run(coupling, endpoint, process, &guard.0));
            }
            // A stuck name server must not hold up the program's exit.
            runtime.shutdown_background();
            drop(guard);
        })?;
        let contact =
            reported.recv().map_err(|_| Error::Internal("the background thread has ended".into()))??;
        let _ = hand_over.send(Box::new(process(contact)));
        Ok(Self { shared, thread: Some(thread) })
    }

    /// For a test that polls the process itself.
    #[cfg(test)]
    pub fn without_thread(shared: Arc<Shared<S>>) -> Self {
        Self { shared, thread: None }
    }

    /// Waits for the thread to end by itself, which its machines bound by `linger`.
    pub fn wait_for_end(&self) -> Result<()> {
        self.shared.begin_closing();
        self.shared.wake_background();
        self.shared.wait(FOREVER, |_| self.shared.is_stopped().then_some(Ok(())), |_| String::new())
    }
}

impl<S> Drop for Background<S> {
    fn drop(&mut self) {
        if self.shared.check_process().is_err() {
            // The thread exists only in the parent.
            return std::mem::forget(self.thread.take());
        }
        self.shared.wake_background();
        // A panic has been printed already, and shows as `Error::Internal` in any wait.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl<S> Drop for StopOnExit<S> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

async fn run<S>(
    coupling: Coupling,
    endpoint: Endpoint,
    mut process: Box<Process<impl Rank, impl Gatherer, impl Leader>>,
    shared: &Shared<S>,
) {
    // News comes a few times a second at most, and is taken as it comes.
    let (news, mut heard) = mpsc::channel(64);
    let links = Links::new(&endpoint);
    let memory_for_links = coupling.settings.memory.for_links();
    let mut shell = Shell {
        coupling,
        links,
        work: WorkQueue::new(endpoint.workers().clone(), memory_for_links),
        conversations: BTreeMap::new(),
        last_sent: None,
        identity: process.identity().clone(),
        listing: JoinSet::new(),
        watching: JoinSet::new(),
        notes: None,
        news,
    };
    loop {
        let (actions, mut alarm) = process.poll(shared.now());
        for action in actions {
            if let Some(input) = shell.act(action).await {
                process.handle(input, shared.now());
                alarm = Some(shared.now());
            }
        }
        shell.last_sent = None;
        if process.is_finished() {
            break;
        }
        let pause = alarm.map_or(FOREVER, |alarm| alarm.saturating_sub(shared.now()));
        let input = tokio::select! {
            (link, event) = shell.links.next(), if !shell.work.is_full() => shell.input(link, event),
            Some(input) = shell.work.next() => Some(input),
            Some(news) = heard.recv() => Some(Input::News(news)),
            () = shared.woken() => None,
            () = tokio::task::yield_now(), if pause.is_zero() => None,
            () = tokio::time::sleep(pause), if alarm.is_some() => None,
        };
        if let Some(input) = input {
            process.handle(input, shared.now());
        }
        // Chunks may turn into work at the next poll, so the batch is bounded in bytes too.
        let mut room = if shell.work.is_full() { 0 } else { memory_for_links / 8 };
        for _ in 0..BATCH {
            let Some((link, event)) = (room > 0).then(|| shell.links.try_next()).flatten() else { break };
            if let Some(input) = shell.input(link, event) {
                if let Input::Data(_, data) = &input {
                    room = room.saturating_sub(data.len());
                }
                process.handle(input, shared.now());
            }
        }
    }
    shell.listing.shutdown().await;
    shell.watching.shutdown().await;
    if let Some((newest, mut leaving)) = shell.notes {
        drop(newest);
        let _ = tokio::time::timeout(NOTE_PATIENCE, leaving.join_next()).await;
    }
    shell.links.finish().await;
}

/// Posts rank 0's address if the hub is out of reach. Once the job has its name, this also removes the posts that killed
/// runs of that name have left.
async fn tend_posts(directory: Directory, identity: Identity, mut is_listed: watch::Receiver<bool>) {
    let cleaning = async {
        if is_listed.wait_for(|is_listed| *is_listed).await.is_ok() {
            directory
                .remove_earlier_posts(&format!("{}#", identity.listing()), &identity.launch_prefix())
                .await;
        }
    };
    tokio::join!(directory.post(identity.post_of(0)), cleaning);
}

impl Shell {
    /// What the machines are to hear of an event, if anything.
    fn input(&mut self, link: LinkId, event: Event) -> Option<Input> {
        Some(match event {
            Event::Opened(route) => {
                let conversation = Conversation::new(route.reads_sections);
                if let Some(greeting) = conversation.greeting() {
                    self.links.send(link, greeting.into());
                }
                self.conversations.insert(link, conversation);
                Input::Opened(link, route)
            }
            Event::Rerouted(route) => Input::Rerouted(link, route),
            Event::Frame(body) => match self.conversations.get_mut(&link)?.receive(&body) {
                Ok(message) => Input::Message(link, message?),
                Err(fault) => self.close_for_fault(link, fault),
            },
            Event::Data { ticket, offset, fragments } => {
                Input::Data(link, Data { ticket, offset, fragments })
            }
            Event::Sent(bytes) => Input::Sent(link, bytes),
            Event::Closed(cause) => {
                self.conversations.remove(&link);
                Input::Closed(link, cause)
            }
        })
    }

    fn close(&mut self, link: LinkId, fault: Option<LinkError>) {
        self.conversations.remove(&link);
        self.links.close(link, fault);
    }

    fn close_for_fault(&mut self, link: LinkId, fault: LinkError) -> Input {
        self.close(link, Some(fault.clone()));
        Input::Closed(link, fault)
    }

    /// Fails if the peer's release has no form for the message.
    fn send(&mut self, link: LinkId, message: Message) -> Result<(), LinkError> {
        let frame = match (&self.last_sent, self.conversations.get(&link)) {
            (Some((last, frame)), _) if last.is_shared_with(&message) => frame.clone(),
            (_, Some(conversation)) => conversation.encode(&message)?.into(),
            (_, None) => Conversation::encode_before_opening(&message)?.into(),
        };
        self.last_sent = Some((message, frame.clone()));
        self.links.send(link, frame);
        Ok(())
    }

    /// Returns what the machines are to hear of it at once, if anything.
    async fn act(&mut self, action: Action) -> Option<Input> {
        match action {
            Action::Send(link, message) => {
                return self.send(link, message).err().map(|fault| self.close_for_fault(link, fault));
            }
            Action::SendChunk(link, chunk) => self.links.send_chunk(link, chunk),
            Action::Work(work) => self.work.add(work),
            Action::Close(link, fault) => self.close(link, fault),
            Action::Dial(link, contact, is_own_job) => {
                self.links.open(link, is_own_job, std::future::ready(Ok(contact)))
            }
            Action::Find { link, names, after_failure, is_watched } => {
                self.find(link, names, after_failure, is_watched).await
            }
            Action::FindParent { link, name, after_failure } => {
                self.find_parent(link, name, after_failure).await
            }
            Action::List(name) => self.list(name),
            Action::ListForChildren => {
                let name = self.identity.listing_of(self.identity.rank);
                self.listing.spawn(self.directory().list_parent(name, self.news_sender()));
            }
            Action::Unlist => self.listing.shutdown().await,
            Action::LeaveNote(note) => self.leave_note(v1::DepartureNote::encode(&note).ok()?),
        }
        None
    }

    async fn find(&mut self, link: LinkId, names: Vec<String>, after_failure: bool, is_watched: bool) {
        let listed = self.directory().find(names, after_failure, self.news_sender());
        let (report, reported) = oneshot::channel();
        if is_watched {
            let directory = self.directory();
            let tell = self.news_sender();
            self.watching.shutdown().await;
            self.watching.spawn(async move {
                if let Ok(listing) = reported.await {
                    directory.watch(listing, tell).await;
                }
            });
        }
        self.links.open(link, false, async move {
            let listing = listed.await?;
            let _ = report.send(listing.clone());
            Ok(listing.contact)
        });
    }

    async fn find_parent(&mut self, link: LinkId, listed_as: String, after_failure: bool) {
        let tree = self.identity.tree();
        let posted_as = self.identity.post_of(tree.parent().map_or(0, |parent| parent.rank()));
        let leans = tree.leans_on_parent();
        let search = ParentSearch { listed_as, posted_as, after_failure, is_shared: leans };
        let (report, reported) = oneshot::channel();
        self.watching.shutdown().await;
        self.watching.spawn(self.directory().find_parent(search, self.news_sender(), report));
        let links = self.links.handle();
        self.links.open(link, true, async move {
            let parent = reported.await.map_err(|_| LinkError::Finished)??;
            if leans {
                links.use_gateway(&parent);
            }
            Ok(parent)
        });
    }

    fn list(&mut self, name: String) {
        let directory = self.directory();
        let tell = self.news_sender();
        let (listed, is_listed) = watch::channel(false);
        let tell = move |news: News| {
            listed.send_modify(|is_listed| *is_listed |= matches!(news, News::Listed(_)));
            tell(news)
        };
        self.listing.spawn(async move { tell(News::Trouble(directory.hold(name, &tell).await)) });
        if self.identity.size > 1 {
            self.listing.spawn(tend_posts(self.directory(), self.identity.clone(), is_listed));
        }
    }

    fn leave_note(&mut self, note: Vec<u8>) {
        match &self.notes {
            Some((newest, _)) => drop(newest.send_replace(note)),
            None => {
                let (newest, notes) = watch::channel(note);
                let mut leaving = JoinSet::new();
                leaving.spawn(self.directory().leave_notes(self.identity.listing(), notes));
                self.notes = Some((newest, leaving));
            }
        }
    }

    fn directory(&self) -> Directory {
        Directory::new(self.links.handle(), &self.coupling.path)
    }

    fn news_sender(&self) -> impl Fn(News) + use<> {
        let news = self.news.clone();
        move |item| drop(news.try_send(item))
    }
}
