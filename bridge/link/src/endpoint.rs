//! A process's one port, for UDP and TCP, from which it dials and on which it accepts.

mod arrivals;
mod dial;
mod exchange;
mod quic;
mod streams;
mod tunnel;
mod udp;

use std::net::{IpAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use arrivals::Arrivals;
use exchange::Exchange;
pub(crate) use streams::StreamSockets;
use streams::SystemSockets;
#[cfg(test)]
pub(crate) use streams::{Accepted, BoxFuture};
use tokio_rustls::{TlsAcceptor, TlsConnector};
pub(crate) use tunnel::parse_proxy_answer;
pub use tunnel::pipe;

use crate::hello::{Hello, VERSIONS};
use crate::throttle::Throttle;
use crate::{Config, Contact, LinkError, Transport, Workers, address, keys};

/// Dials and accepts connections. Clones share the sockets.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) config: Arc<Config>,
    pub(crate) throttle: Throttle,
    workers: Workers,
    /// This is `None` on a network that has only streams.
    quic: Option<quinn::Endpoint>,
    streams: Arc<dyn StreamSockets>,
    pub(crate) exchange: Option<Arc<Exchange>>,
    connector: TlsConnector,
    acceptor: TlsAcceptor,
    /// The address that the sockets are bound to. It is unspecified if they listen on all interfaces.
    ip: IpAddr,
    contact: Contact,
    hello: Hello,
    /// The bytes of packets that the kernel lets wait in one UDP socket.
    socket_buffer: usize,
}

impl Endpoint {
    /// Opens the sockets. Must be called within a tokio runtime.
    pub fn bind(config: Config) -> Result<Self, LinkError> {
        let (udp, tcp, addresses) = address::bind(config.interface.as_deref(), config.port)?;
        let ip = udp.local_addr().map_err(cannot_set_up)?.ip();
        let node = draw_node()?;
        let streams = SystemSockets::new(tcp, ip, node, &config).map_err(cannot_set_up)?;
        Self::on_sockets(config, ip, Contact { node, addresses }, Some(udp), Arc::new(streams))
    }

    /// Has these threads run its lanes.
    pub fn with_workers(self, workers: Workers) -> Self {
        Self { workers, ..self }
    }

    /// Makes an endpoint of sockets that are bound to `ip`, and that others reach by `contact`.
    pub(crate) fn on_sockets(
        config: Config,
        ip: IpAddr,
        contact: Contact,
        udp: Option<UdpSocket>,
        streams: Arc<dyn StreamSockets>,
    ) -> Result<Self, LinkError> {
        let node = contact.node;
        let socket_buffer = udp.as_ref().map_or(0, |udp| address::granted_buffer(udp.into()));
        let (client, server) = config.secret.tls().map_err(cannot_set_up)?;
        let quic = udp.map(|udp| quic::start(udp, &config, client.clone(), server.clone()));
        let folder = config.exchange.as_ref().map(|folder| folder.join(config.secret.id()).join("inboxes"));
        let exchange = folder.map(|folder| Exchange::open(&folder, node, &config)).transpose()?;
        Ok(Self {
            exchange: exchange.map(Arc::new),
            throttle: Throttle::new(config.max_rate),
            quic: quic.transpose().map_err(cannot_set_up)?,
            streams,
            connector: client.into(),
            acceptor: server.into(),
            ip,
            contact,
            socket_buffer,
            workers: Workers::default(),
            hello: Hello {
                versions: VERSIONS,
                node,
                is_hub: config.is_hub,
                is_clear: config.is_clear,
                is_lane: false,
                knows_version_2: true,
                takes_tcp_lanes: config.transport != Some(Transport::Quic),
                takes_shared_memory: config.transport.is_none(),
                bundle: 0,
            },
            config: config.into(),
        })
    }

    /// The threads that run its lanes.
    pub fn workers(&self) -> &Workers {
        &self.workers
    }

    /// How others reach this endpoint.
    pub fn contact(&self) -> &Contact {
        &self.contact
    }

    /// The bytes that the kernel lets wait in one UDP socket, and the number of sockets that make up for that under load.
    pub fn socket_buffers(&self) -> (usize, usize) {
        (self.socket_buffer, udp::sockets_for(self.socket_buffer))
    }

    /// Whether its settings name a hub.
    pub fn has_hub(&self) -> bool {
        !self.config.hubs.is_empty() || self.config.via.is_some()
    }

    /// Gives the last packets of closed connections a moment to leave.
    pub(crate) async fn finish(&self) {
        if let Some(quic) = &self.quic {
            quic.close(0u32.into(), b"");
            // Running out of time is the usual case: quinn goes on to wait three round trips for stragglers.
            let _ = tokio::time::timeout(Duration::from_millis(5), quic.wait_idle()).await;
        }
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.contact.fmt(f)
    }
}

/// The number has 63 bits, because TOML's integers are signed. It is never 0, which stands for any hub.
pub(crate) fn draw_node() -> Result<u64, LinkError> {
    Ok((u64::from_le_bytes(keys::random()?) >> 1).max(1))
}

fn cannot_set_up(error: impl std::fmt::Display) -> LinkError {
    LinkError::Local(format!("cannot set up the sockets: {error}"))
}
