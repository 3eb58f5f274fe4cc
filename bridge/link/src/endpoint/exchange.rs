//! Byte streams that are carried by a folder which both sides can reach. `docs/formats.md` describes the files.
//!
//! Each process has an *inbox*, a folder that is named after its node. A caller makes a folder for the stream in it.
//! Only what Lustre and NFS promise is relied on: a file that was closed and then renamed is whole, and every change
//! shows in the end. So no lock is taken, and folders are polled.
//!
//! A call to a file system may block for long, so all of them are made on a thread of their own.

mod segments;

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll};
use std::time::Duration;

use segments::{Polling, Side, StreamFolder};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::warn;

use crate::config::MAX_HANDSHAKES;
use crate::stream::{Stream, unmoved_stream};
use crate::{Config, LinkError};

/// The most bytes that wait in memory, in each direction of a stream.
const IN_MEMORY: usize = 256 << 10;

/// A process changes its inbox this often, to show that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(60);

/// An inbox that has not changed for this long, and for `peer_timeout` more, was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// How long a process that is ending waits for its files to be removed.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);

/// How long of that it waits for files in its inbox that it cannot see yet. What stays is removed by the caller, or swept up.
const LATE_FILES: Duration = Duration::from_secs(1);

/// One process's access to the folder. Dropping it ends its streams, and removes their files.
pub(crate) struct Exchange {
    /// It is `None` only while this is dropped.
    requests: Option<mpsc::Sender<Request>>,
    calls: tokio::sync::Mutex<mpsc::Receiver<FileStream>>,
    /// The thread drops the other end when it has cleaned up.
    has_ended: Mutex<std::sync::mpsc::Receiver<()>>,
}

enum Request {
    Call(u64, oneshot::Sender<Result<FileStream, LinkError>>),
    /// Removes the inboxes that have been abandoned for this long.
    Sweep(Duration),
}

/// Dropping it ends the stream for both sides.
struct FileStream {
    bytes: DuplexStream,
    _is_open: oneshot::Sender<()>,
}

/// What the thread works with.
struct Carrier {
    inbox: PathBuf,
    /// The most bytes that wait on disk, in each direction of a stream.
    window: usize,
    streams: JoinSet<()>,
    /// The folders in the inbox that have been taken up.
    answered: HashSet<String>,
    calls: mpsc::Sender<FileStream>,
}

impl Exchange {
    /// Makes this node's inbox in `folder`, and starts to watch it.
    pub fn open(folder: &Path, node: u64, config: &Config) -> Result<Self, LinkError> {
        let Config { window, stack_size, .. } = *config;
        let inbox = folder.join(inbox_name(node));
        std::fs::create_dir_all(&inbox).map_err(|error| unusable(folder, &error))?;
        let (requests, requested) = mpsc::channel(MAX_HANDSHAKES);
        let (calls, called) = mpsc::channel(MAX_HANDSHAKES);
        let (is_running, has_ended) = std::sync::mpsc::channel();
        let carrier = Carrier { inbox, window, streams: JoinSet::new(), answered: HashSet::new(), calls };
        let log = tracing::dispatcher::get_default(Clone::clone);
        let carry = move || {
            let _log = tracing::dispatcher::set_default(&log);
            if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_time().build() {
                runtime.block_on(carrier.run(requested));
            }
            drop(is_running);
        };
        let thread =
            std::thread::Builder::new().name("slabwire-files".into()).stack_size(stack_size).spawn(carry);
        thread.map_err(|error| {
            LinkError::Local(format!("cannot start a thread ({error}); check `ulimit -u`"))
        })?;
        Ok(Self { requests: Some(requests), calls: called.into(), has_ended: has_ended.into() })
    }

    /// Opens a stream to a node. Only its answer shows whether that node is there.
    pub async fn connect(&self, node: u64) -> Result<Box<dyn Stream>, LinkError> {
        let (answer, answered) = oneshot::channel();
        self.request(Request::Call(node, answer)).await;
        Ok(Box::new(answered.await.map_err(|_| LinkError::Finished)??))
    }

    /// Waits until a peer opens a stream. Nothing is lost if the call is cancelled.
    pub async fn accept(&self) -> Option<Box<dyn Stream>> {
        Some(Box::new(self.calls.lock().await.recv().await?))
    }

    /// Has what crashed processes have left removed. It looks at every inbox, so only a job's leader should ask.
    pub async fn sweep(&self, peer_timeout: Duration) {
        self.request(Request::Sweep(ABANDONED_AFTER + peer_timeout)).await;
    }

    async fn request(&self, request: Request) {
        if let Some(requests) = &self.requests {
            // If the thread has ended, the request's answer is dropped, which tells the asker.
            let _ = requests.send(request).await;
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.requests = None;
        if let Ok(has_ended) = self.has_ended.get_mut() {
            let _ = has_ended.recv_timeout(CLEANUP_TIMEOUT);
        }
    }
}

impl Carrier {
    async fn run(mut self, mut requests: mpsc::Receiver<Request>) {
        let mut polling = Polling::new();
        let mut next_look = Instant::now();
        let mut next_heartbeat = Instant::now() + HEARTBEAT;
        loop {
            tokio::select! {
                request = requests.recv() => match request {
                    Some(Request::Call(node, answer)) => drop(answer.send(self.call(node))),
                    Some(Request::Sweep(age)) => drop(self.sweep(age)),
                    None => break,
                },
                Some(_) = self.streams.join_next() => {}
                () = tokio::time::sleep_until(next_look) => {
                    if self.answer_calls() {
                        polling = Polling::new();
                    }
                    next_look = Instant::now() + polling.pause();
                    if next_look >= next_heartbeat {
                        next_heartbeat = next_look + HEARTBEAT;
                        let _ = self.show_life();
                    }
                }
            }
        }
        self.streams.shutdown().await;
        let _ = tokio::time::timeout(LATE_FILES, self.remove_inbox()).await;
    }

    /// A caller's last files can be removed only once they show here.
    async fn remove_inbox(&self) {
        let polling = Polling::new();
        while std::fs::remove_dir_all(&self.inbox)
            .is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty)
        {
            tokio::time::sleep(polling.pause()).await;
        }
    }

    fn call(&mut self, node: u64) -> Result<FileStream, LinkError> {
        let name = format!("{:016x}", u64::from_le_bytes(crate::keys::random()?));
        // The other inbox may not show here yet, so it is made if need be.
        let folder = self.inbox.with_file_name(inbox_name(node)).join(name);
        std::fs::create_dir_all(&folder).map_err(|error| unusable(&folder, &error))?;
        Ok(self.carry(folder, Side::Caller))
    }

    /// Takes up the new streams in the inbox. Returns whether there were any.
    fn answer_calls(&mut self) -> bool {
        let names = match segments::names_in(&self.inbox) {
            Ok(names) => HashSet::from_iter(names),
            // A caller has taken this process for dead. Any other fault may pass.
            Err(error) => {
                return error.kind() == ErrorKind::NotFound && std::fs::create_dir_all(&self.inbox).is_ok();
            }
        };
        self.answered.retain(|name| names.contains(name));
        let is_call = |name: &&String| u64::from_str_radix(name, 16).is_ok();
        let new = Vec::from_iter(
            names.difference(&self.answered).filter(is_call).take(self.calls.capacity()).cloned(),
        );
        for name in &new {
            let stream = self.carry(self.inbox.join(name), Side::Callee);
            let _ = self.calls.try_send(stream);
            self.answered.insert(name.clone());
        }
        !new.is_empty()
    }

    fn carry(&mut self, path: PathBuf, side: Side) -> FileStream {
        let (bytes, carried) = tokio::io::duplex(IN_MEMORY.min(self.window));
        let (is_open, closed) = oneshot::channel();
        let folder = StreamFolder::new(path, side, self.window);
        self.streams.spawn(async move {
            tokio::select! {
                _ = closed => {}
                Err(error) = folder.carry(carried) => {
                    // Either of these means that the other side has removed the folder.
                    if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) {
                        warn!("{}", unusable(folder.path(), &error));
                    }
                }
            }
        });
        FileStream { bytes, _is_open: is_open }
    }

    /// Changes the inbox, and returns when that was by the file system's own clock.
    fn show_life(&self) -> io::Result<std::time::SystemTime> {
        let file = self.inbox.join("alive");
        std::fs::write(&file, "")?;
        std::fs::remove_file(file)?;
        self.inbox.metadata()?.modified()
    }

    fn sweep(&self, age: Duration) -> io::Result<()> {
        let now = self.show_life()?;
        let folder = self.inbox.with_file_name("");
        for inbox in segments::names_in(&folder)?.iter().map(|name| folder.join(name)) {
            let changed = inbox.metadata().and_then(|inbox| inbox.modified());
            if changed.is_ok_and(|changed| now.duration_since(changed).is_ok_and(|since| since > age)) {
                let _ = std::fs::remove_dir_all(inbox);
            }
        }
        Ok(())
    }
}

fn inbox_name(node: u64) -> String {
    format!("{node:016x}")
}

fn unusable(folder: &Path, error: &io::Error) -> LinkError {
    LinkError::Local(format!(
        "cannot use {} ({error}); set `exchange` to a folder that both jobs can write to, and that has room",
        folder.display()
    ))
}

unmoved_stream!(FileStream);

impl AsyncRead for FileStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_read(context, buffer)
    }
}

impl AsyncWrite for FileStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.bytes).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_shutdown(context)
    }
}
