//! Drives groups through seeded random schedules on virtual time: nobody hangs, messages arrive whole and in order, and
//! none is lost in silence. `SCHEDULE=n` runs one seed alone; `SCHEDULES=n` runs that many.

mod member;
mod script;

use std::rc::Rc;
use std::time::Duration;

use member::{Member, Record};
use script::{Fate, Script};
use slabwire_data::Error;
use slabwire_job::simulated_network::{Conditions, Launch, Network, NetworkFaults, seeds};

/// What a set of schedules exercised, so that a test cannot pass by doing nothing.
#[derive(Debug, Default)]
struct Tally {
    short: usize,
    long: usize,
    wildcards: usize,
    good_closes: usize,
    deaths_named: usize,
    /// The deaths that were heard of through a rank that ended because of them.
    deaths_passed_on: usize,
    closes_named: usize,
    /// The schedules in which an early close and a receive waited for each other, until the close timed out.
    standoffs: usize,
    faults: NetworkFaults,
}

fn run(script: Script, tally: &mut Tally) {
    let conditions = Conditions {
        seed: script.seed,
        latency: script.latency,
        repeats_chunks: script.repeats_chunks,
        keeps_notes: true,
        counts_bytes: false,
    };
    let mut network = Network::new(conditions, format!("{script:?}"));
    let script = Rc::new(script);
    for (rank, own) in script.ranks.iter().enumerate() {
        network.add(Member::new(&script, rank), Launch::At(own.starts_at, Duration::ZERO));
    }
    let (members, faults, _) = network.run();
    tally.faults.add(faults);
    let records = Vec::from_iter(members.into_iter().map(|member| member.record));
    let is_standoff = records.iter().any(|record| record.has_close_timed_out);
    tally.standoffs += usize::from(is_standoff);
    assert!(
        !is_standoff || is_waiting_for_receive(&script, &records),
        "a close hangs: {records:?}: {script:?}"
    );
    // A rank whose `open` or `close` times out is lost in its own right.
    let has_one_cause = !is_standoff && records.iter().all(|record| record.has_opened);
    for (rank, record) in records.iter().enumerate() {
        tally.short += record.received.len() - record.long;
        tally.long += record.long;
        tally.wildcards += record.wildcards;
        tally.good_closes += usize::from(record.closed == Some(Ok(())));
        if !matches!(script.fate, Fate::Killed(victim, _) if victim == rank) {
            assert!(record.has_ended, "rank {rank} hangs: {record:?}: {script:?}");
        }
        check_errors(&script, rank, record, has_one_cause, tally);
        check_delivery(&script, rank, &records);
    }
}

/// Whether a rank whose close timed out has sent a message that no receive took.
fn is_waiting_for_receive(script: &Script, records: &[Record]) -> bool {
    let closers = records.iter().filter(|record| record.has_close_timed_out);
    let mut sent = closers.flat_map(|record| record.sent.iter().chain(&record.dropped));
    sent.any(|number| !records[script.messages[*number].to].received.contains(number))
}

fn check_errors(script: &Script, rank: usize, record: &Record, has_one_cause: bool, tally: &mut Tally) {
    if script.fate == Fate::AllLive {
        let expected = script.messages.iter().filter(|message| message.to == rank).count();
        assert!(
            record.error.is_none() && record.closed == Some(Ok(())),
            "rank {rank}: {record:?}: {script:?}"
        );
        assert_eq!(record.received.len(), expected, "rank {rank}: {script:?}");
    }
    for error in record.error.iter().chain(record.closed.iter().filter_map(|closed| closed.as_ref().err())) {
        // A rank whose admission was lost in the silence asks again, and is taken for a rank of a second launch.
        if script.fate == Fate::Silence && !record.has_opened && matches!(error, Error::Duplicate(_)) {
            continue;
        }
        let Error::RankLost { job, rank: named, cause } = error else {
            panic!("rank {rank}: {error}: {script:?}")
        };
        match script.fate {
            // It has closed without receiving what it had sent to itself.
            _ if script.is_named(rank, job, *named) && record.error.as_ref() != Some(error) => {}
            _ if !has_one_cause => {}
            Fate::Killed(victim, _) | Fate::Aborts(victim, _) => {
                let is_named = script.is_named(victim, job, *named);
                assert!(is_named, "rank {rank} blames the wrong rank: {error}: {script:?}");
                tally.deaths_named += 1;
                tally.deaths_passed_on += usize::from(cause.contains("because of that"));
            }
            Fate::Closes(..) => {
                assert!(
                    cause.contains("closed its group"),
                    "nobody died, but rank {rank} has {error}: {script:?}"
                );
                tally.closes_named += 1;
            }
            _ => {}
        }
    }
}

/// If a sender has seen no error, then its message was there for a receiver that was still in the group.
fn check_delivery(script: &Script, rank: usize, records: &[Record]) {
    let Some(missed) = records[rank].missed else { return };
    let sender = &records[script.messages[missed].from];
    assert!(
        !(sender.sent.contains(&missed) && sender.closed == Some(Ok(()))),
        "message {missed} was lost in silence: {:?}: {script:?}",
        records[rank]
    );
}

#[test]
fn the_promises_of_groups_hold_on_random_schedules() {
    let tally = &mut Tally::default();
    let seeds = seeds(600);
    for seed in seeds.clone() {
        run(Script::random(seed), tally);
    }
    println!("{tally:?}");
    let count = seeds.count();
    if count >= 600 {
        assert!(tally.standoffs <= count / 200, "{tally:?}");
        let NetworkFaults { stalled_inputs, repeated_chunks, timed_out_links, .. } = tally.faults;
        assert!(tally.short > 3000 && tally.long > 1000 && tally.wildcards > 1000, "{tally:?}");
        assert!(tally.good_closes > 1000 && tally.closes_named > 50, "{tally:?}");
        assert!(tally.deaths_named > 200 && tally.deaths_passed_on > 30, "{tally:?}");
        assert!(stalled_inputs > 500 && repeated_chunks > 500 && timed_out_links > 50, "{tally:?}");
    }
}

#[test]
fn a_receive_from_any_rank_gets_a_message_to_itself_when_all_others_have_closed() {
    run(Script::random(60), &mut Tally::default());
}

#[test]
fn the_rank_that_died_is_named_however_the_others_links_end() {
    // A link ends before the rank at its other end has heard who dialled.
    run(Script::random(113), &mut Tally::default());
    run(Script::random(107), &mut Tally::default());
    // A rank aborts, or closes, when its peer has said goodbye or counts as lost.
    run(Script::random(5655), &mut Tally::default());
    run(Script::random(7991), &mut Tally::default());
    run(Script::random(17036), &mut Tally::default());
    // A rank loses its rank 0 while it closes, or before it receives what it already holds.
    run(Script::random(1394), &mut Tally::default());
    run(Script::random(18937), &mut Tally::default());
}
