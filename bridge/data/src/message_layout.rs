//! How elements travel in a message between ranks: a record's fields are packed in the order of their names.

use std::borrow::Cow;

use crate::{Conversion, ElementType, Error, Result};

/// These are for groups and bindings.
#[doc(hidden)]
impl ElementType {
    /// The type that travels.
    pub fn on_wire(&self) -> Self {
        match self {
            Self::Record(record) => Self::Record(record.sorted().0.clone()),
            plain => plain.clone(),
        }
    }

    /// Elements of this type, as they travel.
    pub fn to_wire<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Record(record) => record.sorted().1[0].convert(bytes),
            _ => Ok(bytes.into()),
        }
    }

    /// Checks that two types, both as they travel, agree. They may differ in the shapes of fields, and in nothing else.
    #[doc(hidden)]
    pub fn check_same(&self, wanted: &Self) -> Result<()> {
        if self == wanted || Conversion::new(self, wanted)?.is_plain() {
            return Ok(());
        }
        Err(Error::Mismatch(
            "the fields are not packed; check that both sides run a released Slabwire".into(),
        ))
    }

    /// The reverse of `to_wire`.
    pub fn off_wire(&self, wire: Vec<u8>) -> Result<Vec<u8>> {
        match self {
            Self::Record(record) if !record.sorted().1[1].is_plain() => {
                record.sorted().1[1].convert(&wire).map(Cow::into_owned)
            }
            _ => Ok(wire),
        }
    }

    /// Fills `wire` from one record.
    #[inline]
    #[doc(hidden)]
    pub fn put_on_wire(&self, bytes: &[u8], wire: &mut [u8]) {
        if let Self::Record(record) = self {
            record.sorted().1[0].apply(bytes, wire);
        }
    }

    /// Fills the start of `bytes` with elements of this type.
    #[inline]
    pub fn take_from_wire(&self, wire: &[u8], bytes: &mut [u8]) {
        match self {
            Self::Record(record) => record.sorted().1[1].apply(wire, bytes),
            _ => bytes.iter_mut().zip(wire).for_each(|(to, from)| *to = *from),
        }
    }
}
