//! C's linked structures: structs from `malloc`, as their `slabwire_record`s describe them.

use std::ffi::{CStr, c_int};
use std::ptr::NonNull;

use slabwire::allocation::{self, Purpose};
use slabwire::raw::{Contents, Heap, Kind, Sent, for_each_node};
use slabwire::{ElementType, Error, RecordType, Result};

use crate::arguments::{Out, given, open, timeout};
use crate::group::{Envelope, GroupHandle, non_negative, wildcard};
use crate::record::{CRecord, Extent, Pointer, Target};
use crate::status::call;

type Address = NonNull<u8>;

struct CHeap {
    kinds: Vec<Kind>,
    /// Each kind has a size, its lists and its links.
    layouts: Vec<(usize, Vec<Pointer>, Vec<Pointer>)>,
    /// What a receive has allocated. It is freed unless the receive succeeds.
    allocated: Vec<Address>,
}

impl CHeap {
    fn of(root: Option<&'static CRecord>) -> Result<Self> {
        let mut records = vec![given(root, "record")?];
        let mut kinds = Vec::new();
        let mut layouts = Vec::new();
        while let Some(&record) = records.get(kinds.len()) {
            let members = record.members()?;
            let mut kind = Kind {
                plain: ElementType::Record(RecordType::new(record.size, members.plain)?),
                lists: Vec::new(),
                links: Vec::new(),
            };
            for Pointer { name, target, .. } in &members.pointers {
                match target {
                    Target::Values(element) => kind.lists.push((name.clone(), element.clone())),
                    Target::Nodes(target) => {
                        let known = records.iter().position(|known| std::ptr::eq(*known, *target));
                        kind.links.push((name.clone(), known.unwrap_or(records.len())));
                        records.extend(known.is_none().then_some(target));
                    }
                }
            }
            let (lists, links) =
                members.pointers.into_iter().partition(|pointer| matches!(pointer.target, Target::Values(_)));
            kinds.push(kind);
            layouts.push((record.size, lists, links));
        }
        Ok(Self { kinds, layouts, allocated: Vec::new() })
    }
}

/// Allocates zeroed memory that the caller can give to `free`, and notes it in `allocated`.
fn allocate<'a>(len: usize, allocated: &mut Vec<Address>) -> Result<&'a mut [u8]> {
    allocation::reserve(allocated, 1, Purpose::Structure)?;
    allocation::admit(len, Purpose::Structure)?;
    // SAFETY: any size may be asked for.
    let address = NonNull::new(unsafe { libc::calloc(len.max(1), 1) }.cast());
    let address = address.ok_or_else(|| allocation::refused(len, Purpose::Structure))?;
    allocated.push(address);
    // SAFETY: it is new, and has that many zeroes.
    Ok(unsafe { std::slice::from_raw_parts_mut(address.as_ptr(), len) })
}

fn address_in(bytes: &[u8]) -> Option<Address> {
    NonNull::new(std::ptr::with_exposed_provenance_mut(usize::from_le_bytes(*bytes.first_chunk()?)))
}

fn bytes_of(address: Option<Address>) -> [u8; 8] {
    address.map_or(0, |address| address.as_ptr().expose_provenance()).to_le_bytes()
}

impl Pointer {
    fn element_size(&self) -> usize {
        if let Target::Values(element) = &self.target { element.size() } else { size_of::<usize>() }
    }

    /// Returns the bytes of the values or the pointers that this field leads to in `node`.
    fn read<'a>(&self, node: &'a [u8]) -> Result<&'a [u8]> {
        let first = address_in(&node[self.offset..]);
        let count = match self.extent {
            Extent::Inline(count) => return Ok(&node[self.offset..][..count * self.element_size()]),
            Extent::UpToNul => {
                // SAFETY: the header asks for a string.
                let text = first.map(|text| unsafe { CStr::from_ptr(text.as_ptr().cast()) });
                return Ok(text.map_or(&[], CStr::to_bytes));
            }
            Extent::Counted { offset, size, is_signed } => {
                let mut bytes = [if is_signed && node[offset + size - 1] > 127 { 255 } else { 0 }; 8];
                bytes[..size].copy_from_slice(&node[offset..][..size]);
                i64::from_le_bytes(bytes)
            }
        };
        match (first, count.checked_mul(self.element_size() as i64)) {
            (_, Some(0)) => Ok(&[]),
            (Some(first), Some(len @ 1..)) => {
                // SAFETY: the header asks for as many elements as the length says.
                Ok(unsafe { std::slice::from_raw_parts(first.as_ptr(), len as usize) })
            }
            _ => Err(Error::Invalid(format!(
                "field {:?} is {first:?}, with the length {count}; make them agree",
                self.name
            ))),
        }
    }

    /// Stores `bytes` as this field of `node`. Two lists may share one length field, so `lengths` holds the offset and
    /// value of each length that the node has been given so far.
    fn write(
        &self,
        bytes: &[u8],
        node: &mut [u8],
        lengths: &mut Vec<(usize, usize)>,
        allocated: &mut Vec<Address>,
    ) -> Result<()> {
        let count = bytes.len() / self.element_size();
        let misfit = || {
            Error::Mismatch(format!(
                "field {:?} cannot hold the {count} elements that were sent; make the nodes agree",
                self.name
            ))
        };
        match self.extent {
            Extent::Inline(room) if room == count => {
                node[self.offset..][..bytes.len()].copy_from_slice(bytes);
                return Ok(());
            }
            Extent::Inline(_) => return Err(misfit()),
            Extent::UpToNul => {}
            Extent::Counted { offset, size, is_signed } => {
                let is_contradicted = lengths.iter().any(|earlier| earlier.0 == offset && earlier.1 != count);
                if is_contradicted || count as u128 >> (8 * size - usize::from(is_signed)) > 0 {
                    return Err(misfit());
                }
                lengths.push((offset, count));
                node[offset..][..size].copy_from_slice(&count.to_le_bytes()[..size]);
            }
        }
        let len = bytes.len() + usize::from(matches!(self.extent, Extent::UpToNul));
        if len > 0 {
            let array = allocate(len, allocated)?;
            array[..bytes.len()].copy_from_slice(bytes);
            node[self.offset..][..8].copy_from_slice(&bytes_of(allocated.last().copied()));
        }
        Ok(())
    }
}

impl Heap for CHeap {
    type Node = Address;

    fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    fn address(node: Address) -> usize {
        node.addr().get()
    }

    fn size(&self, kind: usize) -> usize {
        self.layouts[kind].0
    }

    fn read(&self, kind: usize, node: Address, contents: &mut Contents<Address>) -> Result<()> {
        let (size, lists, links) = &self.layouts[kind];
        // SAFETY: the header asks that every pointer be NULL or lead to what its record describes.
        let node = unsafe { std::slice::from_raw_parts(node.as_ptr(), *size) };
        contents.plain.extend_from_slice(node);
        for list in lists {
            contents.add_list(list.read(node)?)?;
        }
        for link in links {
            contents.add_link(link.read(node)?.chunks(size_of::<usize>()).map(address_in))?;
        }
        Ok(())
    }

    fn create(&mut self, kind: usize) -> Result<Address> {
        allocate(self.layouts[kind].0, &mut self.allocated)?;
        Ok(self.allocated[self.allocated.len() - 1])
    }

    fn fill(&mut self, kind: usize, node: Address, sent: Sent<Address>) -> Result<()> {
        let (size, lists, links) = &self.layouts[kind];
        let mut lengths = Vec::new();
        // SAFETY: `create` allocated it with this size, and nothing else refers to it yet.
        let node = unsafe { std::slice::from_raw_parts_mut(node.as_ptr(), *size) };
        node.copy_from_slice(sent.plain);
        for (list, values) in lists.iter().zip(&*sent.lists) {
            list.write(values, node, &mut lengths, &mut self.allocated)?;
        }
        for (place, link) in links.iter().enumerate() {
            let targets = sent.link(place);
            let mut addresses = allocation::with_capacity(targets.len(), Purpose::Structure)?;
            addresses.extend(targets.iter().copied().map(bytes_of));
            link.write(addresses.as_flattened(), node, &mut lengths, &mut self.allocated)?;
        }
        Ok(())
    }
}

impl Drop for CHeap {
    fn drop(&mut self) {
        // SAFETY: each is from `malloc`, is listed once, and is not the caller's.
        self.allocated.drain(..).for_each(|address| unsafe { libc::free(address.as_ptr().cast()) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_send_linked(
    group: GroupHandle,
    root: Option<Address>,
    record: Option<&'static CRecord>,
    to: c_int,
    tag: i64,
    seconds: f64,
) -> c_int {
    call(|| {
        open(group, "group")?.raw.send_linked(
            &CHeap::of(record)?,
            root,
            non_negative(to, "rank")?,
            non_negative(tag, "tag")?,
            timeout(seconds)?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_recv_linked(
    group: GroupHandle,
    root: Out<Option<Address>>,
    record: Option<&'static CRecord>,
    from: c_int,
    tag: i64,
    seconds: f64,
    status: Out<Envelope>,
) -> c_int {
    call(|| {
        let root = given(root, "place for the root")?.write(None);
        let mut heap = CHeap::of(record)?;
        let (first, received) = open(group, "group")?.raw.recv_linked(
            &mut heap,
            wildcard(from, "rank")?,
            wildcard(tag, "tag")?,
            timeout(seconds)?,
        )?;
        *root = first;
        heap.allocated.clear();
        Envelope::store(status, received);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_free_linked(root: Option<Address>, record: Option<&'static CRecord>) -> c_int {
    call(|| {
        let mut heap = CHeap::of(record)?;
        let Some(root) = root else { return Ok(()) };
        let mut found = Vec::new();
        for_each_node(&heap, root, |kind, node, plain| {
            let (_, lists, links) = &heap.layouts[kind];
            allocation::reserve(&mut found, lists.len() + links.len() + 1, Purpose::Freeing)?;
            let arrays =
                lists.iter().chain(links).filter(|pointer| !matches!(pointer.extent, Extent::Inline(_)));
            found.extend(arrays.filter_map(|pointer| address_in(&plain[pointer.offset..])).chain([node]));
            Ok(())
        })?;
        found.sort_unstable();
        found.dedup();
        heap.allocated = found;
        Ok(())
    })
}
