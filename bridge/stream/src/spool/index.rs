//! The index beside each file of steps. It says where to begin reading for any step, so that nobody reads a file through.
//!
//! It only saves time. Whatever it lacks, because of a crash or because the file has format 1, is found by reading on.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};

use super::record::create_private;

/// An entry is the step, the offset, and a checksum of both.
pub(super) const ENTRY_BYTES: usize = 20;

/// Finding a step takes reading at most about this many records, or this many bytes of their heads.
const RECORDS_PER_ENTRY: usize = 64;
const HEAD_BYTES_PER_ENTRY: u64 = 256 << 10;

/// The records from byte `offset` on hold the steps from `step` on, and those before it hold earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    pub step: u64,
    pub offset: u64,
}

/// Counts the records since the last entry.
#[derive(Debug, Default)]
pub(super) struct Spacing {
    records: usize,
    head_bytes: u64,
}

pub(super) struct IndexWriter(File);

/// The path of the index for a file of steps.
pub fn path_for(steps: &Path) -> PathBuf {
    steps.with_extension("index")
}

/// The entries up to the first that is damaged. There are none if the index cannot be read.
pub(super) fn read(steps: &Path) -> Vec<Entry> {
    let bytes = std::fs::read(path_for(steps)).unwrap_or_default();
    let entry = |mut bytes: &[u8]| {
        let checksum = crc32fast::hash(&bytes[..16]);
        let entry = Entry { step: bytes.get_u64_le(), offset: bytes.get_u64_le() };
        (bytes.get_u32_le() == checksum).then_some(entry)
    };
    bytes.chunks_exact(ENTRY_BYTES).map_while(entry).collect()
}

impl IndexWriter {
    pub fn create(steps: &Path) -> io::Result<Self> {
        create_private(&path_for(steps)).map(Self)
    }

    pub fn append(&mut self, entry: Entry) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(ENTRY_BYTES);
        bytes.put_u64_le(entry.step);
        bytes.put_u64_le(entry.offset);
        bytes.put_u32_le(crc32fast::hash(&bytes));
        self.0.write_all(&bytes)
    }
}

impl Spacing {
    pub fn count(&mut self, head_bytes: u64) {
        self.records += 1;
        self.head_bytes += head_bytes;
    }

    /// Whether the next record is to have an entry. If so, the count begins anew.
    pub fn take_due(&mut self) -> bool {
        let is_due = self.records >= RECORDS_PER_ENTRY || self.head_bytes >= HEAD_BYTES_PER_ENTRY;
        if is_due {
            *self = Self::default();
        }
        is_due
    }
}
