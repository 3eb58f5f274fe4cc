//! A visualizer that is built without MPI has one rank. This offers the same calls as `with_mpi`.

use std::time::Duration;

use slabwire::{Options, Reader, Step};

pub struct Launch {
    pub team: ViewerRanks,
}

pub struct ViewerRanks;

impl Drop for Launch {
    /// As with MPI, dropping the launch leaves it.
    fn drop(&mut self) {}
}

impl Launch {
    pub fn join(_: &str, _: bool) -> Self {
        Self { team: ViewerRanks }
    }

    pub fn is_shared(&self) -> bool {
        false
    }
}

impl ViewerRanks {
    pub fn alone() -> Self {
        Self
    }

    pub fn rank(&self) -> usize {
        0
    }

    pub fn size(&self) -> usize {
        1
    }

    pub fn options(&self, job: &str) -> Options {
        Options::new(job).rank(0, 1)
    }

    pub fn next(&self, reader: &mut Reader, timeout: Duration) -> slabwire::Result<Option<Step>> {
        reader.next(timeout)
    }

    pub fn any(&self, yes: bool) -> bool {
        yes
    }

    pub fn broadcast<T>(&self, value: T) -> anyhow::Result<T> {
        Ok(value)
    }

    /// There is no other rank, so neither is ever called.
    pub(super) fn send<T>(&self, _: &[T], _: usize) {}

    pub(super) fn receive<T>(&self, _: usize) -> Vec<T> {
        Vec::new()
    }
}
