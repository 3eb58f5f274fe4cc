//! The reader's calls.

use std::collections::{HashMap, HashSet};
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use slabwire::raw::{Conversion, Query, mesh_names};
use slabwire::{Array, ElementType, Error, Mesh, Policy, Reader, Result, Selection, Step};

use crate::arguments::{Buffer, Out, Text, given, open, timeout};
use crate::array::CArray;
use crate::constants::{SLABWIRE_END, SLABWIRE_POLICY_ALL, SLABWIRE_POLICY_LATEST};
use crate::options::{Place, options};
use crate::parameters::Parameters;
use crate::record::element_type;
use crate::selection::or_all;
use crate::status::{self, call};
use crate::stopping::create_stoppable;
use crate::variables::{CVariable, Variables};

pub type ReaderHandle<'a> = Option<&'a mut CReader>;

/// A reader, with its current step.
pub struct CReader {
    pub reader: Reader,
    step: Option<Step>,
    /// These arrays have been moved out of the step, so that the caller can share them.
    arrays: HashMap<String, Arc<Array>>,
    /// The labels of the meshes whose arrays are among those.
    meshes: HashSet<String>,
    variables: Variables,
    pub parameters: Parameters,
}

#[repr(C)]
struct CStep {
    index: u64,
    skipped: u64,
    run: u64,
    time: f64,
    age: f64,
}

impl CReader {
    pub fn step(&mut self) -> Result<&mut Step> {
        self.step
            .as_mut()
            .ok_or_else(|| Error::Usage("the reader has no step yet; call slabwire_next".into()))
    }

    /// Keeps an array for `slabwire_read`, until the next step.
    pub fn hold(&mut self, label: &str, array: Array) {
        self.arrays.insert(label.to_owned(), array.into());
    }

    /// Keeps each of a mesh's arrays under `LABEL/PART`, in place of those of an earlier mesh.
    pub fn hold_mesh(&mut self, label: &str, mesh: Mesh) {
        if !self.meshes.insert(label.to_owned()) {
            self.arrays.retain(|name, _| !name.starts_with(&mesh_names::of(label, "")));
        }
        let arrays = mesh.into_arrays().into_iter();
        self.arrays.extend(arrays.map(|(part, array)| (mesh_names::of(label, &part), array.into())));
    }

    pub fn array(&mut self, name: Text) -> Result<Arc<Array>> {
        let name = name.get("name")?;
        for label in name.match_indices('/').map(|(slash, _)| &name[..slash]) {
            if !self.meshes.contains(label) && matches!(self.step()?.query(label), Some(Query::Mesh(_))) {
                let mesh = self.step()?.mesh(label)?;
                self.hold_mesh(label, mesh);
            }
        }
        if !self.arrays.contains_key(name) {
            let array = self.step()?.take(name)?;
            self.arrays.insert(name.to_owned(), array.into());
        }
        Ok(self.arrays[name].clone())
    }
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_reader_open(
    reader: Out<Option<Box<CReader>>>,
    file: Text,
    job: Text,
    source: Text,
    policy: c_int,
    place: Option<&Place>,
    settings: Text,
) -> c_int {
    let make = |stop: &Arc<AtomicBool>| {
        let policy = match policy {
            SLABWIRE_POLICY_LATEST => Policy::Latest,
            SLABWIRE_POLICY_ALL => Policy::All,
            _ => {
                return Err(Error::Invalid(format!(
                    "there is no policy {policy}; use SLABWIRE_POLICY_LATEST or _ALL"
                )));
            }
        };
        let options = options(job, place, settings)?.stopped_by(stop.clone());
        let reader = Reader::open(file.path()?, source.get("source")?, policy, options)?;
        Ok(CReader {
            reader,
            step: None,
            arrays: HashMap::new(),
            meshes: HashSet::new(),
            variables: Variables::default(),
            parameters: Parameters::default(),
        })
    };
    call(|| create_stoppable(reader, make))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_variables(
    reader: ReaderHandle,
    seconds: f64,
    list: Out<*const CVariable>,
    count: Out<usize>,
) -> c_int {
    call(|| {
        let reader = open(reader, "reader")?;
        let list = given(list, "list")?;
        let count = given(count, "count")?;
        reader.variables = Variables::new(&match &reader.step {
            Some(step) => step.variables().cloned().collect(),
            None => reader.reader.variables(timeout(seconds)?)?,
        });
        list.write(reader.variables.list.as_ptr());
        count.write(reader.variables.list.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_subscribe(reader: ReaderHandle, name: Text, selection: Option<&Selection>) -> c_int {
    slabwire_subscribe_as(reader, name, name, selection)
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_subscribe_as(
    reader: ReaderHandle,
    label: Text,
    name: Text,
    selection: Option<&Selection>,
) -> c_int {
    call(|| {
        let reader = open(reader, "reader")?;
        let name = name.get("name")?;
        reader.reader.subscribe_as(label.get("label")?, name, or_all(selection))
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_unsubscribe(reader: ReaderHandle, name: Text) -> c_int {
    call(|| open(reader, "reader")?.reader.unsubscribe(name.get("name")?))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_next(reader: ReaderHandle, seconds: f64, out: Out<CStep>) -> c_int {
    let mut has_ended = false;
    let status = call(|| {
        let reader = open(reader, "reader")?;
        let Some(step) = reader.reader.next(timeout(seconds)?)? else {
            has_ended = true;
            return Ok(());
        };
        if let Some(out) = out {
            let time = step.time().unwrap_or(f64::NAN);
            let age = step.age().as_secs_f64();
            out.write(CStep { index: step.index(), skipped: step.skipped(), run: step.run(), time, age });
        }
        reader.step = Some(step);
        reader.arrays = HashMap::new();
        reader.meshes.clear();
        Ok(())
    });
    if has_ended { status::fail(SLABWIRE_END, "the writer has closed") } else { status }
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_applied(
    reader: ReaderHandle,
    name: Text,
    selection: Option<&Selection>,
    yes: Out<c_int>,
) -> c_int {
    call(|| {
        let applied = open(reader, "reader")?.step()?.selection(name.get("name")?)?;
        given(yes, "place for the answer")?.write((*applied == or_all(selection)).into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_read(reader: ReaderHandle, name: Text, array: Out<CArray>) -> c_int {
    call(|| CArray::store(array, || open(reader, "reader")?.array(name)))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_read_into(
    reader: ReaderHandle,
    name: Text,
    element: c_int,
    buffer: Buffer,
    elements: usize,
) -> c_int {
    call(|| {
        let array = open(reader, "reader")?.array(name)?;
        let element = element_type(element)?;
        let held = array.element_type();
        let needed = array.shape().iter().product::<usize>();
        let are_records = matches!((held, &element), (ElementType::Record(_), ElementType::Record(_)));
        if (*held != element && !are_records) || needed > elements {
            let name = name.get("name")?;
            return Err(Error::Invalid(format!(
                "{name:?} is {needed} of {held}, but the buffer holds {elements} of {element}; give one that fits"
            )));
        }
        Conversion::new(held, &element)?.apply(array.bytes(), buffer.lend(needed, &element)?.as_mut());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_get(
    reader: ReaderHandle,
    name: Text,
    selection: Option<&Selection>,
    seconds: f64,
    array: Out<CArray>,
) -> c_int {
    let get =
        || open(reader, "reader")?.step()?.get(name.get("name")?, &or_all(selection), timeout(seconds)?);
    call(|| CArray::store(array, || get().map(Arc::new)))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_received_bytes(reader: ReaderHandle, bytes: Out<u64>) -> c_int {
    call(|| {
        let received = open(reader, "reader")?.reader.received_bytes()?;
        given(bytes, "place for the count")?.write(received);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_reader_close(reader: Option<&mut Option<Box<CReader>>>) -> c_int {
    call(|| open(reader.and_then(Option::take), "reader")?.reader.close())
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_reader_abort(reader: Option<&mut Option<Box<CReader>>>) -> c_int {
    call(|| open(reader.and_then(Option::take), "reader").map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_ack(reader: ReaderHandle) -> c_int {
    call(|| open(reader, "reader")?.reader.ack())
}
