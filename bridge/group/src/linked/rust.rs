//! Rust's linked structures: structs in `Rc<RefCell<_>>`.

mod cursor;
pub mod heap;
mod member;
mod node;

pub use cursor::{Loading, Saving};
pub use member::Member;
pub use node::{Describing, Node};
