//! Turns a linked structure into packets, and packets into a linked structure. `format` describes their bytes.

use slabwire_data::Result;
use slabwire_data::allocation::{self, Purpose};
use slabwire_wire::frozen::Frozen;

pub use super::format::EARLIER;
use super::format::{GIVEN_UP, LAST, MAX_NUMBER, MORE, Packets, end_packet, put_number};
use super::rebuild::rebuild;
use super::walk::{Visit, walk};
use super::{Heap, Kind, kinds};

/// Gives each packet to `emit`, which returns whether it has left at once. After one that has not, all the remaining
/// nodes go in a single packet.
pub fn encode<H: Heap>(
    heap: &H,
    root: Option<H::Node>,
    mut packet_size: usize,
    mut emit: impl FnMut(Vec<u8>) -> Result<bool>,
) -> Result<()> {
    let kinds = heap.kinds();
    let mut bytes = Vec::new();
    let mut has_begun = false;
    let head = Vec::<kinds::KindV1>::encode(&kinds::on_wire(kinds))?;
    put_number(&mut bytes, head.len());
    bytes.extend(head.into_iter().chain([root.is_some().into()]));
    let put_node = |node: Visit<H::Node>, bytes: &mut Vec<u8>| {
        if bytes.len() >= packet_size {
            let next = allocation::with_capacity(2 * packet_size, Purpose::Structure)?;
            let has_left = emit(end_packet(std::mem::replace(bytes, next), MORE)?)?;
            has_begun = true;
            packet_size = if has_left { packet_size } else { usize::MAX };
        }
        put_values(&kinds[node.kind], &node, bytes)
    };
    let walked = root.map_or(Ok(()), |root| walk(heap, root, &mut bytes, Purpose::Structure, put_node));
    let outcome = walked.and_then(|()| emit(end_packet(bytes, LAST)?));
    if outcome.is_err() && has_begun {
        // If this fails too, the receiver is gone, and the first error says more.
        let _ = emit(vec![GIVEN_UP]);
    }
    outcome.map(drop)
}

/// Returns the root, and the number of nodes. All the structure's packets are consumed, even after an error.
pub fn decode<H: Heap>(
    heap: &mut H,
    next: impl FnMut() -> Result<Vec<u8>>,
) -> Result<(Option<H::Node>, usize)> {
    let mut packets = Packets::new(next);
    let outcome = rebuild(heap, &mut packets);
    while packets.advance().is_ok() {}
    outcome
}

#[inline(always)]
fn put_values<N>(
    kind: &Kind,
    Visit { layout, plain, lists, .. }: &Visit<N>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    allocation::reserve(bytes, layout.size, Purpose::Structure)?;
    if layout.is_as_sent {
        bytes.extend_from_slice(plain);
    } else {
        let at = bytes.len();
        bytes.resize(at + layout.size, 0);
        kind.plain.put_on_wire(plain, &mut bytes[at..]);
    }
    for &list in &layout.lists {
        let wire = kind.lists[list].1.to_wire(&lists[list])?;
        allocation::reserve(bytes, MAX_NUMBER + wire.len(), Purpose::Structure)?;
        put_number(bytes, wire.len());
        bytes.extend_from_slice(&wire);
    }
    Ok(())
}
