//! Slabwire means by a selection what HDF5 does, and by a distribution what MPI does.

use fastrand::Rng;
use slabwire_peers::hdf5::{Operation, Space};
use slabwire_peers::{datatype, hyperslab, pattern};
use slabwire_slab::{Distribution, Selection, Spread};

fn numbered(shape: &[usize]) -> Vec<f64> {
    (0..shape.iter().product()).map(|cell: usize| cell as f64).collect()
}

fn gathered(selection: &Selection, shape: &[usize]) -> Vec<f64> {
    let pattern = pattern(selection, shape);
    let mut packed = vec![0.0; pattern.bytes() / 8];
    pattern.gather(bytemuck::cast_slice(&numbered(shape)), 0, bytemuck::cast_slice_mut(&mut packed));
    packed
}

#[test]
fn combinations_have_the_counts_order_and_bytes_that_hdf5_gives() {
    let mut compared = 0;
    for seed in 0..5000 {
        let rng = &mut Rng::with_seed(seed);
        let shape: Vec<usize> = (0..rng.usize(1..4)).map(|_| rng.usize(4..24)).collect();
        let slabs = |rng: &mut Rng| {
            Vec::from_iter(shape.iter().map(|&extent| {
                let start = rng.usize(..extent / 2);
                let block = rng.usize(1..=extent / 2);
                let stride = block + rng.usize(..4);
                [start, stride, rng.usize(1..=(extent - start - block) / stride + 1), block]
            }))
        };
        // HDF5 1.10.8 and 2.2.0 mistake some unions for regular, such as {7, ..., 16} with {0, ..., 3, 5, ..., 8},
        // and then gather from outside the array. Three uneven marks in extra rows keep them from trying.
        let taller = [&[shape[0] + 8], &shape[1..]].concat();
        let mark = |space: &mut Space| {
            for row in [1, 3, 6] {
                let point = [&[[shape[0] + row, 1, 1, 1]], &vec![[0, 1, 1, 1]; shape.len() - 1][..]].concat();
                space.select(Operation::H5S_SELECT_OR, &point);
            }
        };
        let first = slabs(rng);
        let mut theirs = Space::new(&taller, &first);
        let mut ours = hyperslab(&first);
        for _ in 0..rng.usize(1..8) {
            let other = slabs(rng);
            let (operation, ours_next) = match rng.u8(..5) {
                0 => (Operation::H5S_SELECT_AND, ours.intersection(&hyperslab(&other))),
                1 => (Operation::H5S_SELECT_NOTB, ours.difference(&hyperslab(&other))),
                2 => (Operation::H5S_SELECT_XOR, ours.symmetric_difference(&hyperslab(&other))),
                _ => (Operation::H5S_SELECT_OR, ours.union(&hyperslab(&other))),
            };
            mark(&mut theirs);
            theirs.select(operation, &other);
            ours = ours_next.unwrap();
        }
        mark(&mut theirs);
        assert_eq!(ours.elements(), Ok(theirs.elements() - 3), "seed {seed}");
        let mut expected = vec![0.0; theirs.elements()];
        theirs.gather(&numbered(&taller), &mut expected);
        expected.truncate(expected.len() - 3);
        assert_eq!(gathered(&ours, &shape), expected, "seed {seed}");
        compared += expected.len();
    }
    assert!(compared > 500_000, "only {compared} elements were selected");
}

#[test]
fn each_process_owns_what_mpi_type_create_darray_gives_it() {
    let _universe = mpi::initialize().unwrap();
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let axes = rng.usize(1..4);
        let column_major = rng.bool();
        let (gsizes, grid): (Vec<_>, Vec<_>) = (0..axes).map(|_| (rng.usize(1..30), rng.usize(1..5))).unzip();
        let spreads: Vec<_> = (0..axes)
            .map(|_| if rng.u8(..3) == 0 { Spread::Block } else { Spread::Cyclic(rng.usize(1..8)) })
            .collect();
        let rank = rng.usize(..grid.iter().product::<usize>());
        let mut expected = numbered(&gsizes);
        let bytes = datatype::pack(
            &datatype::darray(rank, &gsizes, &spreads, &grid, column_major),
            &numbered(&gsizes),
            &mut expected,
        );
        let distribution = Distribution::darray(rank, &gsizes, &spreads, &grid, column_major).unwrap();
        let shape = distribution.shape().unwrap().to_vec();
        assert_eq!(
            distribution.local_shape(&shape).unwrap().iter().product::<usize>(),
            bytes / 8,
            "seed {seed}"
        );
        assert_eq!(
            gathered(&Selection::all().distributed(distribution), &shape),
            expected[..bytes / 8],
            "seed {seed}"
        );
    }
}
