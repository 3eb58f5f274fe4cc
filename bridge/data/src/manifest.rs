//! What a step consists of: each rank's layout, and the manifest that a reader has of all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slabwire_slab::{Placement, Region, SlabError, check_shape};

use crate::mesh::{Association, names};
use crate::steering::Controls;
use crate::{Attribute, ElementType, subscription};

const MISSING_MARKS: [&str; 3] = ["fill_value", "_FillValue", "missing_value"];

pub type Attributes = BTreeMap<String, Attribute>;

/// Finds a block by whether it is static, and by its slot.
pub type Blocks<'a> = &'a dyn Fn(bool, usize) -> Option<&'a [u8]>;

/// Each variable's attributes, by its name.
pub type VariableAttributes = BTreeMap<String, Arc<Attributes>>;

/// A named array, as one step has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub array: Arrangement,
    #[doc(hidden)]
    pub attributes: Arc<Attributes>,
}

/// A variable's form and blocks, on one rank or on all.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrangement {
    pub kind: Kind,
    pub element: ElementType,
    /// In a layout, an appended variable's first extent counts only that rank's rows.
    pub shape: Vec<usize>,
    /// For a block-cyclic variable, the box after which ownership repeats. Blocks lie inside it.
    pub tile: Option<Vec<usize>>,
    /// In a layout, in the order they were put. Elsewhere, the one that wins an overlap comes first.
    pub blocks: Vec<Placement>,
    /// These stand for further blocks. A layout has none.
    #[serde(skip)]
    pub branches: Vec<Branch>,
}

/// Stands for all the blocks that some ranks hold of a variable. The first of those ranks can list them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Branch {
    pub ranks: Range<usize>,
    /// A box around the blocks.
    pub bounds: Region,
    /// Those ranks count appended rows from their own first, which is this row here.
    pub first_row: usize,
    /// A hash of the blocks, by which a reader knows that its plan still holds.
    pub version: u64,
}

/// The call that wrote a variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Put,
    Append,
    Static,
    /// Rows that are joined as appended ones are, and never change: a part of a static mesh.
    StaticRows,
}

impl Kind {
    pub fn is_static(self) -> bool {
        matches!(self, Self::Static | Self::StaticRows)
    }

    /// Whether the first axis is all ranks' rows, joined in rank order.
    pub fn is_rows(self) -> bool {
        matches!(self, Self::Append | Self::StaticRows)
    }
}

/// One rank's part in a step. Static variables and attributes are part of every step, so they are complete when
/// the step is, and need no protocol of their own.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Layout {
    pub arrays: BTreeMap<String, Arrangement>,
    pub statics: Arc<BTreeMap<String, Arrangement>>,
    pub attributes: Arc<VariableAttributes>,
    /// Why a step that is read back from a spool is void.
    pub fault: Option<String>,
    /// With `retain = "subscribed"`, the edition of the subscriptions that it was copied for.
    pub edition: Option<u64>,
    /// The variables that this rank left out, having heard that nobody wants them.
    pub declined: BTreeSet<String>,
    pub controls: Arc<Controls>,
}

/// All ranks' parts in a step.
#[derive(Debug, Default, PartialEq)]
pub struct Manifest {
    /// The variables are sorted by name.
    pub variables: Vec<Arc<Variable>>,
    /// The oldest of the ranks' editions, if any retains only what is subscribed.
    pub edition: Option<u64>,
    /// The parameters, as the writer's rank 0 has them.
    pub controls: Arc<Controls>,
    /// The variables that the writer has left out because no reader wanted them.
    pub declined: BTreeSet<String>,
    /// Whether the writer knows version 2 of the wire, and so reductions and the predicting codec. The reader sets this.
    pub knows_version_2: bool,
}

impl Variable {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its global shape, row-major.
    pub fn shape(&self) -> &[usize] {
        &self.array.shape
    }

    /// The type of its elements.
    pub fn element_type(&self) -> &ElementType {
        &self.array.element
    }

    /// Whether it was written once, with `put_static`.
    pub fn is_static(&self) -> bool {
        self.array.kind.is_static()
    }

    /// Whether it is rows that were written with `append`.
    pub fn is_appended(&self) -> bool {
        self.array.kind.is_rows()
    }

    /// What the writer has said of it with `describe`.
    pub fn attributes(&self) -> &BTreeMap<String, Attribute> {
        &self.attributes
    }

    /// The name of the mesh that it is a part or a field of.
    pub fn mesh(&self) -> Option<&str> {
        let mesh = self.attributes.get(names::MESH)?.text()?;
        (self.is_appended() && self.name.strip_prefix(mesh)?.starts_with('/')).then_some(mesh)
    }

    /// Where its values lie, if it is a field of a mesh.
    pub fn association(&self) -> Option<Association> {
        self.mesh().and(self.attributes.get(names::ASSOCIATION))?.text()?.parse().ok()
    }

    /// The values that mark missing data, by CF's attributes and our own.
    #[doc(hidden)]
    pub fn missing_marks(&self) -> Vec<f64> {
        let attributes = MISSING_MARKS.into_iter().filter_map(|key| self.attributes.get(key));
        let mut marks =
            Vec::from_iter(attributes.filter_map(Attribute::numbers).flatten().filter(|mark| !mark.is_nan()));
        marks.dedup();
        marks
    }

    /// Returns the bytes of the value that unwritten elements hold.
    #[doc(hidden)]
    pub fn fill(&self) -> Vec<u8> {
        let element = &self.array.element;
        // NaN says as much as CF's mark would, but 0 does not.
        let mark = self
            .attributes
            .get("_FillValue")
            .filter(|_| element.encode(f64::NAN).iter().all(|byte| *byte == 0));
        match self.attributes.get("fill_value").or(mark) {
            // An f64 cannot hold every 64-bit integer.
            Some(Attribute::Integer(value)) if matches!(element, ElementType::I64 | ElementType::U64) => {
                value.to_le_bytes().into()
            }
            fill => {
                element.encode(fill.and_then(|fill| fill.numbers()?.first().copied()).unwrap_or(f64::NAN))
            }
        }
    }
}

impl Arrangement {
    /// Whether both can be parts of one variable.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let free = usize::from(self.kind.is_rows());
        // Without rows there are no elements to disagree about, and an empty array's type is often an accident.
        if self.kind == other.kind && (self.has_no_rows() || other.has_no_rows()) {
            return true;
        }
        self.kind == other.kind
            && self.element == other.element
            && (self.tile == other.tile || self.is_empty() || other.is_empty())
            && self.shape.get(free..) == other.shape.get(free..)
    }

    /// Describes its type and shape for an error.
    pub fn form(&self) -> String {
        let Self { element, shape, .. } = self;
        let tiling =
            self.tile.as_ref().map(|tile| format!(", block-cyclic in tiles of {tile:?}")).unwrap_or_default();
        match self.kind {
            Kind::Put => format!("{element} of shape {shape:?}{tiling}"),
            Kind::Append => {
                format!("appended {element} rows of shape {:?}", shape.get(1..).unwrap_or_default())
            }
            Kind::StaticRows => {
                format!("static {element} rows of shape {:?}", shape.get(1..).unwrap_or_default())
            }
            Kind::Static => format!("static {element} of shape {shape:?}{tiling}"),
        }
    }

    /// Adds the blocks and branches of `other`, which agrees with this one. Appended rows go after those that it has.
    pub fn extend(&mut self, other: &Self) -> Result<(), SlabError> {
        if self.has_no_rows() && !other.has_no_rows() {
            *self = other.emptied();
        }
        if self.is_empty() {
            self.tile.clone_from(&other.tile);
        }
        let mut rows_before = 0;
        if self.kind.is_rows() {
            rows_before = self.shape[0];
            check_shape(&[&[rows_before + other.shape[0]], &self.shape[1..]].concat(), self.element.size())?;
            self.shape[0] += other.shape[0];
        }
        self.blocks.extend(other.blocks.iter().map(|block| block.clone().moved_down(rows_before)));
        self.branches.extend(other.branches.iter().map(|branch| branch.clone().moved_down(rows_before)));
        Ok(())
    }

    /// Returns the same array, with one branch for these `ranks` in place of all its blocks and branches.
    pub fn as_branch(&self, ranks: Range<usize>) -> Self {
        let mut hasher = DefaultHasher::new();
        self.blocks.hash(&mut hasher);
        self.branches.hash(&mut hasher);
        let blocks = self.blocks.iter().map(|block| &block.region);
        let bounds = Region::around(blocks.chain(self.branches.iter().map(|branch| &branch.bounds)));
        let branch = bounds.map(|bounds| Branch { ranks, bounds, first_row: 0, version: hasher.finish() });
        Self { branches: Vec::from_iter(branch), ..self.without_blocks() }
    }

    /// The ranks that its blocks and branches name. Some come more than once.
    pub fn ranks(&self) -> impl Iterator<Item = usize> {
        self.blocks
            .iter()
            .map(|block| block.rank)
            .chain(self.branches.iter().map(|branch| branch.ranks.start))
    }

    /// The bytes that its description counts for when it is decoded, against the limit on a frame.
    pub fn footprint(&self) -> usize {
        (self.blocks.len() + 2 * self.branches.len()) * (32 + 16 * self.shape.len()) + 512
    }

    /// Returns the same type and shape, with no blocks yet.
    pub fn emptied(&self) -> Self {
        let mut emptied = Self { tile: None, ..self.without_blocks() };
        if self.kind.is_rows() {
            emptied.shape[0] = 0;
        }
        emptied
    }

    pub(crate) fn without_blocks(&self) -> Self {
        Self {
            kind: self.kind,
            element: self.element.clone(),
            shape: self.shape.clone(),
            tile: self.tile.clone(),
            blocks: Vec::new(),
            branches: Vec::new(),
        }
    }

    fn has_no_rows(&self) -> bool {
        self.kind.is_rows() && self.shape.first() == Some(&0)
    }

    fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.branches.is_empty()
    }

    /// Whether a peer's arrangement is one that a job of `ranks` ranks could have made.
    pub fn is_sound(&self, ranks: usize) -> bool {
        self.check().is_ok()
            && self.blocks.iter().all(|block| block.rank < ranks)
            && self.branches.iter().all(|branch| branch.is_within(&(0..ranks), self.tile()))
    }

    /// Checks everything that plans rely on. An arrangement from a peer must pass before it is used.
    pub fn check(&self) -> Result<(), SlabError> {
        if self.element.size() == 0 {
            return Err(SlabError::AxisCount { what: "list of fields", found: 0, expected: 1 });
        }
        check_shape(&self.shape, self.element.size())?;
        if self.kind.is_rows() && self.shape.is_empty() {
            return Err(SlabError::AxisCount { what: "count", found: 0, expected: 1 });
        }
        Region::whole(self.tile()).check(&self.shape)?;
        if self
            .tile
            .as_ref()
            .is_some_and(|tile| self.kind.is_rows() || (tile.contains(&0) && !self.shape.contains(&0)))
        {
            return Err(SlabError::BadCut);
        }
        self.blocks.iter().try_for_each(|block| block.region.check(self.tile()))
    }

    pub fn tile(&self) -> &[usize] {
        self.tile.as_ref().unwrap_or(&self.shape)
    }
}

impl Branch {
    /// Returns it as it is behind so many appended rows.
    pub fn moved_down(mut self, rows: usize) -> Self {
        self.bounds.move_down(rows);
        self.first_row += rows;
        self
    }

    /// Whether it lies among these ranks and inside this shape. A peer's branch must, before it is followed.
    pub fn is_within(&self, ranks: &Range<usize>, shape: &[usize]) -> bool {
        ranks.contains(&self.ranks.start)
            && (self.ranks.start + 1..=ranks.end).contains(&self.ranks.end)
            && self.bounds.check(shape).is_ok()
            && self.first_row <= self.bounds.start.first().copied().unwrap_or_default()
    }
}

impl Layout {
    pub fn all_arrays(&self) -> impl Iterator<Item = (&String, &Arrangement)> {
        self.arrays.iter().chain(&*self.statics)
    }

    pub fn find(&self, name: &str) -> Option<&Arrangement> {
        self.arrays.get(name).or(self.statics.get(name))
    }

    /// Whether it is the same as `other`, and shares its static variables and attributes.
    pub fn is_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.statics, &other.statics)
            && Arc::ptr_eq(&self.attributes, &other.attributes)
            && self.arrays == other.arrays
            && self.fault == other.fault
            && self.edition == other.edition
            && self.declined == other.declined
            && self.controls == other.controls
    }

    /// About the memory that it takes, without what it shares with the layout of the `earlier` step.
    pub fn memory_beside(&self, earlier: &Self) -> usize {
        // The allocator adds to each list, and the smallest map of arrays has room for eleven.
        let memory = |arrays: &BTreeMap<String, Arrangement>| {
            2048 + 2 * arrays.values().map(Arrangement::footprint).sum::<usize>()
        };
        let mut bytes = memory(&self.arrays);
        if !Arc::ptr_eq(&self.statics, &earlier.statics) {
            bytes += memory(&self.statics);
        }
        if !Arc::ptr_eq(&self.attributes, &earlier.attributes) {
            for (name, own) in self.attributes.iter() {
                let is_shared = earlier.attributes.get(name).is_some_and(|other| Arc::ptr_eq(own, other));
                bytes += 64 + name.len() + if is_shared { 0 } else { attributes_footprint(own) };
            }
        }
        bytes
    }
}

/// About the memory that one variable's attributes take.
pub fn attributes_footprint(attributes: &Attributes) -> usize {
    let value = |value: &Attribute| match value {
        Attribute::Text(text) => text.len(),
        Attribute::Texts(texts) => texts.iter().map(|text| 32 + text.len()).sum(),
        Attribute::Integers(values) => 8 * values.len(),
        Attribute::Numbers(values) => 8 * values.len(),
        Attribute::Integer(_) | Attribute::Number(_) | Attribute::Boolean(_) => 0,
    };
    512 + attributes.iter().map(|(key, own)| 128 + key.len() + value(own)).sum::<usize>()
}

impl Manifest {
    pub fn find(&self, name: &str) -> Option<&Arc<Variable>> {
        let place = self.variables.binary_search_by(|variable| (*variable.name).cmp(name));
        place.ok().map(|place| &self.variables[place])
    }

    /// The variables that users know of, without those that hold a subscription's part.
    pub fn named(&self) -> impl Iterator<Item = &Variable> {
        self.variables
            .iter()
            .map(|variable| &**variable)
            .filter(|variable| !subscription::is_part(&variable.name))
    }

    pub fn to_vec(&self) -> Vec<Variable> {
        self.named().cloned().collect()
    }

    /// Whether a peer's manifest is one that a job of `ranks` ranks could have assembled.
    pub fn is_sound(&self, ranks: usize) -> bool {
        self.variables.iter().all(|variable| variable.array.is_sound(ranks))
    }

    /// About the memory that it takes.
    pub fn footprint(&self) -> usize {
        let footprint =
            |variable: &Variable| variable.array.footprint() + attributes_footprint(&variable.attributes);
        self.variables.iter().map(|variable| footprint(variable)).sum()
    }
}
