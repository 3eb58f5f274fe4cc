//! A frame is what one view shows of one step. The ranks fetch its parts, and rank 0 assembles them.

use serde::Serialize;
use slabwire::{ElementType, Step, Variable};

use crate::field::{self, Ruler};
use crate::source::{Source, fetch};
use crate::team::ViewerRanks;
use crate::view::{Patch, Role};

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Frame {
    /// The run's id in hexadecimal, since JavaScript's numbers cannot hold 64 bits.
    pub run: String,
    pub step: u64,
    pub time: Option<f64>,
    pub parameters: Vec<Parameter>,
    pub variable: String,
    pub units: Option<String>,
    pub shape: Vec<usize>,
    pub components: Vec<String>,
    pub component: Option<usize>,
    pub rulers: Vec<Ruler>,
    pub parts: Vec<Part>,
    /// The lowest and highest finite value, if there are any.
    pub range: Option<(f64, f64)>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Part {
    #[serde(flatten)]
    pub patch: Patch,
    /// The positions of the part's cells along each axis.
    pub positions: Vec<Vec<f64>>,
    /// One value for each cell. A point has four: its value, and then z, y and x. The values travel after the JSON,
    /// and the page puts them here.
    #[serde(skip_serializing)]
    #[cfg_attr(test, ts(type = "Float64Array"))]
    pub values: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Parameter {
    name: String,
    kind: ParameterKind,
    value: f64,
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
    /// Fetches the patches of a variable. All ranks call it, and it fails on all if it fails on any. Only rank 0's
    /// frame has values.
    pub fn cut(
        step: &Step,
        variable: &Variable,
        component: Option<usize>,
        patches: Vec<Patch>,
        source: &mut Source,
        team: &ViewerRanks,
    ) -> anyhow::Result<Self> {
        let own = |patch: &Patch| {
            fetch(step, &patch.need(variable, team)?, |array| {
                let values = field::scalars(array, variable, component)?;
                if patch.role != Role::Points {
                    return Ok(values);
                }
                let rows = field::reals(array)?;
                let points = rows.chunks_exact(variable.shape()[1]).zip(values);
                Ok(points
                    .flat_map(|(at, value)| [value, at.get(2).copied().unwrap_or(0.0), at[1], at[0]])
                    .collect())
            })
        };
        let rulers = if field::is_points(variable) {
            Ok(Vec::new())
        } else {
            source.rulers(step, variable, team.rank() == 0, true)
        };
        let (rulers, values) = team.agree(
            rulers.and_then(|rulers| Ok((rulers, patches.iter().map(own).collect::<Result<Vec<_>, _>>()?))),
        )?;
        let parts = Vec::from_iter(patches.into_iter().zip(values).map(|(patch, values)| {
            let positions_on = |(axis, ruler): (usize, &Ruler)| {
                ruler.positions[patch.start[axis]..]
                    .iter()
                    .step_by(patch.strides[axis])
                    .take(patch.count[axis])
                    .copied()
                    .collect()
            };
            Part {
                positions: rulers.iter().enumerate().map(positions_on).collect(),
                values: team.gather(values),
                patch,
            }
        }));
        Ok(Self {
            run: format!("{:x}", step.run()),
            step: step.index(),
            time: step.time(),
            parameters: step.parameters().iter().map(Parameter::from).collect(),
            variable: variable.name().to_owned(),
            units: field::text(variable, "units").map(str::to_owned),
            shape: field::extents(variable).to_vec(),
            components: field::components(variable),
            component,
            rulers,
            range: range(parts.iter().flat_map(|part| {
                part.values.iter().step_by(if part.patch.role == Role::Points { 4 } else { 1 })
            })),
            parts,
        })
    }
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
