//! A writer rank's answer to a question, while it arrives. Its chunks may overtake the message that gives its length.

use rangemap::RangeSet;
use slabwire_data::Result;
use slabwire_data::allocation::Purpose::Array;
use slabwire_data::allocation::reserve;
use slabwire_job::{Data, Handled, Violation};

#[derive(Debug)]
pub(crate) struct Answer {
    bytes: Result<Vec<u8>>,
    len: Option<usize>,
    /// Ranges are kept, and not a count, because bytes may come twice.
    received: RangeSet<usize>,
    /// The most bytes that the question allows.
    limit: usize,
}

const TOO_LONG: Handled = Err(Violation("a longer answer than was allowed"));

impl Answer {
    pub fn new(limit: usize) -> Self {
        Self { bytes: Ok(Vec::new()), len: None, received: RangeSet::new(), limit }
    }

    /// Takes the answer's length, or the reason why there is no answer.
    pub fn on_length(&mut self, len: Result<usize>) -> Handled {
        match len {
            Ok(len) if len > self.limit || self.received.last().is_some_and(|last| last.end > len) => {
                return TOO_LONG;
            }
            Ok(len) => {
                self.len = Some(len);
                self.limit = len;
                self.grow_to(len);
            }
            Err(error) => self.bytes = Err(error),
        }
        Ok(())
    }

    pub fn on_data(&mut self, data: &Data) -> Handled {
        let end = data.offset.saturating_add(data.len());
        if end > self.limit {
            return TOO_LONG;
        }
        self.grow_to(end);
        let Ok(bytes) = &mut self.bytes else { return Ok(()) };
        let mut offset = data.offset;
        for fragment in &data.fragments {
            bytes[offset..][..fragment.len()].copy_from_slice(fragment);
            offset += fragment.len();
        }
        self.received.insert(data.offset..end);
        Ok(())
    }

    pub fn is_finished(&self) -> bool {
        self.bytes.is_err()
            || self.len.is_some_and(|len| len == 0 || self.received.first() == Some(&(0..len)))
    }

    pub fn len(&self) -> usize {
        self.len.unwrap_or_default()
    }

    pub fn into_bytes(self) -> Result<Vec<u8>> {
        self.bytes
    }

    fn grow_to(&mut self, len: usize) {
        let Some(bytes) = self.bytes.as_mut().ok().filter(|bytes| bytes.len() < len) else { return };
        match reserve(bytes, len - bytes.len(), Array) {
            Ok(()) => bytes.resize(len, 0),
            Err(error) => self.bytes = Err(error),
        }
    }
}
