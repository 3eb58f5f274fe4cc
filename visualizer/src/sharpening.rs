//! Decides which frames to make, and in what detail. A new view first gets a rough frame, which sharpens while it is held.

use std::time::{Duration, Instant};

use crate::frame::Frame;
use crate::server::Status;
use crate::view::{Detail, Role, View};

/// Rough frames are made again after the views and the step have stayed for this long.
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// After this long, the volume grows fourfold in each round.
const SECOND_PAUSE: Duration = Duration::from_secs(1);

/// So many rounds take the volume from its fewest cells to its most.
const ROUNDS: u32 = 5;

/// Why frames are made.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    NewStep,
    NewViews,
    /// Nothing has happened for a moment.
    Lull,
    /// The first step has had its rough frames. The run may end before there is a lull, and then it is too late.
    FirstStepShown,
}

impl Occasion {
    pub fn is_new(self) -> bool {
        matches!(self, Self::NewStep | Self::NewViews)
    }
}

/// Only that of rank 0 counts, since only it has the frames.
pub struct Sharpening {
    since: Instant,
    round: u32,
}

impl Sharpening {
    pub fn new() -> Self {
        Self { since: Instant::now(), round: 0 }
    }

    /// Returns the views that are to get a frame now. The link can take a volume of so many `cells` in each step.
    pub fn plan(
        &mut self,
        occasion: Occasion,
        views: &[View],
        status: &Status,
        cells: usize,
    ) -> Vec<(View, Detail)> {
        let frames =
            || status.frames.iter().filter_map(|(view, frame, _)| Some((view, frame.as_deref().ok()?)));
        if occasion.is_new() {
            *self = Self::new();
            let is_due = |view: &&View| {
                occasion == Occasion::NewStep || status.frames.iter().all(|(own, ..)| own != *view)
            };
            // A view is rough in one step at most. Nor does it turn rough if its browser asks for another size of volume.
            let may_stay_rough = |frame: &Frame| frame.is_rough && occasion == Occasion::NewViews;
            let is_rough =
                |view: &View| frames().all(|(own, frame)| may_stay_rough(frame) || !own.looks_like(view));
            let planned =
                |view: &View| (view.clone(), Detail { cells, is_rough: is_rough(view), is_held: false });
            return views.iter().filter(is_due).map(planned).collect();
        }
        let pause = if self.round == 0 { FIRST_PAUSE } else { SECOND_PAUSE };
        if self.round == ROUNDS || occasion == Occasion::Lull && self.since.elapsed() < pause {
            return Vec::new();
        }
        let detail = Detail { cells: cells << (2 * self.round), is_rough: false, is_held: true };
        let may_grow = self.round > 0 && occasion == Occasion::Lull;
        self.round += 1;
        let can_sharpen = |(view, frame): &(&View, &Frame)| {
            let is_stale = frame.summary.as_ref().is_some_and(|summary| summary.step != frame.step);
            views.contains(view)
                && (frame.is_rough || is_stale || may_grow && can_grow(view, frame, detail.cells))
        };
        frames().filter(can_sharpen).map(|(view, _)| (view.clone(), detail)).collect()
    }
}

/// Whether the frame's volume or points would be more with this many cells.
fn can_grow(view: &View, frame: &Frame, cells: usize) -> bool {
    let whole = frame.parts.iter().find(|part| matches!(part.patch.role, Role::Volume | Role::Points));
    let all: usize = frame.shape.iter().product();
    whole.is_some_and(|whole| {
        whole.patch.cells() < all && whole.patch.cells() < cells.min(view.cells) && cells / 4 < view.cells
    })
}
