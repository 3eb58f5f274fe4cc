//! All that a run has put or offered so far. A variable stays known in steps that lack it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use slabwire::{Step, Variable};

use crate::field::{self, Kind};
use crate::subject::{Subjects, is_bookkeeping};

/// A run that names a new variable in every step must not fill the memory. Beyond this many, absent ones are forgotten.
const MAX_VARIABLES: usize = 10_000;

/// The most scalars that are followed before anyone has chosen them.
pub const MAX_FOLLOWED: usize = 256;

/// One line of the page's list of variables.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    /// How it is drawn. It has no kind if it cannot be drawn, or has not been put yet.
    pub kind: Option<Kind>,
    /// Why it cannot be drawn.
    pub reason: Option<String>,
    /// Whether the simulation has left it out because no reader wanted it.
    pub is_on_request: bool,
    /// Whether it is a scalar whose values come with every frame.
    pub is_followed: bool,
}

#[derive(Default)]
pub struct Catalogue {
    /// Each variable as it last was.
    variables: BTreeMap<String, Variable>,
    on_request: BTreeSet<String>,
}

impl Catalogue {
    pub fn add<'a>(&mut self, variables: impl Iterator<Item = &'a Variable>) {
        if self.variables.len().max(self.on_request.len()) > MAX_VARIABLES {
            *self = Self::default();
        }
        self.variables.extend(
            variables
                .filter(|own| !is_bookkeeping(own))
                .map(|variable| (variable.name().to_owned(), variable.clone())),
        );
    }

    pub fn add_step(&mut self, step: &Step) {
        self.add(step.variables());
        self.on_request.extend(step.declined().map(str::to_owned));
    }

    pub fn variables(&self) -> Vec<&Variable> {
        self.variables.values().collect()
    }

    pub fn is_on_request(&self, name: &str) -> bool {
        self.on_request.contains(name)
    }

    /// The scalars to fetch from every step. One that is computed only on request is left out, since it may be costly.
    pub fn followed(&self) -> impl Iterator<Item = &Variable> {
        let is_followed = |own: &&Variable| {
            field::kind(own) == Ok(Kind::Scalar) && !own.is_appended() && !self.is_on_request(own.name())
        };
        self.variables.values().filter(is_followed).take(MAX_FOLLOWED)
    }

    pub fn entries(&self, subjects: &Subjects) -> Vec<Entry> {
        let names = BTreeSet::from_iter(self.variables.keys().chain(&self.on_request));
        let followed = BTreeSet::from_iter(self.followed().map(Variable::name));
        let entry = |name: &String| {
            let kind = subjects.find(name).map(|variable| subjects.of(variable)?.kind());
            Entry {
                name: name.clone(),
                kind: kind.clone().and_then(Result::ok),
                reason: kind.and_then(Result::err),
                is_on_request: self.is_on_request(name),
                is_followed: followed.contains(name.as_str()),
            }
        };
        names.into_iter().map(entry).collect()
    }
}
