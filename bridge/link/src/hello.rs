//! The first bytes in each direction. Its start is the same in every version, so that any two releases
//! can at least tell each other which versions they speak.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{LinkError, packet};

/// The protocol versions that this release speaks.
pub(crate) const VERSIONS: RangeInclusive<u16> = 1..=1;

/// No more than this is read of a hello. It leaves later versions room for more fields.
const MAX_HELLO: usize = 1 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hello {
    pub versions: RangeInclusive<u16>,
    /// The sender's [`Contact::node`](crate::Contact::node).
    pub node: u64,
    pub is_hub: bool,
    /// Whether the sender has `encrypt = false`.
    pub is_clear: bool,
    /// Whether this is a further lane of an earlier connection.
    pub is_lane: bool,
    /// Whether the sender knows the signals that the first release did not have.
    pub knows_version_2: bool,
    /// Whether the sender lets a connection over QUIC have lanes over TCP.
    pub takes_tcp_lanes: bool,
    /// Whether the sender listens for lanes in shared memory.
    pub takes_shared_memory: bool,
    /// The side that dials draws this number, and sends the same on all lanes of a connection. The other side sends 0.
    pub bundle: u64,
}

impl Hello {
    pub fn encode(&self) -> Vec<u8> {
        let versions = [self.versions.start().to_le_bytes(), self.versions.end().to_le_bytes()];
        let flags = u8::from(self.is_hub)
            | u8::from(self.is_clear) << 1
            | u8::from(self.is_lane) << 2
            | u8::from(self.knows_version_2) << 3
            | u8::from(self.takes_tcp_lanes) << 4
            | u8::from(self.takes_shared_memory) << 5;
        [versions.as_flattened(), &self.node.to_le_bytes(), &[flags], &self.bundle.to_le_bytes()].concat()
    }

    /// Sends this hello and reads the peer's, each after its length (u16). Nothing before this depends on the version.
    pub async fn exchange(
        &self,
        stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
        peer: SocketAddr,
    ) -> Result<Self, LinkError> {
        let own = self.encode();
        stream.write_all(&[&(own.len() as u16).to_le_bytes(), &own[..]].concat()).await?;
        stream.flush().await?;
        let len = usize::from(stream.read_u16_le().await?).min(MAX_HELLO);
        Self::decode(packet::read(stream, len, Duration::MAX).await?.as_ref(), peer)
    }

    /// Bytes after the known fields belong to later versions, and are passed over.
    pub fn decode(mut body: &[u8], peer: SocketAddr) -> Result<Self, LinkError> {
        use bytes::Buf;
        let len = body.len();
        let short = |_| LinkError::Protocol(format!("a hello of only {len} bytes"));
        let theirs = body.try_get_u16_le().map_err(short)?..=body.try_get_u16_le().map_err(short)?;
        if theirs.start().max(VERSIONS.start()) > theirs.end().min(VERSIONS.end()) {
            return Err(LinkError::Version { peer, ours: VERSIONS, theirs });
        }
        let node = body.try_get_u64_le().map_err(short)?;
        let flags = body.try_get_u8().map_err(short)?;
        let [is_hub, is_clear, is_lane, knows_version_2, takes_tcp_lanes, takes_shared_memory] =
            [1, 2, 4, 8, 16, 32].map(|flag| flags & flag != 0);
        Ok(Self {
            versions: theirs,
            node,
            is_hub,
            is_clear,
            is_lane,
            knows_version_2,
            takes_tcp_lanes,
            takes_shared_memory,
            bundle: body.try_get_u64_le().map_err(short)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 7);

    #[test]
    fn golden_bytes_from_a_later_release_are_understood() {
        let hello = Hello {
            versions: 1..=3,
            node: 5,
            is_hub: true,
            is_clear: false,
            is_lane: true,
            knows_version_2: false,
            takes_tcp_lanes: false,
            takes_shared_memory: false,
            bundle: 9,
        };
        let mut bytes = hello.encode();
        assert_eq!(hex::encode(&bytes), "010003000500000000000000050900000000000000");
        bytes.extend(b"later fields");
        assert_eq!(Hello::decode(&bytes, PEER), Ok(hello));
    }

    #[test]
    fn with_no_version_in_common_the_refusal_names_both() {
        let refusal = Hello::decode(&[4, 0, 6, 0], PEER).unwrap_err().to_string();
        assert!(refusal.contains("versions 4 to 6, and this side 1 to 1"), "{refusal}");
    }
}
