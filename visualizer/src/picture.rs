//! Frames as PNG files: the slices and the volume, or a chart, with their axes, captions and colour bar.

mod axis;
mod canvas;
mod layout;
mod plots;
mod space;

use axis::{Axis, number};
use canvas::{Area, Canvas, INK, Pen, SOFT};
pub use layout::Layout;
use plots::Series;
use png::ColorType;
use space::Camera;

use crate::field::{Kind, with_units};
use crate::frame::Frame;
use crate::look::{DisplayOptions, Scale};
use crate::part::{self, Part};
use crate::ruler::Ruler;
use crate::scalars::Reading;
use crate::view::Role;
use crate::volume::Rendering;

/// The text chunks that say what a frame's file shows, and how it was drawn.
pub const DESCRIPTION: &str = "Description";
pub const STYLE: &str = "Style";

/// The most parameters that a picture names.
const MAX_PARAMETERS: usize = 6;

/// All that goes into one file.
pub struct Picture<'a> {
    pub frame: &'a Frame,
    pub look: &'a DisplayOptions,
    pub layout: &'a Layout,
    pub volume: Option<&'a Rendering>,
    /// For a scalar, the readings of each step so far.
    pub readings: &'a [Vec<Reading>],
}

/// Draws the volume alone in its box, as a PNG file.
pub fn of_volume(volume: &Rendering) -> anyhow::Result<Vec<u8>> {
    let mut canvas = Canvas::new(volume.size);
    let [width, height] = volume.size.map(|side| side as f64);
    space::volume(&mut canvas, &Camera::of(volume, Area { left: 0.0, top: 0.0, width, height }), volume);
    encode(volume.size, ColorType::Rgb, canvas.pixels.as_flattened(), |_| Ok(()))
}

/// Encodes the volume as a PNG file through which the page's box and labels show.
pub fn transparent(volume: &Rendering) -> anyhow::Result<Vec<u8>> {
    let bytes = volume.pixels.iter().flat_map(|&[red, green, blue, opacity]| {
        [red / opacity, green / opacity, blue / opacity, opacity]
            .map(|channel| (255.0 * channel).round() as u8)
    });
    encode(volume.size, ColorType::Rgba, &Vec::from_iter(bytes), |_| Ok(()))
}

impl Picture<'_> {
    /// Returns the PNG file. It also says what it shows and in which `style`, and has a checksum of the values behind it.
    pub fn encode(&self, style: &str) -> anyhow::Result<Vec<u8>> {
        encode(self.layout.size, ColorType::Rgb, self.paint().pixels.as_flattened(), |encoder| {
            encoder.add_itxt_chunk(DESCRIPTION.into(), serde_json::to_string(self.frame)?)?;
            encoder.add_itxt_chunk(STYLE.into(), style.into())?;
            let mut checksum = crc32fast::Hasher::new();
            self.frame.parts.iter().for_each(|part| checksum.update(bytemuck::cast_slice(&part.values)));
            Ok(encoder.add_text_chunk("Values CRC-32".into(), format!("{:08x}", checksum.finalize()))?)
        })
    }

    fn paint(&self) -> Canvas {
        let Self { frame, look, layout, volume, readings } = *self;
        let mut canvas = Canvas::new(layout.size);
        let charted = part::range(readings.iter().flatten().flat_map(|reading| &reading.value));
        let own_scale = look.scale(frame.range.or(charted));
        let scale = volume.map_or(&own_scale, |volume| &volume.scale);
        self.write_title(&mut canvas, scale);
        if frame.kind == Kind::Scalar {
            let titles = [self.quantity(), if frame.time.is_some() { "time" } else { "step" }.to_owned()];
            plots::chart(&mut canvas, layout.panels[0], layout.text, &self.series(), titles, scale);
        }
        for (part, panel) in
            frame.parts.iter().filter(|part| part.patch.role != Role::Probe).zip(&layout.panels)
        {
            let caption = self.paint_part(&mut canvas, *panel, part, scale);
            self.write_caption(&mut canvas, *panel, &caption);
        }
        if let Some((volume, &panel)) = volume.zip(layout.panels.last()) {
            let camera = Camera::of(volume, layout.stage(panel));
            space::volume(&mut canvas, &camera, volume);
            let axes = [0, 1, 2].map(|axis| {
                let ruler = &frame.rulers[axis];
                let ends = [ruler.position(0), ruler.position(ruler.count - 1)];
                (&*ruler.name, ruler.units.as_deref(), part::range(ends.iter()).unwrap_or_default())
            });
            camera.label(&mut canvas, layout.text, axes);
            let span = (scale.ends.1 - scale.ends.0) / 1000.0;
            let caption = match look.isovalue.or(look.surface.map(|level| scale.value(level))) {
                Some(value) if scale.has_inside(value) => format!("isosurface at {}", number(value, span, 6)),
                Some(value) => {
                    format!("no isosurface, since {} is off the colour bar", number(value, span, 6))
                }
                None => "volume".to_owned(),
            };
            self.write_caption(&mut canvas, panel, &caption);
        }
        if let Some(room) = layout.bar.filter(|_| look.range.or(frame.range).is_some()) {
            let bar = Area { width: layout.text, ..room };
            canvas.fill(bar, |y, _, _| {
                scale.colour(if scale.ends.0 == scale.ends.1 {
                    0.0
                } else {
                    1.0 - (y as f64 + 0.5) / bar.height
                })
            });
            let title = format!("{}{}", self.quantity(), if scale.log { ", log" } else { "" });
            Axis { ends: scale.ends, log: scale.log, title }.draw_beside(
                &mut canvas,
                bar,
                layout.text,
                true,
                room.width - bar.width,
            );
        }
        canvas
    }

    /// Draws a part in its panel, and returns its caption.
    fn paint_part(&self, canvas: &mut Canvas, panel: Area, part: &Part, scale: &Scale) -> String {
        let Self { frame, look, layout, .. } = *self;
        let strides = &part.patch.strides;
        let thinned =
            (!frame.is_sampled && strides.iter().any(|stride| *stride > 1)).then(|| "thinned".to_owned());
        let arrows =
            part.longest_arrow.map(|longest| format!("longest arrow {}", number(longest, longest, 3)));
        let held = match part.patch.role {
            Role::Slice(cut) => {
                plots::slice(canvas, panel, layout.text, part, frame, look, scale);
                cut.map(|axis| place(&frame.rulers[axis], part.patch.start[axis], frame.is_sampled))
            }
            Role::Line => {
                let points = part.positions[0].iter().zip(&part.values).map(|(x, y)| [*x, *y]).collect();
                let titles = [self.quantity(), frame.rulers[0].title()];
                plots::chart(canvas, panel, layout.text, &[Series { name: None, points }], titles, scale);
                None
            }
            role => {
                space::scene(canvas, layout.stage(panel), layout.text, part, frame, look, scale);
                let points = format!("{} of {} points", part.values.len() / 4, frame.shape[0]);
                return Vec::from_iter(
                    [if role == Role::Points { points } else { "surface".to_owned() }]
                        .into_iter()
                        .chain(arrows),
                )
                .join(", ");
            }
        };
        Vec::from_iter(held.into_iter().chain(thinned).chain(arrows)).join(", ")
    }

    fn write_title(&self, canvas: &mut Canvas, scale: &Scale) {
        let frame = self.frame;
        let Layout { title: area, text, .. } = *self.layout;
        let mut facts = vec![self.quantity()];
        facts.extend(frame.outer.iter().map(|axis| place(&axis.ruler, axis.index, false)));
        facts.push(format!("step {}", frame.step));
        facts
            .extend(frame.date.clone().or(frame.time.map(|time| format!("time {}", number(time, time, 12)))));
        let pen = Pen { room: area.width, ..Pen::new(1.3 * text, INK) };
        canvas.write(&facts.join(", "), [area.left, 1.2 * text], pen);
        let parameters = frame.parameters.iter().take(MAX_PARAMETERS);
        let mut details = vec![format!("run {}", frame.run)];
        details.extend(parameters.map(|own| format!("{} {}", own.name, number(own.value, own.value, 12))));
        let gaps = (scale.log && frame.kind != Kind::Field)
            .then_some("The scale is logarithmic, without values at or below zero.");
        let notes = frame.notes.iter().map(String::as_str).chain(gaps.or(scale.note));
        let line = format!("{}. {}", details.join(", "), Vec::from_iter(notes).join(" "));
        canvas.write(&line, [area.left, 2.6 * text], Pen { size: text, colour: SOFT, ..pen });
    }

    fn write_caption(&self, canvas: &mut Canvas, panel: Area, caption: &str) {
        let text = self.layout.text;
        let pen = Pen { room: panel.width - text, anchor: 0.5, ..Pen::new(text, INK) };
        canvas.write(caption, [panel.left + panel.width / 2.0, panel.top + 0.7 * text], pen);
    }

    /// The name of what is drawn, with its component and its units.
    fn quantity(&self) -> String {
        let Frame { variable, components, component, units, kind, .. } = self.frame;
        let name = match component.and_then(|component| components.get(component)) {
            _ if components.is_empty() || *kind == Kind::Scalar => variable.clone(),
            Some(component) => format!("{variable}, {component}"),
            None => format!("{variable}, {}", self.frame.whole),
        };
        with_units(&name, units.as_deref())
    }

    /// A line for each of a scalar's components.
    fn series(&self) -> Vec<Series> {
        let line = |(place, newest): (usize, &Reading)| {
            let readings = self.readings.iter().filter_map(|readings| readings.get(place));
            let points =
                readings.map(|own| [own.time.unwrap_or(own.step as f64), own.value.unwrap_or(f64::NAN)]);
            Series { name: newest.component.clone(), points: points.collect() }
        };
        self.frame.scalars.iter().enumerate().map(line).collect()
    }
}

/// Says where on an axis a slice lies.
fn place(ruler: &Ruler, index: usize, is_sampled: bool) -> String {
    let position = ruler.position(index);
    if position == index as f64 && ruler.units.is_none() {
        return format!("{} = {index}", ruler.name);
    }
    let width = ruler.edge(index + 1) - ruler.edge(index);
    let position = if is_sampled {
        // As on the page, a cut is placed to a 512th of the mesh's side.
        let unit = 10f64.powf((width * ruler.count as f64 / 512.0).log10().floor());
        number((position / unit).round() * unit, unit, 1)
    } else {
        number(position, width / 10.0, 4)
    };
    let units = ruler.units.as_ref().map(|units| format!(" {units}")).unwrap_or_default();
    let index = if is_sampled { String::new() } else { format!(" (index {index})") };
    format!("{} = {position}{units}{index}", ruler.name)
}

fn encode(
    [width, height]: [usize; 2],
    colour: ColorType,
    bytes: &[u8],
    describe: impl FnOnce(&mut png::Encoder<&mut Vec<u8>>) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(colour);
    encoder.set_compression(png::Compression::Fast);
    describe(&mut encoder)?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(bytes)?;
    writer.finish()?;
    Ok(file)
}
