//! The tree along which a job's ranks talk to its leader.
//!
//! Every 64th rank gathers the 63 after it, which launchers usually put on the same node. Every 4,096th rank also
//! gathers the next 63 of those gatherers, and so on. So a rank's parent is its number with the lowest digit that is not
//! 0 cleared, in base 64. The ranks below a rank follow it without a gap, and no rank has more than 192 children.

use std::ops::Range;

/// The base of the tree. The seeded schedules use smaller ones, so that a few ranks make a deep tree.
pub const RADIX: usize = 64;

/// One rank's place in the tree.
#[derive(Debug, Clone, Copy)]
pub struct Tree {
    pub(crate) rank: usize,
    pub(crate) size: usize,
    pub(crate) radix: usize,
}

impl Tree {
    /// The parent's place. Rank 0 has no parent.
    pub fn parent(self) -> Option<Self> {
        (self.rank > 0).then(|| Self { rank: self.rank - self.rank % (self.reach() * self.radix), ..self })
    }

    pub fn rank(self) -> usize {
        self.rank
    }

    /// This rank, and all those below it.
    pub fn ranks(self) -> Range<usize> {
        self.rank..self.size.min(self.rank + self.reach())
    }

    /// The ranks that each child speaks for, in order. The rank itself counts as its first child.
    pub fn children(self) -> Vec<Range<usize>> {
        let next = |child: &Range<usize>| {
            (child.end < self.ranks().end).then(|| Self { rank: child.end, ..self }.ranks())
        };
        std::iter::successors(Some(self.rank..self.rank + 1), next).collect()
    }

    /// Whether it is one of the 63 ranks in 64 that gather no others, in a job of more than 64. Those leave it to their
    /// parents to deal with the hub and the directory.
    pub fn leans_on_parent(self) -> bool {
        self.size > self.radix && !self.rank.is_multiple_of(self.radix)
    }

    /// How many ranks it would speak for in a job that had no end.
    fn reach(self) -> usize {
        if self.rank == 0 {
            return self.size;
        }
        let mut reach = 1;
        while self.rank.is_multiple_of(reach * self.radix) {
            reach *= self.radix;
        }
        reach
    }
}

/// The place among `children` of the one that speaks for this rank.
pub fn child_with(children: &[Range<usize>], rank: usize) -> Option<usize> {
    let place = children.partition_point(|ranks| ranks.end <= rank);
    children.get(place).filter(|ranks| ranks.contains(&rank)).map(|_| place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MAX_RANKS;

    #[test]
    fn every_rank_is_the_child_of_its_parent_and_of_no_other() {
        for (size, radix) in [(1, 2), (7, 2), (28, 3), (65, RADIX), (MAX_RANKS, RADIX)] {
            let mut found = 1;
            for rank in 0..size {
                let tree = Tree { rank, size, radix };
                let children = tree.children();
                assert!(children.len() <= 1 + 192);
                assert!(children.iter().cloned().flatten().eq(tree.ranks()));
                for child in &children[1..] {
                    assert_eq!(Tree { rank: child.start, ..tree }.parent().unwrap().rank, rank);
                    found += 1;
                }
            }
            assert_eq!(found, size);
        }
    }
}
