//! The byte streams over which an endpoint speaks TLS. They are behind a trait, so that tests can keep them in memory.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;

use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};

use super::tunnel;
use crate::stream::Stream;
use crate::{Config, LinkError, Transport};

/// With no more than this unsent in the kernel, control that is queued behind chunks still leaves soon.
const MAX_UNSENT: u32 = 256 << 10;

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A stream that a peer has opened.
pub(crate) struct Accepted {
    pub stream: Box<dyn Stream>,
    pub transport: Transport,
    pub peer: SocketAddr,
}

/// Opens and accepts byte streams.
pub(crate) trait StreamSockets: Send + Sync {
    fn connect(&self, target: SocketAddr) -> BoxFuture<'_, Result<Box<dyn Stream>, LinkError>>;

    /// Opens a stream to this node's socket for lanes, if it runs on this machine for the same user.
    fn connect_locally(&self, _node: u64) -> Option<Box<dyn Stream>> {
        None
    }

    /// Waits until a peer opens a stream. Nothing may be lost if the call is cancelled.
    fn accept(&self) -> BoxFuture<'_, io::Result<Accepted>>;
}

/// The operating system's sockets.
pub(super) struct SystemSockets {
    ip: IpAddr,
    tcp: TcpListener,
    /// Where a hub accepts `slabwire pipe`.
    for_pipes: Option<UnixListener>,
    /// Where it accepts lanes in shared memory.
    for_lanes: Option<UnixListener>,
}

impl SystemSockets {
    pub fn new(tcp: std::net::TcpListener, ip: IpAddr, node: u64, config: &Config) -> io::Result<Self> {
        // If one coupling has several hubs on one machine, only the first gets this socket.
        let for_pipes = config.is_hub.then(|| tunnel::listen_locally(&config.secret.id()).ok()).flatten();
        let for_lanes =
            config.transport.is_none().then(|| tunnel::listen_locally(&name_for_lanes(node)).ok()).flatten();
        Ok(Self { ip, tcp: TcpListener::from_std(tcp)?, for_pipes, for_lanes })
    }
}

impl StreamSockets for SystemSockets {
    fn connect(&self, target: SocketAddr) -> BoxFuture<'_, Result<Box<dyn Stream>, LinkError>> {
        Box::pin(async move {
            let socket = if target.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            if !self.ip.is_unspecified() {
                socket.bind(SocketAddr::new(self.ip, 0))?;
            }
            let connected = socket.connect(target).await;
            Ok(tune(connected.map_err(|error| LinkError::Broken(format!("TCP to {target}: {error}")))?)?)
        })
    }

    fn connect_locally(&self, node: u64) -> Option<Box<dyn Stream>> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None).ok()?;
        socket
            .connect(&SockAddr::unix(format!("\0{}", tunnel::local_name(&name_for_lanes(node)))).ok()?)
            .ok()?;
        let stream = UnixStream::from_std(socket.into()).ok()?;
        stream.as_local().is_some().then(|| Box::new(stream) as _)
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Accepted>> {
        Box::pin(async {
            let pipe = async { self.for_pipes.as_ref()?.accept().await.ok() };
            let lane = async {
                loop {
                    let (stream, _) = self.for_lanes.as_ref()?.accept().await.ok()?;
                    if stream.as_local().is_some() {
                        return Some(stream);
                    }
                }
            };
            tokio::select! {
                accepted = self.tcp.accept() => {
                    let (stream, peer) = accepted?;
                    Ok(Accepted { stream: tune(stream)?, transport: Transport::Tcp, peer })
                }
                Some(stream) = lane => {
                    Ok(Accepted { stream: Box::new(stream), transport: Transport::Tcp, peer: tunnel::NO_ADDRESS })
                }
                Some((stream, _)) = pipe => {
                    Ok(Accepted { stream: Box::new(stream), transport: Transport::Command, peer: tunnel::NO_ADDRESS })
                }
            }
        })
    }
}

fn name_for_lanes(node: u64) -> String {
    format!("lanes-{node}")
}

fn tune(stream: TcpStream) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT)?;
    Ok(Box::new(stream))
}
