//! Messages and collectives. `deploy/tests` compares the collectives with MPI's.

use std::sync::Barrier;
use std::time::Duration;

use slabwire::{Error, Group, Operation, Options, Request};

use crate::site::*;

const MOMENT: Duration = Duration::from_millis(50);

#[test]
fn messages_of_all_sizes_keep_their_order_while_both_sides_send_at_once() {
    Site::new("packet_size = \"100 kB\"").groups(&[1, 2], |group| {
        let message = |from: usize, number: usize| {
            vec![(100 * from + number) as u32; [0, 3, 700_000, 9000][number % 4]]
        };
        let mut sends = Vec::new();
        for (number, to) in (0..20).flat_map(|number| (0..3).map(move |to| (number, to))) {
            sends.push(group.isend(&message(group.rank(), number), to, 5).unwrap());
        }
        let mut counts = [0; 3];
        for _ in 0..60 {
            let (values, status) = group.recv::<u32>(None, None, PATIENCE).unwrap();
            assert!(
                values == message(status.rank, counts[status.rank])
                    && (status.tag, status.count) == (5, values.len())
            );
            counts[status.rank] += 1;
        }
        Request::wait_all(&mut sends, PATIENCE).unwrap();
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn tags_and_probes_pick_messages_and_a_timeout_consumes_nothing() {
    Site::new("").groups(&[1, 1], |group| {
        if group.rank() == 0 {
            assert_says(group.recv::<u8>(Some(1), Some(7), MOMENT), &["a message from rank 1 with tag 7"]);
            let mut early = group.irecv::<u8>(4, Some(1), Some(8)).unwrap();
            assert_eq!(early.test(), Ok(None));
            group.barrier(PATIENCE).unwrap();
            assert_eq!(group.probe(None, Some(9), PATIENCE).unwrap().count, 3);
            assert_eq!(group.recv::<u8>(None, Some(9), PATIENCE).unwrap().0, [9; 3]);
            assert_eq!(group.recv::<u8>(None, None, PATIENCE).unwrap().0, [7]);
            assert_eq!(early.test().unwrap().unwrap().tag, 8);
            assert_eq!(early.into_values().unwrap(), [8; 2]);
        } else {
            group.barrier(PATIENCE).unwrap();
            (7..10u8)
                .for_each(|tag| group.send(&vec![tag; tag as usize - 6], 0, tag.into(), PATIENCE).unwrap());
        }
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn what_is_over_the_receiver_s_room_waits_and_then_moves_in_the_background() {
    let turn = Barrier::new(2);
    Site::new("memory = \"1 MiB\"").groups(&[1, 1], |group| {
        if group.rank() == 0 {
            let sent = (0..100).take_while(|_| group.send(&[1u8; 20_000], 1, 0, MOMENT).is_ok()).count();
            assert!((5..26).contains(&sent), "{sent}");
            let mut large = group.isend(&[2u8; 3_000_000], 1, 1).unwrap();
            assert_says(large.wait(MOMENT), &["rank 1 to receive the message with tag 1"]);
            turn.wait();
            large.wait(PATIENCE).unwrap();
            turn.wait();
        } else {
            turn.wait();
            let mut large = group.irecv::<u8>(3_000_000, Some(0), Some(1)).unwrap();
            turn.wait();
            assert_eq!(large.wait(PATIENCE).unwrap().count, 3_000_000);
            // The one that timed out is among them.
            assert!(std::iter::from_fn(|| group.recv::<u8>(Some(0), None, PATIENCE).ok()).count() > 5);
        }
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn a_receive_that_does_not_fit_and_a_rank_out_of_range_are_errors() {
    Site::new("").groups(&[1, 1], |group| {
        assert_says(group.isend(&[1u8], 2, 0), &["no rank 2 in a group of 2"]);
        assert_says(group.subgroup(1, &[0, 0]), &["rank 0 twice"]);
        for len in [3, 900_000] {
            if group.rank() == 0 {
                (0..2).for_each(|_| group.send(&vec![1f64; len], 1, 4, PATIENCE).unwrap());
            } else {
                let mut short = group.irecv::<f64>(2, None, None).unwrap();
                assert_says(short.wait(PATIENCE), &[&format!("{len} elements"), "room for 2", "tag 4"]);
                assert_says(
                    group.recv::<i64>(None, None, PATIENCE),
                    &["float64 was sent, but int64 is wanted"],
                );
            }
        }
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn whoever_needs_a_dead_rank_is_told_and_the_others_go_on() {
    Site::new("").groups(&[2, 3], |group| {
        group.barrier(PATIENCE).unwrap();
        if group.rank() == 3 {
            return (0..4).for_each(|_| drop(group.recv::<u8>(None, None, PATIENCE).unwrap()));
        }
        group.send(&[0u8], 3, 0, PATIENCE).unwrap();
        let is_lost = |error| {
            assert!(matches!(&error, Error::RankLost { job, rank: 1, .. } if job == "job1"), "{error}")
        };
        is_lost(group.recv::<u8>(Some(3), None, PATIENCE).unwrap_err());
        is_lost(group.probe(None, None, PATIENCE).unwrap_err());
        is_lost(group.send(&[0u8], 3, 0, PATIENCE).unwrap_err());
        is_lost(group.allreduce(&[1], Operation::Sum, PATIENCE).unwrap_err());
        let rest = group.subgroup(1, &[4, 2, 1, 0]).unwrap().unwrap();
        assert_eq!(rest.allgather(&[group.rank() as u8], PATIENCE).unwrap().concat(), [4, 2, 1, 0]);
        assert_eq!(rest.ranks_of("job0").unwrap(), [2, 3]);
        // Whether rank 3 had confirmed its message is a matter of timing.
        group.close(PATIENCE).err().into_iter().for_each(is_lost);
    });
}

#[test]
fn messages_outlive_their_sender_and_wait_for_their_group() {
    let closed = Barrier::new(2);
    Site::new("").groups(&[1, 1], |group| {
        if group.rank() == 0 {
            (0..2).for_each(|id| {
                group.subgroup(id, &[1, 0]).unwrap().unwrap().send(&[id], 0, 0, PATIENCE).unwrap()
            });
            group.close(PATIENCE).unwrap();
            closed.wait();
        } else {
            closed.wait();
            for id in [1, 0] {
                assert_eq!(
                    group
                        .subgroup(id, &[1, 0])
                        .unwrap()
                        .unwrap()
                        .recv::<u64>(None, None, PATIENCE)
                        .unwrap()
                        .0,
                    [id]
                );
            }
            assert_says(group.recv::<u64>(None, None, PATIENCE), &["rank 0 of job \"job0\"", "has closed"]);
            group.close(PATIENCE).unwrap();
        }
    });
}

#[test]
fn a_collective_that_one_rank_gets_wrong_fails_on_all() {
    Site::new("").groups(&[2, 3], |group| {
        let fresh = |id| group.subgroup(id, &[0, 1, 2, 3, 4]).unwrap().unwrap();
        let is_odd = group.rank() == 4;
        assert_says(
            fresh(0).allreduce(&vec![1; 2 + usize::from(is_odd)], Operation::Sum, PATIENCE),
            &["rank 4 has 3 elements"],
        );
        assert_says(
            fresh(1).allreduce(&[1], if is_odd { Operation::Max } else { Operation::Sum }, PATIENCE),
            &["rank 4 is not"],
        );
        let outcome =
            if is_odd { fresh(2).broadcast(&[1], 9, PATIENCE).map(drop) } else { fresh(2).barrier(PATIENCE) };
        assert_says(outcome, &["no rank 9"]);
        assert_says(fresh(2).barrier(PATIENCE), &["no rank 9", "new subgroup"]);
        assert_eq!(fresh(3).allreduce(&[1], Operation::Sum, PATIENCE).unwrap(), [5]);
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn reductions_give_the_same_bits_on_every_rank_for_every_root() {
    Site::new("").groups(&[3, 1, 5], |group| {
        let mut rng = fastrand::Rng::with_seed(group.rank() as u64);
        let values = Vec::from_iter((0..200).map(|_| rng.f64() * 10f64.powi(rng.i32(-8..8))));
        let total = group.allreduce(&values, Operation::Sum, PATIENCE).unwrap();
        for root in 0..group.size() {
            assert_eq!(group.broadcast(&total, root, PATIENCE).unwrap(), total);
            let again = group.reduce(&values, Operation::Sum, root, PATIENCE).unwrap();
            assert_eq!(again, if root == group.rank() { &total[..] } else { &[] });
        }
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn an_alltoall_too_large_for_one_head_goes_from_rank_to_rank() {
    Site::new("").groups(&[2, 1], |group| {
        let parts = |value: &dyn Fn(usize) -> usize| {
            [0, 1, 2].map(|rank| vec![value(rank) as u64; 1_500_000]).concat()
        };
        assert!(
            group.alltoall(&parts(&|to| 10 * group.rank() + to), PATIENCE).unwrap()
                == parts(&|from| 10 * from + group.rank())
        );
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn opening_says_whom_it_waits_for_and_refuses_lists_that_differ() {
    let site = Site::new("");
    let open = |job, jobs: &[&str], timeout| Group::open(&site.file, jobs, Options::new(job), timeout);
    assert_says(open("a", &["a", "b"], 20 * MOMENT), &["the jobs [\"b\"]"]);
    assert_says(open("c", &["a", "b"], MOMENT), &["add it to the list"]);
    std::thread::scope(|scope| {
        scope.spawn(|| open("a", &["a", "b"], PATIENCE).unwrap().close(PATIENCE).unwrap());
        assert_says(open("b", &["a", "b", "c"], PATIENCE), &["give all the same list"]);
        open("b", &["a", "b"], PATIENCE).unwrap().close(PATIENCE).unwrap();
    });
}

#[test]
fn rank_0_stays_while_a_rank_that_has_said_goodbye_to_it_still_delivers() {
    Site::new("").groups(&[2, 1], |group| {
        group.barrier(PATIENCE).unwrap();
        match group.rank() {
            1 => assert_says(group.send(&vec![7u8; 3_000_000], 2, 0, Duration::ZERO), &["to receive"]),
            2 => {
                assert_says(group.recv::<u8>(Some(0), None, PATIENCE), &["has closed"]);
                assert_says(group.recv::<u8>(Some(1), Some(1), 4 * MOMENT), &["waited"]);
                assert_eq!(group.recv::<u8>(Some(1), None, PATIENCE).unwrap().1.count, 3_000_000);
            }
            _ => {}
        }
        group.close(PATIENCE).unwrap();
    });
}

/// Checks the job and the rank that an error names, and returns its cause.
#[track_caller]
fn cause_of_loss<T: std::fmt::Debug>(outcome: slabwire::Result<T>, named: (&str, usize)) -> String {
    match outcome {
        Err(Error::RankLost { job, rank, cause }) if (&*job, rank) == named => cause,
        other => panic!("{other:?} does not name {named:?}"),
    }
}

/// The last rank, which is rank 1 of "job2", dies. `follower` ends because of that, and `waiter` needs `follower` alone.
fn follow_a_death(
    follower: usize,
    waiter: usize,
    closes: bool,
    is_linked: bool,
    call: fn(&Group) -> slabwire::Result<()>,
) {
    let ready = Barrier::new(6);
    let done = Barrier::new(5);
    Site::new("").groups(&[2, 2, 2], |group| {
        let pair = group.subgroup(1, &[follower, waiter]).unwrap();
        if let Some(pair) = pair.as_ref().filter(|_| is_linked) {
            // Both send at once, so that there may be a link from each.
            pair.send(&[0u8], 1 - pair.rank(), 0, PATIENCE).unwrap();
            pair.recv::<u8>(None, None, PATIENCE).unwrap();
        }
        ready.wait();
        if group.rank() == 5 {
            return;
        }
        if group.rank() == follower {
            let outcome = group.recv::<u8>(Some(5), None, PATIENCE);
            // The job's other rank stays to the end, so a rank 0 cannot wait for it.
            if closes {
                drop(group.close(if follower == 0 { 4 * MOMENT } else { PATIENCE }));
            } else {
                drop(group);
            }
            done.wait();
            cause_of_loss(outcome, ("job2", 1));
            return;
        }
        let outcome = pair.map(|pair| call(&pair));
        done.wait();
        if let Some(outcome) = outcome {
            let cause = cause_of_loss(outcome, ("job2", 1));
            assert!(cause.contains(&format!("rank {follower} of job \"job0\" has ended")), "{cause}");
        }
    });
}

#[test]
fn a_rank_that_ends_because_of_a_death_is_not_named_in_its_place() {
    let calls: [fn(&Group) -> slabwire::Result<()>; 4] = [
        |pair| pair.recv::<u8>(Some(0), None, PATIENCE).map(drop),
        |pair| pair.probe(None, None, PATIENCE).map(drop),
        |pair| pair.send(&vec![0u8; 2 << 20], 0, 0, PATIENCE),
        |pair| pair.barrier(PATIENCE),
    ];
    // Most of a case's time goes in waiting for links to end, so they run side by side.
    std::thread::scope(|scope| {
        for (follower, waiter) in [(1, 3), (0, 3), (0, 1), (1, 0)] {
            for closes in [true, false] {
                scope.spawn(move || {
                    calls.into_iter().for_each(|call| follow_a_death(follower, waiter, closes, true, call));
                    calls[..2].iter().for_each(|&call| follow_a_death(follower, waiter, closes, false, call));
                });
            }
        }
    });
}

#[test]
fn the_first_death_is_named_along_a_chain_of_ranks() {
    let opened = Barrier::new(6);
    Site::new("").groups(&[1, 2, 2, 1], |group| {
        opened.wait();
        // Rank 2 ends because its job has lost its rank 0, and rank 4 likewise, though neither waits for that one.
        let (awaited, mentioned) = match group.rank() {
            0 => return,
            1 => (0, "without closing"),
            2 => (5, "rank 0 of job \"job1\" has ended"),
            3 => (2, "rank 1 of job \"job1\" has ended"),
            4 => (5, "rank 0 of job \"job2\" has ended"),
            _ => (4, "rank 1 of job \"job2\" has ended"),
        };
        let cause = cause_of_loss(group.recv::<u8>(Some(awaited), None, PATIENCE), ("job0", 0));
        assert!(cause.contains(mentioned) && cause.matches("has ended").count() <= 1, "{cause}");
    });
}

#[test]
fn a_rank_that_ends_for_its_own_reasons_after_a_death_is_named_itself() {
    for (is_told, closes) in [(true, true), (true, false), (false, true), (false, false)] {
        let opened = Barrier::new(3);
        let known = Barrier::new(2);
        Site::new("").groups(&[1, 1, 1], |group| {
            opened.wait();
            if group.rank() == 1 {
                if is_told {
                    cause_of_loss(group.recv::<u8>(Some(0), None, PATIENCE), ("job0", 0));
                    group.send(&[0u8], 2, 0, PATIENCE).unwrap();
                }
                known.wait();
                if closes {
                    group.close(PATIENCE).unwrap();
                }
            } else if group.rank() == 2 {
                cause_of_loss(group.recv::<u8>(Some(0), None, PATIENCE), ("job0", 0));
                known.wait();
                cause_of_loss(group.recv::<u8>(Some(1), Some(1), PATIENCE), ("job1", 0));
                group.close(PATIENCE).unwrap();
            }
        });
    }
}
