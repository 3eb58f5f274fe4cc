//! What crosses a connection: the lengths of a signal and a payload (u32 each), the signal, and the payload.

use std::time::Duration;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::topic::Topic;
use crate::{Contact, LinkError, Listing, MAX_CHUNK, Recycled, codec};

/// The most bytes in an encoded signal. It leaves room for the listings that a member of the first release is sent.
const MAX_SIGNAL: usize = 256 << 10;

/// The bytes that the two lengths take.
const HEADER: usize = 8;

/// The most hubs on a circuit.
pub(crate) const MAX_HOPS: u8 = 8;

/// An opener that reads frames made of sections says so by counting [`Open::attempt`] from this number.
///
/// The first release refuses a signal with a field that it does not know, and so do its hubs. But it counts attempts
/// from 1, and asks of a peer's only that they rise, so this number passes through it unharmed.
pub(crate) const FIRST_ATTEMPT_WITH_SECTIONS: u64 = 1 << 32;

/// An acceptor that reads frames made of sections says so by setting this bit in the `hops` of its `Accept`, which
/// hubs pass on unchanged. It does that only for an opener that reads sections too, since the first release would
/// take the bit for a number of hubs.
pub(crate) const HOPS_FLAG_READS_SECTIONS: u8 = 1 << 7;

#[derive(Debug, Clone)]
pub(crate) struct Packet {
    pub signal: Signal,
    /// The payload stays in the fragments in which it arrived, so that it is not copied.
    pub payload: Vec<Bytes>,
    pub form: Form,
}

/// What state a packet's payload is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// It is plain, and holds up its lane until it is dropped.
    InSharedMemory,
    /// It is still encrypted. Only a hub has such packets.
    Sealed(Seal),
}

/// What it takes to decrypt and check one payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Seal {
    pub key: [u8; 16],
    pub tag: [u8; 16],
}

/// The order of variants and fields is the wire format: add at the end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Signal {
    /// Keeps a TLS connection from falling silent.
    Ping,
    /// Belongs to the circuit with this id, which the circuit's opener drew at random.
    Circuit(u64, CircuitSignal),
    /// Asks a node that could not be dialled to dial back. Hubs pass it on.
    CallMe { to: u64, contact: Contact, hops: u8 },
    /// A member tells its hub its listing, or with `None` that it has none.
    List(Option<Listing>),
    /// A hub has taken a member on. If either is of the first release, this has the hub's listings, and comes again
    /// whenever they change.
    Listings(Vec<Listing>),
    /// A hub or a gateway tells a hub that a node is `hops` hubs beyond it, or with `None` that the node is out of its reach.
    Reach { node: u64, hops: Option<u8>, listing: Option<Listing> },

    // The signals from here on go only to a peer whose hello says that it knows version 2.
    /// What the job of this name has left for those who come too late to ask it. A member gives it to its hub, and hubs
    /// to each other. It is also the answer to `AskNote`, and then empty if there is none.
    Note { name: String, bytes: Vec<u8>, hops: u8 },
    /// A member asks its hub for the note under a job's name.
    AskNote(String),
    /// A member asks its hub to tell it of these listings, now and whenever they change.
    Watch(Topic),
    /// A hub tells a member the listing of a node, or with `None` that it has gone.
    Listed { node: u64, listing: Option<Listing> },
    /// A hub has told a member all present listings of a topic.
    Watching(Topic),
    /// A hub says why it turns members or links away. If this comes in place of `Listings`, the receiver is one of them.
    /// From a gateway it has no text, and tells a process to dial the hub itself.
    Full(String),
    /// The payload of the next packet lies in these slots of the sender's shared memory, which have one bit each.
    InSlots { slots: u16, len: usize },
    /// The sender is done with these slots of the receiver's shared memory.
    SlotsFreed(u16),
}

/// What the two ends of a circuit say to each other. All but chunks arrive in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum CircuitSignal {
    Open(Open),
    /// The answer to an `Open` that succeeds.
    Accept {
        /// The bytes that the acceptor will buffer.
        window: usize,
        /// The number of hubs that the `Open` crossed, and perhaps [`HOPS_FLAG_READS_SECTIONS`].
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
    /// The payload is the next piece of the link's frames. Pieces are numbered from 0, across circuits.
    Piece {
        number: u64,
        kind: PieceKind,
    },
    /// The payload is a [`Chunk`](crate::Chunk), which is acknowledged by `number`.
    Chunk {
        number: u64,
        ticket: u64,
        offset: usize,
        urgent: bool,
    },
}

/// Asks for a circuit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Open {
    /// The node that is asked.
    pub to: u64,
    /// The number by which both ends know the link.
    pub link: u64,
    /// Rises with each circuit of the link, so that a late one does not displace its successor.
    pub attempt: u64,
    pub purpose: Purpose,
    /// The bytes that the opener will buffer.
    pub window: usize,
    /// The number of hubs that this signal has crossed so far.
    pub hops: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// Begins a link.
    Start,
    /// Continues a link that the peer has accepted before.
    Resume,
    /// Only asks whether the node still holds this name, or with an empty one whether it is alive.
    Probe(String),
}

/// What a piece's payload is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PieceKind {
    PartOfFrame,
    EndOfFrame,
    /// The link's last piece: the peer's fault in words, or nothing.
    Goodbye,
}

impl Open {
    pub fn opener_reads_sections(&self) -> bool {
        self.attempt >= FIRST_ATTEMPT_WITH_SECTIONS
    }

    /// The answer that accepts this circuit, from a side that will buffer `window` bytes.
    pub fn accept(&self, window: usize) -> CircuitSignal {
        let flag = if self.opener_reads_sections() { HOPS_FLAG_READS_SECTIONS } else { 0 };
        CircuitSignal::Accept { window, hops: self.hops | flag }
    }
}

impl Packet {
    pub fn new(signal: Signal, payload: Vec<Bytes>) -> Self {
        Self { signal, payload, form: Form::Plain }
    }

    pub fn on_circuit(circuit: u64, signal: CircuitSignal) -> Self {
        Signal::Circuit(circuit, signal).into()
    }

    pub fn payload_len(&self) -> usize {
        self.payload.iter().map(Bytes::len).sum()
    }

    /// A copy of the payload, in one piece.
    pub fn joined_payload(&self) -> Recycled {
        Recycled::concat(&self.payload)
    }

    pub fn is_chunk(&self) -> bool {
        matches!(self.signal, Signal::Circuit(_, CircuitSignal::Chunk { .. }))
    }

    /// Encodes all that comes before the payload.
    pub fn head(&self) -> Vec<u8> {
        let signal = codec::encode(&self.signal);
        [&(signal.len() as u32).to_le_bytes()[..], &(self.payload_len() as u32).to_le_bytes(), &signal]
            .concat()
    }

    pub async fn write(&self, stream: &mut (impl AsyncWrite + Unpin)) -> std::io::Result<()> {
        let payload = match &self.payload[..] {
            [whole] => whole.clone(),
            _ => self.joined_payload().into(),
        };
        stream.write_all_buf(&mut Buf::chain(&self.head()[..], payload)).await
    }

    /// Reads the signal, and the length of the payload that follows. Each wait for bytes may last `patience`.
    pub async fn read_head(
        stream: &mut (impl AsyncRead + Unpin),
        patience: Duration,
    ) -> Result<(Signal, usize), LinkError> {
        let header = read(stream, HEADER, patience).await?;
        let mut header = header.as_ref();
        let signal = header.get_u32_le() as usize;
        let payload = header.get_u32_le() as usize;
        if signal > MAX_SIGNAL || payload > MAX_CHUNK {
            return Err(LinkError::Protocol(format!(
                "a packet of {signal} + {payload} bytes, over the limit of {MAX_SIGNAL} + {MAX_CHUNK}"
            )));
        }
        Ok((codec::decode(read(stream, signal, patience).await?.as_ref())?, payload))
    }

    pub async fn read(stream: &mut (impl AsyncRead + Unpin), patience: Duration) -> Result<Self, LinkError> {
        let (signal, len) = Self::read_head(stream, patience).await?;
        Ok(Self::new(signal, vec![read(stream, len, patience).await?.into()]))
    }
}

impl From<Signal> for Packet {
    fn from(signal: Signal) -> Self {
        Self::new(signal, Vec::new())
    }
}

/// Reads exactly `len` bytes. A stream that ends early counts as a cut and not as the peer's fault, since that is what a
/// killed process leaves.
pub(crate) async fn read(
    stream: &mut (impl AsyncRead + Unpin),
    len: usize,
    patience: Duration,
) -> Result<Recycled, LinkError> {
    let mut bytes = Recycled::new(len);
    let mut filled = 0;
    while filled < len {
        let reading = tokio::time::timeout(patience, stream.read(&mut bytes.as_mut()[filled..]));
        match reading.await.map_err(|_| LinkError::Silent)?? {
            0 => return Err(LinkError::Broken(format!("it ended after {filled} of {len} bytes"))),
            more => filled += more,
        }
    }
    Ok(bytes)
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
            (Signal::Circuit(7, CircuitSignal::Open(open)), "010700090302010501"),
            (Signal::Circuit(7, CircuitSignal::Accept { window: 5, hops: 1 }), "0107010501"),
            (Signal::Circuit(7, CircuitSignal::Shut { is_final: true }), "01070201"),
            (
                Signal::Circuit(7, CircuitSignal::Ack { pieces: 2, chunks: vec![4], window: 5 }),
                "01070302010405",
            ),
            (Signal::Circuit(7, CircuitSignal::Piece { number: 2, kind: PieceKind::Goodbye }), "0107040202"),
            (
                Signal::Circuit(7, CircuitSignal::Chunk { number: 2, ticket: 3, offset: 4, urgent: true }),
                "01070502030401",
            ),
            (Signal::CallMe { to: 8, contact, hops: 1 }, "0208090001"),
            (Signal::List(None), "0300"),
            (Signal::Listings(vec![listing]), "040101610900"),
            (Signal::Reach { node: 9, hops: Some(1), listing: None }, "0509010100"),
            (Signal::Note { name: "a".into(), bytes: vec![7], hops: 1 }, "060161010701"),
            (Signal::AskNote("a".into()), "070161"),
            (Signal::Watch(Topic::Name("a".into())), "08000161"),
            (Signal::Watch(Topic::ReadersOf("a".into())), "08010161"),
            (Signal::Listed { node: 9, listing: None }, "090900"),
            (Signal::Watching(Topic::AllJobs), "0a02"),
            (Signal::Full("a".into()), "0b0161"),
            (Signal::InSlots { slots: 5, len: 9 }, "0c0509"),
            (Signal::SlotsFreed(5), "0d05"),
        ] {
            let head = Packet::new(signal, vec!["abc".into()]).head();
            assert_eq!(hex::encode(head), format!("{:02x}00000003000000{bytes}", bytes.len() / 2));
        }
    }

    #[test]
    fn golden_bytes_that_agree_on_sections() {
        let encode = |signal| hex::encode(codec::encode(&Signal::Circuit(7, signal)));
        let released = Open { to: 9, link: 3, attempt: 1, purpose: Purpose::Start, window: 5, hops: 2 };
        let current = Open { attempt: FIRST_ATTEMPT_WITH_SECTIONS, ..released.clone() };
        assert_eq!(encode(released.accept(6)), "0107010602");
        assert_eq!(encode(current.accept(6)), "0107010682");
        assert_eq!(encode(CircuitSignal::Open(current)), "0107000903fd0000000001000000000502");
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
