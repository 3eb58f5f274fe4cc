//! `slabwire tune`: tries one setting after another on a real stream, and saves the best.

use std::path::Path;
use std::time::{Duration, Instant};

use slabwire::Selection;
use slabwire_tools as tools;

use crate::trial::{Side, Sites, TIMEOUT};

/// No trial starts that would end later than this.
const BUDGET: Duration = Duration::from_secs(27);

/// An earlier value stays unless a later one is this much faster, so that noise changes nothing.
const WORTH_CHANGING: f64 = 1.05;

/// Packet sizes are tried only above this many bytes a second. On a slower path the trial would take too long, and
/// the size does not matter.
const LEAST_FOR_PACKETS: f64 = 10e6;

/// The length of the longest bar in a chart, in characters.
const BAR: f64 = 40.0;

/// The settings to try, with the most important first. Each list of values starts with the default.
/// The default sizes depend on the route. They are tried as empty values, and are not saved.
const CHOICES: [(&str, &[&str]); 4] = [
    ("transport", &["quic", "tcp"]),
    ("links", &["1", "4", "2", "8"]),
    ("chunk_size", &["", "1 MiB", "64 KiB", "128 KiB"]),
    ("packet_size", &["", "1 MiB", "64 KiB"]),
];

type Candidate = [(&'static str, String); 4];

struct Tuner {
    sites: Sites,
    start: Instant,
    longest: Duration,
}

pub fn tune(file: &Path, side: Side) -> anyhow::Result<()> {
    let mut tuner =
        Tuner { sites: Sites::meet(file, side, "tune")?, start: Instant::now(), longest: Duration::ZERO };
    let is_first_of_side = tuner.sites.is_first_of_side();
    if is_first_of_side {
        println!("The round trip is {:.1?}. Rates are in MiB/s.", tuner.sites.round_trip);
    }
    let mut best: Candidate = CHOICES.map(|(name, values)| (name, values[0].to_owned()));
    // TCP may win only with several links, so those are tried before the transport is settled.
    let quic = tuner.measure(&best, 0)?.unwrap_or_default();
    best[0].1 = "tcp".into();
    let mut rate = tuner.choose(&mut best, 1, None, &[("quic", quic)])?;
    if rate < quic * WORTH_CHANGING {
        best[0].1 = "quic".into();
        best[1].1 = "1".into();
        rate = quic;
    }
    anyhow::ensure!(rate > 0.0, "no stream got through; try `slabwire doctor`");
    if tuner.choose(&mut best, 2, Some(rate), &[])? > LEAST_FOR_PACKETS {
        tuner.choose(&mut best, 3, None, &[])?;
    }
    if is_first_of_side {
        let best = Vec::from_iter(best.into_iter().filter(|(_, value)| !value.is_empty()));
        let (saved, overridden) = tools::save_tuned(file, &best)?;
        println!("\nSaved in {}, after {:.0?}:", saved.display(), tuner.start.elapsed());
        for (name, value) in &best {
            let note = if overridden.contains(name) {
                "   (but the coupling file or the environment sets it otherwise)"
            } else {
                ""
            };
            println!("  {name} = {value}{note}");
        }
    }
    Ok(tuner.sites.group.close(TIMEOUT)?)
}

impl Tuner {
    /// Measures the rate with these settings, or returns `None` if the time is up.
    fn measure(&mut self, settings: &Candidate, setting: usize) -> slabwire::Result<Option<f64>> {
        if self.sites.agree((self.start.elapsed() + self.longest < BUDGET).into())? == 0.0 {
            return Ok(None);
        }
        let start = Instant::now();
        let rate = match CHOICES[setting].0 {
            "packet_size" => self.sites.messages(4 << 20, settings)?,
            _ => self.sites.stream(Selection::share(), settings)?,
        };
        self.longest = self.longest.max(start.elapsed());
        Ok(Some(rate))
    }

    /// Tries each value of one setting, prints the rates, and leaves the best value in `best`. `known` is the rate
    /// with the default value, if that has been measured.
    fn choose(
        &mut self,
        best: &mut Candidate,
        setting: usize,
        mut known: Option<f64>,
        rivals: &[(&str, f64)],
    ) -> slabwire::Result<f64> {
        let (name, values) = CHOICES[setting];
        let mut curve = Vec::new();
        let mut chosen = ("", 0.0);
        if self.sites.is_first_of_side() {
            println!("\n{}", if name == "links" { "transport, and links over tcp" } else { name });
        }
        for &value in values {
            best[setting].1 = value.to_owned();
            let Some(rate) =
                known.take().map_or_else(|| self.measure(best, setting), |rate| Ok(Some(rate)))?
            else {
                break;
            };
            curve.push((value, rate));
            if rate > chosen.1 * WORTH_CHANGING {
                chosen = (value, rate);
            }
            if rate == 0.0 {
                break;
            }
        }
        best[setting].1 = if chosen.1 > 0.0 { chosen.0 } else { values[0] }.to_owned();
        if self.sites.is_first_of_side() {
            curve.sort_by_key(|(value, _)| value.parse::<bytesize::ByteSize>().ok());
            show(&[rivals, &curve].concat());
        }
        Ok(chosen.1)
    }
}

fn show(curve: &[(&str, f64)]) {
    let most = curve.iter().map(|(_, rate)| *rate).fold(1.0, f64::max);
    for (value, rate) in curve {
        let bar = if *rate > 0.0 { "#".repeat((BAR * rate / most) as usize) } else { "blocked".into() };
        let value = if value.is_empty() { "default" } else { value };
        println!("  {value:>8} {:8.1} {bar}", rate / f64::from(1 << 20));
    }
    if curve.is_empty() {
        println!("  No time was left, so it keeps its default.");
    }
}
