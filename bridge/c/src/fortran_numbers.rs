//! Conversions for the Fortran module. In Fortran itself they could trip the host's traps, and would set its flags.

use std::ffi::c_int;

use slabwire::raw::with_default_floating_point;
use slabwire::{ElementType, Error};

use crate::arguments::{Buffer, Text};
use crate::record::element_type;
use crate::status::call;

#[unsafe(no_mangle)]
extern "C" fn slabwire_fortran_from_real(value: f32) -> f64 {
    with_default_floating_point(|| value.into())
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_fortran_from_integer(value: i64) -> f64 {
    with_default_floating_point(|| value as f64)
}

/// Stores the value of the parameter `name` as the nearest number of the given type.
#[unsafe(no_mangle)]
extern "C" fn slabwire_fortran_store(name: Text, value: f64, element: c_int, place: Buffer) -> c_int {
    call(|| {
        let element = element_type(element)?;
        let whole = value.round() as i128;
        let bytes = match element {
            ElementType::F32 => (value as f32).is_finite().then(|| (value as f32).to_ne_bytes().to_vec()),
            ElementType::I32 => i32::try_from(whole).ok().map(|whole| whole.to_ne_bytes().to_vec()),
            ElementType::I64 => i64::try_from(whole).ok().map(|whole| whole.to_ne_bytes().to_vec()),
            ElementType::Bool => Some(vec![u8::from(value != 0.0)]),
            _ => None,
        };
        let name = name.get("name")?;
        let too_large = || {
            Error::Invalid(format!(
                "{name:?} is {value:e}, which no {element} can hold; give a real of kind 8"
            ))
        };
        let bytes = bytes.ok_or_else(too_large)?;
        place.lend(1, &element)?.as_mut().copy_from_slice(&bytes);
        Ok(())
    })
}
