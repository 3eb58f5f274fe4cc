//! What the failures of TLS and QUIC mean for a link.

use std::net::SocketAddr;

use quinn::ConnectionError;

use crate::LinkError;

/// A certificate that does not verify means that the peer has another secret.
pub(crate) fn in_tls(error: std::io::Error, peer: SocketAddr) -> LinkError {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => LinkError::WrongSecret(peer),
        _ => error.into(),
    }
}

/// In QUIC's handshake, either side may be the one that refuses the other's certificate.
pub(crate) fn in_handshake(error: ConnectionError, peer: SocketAddr) -> LinkError {
    // QUIC reports TLS alert n as 0x100 + n. These are bad_certificate, unknown_ca and decrypt_error.
    let about_keys = |code: quinn::TransportErrorCode| [0x12a, 0x130, 0x133].contains(&u64::from(code));
    match error {
        ConnectionError::TransportError(error) if about_keys(error.code) => LinkError::WrongSecret(peer),
        ConnectionError::ConnectionClosed(close) if about_keys(close.error_code) => {
            LinkError::WrongSecret(peer)
        }
        other => in_quic(other),
    }
}

pub(crate) fn in_quic(error: ConnectionError) -> LinkError {
    LinkError::Broken(error.to_string())
}
