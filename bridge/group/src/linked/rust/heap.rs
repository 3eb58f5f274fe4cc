//! Rust's linked structures: structs in `Rc<RefCell<_>>`.
//!
//! Nodes are handled by their bare addresses. A clone of an `Rc` would cost the sender a cache miss for each link, and
//! the receiver a table of twice the size.
#![allow(unsafe_code, reason = "a measured kernel: see the `linked` benchmark")]

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::rc::Rc;

use super::{Describing, Link, Node, describe};
use crate::linked::cache::prefetch;
use crate::linked::{Contents, Heap, Kind, Sent};
use slabwire_data::Plain;
use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Error, Result};

const AS_DESCRIBED: &str = "a derived node saves the links that it describes";

/// The structures whose root is an `N`.
pub struct RustHeap<N> {
    kinds: Vec<Kind>,
    types: Vec<Type>,
    /// For each kind, the types that its links lead to.
    targets: Vec<Vec<TypeId>>,
    root: PhantomData<N>,
}

/// The value of a living `Rc`, whose type is that of the kind that goes with it.
///
/// The sender's stay alive because its root is borrowed, and its thread only reads nodes until the walk is over. The
/// only code of the user's that runs meanwhile is that of the unsafe traits `Node`, `Member` and `Plain`, which promise so.
///
/// The receiver runs any `Default` and `Drop`, and those may keep, change or drop whatever links they find. So each of
/// its addresses owns a strong count, from `create` to `release`.
#[derive(Clone, Copy)]
pub struct Address(NonNull<()>);

/// Where a node's members put their values.
pub struct Saving<'a> {
    contents: &'a mut Contents<Address>,
    /// Those of the links that are still to come.
    targets: &'a [TypeId],
    /// The error for memory that a member was refused.
    refusal: Option<Box<Error>>,
}

/// Where a node's members take their values from.
pub struct Loading<'a> {
    sent: Sent<'a, Address>,
    targets: &'a [TypeId],
    link: usize,
    /// The error for memory that a member was refused.
    refusal: Option<Box<Error>>,
}

#[derive(Clone, Copy)]
pub(super) struct Type {
    pub id: TypeId,
    pub describe: fn(&mut Describing) -> Result<()>,
    size: usize,
    name: &'static str,
    create: fn() -> Address,
    reset: fn(Address),
    retain: fn(Address),
    release: fn(Address),
    release_if_shared: fn(Address) -> bool,
    save: fn(Address, &mut Saving) -> Option<()>,
    load: fn(Address, &mut Loading) -> Result<(), &'static str>,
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
        let (mut held, mut contents) = (vec![(kind, node)], Contents::new(Purpose::Freeing));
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
    fn with_type<T>(&self, kind: usize, call: impl FnOnce(&Type) -> T) -> T {
        if kind == 0 { call(&Type::of::<N>()) } else { call(&self.types[kind]) }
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

    /// Else its cycles would leak.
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

impl Type {
    #[inline(always)]
    pub fn of<N: Node>() -> Self {
        Self {
            id: TypeId::of::<N>(),
            describe: N::describe,
            // With the two counts of an `Rc`.
            size: size_of::<(usize, usize, RefCell<N>)>(),
            name: type_name::<N>(),
            create: || Address::of(Rc::into_raw(Rc::<RefCell<N>>::default())).expect("an Rc is not null"),
            reset: |node| drop(node.as_rc::<N>().take()),
            retain: |node| std::mem::forget(Rc::clone(&node.as_rc::<N>())),
            release: |node| drop(ManuallyDrop::into_inner(node.as_rc::<N>())),
            release_if_shared: |node| {
                let node = node.as_rc::<N>();
                (Rc::strong_count(&node) > 1).then(|| ManuallyDrop::into_inner(node)).is_some()
            },
            save: |node, cursor| node.as_rc::<N>().try_borrow().ok().map(|node| node.save(cursor)),
            load: |node, cursor| node.as_rc::<N>().borrow_mut().load(cursor),
        }
    }
}

impl Address {
    #[inline(always)]
    fn of<N>(value: *const RefCell<N>) -> Option<Self> {
        NonNull::new(value.cast_mut().cast()).map(Self)
    }

    #[inline(always)]
    fn as_rc<N>(self) -> ManuallyDrop<Rc<RefCell<N>>> {
        // SAFETY: it is alive, as the type says. Callers have `N` from its kind: the walk and the rebuilding keep the
        // two together, and a cursor checks its links' types. Only a count that the address owns is ever dropped.
        ManuallyDrop::new(unsafe { Rc::from_raw(self.0.cast().as_ptr()) })
    }
}

impl Saving<'_> {
    #[inline(always)]
    pub(super) fn plain(&mut self) -> &mut Vec<u8> {
        &mut self.contents.plain
    }

    pub(super) fn add_list<T: Plain>(&mut self, values: &[T]) {
        if let Err(refusal) =
            self.contents.pack_list(values.len() * T::SIZE, |list| T::pack_each(values, list))
        {
            self.refusal = Some(refusal.into());
        }
    }

    #[inline(always)]
    pub(super) fn add_link<L: Link>(&mut self, links: &[L]) {
        assert!(self.targets.split_off_first() == Some(&TypeId::of::<L::Target>()), "{AS_DESCRIBED}");
        if self.refusal.is_none()
            && let Err(refusal) = self.contents.add_link(links.iter().map(|link| Address::of(link.target())))
        {
            self.refusal = Some(refusal.into());
        }
    }
}

impl Loading<'_> {
    #[inline(always)]
    pub(super) fn take_plain(&mut self, len: usize) -> Option<&[u8]> {
        self.sent.plain.split_off(..len)
    }

    pub(super) fn take_list(&mut self) -> Option<Vec<u8>> {
        self.sent.lists.split_off_first_mut().map(std::mem::take)
    }

    /// The value, unless its memory was refused. Then the load fails with that error.
    #[inline(always)]
    pub(super) fn granted<T>(&mut self, value: Result<T>) -> Option<T> {
        value.map_err(|refusal| self.refusal = Some(refusal.into())).ok()
    }

    /// The number of the next link's targets.
    #[inline(always)]
    pub(super) fn next_link_len(&self) -> Option<usize> {
        self.sent.spans.get(self.link).map(ExactSizeIterator::len)
    }

    /// The targets of the next link, if it was described as leading to `N`.
    #[inline(always)]
    pub(super) fn take_link<N: Node>(
        &mut self,
    ) -> Option<impl ExactSizeIterator<Item = Option<Rc<RefCell<N>>>>> {
        self.targets.get(self.link).filter(|target| **target == TypeId::of::<N>())?;
        self.link += 1;
        Some(
            self.sent
                .link(self.link - 1)
                .iter()
                .map(|target| target.map(|target| Rc::clone(&target.as_rc()))),
        )
    }
}
