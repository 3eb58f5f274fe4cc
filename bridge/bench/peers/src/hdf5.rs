//! The real libhdf5's selections. One thread at a time may use them.
// This file calls C. Every call gets live ids, and lists with an entry for each axis of the dataspace.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, missing_docs)]

use std::ptr::{null, null_mut};

use hdf5_metno_sys::h5i::hid_t;
pub use hdf5_metno_sys::h5s::H5S_seloper_t as Operation;
use hdf5_metno_sys::{h5, h5d, h5s, h5t};

use crate::Slabs;

unsafe extern "C" {
    fn H5Scombine_select(first: hid_t, operation: Operation, second: hid_t) -> hid_t;
}

pub struct Space(hid_t);

pub fn version() -> String {
    let mut major = 0;
    let mut minor = 0;
    let mut release = 0;
    unsafe { h5::H5get_libversion(&mut major, &mut minor, &mut release) };
    format!("{major}.{minor}.{release}")
}

impl Space {
    pub fn new(shape: &[usize], slabs: &Slabs) -> Self {
        let mut space =
            Self(unsafe { h5s::H5Screate_simple(shape.len() as i32, shape.as_ptr().cast(), null()) });
        space.select(Operation::H5S_SELECT_SET, slabs);
        space
    }

    pub fn select(&mut self, operation: Operation, slabs: &Slabs) {
        let mut lists = [[0u64; 8]; 4];
        for (axis, slab) in slabs.iter().enumerate() {
            (0..4).for_each(|field| lists[field][axis] = slab[field] as u64);
        }
        let [start, stride, count, block] = lists.each_ref().map(|list| list.as_ptr());
        assert!(unsafe { h5s::H5Sselect_hyperslab(self.0, operation, start, stride, count, block) } >= 0);
    }

    pub fn combine(&self, operation: Operation, other: &Self) -> Self {
        let id = unsafe { H5Scombine_select(self.0, operation, other.0) };
        assert!(id >= 0);
        Self(id)
    }

    pub fn elements(&self) -> usize {
        unsafe { h5s::H5Sget_select_npoints(self.0) }.try_into().unwrap()
    }

    /// Copies the selected elements of `array`, which has the space's shape, into `packed`.
    pub fn gather(&self, array: &[f64], packed: &mut [f64]) {
        let from = array.as_ptr().cast();
        let to = packed.as_mut_ptr().cast();
        let bytes = size_of_val(packed);
        assert!(
            bytes == 0
                || unsafe {
                    h5d::H5Dgather(self.0, from, *h5t::H5T_NATIVE_DOUBLE, bytes, to, None, null_mut())
                } >= 0
        );
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        unsafe { h5s::H5Sclose(self.0) };
    }
}
