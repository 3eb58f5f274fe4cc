//! Pixels, with the means to fill, rule and write on them.

use std::convert::Infallible;
use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, ScaleFont};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Line, PrimitiveStyle, Rectangle};

pub type Colour = [u8; 3];

pub const BACKGROUND: Colour = [0x12, 0x15, 0x1b];
pub const EDGE: Colour = [0x4a, 0x55, 0x68];
pub const MESH_EDGE: Colour = [0x10, 0x10, 0x10];
pub const SOFT: Colour = [0x9a, 0xa5, 0xb6];
pub const INK: Colour = [0xe6, 0xe9, 0xef];

static FONT: LazyLock<FontRef> =
    LazyLock::new(|| FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is built in"));

/// A rectangle, in pixels from the top left.
#[derive(Debug, Clone, Copy)]
pub struct Area {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

/// How to write a text.
#[derive(Clone, Copy)]
pub struct Pen {
    /// The height of a line, in pixels.
    pub size: f64,
    pub colour: Colour,
    /// How much of the text comes before its place: 0 to begin there, 0.5 to centre it, and 1 to end there.
    pub anchor: f64,
    /// A longer text is written smaller, so that none is cut.
    pub room: f64,
    pub is_upright: bool,
}

pub struct Canvas {
    pub width: usize,
    pub pixels: Vec<Colour>,
}

impl Area {
    pub fn right(&self) -> f64 {
        self.left + self.width
    }

    pub fn bottom(&self) -> f64 {
        self.top + self.height
    }

    /// Returns what is left inside these margins: left, top, right and bottom.
    pub fn inside(&self, [left, top, right, bottom]: [f64; 4]) -> Self {
        let width = (self.width - left - right).max(1.0);
        let height = (self.height - top - bottom).max(1.0);
        Self {
            left: (self.left + left).round(),
            top: (self.top + top).round(),
            width: width.round(),
            height: height.round(),
        }
    }
}

impl Pen {
    pub fn new(size: f64, colour: Colour) -> Self {
        Self { size, colour, anchor: 0.0, room: f64::INFINITY, is_upright: false }
    }

    pub fn width_of(&self, text: &str) -> f64 {
        let font = FONT.as_scaled(self.size as f32);
        text.chars().map(|letter| f64::from(font.h_advance(font.glyph_id(letter)))).sum()
    }
}

impl Canvas {
    pub fn new([width, height]: [usize; 2]) -> Self {
        Self { width, pixels: vec![BACKGROUND; width * height] }
    }

    /// Fills a rectangle. `colour` gets each pixel's row and column within it, and the colour that it has so far.
    pub fn fill(&mut self, area: Area, colour: impl Fn(usize, usize, Colour) -> Colour) {
        let rows = self.pixels.chunks_mut(self.width).skip(area.top as usize).take(area.height as usize);
        for (y, row) in rows.enumerate() {
            let pixels = row.iter_mut().skip(area.left as usize).take(area.width as usize);
            pixels.enumerate().for_each(|(x, pixel)| *pixel = colour(y, x, *pixel));
        }
    }

    /// Draws the part of a line that lies within `area`. Points are given as x and y.
    pub fn line(&mut self, ends: [[f64; 2]; 2], colour: Colour, thickness: f64, area: Area) {
        let [from, to] = ends.map(|[x, y]| Point::new(x.clamp(-2e4, 2e4) as i32, y.clamp(-2e4, 2e4) as i32));
        let style = PrimitiveStyle::with_stroke(
            Rgb888::new(colour[0], colour[1], colour[2]),
            thickness.max(1.0) as u32,
        );
        let corner = Point::new(area.left as i32, area.top as i32);
        let clip = Rectangle::new(corner, Size::new(area.width as u32 + 1, area.height as u32 + 1));
        let Ok(()) = Line::new(from, to).into_styled(style).draw(&mut self.clipped(&clip));
    }

    /// Writes a text whose middle line passes through `place`. An upright one reads from the bottom to the top.
    pub fn write(&mut self, text: &str, [x, y]: [f64; 2], pen: Pen) {
        let text = text.replace(char::is_control, " ");
        let pen = Pen { size: pen.size * (pen.room / pen.width_of(&text)).min(1.0), ..pen };
        let font = FONT.as_scaled(pen.size as f32);
        let mut along = -(pen.anchor * pen.width_of(&text)) as f32;
        for letter in text.chars() {
            let mut glyph = font.scaled_glyph(letter);
            glyph.position = ab_glyph::point(along, ((font.ascent() + font.descent()) / 2.0).round());
            along += font.h_advance(glyph.id);
            let Some(outline) = font.outline_glyph(glyph) else { continue };
            let corner = outline.px_bounds().min;
            outline.draw(|column, row, cover| {
                let right = f64::from(corner.x) + f64::from(column);
                let down = f64::from(corner.y) + f64::from(row);
                let (right, down) = if pen.is_upright { (down, -right) } else { (right, down) };
                self.blend([x + right, y + down].map(|at| at.round() as i64), pen.colour, cover);
            });
        }
    }

    fn blend(&mut self, [x, y]: [i64; 2], colour: Colour, cover: f32) {
        let place =
            usize::try_from(y * self.width as i64 + x).ok().filter(|_| (0..self.width as i64).contains(&x));
        if let Some(pixel) = place.and_then(|place| self.pixels.get_mut(place)) {
            for (own, new) in pixel.iter_mut().zip(colour) {
                *own = (f32::from(*own) + cover.min(1.0) * (f32::from(new) - f32::from(*own))).round() as u8;
            }
        }
    }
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
        for Pixel(point, colour) in pixels {
            self.blend([point.x.into(), point.y.into()], [colour.r(), colour.g(), colour.b()], 1.0);
        }
        Ok(())
    }
}
