//! Where the parts of a picture go. That does not depend on the values, so that the pictures make a steady film.

use super::canvas::Area;
use crate::field::Kind;
use crate::frame::Frame;
use crate::view::Role;

/// The height of a picture, and the width of each of its panels, unless the user gives a size.
const HEIGHT: usize = 520;
const PANEL_WIDTH: usize = 440;

/// The room for the colour bar and its labels, in lines of text.
const BAR_ROOM: f64 = 10.0;

pub struct Layout {
    /// The width and the height, in pixels.
    pub size: [usize; 2],
    /// The height of a line of text.
    pub text: f64,
    pub title: Area,
    /// The volume, if there is one, has the last panel.
    pub panels: Vec<Area>,
    /// The room for the colour bar. A chart has none.
    pub bar: Option<Area>,
}

impl Layout {
    pub fn new(frame: &Frame, has_volume: bool, size: Option<[usize; 2]>) -> Self {
        let count = frame.parts.iter().filter(|part| part.patch.role != Role::Probe).count().max(1)
            + usize::from(has_volume);
        let size = size.unwrap_or([PANEL_WIDTH * count.max(2) + 140, HEIGHT]);
        let [width, height] = size.map(|side| side as f64);
        let text = ((width * height).sqrt() / 75.0).max(14.0).round();
        let whole = Area { left: 0.0, top: 0.0, width, height };
        let has_bar = frame.kind == Kind::Field;
        let body = whole.inside([text, 3.6 * text, if has_bar { BAR_ROOM * text } else { text }, text / 2.0]);
        let side_with = |columns: &usize| {
            (body.width / *columns as f64).min(body.height / count.div_ceil(*columns) as f64) as u64
        };
        let columns = (1..=count).max_by_key(side_with).unwrap_or(1);
        let width = (body.width / columns as f64).floor();
        let height = (body.height / count.div_ceil(columns) as f64).floor();
        let panel = |place: usize| Area {
            left: body.left + (place % columns) as f64 * width,
            top: body.top + (place / columns) as f64 * height,
            width,
            height,
        };
        Self {
            size,
            text,
            title: Area { height: body.top, ..whole.inside([text, 0.0, text, 0.0]) },
            panels: (0..count).map(panel).collect(),
            bar: has_bar.then(|| {
                Area { left: body.right(), width: BAR_ROOM * text, ..body }.inside([
                    text,
                    1.8 * text,
                    0.0,
                    3.0 * text,
                ])
            }),
        }
    }

    /// The part of a panel in which a 3-D view is drawn, between its caption and the lines that describe its axes.
    pub fn stage(&self, panel: Area) -> Area {
        panel.inside([0.0, 1.5 * self.text, 0.0, 3.6 * self.text])
    }

    pub fn volume_size(&self) -> [usize; 2] {
        let stage = self.stage(self.panels[self.panels.len() - 1]);
        [stage.width as usize, stage.height as usize]
    }
}
