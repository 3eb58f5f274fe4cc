//! Rust's types as records. They are copied field by field, so padding does not come into it.
#![allow(unsafe_code, reason = "the walk through a linked structure trusts `Plain`")]

use crate::allocation::{self, Purpose};
use crate::{Complex32, Complex64, Element, ElementType, Field, RecordType, Result};

/// What a message or a variable can hold: a number, a boolean, or a struct with `#[derive(Record)]`.
///
/// ```
/// #[derive(slabwire::Record)]
/// struct Particle {
///     id: u64,
///     position: [f64; 3],
/// }
/// ```
pub trait Record: Plain {}

/// A record, or an array of them, as a field.
///
/// # Safety
///
/// `pack` and `pack_each` only read the values and append to `bytes`. They run while the nodes of a linked structure
/// are known by their addresses alone, so they must not change or drop any node.
///
/// ```compile_fail,E0200
/// struct Own;
/// impl slabwire::raw::Plain for Own {
///     const SIZE: usize = 0;
///     fn element_type() -> slabwire::Result<slabwire::ElementType> { Ok(slabwire::ElementType::U8) }
///     fn pack(&self, _: &mut Vec<u8>) {}
///     fn unpack(_: &[u8]) -> Self { Own }
/// }
/// ```
#[doc(hidden)]
pub unsafe trait Plain: Sized {
    /// The bytes in one packed value.
    const SIZE: usize;
    fn element_type() -> Result<ElementType>;
    fn shape() -> Vec<usize> {
        Vec::new()
    }
    fn pack(&self, bytes: &mut Vec<u8>);
    /// Reads a value from the start of `bytes`.
    fn unpack(bytes: &[u8]) -> Self;
    /// Appends the values to `bytes`, which has room for them.
    fn pack_each(values: &[Self], bytes: &mut Vec<u8>) {
        values.iter().for_each(|value| value.pack(bytes));
    }
    fn pack_all(values: &[Self], purpose: Purpose) -> Result<Vec<u8>> {
        let mut bytes = allocation::with_capacity(values.len() * Self::SIZE, purpose)?;
        Self::pack_each(values, &mut bytes);
        Ok(bytes)
    }
    fn unpack_all(bytes: &[u8], purpose: Purpose) -> Result<Vec<Self>> {
        let packed = bytes.chunks_exact(Self::SIZE.max(1));
        let mut values = allocation::with_capacity(packed.len(), purpose)?;
        values.extend(packed.map(Self::unpack));
        Ok(values)
    }
}

/// Lays fields end to end.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Packing {
    fields: Vec<Field>,
    size: usize,
}

impl Packing {
    pub fn add<T: Plain>(&mut self, name: &str) -> Result<()> {
        let field = Field {
            name: name.to_owned(),
            element: T::element_type()?,
            shape: T::shape(),
            offset: self.size,
        };
        self.fields.push(field);
        self.size += T::SIZE;
        Ok(())
    }

    pub fn finish(self) -> Result<RecordType> {
        RecordType::new(self.size, self.fields)
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Record for $number {}
        // SAFETY: packing copies bytes.
        unsafe impl Plain for $number {
            const SIZE: usize = size_of::<Self>();
            fn element_type() -> Result<ElementType> {
                Ok(Self::TYPE)
            }
            #[inline]
            fn pack(&self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(bytemuck::bytes_of(self));
            }
            #[inline]
            fn unpack(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(&bytes[..Self::SIZE])
            }
            fn pack_each(values: &[Self], bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(bytemuck::cast_slice(values));
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, Complex32, Complex64);

impl Record for bool {}
// SAFETY: packing copies a byte.
unsafe impl Plain for bool {
    const SIZE: usize = 1;
    fn element_type() -> Result<ElementType> {
        Ok(Self::TYPE)
    }
    fn pack(&self, bytes: &mut Vec<u8>) {
        bytes.push((*self).into());
    }
    fn unpack(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

// SAFETY: it packs with `T`, which has made the same promise.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {
    const SIZE: usize = N * T::SIZE;
    fn element_type() -> Result<ElementType> {
        T::element_type()
    }
    fn shape() -> Vec<usize> {
        [vec![N], T::shape()].concat()
    }
    fn pack(&self, bytes: &mut Vec<u8>) {
        self.iter().for_each(|value| value.pack(bytes));
    }
    fn unpack(bytes: &[u8]) -> Self {
        std::array::from_fn(|place| T::unpack(&bytes[place * T::SIZE..]))
    }
}
