//! A replay finds any step through the spool's index, and reads no more than it is asked for.

use slabwire::{Axis, Block, Error, Policy, Reader, Selection, Writer};
use slabwire_tools::ReplayFrom;

use crate::site::*;
use crate::spool::{SPOOLING, files, replay, replay_from};

/// Two ranks spool 2,000 steps with the even indices, in several segments each.
fn spooled() -> Site {
    let site = Site::new(&format!("{SPOOLING}\nspool_limit = \"1 MiB\""));
    let write = |writer: &mut Writer, rank| {
        (0..2000).for_each(|step| write_step(writer, 2 * step, 20, (rank, 2)).unwrap())
    };
    site.couple((2, write), (0, |_, _| {}));
    assert!(files(&site).iter().any(|file| file.ends_with("1.2.index")));
    site
}

#[track_caller]
fn assert_serves(site: &Site, from: ReplayFrom, first: u64) {
    let read =
        |reader: &mut Reader, _| assert_eq!(read_to_end(reader), Vec::from_iter((first..4000).step_by(2)));
    assert_eq!(replay_from(site, from, || site.couple((0, |_, _| {}), (1, read))).0, Ok(()));
}

#[test]
fn a_replay_begins_at_any_index_and_then_notes_no_progress() {
    let site = spooled();
    for (index, first) in [(3998, 3998), (2001, 2002), (1, 2)] {
        assert_serves(&site, ReplayFrom::Index(index), first);
    }
    assert_says(
        replay_from(&site, ReplayFrom::Index(3999), || {}).0,
        &["from index 3999", "has the index 3998"],
    );
    assert_serves(&site, ReplayFrom::Unserved, 0);
    assert_serves(&site, ReplayFrom::Index(3000), 3000);
}

#[test]
fn an_index_that_is_missing_short_or_damaged_costs_no_step() {
    let site = spooled();
    let indexes = files(&site).into_iter().filter(|file| file.extension().is_some_and(|own| own == "index"));
    for (place, index) in indexes.enumerate() {
        let mut bytes = std::fs::read(&index).unwrap();
        let middle = bytes.len() / 2;
        match place % 3 {
            0 => bytes.truncate(middle + 3),
            1 => bytes[middle] ^= 1,
            _ => {
                std::fs::remove_file(index).unwrap();
                continue;
            }
        }
        std::fs::write(index, bytes).unwrap();
    }
    assert_serves(&site, ReplayFrom::Index(1500), 1500);
    assert_serves(&site, ReplayFrom::Unserved, 0);
}

#[test]
fn a_replay_reads_nothing_of_the_steps_before_its_first() {
    let site = spooled();
    // Only the records after the last entry of a segment's index are needed to open it.
    let first_segment = files(&site).into_iter().find(|file| file.ends_with("0.0.steps")).unwrap();
    let mut bytes = std::fs::read(&first_segment).unwrap();
    bytes[1000..100_000].fill(0);
    std::fs::write(first_segment, bytes).unwrap();
    assert_serves(&site, ReplayFrom::Index(2000), 2000);
}

#[test]
fn a_damaged_block_voids_its_step_for_all_ranks_but_only_if_one_asks_for_it() {
    let site = Site::new(SPOOLING);
    let mut writer = site.writer(0, 1);
    for index in 0..3u64 {
        writer.begin_step(None).unwrap();
        for (half, value) in [index, 0xBAD0 + index].into_iter().enumerate() {
            writer.put("u", Block::new(&[value; 100], &[100]), &[200], &[100 * half]).unwrap();
        }
        writer.end_step().unwrap();
    }
    writer.close().unwrap();
    let file = files(&site).into_iter().find(|file| file.ends_with("0.0.steps")).unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    let place = bytes.windows(8).position(|own| own == 0xBAD1u64.to_ne_bytes()).unwrap();
    bytes[place] = 0;
    std::fs::write(file, bytes).unwrap();

    let read_first_half = |reader: &mut Reader, _| {
        reader.subscribe("u", Selection::new([(..100).into()])).unwrap();
        assert_eq!(read_to_end(reader), [0, 1, 2]);
    };
    assert_eq!(replay(&site, || site.couple((0, |_, _| {}), (1, read_first_half))).0, Ok(()));

    let read_share = |reader: &mut Reader, _| {
        reader.subscribe("u", Selection::new([Axis::Share])).unwrap();
        assert_eq!(next(reader).index(), 0);
        assert_says(reader.next(PATIENCE), &["step 1 is void", "0.0.steps", "failed the check"]);
        assert_eq!(next(reader).index(), 2);
    };
    let (outcome, said) =
        replay_from(&site, ReplayFrom::Again, || site.couple((0, |_, _| {}), (2, read_share)));
    assert!(matches!(outcome, Err(Error::Spool(_))) && said.contains("step 1 is void"), "{outcome:?} {said}");
}

#[test]
fn attributes_are_spooled_once_and_more_steps_than_memory_could_list_come_back() {
    let site = Site::new(&SPOOLING.replace("0s", "60s"));
    let mut writer = site.writer(0, 1);
    writer.describe("u", "history", &*"x".repeat(60_000)).unwrap();
    (0..5000).for_each(|index| write_step(&mut writer, index, 1 + index as usize % 7, (0, 1)).unwrap());
    assert!(files(&site).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() < 1 << 20);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(read_to_end(&mut site.reader(Policy::All, 0, 1)), Vec::from_iter(0..5000)));
        writer.close().unwrap();
    });
}

#[test]
#[ignore = "it takes a minute"]
fn a_step_with_more_blocks_than_a_frame_could_list_is_replayed() {
    let site = Site::new(&SPOOLING.replace("1 MiB", "1 GiB"));
    const RANKS: usize = 20;
    const BLOCKS: usize = 60_000;
    let write = |writer: &mut Writer, rank: usize| {
        writer.begin_step(None).unwrap();
        for cell in BLOCKS * rank..BLOCKS * (rank + 1) {
            writer.put("u", Block::new(&[cell as u32], &[1]), &[RANKS * BLOCKS], &[cell]).unwrap();
        }
        writer.end_step().unwrap();
    };
    site.couple((RANKS, write), (0, |_, _| {}));
    let read = |reader: &mut Reader, rank: usize| {
        reader.subscribe("u", Selection::new([Axis::Share])).unwrap();
        let share = part(RANKS * BLOCKS, rank, 4);
        assert!(values::<u32>(&next(reader), "u").into_iter().eq(share.map(|cell| cell as u32)));
    };
    assert_eq!(replay(&site, || site.couple((0, |_, _| {}), (4, read))).0, Ok(()));
}
