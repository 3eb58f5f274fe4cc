//! The promises that hold for any writer and reader.

use slabwire_job::simulated_network::NetworkFaults;

use super::scenarios::Scenario;
use super::script::{Fate, Script};
use super::simulation::Written;
use super::viewer::Read;
use crate::{Error, Policy};

/// What a set of schedules exercised, so that a test cannot pass by doing nothing.
#[derive(Debug, Default)]
pub struct Tally {
    pub delivered: usize,
    pub skipped: u64,
    pub overrun: usize,
    pub lost: usize,
    pub waits: u64,
    pub gets: u64,
    pub lookups: usize,
    pub faults: NetworkFaults,
    pub audits: usize,
    pub loans: usize,
    pub appended_rows: usize,
    pub namesakes: usize,
    pub overrun_in_silence: usize,
    pub spool_loads: usize,
    pub spool_refusals: usize,
    /// The kept steps that were found in a rank's spool after a close, and after an abort.
    pub sealed: usize,
    pub sealed_after_abort: usize,
    pub retained_changes: usize,
    /// The writers that skipped steps for an excess of subscriptions, and then published again.
    pub recoveries: usize,
    pub steered_steps: usize,
    pub single_steps: u64,
    pub dead_pausers: usize,
    pub restarts: usize,
    pub repeats: usize,
    pub too_large: usize,
    pub early_aborts_heard: usize,
}

pub fn check_writer(script: &Script, ranks: &[Written], tally: &mut Tally) {
    let is_kept = script.readers.iter().any(|reader| reader.is_kept);
    // A rank that dies before the job has gathered cannot be told from one that is late.
    let died_unseen = script.fate != Fate::Lives && ranks[1..].iter().any(|rank| !rank.was_admitted);
    for (rank, written) in ranks.iter().enumerate() {
        assert!(is_kept || written.waits == 0, "rank {rank} waited, with no keep_for: {script:?}");
        tally.waits += written.waits;
        match &written.outcome {
            None if written.is_waiting && (script.keeps_in_vain() || died_unseen) => {}
            None => assert_eq!(script.fate.rank(), Some(rank), "never closed: {script:?}"),
            Some(Ok(summary)) => assert_eq!(summary.steps, script.steps, "{script:?}"),
            Some(Err(error @ Error::PeerLost { .. })) => {
                assert!(script.fate.rank().is_some(), "{error}: {script:?}")
            }
            Some(Err(Error::Undelivered { .. })) => {
                assert!(script.fate.rank().is_some() || script.keeps_in_vain(), "{script:?}")
            }
            Some(Err(error)) => panic!("rank {rank}: {error}: {script:?}"),
        }
    }
}

pub fn check_reader(script: &Script, job: usize, written: &[Written], ranks: &[Read], tally: &mut Tally) {
    let reader = &script.readers[job];
    let longest = &ranks.iter().max_by_key(|read| read.steps.len()).unwrap().steps;
    // One that comes after the run has ended goes on waiting for the next.
    let came_too_late = !ranks[0].has_attached;
    let is_calm = script.fate == Fate::Lives && reader.fate == Fate::Lives && !script.keeps_in_vain();
    let has_outage = script.readers.iter().any(|reader| reader.outage.is_some());
    if is_calm && !has_outage && reader.starts_at + script.latency * 100 < script.starts_at {
        assert!(!came_too_late, "job {job} was waiting, but never attached: {script:?}");
        let first = (0..script.steps).find(|&step| !script.is_aborted(step));
        // A writer that retains only what is subscribed has nothing for it in the steps before it has heard of that.
        if reader.policy == Policy::All
            && !script.is_tight
            && !matches!(script.scenario, Scenario::Retain { .. })
        {
            assert_eq!(longest.first().map(|step| step.0), first, "job {job}: {script:?}");
        }
    }
    for read in ranks {
        match &read.end {
            Some(Ok(())) => {
                let last = (0..script.steps).rfind(|&step| !script.is_aborted(step));
                let was_skipped =
                    written.iter().any(|rank| !matches!(&rank.outcome, Some(Ok(s)) if s.skipped == 0));
                if !was_skipped && !script.is_tight {
                    assert_eq!(read.steps.last().map(|step| step.0), last, "job {job}: {script:?}");
                }
            }
            Some(Err(Error::Overrun { .. })) => {
                assert!(reader.policy == Policy::All && !reader.is_kept && script.is_tight, "{script:?}");
                tally.overrun += 1;
            }
            Some(Err(Error::PeerLost { job: name, .. })) => {
                let fate = if name == "sim" { script.fate } else { reader.fate };
                let is_explained = fate.rank().is_some() || script.keeps_in_vain();
                assert!(is_explained, "{:?}: {script:?}", read.end);
                tally.lost += 1;
            }
            Some(Err(error)) => panic!("job {job}: {error}: {script:?}"),
            None => assert!(
                reader.fate.rank().is_some() || script.keeps_in_vain() || came_too_late,
                "job {job} hangs after {:?}: {script:?}",
                read.steps.last()
            ),
        }
        tally.gets += read.gets;
    }
    check_steps(script, job, written, ranks, tally);
    if reader.is_kept && script.fate == Fate::Lives && !script.keeps_in_vain() {
        let expected = (0..script.steps).filter(|&step| !script.is_aborted(step));
        assert!(longest.iter().map(|step| step.0).eq(expected), "job {job} got {longest:?}: {script:?}");
    }
}

/// However a reader ends, its ranks have got the same whole steps, with no silent gap.
pub fn check_steps(script: &Script, job: usize, written: &[Written], ranks: &[Read], tally: &mut Tally) {
    let reader = &script.readers[job];
    let longest = &ranks.iter().max_by_key(|read| read.steps.len()).unwrap().steps;
    let whole = written.iter().map(|rank| rank.ended).min().unwrap();
    for read in ranks {
        assert_eq!(read.steps, longest[..read.steps.len()], "job {job}'s ranks differ: {script:?}");
        if reader.fate == Fate::Lives {
            assert_eq!(read.steps.len(), longest.len(), "job {job}'s ranks differ: {script:?}");
        }
    }
    for &(step, _) in longest {
        assert!(step < whole && !script.is_aborted(step), "step {step} is not whole: {script:?}");
    }
    for pair in longest.windows(2) {
        let ((before, _), (step, skipped)) = (pair[0], pair[1]);
        assert_eq!(before + skipped + 1, step, "job {job} miscounts skipped steps: {script:?}");
        if reader.policy == Policy::All {
            assert!((before + 1..step).all(|step| script.is_aborted(step)), "a silent gap: {script:?}");
        }
        tally.skipped += skipped;
    }
    tally.delivered += longest.len();
}
