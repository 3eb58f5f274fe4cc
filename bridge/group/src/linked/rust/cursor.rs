//! The address of a node, and the cursors through which its fields are saved and loaded.
#![allow(unsafe_code, reason = "a measured kernel: see the `linked` benchmark")]

use std::any::TypeId;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::rc::Rc;

use slabwire_data::{Error, Plain, Result};

use crate::linked::{Contents, Sent};

pub(super) const AS_DESCRIBED: &str = "a derived node saves the links that it describes";

/// The value of a living `Rc`, whose type is that of the kind that goes with it.
///
/// The sender's stay alive because its root is borrowed, and its thread only reads nodes until the walk is over. The
/// only code of the user's that runs meanwhile is that of the unsafe traits `Node`, `Member` and `Plain`, which promise so.
///
/// The receiver runs any `Default` and `Drop`, and those may keep, change or drop whatever links they find. So each of
/// its addresses owns a strong count, from `create` to `release`.
#[derive(Clone, Copy)]
pub struct Address(pub(super) NonNull<()>);

/// Where a node's members put their values.
pub struct Saving<'a> {
    pub(super) contents: &'a mut Contents<Address>,
    /// The target types of the links that are still to be saved.
    pub(super) targets: &'a [TypeId],
    /// The error for memory that a member was refused.
    pub(super) refusal: Option<Box<Error>>,
}

/// Where a node's members take their values from.
pub struct Loading<'a> {
    pub(super) sent: Sent<'a, Address>,
    pub(super) targets: &'a [TypeId],
    pub(super) link: usize,
    /// The error for memory that a member was refused.
    pub(super) refusal: Option<Box<Error>>,
}

/// A pointer to a node.
pub(super) trait Link: Sized {
    type Target: 'static;
    /// Returns null unless the target is alive.
    fn target(&self) -> *const RefCell<Self::Target>;
    fn to(target: Option<Rc<RefCell<Self::Target>>>) -> Option<Self>;
}

impl Address {
    #[inline(always)]
    pub(super) fn of<N>(value: *const RefCell<N>) -> Option<Self> {
        NonNull::new(value.cast_mut().cast()).map(Self)
    }

    #[inline(always)]
    pub(super) fn as_rc<N>(self) -> ManuallyDrop<Rc<RefCell<N>>> {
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

    /// Returns the value. If its memory was refused, the error is kept, and the load fails with it.
    #[inline(always)]
    pub(super) fn granted<T>(&mut self, value: Result<T>) -> Option<T> {
        value.map_err(|refusal| self.refusal = Some(refusal.into())).ok()
    }

    /// Returns the number of the next link's targets.
    #[inline(always)]
    pub(super) fn next_link_len(&self) -> Option<usize> {
        self.sent.spans.get(self.link).map(ExactSizeIterator::len)
    }

    /// Returns the targets of the next link, if it was described as leading to `N`.
    #[inline(always)]
    pub(super) fn take_link<N: 'static>(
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
