//! Finds a step for `latest` readers that every rank is sure to hold.
//!
//! The newest whole step is pinned, and offered once all ranks have confirmed the pin. But ranks drift, and
//! each gives up old steps by itself, so there may never be a whole one. Then a step is *named* at or ahead
//! of the fastest rank. A rank that has already given it up refuses it, and a refusal doubles the lead.

use slabwire_wire::report::Pin;

use super::ledger::Ledger;
use crate::writer::descriptions::Description;

#[derive(Debug, Default)]
pub(super) struct LatestSelector {
    /// The newest step that was whole when the leader last looked.
    newest: Option<Candidate>,
    /// A step that not all ranks had ended when it was named.
    named: Option<Candidate>,
    /// How far ahead of the fastest rank's newest step to name one.
    lead: u64,
    /// Steps below this have been named in vain.
    refused_below: u64,
    /// A rank gave up the last `newest` step before its pin arrived.
    has_missed: bool,
}

#[derive(Debug, Clone, Copy)]
struct Candidate {
    step: u64,
    /// The epoch of the first [`Keep`](slabwire_wire::report::Keep) that pins it.
    epoch: u64,
}

impl LatestSelector {
    /// Returns the newest candidate that every rank has pinned. Candidates that are confirmed or refused are forgotten.
    pub fn take_confirmed(&mut self, ledger: &Ledger) -> Option<u64> {
        let decide = |slot: &mut Option<Candidate>| {
            let Candidate { step, epoch } = (*slot)?;
            let is_held = match ledger.verdict(step) {
                Some((Description::Aborted, _)) => false,
                Some(_) if epoch <= ledger.applied_epoch() => true,
                None if ledger.holdings().has_lost(step)
                    || ledger.until().is_some_and(|until| step >= until) =>
                {
                    false
                }
                _ => return None,
            };
            *slot = None;
            Some((step, is_held))
        };
        let newest = decide(&mut self.newest);
        let named = decide(&mut self.named);
        if let Some((_, is_held)) = newest {
            self.has_missed = !is_held;
        }
        match named {
            Some((_, true)) => {
                self.lead /= 2;
                self.has_missed = false;
            }
            Some((step, false)) => {
                self.lead = (2 * self.lead + 1).min(u32::MAX.into());
                self.refused_below = (step + 1).min(ledger.most_ended());
            }
            None => {}
        }
        [newest, named].into_iter().flatten().filter(|&(_, is_held)| is_held).map(|(step, _)| step).max()
    }

    /// Looks for a step from `from` on. Returns whether it has a new candidate, to be pinned in the next epoch.
    pub fn seek(&mut self, ledger: &Ledger, from: u64) -> bool {
        let epoch = ledger.next_epoch();
        let mut is_new = false;
        if self.newest.is_none() {
            self.newest = ledger.newest().filter(|&step| step >= from).map(|step| Candidate { step, epoch });
            is_new = self.newest.is_some();
        }
        let is_drifting =
            self.has_missed || (ledger.ended() > 0 && ledger.verdict(ledger.ended() - 1).is_none());
        if self.named.is_none() && is_drifting {
            let step =
                (ledger.most_ended() + self.lead).min(ledger.until().unwrap_or(u64::MAX)).checked_sub(1);
            self.named = step
                .filter(|&step| step >= ledger.ended().max(self.refused_below))
                .map(|step| Candidate { step, epoch });
            is_new |= self.named.is_some();
        }
        is_new
    }

    pub fn pins(&self) -> impl Iterator<Item = (u64, Pin)> {
        let pin = |candidate: Option<Candidate>, pin| candidate.map(|candidate| (candidate.step, pin));
        pin(self.newest, Pin::Queued).into_iter().chain(pin(self.named, Pin::Sending))
    }
}
