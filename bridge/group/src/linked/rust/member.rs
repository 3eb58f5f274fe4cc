//! The fields that a node may have: plain values, lists and links.
#![allow(unsafe_code, reason = "`RustHeap` trusts this trait")]

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use slabwire_data::allocation::{self, Purpose};
use slabwire_data::{Plain, Result};

use super::cursor::{Link, Loading, Saving};
use super::node::{Describing, Node};

/// A field of a node.
///
/// `How` is inferred. It keeps the implementations apart, since the compiler cannot rule out that `Plain`, which is in
/// another crate, will one day cover pointers.
///
/// # Safety
///
/// As for [`Node`]: `save` adds only links that the field itself holds, and does not change or drop any node.
///
/// ```compile_fail,E0200
/// # use slabwire::raw::{Describing, Loading, Member, Saving};
/// struct ByHand;
/// impl Member<()> for ByHand {
///     fn describe(_: &str, _: &mut Describing) -> slabwire::Result<()> { Ok(()) }
///     fn save(&self, _: &mut Saving) {}
///     fn load(&mut self, _: &mut Loading) -> Option<()> { Some(()) }
/// }
/// ```
pub unsafe trait Member<How> {
    fn describe(name: &str, describing: &mut Describing) -> Result<()>;
    fn save(&self, cursor: &mut Saving);
    fn load(&mut self, cursor: &mut Loading) -> Option<()>;
}

/// The field lies in the node's record.
pub enum AsPlain {}

/// The field is an array of any length.
pub enum AsList {}

/// The field points to nodes.
pub enum AsLink {}

#[inline(always)]
fn load_into<L: Link>(links: &mut [L], cursor: &mut Loading) -> Option<()> {
    let sent = cursor.take_link().filter(|sent| sent.len() == links.len())?;
    links.iter_mut().zip(sent).try_for_each(|(link, target)| L::to(target).map(|target| *link = target))
}

// SAFETY: it saves no link, and `Plain` promises the rest.
unsafe impl<T: Plain> Member<AsPlain> for T {
    fn describe(name: &str, describing: &mut Describing) -> Result<()> {
        describing.plain.add::<T>(name)
    }

    #[inline]
    fn save(&self, cursor: &mut Saving) {
        self.pack(cursor.plain());
    }

    #[inline]
    fn load(&mut self, cursor: &mut Loading) -> Option<()> {
        cursor.take_plain(T::SIZE).map(|bytes| *self = T::unpack(bytes))
    }
}

// SAFETY: it saves no link, and `Plain` promises the rest.
unsafe impl<T: Plain> Member<AsList> for Vec<T> {
    fn describe(name: &str, describing: &mut Describing) -> Result<()> {
        describing.lists.push((name.to_owned(), T::element_type()?));
        Ok(())
    }

    #[inline]
    fn save(&self, cursor: &mut Saving) {
        cursor.add_list(self);
    }

    #[inline]
    fn load(&mut self, cursor: &mut Loading) -> Option<()> {
        let bytes = cursor.take_list().filter(|bytes| bytes.len().is_multiple_of(T::SIZE))?;
        *self = cursor.granted(T::unpack_all(&bytes, Purpose::Structure))?;
        Some(())
    }
}

// SAFETY: it saves a copy of its bytes.
unsafe impl Member<AsList> for String {
    fn describe(name: &str, describing: &mut Describing) -> Result<()> {
        <Vec<u8> as Member<AsList>>::describe(name, describing)
    }

    #[inline]
    fn save(&self, cursor: &mut Saving) {
        cursor.add_list(self.as_bytes());
    }

    #[inline]
    fn load(&mut self, cursor: &mut Loading) -> Option<()> {
        String::from_utf8(cursor.take_list()?).ok().map(|text| *self = text)
    }
}

macro_rules! links {
    ($($link:ty, $target:expr, $to:expr;)*) => {$(
        impl<N: Node> Link for $link {
            type Target = N;
            #[inline]
            fn target(&self) -> *const RefCell<N> {
                $target(self)
            }
            #[inline]
            fn to(target: Option<Rc<RefCell<N>>>) -> Option<Self> {
                $to(target)
            }
        }

        // SAFETY: it only reads the links that the field holds.
        unsafe impl<N: Node> Member<AsLink> for $link {
            fn describe(name: &str, describing: &mut Describing) -> Result<()> {
                describing.link::<N>(name)
            }
            #[inline]
            fn save(&self, cursor: &mut Saving) {
                cursor.add_link(std::slice::from_ref(self));
            }
            #[inline]
            fn load(&mut self, cursor: &mut Loading) -> Option<()> {
                load_into(std::slice::from_mut(self), cursor)
            }
        }

        // SAFETY: it only reads the links that the field holds.
        unsafe impl<N: Node, const COUNT: usize> Member<AsLink> for [$link; COUNT] {
            fn describe(name: &str, describing: &mut Describing) -> Result<()> {
                describing.link::<N>(name)
            }
            #[inline]
            fn save(&self, cursor: &mut Saving) {
                cursor.add_link(self);
            }
            #[inline]
            fn load(&mut self, cursor: &mut Loading) -> Option<()> {
                load_into(self, cursor)
            }
        }

        // SAFETY: it only reads the links that the field holds.
        unsafe impl<N: Node> Member<AsLink> for Vec<$link> {
            fn describe(name: &str, describing: &mut Describing) -> Result<()> {
                describing.link::<N>(name)
            }
            #[inline]
            fn save(&self, cursor: &mut Saving) {
                cursor.add_link(self);
            }
            #[inline]
            fn load(&mut self, cursor: &mut Loading) -> Option<()> {
                let count = cursor.next_link_len()?;
                let mut links = cursor.granted(allocation::with_capacity(count, Purpose::Structure))?;
                for target in cursor.take_link()? {
                    links.push(Link::to(target)?);
                }
                *self = links;
                Some(())
            }
        }
    )*};
}

links! {
    Rc<RefCell<N>>, Rc::as_ptr, std::convert::identity;
    Option<Rc<RefCell<N>>>, |link: &Self| link.as_ref().map_or(std::ptr::null(), Rc::as_ptr), Some;
    Weak<RefCell<N>>, |link: &Self| link.upgrade().as_ref().map_or(std::ptr::null(), Rc::as_ptr),
        |target: Option<_>| Some(target.as_ref().map_or_else(Weak::new, Rc::downgrade));
}
