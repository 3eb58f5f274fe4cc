//! A send or a receive that a group has started.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use slabwire_data::allocation::Purpose;
use slabwire_data::{Record, Result};
use slabwire_group::{Pending, Status};

/// A send or a receive of values of `T`. If it is dropped, a send goes on, and a receive is cancelled.
#[derive(Debug)]
#[must_use = "a receive is cancelled when its request is dropped"]
pub struct Request<T>(Pending, PhantomData<fn() -> T>);

impl<T: Record> Request<T> {
    pub(crate) fn new(pending: Pending) -> Self {
        Self(pending, PhantomData)
    }

    /// Returns the status if the request has ended, and `None` while it is under way.
    pub fn test(&mut self) -> Result<Option<Status>> {
        self.0.test()
    }

    /// Waits for the request to end. After a timeout it is still under way.
    pub fn wait(&mut self, timeout: Duration) -> Result<Status> {
        self.0.wait(timeout)
    }

    /// Waits for each in turn, and returns the first error.
    pub fn wait_all(requests: &mut [Self], timeout: Duration) -> Result<Vec<Status>> {
        let start = Instant::now();
        requests.iter_mut().map(|request| request.wait(timeout.saturating_sub(start.elapsed()))).collect()
    }

    /// Returns the values of a receive that has ended.
    pub fn into_values(mut self) -> Result<Vec<T>> {
        T::unpack_all(&self.0.take()?.bytes, Purpose::Message)
    }
}
