//! How elements travel in a message between ranks: a record's fields are packed in the order of their names.

use std::borrow::Cow;

use crate::{Conversion, ElementType, Error, Result};

/// These methods are for groups and bindings.
#[doc(hidden)]
impl ElementType {
    /// Returns the type that travels in place of this one.
    pub fn on_wire(&self) -> Self {
        match self {
            Self::Record(record) => Self::Record(record.sorted().record.clone()),
            plain => plain.clone(),
        }
    }

    /// Converts elements of this type to the layout in which they travel.
    pub fn to_wire<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Record(record) => record.sorted().to_wire.convert(bytes),
            _ => Ok(bytes.into()),
        }
    }

    /// Checks that two types, both as they travel, agree. They may differ in the shapes of fields, and in nothing else.
    pub fn check_same(&self, wanted: &Self) -> Result<()> {
        if self == wanted || Conversion::new(self, wanted)?.is_plain() {
            return Ok(());
        }
        Err(Error::Mismatch(
            "the fields are not packed; check that both sides run a released Slabwire".into(),
        ))
    }

    /// Converts elements that have travelled back to this type.
    pub fn off_wire(&self, wire: Vec<u8>) -> Result<Vec<u8>> {
        match self {
            Self::Record(record) if !record.sorted().from_wire.is_plain() => {
                record.sorted().from_wire.convert(&wire).map(Cow::into_owned)
            }
            _ => Ok(wire),
        }
    }

    /// Fills `wire` from one record.
    #[inline]
    pub fn put_on_wire(&self, bytes: &[u8], wire: &mut [u8]) {
        if let Self::Record(record) = self {
            record.sorted().to_wire.apply(bytes, wire);
        }
    }

    /// Fills the start of `bytes` with elements of this type.
    #[inline]
    pub fn take_from_wire(&self, wire: &[u8], bytes: &mut [u8]) {
        match self {
            Self::Record(record) => record.sorted().from_wire.apply(wire, bytes),
            _ => bytes.iter_mut().zip(wire).for_each(|(to, from)| *to = *from),
        }
    }
}
