//! The panels that have three axes: a volume, a surface or points, in a box.

use std::array::from_fn;

use super::axis::number;
use super::canvas::{Area, Canvas, Colour, EDGE, INK, MESH_EDGE, Pen, SOFT};
use crate::colours::NO_VALUE;
use crate::frame::Frame;
use crate::look::{DisplayOptions, Scale};
use crate::part::Part;
use crate::raster::{blend, fill_triangle};
use crate::view::Role;
use crate::volume::{Rendering, dot, proportions};

/// A line is drawn this much nearer to the viewer than it is, so that the surface on which it lies does not hide it.
const LIFT: f64 = 0.01;

/// Each pixel of a stage, with how near to the viewer its colour lies.
struct Depths<'a> {
    camera: &'a Camera,
    size: [usize; 2],
    pixels: Vec<(f64, Option<Colour>)>,
}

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

/// Draws points or a surface in the frame's box, with their edges and arrows.
pub fn scene(
    canvas: &mut Canvas,
    stage: Area,
    text: f64,
    part: &Part,
    frame: &Frame,
    look: &DisplayOptions,
    scale: &Scale,
) {
    let ends = frame.bounds.unwrap_or_default();
    let lengths =
        proportions(ends.map(|(low, high)| if look.stretch && high > low { 1.0 } else { high - low }));
    let camera = Camera { stage, basis: look.basis([false; 3]), zoom: look.zoom, lengths };
    let size = [stage.height as usize, stage.width as usize];
    let mut depths =
        Depths { camera: &camera, size, pixels: vec![(f64::NEG_INFINITY, None); size[0] * size[1]] };
    let colour = |value: f64| if value.is_finite() { scale.colour(scale.level(value)) } else { NO_VALUE };
    let in_box = |fractions: &[f32]| from_fn(|axis| (f64::from(fractions[axis]) - 0.5) * lengths[axis]);
    if part.patch.role == Role::Points {
        let largest = diameter(part.values.len() / 4, !part.shapes.sizes.is_empty())
            * stage.width.min(stage.height)
            * look.zoom;
        for (place, point) in part.values.chunks_exact(4).enumerate() {
            let inside = |axis: usize| {
                (point[axis + 1] - ends[axis].0.midpoint(ends[axis].1))
                    / (ends[axis].1 - ends[axis].0).max(f64::MIN_POSITIVE)
            };
            let size = part.shapes.sizes.get(place).map_or(1.0, |size| f64::from(*size));
            depths.ball(
                from_fn(|axis| inside(axis) * lengths[axis]),
                (largest * size / 2.0).max(0.75),
                colour(point[0]),
            );
        }
    }
    for (corners, values) in part.shapes.corners.chunks_exact(9).zip(part.values.chunks_exact(3)) {
        depths.triangle(from_fn(|corner| in_box(&corners[3 * corner..])), |weights| {
            colour(blend([values[0], values[1], values[2]], weights))
        });
    }
    let edge = if part.shapes.corners.is_empty() { SOFT } else { MESH_EDGE };
    for (ends, colour) in [(&part.shapes.lines, edge), (&part.shapes.arrows, INK)] {
        ends.chunks_exact(6).for_each(|line| depths.line([in_box(line), in_box(&line[3..])], colour));
    }
    camera.draw_box(canvas);
    canvas.fill(stage, |y, x, behind| depths.pixels[y * size[1] + x].1.unwrap_or(behind));
    camera.label(
        canvas,
        text,
        from_fn(|axis| (["z", "y", "x"][axis], frame.box_units.as_deref(), ends[axis])),
    );
}

/// The diameter of the largest particle, as a part of the stage. The page's `scene.js` has the same rule.
fn diameter(count: usize, is_sized: bool) -> f64 {
    (if is_sized { 0.45 } else { 0.3 } / (count as f64).cbrt()).min(0.04)
}

impl Depths<'_> {
    /// Returns the row and the column of a place, and how near it is.
    fn project(&self, at: [f64; 3]) -> ([f64; 2], f64) {
        let [x, y] = self.camera.project(at);
        ([y - self.camera.stage.top, x - self.camera.stage.left], dot(at, self.camera.basis[0]))
    }

    fn paint(&mut self, [row, column]: [f64; 2], depth: f64, colour: Colour) {
        let is_inside =
            (0.0..self.size[0] as f64).contains(&row) && (0.0..self.size[1] as f64).contains(&column);
        let pixel =
            self.pixels.get_mut((row as usize).saturating_mul(self.size[1]).saturating_add(column as usize));
        if let Some(pixel) = pixel.filter(|pixel| is_inside && depth > pixel.0) {
            *pixel = (depth, Some(colour));
        }
    }

    fn ball(&mut self, at: [f64; 3], radius: f64, colour: Colour) {
        let ([row, column], depth) = self.project(at);
        let reach = radius.ceil() as i32;
        for [down, across] in (-reach..=reach)
            .flat_map(|down| (-reach..=reach).map(move |across| [down, across].map(f64::from)))
        {
            let facing = 1.0 - (down * down + across * across) / (radius * radius);
            if facing > 0.0 {
                self.paint([row + down, column + across], depth, lit(colour, facing.sqrt()));
            }
        }
    }

    fn triangle(&mut self, corners: [[f64; 3]; 3], colour: impl Fn([f64; 3]) -> Colour) {
        let [a, b] =
            [1, 2].map(|corner| from_fn::<f64, 3, _>(|axis| corners[corner][axis] - corners[0][axis]));
        let normal =
            from_fn(|axis| a[(axis + 1) % 3] * b[(axis + 2) % 3] - a[(axis + 2) % 3] * b[(axis + 1) % 3]);
        let facing = dot(normal, self.camera.basis[0]).abs() / dot(normal, normal).sqrt();
        let projected = corners.map(|corner| self.project(corner));
        fill_triangle(
            projected.map(|(place, _)| place.map(|part| part - 0.5)),
            self.size,
            |pixel, weights| {
                let depth = blend(projected.map(|(_, depth)| depth), weights);
                if depth > self.pixels[pixel].0 {
                    self.pixels[pixel] = (depth, Some(lit(colour(weights), facing)));
                }
            },
        );
    }

    fn line(&mut self, ends: [[f64; 3]; 2], colour: Colour) {
        let [(from, near), (to, far)] = ends.map(|end| self.project(end));
        let steps = (to[0] - from[0]).abs().max((to[1] - from[1]).abs()).ceil().clamp(1.0, 20_000.0);
        for part in (0..=steps as usize).map(|step| step as f64 / steps) {
            self.paint(
                from_fn(|side| from[side] + (to[side] - from[side]) * part),
                near + (far - near) * part + LIFT,
                colour,
            );
        }
    }
}

/// Shades a colour by how directly its surface faces the viewer, from 0 to 1.
fn lit(colour: Colour, facing: f64) -> Colour {
    colour.map(|channel| (f64::from(channel) * (0.55 + 0.45 * facing)) as u8)
}
