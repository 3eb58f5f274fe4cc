//! The panels that have two axes: slices and charts.

use super::axis::Axis;
use super::canvas::{Area, Canvas, Colour, EDGE, INK, MESH_EDGE, Pen};
use crate::colours::NO_VALUE;
use crate::frame::Frame;
use crate::look::{DisplayOptions, Scale};
use crate::part::{self, OUTSIDE, Part};

/// The colours of a chart's lines, in turn.
const LINES: [Colour; 4] = [[0x5c, 0xc8, 0xb4], [0xf0, 0xc0, 0x5a], [0x7f, 0xa7, 0xf0], [0xf4, 0x7c, 0x7c]];

/// A slice is at least this many pixels along each side.
const MIN_SIDE: f64 = 16.0;

/// One line of a chart, with its name if there are several.
pub struct Series {
    pub name: Option<String>,
    pub points: Vec<[f64; 2]>,
}

/// Draws a slice with its axes, its edges and its arrows.
pub fn slice(
    canvas: &mut Canvas,
    panel: Area,
    text: f64,
    part: &Part,
    frame: &Frame,
    look: &DisplayOptions,
    scale: &Scale,
) {
    let (rulers, edges) = match &part.warp {
        Some(warp) => (warp.rulers.each_ref(), warp.edges.each_ref()),
        None => (
            part.patch.sides().map(|axis| &frame.rulers[axis]),
            part.patch.sides().map(|axis| &part.edges[axis]),
        ),
    };
    let [upright, across] = [0, 1].map(|side| {
        let (low, high) = part::range(edges[side].iter()).unwrap_or_default();
        let ruler = rulers[side];
        Axis {
            ends: if ruler.is_downward && side == 0 { (high, low) } else { (low, high) },
            log: false,
            title: ruler.title(),
        }
    });
    let mut area = inside_axes(panel, text, &upright, &across, 0.0);
    if !look.stretches(&rulers) {
        let aspect = ((across.ends.1 - across.ends.0) / (upright.ends.1 - upright.ends.0)).abs();
        let [width, height] = [area.width.min(area.height * aspect), area.height.min(area.width / aspect)]
            .map(|side| side.max(MIN_SIDE).round());
        area = Area { width, height, ..area };
    }
    let cells = |side: usize, (from, to): (f64, f64), pixels: f64| {
        let edges = edges[side];
        let is_rising = edges[0] < edges[edges.len() - 1];
        let cell = |at: f64| edges[1..edges.len() - 1].partition_point(|end| (*end < at) == is_rising);
        Vec::from_iter(
            (0..pixels as usize).map(|pixel| cell(from + (to - from) * (pixel as f64 + 0.5) / pixels)),
        )
    };
    let rows = cells(0, (upright.ends.1, upright.ends.0), area.height);
    let columns = cells(1, across.ends, area.width);
    canvas.fill(area, |y, x, behind| {
        let cell = rows[y] * (edges[1].len() - 1) + columns[x];
        let value = match part.shapes.cells.get(cell) {
            Some(cell) if *cell < 0.0 => return behind,
            Some(cell) => part.values[*cell as usize],
            None if frame.is_sampled && part.values[cell] == OUTSIDE => return behind,
            None => part.values[cell],
        };
        match scale.level(value) {
            level if level.is_nan() => {
                NO_VALUE.map(|channel| if (x + y) % 8 < 4 { channel } else { channel / 2 })
            }
            level => scale.colour(level),
        }
    });
    let position = |side: usize, fraction: f32| {
        edges[side][0] + f64::from(fraction) * (edges[side][edges[side].len() - 1] - edges[side][0])
    };
    let pixel = |end: &[f32]| {
        [
            area.left + across.place(position(1, end[1])) * area.width,
            area.bottom() - upright.place(position(0, end[0])) * area.height,
        ]
    };
    let edge = if frame.is_sampled { MESH_EDGE } else { INK };
    for (ends, colour) in [(&part.shapes.lines, edge), (&part.shapes.arrows, INK)] {
        ends.chunks_exact(4)
            .for_each(|line| canvas.line([pixel(&line[..2]), pixel(&line[2..])], colour, 1.0, area));
    }
    upright.draw_beside(canvas, area, text, false, area.left - panel.left);
    across.draw_below(canvas, area, text);
}

/// Draws lines against the scale's range. A point that the scale cannot show leaves a gap.
pub fn chart(
    canvas: &mut Canvas,
    panel: Area,
    text: f64,
    lines: &[Series],
    [upright, across]: [String; 2],
    scale: &Scale,
) {
    let ends = part::range(lines.iter().flat_map(|line| &line.points).map(|[x, _]| x)).unwrap_or_default();
    let across = Axis { ends, log: false, title: across };
    let upright = Axis { ends: scale.ends, log: scale.log, title: upright };
    let area = inside_axes(panel, text, &upright, &across, 7.0 * text);
    canvas.line([[area.left, area.top], [area.left, area.bottom()]], EDGE, 1.0, area);
    canvas.line([[area.left, area.bottom()], [area.right(), area.bottom()]], EDGE, 1.0, area);
    let mut legend = area.left;
    for (line, &colour) in lines.iter().zip(LINES.iter().cycle()) {
        let pixel = |&[x, y]: &[f64; 2]| {
            [area.left + across.place(x) * area.width, area.bottom() - upright.place(y) * area.height]
        };
        let pixels = Vec::from_iter(line.points.iter().map(pixel));
        for run in pixels.split(|[_, y]| !y.is_finite()) {
            run.windows(2).for_each(|pair| canvas.line([pair[0], pair[1]], colour, text / 7.0, area));
            if let [[x, y]] = *run {
                canvas.line([[x - 2.0, y], [x + 2.0, y]], colour, 5.0, area);
            }
        }
        if let Some(name) = &line.name {
            let pen = Pen { room: area.width / lines.len() as f64 - text, ..Pen::new(text, colour) };
            canvas.write(name, [legend, panel.top + 0.7 * text], pen);
            legend += pen.width_of(name).min(pen.room) + text;
        }
    }
    upright.draw_beside(canvas, area, text, false, area.left - panel.left);
    across.draw_below(canvas, area, text);
}

/// The part of a panel that its caption and its axes leave free. The left margin is at least `least`.
fn inside_axes(panel: Area, text: f64, upright: &Axis, across: &Axis, least: f64) -> Area {
    let overhang = across.overhang(text) + text / 2.0;
    let left =
        upright.width_beside(panel.height - 4.8 * text, text).max(overhang).max(least).min(panel.width / 2.0);
    panel.inside([left, 1.8 * text, overhang.max(text), 3.0 * text])
}
