//! The types of elements: numbers, booleans, and records of those.
//!
//! A record is an element, and its fields are elements, so both are defined here. Fields match by name, which lets
//! two sides lay them out differently.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::{Conversion, Error, Result, check_name};

/// The most fields that a record may have, once nested records are flattened.
const MAX_FIELDS: usize = 4096;

/// The most bytes that a record may have.
const MAX_SIZE: usize = 16 << 20;

/// A number or a boolean, as the element of a variable. Only Slabwire implements it.
pub trait Element: NoUninit + CheckedBitPattern + sealed::Sealed {
    /// The element type that this Rust type stands for.
    const TYPE: ElementType;
}

mod sealed {
    pub trait Sealed {}
}

/// A complex number of two `f32`, laid out as in C and Fortran.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Complex32 {
    /// The real part.
    pub re: f32,
    /// The imaginary part.
    pub im: f32,
}

/// A complex number of two `f64`, laid out as in C and Fortran.
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Complex64 {
    /// The real part.
    pub re: f64,
    /// The imaginary part.
    pub im: f64,
}

macro_rules! element_types {
    ($($variant:ident $rust:ident $name:literal $convert:expr;)*) => {
        /// The type of the elements of a variable or a message.
        #[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", stringify!($rust), "`, which NumPy calls `", $name, "`.")] $variant,)*
            /// Named fields.
            Record(RecordType),
        }

        impl ElementType {
            /// Every element type but records.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The bytes in one element.
            pub fn size(&self) -> usize {
                match self { $(Self::$variant => size_of::<$rust>(),)* Self::Record(record) => record.size() }
            }

            /// NumPy's name for the type.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant => $name,)* Self::Record(_) => "record" }
            }

            /// Returns one element's bytes for `value`. NaN becomes 0 where the type has no NaN.
            #[doc(hidden)]
            pub fn encode(&self, value: f64) -> Vec<u8> {
                match self {
                    $(Self::$variant => {
                        let convert: fn(f64) -> $rust = $convert;
                        bytemuck::bytes_of(&convert(value)).to_vec()
                    })*
                    Self::Record(record) => record.encode(value),
                }
            }
        }

        $(impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
        })*
    };
}

element_types! {
    Bool bool "bool" |x| x.abs() > 0.0;
    I8 i8 "int8" |x| x as i8;
    I16 i16 "int16" |x| x as i16;
    I32 i32 "int32" |x| x as i32;
    I64 i64 "int64" |x| x as i64;
    U8 u8 "uint8" |x| x as u8;
    U16 u16 "uint16" |x| x as u16;
    U32 u32 "uint32" |x| x as u32;
    U64 u64 "uint64" |x| x as u64;
    F32 f32 "float32" |x| x as f32;
    F64 f64 "float64" |x| x;
    Complex32 Complex32 "complex64" |x| Complex32 { re: x as f32, im: if x.is_nan() { f32::NAN } else { 0.0 } };
    Complex64 Complex64 "complex128" |x| Complex64 { re: x, im: if x.is_nan() { f64::NAN } else { 0.0 } };
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record(record) => record.fmt(f),
            _ => f.write_str(self.name()),
        }
    }
}

/// The fields of a record, and where they lie.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "SerializedRecord", try_from = "SerializedRecord")]
pub struct RecordType(Arc<RecordLayout>);

/// One field of a record.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Field {
    /// The name by which it is matched.
    pub name: String,
    /// Its type, or that of its elements.
    pub element: ElementType,
    /// Its shape, which is empty unless it is an array. Only the number of elements has to match.
    pub shape: Vec<usize>,
    /// Its distance from the record's start, in bytes.
    pub offset: usize,
}

#[derive(Debug)]
struct RecordLayout {
    size: usize,
    fields: Vec<Field>,
    /// The result of [`RecordType::sorted`], once it has been needed.
    sorted: OnceLock<Box<SortedRecord>>,
}

/// A record's fields, end to end in the order of their names. Messages travel in this layout, which lets a collective
/// pass them on as they are.
#[derive(Debug)]
pub(crate) struct SortedRecord {
    pub record: RecordType,
    pub to_wire: Conversion,
    pub from_wire: Conversion,
}

/// A record type as it is serialized: its size, and each field's name, type, shape and offset.
///
/// A field's type is its place in [`ElementType::ALL`], so decoding cannot recurse.
type SerializedRecord = (usize, Vec<(String, u8, Vec<usize>, usize)>);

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
        let mut sorted = Vec::from_iter(&flat);
        sorted.sort_unstable_by_key(|field| &field.name);
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return invalid(format!("a record has two fields named {:?}; rename one", pair[0].name));
        }
        sorted.sort_unstable_by_key(|field| field.offset);
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0].offset + pair[0].len() > pair[1].offset) {
            let first = &pair[0].name;
            let second = &pair[1].name;
            return invalid(format!(
                "fields {first:?} and {second:?} overlap; check their offsets and types"
            ));
        }
        Ok(Self(Arc::new(RecordLayout { size, fields: flat, sorted: OnceLock::new() })))
    }

    /// The bytes in one record.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The fields, in the order in which they were given. None of them is a record.
    pub fn fields(&self) -> &[Field] {
        &self.0.fields
    }

    /// Returns the same fields, end to end. That is how variables are stored.
    #[doc(hidden)]
    pub fn packed(&self) -> Self {
        Self::end_to_end(self.fields().to_vec())
    }

    /// Returns the layout in which messages carry this record, with the conversions to it and back.
    #[inline]
    pub(crate) fn sorted(&self) -> &SortedRecord {
        self.0.sorted.get_or_init(|| {
            let mut fields = self.fields().to_vec();
            fields.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            let record = Self::end_to_end(fields);
            let to_wire = Conversion::of_records(self, &record).expect("the fields are the same");
            let from_wire = Conversion::of_records(&record, self).expect("the fields are the same");
            Box::new(SortedRecord { record, to_wire, from_wire })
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
            field.offset = size;
            size += field.len();
        }
        Self(Arc::new(RecordLayout { size, fields, sorted: OnceLock::new() }))
    }
}

impl Field {
    fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }

    fn len(&self) -> usize {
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

    /// Describes its type for an error.
    fn type_text(&self) -> String {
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
        let fields = Vec::from_iter(
            self.fields().iter().map(|field| format!("{}: {}", field.name, field.type_text())),
        );
        write!(f, "{{{}}}", fields.join(", "))
    }
}

impl From<RecordType> for SerializedRecord {
    fn from(record: RecordType) -> Self {
        let stored = |Field { name, element, shape, offset }| {
            let code = ElementType::ALL.iter().position(|known| *known == element);
            (name, code.unwrap_or_default() as u8, shape, offset)
        };
        (record.size(), record.fields().iter().cloned().map(stored).collect())
    }
}

impl TryFrom<SerializedRecord> for RecordType {
    type Error = Error;

    fn try_from((size, fields): SerializedRecord) -> Result<Self> {
        let fields = fields.into_iter().map(|(name, code, shape, offset)| {
            Some(Field { name, element: ElementType::ALL.get(usize::from(code))?.clone(), shape, offset })
        });
        let unknown = || Error::Invalid("a field has an unknown type".into());
        Self::new(size, fields.collect::<Option<Vec<_>>>().ok_or_else(unknown)?)
    }
}

// Matching fields is done here, so that `conversion.rs` needs to know nothing of records.
impl Conversion {
    /// Makes the conversion from what was `sent` to what is `wanted`. The error names the first field that differs.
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

    fn of_records(sent: &RecordType, wanted: &RecordType) -> Result<Self> {
        let mismatch =
            |name: &str, how: &str| Error::Mismatch(format!("field {name:?} {how}; make the records agree"));
        let mut unmatched: HashMap<_, _> = sent.fields().iter().map(|field| (&field.name, field)).collect();
        let mut runs = Vec::<(usize, usize, usize)>::new();
        for to in wanted.fields() {
            let from = unmatched
                .remove(&to.name)
                .ok_or_else(|| mismatch(&to.name, "is wanted, but was not sent"))?;
            if (&from.element, from.count()) != (&to.element, to.count()) {
                return Err(mismatch(
                    &to.name,
                    &format!("was sent as {}, but is wanted as {}", from.type_text(), to.type_text()),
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
        match unmatched.into_keys().min() {
            Some(name) => Err(mismatch(name, "was sent, but is not wanted")),
            None => Ok(Self { sizes: (sent.size(), wanted.size()), runs }),
        }
    }
}
