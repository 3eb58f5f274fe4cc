//! Chunks over QUIC. Each has a stream of its own: a lost packet then holds up only that chunk, and no stream gathers the
//! 1,024 gaps at which quinn closes the connection.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::JoinSet;

use super::{QueuedPacket, Reporter};
use crate::LinkError;
use crate::packet::{CircuitSignal, Packet, Signal};

/// Sends a chunk on a stream of its own. The chunk counts as queued until the peer has every byte, since quinn holds
/// them that long.
pub(super) async fn send_chunk(quic: quinn::Connection, queued: QueuedPacket) -> Option<()> {
    let packet = &queued.packet;
    let mut stream = quic.open_uni().await.ok()?;
    let urgent = matches!(packet.signal, Signal::Circuit(_, CircuitSignal::Chunk { urgent: true, .. }));
    stream.set_priority(urgent.into()).ok()?;
    stream.write_all_chunks(&mut [&[packet.head().into()], &packet.payload[..]].concat()).await.ok()?;
    stream.finish().ok()?;
    stream.stopped().await.ok().map(drop)
}

/// Reports the chunks that arrive on QUIC streams of their own. It returns only if one of them is faulty.
pub(super) async fn receive_chunks(
    quic: Option<&quinn::Connection>,
    reporter: &Reporter,
) -> Result<Infallible, LinkError> {
    async fn receive(mut stream: quinn::RecvStream, reporter: Reporter) -> Result<(), LinkError> {
        let (signal, len) = Packet::read_head(&mut stream, Duration::MAX).await?;
        let mut packet = Packet::from(signal);
        let mut arrived = 0;
        let mut batch = vec![Bytes::new(); 64];
        while arrived <= len
            && let Some(count) = stream.read_chunks(&mut batch).await.map_err(std::io::Error::from)?
        {
            arrived += batch[..count].iter().map(Bytes::len).sum::<usize>();
            packet.payload.extend(batch[..count].iter_mut().map(std::mem::take));
        }
        // A sender that drops its stream also finishes it, so only the length tells a whole chunk.
        if arrived != len {
            return Err(LinkError::Broken(format!("a chunk of {len} bytes came with {arrived}")));
        }
        reporter.report_packet(packet).await;
        Ok(())
    }
    let Some(quic) = quic else { return std::future::pending().await };
    let mut receiving = JoinSet::new();
    loop {
        tokio::select! {
            Ok(stream) = quic.accept_uni() => {
                receiving.spawn(receive(stream, reporter.clone()));
            }
            Some(done) = receiving.join_next() => if let Ok(Err(fault)) = done && quic.close_reason().is_none() {
                return Err(fault);
            },
            else => std::future::pending().await,
        }
    }
}
