//! The ways in which packets lie on a connection's stream.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsStream;

use super::QueuedPacket;
use super::sealing::{HeadKey, export_keys};
use super::shared_memory::{RingReader, RingWriter, trade_rings};
use crate::LinkError;
use crate::hello::Hello;
use crate::packet::Packet;
use crate::stream::Stream;

pub(super) enum Reading {
    /// Packets come as they are. The stream itself may be encrypted.
    Plain,
    Sealed {
        key: Box<HeadKey>,
        keeps_sealed: bool,
    },
    SharedMemory(RingReader),
}

pub(super) enum Writing {
    Plain,
    Sealed(Box<HeadKey>),
    SharedMemory(RingWriter),
}

/// Settles how a connection goes on after its hellos. Only a further lane leaves TLS.
pub(super) async fn agree(
    tls: TlsStream<Box<dyn Stream>>,
    own: &Hello,
    peer: &Hello,
) -> Result<(Box<dyn Stream>, Reading, Writing), LinkError> {
    let is_clear = own.is_clear && peer.is_clear;
    if !(own.is_lane || peer.is_lane) || !(is_clear || peer.knows_version_2) {
        return Ok((Box::new(tls), Reading::Plain, Writing::Plain));
    }
    let (incoming, outgoing) = export_keys(&tls)?;
    let stream = leave_tls(tls).await?;
    let (reading, writing) = match stream.as_local() {
        Some(socket) => {
            let (reader, writer) = trade_rings(socket).await?;
            (Reading::SharedMemory(reader), Writing::SharedMemory(writer))
        }
        None if is_clear => (Reading::Plain, Writing::Plain),
        None => (
            Reading::Sealed { key: incoming.into(), keeps_sealed: own.is_hub },
            Writing::Sealed(outgoing.into()),
        ),
    };
    Ok((stream, reading, writing))
}

impl Reading {
    /// Each wait for bytes may last `patience`.
    pub async fn read(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        patience: Duration,
    ) -> Result<Packet, LinkError> {
        match self {
            Self::Plain => Packet::read(stream, patience).await,
            Self::Sealed { key, keeps_sealed } => key.read(stream, patience, *keeps_sealed).await,
            Self::SharedMemory(ring) => ring.read(stream, patience).await,
        }
    }
}

impl Writing {
    /// Waits until a chunk can be written, and `chunk` yields one. It may return a packet of its own first.
    pub async fn next(&mut self, chunk: impl Future<Output = Option<QueuedPacket>>) -> Option<QueuedPacket> {
        match self {
            Self::SharedMemory(ring) => ring.next(chunk).await,
            _ => chunk.await,
        }
    }

    pub async fn write(
        &mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        packet: &Packet,
    ) -> Result<(), LinkError> {
        match self {
            Self::Plain => packet.write(stream).await?,
            Self::Sealed(key) => key.write(stream, packet).await?,
            Self::SharedMemory(ring) => ring.write(stream, packet).await?,
        }
        Ok(stream.flush().await?)
    }
}

/// Returns the stream under TLS. Since TLS reads ahead, neither side sends a plain byte until it knows that the other
/// has stopped reading through TLS.
async fn leave_tls<S: AsyncRead + AsyncWrite + Unpin>(tls: TlsStream<S>) -> std::io::Result<S> {
    match tls {
        TlsStream::Server(mut tls) => {
            tls.write_u8(0).await?;
            tls.flush().await?;
            let mut plain = tls.into_inner().0;
            plain.read_u8().await.map(|_| plain)
        }
        TlsStream::Client(mut tls) => {
            tls.read_u8().await?;
            let mut plain = tls.into_inner().0;
            plain.write_u8(0).await.map(|()| plain)
        }
    }
}
