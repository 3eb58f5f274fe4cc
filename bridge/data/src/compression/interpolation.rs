//! Predicts each value from a coarser grid around it, by cubics along one axis after another. It suits smooth fields.
//!
//! The grid's spacing is halved until it has every value. Predictions are made from the values as the reader will have
//! them, so no error adds up.

use super::float::Float;
use super::quantizer::{EXACT, Quantizer, has_exact};

/// The tolerance on the three finest grids and all others, as parts of the whole. Errors on a coarse grid spoil many predictions.
const TIGHTENING: [f64; 4] = [1.0, 0.8, 0.64, 0.5];

/// Evenly spaced places in the array.
#[derive(Clone, Copy)]
struct Line {
    first: usize,
    step: usize,
}

/// Returns a code for each value in the order of prediction, and the places of those with the code [`EXACT`].
#[inline(always)]
pub fn encode<T: Float>(
    values: &[T],
    sides: [usize; 3],
    tolerance: f64,
    middle: f64,
) -> (Vec<i32>, Vec<usize>) {
    let mut codes = vec![0; values.len()];
    let mut rest = &mut codes[..];
    let mut exact = Vec::new();
    let mut gathered = vec![T::zeroed(); sides[2]];
    predict(
        sides,
        tolerance,
        middle,
        #[inline(always)]
        |quantizer, line, guesses: &mut [T]| {
            let own;
            (own, rest) = std::mem::take(&mut rest).split_at_mut(guesses.len());
            line.read(values, &mut gathered[..guesses.len()]);
            let mut has_exact = false;
            for ((guess, value), code) in guesses.iter_mut().zip(&gathered).zip(&mut *own) {
                let seen;
                (*code, seen) = quantizer.round(*value, (*guess).into());
                *guess = if *code == EXACT { *guess } else { seen };
                has_exact |= *code == EXACT;
            }
            if has_exact {
                exact.extend(line.places_of_exact(own));
            }
        },
    );
    (codes, exact)
}

/// Also returns the places of the values with the code [`EXACT`], which hold their predictions.
#[inline(always)]
pub fn decode<T: Float>(
    mut codes: &[i32],
    sides: [usize; 3],
    tolerance: f64,
    middle: f64,
) -> (Vec<T>, Vec<usize>) {
    let mut exact = Vec::new();
    let values = predict(
        sides,
        tolerance,
        middle,
        #[inline(always)]
        |quantizer, line, guesses: &mut [T]| {
            let own;
            (own, codes) = codes.split_at(guesses.len());
            for (guess, &code) in guesses.iter_mut().zip(own) {
                *guess = if code == EXACT { *guess } else { quantizer.restore(code, (*guess).into()) };
            }
            if has_exact(own) {
                exact.extend(line.places_of_exact(own));
            }
        },
    );
    (values, exact)
}

/// Returns the sides of the box that the codes of the last axis form, which are half of all.
pub fn sides_of_codes([planes, rows, row]: [usize; 3]) -> [usize; 3] {
    [planes, rows, (row / 2).max(1)]
}

/// Predicts every value, a line at a time. `correct` turns the predictions into the values that the reader will have.
#[inline(always)]
fn predict<T: Float>(
    sides: [usize; 3],
    tolerance: f64,
    middle: f64,
    mut correct: impl FnMut(Quantizer, Line, &mut [T]),
) -> Vec<T> {
    let strides = [sides[1] * sides[2], sides[2], 1];
    let mut known = vec![T::nearest(middle); sides[0] * strides[0]];
    correct(Quantizer::new(tolerance * TIGHTENING[3]), Line { first: 0, step: 1 }, &mut known[..1]);
    let mut guesses = vec![T::zeroed(); sides[2]];
    let mut near = [(); 4].map(|()| guesses.clone());
    let levels = sides.into_iter().max().unwrap_or(1).next_power_of_two().ilog2() as usize;
    for level in (0..levels).rev() {
        let gap = 1 << level;
        let quantizer = Quantizer::new(tolerance * TIGHTENING[level.min(3)]);
        // The fastest axis comes last. Fields are mostly smoothest along it, and the last axis predicts half of all values.
        for axis in (0..3).filter(|axis| sides[*axis] > gap) {
            let start = |own: usize| if own == axis { gap } else { 0 };
            let step = |own: usize| if own < axis { gap } else { 2 * gap };
            let indices = |own: usize| (start(own)..sides[own]).step_by(step(own));
            let count = indices(2).len();
            for index in indices(0).flat_map(|plane| indices(1).map(move |row| [plane, row])) {
                let line =
                    Line { first: index[0] * strides[0] + index[1] * strides[1] + start(2), step: step(2) };
                let guesses = &mut guesses[..count];
                if axis == 2 {
                    let around = &mut near[0][..sides[2].div_ceil(2 * gap)];
                    Line { first: line.first - gap, ..line }.read(&known, around);
                    along_line(around, guesses);
                } else {
                    let is_there = [
                        index[axis] >= 3 * gap,
                        true,
                        index[axis] + gap < sides[axis],
                        index[axis] + 3 * gap < sides[axis],
                    ];
                    // A neighbour that is not there has no weight, and any line can stand in for it.
                    let firsts = [0, 1, 2, 3].map(|place| {
                        line.first + 2 * if is_there[place] { place } else { 1 } * gap * strides[axis]
                            - 3 * gap * strides[axis]
                    });
                    for (own, first) in near.iter_mut().zip(firsts) {
                        Line { first, ..line }.read(&known, &mut own[..count]);
                    }
                    let [a, b, c, d] = near.each_ref().map(|own| &own[..count]);
                    let weights = weights(is_there);
                    for place in 0..count {
                        guesses[place] = blend(weights, [a[place], b[place], c[place], d[place]]);
                    }
                }
                correct(quantizer, line, guesses);
                line.write(&mut known, guesses);
            }
        }
    }
    known
}

/// Predicts the place after each of the known values, as far as there are `guesses`.
#[inline(always)]
fn along_line<T: Float>(known: &[T], guesses: &mut [T]) {
    let inner = known.len().saturating_sub(3);
    for (guess, near) in guesses[1..].iter_mut().zip(known.windows(4)) {
        *guess = blend(weights([true; 4]), [near[0], near[1], near[2], near[3]]);
    }
    for place in [0].into_iter().chain(inner + 1..guesses.len()) {
        let is_there = [place > 0, true, place + 1 < known.len(), place + 2 < known.len()];
        guesses[place] = blend(
            weights(is_there),
            [0, 1, 2, 3].map(|near| known[if is_there[near] { place + near - 1 } else { place }]),
        );
    }
}

/// The weights of the two neighbours before a place and the two after it, for the polynomial through those that are there.
#[inline(always)]
fn weights<T: Float>(is_there: [bool; 4]) -> [T; 4] {
    let sixteenths = match is_there {
        [true, _, true, true] => [-1.0, 9.0, 9.0, -1.0],
        [true, _, true, false] => [-2.0, 12.0, 6.0, 0.0],
        [false, _, true, true] => [0.0, 6.0, 12.0, -2.0],
        [false, _, true, false] => [0.0, 8.0, 8.0, 0.0],
        [true, _, false, _] => [-8.0, 24.0, 0.0, 0.0],
        [false, _, false, _] => [0.0, 16.0, 0.0, 0.0],
    };
    sixteenths.map(|weight| T::nearest(weight / 16.0))
}

#[inline(always)]
fn blend<T: Float>(weights: [T; 4], near: [T; 4]) -> T {
    (weights[0] * near[0] + weights[1] * near[1]) + (weights[2] * near[2] + weights[3] * near[3])
}

impl Line {
    /// Fills `room` with its first values. The finest grid has the step 2, for which the compiler can use vectors.
    #[inline(always)]
    fn read<T: Copy>(self, array: &[T], room: &mut [T]) {
        let array = &array[self.first..];
        let last = room.len() - 1;
        match self.step {
            2 => room.iter_mut().zip(array.as_chunks::<2>().0).for_each(|(own, pair)| *own = pair[0]),
            step => room.iter_mut().zip(array.chunks(step)).for_each(|(own, rest)| *own = rest[0]),
        }
        room[last] = array[last * self.step];
    }

    #[inline(always)]
    fn write<T: Copy>(self, array: &mut [T], values: &[T]) {
        for (place, value) in values.iter().enumerate() {
            array[self.first + place * self.step] = *value;
        }
    }

    fn places_of_exact(self, codes: &[i32]) -> impl Iterator<Item = usize> {
        codes
            .iter()
            .enumerate()
            .filter(|(_, code)| **code == EXACT)
            .map(move |(place, _)| self.first + place * self.step)
    }
}
