//! The arithmetic of reductions.

use bytemuck::Pod;
use slabwire_data::{Complex32, Complex64, ElementType, Error, Result};

/// How a reduction combines values. Integers wrap around, and a NaN stays. For booleans, `Sum` and `Max` are "or",
/// and the others "and". Complex numbers have no `Min` or `Max`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Operation {
    Sum,
    Product,
    Min,
    Max,
}

/// Combines the second list into the first.
pub(crate) type Kernel = fn(&mut [u8], &[u8]);

impl Operation {
    pub(crate) fn kernel(self, element: &ElementType) -> Result<Kernel> {
        macro_rules! kernels {
            ($type:ty: $($operation:pat => $combine:expr),*) => {{
                let kernel: Option<Kernel> = match self {
                    $($operation => Some(|into, from| combine_each::<$type>(into, from, $combine)),)*
                    #[allow(unreachable_patterns)]
                    _ => None,
                };
                kernel
            }};
            (integer $type:ty) => {
                kernels!($type: Sum => <$type>::wrapping_add, Product => <$type>::wrapping_mul, Min => Ord::min, Max => Ord::max)
            };
            (real $type:ty) => {
                kernels!($type: Sum => |a, b| a + b, Product => |a, b| a * b,
                    Min => |a, b| if b < a || b.is_nan() { b } else { a },
                    Max => |a, b| if b > a || b.is_nan() { b } else { a })
            };
            (complex $type:ident) => {
                kernels!($type: Sum => |a, b| $type { re: a.re + b.re, im: a.im + b.im },
                    Product => |a, b| $type { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re })
            };
        }
        use Operation::{Max, Min, Product, Sum};
        let kernel = match element {
            ElementType::Bool => kernels!(u8: Sum | Max => Ord::max, Product | Min => Ord::min),
            ElementType::I8 => kernels!(integer i8),
            ElementType::I16 => kernels!(integer i16),
            ElementType::I32 => kernels!(integer i32),
            ElementType::I64 => kernels!(integer i64),
            ElementType::U8 => kernels!(integer u8),
            ElementType::U16 => kernels!(integer u16),
            ElementType::U32 => kernels!(integer u32),
            ElementType::U64 => kernels!(integer u64),
            ElementType::F32 => kernels!(real f32),
            ElementType::F64 => kernels!(real f64),
            ElementType::Complex32 => kernels!(complex Complex32),
            ElementType::Complex64 => kernels!(complex Complex64),
            _ => None,
        };
        kernel
            .ok_or_else(|| Error::Invalid(format!("there is no {self:?} of {element}; reduce plain numbers")))
    }
}

fn combine_each<T: Pod>(into: &mut [u8], from: &[u8], combine: impl Fn(T, T) -> T) {
    for (into, from) in into.chunks_exact_mut(size_of::<T>()).zip(from.chunks_exact(size_of::<T>())) {
        let result = combine(bytemuck::pod_read_unaligned(into), bytemuck::pod_read_unaligned(from));
        into.copy_from_slice(bytemuck::bytes_of(&result));
    }
}
