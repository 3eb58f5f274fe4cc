//! Remembers the last few results of a slow computation.

use std::collections::VecDeque;

/// This allows three slices for each of several browsers.
const MAX_RESULTS: usize = 16;

pub struct Memo<T>(VecDeque<(String, T)>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Clone> Memo<T> {
    /// Returns the result with this key, and computes it if it is new. A result without a key is not kept.
    pub fn get<E>(&mut self, key: Option<String>, compute: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let Some(key) = key else { return compute() };
        let known = self.0.iter().position(|(own, _)| *own == key).and_then(|place| self.0.remove(place));
        let result = known.map_or_else(compute, |(_, result)| Ok(result))?;
        self.0.truncate(MAX_RESULTS - 1);
        self.0.push_front((key, result.clone()));
        Ok(result)
    }
}
