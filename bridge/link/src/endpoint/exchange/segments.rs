//! One stream's folder. Each side writes its bytes as numbered files, the *segments*, and removes the other's once it has read them.

use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

/// A segment of this size makes up for the cost of creating, listing and removing it.
const MAX_SEGMENT: usize = 4 << 20;

/// The most segments that wait in each direction.
const MAX_UNREAD: usize = 64;

/// Files are read and written in pieces of this size.
const PIECE: usize = 256 << 10;

/// A segment of at least this size waits for a moment for more bytes, since a long transfer is likely.
const BULK: usize = 16 << 10;
const MOMENT: Duration = Duration::from_millis(1);

const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Caller,
    Callee,
}

/// Dropping it removes the folder, which ends the stream for the other side too.
pub(super) struct StreamFolder {
    path: PathBuf,
    side: Side,
    window: usize,
    /// What is sent is often answered, so sending makes this side look more often.
    has_sent: Notify,
    /// Whether the other side has closed the stream in good order.
    is_closed_by_peer: AtomicBool,
}

/// The pauses between looks at a folder. They grow with the time for which nothing has happened, to spare the file servers.
pub(super) struct Polling {
    since: Instant,
}

impl Polling {
    pub fn new() -> Self {
        Self { since: Instant::now() }
    }

    pub fn pause(&self) -> Duration {
        (self.since.elapsed() / 8).clamp(Duration::from_micros(100), LONGEST_PAUSE)
    }
}

impl Side {
    /// How the names of its segments begin.
    fn prefix(self) -> &'static str {
        if self == Self::Caller { "caller." } else { "callee." }
    }

    fn other(self) -> Self {
        if self == Self::Caller { Self::Callee } else { Self::Caller }
    }
}

impl StreamFolder {
    /// At most `window` bytes of this side's wait in the folder.
    pub fn new(path: PathBuf, side: Side, window: usize) -> Self {
        Self { path, side, window, has_sent: Notify::new(), is_closed_by_peer: AtomicBool::new(false) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Carries bytes in both directions, until both have ended.
    pub async fn carry(&self, stream: DuplexStream) -> io::Result<()> {
        let (outgoing, incoming) = tokio::io::split(stream);
        let receiving = async {
            let received = self.receive(incoming).await;
            self.is_closed_by_peer.store(received.is_ok() || is_gone(&received), Relaxed);
            received
        };
        match tokio::try_join!(self.send(outgoing), receiving) {
            // The stream's user has dropped it.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// An empty segment ends this direction.
    async fn send(&self, mut outgoing: impl AsyncRead + Unpin) -> io::Result<()> {
        let prefix = self.side.prefix();
        let most = MAX_SEGMENT.min(self.window / 4);
        let mut unread = VecDeque::new();
        for number in 0u64.. {
            self.wait_for_room(&mut unread, most).await?;
            // A stream that is idle holds no buffer.
            let mut first = [0];
            let mut len = outgoing.read(&mut first).await?;
            let draft = self.path.join(format!("{prefix}draft"));
            let mut file = File::create(&draft)?;
            let mut piece = Vec::with_capacity(PIECE);
            piece.extend(&first[..len]);
            while (1..most).contains(&len) {
                let mut rest = (&mut outgoing).take((most - len) as u64);
                let more = match len < BULK {
                    true => ready_now(rest.read_buf(&mut piece)).await,
                    false => timeout(MOMENT, rest.read_buf(&mut piece)).await.ok(),
                };
                let Some(more @ 1..) = more.transpose()? else { break };
                len += more;
                if piece.len() >= PIECE / 2 {
                    file.write_all(&piece)?;
                    piece.clear();
                }
            }
            file.write_all(&piece)?;
            // NFS reports a full disk only here.
            nix::unistd::close(file)?;
            let segment = self.path.join(format!("{prefix}{number}.{len}"));
            fs::rename(draft, &segment)?;
            unread.push_back((segment, len));
            self.has_sent.notify_one();
            if len == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Waits until the other side has removed enough of the `unread` segments for one of `len` bytes to fit.
    async fn wait_for_room(&self, unread: &mut VecDeque<(PathBuf, usize)>, len: usize) -> io::Result<()> {
        let polling = Polling::new();
        while unread.len() == MAX_UNREAD
            || len + unread.iter().map(|(_, own)| own).sum::<usize>() > self.window
        {
            if unread[0].0.try_exists()? {
                sleep(polling.pause()).await;
            } else {
                unread.pop_front();
            }
        }
        Ok(())
    }

    async fn receive(&self, mut incoming: impl AsyncWrite + Unpin) -> io::Result<()> {
        let prefix = self.side.other().prefix();
        let parse = |name: &String| {
            let (number, len) = name.strip_prefix(prefix)?.split_once('.')?;
            Some((number.parse::<u64>().ok()?, len.parse::<usize>().ok()?))
        };
        let mut polling = Polling::new();
        let mut next = 0;
        loop {
            // Segments may show in any order.
            let lengths: HashMap<u64, usize> = names_in(&self.path)?.iter().filter_map(parse).collect();
            let first = next;
            while let Some(&len) = lengths.get(&next) {
                if len == 0 {
                    return incoming.shutdown().await;
                }
                let segment = self.path.join(format!("{prefix}{next}.{len}"));
                if !pass_on(&segment, len, &mut incoming).await? {
                    break;
                }
                fs::remove_file(segment)?;
                next += 1;
            }
            if next > first || timeout(polling.pause(), self.has_sent.notified()).await.is_ok() {
                polling = Polling::new();
                tokio::task::yield_now().await;
            }
        }
    }
}

impl Drop for StreamFolder {
    fn drop(&mut self) {
        // Once the folder is renamed, the other side can add nothing to it.
        let closed = self.path.with_extension("closed");
        let is_first = fs::rename(&self.path, &closed).is_ok();
        // A side that was first may not have seen the other's newest files, and has then left the folder behind.
        let was_left_behind = fs::remove_dir_all(closed).is_ok() && !is_first;
        if self.side == Side::Caller && (was_left_behind || !*self.is_closed_by_peer.get_mut()) {
            // The callee may have ended. If it has not, it makes its inbox again.
            let _ = fs::remove_dir(self.path.with_file_name(""));
        }
    }
}

pub(super) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn is_gone(outcome: &io::Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// Returns what a future gives without any wait.
async fn ready_now<T>(future: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = future => Some(output),
        () = std::future::ready(()) => None,
    }
}

/// Returns false if the segment's name shows here, but not yet all of its bytes.
async fn pass_on(segment: &Path, len: usize, incoming: &mut (impl AsyncWrite + Unpin)) -> io::Result<bool> {
    let mut file = match File::open(segment) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    if file.metadata()?.len() < len as u64 {
        return Ok(false);
    }
    let mut piece = vec![0; len.min(PIECE)];
    for first in (0..len).step_by(PIECE) {
        let piece = &mut piece[..PIECE.min(len - first)];
        file.read_exact(piece)?;
        incoming.write_all(piece).await?;
    }
    Ok(true)
}
