//! Compressed chunks. Each stands alone: a form, the length of its array bytes (u32), and a body.

mod entropy;
mod float;
mod interpolation;
mod lorenzo;
mod predicting;
mod quantizer;
mod setting;
mod shuffling;
#[cfg(test)]
mod tests;

pub use predicting::{Hints, Predicting};
pub use setting::Compression;
pub use shuffling::Shuffling;
use slabwire_peer::MAX_CHUNK;

/// The most array bytes in one chunk of any codec. Prediction gains little from more planes than fit in this.
pub const MAX_RAW: usize = 4 << 20;

/// The most array bytes in a chunk that is not predicted. It leaves room for one that compression makes larger.
const MAX_PLAIN: usize = MAX_CHUNK / 2;

/// The most numbers in a predicted chunk. At up to 16 bits for each, it fits on the wire in one piece.
const MAX_PREDICTED: usize = MAX_CHUNK / 2;

// The forms of a chunk, which its first byte gives.
const STORED: u8 = 0;
const SHUFFLED: u8 = 1;
const ROUNDED: u8 = 2;
const LOSSLESS: u8 = 3;
const PREDICTED: u8 = 4;

/// How the chunks that answer one fetch are compressed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Codec {
    Shuffling(Shuffling),
    Predicting(Predicting),
}

/// The largest error that is allowed in each value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Bound {
    Absolute(f64),
    /// It is this part of the field's range.
    Relative(f64),
}

impl Bound {
    fn is_sound(self) -> bool {
        let (Self::Absolute(bound) | Self::Relative(bound)) = self;
        bound > 0.0 && bound.is_finite()
    }

    fn times(self, factor: f64) -> Self {
        match self {
            Self::Absolute(bound) => Self::Absolute(bound * factor),
            Self::Relative(part) => Self::Relative(part * factor),
        }
    }

    /// The error that is allowed in a field that has these two values.
    fn tolerance(self, low: f64, high: f64) -> f64 {
        match self {
            Self::Absolute(bound) => bound,
            Self::Relative(part) => part * (high - low),
        }
    }
}

impl Codec {
    /// Whether it is a valid codec for this many bytes. A codec from a peer must pass before it is used.
    pub fn fits(&self, bytes: usize) -> bool {
        let is_sound = match self {
            Self::Shuffling(own) => own.is_sound(),
            Self::Predicting(own) => own.is_sound() && own.max_raw >= 8,
        };
        is_sound && bytes.is_multiple_of(self.width())
    }

    /// Returns how many array bytes to give [`encode`](Self::encode) at once, if `most` may be in flight and the wire takes
    /// chunks of `limit` bytes. Both are at least 8.
    pub fn raw_len(&self, most: usize, limit: usize, hints: &Hints) -> usize {
        match self {
            Self::Predicting(own @ Predicting { bound: Some(_), .. }) => {
                own.aligned(most.min(self.max_raw()).min(MAX_PREDICTED * own.width).min(8 * limit), hints)
            }
            _ => most.min(limit).min(self.max_raw()).min(MAX_PLAIN) / 8 * 8,
        }
    }

    /// Returns chunks of about `limit` bytes at most, each with where its array bytes begin. Mostly there is one.
    pub fn encode(&self, raw: &[u8], hints: &Hints, limit: usize) -> Vec<(usize, Vec<u8>)> {
        let encoded = match self {
            Self::Shuffling(own) => own.encode(raw),
            Self::Predicting(own) => own.encode(raw, hints),
        };
        let encoded = encoded.filter(|(_, body)| body.len() < raw.len());
        let (form, body) = encoded.as_ref().map_or((STORED, raw), |(form, body)| (*form, body));
        match self {
            Self::Predicting(own) if body.len() > limit.min(MAX_CHUNK - 8) && raw.len() >= 16 => {
                let half = own.aligned(raw.len() / 2, hints);
                let second = self
                    .encode(&raw[half..], hints, limit)
                    .into_iter()
                    .map(|(start, chunk)| (half + start, chunk));
                self.encode(&raw[..half], hints, limit).into_iter().chain(second).collect()
            }
            _ => vec![(0, [&[form][..], &(raw.len() as u32).to_le_bytes(), body].concat())],
        }
    }

    /// Returns `None` for bytes that `encode` did not make.
    pub fn decode(&self, chunk: &[u8]) -> Option<Vec<u8>> {
        let (&[form, len @ ..], body) = chunk.split_first_chunk::<5>()?;
        let len =
            Some(u32::from_le_bytes(len) as usize).filter(|&len| len <= self.max_raw() && self.fits(len))?;
        let raw = match self {
            _ if form == STORED => body.to_vec(),
            Self::Shuffling(own) => own.decode(form, body, len)?,
            Self::Predicting(own) => own.decode(form, body, len)?,
        };
        (raw.len() == len).then_some(raw)
    }

    fn width(&self) -> usize {
        let (Self::Shuffling(Shuffling { width, .. }) | Self::Predicting(Predicting { width, .. })) = *self;
        width
    }

    fn max_raw(&self) -> usize {
        match self {
            Self::Shuffling(_) => MAX_PLAIN,
            Self::Predicting(own) => own.max_raw.min(MAX_RAW),
        }
    }
}
