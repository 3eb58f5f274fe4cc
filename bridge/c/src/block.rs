//! A `slabwire_block`, as the library's [`Block`].

use std::ffi::c_int;

use slabwire::{Block, Error, Result};

use crate::arguments::List;
use crate::record::element_type;

#[repr(C)]
pub struct CBlock {
    data: List<u8>,
    element: c_int,
    axes: c_int,
    count: List<usize>,
    buffer: List<usize>,
    corner: List<usize>,
    strides: List<isize>,
}

impl CBlock {
    pub fn count(&self) -> Result<&[usize]> {
        match self.axes {
            0..=32 => self.count.get(self.axes as usize, "block's count"),
            axes => Err(Error::Invalid(format!("the block has {axes} axes, but must have 0 to 32"))),
        }
    }

    pub fn get(&self) -> Result<Block<'_>> {
        let element = element_type(self.element)?;
        let count = self.count()?;
        let buffer = self.buffer.optional(count.len(), "block's buffer")?;
        let dense = |shape: &[usize]| {
            let len = shape.iter().fold(element.size(), |len, &extent| len.saturating_mul(extent));
            Ok(Block::from_bytes(self.data.get(len, "block's data")?, element.clone(), count))
        };
        match (buffer, self.strides.optional(count.len(), "block's strides")?) {
            (None, None) if self.corner.0.is_null() => dense(count),
            (Some(buffer), None) => {
                let corner = self.corner.get(count.len(), "block's corner")?;
                dense(buffer).map(|block| block.inside(buffer, corner))
            }
            (None, Some(strides)) if self.corner.0.is_null() => {
                let (offset, len) = Block::span(count, strides, &element)?;
                self.data.get(len.min(1), "block's data")?;
                // SAFETY: every element of the view is readable, so they lie in one allocation.
                let bytes =
                    (len > 0).then(|| unsafe { std::slice::from_raw_parts(self.data.0.sub(offset), len) });
                Ok(Block::from_bytes(bytes.unwrap_or_default(), element, count).strided(strides, offset))
            }
            _ => Err(Error::Invalid("the block needs both `buffer` and `corner`, or `strides` alone".into())),
        }
    }
}
