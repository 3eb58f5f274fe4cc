//! The background thread: it gives a [`Process`] its sockets and its clock, and decides nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use slabwire_job::{Action, Data, Input, Leader, Process, Rank, Shared};
use slabwire_link::{Contact, Directory, Endpoint, Event, LinkError, LinkId, Links, News};
use slabwire_wire::frozen::Frozen;
use slabwire_wire::message::Message;
use slabwire_wire::{Conversation, v1};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use crate::coupling::Coupling;
use crate::host::threads;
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
    /// One for each link that is open.
    conversations: BTreeMap<LinkId, Conversation>,
    launch_name: Option<String>,
    /// The tasks that hold the job's listing.
    listing: JoinSet<()>,
    /// The task that keeps an eye on the listing of the job that this one reads from.
    watching: JoinSet<()>,
    /// The newest note for the directory, and the task that leaves it there, once there is one.
    notes: Option<(watch::Sender<Vec<u8>>, JoinSet<()>)>,
    listing_name: String,
    news: mpsc::Sender<News>,
}

/// Releases waiting users even if the thread panics.
struct StopOnExit<S>(Arc<Shared<S>>);

/// One thread for the links, and one more while a file or a host name is looked up.
pub fn runtime() -> Result<Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().max_blocking_threads(1).thread_name("slabwire-lookup");
    builder.thread_stack_size(threads::stack_size()).build().map_err(threads::cannot_start)
}

/// Opens this process's sockets. Nothing is sent yet.
fn set_up(coupling: &Coupling) -> Result<(Runtime, Endpoint)> {
    // tokio panics if it cannot start the thread for lookups, so this finds out first whether there is room for it.
    let _ = threads::spawn("slabwire-lookup", &[], || {})?.join();
    let runtime = runtime()?;
    let endpoint = runtime.block_on(async { coupling.bind() })?;
    Ok((runtime, endpoint))
}

impl<S: Send + 'static> Background<S> {
    /// Waits until the thread has its sockets, so that a bad `interface` fails here. The caller's stack may be too
    /// small to make the keys on.
    pub fn start<R, L>(
        coupling: Coupling,
        shared: Arc<Shared<S>>,
        process: impl FnOnce(Contact) -> Process<R, L>,
    ) -> Result<Self>
    where
        R: Rank + Send + 'static,
        L: Leader + Send + 'static,
    {
        let (report, reported) = std::sync::mpsc::sync_channel(1);
        let (hand_over, handed_over) = std::sync::mpsc::sync_channel(1);
        let guard = StopOnExit(shared.clone());
        let thread = threads::spawn("slabwire", &coupling.settings.thread_cpus.clone(), move || {
            let (runtime, endpoint) = match set_up(&coupling) {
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
    mut process: Box<Process<impl Rank, impl Leader>>,
    shared: &Shared<S>,
) {
    // News comes a few times a second at most, and is taken as it comes.
    let (news, mut heard) = mpsc::channel(64);
    let links = Links::new(&endpoint);
    let mut shell = Shell {
        coupling,
        links,
        conversations: BTreeMap::new(),
        launch_name: process.launch_name(),
        listing: JoinSet::new(),
        watching: JoinSet::new(),
        notes: None,
        listing_name: process.listing_name(),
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
        if process.is_finished() {
            break;
        }
        let pause = alarm.map_or(FOREVER, |alarm| alarm.saturating_sub(shared.now()));
        let input = tokio::select! {
            (link, event) = shell.links.next() => shell.input(link, event),
            Some(news) = heard.recv() => Some(Input::News(news)),
            () = shared.woken() => None,
            () = tokio::task::yield_now(), if pause.is_zero() => None,
            () = tokio::time::sleep(pause), if alarm.is_some() => None,
        };
        if let Some(input) = input {
            process.handle(input, shared.now());
        }
        for _ in 0..BATCH {
            let Some((link, event)) = shell.links.try_next() else { break };
            if let Some(input) = shell.input(link, event) {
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

impl Shell {
    /// What the machines are to hear of an event, if anything.
    fn input(&mut self, link: LinkId, event: Event) -> Option<Input> {
        Some(match event {
            Event::Opened(route) => {
                self.conversations.insert(link, Conversation::default());
                if let Some(greeting) = Conversation::greeting(&route) {
                    self.links.send(link, greeting);
                }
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
    fn send(&mut self, link: LinkId, message: &Message) -> Result<(), LinkError> {
        let not_yet_open = Conversation::default();
        let frame = self.conversations.get(&link).unwrap_or(&not_yet_open).encode(message)?;
        self.links.send(link, frame);
        Ok(())
    }

    /// Returns what the machines are to hear of it at once, if anything.
    async fn act(&mut self, action: Action) -> Option<Input> {
        match action {
            Action::Send(link, message) => {
                return self.send(link, &message).err().map(|fault| self.close_for_fault(link, fault));
            }
            Action::SendChunk(link, chunk) => self.links.send_chunk(link, chunk),
            Action::Close(link, fault) => self.close(link, fault),
            Action::Dial(link, contact, is_own_job) => {
                self.links.open(link, is_own_job, std::future::ready(Ok(contact)))
            }
            Action::Find { link, names, is_own_job, after_failure, is_watched } => {
                let listed = self.directory().find(names, after_failure, self.news_sender());
                let posted = self
                    .launch_name
                    .clone()
                    .filter(|_| is_own_job)
                    .map(|name| self.directory().find_posted(name));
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
                self.links.open(link, is_own_job, async move {
                    tokio::select! {
                        found = listed => found.map(|listing| {
                            let _ = report.send(listing.clone());
                            listing.contact
                        }),
                        Some(contact) = async { Some(posted?.await) } => Ok(contact),
                    }
                });
            }
            Action::List(name) => {
                let directory = self.directory();
                let tell = self.news_sender();
                self.listing.spawn(async move { tell(News::Trouble(directory.hold(name, &tell).await)) });
                if let Some(name) = self.launch_name.clone() {
                    self.listing.spawn(self.directory().post(name));
                }
            }
            Action::Unlist => self.listing.shutdown().await,
            Action::LeaveNote(note) => self.leave_note(v1::DepartureNote::encode(&note).ok()?),
        }
        None
    }

    fn leave_note(&mut self, note: Vec<u8>) {
        match &self.notes {
            Some((newest, _)) => drop(newest.send_replace(note)),
            None => {
                let (newest, notes) = watch::channel(note);
                let mut leaving = JoinSet::new();
                leaving.spawn(self.directory().leave_notes(self.listing_name.clone(), notes));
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
