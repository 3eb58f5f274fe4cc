//! Drives whole couplings through seeded random schedules on virtual time, and checks the promises that the
//! manual makes. `SCHEDULE=n` runs one seed alone; `SCHEDULES=n` runs that many.

mod checks;
mod disk;
mod scale;
mod scenario_checks;
mod scenarios;
mod script;
mod simulation;
mod steering;
mod viewer;
mod world;

use std::time::Duration;

use checks::Tally;
use fastrand::Rng;
use script::Script;
use slabwire_job::simulated_network::{NetworkFaults, seeds};
use viewer::Read;

use crate::Policy;

fn run(script: Script, tally: &mut Tally) -> Vec<Vec<Read>> {
    let outcome = world::play(&script);
    scenario_checks::check(&script, &outcome, tally);
    outcome.read
}

#[test]
fn the_promises_hold_on_thousands_of_random_schedules() {
    let tally = &mut Tally::default();
    let seeds = seeds(3000);
    for seed in seeds.clone() {
        let rng = &mut Rng::with_seed(seed);
        let writers = rng.usize(1..8);
        let readers = rng.usize(1..5);
        run(Script::random(seed, writers, readers, 60), tally);
    }
    // A writer rank aborts, and its peers give their steps up before the reader hears why.
    run(Script::random(8690, 5, 1, 60), tally);
    // A writer rank's `linger` runs out before that of its leader, which heard late of the close.
    run(Script::random(76752, 4, 3, 60), tally);
    if seeds.count() >= 3000 {
        let Tally { delivered, skipped, overrun, lost, waits, gets, .. } = *tally;
        assert!(delivered > 10_000 && skipped > 1000 && gets > 1000, "{tally:?}");
        assert!(overrun > 20 && lost > 200 && waits > 200 && tally.lookups > 10_000, "{tally:?}");
    }
}

#[test]
fn the_promises_hold_on_random_schedules_of_each_scenario() {
    let tally = &mut Tally::default();
    let seeds = seeds(1000);
    for seed in seeds.clone() {
        run(Script::with_scenario(seed), tally);
    }
    println!("{tally:?}");
    if seeds.count() >= 1000 {
        let NetworkFaults { stalled_inputs, repeated_chunks, timed_out_links, notes } = tally.faults;
        assert!(stalled_inputs > 1000 && repeated_chunks > 1000, "{tally:?}");
        assert!(timed_out_links > 100 && notes > 30 && tally.overrun_in_silence > 20, "{tally:?}");
        assert!(tally.audits > 10_000 && tally.loans > 20, "{tally:?}");
        assert!(tally.appended_rows > 1000 && tally.namesakes > 30, "{tally:?}");
        assert!(tally.spool_loads > 200 && tally.spool_refusals > 30, "{tally:?}");
        assert!(tally.sealed > 300 && tally.sealed_after_abort > 100, "{tally:?}");
        assert!(tally.retained_changes > 100 && tally.recoveries > 15, "{tally:?}");
        assert!(tally.steered_steps > 300 && tally.single_steps > 50 && tally.dead_pausers > 30, "{tally:?}");
        assert!(tally.restarts > 80 && tally.repeats > 100 && tally.too_large > 15, "{tally:?}");
        assert!(tally.early_aborts_heard > 100, "{tally:?}");
    }
}

#[test]
fn a_reader_that_is_dropped_after_it_has_heard_of_the_end_is_overrun() {
    for seed in [52, 102, 192] {
        run(Script::with_scenario(seed), &mut Tally::default());
    }
}

#[test]
fn a_rank_that_aborts_after_the_run_has_ended_says_that_its_spool_is_full() {
    run(Script::with_scenario(2374), &mut Tally::default());
}

#[test]
fn a_retained_part_that_stays_the_same_moves_with_its_variable() {
    run(Script::with_scenario(3055), &mut Tally::default());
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
    script.readers[0].axis = 0;
    script.readers[0].policy = Policy::All;
    let read = run(script, &mut Tally::default()).remove(0);
    // A reader rank takes from one or two writer ranks, and asks the gatherer of each where they are.
    assert!(read.iter().all(|rank| rank.steps.len() == 3 && (1..=4).contains(&rank.links)));
}

#[test]
fn a_latest_reader_gets_steps_though_ranks_drift_by_more_than_memory_holds() {
    for seed in seeds(100) {
        let mut script = Script::calm(seed, 5, 2, 600);
        script.is_tight = true;
        script.drift = script.period * 100;
        script.is_steady = seed % 2 == 0;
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
    // Each writer rank checks its memory after every event.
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
