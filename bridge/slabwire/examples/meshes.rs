//! Writes a small mesh, some particles and an adaptive grid from three ranks, or reads and prints them. The tests pair it
//! with the same program in each other language.
//!
//! `mpiexec -n 3 meshes write` and `meshes read`, under Open MPI, beside a `run.toml`.

use slabwire::{
    Array, Association, Block, CellType, Element, FOREVER, MeshSelection, Options, Piece, Policy, Reader,
    Result, Selection, Writer,
};

fn main() -> Result<()> {
    let rank = std::env::var("OMPI_COMM_WORLD_RANK").ok().and_then(|value| value.parse().ok());
    if std::env::args().any(|argument| argument == "write") { write(rank.unwrap_or(0)) } else { read() }
}

fn write(rank: i32) -> Result<()> {
    let k = rank / 2;
    let points = [[0, 0], [2, 0], [2, 1], [0, 1], [1, 2]].map(|[x, y]| [x + 2 * k, y].map(f64::from));
    let mut writer = Writer::open("run.toml", Options::new("sim").set("keep_for", "view"))?;
    writer.begin_step(None)?;
    if rank != 1 {
        let ids = [0, 1, 11, 10, 20].map(|id| id + k);
        let piece = Piece::new(Block::new(points.as_flattened(), &[5, 2]))
            .cells(CellType::Quad, Block::new(&[0, 1, 2, 3], &[1, 4]))
            .cells(CellType::Triangle, Block::new(&[3, 2, 4], &[1, 3]))
            .global_ids(Block::new(&ids, &[5]));
        writer.put_static_mesh("roof", piece)?;
        writer.put_field(
            "roof",
            "T",
            Block::new(&points.map(|[x, y]| x + 10.0 * y), &[5]),
            Association::Points,
        )?;
        writer.put_field(
            "roof",
            "material",
            Block::new(&[10 * k + 1, 10 * k + 2], &[2]),
            Association::Cells,
        )?;
    }
    writer.put_mesh("atoms", Piece::new(Block::new(&[f64::from(rank), 5.0, 6.0], &[1, 3])))?;
    writer.put_field("atoms", "type", Block::new(&[rank], &[1]), Association::Points)?;
    match rank {
        0 => writer.put_level("rho", 0, Block::new(&[1.0, 2.0, 3.0, 4.0], &[2, 2]), &[2, 2], &[0, 0])?,
        2 => writer.put_level("rho", 1, Block::new(&[8.0, 9.0], &[1, 2]), &[2, 4], &[0, 2])?,
        _ => {}
    }
    writer.end_step()?;
    writer.close().map(drop)
}

fn read() -> Result<()> {
    let mut reader = Reader::open("run.toml", "sim", Policy::All, Options::new("view"))?;
    reader.subscribe_mesh("roof", MeshSelection::all())?;
    reader.subscribe_mesh_as("right", "roof", MeshSelection::all().within([2.5, 0.0, 0.0], [9.0; 3]))?;
    reader.subscribe("rho", Selection::all())?;
    while let Some(step) = reader.next(FOREVER)? {
        let roof = step.mesh("roof")?;
        print::<f64>(&roof.points)?;
        print::<i64>(&roof.cells[&CellType::Triangle])?;
        print::<f64>(&roof.point_data["T"])?;
        print::<i32>(&roof.cell_data["material"])?;
        step.mesh("right")?.global_ids.iter().try_for_each(print::<i64>)?;
        print::<f64>(
            &step.get_mesh("atoms", &MeshSelection::all().filter("type", 2.0..=2.0), FOREVER)?.points,
        )?;
        print::<f64>(step.array("rho")?)?;
    }
    reader.close().map(drop)
}

fn print<T: Element + ToString>(array: &Array) -> Result<()> {
    println!("{}", Vec::from_iter(array.values::<T>()?.iter().map(T::to_string)).join(" "));
    Ok(())
}
