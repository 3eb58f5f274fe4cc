//! The entry point for fuzzing.

use std::time::Duration;

use crate::Contact;
use crate::endpoint::parse_proxy_answer;
use crate::hello::Hello;
use crate::packet::{Packet, Signal};
use crate::sequence::Sequence;

/// Runs all of this crate's decoders on any bytes. None of them may panic.
pub async fn decode_any(mut bytes: &[u8]) {
    let _ = Hello::decode(bytes, ([0; 4], 0).into());
    let _ = toml::from_slice::<Contact>(bytes);
    let _ = parse_proxy_answer(bytes);
    let mut sequence = Sequence::default();
    while let Ok(packet) = Packet::read(&mut bytes, Duration::MAX).await {
        if let Signal::Circuit(_, signal) = packet.signal {
            let _ = sequence.receive(signal, packet.payload, &mut Vec::new());
        }
    }
}
