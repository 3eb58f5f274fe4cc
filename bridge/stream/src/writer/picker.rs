//! Finds a step for `latest` readers that every rank is sure to hold.
//!
//! The newest whole step is pinned, and offered once all ranks have confirmed the pin. But ranks drift, and
//! each gives up old steps by itself, so there may never be a whole one. Then a step is *named* at or ahead
//! of the fastest rank. A rank that has already given it up refuses it, and a refusal doubles the lead.

use super::ledger::{Ledger, Verdict};
use slabwire_wire::message::Pin;

#[derive(Debug, Default)]
pub(super) struct Picker {
    trial: Option<Candidate>,
    named: Option<Candidate>,
    /// How far ahead of the fastest rank's newest step to name one.
    lead: u64,
    /// Steps below this have been named in vain.
    refused_below: u64,
    /// The last trial was given up before its pin arrived.
    missed: bool,
}

#[derive(Debug, Clone, Copy)]
struct Candidate {
    step: u64,
    /// Of the first [`Keep`](slabwire_wire::message::Keep) that pins it.
    epoch: u64,
}

impl Picker {
    /// The newest candidate that has become sure, given the epoch that all ranks have applied.
    pub fn settle(&mut self, ledger: &Ledger, applied: u64, until: Option<u64>) -> Option<u64> {
        let decide = |slot: &mut Option<Candidate>| {
            let Candidate { step, epoch } = (*slot)?;
            let is_held = match ledger.verdict(step) {
                Some((Verdict::Aborted, _)) => false,
                Some(_) if epoch <= applied => true,
                None if ledger.is_lost(step) || until.is_some_and(|until| step >= until) => false,
                _ => return None,
            };
            *slot = None;
            Some((step, is_held))
        };
        let (trial, named) = (decide(&mut self.trial), decide(&mut self.named));
        if let Some((_, is_held)) = trial {
            self.missed = !is_held;
        }
        match named {
            Some((_, true)) => (self.lead, self.missed) = (self.lead / 2, false),
            Some((step, false)) => {
                self.lead = (2 * self.lead + 1).min(u32::MAX.into());
                self.refused_below = (step + 1).min(ledger.front());
            }
            None => {}
        }
        [trial, named].into_iter().flatten().filter(|&(_, is_held)| is_held).map(|(step, _)| step).max()
    }

    /// Looks for a step from `from` on. Returns whether it has a new candidate, to be pinned in `epoch`.
    pub fn seek(&mut self, ledger: &Ledger, from: u64, until: Option<u64>, epoch: u64) -> bool {
        let mut is_new = false;
        if self.trial.is_none() {
            self.trial = ledger.newest().filter(|&step| step >= from).map(|step| Candidate { step, epoch });
            is_new = self.trial.is_some();
        }
        let is_drifting = self.missed || (ledger.judged > 0 && ledger.verdict(ledger.judged - 1).is_none());
        if self.named.is_none() && is_drifting {
            let step = (ledger.front() + self.lead).min(until.unwrap_or(u64::MAX)).checked_sub(1);
            self.named = step
                .filter(|&step| step >= ledger.judged.max(self.refused_below))
                .map(|step| Candidate { step, epoch });
            is_new |= self.named.is_some();
        }
        is_new
    }

    pub fn pins(&self) -> impl Iterator<Item = (u64, Pin)> {
        let pin = |candidate: Option<Candidate>, pin| candidate.map(|candidate| (candidate.step, pin));
        pin(self.trial, Pin::Queued).into_iter().chain(pin(self.named, Pin::Sending))
    }
}
