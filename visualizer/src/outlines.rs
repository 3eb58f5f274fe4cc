//! The outlines of an adaptive grid's blocks.

use slabwire::raw::{Query, levels};
use slabwire::{Selection, Step, Variable};

use crate::part::Part;
use crate::source::{Need, fetch_blocks};
use crate::view::Role;

pub fn needs(grid: &Variable) -> Vec<Need> {
    let need =
        |level: &String| (level.clone(), Query::Blocks { selection: Selection::all(), has_values: false });
    levels::of(grid).into_iter().flatten().map(need).collect()
}

/// Draws around each block that a slice cuts. The slices have the last of the grid's axes in space, which are `axes` in all.
pub fn draw(step: &Step, grid: &Variable, axes: usize, parts: &mut [Part]) -> slabwire::Result<()> {
    for need in needs(grid) {
        let Some(level) = step.variables().find(|own| own.name() == need.0) else { continue };
        let blocks = fetch_blocks(step, &need, |blocks, _| Ok(blocks.to_vec()))?;
        for part in parts.iter_mut() {
            let Role::Slice(cut) = part.patch.role else { continue };
            let first = axes - part.patch.count.len();
            for block in &blocks {
                let span = |axis: usize| {
                    let ratio = grid.shape()[first + axis] as f64 / level.shape()[first + axis] as f64;
                    let start = block.start[first + axis] as f64 * ratio - part.patch.start[axis] as f64;
                    [start, start + block.count[first + axis] as f64 * ratio]
                };
                if cut.map(span).is_some_and(|[from, to]| from > 0.5 || to <= 0.5) {
                    continue;
                }
                let [[bottom, top], [left, right]] = part.patch.sides().map(|axis| {
                    let covered = (part.patch.count[axis] * part.patch.strides[axis])
                        .min(grid.shape()[first + axis] - part.patch.start[axis]);
                    span(axis).map(|end| (end / covered as f64) as f32)
                });
                if top > 0.0 && right > 0.0 && bottom < 1.0 && left < 1.0 {
                    let corners = [[bottom, left], [bottom, right], [top, right], [top, left]];
                    part.shapes.lines.extend(
                        (0..4).flat_map(|corner| [corners[corner], corners[(corner + 1) % 4]]).flatten(),
                    );
                }
            }
        }
    }
    Ok(())
}
