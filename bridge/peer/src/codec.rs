//! The encoding of frame bodies. No other module names bincode.

use bincode::config;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::LinkError;

/// Room for the layout of about 600,000 blocks.
pub const MAX_FRAME: usize = 64 << 20;

/// The body for `value`.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, config::standard())
        .expect("messages are plain data, which always encodes")
}

/// The value that is the whole of `body`.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, LinkError> {
    match decode_counting(body)? {
        (value, used) if used == body.len() => Ok(value),
        (_, used) => Err(faulty(body, &format!("has {} bytes left over", body.len() - used))),
    }
}

/// The value with which `body` begins.
pub fn decode_start<T: DeserializeOwned>(body: &[u8]) -> Result<T, LinkError> {
    Ok(decode_counting(body)?.0)
}

/// Also returns how many bytes the value took. Integers count towards the limit at their size in memory.
fn decode_counting<T: DeserializeOwned>(body: &[u8]) -> Result<(T, usize), LinkError> {
    bincode::serde::decode_from_slice(body, config::standard().with_limit::<MAX_FRAME>())
        .map_err(|error| faulty(body, &format!("cannot be decoded ({error})")))
}

fn faulty(body: &[u8], problem: &str) -> LinkError {
    LinkError::Protocol(format!("a frame of {} bytes that {problem}", body.len()))
}
