//! The settings for speed change nothing else.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Instant;

use slabwire::{Axis, Block, Complex64, Options, Policy, Reader, Selection, Writer};

use crate::site::*;

fn wave(cell: usize) -> f64 {
    match cell % 1001 {
        0 => f64::NAN,
        1 => f64::NEG_INFINITY,
        2 => 1e300,
        _ => (cell as f64 / 300.0).sin(),
    }
}

/// Checks that there are as many values as were sent, and that each has the same bits or lies within `error`.
fn assert_near(got: Vec<f64>, sent: impl Iterator<Item = f64>, error: f64) {
    let sent = Vec::from_iter(sent);
    assert_eq!(got.len(), sent.len());
    for (place, (got, sent)) in got.into_iter().zip(sent).enumerate() {
        let is_near = got.to_bits() == sent.to_bits() || (got - sent).abs() <= error;
        assert!(is_near, "value {place} is {got}, but {sent} was sent");
    }
}

/// Counts this machine's open TCP connections to a port.
fn connections_to(port: u16) -> usize {
    const ESTABLISHED: &str = "01";
    let tables = ["tcp", "tcp6"]
        .map(|table| std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let rows =
        tables.iter().flat_map(|table| table.lines()).map(|row| Vec::from_iter(row.split_whitespace()));
    let to_port = rows.filter(|row| row[2].ends_with(&format!(":{port:04X}")) && row[3] == ESTABLISHED);
    to_port.map(|row| row[1]).collect::<BTreeSet<_>>().len()
}

/// Three ranks hold 0, 1 and 2 thirds of the rows, and the last of three readers selects none.
fn compressed(setting: &str, [u_error, f_error]: [f64; 2], least_gain: f64) {
    let site = Site::new(&format!("keep_for = \"view\"\nchunk_size = 50001\ncompression = {setting}"));
    let write = |writer: &mut Writer, rank: usize| {
        let rows = [0..0, 0..20, 20..60][rank].clone();
        let cells = rows.start * 2000..rows.end * 2000;
        let count = [rows.len(), 2000];
        let start = [rows.start, 0];
        let u = Vec::from_iter(cells.clone().map(wave));
        writer.put_static("mesh", Block::new(&u, &count), &[60, 2000], &start).unwrap();
        writer.begin_step(None).unwrap();
        writer.put("u", Block::new(&u, &count), &[60, 2000], &start).unwrap();
        writer
            .put("f", Block::new(&Vec::from_iter(u.iter().map(|&u| u as f32)), &count), &[60, 2000], &start)
            .unwrap();
        writer.append("z", Block::new(&vec![Complex64 { re: 0.3, im: f64::NAN }; rank], &[rank])).unwrap();
        writer
            .append("ids", Block::new(&Vec::from_iter(cells.map(|cell| cell as i16)), &[count[0] * 2000]))
            .unwrap();
        writer.end_step().unwrap();
    };
    site.couple(
        (3, write),
        (3, |reader, rank| {
            let rows = [0..30, 30..60, 0..0][rank].clone();
            for name in ["u", "f"] {
                reader.subscribe(name, Selection::new([Axis::from(rows.clone())])).unwrap();
            }
            let step = next(reader);
            let cells = rows.start as usize * 2000..rows.end as usize * 2000;
            let received = reader.received_bytes().unwrap() as f64;
            let uncompressed = 12.0 * cells.len() as f64;
            assert_eq!(received > 0.0, !cells.is_empty());
            assert!(received * least_gain <= uncompressed, "{received} of {uncompressed} bytes");
            assert_eq!(step.array("u").unwrap().shape(), [cells.len() / 2000, 2000]);
            assert_near(values(&step, "u"), cells.clone().map(wave), u_error);
            let narrow = values::<f32>(&step, "f").into_iter().map(f64::from).collect();
            assert_near(narrow, cells.map(|cell| (wave(cell) as f32).into()), f_error);
            let get = |name| step.get(name, &Selection::all(), PATIENCE).unwrap();
            assert_near(get("mesh").values().unwrap().to_vec(), (0..120_000).map(wave), 0.0);
            assert!(
                get("ids").values::<i16>().unwrap().iter().copied().eq((0..120_000).map(|cell| cell as i16))
            );
            let parts = get("z").values::<Complex64>().unwrap().iter().flat_map(|z| [z.re, z.im]).collect();
            assert_near(parts, [0.3, f64::NAN].repeat(3).into_iter(), f_error);
        }),
    );
}

#[test]
fn lossless_compression_is_exact() {
    compressed("\"lossless\"", [0.0; 2], 1.1);
}

#[test]
fn lossy_compression_keeps_its_error_and_spares_statics_and_integers() {
    compressed("[\"1e-2\", \"u = 1e-4\"]", [1e-4, 1e-2], 10.0);
}

#[test]
fn steps_arrive_whole_over_several_links_encrypted_or_not() {
    for settings in ["links = 3", "encrypt = false", "encrypt = false\nlinks = 4\nchunk_size = \"1 MiB\""] {
        Site::new(&format!("keep_for = \"view\"\ntransport = \"tcp\"\n{settings}")).couple(
            (2, |writer, rank| {
                (0..30).for_each(|index| write_step(writer, index, 300_000, (rank, 2)).unwrap())
            }),
            (2, |reader, _| assert!(read_to_end(reader).into_iter().eq(0..30))),
        );
    }
}

#[test]
fn links_is_the_number_of_connections_beside_the_one_for_control() {
    for links in [1, 3] {
        let site = Site::new(&format!("transport = \"tcp\"\nlinks = {links}"));
        let mut writer = site.writer(0, 1);
        let mut reader = site.reader(Policy::Latest, 0, 1);
        write_step(&mut writer, 0, 300_000, (0, 1)).unwrap();
        assert_eq!(read_step(&mut reader), Ok(Some(0)));
        let route = slabwire_tools::status(&site.file).unwrap().remove(1).route.unwrap();
        let port = route.address.parse::<SocketAddr>().unwrap().port();
        // The further connections open in the background, and that of `status` closes there.
        let start = Instant::now();
        while connections_to(port) != links + 1 {
            assert!(start.elapsed() < PATIENCE, "{} connections for links = {links}", connections_to(port));
        }
    }
}

/// No machine is slow enough to fail this: it is a least time.
#[test]
fn max_rate_holds_for_all_of_a_rank_s_readers_together() {
    let start = Instant::now();
    Site::new("keep_for = \"view\"\nmax_rate = \"32 Mbit/s\"").couple(
        (1, |writer, _| write_step(writer, 0, 500_000, (0, 1)).unwrap()),
        (2, |reader, _| assert_eq!(read_to_end(reader), [0])),
    );
    assert!(start.elapsed().as_secs_f64() > 1.8);
}

#[test]
fn max_rate_holds_for_messages() {
    let start = Instant::now();
    Site::new("max_rate = \"32 Mbit/s\"").groups(&[1, 1], |group| {
        if group.rank() == 0 {
            group.send(&vec![1u8; 4_000_000], 1, 0, PATIENCE).unwrap();
        } else {
            assert_eq!(group.recv::<u8>(None, None, PATIENCE).unwrap().1.count, 4_000_000);
            assert!(start.elapsed().as_secs_f64() > 0.8);
        }
        group.close(PATIENCE).unwrap();
    });
}

#[test]
fn thread_cpus_places_the_background_threads_and_no_other() {
    let allowed = |thread: &std::path::Path| {
        let status = std::fs::read_to_string(thread.join("status")).unwrap_or_default();
        status.lines().find_map(|line| Some(line.strip_prefix("Cpus_allowed_list:")?.trim().to_owned()))
    };
    let own = allowed("/proc/thread-self".as_ref()).unwrap();
    let last = own.rsplit([',', '-']).next().unwrap();
    let site = Site::new("keep_for = \"view\"\nspool = \"spool\"");
    let open = |cpus: &str| Writer::open(&site.file, Options::new("sim").set("thread_cpus", cpus));
    let mut writer = open(last).unwrap();
    let mut reader =
        Reader::open(&site.file, "sim", Policy::All, Options::new("view").set("compression", "lossless"))
            .unwrap();
    reader.subscribe("u", Selection::all()).unwrap();
    write_step(&mut writer, 0, 10, (0, 1)).unwrap();
    next(&mut reader);
    let threads = std::fs::read_dir("/proc/self/task").unwrap().map(|thread| thread.unwrap().path());
    let placed = threads.filter(|thread| allowed(thread).as_deref() == Some(last));
    let names = Vec::from_iter(placed.filter_map(|thread| std::fs::read_to_string(thread.join("comm")).ok()));
    assert!(
        ["slabwire\n", "slabwire-spool\n", "slabwire-worker\n"]
            .iter()
            .all(|name| names.contains(&name.to_string())),
        "{names:?}"
    );
    assert_eq!(allowed("/proc/thread-self".as_ref()), Some(own.clone()));
    assert_says(open("1023"), &["thread_cpus = [1023]", "scheduler"]);
}

#[test]
fn what_was_tuned_stands_in_for_the_defaults_and_a_damaged_file_is_named() {
    let site = Site::new("links = 2");
    let found =
        [("transport", "tcp".to_owned()), ("links", "4".to_owned()), ("chunk_size", "64 KiB".to_owned())];
    let (path, overridden) = slabwire_tools::save_tuned(&site.file, &found).unwrap();
    assert!(overridden.contains(&"links") && !overridden.contains(&"chunk_size"));
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::Latest, 0, 1);
    write_step(&mut writer, 0, 10, (0, 1)).unwrap();
    next(&mut reader);
    assert_eq!(slabwire_tools::status(&site.file).unwrap()[1].route.as_ref().unwrap().transport, "tcp");
    for text in ["links 4", "format = 1\nencrypt = false", "format = 1\nvia = \"true\""] {
        std::fs::write(&path, text).unwrap();
        assert_says(Writer::open(&site.file, Options::new("other")), &["run.tuned.toml", "slabwire tune"]);
    }
}
