//! A network in memory, whose paths can be blocked and cut.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::endpoint::{Accepted, BoxFuture, StreamSockets, draw_node};
use crate::stream::Stream;
use crate::{Config, Contact, Endpoint, LinkError, Transport};

/// The time that bytes take from any host to any other.
pub const HOP: Duration = Duration::from_millis(10);

/// The time from a dial until the dialler has its connection: one round trip for TLS, and one for the hellos.
pub const HANDSHAKE: Duration = HOP.saturating_mul(4);

const BUFFER: usize = 64 << 10;

/// Names a machine on the network.
pub type Host = u8;

/// From the first host to the second.
type Path = (Host, Host);

#[derive(Clone, Default)]
pub struct Network {
    listeners: Arc<Mutex<HashMap<SocketAddr, mpsc::UnboundedSender<Accepted>>>>,
    blocked: watch::Sender<HashSet<Path>>,
    /// How often each path has been cut. A stream works only until the next cut.
    cuts: Arc<Mutex<HashMap<Path, usize>>>,
    dials: Arc<AtomicUsize>,
}

struct HostSockets {
    network: Network,
    host: Host,
    accepted: tokio::sync::Mutex<mpsc::UnboundedReceiver<Accepted>>,
}

pub fn address_of(host: Host) -> SocketAddr {
    ([127, 0, 0, 1], u16::from(host)).into()
}

impl Network {
    /// Makes an endpoint on `host`, in place of any earlier one.
    pub fn bind(&self, host: Host, config: Config) -> Endpoint {
        let address = address_of(host);
        let (listener, accepted) = mpsc::unbounded_channel();
        self.listeners.lock().unwrap().insert(address, listener);
        let sockets = HostSockets { network: self.clone(), host, accepted: accepted.into() };
        let contact = Contact { node: draw_node().unwrap(), addresses: vec![address] };
        Endpoint::on_sockets(config, address.ip(), contact, None, Arc::new(sockets)).unwrap()
    }

    /// Acts as a firewall: dials in this one direction hang until the path is restored.
    pub fn block(&self, from: Host, to: Host) {
        self.blocked.send_modify(|blocked| blocked.extend([(from, to)]));
    }

    /// Blocks both directions. The streams between the hosts fall silent for good, and lose what is on its way.
    pub fn cut(&self, a: Host, b: Host) {
        for (from, to) in [(a, b), (b, a)] {
            self.block(from, to);
            *self.cuts.lock().unwrap().entry((from, to)).or_default() += 1;
        }
    }

    pub fn restore(&self, a: Host, b: Host) {
        self.blocked.send_modify(|blocked| blocked.retain(|path| ![(a, b), (b, a)].contains(path)));
    }

    /// How many dials there have been, from any host.
    pub fn dials(&self) -> usize {
        self.dials.load(Ordering::Relaxed)
    }

    fn cuts_of(&self, path: Path) -> usize {
        self.cuts.lock().unwrap().get(&path).copied().unwrap_or(0)
    }

    /// Carries one direction of a stream, and then its end.
    async fn carry(self, path: Path, mut from: ReadHalf<DuplexStream>, mut to: WriteHalf<DuplexStream>) {
        let cuts_at_start = self.cuts_of(path);
        let (depart, mut on_the_way) = mpsc::unbounded_channel();
        let read = async move {
            let mut buffer = vec![0; BUFFER];
            loop {
                let len = from.read(&mut buffer).await.unwrap();
                depart.send((Instant::now() + HOP, buffer[..len].to_vec())).unwrap();
                if len == 0 {
                    break;
                }
            }
        };
        let write = async {
            while let Some((arrival, bytes)) = on_the_way.recv().await {
                sleep_until(arrival).await;
                if self.cuts_of(path) > cuts_at_start {
                    std::future::pending::<()>().await;
                }
                // The receiver may have gone.
                let _ = to.write_all(&bytes).await;
            }
            to.shutdown().await.unwrap();
        };
        tokio::join!(read, write);
    }
}

impl StreamSockets for HostSockets {
    fn connect(&self, target: SocketAddr) -> BoxFuture<'_, Result<Box<dyn Stream>, LinkError>> {
        Box::pin(async move {
            let network = &self.network;
            network.dials.fetch_add(1, Ordering::Relaxed);
            let peer = target.port() as Host;
            network
                .blocked
                .subscribe()
                .wait_for(|blocked| !blocked.contains(&(self.host, peer)))
                .await
                .unwrap();

            let (dialler, near_end) = tokio::io::duplex(BUFFER);
            let (acceptor, far_end) = tokio::io::duplex(BUFFER);
            let accepted = Accepted {
                stream: Box::new(acceptor),
                transport: Transport::Tcp,
                peer: address_of(self.host),
            };
            let listener = network.listeners.lock().unwrap().get(&target).cloned();
            if listener.is_none_or(|listener| listener.send(accepted).is_err()) {
                return Err(LinkError::Broken(format!("nothing listens on {target}")));
            }
            let (from_dialler, to_dialler) = tokio::io::split(near_end);
            let (from_acceptor, to_acceptor) = tokio::io::split(far_end);
            tokio::spawn(network.clone().carry((self.host, peer), from_dialler, to_acceptor));
            tokio::spawn(network.clone().carry((peer, self.host), from_acceptor, to_dialler));
            Ok(Box::new(dialler) as Box<dyn Stream>)
        })
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Accepted>> {
        Box::pin(async { self.accepted.lock().await.recv().await.ok_or(io::ErrorKind::NotConnected.into()) })
    }
}
