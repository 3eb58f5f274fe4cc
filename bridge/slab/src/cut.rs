//! A pattern on the wire: a table in which each entry refers to earlier ones, so what is shared is sent once.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::pattern::Form;
use crate::{Pattern, SlabError};

/// The most that the cuts for one writer rank may take once decoded. It leaves room in a frame.
pub const MAX_CUT_BYTES: usize = 48 << 20;

/// The deepest that a cut may nest, which bounds recursion on a peer's input. Each axis adds only a few levels.
pub(crate) const MAX_DEPTH: usize = 512;

/// What to take from one block: bytes in ascending order, none of them twice.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cut {
    /// Which of the writer rank's blocks to take from.
    pub slot: usize,
    /// The patterns that pieces refer to by number. An entry may refer only to earlier ones.
    pub table: Vec<CutEntry>,
    /// The piece that stands for all that is taken.
    pub whole: CutPiece,
}

/// A pattern in the table of a [`Cut`].
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CutEntry {
    /// One piece, several times over at even distances.
    Repeat {
        /// How many times the piece occurs, which is at least twice.
        count: usize,
        /// The bytes from the start of one occurrence to the start of the next.
        stride: usize,
        /// The first occurrence.
        inner: CutPiece,
    },
    /// Pieces in ascending order that do not overlap.
    Sequence(Vec<CutPiece>),
}

/// Some bytes of a block. Offsets count in bytes from the start of whatever holds the piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CutPiece {
    /// Bytes that lie side by side.
    Run {
        /// Where they start.
        offset: usize,
        /// How many there are.
        bytes: usize,
    },
    /// A pattern from the table.
    Entry {
        /// How far the pattern is moved.
        offset: usize,
        /// Its index in [`Cut::table`].
        number: usize,
    },
}

/// A pattern that has been checked, with where it ends and how deeply it nests.
type Checked = (Pattern, usize, usize);

impl Cut {
    pub(crate) fn new(slot: usize, pattern: &Pattern) -> Self {
        let mut table = Vec::new();
        let whole = enter(pattern, &mut table, &mut HashMap::new());
        Self { slot, table, whole }
    }

    /// About the bytes that it takes once decoded.
    pub fn footprint(&self) -> usize {
        let entry =
            |entry: &CutEntry| if let CutEntry::Sequence(parts) = entry { 16 + 24 * parts.len() } else { 48 };
        48 + self.table.iter().map(entry).sum::<usize>()
    }

    /// Checks the cut, which may come from a peer. Returns its pattern, and the bytes that a block must have for it.
    pub fn pattern(&self) -> Result<(Pattern, usize), SlabError> {
        if self.footprint() > MAX_CUT_BYTES {
            return Err(SlabError::TooComplex);
        }
        let mut known = Vec::with_capacity(self.table.len());
        for entry in &self.table {
            known.push(entry.check(&known).ok_or(SlabError::BadCut)?);
        }
        self.whole.check(&known).map(|(pattern, end, _)| (pattern, end)).ok_or(SlabError::BadCut)
    }
}

/// Adds `pattern` to the table, unless it is `known` to be there, and returns the piece that refers to it.
fn enter(
    pattern: &Pattern,
    table: &mut Vec<CutEntry>,
    known: &mut HashMap<(*const (), usize), usize>,
) -> CutPiece {
    let offset = pattern.offset as usize;
    let shared = match &pattern.form {
        Form::Run => return CutPiece::Run { offset, bytes: pattern.bytes },
        Form::Repeat { inner, .. } => Arc::as_ptr(inner).cast(),
        Form::Sequence(parts) => Arc::as_ptr(parts).cast(),
    };
    // Repeats that share an inner pattern also share its stride, so the length tells them apart.
    let key = (shared, pattern.bytes);
    if !known.contains_key(&key) {
        let entry = match &pattern.form {
            Form::Repeat { count, stride, inner } => CutEntry::Repeat {
                count: *count,
                stride: *stride as usize,
                inner: enter(inner, table, known),
            },
            Form::Sequence(parts) => {
                CutEntry::Sequence(parts.iter().map(|(_, part)| enter(part, table, known)).collect())
            }
            Form::Run => unreachable!("a run is no entry"),
        };
        known.insert(key, table.len());
        table.push(entry);
    }
    CutPiece::Entry { offset, number: known[&key] }
}

impl CutEntry {
    fn check(&self, known: &[Checked]) -> Option<Checked> {
        match self {
            Self::Repeat { count, stride, inner } => {
                let (inner, end, depth) =
                    inner.check(known).filter(|(_, end, _)| end <= stride && *count > 1)?;
                let end = (count - 1).checked_mul(*stride)?.checked_add(end)?;
                isize::try_from(end).ok()?;
                Some((inner.repeated(*count, *stride as isize), end, depth + 1))
            }
            Self::Sequence(pieces) => {
                let mut parts = Vec::with_capacity(pieces.len());
                let mut end = 0;
                let mut depth = 0;
                for piece in pieces {
                    let (part, its_end, its_depth) =
                        piece.check(known).filter(|(part, ..)| part.offset as usize >= end)?;
                    parts.push(part);
                    end = its_end;
                    depth = depth.max(its_depth);
                }
                (!parts.is_empty()).then(|| (Pattern::joined(parts), end, depth + 1))
            }
        }
    }
}

impl CutPiece {
    fn check(self, known: &[Checked]) -> Option<Checked> {
        let (offset, (pattern, end, depth)) = match self {
            Self::Run { offset, bytes } => (offset, (Pattern::run(0, bytes), bytes, 0)),
            Self::Entry { offset, number } => (offset, known.get(number)?.clone()),
        };
        let end = isize::try_from(end.checked_add(offset)?).ok()? as usize;
        (pattern.bytes > 0 && depth < MAX_DEPTH).then(|| (pattern.moved(offset as isize), end, depth))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUN: CutPiece = CutPiece::Run { offset: 0, bytes: 8 };

    fn check(table: Vec<CutEntry>) -> Result<usize, SlabError> {
        let whole = CutPiece::Entry { offset: 0, number: table.len() - 1 };
        Cut { slot: 0, table, whole }.pattern().map(|(_, end)| end)
    }

    #[test]
    fn stride_0_overlap_overflow_and_complexity_are_refused_from_the_wire() {
        let repeat = |count, stride| vec![CutEntry::Repeat { count, stride, inner: RUN }];
        assert_eq!(check(repeat(3, 16)), Ok(40));
        let entry = |number| CutPiece::Entry { offset: 0, number };
        let nested =
            (0..MAX_DEPTH).map(|level| CutEntry::Sequence(vec![level.checked_sub(1).map_or(RUN, entry)]));
        for table in [
            repeat(3, 0),
            repeat(3, 7),
            repeat(0, 8),
            repeat(usize::MAX, 8),
            repeat(2, 1 << 63),
            vec![CutEntry::Sequence(vec![RUN, RUN])],
            vec![CutEntry::Sequence(vec![])],
            vec![CutEntry::Sequence(vec![entry(0)])],
            nested.collect(),
        ] {
            assert_eq!(check(table), Err(SlabError::BadCut));
        }
        assert_eq!(check(vec![CutEntry::Sequence(vec![RUN; 1 << 21])]), Err(SlabError::TooComplex));
    }
}
