//! The types of elements: numbers, booleans, and records of those.

pub(crate) mod conversion;
pub(crate) mod record;

use std::fmt;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::RecordType;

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

            /// One element's bytes for `value`. NaN becomes 0 where the type has no NaN.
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
