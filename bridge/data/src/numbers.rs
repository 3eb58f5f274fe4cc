//! Reads stored elements as numbers, whatever their type.

use crate::ElementType;

/// Runs `$body` with `$number` standing for the Rust type of a real or integer element. Any other gives `$otherwise`.
#[macro_export]
#[doc(hidden)]
macro_rules! with_number_type {
    ($element:expr, |$number:ident| $body:expr, $otherwise:expr) => {
        $crate::with_number_type!(@each $element, $number, $body, $otherwise,
            Bool u8, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    (@each $element:expr, $number:ident, $body:expr, $otherwise:expr, $($variant:ident $rust:ty),*) => {
        match $element {
            $($crate::ElementType::$variant => {
                type $number = $rust;
                #[allow(clippy::unnecessary_cast, reason = "the body serves every type")]
                let outcome = $body;
                outcome
            })*
            _ => $otherwise,
        }
    };
}

pub fn is_integer(element: &ElementType) -> bool {
    use ElementType::*;
    matches!(element, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64)
}

/// Whether the elements lie on one line of numbers, as complex ones and records do not.
pub fn is_real(element: &ElementType) -> bool {
    is_integer(element) || matches!(element, ElementType::Bool | ElementType::F32 | ElementType::F64)
}

/// Reads elements that need not be aligned.
pub fn each<T: bytemuck::Pod>(bytes: &[u8]) -> impl ExactSizeIterator<Item = T> + Clone {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// Hands each element to `visit`, with its place. Elements that are not real are passed over.
pub fn for_each_real(element: &ElementType, bytes: &[u8], mut visit: impl FnMut(usize, f64)) {
    with_number_type!(
        element,
        |T| each::<T>(bytes).enumerate().for_each(|(place, value)| visit(place, value as f64)),
        ()
    )
}
