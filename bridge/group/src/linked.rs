//! Structures that are linked by pointers, in any language's heap.

mod cache;
mod contents;
mod kinds;
mod numbering;
pub mod packets;
mod rebuild;
pub mod rust;
mod walk;

use std::time::{Duration, Instant};

use crate::mailbox::Receive;
use crate::raw::Raw;
use crate::{Arrival, Status};
pub use contents::{Contents, Sent};
pub use kinds::Kind;
use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{ElementType, FOREVER, Result};
use slabwire_wire::post::Channel;

/// Where nodes live.
pub trait Heap {
    type Node: Copy;
    /// The root's is the first.
    fn kinds(&self) -> &[Kind];
    fn address(node: Self::Node) -> usize;
    /// No two nodes of a kind lie closer than this.
    fn size(&self, kind: usize) -> usize;
    /// Adds the node's plain fields, and each of its lists and links.
    fn read(&self, kind: usize, node: Self::Node, contents: &mut Contents<Self::Node>) -> Result<()>;
    fn create(&mut self, kind: usize) -> Result<Self::Node>;
    /// Asks for what `fill` touches of a target.
    fn warm(_target: Self::Node) {}
    fn fill(&mut self, kind: usize, node: Self::Node, sent: Sent<Self::Node>) -> Result<()>;
    /// Called for each new node if the receive fails, before any is released.
    fn unlink(&mut self, _kind: usize, _node: Self::Node) {}
    /// Called once for each new node, after its last use, unless it is returned as the root.
    fn release(&mut self, _kind: usize, _node: Self::Node) {}

    /// Calls `visit` once for each node that can be reached, with its kind and its plain fields, so that they can be freed.
    fn walk(
        &self,
        root: Self::Node,
        mut visit: impl FnMut(usize, Self::Node, &[u8]) -> Result<()>,
    ) -> Result<()>
    where
        Self: Sized,
    {
        walk::walk(self, root, &mut Vec::new(), Purpose::Freeing, |own, unwanted| {
            unwanted.clear();
            visit(own.kind, own.node, own.plain)
        })
    }
}

impl Raw {
    /// Packets leave while the walk goes on. Once one has to wait for the receiver, all the rest go in one more.
    pub fn send_linked<H: Heap>(
        &self,
        heap: &H,
        root: Option<H::Node>,
        to: usize,
        tag: u64,
        timeout: Duration,
    ) -> Result<()> {
        self.in_world(to)?;
        self.shared.check_process()?;
        let (start, packet_size, mut sends) = (Instant::now(), self.shared.lock().packet_size, Vec::new());
        packets::encode(heap, root, packet_size, |packet| {
            let mut send = self.post(Channel::Linked, ElementType::U8, packet.into(), to, tag)?;
            let has_left = send.test()?.is_some();
            sends.extend((!has_left).then_some(send));
            Ok(has_left)
        })?;
        sends.iter_mut().try_for_each(|send| send.wait(timeout.saturating_sub(start.elapsed())).map(drop))
    }

    pub fn recv_linked<H: Heap>(
        &self,
        heap: &mut H,
        mut from: Option<usize>,
        mut tag: Option<u64>,
        mut timeout: Duration,
    ) -> Result<(Option<H::Node>, Status)> {
        let mut refusal = None;
        let (root, count) = packets::decode(heap, || {
            loop {
                let filter = self.filter(Channel::Linked, from, tag)?;
                let Arrival { status, bytes, .. } = self
                    .expect(Receive { filter, element: None, at_most: usize::MAX, sink: None }, from)?
                    .receive(timeout)?;
                from = Some(status.rank);
                tag = Some(status.tag);
                timeout = FOREVER;
                // Of a packet that there was no memory for, only the last byte is left. The rest of its structure is
                // used up too, so that the next one is found whole.
                if bytes.len() < status.count {
                    refusal.get_or_insert(allocation::refused(status.count, Purpose::Structure));
                }
                match &refusal {
                    None => return Ok(bytes),
                    Some(_) if packets::has_more(&bytes) => {}
                    Some(error) => return Err(error.clone()),
                }
            }
        })?;
        Ok((root, Status { rank: from.unwrap_or_default(), tag: tag.unwrap_or_default(), count }))
    }
}
