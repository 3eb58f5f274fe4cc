//! `retain = "subscribed"` and `wants`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Condvar, Mutex};
use std::time::Duration;

use slabwire::{Axis, Block, Error, Options, Policy, Reader, Selection, Step, Writer};

use crate::site::*;

const SHAPE: [usize; 3] = [37, 11, 5];

/// Ranks hold rows inside ghost cells, and nobody holds the last row.
fn put(writer: &mut Writer, name: &str, index: u64, rank: usize) {
    let rows = part(36, rank, 3);
    let cell = |n: usize| {
        (1e4 * index as f64) + (rows.start * 55 + n / 77 * 55 + n / 7 % 11 * 5 + n % 7) as f64 - 1.0
    };
    let padded = Vec::from_iter((0..rows.len() * 77).map(cell));
    let count = [rows.len(), 11, 5];
    let buffer = [rows.len(), 11, 7];
    writer
        .put(name, Block::new(&padded, &count).inside(&buffer, &[0, 0, 1]), &SHAPE, &[rows.start, 0, 0])
        .unwrap();
}

/// Three ranks write in step, a millisecond apart, until `read` returns. It can hold them back by the pace that it is given.
fn beside(site: &Site, write: impl Fn(&mut Writer, u64, usize) + Sync, read: impl FnOnce(&Pace)) {
    struct Stop<'a>(&'a AtomicBool, &'a Pace);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
            self.1.allow_beyond(u64::MAX);
        }
    }
    let is_read = &AtomicBool::new(false);
    let is_done = &AtomicBool::new(false);
    let together = &Barrier::new(3);
    let pace = &Pace::default();
    let write = &write;
    std::thread::scope(|scope| {
        for rank in 0..3 {
            scope.spawn(move || {
                let mut writer = site.writer(rank, 3);
                for index in 0.. {
                    pace.wait_for(index);
                    writer.begin_step(None).unwrap();
                    write(&mut writer, index, rank);
                    writer.end_step().unwrap();
                    std::thread::sleep(Duration::from_millis(1));
                    if together.wait().is_leader() {
                        is_done.store(is_read.load(Relaxed), Relaxed);
                    }
                    together.wait();
                    if is_done.load(Relaxed) {
                        break;
                    }
                }
                assert_eq!(writer.close().unwrap().skipped, 0);
            });
        }
        let _stop = Stop(is_read, pace);
        read(pace);
    });
}

/// Keeps a writer within some steps of its reader. A new subscription applies only from the writer's newest step, so an
/// `all` reader that is slower than its writer would wait longer for each, and be overrun in the end.
#[derive(Default)]
struct Pace {
    /// The last step that may be written. There is no limit until the reader has had a step.
    limit: Mutex<Option<u64>>,
    has_moved: Condvar,
}

impl Pace {
    const LEAD: u64 = 50;

    /// Takes a reader's next step, and lets the writer go on.
    fn next(&self, reader: &mut Reader) -> Step {
        let step = next(reader);
        self.allow_beyond(step.index());
        step
    }

    fn allow_beyond(&self, read: u64) {
        let mut limit = self.limit.lock().unwrap();
        *limit = (*limit).max(Some(read.saturating_add(Self::LEAD)));
        self.has_moved.notify_all();
    }

    fn wait_for(&self, index: u64) {
        let is_ahead = |limit: &mut Option<u64>| limit.is_some_and(|limit| index > limit);
        drop(self.has_moved.wait_timeout_while(self.limit.lock().unwrap(), PATIENCE, is_ahead).unwrap());
    }
}

/// The same selection of a static variable, which is held whole, is the model.
fn check(step: &Step, label: &str) {
    let got = step.array(label).unwrap();
    let model = step.get("model", step.selection(label).unwrap(), PATIENCE).unwrap();
    assert_eq!((got.shape(), got.start(), got.missing()), (model.shape(), model.start(), model.missing()));
    let expected =
        model.values::<f64>().unwrap().iter().map(|value| (value + 1e4 * step.index() as f64).to_bits());
    assert!(
        got.values::<f64>().unwrap().iter().map(|value| value.to_bits()).eq(expected),
        "{:?}",
        step.selection(label)
    );
}

#[test]
fn every_kind_of_selection_is_exact_while_subscriptions_keep_changing() {
    let square = |start| Selection::hyperslab(start, [1; 3], [9, 2, 2], [1; 3]);
    let selections = [
        Selection::new([Axis::ALL, Axis::ALL, Axis::Index(-2)]),
        Selection::new([Axis::every(-5), Axis::Share, Axis::New, Axis::every(2)]),
        Selection::new([Axis::Index(36)]),
        Selection::new([Axis::from(3..3)]),
        Selection::hyperslab([1, 0, 1], [4, 3, 2], [9, 4, 2], [1, 1, 2]),
        Selection::hyperslab([1, 0, 0], [4, 3, 1], [8, 3, 1], [3, 2, 1]),
        square([8, 1, 0]).union(&square([20, 2, 1])).unwrap(),
        Selection::share(),
        Selection::all(),
    ];
    let write = |writer: &mut Writer, index, rank| {
        if (index, rank) == (0, 0) {
            let model = Vec::from_iter((0..36 * 55).map(f64::from));
            writer.put_static("model", Block::new(&model, &[36, 11, 5]), &SHAPE, &[0; 3]).unwrap();
        }
        put(writer, "u", index, rank);
        writer.append("rows", Block::new(&vec![rank as u8; rank], &[rank])).unwrap();
    };
    for policy in [Policy::All, Policy::Latest] {
        let site = &Site::new("retain = \"subscribed\"");
        let read = |rank: usize, pace: &Pace| {
            let next =
                |reader: &mut Reader| if policy == Policy::All { pace.next(reader) } else { next(reader) };
            let mut reader = site.reader(policy, rank, 2);
            let mut rng = fastrand::Rng::with_seed(rank as u64);
            reader.subscribe("rows", Selection::share()).unwrap();
            let mut last = None;
            for wanted in &selections {
                for _ in 0..4 {
                    reader.subscribe("u", rng.choice(&selections).unwrap().clone()).unwrap();
                    last = Some(next(&mut reader)).inspect(|step| check(step, "u")).map(|step| step.index());
                }
                reader.subscribe("u", wanted.clone()).unwrap();
                while {
                    let step = next(&mut reader);
                    check(&step, "u");
                    assert_eq!(last.replace(step.index()), Some(step.index() - 1 - step.skipped()));
                    assert!(policy == Policy::Latest || step.skipped() == 0);
                    assert_eq!(values::<u8>(&step, "rows"), [&[1, 2][..], &[2]][rank]);
                    assert!(step.variables().map(|variable| variable.name()).eq(["model", "rows", "u"]));
                    assert_says(
                        step.get("u", wanted, PATIENCE),
                        &["retain = \"subscribed\"", "subscribe to it"],
                    );
                    step.selection("u").unwrap() != wanted
                } {}
            }
            reader.close().unwrap();
        };
        beside(site, write, |pace| {
            std::thread::scope(|scope| (0..2).for_each(|rank| drop(scope.spawn(move || read(rank, pace)))))
        });
    }
}

#[test]
fn a_field_far_larger_than_memory_gives_its_plane() {
    let site = Site::new("retain = \"subscribed\"\nmemory = \"256 KiB\"");
    let field = vec![7u64; 1 << 20];
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::Latest, 0, 1);
    reader.subscribe("u", Selection::new([Axis::ALL, Axis::Index(5)])).unwrap();
    let mut step_and_look = |reader: &mut Reader, patience| {
        writer.begin_step(None).unwrap();
        writer.put("u", Block::new(&field, &[1024, 1024]), &[1024, 1024], &[0, 0]).unwrap();
        writer.end_step().unwrap();
        match reader.next(Duration::from_millis(patience)) {
            Err(Error::Timeout { .. }) => None,
            step => step.unwrap(),
        }
    };
    for column in [5, 6] {
        let plane = Selection::new([Axis::ALL, Axis::Index(column)]);
        reader.subscribe("u", plane.clone()).unwrap();
        let mut steps = (0..6000).filter_map(|_| step_and_look(&mut reader, 10));
        let step = steps.find(|step| step.selection("u") == Ok(&plane)).unwrap();
        assert_eq!(values::<u64>(&step, "u"), [7; 1024]);
        // Asking for too much stops the steps, and not the simulation.
        reader.subscribe("u", Selection::all()).unwrap();
        while (0..3).any(|_| step_and_look(&mut reader, 100).is_some()) {}
    }
    reader.close().unwrap();
    assert!(writer.close().unwrap().skipped > 0);
    assert_says(
        Writer::open(&site.file, Options::new("other").set("keep_for", "view")),
        &["whole steps", "variables=u"],
    );
}

#[test]
fn a_derived_field_is_computed_only_while_it_is_wanted_and_arrives_whole() {
    for retain in ["all", "subscribed"] {
        let site = &Site::new(&format!("retain = \"{retain}\""));
        let is_computed = AtomicBool::new(false);
        let write = |writer: &mut Writer, index, rank| {
            put(writer, "u", index, rank);
            let is_wanted = writer.wants("derived").unwrap();
            is_computed.store(is_wanted, Relaxed);
            if is_wanted {
                put(writer, "derived", index, rank);
            }
        };
        let until = |pace: &Pace, reader: &mut Reader, is_there: bool| {
            while {
                let step = pace.next(reader);
                if let Ok(derived) = step.array("derived") {
                    assert_eq!(derived.bytes(), step.array("u").unwrap().bytes());
                }
                step.variables().any(|variable| variable.name() == "derived") != is_there
                    || is_computed.load(Relaxed) != is_there
            } {}
        };
        beside(site, write, |pace| {
            let mut reader = site.reader(Policy::All, 0, 1);
            for _ in 0..5 {
                until(pace, &mut reader, false);
                reader.subscribe("derived", Selection::all()).unwrap();
                while pace.next(&mut reader).array("derived").is_err() {}
                until(pace, &mut reader, true);
                reader.unsubscribe("derived").unwrap();
            }
            reader.close().unwrap();
        });
    }
}

#[test]
fn ranks_that_differ_in_retain_void_the_step() {
    let site = Site::new("");
    let other = Options::new("sim").rank(1, 2).set("retain", "subscribed");
    let mut writers = [site.writer(0, 2), Writer::open(&site.file, other).unwrap()];
    let mut reader = site.reader(Policy::All, 0, 1);
    for (rank, writer) in writers.iter_mut().enumerate() {
        write_step(writer, 0, 10, (rank, 2)).unwrap();
    }
    assert_says(reader.next(PATIENCE), &["rank 0 and rank 1", "retain"]);
}

#[test]
fn subscriptions_that_make_too_many_blocks_skip_the_step_and_fail_no_put() {
    let site = Site::new("retain = \"subscribed\"");
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::Latest, 0, 1);
    for column in 0..99 {
        reader
            .subscribe_as(&format!("c{column}"), "u", Selection::new([Axis::ALL, Axis::Index(column)]))
            .unwrap();
    }
    let mut step = |rows: usize| {
        writer.begin_step(None).unwrap();
        (0..rows).for_each(|row| {
            writer.put("u", Block::new(&[1u8; 99], &[1, 99]), &[rows, 99], &[row, 0]).unwrap()
        });
        writer.end_step().unwrap();
    };
    let has_begun = (0..6000).any(|_| {
        step(1);
        reader.next(Duration::from_millis(10)).is_ok_and(|step| step.unwrap().array("c0").is_ok())
    });
    step(700);
    reader.close().unwrap();
    assert!(has_begun && writer.close().unwrap().skipped > 0);
}
