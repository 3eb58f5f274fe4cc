//! What arrives is what was put.

use slabwire::{Attribute, Axis, Block, Complex64, Distribution, ElementType, Error, Selection, Spread};

use crate::site::*;

#[test]
fn seven_writers_feed_three_readers_exactly() {
    let value =
        |step: usize, i: usize, j: usize, k: usize| (step * 1_000_000 + i * 10_000 + j * 100 + k) as f64;
    Site::keeping().couple(
        (7, |writer, rank| {
            let rows = part(37, rank, 7);
            for step in 0..5 {
                let cells = rows.clone().flat_map(|i| (0..55).map(move |n| value(step, i, n / 5, n % 5)));
                writer.begin_step(step as f64 / 4.0).unwrap();
                let cells = cells.collect::<Vec<_>>();
                let count = [rows.len(), 11, 5];
                writer.put("u", Block::new(&cells, &count), &[37, 11, 5], &[rows.start, 0, 0]).unwrap();
                writer.end_step().unwrap();
            }
        }),
        (3, |reader, rank| {
            reader.subscribe("u", Selection::new([Axis::every(-3), Axis::Share])).unwrap();
            reader
                .subscribe_as("slab", "u", Selection::hyperslab([1, 0, 4], [9, 5, 1], [4, 2, 1], [3, 2, 1]))
                .unwrap();
            for index in 0..5 {
                let step = next(reader);
                assert_eq!(
                    (step.index(), step.time(), step.skipped()),
                    (index as u64, Some(index as f64 / 4.0), 0)
                );
                let columns = [0..4, 4..8, 8..11][rank].clone();
                assert_eq!(step.array("u").unwrap().shape(), [13, columns.len(), 5]);
                let cells = (0..37).rev().step_by(3).flat_map(|i| columns.clone().map(move |j| (i, j)));
                let expected: Vec<f64> =
                    cells.flat_map(|(i, j)| (0..5).map(move |k| value(index, i, j, k))).collect();
                assert_eq!(values::<f64>(&step, "u"), expected);
                let rows = (0..4).flat_map(|tooth| (1..4).map(move |i| 9 * tooth + i));
                let expected: Vec<f64> =
                    rows.flat_map(|i| [0, 1, 5, 6].map(|j| value(index, i, j, 4))).collect();
                assert_eq!(values::<f64>(&step, "slab"), expected);
            }
        }),
    );
}

#[test]
fn every_element_type_arrives_bit_for_bit_with_0_to_32_axes() {
    let shapes = [vec![], vec![3], [vec![2], vec![1; 30], vec![3]].concat()];
    let cases =
        || ElementType::ALL.iter().flat_map(|element| shapes.iter().map(move |shape| (element, shape)));
    let bytes = |element: &ElementType, shape: &[usize]| {
        let mut rng = fastrand::Rng::with_seed(7);
        Vec::from_iter((0..element.size() * shape.iter().product::<usize>()).map(|_| rng.u8(..)))
    };
    Site::keeping().couple(
        (1, |writer, _| {
            writer.begin_step(None).unwrap();
            for (element, shape) in cases() {
                let name = format!("{element} {}", shape.len());
                let bytes = bytes(element, shape);
                writer
                    .put(
                        &name,
                        Block::from_bytes(&bytes, element.clone(), shape),
                        shape,
                        &vec![0; shape.len()],
                    )
                    .unwrap();
            }
            writer.end_step().unwrap();
        }),
        (1, |reader, _| {
            let step = next(reader);
            for (element, shape) in cases() {
                let array =
                    step.get(&format!("{element} {}", shape.len()), &Selection::all(), PATIENCE).unwrap();
                assert_eq!((array.element_type(), array.shape()), (element, &shape[..]));
                assert_eq!(array.bytes(), bytes(element, shape));
            }
        }),
    );
}

#[test]
fn ranks_may_hold_nothing_and_select_nothing() {
    Site::keeping().couple(
        (3, |writer, rank| {
            writer.begin_step(None).unwrap();
            match rank {
                0 => {}
                1 => writer.put("u", Block::new(&[0u8; 0], &[0, 2]), &[1, 2], &[1, 0]).unwrap(),
                _ => writer.put("u", Block::new(&[7u8, 8], &[1, 2]), &[1, 2], &[0, 0]).unwrap(),
            }
            writer.end_step().unwrap();
        }),
        (2, |reader, rank| {
            reader.subscribe("u", Selection::share()).unwrap();
            let step = next(reader);
            assert_eq!(step.array("u").unwrap().shape(), [1 - rank, 2]);
            assert_eq!(values::<u8>(&step, "u"), [7, 8][2 * rank..]);
        }),
    );
}

#[test]
fn open_ended_slices_follow_a_changing_shape() {
    let lens = [6, 9, 1, 0, 4];
    Site::keeping().couple(
        (1, |writer, _| {
            for len in lens {
                writer.begin_step(None).unwrap();
                if len > 0 {
                    writer
                        .put("u", Block::new(&Vec::from_iter(0..len as i32), &[len]), &[len], &[0])
                        .unwrap();
                }
                writer.end_step().unwrap();
            }
        }),
        (1, |reader, _| {
            reader.subscribe("u", Selection::new([(2..).into()])).unwrap();
            for len in lens {
                let step = next(reader);
                match len {
                    0 => assert!(
                        step.names().next().is_none()
                            && matches!(step.array("u"), Err(Error::UnknownVariable { .. }))
                    ),
                    _ => assert_eq!(values::<i32>(&step, "u"), Vec::from_iter(2..len as i32)),
                }
            }
        }),
    );
}

#[test]
fn ghost_cells_stay_behind_and_big_endian_values_are_turned() {
    Site::keeping().couple(
        (1, |writer, _| {
            let padded = [-1i16, -1, -1, -1, -1, 1, 2, -1, -1, 3, 4, -1];
            writer.begin_step(None).unwrap();
            writer.put("u", Block::new(&padded, &[2, 2]).inside(&[3, 4], &[1, 1]), &[2, 2], &[0, 0]).unwrap();
            let bytes = [1.5f64.to_be_bytes(), 2.5f64.to_be_bytes()].concat();
            writer
                .put("z", Block::from_bytes(&bytes, ElementType::Complex64, &[]).big_endian(), &[], &[])
                .unwrap();
            writer.end_step().unwrap();
        }),
        (1, |reader, _| {
            reader.subscribe("z", Selection::all()).unwrap();
            let step = next(reader);
            assert_eq!(values::<i16>(&step, "u"), [1, 2, 3, 4]);
            assert_eq!(values::<Complex64>(&step, "z"), [Complex64 { re: 1.5, im: 2.5 }]);
        }),
    );
}

#[test]
fn the_lowest_rank_wins_an_overlap_and_holes_hold_the_fill_value() {
    Site::keeping().couple(
        (2, |writer, rank| {
            writer.describe("n", "fill_value", -9).unwrap();
            writer.begin_step(None).unwrap();
            for start in [rank, 5 + rank] {
                writer.put("u", Block::new(&[rank as f32 + 1.0; 2], &[2]), &[9], &[start]).unwrap();
            }
            writer.put("n", Block::new(&[4i64], &[1]), &[3], &[rank]).unwrap();
            writer.end_step().unwrap();
        }),
        (1, |reader, _| {
            reader.subscribe("n", Selection::all()).unwrap();
            let step = next(reader);
            assert_eq!(
                format!("{:?}", values::<f32>(&step, "u")),
                "[1.0, 1.0, 2.0, NaN, NaN, 1.0, 1.0, 2.0, NaN]"
            );
            assert_eq!((step.array("u").unwrap().missing(), values::<i64>(&step, "n")), (3, vec![4, 4, -9]));
            assert_eq!(reader.received_bytes(), Ok(6 * 4 + 2 * 8), "hidden bytes are not sent");
        }),
    );
}

#[test]
fn appended_rows_are_joined_in_rank_order_and_shared_evenly() {
    let rows = |step: usize, rank: usize| vec![(10 * step + rank) as u32; 2 * ((step + 2 * rank) % 5)];
    Site::keeping().couple(
        (3, |writer, rank| {
            for step in 0..4 {
                writer.begin_step(None).unwrap();
                writer.append("u", Block::new(&rows(step, rank), &[rows(step, rank).len() / 2, 2])).unwrap();
                writer.end_step().unwrap();
            }
        }),
        (2, |reader, rank| {
            reader.subscribe("u", Selection::share()).unwrap();
            for step in 0..4 {
                let all: Vec<u32> = (0..3).flat_map(|rank| rows(step, rank)).collect();
                let halves = all.split_at((all.len() / 2).div_ceil(2) * 2);
                assert_eq!(values::<u32>(&next(reader), "u"), [halves.0, halves.1][rank]);
            }
        }),
    );
}

#[test]
fn a_reader_that_attaches_at_step_500_gets_the_mesh_and_the_attributes() {
    let site = Site::new("");
    let mut writer = site.writer(0, 1);
    writer.describe("mesh", "spacing", [1.0, 2.0]).unwrap();
    writer.put_static("mesh", Block::new(&[0.5, 1.5], &[2]), &[2], &[0]).unwrap();
    (0..=500).for_each(|index| write_step(&mut writer, index, 10, (0, 1)).unwrap());
    let mut reader = site.reader(slabwire::Policy::Latest, 0, 1);
    let mesh = reader.variables(PATIENCE).unwrap().remove(0);
    assert!(mesh.is_static() && mesh.attributes()["spacing"] == Attribute::Numbers(vec![1.0, 2.0]));
    let step = std::iter::repeat_with(|| next(&mut reader)).find(|step| step.index() == 500).unwrap();
    assert_eq!(step.get("mesh", &Selection::all(), PATIENCE).unwrap().values(), Ok(&[0.5, 1.5][..]));
}

#[test]
fn a_changed_subscription_applies_from_a_later_step_and_says_so() {
    let site = Site::new("");
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(slabwire::Policy::Latest, 0, 1);
    write_step(&mut writer, 0, 10, (0, 1)).unwrap();
    let first = next(&mut reader);
    let narrow = Selection::new([(..3).into()]);
    reader.subscribe("u", narrow.clone()).unwrap();
    assert_eq!(first.selection("u"), Ok(&Selection::all()));
    assert!(matches!(reader.next(std::time::Duration::ZERO), Err(Error::Timeout { .. })));
    assert_eq!(first.get("u", &narrow, PATIENCE).unwrap().shape(), [3], "a paused run can be explored");
    write_step(&mut writer, 1, 10, (0, 1)).unwrap();
    let second = next(&mut reader);
    assert_eq!((second.selection("u"), values::<u64>(&second, "u")), (Ok(&narrow), vec![1; 3]));
}

#[test]
#[ignore = "needs 14 GiB of memory; `deploy/test soak` runs it"]
fn a_block_larger_than_4_gib_arrives_exactly() {
    let len = (9 << 26) + 3;
    Site::new("keep_for = \"view\"\nlinger = \"10m\"").couple(
        (1, |writer, _| {
            writer.begin_step(None).unwrap();
            writer.put("u", Block::new(&Vec::from_iter(0..len as u64), &[len]), &[len], &[0]).unwrap();
            writer.end_step().unwrap();
        }),
        (1, |reader, _| {
            let step = reader.next(10 * PATIENCE).unwrap().unwrap();
            assert!(step.array("u").unwrap().values::<u64>().unwrap().iter().copied().eq(0..len as u64));
        }),
    );
}

#[test]
fn unions_and_distributions_cross_the_wire_for_many_steps() {
    let shape = [23, 31];
    let dealt =
        |block, grid: [usize; 2], rank| Distribution::new(&[Spread::Cyclic(block); 2], &grid, rank).unwrap();
    let owned = |extent: usize, block: usize, processes: usize, turn: usize| {
        (0..extent).filter(move |i| i / block % processes == turn)
    };
    let cells = |rows: Vec<usize>, columns: Vec<usize>, step: usize| -> Vec<u32> {
        rows.iter().flat_map(|i| columns.iter().map(move |j| (10_000 * step + 100 * i + j) as u32)).collect()
    };
    Site::keeping().couple(
        (5, |writer, rank| {
            let distribution = dealt(3, [2, 2], rank);
            let count = distribution.local_shape(&shape).unwrap();
            for step in 0..4 {
                let local =
                    cells(owned(23, 3, 2, rank / 2).collect(), owned(31, 3, 2, rank % 2).collect(), step);
                writer.begin_step(None).unwrap();
                let misfit = writer.put_distributed("u", Block::new(&[0u32], &[1, 1]), &shape, &distribution);
                assert_says(misfit, &[&format!("this process holds {count:?}")]);
                writer.put_distributed("u", Block::new(&local, &count), &shape, &distribution).unwrap();
                writer.end_step().unwrap();
            }
        }),
        (3, |reader, rank| {
            reader
                .subscribe("u", Selection::new([Axis::every(2)]).distributed(dealt(4, [1, 3], rank)))
                .unwrap();
            let square = |corner| Selection::hyperslab([corner; 2], [1; 2], [1; 2], [2; 2]);
            reader.subscribe_as("set", "u", square(2).symmetric_difference(&square(3)).unwrap()).unwrap();
            for index in 0..4 {
                let step = next(reader);
                let expected = cells((0..23).step_by(2).collect(), owned(31, 4, 3, rank).collect(), index);
                assert_eq!(values::<u32>(&step, "u"), expected);
                assert_eq!(
                    values::<u32>(&step, "set"),
                    [202, 203, 302, 304, 403, 404].map(|n| n + 10_000 * index as u32)
                );
            }
        }),
    );
}
