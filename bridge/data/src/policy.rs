//! A reader's choice between the newest step and every step.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Which steps a reader gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// The newest whole step, with a count of those skipped.
    Latest,
    /// Every step from when it attaches, in order, or [`Error::Overrun`].
    All,
}

impl std::str::FromStr for Policy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "latest" => Ok(Self::Latest),
            "all" => Ok(Self::All),
            _ => Err(Error::Invalid(format!("there is no policy {name:?}; use \"latest\" or \"all\""))),
        }
    }
}

impl std::fmt::Display for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::All { "all" } else { "latest" })
    }
}
