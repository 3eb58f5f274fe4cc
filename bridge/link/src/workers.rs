//! The threads that take on a process's heavy work, so that the thread which runs its links stays free for control.

use std::sync::Arc;

use tokio::runtime::Handle;

/// Hands out the runtimes of those threads. By default there are none, and the work stays on the caller's thread.
#[derive(Clone, Default)]
pub struct Workers(Option<Arc<dyn Fn() -> Option<Handle> + Send + Sync>>);

impl Workers {
    /// `next` returns the runtime whose turn it is, or `None` if no thread can be had.
    pub fn new(next: impl Fn() -> Option<Handle> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(next)))
    }

    /// The runtime on which to spawn the next task. Must be called within a tokio runtime.
    pub fn next(&self) -> Handle {
        self.0.as_ref().and_then(|next| next()).unwrap_or_else(Handle::current)
    }
}
