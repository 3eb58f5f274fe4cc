//! `slabwire bench`: measures the network between two sites, and writes a table, JSON and plots.

use std::fmt::Write;
use std::path::Path;

use anyhow::Context;
use plotters::prelude::*;
use serde::Serialize;
use slabwire::{Axis, Group, Operation, Selection};

use crate::trial::{Side, Sites, TIMEOUT};

const SIZES: [usize; 7] = [8, 128, 1 << 10, 8 << 10, 64 << 10, 512 << 10, 4 << 20];
const MIB: f64 = (1 << 20) as f64;

/// One table and its plot. Each series has a value for each entry of `x`.
#[derive(Serialize)]
struct Curves {
    name: &'static str,
    x_label: &'static str,
    unit: &'static str,
    x: Vec<usize>,
    series: Vec<Series>,
}

#[derive(Serialize)]
struct Series {
    name: &'static str,
    values: Vec<f64>,
}

/// The name of a series, and the function that measures its value at one `x`.
type Measure<'a> = (&'static str, &'a dyn Fn(usize) -> slabwire::Result<f64>);

pub fn bench(file: &Path, side: Side, output: &Path) -> anyhow::Result<()> {
    let cannot_write = || format!("cannot write to {}; choose another --output", output.display());
    std::fs::create_dir_all(output).with_context(cannot_write)?;
    let sites = Sites::meet(file, side, "bench")?;
    let all = measure(&sites)?;
    if sites.is_first_of_side() {
        let table = all.iter().map(Curves::table).collect::<Result<Vec<_>, _>>()?.join("\n");
        let ranks = [sites.sim_ranks, sites.group.size() - sites.sim_ranks];
        let json = serde_json::json!({ "ranks": ranks, "round_trip_ms": sites.round_trip.as_secs_f64() * 1e3, "curves": all });
        let mut files =
            vec![("table.txt".to_owned(), table.clone()), ("results.json".to_owned(), format!("{json:#}\n"))];
        for curves in &all {
            files.push((format!("{}.svg", curves.name), curves.plot()?));
        }
        print!("{table}");
        files
            .iter()
            .try_for_each(|(name, text)| std::fs::write(output.join(name), text))
            .with_context(cannot_write)?;
        eprintln!("The table, its JSON and the plots are in {}", output.display());
    }
    Ok(sites.group.close(TIMEOUT)?)
}

fn measure(sites: &Sites) -> slabwire::Result<Vec<Curves>> {
    let most = sites.sim_ranks.min(sites.group.size() - sites.sim_ranks);
    let counts =
        Vec::from_iter(std::iter::successors(Some(1), |&count| (count < most).then(|| most.min(2 * count))));
    // Each collective is called twice, since a rank that enters one late spends less time in it. The second call has
    // its root at the other site.
    let collective = |count: usize, call: &dyn Fn(&Group, usize) -> slabwire::Result<()>| {
        let ranks = Vec::from_iter((0..count).chain(sites.sim_ranks..sites.sim_ranks + count));
        let group = sites.group.subgroup(count as u64, &ranks)?;
        Ok(sites
            .time(|| group.iter().try_for_each(|group| call(group, 0).and_then(|()| call(group, count))))?
            / 2.0
            * 1e3)
    };
    let every =
        |stride: usize| Selection::new([Axis::Share, Axis::every(stride as i64), Axis::every(stride as i64)]);
    let mut done = 0;
    let mut curves = |name, x_label, unit, x: &[usize], measures: &[Measure]| {
        done += 1;
        let mut series = Vec::new();
        for &(own_name, measure) in measures {
            let value = |&at: &usize| {
                if sites.is_first_of_side() {
                    eprintln!("[{done}/4] {name}: {own_name}, {x_label} {at}");
                }
                measure(at)
            };
            series.push(Series { name: own_name, values: x.iter().map(value).collect::<Result<_, _>>()? });
        }
        Ok::<_, slabwire::Error>(Curves { name, x_label, unit, x: x.to_vec(), series })
    };
    Ok(vec![
        curves(
            "latency",
            "bytes",
            "ms, there and back",
            &SIZES,
            &[("ping-pong", &|bytes| Ok(sites.ping_pong(bytes)? * 1e3))],
        )?,
        curves(
            "bandwidth",
            "bytes",
            "MiB/s",
            &SIZES,
            &[("messages", &|bytes| Ok(sites.messages(bytes, &[])? / MIB))],
        )?,
        curves(
            "collectives",
            "ranks a side",
            "ms, for 8 bytes",
            &counts,
            &[
                ("barrier", &|count| collective(count, &|group, _| group.barrier(TIMEOUT))),
                ("broadcast", &|count| {
                    collective(count, &|group, root| group.broadcast(&[0.0], root, TIMEOUT).map(drop))
                }),
                ("allreduce", &|count| {
                    collective(count, &|group, _| group.allreduce(&[1.0], Operation::Sum, TIMEOUT).map(drop))
                }),
            ],
        )?,
        curves(
            "streams",
            "stride on two axes",
            "steps a second, of a 128^3 float64 field (16 MiB)",
            &[1, 2, 4, 8],
            &[("every step", &|stride| {
                Ok(sites.stream(every(stride), &[])? / MIB / 16.0 * (stride * stride) as f64)
            })],
        )?,
    ])
}

impl Curves {
    fn table(&self) -> Result<String, std::fmt::Error> {
        let mut text = format!("{}, in {}\n{:>20}", self.name, self.unit, self.x_label);
        self.series.iter().try_for_each(|series| write!(text, "{:>12}", series.name))?;
        for (row, x) in self.x.iter().enumerate() {
            write!(text, "\n{x:>20}")?;
            self.series.iter().try_for_each(|series| write!(text, "{:>12.3}", series.values[row]))?;
        }
        Ok(text + "\n")
    }

    fn plot(&self) -> anyhow::Result<String> {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (640, 400)).into_drawing_area();
        area.fill(&WHITE)?;
        let highest = self.series.iter().flat_map(|series| &series.values).copied().fold(1e-9, f64::max);
        let x = (self.x[0] as f64 / 1.5..self.x[self.x.len() - 1] as f64 * 1.5).log_scale().base(2.0);
        let mut chart = ChartBuilder::on(&area)
            .caption(self.name, ("sans-serif", 22))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(x, 0.0..highest * 1.15)?;
        let whole = |x: &f64| format!("{x:.0}");
        chart
            .configure_mesh()
            .x_desc(self.x_label)
            .y_desc(self.unit)
            .x_label_formatter(&whole)
            .max_light_lines(0)
            .draw()?;
        for (series, colour) in
            self.series.iter().zip([RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)])
        {
            let points = self.x.iter().map(|&x| x as f64).zip(series.values.iter().copied());
            let line =
                chart.draw_series(LineSeries::new(points, colour.filled().stroke_width(2)).point_size(3))?;
            line.label(series.name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour.stroke_width(2)));
        }
        chart.configure_series_labels().position(SeriesLabelPosition::LowerRight).draw()?;
        area.present()?;
        drop((chart, area));
        Ok(svg)
    }
}
