//! The notes that jobs have left at a hub, by name.

use std::collections::VecDeque;

/// The oldest notes are forgotten when all together take more than this.
const MAX_BYTES: usize = 256 << 10;

/// The bytes that are counted for each note besides its name and bytes.
const OVERHEAD: usize = 128;

/// Each note with the name that it was left under, oldest first.
#[derive(Debug, Default)]
pub(super) struct Notes(VecDeque<(String, Vec<u8>)>);

impl Notes {
    /// The note under this name, which is empty if there is none.
    pub fn find(&self, name: &str) -> &[u8] {
        self.0.iter().find(|(own, _)| own == name).map_or(&[], |(_, bytes)| bytes)
    }

    /// Replaces the note under this name. Returns whether it differs from the one before.
    pub fn keep(&mut self, name: &str, bytes: &[u8]) -> bool {
        if self.find(name) == bytes {
            return false;
        }
        self.0.retain(|(own, _)| own != name);
        self.0.push_back((name.to_owned(), bytes.to_vec()));
        while self.0.iter().map(|(name, bytes)| OVERHEAD + name.len() + bytes.len()).sum::<usize>()
            > MAX_BYTES
        {
            self.0.pop_front();
        }
        true
    }
}
