//! With `retain = "subscribed"`: copies from a block what each subscription asks for.

use super::Writer;
use crate::host::log;
use crate::{Error, Result};
use slabwire_data::subscription::{Wanted, part_name};
use slabwire_stream::writer::draft::{Copied, Place, Put};

impl Writer {
    pub(super) fn sift(&mut self, put: Put, wanted: &Wanted) -> Result<Vec<Copied>> {
        self.background.shared.check_process()?;
        let mut copies = Vec::new();
        let (checked, mut is_wanted_whole) = (self.draft.check(put)?, false);
        for subscription in wanted.of(put.name) {
            let Some((region, taken)) = checked.region().zip(subscription.strides(put.shape)) else {
                is_wanted_whole = true;
                continue;
            };
            let places = taken.iter().zip(region.start.iter().zip(&region.count));
            let places = places.map(|(taken, (&start, count))| taken.within(start..start + count));
            let (start, count): (Vec<_>, Vec<_>) = places.map(|places| (places.start, places.len())).unzip();
            if count.contains(&0) {
                continue;
            }
            let (mut strides, mut offset) = put.block.strides().map_err(Error::Invalid)?;
            for (axis, taken) in taken.iter().enumerate() {
                let first =
                    taken.first.wrapping_add_signed(taken.step * start[axis] as isize) - region.start[axis];
                offset = offset.wrapping_add_signed(strides[axis].wrapping_mul(first as isize));
                strides[axis] = strides[axis].wrapping_mul(taken.step);
            }
            let (name, shape) =
                (part_name(subscription.id), Vec::from_iter(taken.iter().map(|taken| taken.count)));
            let block = put.block.view(&count, &strides, offset);
            copies.push(self.copy_or_skip(Put {
                name: &name,
                block: &block,
                shape: &shape,
                place: Place::At(&start),
                ..put
            })?);
        }
        copies.push(if is_wanted_whole { self.copy_or_skip(put)? } else { checked.form_alone() });
        Ok(copies)
    }

    /// What readers ask for is no fault of the simulation's. A block that is not stored makes its step a skipped one.
    fn copy_or_skip(&mut self, put: Put) -> Result<Copied> {
        let outcome = self.copy(put);
        let Err(error @ Error::TooLarge { .. }) = outcome else { return outcome };
        if !std::mem::replace(&mut self.has_given_notice, true) {
            let _log = log::enter();
            tracing::warn!("steps are skipped while readers subscribe to so much: {error}");
        }
        self.draft.check(put)
    }
}
