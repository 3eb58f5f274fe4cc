//! The variables that have one value in each step, which are charted over time.

use std::collections::BTreeMap;

use serde::Serialize;
use slabwire::{Selection, Step, Variable};

use crate::catalogue::{Catalogue, MAX_FOLLOWED};
use crate::field;
use crate::source::{Need, fetch, is_subscribed};

/// The most scalars that are requested from one step because no subscription brought them. Each takes a round trip.
const MAX_REQUESTED: usize = 8;

/// A scalar's value in one step. A vector has a reading for each of its components.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Reading {
    pub variable: String,
    pub component: Option<String>,
    pub units: Option<String>,
    pub step: u64,
    pub time: Option<f64>,
    /// It has none if it is not finite.
    pub value: Option<f64>,
}

/// The last readings of each scalar that is followed.
#[derive(Default)]
pub struct Readings(BTreeMap<String, Vec<Reading>>);

pub fn need(variable: &Variable) -> Need {
    (variable.name().to_owned(), Selection::all().into())
}

pub fn read(step: &Step, variable: &Variable) -> slabwire::Result<Vec<Reading>> {
    let values = fetch(step, &need(variable), |array| field::quantities(array, variable))?;
    let mut components = field::components(variable).into_iter();
    let readings = values.into_iter().take(field::MAX_COMPONENTS).map(|value| Reading {
        variable: variable.name().to_owned(),
        component: components.next(),
        units: field::text(variable, "units").map(str::to_owned),
        step: step.index(),
        time: step.time(),
        value: value.is_finite().then_some(value),
    });
    Ok(readings.collect())
}

impl Readings {
    /// A scalar that cannot be fetched keeps its earlier reading, which names its own step.
    pub fn add_step(&mut self, step: &Step, catalogue: &Catalogue) {
        let present =
            catalogue.followed().filter(|known| step.variables().any(|own| own.name() == known.name()));
        let (brought, others): (Vec<_>, Vec<_>) = present.partition(|own| is_subscribed(step, &need(own)));
        for variable in brought.into_iter().chain(others.into_iter().take(MAX_REQUESTED)) {
            self.0.extend(read(step, variable).map(|readings| (variable.name().to_owned(), readings)));
        }
        if self.0.len() > 2 * MAX_FOLLOWED {
            self.0.retain(|_, readings| readings.iter().any(|reading| reading.step == step.index()));
        }
    }

    pub fn except<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = Reading> + 'a {
        self.0
            .iter()
            .filter(move |(name, _)| *name != variable)
            .flat_map(|(_, readings)| readings.iter().cloned())
    }
}
