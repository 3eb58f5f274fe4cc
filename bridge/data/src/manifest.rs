//! What a step consists of: each rank's layout, and the manifest that the leader assembles from them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slabwire_slab::{Placement, Region, SlabError, check_shape};

use crate::steering::Controls;
use crate::{Attribute, ElementType, subscription};

/// The most bytes that a manifest's blocks may take to describe. It leaves a quarter of a frame for attributes.
const MAX_FOOTPRINT: usize = 48 << 20;

pub type Attributes = BTreeMap<String, Attribute>;

/// A named array, as one step has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub array: Arrangement,
    #[doc(hidden)]
    pub attributes: Attributes,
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
    /// In a layout, in the order they were put. In a manifest, the one that wins an overlap comes first.
    pub blocks: Vec<Placement>,
}

/// The call that wrote a variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Put,
    Append,
    Static,
}

/// One rank's part in a step. Static variables and attributes are part of every step, so they are complete when
/// the step is, and need no protocol of their own.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Layout {
    pub arrays: BTreeMap<String, Arrangement>,
    pub statics: Arc<BTreeMap<String, Arrangement>>,
    pub attributes: Arc<BTreeMap<String, Attributes>>,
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
        self.array.kind == Kind::Static
    }

    /// Whether it is rows that were written with `append`.
    pub fn is_appended(&self) -> bool {
        self.array.kind == Kind::Append
    }

    /// What the writer has said of it with `describe`.
    pub fn attributes(&self) -> &BTreeMap<String, Attribute> {
        &self.attributes
    }

    /// Returns the bytes of the value that unwritten elements hold.
    #[doc(hidden)]
    pub fn fill(&self) -> Vec<u8> {
        let element = &self.array.element;
        match self.attributes.get("fill_value") {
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
        let free = usize::from(self.kind == Kind::Append);
        self.kind == other.kind
            && self.element == other.element
            && (self.tile == other.tile || self.blocks.is_empty() || other.blocks.is_empty())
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
            Kind::Static => format!("static {element} of shape {shape:?}{tiling}"),
        }
    }

    /// Adds the blocks of `other`, which agrees with this one. Appended rows go after those that it has.
    pub fn extend(&mut self, other: &Self, blocks: impl Iterator<Item = Placement>) -> Result<(), SlabError> {
        if self.blocks.is_empty() {
            self.tile.clone_from(&other.tile);
        }
        let mut rows_before = 0;
        if self.kind == Kind::Append {
            rows_before = self.shape[0];
            check_shape(&[&[rows_before + other.shape[0]], &self.shape[1..]].concat(), self.element.size())?;
            self.shape[0] += other.shape[0];
        }
        self.blocks.extend(blocks.map(|mut block| {
            block.region.start.iter_mut().take(1).for_each(|first| *first += rows_before);
            block
        }));
        Ok(())
    }

    /// The bytes that its description takes once it is decoded.
    pub fn footprint(&self) -> usize {
        self.blocks.len() * (32 + 16 * self.shape.len()) + 512
    }

    /// Returns the same type and shape, with no blocks yet.
    pub fn emptied(&self) -> Self {
        let mut shape = self.shape.clone();
        if self.kind == Kind::Append {
            shape[0] = 0;
        }
        Self { kind: self.kind, element: self.element.clone(), shape, tile: None, blocks: Vec::new() }
    }

    /// Checks everything that plans rely on. An arrangement from a peer must pass before it is used.
    pub fn check(&self) -> Result<(), SlabError> {
        if self.element.size() == 0 {
            return Err(SlabError::AxisCount { what: "list of fields", found: 0, expected: 1 });
        }
        check_shape(&self.shape, self.element.size())?;
        if self.kind == Kind::Append && self.shape.is_empty() {
            return Err(SlabError::AxisCount { what: "count", found: 0, expected: 1 });
        }
        Region::whole(self.tile()).check(&self.shape)?;
        if self
            .tile
            .as_ref()
            .is_some_and(|tile| self.kind == Kind::Append || (tile.contains(&0) && !self.shape.contains(&0)))
        {
            return Err(SlabError::BadCut);
        }
        self.blocks.iter().try_for_each(|block| block.region.check(self.tile()))
    }

    pub fn tile(&self) -> &[usize] {
        self.tile.as_ref().unwrap_or(&self.shape)
    }
}

impl Layout {
    pub fn all_arrays(&self) -> impl Iterator<Item = (&String, &Arrangement)> {
        self.arrays.iter().chain(&*self.statics)
    }
}

impl Manifest {
    /// Joins the ranks' layouts, which must be checked and in rank order. The error says why the step is void.
    pub fn assemble<'a>(layouts: impl Iterator<Item = &'a Layout> + Clone) -> Result<Self, String> {
        let mut arrays: BTreeMap<&str, (usize, Arrangement)> = BTreeMap::new();
        for (rank, layout) in layouts.clone().enumerate() {
            layout.fault.clone().map_or(Ok(()), Err)?;
            if layouts.clone().next().is_some_and(|first| first.edition.is_some() != layout.edition.is_some())
            {
                return Err(format!("rank 0 and rank {rank} differ in the setting retain; make them agree"));
            }
            for (name, part) in layout.all_arrays() {
                let (first, whole) = match arrays.entry(name) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => entry.insert((rank, part.emptied())),
                };
                if !whole.agrees_with(part) {
                    let theirs = whole.form();
                    let ours = part.form();
                    return Err(format!(
                        "rank {first} puts {name:?} as {theirs}, but rank {rank} as {ours}; make them agree"
                    ));
                }
                // The lowest rank wins an overlap, and within a rank the block that was put last.
                let blocks = part.blocks.iter().rev().map(|block| Placement { rank, ..block.clone() });
                whole.extend(part, blocks).map_err(|error| format!("{name:?} {error}"))?;
            }
        }
        // Ranks hear of a subscription at different steps. A variable that only some of them have put is left out.
        layouts.clone().flat_map(|layout| &layout.declined).for_each(|name| drop(arrays.remove(&**name)));
        if arrays.values().map(|(_, array)| array.footprint()).sum::<usize>() > MAX_FOOTPRINT {
            let blocks: usize = arrays.values().map(|(_, array)| array.blocks.len()).sum();
            return Err(format!("its {blocks} blocks take more than 48 MiB to describe; join small blocks"));
        }
        let variables = arrays.into_iter().map(|(name, (_, array))| {
            let mut attributes = Attributes::new();
            for (key, value) in layouts.clone().filter_map(|layout| layout.attributes.get(name)).flatten() {
                if !attributes.contains_key(key) {
                    attributes.insert(key.clone(), value.clone());
                }
            }
            Arc::new(Variable { name: name.to_owned(), array, attributes })
        });
        let controls = layouts.clone().next().map(|layout| layout.controls.clone()).unwrap_or_default();
        Ok(Self {
            variables: variables.collect(),
            controls,
            edition: layouts.filter_map(|layout| layout.edition).min(),
        })
    }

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
        let sound = |array: &Arrangement| {
            array.check().is_ok() && array.blocks.iter().all(|block| block.rank < ranks)
        };
        self.variables.iter().all(|variable| sound(&variable.array))
    }
}
