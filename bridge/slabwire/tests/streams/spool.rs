//! Steps that go to disk, readers that resume, and readers that follow.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Mutex;

use slabwire::{Attribute, Block, Error, Options, Policy, Reader, Selection, Writer};
use slabwire_tools::ReplayFrom;

use crate::site::*;

pub const SPOOLING: &str = "keep_for = \"view\"\nspool = \"spool\"\nmemory = \"1 MiB\"\nlinger = \"0s\"";

pub fn files(site: &Site) -> Vec<PathBuf> {
    let list = |folder: PathBuf| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    list(site.file.with_file_name("spool")).flat_map(list).collect()
}

/// Runs `read` beside a replay. Returns how the replay ended, and what it said.
pub fn replay(site: &Site, read: impl FnOnce()) -> (slabwire::Result<()>, String) {
    replay_from(site, ReplayFrom::Unserved, read)
}

pub fn replay_from(site: &Site, from: ReplayFrom, read: impl FnOnce()) -> (slabwire::Result<()>, String) {
    let file = site.file.clone();
    let (ended, end) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let said = Mutex::new(String::new());
        let tell = |news: String| said.lock().unwrap().push_str(&news);
        let outcome = slabwire_tools::replay(&file, &file.with_file_name("spool"), from, tell);
        ended.send((outcome, said.into_inner().unwrap()))
    });
    read();
    end.recv_timeout(PATIENCE).unwrap()
}

fn fill(site: &Site, steps: u64, ranks: usize) {
    let write = |writer: &mut Writer, rank| {
        (0..steps).for_each(|index| write_step(writer, index, 10_000, (rank, ranks)).unwrap())
    };
    site.couple((ranks, write), (0, |_, _| {}));
}

#[test]
fn a_late_reader_gets_what_went_to_disk_and_nothing_is_left() {
    let site = Site::new(&SPOOLING.replace("0s", "60s"));
    let mut writer = site.writer(0, 1);
    (0..200).for_each(|index| write_step(&mut writer, index, 10_000, (0, 1)).unwrap());
    assert!(files(&site).iter().all(|file| file.metadata().unwrap().permissions().mode() & 0o777 == 0o600));
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(read_to_end(&mut site.reader(Policy::All, 0, 1)), Vec::from_iter(0..400)));
        (200..400).for_each(|index| write_step(&mut writer, index, 10_000, (0, 1)).unwrap());
        assert_eq!(writer.close().unwrap().spooled, 0);
    });
    assert_eq!(files(&site), [] as [PathBuf; 0]);
}

#[test]
fn a_replay_is_the_same_run_for_any_number_of_ranks_and_resumes() {
    let site = Site::new(SPOOLING);
    let write = |writer: &mut Writer, rank: usize| {
        writer.describe("u", "units", "K").unwrap();
        writer.put_static("mesh", Block::new(&[rank as u8; 2], &[2]), &[4], &[rank]).unwrap();
        for index in 0..60 {
            writer.begin_step_at(2 * index, index as f64).unwrap();
            writer.put("u", Block::new(&[2 * index; 9000], &[9000]), &[27_000], &[9000 * rank]).unwrap();
            writer.append("ids", Block::new(&vec![rank as u8; rank], &[rank])).unwrap();
            writer.end_step().unwrap();
        }
    };
    site.couple((3, write), (0, |_, _| {}));
    let (outcome, _) = replay(&site, || {
        let mut reader = site.reader(Policy::All, 0, 1);
        let step = std::iter::repeat_with(|| next(&mut reader)).nth(9).unwrap();
        assert!(files(&site)[0].to_string_lossy().contains(&format!("sim-{:016x}", step.run())));
        assert_eq!((step.index(), step.time()), (18, Some(9.0)));
        assert_eq!(step.get("mesh", &Selection::all(), PATIENCE).unwrap().bytes(), [0, 0, 1, 2]);
        assert_eq!(step.get("ids", &Selection::all(), PATIENCE).unwrap().bytes(), [1, 2, 2]);
        assert_eq!(step.variables().last().unwrap().attributes()["units"], Attribute::from("K"));
        reader.close().unwrap();
        let read =
            |reader: &mut Reader, _| assert_eq!(read_to_end(reader), Vec::from_iter((20..120).step_by(2)));
        site.couple((0, |_, _| {}), (2, read));
    });
    assert_eq!(outcome, Ok(()));
    assert!(replay(&site, || {}).1.contains("Every whole step has been served"));
}

#[test]
fn a_damaged_step_is_void_and_the_others_are_served() {
    let site = Site::new(SPOOLING);
    fill(&site, 20, 2);
    let file = files(&site).into_iter().find(|file| file.ends_with("1.0.steps")).unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[5 * 80_000 + 40_000] ^= 1;
    bytes.truncate(18 * 80_000 + 40_000);
    std::fs::write(&file, bytes).unwrap();
    let (outcome, said) = replay(&site, || {
        let mut reader = site.reader(Policy::All, 0, 1);
        for index in 0..20 {
            match index {
                5 => {
                    assert_says(read_step(&mut reader), &["step 5 is void", "1.0.steps", "failed the check"])
                }
                18.. => assert_says(read_step(&mut reader), &["rank 1's part of it is missing"]),
                _ => assert_eq!(read_step(&mut reader), Ok(Some(index))),
            }
        }
        assert_eq!(read_step(&mut reader), Ok(None));
    });
    assert!(matches!(outcome, Err(Error::Spool(_))) && said.contains("cut short"), "{outcome:?} {said}");
}

#[test]
fn the_limit_holds_and_space_is_given_back() {
    let site = Site::new(&format!("{SPOOLING}\nspool_limit = \"2 MB\"\nwhen_full = \"error\""));
    let mut writer = site.writer(0, 1);
    let full = (0..100).find(|&index| write_step(&mut writer, index, 10_000, (0, 1)).is_err()).unwrap();
    assert!((30..40).contains(&full), "{full}");
    assert!(files(&site).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() < 2_000_000);
    writer.abort_step().unwrap();
    assert_says(writer.close(), &["spool_limit = 1.9 MiB"]);

    let site = Site::new(&format!("{}\nspool_limit = \"1 MB\"", SPOOLING.replace("0s", "60s")));
    let write = |writer: &mut Writer, _| {
        (0..300).for_each(|index| write_step(writer, index, 10_000, (0, 1)).unwrap())
    };
    site.couple((1, write), (1, |reader, _| assert_eq!(read_to_end(reader).len(), 300)));
}

#[test]
fn keep_for_can_narrow_to_variables_and_a_stride() {
    let site = Site::new(&SPOOLING.replace("\"view\"", "\"view variables=u stride=3\""));
    let write = |writer: &mut Writer, rank: usize| {
        writer.describe("u", "spacing", [1.0, 0.5]).unwrap();
        let cells = Vec::from_iter(28 * rank as u8..28 * (rank as u8 + 1));
        writer.begin_step(None).unwrap();
        for name in ["u", "v"] {
            writer.put(name, Block::new(&cells, &[4, 7]), &[8, 7], &[4 * rank, 0]).unwrap();
        }
        writer.end_step().unwrap();
    };
    site.couple((2, write), (0, |_, _| {}));
    let (outcome, _) = replay(&site, || {
        let mut reader = site.reader(Policy::All, 0, 1);
        let step = next(&mut reader);
        assert_eq!(values::<u8>(&step, "u"), [0, 3, 6, 21, 24, 27, 42, 45, 48]);
        assert!(step.variables().map(|variable| &variable.attributes()["spacing"]).eq([&[3.0, 1.5].into()]));
        reader.close().unwrap();
    });
    assert_eq!(outcome, Ok(()));
}

#[test]
fn with_manual_acks_a_restarted_reader_resumes_at_its_checkpoint() {
    let site = Site::keeping();
    let open =
        || Reader::open(&site.file, "sim", Policy::All, Options::new("view").set("ack", "manual")).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            site.couple(
                (1, |writer, _| (0..600).for_each(|i| write_step(writer, i, 1, (0, 1)).unwrap())),
                (0, |_, _| {}),
            )
        });
        let mut reader = open();
        for index in 0..400 {
            assert_eq!(next(&mut reader).index(), index);
            if index == 7 {
                reader.ack().unwrap();
            }
        }
        reader.close().unwrap();
        let mut reader = open();
        assert!(std::iter::from_fn(|| reader.next(PATIENCE).unwrap()).map(|step| step.index()).eq(8..600));
        reader.ack().unwrap();
        reader.close().unwrap();
    });
}

#[test]
fn a_following_reader_goes_on_after_a_close_and_after_an_abort() {
    let site = Site::new("keep_for = \"view\"\nfollow = true");
    let mut readers = [site.reader(Policy::All, 0, 2), site.reader(Policy::All, 1, 2)];
    let read = std::sync::Barrier::new(3);
    std::thread::scope(|scope| {
        for reader in &mut readers {
            scope.spawn(|| {
                let mut runs = std::collections::HashSet::new();
                for index in 0..3 {
                    let step = next(reader);
                    assert!(values::<u64>(&step, "u") == [index] && runs.insert(step.run()));
                    read.wait();
                }
            });
        }
        for index in 0..3 {
            let mut writer = site.writer(0, 1);
            write_step(&mut writer, index, 1, (0, 1)).unwrap();
            read.wait();
            if index == 0 {
                writer.close().unwrap();
            }
        }
    });
}

#[test]
fn ranks_spool_while_their_hub_is_out_of_reach() {
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let hub = format!("hub = \"{}\"", silent.local_addr().unwrap());
    let site = Site::new(&format!("{SPOOLING}\n{hub}"));
    fill(&site, 40, 3);
    std::fs::write(&site.file, std::fs::read_to_string(&site.file).unwrap().replace(&hub, "")).unwrap();
    let read = |reader: &mut Reader, _| assert_eq!(read_to_end(reader), Vec::from_iter(0..40));
    assert_eq!(replay(&site, || site.couple((0, |_, _| {}), (1, read))).0, Ok(()));
}

#[test]
fn files_of_two_runs_are_not_mixed() {
    let sites = [Site::new(SPOOLING), Site::new(SPOOLING)];
    let [ours, theirs] = sites.each_ref().map(|site| {
        fill(site, 2, 2);
        files(site).into_iter().find(|file| file.ends_with("1.0.steps")).unwrap()
    });
    std::fs::copy(theirs, ours).unwrap();
    assert_says(replay(&sites[0], || {}).0, &["1.0.steps", "another run"]);
}

#[test]
fn a_put_that_a_narrowed_stream_has_no_room_for_leaves_no_trace() {
    let site = Site::new("keep_for = \"late variables=ids\"\nmemory = \"1 MiB\"\nwhen_full = \"error\"");
    let mut writer = site.writer(0, 1);
    let rows = vec![7u8; 200_000];
    for _ in 0..2 {
        writer.begin_step(None).unwrap();
        writer.append("ids", Block::new(&rows, &[rows.len()])).unwrap();
        writer.end_step().unwrap();
    }
    writer.begin_step(None).unwrap();
    assert_says(writer.append("ids", Block::new(&rows, &[rows.len()])), &["late"]);
    writer.append("ids", Block::new(&[1u8], &[1])).unwrap();
    writer.end_step().unwrap();
    let mut reader = site.reader(Policy::Latest, 0, 1);
    let last = std::iter::repeat_with(|| next(&mut reader)).find(|step| step.index() == 2).unwrap();
    assert_eq!(last.get("ids", &Selection::all(), PATIENCE).unwrap().bytes(), [1]);
}

#[test]
fn writers_that_are_dropped_at_once_leave_every_step_that_all_had_ended() {
    for ranks in [1, 3] {
        let site = Site::new(SPOOLING);
        std::thread::scope(|scope| {
            for rank in 0..ranks {
                let site = &site;
                scope.spawn(move || {
                    let mut writer = site.writer(rank, ranks);
                    (0..30).for_each(|index| write_step(&mut writer, index, 10_000, (rank, ranks)).unwrap());
                    writer.begin_step(None).unwrap();
                });
            }
        });
        let (outcome, _) = replay(&site, || {
            let mut reader = site.reader(Policy::All, 0, 1);
            (0..30).for_each(|index| assert_eq!(read_step(&mut reader), Ok(Some(index))));
            assert_says(read_step(&mut reader), &["at step 30", "the run did not close"]);
        });
        assert!(matches!(outcome, Err(Error::PeerLost { .. })));
    }
}
