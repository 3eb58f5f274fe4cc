//! The visualizer's ranks: MPI's, or a lone process without MPI.

#[cfg(feature = "mpi")]
mod with_mpi;
#[cfg(not(feature = "mpi"))]
mod without_mpi;

use std::ops::Range;

use bytemuck::Pod;
#[cfg(feature = "mpi")]
pub use with_mpi::{Launch, ViewerRanks};
#[cfg(not(feature = "mpi"))]
pub use without_mpi::{Launch, ViewerRanks};

/// An error that all ranks have met together, so that none is left waiting for another.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct AgreedError {
    text: String,
    /// The original error, if it came from Slabwire.
    pub cause: Option<slabwire::Error>,
}

impl std::fmt::Display for AgreedError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for AgreedError {}

impl ViewerRanks {
    /// Returns this rank's even share of `count` items.
    pub fn share(&self, count: usize) -> Range<usize> {
        count * self.rank() / self.size()..count * (self.rank() + 1) / self.size()
    }

    /// Returns all ranks' values on rank 0, in rank order. The other ranks get an empty list.
    pub fn gather<T: Pod>(&self, mut values: Vec<T>) -> Vec<T> {
        if self.rank() > 0 {
            self.send(&values, 0);
            return Vec::new();
        }
        (1..self.size()).for_each(|rank| values.append(&mut self.receive(rank)));
        values
    }

    /// Folds the ranks' values into rank 0's, place by place, in rounds of neighbouring pairs.
    pub fn merge<T: Pod>(&self, mut values: Vec<T>, fold: impl Fn(&mut T, T)) -> Vec<T> {
        for gap in (0..usize::BITS).map(|round| 1 << round).take_while(|&gap| gap < self.size()) {
            if self.rank() & gap != 0 {
                self.send(&values, self.rank() - gap);
                return Vec::new();
            }
            if self.rank() + gap < self.size() {
                values
                    .iter_mut()
                    .zip(self.receive(self.rank() + gap))
                    .for_each(|(lower, higher)| fold(lower, higher));
            }
        }
        values
    }

    /// Fails on all ranks if `own` is an error on any. The [`AgreedError`] is that of the lowest rank that failed.
    pub fn agree<T>(&self, own: Result<T, impl Into<anyhow::Error>>) -> anyhow::Result<T> {
        let own = own.map_err(Into::into);
        if !self.any(own.is_err()) {
            return own;
        }
        let error =
            own.err().map(|error| AgreedError { text: format!("{error:#}"), cause: error.downcast().ok() });
        let all = self.gather(error.as_ref().map(serde_json::to_vec).transpose()?.unwrap_or_default());
        let lowest =
            serde_json::Deserializer::from_slice(&all).into_iter::<AgreedError>().next().transpose()?;
        Err(self.broadcast(lowest)?.expect("some rank has failed").into())
    }
}
