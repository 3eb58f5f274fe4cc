//! Where the bytes of a packed sequence lie in an array, and how they are moved between the two.

use std::ops::Range;
use std::sync::Arc;

use crate::kernel::{self, Burst, Sweep};
use crate::{SlabError, check_shape};

/// A sequence that is repeated is moved part by part over this many packed bytes at a time. That stays in the
/// first cache, and gives each part's kernel a long loop.
const TILE: usize = 8 << 10;

/// Where in an array the bytes of a packed sequence lie. What repeats is described once, and any byte range of
/// the sequence can be moved by itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pattern {
    /// Where in the array the sequence's first byte lies. The offsets of the patterns inside count from there.
    pub(crate) offset: isize,
    /// The length of the packed sequence.
    pub(crate) bytes: usize,
    pub(crate) form: Form,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Form {
    #[default]
    Run,
    Repeat {
        count: usize,
        stride: isize,
        inner: Arc<Pattern>,
    },
    /// Each part with where it starts in the packed sequence.
    Sequence(Arc<[(usize, Pattern)]>),
}

/// Patterns whose packed sequences are joined end to end, each with a label.
#[derive(Debug, Clone)]
pub struct Patterns<T> {
    /// Each label and pattern, with the offset at which the pattern ends in the joined sequence.
    entries: Vec<(T, Pattern, usize)>,
}

impl Pattern {
    /// The elements of a strided view that starts `offset` bytes into a buffer of `len` bytes, in
    /// row-major order.
    pub fn view(
        count: &[usize],
        strides: &[isize],
        offset: usize,
        size: usize,
        len: usize,
    ) -> Result<Self, SlabError> {
        check_shape(count, size)?;
        if strides.len() != count.len() {
            return Err(SlabError::AxisCount {
                what: "strides",
                found: strides.len(),
                expected: count.len(),
            });
        }
        if count.contains(&0) {
            return Ok(Self::default());
        }
        let reaches = count.iter().zip(strides).map(|(&count, &stride)| (count as i128 - 1) * stride as i128);
        let low = offset as i128 + reaches.clone().filter(|&reach| reach < 0).sum::<i128>();
        let high = offset as i128 + size as i128 + reaches.filter(|&reach| reach > 0).sum::<i128>();
        if low < 0 || high > len as i128 {
            return Err(SlabError::BufferTooShort { low, high, len });
        }
        let axes = count.iter().zip(strides).rev();
        Ok(axes
            .fold(Self::run(offset as isize, size), |inner, (&count, &stride)| inner.repeated(count, stride)))
    }

    pub(crate) fn run(offset: isize, bytes: usize) -> Self {
        Self { offset, bytes, form: Form::Run }
    }

    pub(crate) fn moved(self, by: isize) -> Self {
        Self { offset: self.offset + by, ..self }
    }

    /// Repeats this pattern `count` times, `stride` bytes apart. `count` must not be 0.
    pub(crate) fn repeated(self, count: usize, stride: isize) -> Self {
        let offset = self.offset;
        let bytes = self.bytes * count;
        let form = match self.form {
            _ if count == 1 => return self,
            Form::Run if stride == self.bytes as isize => Form::Run,
            Form::Repeat { count: each, stride: step, inner }
                if step.checked_mul(each as isize) == Some(stride) =>
            {
                Form::Repeat { count: count * each, stride: step, inner }
            }
            _ => Form::Repeat { count, stride, inner: Arc::new(Self { offset: 0, ..self }) },
        };
        Self { offset, bytes, form }
    }

    /// Puts the parts one after the other. Runs that touch are joined, and like parts at even distances become one repeat.
    pub(crate) fn sequence(mut parts: Vec<Self>) -> Option<Self> {
        parts.dedup_by(|next, last| {
            let touches = (&last.form, &next.form) == (&Form::Run, &Form::Run)
                && last.offset + last.bytes as isize == next.offset;
            last.bytes += if touches { next.bytes } else { 0 };
            touches
        });
        let mut rest = &parts[..];
        let mut folded = Vec::new();
        while let Some(first) = rest.first() {
            let stride = rest.get(1).map_or(0, |second| second.offset - first.offset);
            let follows = |pair: &&[Self]| {
                pair[1].offset - pair[0].offset == stride
                    && (pair[0].bytes, &pair[0].form) == (pair[1].bytes, &pair[1].form)
            };
            let count = 1 + rest.windows(2).take_while(follows).count();
            folded.push(first.clone().repeated(count, stride));
            rest = &rest[count..];
        }
        if folded.len() < 2 { folded.pop() } else { Some(Self::joined(folded)) }
    }

    /// Puts the parts one after the other without simplifying them. There must be at least one.
    pub(crate) fn joined(parts: Vec<Self>) -> Self {
        let offset = parts[0].offset;
        let mut bytes = 0;
        let parts = parts.into_iter().map(|part| {
            bytes += part.bytes;
            (bytes - part.bytes, part.moved(-offset))
        });
        let form = Form::Sequence(parts.collect());
        Self { offset, bytes, form }
    }

    /// The length of the packed sequence.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Where the sequence lies, if it is one run.
    pub fn contiguous(&self) -> Option<usize> {
        (self.form == Form::Run).then_some(self.offset as usize)
    }

    /// Fills `packed` with the sequence's bytes from `offset` on.
    pub fn gather(&self, array: &[u8], offset: usize, packed: &mut [u8]) {
        self.visit(0, offset..offset + packed.len(), 0, &mut |burst| kernel::gather(&burst, array, packed));
    }

    /// Puts `packed`, the sequence's bytes from `offset` on, in their places.
    pub fn scatter(&self, array: &mut [u8], offset: usize, packed: &[u8]) {
        self.visit(0, offset..offset + packed.len(), 0, &mut |burst| kernel::scatter(&burst, array, packed));
    }

    /// Sets every element of the pattern to `element`.
    pub fn fill(&self, array: &mut [u8], element: &[u8]) {
        self.visit(0, 0..self.bytes, 0, &mut |burst| kernel::fill(&burst, array, element));
    }

    /// Calls `each` for every run in a range of the sequence, in no set order. It gets where the run begins within the range,
    /// where it lies in the array, and its length.
    pub fn for_each_run(&self, range: Range<usize>, mut each: impl FnMut(usize, usize, usize)) {
        self.visit(0, range, 0, &mut |Burst { offset, packed, run, inner, outer }| {
            for row in 0..outer.count {
                for i in 0..inner.count {
                    let place = offset + row as isize * outer.stride + i as isize * inner.stride;
                    each(packed + row * outer.packed + i * inner.packed, place as usize, run);
                }
            }
        });
    }

    /// Calls `each` with the bursts that make up a range of the sequence, which goes to `to` in the packed bytes.
    fn visit(&self, base: isize, range: Range<usize>, to: usize, each: &mut impl FnMut(Burst)) {
        assert!(range.end <= self.bytes, "callers keep within the pattern");
        if range.is_empty() {
            return;
        }
        if range.len() == self.bytes {
            return self.visit_whole(base, to, Sweep::ONCE, each);
        }
        let base = base + self.offset;
        match &self.form {
            Form::Run => each(Burst::run(base + range.start as isize, to, range.len())),
            Form::Repeat { stride, inner, .. } => {
                let mut at = range.start;
                while at < range.end {
                    let number = at / inner.bytes;
                    let within = at % inner.bytes;
                    let left = range.end - at;
                    let base = base + number as isize * stride;
                    let to = to + at - range.start;
                    if within > 0 || left < inner.bytes {
                        inner.visit(base, within..inner.bytes.min(within + left), to, each);
                        at += inner.bytes - within;
                    } else {
                        inner.visit_whole(
                            base,
                            to,
                            Sweep { count: left / inner.bytes, stride: *stride, packed: inner.bytes },
                            each,
                        );
                        at += left - left % inner.bytes;
                    }
                }
            }
            Form::Sequence(parts) => {
                let first = parts.partition_point(|(start, part)| start + part.bytes <= range.start);
                for (start, part) in parts[first..].iter().take_while(|(start, _)| *start < range.end) {
                    let from = range.start.max(*start);
                    part.visit(
                        base,
                        from - start..part.bytes.min(range.end - start),
                        to + from - range.start,
                        each,
                    );
                }
            }
        }
    }

    /// Calls `each` with the bursts that make up the whole pattern, repeated at each position of `sweep`.
    fn visit_whole(&self, base: isize, to: usize, sweep: Sweep, each: &mut impl FnMut(Burst)) {
        let base = base + self.offset;
        let at = |number: usize| (base + number as isize * sweep.stride, to + number * sweep.packed);
        match &self.form {
            Form::Run => each(Burst { inner: sweep, ..Burst::run(base, to, self.bytes) }),
            Form::Repeat { count, stride, inner } => {
                let own = Sweep { count: *count, stride: *stride, packed: inner.bytes };
                if inner.form == Form::Run {
                    return each(Burst { inner: own, outer: sweep, ..Burst::run(base, to, inner.bytes) });
                }
                for (base, to) in (0..sweep.count).map(at) {
                    inner.visit_whole(base, to, own, each);
                }
            }
            Form::Sequence(parts) => {
                let tile = (TILE / self.bytes).max(1);
                for number in (0..sweep.count).step_by(tile) {
                    let (base, to) = at(number);
                    let count = tile.min(sweep.count - number);
                    for (start, part) in parts.iter() {
                        part.visit_whole(base, to + start, Sweep { count, ..sweep }, each);
                    }
                }
            }
        }
    }
}

impl<T> Default for Patterns<T> {
    fn default() -> Self {
        Self { entries: Vec::new() }
    }
}

impl<T> Patterns<T> {
    /// Adds a pattern at the end.
    pub fn push(&mut self, label: T, pattern: Pattern) {
        let end = self.bytes() + pattern.bytes();
        self.entries.push((label, pattern, end));
    }

    /// The length of the joined sequence.
    pub fn bytes(&self) -> usize {
        self.entries.last().map_or(0, |(_, _, end)| *end)
    }

    /// The patterns that `len` bytes from `offset` belong to: each with its label, the offset into its own
    /// sequence, and its range within those bytes.
    pub fn locate(
        &self,
        offset: usize,
        len: usize,
    ) -> impl Iterator<Item = (&T, &Pattern, usize, Range<usize>)> {
        let first = self.entries.partition_point(|(_, _, end)| *end <= offset);
        self.entries[first..].iter().map_while(move |(label, pattern, end)| {
            let start = end - pattern.bytes();
            let from = start.max(offset);
            let to = (offset + len).min(*end);
            (from < to).then(|| (label, pattern, from - start, from - offset..to - offset))
        })
    }
}
