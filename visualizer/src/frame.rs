//! A frame is what one view shows of one step. The ranks fetch its parts, and rank 0 assembles them.

use std::time::Instant;

use serde::Serialize;
use slabwire::{ElementType, Step, Variable};

use crate::field::{self, Kind};
use crate::rulers::{self, Ruler};
use crate::scalars::{self, Reading};
use crate::source::{Source, fetch};
use crate::team::ViewerRanks;
use crate::view::{Patch, Role, View, drawn_shape};

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Frame {
    /// The run's id in hexadecimal, since JavaScript's numbers cannot hold 64 bits.
    pub run: String,
    pub step: u64,
    pub time: Option<f64>,
    pub parameters: Vec<Parameter>,
    /// The view that it was made for.
    pub view: View,
    pub variable: String,
    pub kind: Kind,
    pub units: Option<String>,
    /// The axes before the last three, each of which is held at one index.
    pub outer: Vec<OuterAxis>,
    /// The lengths of the axes that are drawn.
    pub shape: Vec<usize>,
    pub components: Vec<String>,
    pub component: Option<usize>,
    pub rulers: Vec<Ruler>,
    pub parts: Vec<Part>,
    /// The lowest and highest finite value, if there are any.
    pub range: Option<(f64, f64)>,
    /// The variable's own readings if it is a scalar. For the page, the last ones of the other scalars follow.
    pub scalars: Vec<Reading>,
    /// What the variable's attributes say that could not be honoured.
    pub notes: Vec<String>,
    /// When the simulation ended the step.
    #[serde(skip)]
    pub ended_at: Option<Instant>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct OuterAxis {
    pub ruler: Ruler,
    pub extent: usize,
    pub index: usize,
    pub position: f64,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Part {
    #[serde(flatten)]
    pub patch: Patch,
    /// The positions of the part's cells along each axis.
    pub positions: Vec<Vec<f64>>,
    /// Where each of those cells begins, and where the last ends. A cell of a thinned part also covers those left out after it.
    pub edges: Vec<Vec<f64>>,
    /// One value for each cell. A point has four: its value, and then z, y and x. The values travel after the JSON,
    /// and the page puts them here.
    #[serde(skip_serializing)]
    #[cfg_attr(test, ts(type = "Float64Array"))]
    pub values: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Parameter {
    pub name: String,
    kind: ParameterKind,
    pub value: f64,
    range: (f64, f64),
}

/// Which control the page shows for a parameter.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum ParameterKind {
    Switch,
    Integer,
    Number,
}

impl Frame {
    /// Fetches what a view shows of a variable, with at most `cells` cells in the volume. All ranks call it, and it fails on
    /// all if it fails on any. Only rank 0's frame has values.
    pub fn cut(
        step: &Step,
        variable: &Variable,
        view: &View,
        cells: usize,
        source: &mut Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<Self> {
        let kind = field::kind(variable).map_err(anyhow::Error::msg)?;
        let patches = view.patches(variable, cells);
        let mut notes = field::mismatches(variable);
        let is_empty = variable.shape().contains(&0) && !field::is_points(variable);
        notes.extend(is_empty.then(|| "It has no elements in this step.".to_owned()));
        let own = |patch: &Patch| {
            fetch(step, &view.need(patch, variable, team)?, |array| {
                let values = field::scalars(array, variable, view.component)?;
                if patch.role != Role::Points {
                    return Ok(values);
                }
                let rows = field::quantities(array, variable)?;
                let points = rows.chunks_exact(variable.shape()[1]).zip(values);
                Ok(points
                    .flat_map(|(at, value)| [value, at.get(2).copied().unwrap_or(0.0), at[1], at[0]])
                    .collect())
            })
        };
        let mut fetch_all = || {
            let has_axes = !(kind == Kind::Scalar || is_empty || field::is_points(variable));
            let rulers =
                if has_axes { rulers::for_drawing(step, variable, source, &mut notes)? } else { Vec::new() };
            let scalars = if kind == Kind::Scalar { scalars::read(step, variable)? } else { Vec::new() };
            Ok::<_, slabwire::Error>((
                rulers,
                scalars,
                patches.iter().map(own).collect::<Result<Vec<_>, _>>()?,
            ))
        };
        let (rulers, scalars, values) = team.agree(fetch_all())?;
        let mut rulers = rulers.into_iter();
        let outer = view.outer_indices(variable).into_iter().zip(&mut rulers);
        let outer = outer
            .map(|(index, ruler)| OuterAxis {
                extent: ruler.count,
                index,
                position: ruler.position(index),
                ruler,
            })
            .collect();
        let rulers = Vec::from_iter(rulers);
        let parts = Vec::from_iter(
            patches
                .into_iter()
                .zip(values)
                .map(|(patch, values)| Part::new(patch, &rulers, team.gather(values))),
        );
        Ok(Self {
            run: run_name(step),
            step: step.index(),
            time: step.time(),
            parameters: step.parameters().iter().map(Parameter::from).collect(),
            view: view.clone(),
            variable: variable.name().to_owned(),
            kind,
            units: field::text(variable, "units").map(str::to_owned),
            outer,
            shape: drawn_shape(variable).to_vec(),
            components: field::components(variable),
            component: view.component,
            rulers,
            range: range(parts.iter().flat_map(|part| {
                part.values.iter().step_by(if part.patch.role == Role::Points { 4 } else { 1 })
            })),
            parts,
            scalars,
            notes,
            ended_at: Instant::now().checked_sub(step.age()),
        })
    }
}

impl Part {
    fn new(patch: Patch, rulers: &[Ruler], values: Vec<f64>) -> Self {
        let cells = |axis: usize, more: usize| {
            let cells = (patch.start[axis]..).step_by(patch.strides[axis]).take(patch.count[axis] + more);
            cells.map(move |cell| cell.min(rulers[axis].count))
        };
        let axes = || rulers.iter().enumerate();
        Self {
            positions: axes()
                .map(|(axis, ruler)| cells(axis, 0).map(|cell| ruler.position(cell)).collect())
                .collect(),
            edges: axes()
                .map(|(axis, ruler)| cells(axis, 1).map(|cell| ruler.edge(cell)).collect())
                .collect(),
            values,
            patch,
        }
    }
}

/// Returns the id of a step's run, as frames give it.
pub fn run_name(step: &Step) -> String {
    format!("{:x}", step.run())
}

/// Returns the lowest and highest of the finite values.
pub fn range<'a>(values: impl Iterator<Item = &'a f64>) -> Option<(f64, f64)> {
    let ends = values
        .filter(|value| value.is_finite())
        .fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
    (ends.0 <= ends.1).then_some(ends)
}

impl From<&slabwire::Parameter> for Parameter {
    fn from(own: &slabwire::Parameter) -> Self {
        let kind = match own.element_type() {
            ElementType::Bool => ParameterKind::Switch,
            ElementType::I64 => ParameterKind::Integer,
            _ => ParameterKind::Number,
        };
        Self { name: own.name().to_owned(), kind, value: own.value(), range: own.range().into_inner() }
    }
}
