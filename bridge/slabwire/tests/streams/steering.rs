//! Parameters and pauses. Ranks are threads, with a broadcast of their own.

use std::sync::{Barrier, Mutex};
use std::time::Duration;

use slabwire::{Error, Policy, Reader, Writer};

use crate::site::*;

/// Returns the value of "rate", or `None` if it is still paused after a moment.
fn turn(writers: &mut [Writer], index: u64) -> Option<f64> {
    let size = writers.len();
    let board = &Mutex::new(Vec::new());
    let together = &Barrier::new(size);
    let outcomes = std::thread::scope(|scope| {
        let ranks = Vec::from_iter(writers.iter_mut().enumerate().map(|(rank, writer)| {
            let broadcast = move |bytes: &mut [u8]| {
                if rank == 0 {
                    *board.lock().unwrap() = bytes.to_vec();
                }
                together.wait();
                bytes.copy_from_slice(&board.lock().unwrap());
                together.wait();
            };
            scope.spawn(move || match writer.steer(broadcast, Duration::from_millis(20)) {
                Err(Error::Timeout { .. }) => None,
                outcome => outcome
                    .and_then(|()| write_step(writer, index, 1, (rank, size)))
                    .and(writer.parameter("rate"))
                    .map(Some)
                    .unwrap(),
            })
        }));
        Vec::from_iter(ranks.into_iter().map(|rank| rank.join().unwrap()))
    });
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:?}");
    outcomes[0]
}

fn start(site: &Site) -> (Vec<Writer>, Reader) {
    let mut writers = Vec::from_iter((0..3).map(|rank| site.writer(rank, 3)));
    for writer in &mut writers {
        writer.declare("rate", 0.5, 0.0..=1.0).unwrap();
        writer.declare("count", 2, -4.0..=4.0).unwrap();
        writer.declare("on", true, 0.0..=0.0).unwrap();
    }
    let mut reader = site.reader(Policy::All, 0, 1);
    assert_says(reader.pause(), &["must call steer"]);
    turn(&mut writers, 0);
    next(&mut reader);
    (writers, reader)
}

#[test]
fn all_ranks_apply_a_change_at_one_step_which_records_it() {
    let site = Site::keeping();
    let (mut writers, mut reader) = start(&site);
    assert_says(reader.set_parameter("rate", 1.5), &["\"rate\" cannot be 1.5", "from 0 to 1"]);
    assert_says(reader.set_parameter("rate", f64::NAN), &["NaN"]);
    assert_says(reader.set_parameter("count", 0.5), &["an integer"]);
    assert_says(reader.set_parameter("rat", 0.5), &["\"rat\"", "[\"rate\", \"count\", \"on\"]"]);
    assert_says(writers[0].declare("x", 2.0, 0.0..=1.0), &["cannot be 2"]);
    assert_says(writers[0].declare("x", 2.0, 0.0..=f64::INFINITY), &["inf"]);
    reader.set_parameter("on", 0.0).unwrap();
    reader.set_parameter("rate", 0.25).unwrap();
    for index in 1.. {
        let applied = turn(&mut writers, index).unwrap();
        let step = next(&mut reader);
        assert_eq!((step.index(), step.parameters()[0].value()), (index, applied));
        if applied == 0.25 {
            return assert!(step.parameters().iter().map(|parameter| parameter.value()).eq([0.25, 2.0, 0.0]));
        }
    }
}

#[test]
fn a_pause_holds_all_ranks_yields_single_steps_and_ends_with_its_reader() {
    let site = Site::keeping();
    let (mut writers, mut reader) = start(&site);
    let mut index = 0;
    let mut until = |is_paused: bool| loop {
        index += 1;
        if turn(&mut writers, index).is_none() == is_paused {
            return index;
        }
    };
    reader.pause().unwrap();
    until(true);
    reader.single_step().unwrap();
    assert_eq!(until(false) + 1, until(true));
    assert!(reader.is_paused().unwrap());
    reader.resume().unwrap();
    assert_eq!(until(false) + 1, until(false));
    reader.pause().unwrap();
    until(true);
    drop(reader);
    assert_eq!(until(false) + 1, until(false));
}
