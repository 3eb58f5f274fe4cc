//! The encoding of frame bodies. No other module names bincode.

use bincode::config;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::LinkError;

/// The most bytes in a frame. It leaves room for the layout of about 600,000 blocks.
pub const MAX_FRAME: usize = 64 << 20;

/// Encodes `value` as the body of a frame.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, config::standard())
        .expect("messages are plain data, which always encodes")
}

/// Decodes a value that takes up the whole of `body`. Integers count towards [`MAX_FRAME`] at their size in memory.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, LinkError> {
    let problem = match bincode::serde::decode_from_slice(body, config::standard().with_limit::<MAX_FRAME>())
    {
        Ok((value, used)) if used == body.len() => return Ok(value),
        Ok((_, used)) => format!("has {} bytes left over", body.len() - used),
        Err(error) => format!("cannot be decoded ({error})"),
    };
    Err(LinkError::Protocol(format!("a frame of {} bytes that {problem}", body.len())))
}
