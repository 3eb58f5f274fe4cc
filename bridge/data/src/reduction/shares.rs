//! Which elements of a selection each writer rank reduces. The reader works that out, since it knows where blocks overlap.

use std::hash::{DefaultHasher, Hash, Hasher};

use slabwire_slab::{Cut, Plan};

/// A rank hands on the shares after its own in at most this many groups.
const BRANCHES: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Share {
    pub rank: usize,
    /// What to take from a block, each with where that lies in the selected array.
    pub cuts: Vec<(Cut, Cut)>,
}

/// The shares of some ranks, in rising order. The first of those ranks answers for all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shares {
    /// It is the same for equal lists, whichever reader has made them.
    pub digest: [u64; 2],
    pub list: Vec<Share>,
}

impl Shares {
    pub fn of(plan: &Plan) -> Self {
        let share = |part: &slabwire_slab::Part| Share {
            rank: part.rank,
            cuts: part.cuts.iter().cloned().zip(part.places()).collect(),
        };
        Self::new(plan.parts.iter().map(share).collect())
    }

    /// Returns the groups that the first rank hands on.
    pub fn groups(&self) -> impl Iterator<Item = Self> {
        let others = self.list.get(1..).unwrap_or_default();
        others.chunks(others.len().div_ceil(BRANCHES).max(1)).map(|group| Self::new(group.to_vec()))
    }

    /// About the memory that it takes.
    pub fn footprint(&self) -> usize {
        let cuts = self.list.iter().flat_map(|share| &share.cuts);
        128 * self.list.len() + cuts.map(|(cut, places)| cut.footprint() + places.footprint()).sum::<usize>()
    }

    pub fn new(list: Vec<Share>) -> Self {
        let digest = [0u8, 1].map(|seed| {
            let mut hasher = DefaultHasher::new();
            (seed, &list).hash(&mut hasher);
            hasher.finish()
        });
        Self { digest, list }
    }
}
