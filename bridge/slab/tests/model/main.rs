//! Selections, plans and patterns against a model that visits every index.

mod sets;

use std::collections::HashMap;

use fastrand::Rng;
use slabwire_slab::{
    Axis, Distribution, Method, Pattern, Placement, Plan, Region, Section, Selection, SlabError, Spread,
    row_major_strides,
};

/// Every combination of one index from each list, in row-major order.
fn product(lists: &[Vec<usize>]) -> Vec<Vec<usize>> {
    lists.iter().fold(vec![vec![]], |heads, list| {
        heads.iter().flat_map(|head| list.iter().map(move |&last| [&head[..], &[last]].concat())).collect()
    })
}

fn indices(region: &Region) -> Vec<Vec<usize>> {
    product(
        &region.start.iter().zip(&region.count).map(|(&at, &n)| (at..at + n).collect()).collect::<Vec<_>>(),
    )
}

/// A random entry for an axis, and the indices that it means.
fn random_axis(rng: &mut Rng, extent: usize) -> (Axis, Vec<usize>) {
    let n = extent as i64;
    match rng.u8(..4) {
        0 if extent > 0 => {
            let index = rng.i64(-n..n);
            (Axis::Index(index), vec![index.rem_euclid(n) as usize])
        }
        1 | 2 if extent > 0 => {
            let start = rng.usize(..extent.div_ceil(2));
            let block = rng.usize(1..4);
            let stride = block + rng.usize(..3);
            let count = (0..).take_while(|tooth| start + tooth * stride + block <= extent).count();
            let taken = (0..count).flat_map(|tooth| (0..block).map(move |i| start + tooth * stride + i));
            (Axis::Slab { start, stride, count, block }, taken.collect())
        }
        _ => {
            let step: i64 = [1, 1, 2, 3, 7, -1, -2][rng.usize(..7)];
            let mut bound = || (rng.u8(..3) == 0).then(|| rng.i64(-n - 2..n + 3));
            let start = bound();
            let stop = bound();
            let wrap = |bound: i64| if bound < 0 { bound + n } else { bound };
            let inside = |&i: &i64| match step > 0 {
                true => start.is_none_or(|s| i >= wrap(s)) && stop.is_none_or(|s| i < wrap(s)),
                false => start.is_none_or(|s| i <= wrap(s)) && stop.is_none_or(|s| i > wrap(s)),
            };
            let mut taken: Vec<i64> = (0..n).filter(inside).collect();
            if step < 0 {
                taken.reverse();
            }
            let taken = taken.into_iter().step_by(step.unsigned_abs() as usize).map(|i| i as usize);
            (Axis::Slice { start, stop, step }, taken.collect())
        }
    }
}

fn random_region(rng: &mut Rng, shape: &[usize]) -> Region {
    let span = |&extent: &usize| {
        let start = rng.usize(..=extent / 2);
        (start, if rng.bool() { extent - start } else { rng.usize(..=extent - start) })
    };
    let (start, count) = shape.iter().map(span).unzip();
    Region { start, count }
}

fn element(block: usize, index: &[usize], size: usize) -> Vec<u8> {
    let mut rng = Rng::with_seed(index.iter().fold(block as u64, |seed, &i| seed * 31 + i as u64));
    (0..size).map(|_| rng.u8(..)).collect()
}

/// The indices that a process holds on each axis.
fn dealt(shape: &[usize], spreads: &[Spread], grid: &[usize], rank: usize) -> Vec<Vec<usize>> {
    let owned = |axis: usize| {
        let block =
            if let Spread::Cyclic(block) = spreads[axis] { block } else { shape[axis].div_ceil(grid[axis]) };
        let turn = rank / grid[axis + 1..].iter().product::<usize>() % grid[axis];
        (0..shape[axis]).filter(|index| index / block % grid[axis] == turn).collect()
    };
    (0..shape.len()).map(owned).collect()
}

fn random_grid(rng: &mut Rng, axes: usize) -> (Vec<Spread>, Vec<usize>) {
    let spread = |rng: &mut Rng| match rng.u8(..8) {
        0 => Spread::Block,
        1 => Spread::Cyclic(rng.usize(1..40)),
        _ => Spread::Cyclic(rng.usize(1..5)),
    };
    (0..axes).map(|_| (spread(rng), rng.usize(1..[9, 9, 4, 3, 3][axes]))).unzip()
}

/// A variable's blocks, each with the indices that it holds, in its own order.
struct Layout {
    shape: Vec<usize>,
    tile: Vec<usize>,
    blocks: Vec<Placement>,
    held: Vec<Vec<Vec<usize>>>,
}

impl Layout {
    /// Boxes that overlap and leave holes, or a distribution in which some processes are missing.
    fn random(rng: &mut Rng, shape: &[usize]) -> Self {
        let mut layout =
            Self { shape: shape.to_vec(), tile: shape.to_vec(), blocks: Vec::new(), held: Vec::new() };
        let mut regions = Vec::new();
        if shape.is_empty() || rng.bool() {
            regions = (0..rng.usize(..7)).map(|_| random_region(rng, shape)).collect();
            layout.held = regions.iter().map(indices).collect();
        } else {
            let (spreads, grid) = random_grid(rng, shape.len());
            for rank in (0..grid.iter().product()).filter(|_| rng.u8(..8) > 0) {
                let (tile, region) = Distribution::new(&spreads, &grid, rank).unwrap().tile(shape).unwrap();
                layout.tile = tile;
                regions.push(region);
                layout.held.push(product(&dealt(shape, &spreads, &grid, rank)));
            }
        }
        layout.blocks =
            (0..).zip(regions).map(|(slot, region)| Placement { rank: slot / 2, slot, region }).collect();
        layout
    }

    /// Checks that a section brings these indices, in chunks of any size and order. Returns the bytes sent.
    fn deliver(&self, section: &Section, wanted: &[Vec<usize>], seed: u64) -> usize {
        let rng = &mut Rng::with_seed(!seed);
        let size = [1, 2, 4, 8, 16][rng.usize(..5)];
        let mut holders = HashMap::new();
        for (slot, held) in self.held.iter().enumerate().rev() {
            holders.extend(held.iter().map(|index| (index, slot)));
        }
        let missing = wanted.iter().filter(|index| !holders.contains_key(index)).count();
        let value = |index: &Vec<usize>| {
            holders.get(index).map_or(vec![0xEE; size], |&slot| element(slot, index, size))
        };
        let expected: Vec<u8> = wanted.iter().flat_map(value).collect();

        let method = [Method::Chosen, Method::Sets, Method::Lattice][seed as usize % 3];
        let plan = Plan::by(method, section, &self.shape, &self.tile, &self.blocks, size, || true).unwrap();
        let mut result = vec![0; section.elements() * size];
        for hole in &plan.holes {
            hole.fill(&mut result, &vec![0xEE; size]);
        }
        for part in &plan.parts {
            let mut sent = Vec::new();
            for cut in &part.cuts {
                assert_eq!(self.blocks[cut.slot].rank, part.rank);
                let data: Vec<u8> =
                    self.held[cut.slot].iter().flat_map(|i| element(cut.slot, i, size)).collect();
                let (pattern, end) = cut.pattern().unwrap();
                let mut packed = vec![0; pattern.bytes()];
                let chunk = rng.usize(1..2000);
                for (i, out) in packed.chunks_mut(chunk).enumerate() {
                    pattern.gather(&data[..end], i * chunk, out);
                }
                sent.extend(packed);
            }
            let chunk = rng.usize(1..300);
            let mut chunks: Vec<_> = sent.chunks(chunk).enumerate().collect();
            rng.shuffle(&mut chunks);
            for (i, bytes) in chunks {
                part.deposit(&mut result, i * chunk, bytes);
            }
        }
        assert!(result == expected && plan.missing == missing, "seed {seed}");
        let sent: usize = plan.parts.iter().map(|part| part.bytes()).sum();
        assert_eq!(sent, expected.len() - missing * size, "seed {seed}: nothing is sent twice");
        sent
    }
}

fn random_shape(rng: &mut Rng, axes: usize) -> Vec<usize> {
    (0..axes).map(|_| rng.usize(..[1, 1500, 70, 16, 8][axes])).collect()
}

#[test]
fn sections_and_distributions_deliver_what_the_model_does() {
    let mut compared = 0;
    for seed in 0..20_000 {
        let rng = &mut Rng::with_seed(seed);
        let shape = random_shape(rng, [0, 1, 1, 1, 2, 2, 3, 4][seed as usize % 8]);
        let (axes, mut lists): (Vec<_>, Vec<_>) =
            shape.iter().map(|&extent| random_axis(rng, extent)).unzip();
        let shown: Vec<usize> =
            (0..axes.len()).filter(|&axis| !matches!(axes[axis], Axis::Index(_))).collect();
        let mut selection = Selection::new(axes);
        if !shown.is_empty() && rng.bool() {
            let (spreads, grid) = random_grid(rng, shown.len());
            let rank = rng.usize(..grid.iter().product::<usize>());
            selection = selection.distributed(Distribution::new(&spreads, &grid, rank).unwrap());
            let extents: Vec<usize> = shown.iter().map(|&axis| lists[axis].len()).collect();
            for (&axis, own) in shown.iter().zip(dealt(&extents, &spreads, &grid, rank)) {
                lists[axis] = own.iter().map(|&ordinal| lists[axis][ordinal]).collect();
            }
        }
        let section = selection.resolve(&shape, 0, 1).unwrap();
        assert!(
            section.shape().iter().copied().eq(shown.iter().map(|&axis| lists[axis].len())),
            "seed {seed}"
        );
        compared += Layout::random(rng, &shape).deliver(&section, &product(&lists), seed);
    }
    assert!(compared > 2_000_000, "only {compared} bytes were selected");
}

#[test]
fn a_plan_does_not_grow_with_the_array() {
    let footprint = |extent: usize| {
        let deal =
            |block, grid: usize, rank| Distribution::new(&[Spread::Cyclic(block)], &[grid], rank).unwrap();
        let place = |rank| Placement { rank, slot: 0, region: deal(36, 4, rank).tile(&[extent]).unwrap().1 };
        let section =
            Selection::new([Axis::every(5)]).distributed(deal(128, 3, 1)).resolve(&[extent], 0, 1).unwrap();
        let plan = Plan::new(&section, &[extent], &[144], &[0, 1, 2, 3].map(place), 8).unwrap();
        assert_eq!(plan.parts.iter().map(|part| part.bytes()).sum::<usize>(), 8 * section.elements());
        plan.parts.iter().map(|part| part.footprint()).sum::<usize>()
    };
    assert_eq!(footprint(5760 * 100), footprint(5760 * 1_000_000_000));
}

#[test]
fn views_with_any_strides_are_gathered_in_row_major_order() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let count: Vec<usize> = (0..rng.usize(..4)).map(|_| rng.usize(1..6)).collect();
        let mut strides = row_major_strides(&count, 4);
        strides.iter_mut().for_each(|stride| *stride *= [1, 1, 1, 2, -1, 0][rng.usize(..6)]);
        let buffer: Vec<u8> = (0..4000).map(|_| rng.u8(..)).collect();
        let expected: Vec<u8> = (indices(&Region::whole(&count)).iter())
            .map(|index| {
                2000 + index.iter().zip(&strides).map(|(&i, stride)| i as isize * stride).sum::<isize>()
            })
            .flat_map(|at| buffer[at as usize..][..4].to_vec())
            .collect();
        let mut packed = vec![0; expected.len()];
        Pattern::view(&count, &strides, 2000, 4, buffer.len()).unwrap().gather(&buffer, 0, &mut packed);
        assert_eq!(packed, expected, "seed {seed}");
    }
}

#[test]
fn a_grid_of_blocks_is_not_cut_further() {
    let blocks: Vec<Placement> = (indices(&Region::whole(&[20, 20, 20])).into_iter().enumerate())
        .map(|(rank, at)| {
            let region = Region { start: at.iter().map(|i| i * 5).collect(), count: vec![5; 3] };
            Placement { rank, slot: 0, region }
        })
        .collect();
    let plan =
        Plan::new(&Selection::all().resolve(&[100; 3], 0, 1).unwrap(), &[100; 3], &[100; 3], &blocks, 8)
            .unwrap();
    assert_eq!(plan.parts.iter().map(|part| part.cuts.len()).collect::<Vec<_>>(), [1; 8000]);
}

#[test]
fn results_are_shaped_as_numpy_shapes_them() {
    let shape =
        |axes: &[Axis]| Selection::new(axes.to_vec()).resolve(&[8, 6, 4], 2, 3).unwrap().shape().to_vec();
    assert_eq!(shape(&[Axis::every(4), 1.into(), Axis::ALL]), [2, 4]);
    assert_eq!(shape(&[Axis::New, Axis::Ellipsis, (-1).into()]), [1, 8, 6]);
    assert_eq!(shape(&[(5..100).into(), Axis::every(i64::MIN)]), [3, 1, 4]);
    assert_eq!(shape(&[Axis::Share]), [2, 6, 4]);
}

#[test]
fn bad_selections_and_views_are_refused() {
    let refusal = |selection: Selection| selection.resolve(&[10], 0, 1).unwrap_err();
    assert_eq!(refusal(Selection::hyperslab([0], [0], [2], [1])), SlabError::ZeroStride { axis: 0 });
    assert!(matches!(refusal(Selection::hyperslab([0], [2], [2], [3])), SlabError::Overlap { .. }));
    assert!(matches!(refusal(Selection::hyperslab([1], [usize::MAX], [2], [1])), SlabError::Overflow { .. }));
    assert!(matches!(
        refusal(Selection::hyperslab([4], [3], [3], [1])),
        SlabError::SlabOutside { end: 11, .. }
    ));
    assert!(matches!(refusal(Selection::new([Axis::Index(-11)])), SlabError::IndexOutside { .. }));
    assert!(matches!(refusal(Selection::new([Axis::ALL; 2])), SlabError::SelectionAxes { .. }));
    assert_eq!(refusal(Selection::new([Axis::ALL; 33])), SlabError::TooManyAxes(33));
    assert!(matches!(Pattern::view(&[3], &[-8], 8, 8, 64), Err(SlabError::BufferTooShort { low: -8, .. })));
    assert!(matches!(Pattern::view(&[9], &[8], 0, 8, 64), Err(SlabError::BufferTooShort { high: 72, .. })));
}
