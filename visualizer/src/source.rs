//! Fetches this rank's parts of a step. A part comes from a subscription if that was made in time, and is requested
//! otherwise.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use slabwire::{Array, Error, Reader, Result, Selection, Step, Variable};

use crate::field;
use crate::team::AgreedError;

/// The longest wait for a part that no subscription brought.
const GET_TIMEOUT: Duration = Duration::from_secs(120);

/// A variable's name, and this rank's part of it.
pub type Need = (String, Selection);

/// The subscriptions and cached coordinates of one reader. With the `follow` setting, a reader lasts for several
/// runs.
#[derive(Default)]
pub struct Source {
    labels: BTreeSet<String>,
    /// The positions that each coordinate variable gave. Those of static variables are fetched only once.
    positions: HashMap<String, Arc<[f64]>>,
    /// The warnings that have been printed in this run.
    warned_about: BTreeSet<String>,
}

impl Source {
    /// Forgets the last run's coordinates. The reader keeps its subscriptions until [`require`](Self::require)
    /// replaces them.
    pub fn begin_run(&mut self) {
        self.positions.clear();
        self.warned_about.clear();
    }

    /// Subscribes to these, and to nothing else.
    pub fn require(&mut self, reader: &mut Reader, needs: Vec<Need>) -> Result<()> {
        let labels = BTreeSet::from_iter(needs.iter().map(label));
        self.labels.difference(&labels).try_for_each(|old| reader.unsubscribe(old))?;
        for need in needs.into_iter().filter(|need| !self.labels.contains(&label(need))) {
            reader.subscribe_as(&label(&need), &need.0, need.1)?;
        }
        self.labels = labels;
        Ok(())
    }

    /// Returns all values of a coordinate variable.
    pub fn positions(&mut self, step: &Step, coordinate: &Variable) -> Result<Arc<[f64]>> {
        let name = coordinate.name();
        if !(coordinate.is_static() && self.positions.contains_key(name)) {
            let positions = fetch(step, &(name.to_owned(), Selection::all()), |array| {
                field::quantities(array, coordinate)
            })?;
            self.positions.insert(name.to_owned(), positions.into());
        }
        Ok(self.positions[name].clone())
    }

    /// Prints a warning, unless this run has had it before.
    pub fn warn_once(&mut self, warning: String) {
        if !self.warned_about.contains(&warning) {
            eprintln!("slabwire-view: {warning}");
            self.warned_about.insert(warning);
        }
    }
}

/// Passes a part of the step to `read`, and first requests it from the writer if no subscription brought it.
pub fn fetch<T>(step: &Step, need: &Need, read: impl FnOnce(&Array) -> Result<T>) -> Result<T> {
    if is_subscribed(step, need) {
        read(step.array(&label(need))?)
    } else {
        read(&step.get(&need.0, &need.1, GET_TIMEOUT)?)
    }
}

/// Returns whether a subscription has brought this part with the step.
pub fn is_subscribed(step: &Step, need: &Need) -> bool {
    let label = label(need);
    step.array(&label).is_ok() && step.selection(&label).is_ok_and(|selection| *selection == need.1)
}

/// Returns whether the writer may still have a step that the ranks failed to fetch. Going on to the next step would
/// then release it.
pub fn may_be_kept(error: &anyhow::Error) -> bool {
    // `Usage` says that the writer retains only what was subscribed.
    !matches!(
        error.downcast_ref::<AgreedError>().map(|agreed| &agreed.cause),
        None | Some(Some(Error::StepGone { .. } | Error::PeerLost { .. } | Error::Usage(_)))
    )
}

/// Returns an empty subscription to a variable that the step lacks. A writer that asks `wants` may be waiting for one
/// before it publishes the variable.
pub fn ask_for_absent(name: &str, variables: &[&Variable]) -> Option<Need> {
    let is_name = (1..=256).contains(&name.len()) && !name.contains('\0');
    (is_name && variables.iter().all(|own| own.name() != name))
        .then(|| (name.to_owned(), Selection::new([(0..0).into()])))
}

/// Returns the label of a need's subscription. Equal needs get the same label, and so share a subscription.
fn label(need: &Need) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{need:?}")))
}
