//! Ranks that are frozen, killed and forked. Each is this test program again, running [`play_a_part`].

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, Pid};
use slabwire::{Block, Error, Options, Policy, Reader, Selection, Writer};

use crate::site::*;

/// Killed when it is dropped.
struct Actor(Child);

impl Actor {
    fn start(site: &Site, part: &str) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["processes::play_a_part", "--exact", "--ignored", "--nocapture"]);
        command.env("PART", part).env("COUPLING", &site.file).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    fn wait_until_ready(&mut self) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("ready")));
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "the other tests of this file run it"]
fn play_a_part() {
    let (Ok(part), Ok(file)) = (std::env::var("PART"), std::env::var("COUPLING")) else { return };
    let _open: Box<dyn std::any::Any> = match &*part {
        "reader" => {
            let mut reader = Reader::open(file, "sim", Policy::Latest, Options::new("view")).unwrap();
            reader.subscribe("u", Selection::all()).unwrap();
            read_step(&mut reader).unwrap();
            println!("ready");
            return drop(read_to_end(&mut reader));
        }
        "forker" => return fork_with(Writer::open(file, Options::new("sim")).unwrap()),
        rank => {
            let rank = rank.parse().unwrap();
            let mut writer = Writer::open(file, Options::new("sim").rank(rank, 2)).unwrap();
            (0..3).for_each(|index| write_step(&mut writer, index, 10, (rank, 2)).unwrap());
            writer.begin_step(None).unwrap();
            writer.put("u", Block::new(&[3u64; 10], &[10]), &[20], &[10 * rank]).unwrap();
            Box::new(writer)
        }
    };
    std::io::stdin().lines().next();
}

#[allow(unsafe_code)]
fn fork_with(mut writer: Writer) {
    // SAFETY: glibc keeps its allocator usable in the child, which needs nothing else.
    match unsafe { nix::unistd::fork() }.unwrap() {
        ForkResult::Child => {
            let is_refused =
                writer.begin_step(None).is_err_and(|error| error.to_string().contains("after fork"));
            drop(writer);
            std::process::exit(i32::from(!is_refused));
        }
        ForkResult::Parent { child } => {
            assert_eq!(
                nix::sys::wait::waitpid(child, None),
                Ok(nix::sys::wait::WaitStatus::Exited(child, 0))
            );
            write_step(&mut writer, 0, 1, (0, 1)).unwrap();
            writer.close().unwrap();
        }
    }
}

#[test]
fn use_after_fork_is_an_error_and_the_parent_goes_on() {
    let site = Site::new("");
    assert!(Actor::start(&site, "forker").0.wait().unwrap().success());
}

#[test]
fn a_frozen_or_killed_reader_changes_nothing_and_another_gets_true_step_numbers() {
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        let site = Site::new("memory = \"8 MiB\"\nlinger = \"200ms\"");
        let mut writer = site.writer(0, 1);
        let mut first = Actor::start(&site, "reader");
        write_step(&mut writer, 0, 100_000, (0, 1)).unwrap();
        first.wait_until_ready();
        kill(Pid::from_raw(first.0.id() as i32), signal).unwrap();
        (1..=300).for_each(|index| write_step(&mut writer, index, 100_000, (0, 1)).unwrap());
        let mut second = site.reader(Policy::Latest, 0, 1);
        assert_eq!(read_step(&mut second), Ok(Some(300)));
        second.close().unwrap();
        assert_eq!(writer.close().map(|summary| (summary.steps, summary.skipped)), Ok((301, 0)));
    }
}

#[test]
fn no_part_of_a_step_arrives_if_a_rank_is_killed_in_it() {
    for victim in 0..2 {
        let site = Site::new("keep_for = \"view\"\npeer_timeout = \"1s\"");
        let mut writer = site.writer(1 - victim, 2);
        let actor = Actor::start(&site, &victim.to_string());
        (0..5).for_each(|index| write_step(&mut writer, index, 10, (1 - victim, 2)).unwrap());
        let mut reader = site.reader(Policy::All, 0, 1);
        (0..3).for_each(|index| assert_eq!(read_step(&mut reader), Ok(Some(index))));
        drop(actor);
        assert_says(read_step(&mut reader), &[&format!("rank {victim} of job \"sim\" at step 3")]);
        assert!(matches!(writer.close(), Err(Error::PeerLost { rank, .. }) if rank == victim));
    }
}

#[test]
fn after_everything_is_killed_a_new_launch_works_with_the_reader_first() {
    let site = Site::keeping();
    let mut actors = ["reader", "0", "1"].map(|part| Actor::start(&site, part));
    actors[0].wait_until_ready();
    actors.iter_mut().for_each(|actor| kill(Pid::from_raw(actor.0.id() as i32), Signal::SIGSTOP).unwrap());
    drop(actors);
    let mut reader = site.reader(Policy::All, 0, 1);
    let mut writers = [site.writer(1, 2), site.writer(0, 2)];
    (0..2).for_each(|place| write_step(&mut writers[place], 7, 10, (1 - place, 2)).unwrap());
    assert_eq!(read_step(&mut reader), Ok(Some(7)));
}
