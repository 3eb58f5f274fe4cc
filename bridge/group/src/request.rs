//! A send or a receive that has been started.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use slabwire_data::{ElementType, Error, FOREVER, Result};
use slabwire_job::Shared;
use slabwire_wire::post::Context;

use crate::blame::Blame;
use crate::mailbox::{Mailbox, Sink};
use crate::{Arrival, Status};

/// A request whose element type is known only at run time.
pub struct Pending {
    shared: Arc<Shared<Mailbox>>,
    context: Context,
    awaited: Awaited,
    state: State,
    /// The layout in which records are wanted, and the sink that they go to, if any.
    pub(crate) unpacking: Option<(ElementType, Option<Sink>)>,
}

enum State {
    /// The mailbox knows the request by this ticket.
    UnderWay(u64),
    Ended(Result<Arrival>),
}

/// What a request waits for, as a timeout's error names it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Awaited {
    Send(Status),
    Receive(Option<usize>, Option<u64>),
}

impl Pending {
    pub(crate) fn of_send(
        shared: &Arc<Shared<Mailbox>>,
        context: Context,
        ticket: Option<u64>,
        status: Status,
    ) -> Self {
        let state = ticket.map_or_else(|| State::Ended(Ok(Arrival::of_send(status))), State::UnderWay);
        Self { shared: shared.clone(), context, awaited: Awaited::Send(status), state, unpacking: None }
    }

    pub(crate) fn of_receive(
        shared: &Arc<Shared<Mailbox>>,
        context: Context,
        ticket: u64,
        from: Option<usize>,
        tag: Option<u64>,
    ) -> Self {
        Self {
            shared: shared.clone(),
            context,
            awaited: Awaited::Receive(from, tag),
            state: State::UnderWay(ticket),
            unpacking: None,
        }
    }

    pub fn test(&mut self) -> Result<Option<Status>> {
        match self.wait(Duration::ZERO) {
            Err(Error::Timeout { .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn wait(&mut self, timeout: Duration) -> Result<Status> {
        self.wait_unless(timeout, |_| None)
    }

    /// Returns what has arrived. Its bytes can be taken only once.
    pub fn take(&mut self) -> Result<Arrival> {
        match &mut self.state {
            State::Ended(Ok(Arrival { status, element, bytes })) => {
                Ok(Arrival { status: *status, element: element.clone(), bytes: std::mem::take(bytes) })
            }
            State::Ended(Err(error)) => Err(error.clone()),
            State::UnderWay(_) => Err(Error::Usage("the request has not ended; wait for it first".into())),
        }
    }

    /// Waits for a blocking receive. If its message has begun to arrive when the time runs out, it waits for the rest,
    /// so that no message is lost.
    pub fn receive(mut self, timeout: Duration) -> Result<Arrival> {
        match (self.wait(timeout), &self.state) {
            (Err(Error::Timeout { .. }), &State::UnderWay(ticket))
                if !self.shared.lock().withdraw(ticket, self.context) =>
            {
                self.wait(FOREVER)?
            }
            (outcome, _) => outcome?,
        };
        self.take()
    }

    /// Waits for a blocking send. After a timeout the send goes on from a copy, if there is memory for one.
    pub fn send(mut self, timeout: Duration) -> Result<()> {
        let outcome = self.wait(timeout);
        if let (Err(Error::Timeout { .. }), &State::UnderWay(ticket)) = (&outcome, &self.state) {
            self.shared.lock().copy_send(ticket)?;
        }
        outcome.map(drop)
    }

    /// Ends the request even if it is a send, for a caller whose memory may be gone.
    pub fn cancel(self) {
        if let (&State::UnderWay(ticket), Ok(())) = (&self.state, self.shared.check_process()) {
            self.shared.lock().cancel_send(ticket);
        }
    }

    pub(crate) fn wait_unless(
        &mut self,
        timeout: Duration,
        obstacle: impl Fn(&Mailbox) -> Option<Error>,
    ) -> Result<Status> {
        if let State::UnderWay(ticket) = self.state {
            self.shared.check_process()?;
            let ended =
                |mailbox: &mut Mailbox| mailbox.take(ticket).map(Ok).or_else(|| obstacle(mailbox).map(Err));
            let outcome = self.shared.wait(timeout, ended, |_| self.awaited.to_string());
            let outcome = note_blame(&self.shared, note_blame(&self.shared, outcome)?);
            self.state = State::Ended(outcome.and_then(|arrival| self.unpack(arrival)));
        }
        match &self.state {
            State::Ended(outcome) => outcome.as_ref().map(|arrival| arrival.status).map_err(Error::clone),
            State::UnderWay(_) => Err(Error::Internal("a request ended with no outcome".into())),
        }
    }

    /// Gives records the layout that they are wanted in.
    fn unpack(&mut self, mut arrival: Arrival) -> Result<Arrival> {
        if let Some((element, sink)) = self.unpacking.take() {
            let wire = std::mem::take(&mut arrival.bytes);
            match sink {
                Some(mut sink) => element.take_from_wire(&wire, (*sink).as_mut()),
                None => arrival.bytes = element.off_wire(wire)?,
            }
            arrival.element = element;
        }
        Ok(arrival)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let &State::UnderWay(ticket) = &self.state
            && self.shared.check_process().is_ok()
        {
            self.shared.lock().forget(ticket, self.context);
        }
    }
}

/// Passes on an outcome that goes to the user. If it reports a death, that is blamed should this rank end next.
pub(crate) fn note_blame<T>(shared: &Shared<Mailbox>, outcome: Result<T>) -> Result<T> {
    if let Some(blame) = outcome.as_ref().err().and_then(Blame::of) {
        shared.lock().set_blame(Some(blame));
    }
    outcome
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.awaited)
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Send(Status { rank, tag, .. }) => {
                write!(f, "rank {rank} to receive the message with tag {tag}")
            }
            Self::Receive(from, tag) => {
                let from = from.map_or("any rank".into(), |rank| format!("rank {rank}"));
                write!(
                    f,
                    "a message from {from} with {}",
                    tag.map_or("any tag".into(), |tag| format!("tag {tag}"))
                )
            }
        }
    }
}
