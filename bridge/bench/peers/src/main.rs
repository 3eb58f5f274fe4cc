//! Times unions, packing, plans and deposits. Rivals take turns, and each time is a median.

use std::hint::black_box;
use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use slabwire_peers::hdf5::{self, Operation, Space};
use slabwire_peers::{datatype, hyperslab, pattern};
use slabwire_slab::{Axis, Distribution, Method, Placement, Plan, Selection, Spread};

type Square = [[usize; 4]; 2];

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("unions") => unions(),
        Some("packing") => packing(),
        Some("plans") => plans(),
        Some("methods") => methods(),
        Some("deposit") => deposit(),
        _ => eprintln!("name one of unions, packing, plans, methods and deposit"),
    }
}

/// Returns each rival's median time in seconds. The one that goes first changes from round to round.
fn race<const N: usize>(rounds: usize, rivals: [&mut dyn FnMut(); N]) -> [f64; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for turn in (0..rounds).flat_map(|round| (0..N).map(move |place| (round + place) % N)) {
        let start = Instant::now();
        rivals[turn]();
        times[turn].push(start.elapsed().as_secs_f64());
    }
    times.map(|mut times| *times.select_nth_unstable_by(rounds / 2, f64::total_cmp).1)
}

/// Makes disjoint rectangles of uneven sizes, one in each cell of a square grid or of a single column.
fn rectangles(count: usize, is_grid: bool, shuffled: bool) -> (Vec<Square>, [usize; 2]) {
    let side = if is_grid { count.isqrt() } else { 1 };
    let mut rng = fastrand::Rng::with_seed(1);
    let mut all: Vec<Square> =
        (0..count).map(|n| [n / side, n % side].map(|cell| [4 * cell, 1, 1, rng.usize(1..4)])).collect();
    if shuffled {
        rng.shuffle(&mut all);
    }
    (all, [4 * count.div_ceil(side), 4 * side])
}

fn unions() {
    fn ours(all: &[Square]) -> usize {
        let union = all[1..].iter().try_fold(hyperslab(&all[0]), |union, next| union.union(&hyperslab(next)));
        union.unwrap().elements().unwrap()
    }
    fn halves(all: &[Square], shape: &[usize]) -> Space {
        match all.split_at(all.len() / 2) {
            ([], [one]) => Space::new(shape, one),
            (low, high) => halves(low, shape).combine(Operation::H5S_SELECT_OR, &halves(high, shape)),
        }
    }
    println!("HDF5 {}", hdf5::version());
    for (order, is_grid, shuffled) in [
        ("in a column", false, false),
        ("in a column, shuffled", false, true),
        ("in a grid, shuffled", true, true),
    ] {
        let (all, shape) = rectangles(16_384, is_grid, shuffled);
        let count = ours(&all);
        let one_by_one = &mut || {
            let mut space = Space::new(&shape, &all[0]);
            all[1..].iter().for_each(|next| space.select(Operation::H5S_SELECT_OR, next));
            assert_eq!(space.elements(), count);
        };
        let [own, looped, halved] = race(
            3,
            [&mut || assert_eq!(ours(&all), count), one_by_one, &mut || {
                assert_eq!(halves(&all, &shape).elements(), count)
            }],
        );
        println!(
            "16,384 {order}: {:.1} ms; HDF5's loop takes {:.0}x that, and its halves {:.1}x",
            own * 1e3,
            looped / own,
            halved / own
        );
        let [few, many] = [100_000, 1_000_000].map(|count| rectangles(count, is_grid, shuffled).0);
        let [short, long] = race(7, [&mut || _ = black_box(ours(&few)), &mut || _ = black_box(ours(&many))]);
        println!("1,000,000 {order}: {:.0} ms, {:.1}x the time of 100,000", long * 1e3, long / short);
    }
}

fn packing() {
    let _universe = mpi::initialize().unwrap();
    let shape = [256; 3];
    let all = [0, 1, 1, 256];
    let one = [100, 1, 1, 1];
    let array: Vec<f64> = (0..1 << 24).map(f64::from).collect();
    let every = |stride: usize| [[0, stride, 256 / stride, 1]; 3];
    for (case, slabs) in [
        ("plane of axis 0", [one, all, all]),
        ("plane of axis 1", [all, one, all]),
        ("plane of axis 2", [all, all, one]),
        ("stride 2", every(2)),
        ("stride 4", every(4)),
        ("padded interior", [[2, 1, 1, 252]; 3]),
    ] {
        let ours = pattern(&hyperslab(&slabs), &shape);
        let space = Space::new(&shape, &slabs);
        let (vectors, first) = datatype::vectors(&shape, &slabs);
        let packed = std::cell::RefCell::new(vec![0.0; ours.bytes() / 8]);
        let mut rivals: [&mut dyn FnMut(); 3] = [
            &mut || ours.gather(cast_slice(&array), 0, cast_slice_mut(&mut packed.borrow_mut())),
            &mut || space.gather(&array, &mut packed.borrow_mut()),
            &mut || _ = datatype::pack(&vectors, &array[first..], &mut packed.borrow_mut()),
        ];
        let results = rivals.each_mut().map(|rival| {
            packed.borrow_mut().fill(0.0);
            rival();
            packed.borrow().clone()
        });
        assert!(results[0] == results[1] && results[0] == results[2]);
        let [own, hdf5, mpi] = race(((1 << 30) / ours.bytes()).clamp(21, 501), rivals);
        let rate = ours.bytes() as f64 / own / f64::from(1 << 30);
        println!(
            "{case:16} {rate:5.1} GiB/s; H5Dgather takes {:5.2}x as long, MPI_Pack {:5.2}x",
            hdf5 / own,
            mpi / own
        );
    }
}

/// Makes one reader's plan. `from` is for the writers and `to` for the readers: the block length, and the number of
/// processes along each axis.
fn plan(method: Method, shape: &[usize], from: [usize; 2], to: [usize; 2], stride: i64) -> Plan {
    let distribution = |[block, processes]: [usize; 2], rank| {
        Distribution::new(&vec![Spread::Cyclic(block); shape.len()], &vec![processes; shape.len()], rank)
            .unwrap()
    };
    let tiles =
        (0..from[1].pow(shape.len() as u32)).map(|rank| distribution(from, rank).tile(shape).unwrap());
    let (tiles, blocks): (Vec<_>, Vec<_>) =
        tiles.enumerate().map(|(rank, (tile, region))| (tile, Placement { rank, slot: 0, region })).unzip();
    let selection = Selection::new(vec![Axis::every(stride); shape.len()]).distributed(distribution(to, 1));
    Plan::by(method, &selection.resolve(shape, 0, 1).unwrap(), shape, &tiles[0], &blocks, 8, || true).unwrap()
}

fn plans() {
    for (axes, from, to, stride) in [
        (1, [36, 4], [128, 3], 1),
        (1, [36, 4], [128, 3], 5),
        (1, [1, 7], [1000, 3], 3),
        (2, [3, 2], [5, 3], 1),
    ] {
        let [small, large] = [6, 12].map(|power| vec![10usize.pow(power / axes); axes as usize]);
        let make = |shape: &[usize]| plan(Method::Chosen, shape, from, to, stride);
        let [short, long] =
            race(1001, [&mut || _ = black_box(make(&small)), &mut || _ = black_box(make(&large))]);
        let bytes: usize = make(&large).parts.iter().map(|part| part.footprint()).sum();
        println!(
            "{axes}-D, {from:?} to {to:?}, stride {stride}: {:.0} us and {bytes} bytes for 10^12, {:.2}x the time for 10^6",
            long * 1e6,
            long / short
        );
    }
}

fn methods() {
    for (from, to) in
        [[1, 36], [1001, 7], [1, 1000], [36, 128], [7, 11], [35, 37], [1, 1]].map(|[from, to]| (from, to))
    {
        let figures = [2, 4, 8, 16, 64, 256].map(|processes| {
            let make =
                |method| _ = black_box(plan(method, &[1 << 40], [from, processes], [to, processes + 1], 1));
            let [sets, lattice, chosen] = race(
                21,
                [&mut || make(Method::Sets), &mut || make(Method::Lattice), &mut || make(Method::Chosen)],
            );
            format!("{processes}: {:.2} ({:.2})", lattice / sets, chosen / sets.min(lattice))
        });
        println!("blocks {from:4} to {to:4}, on P to P + 1 processes.  {}", figures.join("  "));
    }
}

fn deposit() {
    const CHUNK: usize = 256 << 10;
    for (from, to) in [([36, 2], [128, 2]), ([3, 2], [5, 2]), ([1, 2], [2048, 2])] {
        let plan = plan(Method::Chosen, &[8192; 2], from, to, 1);
        let bytes: usize = plan.parts.iter().map(|part| part.bytes()).sum();
        let chunk = vec![1u8; CHUNK];
        let result = std::cell::RefCell::new(vec![2u8; bytes]);
        let mut staging = vec![3u8; bytes];
        let direct = &mut || {
            for part in &plan.parts {
                for offset in (0..part.bytes()).step_by(CHUNK) {
                    part.deposit(
                        &mut result.borrow_mut(),
                        offset,
                        &chunk[..CHUNK.min(part.bytes() - offset)],
                    );
                }
            }
        };
        let staged = &mut || {
            for part in &plan.parts {
                staging[..part.bytes()]
                    .chunks_mut(CHUNK)
                    .for_each(|place| place.copy_from_slice(&chunk[..place.len()]));
                part.deposit(&mut result.borrow_mut(), 0, &staging[..part.bytes()]);
            }
        };
        let [direct, staged] = race(11, [direct, staged]);
        let rate = bytes as f64 / direct / f64::from(1 << 30);
        println!(
            "cyclic({}) to cyclic({}): {rate:.1} GiB/s; receiving and then unpacking takes {:.2}x as long",
            from[0],
            to[0],
            staged / direct
        );
    }
}
