//! A cut may also carry the places of some elements in a selected array. Those may fall as well as rise, so its offsets and
//! strides are then signed.

use crate::cut::MAX_DEPTH;
use crate::{Cut, CutEntry, CutPiece, Pattern, SlabError};

/// A pattern, with the lowest byte that it reaches, the one after the highest, and how deeply it nests.
#[derive(Clone)]
struct Reach {
    pattern: Pattern,
    low: i128,
    high: i128,
    depth: usize,
}

impl Cut {
    /// Checks places that may come from a peer. They must be whole elements of `size` bytes, in an array of `len` bytes.
    pub fn places(&self, len: usize, size: usize) -> Result<Pattern, SlabError> {
        let limits = Limits { len: len.min(isize::MAX as usize / 4) as i128, size: size as i128 };
        let mut known = Vec::with_capacity(self.table.len());
        for entry in &self.table {
            known.push(limits.entry(entry, &known).ok_or(SlabError::BadCut)?);
        }
        let whole =
            limits.piece(self.whole, &known).filter(|whole| whole.low >= 0 && whole.high <= limits.len);
        whole.map(|whole| whole.pattern).ok_or(SlabError::BadCut)
    }
}

/// No part of the places reaches further from 0 than the array is long, or has more bytes. So nothing overflows.
struct Limits {
    len: i128,
    size: i128,
}

impl Limits {
    fn entry(&self, entry: &CutEntry, known: &[Reach]) -> Option<Reach> {
        match entry {
            &CutEntry::Repeat { count, stride, inner } => {
                let Reach { pattern, low, high, depth } =
                    self.piece(inner, known).filter(|_| (2..=self.len).contains(&(count as i128)))?;
                let span = (count as i128 - 1) * self.distance(stride)?;
                let (low, high) = (low + span.min(0), high + span.max(0));
                self.fits(low, high, count as i128 * pattern.bytes as i128).then(|| Reach {
                    pattern: pattern.repeated(count, stride as isize),
                    low,
                    high,
                    depth: depth + 1,
                })
            }
            CutEntry::Sequence(pieces) => {
                let parts =
                    pieces.iter().map(|piece| self.piece(*piece, known)).collect::<Option<Vec<_>>>()?;
                let low = parts.iter().map(|part| part.low).min()?;
                let high = parts.iter().map(|part| part.high).max()?;
                let depth = parts.iter().map(|part| part.depth).max()? + 1;
                self.fits(low, high, parts.iter().map(|part| part.pattern.bytes as i128).sum()).then(|| {
                    Reach {
                        pattern: Pattern::joined(parts.into_iter().map(|part| part.pattern).collect()),
                        low,
                        high,
                        depth,
                    }
                })
            }
        }
    }

    fn piece(&self, piece: CutPiece, known: &[Reach]) -> Option<Reach> {
        let (offset, own) = match piece {
            CutPiece::Run { offset, bytes } => {
                let high = self.distance(bytes).filter(|bytes| *bytes > 0)?;
                (offset, Reach { pattern: Pattern::run(0, bytes), low: 0, high, depth: 0 })
            }
            CutPiece::Entry { offset, number } => (offset, known.get(number)?.clone()),
        };
        let (low, high) = (own.low + self.distance(offset)?, own.high + self.distance(offset)?);
        (own.depth < MAX_DEPTH && self.fits(low, high, 0)).then(|| Reach {
            pattern: own.pattern.moved(offset as isize),
            low,
            high,
            depth: own.depth,
        })
    }

    fn distance(&self, bytes: usize) -> Option<i128> {
        Some(bytes as isize as i128).filter(|bytes| bytes.abs() <= self.len && bytes % self.size == 0)
    }

    fn fits(&self, low: i128, high: i128, bytes: i128) -> bool {
        -self.len <= low && high <= self.len && bytes <= self.len
    }
}
