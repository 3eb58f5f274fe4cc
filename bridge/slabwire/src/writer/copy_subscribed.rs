//! With `retain = "subscribed"`, a writer copies from a block only what the subscriptions ask for.

use slabwire_data::subscription::{Wanted, part_name};
use slabwire_stream::writer::draft::PendingBlock;
use slabwire_stream::writer::put::{Part, Put};

use super::stream::Stream;
use crate::host::log;
use crate::{Error, Result};

/// Copies each subscription's part of the block as a variable of its own. The whole block is copied only if some
/// subscription needs it. Otherwise just its variable's shape and type are recorded. A subscription to the block's
/// `group`, which is its mesh or its adaptive grid, needs all of it.
pub(super) fn copy_subscribed(
    stream: &mut Stream,
    put: Put,
    wanted: &Wanted,
    group: Option<&str>,
) -> Result<Vec<PendingBlock>> {
    stream.store().check_process()?;
    let checked = stream.draft.check(put)?;
    let mut copies = Vec::new();
    let mut is_wanted_whole = group.is_some_and(|group| wanted.of(group).next().is_some());
    for subscription in wanted.of(put.name) {
        let Some((region, indices)) = checked.region().zip(subscription.strides(put.shape)) else {
            is_wanted_whole = true;
            continue;
        };
        let part = Part::new(put, &region.start, &indices);
        if !part.is_empty() {
            copies.push(part.put_as(&part_name(subscription.id), |part| copy_or_skip(stream, part))?);
        }
    }
    copies.push(if is_wanted_whole { copy_or_skip(stream, put)? } else { checked.without_data() });
    Ok(copies)
}

/// It is not the simulation's fault if readers ask for more than fits. So such a block is only checked, which makes its
/// step a skipped one.
fn copy_or_skip(stream: &mut Stream, put: Put) -> Result<PendingBlock> {
    let outcome = stream.copy(put);
    let Err(error @ Error::TooLarge { .. }) = outcome else { return outcome };
    if !std::mem::replace(&mut stream.has_given_notice, true) {
        let _log = log::enter();
        tracing::warn!("steps are skipped while readers subscribe to so much: {error}");
    }
    stream.draft.check(put)
}
