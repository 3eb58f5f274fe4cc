//! Jobs that start, wait, fill up and end.

use std::time::Duration;

use slabwire::{Block, Error, Options, Policy, Reader, Selection, Writer};

use crate::site::*;

#[test]
fn a_reader_that_starts_first_says_what_it_waits_for_and_loses_no_step_to_timeouts() {
    let site = Site::new("");
    let mut reader = site.reader(Policy::All, 0, 1);
    let is_looking = |_: &_| {
        reader
            .next(Duration::from_millis(5))
            .unwrap_err()
            .to_string()
            .contains("job \"sim\": it is not listed")
    };
    assert!((0..10_000).find(is_looking).is_some());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = site.writer(0, 1);
            (0..300).for_each(|index| write_step(&mut writer, index, 1000, (0, 1)).unwrap());
            writer.close().unwrap();
        });
        let outcomes = std::iter::repeat_with(|| reader.next(Duration::from_micros(50)));
        let steps = outcomes.filter(|outcome| !matches!(outcome, Err(Error::Timeout { .. })));
        assert!(steps.map_while(Result::unwrap).map(|step| step.index()).eq(0..300));
    });
}

#[test]
fn a_writer_with_no_reader_runs_through_and_closes() {
    let site = Site::new("memory = \"1 MiB\"");
    std::thread::scope(|scope| {
        for rank in 0..3 {
            let mut writer = site.writer(rank, 3);
            scope.spawn(move || {
                (0..2000).for_each(|index| write_step(&mut writer, index, 5000, (rank, 3)).unwrap());
                assert_eq!(writer.close().unwrap().steps, 2000);
            });
        }
    });
}

#[test]
fn the_link_stays_up_while_the_simulation_computes_for_longer_than_every_timeout() {
    let site = Site::new("peer_timeout = \"1s\"\nlinger = \"1s\"");
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::Latest, 0, 1);
    for index in 0..2 {
        write_step(&mut writer, index, 10, (0, 1)).unwrap();
        assert_eq!(read_step(&mut reader), Ok(Some(index)));
        assert!(matches!(reader.next(Duration::from_secs(3 - 3 * index)), Err(Error::Timeout { .. })));
    }
}

#[test]
fn two_jobs_send_each_other_large_steps_at_once() {
    let site = Site::new("memory = \"48 MiB\"");
    std::thread::scope(|scope| {
        for (job, other) in [("a", "b"), ("b", "a")] {
            let file = &site.file;
            scope.spawn(move || {
                let mut writer = Writer::open(file, Options::new(job).set("keep_for", other)).unwrap();
                let mut reader = Reader::open(file, other, Policy::All, Options::new(job)).unwrap();
                reader.subscribe("u", Selection::all()).unwrap();
                for index in 0..4 {
                    write_step(&mut writer, index, 2 << 20, (0, 1)).unwrap();
                    assert_eq!(read_step(&mut reader), Ok(Some(index)));
                }
                reader.close().unwrap();
                writer.close().unwrap();
            });
        }
    });
}

#[test]
fn an_all_reader_that_falls_behind_gets_overrun_and_never_a_gap() {
    let site = Site::new("memory = \"1 MiB\"");
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::All, 0, 1);
    write_step(&mut writer, 0, 10_000, (0, 1)).unwrap();
    assert_eq!(read_step(&mut reader), Ok(Some(0)));
    (1..200).for_each(|index| write_step(&mut writer, index, 10_000, (0, 1)).unwrap());
    let mut outcomes = (1..200).map(|index| (index, read_step(&mut reader)));
    let (first_missing, outcome) = outcomes.find(|(index, outcome)| *outcome != Ok(Some(*index))).unwrap();
    assert_eq!(outcome, Err(Error::Overrun { job: "sim".into(), step: first_missing }));
    assert_eq!(writer.close().unwrap().steps, 200);
}

#[test]
fn a_step_that_is_taken_back_is_gone_for_get() {
    let site = Site::new("memory = \"1 MiB\"");
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::Latest, 0, 1);
    write_step(&mut writer, 0, 70_000, (0, 1)).unwrap();
    let step = next(&mut reader);
    let get =
        || step.get("u", &Selection::all(), PATIENCE).map(|array| array.values::<u64>().unwrap().to_vec());
    let whole = Ok(get().unwrap());
    let mut outcomes = (1..1000).map(|index| {
        write_step(&mut writer, index, 70_000, (0, 1)).unwrap();
        get()
    });
    assert_eq!(outcomes.find(|outcome| *outcome != whole), Some(Err(Error::StepGone { step: 0 })));
}

#[test]
fn keep_for_makes_the_writer_wait_and_a_restarted_reader_resumes() {
    let site = Site::new("keep_for = \"view\"\nmemory = \"1 MiB\"");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = site.writer(0, 1);
            (0..60).for_each(|index| write_step(&mut writer, index, 10_000, (0, 1)).unwrap());
            writer.close().unwrap();
        });
        let mut reader = site.reader(Policy::All, 0, 1);
        (0..=20).for_each(|index| assert_eq!(read_step(&mut reader), Ok(Some(index))));
        drop(reader);
        assert_eq!(read_to_end(&mut site.reader(Policy::All, 0, 1)), Vec::from_iter(20..60));
    });
}

#[test]
fn steps_that_a_keep_for_reader_never_takes_are_reported() {
    let site =
        Site::new("keep_for = \"view\"\nmemory = \"1 MiB\"\nlinger = \"100ms\"\nfull_timeout = \"50ms\"");
    for (when_full, phrase) in [
        ("error", "is full of steps kept for the reader \"view\""),
        ("wait", "for the reader \"view\" to release"),
    ] {
        let mut writer = Writer::open(&site.file, Options::new("sim").set("when_full", when_full)).unwrap();
        assert_says((0..3).try_for_each(|index| write_step(&mut writer, index, 50_000, (0, 1))), &[phrase]);
        writer.abort_step().unwrap();
        assert_eq!(writer.close(), Err(Error::Undelivered { readers: vec!["view".into()], steps: 3 }));
    }
}

#[test]
fn an_aborted_step_uses_up_its_index_and_a_disagreement_voids_one() {
    Site::keeping().couple(
        (2, |writer, rank| {
            for step in 0..3 {
                writer.begin_step(None).unwrap();
                match (step, rank) {
                    (1, 1) => writer.put("u", Block::new(&[1f32], &[1]), &[2], &[1]).unwrap(),
                    _ => writer.put("u", Block::new(&[step as u64], &[1]), &[2], &[rank]).unwrap(),
                }
                if (step, rank) == (0, 1) { writer.abort_step() } else { writer.end_step() }.unwrap();
            }
        }),
        (1, |reader, _| {
            assert_says(
                reader.next(PATIENCE),
                &["step 1 is void", "rank 0 puts \"u\" as uint64", "rank 1 as float32"],
            );
            assert_eq!(read_step(reader), Ok(Some(2)));
        }),
    );
}

#[test]
fn a_rank_that_fails_inside_a_step_is_named_and_the_others_go_on() {
    let site = Site::keeping();
    let mut writers = vec![site.writer(0, 2), site.writer(1, 2)];
    let mut reader = site.reader(Policy::All, 0, 1);
    (0..2).for_each(|rank| write_step(&mut writers[rank], 0, 10, (rank, 2)).unwrap());
    assert_eq!(read_step(&mut reader), Ok(Some(0)));
    writers[1].begin_step(None).unwrap();
    writers.pop();
    assert_says(read_step(&mut reader), &["rank 1 of job \"sim\" at step 1"]);
    (1..100).for_each(|index| write_step(&mut writers[0], index, 1 << 20, (0, 2)).unwrap());
    assert_says(writers.remove(0).close(), &["rank 1 of job \"sim\""]);
}

#[test]
fn a_second_live_job_of_one_name_is_refused_and_the_next_run_is_told_apart() {
    let site = Site::new("");
    let runs = [0, 1].map(|_| {
        let mut writer = site.writer(0, 1);
        let mut reader = site.reader(Policy::Latest, 0, 1);
        write_step(&mut writer, 0, 1, (0, 1)).unwrap();
        let run = next(&mut reader).run();
        assert!(matches!(site.writer(0, 1).close(), Err(Error::Duplicate(_))));
        assert!(matches!(site.reader(Policy::All, 0, 1).next(PATIENCE), Err(Error::Duplicate(_))));
        let stray = Writer::open(&site.file, Options::new("sim").rank(1, 2).launch("another")).unwrap();
        assert!(matches!(stray.close(), Err(Error::Duplicate(_))));
        reader.close().unwrap();
        writer.close().unwrap();
        run
    });
    assert_ne!(runs[0], runs[1]);
}

#[test]
fn attributes_that_change_with_every_step_count_against_the_memory() {
    let site = Site::new("keep_for = \"view\"\nmemory = \"1 MiB\"\nwhen_full = \"error\"");
    let mut writer = site.writer(0, 1);
    let failure = (0..1000).find_map(|index: u64| {
        writer.describe("u", "notes", &*format!("{index:60000}")).unwrap();
        write_step(&mut writer, index, 1, (0, 1)).err().map(|error| (index, error))
    });
    assert_eq!(failure, Some((15, Error::Full { readers: vec!["view".into()] })));
}

#[test]
fn of_two_jobs_that_start_together_with_one_name_one_is_refused() {
    for _ in 0..10 {
        let site = Site::new("");
        let mut writers = [site.writer(0, 1), site.writer(0, 1)];
        let start = std::time::Instant::now();
        let outcomes = loop {
            let outcomes =
                writers.each_mut().map(|writer| writer.begin_step(None).and_then(|()| writer.end_step()));
            if outcomes.iter().any(Result::is_err) {
                break outcomes;
            }
            assert!(start.elapsed() < PATIENCE);
        };
        let refused = outcomes.iter().position(|outcome| matches!(outcome, Err(Error::Duplicate(_))));
        let other = 1 - refused.unwrap_or_else(|| panic!("{outcomes:?}"));
        let other = writers.into_iter().nth(other).unwrap();
        assert_eq!(other.close().map(drop), Ok(()));
    }
}
