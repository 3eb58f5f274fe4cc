//! A linked structure on the wire: the kinds of node, whether there is a root, and then the nodes, in the order in
//! which they are first mentioned. So the receiver allocates and fills them in one order.
//!
//! A node is its plain fields, each list after its length in bytes, and each link after its number of targets. Members
//! go in the order of their names. Numbers are LEB128. A packet holds whole nodes, and a last byte says what follows.

use super::kinds::{self, Form};
use super::rebuild::rebuild;
use super::walk::{Visit, walk};
use super::{Heap, Kind};
use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Error, Result};
use slabwire_wire::frozen::Frozen;

/// A target: none; a node that has not been mentioned; or an earlier one, plus the number of new nodes since.
pub(super) const NONE: usize = 0;
pub(super) const NEW: usize = 1;
pub const EARLIER: usize = 2;

/// The most bytes that a number takes. None reaches 2^49, since each counts something that is in memory.
pub(super) const MAX_NUMBER: usize = 7;

const MORE: u8 = 0;
const LAST: u8 = 1;
const GIVEN_UP: u8 = 2;

/// The packets of one structure, as they arrive.
pub(super) struct Packets<F> {
    next: F,
    bytes: Vec<u8>,
    has_more: bool,
}

/// `emit` says whether to go on making packets of that size.
pub fn encode<H: Heap>(
    heap: &H,
    root: Option<H::Node>,
    mut packet_size: usize,
    mut emit: impl FnMut(Vec<u8>) -> Result<bool>,
) -> Result<()> {
    let (kinds, mut bytes, mut has_begun) = (heap.kinds(), Vec::new(), false);
    let head = Vec::<kinds::KindV1>::encode(&kinds::on_wire(kinds))?;
    put_number(&mut bytes, head.len());
    bytes.extend(head.into_iter().chain([root.is_some().into()]));
    let put_node = |node: Visit<H::Node>, bytes: &mut Vec<u8>| {
        if bytes.len() >= packet_size {
            let next = allocation::with_capacity(2 * packet_size, Purpose::Structure)?;
            let has_left = emit(ended(std::mem::replace(bytes, next), MORE)?)?;
            has_begun = true;
            packet_size = if has_left { packet_size } else { usize::MAX };
        }
        put_values(&kinds[node.kind], &node, bytes)
    };
    let walked = root.map_or(Ok(()), |root| walk(heap, root, &mut bytes, Purpose::Structure, put_node));
    let outcome = walked.and_then(|()| emit(ended(bytes, LAST)?));
    if outcome.is_err() && has_begun {
        // If this fails too, the receiver is gone, and the first error says more.
        let _ = emit(vec![GIVEN_UP]);
    }
    outcome.map(drop)
}

fn ended(mut packet: Vec<u8>, last: u8) -> Result<Vec<u8>> {
    allocation::reserve(&mut packet, 1, Purpose::Structure)?;
    packet.push(last);
    Ok(packet)
}

/// Whether another packet of the same structure follows this one.
pub(super) fn has_more(packet: &[u8]) -> bool {
    packet.last() == Some(&MORE)
}

/// Returns the root, and the number of nodes. A structure that does not fit is used up all the same.
pub fn decode<H: Heap>(
    heap: &mut H,
    next: impl FnMut() -> Result<Vec<u8>>,
) -> Result<(Option<H::Node>, usize)> {
    let mut packets = Packets { next, bytes: Vec::new(), has_more: true };
    let outcome = rebuild(heap, &mut packets);
    while packets.advance().is_ok() {}
    outcome
}

#[inline(always)]
fn put_values<N>(
    kind: &Kind,
    Visit { form, plain, lists, .. }: &Visit<N>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    allocation::reserve(bytes, form.size, Purpose::Structure)?;
    if form.is_as_sent {
        bytes.extend_from_slice(plain);
    } else {
        let at = bytes.len();
        bytes.resize(at + form.size, 0);
        kind.plain.put_on_wire(plain, &mut bytes[at..]);
    }
    for &list in &form.lists {
        let wire = kind.lists[list].1.to_wire(&lists[list])?;
        allocation::reserve(bytes, MAX_NUMBER + wire.len(), Purpose::Structure)?;
        put_number(bytes, wire.len());
        bytes.extend_from_slice(&wire);
    }
    Ok(())
}

/// Splits off a node's plain fields and lists.
#[inline(always)]
pub(super) fn values<'a>(form: &Form, bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let all = *bytes;
    bytes.split_off(..form.size).ok_or_else(malformed)?;
    form.lists.iter().try_for_each(|_| counted(bytes).map(drop))?;
    Ok(&all[..all.len() - bytes.len()])
}

pub(super) fn take_lists(kind: &Kind, form: &Form, mut bytes: &[u8], lists: &mut Vec<Vec<u8>>) -> Result<()> {
    lists.resize_with(form.lists.len(), Vec::new);
    for &list in &form.lists {
        let (element, wire) = (&kind.lists[list].1, counted(&mut bytes)?);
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
pub(super) fn number(bytes: &mut &[u8]) -> Option<usize> {
    let (mut number, mut shift) = (0, 0);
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
pub(super) fn counted<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    number(bytes).and_then(|len| bytes.split_off(..len)).ok_or_else(malformed)
}

impl<F: FnMut() -> Result<Vec<u8>>> Packets<F> {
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
