//! Where cells lie along one axis, and what that axis is called.

use std::sync::Arc;

use serde::Serialize;
use slabwire::Variable;

use crate::field;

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

/// An even grid of pixels around a curved slice. The vertical axis comes first.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Warp {
    pub rulers: [Ruler; 2],
    /// Where each pixel begins, and where the last ends.
    pub edges: [Vec<f64>; 2],
}

impl Ruler {
    /// Makes an axis that has no cells yet.
    pub fn named(name: &str, units: Option<&str>) -> Self {
        let placement = Placement::Even { origin: 0.0, spacing: 1.0 };
        Self {
            name: name.to_owned(),
            units: units.map(str::to_owned),
            is_downward: false,
            count: 0,
            placement,
        }
    }

    /// The same, with the name, the units and the direction of a coordinate.
    pub fn of_coordinate(coordinate: &Variable) -> Self {
        let is_downward =
            field::text(coordinate, "positive").is_some_and(|way| way.eq_ignore_ascii_case("down"));
        Self { is_downward, ..Self::named(coordinate.name(), field::text(coordinate, "units")) }
    }

    /// Gives it so many equal cells between two positions.
    pub fn spanning(self, (low, high): (f64, f64), count: usize) -> Self {
        let spacing = (high - low) / count as f64;
        Self { count, placement: Placement::Even { origin: low + spacing / 2.0, spacing }, ..self }
    }

    /// The index, with a fraction, at which an evenly spaced axis has this position.
    pub fn index_at(&self, position: f64) -> f64 {
        (position - self.position(0)) / self.spacing().unwrap_or(f64::NAN)
    }

    /// Makes an evenly spaced axis from the attributes `origin` and `spacing`, where a single number serves all axes.
    /// Without those attributes, the positions are the indices.
    pub fn even(variable: &Variable, axis: usize) -> Self {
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

    /// Returns the axis of a coordinate that has these positions: one for each of `count` cells, or their edges.
    pub fn placed(coordinate: &Variable, positions: Arc<[f64]>, count: usize) -> Self {
        let placement = if positions.len() == count {
            Placement::Centres(positions)
        } else {
            Placement::Edges(positions)
        };
        Self { count, placement, ..Self::of_coordinate(coordinate) }
    }
}
