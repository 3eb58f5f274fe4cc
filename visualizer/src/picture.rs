//! Frames as PNG files: the slices and the volume side by side, with captions and a colour bar.

use std::convert::Infallible;

use embedded_graphics::draw_target::{Clipped, Translated};
use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_8X13;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Line, PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Baseline, Text};

use crate::colours::NO_VALUE;
use crate::frame::{self, Frame};
use crate::look::{DisplayOptions, Scale};
use crate::view::Role;
use crate::volume::{Rendering, dot, proportions};

/// The side of a panel, in pixels. A picture's size does not depend on the data, so that the frames make a film.
pub const PANEL: usize = 384;
const MARGIN: usize = 16;
const TOP: usize = 60;
const BOTTOM: usize = 44;
const BAR: usize = 18;
const BAR_LABELS: usize = 96;

const BACKGROUND: [u8; 3] = [0x12, 0x15, 0x1b];
const EDGE: Rgb888 = Rgb888::new(0x4a, 0x55, 0x68);
const INK: Rgb888 = Rgb888::new(0xe6, 0xe9, 0xef);

/// The text chunks that say what a frame's file shows, and how it was drawn.
pub const DESCRIPTION: &str = "Description";
pub const STYLE: &str = "Style";

struct Canvas {
    width: usize,
    pixels: Vec<[u8; 3]>,
}

/// Draws a frame as a PNG file, and stores `style` in it.
pub fn draw(
    frame: &Frame,
    look: &DisplayOptions,
    volume: Option<&Rendering>,
    style: &str,
) -> anyhow::Result<Vec<u8>> {
    paint(frame, look, volume).encode(Some((frame, style)))
}

/// Draws the volume alone as a PNG file.
pub fn encode(volume: &Rendering, look: &DisplayOptions) -> anyhow::Result<Vec<u8>> {
    let mut canvas = Canvas { width: volume.side, pixels: vec![BACKGROUND; volume.side * volume.side] };
    canvas.show_volume([0, 0], volume, look);
    canvas.encode(None)
}

fn paint(frame: &Frame, look: &DisplayOptions, volume: Option<&Rendering>) -> Canvas {
    let parts = Vec::from_iter(frame.parts.iter().filter(|part| part.patch.role != Role::Probe));
    let left = |panel: usize| MARGIN + panel * (PANEL + MARGIN);
    let bar_left = left(parts.len() + volume.iter().count());
    let width = bar_left + BAR + BAR_LABELS;
    let mut canvas = Canvas { width, pixels: vec![BACKGROUND; width * (TOP + PANEL + BOTTOM)] };
    let units =
        |units: &Option<String>| units.as_ref().map(|units| format!(" ({units})")).unwrap_or_default();
    let time = frame.time.map(|time| format!(", time {}", number(time))).unwrap_or_default();
    let component =
        frame.component.and_then(|component| frame.components.get(component)).map(|name| format!(", {name}"));
    let title = format!(
        "{}{}{}, step {}{time}",
        frame.variable,
        component.unwrap_or_default(),
        units(&frame.units),
        frame.step
    );
    canvas.write(&title, MARGIN, MARGIN - 4);
    let own_scale = look.scale(frame.range);
    let scale = volume.map_or(&own_scale, |volume| &volume.scale);
    for (panel, part) in parts.iter().enumerate() {
        let Role::Slice(cut) = part.patch.role else {
            canvas.write(
                &format!("{} of {} points", part.values.len() / 4, frame.shape[0]),
                left(panel),
                TOP - 20,
            );
            canvas.show_points([TOP, left(panel)], &part.values, look, scale);
            continue;
        };
        let axes = Vec::from_iter((0..frame.shape.len()).filter(|&axis| Some(axis) != cut));
        let caption =
            cut.map(|axis| format!("{} = {}", frame.rulers[axis].name, number(part.positions[axis][0])));
        canvas.write(&caption.unwrap_or_default(), left(panel), TOP - 20);
        for (line, (way, &axis)) in ["down", "across"].into_iter().zip(&axes).enumerate() {
            let ruler = &frame.rulers[axis];
            let positions = &part.positions[axis];
            let [from, to] = [positions[0], positions[positions.len() - 1]].map(number);
            canvas.write(
                &format!("{way}: {}{}, {from} to {to}", ruler.name, units(&ruler.units)),
                left(panel),
                TOP + PANEL + 6 + 15 * line,
            );
        }
        canvas.show_slice(
            [TOP, left(panel)],
            [0, 1].map(|side| edges(&part.positions[axes[side]])),
            &part.values,
            scale,
        );
    }
    if let Some(volume) = volume {
        canvas.show_volume([TOP, left(parts.len())], volume, look);
    }
    canvas.fill([TOP, bar_left], [PANEL, BAR], |y, _, _| scale.colours[255 - y * 256 / PANEL]);
    for (value, top) in
        [(scale.ends.1, TOP), (scale.middle(), TOP + PANEL / 2 - 6), (scale.ends.0, TOP + PANEL - 12)]
    {
        canvas.write(&number(value), bar_left + BAR + 6, top);
    }
    canvas
}

/// Returns how far each cell's end is from the first cell's start. Cells meet halfway between their positions.
fn edges(positions: &[f64]) -> Vec<f64> {
    let gaps = Vec::from_iter(positions.windows(2).map(|pair| (pair[1] - pair[0]).abs()));
    let gap = |place: usize| gaps.get(place).or(gaps.last()).copied().unwrap_or(1.0);
    let widths = (0..positions.len()).map(|cell| gap(cell.saturating_sub(1)).midpoint(gap(cell)));
    widths.scan(0.0, |end, width| Some(*end + width).inspect(|next| *end = *next)).collect()
}

impl Canvas {
    /// Fills a rectangle. `colour` gets each pixel's row and column, and the colour that it has so far.
    fn fill(
        &mut self,
        [top, left]: [usize; 2],
        [height, width]: [usize; 2],
        colour: impl Fn(usize, usize, [u8; 3]) -> [u8; 3],
    ) {
        for (y, row) in self.pixels.chunks_mut(self.width).skip(top).take(height).enumerate() {
            row[left..left + width]
                .iter_mut()
                .enumerate()
                .for_each(|(x, pixel)| *pixel = colour(y, x, *pixel));
        }
    }

    fn show_slice(&mut self, corner: [usize; 2], edges: [Vec<f64>; 2], values: &[f64], scale: &Scale) {
        let lengths = edges.each_ref().map(|edges| edges[edges.len() - 1]);
        let [rows, columns] = [0, 1].map(|side| {
            let pixels =
                ((lengths[side] / lengths[0].max(lengths[1]) * PANEL as f64) as usize).clamp(8, PANEL);
            let cell = |pixel| {
                edges[side].partition_point(|end| *end < (pixel as f64 + 0.5) / pixels as f64 * lengths[side])
            };
            Vec::from_iter((0..pixels).map(|pixel| cell(pixel).min(edges[side].len() - 1)))
        });
        self.fill(corner, [rows.len(), columns.len()], |y, x, _| {
            match scale.level(values[rows[y] * edges[1].len() + columns[x]]) {
                level if level.is_nan() => {
                    NO_VALUE.map(|channel| if (x + y) % 8 < 4 { channel } else { channel / 2 })
                }
                level => scale.colour(level),
            }
        });
    }

    fn show_volume(&mut self, corner: [usize; 2], volume: &Rendering, look: &DisplayOptions) {
        self.show_box(corner, volume.side, volume.lengths, look);
        self.fill(corner, [volume.side; 2], |y, x, behind| {
            let pixel = volume.pixels[y * volume.side + x];
            std::array::from_fn(|channel| {
                (255.0 * pixel[channel] + (1.0 - pixel[3]) * f32::from(behind[channel])).round() as u8
            })
        });
    }

    /// Draws points. Each takes four numbers: its value, and then its position.
    fn show_points(&mut self, corner: [usize; 2], points: &[f64], look: &DisplayOptions, scale: &Scale) {
        let ends =
            [1, 2, 3].map(|axis| frame::range(points.iter().skip(axis).step_by(4)).unwrap_or_default());
        let lengths = proportions(ends.map(|(low, high)| high - low));
        self.show_box(corner, PANEL, lengths, look);
        let mut points = Vec::from_iter(
            points.chunks_exact(4).filter(|point| point.iter().all(|value| value.is_finite())).map(|point| {
                let inside = |axis: usize| {
                    (point[axis + 1] - ends[axis].0.midpoint(ends[axis].1))
                        / (ends[axis].1 - ends[axis].0).max(f64::MIN_POSITIVE)
                };
                (
                    std::array::from_fn(|axis| inside(axis) * lengths[axis]),
                    scale.colour(scale.level(point[0])),
                )
            }),
        );
        let toward = look.basis()[0];
        points.sort_by(|a, b| dot(a.0, toward).total_cmp(&dot(b.0, toward)));
        for (at, [red, green, blue]) in points {
            let dot = Rectangle::with_center(project(at, PANEL, look), Size::new_equal(3));
            let Ok(()) =
                self.panel(corner, PANEL, |panel| panel.fill_solid(&dot, Rgb888::new(red, green, blue)));
        }
    }

    fn show_box(&mut self, corner: [usize; 2], side: usize, lengths: [f64; 3], look: &DisplayOptions) {
        let place = |vertex: usize| {
            project(
                std::array::from_fn(|axis| ((vertex >> axis & 1) as f64 - 0.5) * lengths[axis]),
                side,
                look,
            )
        };
        for (vertex, axis) in (0..8)
            .flat_map(|vertex| [1, 2, 4].map(|axis| (vertex, axis)))
            .filter(|(vertex, axis)| vertex & axis == 0)
        {
            let edge = Line::new(place(vertex), place(vertex | axis))
                .into_styled(PrimitiveStyle::with_stroke(EDGE, 1));
            let Ok(()) = self.panel(corner, side, |panel| edge.draw(panel));
        }
    }

    fn panel<T>(
        &mut self,
        [top, left]: [usize; 2],
        side: usize,
        draw: impl FnOnce(&mut Translated<Clipped<Self>>) -> T,
    ) -> T {
        let corner = Point::new(left as i32, top as i32);
        draw(&mut self.clipped(&Rectangle::new(corner, Size::new_equal(side as u32))).translated(corner))
    }

    fn write(&mut self, text: &str, left: usize, top: usize) {
        let corner = Point::new(left as i32, top as i32);
        let style = MonoTextStyle::new(&FONT_8X13, INK);
        let Ok(_) = Text::with_baseline(&text.replace('\n', " "), corner, style, Baseline::Top).draw(self);
    }

    /// Encodes the canvas as PNG. A frame's file also says what it shows, and has a checksum of the values behind it.
    fn encode(&self, frame: Option<(&Frame, &str)>) -> anyhow::Result<Vec<u8>> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.size().width, self.size().height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        if let Some((frame, style)) = frame {
            encoder.add_itxt_chunk(DESCRIPTION.into(), serde_json::to_string(frame)?)?;
            encoder.add_itxt_chunk(STYLE.into(), style.into())?;
            let mut checksum = crc32fast::Hasher::new();
            frame.parts.iter().for_each(|part| checksum.update(bytemuck::cast_slice(&part.values)));
            encoder.add_text_chunk("Values CRC-32".into(), format!("{:08x}", checksum.finalize()))?;
        }
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        writer.finish()?;
        Ok(file)
    }
}

/// Returns the pixel at which a point appears. Points far outside the picture are moved nearer.
fn project(at: [f64; 3], side: usize, look: &DisplayOptions) -> Point {
    let [_, right, up] = look.basis();
    let [x, y] = [dot(at, right), -dot(at, up)]
        .map(|part| (((part * look.zoom).clamp(-20.0, 20.0) + 1.0) / 2.0 * side as f64) as i32);
    Point::new(x, y)
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(self.width as u32, (self.pixels.len() / self.width) as u32)
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let area = self.bounding_box();
        for Pixel(point, colour) in pixels.into_iter().filter(|pixel| area.contains(pixel.0)) {
            self.pixels[point.y as usize * self.width + point.x as usize] =
                [colour.r(), colour.g(), colour.b()];
        }
        Ok(())
    }
}

fn number(value: f64) -> String {
    match value == 0.0 || (0.01..1e6).contains(&value.abs()) {
        true => format!("{value:.4}").trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => format!("{value:.3e}"),
    }
}
