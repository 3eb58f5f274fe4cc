//! Incoming connections, and what a stranger may cost before it is turned away.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::{Endpoint, tune};

use crate::{Connection, LinkError, Transport};

/// Beyond this many, a new handshake displaces the oldest. So strangers who dawdle keep nobody out.
pub(super) const MAX_HANDSHAKES: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The connections that others open to an endpoint.
pub(crate) struct Arrivals {
    endpoint: Endpoint,
    handshakes: JoinSet<Option<Connection>>,
    oldest_first: VecDeque<AbortHandle>,
    has_warned: bool,
}

impl Endpoint {
    pub(crate) fn arrivals(&self) -> Arrivals {
        Arrivals {
            endpoint: self.clone(),
            handshakes: JoinSet::new(),
            oldest_first: VecDeque::new(),
            has_warned: false,
        }
    }

    async fn admit_quic(self, incoming: quinn::Incoming, peer: SocketAddr) -> Result<Connection, LinkError> {
        let quic = incoming.await.map_err(|error| crate::failure::in_handshake(error, peer))?;
        let streams = quic.accept_bi().await.map_err(crate::failure::in_quic)?;
        Connection::over_quic(quic, streams, &self.hello).await
    }

    async fn admit_tls(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        from: (Transport, SocketAddr),
    ) -> Result<Connection, LinkError> {
        Connection::over_tls(self.acceptor.accept(stream).await?.into(), from, &self.hello).await
    }
}

impl Arrivals {
    /// The next member that dials in. Nothing is lost if the call is cancelled.
    pub async fn next(&mut self) -> Connection {
        let own = self.endpoint.clone();
        loop {
            let local = async { own.local.as_ref()?.accept().await.ok() };
            tokio::select! {
                Some(incoming) = own.quic.accept() => {
                    let peer = incoming.remote_address();
                    // When busy, make the caller prove its address first, which forged packets cannot.
                    if self.handshakes.len() > MAX_HANDSHAKES / 4 && incoming.may_retry() {
                        let _ = incoming.retry();
                    } else {
                        self.start(peer, own.clone().admit_quic(incoming, peer));
                    }
                }
                accepted = own.tcp.accept() => match accepted.and_then(|(stream, peer)| Ok((tune(stream)?, peer))) {
                    Ok((stream, peer)) => self.start(peer, own.clone().admit_tls(stream, (Transport::Tcp, peer))),
                    // Out of descriptors, most likely. Trying again at once would spin.
                    Err(error) => {
                        if !std::mem::replace(&mut self.has_warned, true) {
                            warn!("cannot accept a connection ({error}); check `ulimit -n`");
                        }
                        sleep(Duration::from_millis(20)).await;
                    }
                },
                Some((stream, _)) = local => {
                    let nowhere = ([0; 4], 0).into();
                    self.start(nowhere, own.clone().admit_tls(stream, (Transport::Command, nowhere)));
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
        if self.oldest_first.len() == MAX_HANDSHAKES {
            self.oldest_first.pop_front().inspect(AbortHandle::abort);
        }
        self.oldest_first.push_back(self.handshakes.spawn(async move {
            match timeout(HANDSHAKE_TIMEOUT, handshake).await.unwrap_or(Err(LinkError::Silent)) {
                Ok(connection) => return Some(connection),
                // Only a member gets as far as these, so strangers cannot fill the log.
                Err(error @ (LinkError::Version { .. } | LinkError::Protocol(_))) => {
                    warn!("turned {peer} away: {error}")
                }
                Err(error) => debug!("turned {peer} away: {error}"),
            }
            None
        }));
    }
}
