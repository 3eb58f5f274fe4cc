//! The types in which C's pointers arrive. Only C makes their values, so each holds what the header asks of it.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;
use std::time::Duration;

use slabwire::{ElementType, Error, FOREVER, Result};

/// Where a result goes. What it holds before is not read.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// NULL, or a string that ends in NUL.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(pub *const c_char);

/// NULL, or as many elements as another argument says.
#[repr(transparent)]
pub struct List<T>(pub *const T);

/// NULL, or as many elements as other arguments say, of any alignment.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Buffer(*mut u8);

/// A buffer that the caller leaves alone until its call or request has ended.
pub struct Lent(NonNull<[u8]>);

impl Text {
    pub fn get(&self, what: &str) -> Result<&str> {
        let text = self.bytes(what)?;
        text.to_str().map_err(|_| Error::Invalid(format!("the {what} {text:?} is not UTF-8; convert it")))
    }

    pub fn optional(&self, what: &str) -> Result<Option<&str>> {
        (!self.0.is_null()).then(|| self.get(what)).transpose()
    }

    pub fn path(&self) -> Result<&Path> {
        Ok(Path::new(OsStr::from_bytes(self.bytes("coupling file")?.to_bytes())))
    }

    fn bytes(&self, what: &str) -> Result<&CStr> {
        // SAFETY: it is not NULL, and the header asks for a string.
        given((!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }), what)
    }
}

impl<T> List<T> {
    /// Returns the elements. An empty list may be NULL.
    pub fn get(&self, len: usize, what: &str) -> Result<&[T]> {
        if len == 0 {
            return Ok(&[]);
        }
        if !self.0.is_aligned() || len > isize::MAX as usize / size_of::<T>() {
            return Err(Error::Invalid(format!(
                "the {what} cannot be {len} elements at {:p}; check both",
                self.0
            )));
        }
        // SAFETY: it is aligned and not NULL, and the header asks for `len` elements.
        given((!self.0.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.0, len) }), what)
    }

    pub fn optional(&self, len: usize, what: &str) -> Result<Option<&[T]>> {
        (!self.0.is_null()).then(|| self.get(len, what)).transpose()
    }
}

impl Buffer {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn lend(self, count: usize, element: &ElementType) -> Result<Lent> {
        let len = count.checked_mul(element.size()).filter(|len| isize::try_from(*len).is_ok());
        let len = len.ok_or_else(|| {
            Error::Invalid(format!("no buffer holds {count} of {element}; check the count"))
        })?;
        let first = if len == 0 { NonNull::dangling() } else { given(NonNull::new(self.0), "buffer")? };
        Ok(Lent(NonNull::slice_from_raw_parts(first, len)))
    }
}

// SAFETY: it is plain memory, which nothing else uses while it is lent.
unsafe impl Send for Lent {}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the header asks for that many elements, for as long as they are lent.
        unsafe { self.0.as_ref() }
    }
}

impl AsMut<[u8]> for Lent {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: the header asks for that many elements, and only buffers that it does not call const get here.
        unsafe { self.0.as_mut() }
    }
}

/// Refuses a NULL argument. `what` names it in the error.
pub fn given<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| Error::Invalid(format!("the {what} is NULL; give one")))
}

/// Refuses a NULL handle, which is what closing leaves behind.
pub fn open<T>(handle: Option<T>, what: &str) -> Result<T> {
    handle.ok_or_else(|| {
        Error::Usage(format!("the {what} is NULL, so it is closed or was never opened; open it"))
    })
}

/// Stores a new handle, or NULL if it cannot be made.
pub fn create<T>(out: Out<Option<Box<T>>>, make: impl FnOnce() -> Result<T>) -> Result<()> {
    let out = given(out, "place for the result")?.write(None);
    *out = Some(Box::new(make()?));
    Ok(())
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// A negative or infinite timeout never runs out.
pub fn timeout(seconds: f64) -> Result<Duration> {
    if seconds.is_nan() {
        return Err(Error::Invalid("the timeout is NaN; give seconds, or SLABWIRE_FOREVER".into()));
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(FOREVER))
}
