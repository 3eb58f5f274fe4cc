//! Combinations of hyperslabs.

use std::collections::BTreeSet;

use super::*;

fn random_hyperslab(rng: &mut Rng, shape: &[usize]) -> (Selection, BTreeSet<Vec<usize>>) {
    let axis = |&extent: &usize| {
        let start = rng.usize(..=extent / 2);
        let block = rng.usize(1..2 + extent / 4).min(1 << rng.u32(..8));
        let stride = block + rng.usize(..4);
        let most = (0..).take_while(|tooth| start + tooth * stride + block <= extent).count();
        let count = if rng.bool() { most } else { rng.usize(..=most) };
        let taken = (0..count).flat_map(|tooth| (0..block).map(move |i| start + tooth * stride + i));
        (Axis::Slab { start, stride, count, block }, taken.collect())
    };
    let (axes, lists): (Vec<_>, Vec<_>) = shape.iter().map(axis).unzip();
    (Selection::new(axes), product(&lists).into_iter().collect())
}

fn random_set(rng: &mut Rng, shape: &[usize], depth: u32) -> (Selection, BTreeSet<Vec<usize>>) {
    let (mut selection, mut model) = random_hyperslab(rng, shape);
    let mut operation = rng.u8(..6);
    for _ in 0..rng.usize(1..7) {
        let (other, its) = if depth > 0 && rng.u8(..5) == 0 {
            random_set(rng, shape, depth - 1)
        } else {
            random_hyperslab(rng, shape)
        };
        operation = if rng.bool() { operation } else { rng.u8(..6) };
        let next = match operation {
            0 => (selection.intersection(&other), &model & &its),
            1 => (selection.difference(&other), &model - &its),
            2 => (other.difference(&selection), &its - &model),
            3 => (selection.symmetric_difference(&other), &model ^ &its),
            4 => (other.union(&selection), &model | &its),
            _ => (selection.union(&other), &model | &its),
        };
        selection = next.0.unwrap();
        model = next.1;
    }
    (selection, model)
}

#[test]
fn combinations_deliver_what_the_model_does_in_row_major_order() {
    let mut compared = 0;
    for seed in 0..8000 {
        let rng = &mut Rng::with_seed(seed);
        let shape = random_shape(rng, 1 + seed as usize % 4);
        let (selection, model) = random_set(rng, &shape, 2);
        assert_eq!(selection.elements(), Ok(model.len()), "seed {seed}");
        let section = selection.resolve(&shape, 0, 1).unwrap();
        assert_eq!(section.shape(), [model.len()]);
        compared += Layout::random(rng, &shape).deliver(&section, &Vec::from_iter(model), seed);
    }
    assert!(compared > 1_000_000, "only {compared} bytes were selected");
}

#[test]
fn regular_patterns_stay_small_however_many_elements_they_have() {
    let side = 600_000_000;
    let every = |stride: usize| Selection::hyperslab([0; 2], [stride; 2], [side / stride; 2], [1; 2]);
    let union = every(2).union(&every(3)).unwrap();
    assert_eq!(union.elements(), Ok((side / 6).pow(2) * 12));
    let block = Placement { rank: 0, slot: 0, region: Region::whole(&[side; 2]) };
    let plan =
        Plan::new(&union.resolve(&[side; 2], 0, 1).unwrap(), &[side; 2], &[side; 2], &[block], 8).unwrap();
    assert!(plan.parts[0].footprint() < 2000);
}

#[test]
fn a_long_chain_is_built_counted_and_dropped_without_recursion() {
    let mut order = Vec::from_iter(0..200_000);
    Rng::with_seed(1).shuffle(&mut order);
    let slab = |n: usize| Selection::hyperslab([n / 500 * 3, n % 500 * 3], [1; 2], [1; 2], [2; 2]);
    let union = order.iter().try_fold(slab(0), |union, &n| union.union(&slab(n))).unwrap();
    let rest = order[1..].iter().try_fold(union.clone(), |rest, &n| rest.difference(&slab(n))).unwrap();
    assert_eq!((union.elements(), rest), (Ok(800_000), slab(order[0]).union(&slab(order[0])).unwrap()));
}

#[test]
fn what_cannot_be_combined_or_is_too_complex_is_refused() {
    let refusal =
        |a: Selection, b: Selection| a.union(&b).and_then(|union| union.elements()).unwrap_err().to_string();
    let comb = |stride: usize, count: usize| Selection::hyperslab([0], [stride], [count], [1]);
    assert!(refusal(comb(2, 2), comb(0, 2)).contains("stride 0"));
    assert!(refusal(comb(2, 2), Selection::hyperslab([0], [2], [2], [3])).contains("overlap"));
    assert!(refusal(comb(2, 2), comb(usize::MAX, 3)).contains("overflows"));
    assert!(refusal(comb(2, 2), Selection::all()).contains("not made of hyperslabs"));
    assert!(
        refusal(comb(2, 2), Selection::hyperslab([0; 2], [1; 2], [1; 2], [1; 2])).contains("1 and 2 axes")
    );
    assert!(
        refusal(comb(1_000_000_007, 1 << 30), comb(1_000_000_009, 1 << 30)).contains("limit is 4194304 runs")
    );
    let huge = Selection::hyperslab([0; 2], [1; 2], [1 << 40; 2], [1; 2]);
    assert!(refusal(huge.clone(), huge).contains("2^63 elements"));
    let outside = comb(4, 3).union(&comb(1, 2)).unwrap().resolve(&[8], 0, 1).unwrap_err();
    assert_eq!(outside, SlabError::SlabOutside { axis: 0, end: 9, extent: 8 });
}
