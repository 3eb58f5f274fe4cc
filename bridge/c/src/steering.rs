//! The calls with which a writer declares parameters, and a reader changes them or pauses the run.

use std::ffi::{c_int, c_void};

use slabwire::{Attribute, ElementType, Error, Writer};

use crate::arguments::{Out, Text, given, open, timeout};
use crate::parameters::{CParameter, Parameters};
use crate::reader::ReaderHandle;
use crate::record::element_type;
use crate::status::call;

type Broadcast = extern "C" fn(*mut u8, usize, *mut c_void);

#[unsafe(no_mangle)]
extern "C" fn slabwire_declare(
    writer: Option<&mut Writer>,
    name: Text,
    element: c_int,
    value: f64,
    low: f64,
    high: f64,
) -> c_int {
    call(|| {
        let writer = open(writer, "writer")?;
        let name = name.get("name")?;
        let value = match element_type(element)? {
            ElementType::F64 => Attribute::Number(value),
            ElementType::I64 if value.fract() == 0.0 => Attribute::Integer(value as i64),
            ElementType::Bool => Attribute::Boolean(value != 0.0),
            other => {
                return Err(Error::Invalid(format!(
                    "the parameter {name:?} cannot be the {other} {value}; use SLABWIRE_DOUBLE, SLABWIRE_BOOL, or SLABWIRE_INT64 for a whole number"
                )));
            }
        };
        writer.declare(name, value, low..=high)
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_steer(
    writer: Option<&mut Writer>,
    broadcast: Option<Broadcast>,
    context: *mut c_void,
    seconds: f64,
) -> c_int {
    let broadcast = |bytes: &mut [u8]| {
        broadcast.into_iter().for_each(|call| call(bytes.as_mut_ptr(), bytes.len(), context))
    };
    call(|| open(writer, "writer")?.steer(broadcast, timeout(seconds)?))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_value_of(writer: Option<&Writer>, name: Text, value: Out<f64>) -> c_int {
    call(|| {
        given(value, "place for the value")?.write(open(writer, "writer")?.parameter(name.get("name")?)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_parameters(
    reader: ReaderHandle,
    list: Out<*const CParameter>,
    count: Out<usize>,
) -> c_int {
    call(|| {
        let reader = open(reader, "reader")?;
        let list = given(list, "list")?;
        let count = given(count, "count")?;
        reader.parameters = Parameters::new(reader.step()?.parameters());
        list.write(reader.parameters.list.as_ptr());
        count.write(reader.parameters.list.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_set_parameter(reader: ReaderHandle, name: Text, value: f64) -> c_int {
    call(|| open(reader, "reader")?.reader.set_parameter(name.get("name")?, value))
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_pause(reader: ReaderHandle) -> c_int {
    call(|| open(reader, "reader")?.reader.pause())
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_resume(reader: ReaderHandle) -> c_int {
    call(|| open(reader, "reader")?.reader.resume())
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_single_step(reader: ReaderHandle) -> c_int {
    call(|| open(reader, "reader")?.reader.single_step())
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_is_paused(reader: ReaderHandle, yes: Out<c_int>) -> c_int {
    call(|| {
        given(yes, "place for the answer")?.write(open(reader, "reader")?.reader.is_paused()?.into());
        Ok(())
    })
}
