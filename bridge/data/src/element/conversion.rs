//! From one layout of an element to another.

use std::borrow::Cow;
use std::collections::HashMap;

use super::record::RecordType;
use crate::allocation::{self, Purpose};
use crate::{ElementType, Error, Result};

/// Copies elements field by field.
#[derive(Debug, Clone)]
pub struct Conversion {
    sizes: (usize, usize),
    /// Each with its offset on either side, and its length.
    runs: Vec<(usize, usize, usize)>,
}

impl Conversion {
    /// From what was `sent` to what is `wanted`. The error names the first field that differs.
    pub fn new(sent: &ElementType, wanted: &ElementType) -> Result<Self> {
        match (sent, wanted) {
            (ElementType::Record(sent), ElementType::Record(wanted)) => Self::of_records(sent, wanted),
            _ if sent == wanted => {
                Ok(Self { sizes: (sent.size(), sent.size()), runs: vec![(0, 0, sent.size())] })
            }
            _ => {
                Err(Error::Mismatch(format!("{sent} was sent, but {wanted} is wanted; make the types agree")))
            }
        }
    }

    #[doc(hidden)]
    pub fn of_records(sent: &RecordType, wanted: &RecordType) -> Result<Self> {
        let mismatch =
            |name: &str, how: &str| Error::Mismatch(format!("field {name:?} {how}; make the records agree"));
        let mut left: HashMap<_, _> = sent.fields().iter().map(|field| (&field.name, field)).collect();
        let mut runs = Vec::<(usize, usize, usize)>::new();
        for to in wanted.fields() {
            let from =
                left.remove(&to.name).ok_or_else(|| mismatch(&to.name, "is wanted, but was not sent"))?;
            if (&from.element, from.count()) != (&to.element, to.count()) {
                return Err(mismatch(
                    &to.name,
                    &format!("was sent as {}, but is wanted as {}", from.form(), to.form()),
                ));
            }
            match runs.last_mut() {
                Some((source, target, len))
                    if (*source + *len, *target + *len) == (from.offset, to.offset) =>
                {
                    *len += to.len()
                }
                _ => runs.push((from.offset, to.offset, to.len())),
            }
        }
        match left.into_keys().min() {
            Some(name) => Err(mismatch(name, "was sent, but is not wanted")),
            None => Ok(Self { sizes: (sent.size(), wanted.size()), runs }),
        }
    }

    /// For as many whole elements as both have. Bytes outside the fields stay as they are.
    #[inline]
    pub fn apply(&self, from: &[u8], to: &mut [u8]) {
        if self.is_plain() {
            let len = from.len().min(to.len());
            return to[..len].copy_from_slice(&from[..len]);
        }
        for (from, to) in from.chunks_exact(self.sizes.0.max(1)).zip(to.chunks_exact_mut(self.sizes.1.max(1)))
        {
            for &(source, target, len) in &self.runs {
                to[target..][..len].copy_from_slice(&from[source..][..len]);
            }
        }
    }

    /// With no copy if the layouts are the same.
    pub fn convert<'a>(&self, from: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if self.is_plain() {
            return Ok(from.into());
        }
        let len = (from.len() / self.sizes.0.max(1)).saturating_mul(self.sizes.1);
        let mut to = allocation::zeroed(len, Purpose::Records)?;
        self.apply(from, &mut to);
        Ok(to.into())
    }

    /// The stretches of an element that are copied, each with its offset on either side and its length.
    #[doc(hidden)]
    pub fn runs(&self) -> &[(usize, usize, usize)] {
        &self.runs
    }

    /// Whether it changes nothing.
    #[inline]
    #[doc(hidden)]
    pub fn is_plain(&self) -> bool {
        matches!(self.runs[..], [(0, 0, len)] if self.sizes == (len, len))
    }
}

/// For bindings. In a message, a record's fields are packed in the order of their names.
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

    /// For types as they travel. They may differ in the shapes of fields, and in nothing else.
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
