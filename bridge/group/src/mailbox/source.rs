//! The bytes of a message that is being sent.

use bytes::Bytes;
use slabwire_data::Result;
use slabwire_data::allocation::{self, Purpose};

/// A message's bytes.
pub enum Source {
    /// They need no further copy, so a send of them is not refused for want of one.
    Owned(Bytes),
    /// They are the caller's, until the send is over or its request is dropped.
    Lent(Box<dyn AsRef<[u8]> + Send>),
}

impl Source {
    /// Returns bytes that outlive the request, which takes a copy if they are lent.
    pub(super) fn to_bytes(&self) -> Result<Bytes> {
        match self {
            Self::Owned(bytes) => Ok(bytes.clone()),
            Self::Lent(_) => allocation::copy(self.as_ref(), Purpose::Message).map(Bytes::from),
        }
    }
}

impl From<Vec<u8>> for Source {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Owned(bytes.into())
    }
}

impl AsRef<[u8]> for Source {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Lent(lent) => (**lent).as_ref(),
        }
    }
}
