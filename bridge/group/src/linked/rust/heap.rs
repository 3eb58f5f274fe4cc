//! The [`Heap`] of Rust's linked structures.
//!
//! Nodes are handled by their bare addresses. A clone of an `Rc` would cost the sender a cache miss for each link, and
//! the receiver a table of twice the size.

use std::any::TypeId;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Error, Result};

use super::cursor::{AS_DESCRIBED, Address, Loading, Saving};
use super::node::{Node, NodeType, describe};
use crate::linked::prefetch::prefetch;
use crate::linked::{Contents, Heap, Kind, Sent};

/// The heap of structures whose root is an `N`.
pub struct RustHeap<N> {
    kinds: Vec<Kind>,
    types: Vec<NodeType>,
    /// For each kind, the types that its links lead to.
    targets: Vec<Vec<TypeId>>,
    root: PhantomData<N>,
}

impl<N: Node> RustHeap<N> {
    pub fn new() -> Result<Self> {
        let (kinds, types) = describe::<N>()?;
        let targets =
            kinds.iter().map(|kind| kind.links.iter().map(|link| types[link.1].id).collect()).collect();
        Ok(Self { kinds, types, targets, root: PhantomData })
    }

    pub fn lend<T>(&self, root: &Rc<RefCell<N>>, send: impl FnOnce(&Self, Option<Address>) -> T) -> T {
        send(self, Address::of(Rc::as_ptr(root)))
    }

    /// `receive` returns a root that it has created in this heap, and has not released.
    pub fn adopt<T>(
        mut self,
        receive: impl FnOnce(&mut Self) -> Result<(Option<Address>, T)>,
    ) -> Result<(Option<Rc<RefCell<N>>>, T)> {
        let (root, rest) = receive(&mut self)?;
        Ok((root.map(|root| ManuallyDrop::into_inner(root.as_rc())), rest))
    }

    /// Drops a node that no strong link leads to. Its targets are held meanwhile, or the drop would recurse.
    #[cold]
    fn dismantle(&self, kind: usize, node: Address) {
        let mut held = vec![(kind, node)];
        let mut contents = Contents::new(Purpose::Freeing);
        while let Some((kind, node)) = held.pop() {
            if (self.types[kind].release_if_shared)(node) {
                continue;
            }
            contents.clear();
            // No `Drop` runs between reading the targets and retaining them.
            // The node has no other owner to borrow it. Without memory to list its targets, they drop as Rust's own do.
            let _ = self.read(kind, node, &mut contents);
            if allocation::reserve(&mut held, contents.targets.len(), Purpose::Freeing).is_err() {
                contents.clear();
            }
            for (span, &(_, kind)) in contents.spans.iter().zip(&self.kinds[kind].links) {
                for &target in
                    contents.targets[span.clone()].iter().flatten().filter(|target| target.0 != node.0)
                {
                    (self.types[kind].retain)(target);
                    held.push((kind, target));
                }
            }
            (self.types[kind].release)(node);
        }
    }

    /// The root's kind is the usual one, and so its functions are inlined.
    #[inline(always)]
    fn with_type<T>(&self, kind: usize, call: impl FnOnce(&NodeType) -> T) -> T {
        if kind == 0 { call(&NodeType::of::<N>()) } else { call(&self.types[kind]) }
    }
}

impl<N: Node> Heap for RustHeap<N> {
    type Node = Address;

    fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    #[inline(always)]
    fn address(node: Address) -> usize {
        node.0.addr().get()
    }

    fn size(&self, kind: usize) -> usize {
        self.types[kind].size
    }

    #[inline(always)]
    fn read(&self, kind: usize, node: Address, contents: &mut Contents<Address>) -> Result<()> {
        let mut saving = Saving { contents, targets: &self.targets[kind], refusal: None };
        self.with_type(
            kind,
            #[inline(always)]
            |own| (own.save)(node, &mut saving),
        )
        .ok_or_else(|| {
            let name = self.types[kind].name;
            Error::Usage(format!("a node of {name} is borrowed mutably; end the borrow before you send it"))
        })?;
        assert!(saving.targets.is_empty(), "{AS_DESCRIBED}");
        saving.refusal.map_or(Ok(()), |refusal| Err(*refusal))
    }

    #[inline(always)]
    fn create(&mut self, kind: usize) -> Result<Address> {
        // An `Rc` cannot be allocated in a way that may fail, so the memory is looked for first.
        allocation::admit(self.types[kind].size, Purpose::Structure)?;
        Ok(self.with_type(
            kind,
            #[inline(always)]
            |own| (own.create)(),
        ))
    }

    /// An `Rc`'s counts lie before its value.
    #[inline(always)]
    fn warm(target: Address) {
        prefetch(Self::address(target).wrapping_sub(size_of::<[usize; 2]>()));
    }

    #[inline(always)]
    fn fill(&mut self, kind: usize, node: Address, sent: Sent<Address>) -> Result<()> {
        let mut loading = Loading { sent, targets: &self.targets[kind], link: 0, refusal: None };
        self.with_type(kind, #[inline(always)] |own| (own.load)(node, &mut loading)).map_err(|field| {
            if let Some(refusal) = loading.refusal.take() {
                return *refusal;
            }
            let name = self.types[kind].name;
            Error::Mismatch(format!("field {field:?} of {name} cannot hold what was sent: another number of pointers, a null one, or text that is not UTF-8; make the nodes agree"))
        })
    }

    /// Resets the node's links, since cycles of them would leak.
    fn unlink(&mut self, kind: usize, node: Address) {
        (self.types[kind].reset)(node);
    }

    #[inline(always)]
    fn release(&mut self, kind: usize, node: Address) {
        if !self.with_type(
            kind,
            #[inline(always)]
            |own| (own.release_if_shared)(node),
        ) {
            self.dismantle(kind, node);
        }
    }
}
