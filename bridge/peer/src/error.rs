//! The errors of links and of the directory.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

/// Why a link could not be made or kept.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum LinkError {
    #[error(
        "{0} holds a different secret; copy one coupling file to every job and hub, and do not run `slabwire init` twice"
    )]
    WrongSecret(SocketAddr),
    #[error("{peer} speaks protocol versions {} to {}, and this side {} to {}; upgrade the older Slabwire",
        theirs.start(), theirs.end(), ours.start(), ours.end())]
    Version { peer: SocketAddr, ours: RangeInclusive<u16>, theirs: RangeInclusive<u16> },
    #[error(
        "a live job named {0} is already in this coupling; end it, or give this job another name. If one mpiexec started both, it is not that of the MPI that the program was built with"
    )]
    Taken(String),
    /// The hub turns members or links away, for the reason that it gives.
    #[error("the hub {hub} is full: {reason}")]
    HubFull { hub: String, reason: String },
    /// This side's own configuration or machine is at fault.
    #[error("{0}")]
    Local(String),
    #[error("no answer from {addresses} in {}s; check that it runs, or try `slabwire doctor`", after.as_secs())]
    NoAnswer { addresses: String, after: Duration },
    #[error("it was silent for longer than peer_timeout")]
    Silent,
    #[error("it ended without closing")]
    Finished,
    #[error("the connection broke: {0}")]
    Broken(String),
    /// The peer holds the secret, but sent what no Slabwire sends.
    #[error("it sent {0}; check that both sides run a released Slabwire")]
    Protocol(String),
}

impl LinkError {
    /// Whether trying again is pointless until someone changes something.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::WrongSecret(_) | Self::Version { .. } | Self::Taken(_))
    }
}

impl From<std::io::Error> for LinkError {
    fn from(error: std::io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}
