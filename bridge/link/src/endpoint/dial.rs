//! Outgoing connections. All addresses are tried at once, and the second transport joins in if the first is slow.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::tunnel::{Piped, through_proxy};
use super::{Endpoint, tune};
use crate::address::{MAX_ADDRESSES, can_reach};
use crate::hello::Hello;
use crate::keys::SERVER_NAME;
use crate::{Connection, Contact, LinkError, Transport, resolve};

/// Long enough for several lost handshake packets. The dial is then started afresh.
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);

/// Time for a login with a second factor.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// A dial takes two or three round trips, so the preferred transport wins wherever it works and those take less.
const HEAD_START: Duration = Duration::from_millis(800);

type Attempts = JoinSet<Result<Connection, LinkError>>;

impl Endpoint {
    /// Over `transport`, or with `None` over whichever works.
    pub async fn dial(
        &self,
        contact: &Contact,
        transport: Option<Transport>,
    ) -> Result<Connection, LinkError> {
        let targets = contact.addresses.iter().take(MAX_ADDRESSES);
        let addresses = targets.clone().map(SocketAddr::to_string).collect::<Vec<_>>().join(", ");
        let (mut attempts, node) = (Attempts::new(), contact.node);
        for &target in targets.filter(|target| can_reach(self.ip, target.ip())) {
            for way in [Transport::Quic, Transport::Tcp]
                .into_iter()
                .filter(|way| transport.is_none_or(|only| only == *way))
            {
                let own = self.clone();
                attempts.spawn(async move {
                    if transport.is_none() && (way == Transport::Tcp) != own.config.prefers_tcp {
                        sleep(HEAD_START).await;
                    }
                    let connection = match way {
                        Transport::Quic => own.over_quic(target).await?,
                        _ => own.over_tls(own.connect(target).await?, way, target).await?,
                    };
                    let is_wanted =
                        if node == 0 { connection.peer.is_hub } else { connection.peer.node == node };
                    is_wanted
                        .then_some(connection)
                        .ok_or(LinkError::Broken(format!("another process listens on {target}")))
                });
            }
        }
        if attempts.is_empty() {
            let remedy = "set `interface` to one that the other side is on";
            return Err(LinkError::Local(format!(
                "{addresses} cannot be reached from {}; {remedy}",
                self.ip
            )));
        }
        first(attempts, DIAL_TIMEOUT, addresses).await
    }

    /// The hub at `address`, through the proxy if there is one; or with `None`, the hub behind `via`.
    pub async fn dial_hub(
        &self,
        address: Option<&str>,
        transport: Option<Transport>,
    ) -> Result<Connection, LinkError> {
        let silence = |what: &str, after| LinkError::NoAnswer { addresses: what.to_owned(), after };
        match (address, &self.config.proxy) {
            (Some(address), None) => {
                self.dial(&Contact { node: 0, addresses: resolve(address).await? }, transport).await
            }
            (Some(address), Some(proxy)) => {
                let tunnel = async {
                    let usable =
                        resolve(proxy).await?.into_iter().find(|proxy| can_reach(self.ip, proxy.ip()));
                    let proxy = usable.ok_or_else(|| {
                        LinkError::Local(format!(
                            "the proxy {proxy} cannot be reached from {}; check `interface`",
                            self.ip
                        ))
                    })?;
                    let mut stream = self.connect(proxy).await?;
                    through_proxy(&mut stream, address).await?;
                    self.over_tls(stream, Transport::Proxy, proxy).await
                };
                timeout(2 * DIAL_TIMEOUT, tunnel).await.map_err(|_| silence(proxy, 2 * DIAL_TIMEOUT))?
            }
            (None, _) => {
                let (via, nowhere) = (self.config.via.as_deref().unwrap_or_default(), ([0; 4], 0).into());
                let piped =
                    self.over_tls(Piped::start(via, &self.config.secret.id())?, Transport::Command, nowhere);
                timeout(COMMAND_TIMEOUT, piped).await.map_err(|_| silence(via, COMMAND_TIMEOUT))?.map_err(|error| match error {
                    LinkError::Broken(_) => LinkError::Broken(format!("`{via} slabwire pipe` led to no hub; check that it logs in, finds slabwire, and that a hub runs there")),
                    other => other,
                })
            }
        }
    }

    /// The pause after this many failures to reach a hub. Sites lock out those whose logins keep failing.
    pub(crate) fn redial_pause(failures: u32, is_via: bool) -> Duration {
        Duration::from_millis(500) * if is_via { 1 << failures.min(6) } else { 1 }
    }

    /// The hub behind `via`, or else the first to answer, which is the nearest.
    pub(crate) async fn dial_any_hub(&self) -> Result<Connection, LinkError> {
        if self.config.via.is_some() {
            return self.dial_hub(None, None).await;
        }
        let mut attempts = Attempts::new();
        for (own, hub) in self.config.hubs.iter().map(|hub| (self.clone(), hub.clone())) {
            attempts.spawn(async move { own.dial_hub(Some(&hub), own.config.transport).await });
        }
        first(attempts, COMMAND_TIMEOUT, self.config.hubs.join(", ")).await
    }

    async fn over_quic(&self, target: SocketAddr) -> Result<Connection, LinkError> {
        let connecting =
            self.quic.connect(target, SERVER_NAME).map_err(|error| LinkError::Broken(error.to_string()))?;
        let quic = connecting.await.map_err(|error| crate::failure::in_handshake(error, target))?;
        let streams = quic.open_bi().await.map_err(crate::failure::in_quic)?;
        Connection::over_quic(quic, streams, &self.hello).await
    }

    /// A further lane of a connection that this side has dialled.
    pub(crate) async fn dial_lane(self, target: SocketAddr, bundle: u64) -> Result<Connection, LinkError> {
        let own = Self { hello: Hello { is_lane: true, bundle, ..self.hello.clone() }, ..self };
        let dialling = async { own.over_tls(own.connect(target).await?, Transport::Tcp, target).await };
        timeout(DIAL_TIMEOUT, dialling).await.unwrap_or(Err(LinkError::Silent))
    }

    async fn connect(&self, target: SocketAddr) -> Result<TcpStream, LinkError> {
        let socket = if target.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if !self.ip.is_unspecified() {
            socket.bind(SocketAddr::new(self.ip, 0))?;
        }
        let stream = socket
            .connect(target)
            .await
            .map_err(|error| LinkError::Broken(format!("TCP to {target}: {error}")))?;
        Ok(tune(stream)?)
    }

    async fn over_tls(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        transport: Transport,
        peer: SocketAddr,
    ) -> Result<Connection, LinkError> {
        let name = SERVER_NAME.try_into().expect("it is a valid name");
        let tls = self
            .connector
            .connect(name, stream)
            .await
            .map_err(|error| crate::failure::in_tls(error, peer))?;
        let bundle = if self.hello.is_lane { self.hello.bundle } else { fastrand::u64(1..) };
        Connection::over_tls(tls.into(), (transport, peer), &Hello { bundle, ..self.hello.clone() }).await
    }
}

/// The first success. Of the failures, a refusal says the most.
async fn first(mut attempts: Attempts, within: Duration, addresses: String) -> Result<Connection, LinkError> {
    let mut failure: Option<LinkError> = None;
    let race = async {
        while let Some(attempt) = attempts.join_next().await {
            match attempt {
                Ok(Ok(connection)) => return Some(connection),
                Ok(Err(error)) if !failure.as_ref().is_some_and(LinkError::is_refusal) => {
                    failure = Some(error)
                }
                _ => {}
            }
        }
        None
    };
    match (timeout(within, race).await, failure) {
        (Ok(Some(connection)), _) => Ok(connection),
        (Ok(None), Some(failure)) => Err(failure),
        (_, Some(failure)) if failure.is_refusal() => Err(failure),
        _ => Err(LinkError::NoAnswer { addresses, after: within }),
    }
}
