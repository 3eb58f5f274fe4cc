//! Axes with round ticks, and numbers whose digits follow the span that they belong to.

use super::canvas::{Area, Canvas, Pen, SOFT};

/// A length of the picture, and the values along it.
pub struct Axis {
    /// The values at the bottom or left, and at the top or right.
    pub ends: (f64, f64),
    pub log: bool,
    pub title: String,
}

/// Writes a number with at least `least` digits, and enough to tell it from one that is `span` away. Digits before the
/// point are never rounded to zeros.
pub fn number(value: f64, span: f64, least: usize) -> String {
    let needed = (value / span).abs().log10().ceil() + 1.0;
    let digits = if needed.is_finite() { (needed as usize).clamp(least, 17) } else { least };
    if (10f64.powi(digits as i32)..1e10).contains(&value.abs()) {
        return format!("{value:.0}");
    }
    let rounded: f64 = format!("{value:.0$e}", digits - 1).parse().unwrap_or(value);
    // Adding zero turns -0 into 0.
    if rounded == 0.0 || (1e-4..1e10).contains(&rounded.abs()) {
        format!("{}", rounded + 0.0)
    } else {
        format!("{rounded:e}")
    }
}

impl Axis {
    /// Returns how far along the axis a value lies, from 0 to 1. An axis without length has its one value in the middle.
    pub fn place(&self, value: f64) -> f64 {
        let warp = |value: f64| if self.log { value.ln() } else { value / 2.0 };
        let (from, to) = self.ends;
        if from == to { 0.5 } else { (warp(value) - warp(from)) / (warp(to) - warp(from)) }
    }

    /// Returns at most about `count` round values with their labels.
    pub fn ticks(&self, count: f64) -> Vec<(f64, String)> {
        let low = self.ends.0.min(self.ends.1);
        let high = self.ends.0.max(self.ends.1);
        let count = count.clamp(1.0, 12.0);
        if self.log && high / low >= 100.0 {
            let step = ((high.log10() - low.log10()) / count).ceil() as usize;
            let powers = (low.log10() - 1e-9).ceil() as i32..=(high.log10() + 1e-9).floor() as i32;
            return powers
                .step_by(step.max(1))
                .map(|power| 10f64.powi(power))
                .map(|at| (at, number(at, at, 3)))
                .collect();
        }
        let least = high / count - low / count;
        let power = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0, 10.0]
            .map(|factor| factor * power)
            .into_iter()
            .find(|step| *step >= least)
            .unwrap_or(least);
        let first = (low / step - 1e-9).ceil();
        let values = (0..=count as usize)
            .map(|place| (first + place as f64) * step)
            .filter(|at| at - high <= 1e-9 * step);
        let mut ticks = Vec::from_iter(values.map(|at| (at, number(at, step, 1))));
        ticks.dedup();
        if ticks.len() < 2 {
            ticks = Vec::from_iter(
                [low, high]
                    .map(|end| (end, number(end, (high - low) / 10.0, if low == high { 7 } else { 2 }))),
            );
            ticks.dedup();
        }
        ticks
    }

    /// The room that the axis takes beside a picture of this height, for texts of `size`.
    pub fn width_beside(&self, height: f64, size: f64) -> f64 {
        let pen = Pen::new(size, SOFT);
        let widest =
            self.upright_ticks(height, size).iter().map(|(_, label)| pen.width_of(label)).fold(0.0, f64::max);
        widest + 2.2 * size
    }

    /// The room that the last label below a picture may take beyond its end.
    pub fn overhang(&self, size: f64) -> f64 {
        self.widest_label(size) / 2.0
    }

    /// Draws the axis along the left side of `area`, or with `is_right` along its right side.
    pub fn draw_beside(&self, canvas: &mut Canvas, area: Area, size: f64, is_right: bool, room: f64) {
        let (side, outward) = if is_right { (area.right(), 1.0) } else { (area.left, -1.0) };
        let pen =
            Pen { anchor: if is_right { 0.0 } else { 1.0 }, room: room - 2.0 * size, ..Pen::new(size, SOFT) };
        for (value, label) in self.upright_ticks(area.height, size) {
            let y = area.bottom() - 0.5 - self.place(value) * (area.height - 1.0);
            canvas.fill(
                Area { left: side.min(side + 4.0 * outward), top: y, width: 4.0, height: 1.0 },
                |_, _, _| SOFT,
            );
            canvas.write(&label, [side + 6.0 * outward, y], pen);
        }
        let pen = Pen { anchor: 0.5, is_upright: true, room: area.height.max(12.0 * size), ..pen };
        let away = self.width_beside(area.height, size).min(room) - 0.7 * size;
        canvas.write(&self.title, [side + outward * away, area.top + area.height / 2.0], pen);
    }

    /// Draws the axis below `area`, where it takes three lines of text.
    pub fn draw_below(&self, canvas: &mut Canvas, area: Area, size: f64) {
        let pen = Pen { anchor: 0.5, ..Pen::new(size, SOFT) };
        let mut free = f64::NEG_INFINITY;
        let mut ticks = self.ticks(area.width / (self.widest_label(size) + 2.0 * size));
        ticks.sort_by(|a, b| self.place(a.0).total_cmp(&self.place(b.0)));
        for (value, label) in ticks {
            let x = area.left + self.place(value) * (area.width - 1.0);
            canvas.fill(Area { left: x, top: area.bottom(), width: 1.0, height: 4.0 }, |_, _, _| SOFT);
            if x - pen.width_of(&label) / 2.0 > free {
                canvas.write(&label, [x, area.bottom() + size], pen);
                free = x + pen.width_of(&label) / 2.0 + size / 2.0;
            }
        }
        let pen = Pen { room: area.width.max(12.0 * size), ..pen };
        canvas.write(&self.title, [area.left + area.width / 2.0, area.bottom() + 2.2 * size], pen);
    }

    fn upright_ticks(&self, height: f64, size: f64) -> Vec<(f64, String)> {
        let mut ticks = self.ticks(height / (2.5 * size));
        ticks.truncate((height / size).max(1.0) as usize);
        ticks
    }

    fn widest_label(&self, size: f64) -> f64 {
        let pen = Pen::new(size, SOFT);
        self.ticks(8.0)
            .iter()
            .chain(&self.ticks(1.0))
            .map(|(_, label)| pen.width_of(label))
            .fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(low: f64, high: f64, log: bool) -> Vec<String> {
        Axis { ends: (low, high), log, title: String::new() }
            .ticks(4.0)
            .into_iter()
            .map(|(_, label)| label)
            .collect()
    }

    #[test]
    fn digits_follow_the_span() {
        assert_eq!(labels(101_325.0, 101_328.0, false), ["101325", "101326", "101327", "101328"]);
        assert_eq!(labels(0.3, -0.3, false), ["-0.2", "0", "0.2"]);
        assert_eq!(labels(1.0, 1.000_000_3, false), ["1", "1.0000001", "1.0000002", "1.0000003"]);
        assert_eq!(labels(1e-5, 10.0, true), ["1e-5", "0.001", "0.1", "10"]);
        assert_eq!(labels(2.5e-9, 2.5e-9, false), ["2.5e-9"]);
        assert_eq!(labels(-f64::MAX, f64::MAX, false), ["-1e308", "0", "1e308"]);
    }
}
