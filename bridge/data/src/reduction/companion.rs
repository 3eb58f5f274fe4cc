//! Reads another variable, such as weights, at the places of one block's values. The same rank must hold it.

use std::ops::Range;

use slabwire_slab::{Pattern, Placement, row_major_strides};

use crate::manifest::{Blocks, Layout};
use crate::numbers::is_real;
use crate::{ElementType, with_number_type};

pub(super) struct Companion<'a> {
    bytes: &'a [u8],
    element: &'a ElementType,
    marks: &'a [f64],
    /// The element for the first value of the block.
    first: usize,
    /// For each axis of the block of values, its length, and how many elements lie between the companions of two neighbours.
    axes: Vec<(usize, usize)>,
}

impl<'a> Companion<'a> {
    /// Returns `None` unless one block of the variable `name` covers the block of values in this slot. Those are given by their
    /// variable, and by the bytes that make up one value.
    pub fn find(
        (variable, value_size): (&str, usize),
        slot: usize,
        name: &str,
        marks: &'a [f64],
        layout: &'a Layout,
        blocks: Blocks<'a>,
    ) -> Option<Self> {
        let values = layout.find(variable)?;
        let region = &values.blocks.iter().find(|block| block.slot == slot)?.region;
        let array = layout.find(name).filter(|array| is_real(&array.element))?;
        let mut sides = region.tiled_count(values.tile(), &values.shape);
        if value_size > values.element.size() {
            sides.pop();
        }
        let skipped = if array.kind.is_rows() { 0 } else { sides.len().checked_sub(array.shape.len())? };
        let place = |block: &Placement| {
            let own = block.region.tiled_count(array.tile(), &array.shape);
            let mut axes = Vec::from_iter(sides.iter().map(|side| (*side, 0)));
            let mut first = 0;
            for (axis, stride) in row_major_strides(&own, 1).into_iter().enumerate() {
                let lined_up = skipped + axis;
                if array.shape[axis] == 1 && own[axis] == 1 {
                    continue;
                }
                let offset = region.start.get(lined_up)?.checked_sub(block.region.start[axis])?;
                // Along an axis that is dealt in turns, only a block that is dealt alike has its values in the same places.
                let is_dealt = values.tile()[lined_up] < values.shape[lined_up]
                    || array.tile()[axis] < array.shape[axis];
                let is_alike = (values.tile()[lined_up], offset, region.count[lined_up])
                    == (array.tile()[axis], 0, block.region.count[axis]);
                if offset + axes.get(lined_up)?.0 > own[axis] || (is_dealt && !is_alike) {
                    return None;
                }
                first += offset * stride as usize;
                axes[lined_up].1 = stride as usize;
            }
            let bytes = blocks(array.kind.is_static(), block.slot)?
                .get(..own.iter().product::<usize>() * array.element.size())?;
            Some(Self { bytes, element: &array.element, marks, first, axes })
        };
        array.blocks.iter().rev().find_map(place)
    }

    /// Fills `found` with a number for each value in these bytes of a cut. A value has `size` bytes.
    pub fn read(&self, cut: &Pattern, bytes: Range<usize>, size: usize, found: &mut Vec<f64>) {
        found.resize(bytes.len() / size, 0.0);
        let (row, step) = self.axes.last().copied().unwrap_or((1, 0));
        cut.for_each_run(bytes, |first, place, len| {
            let mut place = place / size;
            let mut rest = &mut found[first / size..][..len / size];
            while !rest.is_empty() {
                let own;
                (own, rest) = rest.split_at_mut(rest.len().min(row - place % row));
                let start =
                    self.axes.iter().rev().fold((self.first, place), |(start, place), (side, stride)| {
                        (start + place % side * stride, place / side)
                    });
                self.copy(start.0, step, own);
                place += own.len();
            }
        });
        hide_marks(found, self.marks, self.element);
    }

    fn copy(&self, first: usize, step: usize, found: &mut [f64]) {
        let size = self.element.size();
        let elements = (0..).map(|place| &self.bytes[(first + place * step) * size..][..size]);
        let pairs = found.iter_mut().zip(elements);
        with_number_type!(
            self.element,
            |T| pairs.for_each(|(number, bytes)| *number = bytemuck::pod_read_unaligned::<T>(bytes) as f64),
            ()
        )
    }
}

#[inline(always)]
pub(super) fn hide_marks(values: &mut [f64], marks: &[f64], element: &ElementType) {
    for &mark in marks {
        let mark = if *element == ElementType::F32 { f64::from(mark as f32) } else { mark };
        values.iter_mut().for_each(|value| *value = if *value == mark { f64::NAN } else { *value });
    }
}
