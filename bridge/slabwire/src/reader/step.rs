//! A step as the user of a reader sees it.

use std::sync::Arc;
use std::time::Duration;

use slabwire_data::compression::Bound;
use slabwire_data::mesh::{MeshSelection, names};
use slabwire_data::reduction::Reduction;
use slabwire_data::{Error, Parameter, Result, Selection, Variable};
use slabwire_job::Shared;
use slabwire_stream::reader::planning::Get;
use slabwire_stream::reader::query::{Outcome, Query};
use slabwire_stream::reader::state::{Delivery, ReaderState, Subscribed};
use slabwire_stream::{Array, Mesh};

/// One moment of the simulation, with the parts of it that this rank subscribed to.
#[derive(Debug)]
pub struct Step {
    delivery: Delivery,
    shared: Arc<Shared<ReaderState>>,
}

impl Step {
    pub(super) fn new(mut delivery: Delivery, shared: Arc<Shared<ReaderState>>) -> Self {
        for Subscribed { outcome, .. } in delivery.arrays.values_mut() {
            *outcome = std::mem::replace(outcome, Err(Error::Interrupted)).and_then(Outcome::finish);
        }
        Self { delivery, shared }
    }

    /// The writer's index for it.
    pub fn index(&self) -> u64 {
        self.delivery.offer.index
    }

    /// The simulated time that the writer's rank 0 gave it.
    pub fn time(&self) -> Option<f64> {
        self.delivery.offer.time
    }

    /// The writer's steps between the previous one that this reader got and this one. Aborted steps count.
    pub fn skipped(&self) -> u64 {
        self.delivery.offer.passed
    }

    /// Whether the writer ended no step before it, whatever its index.
    #[doc(hidden)]
    pub fn is_first_of_run(&self) -> bool {
        self.delivery.offer.step == 0
    }

    /// How long before `next` returned it the writer's rank 0 ended it. No clocks are compared for this.
    pub fn age(&self) -> Duration {
        self.delivery.offer.age
    }

    /// The same for all steps of one launch of the writer, and different for another launch.
    pub fn run(&self) -> u64 {
        self.delivery.run
    }

    /// All of its variables, subscribed or not.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.delivery.manifest.named()
    }

    /// The variables that the writer has left out because no reader wanted them. It is for the visualizer.
    #[doc(hidden)]
    pub fn declined(&self) -> impl Iterator<Item = &str> {
        self.delivery.manifest.declined.iter().map(String::as_str)
    }

    /// The largest error that the setting `compression` allows in a variable, if it allows any.
    #[doc(hidden)]
    pub fn error_bound(&self, variable: &Variable) -> Option<Bound> {
        self.shared.lock().error_bound(variable)
    }

    /// The writer's parameters, with the values that were in force for it.
    pub fn parameters(&self) -> &[Parameter] {
        &self.delivery.manifest.controls.parameters
    }

    /// Whether the writer takes steering commands from this reader.
    pub fn is_steerable(&self) -> bool {
        self.delivery.manifest.controls.is_steerable
    }

    /// The names or labels of the subscriptions that it has a variable for.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let arrays = self.delivery.arrays.iter().filter(|(_, own)| !matches!(own.query, Query::Mesh(_)));
        arrays.map(|(label, _)| label.as_str())
    }

    /// The names of all of its meshes, subscribed or not.
    pub fn meshes(&self) -> impl Iterator<Item = &str> {
        self.variables()
            .filter_map(|own| own.mesh().filter(|mesh| own.name()[mesh.len() + 1..] == *names::PIECES))
    }

    /// The selection that applied to a subscription in this step.
    pub fn selection(&self, name: &str) -> Result<&Selection> {
        self.subscribed(name)?.query.selection().ok_or_else(|| not_an_array(name))
    }

    /// What a subscription brought. It fails if the selection does not fit this step's shape.
    pub fn array(&self, name: &str) -> Result<&Array> {
        self.outcome(name)?.array().ok_or_else(|| not_an_array(name))
    }

    /// As [`array`](Self::array), but moves the array out of the step.
    pub fn take(&mut self, name: &str) -> Result<Array> {
        let taken =
            Err(Error::Usage(format!("{name:?} has been taken from this step already; keep the array")));
        self.array(name)?;
        match self.delivery.arrays.get_mut(name).map(|own| std::mem::replace(&mut own.outcome, taken)) {
            Some(Ok(Outcome::Array(array))) => Ok(array),
            _ => Err(self.unknown(name)),
        }
    }

    /// What a subscription to a mesh brought. Each call joins the pieces anew, so keep the result.
    pub fn mesh(&self, name: &str) -> Result<Mesh> {
        joined(name, self.outcome(name)?)
    }

    #[doc(hidden)]
    pub fn outcome(&self, label: &str) -> Result<&Outcome> {
        self.subscribed(label)?.outcome.as_ref().map_err(Error::clone)
    }

    /// The variable that a label stands for.
    #[doc(hidden)]
    pub fn name_of(&self, label: &str) -> Result<&str> {
        Ok(&self.subscribed(label)?.name)
    }

    #[doc(hidden)]
    pub fn query(&self, label: &str) -> Option<&Query> {
        self.delivery.arrays.get(label).map(|subscribed| &subscribed.query)
    }

    /// Fetches any part of any of its variables now. That takes a round trip, and works while the writer holds
    /// the step: until `next` is called, unless the writer runs out of memory, and for as long as it is the
    /// writer's newest. Otherwise the error is [`Error::StepGone`]. Static variables are never gone.
    ///
    /// It first matches the selection against the writer's blocks, on this thread. `timeout` covers that too.
    pub fn get(&self, name: &str, selection: &Selection, timeout: Duration) -> Result<Array> {
        self.get_array(name, &selection.clone().into(), timeout)
    }

    /// As [`get`](Self::get), but the writer's ranks reduce the selection, and only the result comes.
    pub fn get_reduced(
        &self,
        name: &str,
        selection: &Selection,
        reduction: &Reduction,
        timeout: Duration,
    ) -> Result<Array> {
        reduction.check(name)?;
        self.get_array(name, &Query::Reduced(selection.clone(), reduction.clone()), timeout)
    }

    /// As [`get`](Self::get), for any part of a mesh.
    pub fn get_mesh(&self, name: &str, selection: &MeshSelection, timeout: Duration) -> Result<Mesh> {
        selection.check(name)?;
        joined(name, &self.ask(name, &Query::Mesh(selection.clone()), timeout)?)
    }

    #[doc(hidden)]
    pub fn ask(&self, name: &str, query: &Query, timeout: Duration) -> Result<Outcome> {
        self.shared.check_process()?;
        let is_static = match query {
            Query::Mesh(_) => self.meshes().any(|mesh| mesh == name).then_some(false),
            _ => self.delivery.manifest.find(name).map(|variable| variable.is_static()),
        };
        if !is_static.ok_or_else(|| self.unknown(name))? && self.delivery.manifest.edition.is_some() {
            return Err(Error::Usage(format!(
                "the writer has retain = \"subscribed\", so there is no more of {name:?} to get; subscribe to it"
            )));
        }
        let outcome = self.fetch(name, query, timeout);
        self.shared.lock().note_get(&self.delivery.offer, name, outcome.as_ref().err());
        outcome?.finish()
    }

    fn get_array(&self, name: &str, query: &Query, timeout: Duration) -> Result<Array> {
        match self.ask(name, query, timeout)? {
            Outcome::Array(array) => Ok(array),
            _ => Err(not_an_array(name)),
        }
    }

    fn fetch(&self, name: &str, query: &Query, timeout: Duration) -> Result<Outcome> {
        let Delivery { offer, manifest, .. } = &self.delivery;
        let waiting_for = || format!("{name:?} of step {} to arrive", self.index());
        let mut wait = self.shared.begin_wait(timeout);
        let mut get =
            Get::new(&self.shared, offer, manifest, name, query)?.ok_or_else(|| self.unknown(name))?;
        self.shared.wake_background();
        let found = wait.until(|state| get.find_blocks(state), |_| waiting_for());
        get.end_search(&mut self.shared.lock());
        let request = found.and_then(|()| get.start(&self.shared, &mut || wait.check(waiting_for)))?;
        self.shared.wake_background();
        let outcome = wait.until(|state| state.get_outcome(request, self.index()), |_| waiting_for());
        self.shared.lock().forget(request);
        self.shared.wake_background();
        outcome
    }

    fn subscribed(&self, name: &str) -> Result<&Subscribed> {
        self.delivery.arrays.get(name).ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Error {
        let remedy = match self.delivery.manifest.find(name) {
            Some(_) => {
                format!(
                    "it came with {:?}; subscribe to this one before the first step, or use get",
                    Vec::from_iter(self.delivery.arrays.keys().take(50))
                )
            }
            None if self.meshes().any(|mesh| mesh == name) => {
                "it is a mesh; use subscribe_mesh before the first step, or get_mesh".to_owned()
            }
            None => format!(
                "its variables are {:?}",
                self.variables().map(Variable::name).take(50).collect::<Vec<_>>()
            ),
        };
        Error::UnknownVariable { name: name.to_owned(), step: self.index(), remedy }
    }
}

fn joined(name: &str, outcome: &Outcome) -> Result<Mesh> {
    match outcome {
        Outcome::Mesh(pieces) => pieces.join(),
        _ => Err(Error::Usage(format!(
            "the subscription {name:?} is to an array; use subscribe_mesh for a mesh"
        ))),
    }
}

fn not_an_array(name: &str) -> Error {
    Error::Usage(format!("the subscription {name:?} is to a mesh; take it as a mesh"))
}
