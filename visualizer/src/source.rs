//! Fetches this rank's parts of a step. A part comes from a subscription if that was made in time, and is requested
//! otherwise.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use slabwire::raw::{Outcome, Query, Region};
use slabwire::{Array, Error, Mesh, MeshSelection, Reader, Result, Selection, Step, Variable};

use crate::field;
use crate::memo::Memo;
use crate::ruler::Warp;
use crate::subject::Subjects;
use crate::team::AgreedError;

/// The longest wait for a part that no subscription brought.
const GET_TIMEOUT: Duration = Duration::from_secs(120);

/// A box that has to grow gets this part of its length to spare, so that it seldom has to grow again.
const MARGIN: f64 = 0.05;

/// The name of a variable or a mesh, and this rank's part of it.
pub type Need = (String, Query);

/// The lowest and the highest z, y and x of a box.
pub type Bounds = [(f64, f64); 3];

/// The subscriptions and cached coordinates of one reader. With the `follow` setting, a reader lasts for several
/// runs.
#[derive(Default)]
pub struct Source {
    labels: BTreeSet<String>,
    /// The positions that each coordinate variable gave. Those of static variables are fetched only once.
    positions: HashMap<String, Arc<[f64]>>,
    /// For each mesh and each set of particles, a box around all that it has been in this run.
    bounds: HashMap<String, Bounds>,
    /// How slices of grids with static curved coordinates lie, each with the cell of every pixel.
    pub warps: Memo<Option<(Warp, Vec<f32>)>>,
    /// What `--positions` names.
    positions_flag: Option<String>,
    /// The warnings that have been printed in this run.
    warned_about: BTreeSet<String>,
    /// Whether the writer computes reductions at no cost to the simulation.
    pub has_reductions: bool,
    /// The variables of this run that it has refused to reduce.
    pub irreducible: BTreeSet<String>,
}

impl Source {
    pub fn new(positions_flag: Option<String>) -> Self {
        Self { positions_flag, ..Self::default() }
    }

    pub fn subjects<'a>(&self, variables: impl IntoIterator<Item = &'a Variable>) -> Subjects<'a> {
        Subjects::new(variables, self.positions_flag.as_deref())
    }

    pub fn can_reduce(&self, name: &str) -> bool {
        self.has_reductions && !self.irreducible.contains(name)
    }

    pub fn bounds(&self, name: &str) -> Option<Bounds> {
        self.bounds.get(name).copied()
    }

    /// Makes the box take in these two corners, which have x first, and returns it. It never shrinks, so the picture holds still.
    pub fn widen_bounds(&mut self, name: &str, corners: Option<[[f64; 3]; 2]>) -> Option<Bounds> {
        if let Some([low, high]) = corners {
            let found = [2, 1, 0].map(|axis| (low[axis], high[axis]));
            for (known, (low, high)) in
                self.bounds.entry(name.to_owned()).or_insert(found).iter_mut().zip(found)
            {
                let margin = MARGIN * (high - low);
                known.0 = if low < known.0 { low - margin } else { known.0 };
                known.1 = if high > known.1 { high + margin } else { known.1 };
            }
        }
        self.bounds(name)
    }

    /// Forgets the last run's coordinates. The reader keeps its subscriptions until [`require`](Self::require)
    /// replaces them.
    pub fn begin_run(&mut self) {
        self.positions.clear();
        self.bounds.clear();
        self.warps = Memo::default();
        self.warned_about.clear();
        self.irreducible.clear();
    }

    /// Subscribes to these, and to nothing else.
    pub fn require(&mut self, reader: &mut Reader, needs: Vec<Need>) -> Result<()> {
        let labels = BTreeSet::from_iter(needs.iter().map(label));
        self.labels.difference(&labels).try_for_each(|old| reader.unsubscribe(old))?;
        for need in needs.into_iter().filter(|need| !self.labels.contains(&label(need))) {
            reader.subscribe_to(&label(&need), &need.0, need.1)?;
        }
        self.labels = labels;
        Ok(())
    }

    /// Returns all values of a coordinate variable.
    pub fn positions(&mut self, step: &Step, coordinate: &Variable) -> Result<Arc<[f64]>> {
        let name = coordinate.name();
        if !(coordinate.is_static() && self.positions.contains_key(name)) {
            let positions = fetch(step, &(name.to_owned(), Selection::all().into()), |array| {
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
    fetch_any(step, need, |outcome| outcome.array().map(read))
}

/// As [`fetch`], for several needs at once, so that they share one round trip. `read` also gets each one's place.
pub fn fetch_each(
    step: &Step,
    needs: &[Need],
    mut read: impl FnMut(usize, &Array) -> Result<()>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let ask = |need @ (name, query): &Need| {
            let (name, query) = (name.clone(), query.clone());
            (!is_subscribed(step, need)).then(|| scope.spawn(move || step.ask(&name, &query, GET_TIMEOUT)))
        };
        for (place, asking) in Vec::from_iter(needs.iter().map(ask)).into_iter().enumerate() {
            match asking.map(|asking| asking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            {
                Some(outcome) => read(place, outcome?.array().ok_or_else(|| other_form(&needs[place]))?)?,
                None => fetch(step, &needs[place], |array| read(place, array))?,
            }
        }
        Ok(())
    })
}

/// As [`fetch`], for a need of blocks. `read` gets where they lie, and their elements end to end.
pub fn fetch_blocks<T>(
    step: &Step,
    need: &Need,
    read: impl FnOnce(&[Region], &Array) -> Result<T>,
) -> Result<T> {
    fetch_any(step, need, |outcome| {
        if let Outcome::Blocks(blocks, values) = outcome { Some(read(blocks, values)) } else { None }
    })
}

pub fn fetch_mesh(step: &Step, name: &str, selection: MeshSelection) -> Result<Mesh> {
    let need = (name.to_owned(), Query::Mesh(selection));
    fetch_any(
        step,
        &need,
        |outcome| if let Outcome::Mesh(pieces) = outcome { Some(pieces.join()) } else { None },
    )
}

fn fetch_any<T>(step: &Step, need: &Need, read: impl FnOnce(&Outcome) -> Option<Result<T>>) -> Result<T> {
    let found = match is_subscribed(step, need) {
        true => read(step.outcome(&label(need))?),
        false => read(&step.ask(&need.0, &need.1, GET_TIMEOUT)?),
    };
    found.unwrap_or_else(|| Err(other_form(need)))
}

fn other_form((name, _): &Need) -> Error {
    Error::Internal(format!("{name:?} has come in another form than was asked for"))
}

/// Returns whether a subscription has brought this part with the step.
pub fn is_subscribed(step: &Step, need: &Need) -> bool {
    let label = label(need);
    step.outcome(&label).is_ok() && step.query(&label) == Some(&need.1)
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

/// Returns whether a fetch has failed for a reason that the next step will have too.
pub fn is_lasting(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<AgreedError>().and_then(|agreed| agreed.cause.as_ref());
    matches!(cause, None | Some(Error::Invalid(_) | Error::TooLarge { .. }))
}

/// Returns an empty subscription to a variable that the step lacks. A writer that asks `wants` may be waiting for one
/// before it publishes the variable.
pub fn ask_for_absent(name: &str, subjects: &Subjects) -> Option<Need> {
    let is_name = (1..=256).contains(&name.len()) && !name.contains('\0');
    (is_name && !subjects.has(name)).then(|| (name.to_owned(), Selection::new([(0..0).into()]).into()))
}

/// Returns the label of a need's subscription. Equal needs get the same label, and so share a subscription.
fn label(need: &Need) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{need:?}")))
}
