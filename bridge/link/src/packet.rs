//! What crosses a connection: the lengths of a signal and a payload (u32 each), the signal, and the payload.

use std::time::Duration;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::hello::Hello;
use crate::{Contact, LinkError, Listing, MAX_CHUNK, Recycled, codec};

/// Room for all of a hub's listings.
const MAX_SIGNAL: usize = 256 << 10;

const HEADER: usize = 8;

/// The most hubs on a circuit.
pub(crate) const MAX_HOPS: u8 = 8;

#[derive(Debug, Clone)]
pub(crate) struct Packet {
    pub signal: Signal,
    /// In the fragments in which it arrived.
    pub payload: Vec<Bytes>,
}

/// The order of variants and fields is the wire format: add at the end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Signal {
    /// Keeps a TLS connection from falling silent.
    Ping,
    /// On the circuit with this id, which its opener drew at random.
    Circuit(u64, Along),
    /// Asks a node that could not be dialled to dial back. Hubs pass it on.
    CallMe {
        to: u64,
        contact: Contact,
        hops: u8,
    },
    /// From a member to its hub: its listing from now on.
    List(Option<Listing>),
    /// From a hub to its members: every listing that it knows.
    Listings(Vec<Listing>),
    /// Between hubs: a node is this many hubs beyond the sender, or with `None` out of its reach.
    Reach {
        node: u64,
        hops: Option<u8>,
        listing: Option<Listing>,
    },
    /// What the job of this name has left for those who come too late to ask it. A member gives it to its hub, and hubs
    /// to each other. It is also the answer to `AskNote`, and then empty if there is none.
    /// Only a peer whose hello says that it knows notes is sent this, or the next.
    Note {
        name: String,
        bytes: Vec<u8>,
        hops: u8,
    },
    AskNote(String),
}

/// What goes along a circuit. All but chunks arrive in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Along {
    Open(Open),
    Accept {
        window: usize,
        hops: u8,
    },
    /// The circuit is over. If `is_final`, the far end has no such link, and another circuit would not help.
    Shut {
        is_final: bool,
    },
    /// The pieces below `pieces` and these chunks have arrived. Hubs lower the window to the circuit's share.
    Ack {
        pieces: u64,
        chunks: Vec<u64>,
        window: usize,
    },
    Piece {
        number: u64,
        kind: Piece,
    },
    Chunk {
        number: u64,
        ticket: u64,
        offset: usize,
        urgent: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Open {
    pub to: u64,
    pub link: u64,
    /// Rises with each circuit of the link, so that a late one does not displace its successor.
    pub attempt: u64,
    pub purpose: Purpose,
    pub window: usize,
    pub hops: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Start,
    Resume,
    /// Only asks whether the node still holds this name, or with an empty one whether it is alive.
    Probe(String),
}

/// What a piece's payload is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Piece {
    PartOfFrame,
    EndOfFrame,
    /// The link's last piece: the peer's fault in words, or nothing.
    Goodbye,
}

impl Packet {
    pub fn along(circuit: u64, along: Along) -> Self {
        Signal::Circuit(circuit, along).into()
    }

    pub fn len(&self) -> usize {
        self.payload.iter().map(Bytes::len).sum()
    }

    pub fn is_chunk(&self) -> bool {
        matches!(self.signal, Signal::Circuit(_, Along::Chunk { .. }))
    }

    /// All that comes before the payload.
    pub fn head(&self) -> Vec<u8> {
        let signal = codec::encode(&self.signal);
        [&(signal.len() as u32).to_le_bytes()[..], &(self.len() as u32).to_le_bytes(), &signal].concat()
    }

    /// The signal, and the length of the payload that follows. Each wait for bytes may last `patience`.
    pub async fn read_head(
        stream: &mut (impl AsyncRead + Unpin),
        patience: Duration,
    ) -> Result<(Signal, usize), LinkError> {
        let mut header = &read(stream, HEADER, patience).await?[..];
        let (signal, payload) = (header.get_u32_le() as usize, header.get_u32_le() as usize);
        if signal > MAX_SIGNAL || payload > MAX_CHUNK {
            return Err(LinkError::Protocol(format!(
                "a packet of {signal} + {payload} bytes, over the limit of {MAX_SIGNAL} + {MAX_CHUNK}"
            )));
        }
        Ok((codec::decode(&read(stream, signal, patience).await?)?, payload))
    }

    pub async fn read(stream: &mut (impl AsyncRead + Unpin), patience: Duration) -> Result<Self, LinkError> {
        let (signal, len) = Self::read_head(stream, patience).await?;
        Ok(Self { signal, payload: vec![read(stream, len, patience).await?] })
    }
}

impl From<Signal> for Packet {
    fn from(signal: Signal) -> Self {
        Self { signal, payload: Vec::new() }
    }
}

/// A stream that ends early is a cut like any other, since a killed process leaves just that.
pub(crate) async fn read(
    stream: &mut (impl AsyncRead + Unpin),
    len: usize,
    patience: Duration,
) -> Result<Bytes, LinkError> {
    let (mut bytes, mut filled) = (Recycled::new(len), 0);
    while filled < len {
        let reading = tokio::time::timeout(patience, stream.read(&mut bytes.as_mut()[filled..]));
        match reading.await.map_err(|_| LinkError::Silent)?? {
            0 => return Err(LinkError::Broken(format!("it ended after {filled} of {len} bytes"))),
            more => filled += more,
        }
    }
    Ok(bytes.into())
}

/// For fuzzing: runs this crate's decoders on any bytes.
pub async fn decode_any(mut bytes: &[u8]) {
    let _ = Hello::decode(bytes, ([0; 4], 0).into());
    let _ = toml::from_slice::<Contact>(bytes);
    let _ = crate::endpoint::proxy_verdict(bytes);
    let mut sequence = crate::sequence::Sequence::default();
    while let Ok(packet) = Packet::read(&mut bytes, Duration::MAX).await {
        if let Signal::Circuit(_, along) = packet.signal {
            let _ = sequence.receive(along, packet.payload, &mut Vec::new());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn refusal(mut bytes: &[u8]) -> String {
        Packet::read(&mut bytes, Duration::MAX).await.unwrap_err().to_string()
    }

    #[test]
    fn golden_bytes() {
        let contact = Contact { node: 9, addresses: Vec::new() };
        let listing = Listing { name: "a".into(), contact: contact.clone() };
        let open = Open { to: 9, link: 3, attempt: 2, purpose: Purpose::Resume, window: 5, hops: 1 };
        for (signal, bytes) in [
            (Signal::Ping, "00"),
            (Signal::Circuit(7, Along::Open(open)), "010700090302010501"),
            (Signal::Circuit(7, Along::Accept { window: 5, hops: 1 }), "0107010501"),
            (Signal::Circuit(7, Along::Shut { is_final: true }), "01070201"),
            (Signal::Circuit(7, Along::Ack { pieces: 2, chunks: vec![4], window: 5 }), "01070302010405"),
            (Signal::Circuit(7, Along::Piece { number: 2, kind: Piece::Goodbye }), "0107040202"),
            (
                Signal::Circuit(7, Along::Chunk { number: 2, ticket: 3, offset: 4, urgent: true }),
                "01070502030401",
            ),
            (Signal::CallMe { to: 8, contact, hops: 1 }, "0208090001"),
            (Signal::List(None), "0300"),
            (Signal::Listings(vec![listing]), "040101610900"),
            (Signal::Reach { node: 9, hops: Some(1), listing: None }, "0509010100"),
            (Signal::Note { name: "a".into(), bytes: vec![7], hops: 1 }, "060161010701"),
            (Signal::AskNote("a".into()), "070161"),
        ] {
            let head = Packet { signal, payload: vec!["abc".into()] }.head();
            assert_eq!(hex::encode(head), format!("{:02x}00000003000000{bytes}", bytes.len() / 2));
        }
    }

    #[tokio::test]
    async fn truncated_oversized_and_unknown_packets_are_refused_with_their_numbers() {
        assert!(refusal(&[9, 0, 0]).await.contains("after 3 of 8 bytes"));
        assert!(refusal(&[1, 0, 0, 0, 9, 0, 0, 0, 0, 1]).await.contains("after 1 of 9 bytes"));
        assert!(
            refusal(&[1, 0, 0, 0, 255, 255, 255, 255]).await.contains("1 + 4294967295 bytes, over the limit")
        );
        assert!(refusal(&[1, 0, 0, 0, 0, 0, 0, 0, 77]).await.contains("77"));
    }
}
