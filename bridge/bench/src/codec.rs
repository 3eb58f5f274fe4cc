//! Compresses a field from a file in chunks, as a writer does, and times that on one thread.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Context;
use serde_json::{Value, json};
use slabwire_data::compression::{Bound, Codec, Hints, MAX_RAW, Predicting};

use crate::statistics::median;

/// The largest chunk on the wire.
const CHUNK: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    field: PathBuf,
    /// The field's shape.
    #[arg(long, num_args = 3)]
    shape: Vec<usize>,
    /// The largest error. Without it, nothing is lost.
    #[arg(long)]
    bound: Option<f64>,
    /// Write the bytes that a reader would get here.
    #[arg(long)]
    save: PathBuf,
}

pub fn run(Arguments { field, shape, bound, save }: Arguments) -> anyhow::Result<Value> {
    let raw = std::fs::read(field)?;
    let width = raw.len() / shape.iter().product::<usize>();
    let bound = bound.map(Bound::Absolute);
    let codec = Codec::Predicting(Predicting {
        width,
        is_float: true,
        is_complex: false,
        bound,
        marks: [None; 3],
        max_raw: MAX_RAW,
    });
    let hints = Hints { sides: shape[..].try_into()?, range: None };
    let mut encoding = Vec::new();
    let mut decoding = Vec::new();
    let mut bytes = 0;
    let mut restored = Vec::new();
    for _ in 0..7 {
        let start = Instant::now();
        let pieces = raw.chunks(codec.raw_len(MAX_RAW, CHUNK, &hints));
        let chunks = Vec::from_iter(pieces.flat_map(|piece| codec.encode(piece, &hints, CHUNK)));
        encoding.push(start.elapsed().as_secs_f64());
        let start = Instant::now();
        restored = chunks
            .iter()
            .map(|(_, chunk)| codec.decode(chunk).context("a chunk does not decode"))
            .collect::<Result<_, _>>()?;
        decoding.push(start.elapsed().as_secs_f64());
        bytes = chunks.iter().map(|(_, chunk)| chunk.len()).sum();
    }
    std::fs::write(save, restored.concat())?;
    Ok(json!({ "bytes": bytes, "encode": median(encoding), "decode": median(decoding) }))
}
