//! A view of the caller's memory that holds one block of a variable, and how it is copied from there.

use std::borrow::Cow;

use slabwire_slab::{Pattern, Region, check_shape, row_major_strides};

use crate::allocation::Purpose;
use crate::{Conversion, Element, ElementType, Record};

/// Records with padding are gathered this many bytes at a time, which stay in the cache until they are packed.
const SCRATCH_BYTES: usize = 32 << 10;

/// The caller's memory that holds one block: a dense array, the inside of a padded one, or any strided view.
/// It is checked when it is put.
#[derive(Debug, Clone)]
pub struct Block<'a> {
    bytes: Cow<'a, [u8]>,
    element: ElementType,
    #[doc(hidden)]
    pub count: &'a [usize],
    order: MemoryOrder<'a>,
    is_big_endian: bool,
}

#[derive(Debug, Clone)]
enum MemoryOrder<'a> {
    Dense,
    Padded { buffer: &'a [usize], corner: &'a [usize] },
    Strided { strides: &'a [isize], offset: usize },
}

impl<'a> Block<'a> {
    /// `values` is the whole block, in row-major order, with `count` elements along each axis.
    pub fn new<T: Element>(values: &'a [T], count: &'a [usize]) -> Self {
        Self::from_bytes(bytemuck::cast_slice(values), T::TYPE, count)
    }

    /// As [`Block::new`], for an element type that is known only at run time.
    pub fn from_bytes(bytes: &'a [u8], element: ElementType, count: &'a [usize]) -> Self {
        Self { bytes: bytes.into(), element, count, order: MemoryOrder::Dense, is_big_endian: false }
    }

    /// As [`Block::new`], for structs. It packs their fields, which costs a copy of its own.
    pub fn records<T: Record>(values: &[T], count: &'a [usize]) -> crate::Result<Self> {
        let bytes = T::pack_all(values, Purpose::Records)?.into();
        Ok(Self { bytes, ..Self::from_bytes(&[], T::element_type()?, count) })
    }

    /// The values are a larger array of the shape `buffer`, in which the block starts at `corner`.
    /// The rest, such as ghost cells, is never read.
    pub fn inside(self, buffer: &'a [usize], corner: &'a [usize]) -> Self {
        Self { order: MemoryOrder::Padded { buffer, corner }, ..self }
    }

    /// The first element is `offset` bytes into the values, and neighbours are `strides` bytes apart.
    pub fn strided(self, strides: &'a [isize], offset: usize) -> Self {
        Self { order: MemoryOrder::Strided { strides, offset }, ..self }
    }

    /// The values are big-endian.
    pub fn big_endian(self) -> Self {
        Self { is_big_endian: true, ..self }
    }

    /// Returns how many bytes a view reaches before its first element, and how many it spans in all. It is for
    /// bindings, which know a view only by the address of that element.
    #[doc(hidden)]
    pub fn span(count: &[usize], strides: &[isize], element: &ElementType) -> crate::Result<(usize, usize)> {
        if count.contains(&0) {
            return Ok((0, 0));
        }
        let reaches = count
            .iter()
            .zip(strides)
            .map(|(&count, &stride)| (count - 1).saturating_mul(stride.unsigned_abs()));
        let len = reaches.clone().fold(element.size(), usize::saturating_add);
        if isize::try_from(len).is_err() {
            let problem = format!(
                "a block of {count:?} with strides {strides:?} spans more than 2^63 bytes; check both"
            );
            return Err(crate::Error::Invalid(problem));
        }
        Ok((reaches.zip(strides).filter(|(_, stride)| **stride < 0).map(|(reach, _)| reach).sum(), len))
    }

    /// Returns a block of other elements in the same memory.
    #[doc(hidden)]
    pub fn view<'b>(&'b self, count: &'b [usize], strides: &'b [isize], offset: usize) -> Block<'b> {
        Block {
            is_big_endian: self.is_big_endian,
            ..Block::from_bytes(&self.bytes, self.element.clone(), count).strided(strides, offset)
        }
    }

    /// Returns the type that its elements are stored as, in which records have no padding.
    #[doc(hidden)]
    pub fn stored_type(&self) -> ElementType {
        match &self.element {
            ElementType::Record(record) => ElementType::Record(record.packed()),
            plain => plain.clone(),
        }
    }

    /// Returns where the block's elements lie in the caller's memory, or what is wrong with it.
    #[doc(hidden)]
    pub fn pattern(&self) -> Result<Pattern, String> {
        if self.stored_type().size() == 0
            || (self.is_big_endian && matches!(self.element, ElementType::Record(_)))
        {
            return Err(
                "has records that are empty or big-endian; give them fields, in this CPU's byte order".into(),
            );
        }
        let (strides, offset) = self.strides()?;
        Pattern::view(self.count, &strides, offset, self.element.size(), self.bytes.len())
            .map_err(|error| error.to_string())
    }

    /// Returns the strides and the offset of the first element, both in bytes.
    #[doc(hidden)]
    pub fn strides(&self) -> Result<(Vec<isize>, usize), String> {
        Ok(match self.order {
            MemoryOrder::Strided { strides, offset } => (strides.to_vec(), offset),
            MemoryOrder::Dense => (self.dense_strides(self.count)?, 0),
            MemoryOrder::Padded { buffer, corner } => {
                let strides = self.dense_strides(buffer)?;
                let region = Region { start: corner.to_vec(), count: self.count.to_vec() };
                region.check(buffer).map_err(|error| format!("does not fit its buffer: it {error}"))?;
                let offset = corner.iter().zip(&strides).map(|(&at, &stride)| at * stride as usize);
                let offset = offset.fold(0, usize::saturating_add);
                (strides, offset)
            }
        })
    }

    /// Packs the elements that `pattern` names into `packed`. This is the one copy that a block costs.
    #[doc(hidden)]
    pub fn copy(&self, pattern: &Pattern, packed: &mut [u8]) {
        let stored = self.stored_type();
        let size = self.element.size();
        if stored != self.element
            && let Ok(conversion) = Conversion::new(&self.element, &stored)
        {
            if size > SCRATCH_BYTES {
                return self.copy_by_field(pattern, &conversion, stored.size(), packed);
            }
            let at_once = SCRATCH_BYTES.div_ceil(size);
            let mut scratch = vec![0; at_once * size];
            for (turn, part) in packed.chunks_mut(at_once * stored.size()).enumerate() {
                let scratch = &mut scratch[..part.len() / stored.size() * size];
                pattern.gather(&self.bytes, turn * at_once * size, scratch);
                conversion.apply(scratch, part);
            }
            return;
        }
        pattern.gather(&self.bytes, 0, packed);
        if self.is_big_endian {
            let is_complex = matches!(self.element, ElementType::Complex32 | ElementType::Complex64);
            packed.chunks_exact_mut(self.element.size() >> u8::from(is_complex)).for_each(<[u8]>::reverse);
        }
    }

    /// Hands plain elements to `visit` a few thousand at a time, each time with the number of those before.
    #[doc(hidden)]
    pub fn scan(&self, mut visit: impl FnMut(usize, &[u8]) -> Result<(), String>) -> Result<(), String> {
        let pattern = self.pattern()?;
        let size = self.element.size();
        let mut scratch = vec![0; SCRATCH_BYTES.min(pattern.bytes())];
        for offset in (0..pattern.bytes()).step_by(SCRATCH_BYTES) {
            let part = &mut scratch[..SCRATCH_BYTES.min(pattern.bytes() - offset)];
            pattern.gather(&self.bytes, offset, part);
            if self.is_big_endian {
                part.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            visit(offset / size, part)?;
        }
        Ok(())
    }

    /// Large records go straight to their places, so that no scratch memory grows with them.
    fn copy_by_field(
        &self,
        pattern: &Pattern,
        conversion: &Conversion,
        stored_size: usize,
        packed: &mut [u8],
    ) {
        for (number, record) in packed.chunks_exact_mut(stored_size).enumerate() {
            for &(source, target, len) in &conversion.runs {
                let offset = number * self.element.size() + source;
                pattern.gather(&self.bytes, offset, &mut record[target..][..len]);
            }
        }
    }

    fn dense_strides(&self, shape: &[usize]) -> Result<Vec<isize>, String> {
        let size = self.element.size();
        check_shape(shape, size).map_err(|error| error.to_string())?;
        let needed = shape.iter().product::<usize>();
        let given = self.bytes.len() / size;
        if needed * size != self.bytes.len() {
            return Err(format!("has {given} values, but {shape:?} needs {needed}"));
        }
        Ok(row_major_strides(shape, size))
    }
}
