//! Finds any of one rank's steps among its segments.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use slabwire_data::manifest::Layout;

use super::record::Head;
use super::segment::{Segment, SpooledStep};

/// The indexes of this many segments stay in memory, which allows for readers at different steps.
const OPEN_SEGMENTS: usize = 4;

#[derive(Debug)]
pub struct RankSteps {
    /// The record that each of the rank's files begins with.
    start: Head,
    /// The segments in order, each with its [`Segment::end`] once that is known.
    pub segments: VecDeque<(Arc<PathBuf>, Option<u64>)>,
    /// The segment that was used last comes first.
    open: VecDeque<Segment>,
}

/// What went wrong, and with which file.
pub type FileError = (Arc<PathBuf>, io::Error);

impl RankSteps {
    pub fn new(start: Head) -> Self {
        Self { start, segments: VecDeque::new(), open: VecDeque::new() }
    }

    /// Returns `None` if no segment has the step. If its attributes are those of `like`, it shares them.
    pub fn read_step(
        &mut self,
        number: u64,
        like: Option<&Layout>,
    ) -> Result<Option<SpooledStep>, FileError> {
        let mut places = 0..self.segments.len();
        while !places.is_empty() {
            // A reader mostly begins in the first segment, so that is looked at first.
            let middle = if places.start == 0 { 0 } else { places.start.midpoint(places.end - 1) };
            if self.end_by(middle)? > number {
                places.end = middle;
            } else {
                places.start = middle + 1;
            }
        }
        let Some((path, _)) = self.segments.get(places.start).cloned() else { return Ok(None) };
        // A segment that is still being written has grown since it was opened.
        self.open.retain(|segment| segment.path != path || segment.end > number);
        self.segment(places.start)?.read_step(number, like).map_err(|error| (path, error))
    }

    /// One above the last step in the segments up to the one at this place.
    pub fn end_by(&mut self, place: usize) -> Result<u64, FileError> {
        for place in (0..=place).rev() {
            let end = match self.segments[place].1 {
                Some(end) => end,
                None => self.segment(place)?.end,
            };
            self.segments[place].1 = Some(end);
            if end > 0 {
                return Ok(end);
            }
        }
        Ok(0)
    }

    pub fn segment(&mut self, place: usize) -> Result<&mut Segment, FileError> {
        let path = &self.segments[place].0;
        let known = self.open.iter().position(|segment| segment.path == *path);
        let segment = match known.and_then(|known| self.open.remove(known)) {
            Some(segment) => segment,
            None => Segment::open(path.clone(), &self.start).map_err(|error| (path.clone(), error))?,
        };
        self.open.truncate(OPEN_SEGMENTS - 1);
        self.open.push_front(segment);
        Ok(&mut self.open[0])
    }
}
