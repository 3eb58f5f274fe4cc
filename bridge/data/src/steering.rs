//! Parameters that readers may change, and what readers ask of a run.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Attribute, ElementType, Error, Result, check_name};

const MAX_PARAMETERS: usize = 1024;

/// Up to here an `f64` holds every integer.
const MAX_INTEGER: f64 = (1u64 << 53) as f64;

/// A number, an integer or a switch of the simulation, with the value that was in force for a step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub element: ElementType,
    #[doc(hidden)]
    pub value: f64,
    #[doc(hidden)]
    pub range: RangeInclusive<f64>,
}

/// A writer's parameters, in the order of their declaration.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Controls {
    /// Whether the writer calls `steer`, and so follows readers' commands.
    pub is_steerable: bool,
    pub parameters: Vec<Parameter>,
}

/// What a reader asks of the writer.
#[derive(Debug, Clone, PartialEq)]
pub enum SteerCommand {
    /// Gives the parameter of this name a new value.
    Set(String, f64),
    Pause,
    Resume,
    /// Pauses after one more step.
    Step,
}

/// The commands that rank 0 has heard and not yet followed.
#[derive(Debug, Default)]
pub struct SteerCommands {
    pub changes: BTreeMap<String, f64>,
    is_paused: bool,
    /// The single steps that the run may still make while it is paused.
    steps: u32,
}

impl Parameter {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `F64`, `I64` or `Bool`.
    pub fn element_type(&self) -> &ElementType {
        &self.element
    }

    /// A switch is 0 or 1.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// The values that it may take.
    pub fn range(&self) -> RangeInclusive<f64> {
        self.range.clone()
    }

    fn check(&self, value: f64) -> Result<()> {
        let is_whole = self.element != ElementType::F64;
        if self.range.contains(&value) && !(is_whole && value.fract() != 0.0) {
            return Ok(());
        }
        let name = &self.name;
        let (low, high) = self.range().into_inner();
        let kind = if is_whole { "an integer" } else { "a number" };
        Err(Error::Invalid(format!("{name:?} cannot be {value}; give {kind} from {low} to {high}")))
    }
}

impl Controls {
    pub fn declare(&mut self, name: &str, value: Attribute, range: RangeInclusive<f64>) -> Result<()> {
        check_name("a parameter", name)?;
        let refusal = |problem: String| Err(Error::Invalid(format!("the parameter {name:?} {problem}")));
        let (element, value, range, most) = match value {
            Attribute::Number(value) => (ElementType::F64, value, range, f64::MAX),
            Attribute::Integer(value) => (ElementType::I64, value as f64, range, MAX_INTEGER),
            Attribute::Boolean(value) => (ElementType::Bool, value.into(), 0.0..=1.0, 1.0),
            other => return refusal(format!("is {other:.200?}; give one number, integer or boolean")),
        };
        if !(range.start().abs() <= most && range.end().abs() <= most) || range.is_empty() {
            return refusal(format!(
                "has the range {range:?}; give two ends, the lower first, within ±{most:e}"
            ));
        }
        let new = Parameter { name: name.to_owned(), element, value, range };
        new.check(value)?;
        match self.parameters.iter().position(|old| old.name == name) {
            Some(place) => self.parameters[place] = new,
            None if self.parameters.len() < MAX_PARAMETERS => self.parameters.push(new),
            None => return refusal(format!("is one more than the {MAX_PARAMETERS} that a writer can have")),
        }
        Ok(())
    }

    pub fn find(&self, name: &str) -> Result<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.parameters.iter().map(Parameter::name).take(50));
            Error::Invalid(format!("there is no parameter {name:.300?}; the writer has declared {names:?}"))
        })
    }

    pub fn check(&self, command: &SteerCommand) -> Result<()> {
        match command {
            _ if !self.is_steerable => Err(Error::Usage(
                "the writer takes no steering commands; it must call steer, and this reader must have had a step since"
                    .into(),
            )),
            SteerCommand::Set(name, value) => self.find(name)?.check(*value),
            _ => Ok(()),
        }
    }

    /// Applies the changes that are still valid. A parameter may have been declared anew since a change was checked.
    pub fn change(&mut self, changes: &BTreeMap<String, f64>) {
        for parameter in &mut self.parameters {
            if let Some(&value) =
                changes.get(&parameter.name).filter(|&&value| parameter.check(value).is_ok())
            {
                parameter.value = value;
            }
        }
    }

    /// Returns the same parameters, for a stream that records them and cannot be steered.
    pub fn unheeded(&self) -> Self {
        Self { is_steerable: false, ..self.clone() }
    }
}

impl SteerCommands {
    pub fn note(&mut self, command: SteerCommand) {
        match command {
            SteerCommand::Set(name, value) => drop(self.changes.insert(name, value)),
            SteerCommand::Pause | SteerCommand::Resume => {
                self.is_paused = command == SteerCommand::Pause;
                self.steps = 0;
            }
            SteerCommand::Step => {
                self.is_paused = true;
                self.steps = self.steps.saturating_add(1);
            }
        }
    }

    /// Whether the run may make a step. During a pause, that uses up one of the single steps.
    pub fn may_go_on(&mut self) -> bool {
        !self.is_paused || self.steps.checked_sub(1).map(|left| self.steps = left).is_some()
    }
}
