//! Publishes a cube of `f64`, and times each step beside a plain copy of the same block.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use slabwire::{Block, Options, Writer};

use crate::statistics::median;

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// Cells along each side. Ranks split axis 0.
    #[arg(long)]
    size: usize,
    #[arg(long)]
    steps: u64,
    /// Stands for the computing between two steps. With it, the plain copy is timed too.
    #[arg(long)]
    pause_ms: Option<u64>,
    /// Begin a step this often.
    #[arg(long, default_value_t = 0)]
    period_ms: u64,
    /// Publish the bytes of this file.
    #[arg(long)]
    field: Option<PathBuf>,
    #[arg(long, default_value_t = 0)]
    rank: usize,
    #[arg(long, default_value_t = 1)]
    ranks: usize,
}

pub fn run(
    &Arguments { ref file, size, steps, pause_ms, period_ms, ref field, rank, ranks }: &Arguments,
) -> anyhow::Result<Value> {
    let first = size * rank / ranks;
    let end = size * (rank + 1) / ranks;
    let count = [end - first, size, size];
    let mut block: Vec<f64> = (first * size * size..end * size * size).map(|cell| cell as f64).collect();
    if let Some(field) = field {
        block = std::fs::read(field)?.chunks_exact(8).map(bytemuck::pod_read_unaligned).collect();
    }
    let mut copy = block.clone();
    let mut writer = Writer::open(file, Options::new("sim").rank(rank, ranks))?;
    let mut puts = Vec::new();
    let mut copies = Vec::new();
    for _ in 0..steps {
        // Both come after a pause, so that they meet the same caches and the same background work.
        if let Some(pause) = pause_ms.map(|pause| Duration::from_millis(pause) / 2) {
            std::thread::sleep(pause);
            let start = Instant::now();
            black_box(&mut copy).copy_from_slice(&block);
            copies.push(start.elapsed().as_secs_f64());
            std::thread::sleep(pause);
        }
        let start = Instant::now();
        writer.begin_step(None)?;
        writer.put("u", Block::new(&block, &count), &[size; 3], &[first, 0, 0])?;
        writer.end_step()?;
        puts.push(start.elapsed().as_secs_f64());
        std::thread::sleep(Duration::from_millis(period_ms).saturating_sub(start.elapsed()));
    }
    let skipped = writer.close()?.skipped;
    let longest = puts.iter().copied().reduce(f64::max);
    Ok(json!({ "put": median(puts), "longest_put": longest, "memcpy": median(copies), "skipped": skipped }))
}
