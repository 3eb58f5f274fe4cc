//! Incoming connections, and what a stranger may cost before it is turned away.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};

use super::Endpoint;
use super::streams::Accepted;
use super::tunnel::NO_ADDRESS;
use crate::config::MAX_HANDSHAKES;
use crate::{Connection, LinkError, Transport};

/// A caller that has not proved in this time that it holds the secret is turned away.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The connections that others open to an endpoint.
pub(crate) struct Arrivals {
    endpoint: Endpoint,
    handshakes: JoinSet<Option<Connection>>,
    oldest_first: VecDeque<AbortHandle>,
    has_warned: bool,
}

impl Endpoint {
    async fn admit_quic(self, incoming: quinn::Incoming, peer: SocketAddr) -> Result<Connection, LinkError> {
        let quic = incoming.await.map_err(|error| crate::failure::in_handshake(error, peer))?;
        let streams = quic.accept_bi().await.map_err(crate::failure::in_quic)?;
        Connection::over_quic(quic, streams, &self.hello).await
    }

    async fn admit_tls(
        self,
        Accepted { stream, transport, peer }: Accepted,
    ) -> Result<Connection, LinkError> {
        let start = Instant::now();
        let tls = self.acceptor.accept(stream).await?;
        let handshake = start.elapsed();
        let mut connection = Connection::over_tls(tls.into(), transport, peer, &self.hello).await?;
        // The dialler's hello comes right behind its handshake, so the hellos show this side no round trip. Leaving TLS does.
        if !connection.awaits_welcome() {
            connection.route.round_trip = handshake;
        }
        Ok(connection)
    }
}

impl Arrivals {
    pub fn new(endpoint: &Endpoint) -> Self {
        Self {
            endpoint: endpoint.clone(),
            handshakes: JoinSet::new(),
            oldest_first: VecDeque::new(),
            has_warned: false,
        }
    }

    /// Waits until a holder of the secret has dialled in. Nothing is lost if the call is cancelled.
    pub async fn next(&mut self) -> Connection {
        let own = self.endpoint.clone();
        loop {
            tokio::select! {
                Some(incoming) = async { own.quic.as_ref()?.accept().await } => {
                    let peer = incoming.remote_address();
                    // When busy, make the caller prove its address first, which forged packets cannot.
                    if self.handshakes.len() > MAX_HANDSHAKES / 4 && incoming.may_retry() {
                        let _ = incoming.retry();
                    } else {
                        self.start(peer, own.clone().admit_quic(incoming, peer));
                    }
                }
                accepted = own.streams.accept() => match accepted {
                    Ok(accepted) => self.start(accepted.peer, own.clone().admit_tls(accepted)),
                    // The process is most likely out of file descriptors, and trying again at once would spin.
                    Err(error) => {
                        if !self.has_warned {
                            self.has_warned = true;
                            warn!("cannot accept a connection ({error}); check `ulimit -n`");
                        }
                        sleep(Duration::from_millis(20)).await;
                    }
                },
                Some(stream) = async { own.exchange.as_ref()?.accept().await } => {
                    let accepted = Accepted { stream, transport: Transport::Files, peer: NO_ADDRESS };
                    self.start(NO_ADDRESS, own.clone().admit_tls(accepted));
                }
                Some(done) = self.handshakes.join_next() => if let Ok(Some(connection)) = done {
                    return connection;
                },
            }
        }
    }

    fn start(
        &mut self,
        peer: SocketAddr,
        handshake: impl Future<Output = Result<Connection, LinkError>> + Send + 'static,
    ) {
        self.oldest_first.retain(|handshake| !handshake.is_finished());
        if self.oldest_first.len() == MAX_HANDSHAKES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            oldest.abort();
        }
        let patience = HANDSHAKE_TIMEOUT + self.endpoint.config.allowance(2);
        self.oldest_first.push_back(self.handshakes.spawn(async move {
            match timeout(patience, handshake).await.unwrap_or(Err(LinkError::Silent)) {
                Ok(connection) => return Some(connection),
                // Only a holder of the secret gets as far as these errors, so strangers cannot fill the log.
                Err(error @ (LinkError::Version { .. } | LinkError::Protocol(_))) => {
                    warn!("turned {peer} away: {error}")
                }
                Err(error) => debug!("turned {peer} away: {error}"),
            }
            None
        }));
    }
}
