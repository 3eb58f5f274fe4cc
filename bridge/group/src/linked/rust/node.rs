//! The `Node` trait, and what is known at run time about each type that has it.
#![allow(unsafe_code, reason = "`RustHeap` trusts this trait")]

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use slabwire_data::{ElementType, Packing, Result};

use super::cursor::{Address, Loading, Saving};
use crate::linked::Kind;

/// A struct with `#[derive(Node)]`, which lives in an `Rc<RefCell<_>>`.
///
/// Its fields are what a [`Record`](slabwire_data::Record) may have; a `String`, or a `Vec` of records; or links to nodes:
/// `Rc`, `Option<Rc>` or `Weak` of a `RefCell`, alone or in a `Vec` or an array.
///
/// ```
/// # #![forbid(unsafe_code)]
/// # use std::{cell::RefCell, rc::{Rc, Weak}};
/// #[derive(Default, slabwire::Node)]
/// struct Cell {
///     mass: f64,
///     parent: Weak<RefCell<Cell>>,
///     children: Vec<Rc<RefCell<Cell>>>,
/// }
/// ```
///
/// # Safety
///
/// Derive it: that is always sound, whatever the struct's `Default` and `Drop` do, and is allowed under
/// `#![forbid(unsafe_code)]`. While a structure is sent, its nodes are known by their addresses alone. So the hidden
/// method that saves a node must save only links that the node itself holds, and must not change or drop any node.
///
/// ```compile_fail,E0200
/// # use slabwire::raw::{Describing, Loading, Saving};
/// #[derive(Default)]
/// struct ByHand;
/// impl slabwire::Node for ByHand {
/// #   fn describe(_: &mut Describing) -> slabwire::Result<()> { Ok(()) }
/// #   fn save(&self, _: &mut Saving) {}
/// #   fn load(&mut self, _: &mut Loading) -> Result<(), &'static str> { Ok(()) }
///     // ...
/// }
/// ```
pub unsafe trait Node: Default + 'static {
    #[doc(hidden)]
    fn describe(describing: &mut Describing) -> Result<()>;
    #[doc(hidden)]
    fn save(&self, cursor: &mut Saving);
    /// The error names the field that cannot hold what was sent.
    #[doc(hidden)]
    fn load(&mut self, cursor: &mut Loading) -> Result<(), &'static str>;
}

/// Collects one kind's members, and the types that they lead to.
#[derive(Default)]
pub struct Describing {
    pub(super) plain: Packing,
    pub(super) lists: Vec<(String, ElementType)>,
    links: Vec<(String, usize)>,
    types: Vec<NodeType>,
}

/// The functions of one type of node, which let a heap handle nodes by their addresses.
#[derive(Clone, Copy)]
pub(super) struct NodeType {
    pub id: TypeId,
    pub describe: fn(&mut Describing) -> Result<()>,
    pub size: usize,
    pub name: &'static str,
    pub create: fn() -> Address,
    pub reset: fn(Address),
    pub retain: fn(Address),
    pub release: fn(Address),
    pub release_if_shared: fn(Address) -> bool,
    pub save: fn(Address, &mut Saving) -> Option<()>,
    pub load: fn(Address, &mut Loading) -> Result<(), &'static str>,
}

/// Returns the kinds of node that an `N` leads to, and their types.
pub(super) fn describe<N: Node>() -> Result<(Vec<Kind>, Vec<NodeType>)> {
    let mut kinds = Vec::new();
    let mut types = vec![NodeType::of::<N>()];
    while let Some(&next) = types.get(kinds.len()) {
        let mut describing = Describing { types, ..Describing::default() };
        (next.describe)(&mut describing)?;
        let Describing { plain, lists, links, types: found } = describing;
        kinds.push(Kind { plain: ElementType::Record(plain.finish()?), lists, links });
        types = found;
    }
    Ok((kinds, types))
}

impl Describing {
    /// Adds a link to nodes of type `N`.
    pub(super) fn link<N: Node>(&mut self, name: &str) -> Result<()> {
        let place = self.types.iter().position(|known| known.id == TypeId::of::<N>()).unwrap_or_else(|| {
            self.types.push(NodeType::of::<N>());
            self.types.len() - 1
        });
        self.links.push((name.to_owned(), place));
        Ok(())
    }
}

impl NodeType {
    #[inline(always)]
    pub fn of<N: Node>() -> Self {
        Self {
            id: TypeId::of::<N>(),
            describe: N::describe,
            // The size includes the two counts of an `Rc`.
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
