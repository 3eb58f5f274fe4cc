//! What some neighbouring ranks hold of a step, in a size that does not grow with their number.
//!
//! Each rank outlines its layout, and outlines are merged on their way up the job's tree. Wherever a variable has more
//! than a few blocks, they stay behind, and a [`Branch`] with their bounding box goes up in their place. The boxes form
//! a spatial index that is spread over the ranks. A reader rank follows only the branches that meet its selection.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use slabwire_slab::Placement;

use crate::manifest::{Arrangement, Attributes, Layout, Manifest, VariableAttributes, attributes_footprint};
use crate::steering::Controls;
use crate::{Variable, subscription};

/// A variable with more blocks and branches than this goes up the tree as one branch. Up to this many blocks for each
/// rank of a small job are listed outright, which saves its readers a round trip.
const MAX_LISTED: usize = 8;

/// The most bytes that an outline's arrays may take, and the most with its attributes. It then fits a frame.
const MAX_ARRAYS_FOOTPRINT: usize = 48 << 20;
const MAX_FOOTPRINT: usize = 63 << 20;

/// About the bytes that an outline takes for itself, and for each variable that it shares with another.
const OWN_FOOTPRINT: usize = 1 << 10;
const ENTRY_FOOTPRINT: usize = 96;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outline {
    pub arrays: BTreeMap<String, Arc<OutlinedArray>>,
    pub attributes: VariableAttributes,
    /// The variables that some rank left out, having heard that nobody wants them.
    pub declined: BTreeSet<String>,
    /// The oldest of the ranks' editions, if they retain only what is subscribed.
    pub edition: Option<u64>,
    /// The parameters, as the lowest rank has them.
    pub controls: Arc<Controls>,
    pub detail: Detail,
}

/// Whether an outline lists all blocks, as a reader of the first release needs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// That was not asked for.
    #[default]
    Short,
    /// That was asked for, but there are too many.
    TooManyBlocks,
    Flat,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OutlinedArray {
    /// The lowest rank that has put it, for errors to name.
    pub first_rank: usize,
    pub array: Arrangement,
}

/// Turns one outline into the next. Variables that stay as they were are left out, and `None` removes one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct OutlineChange {
    pub arrays: BTreeMap<String, Option<Arc<OutlinedArray>>>,
    pub attributes: BTreeMap<String, Option<Arc<Attributes>>>,
    pub declined: BTreeSet<String>,
    pub edition: Option<u64>,
    pub controls: Arc<Controls>,
    pub detail: Detail,
}

impl Outline {
    /// Outlines one rank's layout. The error says why the step is void.
    pub fn of_rank(layout: &Layout, rank: usize, is_flat: bool) -> Result<Self, String> {
        layout.fault.clone().map_or(Ok(()), Err)?;
        let outline = |(name, array): (&String, &Arrangement)| {
            let array = if array.blocks.len() > MAX_LISTED && !is_flat {
                array.as_branch(rank..rank + 1)
            } else {
                // Where blocks overlap, the one that was put last wins, so it comes first.
                let blocks = array.blocks.iter().rev().map(|block| Placement { rank, ..block.clone() });
                Arrangement { blocks: blocks.collect(), ..array.without_blocks() }
            };
            (name.clone(), Arc::new(OutlinedArray { first_rank: rank, array }))
        };
        Self {
            arrays: layout.all_arrays().map(outline).collect(),
            attributes: VariableAttributes::clone(&layout.attributes),
            declined: layout.declined.clone(),
            edition: layout.edition,
            controls: layout.controls.clone(),
            detail: if is_flat { Detail::Flat } else { Detail::Short },
        }
        .fitted(rank..rank + 1)
    }

    /// Joins outlines that come in rank order, each with its first rank. The error says why the step is void.
    pub fn merge(parts: &[(usize, &Self)]) -> Result<Self, String> {
        let Some(&(first_rank, first)) = parts.first() else { return Ok(Self::default()) };
        let mut whole = Self { arrays: BTreeMap::new(), ..first.clone() };
        let mut arrays = BTreeMap::<&str, OutlinedArray>::new();
        for &(rank, part) in parts {
            if part.edition.is_some() != first.edition.is_some() {
                return Err(format!(
                    "rank {first_rank} and rank {rank} differ in the setting retain; make them agree"
                ));
            }
            for (name, own) in &part.arrays {
                arrays.entry(name).or_insert_with(|| own.emptied()).extend(name, own)?;
            }
            whole.add_attributes(&part.attributes);
            whole.declined.extend(part.declined.iter().cloned());
            whole.edition = whole.edition.min(part.edition);
            whole.detail = whole.detail.min(part.detail);
        }
        // Ranks hear of a subscription at different steps. A variable that only some of them have put is left out.
        arrays.retain(|name, _| !whole.declined.contains(*name));
        whole.arrays = arrays.into_iter().map(|(name, array)| (name.to_owned(), Arc::new(array))).collect();
        Ok(whole)
    }

    /// Replaces each long list of blocks by one branch, which stands for these `ranks`.
    pub fn shorten(&mut self, ranks: Range<usize>) {
        for outlined in self.arrays.values_mut() {
            let OutlinedArray { first_rank, array } = &**outlined;
            if array.blocks.len() + array.branches.len() > MAX_LISTED {
                *outlined = Arc::new(OutlinedArray {
                    first_rank: *first_rank,
                    array: array.as_branch(ranks.clone()),
                });
            }
        }
    }

    /// The ranks that its blocks and branches name. Some come more than once.
    pub fn ranks(&self) -> impl Iterator<Item = usize> {
        self.arrays.values().flat_map(|outlined| outlined.array.ranks())
    }

    /// The variables that users know of, without those that hold a subscription's part.
    pub fn named(&self) -> impl Iterator<Item = (&String, &Arrangement)> {
        let named = self.arrays.iter().filter(|(name, _)| !subscription::is_part(name));
        named.map(|(name, outlined)| (name, &outlined.array))
    }

    /// Makes the manifest for a whole job's outline. It shares the variables that are the same in `earlier`.
    pub fn to_manifest(&self, earlier: Option<&Manifest>) -> Manifest {
        let variable = |(name, outlined): (&String, &Arc<OutlinedArray>)| {
            let attributes = self.attributes.get(name).cloned().unwrap_or_default();
            let is_same = |known: &&Arc<Variable>| {
                known.array == outlined.array && is_equal(&known.attributes, &attributes)
            };
            match earlier.and_then(|earlier| earlier.find(name)).filter(is_same) {
                Some(known) => known.clone(),
                None => Arc::new(Variable { name: name.clone(), array: outlined.array.clone(), attributes }),
            }
        };
        let variables = self.arrays.iter().map(variable).collect();
        Manifest {
            variables,
            edition: self.edition,
            controls: self.controls.clone(),
            declined: self.declined.clone(),
            knows_version_2: false,
        }
    }

    pub fn change_from(&self, earlier: &Self) -> OutlineChange {
        OutlineChange {
            arrays: differences(&earlier.arrays, &self.arrays),
            attributes: differences(&earlier.attributes, &self.attributes),
            declined: self.declined.clone(),
            edition: self.edition,
            controls: self.controls.clone(),
            detail: self.detail,
        }
    }

    pub fn changed_by(&self, change: &OutlineChange) -> Self {
        Self {
            arrays: with_differences(&self.arrays, &change.arrays),
            attributes: with_differences(&self.attributes, &change.attributes),
            declined: change.declined.clone(),
            edition: change.edition,
            controls: change.controls.clone(),
            detail: change.detail,
        }
    }

    /// About the bytes that this outline takes beside the one before it, from which it differs by `change`.
    pub fn footprint_after(&self, change: &OutlineChange) -> usize {
        let arrays: usize = change.arrays.values().flatten().map(|outlined| outlined.array.footprint()).sum();
        let attributes: usize =
            change.attributes.values().flatten().map(|own| attributes_footprint(own)).sum();
        OWN_FOOTPRINT + ENTRY_FOOTPRINT * (self.arrays.len() + self.attributes.len()) + arrays + attributes
    }

    /// Where ranks give an attribute different values, the one that it has already wins.
    fn add_attributes(&mut self, others: &VariableAttributes) {
        for (name, theirs) in others {
            let Some(own) = self.attributes.get_mut(name) else {
                self.attributes.insert(name.clone(), theirs.clone());
                continue;
            };
            if !Arc::ptr_eq(own, theirs) {
                for (key, value) in theirs.iter() {
                    if !own.contains_key(key) {
                        Arc::make_mut(own).insert(key.clone(), value.clone());
                    }
                }
            }
        }
    }

    /// Returns the outline of these `ranks` in a size that fits a frame. The error says why the step is void.
    pub fn fitted(mut self, ranks: Range<usize>) -> Result<Self, String> {
        if !self.fits() {
            self.detail = self.detail.min(Detail::TooManyBlocks);
            self.shorten(ranks);
        }
        if self.fits() {
            return Ok(self);
        }
        Err(format!(
            "its {} variables take more than 48 MiB to describe, or 63 MiB with their attributes; \
             join variables, and use put_static for long attributes",
            self.arrays.len()
        ))
    }

    fn fits(&self) -> bool {
        let arrays: usize = self.arrays.values().map(|outlined| outlined.array.footprint()).sum();
        let attributes: usize = self.attributes.values().map(|own| attributes_footprint(own)).sum();
        arrays <= MAX_ARRAYS_FOOTPRINT && arrays + attributes <= MAX_FOOTPRINT
    }
}

impl OutlinedArray {
    pub fn emptied(&self) -> Self {
        Self { first_rank: self.first_rank, array: self.array.emptied() }
    }

    /// Adds the part of higher ranks. The error says why the step is void.
    pub fn extend(&mut self, name: &str, part: &Self) -> Result<(), String> {
        if !self.array.agrees_with(&part.array) {
            return Err(format!(
                "rank {} puts {name:?} as {}, but rank {} as {}; make them agree",
                self.first_rank,
                self.array.form(),
                part.first_rank,
                part.array.form()
            ));
        }
        self.array.extend(&part.array).map_err(|error| format!("{name:?} {error}"))
    }
}

impl OutlineChange {
    /// Whether a peer's change is one that a job of `ranks` ranks could have made.
    pub fn is_sound(&self, ranks: usize) -> bool {
        self.arrays.values().flatten().all(|outlined| outlined.array.is_sound(ranks))
    }

    /// The ranks that its blocks and branches name. Some come more than once.
    pub fn ranks(&self) -> impl Iterator<Item = usize> {
        self.arrays.values().flatten().flat_map(|outlined| outlined.array.ranks())
    }
}

fn is_equal<T: PartialEq>(a: &Arc<T>, b: &Arc<T>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}

fn differences<T: PartialEq>(
    old: &BTreeMap<String, Arc<T>>,
    new: &BTreeMap<String, Arc<T>>,
) -> BTreeMap<String, Option<Arc<T>>> {
    let removed = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name.clone(), None));
    let changed = new.iter().filter(|(name, value)| old.get(*name).is_none_or(|old| !is_equal(old, value)));
    removed.chain(changed.map(|(name, value)| (name.clone(), Some(value.clone())))).collect()
}

fn with_differences<T>(
    old: &BTreeMap<String, Arc<T>>,
    differences: &BTreeMap<String, Option<Arc<T>>>,
) -> BTreeMap<String, Arc<T>> {
    let mut new = old.clone();
    for (name, value) in differences {
        match value {
            Some(value) => new.insert(name.clone(), value.clone()),
            None => new.remove(name),
        };
    }
    new
}

#[cfg(test)]
mod tests {
    use slabwire_slab::Region;

    use super::*;
    use crate::ElementType;
    use crate::manifest::Kind;

    #[test]
    fn blocks_that_are_too_many_to_list_become_a_branch_and_do_not_void_the_step() {
        let shape = vec![1; 32];
        let blocks = vec![Placement { rank: 0, slot: 0, region: Region::whole(&shape) }; 50_000];
        let array = Arrangement {
            kind: Kind::Put,
            element: ElementType::U8,
            shape,
            tile: None,
            blocks,
            branches: Vec::new(),
        };
        let layout = Layout { arrays: [("u".to_owned(), array)].into(), ..Layout::default() };
        let [first, second] = [0, 1].map(|rank| Outline::of_rank(&layout, rank, true).unwrap());
        assert_eq!(first.detail, Detail::Flat);
        let both = Outline::merge(&[(0, &first), (1, &second)]).unwrap().fitted(0..2).unwrap();
        assert_eq!((both.detail, both.arrays["u"].array.branches.len()), (Detail::TooManyBlocks, 1));
    }
}
