//! Turns a time in CF's units, such as "days since 1850-01-01", into a date of its calendar.

use slabwire::{Step, Variable};

use crate::field::{self, Kind};
use crate::scalars;

const SECONDS_A_DAY: f64 = 86_400.0;
const MONTHS: [i64; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

/// The first day of the Gregorian calendar. In the standard one, it follows the fourth of that month.
const REFORM: Date = (1582, 10, 15);

/// A year, a month and a day.
type Date = (i64, i64, i64);

#[derive(Clone, Copy, PartialEq)]
enum Calendar {
    Standard,
    Gregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
}

/// Returns the variable that has a step's time in CF's units, if one has.
pub fn clock<'a>(variables: impl IntoIterator<Item = &'a Variable>) -> Option<&'a Variable> {
    variables.into_iter().find(|own| {
        let is_time = own.name() == "time"
            || field::text(own, "standard_name") == Some("time")
            || field::text(own, "axis") == Some("T");
        is_time
            && field::kind(own) == Ok(Kind::Scalar)
            && field::text(own, "units").is_some_and(|units| units.contains(" since "))
    })
}

/// Returns the date of a step that has a clock, or why its attributes give none.
pub fn of(step: &Step) -> Option<Result<String, String>> {
    let clock = clock(step.variables())?;
    let time = scalars::read(step, clock).ok()?.first()?.value?;
    let units = field::text(clock, "units")?;
    let calendar = field::text(clock, "calendar").unwrap_or("standard");
    Some(format(time, units, calendar).ok_or_else(|| {
        format!("The time {time} gives no date, with the units {units:?} and the calendar {calendar:?}.")
    }))
}

fn format(time: f64, units: &str, calendar: &str) -> Option<String> {
    let calendar = Calendar::named(calendar)?;
    let (unit, epoch) = units.split_once(" since ")?;
    let unit = match unit.trim().to_lowercase().as_str() {
        "milliseconds" | "millisecond" | "ms" => 1e-3,
        "seconds" | "second" | "secs" | "sec" | "s" => 1.0,
        "minutes" | "minute" | "mins" | "min" => 60.0,
        "hours" | "hour" | "hrs" | "hr" | "h" => 3600.0,
        "days" | "day" | "d" => SECONDS_A_DAY,
        "months" | "month" if calendar == Calendar::Days360 => 30.0 * SECONDS_A_DAY,
        _ => return None,
    };
    let (date, seconds) = parse_epoch(epoch)?;
    let seconds = Some((seconds + time * unit).round()).filter(|seconds| seconds.abs() < 1e15)? as i64;
    let (year, month, day) = calendar.date(calendar.day(date) + seconds.div_euclid(SECONDS_A_DAY as i64));
    let second = seconds.rem_euclid(SECONDS_A_DAY as i64);
    let clock = format!("{:02}:{:02}", second / 3600, second / 60 % 60);
    let rest = if second % 60 == 0 { String::new() } else { format!(":{:02}", second % 60) };
    Some(format!("{year:04}-{month:02}-{day:02} {clock}{rest}"))
}

/// Returns the date, and the seconds after its midnight in UTC.
fn parse_epoch(text: &str) -> Option<(Date, f64)> {
    let text = text.trim().trim_end_matches("UTC").trim_end_matches('Z');
    let (date, rest) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let mut parts = date.split('-').map(|part| part.parse::<u16>().ok().map(i64::from));
    let date = (parts.next()??, parts.next().unwrap_or(Some(1))?, parts.next().unwrap_or(Some(1))?);
    let (clock, zone) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
    let seconds = |clock: &str| {
        let parts = clock.split(':').map(str::trim).filter(|part| !part.is_empty()).zip([3600.0, 60.0, 1.0]);
        parts.map(|(part, unit)| Some(part.parse::<f64>().ok()? * unit)).sum::<Option<f64>>()
    };
    let hours = zone.get(1..).unwrap_or_default().trim();
    let ahead = match hours.split_at_checked(2) {
        Some((hours, minutes)) if minutes.len() == 2 && !hours.contains(':') => {
            seconds(&format!("{hours}:{minutes}"))?
        }
        _ => seconds(hours)?,
    };
    let is_valid = (1..=12).contains(&date.1) && (1..=31).contains(&date.2);
    is_valid.then_some((date, seconds(clock)? - if zone.starts_with('-') { -ahead } else { ahead }))
}

impl Calendar {
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "standard" | "gregorian" => Self::Standard,
            "proleptic_gregorian" => Self::Gregorian,
            "julian" => Self::Julian,
            "noleap" | "365_day" => Self::NoLeap,
            "all_leap" | "366_day" => Self::AllLeap,
            "360_day" => Self::Days360,
            _ => return None,
        })
    }

    /// Counts the days up to a date. The Julian and the Gregorian calendar give the same day the same number.
    fn day(self, date @ (year, month, day): Date) -> i64 {
        // A leap day counts from March on.
        let past = year - i64::from(month <= 2);
        let leap_days = match self {
            Self::Standard => return if date < REFORM { Self::Julian } else { Self::Gregorian }.day(date),
            Self::Days360 => return 360 * year + 30 * (month - 1) + day,
            Self::Gregorian => past.div_euclid(4) - past.div_euclid(100) + past.div_euclid(400) + 2,
            Self::Julian => past.div_euclid(4),
            Self::NoLeap => 0,
            Self::AllLeap => past,
        };
        365 * year + leap_days + MONTHS[..month as usize - 1].iter().sum::<i64>() + day
    }

    fn date(self, day: i64) -> Date {
        if self == Self::Standard {
            return if day < self.day(REFORM) { Self::Julian } else { Self::Gregorian }.date(day);
        }
        let mut year = (day as f64 * 400.0 / (self.day((400, 1, 1)) - self.day((0, 1, 1))) as f64) as i64 + 2;
        while self.day((year, 1, 1)) > day {
            year -= 1;
        }
        let month = (1..=12).rfind(|month| self.day((year, *month, 1)) <= day).unwrap_or(1);
        (year, month, day - self.day((year, month, 1)) + 1)
    }
}
