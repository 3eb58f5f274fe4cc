//! Turns the job, place and settings that C gives into the library's [`Options`].

use std::ffi::c_int;
use std::hash::{BuildHasher, RandomState};

use slabwire::{Error, Options, Result};

use crate::arguments::Text;

#[repr(C)]
pub struct Place {
    rank: c_int,
    size: c_int,
    launch: u64,
}

pub fn options(job: Text, place: Option<&Place>, settings: Text) -> Result<Options> {
    let mut options = Options::new(job.get("job")?);
    if let Some(&Place { rank, size, launch }) = place {
        if rank < 0 || size < 0 {
            return Err(Error::Invalid(format!("rank {rank} of {size} is impossible; ranks count from 0")));
        }
        options = options.rank(rank as usize, size as usize);
        if launch != 0 {
            options = options.launch(&format!("{launch:x}"));
        }
    }
    let settings = if settings.0.is_null() { "" } else { settings.get("list of settings")? };
    settings.split([';', '\n']).filter(|setting| !setting.trim().is_empty()).try_fold(
        options,
        |options, setting| {
            let (name, value) = setting.split_once('=').ok_or_else(|| {
                Error::Config(format!("the setting {setting:?} has no value; write it like \"linger = 10s\""))
            })?;
            Ok(options.set(name.trim(), value.trim().trim_matches('"')))
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn slabwire_launch_id() -> u64 {
    // The standard library seeds each hasher from the operating system.
    RandomState::new().hash_one(std::process::id()).max(1)
}
