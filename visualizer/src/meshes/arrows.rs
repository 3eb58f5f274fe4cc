//! Turns vectors into the strokes of arrows.

use std::array::from_fn;

/// How far back from its tip an arrow's head reaches, and how far to each side, as parts of its length.
const HEAD: [f64; 2] = [0.3, 0.13];

pub struct Arrow {
    pub at: [f64; 3],
    pub vector: [f64; 3],
}

/// Returns the two ends of each stroke, and the magnitude for which an arrow of this `length` stands. No arrow is longer.
pub fn strokes(arrows: &[Arrow], length: f64) -> (Vec<[f64; 3]>, Option<f64>) {
    let magnitude = |vector: [f64; 3]| vector[0].hypot(vector[1]).hypot(vector[2]);
    let drawn = || {
        arrows.iter().filter(|arrow| magnitude(arrow.vector).is_normal() && magnitude(arrow.at).is_finite())
    };
    let Some(longest) = drawn().map(|arrow| magnitude(arrow.vector)).reduce(f64::max) else {
        return (Vec::new(), None);
    };
    let strokes = drawn().flat_map(|&Arrow { at, vector }| {
        let shaft = vector.map(|part| part / longest * length);
        // The head lies across the first axis, so that it lies in the plane of a slice.
        let aside =
            if shaft[1] == 0.0 && shaft[2] == 0.0 { [0.0, 1.0, 0.0] } else { [0.0, -shaft[2], shaft[1]] };
        let aside = aside.map(|part| part / magnitude(aside) * magnitude(shaft));
        let place =
            |along: f64, across: f64| from_fn(|axis| at[axis] + along * shaft[axis] + across * aside[axis]);
        let tip = place(1.0, 0.0);
        [at, tip, tip, place(1.0 - HEAD[0], HEAD[1]), tip, place(1.0 - HEAD[0], -HEAD[1])]
    });
    (strokes.collect(), Some(longest))
}
