//! Where a variable's cells lie along each of its axes, and what those axes are called.

use std::sync::Arc;

use serde::Serialize;
use slabwire::{Result, Step, Variable};

use crate::field;
use crate::source::Source;

/// One axis.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Ruler {
    pub name: String,
    pub units: Option<String>,
    /// Whether higher positions are drawn lower, as for a depth. CF says so with `positive = "down"`.
    pub is_downward: bool,
    #[serde(skip)]
    pub count: usize,
    #[serde(skip)]
    placement: Placement,
}

#[derive(Debug, Clone, PartialEq)]
enum Placement {
    Even {
        origin: f64,
        spacing: f64,
    },
    Centres(Arc<[f64]>),
    /// There is one more edge than there are cells.
    Edges(Arc<[f64]>),
}

/// Returns the rulers with which a variable is drawn. Whatever does not fit is passed over, and told in `notes`.
pub fn for_drawing(
    step: &Step,
    variable: &Variable,
    source: &mut Source,
    notes: &mut Vec<String>,
) -> Result<Vec<Ruler>> {
    let dims = field::dims(variable);
    let listed = field::coordinates(variable);
    let find = |name: &str| step.variables().find(|own| own.name() == name);
    // Beside `dims`, one text holds CF's list of names, in any order.
    let named = field::text(variable, "coordinates").filter(|_| dims.is_some());
    let mut unplaced = Vec::from_iter(named.iter().flat_map(|names| names.split_whitespace()));
    let mut rulers = Vec::new();
    for (axis, listed) in listed.into_iter().enumerate() {
        let mut ruler = Ruler::even(variable, axis);
        let dim = dims.as_ref().map(|dims| dims[axis]);
        let is_along = |name: &mut &str| {
            Some(*name) == dim || find(name).and_then(field::dims) == dim.map(|dim| vec![dim])
        };
        let along = unplaced.extract_if(.., is_along).next();
        let name = listed.filter(|_| named.is_none()).or(along).or(dim.filter(|dim| find(dim).is_some()));
        if let Some(name) = name {
            match ruler.placed_by(find(name), step, source)? {
                Ok(placed) => ruler = placed,
                Err(why) => {
                    notes.push(format!("The coordinate {name:?} {why}, so {} is evenly spaced.", ruler.name))
                }
            }
        }
        rulers.push(ruler);
    }
    // A scalar coordinate, such as the height of a surface field, places no axis.
    unplaced.retain(|name| find(name).is_none_or(|own| !own.shape().is_empty()));
    notes.extend(unplaced.iter().map(|name| {
        format!("The coordinate {name:?} is not used, since it does not run along one of the `dims`.")
    }));
    Ok(rulers)
}

/// Returns the rulers with which a variable is recorded. Their positions may be in any order.
#[cfg(feature = "hdf5")]
pub fn for_recording(step: &Step, variable: &Variable, source: &mut Source) -> Result<Vec<Ruler>> {
    let mut rulers = Vec::new();
    for (axis, name) in field::coordinates(variable).into_iter().enumerate() {
        let mut ruler = Ruler::even(variable, axis);
        let count = ruler.count;
        let fits =
            |own: &&Variable| Some(own.name()) == name && own.shape() == [count] && field::is_numeric(own);
        match (name, step.variables().find(fits)) {
            (_, Some(coordinate)) => {
                ruler.placement = Placement::Centres(source.positions(step, coordinate)?)
            }
            (Some(name), None) => {
                let of = variable.name();
                source.warn_once(format!(
                    "{name:?} is not {count} positions, so axis {axis} of {of:?} is evenly spaced"
                ));
            }
            (None, None) => {}
        }
        rulers.push(ruler);
    }
    Ok(rulers)
}

impl Ruler {
    /// Makes an evenly spaced axis from the attributes `origin` and `spacing`, where a single number serves all axes.
    /// Without those attributes, the positions are the indices.
    fn even(variable: &Variable, axis: usize) -> Self {
        let number = |key| {
            let numbers = variable.attributes().get(key)?.numbers()?;
            numbers
                .get(if numbers.len() == 1 { 0 } else { axis })
                .copied()
                .filter(|number| number.is_finite())
        };
        let origin = number("origin").unwrap_or(0.0);
        let spacing = number("spacing").filter(|step| *step != 0.0).unwrap_or(1.0);
        Self {
            name: field::dims(variable).map_or(format!("axis {axis}"), |dims| dims[axis].to_owned()),
            units: field::text(variable, "axis_units").map(str::to_owned),
            is_downward: false,
            count: variable.shape()[axis],
            placement: Placement::Even { origin, spacing },
        }
    }

    /// The distance between two cells, or `None` if they are not evenly spaced.
    pub fn spacing(&self) -> Option<f64> {
        if let Placement::Even { spacing, .. } = self.placement { Some(spacing) } else { None }
    }

    /// The middle of a cell.
    pub fn position(&self, cell: usize) -> f64 {
        match &self.placement {
            Placement::Even { origin, spacing } => origin + spacing * cell as f64,
            Placement::Centres(centres) => centres[cell],
            Placement::Edges(edges) => edges[cell].midpoint(edges[cell + 1]),
        }
    }

    /// Where a cell begins, or for `count` where the last one ends. Unless edges are given, cells meet halfway.
    pub fn edge(&self, cell: usize) -> f64 {
        let beyond = |end: f64, neighbour: Option<&f64>, side: f64| {
            neighbour.map_or(end + side / 2.0, |next| end + (end - next) / 2.0)
        };
        match &self.placement {
            Placement::Even { origin, spacing } => origin + spacing * (cell as f64 - 0.5),
            Placement::Edges(edges) => edges[cell],
            Placement::Centres(centres) if cell == 0 => beyond(centres[0], centres.get(1), -1.0),
            Placement::Centres(centres) if cell == self.count => {
                beyond(centres[cell - 1], centres.iter().nth_back(1), 1.0)
            }
            Placement::Centres(centres) => centres[cell - 1].midpoint(centres[cell]),
        }
    }

    /// The length from the first cell to the last. A single cell has its own length.
    pub fn length(&self) -> f64 {
        match self.count {
            1 => (self.edge(1) - self.edge(0)).abs(),
            count => (self.position(count - 1) - self.position(0)).abs(),
        }
    }

    /// Whether the first cell is drawn at the top, or at the right.
    pub fn is_mirrored(&self) -> bool {
        (self.edge(self.count) < self.edge(0)) != self.is_downward
    }

    /// The name, with the units if there are any.
    pub fn title(&self) -> String {
        field::with_units(&self.name, self.units.as_deref())
    }

    /// Returns this axis with the positions that a coordinate variable holds, or why those do not fit.
    fn placed_by(
        &self,
        coordinate: Option<&Variable>,
        step: &Step,
        source: &mut Source,
    ) -> Result<Result<Self, String>> {
        let count = self.count;
        let Some(coordinate) = coordinate else { return Ok(Err("is not in the step".into())) };
        let shape = coordinate.shape();
        if !field::is_numeric(coordinate) || (shape != [count] && shape != [count + 1]) {
            return Ok(Err(format!(
                "has the shape {shape:?}, and not {count} positions or {} cell edges",
                count + 1
            )));
        }
        let positions = source.positions(step, coordinate)?;
        let is_ordered = positions.is_sorted_by(|a, b| a < b) || positions.is_sorted_by(|a, b| a > b);
        if !is_ordered || !positions.iter().all(|at| at.is_finite()) {
            return Ok(Err("neither rises nor falls throughout".into()));
        }
        Ok(Ok(Self {
            name: coordinate.name().to_owned(),
            units: field::text(coordinate, "units").map(str::to_owned),
            is_downward: field::text(coordinate, "positive")
                .is_some_and(|way| way.eq_ignore_ascii_case("down")),
            count,
            placement: if shape == [count] {
                Placement::Centres(positions)
            } else {
                Placement::Edges(positions)
            },
        }))
    }
}
