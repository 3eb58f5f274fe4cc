//! The step that the user has, and whether the user really got all that was asked of it.

use std::collections::BTreeMap;

use slabwire_data::Error;

/// A step that the user has taken and not released.
#[derive(Debug)]
pub(super) struct CurrentStep {
    /// The number of its offer.
    pub offer: u64,
    /// A subscription does not fit its shape.
    has_misfit: bool,
    /// The variables whose last `get` failed, each with the error.
    failed_gets: BTreeMap<String, Error>,
}

impl CurrentStep {
    pub fn new(offer: u64, has_misfit: bool) -> Self {
        Self { offer, has_misfit, failed_gets: BTreeMap::new() }
    }

    pub fn note_get(&mut self, name: &str, error: Option<&Error>) {
        match error {
            Some(error) => self.failed_gets.insert(name.to_owned(), error.clone()),
            None => self.failed_gets.remove(name),
        };
    }

    /// Whether anything that the user asked for has failed. A program that then closes has probably given up.
    pub fn has_any_failure(&self) -> bool {
        self.has_misfit || !self.failed_gets.is_empty()
    }

    /// Whether data that exists has failed to arrive. A selection that does not fit the step asks for no such data.
    pub fn lacks_data(&self) -> bool {
        self.failed_gets.values().any(|error| !matches!(error, Error::Invalid(_) | Error::StepVoid { .. }))
    }
}
