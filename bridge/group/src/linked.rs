//! Structures that are linked by pointers, in any language's heap.
//!
//! Each language implements [`Heap`]. The sender walks its heap and encodes the nodes as packets, and the receiver
//! rebuilds them in its own.

mod contents;
mod format;
mod heap;
mod kinds;
mod numbering;
pub mod packets;
mod prefetch;
mod rebuild;
pub mod rust;
mod transfer;
mod walk;

pub use contents::{Contents, Sent};
pub use heap::Heap;
pub use kinds::Kind;
pub use walk::for_each_node;
