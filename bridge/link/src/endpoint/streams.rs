//! The byte streams over which an endpoint speaks TLS. They are behind a trait, so that tests can keep them in memory.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener};

use super::tunnel;
use crate::{Config, LinkError, Transport};

/// With no more than this unsent in the kernel, control that is queued behind chunks still leaves soon.
const MAX_UNSENT: u32 = 256 << 10;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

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

    /// Waits until a peer opens a stream. Nothing may be lost if the call is cancelled.
    fn accept(&self) -> BoxFuture<'_, io::Result<Accepted>>;
}

/// The operating system's sockets.
pub(super) struct SystemSockets {
    ip: IpAddr,
    tcp: TcpListener,
    /// Where a hub accepts `slabwire pipe`.
    local: Option<UnixListener>,
}

impl SystemSockets {
    pub fn new(tcp: std::net::TcpListener, ip: IpAddr, config: &Config) -> io::Result<Self> {
        // If one coupling has several hubs on one machine, only the first gets this socket.
        let local = if config.is_hub { tunnel::listen_locally(&config.secret.id()).ok() } else { None };
        Ok(Self { ip, tcp: TcpListener::from_std(tcp)?, local })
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

    fn accept(&self) -> BoxFuture<'_, io::Result<Accepted>> {
        Box::pin(async {
            let local = async { self.local.as_ref()?.accept().await.ok() };
            tokio::select! {
                accepted = self.tcp.accept() => {
                    let (stream, peer) = accepted?;
                    Ok(Accepted { stream: tune(stream)?, transport: Transport::Tcp, peer })
                }
                Some((stream, _)) = local => {
                    Ok(Accepted { stream: Box::new(stream), transport: Transport::Command, peer: tunnel::NO_ADDRESS })
                }
            }
        })
    }
}

fn tune(stream: TcpStream) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT)?;
    Ok(Box::new(stream))
}
