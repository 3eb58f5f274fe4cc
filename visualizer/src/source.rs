//! Fetches this rank's parts of a step. A part comes from a subscription if that was made in time, and is requested
//! otherwise.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use slabwire::{Array, ElementType, Error, Reader, Result, Selection, Step, Variable};

use crate::field::{self, Ruler};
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
    positions: HashMap<String, Vec<f64>>,
    /// The coordinate variables that have been warned about in this run.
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

    /// Returns a ruler for each of the variable's axes in space. If they are to be drawn, their positions must rise
    /// or fall.
    pub fn rulers(
        &mut self,
        step: &Step,
        variable: &Variable,
        should_warn: bool,
        is_drawn: bool,
    ) -> Result<Vec<Ruler>> {
        let mut rulers = Vec::new();
        for (axis, name) in field::coordinates(variable).into_iter().enumerate() {
            let mut ruler = Ruler::even(variable, axis);
            match name.map(|name| (name, self.ruler_from_coordinate(step, name, ruler.positions.len()))) {
                Some((_, Ok(Some(stretched)))) if !is_drawn || is_ordered(&stretched.positions) => {
                    ruler = stretched
                }
                Some((_, Err(error))) => return Err(error),
                Some((name, Ok(_))) => {
                    let count = ruler.positions.len();
                    let of = variable.name();
                    let warning = format!(
                        "{name:?} is not {count} rising or falling positions, so axis {axis} of {of:?} is evenly spaced"
                    );
                    if self.warned_about.insert(name.to_owned()) && should_warn {
                        eprintln!("slabwire-view: {warning}");
                    }
                }
                None => {}
            }
            rulers.push(ruler);
        }
        Ok(rulers)
    }

    fn ruler_from_coordinate(&mut self, step: &Step, name: &str, count: usize) -> Result<Option<Ruler>> {
        let fits = |own: &&Variable| {
            own.name() == name
                && own.shape() == [count]
                && !matches!(own.element_type(), ElementType::Record(_))
        };
        let Some(variable) = step.variables().find(fits) else { return Ok(None) };
        if !(variable.is_static() && self.positions.contains_key(name)) {
            self.positions
                .insert(name.to_owned(), fetch(step, &(name.to_owned(), Selection::all()), field::reals)?);
        }
        let positions = self.positions[name].clone();
        let name = name.to_owned();
        let units = field::text(variable, "units").map(str::to_owned);
        Ok(Some(Ruler { name, units, positions, spacing: None }))
    }
}

/// Passes a part of the step to `read`, and first requests it from the writer if no subscription brought it.
pub fn fetch<T>(step: &Step, need: &Need, read: impl FnOnce(&Array) -> Result<T>) -> Result<T> {
    match step.array(&label(need)) {
        Ok(array) if step.selection(&label(need))? == &need.1 => read(array),
        _ => read(&step.get(&need.0, &need.1, GET_TIMEOUT)?),
    }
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

fn is_ordered(positions: &[f64]) -> bool {
    positions.iter().all(|at| at.is_finite())
        && (positions.is_sorted_by(|a, b| a < b) || positions.is_sorted_by(|a, b| a > b))
}

/// Returns the label of a need's subscription. Equal needs get the same label, and so share a subscription.
fn label(need: &Need) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{need:?}")))
}
