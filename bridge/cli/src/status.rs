//! `slabwire status`: prints what the jobs' leaders say. They are asked twice, so that rates can be worked out.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use serde::Serialize;
use slabwire_tools::{self as tools, JobStatus};

/// The time over which rates are measured.
const SAMPLE: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Job {
    #[serde(flatten)]
    status: JobStatus,
    steps_per_second: f64,
    bytes_per_second: f64,
}

pub fn show(file: &Path, json: bool) -> anyhow::Result<()> {
    let jobs = sample(file)?;
    let mut out = std::io::stdout().lock();
    if json {
        writeln!(out, "{:#}", serde_json::json!({ "jobs": jobs }))?;
    } else if jobs.is_empty() {
        writeln!(out, "No job of this coupling is running.")?;
    } else {
        jobs.iter().try_for_each(|job| describe(job, &mut out))?;
    }
    Ok(())
}

fn sample(file: &Path) -> anyhow::Result<Vec<Job>> {
    let start = Instant::now();
    let before = tools::status(file)?;
    if before.iter().any(|job| job.steps > 0) {
        std::thread::sleep(SAMPLE);
    }
    let seconds = start.elapsed().as_secs_f64();
    let now = if before.iter().any(|job| job.steps > 0) { tools::status(file)? } else { before.clone() };
    let jobs = now.into_iter().map(|status| {
        let old = before.iter().find(|old| (&old.job, &old.source) == (&status.job, &status.source));
        let rate = |count: fn(&JobStatus) -> u64| {
            old.map_or(0, |old| count(&status).saturating_sub(count(old))) as f64 / seconds
        };
        Job { steps_per_second: rate(|job| job.steps), bytes_per_second: rate(|job| job.bytes), status }
    });
    Ok(jobs.collect())
}

fn describe(
    Job { status, steps_per_second, bytes_per_second }: &Job,
    out: &mut impl Write,
) -> std::io::Result<()> {
    let role = match status.source.as_deref() {
        None => "writes".to_owned(),
        Some(slabwire::raw::MESSAGES) => "exchanges messages".to_owned(),
        Some(source) => format!("reads {source}"),
    };
    let ranks = match status.ranks {
        0 => String::new(),
        1 => " on 1 rank".to_owned(),
        ranks => format!(" on {ranks} ranks"),
    };
    writeln!(out, "{} {role}{ranks}: {}", status.job, status.state)?;
    if let Some(newest) = status.newest {
        writeln!(
            out,
            "  steps     {}, the newest is {newest}; {steps_per_second:.1} a second",
            status.steps
        )?;
    }
    for variable in &status.variables {
        let kind = if variable.is_static { ", static" } else { "" };
        writeln!(out, "  variable  {:?}: {} {:?}{kind}", variable.name, variable.dtype, variable.shape)?;
    }
    for reader in &status.readers {
        let policy = reader.policy.map_or("kept for, not attached".to_owned(), |policy| policy.to_string());
        writeln!(out, "  reader    {} ({policy}), {} steps behind", reader.job, reader.lag)?;
    }
    if let Some(route) = &status.route {
        let total = ByteSize(status.bytes);
        let rate = ByteSize(*bytes_per_second as u64);
        writeln!(out, "  received  {total}; {rate} a second")?;
        writeln!(
            out,
            "  route     {} to {}{}, round trip {:.1} ms",
            route.transport,
            route.address,
            if route.hubs == 0 { String::new() } else { format!(", through {} hub(s)", route.hubs) },
            route.round_trip_ms
        )?;
        if !route.bulk.is_empty() {
            writeln!(out, "  arrays    by {}, because {}", route.bulk, route.why)?;
        }
    }
    Ok(())
}
