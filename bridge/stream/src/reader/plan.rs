//! A fetch plan says which writer ranks hold a selection, and where their bytes go in the reader's array.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use slabwire_data::reduction::Shares;
use slabwire_data::{Error, Result, Selection, Variable};
use slabwire_slab::{MAX_CUT_BYTES, Method, Placement, Plan, Region, Section, SlabError};

use super::locator::SearchKey;

/// Fails when planning is to be given up.
pub type Check<'a> = &'a mut dyn FnMut() -> Result<()>;

/// A selection from a variable, matched against the writer's blocks.
#[derive(Debug)]
pub(super) struct FetchPlan {
    pub variable: Arc<Variable>,
    pub section: Section,
    /// The parts that the writer's ranks hold, and the holes that none of them wrote.
    pub pieces: Plan,
    /// Where the blocks lie, unless the plan is for just the selection.
    pub blocks: Vec<Region>,
    /// For a reduction, what each rank reduces.
    pub shares: Option<Arc<Shares>>,
    /// Its own memory has been counted, with the first step that used it.
    pub is_counted: AtomicBool,
}

/// Everything that a plan is made from. It borrows nothing from the reader's state, so it needs no lock.
#[derive(Debug, Clone)]
pub(super) struct PlanInputs {
    pub variable: Arc<Variable>,
    /// A writer that retains only what is subscribed holds the selected elements as a variable of their own.
    pub part: Option<Arc<Variable>>,
    pub selection: Selection,
    pub extent: Extent,
    /// This rank, and the number of ranks in its job.
    pub place: (usize, usize),
    /// The blocks that a search has found, if the manifest does not list them all.
    pub found: Option<Arc<Vec<Placement>>>,
}

/// How much a plan fetches of the blocks that meet the selection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Selection,
    WholeBlocks,
    Nothing,
    /// The selection is reduced where it lies.
    Reduced,
    /// The same for the vectors along the last axis, which the selection leaves out.
    ReducedVectors,
}

impl FetchPlan {
    /// The size of the array that the plan fills.
    pub fn bytes(&self) -> usize {
        self.section.elements() * self.variable.element_type().size()
    }

    /// About the memory that the plan itself takes. The places in the array take as much as the cuts.
    pub fn footprint(&self) -> usize {
        self.pieces.parts.iter().map(|part| 2 * part.footprint()).sum::<usize>()
            + 128 * (self.pieces.holes.len() + self.blocks.len())
            + self.shares.as_ref().map_or(0, |shares| shares.footprint())
    }
}

impl PlanInputs {
    /// The variable whose blocks hold the bytes.
    pub fn source(&self) -> &Arc<Variable> {
        self.part.as_ref().unwrap_or(&self.variable)
    }

    /// Makes the plan. For a large union and many blocks this takes seconds, so never call it with the lock held.
    /// It asks `check` often, and gives up with its error.
    pub fn plan(&self, check: Check<'_>) -> Result<Arc<FetchPlan>> {
        #[cfg(test)]
        probe::run();
        let mut checked = Ok(());
        let plan = self.match_blocks(|| {
            checked = check();
            checked.is_ok()
        });
        checked?;
        match plan {
            Ok(plan) => Ok(Arc::new(plan)),
            Err(error) => Err(Error::Invalid(format!("selection of {:?} {error}", self.variable.name))),
        }
    }

    /// What to search for before planning. There is nothing if the manifest lists all blocks, or no plan needs any.
    pub fn search_key(&self, step: u64) -> Option<SearchKey> {
        let Variable { name, array, .. } = &**self.source();
        if array.branches.is_empty() {
            return None;
        }
        if self.extent == Extent::ReducedVectors {
            return Some(SearchKey {
                step,
                variable: name.clone(),
                within: Region::whole(array.tile()),
                asker: 0,
            });
        }
        let (section, whole_part) = self.sections().ok()?;
        let within = Plan::bounds(whole_part.as_ref().unwrap_or(&section), array.tile())?;
        Some(SearchKey { step, variable: name.clone(), within, asker: 0 })
    }

    /// The selected indices of the variable, and all those of its part if there is one.
    fn sections(&self) -> Result<(Section, Option<Section>), SlabError> {
        let (rank, ranks) = self.place;
        let section = self.selection.resolve(self.variable.shape(), rank, ranks)?;
        let whole_part = self.part.as_ref().map(|part| Selection::all().resolve(part.shape(), 0, 1));
        Ok((section, whole_part.transpose()?))
    }

    fn match_blocks(&self, goes_on: impl FnMut() -> bool) -> Result<FetchPlan, SlabError> {
        if self.extent == Extent::ReducedVectors {
            return self.match_vectors(goes_on);
        }
        let (section, whole_part) = self.sections()?;
        let wanted = whole_part.as_ref().unwrap_or(&section);
        let array = &self.source().array;
        if wanted.elements() != section.elements() || array.element != *self.variable.element_type() {
            return Err(SlabError::BadCut);
        }
        let blocks = self.found.as_deref().unwrap_or(&array.blocks);
        let size = array.element.size();
        if matches!(self.extent, Extent::WholeBlocks | Extent::Nothing) {
            let within = Plan::bounds(&section, array.tile());
            let meeting =
                blocks.iter().filter(|block| within.as_ref().is_some_and(|own| block.region.meets(own)));
            return self.lay_end_to_end(meeting.collect(), goes_on);
        }
        let pieces = Plan::by(Method::Chosen, wanted, &array.shape, array.tile(), blocks, size, goes_on)?;
        self.plan_of(section, pieces, Vec::new())
    }

    /// Plans as if each vector were one element. That fails if a block has only some of its components.
    fn match_vectors(&self, goes_on: impl FnMut() -> bool) -> Result<FetchPlan, SlabError> {
        let array = &self.variable.array;
        let (&width, shape) = array.shape.split_last().ok_or(SlabError::BadCut)?;
        let of_vectors = |block: &Placement| {
            let mut block = block.clone();
            block.region.start.pop();
            (block.region.count.pop() == Some(width) && width > 0).then_some(block).ok_or(SlabError::BadCut)
        };
        let blocks = self
            .found
            .as_deref()
            .unwrap_or(&array.blocks)
            .iter()
            .map(of_vectors)
            .collect::<Result<Vec<_>, _>>()?;
        let section = self.selection.resolve(shape, self.place.0, self.place.1)?;
        let tile = &array.tile()[..shape.len()];
        let pieces =
            Plan::by(Method::Chosen, &section, shape, tile, &blocks, width * array.element.size(), goes_on)?;
        self.plan_of(section, pieces, Vec::new())
    }

    /// Plans as if the blocks were the parts of a variable with one axis.
    fn lay_end_to_end(
        &self,
        blocks: Vec<&Placement>,
        goes_on: impl FnMut() -> bool,
    ) -> Result<FetchPlan, SlabError> {
        let mut length = 0usize;
        let mut line = Vec::new();
        for block in blocks.iter().filter(|_| self.extent == Extent::WholeBlocks) {
            line.push(Placement {
                region: Region { start: vec![length], count: vec![block.region.elements()] },
                ..**block
            });
            length = length.saturating_add(block.region.elements());
        }
        let size = self.variable.element_type().size();
        slabwire_slab::check_shape(&[length], size)?;
        let section = Selection::all().resolve(&[length], 0, 1)?;
        let pieces = Plan::by(Method::Chosen, &section, &[length], &[length], &line, size, goes_on)?;
        self.plan_of(section, pieces, blocks.into_iter().map(|block| block.region.clone()).collect())
    }

    fn plan_of(&self, section: Section, pieces: Plan, blocks: Vec<Region>) -> Result<FetchPlan, SlabError> {
        let shares = matches!(self.extent, Extent::Reduced | Extent::ReducedVectors)
            .then(|| Arc::new(Shares::of(&pieces)));
        if shares.as_ref().is_some_and(|shares| shares.footprint() > MAX_CUT_BYTES) {
            return Err(SlabError::TooComplex);
        }
        Ok(FetchPlan {
            variable: self.variable.clone(),
            section,
            pieces,
            blocks,
            shares,
            is_counted: AtomicBool::new(false),
        })
    }
}

/// Lets a test act in the middle of planning.
#[cfg(test)]
pub(super) mod probe {
    use std::cell::RefCell;

    thread_local! {
        static ACTION: RefCell<Option<Box<dyn FnMut()>>> = const { RefCell::new(None) };
    }

    /// Runs `action` whenever this thread makes a plan.
    pub fn set(action: impl FnMut() + 'static) {
        ACTION.set(Some(Box::new(action)));
    }

    pub fn run() {
        ACTION.with_borrow_mut(|action| action.iter_mut().for_each(|action| action()));
    }
}
