//! Drives whole couplings through seeded random schedules on virtual time, and checks the promises that the
//! manual makes. `SCHEDULE=n` runs one seed alone; `SCHEDULES=n` runs that many.

mod script;
mod users;
mod world;

use std::time::Duration;

use fastrand::Rng;

use script::{Fate, Script};
use slabwire_data::{Error, Policy};
use users::{Read, Written};
use world::World;

/// What a set of schedules exercised, so that a test cannot pass by doing nothing.
#[derive(Debug, Default)]
struct Tally {
    delivered: usize,
    skipped: u64,
    overrun: usize,
    lost: usize,
    waits: u64,
    gets: u64,
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    number("SCHEDULE").map_or(0..number("SCHEDULES").unwrap_or(usual), |seed| seed..seed + 1)
}

fn run(script: Script, tally: &mut Tally) -> Vec<Vec<Read>> {
    let (written, read) = World::new(script.clone()).run();
    check_writer(&script, &written, tally);
    for (job, ranks) in read.iter().enumerate() {
        check_reader(&script, job, &written, ranks, tally);
    }
    read
}

fn check_writer(script: &Script, ranks: &[Written], tally: &mut Tally) {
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

fn check_reader(script: &Script, job: usize, written: &[Written], ranks: &[Read], tally: &mut Tally) {
    let reader = &script.readers[job];
    let longest = &ranks.iter().max_by_key(|read| read.steps.len()).unwrap().steps;
    let whole = written.iter().map(|rank| rank.ended).min().unwrap();
    // One that comes after the run has ended goes on waiting for the next.
    let came_too_late = !ranks[0].has_attached;
    let is_calm = script.fate == Fate::Lives && reader.fate == Fate::Lives && !script.keeps_in_vain();
    if is_calm && reader.starts_at + script.latency * 100 < script.starts_at {
        assert!(!came_too_late, "job {job} was waiting, but never attached: {script:?}");
        let first = (0..script.steps).find(|&step| !script.is_aborted(step));
        if reader.policy == Policy::All && !script.is_tight {
            assert_eq!(longest.first().map(|step| step.0), first, "job {job}: {script:?}");
        }
    }
    for read in ranks {
        assert_eq!(read.steps, longest[..read.steps.len()], "job {job}'s ranks differ: {script:?}");
        if reader.fate == Fate::Lives {
            assert_eq!(read.steps.len(), longest.len(), "job {job}'s ranks differ: {script:?}");
        }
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
    if reader.is_kept && script.fate == Fate::Lives && !script.keeps_in_vain() {
        let expected = (0..script.steps).filter(|&step| !script.is_aborted(step));
        assert!(longest.iter().map(|step| step.0).eq(expected), "job {job} got {longest:?}: {script:?}");
    }
    tally.delivered += longest.len();
}

#[test]
fn the_promises_hold_on_thousands_of_random_schedules() {
    let (tally, seeds) = (&mut Tally::default(), seeds(3000));
    for seed in seeds.clone() {
        let rng = &mut Rng::with_seed(seed);
        let (writers, readers) = (rng.usize(1..8), rng.usize(1..5));
        run(Script::random(seed, writers, readers, 60), tally);
    }
    // A writer rank aborts, and its peers give their steps up before the reader hears why.
    run(Script::random(8690, 5, 1, 60), tally);
    // A writer rank's `linger` runs out before that of its leader, which heard late of the close.
    run(Script::random(76752, 4, 3, 60), tally);
    if seeds.count() >= 3000 {
        let Tally { delivered, skipped, overrun, lost, waits, gets } = *tally;
        assert!(delivered > 10_000 && skipped > 1000 && gets > 1000, "{tally:?}");
        assert!(overrun > 20 && lost > 200 && waits > 200, "{tally:?}");
    }
}

#[test]
fn the_promises_hold_for_1024_writers_and_64_readers() {
    let tally = &mut Tally::default();
    for seed in seeds(12) {
        run(Script::random(seed, 1024, 64, 8), tally);
    }
    assert!(tally.delivered > 10, "{tally:?}");
}

#[test]
fn with_a_thousand_ranks_on_each_side_only_those_that_overlap_are_linked() {
    let mut script = Script::calm(1, 1000, 1000, 3);
    (script.readers[0].axis, script.readers[0].policy) = (0, Policy::All);
    let read = run(script, &mut Tally::default()).remove(0);
    assert!(read.iter().all(|rank| rank.steps.len() == 3 && (1..=2).contains(&rank.links)));
}

#[test]
fn a_latest_reader_gets_steps_though_ranks_drift_by_more_than_memory_holds() {
    for seed in seeds(100) {
        let mut script = Script::calm(seed, 5, 2, 600);
        script.is_tight = true;
        (script.drift, script.is_steady) = (script.period * 100, seed % 2 == 0);
        let read = run(script, &mut Tally::default());
        let early = read[0][0].steps.iter().filter(|step| step.0 < 450).count();
        assert!(early >= 3, "seed {seed} gave {:?}", read[0][0].steps);
    }
}

#[test]
fn a_slow_reader_sees_fresh_steps_for_ten_thousand_steps() {
    let mut script = Script::calm(1, 3, 2, 10_000);
    script.is_tight = true;
    script.readers[0].period = script.period * 40;
    let read = run(script.clone(), &mut Tally::default());
    assert!(read[0][0].steps.len() > 100);
    // The world checks the memory after every event.
    assert!(read[0][0].oldest < script.readers[0].period * 4, "{:?}", read[0][0].oldest);
}

#[test]
fn a_reader_that_starts_hours_early_gets_the_first_step() {
    for seed in seeds(50) {
        let mut script = Script::calm(seed, 3, 2, 20);
        script.starts_at = Duration::from_secs(5 * 3600);
        script.readers[0].policy = Policy::All;
        assert_eq!(run(script, &mut Tally::default())[0][0].steps.len(), 20, "seed {seed}");
    }
}

/// A benchmark, which `bridge/bench/run scaling` runs. Sixteen writers feed each reader.
#[test]
#[ignore = "it measures time"]
fn the_cost_of_ranks() {
    for ranks in [100, 1000, 10_000] {
        let mut script = Script::calm(1, ranks, ranks.div_ceil(16), 20);
        (script.readers[0].axis, script.readers[0].policy) = (0, Policy::All);
        script.period = Duration::from_millis(500);
        let start = std::time::Instant::now();
        let (written, read) = World::new(script.clone()).run();
        let seconds = start.elapsed().as_secs_f64();
        check_reader(&script, 0, &written, &read[0], &mut Tally::default());
        let [bytes, links] = [|rank: &Written| rank.most_bytes, |rank: &Written| rank.most_links]
            .map(|of| written[1..].iter().map(of).max().unwrap());
        let reader_links = read[0].iter().map(|rank| rank.links).max().unwrap();
        println!(
            "{ranks:6} writers: {seconds:.3} s; each has at most {bytes} bytes of steps and {links} links, and a reader {reader_links} links"
        );
    }
}
