//! Schedules of very many ranks, and what each process has to do in them. A hundred writer ranks feed each reader rank.

use std::time::Duration;

use slabwire_job::simulated_network::Work;
use slabwire_job::{MAX_RANKS, RADIX};

use super::checks::Tally;
use super::scenario_checks;
use super::script::{Fate, Script};
use super::world::{self, Outcome};
use crate::{Error, Policy};

const STEPS: u64 = 6;

/// What a run has cost: all processes together, and the busiest by each measure.
#[derive(Debug, Default)]
struct Cost {
    total: Work,
    most: Work,
}

/// The ranks drift apart by two steps, and the rows that each holds change with every step.
fn script(writers: usize, policy: Policy, fate: Fate) -> Script {
    let mut script = Script::calm(1, writers, writers / 100, STEPS);
    script.readers[0].axis = 0;
    script.readers[0].policy = policy;
    script.period = Duration::from_millis(500);
    script.drift = 2 * script.period;
    script.is_shifting = true;
    script.counts_bytes = true;
    script.fate = fate;
    script
}

fn play(script: &Script) -> Outcome {
    let outcome = world::play(script);
    scenario_checks::check(script, &outcome, &mut Tally::default());
    outcome
}

fn cost_of(writers: usize, radix: usize) -> Cost {
    let Outcome { read, work, .. } = play(&Script { radix, ..script(writers, Policy::All, Fate::Lives) });
    assert!(read[0].iter().all(|rank| rank.steps.len() == STEPS as usize));
    let mut cost = Cost::default();
    let Cost { total, most } = &mut cost;
    for own in &work {
        total.events += own.events;
        total.bytes += own.bytes;
        total.time += own.time;
        most.events = most.events.max(own.events);
        most.bytes = most.bytes.max(own.bytes);
        most.time = most.time.max(own.time);
        most.links = most.links.max(own.links);
    }
    println!("{writers} writer ranks, for each step:");
    for (who, own) in
        [("rank 0", 0), ("rank 64", 64), ("rank 65", 65), ("reader 0", writers), ("reader 1", writers + 1)]
    {
        let Work { events, bytes, time, links } = work[own];
        let time = time / STEPS as u32;
        println!(
            "  {who:8} {:6} events, {:7} bytes, {time:9.1?}; {links:3} links",
            events / STEPS,
            bytes / STEPS
        );
    }
    cost
}

/// Checks what ten times the ranks cost, by the measures that do not depend on the machine.
fn compare(writers: usize, radix: usize) {
    let few = cost_of(writers, radix);
    let many = cost_of(10 * writers, radix);
    let ratios = |few: Work, many: Work| {
        [
            many.events as f64 / few.events as f64,
            many.bytes as f64 / few.bytes as f64,
            many.time.div_duration_f64(few.time),
        ]
    };
    let total = ratios(few.total, many.total);
    let most = ratios(few.most, many.most);
    println!(
        "ten times the ranks, in events, bytes and time: {total:.2?} times in all, {most:.2?} times for the busiest"
    );
    assert!(total[..2].iter().all(|ratio| *ratio <= 12.0), "{few:?} {many:?}");
    assert!(most[..2].iter().all(|ratio| *ratio <= 3.0), "{few:?} {many:?}");
    assert!(many.most.links <= 300, "{many:?}");
}

/// The readers of a run that loses a rank in its fourth step get the steps before, and learn which rank it was.
fn lose(writers: usize, policy: Policy, fate: Fate) {
    for rank in &play(&script(writers, policy, fate)).read[0] {
        assert!(
            matches!(rank.end, Some(Err(Error::PeerLost { rank, .. })) if Some(rank) == fate.rank()),
            "{rank:?}"
        );
        assert!(!rank.steps.is_empty(), "{rank:?}");
    }
}

#[test]
fn ten_times_the_ranks_cost_ten_times_the_work_and_leave_no_process_much_busier() {
    // With this base, the trees have as many levels as the real ones have at 10,000 and 100,000 ranks, and are as full.
    compare(400, 16);
}

#[test]
fn the_rank_that_is_lost_is_named_at_any_level_of_the_tree() {
    for rank in [0, 1, 64, 4096, 4160, 4161] {
        lose(4200, Policy::All, if rank % 3 == 1 { Fate::Killed(rank, 3) } else { Fate::Aborts(rank, 3) });
    }
}

/// `bridge/bench/run ranks` runs this.
#[test]
#[ignore = "it takes minutes and several GiB"]
fn a_hundred_thousand_writer_ranks_feed_a_thousand_reader_ranks() {
    compare(10_000, RADIX);
    lose(100_000, Policy::All, Fate::Killed(77_777, 3));
    lose(100_000, Policy::Latest, Fate::Killed(8192, 3));
}

#[test]
#[ignore = "it takes many minutes and about 20 GiB"]
fn the_largest_job_delivers_its_steps() {
    let mut script =
        Script { steps: 1, columns: 2, counts_bytes: false, ..script(MAX_RANKS, Policy::All, Fate::Lives) };
    script.readers[0].ranks = 8192;
    assert!(play(&script).read[0].iter().all(|rank| rank.steps.len() == 1));
}
