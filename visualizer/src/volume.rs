//! Volume rendering at full resolution. Each rank casts rays through its planes of axis 0, and the ranks composite.
//!
//! Samples lie at the same places along a ray on any number of ranks, and each sample belongs to one rank. The page's
//! shader follows the same rules.

use std::array::from_fn;
use std::ops::Range;

use slabwire::raw::levels;
use slabwire::{Axis, Step, Variable};

use crate::bricks::Bricks;
use crate::colours::NO_VALUE;
use crate::field;
use crate::look::{DisplayOptions, Scale};
use crate::part;
use crate::ruler::Ruler;
use crate::rulers;
use crate::source::{Need, Source, fetch, is_lasting};
use crate::team::ViewerRanks;
use crate::view::{View, drawn_shape};

/// How many planes a rank needs on each side of its own: one for the next sample, one for the gradient, and one to
/// interpolate.
const GHOSTS: usize = 3;

/// The optical depth along the box's diagonal, at full opacity.
const DENSITY: f64 = 120.0;

/// The opacity of cells with no value.
const NO_VALUE_OPACITY: f64 = 0.15;

/// An adaptive grid is rendered as if all of it were at its finest level, but only up to this many cells.
const MAX_ADAPTIVE_CELLS: usize = 1 << 27;

/// Red, green and blue, each multiplied by the opacity that follows.
pub type Pixel = [f32; 4];

type Vector = [f64; 3];

/// The lowest and the highest of some values.
type Ends = (f64, f64);

pub struct Rendering {
    /// The width and the height, in pixels.
    pub size: [usize; 2],
    /// Only rank 0 has the pixels.
    pub pixels: Vec<Pixel>,
    pub scale: Scale,
    /// The box's sides, for a diagonal of 2.
    pub lengths: Vector,
    /// The directions toward the viewer, to the right, and up.
    pub basis: [Vector; 3],
    pub zoom: f64,
    /// The lowest and highest finite value of all cells.
    pub range: Option<(f64, f64)>,
}

struct RayCaster<'a> {
    /// The level of the isosurface, if one is drawn.
    surface: Option<f64>,
    scale: &'a Scale,
    /// The last index along each axis.
    last: Vector,
    strides: [usize; 3],
    lengths: Vector,
    /// For each axis, the index at evenly spaced places along it.
    indices: [Vec<f64>; 3],
    /// The planes of axis 0 that this rank renders.
    own: Range<usize>,
    /// Each cell's level on the colour scale, from the first ghost plane on.
    levels: Vec<f32>,
    samples: usize,
    /// The opacity of one sample at each of 256 levels, followed by that of a sample with no value.
    opacities: Vec<f32>,
}

/// Where a sample lies along one axis: between the values at two offsets in `levels`, and how far toward the second.
#[derive(Clone, Copy)]
struct Interpolation {
    low: usize,
    high: usize,
    weight: f32,
}

/// Whether the variable can be drawn as a volume.
pub fn has_volume(variable: &Variable) -> bool {
    let is_too_fine =
        levels::of(variable).is_some() && variable.shape().iter().product::<usize>() > MAX_ADAPTIVE_CELLS;
    drawn_shape(variable).len() == 3
        && !variable.shape().contains(&0)
        && !variable.is_appended()
        && !is_too_fine
}

/// Returns what this rank must fetch first.
pub fn needs(
    variable: &Variable,
    view: &View,
    look: &DisplayOptions,
    source: &Source,
    team: &ViewerRanks,
) -> Vec<Need> {
    match bricks(variable, view, look, source, team) {
        Some(bricks) => bricks.needs().to_vec(),
        None => vec![whole_planes(variable, view, team)],
    }
}

/// Renders a variable that [has a volume](has_volume). All ranks call it.
pub fn render(
    step: &Step,
    variable: &Variable,
    view: &View,
    look: &DisplayOptions,
    size: [usize; 2],
    source: &mut Source,
    team: &ViewerRanks,
) -> anyhow::Result<Rendering> {
    let (levels, range) = match fetch_levels(step, variable, view, look, source, team) {
        Err(error) if is_lasting(&error) && bricks(variable, view, look, source, team).is_some() => {
            source.irreducible.insert(variable.name().to_owned());
            fetch_levels(step, variable, view, look, source, team)?
        }
        fetched => fetched?,
    };
    let rulers = team.agree(rulers::of(step, variable, true, source, &mut Vec::new()))?;
    let rulers: [&Ruler; 3] = from_fn(|axis| &rulers[rulers.len() - 3 + axis]);
    let scale = look.scale(range);
    let shape = rulers.map(|ruler| ruler.count);
    let lengths = proportions(if look.stretches(&rulers) { [1.0; 3] } else { rulers.map(Ruler::length) });
    let finest = (0..3).map(|axis| lengths[axis] / shape[axis] as f64).fold(2.0, f64::min);
    let samples = ((3.0 / finest) as usize).clamp(128, 4096);
    let opacities = (0..=256)
        .map(|level| if level < 256 { look.opacity_at(f64::from(level) / 255.0) } else { NO_VALUE_OPACITY });
    let caster = RayCaster {
        surface: look.surface_level(&scale),
        scale: &scale,
        last: shape.map(|extent| (extent - 1) as f64),
        strides: [shape[1] * shape[2], shape[2], 1],
        lengths,
        indices: rulers.map(index_table),
        own: team.share(shape[0]),
        levels,
        samples,
        opacities: opacities
            .map(|opacity| (1.0 - (-DENSITY * opacity * opacity / samples as f64).exp()) as f32)
            .collect(),
    };
    let [width, height] = size;
    let across = |place: usize, side: usize| {
        ((2 * place + 1) as f64 - side as f64) / width.min(height) as f64 / look.zoom
    };
    let basis = look.basis(rulers.map(Ruler::is_mirrored));
    let pixels = (0..width * height)
        .map(|pixel| caster.cast(across(pixel % width, width), -across(pixel / width, height), &basis))
        .collect();
    let pixels = team.merge(pixels, |lower: &mut Pixel, higher| {
        *lower = if basis[0][0] > 0.0 { over(higher, *lower) } else { over(*lower, higher) };
    });
    Ok(Rendering { size, pixels, scale, lengths, basis, zoom: look.zoom, range })
}

/// Returns the levels of this rank's cells on the colour scale, and the range of the values of all ranks.
fn fetch_levels(
    step: &Step,
    variable: &Variable,
    view: &View,
    look: &DisplayOptions,
    source: &Source,
    team: &ViewerRanks,
) -> anyhow::Result<(Vec<f32>, Option<Ends>)> {
    let Some(bricks) = bricks(variable, view, look, source, team) else {
        let need = whole_planes(variable, view, team);
        let values =
            team.agree(fetch(step, &need, |array| field::scalars(array, variable, view.component)))?;
        let range = range_of_all(part::range(values.iter()), team)?;
        let scale = look.scale(range);
        return Ok((values.into_iter().map(|value| scale.level(value) as f32).collect(), range));
    };
    let extremes = team.agree(bricks.fetch_extremes(step))?;
    let range = range_of_all(part::range(extremes.lows.iter().chain(&extremes.highs)), team)?;
    let scale = look.scale(range);
    let surface = look.surface_level(&scale).unwrap_or_default();
    Ok((team.agree(bricks.fetch_levels(step, &extremes, &scale, surface, GHOSTS))?, range))
}

fn range_of_all(own: Option<Ends>, team: &ViewerRanks) -> anyhow::Result<Option<Ends>> {
    let ends = team.gather(own.map_or(Vec::new(), |(low, high)| vec![low, high]));
    let bits = team.broadcast(part::range(ends.iter()).map(|(low, high)| (low.to_bits(), high.to_bits())))?;
    Ok(bits.map(|(low, high)| (f64::from_bits(low), f64::from_bits(high))))
}

/// This rank's planes of axis 0, with the ghosts.
fn planes(variable: &Variable, team: &ViewerRanks) -> Range<usize> {
    let count = drawn_shape(variable)[0];
    let own = team.share(count);
    if own.is_empty() { 0..0 } else { own.start.saturating_sub(GHOSTS)..count.min(own.end + GHOSTS) }
}

fn whole_planes(variable: &Variable, view: &View, team: &ViewerRanks) -> Need {
    let Range { start, end } = planes(variable, team);
    (variable.name().to_owned(), view.select(variable, [Axis::from(start as i64..end as i64)]).into())
}

/// Returns this rank's planes in bricks, if only an isosurface is drawn.
fn bricks<'a>(
    variable: &'a Variable,
    view: &'a View,
    look: &DisplayOptions,
    source: &Source,
    team: &ViewerRanks,
) -> Option<Bricks<'a>> {
    look.isovalue.or(look.surface).and_then(|_| Bricks::new(variable, view, planes(variable, team), source))
}

/// Scales a box's sides so that its diagonal is 2, and widens any side that would be too thin to see.
pub fn proportions(lengths: Vector) -> Vector {
    let longest = lengths.into_iter().fold(f64::MIN_POSITIVE, f64::max);
    let lengths = lengths.map(|length| (length / longest).max(0.02));
    lengths.map(|length| 2.0 * length / dot(lengths, lengths).sqrt())
}

pub fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// Composites a nearer pixel over a farther one.
fn over(near: Pixel, far: Pixel) -> Pixel {
    from_fn(|channel| near[channel] + (1.0 - near[3]) * far[channel])
}

/// Returns the fractional cell index at evenly spaced places along an axis.
fn index_table(ruler: &Ruler) -> Vec<f64> {
    let last = ruler.count - 1;
    if ruler.spacing().is_some() || last == 0 {
        return vec![0.0, last as f64];
    }
    let from_first = |cell| ruler.position(cell) - ruler.position(0);
    let fractions = Vec::from_iter((0..=last).map(|cell| from_first(cell) / from_first(last)));
    let entries = 1024.max(8 * last);
    let index = |place: f64| match fractions.partition_point(|at| *at <= place) {
        after @ 1.. if after <= last => {
            after as f64 - (fractions[after] - place) / (fractions[after] - fractions[after - 1])
        }
        _ => last as f64,
    };
    (0..=entries).map(|entry| index(entry as f64 / entries as f64)).collect()
}

impl RayCaster<'_> {
    fn cast(&self, x: f64, y: f64, [toward, right, up]: &[Vector; 3]) -> Pixel {
        // In these coordinates the box runs from 0 to 1, and sample n lies at first + n × stride.
        let gap = 2.0 / self.samples as f64;
        let first: Vector = from_fn(|axis| {
            (x * right[axis] + y * up[axis] + (1.0 - gap / 2.0) * toward[axis]) / self.lengths[axis] + 0.5
        });
        let stride: Vector = from_fn(|axis| -gap * toward[axis] / self.lengths[axis]);
        let mut from = 0.0;
        let mut to = self.samples as f64;
        let mut pixel = [0.0; 4];
        for axis in 0..3 {
            let [a, b] = [0.0, 1.0].map(|face| (face - first[axis]) / stride[axis]);
            from = a.min(b).max(from);
            to = a.max(b).min(to);
        }
        // The integers here and below are signed, since those convert to and from floats much faster.
        let index = |sample: i64, axis: usize| self.index(axis, first[axis] + sample as f64 * stride[axis]);
        for sample in from.ceil() as i64..to.ceil() as i64 {
            let plane = index(sample, 0);
            if !self.own.contains(&(plane as i64 as usize)) {
                continue;
            }
            let at = [plane, index(sample, 1), index(sample, 2)];
            let cell = self.cell(at);
            let level = self.level(cell);
            let (shown, opacity) = match self.surface {
                _ if level.is_nan() => (level, self.opacities[256]),
                Some(surface) => {
                    let next = from_fn(|axis| index(sample + 1, axis).clamp(at[axis] - 1.0, at[axis] + 1.0));
                    let next = self.level(self.cell(next));
                    (surface, f32::from(!next.is_nan() && (level < surface) != (next < surface)))
                }
                None => (level, self.opacities[usize::from((level * 255.0 + 0.5) as u8)]),
            };
            if opacity > 0.0 {
                let (colour, light) = match level.is_nan() {
                    true => (NO_VALUE, 1.0),
                    false => (self.scale.colour(shown), self.light(at, cell, *toward)),
                };
                pixel = over(
                    pixel,
                    from_fn(|channel| {
                        opacity * colour.get(channel).map_or(1.0, |&own| light * f32::from(own) / 255.0)
                    }),
                );
                if pixel[3] > 0.999 {
                    break;
                }
            }
        }
        pixel
    }

    #[inline(always)]
    fn index(&self, axis: usize, place: f64) -> f64 {
        let table = &self.indices[axis];
        let last = table.len() as i64 - 1;
        let place = place.clamp(0.0, 1.0) * last as f64;
        let entry = (place as i64).min(last - 1);
        let low = table[entry as usize];
        let high = table[entry as usize + 1];
        low + (high - low) * (place - entry as f64)
    }

    #[inline(always)]
    fn locate(&self, axis: usize, at: f64) -> Interpolation {
        let place = at.max(0.0).min(self.last[axis]);
        let whole = place as i64;
        let stride = self.strides[axis];
        let low =
            (whole as usize - if axis == 0 { self.own.start.saturating_sub(GHOSTS) } else { 0 }) * stride;
        let high = low + stride * usize::from(place < self.last[axis]);
        Interpolation { low, high, weight: (place - whole as f64) as f32 }
    }

    #[inline(always)]
    fn cell(&self, at: Vector) -> [Interpolation; 3] {
        [self.locate(0, at[0]), self.locate(1, at[1]), self.locate(2, at[2])]
    }

    #[inline(always)]
    fn level(&self, [z, y, x]: [Interpolation; 3]) -> f64 {
        let mix = |low: f32, high: f32, part: f32| low + (high - low) * part;
        let row = |at: usize| mix(self.levels[at + x.low], self.levels[at + x.high], x.weight);
        let near = mix(row(z.low + y.low), row(z.low + y.high), y.weight);
        let far = mix(row(z.high + y.low), row(z.high + y.high), y.weight);
        mix(near, far, z.weight).into()
    }

    /// Returns the brightness under a lamp at the viewer. Where the field is flat, there is no shade.
    fn light(&self, at: Vector, cell: [Interpolation; 3], toward: Vector) -> f32 {
        let mut slope = [0.0; 3];
        for axis in 0..3 {
            let mut before = cell;
            let mut after = cell;
            before[axis] = self.locate(axis, at[axis] - 0.5);
            after[axis] = self.locate(axis, at[axis] + 0.5);
            slope[axis] =
                (self.level(after) - self.level(before)) * (self.last[axis] + 1.0) / self.lengths[axis];
        }
        let facing = (dot(slope, toward).abs() + 0.05) / (dot(slope, slope).sqrt() + 0.05);
        (0.3 + 0.7 * facing.min(1.0)) as f32
    }
}
