use super::float::Float;
use super::*;

fn predicting(width: usize, bound: Option<Bound>) -> Predicting {
    Predicting {
        width,
        is_float: true,
        is_complex: false,
        bound,
        marks: [Some(-999.0), None, None],
        max_raw: MAX_RAW,
    }
}

fn round_trip<T: Float>(codec: Codec, values: &[T], sides: [usize; 3], limit: usize) -> (Vec<T>, usize) {
    let mut back = Vec::new();
    let mut sent = 0;
    let hints = Hints { sides, range: None };
    for raw in bytemuck::cast_slice::<T, u8>(values).chunks(codec.raw_len(MAX_RAW, limit, &hints)) {
        let first = back.len();
        for (start, chunk) in codec.encode(raw, &hints, limit) {
            assert_eq!(first + start, back.len());
            assert!(chunk.len() <= limit + 5);
            back.extend(codec.decode(&chunk).unwrap());
            sent += chunk.len();
        }
    }
    assert_eq!(back.len(), size_of_val(values));
    (crate::numbers::each(&back).collect(), sent)
}

fn check<T: Float>(values: &[T], tolerance: f64, sides: [usize; 3]) {
    let width = size_of::<T>();
    let shuffling = |tolerance| Codec::Shuffling(Shuffling { width, tolerance });
    for codec in [shuffling(None), Codec::Predicting(predicting(width, None))] {
        let back = round_trip(codec, values, sides, MAX_CHUNK).0;
        assert_eq!(bytemuck::cast_slice::<T, u8>(&back), bytemuck::cast_slice::<T, u8>(values));
    }
    let predicting = Codec::Predicting(predicting(width, Some(Bound::Absolute(tolerance))));
    for (codec, limit) in
        [(shuffling(Some(tolerance)), MAX_CHUNK), (predicting, MAX_CHUNK), (predicting, 500)]
    {
        for (sent, back) in values.iter().zip(round_trip(codec, values, sides, limit).0) {
            let [a, b]: [f64; 2] = [*sent, back].map(Into::into);
            let is_exact = bytemuck::bytes_of(sent) == bytemuck::bytes_of(&back);
            assert!(is_exact || (a - b).abs() <= tolerance, "{a} came back as {b}, for {codec:?}");
            assert!(is_exact || codec != predicting || (a != -999.0 && b != -999.0));
        }
    }
}

#[test]
fn any_bits_come_back_within_any_tolerance_whatever_the_sides() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..600 {
        let tolerance = [1e-320, 1e-9, 1e-3, 0.05, 0.5, 1e30, f64::MAX][rng.usize(..7)];
        let oddness = [12, 100, 255][rng.usize(..3)];
        let values = Vec::from_iter((0..rng.usize(..600)).map(|place| match rng.u8(..oddness) {
            0 if oddness < 255 => f64::from_bits(rng.u64(..)),
            1 => [f64::NAN, f64::INFINITY, -f64::INFINITY, -999.0, -999.0001, -0.0][rng.usize(..6)],
            2 if oddness == 12 => [f64::MAX, f32::MAX.into()][rng.usize(..2)],
            3 if oddness < 255 => tolerance * 0.9995 * f64::from(rng.i32(..) >> rng.u32(..32)),
            _ => (place as f64 / 20.0).sin(),
        }));
        let sides = [(); 3].map(|()| [0, 1, 2, 3, 5, 8, 17, 1000, usize::MAX][rng.usize(..9)]);
        check(&values, tolerance, sides);
        check(&Vec::from_iter(values.iter().map(|&value| value as f32)), tolerance, sides);
    }
}

/// A wave in a cube of 40 cells a side, with so many components. No two of its rows are equal.
fn wave(lanes: usize) -> Vec<f64> {
    let cell = |place: usize| [place / 1600, place / 40 % 40, place % 40].map(|index| index as f64 / 9.0);
    let value = |([z, y, x], lane): ([f64; 3], usize)| {
        (x + lane as f64).sin() * (y + 1.37 * z).cos() + 5.0 * lane as f64
    };
    (0..64_000 * lanes).map(|place| value((cell(place / lanes), place % lanes))).collect()
}

#[test]
fn prediction_gains_from_every_axis_for_scalars_and_vectors_at_any_bound() {
    for (lanes, sides) in [(1, [40, 40, 40]), (3, [40, 40, 3])] {
        for tolerance in [1e-3, 1e-7] {
            let codec = Codec::Predicting(predicting(8, Some(Bound::Absolute(tolerance))));
            let values = wave(lanes);
            check(&values, tolerance, sides);
            let old = Codec::Shuffling(Shuffling { width: 8, tolerance: Some(tolerance) });
            let [sent, before] = [codec, old].map(|codec| round_trip(codec, &values, sides, MAX_CHUNK).1);
            assert!(
                4 * sent < 3 * before,
                "{sent} bytes against {before}, for {lanes} lanes within {tolerance}"
            );
        }
    }
}

#[test]
fn a_relative_bound_goes_by_the_range_without_the_marks() {
    let mut values = wave(1);
    values[100..5000].fill(-999.0);
    let codec = Codec::Predicting(predicting(8, Some(Bound::Relative(0.01))));
    let back = round_trip(codec, &values, [40; 3], MAX_CHUNK).0;
    let worst = values.iter().zip(&back).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!((0.015..=0.02).contains(&worst), "{worst}");
    assert_eq!(back[100..5000], values[100..5000]);
    assert_eq!(round_trip(codec, &[0.1; 99], [1, 1, 99], MAX_CHUNK).0, [0.1; 99]);
}

#[test]
fn a_shuffled_chunk_keeps_its_meaning() {
    let values = [0.0, 1.0, f64::INFINITY, -1.0, -1.0, -1.0, -1.0, -1.0];
    let codec = Codec::Shuffling(Shuffling { width: 8, tolerance: Some(0.25) });
    let chunk = &codec.encode(bytemuck::cast_slice(&values), &Hints::default(), MAX_CHUNK)[0].1;
    let words = hex::encode(zstd::bulk::decompress(&chunk[5..], 99).unwrap());
    assert_eq!(chunk[..5], [ROUNDED, 64, 0, 0, 0]);
    assert_eq!(words, format!("0004ff0700000000{}000000000000f07f", "0000ff0000000000".repeat(3)));
    assert_eq!(codec.decode(chunk).unwrap()[8..16], 0.9995f64.to_le_bytes());
}

/// The file has a chunk by interpolation, one by Lorenzo's predictor and a lossless one. The fuzzer starts from them too.
#[test]
fn predicted_chunks_keep_their_meaning() {
    let values = Vec::from_iter(
        (0..120).map(|place| if place == 7 { -999.0 } else { f64::from(place * place % 1201) / 64.0 }),
    );
    let expected = [(8.0, 0xf5f26e6845c8c6f7), (1e-3, 0x0108a1e4fa85f23d), (0.0, 0xf1acad28f6d46536)];
    for (line, (tolerance, checksum)) in include_str!("golden.txt").lines().zip(expected) {
        let codec = Codec::Predicting(predicting(8, (tolerance > 0.0).then_some(Bound::Absolute(tolerance))));
        let raw = codec.decode(&hex::decode(line).unwrap()).unwrap();
        let back = Vec::from_iter(crate::numbers::each::<f64>(&raw));
        assert!(values.iter().zip(&back).all(|(sent, back)| (sent - back).abs() <= tolerance));
        assert_eq!(back.iter().fold(0u64, |sum, value| sum.rotate_left(7) ^ value.to_bits()), checksum);
    }
}
