//! Frames that are made of sections. Each section has a tag and a length, so a release skips those that it does not know.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use slabwire_peer::codec;

use crate::frozen::Converted;

/// The first byte of such a frame. A frame of version 1 begins with a number below 29.
const MARKER: u8 = 0xFA;

/// A kind of section. A number that was released is never used for anything else.
pub type Tag = u16;

/// The tags that the sender reads, as a list. Each side sends it once, when the link opens.
pub const ABILITIES: Tag = 0;

/// A message of version 2.
pub const VERSION_2: Tag = 1;

/// A message between two ranks of one job. Its bytes may change with any release.
pub const WITHIN_JOB: Tag = 2;

/// Every release that reads sections reads these. So they may be sent before the peer's list has come.
pub const ALWAYS_KNOWN: [Tag; 3] = [ABILITIES, VERSION_2, WITHIN_JOB];

/// The tags that this release reads, which are its abilities.
pub const KNOWN: [Tag; 3] = ALWAYS_KNOWN;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Section {
    pub tag: Tag,
    body: Bytes,
}

impl Section {
    pub fn new(tag: Tag, value: &impl Serialize) -> Self {
        Self { tag, body: codec::encode(value).into() }
    }

    /// Bytes after the value are ignored, so that a later release can add fields at the end of a section.
    pub fn value<T: DeserializeOwned>(&self) -> Converted<T> {
        codec::decode_start(&self.body)
    }
}

pub fn to_frame(sections: &[Section]) -> Vec<u8> {
    codec::encode(&(MARKER, sections))
}

/// Returns `None` for a frame of version 1.
pub fn from_frame(frame: &[u8]) -> Option<Converted<Vec<Section>>> {
    frame.strip_prefix(&[MARKER]).map(codec::decode)
}
