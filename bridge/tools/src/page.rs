//! Carries a browser's connections through a hub, to a page on a compute node that takes no ssh. Each gets a link of its own.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slabwire::raw::{Coupling, enter_log, runtime};
use slabwire::{Error, Result};
use slabwire_link::{Directory, Event, LinkId, Links};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// A frame begins with one of these. The receiver of a piece confirms it once its own socket has taken it.
const PIECE: u8 = 0;
const CONFIRMATION: u8 = 1;

const MAX_PIECE: usize = 64 << 10;
const MAX_UNCONFIRMED: usize = 32;
const MAX_CONNECTIONS: usize = 128;

/// How long the last pieces of a connection that has closed may take to be confirmed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Either end's connections, each with its link.
struct Connections {
    links: Links,
    open: HashMap<LinkId, Connection>,
    /// Each task gives its link when it has ended.
    tasks: JoinSet<LinkId>,
    outgoing: mpsc::Sender<(LinkId, Vec<u8>)>,
    to_send: mpsc::Receiver<(LinkId, Vec<u8>)>,
}

struct Connection {
    arrived: mpsc::Sender<Vec<u8>>,
    /// It has a permit for each further piece that may be sent.
    room: Arc<Semaphore>,
}

/// Lets holders of the secret reach the page that `job` serves at `address`, through `hub`, until the process ends.
pub fn offer_page(path: &Path, job: &str, hub: &str, address: SocketAddr) -> Result<Infallible> {
    let coupling = through(path, hub, &[("transport", "auto")])?;
    let _log = enter_log();
    runtime()?.block_on(async {
        let mut connections = Connections::new(Links::new(&coupling.bind()?));
        tokio::spawn(Directory::new(connections.links.handle(), path).list_parent(listed_as(job), drop));
        loop {
            let link = connections.carry().await;
            connections.add(link, TcpStream::connect(address));
        }
    })
}

/// Joins each connection to `listener` with the page that `job` offers, until the process ends. `hub` is a tunnel's near end.
pub fn visit_page(path: &Path, job: &str, hub: &str, listener: std::net::TcpListener) -> Result<Infallible> {
    let coupling = through(path, hub, &[("transport", "tcp"), ("interface", "127.0.0.1")])?;
    let _log = enter_log();
    let failed = |error| Error::Network(format!("cannot take a browser's connection: {error}"));
    runtime()?.block_on(async {
        let listener =
            listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).map_err(failed)?;
        let mut connections = Connections::new(Links::new(&coupling.bind()?));
        let directory = Directory::new(connections.links.handle(), path);
        let mut link = LinkId(0);
        loop {
            tokio::select! {
                uninvited = connections.carry() => connections.links.close(uninvited, None),
                accepted = listener.accept() => {
                    let (socket, _) = accepted.map_err(failed)?;
                    let finding = directory.clone().find(vec![listed_as(job)], false, drop);
                    link.0 += 1;
                    connections.links.open(link, false, async { Ok(finding.await?.contact) });
                    connections.add(link, std::future::ready(Ok(socket)));
                }
            }
        }
    })
}

fn through(path: &Path, hub: &str, more: &[(&str, &str)]) -> Result<Coupling> {
    let settings =
        [("hub", hub), ("route", "hub"), ("via", ""), ("proxy", ""), ("exchange", ""), ("memory", "64 MiB")];
    Coupling::load(
        path,
        &Vec::from_iter(settings.iter().chain(more).map(|&(name, value)| (name.into(), value.into()))),
    )
}

/// The `#` keeps it from being taken for a job.
fn listed_as(job: &str) -> String {
    format!("page#{job}")
}

impl Connections {
    fn new(links: Links) -> Self {
        let (outgoing, to_send) = mpsc::channel(MAX_UNCONFIRMED);
        Self { links, open: HashMap::new(), tasks: JoinSet::new(), outgoing, to_send }
    }

    /// Carries frames until the other end opens a link, and returns that. Nothing is lost if the call is cancelled.
    async fn carry(&mut self) -> LinkId {
        loop {
            tokio::select! {
                biased;
                Some((link, frame)) = self.to_send.recv() => self.links.send(link, frame.into()),
                Some(Ok(link)) = self.tasks.join_next() => self.close(link),
                (link, event) = self.links.next() => match event {
                    Event::Opened(_) if link >= LinkId::ACCEPTED => return link,
                    Event::Frame(frame) => self.on_frame(link, frame),
                    Event::Closed(_) => self.close(link),
                    _ => {}
                },
            }
        }
    }

    fn add(&mut self, link: LinkId, socket: impl Future<Output = io::Result<TcpStream>> + Send + 'static) {
        if self.tasks.len() == MAX_CONNECTIONS {
            return self.close(link);
        }
        let (arrived, to_write) = mpsc::channel(MAX_UNCONFIRMED);
        let room = Arc::new(Semaphore::new(MAX_UNCONFIRMED));
        self.open.insert(link, Connection { arrived, room: room.clone() });
        let outgoing = self.outgoing.clone();
        self.tasks.spawn(async move {
            // The other end sees a failure as the end of its connection.
            let _ = async { pass_on(socket.await?, link, to_write, &room, &outgoing).await }.await;
            link
        });
    }

    fn on_frame(&mut self, link: LinkId, frame: Vec<u8>) {
        let Some(Connection { arrived, room }) = self.open.get(&link) else { return };
        let is_in_order = match frame.first().copied() {
            Some(CONFIRMATION) if room.available_permits() < MAX_UNCONFIRMED => {
                room.add_permits(1);
                true
            }
            Some(PIECE) => arrived.try_send(frame).is_ok(),
            _ => false,
        };
        if !is_in_order {
            self.close(link);
        }
    }

    fn close(&mut self, link: LinkId) {
        self.open.remove(&link);
        self.links.close(link, None);
    }
}

/// Passes bytes between a socket and its link, until either ends.
async fn pass_on(
    mut socket: TcpStream,
    link: LinkId,
    mut to_write: mpsc::Receiver<Vec<u8>>,
    room: &Semaphore,
    outgoing: &mpsc::Sender<(LinkId, Vec<u8>)>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut reading, mut writing) = socket.split();
    let inward = async {
        while let Some(frame) = to_write.recv().await {
            writing.write_all(&frame[1..]).await?;
            outgoing.send((link, vec![CONFIRMATION])).await.map_err(io::Error::other)?;
        }
        Ok(())
    };
    let outward = async {
        while let Ok(permit) = room.acquire().await {
            let mut frame = Vec::with_capacity(MAX_PIECE);
            frame.push(PIECE);
            if reading.read_buf(&mut frame).await? == 0 {
                break;
            }
            permit.forget();
            outgoing.send((link, frame)).await.map_err(io::Error::other)?;
        }
        let _ = timeout(DRAIN_TIMEOUT, room.acquire_many(MAX_UNCONFIRMED as u32)).await;
        Ok(())
    };
    tokio::select! {
        ended = inward => ended,
        ended = outward => ended,
    }
}
