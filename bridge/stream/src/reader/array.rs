//! The array that a reader hands to its user, and the spare buffers that such arrays return to.

use std::sync::Weak;

use parking_lot::Mutex;
use slabwire_data::allocation::{self, Purpose};
use slabwire_data::pool::{Buffer, Pool};
use slabwire_data::reduction::{Found, Stats};
use slabwire_data::{Conversion, Element, ElementType, Error, Record, Result};
use slabwire_slab::{Pattern, Plan, Section};

/// Selected elements of a variable, dense and row-major. It belongs to the caller, and outlives its step and
/// its reader. Dropping it lets the reader use its memory again.
#[derive(Debug)]
pub struct Array {
    pub(super) buffer: Buffer,
    element: ElementType,
    shape: Vec<usize>,
    start: Vec<usize>,
    missing: usize,
    holes: Vec<Pattern>,
    /// An array that the reader has put together has a mask in place of holes, unless nothing is missing.
    mask: Option<Vec<bool>>,
    spares: Weak<Mutex<Spares>>,
}

/// A reader's spare buffers, and the bytes that they may take.
#[derive(Debug, Default)]
pub(super) struct Spares {
    pub pool: Pool,
    pub room: usize,
}

impl Array {
    pub(super) fn new(
        buffer: Buffer,
        element: ElementType,
        section: &Section,
        plan: &Plan,
        spares: Weak<Mutex<Spares>>,
    ) -> Self {
        Self {
            buffer,
            element,
            shape: section.shape().to_vec(),
            start: section.start(),
            missing: plan.missing,
            holes: plan.holes.clone(),
            mask: None,
            spares,
        }
    }

    /// Makes an array for the reader to fill. What it holds at first is unspecified.
    pub(super) fn fresh(element: ElementType, shape: Vec<usize>) -> Result<Self> {
        let len = shape.iter().fold(element.size(), |len, &extent| len.saturating_mul(extent));
        let buffer = (isize::try_from(len).is_ok()).then(|| Pool::default().take(len, 0)).flatten();
        let buffer = buffer.ok_or_else(|| allocation::refused(len, Purpose::Array))?;
        let start = vec![0; shape.len()];
        Ok(Self {
            buffer,
            element,
            shape,
            start,
            missing: 0,
            holes: Vec::new(),
            mask: None,
            spares: Weak::new(),
        })
    }

    /// Says where it begins in its variable, and which of its elements no rank wrote.
    pub(super) fn placed(mut self, start: Vec<usize>, is_missing: Vec<bool>) -> Self {
        self.start = start;
        self.missing = is_missing.iter().filter(|is_missing| **is_missing).count();
        self.mask = (self.missing > 0).then_some(is_missing);
        self
    }

    /// Its shape, as NumPy would give it for the selection.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The lowest selected index on each axis of the variable. It tells where a share begins.
    pub fn start(&self) -> &[usize] {
        &self.start
    }

    /// The type of its elements.
    pub fn element_type(&self) -> &ElementType {
        &self.element
    }

    /// How many of its elements no rank wrote. They hold the variable's `fill_value`, or else NaN or 0.
    pub fn missing(&self) -> usize {
        self.missing
    }

    /// For each element, whether no rank wrote it.
    ///
    /// It allocates only its result, of one byte for each element. As for any `Vec`, the process aborts if the system
    /// refuses that.
    pub fn missing_mask(&self) -> Vec<bool> {
        if let Some(mask) = &self.mask {
            return mask.clone();
        }
        let size = self.element.size();
        let mut mask = vec![false; self.buffer.len() / size];
        self.holes.iter().for_each(|hole| hole.mark(&mut mask, size));
        mask
    }

    /// Its elements, which must be of type `T`.
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        if T::TYPE != self.element {
            return Err(Error::Invalid(format!(
                "the array holds {}, not {}; ask for that type",
                self.element,
                T::TYPE
            )));
        }
        bytemuck::checked::try_cast_slice(&self.buffer).map_err(|_| {
            Error::Invalid("the array holds booleans other than 0 and 1; read its bytes instead".into())
        })
    }

    /// The record that [`Reduction::stats`](slabwire_data::reduction::Reduction::stats) has given.
    pub fn stats(&self) -> Result<Stats> {
        let stats = bytemuck::try_pod_read_unaligned(&self.buffer)
            .ok()
            .filter(|_| Stats::element_type().as_ref() == Ok(&self.element));
        stats.ok_or_else(|| {
            Error::Invalid(format!("the array holds {}, and no statistics; reduce it to those", self.element))
        })
    }

    /// The records that [`Reduction::between`](slabwire_data::reduction::Reduction::between) has given.
    pub fn found(&self) -> Result<&[Found]> {
        let found =
            if self.buffer.is_empty() { Some(&[][..]) } else { bytemuck::try_cast_slice(&self.buffer).ok() };
        let found = found.filter(|_| Found::element_type().as_ref() == Ok(&self.element));
        found.ok_or_else(|| {
            Error::Invalid(format!(
                "the array holds {}, and no places with values; reduce it to those",
                self.element
            ))
        })
    }

    /// A copy of its records. Their fields are matched with those of `T` by name.
    pub fn records<T: Record>(&self) -> Result<Vec<T>> {
        let conversion = Conversion::new(&self.element, &T::element_type()?)?;
        T::unpack_all(&conversion.convert(&self.buffer)?, Purpose::Records)
    }

    /// Its elements' bytes. Numbers are aligned, and the fields of records lie end to end.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// The same bytes, to change in place.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        // Never waiting for the lock keeps this safe in a forked child.
        if let Some(spares) = self.spares.upgrade()
            && let Some(mut spares) = spares.try_lock()
        {
            let room = spares.room;
            spares.pool.give(std::mem::take(&mut self.buffer));
            spares.pool.trim(room);
        }
    }
}
