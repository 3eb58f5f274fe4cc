//! What a language must provide so that its linked structures can be sent and received.

use slabwire_data::Result;

use super::{Contents, Kind, Sent};

/// The memory in which one language keeps its nodes.
pub trait Heap {
    type Node: Copy;
    /// Returns the kinds of node. The root's kind is the first.
    fn kinds(&self) -> &[Kind];
    fn address(node: Self::Node) -> usize;
    /// Returns the size of a node. No two nodes of this kind may lie closer together than that.
    fn size(&self, kind: usize) -> usize;
    /// Adds the node's plain fields, and each of its lists and links.
    fn read(&self, kind: usize, node: Self::Node, contents: &mut Contents<Self::Node>) -> Result<()>;
    fn create(&mut self, kind: usize) -> Result<Self::Node>;
    /// Prefetches the part of a link's target that `fill` will touch.
    fn warm(_target: Self::Node) {}
    fn fill(&mut self, kind: usize, node: Self::Node, sent: Sent<Self::Node>) -> Result<()>;
    /// Called for each new node if the receive fails, before any is released.
    fn unlink(&mut self, _kind: usize, _node: Self::Node) {}
    /// Called once for each new node, after its last use, unless it is returned as the root.
    fn release(&mut self, _kind: usize, _node: Self::Node) {}
}
