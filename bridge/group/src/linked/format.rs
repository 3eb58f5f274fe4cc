//! A linked structure on the wire: the kinds of node, whether there is a root, and then the nodes, in the order in
//! which they are first mentioned. So the receiver allocates and fills them in one order.
//!
//! A node is its plain fields, each list after its length in bytes, and each link after its number of targets. Members
//! go in the order of their names. Numbers are LEB128. A packet holds whole nodes, and a last byte says what follows.

use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Error, Result};

use super::kinds::{Kind, WireLayout};

/// A link's target is encoded as `NONE`, as `NEW` for a node that has not been mentioned, or as `EARLIER` plus the
/// number of nodes that are newer than it.
pub(super) const NONE: usize = 0;
pub(super) const NEW: usize = 1;
pub const EARLIER: usize = 2;

/// The most bytes that a number takes. None reaches 2^49, since each counts something that is in memory.
pub(super) const MAX_NUMBER: usize = 7;

/// The last byte of a packet says that more follow, that it is the last, or that the sender has failed.
pub(super) const MORE: u8 = 0;
pub(super) const LAST: u8 = 1;
pub(super) const GIVEN_UP: u8 = 2;

/// The packets of one structure, as they arrive.
pub(super) struct Packets<F> {
    next: F,
    bytes: Vec<u8>,
    has_more: bool,
}

/// Appends the byte that says what follows the packet.
pub(super) fn end_packet(mut packet: Vec<u8>, last: u8) -> Result<Vec<u8>> {
    allocation::reserve(&mut packet, 1, Purpose::Structure)?;
    packet.push(last);
    Ok(packet)
}

/// Whether another packet of the same structure follows this one.
pub(super) fn has_more(packet: &[u8]) -> bool {
    packet.last() == Some(&MORE)
}

/// Splits off a node's plain fields and lists.
#[inline(always)]
pub(super) fn take_values<'a>(layout: &WireLayout, bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let all = *bytes;
    bytes.split_off(..layout.size).ok_or_else(malformed)?;
    layout.lists.iter().try_for_each(|_| take_counted(bytes).map(drop))?;
    Ok(&all[..all.len() - bytes.len()])
}

pub(super) fn take_lists(
    kind: &Kind,
    layout: &WireLayout,
    mut bytes: &[u8],
    lists: &mut Vec<Vec<u8>>,
) -> Result<()> {
    lists.resize_with(layout.lists.len(), Vec::new);
    for &list in &layout.lists {
        let element = &kind.lists[list].1;
        let wire = take_counted(&mut bytes)?;
        wire.len().checked_rem(element.on_wire().size()).filter(|rest| *rest == 0).ok_or_else(malformed)?;
        lists[list] = element.off_wire(allocation::copy(wire, Purpose::Structure)?)?;
    }
    Ok(())
}

#[inline]
pub(super) fn put_number(bytes: &mut Vec<u8>, mut number: usize) {
    while number > 127 {
        bytes.push(number as u8 | 128);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline(always)]
pub(super) fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 127).checked_shl(shift)?;
        if byte < 128 {
            return Some(number);
        }
        shift += 7;
    }
}

#[inline(always)]
pub(super) fn take_counted<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    take_number(bytes).and_then(|len| bytes.split_off(..len)).ok_or_else(malformed)
}

impl<F: FnMut() -> Result<Vec<u8>>> Packets<F> {
    pub fn new(next: F) -> Self {
        Self { next, bytes: Vec::new(), has_more: true }
    }

    /// Receives the next packet, and returns it without its last byte.
    pub fn advance(&mut self) -> Result<&[u8]> {
        if !std::mem::take(&mut self.has_more) {
            return Err(malformed());
        }
        self.bytes = (self.next)()?;
        match self.bytes.pop() {
            Some(GIVEN_UP) => {
                return Err(Error::Mismatch(
                    "the sender gave up in the middle of a linked structure; see its error".into(),
                ));
            }
            last => self.has_more = last == Some(MORE),
        }
        Ok(&self.bytes)
    }
}

#[cold]
pub(super) fn malformed() -> Error {
    Error::Mismatch("a linked structure is malformed; check that both sides run a released Slabwire".into())
}
