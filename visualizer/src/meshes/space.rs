//! The parts that are drawn in three dimensions: particles, and the surface of a mesh.

use super::arrows::{self, Arrow};
use super::sample::Sample;
use crate::part::{self, Part};
use crate::source::Bounds;
use crate::view::Patch;

/// About this many arrows are drawn, and the longest is this part of the box's longest side.
const ARROWS: (usize, f64) = (600, 0.08);

/// A larger surface is left out. Its frames would take over 100 MB each.
const MAX_TRIANGLES: usize = 2_000_000;

/// A particle whose size is the lowest gets this part of the largest diameter, unless the sizes are all above 0 and closer.
const SMALLEST: f64 = 0.25;

pub fn points(patch: Patch, sample: &Sample, bounds: Bounds) -> Part {
    let values = sample.points.iter().zip(&sample.values).flat_map(|([z, y, x], value)| [*value, *z, *y, *x]);
    let mut part = Part::new(patch, &[], values.collect());
    if let Some((low, high)) = part::range(sample.sizes.iter()).filter(|(low, high)| low < high) {
        let least = if low > 0.0 { (low / high).max(SMALLEST) } else { SMALLEST };
        let size = |size: &f64| (least + (1.0 - least) * (size - low) / (high - low)).max(least) as f32;
        part.shapes.sizes = sample.sizes.iter().map(size).collect();
    }
    add_arrows(
        &mut part,
        sample.points.iter().zip(&sample.vectors).map(|(&at, &vector)| Arrow { at, vector }).collect(),
        bounds,
    );
    part
}

/// Also returns the range of the values on the surface.
pub fn surface(
    patch: Patch,
    sample: &Sample,
    bounds: Bounds,
    has_edges: bool,
    notes: &mut Vec<String>,
) -> (Part, Option<(f64, f64)>) {
    let mut part = Part::new(patch, &[], Vec::new());
    let triangles: usize = sample
        .cells
        .iter()
        .map(|(own, nodes)| own.linear().nodes().saturating_sub(2) * nodes.shape()[0])
        .sum();
    if triangles > MAX_TRIANGLES {
        notes.push(format!(
            "The surface is left out, since it has {triangles} triangles and the limit is {MAX_TRIANGLES}. \
             With global_ids, the faces between pieces do not count."
        ));
        return (part, None);
    }
    let mut arrows = Vec::new();
    sample.for_each_cell(|_, corners| {
        for corner in (2..corners.len()).flat_map(|last| [0, last - 1, last]) {
            part.values.push(corners[corner].value);
            part.shapes.corners.extend(inside(corners[corner].at, bounds));
        }
        // A beam has only its edge to be seen by.
        if has_edges || corners.len() == 2 {
            let ends = (0..corners.len()).flat_map(|corner| [corner, (corner + 1) % corners.len()]);
            part.shapes.lines.extend(ends.flat_map(|end| inside(corners[end].at, bounds)));
        }
        arrows.extend(
            (!sample.vectors.is_empty()).then(|| Arrow { at: corners[0].at, vector: corners[0].vector }),
        );
    });
    add_arrows(&mut part, arrows, bounds);
    let range = part::range(part.values.iter());
    (part, range)
}

fn add_arrows(part: &mut Part, all: Vec<Arrow>, bounds: Bounds) {
    let stride = all.len().div_ceil(ARROWS.0).max(1);
    let length = ARROWS.1 * bounds.iter().map(|(low, high)| high - low).fold(0.0, f64::max);
    let (strokes, longest) = arrows::strokes(&Vec::from_iter(all.into_iter().step_by(stride)), length);
    part.shapes.arrows = strokes.into_iter().flat_map(|end| inside(end, bounds)).collect();
    part.longest_arrow = longest;
}

/// Returns a position as fractions of the box. Along a side without length, it lies in the middle.
fn inside(at: [f64; 3], bounds: Bounds) -> [f32; 3] {
    [0, 1, 2].map(|axis| {
        let (low, high) = bounds[axis];
        if low < high { ((at[axis] - low) / (high - low)) as f32 } else { 0.5 }
    })
}
