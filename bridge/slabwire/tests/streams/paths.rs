//! Array bytes take the way that suits their path, and arrive unchanged on each.

use std::time::{Duration, Instant};

use slabwire::{Block, Policy, Selection};

use crate::site::*;

/// The values in a step. They take 5.6 MB, which is no whole number of chunks.
const LEN: usize = 700_001;

fn values_of(step: u64) -> Vec<u64> {
    Vec::from_iter((0..LEN as u64).map(|place| place * 31 + step))
}

/// Streams until `status` names this way for array bytes, and then some steps more. Returns the reason that it gives.
fn stream_by(site: &Site, bulk: &str) -> String {
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::All, 0, 1);
    let mut pass = |step| {
        writer.begin_step(None).unwrap();
        writer.put("u", Block::new(&values_of(step), &[LEN]), &[LEN], &[0]).unwrap();
        writer.put("small", Block::new(&[step], &[1]), &[1], &[0]).unwrap();
        writer.end_step().unwrap();
        let arrived = next(&mut reader);
        assert!(values::<u64>(&arrived, "u") == values_of(step), "step {step} differs");
        assert_eq!(
            arrived.get("small", &Selection::all(), PATIENCE).unwrap().values::<u64>().unwrap(),
            [step]
        );
    };
    let start = Instant::now();
    let route = loop {
        pass(0);
        let route = slabwire_tools::status(&site.file).unwrap().remove(1).route.unwrap();
        if route.bulk == bulk {
            break route;
        }
        assert!(start.elapsed() < PATIENCE, "{route:?}");
    };
    (1..5).for_each(pass);
    route.why
}

#[test]
fn jobs_on_one_node_share_memory_with_any_size_of_chunk_and_number_of_workers() {
    for settings in
        ["", "chunk_size = 300001\nworkers = 0", "chunk_size = 17000\nworkers = 3", "encrypt = false"]
    {
        let site = Site::new(&format!("keep_for = \"view\"\n{settings}"));
        assert_eq!(stream_by(&site, "shared memory"), "both ends are on one node");
    }
}

#[test]
fn a_hub_passes_on_what_comes_by_each_kind_of_lane() {
    let site = |settings| Site::new(&format!("keep_for = \"view\"\nroute = \"hub\"\n{settings}"));
    stream_by(&site("").with_hub(), "shared memory");
    stream_by(&site("transport = \"tcp\"").with_hub(), "tcp lanes");
    stream_by(&site("transport = \"tcp\"\nencrypt = false").with_hub(), "tcp lanes in the clear");
}

#[test]
fn a_process_with_no_memory_for_a_ring_takes_tcp() {
    let site = Site::new("keep_for = \"view\"\nmemory = \"24 MiB\"");
    assert!(stream_by(&site, "tcp lanes").contains("shows one machine room"));
}

#[test]
fn long_messages_cross_in_both_directions_at_once() {
    Site::new("").groups(&[1, 1], |group| {
        let other = 1 - group.rank();
        for turn in 0..12 {
            let mut sending = group.isend(&values_of(turn + group.rank() as u64), other, 0).unwrap();
            assert!(
                group.recv::<u64>(Some(other), None, PATIENCE).unwrap().0 == values_of(turn + other as u64)
            );
            sending.wait(PATIENCE).unwrap();
        }
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn small_messages_reach_threads_that_wait_together_and_one_that_only_tests() {
    Site::new("").groups(&[1, 1], |group| {
        let other = 1 - group.rank();
        let converse = |tag: u64| {
            for turn in 0..300u64 {
                group.send(&[turn, tag], other, tag, PATIENCE).unwrap();
                let start = Instant::now();
                let patience = if tag == 0 { Duration::ZERO } else { PATIENCE };
                while group.probe(Some(other), Some(tag), patience).is_err() {
                    assert!(start.elapsed() < PATIENCE);
                    std::thread::yield_now();
                }
                assert_eq!(group.recv::<u64>(Some(other), Some(tag), PATIENCE).unwrap().0, [turn, tag]);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|tag| drop(scope.spawn(move || converse(tag)))));
        group.close(PATIENCE).unwrap();
    });
}
