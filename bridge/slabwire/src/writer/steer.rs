//! The writer's side of steering. Rank 0 hears the readers' commands, and the caller's broadcast takes them to the others.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::steering::Controls;
use slabwire_link::codec;

use super::Writer;
use crate::{Attribute, Error, Parameter, Result};

/// The limit on a broadcast, which is far more than the largest list of parameters takes.
const MAX_BROADCAST: usize = 1 << 20;

impl Writer {
    /// Declares a parameter that readers may change within `range`. Its type is that of `value`: `f64`, `i64` or
    /// `bool`, for which the range is not looked at. Every later step records its value. All ranks make this call.
    pub fn declare(
        &mut self,
        name: &str,
        value: impl Into<Attribute>,
        range: RangeInclusive<f64>,
    ) -> Result<()> {
        let mut controls = Controls::clone(self.main.draft.controls());
        controls.declare(name, value.into(), range)?;
        self.set_controls(controls);
        Ok(())
    }

    /// The value in force. It changes only in [`steer`](Self::steer).
    pub fn parameter(&self, name: &str) -> Result<f64> {
        self.main.draft.controls().find(name).map(Parameter::value)
    }

    /// All parameters, in the order of their declaration.
    pub fn parameters(&self) -> &[Parameter] {
        &self.main.draft.controls().parameters
    }

    /// Takes up the changes that readers have asked for, and waits while one has paused the run. All ranks call it once
    /// a step, and get the same values and the same result. A pause ends when the reader that asked for it is gone.
    ///
    /// `broadcast` overwrites its bytes with rank 0's, as `MPI_Bcast` does. It is called once, with 8 bytes, and once
    /// more if anything has changed.
    pub fn steer(&mut self, mut broadcast: impl FnMut(&mut [u8]), timeout: Duration) -> Result<()> {
        self.main.store().check_process()?;
        let mut news = if self.rank == 0 { self.apply_commands(timeout) } else { Vec::new() };
        let mut len = news.len().to_le_bytes();
        broadcast(&mut len);
        let garbled = || {
            Error::Usage(
                "steer got bytes that are not rank 0's; every rank must call it, with a true broadcast"
                    .into(),
            )
        };
        match usize::from_le_bytes(len) {
            0 if self.main.draft.controls().is_steerable => return Ok(()),
            len @ 1..MAX_BROADCAST => news.resize(len, 0),
            _ => return Err(garbled()),
        }
        broadcast(&mut news);
        let (controls, outcome) = codec::decode(&news).map_err(|_| garbled())?;
        self.set_controls(controls);
        outcome
    }

    /// Waits out a pause and applies the readers' changes. Returns what the other ranks must be told, which is empty if
    /// nothing has changed.
    fn apply_commands(&self, timeout: Duration) -> Vec<u8> {
        let mut controls = Controls { is_steerable: true, ..Controls::clone(self.main.draft.controls()) };
        let outcome = self.main.store().wait(
            timeout,
            |store| {
                (store.run_end.outcome.is_some() || store.steering.may_go_on()).then(|| {
                    controls.change(&std::mem::take(&mut store.steering.changes));
                    Ok(())
                })
            },
            |_| "a reader to resume the run".to_owned(),
        );
        if outcome.is_ok() && controls == **self.main.draft.controls() {
            Vec::new()
        } else {
            codec::encode(&(controls, outcome))
        }
    }

    fn set_controls(&mut self, controls: Controls) {
        for narrowed in &mut self.narrowed {
            narrowed.stream.draft.set_controls(Arc::new(controls.unheeded()));
        }
        self.main.draft.set_controls(Arc::new(controls));
    }
}
