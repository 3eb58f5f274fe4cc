//! The promises that only a script with a scenario puts to the test.

use std::time::Duration;

use slabwire_wire::message::ALL_WINDOW;

use super::checks::{Tally, check_reader, check_steps, check_writer};
use super::disk::Disk;
use super::scenarios::{Failure, Scenario};
use super::script::{APPENDED_COLUMNS, Fate, Script, values};
use super::steering::{FIRST_VALUE, SECOND_VALUE};
use super::viewer::Read;
use super::world::Outcome;
use crate::{Error, Policy};

pub fn check(script: &Script, outcome: &Outcome, tally: &mut Tally) {
    tally.faults.add(outcome.faults);
    for written in &outcome.written {
        tally.audits += written.audits;
        tally.loans += written.loans;
    }
    tally.lookups += outcome.read.iter().flatten().map(|read| read.lookups).sum::<usize>();
    tally.appended_rows += outcome.read.iter().flatten().map(|read| read.appended_rows).sum::<usize>();
    check_namesake(script, outcome, tally);
    match script.scenario {
        Scenario::Plain => check_all_jobs(script, outcome, tally),
        Scenario::Silence => check_silence(script, outcome, tally),
        Scenario::Spool { .. } => check_spool(script, outcome, tally),
        Scenario::Retain { excess_after } => check_retain(script, excess_after.is_some(), outcome, tally),
        Scenario::Steering { .. } => check_steering(script, outcome, tally),
        Scenario::Restart { failure, .. } => check_restart(script, failure, outcome, tally),
        Scenario::EarlyAbort => check_early_abort(script, outcome, tally),
    }
}

fn check_all_jobs(script: &Script, outcome: &Outcome, tally: &mut Tally) {
    check_writer(script, &outcome.written, tally);
    for (job, ranks) in outcome.read.iter().enumerate() {
        check_reader(script, job, &outcome.written, ranks, tally);
    }
}

fn check_namesake(script: &Script, outcome: &Outcome, tally: &mut Tally) {
    let Some(leader) = outcome.namesake.first() else { return };
    assert!(matches!(leader.outcome, Some(Err(Error::Duplicate(_)))), "{leader:?}: {script:?}");
    assert!(outcome.namesake.iter().all(|rank| !rank.was_admitted), "two launches have mixed: {script:?}");
    tally.namesakes += 1;
}

/// The writer closes cleanly, so no reader may be told that it has died.
fn check_silence(script: &Script, outcome: &Outcome, tally: &mut Tally) {
    let ranks = &outcome.read[0];
    let is_all = script.readers[0].policy == Policy::All;
    check_writer(script, &outcome.written, tally);
    check_steps(script, 0, &outcome.written, ranks, tally);
    let was_dropped = outcome.faults.stalled_inputs + outcome.faults.timed_out_links > 0;
    for read in ranks {
        let last = read.steps.last().map(|step| step.0);
        match &read.end {
            None => assert!(!ranks[0].has_attached, "it hangs after {last:?}: {script:?}"),
            Some(Ok(())) if is_all && last.is_some() => {
                assert_eq!(last, script.whole_steps().last(), "{script:?}")
            }
            Some(Ok(())) => {}
            Some(Err(Error::Overrun { step, .. })) if is_all && (was_dropped || script.is_tight) => {
                assert!(last < Some(*step), "it got step {last:?}, but is overrun at {step}: {script:?}");
                tally.overrun_in_silence += usize::from(was_dropped);
            }
            Some(Err(Error::Undelivered { .. })) if !is_all && was_dropped => {}
            Some(Err(Error::PeerLost { cause, .. }))
                if !is_all && cause.contains("went on without this reader") => {}
            Some(Err(error)) => panic!("{error}: {script:?}"),
        }
    }
}

fn check_spool(script: &Script, outcome: &Outcome, tally: &mut Tally) {
    let Scenario::Spool { limit, is_reader_absent, .. } = script.scenario else { return };
    let ranks = &outcome.read[0];
    let is_patient = script.linger > Duration::from_secs(60);
    if is_patient && !is_reader_absent && script.fate == Fate::Lives {
        check_all_jobs(script, outcome, tally);
    } else if !is_reader_absent {
        check_steps(script, 0, &outcome.written, ranks, tally);
    }
    let whole = outcome.written.iter().map(|rank| rank.ended).min().unwrap();
    let first_kept = ranks.iter().map(first_unreleased).min().unwrap_or(0);
    for (rank, written) in outcome.written.iter().enumerate() {
        let disk = written.disk.as_ref().unwrap();
        tally.spool_loads += disk.loads;
        tally.spool_refusals += disk.refusals;
        check_spooled_bytes(script, rank, disk);
        if matches!(script.fate, Fate::Killed(..)) {
            continue;
        }
        if !disk.has_stopped {
            // It is right to wait for a reader that may yet come.
            assert!(written.is_waiting && disk.refusals > 0, "rank {rank} hangs: {written:?}: {script:?}");
            continue;
        }
        let is_reported = match &written.outcome {
            Some(Err(Error::Spool(_))) => true,
            Some(Ok(_) | Err(Error::PeerLost { .. })) | None => false,
            Some(Err(error)) => panic!("rank {rank}: {error}: {script:?}"),
        };
        assert!(!is_reported || disk.refusals > 0, "rank {rank}: {written:?}: {script:?}");
        let kept = Vec::from_iter(script.whole_steps().filter(|step| (first_kept..whole).contains(step)));
        if kept.iter().all(|step| disk.steps.contains_key(step)) {
            let sealed =
                if script.fate == Fate::Lives { &mut tally.sealed } else { &mut tally.sealed_after_abort };
            *sealed += kept.len();
        } else {
            let is_lost = matches!(written.outcome, Some(Err(Error::PeerLost { .. })));
            let has_warned = written.losses.as_ref().is_some_and(|losses| losses.contains("Not all"));
            assert!(
                disk.steps.len() == limit && (is_reported || is_lost || has_warned),
                "rank {rank} has not spooled all of {kept:?}: {written:?}: {script:?}"
            );
        }
        if let Some(Ok(summary)) = &written.outcome
            && !kept.is_empty()
        {
            assert!(summary.spooled >= kept.len() as u64, "rank {rank}: {written:?}: {script:?}");
            assert_eq!(disk.seal, Some(script.steps), "rank {rank}: {script:?}");
        }
    }
}

fn check_spooled_bytes(script: &Script, rank: usize, disk: &Disk) {
    for (&step, blocks) in disk.steps.iter().filter(|(step, _)| !script.is_aborted(**step)) {
        let mut expected = Vec::from_iter(
            script.strips().flat_map(|columns| values(step, script.rows(step, rank), columns)),
        );
        if script.appends {
            expected.extend(values(step, script.appended_rows(step, rank), 0..APPENDED_COLUMNS));
        }
        let expected = expected.into_iter().flat_map(u32::to_ne_bytes);
        assert!(blocks.concat().into_iter().eq(expected), "step {step} is spooled wrongly: {script:?}");
    }
}

fn check_retain(script: &Script, has_excess: bool, outcome: &Outcome, tally: &mut Tally) {
    check_all_jobs(script, outcome, tally);
    tally.retained_changes += outcome.read.iter().flatten().map(|read| read.changes).sum::<usize>();
    if has_excess && script.readers[0].policy == Policy::Latest {
        let last = outcome.read[0][0].steps.last().map(|step| step.0);
        assert_eq!(last, script.whole_steps().last(), "the writer has not recovered: {script:?}");
        let has_skipped =
            outcome.written.iter().any(|rank| matches!(&rank.outcome, Some(Ok(own)) if own.skipped > 0));
        tally.recoveries += usize::from(has_skipped);
    }
}

/// The pauser has checked the pause itself. That the writer closes shows that the pause has ended.
fn check_steering(script: &Script, outcome: &Outcome, tally: &mut Tally) {
    check_all_jobs(script, outcome, tally);
    let paused_at = outcome.read[0][0].paused_at;
    for read in outcome.read.iter().flatten() {
        let is_changed = |step: u64| paused_at.is_some_and(|paused_at| step >= paused_at);
        let expected =
            read.steps.iter().map(|step| if is_changed(step.0) { SECOND_VALUE } else { FIRST_VALUE });
        assert_eq!(read.parameters, Vec::from_iter(expected), "paused at {paused_at:?}: {script:?}");
        tally.steered_steps += read.steps.iter().filter(|step| is_changed(step.0)).count();
    }
    if let (Some(_), Scenario::Steering { single_steps }) = (paused_at, script.scenario) {
        tally.single_steps += single_steps;
        tally.dead_pausers += usize::from(script.readers[0].fate != Fate::Lives);
    }
}

fn check_restart(script: &Script, failure: Failure, outcome: &Outcome, tally: &mut Tally) {
    for written in &outcome.written {
        assert!(
            matches!(&written.outcome, Some(Ok(own)) if own.steps == script.steps),
            "{written:?}: {script:?}"
        );
    }
    let first_run = &outcome.read[0];
    let resumed_at = outcome.reread[0].steps.first().map_or(script.steps, |step| step.0);
    let rest = Vec::from_iter(script.whole_steps().filter(|&step| step >= resumed_at));
    for read in &outcome.reread {
        assert!(read.steps.iter().map(|step| step.0).eq(rest.iter().copied()), "{read:?}: {script:?}");
        assert!(rest.is_empty() || read.end == Some(Ok(())), "{read:?}: {script:?}");
    }
    for read in first_run {
        let finished = read.steps[..read.too_large_after.unwrap_or(read.released)].iter().map(|step| step.0);
        let needed = script.whole_steps().take_while(|&step| step < resumed_at);
        assert!(
            finished.take_while(|&step| step < resumed_at).eq(needed),
            "a step before {resumed_at} is lost: {read:?}: {script:?}"
        );
        // A rank that reads on while another has closed or missed a step gets all of those again.
        let repeats = read.steps.iter().filter(|step| step.0 >= resumed_at).count();
        assert!(
            failure != Failure::Dies || repeats as u64 <= ALL_WINDOW,
            "{repeats} steps repeat: {script:?}"
        );
        tally.repeats += repeats;
        tally.too_large += usize::from(read.too_large_after.is_some());
    }
    tally.restarts += usize::from(!rest.is_empty());
}

fn check_early_abort(script: &Script, outcome: &Outcome, tally: &mut Tally) {
    check_writer(script, &outcome.written, tally);
    for read in outcome.read.iter().flatten() {
        let Some(Err(Error::PeerLost { job, rank, .. })) = &read.end else { panic!("{read:?}: {script:?}") };
        assert_eq!((&**job, Some(*rank)), ("sim", script.fate.rank()), "{script:?}");
        assert!(read.ended_at < script.starts_at + Duration::from_secs(5), "{read:?}: {script:?}");
        tally.early_aborts_heard += 1;
    }
}

/// The step after the last that this rank has finished with.
fn first_unreleased(read: &Read) -> u64 {
    read.steps[..read.released].last().map_or(0, |step| step.0 + 1)
}
