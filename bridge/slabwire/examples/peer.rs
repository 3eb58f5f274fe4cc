//! Writes a small 3-D array from any number of ranks, or reads and checks it on two. The tests pair it with
//! the same program in each other language.
//!
//! `mpiexec -n 3 peer write` and `mpiexec -n 2 peer read`, under Open MPI, beside a `run.toml`.

use slabwire::{
    Axis, Block, Distribution, FOREVER, Options, Policy, Reader, Result, Selection, Spread, Writer,
};

fn main() -> Result<()> {
    let number = |name| std::env::var(name).ok().and_then(|value| value.parse().ok());
    let rank = number("OMPI_COMM_WORLD_RANK").unwrap_or(0);
    let ranks = number("OMPI_COMM_WORLD_SIZE").unwrap_or(1);
    if std::env::args().any(|argument| argument == "write") { write(rank, ranks) } else { read(rank) }
}

fn value(step: u64, i: usize, j: usize, k: usize) -> f64 {
    (1000 * step as usize + 100 * i + 10 * j + k) as f64
}

fn write(rank: usize, ranks: usize) -> Result<()> {
    let rows = 7 * rank / ranks..7 * (rank + 1) / ranks;
    let mut writer = Writer::open("run.toml", Options::new("sim").set("keep_for", "view"))?;
    writer.describe("u", "units", "K")?;
    writer.describe("u", "spacing", [1.0, 2.0, 4.0])?;
    writer.put_static("x", Block::new(&[0.75f32, 0.5, 0.25], &[3]), &[3], &[0])?;
    let dealt = Distribution::new(&[Spread::Block, Spread::Cyclic(2)], &[1, ranks], rank)?;
    let w: Vec<i16> =
        (0..40).filter(|n| n % 10 < 9 && n % 10 / 2 % ranks == rank).map(|n| n as i16).collect();
    writer.put_static_distributed("w", Block::new(&w, &dealt.local_shape(&[4, 9])?), &[4, 9], &dealt)?;
    for step in 0..3 {
        let u: Vec<f64> =
            rows.clone().flat_map(|i| (0..15).map(move |n| value(step, i, n / 3, n % 3))).collect();
        writer.begin_step(step as f64 / 2.0)?;
        writer.put("u", Block::new(&u, &[rows.len(), 5, 3]), &[7, 5, 3], &[rows.start, 0, 0])?;
        writer.append("ids", Block::new(&vec![rank as i32; rank], &[rank]))?;
        writer.end_step()?;
    }
    writer.close().map(drop)
}

fn read(rank: usize) -> Result<()> {
    let mut reader = Reader::open("run.toml", "sim", Policy::All, Options::new("view"))?;
    assert_eq!(reader.variables(FOREVER)?[1].attributes()["spacing"], [1.0, 2.0, 4.0].into());
    reader.subscribe("u", Selection::new([Axis::every(2), Axis::Share, Axis::Index(1)]))?;
    reader.subscribe("ids", Selection::all())?;
    let dealt = Distribution::new(&[Spread::Cyclic(1), Spread::Block], &[2, 1], rank)?;
    reader.subscribe("w", Selection::all().distributed(dealt))?;
    let square = |start| Selection::hyperslab(start, [1, 1], [2, 2], [1, 1]);
    let corners = square([0, 1]).symmetric_difference(&square([1, 2]))?;
    for index in 0..3 {
        let step = reader.next(FOREVER)?.expect("there are three steps");
        assert_eq!((step.index(), step.time()), (index, Some(index as f64 / 2.0)));
        let u = [0, 2, 4, 6]
            .into_iter()
            .flat_map(|i| (3 * rank..3 + 2 * rank).map(move |j| value(index, i, j, 1)));
        assert_eq!(step.array("u")?.values::<f64>()?, u.collect::<Vec<_>>());
        let w = (0..40).filter(|n| n % 10 < 9 && n / 10 % 2 == rank as i16);
        assert_eq!(step.array("w")?.values::<i16>()?, w.collect::<Vec<_>>());
        assert_eq!(step.get("w", &corners, FOREVER)?.values::<i16>()?, [1, 2, 11, 13, 22, 23]);
        assert_eq!(step.array("ids")?.values::<i32>()?, [1, 2, 2]);
        assert_eq!(step.get("x", &Selection::all(), FOREVER)?.values::<f32>()?, [0.75, 0.5, 0.25]);
    }
    reader.close()
}
