//! Record types: elements with named fields. Fields match by name, so two sides may lay them out differently.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::{Conversion, ElementType, Error, Result, check_name};

const MAX_FIELDS: usize = 4096;
const MAX_SIZE: usize = 16 << 20;

/// The fields of a record, and where they lie.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct RecordType(Arc<Inner>);

/// One field of a record.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Field {
    /// What it is matched by.
    pub name: String,
    /// Its type, or that of its elements.
    pub element: ElementType,
    /// Empty unless it is an array. Only the number of elements has to match.
    pub shape: Vec<usize>,
    /// In bytes, from the record's start.
    pub offset: usize,
}

#[derive(Debug)]
struct Inner {
    size: usize,
    fields: Vec<Field>,
    sorted: OnceLock<Box<(RecordType, [Conversion; 2])>>,
}

/// A field's type is its place in [`ElementType::ALL`], so decoding cannot recurse.
type Stored = (usize, Vec<(String, u8, Vec<usize>, usize)>);

impl RecordType {
    /// A record of `size` bytes. A field that is itself a record becomes its fields, with names such as
    /// `corner.x` and `corners[2].x`. Bytes outside the fields are never sent or changed.
    pub fn new(size: usize, fields: impl IntoIterator<Item = Field>) -> Result<Self> {
        let invalid = |problem: String| Err(Error::Invalid(problem));
        if size > MAX_SIZE {
            return invalid(format!("a record of {size} bytes is over the limit of 16 MiB; use arrays"));
        }
        let mut flat = Vec::new();
        for field in fields {
            let Field { name, offset, .. } = &field;
            if field.count() == 0 || offset.saturating_add(field.len()) > size {
                return invalid(format!(
                    "field {name:?} has {} bytes at offset {offset}, in a record of {size}; check all three",
                    field.len()
                ));
            }
            flat.extend(field.flattened().take(MAX_FIELDS + 1));
            if flat.len() > MAX_FIELDS {
                return invalid(format!(
                    "with {name:?}, a record has more than {MAX_FIELDS} fields; use arrays"
                ));
            }
        }
        flat.iter().try_for_each(|field| check_name("a field", &field.name))?;
        let mut order = Vec::from_iter(&flat);
        order.sort_unstable_by_key(|field| &field.name);
        if let Some(pair) = order.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return invalid(format!("a record has two fields named {:?}; rename one", pair[0].name));
        }
        order.sort_unstable_by_key(|field| field.offset);
        if let Some(pair) = order.windows(2).find(|pair| pair[0].offset + pair[0].len() > pair[1].offset) {
            let (first, second) = (&pair[0].name, &pair[1].name);
            return invalid(format!(
                "fields {first:?} and {second:?} overlap; check their offsets and types"
            ));
        }
        Ok(Self(Arc::new(Inner { size, fields: flat, sorted: OnceLock::new() })))
    }

    /// The bytes in one record.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// In the order in which they were given. None of them is a record.
    pub fn fields(&self) -> &[Field] {
        &self.0.fields
    }

    /// The same fields, end to end. Variables are stored so.
    #[doc(hidden)]
    pub fn packed(&self) -> Self {
        Self::end_to_end(self.fields().to_vec())
    }

    /// The same fields, end to end in the order of their names, with the conversions to that and back. Messages
    /// travel so, which lets a collective pass them on as they are.
    #[inline]
    #[doc(hidden)]
    pub fn sorted(&self) -> &(Self, [Conversion; 2]) {
        self.0.sorted.get_or_init(|| {
            let mut fields = self.fields().to_vec();
            fields.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            let sorted = Self::end_to_end(fields);
            let conversions = [Conversion::of_records(self, &sorted), Conversion::of_records(&sorted, self)];
            Box::new((sorted, conversions.map(|conversion| conversion.expect("the fields are the same"))))
        })
    }

    #[doc(hidden)]
    pub fn encode(&self, value: f64) -> Vec<u8> {
        let mut bytes = vec![0; self.size()];
        for field in self.fields() {
            let one = field.element.encode(value);
            for element in bytes[field.offset..][..field.len()].chunks_exact_mut(one.len()) {
                element.copy_from_slice(&one);
            }
        }
        bytes
    }

    fn end_to_end(mut fields: Vec<Field>) -> Self {
        let mut size = 0;
        for field in &mut fields {
            (field.offset, size) = (size, size + field.len());
        }
        Self(Arc::new(Inner { size, fields, sorted: OnceLock::new() }))
    }
}

impl Field {
    pub(crate) fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }

    pub(crate) fn len(&self) -> usize {
        self.count().saturating_mul(self.element.size())
    }

    fn flattened(&self) -> Box<dyn Iterator<Item = Self> + '_> {
        let ElementType::Record(inner) = &self.element else { return Box::new([self.clone()].into_iter()) };
        let count = if inner.fields().is_empty() { 0 } else { self.count() };
        Box::new((0..count).flat_map(move |place| {
            let index = if self.shape.is_empty() { String::new() } else { format!("[{place}]") };
            inner.fields().iter().map(move |field| Self {
                name: format!("{}{index}.{}", self.name, field.name),
                offset: self.offset + place * inner.size() + field.offset,
                ..field.clone()
            })
        }))
    }

    pub(crate) fn form(&self) -> String {
        if self.count() == 1 {
            self.element.to_string()
        } else {
            format!("{} of {}", self.count(), self.element)
        }
    }
}

impl PartialEq for RecordType {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.size(), self.fields()) == (other.size(), other.fields())
    }
}

impl Eq for RecordType {}

impl std::hash::Hash for RecordType {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        (self.size(), self.fields()).hash(hasher);
    }
}

impl fmt::Display for RecordType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields =
            Vec::from_iter(self.fields().iter().map(|field| format!("{}: {}", field.name, field.form())));
        write!(f, "{{{}}}", fields.join(", "))
    }
}

impl From<RecordType> for Stored {
    fn from(record: RecordType) -> Self {
        let stored = |Field { name, element, shape, offset }| {
            let code = ElementType::ALL.iter().position(|known| *known == element);
            (name, code.unwrap_or_default() as u8, shape, offset)
        };
        (record.size(), record.fields().iter().cloned().map(stored).collect())
    }
}

impl TryFrom<Stored> for RecordType {
    type Error = Error;

    fn try_from((size, fields): Stored) -> Result<Self> {
        let fields = fields.into_iter().map(|(name, code, shape, offset)| {
            Some(Field { name, element: ElementType::ALL.get(usize::from(code))?.clone(), shape, offset })
        });
        let unknown = || Error::Invalid("a field has an unknown type".into());
        Self::new(size, fields.collect::<Option<Vec<_>>>().ok_or_else(unknown)?)
    }
}
