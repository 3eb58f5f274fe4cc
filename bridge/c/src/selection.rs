//! The calls that make and combine selections.

use std::ffi::c_int;

use slabwire::{Axis, Error, Result, Selection};

use crate::arguments::{List, Out, create, given};
use crate::constants::*;
use crate::status::call;

#[repr(C)]
struct CAxis {
    kind: c_int,
    values: [i64; 4],
}

impl CAxis {
    fn get(&self) -> Result<Axis> {
        let [first, second, step, _] = self.values;
        match (self.kind, self.values.map(usize::try_from)) {
            (SLABWIRE_INDEX, _) => Ok(Axis::Index(first)),
            (SLABWIRE_SLICE, _) => Ok(Axis::Slice { start: Some(first), stop: Some(second), step }),
            (SLABWIRE_SLAB, [Ok(start), Ok(stride), Ok(count), Ok(block)]) => {
                Ok(Axis::Slab { start, stride, count, block })
            }
            (SLABWIRE_SLAB, _) => {
                Err(Error::Invalid(format!("the slab {:?} has a negative number; check it", self.values)))
            }
            (SLABWIRE_SHARE, _) => Ok(Axis::Share),
            (SLABWIRE_ELLIPSIS, _) => Ok(Axis::Ellipsis),
            (kind, _) => Err(Error::Invalid(format!(
                "there is no axis of kind {kind}; use a macro such as SLABWIRE_ALL"
            ))),
        }
    }
}

/// NULL is the whole variable.
pub fn or_all(selection: Option<&Selection>) -> Selection {
    selection.cloned().unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_select(
    selection: Out<Option<Box<Selection>>>,
    axes: List<CAxis>,
    count: usize,
) -> c_int {
    call(|| {
        create(selection, || {
            if count > 33 {
                return Err(Error::Invalid(format!("the selection has {count} axes, but the limit is 32")));
            }
            let axes = axes.get(count, "list of axes")?.iter().map(CAxis::get);
            let selection = Selection::new(axes.collect::<Result<Vec<_>>>()?);
            selection.check().map_err(|error| Error::Invalid(format!("the selection {error}")))?;
            Ok(selection)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_selection_free(selection: Option<&mut Option<Box<Selection>>>) {
    selection.and_then(Option::take);
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_combine(
    selection: Option<&mut Option<Box<Selection>>>,
    operation: c_int,
    other: *const Selection,
) -> c_int {
    call(|| {
        // SAFETY: it is NULL or a selection. It is copied first, since it may be the one that is replaced.
        let other = given(unsafe { other.as_ref() }, "other selection")?.clone();
        let operation = match operation {
            SLABWIRE_UNION => Selection::union,
            SLABWIRE_INTERSECTION => Selection::intersection,
            SLABWIRE_DIFFERENCE => Selection::difference,
            SLABWIRE_SYMMETRIC_DIFFERENCE => Selection::symmetric_difference,
            _ => {
                return Err(Error::Invalid(format!(
                    "there is no operation {operation}; use one such as SLABWIRE_UNION"
                )));
            }
        };
        match given(selection, "selection")? {
            Some(selection) => **selection = operation(selection, &other)?,
            empty if other.is_composite() => *empty = Some(other.into()),
            empty => *empty = Some(other.union(&other)?.into()),
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_selection_elements(selection: Option<&Selection>, elements: Out<usize>) -> c_int {
    call(|| {
        given(elements, "place for the count")?.write(given(selection, "selection")?.elements()?);
        Ok(())
    })
}
