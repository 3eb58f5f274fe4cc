//! Takes a cube, or one plane of it, until the writer closes.

use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Value, json};
use slabwire::{Axis, FOREVER, Options, Policy, Reader, Selection};

use crate::statistics::median;

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    #[arg(long, default_value = "all")]
    policy: Policy,
    #[arg(long, default_value = "view")]
    job: String,
    /// Take the variable whole, whatever its axes.
    #[arg(long)]
    whole: bool,
    /// Take only the plane at index 1 of this axis.
    #[arg(long)]
    plane: Option<usize>,
    /// Take every nth index of each axis.
    #[arg(long, default_value_t = 1)]
    stride: i64,
    /// Write the last step's bytes here.
    #[arg(long)]
    save: Option<PathBuf>,
    #[arg(long, default_value_t = 0)]
    rank: usize,
    /// How many ranks read. They share axis 1.
    #[arg(long, default_value_t = 1)]
    ranks: usize,
}

pub fn run(
    &Arguments { ref file, ref job, whole, policy, plane, stride, ref save, rank, ranks }: &Arguments,
) -> anyhow::Result<Value> {
    let mut axes = [Axis::every(stride); 3];
    if ranks > 1 {
        axes[1] = Axis::Share;
    }
    axes.iter_mut().skip(plane.unwrap_or(3)).take(1).for_each(|axis| *axis = Axis::Index(1));
    let mut reader = Reader::open(file, "sim", policy, Options::new(job).rank(rank, ranks))?;
    reader.subscribe("u", if whole { Selection::all() } else { Selection::new(axes) })?;
    let mut ages = Vec::new();
    let mut bytes = 0;
    let mut times = Vec::new();
    while let Some(step) = reader.next(FOREVER)? {
        if ages.is_empty() {
            println!("attached");
        }
        ages.push(step.age().as_secs_f64());
        bytes = step.array("u")?.bytes().len();
        times.push((Instant::now(), reader.received_bytes()? as f64));
        if let Some(save) = save {
            std::fs::write(save, step.array("u")?.bytes())?;
        }
    }
    reader.close()?;
    // The rate is taken between the first step's arrival and the last one's. Bytes of later steps that came before
    // the first step was whole do not count.
    let rate = times.first().zip(times.last()).map(|(first, last)| {
        (1.0 - first.1 / last.1) * times.len() as f64 / (last.0 - first.0).as_secs_f64()
    });
    Ok(json!({ "steps": ages.len(), "step_bytes": bytes, "rate": rate, "age": median(ages) }))
}
