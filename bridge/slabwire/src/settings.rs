//! Settings, which have one name everywhere: default < coupling file < `SLABWIRE_<NAME>` < argument.

mod narrowing;

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
pub use narrowing::Narrowing;
use slabwire_data::compression::Compression;
use slabwire_data::{Error, Result};
use slabwire_job::MemoryCap;
use slabwire_link::{MAX_CHUNK, MAX_LINKS, Routing, Transport};
use slabwire_stream::settings::{ReaderSettings, Resumed, WriterSettings};

const NAMES: [&str; 26] = [
    "ack",
    "chunk_size",
    "compression",
    "encrypt",
    "exchange",
    "follow",
    "full_timeout",
    "hub",
    "interface",
    "keep_for",
    "linger",
    "links",
    "max_rate",
    "memory",
    "packet_size",
    "peer_timeout",
    "proxy",
    "retain",
    "route",
    "spool",
    "spool_limit",
    "thread_cpus",
    "transport",
    "via",
    "when_full",
    "workers",
];

/// Below this, the transport's eighth holds too few packets to make progress.
const MIN_MEMORY: usize = 64 << 10;

/// More than these would be kept waiting by the one thread that feeds them.
pub const MAX_WORKERS: usize = 16;

/// This is longer than any job, and short enough that no sum of times overflows.
pub(crate) const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 86_400);

/// The values of all settings, and a few facts that travel with them. docs/settings.md says what each means.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub hubs: Vec<String>,
    pub transport: Option<Transport>,
    pub exchange: Option<PathBuf>,
    /// This is not a setting. `slabwire tune` has found that TCP is the faster transport here.
    pub prefers_tcp: bool,
    /// This is not a setting, but the number of ranks in the job.
    pub ranks: usize,
    pub links: usize,
    pub encrypt: bool,
    /// The rate is in bytes a second.
    pub max_rate: Option<f64>,
    /// If it is not set, each link has the size that suits its route.
    pub chunk_size: Option<usize>,
    pub compression: Compression,
    pub retains_all: bool,
    pub thread_cpus: Vec<usize>,
    /// If it is not set, a rank has one worker, and a hub one for each core.
    pub workers: Option<usize>,
    pub routing: Routing,
    pub proxy: Option<String>,
    pub via: Option<String>,
    pub interface: Option<String>,
    pub memory: MemoryCap,
    /// The `keep_for` readers that take whole steps.
    pub keep_for: Vec<String>,
    /// The `keep_for` readers that take only some variables or indices.
    pub narrowed: Vec<Narrowing>,
    pub spool: Option<PathBuf>,
    pub spool_limit: u64,
    pub acks_by_hand: bool,
    pub follow: bool,
    /// This is not a setting. It makes a reader give up a silent run as soon as another has taken its name.
    pub ends_when_replaced: bool,
    /// This is not a setting, but the run that `slabwire replay` carries on.
    pub resumed: Option<Resumed>,
    pub wait_when_full: bool,
    pub full_timeout: Duration,
    pub linger: Duration,
    /// If it is not set, long messages move in the pieces that suit their route.
    pub packet_size: Option<usize>,
    pub peer_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            hubs: Vec::new(),
            transport: None,
            exchange: None,
            prefers_tcp: false,
            ranks: 1,
            links: 1,
            encrypt: true,
            max_rate: None,
            chunk_size: None,
            compression: Compression::default(),
            retains_all: true,
            thread_cpus: Vec::new(),
            workers: None,
            routing: Routing::Auto,
            proxy: None,
            via: None,
            narrowed: Vec::new(),
            spool: None,
            spool_limit: 64 << 30,
            acks_by_hand: false,
            follow: false,
            ends_when_replaced: false,
            resumed: None,
            interface: None,
            memory: MemoryCap(None),
            keep_for: Vec::new(),
            wait_when_full: true,
            full_timeout: Duration::from_secs(86_400),
            linger: Duration::from_secs(60),
            packet_size: None,
            peer_timeout: Duration::from_secs(60),
        }
    }
}

impl Settings {
    /// `origin` says where the value came from, for the error. An empty value unsets what can be unset.
    pub fn set(&mut self, name: &str, value: &str, origin: &str) -> Result<()> {
        if !NAMES.contains(&name) {
            let nearest = nearest(name).0;
            let all = NAMES.join(", ");
            return Err(Error::Config(format!(
                "unknown setting {name:?} {origin}; did you mean {nearest:?}? The settings are {all}"
            )));
        }
        self.parse(name, value.trim())
            .map_err(|remedy| Error::Config(format!("{name} = {value:?} {origin} is wrong: {remedy}")))
    }

    /// Other `SLABWIRE_` variables belong to other tools, unless they look like a misspelt setting.
    pub fn set_from_environment(&mut self, variables: impl Iterator<Item = (String, String)>) -> Result<()> {
        for (variable, value) in variables {
            if let Some(name) = variable.strip_prefix("SLABWIRE_").map(str::to_lowercase)
                && nearest(&name).1 <= name.len() / 3
            {
                self.set(&name, &value, &format!("in {variable}"))?;
            }
        }
        Ok(())
    }

    pub fn has_hub(&self) -> bool {
        !self.hubs.is_empty() || self.via.is_some()
    }

    pub(crate) fn for_writer(&self) -> WriterSettings {
        WriterSettings {
            memory: self.memory,
            chunk_size: self.chunk_size,
            retains_all: self.retains_all,
            keep_for: self.keep_for.clone(),
            narrowed: self.narrowed.iter().map(|narrowing| narrowing.reader.clone()).collect(),
            has_spool: self.spool.is_some(),
            spool_limit: self.spool_limit,
            linger: self.linger,
            resumed: self.resumed.clone(),
        }
    }

    pub(crate) fn for_reader(&self) -> ReaderSettings {
        ReaderSettings {
            memory: self.memory,
            compression: self.compression.clone(),
            acks_by_hand: self.acks_by_hand,
            linger: self.linger,
            ends_when_replaced: self.ends_when_replaced,
        }
    }

    fn parse(&mut self, name: &str, value: &str) -> Result<(), String> {
        let given = (!value.is_empty()).then_some(value);
        let list = || value.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        match name {
            "hub" => self.hubs = list().map(address).collect::<Result<_, _>>()?,
            "proxy" => {
                self.proxy = given
                    .map(|url| address(url.trim_start_matches("http://").trim_end_matches('/')))
                    .transpose()?
            }
            "via" => self.via = given.map(str::to_owned),
            "interface" => self.interface = given.map(str::to_owned),
            "memory" => self.memory = MemoryCap(given.map(bytes).transpose()?),
            "keep_for" => {
                let (whole, narrowed): (Vec<_>, _) = list()
                    .map(Narrowing::parse)
                    .collect::<Result<Vec<_>, _>>()?
                    .into_iter()
                    .partition(Narrowing::is_whole);
                self.keep_for = whole.into_iter().map(|whole| whole.reader).collect();
                self.narrowed = narrowed;
            }
            "packet_size" => self.packet_size = given.map(piece).transpose()?,
            "chunk_size" => self.chunk_size = given.map(piece).transpose()?,
            "links" => {
                let links = value.parse().ok().filter(|links| (1..=MAX_LINKS).contains(links));
                self.links = links.ok_or(format!("write a number from 1 to {MAX_LINKS}"))?;
            }
            "encrypt" => self.encrypt = boolean(value)?,
            "max_rate" => self.max_rate = given.map(rate).transpose()?,
            "compression" => self.compression = Compression::parse(list())?,
            "retain" => self.retains_all = choice(value, [("all", true), ("subscribed", false)])?,
            "thread_cpus" => self.thread_cpus = list().map(cpus).collect::<Result<Vec<_>, _>>()?.concat(),
            "workers" => {
                let count = |count: &str| count.parse().ok().filter(|count| *count <= MAX_WORKERS);
                let remedy = format!("write a number from 0 to {MAX_WORKERS}");
                self.workers = given.map(|given| count(given).ok_or(remedy)).transpose()?;
            }
            "spool" => self.spool = given.map(PathBuf::from),
            "exchange" => self.exchange = given.map(PathBuf::from),
            "spool_limit" => self.spool_limit = bytes(value)? as u64,
            "transport" => {
                self.transport = choice(
                    value,
                    [
                        ("auto", None),
                        ("quic", Some(Transport::Quic)),
                        ("tcp", Some(Transport::Tcp)),
                        ("files", Some(Transport::Files)),
                    ],
                )?
            }
            "route" => {
                self.routing = choice(
                    value,
                    [("auto", Routing::Auto), ("direct", Routing::Direct), ("hub", Routing::Hub)],
                )?
            }
            "when_full" => self.wait_when_full = choice(value, [("wait", true), ("error", false)])?,
            "ack" => self.acks_by_hand = choice(value, [("auto", false), ("manual", true)])?,
            "follow" => self.follow = boolean(value)?,
            "full_timeout" => self.full_timeout = duration(value)?,
            "linger" => self.linger = duration(value)?,
            _ => {
                self.peer_timeout = duration(value)?;
                if self.peer_timeout < Duration::from_millis(100) {
                    return Err("the least is \"100ms\"".into());
                }
            }
        }
        Ok(())
    }
}

/// The setting whose name is most like `name`, and the number of edits between the two.
fn nearest(name: &str) -> (&'static str, usize) {
    // The name is cut short, so that a huge key costs no time.
    let name: String = name.to_lowercase().chars().take(64).collect();
    let distances = NAMES.map(|known| (known, strsim::damerau_levenshtein(&name, known)));
    distances.into_iter().min_by_key(|&(_, distance)| distance).unwrap_or_default()
}

fn choice<T: Copy, const N: usize>(value: &str, choices: [(&str, T); N]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
    found.map(|(_, choice)| *choice).ok_or_else(|| format!("use one of {:?}", choices.map(|(name, _)| name)))
}

fn address(value: &str) -> Result<String, String> {
    slabwire_link::split_host_port(value).map(|_| value.to_owned()).map_err(|error| error.to_string())
}

fn bytes(value: &str) -> Result<usize, String> {
    match value.parse::<ByteSize>().map(|size| size.as_u64() as usize) {
        Ok(bytes) if bytes >= MIN_MEMORY => Ok(bytes),
        Ok(_) => Err("the least is \"64 KiB\"; a bare number counts bytes".into()),
        Err(_) => Err("write a size like \"2 GiB\" or \"500 MB\"".into()),
    }
}

/// Parses the size of a chunk or a packet.
fn piece(value: &str) -> Result<usize, String> {
    let size =
        value.parse::<ByteSize>().ok().filter(|size| (1 << 10..=MAX_CHUNK as u64).contains(&size.as_u64()));
    Ok(size.ok_or("write a size from \"1 KiB\" to \"1 MiB\"")?.as_u64() as usize)
}

fn boolean(value: &str) -> Result<bool, String> {
    choice(value, [("false", false), ("true", true), ("0", false), ("1", true)])
}

/// The unit must be spelt out, since "Mb" may mean bits or bytes.
fn rate(value: &str) -> Result<f64, String> {
    let bits = value.strip_suffix("bit/s").or(value.strip_suffix("bps")).map(|size| (size, 8.0));
    let rate = bits.or(value.strip_suffix("B/s").map(|size| (size, 1.0)));
    let rate = rate.and_then(|(size, per_byte)| {
        Some(format!("{size}B").parse::<ByteSize>().ok()?.as_u64() as f64 / per_byte)
    });
    rate.filter(|rate| *rate >= 1e5)
        .ok_or_else(|| "write a rate like \"50 MB/s\" or \"400 Mbit/s\", of at least 100 kB/s".into())
}

fn cpus(entry: &str) -> Result<Vec<usize>, String> {
    let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
    match [first, last].map(|cpu| cpu.trim().parse()) {
        [Ok(first), Ok(last)] if first <= last && last < nix::sched::CpuSet::count() => {
            Ok((first..=last).collect())
        }
        _ => Err("write CPU numbers as `lscpu` lists them, like \"0\" or \"6-7, 15\"".into()),
    }
}

fn duration(value: &str) -> Result<Duration, String> {
    let seconds = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(value).ok());
    duration
        .map(|duration| duration.min(MAX_DURATION))
        .ok_or_else(|| "write a time like \"60s\", \"500ms\" or \"2h\"".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(name: &str, value: &str) -> Result<Settings, String> {
        let mut settings = Settings::default();
        settings.set(name, value, "here").map(|()| settings).map_err(|error| error.to_string())
    }

    #[test]
    fn values_are_read_as_people_write_them() {
        assert_eq!(set("memory", " 2 GiB ").unwrap().memory.0, Some(2 << 30));
        assert_eq!(set("memory", "1.5MB").unwrap().memory.0, Some(1_500_000));
        assert_eq!(set("linger", "0.5").unwrap().linger, Duration::from_millis(500));
        assert_eq!(set("linger", "1m 30s").unwrap().linger, Duration::from_secs(90));
        assert_eq!(set("keep_for", "a, b").unwrap().keep_for, ["a", "b"]);
        assert_eq!(set("max_rate", "400 Mbit/s").unwrap().max_rate, Some(5e7));
        assert_eq!(set("max_rate", "1.5Gbps").unwrap().max_rate, Some(1.875e8));
        assert_eq!(set("max_rate", "2 MiB/s").unwrap().max_rate, Some(2097152.0));
        assert_eq!(set("thread_cpus", "6-7, 15").unwrap().thread_cpus, [6, 7, 15]);
        assert_eq!(set("hub", "").unwrap().hubs, [""; 0]);
        assert_eq!(set("hub", "a:1, [::1]:2").unwrap().hubs, ["a:1", "[::1]:2"]);
        assert_eq!(set("proxy", "http://p:3128/").unwrap().proxy.unwrap(), "p:3128");
    }

    #[test]
    fn bad_values_name_the_value_and_the_remedy() {
        for (name, value, remedy) in [
            ("memory", "lots", "2 GiB"),
            ("memory", "512", "bare number counts bytes"),
            ("linger", "-1", "60s"),
            ("max_rate", "100 Mb/s", "Mbit/s"),
            ("links", "0", "1 to 16"),
            ("workers", "17", "0 to 16"),
            ("thread_cpus", "3-1", "6-7"),
            ("compression", "u=-1", "largest error"),
            ("compression", "nan", "largest error"),
            ("peer_timeout", "0", "100ms"),
            ("hub", "login1", "HOST:PORT"),
            ("keep_for", "a/b", "letters"),
            ("keep_for", "a stride=0", "stride=4"),
            ("when_full", "drop", "\"wait\""),
        ] {
            let error = set(name, value).unwrap_err();
            assert!(error.contains(value) && error.contains(remedy), "{error}");
        }
        assert!(set("peer_timout", "1s").unwrap_err().contains("did you mean \"peer_timeout\""));
    }

    #[test]
    fn the_environment_is_read_for_settings_and_their_misspellings_only() {
        let read = |variable: &str| {
            let mut settings = Settings::default();
            settings
                .set_from_environment([(variable.to_owned(), "3s".to_owned())].into_iter())
                .map(|()| settings.linger.as_secs())
        };
        assert_eq!(read("SLABWIRE_LINGER"), Ok(3));
        assert_eq!(read("SLABWIRE_LOG"), Ok(60));
        assert_eq!(read("SLABWIRE_HOME"), Ok(60));
        assert!(read("SLABWIRE_LINGRE").is_err());
    }
}
