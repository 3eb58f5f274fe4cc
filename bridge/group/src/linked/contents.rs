//! The values of nodes, between a heap and the wire. Members are in the order that their kind lists them.

use std::ops::Range;

use slabwire_data::Result;
use slabwire_data::allocation::{self, Purpose};

/// What the sender has read of some nodes, one node after the other.
pub struct Contents<N> {
    /// What the memory is for, as an error would name it.
    pub(super) purpose: Purpose,
    /// The nodes' plain fields. Room for a node is reserved here before a heap reads it.
    pub plain: Vec<u8>,
    pub(super) lists: Vec<Vec<u8>>,
    pub(super) targets: Vec<Option<N>>,
    /// The range of `targets` that belongs to each link.
    pub(super) spans: Vec<Range<usize>>,
}

/// What has arrived for one node.
pub struct Sent<'a, N> {
    pub plain: &'a [u8],
    pub lists: &'a mut [Vec<u8>],
    pub(super) targets: &'a [Option<N>],
    pub(super) spans: &'a [Range<usize>],
}

impl<N> Contents<N> {
    pub(super) fn new(purpose: Purpose) -> Self {
        Self { purpose, plain: Vec::new(), lists: Vec::new(), targets: Vec::new(), spans: Vec::new() }
    }

    /// Adds a copy of a list's bytes. A walk that frees the nodes has no use for those.
    pub fn add_list(&mut self, bytes: &[u8]) -> Result<()> {
        self.pack_list(bytes.len(), |list| list.extend_from_slice(bytes))
    }

    /// Adds a list of `len` bytes, which `pack` appends to the vector that it is given.
    pub(super) fn pack_list(&mut self, len: usize, pack: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let mut list = Vec::new();
        if self.purpose != Purpose::Freeing {
            allocation::reserve(&mut list, len, self.purpose)?;
            pack(&mut list);
        }
        self.lists.push(list);
        Ok(())
    }

    #[inline(always)]
    pub fn add_link(&mut self, targets: impl ExactSizeIterator<Item = Option<N>>) -> Result<()> {
        let start = self.targets.len();
        allocation::reserve(&mut self.targets, targets.len(), self.purpose)?;
        self.targets.extend(targets);
        self.spans.push(start..self.targets.len());
        Ok(())
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.plain.clear();
        self.lists.clear();
        self.targets.clear();
        self.spans.clear();
    }
}

impl<'a, N> Sent<'a, N> {
    #[inline(always)]
    pub fn link(&self, place: usize) -> &'a [Option<N>] {
        &self.targets[self.spans[place].clone()]
    }
}
