//! The loops that touch array bytes.

#[cfg(target_arch = "x86_64")]
mod past_cache;

/// `count` positions, `stride` bytes apart in an array and `packed` bytes apart in its packed form.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sweep {
    pub count: usize,
    pub stride: isize,
    pub packed: usize,
}

/// Runs of `run` bytes at every position of two nested sweeps, neither of which is empty.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Burst {
    /// Where the first run lies in the array.
    pub offset: isize,
    /// Where the first run lies in the packed bytes.
    pub packed: usize,
    pub run: usize,
    pub inner: Sweep,
    pub outer: Sweep,
}

/// Where a burst's runs lie in one buffer: the first, and the inner and outer strides.
type Side = (isize, [isize; 2]);

impl Sweep {
    pub const ONCE: Self = Self { count: 1, stride: 0, packed: 0 };
}

impl Burst {
    pub fn run(offset: isize, packed: usize, run: usize) -> Self {
        Self { offset, packed, run, inner: Sweep::ONCE, outer: Sweep::ONCE }
    }

    fn in_array(&self) -> Side {
        (self.offset, [self.inner.stride, self.outer.stride])
    }

    fn in_packed(&self) -> Side {
        (self.packed as isize, [self.inner.packed as isize, self.outer.packed as isize])
    }

    fn lies_within(&self, (first, [inner, outer]): Side, len: usize) -> bool {
        let inner = (self.inner.count as i128 - 1) * inner as i128;
        let outer = (self.outer.count as i128 - 1) * outer as i128;
        first as i128 + inner.min(0) + outer.min(0) >= 0
            && first as i128 + inner.max(0) + outer.max(0) + self.run as i128 <= len as i128
    }
}

pub(crate) fn gather(burst: &Burst, array: &[u8], packed: &mut [u8]) {
    copy(burst, array, burst.in_array(), packed, burst.in_packed());
}

pub(crate) fn scatter(burst: &Burst, array: &mut [u8], packed: &[u8]) {
    copy(burst, packed, burst.in_packed(), array, burst.in_array());
}

pub(crate) fn fill(burst: &Burst, array: &mut [u8], element: &[u8]) {
    let along = Sweep { count: burst.run / element.len(), stride: element.len() as isize, packed: 0 };
    for row in 0..burst.outer.count as isize {
        let offset = burst.offset + row * burst.outer.stride;
        let row = Burst { offset, packed: 0, run: element.len(), inner: along, outer: burst.inner };
        copy(&row, element, (0, [0, 0]), array, row.in_array());
    }
}

/// Copies a burst's runs. It checks the bounds of the burst's corners once, and not those of each run. With a check
/// for each, strided elements are packed at about half the rate that memory allows.
#[allow(unsafe_code)]
fn copy(burst: &Burst, source: &[u8], from: Side, target: &mut [u8], to: Side) {
    assert!(burst.lies_within(from, source.len()) && burst.lies_within(to, target.len()));
    #[cfg(target_arch = "x86_64")]
    if past_cache::pays(burst.run, burst.inner.count * burst.outer.count, target.len()) {
        let places = (0..burst.outer.count as isize).flat_map(|row| {
            let at =
                move |(first, [inner, outer]): Side, i: isize| (first + i * inner + row * outer) as usize;
            (0..burst.inner.count as isize).map(move |i| (at(from, i), at(to, i)))
        });
        return past_cache::copy(source, target, burst.run, places);
    }
    let source = source.as_ptr().wrapping_offset(from.0);
    let target = target.as_mut_ptr().wrapping_offset(to.0);
    let run = burst.run;
    // A copy of a constant length compiles to moves, and not to a call. A short run of any other length is two
    // such copies that overlap.
    macro_rules! each_run {
        ($len:expr; $($at:expr),*) => {
            for row in 0..burst.outer.count as isize {
                let source = source.wrapping_offset(row * from.1[1]);
                let target = target.wrapping_offset(row * to.1[1]);
                for i in 0..burst.inner.count as isize {
                    // SAFETY: the corners lie within both buffers, and so does every run between them. The
                    // buffers are distinct borrows.
                    $(unsafe { target.offset(i * to.1[0]).add($at).copy_from_nonoverlapping(source.offset(i * from.1[0]).add($at), $len) };)*
                }
            }
        };
    }
    match run {
        1 => each_run!(1; 0),
        2 => each_run!(2; 0),
        4 => each_run!(4; 0),
        8 => each_run!(8; 0),
        16 => each_run!(16; 0),
        3 => each_run!(2; 0, 1),
        5..8 => each_run!(4; 0, run - 4),
        9..16 => each_run!(8; 0, run - 8),
        17..=32 => each_run!(16; 0, run - 16),
        33..=64 => each_run!(32; 0, run - 32),
        65..=128 => each_run!(64; 0, run - 64),
        _ => each_run!(run; 0),
    }
}
