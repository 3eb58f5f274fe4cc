//! Jobs with a tree of several levels, layouts too large to list, and the limits on both.

use std::time::Duration;

use slabwire::{Axis, Block, Error, Group, Operation, Options, Policy, Reader, Selection, Writer};

use crate::site::*;

/// Rank 64 gathers the ranks after it.
const RANKS: usize = 80;

#[test]
fn blocks_that_are_looked_up_keep_their_order_of_precedence_and_their_rows() {
    let site = Site::keeping();
    let rows = |step: usize, rank: usize| (step + rank) % 3;
    let write = |writer: &mut Writer, rank: usize| {
        for cell in 0..10 {
            writer
                .put_static(
                    "mesh",
                    Block::new(&[(10 * rank + cell) as u32], &[1]),
                    &[10 * RANKS],
                    &[10 * rank + cell],
                )
                .unwrap();
        }
        for step in 0..4 {
            writer.begin_step(None).unwrap();
            // Each block overlaps the next, and each rank's last overlaps the next rank's first.
            for cell in 10 * rank..10 * rank + 10 {
                writer.put("u", Block::new(&[cell as u32; 2], &[2]), &[10 * RANKS + 1], &[cell]).unwrap();
            }
            writer
                .append("p", Block::new(&vec![rank as u32; rows(step, rank)], &[rows(step, rank)]))
                .unwrap();
            writer.end_step().unwrap();
        }
    };
    let read = |reader: &mut Reader, _| {
        reader.subscribe("p", Selection::new([Axis::Share])).unwrap();
        let steps = Vec::from_iter((0..4).map(|_| next(reader)));
        for (index, step) in steps.iter().enumerate() {
            let winners =
                (0..=10 * RANKS as u32).map(|cell| if cell > 0 && cell % 10 == 0 { cell - 1 } else { cell });
            assert_eq!(values::<u32>(step, "u"), Vec::from_iter(winners));
            let all = Vec::from_iter((0..RANKS).flat_map(|rank| vec![rank as u32; rows(index, rank)]));
            let share = step.array("p").unwrap();
            assert!(share.shape()[0] >= all.len() / 3);
            assert_eq!(values::<u32>(step, "p"), all[share.start()[0]..][..share.shape()[0]]);
        }
        // The first step has long been released.
        let mesh = steps[0].get("mesh", &Selection::new([(635..700).into()]), PATIENCE).unwrap();
        assert_eq!(mesh.values::<u32>().unwrap(), Vec::from_iter(635..700));
    };
    site.couple((RANKS, write), (3, read));
}

#[test]
fn a_reader_and_a_group_of_several_levels_work_through_a_hub() {
    let site = Site::new("keep_for = \"view\"\nroute = \"hub\"").with_hub();
    let write =
        |writer: &mut Writer, _| (0..5).for_each(|index| write_step(writer, index, 100, (0, 1)).unwrap());
    site.couple((1, write), (RANKS, |reader, _| assert_eq!(read_to_end(reader), [0, 1, 2, 3, 4])));
    site.groups(&[RANKS, 2], |group| {
        let sum = group.allreduce(&[group.rank() as u64], Operation::Sum, PATIENCE).unwrap();
        assert_eq!(sum, [(0..RANKS as u64 + 2).sum::<u64>()]);
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn a_gatherer_that_closes_early_stays_for_ranks_that_have_yet_to_join() {
    let site = Site::keeping();
    let mut writer = site.writer(0, 1);
    write_step(&mut writer, 0, 1, (0, 1)).unwrap();
    let mut readers = Vec::from_iter((0..=64).map(|rank| site.reader(Policy::All, rank, 66)));
    let mut gatherer = readers.pop().unwrap();
    let has_joined =
        |_: &_| gatherer.next(Duration::from_millis(10)).unwrap_err().to_string().contains("rank 65 of");
    assert!((0..6000).find(has_joined).is_some());
    std::thread::scope(|scope| {
        scope.spawn(|| gatherer.close().unwrap());
        readers.push(site.reader(Policy::All, 65, 66));
        for mut reader in readers {
            scope.spawn(move || {
                assert_eq!(read_step(&mut reader), Ok(Some(0)));
                reader.close().unwrap();
            });
        }
    });
}

#[test]
fn a_step_whose_attributes_would_not_fit_a_frame_is_void() {
    let site = Site::keeping();
    let write = |writer: &mut Writer, _| {
        let text = &*"x".repeat(60_000);
        for (index, keys) in [0..1090, 1090..1110].into_iter().enumerate() {
            keys.for_each(|key| writer.describe("u", &key.to_string(), text).unwrap());
            write_step(writer, index as u64, 1, (0, 1)).unwrap();
        }
    };
    let read = |reader: &mut Reader, _| {
        assert_eq!(read_step(reader), Ok(Some(0)));
        assert_says(read_step(reader), &["step 1 is void", "63 MiB with their attributes"]);
    };
    site.couple((1, write), (1, read));
}

#[test]
fn ranks_that_disagree_are_named_across_gatherers() {
    let site = Site::keeping();
    let write = |writer: &mut Writer, rank: usize| {
        writer.begin_step(None).unwrap();
        if [3, 70].contains(&rank) {
            writer.put("u", Block::new(&[0u8], &[1]), &[rank], &[0]).unwrap();
        }
        writer.end_step().unwrap();
    };
    let read =
        |reader: &mut Reader, _| assert_says(reader.next(PATIENCE), &["rank 3 puts \"u\"", "but rank 70 as"]);
    site.couple((RANKS, write), (1, read));
}

#[test]
fn a_rank_whose_peers_never_came_closes_by_itself() {
    let site = Site::new("keep_for = \"view\"\nlinger = \"100ms\"");
    for (rank, size) in [(0, 2), (1, 2), (64, 100), (65, 100), (1_048_575, 1_048_576), (0, 1_048_576)] {
        let mut writer = site.writer(rank, size);
        write_step(&mut writer, 0, 1, (rank, size)).unwrap();
        let error = writer.close().unwrap_err();
        assert!(matches!(error, Error::PeerLost { rank: 1, .. } | Error::Undelivered { .. }), "{error}");
    }
    assert_says(Writer::open(&site.file, Options::new("sim").rank(0, 1_048_577)), &["1048576"]);
}

#[test]
fn a_rank_may_put_65536_blocks_in_each_step_and_no_more() {
    let site = Site::keeping();
    let write = |writer: &mut Writer, _| {
        for step in 0..2 {
            writer.begin_step(None).unwrap();
            let mut put =
                |cell: usize| writer.put("u", Block::new(&[cell as u32], &[1]), &[1 << 17], &[cell + step]);
            (0..1 << 16).for_each(|cell| put(cell).unwrap());
            assert_says(put(1 << 16), &["65536", "join small blocks"]);
            writer.end_step().unwrap();
        }
    };
    let read = |reader: &mut Reader, _| {
        (0..2).for_each(|step| {
            assert!(values::<u32>(&next(reader), "u")[step..][..1 << 16].iter().copied().eq(0..1 << 16))
        })
    };
    site.couple((1, write), (1, read));
}

#[test]
fn readers_may_have_131072_subscriptions_and_no_more() {
    let site = Site::new("");
    let mut writer = site.writer(0, 1);
    write_step(&mut writer, 0, 1, (0, 1)).unwrap();
    let mut reader = site.reader(Policy::Latest, 0, 1);
    for label in 1..1 << 17 {
        reader.subscribe_as(&label.to_string(), "absent", Selection::all()).unwrap();
    }
    assert_eq!(read_step(&mut reader), Ok(Some(0)));
    reader.subscribe("one more", Selection::all()).unwrap();
    assert_says(reader.next(PATIENCE), &["131073 subscriptions", "the limit is 131072"]);
}

#[test]
fn descriptions_that_change_with_every_step_do_not_pile_up_for_a_late_reader() {
    let site = Site::new("keep_for = \"view\"\nmemory = \"1 GiB\"");
    let mut writer = site.writer(0, 1);
    (0..20).for_each(|key| writer.describe("u", &format!("k{key}"), &*"x".repeat(60_000)).unwrap());
    for index in 0..100 {
        writer.describe("u", "step", index as i64).unwrap();
        write_step(&mut writer, index, 1, (0, 1)).unwrap();
    }
    let mut reader = site.reader(Policy::All, 0, 1);
    for index in 0..100 {
        let step = next(&mut reader);
        assert_eq!(step.variables().next().unwrap().attributes()["step"], (index as i64).into());
        // Each step's description has 1.2 MB, of which a reader is sent 8 MiB ahead. Its array has 8 bytes.
        assert!(reader.received_bytes().unwrap() <= 8 * (index + 8), "at step {index}");
    }
    assert!(matches!(reader.next(Duration::ZERO), Err(Error::Timeout { .. })));
}

#[test]
fn names_axes_attributes_and_parameters_work_at_their_limits_and_are_refused_beyond() {
    let name = "n".repeat(256);
    // The type and the length of a text take four bytes.
    let text = "x".repeat((64 << 10) - 4);
    let write = |writer: &mut Writer, _| {
        (0..1024).for_each(|number| writer.declare(&format!("p{number}"), 0.0, 0.0..=1.0).unwrap());
        assert_says(writer.declare("more", 0.0, 0.0..=1.0), &["1024"]);
        writer.describe(&name, "long", &*text).unwrap();
        assert_says(writer.describe(&name, "long", &*format!("{text}x")), &["65537 bytes", "65536"]);
        writer.begin_step(None).unwrap();
        let mut put = |name: &str, axes| {
            writer.put(name, Block::new(&[7u8], &vec![1; axes]), &vec![1; axes], &vec![0; axes])
        };
        assert_says(put(&format!("{name}n"), 32), &["256 bytes"]);
        assert_says(put(&name, 33), &["33 axes", "32"]);
        put(&name, 32).unwrap();
        writer.end_step().unwrap();
    };
    let read = |reader: &mut Reader, _| {
        let step = next(reader);
        assert_eq!(step.parameters().len(), 1024);
        assert_eq!(step.variables().next().unwrap().attributes()["long"], (&*text).into());
        assert_eq!(step.get(&name, &Selection::all(), PATIENCE).unwrap().shape(), [1; 32]);
    };
    Site::keeping().couple((1, write), (1, read));
}

#[test]
#[ignore = "its 2,016 links take long to open"]
fn a_group_may_have_64_jobs_and_no_more() {
    let site = Site::new("");
    site.groups(&[1; 64], |group| {
        assert_eq!(group.allreduce(&[1u64], Operation::Sum, PATIENCE).unwrap(), [64]);
        group.close(PATIENCE).unwrap();
    });
    let names = Vec::from_iter((0..65).map(|job| format!("job{job}")));
    let jobs = Vec::from_iter(names.iter().map(String::as_str));
    assert_says(Group::open(&site.file, &jobs, Options::new("job0"), PATIENCE), &["at most 64"]);
}
