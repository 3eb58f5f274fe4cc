//! A reader's gatherer. It merges its children's progress, and passes the leader's words down to them.

use std::ops::Range;
use std::time::Duration;

use slabwire_data::Error;
use slabwire_job::{Gatherer, Handled, Identity, OUT_OF_TURN, Outbox, RoundTimer, Time, child_with};
use slabwire_peer::Contact;
use slabwire_wire::message::Message;
use slabwire_wire::report::Progress;

use crate::settings::ReaderSettings;

/// A rank waits at least this long for the ranks below it to close. A coupling with a spool may well set `linger` to 0
/// for its writer's sake, but reader ranks still end moments apart.
const MIN_LINGER: Duration = Duration::from_secs(10);

pub struct ReaderGatherer {
    job: String,
    linger: Duration,
    /// The ranks that each child speaks for.
    ranks: Vec<Range<usize>>,
    /// Each child's progress. Rank 0 has none for a child that has not joined, and does not stay for that one when it
    /// closes. Any other gatherer counts it as present, since its leader cannot tell that it is missing.
    progress: Vec<Option<Progress>>,
    timer: RoundTimer,
    /// What the parent has last heard.
    reported: Option<Progress>,
    /// One above the last offer that was committed.
    committed: u64,
    /// One above the writer's index of the last offer, for errors to name.
    next_index: u64,
    /// The last `Waiting` or `End`, which a child is told when it joins.
    last_word: Option<Message>,
    /// When its own rank closed its reader.
    left_at: Option<Time>,
    /// It cannot serve its children any longer.
    has_failed: bool,
}

impl ReaderGatherer {
    pub fn new(identity: &Identity, settings: &ReaderSettings) -> Self {
        let ranks = identity.tree().children();
        Self {
            job: identity.job.clone(),
            linger: settings.linger.max(MIN_LINGER),
            progress: ranks
                .iter()
                .map(|own| (identity.rank > 0).then(|| Progress::at_start(own.clone())))
                .collect(),
            timer: RoundTimer::for_children(ranks.len()),
            reported: None,
            committed: 0,
            next_index: 0,
            last_word: None,
            left_at: None,
            has_failed: false,
            ranks,
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.last_word, Some(Message::End(_)))
    }

    /// Tells the parent what has changed. The count of bytes alone is no reason to.
    fn report(&mut self, out: &mut Outbox) {
        self.timer.has_news = false;
        let mut joined = self.progress.iter_mut().flatten();
        let Some(first) = joined.next() else { return };
        let mut merged = first.clone();
        first.gone.clear();
        first.damaged.clear();
        joined.for_each(|other| merged.add(other));
        let lasting = Progress { gone: Vec::new(), damaged: Vec::new(), bytes: 0, ..merged.clone() };
        let has_changed = self.reported.replace(lasting.clone()) != Some(lasting);
        if has_changed || !merged.gone.is_empty() || !merged.damaged.is_empty() {
            out.tell_parent(Message::Progress(Box::new(merged)));
        }
    }

    /// Tells the leader that the job has lost a rank. What was not released by then stays so, for its next run.
    fn report_loss(&mut self, error: Error, out: &mut Outbox) {
        self.report(out);
        out.tell_parent(Message::End(Err(error)));
    }

    fn loss_of(&self, child: usize, cause: String) -> Error {
        Error::PeerLost { job: self.job.clone(), rank: self.ranks[child].start, step: self.next_index, cause }
    }

    /// Ends the stream for the ranks below, since this process will not stay for the leader's word.
    fn fail(&mut self, error: Error, out: &mut Outbox) {
        self.has_failed = true;
        if self.ranks[0].start > 0 && !self.has_ended() {
            self.tell_present(&Message::End(Err(error)), out);
        }
    }

    fn tell_present(&self, message: &Message, out: &mut Outbox) {
        for (child, progress) in self.progress.iter().enumerate() {
            if progress.as_ref().is_some_and(|progress| progress.present.is_some()) {
                out.tell_child(child, message.clone());
            }
        }
    }
}

impl Gatherer for ReaderGatherer {
    fn on_joined(&mut self, child: usize, _: Contact, out: &mut Outbox) {
        self.progress[child] = Some(Progress::at_start(self.ranks[child].clone()));
        self.timer.has_news = true;
        self.last_word.iter().for_each(|word| out.tell_child(child, word.clone()));
    }

    fn on_child(&mut self, child: usize, message: Message, now: Time, out: &mut Outbox) -> Handled {
        match message {
            Message::Progress(mut progress) => {
                if child == 0 && progress.present.is_none() {
                    self.left_at.get_or_insert(now);
                }
                if let Some(earlier) = &mut self.progress[child] {
                    progress.gone.append(&mut earlier.gone);
                    progress.damaged.append(&mut earlier.damaged);
                }
                self.progress[child] = Some(*progress);
                self.timer.has_news = true;
            }
            Message::Steer(_) | Message::Subscribe(..) => out.tell_parent(message),
            Message::End(Err(error)) => self.report_loss(error, out),
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_child_gone(&mut self, child: usize, cause: String, _: Time, out: &mut Outbox) {
        let Some(present) = self.progress[child].as_ref().and_then(|progress| progress.present) else {
            return;
        };
        let error = self.loss_of(child, cause);
        let is_done = self.has_ended() && present.released >= self.committed;
        if is_done && self.ranks[child].start > 0 {
            self.report(out);
        } else {
            self.report_loss(error.clone(), out);
        }
        self.progress[child].iter_mut().for_each(|progress| progress.present = None);
        self.timer.has_news = true;
        if child == 0 {
            self.fail(error, out);
        }
    }

    fn on_parent(&mut self, message: Message, out: &mut Outbox) -> Handled {
        match &message {
            Message::Granted(rank, _) => {
                child_with(&self.ranks, *rank)
                    .into_iter()
                    .for_each(|child| out.tell_child(child, message.clone()));
                return Ok(());
            }
            Message::Offer(offer) => self.next_index = offer.index.saturating_add(1),
            Message::Commit(offers) if !offers.is_empty() => self.committed = offers.end,
            Message::Waiting(_) | Message::End(_) if !self.has_ended() => {
                self.last_word = Some(message.clone())
            }
            _ => {}
        }
        self.tell_present(&message, out);
        Ok(())
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.timer.has_news && self.timer.try_begin(now, out) {
            self.report(out);
        }
        if !self.is_finished() && self.left_at.is_some_and(|left_at| out.is_due(left_at + self.linger, now)) {
            let error = self.loss_of(0, "it closed its reader, and `linger` ran out".to_owned());
            self.report_loss(error.clone(), out);
            self.fail(error, out);
        }
    }

    fn is_finished(&self) -> bool {
        let is_done = |progress: &Progress| {
            progress.present.is_none() || (self.has_ended() && progress.is_drained(self.committed))
        };
        // No child can have found a gatherer that has not heard from its parent.
        let is_unknown = self.last_word.is_none() && self.left_at.is_some();
        self.has_failed || is_unknown || (!self.timer.has_news && self.reported.as_ref().is_some_and(is_done))
    }
}
