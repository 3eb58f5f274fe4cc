//! What one end of a link has sent and received. It holds everything until the far end acknowledges it, so a new
//! circuit can carry on where a broken one stopped. Frames arrive once and in order; a chunk may arrive twice.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use crate::codec::MAX_FRAME;
use crate::packet::{CircuitSignal, PieceKind};
use crate::{Chunk, Event, LinkError};

/// Frames are cut into pieces of at most this many bytes, so that a large one passes through a hub's bounded queue.
const MAX_PIECE: usize = 16 << 10;

/// The most pieces that may wait. The protocols' own windows allow far fewer, so a peer that lets this many gather has
/// stopped reading.
const MAX_PIECES: usize = 1 << 15;

#[derive(Debug, Default)]
pub(crate) struct Sequence {
    /// The pieces that the far end has not acknowledged, oldest first.
    pieces: VecDeque<(PieceKind, Bytes)>,
    /// How many pieces have been acknowledged, which is also the number of the first in `pieces`.
    acknowledged: u64,
    /// How many of `pieces` have been sent on the present circuit, and their bytes.
    sent: usize,
    piece_bytes: usize,

    /// The chunks that have not been sent on the present circuit.
    waiting: VecDeque<Chunk>,
    /// The chunks that have been sent and not acknowledged, by their numbers, and their bytes.
    in_flight: BTreeMap<u64, Chunk>,
    chunk_bytes: usize,
    /// The number of the chunk that was sent last.
    last_chunk: u64,
    /// The bytes of pieces that may be unacknowledged, and likewise of chunks. It is 0 until the far end has spoken on
    /// the present circuit.
    pub window: usize,

    /// How many pieces have arrived.
    received: u64,
    /// The start of a frame whose last piece has not arrived.
    frame: Vec<u8>,
    /// The chunks to acknowledge, if an acknowledgement is due.
    ack_due: Option<Vec<u64>>,
}

impl Sequence {
    pub fn send(&mut self, frame: Bytes) -> Result<(), LinkError> {
        if frame.len() > MAX_FRAME {
            return Err(LinkError::Local(format!(
                "a frame of {} bytes is over the limit of {MAX_FRAME}",
                frame.len()
            )));
        }
        if self.pieces.len() > MAX_PIECES {
            return Err(LinkError::Broken("the peer has stopped reading".into()));
        }
        let mut rest = frame;
        while rest.len() > MAX_PIECE {
            self.pieces.push_back((PieceKind::PartOfFrame, rest.split_to(MAX_PIECE)));
        }
        self.pieces.push_back((PieceKind::EndOfFrame, rest));
        Ok(())
    }

    pub fn send_chunk(&mut self, chunk: Chunk) {
        if chunk.urgent { self.waiting.push_front(chunk) } else { self.waiting.push_back(chunk) }
    }

    pub fn say_goodbye(&mut self, fault: Option<LinkError>) {
        self.waiting.clear();
        self.pieces
            .push_back((PieceKind::Goodbye, fault.map(|fault| fault.to_string()).unwrap_or_default().into()));
    }

    /// Prepares for a new circuit, on which all that has not been acknowledged is sent again.
    pub fn rewind(&mut self) {
        self.sent = 0;
        self.piece_bytes = 0;
        self.chunk_bytes = 0;
        self.window = 0;
        self.ack_due = None;
        for chunk in std::mem::take(&mut self.in_flight).into_values().rev() {
            self.waiting.push_front(chunk);
        }
    }

    /// The next signal that may be sent now, with its payload. Acknowledgements tell the far end `own_window`.
    pub fn next(&mut self, own_window: usize) -> Option<(CircuitSignal, Vec<Bytes>)> {
        if let Some(chunks) = self.ack_due.take() {
            return Some((
                CircuitSignal::Ack { pieces: self.received, chunks, window: own_window },
                Vec::new(),
            ));
        }
        if let Some((kind, bytes)) =
            self.pieces.get(self.sent).filter(|_| self.piece_bytes < self.window.max(MAX_PIECE))
        {
            let number = self.acknowledged + self.sent as u64;
            self.sent += 1;
            self.piece_bytes += bytes.len();
            return Some((CircuitSignal::Piece { number, kind: *kind }, vec![bytes.clone()]));
        }
        if self.chunk_bytes >= self.window {
            return None;
        }
        let chunk = self.waiting.pop_front()?;
        let Chunk { ticket, offset, urgent, .. } = chunk;
        self.last_chunk += 1;
        self.chunk_bytes += chunk.bytes.len();
        let payload = vec![chunk.bytes.clone()];
        self.in_flight.insert(self.last_chunk, chunk);
        Some((CircuitSignal::Chunk { number: self.last_chunk, ticket, offset, urgent }, payload))
    }

    /// Takes in a signal, and adds what comes of it to `events`. An error ends the link: the peer has said goodbye, or
    /// has broken the protocol.
    pub fn receive(
        &mut self,
        signal: CircuitSignal,
        payload: Vec<Bytes>,
        events: &mut Vec<Event>,
    ) -> Result<(), LinkError> {
        match signal {
            CircuitSignal::Ack { pieces, chunks, window }
                if pieces <= self.acknowledged + self.pieces.len() as u64 =>
            {
                for (_, bytes) in self.pieces.drain(..pieces.saturating_sub(self.acknowledged) as usize) {
                    // After a rewind, the far end may have more than this circuit has carried.
                    self.piece_bytes -= if self.sent > 0 { bytes.len() } else { 0 };
                    self.sent = self.sent.saturating_sub(1);
                }
                self.acknowledged = self.acknowledged.max(pieces);
                self.window = window;
                for chunk in chunks.iter().filter_map(|number| self.in_flight.remove(number)) {
                    self.chunk_bytes -= chunk.bytes.len();
                    events.push(Event::Sent(chunk.bytes.len()));
                }
            }
            CircuitSignal::Piece { number, .. } if number < self.received => {
                // The piece was sent again after a cut, so it only needs to be acknowledged.
                self.ack_due.get_or_insert_default();
            }
            CircuitSignal::Piece { number, kind } if number == self.received => {
                self.received += 1;
                self.ack_due.get_or_insert_default();
                for fragment in &payload {
                    self.frame.extend_from_slice(fragment);
                }
                match kind {
                    _ if self.frame.len() > MAX_FRAME => {
                        return Err(LinkError::Protocol(format!(
                            "a frame over the limit of {MAX_FRAME} bytes"
                        )));
                    }
                    PieceKind::PartOfFrame => {}
                    PieceKind::EndOfFrame => events.push(Event::Frame(std::mem::take(&mut self.frame))),
                    PieceKind::Goodbye if self.frame.is_empty() => return Err(LinkError::Finished),
                    PieceKind::Goodbye => {
                        let fault = String::from_utf8_lossy(&self.frame);
                        return Err(LinkError::Broken(format!(
                            "the peer said of this side that {fault:.1000}"
                        )));
                    }
                }
            }
            CircuitSignal::Chunk { number, ticket, offset, .. } => {
                self.ack_due.get_or_insert_default().push(number);
                events.push(Event::Data { ticket, offset, fragments: payload });
            }
            _ => return Err(LinkError::Protocol("a packet out of turn".into())),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_at_any_moment_lose_and_repeat_no_frame_and_lose_no_chunk() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let frames: Vec<Vec<u8>> =
                (0..20).map(|number| vec![number; rng.usize(..3) * rng.usize(..40_000)]).collect();
            let mut ends = [Sequence::default(), Sequence::default()];
            let mut wires = [VecDeque::new(), VecDeque::new()];
            for (ticket, frame) in (0..).zip(&frames) {
                ends[0].send(frame.clone().into()).unwrap();
                ends[0].send_chunk(Chunk {
                    ticket,
                    offset: 0,
                    bytes: vec![0; 9000].into(),
                    urgent: rng.bool(),
                });
            }
            let mut events = Vec::new();
            for turn in 0..4000 {
                let end = rng.usize(..2);
                wires[end].extend(ends[end].next(30_000));
                if let Some((signal, payload)) = rng.bool().then(|| wires[1 - end].pop_front()).flatten() {
                    ends[end].receive(signal, payload, &mut events).unwrap();
                }
                if turn == 0 || (turn < 1000 && rng.u8(..25) == 0) {
                    wires = Default::default();
                    ends.iter_mut().for_each(Sequence::rewind);
                    ends[0].window = 30_000;
                }
            }
            let arrived = events
                .iter()
                .filter_map(|event| if let Event::Frame(frame) = event { Some(frame) } else { None });
            assert!(arrived.eq(&frames), "seed {seed}");
            let has = |wanted| {
                events.iter().any(|event| matches!(event, Event::Data { ticket, .. } if *ticket == wanted))
            };
            assert!((0..20).all(has), "seed {seed}");
            assert_eq!(
                events.iter().filter(|event| matches!(event, Event::Sent(9000))).count(),
                20,
                "seed {seed}"
            );
        }
    }
}
