//! A `slabwire_array`: a view of an [`Array`] that also keeps it alive.

use std::ffi::c_int;
use std::ptr::null;
use std::sync::Arc;

use slabwire::{Array, Result};

use crate::arguments::{Out, given};
use crate::record::type_code;

#[repr(C)]
pub struct CArray {
    data: *const u8,
    element: c_int,
    axes: c_int,
    shape: *const usize,
    elements: usize,
    missing: usize,
    variable_axes: usize,
    start: *const usize,
    owner: Option<Arc<Array>>,
}

impl CArray {
    const ZERO: Self = Self {
        data: null(),
        element: 0,
        axes: 0,
        shape: null(),
        elements: 0,
        missing: 0,
        variable_axes: 0,
        start: null(),
        owner: None,
    };

    /// Stores the array, or zeroes if there is none.
    pub fn store(out: Out<Self>, array: impl FnOnce() -> Result<Arc<Array>>) -> Result<()> {
        let out = given(out, "place for the array")?.write(Self::ZERO);
        let array = array()?;
        *out = Self {
            data: array.bytes().as_ptr(),
            element: type_code(array.element_type()),
            axes: array.shape().len() as c_int,
            shape: array.shape().as_ptr(),
            elements: array.shape().iter().product(),
            missing: array.missing(),
            variable_axes: array.start().len(),
            start: array.start().as_ptr(),
            owner: Some(array),
        };
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_array_free(array: Option<&mut CArray>) {
    array.into_iter().for_each(|array| *array = CArray::ZERO);
}

/// Copies bytes for the Fortran module. Unlike `memcpy`, it allows NULL when there are no bytes.
#[unsafe(no_mangle)]
extern "C" fn slabwire_fortran_copy(to: *mut u8, from: *const u8, bytes: usize) {
    if bytes > 0 {
        // SAFETY: the module has checked that both arrays have this size.
        unsafe { to.copy_from(from, bytes) };
    }
}

/// The start of an array's descriptor in gfortran 8 and later. Each dimension follows, as stride and two bounds.
#[repr(C)]
struct GfortranArray {
    address_offset_size: [usize; 3],
    version: i32,
    rank: u8,
    span: usize,
}

/// Returns the lower bound of an array's last dimension, which `lbound` hides from the Fortran module. The array must
/// have at least one dimension.
#[unsafe(no_mangle)]
extern "C" fn slabwire_gfortran_last_lbound_(array: *const GfortranArray) -> i64 {
    // SAFETY: gfortran passes a whole descriptor.
    unsafe { (*array.add(1).cast::<[i64; 3]>().add(usize::from((*array).rank) - 1))[1] }
}

/// Returns the size of an array's elements, which the Fortran module cannot ask of a `type(*)` array. The standard puts
/// that size second in every compiler's descriptor.
#[unsafe(no_mangle)]
extern "C" fn slabwire_fortran_element_size(descriptor: &[usize; 2]) -> usize {
    descriptor[1]
}
