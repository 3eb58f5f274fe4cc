//! Has the writer reduce the very numbers that are drawn: a component or a magnitude, unpacked by CF's attributes.

use slabwire::raw::{Query, levels};
use slabwire::{Array, Axis, Fold, Reduction, Selection, Variable};

use crate::field::{self, Packing};
use crate::source::{Need, Source};
use crate::subject::{Subject, Support};
use crate::team::ViewerRanks;
use crate::view::{Blocks, Patch, Role, View, drawn_shape, own_share};

/// One real number for each cell, point or particle of a variable.
pub struct Quantity<'a> {
    pub variable: &'a Variable,
    /// What is selected on the axes before those that are drawn, and on those after them.
    before: Vec<Axis>,
    after: Vec<Axis>,
    /// The lengths of the axes that are drawn.
    pub shape: &'a [usize],
    is_magnitude: bool,
    pub packing: Packing,
}

impl<'a> Quantity<'a> {
    /// Returns what a view shows of a subject, if the writer can reduce that.
    pub fn of(subject: &Subject<'a>, view: &View, source: &Source) -> Option<Self> {
        let variable = subject.variable;
        match subject.support {
            Support::Grid => Self::of_grid(variable, view, source),
            Support::Mesh { .. } if variable.association().is_none() => None,
            _ => {
                let (rows, components) = variable.shape().split_at_checked(1)?;
                let is_scalar = components.iter().all(|extent| *extent == 1);
                Self::new(
                    variable,
                    Vec::new(),
                    rows,
                    components,
                    if is_scalar { Some(0) } else { view.component },
                    source,
                )
            }
        }
    }

    pub fn of_grid(variable: &'a Variable, view: &View, source: &Source) -> Option<Self> {
        let outer = view.outer_indices(variable).into_iter().map(|index| Axis::Index(index as i64)).collect();
        let components = &variable.shape()[field::extents(variable).len()..];
        Self::new(variable, outer, drawn_shape(variable), components, view.component, source)
    }

    /// Asks for a reduction of these indices of the axes that are drawn.
    pub fn need(&self, drawn: impl IntoIterator<Item = Axis>, reduction: Reduction) -> Need {
        let axes = self.before.iter().copied().chain(drawn).chain(self.after.iter().copied());
        let reduction = if self.is_magnitude { reduction.of_magnitudes() } else { reduction };
        (self.variable.name().to_owned(), Query::Reduced(Selection::new(axes), reduction.of_finite()))
    }

    /// Asks for one value for each block with these sides.
    pub fn blocks(&self, drawn: impl IntoIterator<Item = Axis>, sides: &[usize], fold: Fold) -> Need {
        let stored = match fold {
            Fold::Min if self.packing.is_falling() => Fold::Max,
            Fold::Max if self.packing.is_falling() => Fold::Min,
            same => same,
        };
        self.need(drawn, Reduction::coarsen(sides, stored))
    }

    /// Returns the numbers that a reduction's values stand for.
    pub fn unpack(&self, values: &Array) -> slabwire::Result<Vec<f64>> {
        Ok(values.values::<f64>()?.iter().map(|value| self.packing.unpack(*value)).collect())
    }

    fn new(
        variable: &'a Variable,
        before: Vec<Axis>,
        shape: &'a [usize],
        components: &[usize],
        component: Option<usize>,
        source: &Source,
    ) -> Option<Self> {
        let packing = Packing::of(variable);
        let component = component.filter(|component| *component < components.iter().product());
        let is_magnitude = component.is_none() && !components.is_empty();
        let index = |component: usize, axis: usize| {
            component / components[axis + 1..].iter().product::<usize>() % components[axis]
        };
        let after = component
            .iter()
            .flat_map(|component| {
                (0..components.len()).map(|axis| Axis::Index(index(*component, axis) as i64))
            })
            .collect();
        let is_reducible = source.can_reduce(variable.name())
            && field::is_numeric(variable)
            && levels::of(variable).is_none()
            && !variable.shape().contains(&0)
            && !(is_magnitude && (components.len() > 1 || packing != Packing::NONE));
        is_reducible.then_some(Self { variable, before, after, shape, is_magnitude, packing })
    }
}

/// Returns this rank's part of a patch. The ranks divide the first axis that has several cells, so their parts
/// join in row-major order.
pub fn need_of(
    view: &View,
    patch: &Patch,
    variable: &Variable,
    quantity: Option<&Quantity>,
    team: &ViewerRanks,
) -> slabwire::Result<Need> {
    let name = variable.name().to_owned();
    let Patch { role, start, strides, count, blocks } = patch;
    // The subscription stays the same while the number of rows varies.
    if *role == Role::Line && view.zoom[0].is_none() && variable.is_appended() {
        let mut axes = vec![Axis::ALL; variable.shape().len()];
        axes[0] = Axis::every(strides[0] as i64);
        return Ok((name, own_share(axes, team)?.into()));
    }
    let split = count.iter().position(|&count| count > 1).unwrap_or(0);
    let axes = (0..count.len()).map(|axis| {
        let places = if axis == split { team.share(count[axis]) } else { 0..count[axis] };
        let [start, stop] =
            [places.start, places.end].map(|place| Some((start[axis] + place * strides[axis]) as i64));
        Axis::Slice { start, stop, step: if blocks.is_some() { 1 } else { strides[axis] as i64 } }
    });
    Ok(match blocks.zip(quantity) {
        Some((Blocks::Means, quantity)) => quantity.blocks(axes, strides, Fold::Mean),
        Some((Blocks::Maxima, quantity)) => quantity.blocks(axes, strides, Fold::Max),
        None => (name, view.select(variable, axes).into()),
    })
}
