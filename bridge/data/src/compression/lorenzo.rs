//! Predicts each value from the corners before it in its cube, as Lorenzo's predictor does. It suits rough fields.
//!
//! The values are rounded first, so the predictions are of integers, and no error adds up.

use super::float::Float;
use super::quantizer::{EXACT, Quantizer, has_exact};

/// Returns a code for each value. `sides` has the slowest axis first. Values are rounded to steps from `middle`.
#[inline(always)]
pub fn encode<T: Float>(values: &[T], sides: [usize; 3], tolerance: f64, middle: f64) -> Vec<i32> {
    let quantizer = Quantizer::new(tolerance);
    let mut points = vec![0; values.len()];
    for (point, value) in points.iter_mut().zip(values) {
        *point = quantizer.round(*value, middle).0;
    }
    let mut codes = vec![0; values.len()];
    for_each_row(
        &mut points,
        sides,
        #[inline(always)]
        |first, row, above| {
            let codes = &mut codes[first..][..row.len()];
            if !has_exact(row) {
                codes[0] = row[0].wrapping_sub(above[0]);
                let pairs = row[1..].iter().zip(&*row).zip(above[1..].iter().zip(above));
                for (code, ((point, left), (above, above_left))) in codes[1..].iter_mut().zip(pairs) {
                    *code = point.wrapping_sub(*left).wrapping_sub(*above).wrapping_add(*above_left);
                }
                if !has_exact(codes) {
                    return;
                }
            }
            // An exact value counts as having been predicted rightly, so that it disturbs its neighbours least. Such
            // predictions have no bound, so a code may happen to be `EXACT`. That value is then sent exactly too.
            let mut last = 0i32;
            for ((point, above), code) in row.iter_mut().zip(above).zip(codes) {
                *code = if *point == EXACT { EXACT } else { point.wrapping_sub(*above).wrapping_sub(last) };
                last = last.wrapping_add(if *code == EXACT { 0 } else { *code });
                *point = last.wrapping_add(*above);
            }
        },
    );
    codes
}

/// Returns the values' bytes. What it gives for a value with the code [`EXACT`] has no meaning.
#[inline(always)]
pub fn decode<T: Float>(mut codes: Vec<i32>, sides: [usize; 3], tolerance: f64, middle: f64) -> Vec<u8> {
    for_each_row(
        &mut codes,
        sides,
        #[inline(always)]
        |_, row, above| {
            let mut rise = 0i32;
            for (code, above) in row.iter_mut().zip(above) {
                rise = rise.wrapping_add(if *code == EXACT { 0 } else { *code });
                *code = rise.wrapping_add(*above);
            }
        },
    );
    let quantizer = Quantizer::new(tolerance);
    let mut bytes = vec![0; codes.len() * size_of::<T>()];
    for (value, point) in bytes.chunks_exact_mut(size_of::<T>()).zip(codes) {
        value.copy_from_slice(bytemuck::bytes_of(&quantizer.restore::<T>(point, middle)));
    }
    bytes
}

/// Hands `visit` each row with its first place, and what the rows before it on the other two axes predict for it.
#[inline(always)]
fn for_each_row(
    points: &mut [i32],
    [_, rows, row]: [usize; 3],
    mut visit: impl FnMut(usize, &mut [i32], &[i32]),
) {
    let plane = rows * row;
    let zeros = vec![0; row];
    let mut above = vec![0; row];
    for first in (0..points.len()).step_by(row) {
        let (earlier, rest) = points.split_at_mut(first);
        let (has_up, has_back) = (first % plane > 0, first >= plane);
        let before = |is_there: bool, distance: usize| {
            if is_there { &earlier[first - distance..][..row] } else { &zeros[..] }
        };
        let corners = before(has_up, row)
            .iter()
            .zip(before(has_back, plane))
            .zip(before(has_up && has_back, plane + row));
        for (above, ((up, back), both)) in above.iter_mut().zip(corners) {
            *above = up.wrapping_add(*back).wrapping_sub(*both);
        }
        visit(first, &mut rest[..row], &above);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compression::float::grid;

    #[test]
    fn a_code_that_happens_to_be_the_mark_of_exact_values_harms_no_later_value() {
        let mut values = [f64::NAN; 66 * 66];
        (0..64).for_each(|row| values[row * 66 + 63 - row] = f64::from(1 << 25) * grid(0.5));
        values[64 * 66 + 64..65 * 66].fill(0.0);
        let codes = encode(&values, [1, 66, 66], 0.5, 0.0);
        assert_eq!(codes[64 * 66 + 64], EXACT);
        let back = decode::<f64>(codes.clone(), [1, 66, 66], 0.5, 0.0);
        for ((sent, back), code) in values.into_iter().zip(crate::numbers::each::<f64>(&back)).zip(codes) {
            assert!(code == EXACT || (sent - back).abs() <= 0.5, "{sent} came back as {back}");
        }
    }
}
