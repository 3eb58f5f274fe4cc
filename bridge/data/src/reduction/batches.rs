//! Reads a rank's share as batches of `f64` that fit in the first cache. Whatever is left out becomes NaN.

use std::ops::Range;

use slabwire_slab::{MAX_AXES, Pattern};

use super::companion::{Companion, hide_marks};
use super::shares::Share;
use crate::manifest::{Blocks, Layout};
use crate::numbers::is_real;
use crate::vectorised::vectorised;
use crate::{ElementType, Error, Result, with_number_type};

const BATCH: usize = 2048;

/// The most numbers that make up one value.
const MAX_WIDTH: usize = 1 << 16;

/// How a variable's values are read.
#[derive(Debug, Clone, PartialEq)]
pub struct Source {
    pub variable: String,
    pub is_static: bool,
    pub element: ElementType,
    /// How many numbers make up each value.
    pub width: usize,
    /// Whether a value is the length of the vector that those form.
    pub is_magnitude: bool,
    /// The numbers that mark missing data.
    pub marks: Vec<f64>,
    /// The variable of weights, and its own marks.
    pub weights: Option<(String, Vec<f64>)>,
    /// The variable whose flags say which rows to leave out. A rank need not have it.
    pub ghosts: Option<String>,
}

pub(super) struct Batch<'a> {
    pub values: &'a [f64],
    pub weights: Option<&'a [f64]>,
    places: &'a Pattern,
    /// Which bytes of `places` the values are for.
    bytes: Range<usize>,
    size: usize,
}

impl Batch<'_> {
    /// Hands `visit` each range of the values that lies side by side in the selected array, with the place of its first.
    pub fn for_each_run(&self, mut visit: impl FnMut(Range<usize>, usize)) {
        let size = self.size;
        self.places.for_each_run(self.bytes.clone(), |first, place, len| {
            visit(first / size..(first + len) / size, place / size)
        });
    }
}

impl Source {
    pub(super) fn is_sound(&self, shape: &[usize]) -> bool {
        is_real(&self.element)
            && (1..=if self.is_magnitude { MAX_WIDTH } else { 1 }).contains(&self.width)
            && shape.len() <= 2 * MAX_AXES
            && shape
                .iter()
                .try_fold(self.size() as isize, |len, extent| {
                    len.checked_mul(isize::try_from(*extent.max(&1)).ok()?)
                })
                .is_some()
    }

    /// The other variables whose blocks are needed.
    pub fn companions(&self) -> impl Iterator<Item = &String> {
        self.weights.iter().map(|(name, _)| name).chain(&self.ghosts)
    }

    /// The bytes that make up one value.
    fn size(&self) -> usize {
        self.element.size() * self.width
    }

    /// Flags are paired with values by their rows. A replay has the pieces of many ranks, and some may have no flags.
    fn check_ghosts(&self, layout: &Layout) -> Result<()> {
        let rows = |name: &str| {
            let blocks = &layout.find(name)?.blocks;
            Some(blocks.iter().filter_map(|block| block.region.count.first()).sum::<usize>())
        };
        match (self.ghosts.as_deref().and_then(rows), rows(&self.variable)) {
            (Some(flags @ 1..), Some(values @ 1..)) if flags != values => Err(Error::Invalid(format!(
                "{:?} has {values} rows here, but {flags} flags for ghosts; give ghosts for all pieces of the mesh, or get the mesh itself",
                self.variable
            ))),
            _ => Ok(()),
        }
    }

    /// Hands `visit` all values of a share of a selection that has so many.
    pub(super) fn read<'a>(
        &'a self,
        share: &Share,
        count: usize,
        layout: &'a Layout,
        blocks: Blocks<'a>,
        mut visit: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        self.check_ghosts(layout)?;
        let size = self.size();
        let mut packed = Vec::new();
        let mut values = Vec::new();
        let mut others = Vec::new();
        for (cut, places) in &share.cuts {
            let misfit = || {
                Error::Network(format!(
                    "a reader has asked for a part of {:?} that rank {} does not have",
                    self.variable, share.rank
                ))
            };
            let (pattern, end) = cut.pattern().map_err(|_| misfit())?;
            let places = places
                .places(count * size, size)
                .ok()
                .filter(|own| own.bytes() == pattern.bytes())
                .ok_or_else(misfit)?;
            let block =
                blocks(self.is_static, cut.slot).and_then(|block| block.get(..end)).ok_or_else(misfit)?;
            let companion = |name: &str, marks| {
                Companion::find((&self.variable, size), cut.slot, name, marks, layout, blocks)
            };
            let ghosts = self.ghosts.as_ref().and_then(|name| companion(name, &[]));
            let weights = self.weights.as_ref().map(|(name, marks)| {
                companion(name, marks).ok_or_else(|| {
                    Error::Invalid(format!(
                        "rank {} has a block of {:?}, but no block of {name:?} with all its weights; put the weights on every rank that has values",
                        share.rank, self.variable
                    ))
                })
            });
            let weights = weights.transpose()?;
            let batch = (BATCH / self.width).max(1) * size;
            for first in (0..pattern.bytes()).step_by(batch) {
                let bytes = first..pattern.bytes().min(first + batch);
                let raw = match pattern.contiguous() {
                    Some(start) => &block[start..][bytes.clone()],
                    None => {
                        packed.resize(bytes.len(), 0);
                        pattern.gather(block, first, &mut packed);
                        &packed
                    }
                };
                let is_ready = self.element == ElementType::F64
                    && self.marks.is_empty()
                    && !self.is_magnitude
                    && ghosts.is_none();
                let values = match bytemuck::try_cast_slice(raw).ok().filter(|_| is_ready) {
                    Some(ready) => ready,
                    None => {
                        vectorised(
                            #[inline(always)]
                            || self.convert(raw, &mut values),
                        );
                        if let Some(ghosts) = &ghosts {
                            ghosts.read(&pattern, bytes.clone(), size, &mut others);
                            values
                                .iter_mut()
                                .zip(&others)
                                .filter(|(_, flag)| **flag != 0.0)
                                .for_each(|(value, _)| *value = f64::NAN);
                        }
                        &values[..]
                    }
                };
                weights.iter().for_each(|weights| weights.read(&pattern, bytes.clone(), size, &mut others));
                visit(Batch {
                    values,
                    weights: weights.as_ref().map(|_| &others[..]),
                    places: &places,
                    bytes,
                    size,
                })?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn convert(&self, raw: &[u8], values: &mut Vec<f64>) {
        values.resize(raw.len() / self.element.size(), 0.0);
        match self.element {
            // In C and Fortran, any byte but 0 means true.
            ElementType::Bool => {
                values.iter_mut().zip(raw).for_each(|(value, byte)| *value = f64::from(*byte != 0))
            }
            _ => with_number_type!(
                self.element,
                |T| {
                    for (value, bytes) in values.iter_mut().zip(raw.as_chunks().0) {
                        *value = T::from_le_bytes(*bytes) as f64;
                    }
                },
                ()
            ),
        }
        hide_marks(values, &self.marks, &self.element);
        if self.is_magnitude {
            for place in 0..values.len() / self.width {
                values[place] = values[place * self.width..][..self.width]
                    .iter()
                    .map(|part| part * part)
                    .sum::<f64>()
                    .sqrt();
            }
            values.truncate(values.len() / self.width);
        }
    }
}
