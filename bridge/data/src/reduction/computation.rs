//! A reduction that has been matched with a variable: what each rank computes, and how the ranks' results are merged.

use super::batches::Source;
use super::cells::{self, Cells, Fold};
use super::histogram::{Histogram, log_range};
use super::shares::Share;
use super::statistics::{Stats, record};
use crate::allocation::{self, Purpose};
use crate::manifest::{Blocks, Layout};
use crate::numbers::each;
use crate::vectorised::vectorised;
use crate::{ElementType, Error, Result};

/// The most bins of a histogram.
pub(super) const MAX_BINS: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct Computation {
    pub source: Source,
    /// The shape of the selection.
    pub shape: Vec<usize>,
    pub operation: Operation,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operation {
    Stats,
    Histogram {
        bins: usize,
        range: Option<(f64, f64)>,
        is_log: bool,
    },
    /// A histogram over the values' own range, once that has been found.
    WholeHistogram {
        bins: usize,
        range: (f64, f64),
    },
    /// So many indices on each axis go into one cell.
    Fold {
        fold: Fold,
        factors: Vec<usize>,
    },
    Between {
        low: f64,
        high: f64,
    },
}

/// One of the records that [`Reduction::between`](super::Reduction::between) gives.
#[derive(Debug, Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Found {
    /// Its place, counted over the elements of the selected array in row-major order.
    pub index: i64,
    pub value: f64,
}

impl Found {
    #[doc(hidden)]
    pub fn element_type() -> Result<ElementType> {
        record(&[("index", ElementType::I64), ("value", ElementType::F64)])
    }
}

/// What some of the ranks have found.
enum Partial {
    Stats(Stats),
    Histogram(Histogram),
    Cells(Cells),
    /// Places and the bits of their values.
    Found(Vec<[u64; 2]>),
}

impl Operation {
    pub(super) fn is_sound(&self, shape: &[usize]) -> bool {
        let is_range = |(low, high): (f64, f64)| low <= high && low.is_finite() && high.is_finite();
        match *self {
            Self::Stats => true,
            Self::Histogram { bins, range, .. } => {
                (1..=MAX_BINS).contains(&bins) && range.is_none_or(is_range)
            }
            Self::WholeHistogram { bins, range } => (1..=MAX_BINS).contains(&bins) && is_range(range),
            Self::Fold { ref factors, .. } => factors.len() == shape.len() && !factors.contains(&0),
            Self::Between { low, high } => low <= high,
        }
    }
}

impl Computation {
    /// Whether a peer's computation is one that a reader could have made.
    pub fn is_sound(&self) -> bool {
        self.source.is_sound(&self.shape) && self.operation.is_sound(&self.shape)
    }

    /// The type of the result's elements.
    pub fn element_type(&self) -> Result<ElementType> {
        match self.operation {
            Operation::Stats => Stats::element_type(),
            Operation::Histogram { .. } | Operation::WholeHistogram { .. } => Ok(ElementType::I64),
            Operation::Fold { .. } => Ok(ElementType::F64),
            Operation::Between { .. } => Found::element_type(),
        }
    }

    /// Returns the statistics that must be computed first, if it is a histogram without a range.
    pub fn prerequisite(&self) -> Option<Self> {
        matches!(self.operation, Operation::Histogram { range: None, .. })
            .then(|| Self { operation: Operation::Stats, ..self.clone() })
    }

    /// Returns it with the range from the result of its prerequisite.
    pub fn given(&self, statistics: &[u8]) -> Result<Self> {
        let (&Operation::Histogram { bins, is_log, .. }, Ok(stats)) =
            (&self.operation, bytemuck::try_pod_read_unaligned::<Stats>(statistics))
        else {
            return Err(self.faulty());
        };
        let range = if stats.count == 0 { (0.0, 1.0) } else { (stats.min, stats.max) };
        let operation = match log_range(range).filter(|_| is_log) {
            Some(range) => Operation::Histogram { bins, range: Some(range), is_log },
            None => Operation::WholeHistogram { bins, range },
        };
        if !operation.is_sound(&self.shape) {
            let name = &self.source.variable;
            return Err(Error::Invalid(format!(
                "{name:?} reaches from {} to {}; give the histogram a finite range",
                range.0, range.1
            )));
        }
        Ok(Self { operation, ..self.clone() })
    }

    /// Computes one rank's partial result. Nothing may take more than `limit` bytes.
    pub fn compute<'a>(
        &'a self,
        share: &Share,
        layout: &'a Layout,
        blocks: Blocks<'a>,
        limit: usize,
    ) -> Result<Vec<u8>> {
        let mut partial = self.empty(limit)?;
        let mut kept = Vec::new();
        self.source.read(share, self.shape.iter().product(), layout, blocks, |batch| {
            match (&mut partial, &self.operation) {
                (Partial::Stats(stats), _) => vectorised(
                    #[inline(always)]
                    || stats.add(&batch, &mut kept),
                ),
                (Partial::Histogram(histogram), _) => histogram.add(batch.values),
                (Partial::Cells(cells), _) => cells.add(&batch)?,
                (Partial::Found(found), &Operation::Between { low, high }) => {
                    // NumPy would compare values of `f32` with limits of `f32`.
                    let [low, high] =
                        [low, high].map(|end| if self.is_single() { f64::from(end as f32) } else { end });
                    let is_found = |value: &f64| (low <= *value) & (*value <= high);
                    let count = batch.values.iter().filter(|value| is_found(value)).count();
                    self.check_room(16 * (found.len() + count), limit)?;
                    if count > 0 {
                        allocation::reserve(found, count, Purpose::Array)?;
                        batch.for_each_run(|run, first| {
                            let own =
                                (first as u64..).zip(&batch.values[run]).filter(|(_, value)| is_found(value));
                            found.extend(own.map(|(place, value)| [place, value.to_bits()]));
                        });
                    }
                }
                (Partial::Found(_), _) => {}
            }
            Ok(())
        })?;
        partial.into_bytes(false)
    }

    /// Merges partial results in this order. If it `is_final`, they are all, and it gives the result's elements.
    pub fn merge(&self, partials: &[impl AsRef<[u8]>], is_final: bool, limit: usize) -> Result<Vec<u8>> {
        let mut whole = self.empty(limit)?;
        for bytes in partials.iter().map(AsRef::as_ref) {
            let is_sound = match &mut whole {
                Partial::Stats(stats) => {
                    bytemuck::try_pod_read_unaligned(bytes).map(|other| stats.merge(other)).is_ok()
                }
                Partial::Histogram(Histogram { counts, .. }) => {
                    counts
                        .iter_mut()
                        .zip(each::<i64>(bytes))
                        .for_each(|(own, other)| *own = own.saturating_add(other));
                    bytes.len() == 8 * counts.len()
                }
                Partial::Cells(cells) => cells.merge(bytes)?,
                Partial::Found(found) => {
                    self.check_room(16 * found.len() + bytes.len(), limit)?;
                    allocation::reserve(found, bytes.len() / 16, Purpose::Array)?;
                    found.extend(each::<[u64; 2]>(bytes));
                    bytes.len().is_multiple_of(16)
                }
            };
            if !is_sound {
                return Err(self.faulty());
            }
        }
        whole.into_bytes(is_final)
    }

    /// How many partial results fit in `limit` bytes together. Those of a search have no known size, so see `check_found`.
    pub fn partials_at_once(&self, limit: usize) -> usize {
        match &self.operation {
            Operation::Fold { factors, .. } => (limit / self.bytes_of_cells(factors).max(1)).max(1),
            _ => usize::MAX,
        }
    }

    /// Fails if the partial results of a search, which have so many bytes so far, cannot be merged.
    pub fn check_found(&self, bytes: usize, limit: usize) -> Result<()> {
        if matches!(self.operation, Operation::Between { .. }) {
            self.check_room(bytes, limit)
        } else {
            Ok(())
        }
    }

    /// The result for a selection of which no rank holds anything.
    pub fn of_nothing(&self, limit: usize) -> Result<Vec<u8>> {
        self.merge(&[[0; 0]; 0], true, limit)
    }

    pub fn faulty(&self) -> Error {
        Error::Network(format!("a writer rank has sent a faulty reduction of {:?}", self.source.variable))
    }

    fn empty(&self, limit: usize) -> Result<Partial> {
        let histogram = |bins, range, is_log, is_found| {
            Partial::Histogram(Histogram::new(bins, range, is_log, self.is_single(), is_found))
        };
        Ok(match self.operation {
            Operation::Stats => Partial::Stats(Stats::NONE),
            Operation::Histogram { bins, range, is_log } => {
                histogram(bins, range.unwrap_or((0.0, 1.0)), is_log, false)
            }
            Operation::WholeHistogram { bins, range } => histogram(bins, range, false, true),
            Operation::Fold { fold, ref factors } => {
                self.check_room(self.bytes_of_cells(factors), limit)?;
                Partial::Cells(Cells::new(fold, &self.shape, factors)?)
            }
            Operation::Between { .. } => Partial::Found(Vec::new()),
        })
    }

    /// Each cell has two numbers, and a little for the books.
    fn bytes_of_cells(&self, factors: &[usize]) -> usize {
        cells::count(&self.shape, factors).saturating_mul(17)
    }

    fn is_single(&self) -> bool {
        self.source.element == ElementType::F32 && !self.source.is_magnitude
    }

    fn check_room(&self, needed: usize, limit: usize) -> Result<()> {
        if needed <= limit {
            return Ok(());
        }
        let (name, limit) = (&self.source.variable, bytesize::ByteSize(limit as u64));
        Err(Error::Invalid(format!(
            "reduction of {name:?} would take more than {limit}; select less, or narrow its limits, or raise `memory` on both sides"
        )))
    }
}

impl Partial {
    fn into_bytes(self, is_final: bool) -> Result<Vec<u8>> {
        match self {
            Self::Stats(stats) => Ok(bytemuck::bytes_of(&stats).to_vec()),
            Self::Histogram(histogram) => Ok(bytemuck::cast_slice(&histogram.counts).to_vec()),
            Self::Cells(cells) if is_final => cells.finish(),
            Self::Cells(cells) => cells.to_bytes(),
            Self::Found(mut found) => {
                found.sort_unstable();
                allocation::copy(bytemuck::cast_slice(&found), Purpose::Array)
            }
        }
    }
}
