//! The writer's side of steering. Rank 0 hears the orders, and the caller's broadcast takes them to the others.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use slabwire_link::codec;

use super::Writer;
use crate::{Attribute, Error, Parameter, Result};
use slabwire_data::steering::Controls;

/// Far more than the most parameters take.
const MAX_NEWS: usize = 1 << 20;

impl Writer {
    /// Declares a parameter that readers may change within `range`. Its type is that of `value`: `f64`, `i64` or
    /// `bool`, for which the range is not looked at. Every later step records its value. All ranks make this call.
    pub fn declare(
        &mut self,
        name: &str,
        value: impl Into<Attribute>,
        range: RangeInclusive<f64>,
    ) -> Result<()> {
        let mut controls = Controls::clone(self.draft.controls());
        controls.declare(name, value.into(), range)?;
        self.adopt(controls);
        Ok(())
    }

    /// The value in force. It changes only in [`steer`](Self::steer).
    pub fn parameter(&self, name: &str) -> Result<f64> {
        self.draft.controls().find(name).map(Parameter::value)
    }

    /// All of them, in the order of their declaration.
    pub fn parameters(&self) -> &[Parameter] {
        &self.draft.controls().parameters
    }

    /// Takes up the changes that readers have asked for, and waits while one has paused the run. All ranks call it once
    /// a step, and get the same values and the same result. A pause ends when the reader that asked for it is gone.
    ///
    /// `broadcast` overwrites its bytes with rank 0's, as `MPI_Bcast` does. It is called once, with 8 bytes, and once
    /// more if anything has changed.
    pub fn steer(&mut self, mut broadcast: impl FnMut(&mut [u8]), timeout: Duration) -> Result<()> {
        self.background.shared.check_process()?;
        let mut news = if self.rank == 0 { self.follow_orders(timeout) } else { Vec::new() };
        let mut len = news.len().to_le_bytes();
        broadcast(&mut len);
        let garbled = || {
            Error::Usage(
                "steer got bytes that are not rank 0's; every rank must call it, with a true broadcast"
                    .into(),
            )
        };
        match usize::from_le_bytes(len) {
            0 if self.draft.controls().are_heeded => return Ok(()),
            len @ 1..MAX_NEWS => news.resize(len, 0),
            _ => return Err(garbled()),
        }
        broadcast(&mut news);
        let (controls, outcome) = codec::decode(&news).map_err(|_| garbled())?;
        self.adopt(controls);
        outcome
    }

    /// Empty if there is nothing to tell.
    fn follow_orders(&self, timeout: Duration) -> Vec<u8> {
        let mut controls = Controls { are_heeded: true, ..Controls::clone(self.draft.controls()) };
        let outcome = self.background.shared.wait(
            timeout,
            |store| {
                (store.outcome.is_some() || store.orders.may_go_on()).then(|| {
                    controls.change(&std::mem::take(&mut store.orders.changes));
                    Ok(())
                })
            },
            |_| "a reader to resume the run".to_owned(),
        );
        if outcome.is_ok() && controls == **self.draft.controls() {
            Vec::new()
        } else {
            codec::encode(&(controls, outcome))
        }
    }

    fn adopt(&mut self, controls: Controls) {
        for narrowed in &mut self.narrowed {
            narrowed.writer.adopt(controls.unheeded());
        }
        self.draft.set_controls(Arc::new(controls));
    }
}
