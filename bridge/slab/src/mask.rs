//! Which elements of an array a pattern covers.

use crate::pattern::{Form, Pattern};

impl Pattern {
    /// Sets the entry of each element that the pattern covers. `mask` has one entry for each element of the array.
    pub fn mark(&self, mask: &mut [bool], element_size: usize) {
        self.mark_from(0, mask, element_size);
    }

    fn mark_from(&self, base: isize, mask: &mut [bool], element_size: usize) {
        let base = base + self.offset;
        match &self.form {
            Form::Run => mask[base as usize / element_size..][..self.bytes / element_size].fill(true),
            Form::Repeat { count, stride, inner } => {
                for number in 0..*count {
                    inner.mark_from(base + number as isize * stride, mask, element_size);
                }
            }
            Form::Sequence(parts) => {
                for (_, part) in parts.iter() {
                    part.mark_from(base, mask, element_size);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_marks_the_elements_that_fill_sets() {
        let backwards = Pattern::view(&[3, 2], &[-40, 8], 100, 4, 200).unwrap();
        let pattern = Pattern::joined(vec![Pattern::run(160, 12), backwards]).repeated(2, 200);
        let mut filled = [0; 400];
        pattern.fill(&mut filled, &[1; 4]);
        let mut mask = [false; 100];
        pattern.mark(&mut mask, 4);
        assert!(mask.into_iter().eq(filled.into_iter().step_by(4).map(|byte| byte == 1)));
        assert_eq!(mask.iter().filter(|is_marked| **is_marked).count(), 18);
    }
}
