//! Steps that are kept stay kept until their reader has really had them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use slabwire::{Axis, Block, Error, FOREVER, Options, Policy, Reader, Selection};

use crate::site::*;

/// Runs `read` beside a writer of four steps, of which step 1 is larger than a small reader's memory.
fn beside_a_writer(read: impl FnOnce(&Site)) {
    let site = Site::keeping();
    let mut writer = site.writer(0, 1);
    for index in 0..4 {
        write_step(&mut writer, index, if index == 1 { 200_000 } else { 10 }, (0, 1)).unwrap();
    }
    std::thread::scope(|scope| {
        scope.spawn(|| writer.close().unwrap());
        read(&site);
    });
}

fn small_reader(site: &Site, options: Options) -> Reader {
    Reader::open(&site.file, "sim", Policy::All, options.set("memory", "1 MiB")).unwrap()
}

#[track_caller]
fn assert_resumes_at(site: &Site, first: u64) {
    let mut reader = site.reader(Policy::All, 0, 1);
    assert_eq!(read_to_end(&mut reader), Vec::from_iter(first..4));
    reader.close().unwrap();
}

#[test]
fn a_step_that_was_too_large_stays_kept_however_the_reader_goes_on() {
    for (later_steps, ack) in [(0, "auto"), (2, "auto"), (1, "manual")] {
        beside_a_writer(|site| {
            let mut reader = small_reader(site, Options::new("view").set("ack", ack));
            reader.subscribe("u", Selection::all()).unwrap();
            assert_eq!(read_step(&mut reader), Ok(Some(0)));
            assert!(matches!(read_step(&mut reader), Err(Error::TooLarge { .. })));
            (2..2 + later_steps).for_each(|index| assert_eq!(read_step(&mut reader), Ok(Some(index))));
            assert_eq!(reader.ack().is_ok(), ack == "manual");
            reader.close().unwrap();
            assert_resumes_at(site, 1);
        });
    }
}

#[test]
fn closing_does_not_release_a_step_whose_get_has_failed() {
    for tries_again in [false, true] {
        beside_a_writer(|site| {
            let mut reader = small_reader(site, Options::new("view"));
            next(&mut reader);
            let step = next(&mut reader);
            assert!(matches!(step.get("u", &Selection::all(), PATIENCE), Err(Error::TooLarge { .. })));
            if tries_again {
                step.get("u", &Selection::new([Axis::every(100)]), PATIENCE).unwrap();
            }
            reader.close().unwrap();
            assert_resumes_at(site, 1 + u64::from(tries_again));
        });
    }
}

#[test]
fn going_on_releases_a_step_only_if_the_failed_get_asked_for_nothing_that_exists() {
    for (selection, resumes_at) in [(Selection::all(), 1), (Selection::new([Axis::Index(1 << 30)]), 3)] {
        beside_a_writer(|site| {
            let mut reader = small_reader(site, Options::new("view"));
            next(&mut reader);
            next(&mut reader).get("u", &selection, PATIENCE).unwrap_err();
            next(&mut reader);
            reader.close().unwrap();
            assert_resumes_at(site, resumes_at);
        });
    }
}

#[test]
fn a_get_of_another_variable_does_not_make_up_for_a_failed_one() {
    let site = Site::keeping();
    let mut writer = site.writer(0, 1);
    writer.begin_step_at(0, None).unwrap();
    for (name, len) in [("large", 200_000), ("small", 1)] {
        writer.put(name, Block::new(&vec![0.0; len], &[len]), &[len], &[0]).unwrap();
    }
    writer.end_step().unwrap();
    for _ in 0..2 {
        let mut reader = small_reader(&site, Options::new("view"));
        let step = next(&mut reader);
        assert!(matches!(step.get("large", &Selection::all(), PATIENCE), Err(Error::TooLarge { .. })));
        step.get("small", &Selection::all(), PATIENCE).unwrap();
        reader.close().unwrap();
    }
}

#[test]
fn closing_does_not_release_a_step_that_a_subscription_did_not_fit() {
    beside_a_writer(|site| {
        let mut reader = small_reader(site, Options::new("view"));
        reader.subscribe("u", Selection::new([Axis::Index(50)])).unwrap();
        assert_says(next(&mut reader).array("u"), &["50"]);
        reader.close().unwrap();
        assert_resumes_at(site, 0);
    });
}

#[test]
fn steps_stay_kept_from_where_one_rank_left_off() {
    beside_a_writer(|site| {
        let mut far = site.reader(Policy::All, 0, 2);
        let mut early = site.reader(Policy::All, 1, 2);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (0..2).for_each(|index| assert_eq!(read_step(&mut early), Ok(Some(index))));
                early.close().unwrap();
            });
            assert_eq!(read_to_end(&mut far), [0, 1, 2, 3]);
        });
        far.close().unwrap();
        assert_resumes_at(site, 2);
    });
}

#[test]
fn a_stop_ends_a_wait_and_the_reader_still_closes() {
    let site = Site::keeping();
    let stop = Arc::new(AtomicBool::new(false));
    let mut writer = site.writer(0, 1);
    let mut reader = small_reader(&site, Options::new("view").stopped_by(stop.clone()));
    write_step(&mut writer, 0, 1, (0, 1)).unwrap();
    next(&mut reader);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(reader.next(FOREVER).unwrap_err(), Error::Interrupted));
        stop.store(true, Relaxed);
    });
    reader.close().unwrap();
    writer.close().unwrap();
}

#[test]
fn a_waiting_reader_hears_of_any_rank_that_fails_at_once() {
    for victim in 0..2 {
        let site = Site::new("");
        let mut reader = site.reader(Policy::All, 0, 1);
        let is_listed = |_: &_| !slabwire_tools::status(&site.file).unwrap().is_empty();
        assert!((0..10_000).find(is_listed).is_some());
        let _survivor = site.writer(1 - victim, 2);
        drop(site.writer(victim, 2));
        assert_says(reader.next(PATIENCE), &[&format!("lost rank {victim} of job \"sim\" at step 0")]);
    }
}

#[test]
fn a_slow_all_reader_that_outlasts_the_linger_gets_overrun() {
    let site = Site::new("linger = \"0s\"");
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::All, 0, 1);
    write_step(&mut writer, 0, 1, (0, 1)).unwrap();
    assert_eq!(read_step(&mut reader), Ok(Some(0)));
    (1..1000).for_each(|index| write_step(&mut writer, index, 1, (0, 1)).unwrap());
    writer.close().unwrap();
    let (missed, error) =
        (1..1000).find_map(|index| read_step(&mut reader).err().map(|error| (index, error))).unwrap();
    assert_eq!(error, Error::Overrun { job: "sim".into(), step: missed });
}
