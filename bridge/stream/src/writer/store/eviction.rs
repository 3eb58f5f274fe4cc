//! Which steps a rank gives up, by the leader's last [`Keep`].

use std::ops::Range;

use slabwire_wire::report::{Keep, Pin};

use super::steps::Steps;

/// The first step that an `all` reader or a `keep_for` reader waits for. It is `u64::MAX` if there is no such reader.
pub(super) fn needed_from(keep: &Keep) -> u64 {
    keep.queued_from.unwrap_or(u64::MAX).min(keep.kept_from.unwrap_or(u64::MAX))
}

/// The steps that no reader will ask for: old ones that are not pinned, and those that can never be whole.
pub(super) fn unneeded(keep: &Keep) -> impl Iterator<Item = Range<u64>> {
    let old_end = keep.floor.min(needed_from(keep));
    let pins = keep.pins.range(..old_end).map(|(&step, _)| step);
    let old = [0].into_iter().chain(pins.clone().map(|step| step + 1)).zip(pins.chain([old_end]));
    let never_whole = keep.until.unwrap_or(u64::MAX)..u64::MAX;
    old.map(|(start, end)| start..end).chain([never_whole]).filter(|steps| !steps.is_empty())
}

/// The step whose loss does the least harm: a spare one, then one held for `latest` readers, then the oldest that an
/// `all` reader waits for. A step that is being sent yields only if a reader must have the new one.
pub(super) fn least_needed(steps: &Steps, keep: &Keep, is_new_step_needed: bool) -> Option<u64> {
    let mut pinned: Option<(Pin, u64)> = None;
    for (step, _) in steps.range(..needed_from(keep)) {
        let Some(&pin) = keep.pins.get(&step) else { return Some(step) };
        // Among queued steps the newest goes, since the least of it has been sent.
        if pinned.is_none_or(|(weakest, _)| pin < weakest || (pin == Pin::Queued && weakest == Pin::Queued)) {
            pinned = Some((pin, step));
        }
    }
    match pinned {
        Some((pin, step)) => (pin < Pin::Sending || is_new_step_needed).then_some(step),
        None => steps.range(..keep.kept_from.unwrap_or(u64::MAX)).next().map(|(step, _)| step),
    }
}
