//! The encryption of a lane, which takes fewer passes over the bytes than TLS's records do.
//!
//! Each payload is encrypted whole with AES-128-GCM, under a random key of its own. That key and the payload's tag travel
//! in the packet's head. The head is encrypted under a key that the lane's TLS handshake has exported, with the packet's
//! number as its nonce. So a hub can pass a payload on as it is, and encrypt only the head again.

use std::time::Duration;

use bytes::{Buf, Bytes};
use ring::aead::{Aad, LessSafeKey, Nonce, Tag};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsStream;

use crate::keys::cipher;
use crate::packet::{self, Form, Packet, Seal};
use crate::{LinkError, Recycled, keys};

/// The label under which TLS exports the keys of a lane (RFC 8446, section 7.5).
const EXPORTER_LABEL: &[u8] = b"EXPORTER-slabwire lane";

/// The most bytes in an encrypted head. A lane carries only chunks and pings, whose signals are far shorter.
const MAX_HEAD: usize = 256;

/// One direction of a lane.
pub(super) struct HeadKey {
    key: LessSafeKey,
    packets: u64,
}

/// Returns the keys for what this side reads, and for what it writes.
pub(super) fn export_keys<S>(tls: &TlsStream<S>) -> Result<(HeadKey, HeadKey), LinkError> {
    let export = |context: &[u8]| {
        let key = match tls {
            TlsStream::Client(tls) => {
                tls.get_ref().1.export_keying_material([0; 16], EXPORTER_LABEL, Some(context))
            }
            TlsStream::Server(tls) => {
                tls.get_ref().1.export_keying_material([0; 16], EXPORTER_LABEL, Some(context))
            }
        };
        key.map(HeadKey::new).map_err(|error| LinkError::Broken(error.to_string()))
    };
    let from_client = export(b"client")?;
    let from_server = export(b"server")?;
    Ok(if matches!(tls, TlsStream::Client(_)) {
        (from_server, from_client)
    } else {
        (from_client, from_server)
    })
}

/// Decrypts a payload that a hub has kept encrypted, because its next hop is not an encrypted lane.
pub(super) fn unseal(packet: &mut Packet) -> Result<(), LinkError> {
    if let Form::Sealed(seal) = packet.form {
        packet.payload = vec![open(packet.joined_payload(), seal)?];
        packet.form = Form::Plain;
    }
    Ok(())
}

impl HeadKey {
    fn new(key: [u8; 16]) -> Self {
        Self { key: cipher(&key), packets: 0 }
    }

    pub async fn write(
        &mut self,
        stream: &mut (impl AsyncWrite + Unpin),
        packet: &Packet,
    ) -> Result<(), LinkError> {
        let (payload, seal) = match (packet.form, &packet.payload[..]) {
            (Form::Sealed(seal), [payload]) => (payload.clone(), seal),
            _ => seal(packet.joined_payload())?,
        };
        let mut head = [&seal.key[..], &seal.tag, &packet.head()].concat();
        let nonce = self.next_nonce();
        self.key.seal_in_place_append_tag(nonce, Aad::empty(), &mut head).map_err(|_| altered())?;
        let len = (head.len() as u16).to_le_bytes();
        Ok(stream.write_all_buf(&mut Buf::chain(&len[..], &head[..]).chain(payload)).await?)
    }

    /// Reads a packet. With `keeps_sealed`, its payload is left encrypted.
    pub async fn read(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        patience: Duration,
        keeps_sealed: bool,
    ) -> Result<Packet, LinkError> {
        let len = usize::from(packet::read(stream, 2, patience).await?.as_ref().get_u16_le());
        if len > MAX_HEAD {
            return Err(altered());
        }
        let mut head = packet::read(stream, len, patience).await?;
        let nonce = self.next_nonce();
        let head = self.key.open_in_place(nonce, Aad::empty(), head.as_mut()).map_err(|_| altered())?;
        let (key, rest) = head.split_first_chunk().ok_or_else(altered)?;
        let (tag, mut rest) = rest.split_first_chunk().ok_or_else(altered)?;
        let seal = Seal { key: *key, tag: *tag };
        let (signal, len) = Packet::read_head(&mut rest, patience).await?;
        let payload = packet::read(stream, len, patience).await?;
        Ok(match keeps_sealed {
            true => Packet { signal, payload: vec![payload.into()], form: Form::Sealed(seal) },
            false => Packet::new(signal, vec![open(payload, seal)?]),
        })
    }

    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.packets.to_le_bytes());
        self.packets += 1;
        Nonce::assume_unique_for_key(nonce)
    }
}

/// A payload's key is used only once, so its nonce can be fixed.
fn only_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

fn seal(mut payload: Recycled) -> Result<(Bytes, Seal), LinkError> {
    let mut seal = Seal { key: keys::random()?, tag: [0; 16] };
    let tag = cipher(&seal.key).seal_in_place_separate_tag(only_nonce(), Aad::empty(), payload.as_mut());
    seal.tag.copy_from_slice(tag.map_err(|_| altered())?.as_ref());
    Ok((payload.into(), seal))
}

fn open(mut payload: Recycled, seal: Seal) -> Result<Bytes, LinkError> {
    let tag = Tag::from(seal.tag);
    let key = cipher(&seal.key);
    key.open_in_place_separate_tag(only_nonce(), Aad::empty(), tag, payload.as_mut(), 0..)
        .map_err(|_| altered())?;
    Ok(payload.into())
}

/// This counts as a cut, so the chunk is sent again on another connection.
fn altered() -> LinkError {
    LinkError::Broken("a packet was altered on its way".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packet::{CircuitSignal, Signal};

    const SECRET: &[u8] = b"the temperature of every cell";

    fn chunk() -> Packet {
        let signal = CircuitSignal::Chunk { number: 1, ticket: 2, offset: 3, urgent: false };
        Packet::new(Signal::Circuit(7, signal), vec![SECRET[..9].into(), SECRET[9..].into()])
    }

    async fn written(key: u8, packets: &[Packet]) -> Vec<u8> {
        let mut key = HeadKey::new([key; 16]);
        let mut wire = Vec::new();
        for packet in packets {
            key.write(&mut wire, packet).await.unwrap();
        }
        wire
    }

    async fn first_of(key: u8, mut wire: &[u8], keeps_sealed: bool) -> Result<Packet, LinkError> {
        HeadKey::new([key; 16]).read(&mut wire, Duration::MAX, keeps_sealed).await
    }

    #[tokio::test]
    async fn a_payload_is_hidden_and_crosses_a_hub_without_being_decrypted() {
        let wire = written(1, &[chunk()]).await;
        assert!(!wire.windows(4).any(|window| SECRET.windows(4).any(|part| part == window)));
        let mut at_hub = first_of(1, &wire, true).await.unwrap();
        let onward = written(2, &[at_hub.clone()]).await;
        assert!(onward.ends_with(&wire[wire.len() - SECRET.len()..]));
        let arrived = first_of(2, &onward, false).await.unwrap();
        assert_eq!((arrived.signal, arrived.payload.concat()), (chunk().signal, SECRET.to_vec()));
        unseal(&mut at_hub).unwrap();
        assert_eq!(at_hub.payload.concat(), SECRET);
    }

    #[tokio::test]
    async fn any_altered_byte_is_noticed_also_beyond_a_hub() {
        let wire = written(1, &[chunk()]).await;
        for place in 0..wire.len() {
            let mut wire = wire.clone();
            wire[place] ^= 1;
            assert!(first_of(1, &wire, false).await.is_err(), "at byte {place}");
            if let Ok(mut at_hub) = first_of(1, &wire, true).await {
                assert!(first_of(2, &written(2, &[at_hub.clone()]).await, false).await.is_err());
                assert!(unseal(&mut at_hub).is_err());
            }
        }
    }

    #[tokio::test]
    async fn a_packet_cannot_be_left_out_and_no_two_are_encrypted_alike() {
        let wire = written(1, &[chunk(), chunk()]).await;
        let (first, second) = wire.split_at(wire.len() / 2);
        assert_eq!(first_of(1, second, false).await.unwrap_err(), altered());
        assert_ne!(first[first.len() - SECRET.len()..], second[second.len() - SECRET.len()..]);
    }
}
