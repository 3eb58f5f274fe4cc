//! The panels that have three axes: a volume or points, in a box.

use std::array::from_fn;

use super::axis::number;
use super::canvas::{Area, Canvas, EDGE, Pen, SOFT};
use crate::frame;
use crate::look::{DisplayOptions, Scale};
use crate::volume::{Rendering, dot, proportions};

/// Maps places in a box around the origin to pixels.
pub struct Camera {
    pub stage: Area,
    pub basis: [[f64; 3]; 3],
    pub zoom: f64,
    /// The box's sides, for a diagonal of 2.
    pub lengths: [f64; 3],
}

impl Camera {
    pub fn of(volume: &Rendering, stage: Area) -> Self {
        Self { stage, basis: volume.basis, zoom: volume.zoom, lengths: volume.lengths }
    }

    pub fn draw_box(&self, canvas: &mut Canvas) {
        (0..3).flat_map(|axis| self.edges(axis)).for_each(|edge| canvas.line(edge, EDGE, 1.0, self.stage));
    }

    /// Names each axis beside an outer edge, and says below the stage how far it runs.
    pub fn label(&self, canvas: &mut Canvas, text: f64, axes: [(&str, Option<&str>, (f64, f64)); 3]) {
        let Area { left, top, width, height } = self.stage;
        let pen = Pen { anchor: 0.5, room: width - text, ..Pen::new(text, SOFT) };
        for (axis, (name, units, (low, high))) in axes.into_iter().enumerate() {
            let [low, high] = [low, high].map(|end| number(end, (high - low) / 100.0, 4));
            let line = format!("{name}: {low} to {high} {}", units.unwrap_or_default());
            canvas.write(&line, [left + width / 2.0, top + height + (0.6 + 1.15 * axis as f64) * text], pen);
            let middles = self.edges(axis).map(|[a, b]| [a[0].midpoint(b[0]), a[1].midpoint(b[1])]);
            let outward = |[x, y]: &[f64; 2]| if axis == 0 { -x } else { *y };
            let Some([x, y]) = middles.max_by(|a, b| outward(a).total_cmp(&outward(b))) else { continue };
            let place = if axis == 0 { [x - 0.8 * text, y] } else { [x, y + 1.1 * text] };
            let pen = Pen { is_upright: axis == 0, ..pen };
            let margin = if axis == 0 { text / 2.0 } else { pen.width_of(name) / 2.0 };
            if (left + margin..left + width - margin).contains(&place[0])
                && (top..top + height).contains(&place[1])
            {
                canvas.write(name, place, pen);
            }
        }
    }

    fn project(&self, at: [f64; 3]) -> [f64; 2] {
        let Area { left, top, width, height } = self.stage;
        let size = width.min(height) / 2.0 * self.zoom;
        [
            left + width / 2.0 + size * dot(at, self.basis[1]),
            top + height / 2.0 - size * dot(at, self.basis[2]),
        ]
    }

    /// The ends of the four edges that run along an axis.
    fn edges(&self, axis: usize) -> impl Iterator<Item = [[f64; 2]; 2]> {
        let place = |vertex: usize| {
            self.project(from_fn(|axis| ((vertex >> axis & 1) as f64 - 0.5) * self.lengths[axis]))
        };
        (0..8)
            .filter(move |vertex| vertex >> axis & 1 == 0)
            .map(move |vertex| [place(vertex), place(vertex | 1 << axis)])
    }
}

pub fn volume(canvas: &mut Canvas, camera: &Camera, volume: &Rendering) {
    camera.draw_box(canvas);
    canvas.fill(camera.stage, |y, x, behind| {
        let pixel = volume.pixels[y * volume.size[0] + x];
        from_fn(|channel| {
            (255.0 * pixel[channel] + (1.0 - pixel[3]) * f32::from(behind[channel])).round() as u8
        })
    });
}

/// Draws points. Each takes four numbers: its value, and then its z, y and x.
pub fn points(
    canvas: &mut Canvas,
    stage: Area,
    text: f64,
    points: &[f64],
    units: Option<&str>,
    look: &DisplayOptions,
    scale: &Scale,
) {
    let ends = [1, 2, 3].map(|axis| frame::range(points.iter().skip(axis).step_by(4)).unwrap_or_default());
    let lengths =
        proportions(ends.map(|(low, high)| if look.stretch && high > low { 1.0 } else { high - low }));
    let camera = Camera { stage, basis: look.basis([false; 3]), zoom: look.zoom, lengths };
    camera.draw_box(canvas);
    let finite = points.chunks_exact(4).filter(|point| point.iter().all(|value| value.is_finite()));
    let mut points = Vec::from_iter(finite.map(|point| {
        let inside = |axis: usize| {
            let (low, high) = ends[axis];
            (point[axis + 1] - low.midpoint(high)) / (high - low).max(f64::MIN_POSITIVE)
        };
        (from_fn(|axis| inside(axis) * lengths[axis]), scale.colour(scale.level(point[0])))
    }));
    points.sort_by(|a, b| dot(a.0, camera.basis[0]).total_cmp(&dot(b.0, camera.basis[0])));
    let side = (text / 4.0).floor();
    for (at, colour) in points {
        let [x, y] = camera.project(at);
        canvas.line([[x - (side - 1.0) / 2.0, y], [x + (side - 1.0) / 2.0, y]], colour, side, stage);
    }
    camera.label(canvas, text, from_fn(|axis| (["z", "y", "x"][axis], units, ends[axis])));
}
