//! Uses all that the release made public in `slabwire` and `slabwire-mpi`. It runs on two ranks.
//!
//! This program is frozen. If it stops compiling or passing, so do users' programs: mend the library.

#![allow(deprecated, reason = "a deprecated call must still work")]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::rc::{Rc, Weak};
use std::time::Duration;

use mpi::topology::{CartesianCommunicator, SimpleCommunicator};
use slabwire::{
    Array, Attribute, Axis, Block, Complex32, Complex64, Distribution, Element, ElementType, Error, FOREVER,
    Field, Group, Node, Operation, Options, Parameter, Policy, Reader, Record, RecordType, Request, Result,
    Selection, SelectionError, Spread, Status, Step, Summary, Variable, Writer,
};
use slabwire_mpi::Communicator;

const INSTANT: Duration = Duration::from_millis(10);

#[derive(Debug, Default, Clone, PartialEq, Record)]
struct Point {
    x: f32,
    r#type: bool,
}

#[derive(Debug, PartialEq, Record)]
struct Particle {
    id: i64,
    velocity: [f64; 2],
    at: Point,
}

#[derive(Default, Node)]
struct Vertex {
    id: u32,
    name: String,
    at: Point,
    bends: Vec<Point>,
    next: Option<Rc<RefCell<Vertex>>>,
    previous: Weak<RefCell<Vertex>>,
    children: [Option<Rc<RefCell<Vertex>>>; 2],
    neighbours: Vec<Rc<RefCell<Vertex>>>,
    label: Rc<RefCell<Label>>,
}

#[derive(Default, Node)]
struct Label {
    colour: u8,
}

/// Users may implement the trait, so it cannot gain a method that has no default.
struct Alone;

impl Communicator for Alone {
    fn place(&self) -> (usize, usize) {
        (0, 1)
    }

    fn broadcast(&self, _: &mut [u8]) {}

    fn maximum(&self, value: u64) -> u64 {
        value
    }
}

fn main() -> Result<()> {
    let universe = mpi::initialize().expect("MPI starts");
    let world = universe.world();
    assert_eq!(world.maximum(world.place().0 as u64), 1);
    traits();
    values()?;
    stream(&world)?;
    messages(&world)?;
    errors(&format!("alone{}", world.place().0))?;
    println!("rank {} has passed", world.place().0);
    Ok(())
}

fn particle(id: usize) -> Particle {
    Particle { id: id as i64, velocity: [0.5, -1.0], at: Point { x: 2.0, r#type: true } }
}

/// Compiles only while each type has the traits that it was released with.
fn traits() {
    macro_rules! have {
        ($($type:ty),* => $($bounds:tt)*) => {{
            fn check<T: $($bounds)*>() {}
            $(check::<$type>();)*
        }};
    }
    have!(Writer, Reader, Step, Array, Group => Debug + Send + Sync);
    have!(Request<f64> => Debug + Send);
    have!(Options, Block => Debug + Clone + Send + Sync);
    have!(Attribute, Variable, Parameter, Error => Debug + Clone + PartialEq + Send + Sync);
    have!(Summary, Selection, Distribution, SelectionError => Debug + Clone + Eq + Send + Sync);
    have!(Axis, Spread, Policy, Status, Operation => Debug + Copy + Eq + Send + Sync);
    have!(ElementType, RecordType, Field => Debug + Clone + Eq + Hash + Send + Sync);
    have!(ElementType, RecordType, Policy => Display);
    have!(Complex32, Complex64 => Debug + Copy + Default + PartialEq);
    have!(Error, SelectionError => std::error::Error + 'static);
    have!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, Complex32, Complex64 => Element + Record);
    have!(SimpleCommunicator, CartesianCommunicator => Communicator);
    have!(Vertex => Node);
}

fn values() -> Result<()> {
    use ElementType::{Bool, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let types = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, Complex32::TYPE, Complex64::TYPE];
    let names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128";
    assert!(types.iter().map(ElementType::name).eq(names.split(' ')));
    assert!(types.iter().map(ElementType::size).eq([1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 8, 16]));
    assert!(types.iter().all(|element| ElementType::ALL.contains(element)));
    assert_eq!(types[11..], [ElementType::Complex32, ElementType::Complex64]);
    assert_eq!(Complex32 { re: 0.0, im: 0.0 }, Complex32::default());

    let field = Field { name: "v".into(), element: F32, shape: vec![2], offset: 0 };
    let record = RecordType::new(8, [field.clone()])?;
    assert_eq!((record.size(), record.fields()), (8, &[field][..]));
    assert_eq!(ElementType::Record(record).size(), 8);

    assert_eq!(Attribute::from("K"), Attribute::Text("K".into()));
    assert_eq!(Attribute::from(["a"]), Attribute::Texts(vec!["a".into()]));
    assert_eq!(Attribute::from(3), Attribute::Integer(3));
    assert_eq!(Attribute::from(&[3i64][..]), Attribute::Integers(vec![3]));
    assert_eq!(Attribute::from(0.5), Attribute::Number(0.5));
    assert_eq!(Attribute::from([0.5]), Attribute::Numbers(vec![0.5]));
    assert_eq!(Attribute::from(true), Attribute::Boolean(true));

    for policy in [Policy::Latest, Policy::All] {
        // Users may match both policies with no wildcard.
        let name = match policy {
            Policy::Latest => "latest",
            Policy::All => "all",
        };
        assert_eq!((name.parse().ok(), &*policy.to_string()), (Some(policy), name));
    }

    let slice = |start, stop| Axis::Slice { start, stop, step: 1 };
    let written = Selection::new([2.into(), (1..3).into(), (1..).into(), (..3).into(), (..).into()]);
    let expected =
        [Axis::Index(2), slice(Some(1), Some(3)), slice(Some(1), None), slice(None, Some(3)), Axis::ALL];
    assert_eq!(written.axes(), expected);
    assert_eq!(Selection::default(), Selection::all());
    assert_eq!(Selection::share().axes(), [Axis::Share]);
    let left = Selection::hyperslab([0], [1], [5], [1]);
    let right = Selection::new([Axis::Slab { start: 3, stride: 1, count: 4, block: 1 }]);
    assert_eq!(left.union(&right)?.elements()?, 7);
    assert_eq!(left.intersection(&right)?.elements()?, 2);
    assert_eq!(left.difference(&right)?.elements()?, 3);
    assert_eq!(left.symmetric_difference(&right)?.elements()?, 5);
    let refusal: SelectionError = written.elements().unwrap_err();
    assert!(matches!(Error::from(refusal), Error::Invalid(_)));

    let darray = Distribution::darray(1, &[5, 4], &[Spread::Block, Spread::Cyclic(1)], &[2, 1], true)?;
    assert_eq!(darray.shape(), Some(&[4, 5][..]));
    assert_eq!(darray.local_shape(&[4, 5])?, [4, 2]);
    let matrix = Distribution::scalapack(&[1, 0, 5, 4, 2, 2, 0, 0, 3], [2, 1], [0, 0])?;
    assert_eq!(matrix.local_shape(&[4, 5])?, [4, 3]);
    Ok(())
}

fn stream(world: &SimpleCommunicator) -> Result<()> {
    let rank = world.place().0;
    let own = rank as f64;
    let cyclic = Distribution::new(&[Spread::Cyclic(1)], &[2], rank)?;
    let mut writer = Writer::open("run.toml", slabwire_mpi::options("sim", world).set("keep_for", "view"))?;
    let options = Options::new("view").rank(rank, 2).launch("one").set("ack", "manual");
    let mut reader = Reader::open(std::path::PathBuf::from("run.toml"), "sim", Policy::All, options)?;

    writer.describe("u", "units", "K")?;
    writer.describe("u", "spacing", [1.0, 2.0])?;
    writer.declare("feed", 0.5, 0.0..=1.0)?;
    slabwire_mpi::steer(&mut writer, world, FOREVER)?;
    writer.put_static("height", Block::new(&[rank as u8], &[1]), &[3], &[rank])?;
    writer.put_static_distributed("dealt once", Block::new(&[own, own + 2.0], &[2]), &[4], &cyclic)?;
    writer.begin_step_at(5, 0.25)?;
    assert!(writer.wants("u")?);
    let padded = [-1.0, own, own + 0.5, -1.0];
    writer.put("u", Block::new(&padded, &[1, 2]).inside(&[1, 4], &[0, 1]), &[2, 2], &[rank, 0])?;
    let backwards = Block::from_bytes(&[0, 1, 0, 2], ElementType::I16, &[2]).strided(&[-2], 2).big_endian();
    writer.put("swapped", backwards, &[2], &[0])?;
    writer.put("wave", Block::new(&[Complex64 { re: 1.0, im: 2.0 }], &[]), &[], &[])?;
    writer.put_distributed("dealt", Block::new(&[own, own + 2.0], &[2]), &[4], &cyclic)?;
    writer.append("particles", Block::records(&[particle(rank)], &[1])?)?;
    writer.end_step()?;
    writer.begin_step(None)?;
    writer.abort_step()?;
    writer.begin_step(None)?;
    writer.end_step()?;

    let variables: Vec<Variable> = reader.variables(FOREVER)?;
    assert!(variables.iter().any(|variable| variable.name() == "height" && variable.is_static()));
    reader.subscribe("u", Selection::share())?;
    reader.subscribe_as("mine", "dealt", Selection::all().distributed(cyclic))?;
    reader.subscribe("wave", Selection::all())?;
    reader.unsubscribe("wave")?;
    let mut step: Step = slabwire_mpi::next(&mut reader, world, FOREVER)?.expect("the first step");
    assert_eq!((step.index(), step.time(), step.is_steerable()), (5, Some(0.25), true));
    assert!(step.age() > Duration::ZERO);
    assert_eq!((step.names().count(), step.selection("u")?), (2, &Selection::share()));
    let find = |name| step.variables().find(|variable| variable.name() == name).expect("it was put");
    assert_eq!((find("u").shape(), find("u").element_type()), (&[2, 2][..], &ElementType::F64));
    assert!(find("particles").is_appended() && !find("u").is_appended());
    let attributes: &BTreeMap<String, Attribute> = find("u").attributes();
    assert_eq!(attributes["units"].text(), Some("K"));
    assert_eq!(attributes["spacing"].numbers(), Some(vec![1.0, 2.0]));
    let feed: &Parameter = &step.parameters()[0];
    assert_eq!((feed.name(), feed.value(), feed.range()), ("feed", 0.5, 0.0..=1.0));
    assert_eq!(feed.element_type(), &ElementType::F64);

    let u: &Array = step.array("u")?;
    assert_eq!((u.shape(), u.start(), u.element_type()), (&[1, 2][..], &[rank, 0][..], &ElementType::F64));
    assert_eq!(u.values::<f64>()?, [own, own + 0.5]);
    let whole = |name| step.get(name, &Selection::all(), FOREVER);
    let height = whole("height")?;
    assert_eq!((height.bytes(), height.missing()), (&[0, 1, 0][..], 1));
    assert_eq!(height.missing_mask(), [false, false, true]);
    assert_eq!(whole("swapped")?.values::<i16>()?, [2, 1]);
    assert_eq!(whole("wave")?.values::<Complex64>()?, [Complex64 { re: 1.0, im: 2.0 }]);
    assert_eq!(whole("dealt once")?.values::<f64>()?, [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(whole("particles")?.records::<Particle>()?, [particle(0), particle(1)]);
    let column = step.get("u", &Selection::new([Axis::New, Axis::Ellipsis, Axis::every(-2)]), FOREVER)?;
    assert_eq!((column.shape(), column.values::<f64>()?), (&[1, 2, 1][..], &[0.5, 1.5][..]));
    assert!(matches!(step.array("none"), Err(Error::UnknownVariable { step: 5, .. })));
    let mut mine: Array = step.take("mine")?;
    mine.bytes_mut()[..8].fill(0);
    assert_eq!(mine.values::<f64>()?, [0.0, own + 2.0]);
    assert!(reader.received_bytes()? >= 32u64);

    let last = reader.next(FOREVER)?.expect("the last step");
    assert_eq!((last.index(), last.time(), last.skipped(), last.run()), (7, None, 1, step.run()));
    reader.ack()?;

    // Both ranks get the same answers from `steer`, so they leave these loops together.
    if rank == 0 {
        reader.set_parameter("feed", 0.75)?;
        reader.pause()?;
    }
    while writer.steer(|bytes: &mut [u8]| world.broadcast(bytes), INSTANT).is_ok() {}
    if rank == 0 {
        while !reader.is_paused()? {}
        reader.single_step()?;
    }
    slabwire_mpi::steer(&mut writer, world, FOREVER)?;
    assert_eq!((writer.parameter("feed")?, writer.parameters()[0].value()), (0.75, 0.75));
    if rank == 0 {
        reader.resume()?;
    }
    slabwire_mpi::steer(&mut writer, world, FOREVER)?;
    reader.close()?;
    let Summary { steps, skipped, spooled, void, .. } = writer.close()?;
    assert_eq!((steps, skipped, spooled, void), (3u64, 0u64, 0u64, None::<String>));
    Ok(())
}

fn messages(world: &SimpleCommunicator) -> Result<()> {
    let group = Group::open("run.toml", &["pair"], slabwire_mpi::options("pair", world), FOREVER)?;
    let rank = group.rank();
    let other = 1 - rank;
    assert_eq!((rank, group.size(), group.ranks_of("pair")?), (world.place().0, 2, vec![0, 1]));
    assert_eq!(group.subgroup(1, &[1, 0])?.map(|turned| turned.rank()), Some(other));

    let mut receive: Request<Particle> = group.irecv(1, Some(other), Some(1))?;
    assert_eq!(receive.test()?, None);
    group.barrier(FOREVER)?;
    let mut sends = [group.isend(&[particle(rank)], other, 1)?];
    assert_eq!(Request::wait_all(&mut sends, FOREVER)?.len(), 1);
    let Status { rank: from, tag, count, .. } = receive.wait(FOREVER)?;
    assert_eq!((from, tag, count), (other, 1u64, 1usize));
    assert_eq!(receive.into_values()?, [particle(other)]);
    group.send(&[1u8, 2], other, 2, FOREVER)?;
    assert_eq!(group.probe(None, None, FOREVER)?.count, 2);
    assert_eq!(group.recv::<u8>(None, None, FOREVER)?.0, [1, 2]);
    group.send(&[1u8], other, 3, FOREVER)?;
    assert!(matches!(group.recv::<f64>(None, Some(3), FOREVER), Err(Error::Mismatch(_))));

    let root = Rc::new(RefCell::new(Vertex { name: "root".into(), ..Vertex::default() }));
    let bends = vec![particle(0).at];
    let leaf = Vertex { id: 7, bends, previous: Rc::downgrade(&root), ..Vertex::default() };
    let leaf = Rc::new(RefCell::new(leaf));
    root.borrow_mut().next = Some(leaf.clone());
    root.borrow_mut().neighbours.push(leaf);
    root.borrow().label.borrow_mut().colour = 9;
    group.send_linked(&root, other, 4, FOREVER)?;
    let root = group.recv_linked::<Vertex>(Some(other), Some(4), FOREVER)?.0.expect("a root");
    let leaf = root.borrow().next.clone().expect("a leaf");
    assert!(Rc::ptr_eq(&leaf, &root.borrow().neighbours[0]));
    assert!(leaf.borrow().previous.ptr_eq(&Rc::downgrade(&root)));
    assert_eq!((leaf.borrow().id, &leaf.borrow().bends[..]), (7, &[particle(0).at][..]));
    assert_eq!((&*root.borrow().name, root.borrow().label.borrow().colour), ("root", 9));

    let own = [rank as i32 + 2];
    assert_eq!(group.broadcast(&own, 1, FOREVER)?, [3]);
    assert_eq!(group.reduce(&own, Operation::Sum, 0, FOREVER)?, [&[5][..], &[]][rank]);
    assert_eq!(group.allreduce(&own, Operation::Product, FOREVER)?, [6]);
    assert_eq!(group.scan(&own, Operation::Max, FOREVER)?, own);
    assert_eq!(group.exscan(&own, Operation::Min, FOREVER)?, [&[][..], &[2]][rank]);
    assert_eq!(group.gather(&own, 0, FOREVER)?.concat(), [&[2, 3][..], &[]][rank]);
    assert_eq!(group.allgather(&own, FOREVER)?, [[2], [3]]);
    assert_eq!(group.scatter(&[&[2], &[3]], 0, FOREVER)?, own);
    assert_eq!(group.alltoall(&[own[0], 10 * own[0]], FOREVER)?, [[2, 3], [20, 30]][rank]);
    group.close(FOREVER)
}

fn errors(job: &str) -> Result<()> {
    let options = slabwire_mpi::options(job, &Alone);
    assert!(matches!(Writer::open("none.toml", options.clone()), Err(Error::Config(_))));
    let mut reader = Reader::open("run.toml", "nobody", Policy::Latest, options.clone())?;
    assert!(matches!(reader.next(INSTANT), Err(Error::Timeout { .. })));
    let mut writer = Writer::open("run.toml", options.set("memory", 1 << 20))?;
    assert!(matches!(writer.end_step(), Err(Error::Usage(_))));
    writer.begin_step(0.0)?;
    let count = [2 << 20];
    let result = writer.put("u", Block::new(&vec![0u8; count[0]], &count), &count, &[0]);
    assert!(matches!(result, Err(Error::TooLarge { .. })));

    // Users can build each variant and name all of its fields, so none of those may change.
    let text = || "this".to_owned();
    let all = [
        Error::Config(text()),
        Error::Invalid(text()),
        Error::Usage(text()),
        Error::UnknownVariable { name: text(), step: 1u64, remedy: text() },
        Error::Timeout { waiting_for: text(), after: INSTANT },
        Error::TooLarge { what: text(), needed: 2usize, limit: 1usize },
        Error::Full { readers: vec![text()] },
        Error::StepVoid { step: 1u64, reason: text() },
        Error::Overrun { job: text(), step: 1u64 },
        Error::PeerLost { job: text(), rank: 0usize, step: 1u64, cause: text() },
        Error::Undelivered { readers: vec![text()], steps: 1u64 },
        Error::Duplicate(text()),
        Error::Refused(text()),
        Error::Network(text()),
        Error::Internal(text()),
        Error::Spool(text()),
        Error::Mismatch(text()),
        Error::RankLost { job: text(), rank: 0usize, cause: text() },
    ];
    assert!(all.iter().all(|error| error.to_string().contains("this")));
    assert_ne!(Error::StepGone { step: 1u64 }, Error::Interrupted);
    Ok(())
}
