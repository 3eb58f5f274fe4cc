//! Element types as C numbers them, and a `slabwire_record` as the library's types.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::{LazyLock, RwLock};

use slabwire::{ElementType, Error, Field, RecordType, Result};

use crate::arguments::{List, Out, Text, given};
use crate::constants::*;
use crate::status::call;

const PLAIN_TYPES: [(c_int, ElementType); ElementType::ALL.len()] = [
    (SLABWIRE_BOOL, ElementType::Bool),
    (SLABWIRE_INT8, ElementType::I8),
    (SLABWIRE_INT16, ElementType::I16),
    (SLABWIRE_INT32, ElementType::I32),
    (SLABWIRE_INT64, ElementType::I64),
    (SLABWIRE_UINT8, ElementType::U8),
    (SLABWIRE_UINT16, ElementType::U16),
    (SLABWIRE_UINT32, ElementType::U32),
    (SLABWIRE_UINT64, ElementType::U64),
    (SLABWIRE_FLOAT, ElementType::F32),
    (SLABWIRE_DOUBLE, ElementType::F64),
    (SLABWIRE_FLOAT_COMPLEX, ElementType::Complex32),
    (SLABWIRE_DOUBLE_COMPLEX, ElementType::Complex64),
];

/// Record types are numbered from here, which leaves room for more plain types.
const FIRST_RECORD: c_int = 1000;

/// Record types are never freed, so their number is limited. Equal ones share a number.
const MAX_RECORDS: usize = 1 << 16;

/// This stops the recursion if a record is described as containing itself.
const MAX_DEPTH: usize = 32;
const MAX_FIELDS: usize = 4096;

static RECORDS: LazyLock<RwLock<Records>> = LazyLock::new(RwLock::default);

#[derive(Default)]
struct Records {
    types: Vec<RecordType>,
    codes: HashMap<RecordType, c_int>,
}

#[repr(C)]
pub struct CRecord {
    pub size: usize,
    field_count: usize,
    fields: List<CField>,
}

#[repr(C)]
struct CField {
    name: Text,
    offset: usize,
    element: c_int,
    form: c_int,
    count: usize,
    record: Option<&'static CRecord>,
    length_offset: usize,
    length_type: c_int,
}

/// A record's fields, with those of the records inside it.
#[derive(Default)]
pub struct Members {
    pub plain: Vec<Field>,
    pub pointers: Vec<Pointer>,
}

/// A field that leads out of its record.
pub struct Pointer {
    pub name: String,
    pub offset: usize,
    pub target: Target,
    pub extent: Extent,
}

pub enum Target {
    Values(ElementType),
    Nodes(&'static CRecord),
}

#[derive(Clone, Copy)]
pub enum Extent {
    /// This many pointers lie in the record itself.
    Inline(usize),
    UpToNul,
    /// The length is an integer of `size` bytes at this offset.
    Counted {
        offset: usize,
        size: usize,
        is_signed: bool,
    },
}

impl CRecord {
    pub fn members(&self) -> Result<Members> {
        let mut members = Members::default();
        self.add_to(&mut members, "", 0, 0)?;
        Ok(members)
    }

    fn plain(&self, depth: usize) -> Result<ElementType> {
        let mut members = Members::default();
        self.add_to(&mut members, "", 0, depth)?;
        match members.pointers.first() {
            Some(Pointer { name, .. }) => Err(Error::Invalid(format!(
                "field {name:?} is a pointer, which only slabwire_send_linked follows; leave it out"
            ))),
            None => RecordType::new(self.size, members.plain).map(ElementType::Record),
        }
    }

    fn add_to(&self, members: &mut Members, prefix: &str, base: usize, depth: usize) -> Result<()> {
        for field in self.fields.get(self.field_count, "list of fields")? {
            let name = format!("{prefix}{}", field.name.get("field's name")?);
            let count = field.count.max(1);
            let invalid = |problem: &str| Error::Invalid(format!("field {name:.200?} {problem}"));
            if depth > MAX_DEPTH || members.plain.len() + members.pointers.len() > MAX_FIELDS {
                return Err(invalid(
                    "is nested too deeply, or one of more than 4096; a record can hold itself only as a SLABWIRE_LINK",
                ));
            }
            let place = |offset: usize, len: usize| {
                (offset.saturating_add(len) <= self.size)
                    .then_some(base.saturating_add(offset))
                    .ok_or_else(|| invalid("ends outside its record; check its offset and count"))
            };
            let element =
                || field.record.map_or_else(|| element_type(field.element), |record| record.plain(depth + 1));
            let nodes = || given(field.record, &format!("record that {name:?} points to")).map(Target::Nodes);
            let counted = || match field.length_type {
                code @ SLABWIRE_INT8..=SLABWIRE_UINT64 => {
                    let size = element_type(code)?.size();
                    Ok(Extent::Counted {
                        offset: place(field.length_offset, size)?,
                        size,
                        is_signed: code <= SLABWIRE_INT64,
                    })
                }
                _ => Err(invalid("has no integer for its length; set length_offset and length_type")),
            };
            let (target, extent) = match (field.form, field.record) {
                (SLABWIRE_VALUE, Some(inner)) => {
                    let first = place(field.offset, inner.size.max(1).saturating_mul(count))?;
                    for index in 0..count.min(MAX_FIELDS + 2) {
                        let prefix =
                            if field.count == 0 { format!("{name}.") } else { format!("{name}[{index}].") };
                        inner.add_to(members, &prefix, first + index * inner.size, depth + 1)?;
                    }
                    continue;
                }
                (SLABWIRE_VALUE, None) => {
                    let element = element()?;
                    let shape = Vec::from_iter(Some(field.count).filter(|count| *count > 0));
                    members.plain.push(Field {
                        offset: place(field.offset, element.size().saturating_mul(count))?,
                        name,
                        element,
                        shape,
                    });
                    continue;
                }
                (SLABWIRE_LINK, _) => (nodes()?, Extent::Inline(count)),
                (SLABWIRE_TEXT, _) => (Target::Values(ElementType::U8), Extent::UpToNul),
                (SLABWIRE_LIST, _) => (
                    Target::Values(
                        Some(element()?)
                            .filter(|element| element.size() > 0)
                            .ok_or_else(|| invalid("has empty elements; give them a size"))?,
                    ),
                    counted()?,
                ),
                (SLABWIRE_LINKS, _) => (nodes()?, counted()?),
                (form, _) => {
                    return Err(invalid(&format!("has the form {form}; use one such as SLABWIRE_LINK")));
                }
            };
            let pointers = if let Extent::Inline(count) = extent { count } else { 1 };
            members.pointers.push(Pointer {
                offset: place(field.offset, pointers.saturating_mul(size_of::<usize>()))?,
                name,
                target,
                extent,
            });
        }
        Ok(())
    }
}

pub fn element_type(code: c_int) -> Result<ElementType> {
    let known = match code {
        FIRST_RECORD.. => RECORDS
            .read()
            .ok()
            .and_then(|records| records.types.get((code - FIRST_RECORD) as usize).cloned())
            .map(ElementType::Record),
        _ => PLAIN_TYPES.into_iter().find_map(|(known, element)| (known == code).then_some(element)),
    };
    known.ok_or_else(|| {
        Error::Invalid(format!("there is no element type {code}; use one such as SLABWIRE_DOUBLE"))
    })
}

/// Returns C's number for a type. It is 0 for a new record type once there are `MAX_RECORDS`.
pub fn type_code(element: &ElementType) -> c_int {
    let ElementType::Record(record) = element else {
        return PLAIN_TYPES.iter().find(|(_, known)| known == element).map_or(0, |(code, _)| *code);
    };
    let Ok(mut records) = RECORDS.write() else { return 0 };
    let Records { types, codes } = &mut *records;
    if !codes.contains_key(record) && types.len() < MAX_RECORDS {
        codes.insert(record.clone(), FIRST_RECORD + types.len() as c_int);
        types.push(record.clone());
    }
    codes.get(record).copied().unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_record_type(code: Out<c_int>, record: Option<&CRecord>) -> c_int {
    call(|| {
        let code = given(code, "place for the type")?.write(0);
        *code = type_code(&given(record, "record")?.plain(0)?);
        (*code != 0).then_some(()).ok_or_else(|| {
            Error::Invalid(format!(
                "there are {MAX_RECORDS} record types, which is the limit; use some again"
            ))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_type_size(code: c_int, size: Out<usize>) -> c_int {
    call(|| {
        given(size, "place for the size")?.write(element_type(code)?.size());
        Ok(())
    })
}
