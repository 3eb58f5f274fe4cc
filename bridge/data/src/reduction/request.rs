//! A reduction as the user asks for it, before the variable is known.

use super::batches::Source;
use super::cells::Fold;
use super::computation::{Computation, MAX_BINS, Operation};
use crate::manifest::Manifest;
use crate::mesh::{Association, names};
use crate::numbers::is_real;
use crate::{ElementType, Error, Result, Variable, check_name};

/// What the writer's ranks are to compute from a selection, so that only the result crosses the link.
///
/// NaN, fill values and unwritten cells are left out. Values are taken as `f64`.
#[derive(Debug, Clone, PartialEq)]
pub struct Reduction {
    request: Request,
    weights: Option<String>,
    is_of_magnitudes: bool,
    is_of_finite: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum Request {
    /// It needs nothing of the selection's shape.
    Ready(Operation),
    Along(Fold, Option<Vec<isize>>),
    Coarsen(Fold, Vec<usize>),
}

impl Reduction {
    /// One record, which [`Stats`](super::Stats) can hold.
    pub fn stats() -> Self {
        Self::new(Request::Ready(Operation::Stats))
    }

    /// How many values lie in each of `bins` equal bins, as `i64`. The last bin holds its upper edge too. Without a range, the
    /// bins reach from the lowest value to the highest.
    pub fn histogram(bins: usize, range: Option<(f64, f64)>) -> Self {
        Self::new(Request::Ready(Operation::Histogram { bins, range, is_log: false }))
    }

    /// The selected array less these of its axes, or less all. A negative axis counts from the last.
    pub fn along(fold: Fold, axes: Option<&[isize]>) -> Self {
        Self::new(Request::Along(fold, axes.map(<[isize]>::to_vec)))
    }

    /// One value for each block of so many cells. Give one factor for all axes, or one for each. The last blocks may be smaller.
    pub fn coarsen(factors: &[usize], fold: Fold) -> Self {
        Self::new(Request::Coarsen(fold, factors.to_vec()))
    }

    /// A record for each value from `low` to `high`, in row-major order. Its `index`, an `i64`, counts the elements of the
    /// selected array, and its `value` is an `f64`.
    pub fn between(low: f64, high: f64) -> Self {
        Self::new(Request::Ready(Operation::Between { low, high }))
    }

    /// Weights a mean or a sum by another variable, whose shape NumPy would broadcast to this one's. A rank must hold
    /// the weights of the values that it holds.
    pub fn weighted_by(self, variable: &str) -> Self {
        Self { weights: Some(variable.to_owned()), ..self }
    }

    /// For the visualizer: a histogram whose bins are equal on a logarithmic scale, if any value is above 0.
    #[doc(hidden)]
    pub fn log_histogram(bins: usize) -> Self {
        Self::new(Request::Ready(Operation::Histogram { bins, range: None, is_log: true }))
    }

    /// For the visualizer: leaves out infinities too.
    #[doc(hidden)]
    pub fn of_finite(self) -> Self {
        Self { is_of_finite: true, ..self }
    }

    /// For the visualizer: reduces the lengths of the vectors along the last axis, which the selection leaves out.
    #[doc(hidden)]
    pub fn of_magnitudes(self) -> Self {
        Self { is_of_magnitudes: true, ..self }
    }

    #[doc(hidden)]
    pub fn is_of_magnitudes(&self) -> bool {
        self.is_of_magnitudes
    }

    /// The other variables that it may need of a step.
    #[doc(hidden)]
    pub fn companions(&self, name: &str) -> impl Iterator<Item = String> {
        let ghosts = name.split_once('/').map(|(mesh, _)| names::of(mesh, names::GHOSTS));
        self.weights.clone().into_iter().chain(ghosts)
    }

    /// Finds the faults that do not depend on the variable.
    #[doc(hidden)]
    pub fn check(&self, name: &str) -> Result<()> {
        self.weights.iter().try_for_each(|weights| check_name("a variable", weights))?;
        let can_be_weighted = matches!(
            self.request,
            Request::Along(Fold::Mean | Fold::Sum, _) | Request::Coarsen(Fold::Mean | Fold::Sum, _)
        );
        let problem = match &self.request {
            _ if self.weights.is_some() && !can_be_weighted => {
                "has weights, which only a mean or a sum can have".to_owned()
            }
            Request::Ready(Operation::Histogram { bins, .. }) if !(1..=MAX_BINS).contains(bins) => {
                format!("has {bins} bins; give from 1 to {MAX_BINS}")
            }
            Request::Ready(own @ Operation::Histogram { range: Some((low, high)), .. })
                if !own.is_sound(&[]) =>
            {
                format!("has the range from {low} to {high}; give finite numbers, the lower first")
            }
            Request::Ready(own @ Operation::Between { low, high }) if !own.is_sound(&[]) => {
                format!("looks for values from {low} to {high}; give numbers, the lower first")
            }
            Request::Coarsen(_, factors) if factors.contains(&0) || factors.is_empty() => {
                format!("has the factors {factors:?}; give 1 or more")
            }
            _ => return Ok(()),
        };
        Err(invalid(name, problem))
    }

    /// Says how the values of a variable are to be read.
    #[doc(hidden)]
    pub fn source(&self, variable: &Variable, manifest: &Manifest) -> Result<Source> {
        let name = variable.name();
        let (element, parts) = match variable.element_type() {
            ElementType::Complex32 => (ElementType::F32, 2),
            ElementType::Complex64 => (ElementType::F64, 2),
            element if is_real(element) => (element.clone(), 1),
            _ => {
                return Err(invalid(
                    name,
                    "needs numbers, and it holds records; put the field as a variable of its own".into(),
                ));
            }
        };
        let components = variable.shape().last().filter(|_| self.is_of_magnitudes).copied();
        let weights =
            self.weights.as_ref().map(|weights| check_weights(variable, weights, manifest)).transpose()?;
        // Ghosts are flags for cells, or else for particles.
        let ghosts = variable.mesh().zip(variable.association()).and_then(|(mesh, on)| {
            let has_cells = crate::mesh::CellType::ALL
                .iter()
                .any(|own| manifest.find(&names::of(mesh, &names::cells(*own))).is_some());
            manifest.find(&names::of(mesh, names::GHOSTS)).filter(|_| has_cells == (on == Association::Cells))
        });
        Ok(Source {
            variable: name.to_owned(),
            is_static: variable.is_static(),
            element,
            width: parts * components.unwrap_or(1),
            is_magnitude: parts > 1 || components.is_some(),
            marks: [
                variable.missing_marks(),
                if self.is_of_finite { vec![f64::INFINITY, f64::NEG_INFINITY] } else { Vec::new() },
            ]
            .concat(),
            weights: weights.map(|weights| (weights.name.clone(), weights.missing_marks())),
            ghosts: ghosts.map(|ghosts| ghosts.name.clone()),
        })
    }

    /// Returns what to compute from a selection of this shape, and the shape of the result if that is known already.
    #[doc(hidden)]
    pub fn resolve(&self, source: Source, shape: &[usize]) -> Result<(Computation, Option<Vec<usize>>)> {
        let misfit = |what: String| {
            invalid(&source.variable, format!("has {what}, but the selection has the shape {shape:?}"))
        };
        let (operation, result) = match &self.request {
            Request::Ready(operation @ Operation::Histogram { bins, .. }) => {
                (operation.clone(), Some(vec![*bins]))
            }
            Request::Ready(operation @ Operation::Between { .. }) => (operation.clone(), None),
            Request::Ready(operation) => (operation.clone(), Some(Vec::new())),
            Request::Along(fold, axes) => {
                let mut is_folded = vec![axes.is_none(); shape.len()];
                for axis in axes.iter().flatten() {
                    let place =
                        if *axis < 0 { shape.len().checked_add_signed(*axis) } else { Some(*axis as usize) };
                    match place.and_then(|place| is_folded.get_mut(place)) {
                        Some(own @ false) => *own = true,
                        _ => {
                            return Err(misfit(format!(
                                "the axes {:?}",
                                axes.as_deref().unwrap_or_default()
                            )));
                        }
                    }
                }
                let factors =
                    is_folded.iter().map(|is_folded| if *is_folded { usize::MAX } else { 1 }).collect();
                let kept = shape.iter().zip(is_folded).filter(|(_, is_folded)| !is_folded);
                (Operation::Fold { fold: *fold, factors }, Some(kept.map(|(extent, _)| *extent).collect()))
            }
            Request::Coarsen(fold, factors) => {
                let factors = match factors[..] {
                    [factor] => vec![factor; shape.len()],
                    _ if factors.len() == shape.len() => factors.clone(),
                    _ => return Err(misfit(format!("the factors {factors:?}"))),
                };
                let result =
                    shape.iter().zip(&factors).map(|(extent, factor)| extent.div_ceil(*factor)).collect();
                // This largest factor stands for an axis that is folded whole, even if it is empty.
                let factors = factors.into_iter().map(|factor| factor.min(usize::MAX - 1)).collect();
                (Operation::Fold { fold: *fold, factors }, Some(result))
            }
        };
        Ok((Computation { source, shape: shape.to_vec(), operation }, result))
    }

    fn new(request: Request) -> Self {
        Self { request, weights: None, is_of_magnitudes: false, is_of_finite: false }
    }
}

impl std::str::FromStr for Fold {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "mean" => Ok(Self::Mean),
            "sum" => Ok(Self::Sum),
            "min" => Ok(Self::Min),
            "max" => Ok(Self::Max),
            _ => Err(Error::Invalid(format!(
                "values cannot be reduced by {name:.100?}; use \"mean\", \"sum\", \"min\" or \"max\""
            ))),
        }
    }
}

fn check_weights<'a>(variable: &Variable, name: &str, manifest: &'a Manifest) -> Result<&'a Variable> {
    let fault =
        |problem: String| invalid(variable.name(), format!("is weighted by {name:?}, which {problem}"));
    let weights = manifest.find(name).ok_or_else(|| fault("the step lacks; put it too".into()))?;
    let (own, theirs) = (variable.shape(), weights.shape());
    // Rows have a weight for each row. Other variables line up at their last axes.
    let first = if weights.is_appended() { Some(0) } else { own.len().checked_sub(theirs.len()) };
    let lined_up = first.and_then(|first| own.get(first..first + theirs.len()));
    let fits =
        lined_up.is_some_and(|own| own.iter().zip(theirs).all(|(own, theirs)| own == theirs || *theirs == 1));
    if !fits || !is_real(weights.element_type()) || weights.is_appended() != variable.is_appended() {
        return Err(fault(format!(
            "is {}; give real numbers that broadcast to {}",
            weights.array.form(),
            variable.array.form()
        )));
    }
    Ok(weights)
}

fn invalid(name: &str, problem: String) -> Error {
    Error::Invalid(format!("reduction of {name:?} {problem}"))
}
