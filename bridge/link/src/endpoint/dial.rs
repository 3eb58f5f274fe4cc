//! Outgoing connections. All addresses are tried at once, and the second transport joins in if the first is slow.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::info;

use super::Endpoint;
use super::exchange::Exchange;
use super::tunnel::{NO_ADDRESS, TunnelCommand, through_proxy};
use crate::address::{MAX_ADDRESSES, can_reach};
use crate::hello::Hello;
use crate::keys::SERVER_NAME;
use crate::stream::Stream;
use crate::{Connection, Contact, LinkError, Transport, resolve};

/// A dial is given up after this time, which is long enough for several handshake packets to be lost.
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);

/// The `via` command has this long to lead to a hub, which is time enough for a login with a second factor.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// The preferred transport starts this much before the other. It wins wherever it works, as long as the two or three
/// round trips of a dial take less than this.
const HEAD_START: Duration = Duration::from_millis(800);

/// Once UDP has brought an answer, TCP waits this much longer. A lost packet of the handshake must not leave a lossy
/// path to TCP, which is far slower there.
const PATIENCE_WITH_UDP: Duration = Duration::from_secs(2);

type Attempts = JoinSet<Result<Connection, LinkError>>;

impl Endpoint {
    /// Connects to a process over `transport`, or with `None` over whichever works. Files are the last resort.
    pub async fn dial(
        &self,
        contact: &Contact,
        transport: Option<Transport>,
    ) -> Result<Connection, LinkError> {
        // A hub is known only by its address.
        let exchange = self.exchange.as_ref().filter(|_| contact.node != 0);
        match (transport, exchange) {
            (Some(Transport::Files), Some(exchange)) => self.dial_through(exchange, contact.node).await,
            (None, Some(exchange)) => match self.dial_sockets(contact, None).await {
                Ok(connection) => Ok(connection),
                Err(_) => self.dial_through(exchange, contact.node).await,
            },
            _ => self.dial_sockets(contact, transport.filter(|only| *only != Transport::Files)).await,
        }
    }

    async fn dial_through(&self, exchange: &Exchange, node: u64) -> Result<Connection, LinkError> {
        let dialling =
            async { self.over_tls(exchange.connect(node).await?, Transport::Files, NO_ADDRESS).await };
        let after = DIAL_TIMEOUT + self.config.allowance(3);
        let silence =
            LinkError::NoAnswer { addresses: "its inbox in the folder for `exchange`".into(), after };
        timeout(after, dialling).await.unwrap_or(Err(silence))
    }

    async fn dial_sockets(
        &self,
        contact: &Contact,
        transport: Option<Transport>,
    ) -> Result<Connection, LinkError> {
        let targets = contact.addresses.iter().take(MAX_ADDRESSES);
        let addresses = targets.clone().map(SocketAddr::to_string).collect::<Vec<_>>().join(", ");
        let mut attempts = Attempts::new();
        let node = contact.node;
        for &target in targets.filter(|target| can_reach(self.ip, target.ip())) {
            let has_udp = Arc::new(AtomicBool::new(false));
            for candidate in [Transport::Quic, Transport::Tcp]
                .into_iter()
                .filter(|candidate| transport.is_none_or(|only| only == *candidate))
            {
                let own = self.clone();
                let has_udp = has_udp.clone();
                attempts.spawn(async move {
                    if transport.is_none() && (candidate == Transport::Tcp) != own.config.prefers_tcp {
                        sleep(HEAD_START).await;
                        if has_udp.load(Relaxed) {
                            sleep(PATIENCE_WITH_UDP).await;
                        }
                    }
                    let connection = match candidate {
                        Transport::Quic => own.over_quic(target, &has_udp).await?,
                        _ => own.over_tls(own.streams.connect(target).await?, candidate, target).await?,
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
        first_success(attempts, DIAL_TIMEOUT, addresses).await
    }

    /// Connects to the hub at `address`, through the proxy if there is one. With `None`, it connects to the hub behind
    /// the `via` command.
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
                    let mut stream = self.streams.connect(proxy).await?;
                    through_proxy(&mut stream, address).await?;
                    self.over_tls(stream, Transport::Proxy, proxy).await
                };
                timeout(2 * DIAL_TIMEOUT, tunnel).await.map_err(|_| silence(proxy, 2 * DIAL_TIMEOUT))?
            }
            (None, _) => {
                let via = self.config.via.as_deref().unwrap_or_default();
                let piped = self.over_tls(
                    Box::new(TunnelCommand::start(via, &self.config.secret.id())?),
                    Transport::Command,
                    NO_ADDRESS,
                );
                timeout(COMMAND_TIMEOUT, piped).await.map_err(|_| silence(via, COMMAND_TIMEOUT))?.map_err(|error| match error {
                    LinkError::Broken(_) => LinkError::Broken(format!("`{via} slabwire pipe` led to no hub; check that it logs in, finds slabwire, and that a hub runs there")),
                    other => other,
                })
            }
        }
    }

    /// The pause before a hub is dialled again. For `via` it doubles with each of the earlier `failures`, because sites
    /// lock out users whose logins keep failing.
    pub(crate) fn redial_pause(failures: u32, is_via: bool) -> Duration {
        Duration::from_millis(500) * if is_via { 1 << failures.min(6) } else { 1 }
    }

    /// Connects to the hub behind `via`, or else to the first hub that answers, which is the nearest.
    pub(crate) async fn dial_any_hub(&self) -> Result<Connection, LinkError> {
        if self.config.via.is_some() {
            return self.dial_hub(None, None).await;
        }
        let mut attempts = Attempts::new();
        for hub in self.config.hubs.clone() {
            let own = self.clone();
            attempts.spawn(async move { own.dial_hub(Some(&hub), own.config.transport).await });
        }
        first_success(attempts, COMMAND_TIMEOUT, self.config.hubs.join(", ")).await
    }

    /// It sets `has_udp` as soon as the other side is heard.
    async fn over_quic(&self, target: SocketAddr, has_udp: &AtomicBool) -> Result<Connection, LinkError> {
        let Some(endpoint) = &self.quic else {
            return Err(LinkError::Local("this endpoint has no socket for QUIC".into()));
        };
        let mut connecting =
            endpoint.connect(target, SERVER_NAME).map_err(|error| LinkError::Broken(error.to_string()))?;
        has_udp.store(connecting.handshake_data().await.is_ok(), Relaxed);
        let quic = connecting.await.map_err(|error| crate::failure::in_handshake(error, target))?;
        let streams = quic.open_bi().await.map_err(crate::failure::in_quic)?;
        Connection::over_quic(quic, streams, &self.hello_for_dialling()).await
    }

    /// Opens further lanes of a connection that this side has dialled. That is one in shared memory, if the node `local`
    /// can be reached so, and else as many of `count` over TCP as can be had.
    pub(crate) async fn dial_lanes(
        self,
        local: Option<u64>,
        target: SocketAddr,
        bundle: u64,
        count: usize,
    ) -> Vec<Connection> {
        let own = Self { hello: Hello { is_lane: true, bundle, ..self.hello.clone() }, ..self };
        if let Some(stream) = local.and_then(|node| own.streams.connect_locally(node))
            && let Some(lane) = lane_from(own.over_tls(stream, Transport::Tcp, target)).await
        {
            return vec![lane];
        }
        let dials = std::iter::repeat_n(own, count).map(|own| {
            lane_from(async move {
                own.over_tls(own.streams.connect(target).await?, Transport::Tcp, target).await
            })
        });
        JoinSet::from_iter(dials).join_all().await.into_iter().flatten().collect()
    }

    fn hello_for_dialling(&self) -> Hello {
        let bundle = if self.hello.is_lane { self.hello.bundle } else { fastrand::u64(1..) };
        Hello { bundle, ..self.hello.clone() }
    }

    async fn over_tls(
        &self,
        stream: Box<dyn Stream>,
        transport: Transport,
        peer: SocketAddr,
    ) -> Result<Connection, LinkError> {
        let name = SERVER_NAME.try_into().expect("it is a valid name");
        let tls = self
            .connector
            .connect(name, stream)
            .await
            .map_err(|error| crate::failure::in_tls(error, peer))?;
        Connection::over_tls(tls.into(), transport, peer, &self.hello_for_dialling()).await
    }
}

async fn lane_from(dialling: impl Future<Output = Result<Connection, LinkError>>) -> Option<Connection> {
    let dialled = timeout(DIAL_TIMEOUT, dialling).await.unwrap_or(Err(LinkError::Silent));
    dialled.inspect_err(|cause| info!("going on with one lane fewer: {cause}")).ok()
}

/// Waits for the first attempt that succeeds. If none does, it prefers to return a refusal, which tells the user most.
async fn first_success(
    mut attempts: Attempts,
    within: Duration,
    addresses: String,
) -> Result<Connection, LinkError> {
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
