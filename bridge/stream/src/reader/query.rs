//! What a subscription or a `get` asks for, which tasks that takes in a given step, and what comes of them.

use std::sync::Arc;

use slabwire_data::manifest::Manifest;
use slabwire_data::mesh::{MeshSelection, names};
use slabwire_data::reduction::{Reduction, Source};
use slabwire_data::{Error, Result, Selection, Variable, levels};
use slabwire_slab::Region;

use super::array::Array;
use super::mesh::MeshPieces;
use super::mesh_inquiry::MeshInquiry;
use super::overlay::Overlay;
use super::plan::{Extent, FetchPlan, PlanInputs};
use super::reduced::Reducing;

#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    Array(Selection),
    /// The blocks that meet the box around a selection: where they lie, and perhaps all their elements, end to end.
    Blocks {
        selection: Selection,
        has_values: bool,
    },
    Mesh(MeshSelection),
    Reduced(Selection, Reduction),
}

/// What a plan is for.
#[derive(Debug, Clone)]
pub(super) enum Goal {
    Array,
    Level(Arc<Overlay>),
    Blocks,
    /// The plan is only for finding the ranks that have a piece.
    Mesh(Arc<MeshInquiry>),
    /// It becomes `Reducing` once the plan has shown the selection's shape.
    Reduction(Box<(Reduction, Source)>),
    Reducing(Arc<Reducing>),
}

#[derive(Debug, Clone)]
pub(super) struct Task {
    pub plan: Arc<FetchPlan>,
    pub goal: Goal,
}

/// What one task has brought.
#[derive(Debug)]
pub(super) enum Fetched {
    Array(Task, Array),
    /// What the writer's ranks have worked out.
    Answer(Result<Outcome>),
}

/// The result of a query.
#[derive(Debug)]
pub enum Outcome {
    Array(Array),
    /// It becomes an array in [`Outcome::finish`].
    Levels(Arc<Overlay>, Vec<Array>),
    /// So does the answer to a reduction. The number is the most bytes that it may take.
    Reduced(Arc<Reducing>, Option<Vec<u8>>, usize),
    Blocks(Vec<Region>, Array),
    Mesh(MeshPieces),
}

impl Query {
    /// The selection of indices, if it has one.
    pub fn selection(&self) -> Option<&Selection> {
        match self {
            Self::Array(selection) | Self::Blocks { selection, .. } | Self::Reduced(selection, _) => {
                Some(selection)
            }
            Self::Mesh(_) => None,
        }
    }

    pub fn check(&self, name: &str) -> Result<()> {
        match self {
            Self::Array(selection) | Self::Blocks { selection, .. } => {
                selection.check().map_err(|error| Error::Invalid(format!("selection of {name:?} {error}")))
            }
            Self::Mesh(selection) => selection.check(name),
            Self::Reduced(selection, reduction) => {
                reduction.check(name).and_then(|()| Self::Array(selection.clone()).check(name))
            }
        }
    }

    /// The names that the writer is told, so that it retains what the query needs.
    pub(super) fn wanted_names(&self, name: &str) -> Vec<String> {
        if let Self::Reduced(_, reduction) = self {
            return [name.to_owned()].into_iter().chain(reduction.companions(name)).collect();
        }
        let Self::Mesh(selection) = self else { return vec![name.to_owned()] };
        let Some(fields) = &selection.fields else { return vec![name.to_owned(), names::all_fields(name)] };
        let fields = fields.iter().chain(selection.portion.conditions.iter().map(|(field, _)| field));
        [name.to_owned()].into_iter().chain(fields.map(|field| names::of(name, field))).collect()
    }

    /// Returns what must be planned in this step, or `None` if the step lacks the variable or the mesh.
    pub(super) fn inputs(
        &self,
        manifest: &Manifest,
        name: &str,
        place: (usize, usize),
    ) -> Option<Result<Vec<(PlanInputs, Goal)>>> {
        let inputs = |variable: &Arc<Variable>, selection: Selection, extent| PlanInputs {
            variable: variable.clone(),
            part: None,
            selection,
            extent,
            place,
            found: None,
        };
        Some(match self {
            Self::Mesh(selection) => MeshInquiry::new(manifest, name, selection, place)?.map(|inquiry| {
                vec![(
                    inputs(&inquiry.pieces, Selection::all(), Extent::Selection),
                    Goal::Mesh(Arc::new(inquiry)),
                )]
            }),
            Self::Blocks { selection, has_values } => {
                let extent = if *has_values { Extent::WholeBlocks } else { Extent::Nothing };
                Ok(vec![(inputs(manifest.find(name)?, selection.clone(), extent), Goal::Blocks)])
            }
            Self::Reduced(selection, reduction) => {
                let variable = manifest.find(name)?;
                let extent =
                    if reduction.is_of_magnitudes() { Extent::ReducedVectors } else { Extent::Reduced };
                let source =
                    check_can_reduce(variable, manifest).and_then(|()| reduction.source(variable, manifest));
                source.map(|source| {
                    vec![(
                        inputs(variable, selection.clone(), extent),
                        Goal::Reduction(Box::new((reduction.clone(), source))),
                    )]
                })
            }
            Self::Array(selection) => {
                let variable = manifest.find(name)?;
                let levels = Vec::from_iter(
                    levels::of(variable).into_iter().flatten().filter_map(|level| manifest.find(level)),
                );
                if levels.is_empty() {
                    return Some(Ok(vec![(
                        inputs(variable, selection.clone(), Extent::Selection),
                        Goal::Array,
                    )]));
                }
                Overlay::new(variable, &levels, selection, place).map(Arc::new).map(|overlay| {
                    let task = |(place, level)| {
                        (
                            inputs(level, overlay.selection(place), Extent::Selection),
                            Goal::Level(overlay.clone()),
                        )
                    };
                    levels.into_iter().enumerate().map(task).collect()
                })
            }
        })
    }
}

impl Task {
    pub fn new(plan: Arc<FetchPlan>, goal: Goal) -> Result<Self> {
        let goal = match (goal, &plan.shares) {
            (Goal::Reduction(asked), Some(shares)) => {
                let (reduction, source) = *asked;
                let (computation, shape) = reduction.resolve(source, plan.section.shape())?;
                Goal::Reducing(Arc::new(Reducing {
                    computation: Arc::new(computation),
                    shares: shares.clone(),
                    shape,
                    start: plan.section.start(),
                }))
            }
            (goal, _) => goal,
        };
        Ok(Self { plan, goal })
    }
}

fn check_can_reduce(variable: &Variable, manifest: &Manifest) -> Result<()> {
    let problem = match levels::of(variable) {
        _ if !manifest.knows_version_2 => {
            "needs a newer writer; upgrade Slabwire there, or take the array itself".to_owned()
        }
        Some(levels) => format!("is of an adaptive grid; reduce one of its levels, {levels:?}"),
        None => return Ok(()),
    };
    Err(Error::Invalid(format!("reduction of {:?} {problem}", variable.name)))
}

impl Outcome {
    /// Joins what all the tasks of one query have brought.
    pub(super) fn of(fetched: impl Iterator<Item = Fetched>) -> Result<Self> {
        let mut levels = None;
        for fetched in fetched {
            match fetched {
                Fetched::Answer(outcome) => return outcome,
                Fetched::Array(Task { goal: Goal::Level(overlay), .. }, array) => {
                    levels.get_or_insert((overlay, Vec::new())).1.push(array)
                }
                Fetched::Array(Task { goal: Goal::Blocks, plan }, array) => {
                    return Ok(Self::Blocks(plan.blocks.clone(), array));
                }
                Fetched::Array(_, array) => return Ok(Self::Array(array)),
            }
        }
        let (overlay, arrays) = levels.ok_or_else(|| Error::Internal("a query has had no task".into()))?;
        Ok(Self::Levels(overlay, arrays))
    }

    /// Does the work that is too slow for the lock. It is for the user's thread.
    pub fn finish(self) -> Result<Self> {
        match self {
            Self::Levels(overlay, arrays) => overlay.compose(arrays).map(Self::Array),
            Self::Reduced(reducing, answer, limit) => reducing.array(answer, limit).map(Self::Array),
            finished => Ok(finished),
        }
    }

    pub fn array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

impl From<Selection> for Query {
    fn from(selection: Selection) -> Self {
        Self::Array(selection)
    }
}
