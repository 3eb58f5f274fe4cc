//! One process of a job: its rank and its gatherer, and on rank 0 the job's leader too. It joins its parent, admits its
//! children, and hands each input to the machine that it is for.

use slabwire_data::Error;
use slabwire_peer::{Contact, LinkError, LinkId, News};
use slabwire_wire::message::{Join, Message};
use tracing::warn;

use crate::io::Recipient;
use crate::roster::Roster;
use crate::{
    Action, Gatherer, Handled, Identity, Input, JoinState, Leader, OUT_OF_TURN, Outbox, Rank, Time, Violation,
};

/// The machines of one process, behind one pair of calls: [`handle`](Self::handle) and [`poll`](Self::poll).
pub struct Process<R, G, L> {
    identity: Identity,
    contact: Contact,
    rank: R,
    gatherer: G,
    above: Above<L>,
    roster: Roster,
    out: Outbox,
    /// What the gatherer has said before the parent's answer. Another parent may yet have to be tried.
    unsent: Vec<Message>,
    /// Whether rank 0 has been listed, or any other rank has had its parent's answer.
    is_established: bool,
    /// The `Refuse` or `Orphaned` that has cut this process off from its leader. Late children get it too.
    cut_off_by: Option<Message>,
    /// Whether the gatherer knows that the process's own rank is finished.
    has_rank_gone: bool,
    /// The last trouble with the directory. It is kept so that each is logged once, and not at every try.
    trouble: Option<LinkError>,
}

/// Whom the gatherer reports to.
enum Above<L> {
    Leader {
        leader: Box<L>,
        /// Whether the run still claims its name in the directory.
        is_live: bool,
    },
    /// A rank keeps one parent for life: once it is admitted, it never looks for another.
    Parent { rank: usize, link: LinkId },
}

impl<R: Rank, G: Gatherer, L: Leader> Process<R, G, L> {
    pub fn new(
        identity: Identity,
        contact: Contact,
        rank: R,
        mut gatherer: G,
        leader: impl FnOnce() -> L,
    ) -> Self {
        let mut out = Outbox::default();
        gatherer.on_joined(0, contact.clone(), &mut out);
        let above = match identity.tree().parent().map(|parent| parent.rank()) {
            Some(rank) => {
                Above::Parent { rank, link: seek_parent(&identity, &contact, rank, false, &mut out) }
            }
            None => {
                out.actions.push(Action::List(identity.listing()));
                Above::Leader { leader: Box::new(leader()), is_live: true }
            }
        };
        Self {
            roster: Roster::new(&identity),
            identity,
            contact,
            rank,
            gatherer,
            above,
            out,
            unsent: Vec::new(),
            is_established: false,
            cut_off_by: None,
            has_rank_gone: false,
            trouble: None,
        }
    }

    /// Takes one input. A peer that breaks the protocol loses its link.
    pub fn handle(&mut self, input: Input, now: Time) {
        match input {
            Input::News(news) => self.on_news(news, now),
            Input::Closed(link, cause) => self.on_closed(link, cause, now),
            Input::Opened(link, _)
            | Input::Rerouted(link, _)
            | Input::Message(link, _)
            | Input::Data(link, _)
            | Input::Sent(link, _)
            | Input::Compressed(link, ..)
            | Input::Decompressed(link, _)
            | Input::Answered(link, _) => {
                if let Err(Violation(what)) = self.route(input, now) {
                    let fault = LinkError::Protocol(what.to_owned());
                    self.out.actions.push(Action::Close(link, Some(fault.clone())));
                    self.on_closed(link, fault, now);
                }
            }
        }
        self.deliver(now);
    }

    /// Returns what to do now, and when to call again if nothing comes first.
    pub fn poll(&mut self, now: Time) -> (Vec<Action>, Option<Time>) {
        loop {
            self.rank.poll(now, &mut self.out);
            let mut has_news = self.deliver(now) | self.poll_books(now);
            // After a stall, the rank and the leader are both overdue. The leader has gone first, since it knows why the
            // run ends.
            if self.rank.is_finished() && !std::mem::replace(&mut self.has_rank_gone, true) {
                self.gatherer.on_child_gone(0, LinkError::Finished.to_string(), now, &mut self.out);
                has_news = true;
            }
            if !has_news {
                return (std::mem::take(&mut self.out.actions), self.out.alarm.take());
            }
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn is_finished(&self) -> bool {
        self.rank.is_finished()
            && match &self.above {
                Above::Leader { leader, .. } => leader.is_finished(),
                Above::Parent { .. } => self.cut_off_by.is_some() || self.gatherer.is_finished(),
            }
    }

    /// Polls the gatherer and the leader. Returns whether anything has come down from them.
    fn poll_books(&mut self, now: Time) -> bool {
        let is_root = self.identity.rank == 0;
        if let Some(absent) = self.roster.take_news(is_root, now, &mut self.out) {
            match &mut self.above {
                Above::Leader { leader, .. } => leader.on_absent(absent),
                Above::Parent { .. } => self.out.tell_parent(Message::Absent(absent)),
            }
        }
        self.gatherer.poll(now, &mut self.out);
        let has_news = self.deliver(now);
        if let Above::Leader { leader, is_live } = &mut self.above {
            leader.poll(now, &mut self.out);
            if *is_live && !leader.is_live() {
                *is_live = false;
                self.out.actions.push(Action::Unlist);
            }
        }
        has_news | self.deliver(now)
    }

    /// Passes on what the machines have said to each other. Returns whether any of it came down to this process's own.
    fn deliver(&mut self, now: Time) -> bool {
        let mut has_news = false;
        while let Some((recipient, message)) = self.out.within_job.pop_front() {
            has_news |= matches!(recipient, Recipient::Ranks | Recipient::Child(0));
            let out = &mut self.out;
            let handled = match (recipient, &mut self.above) {
                (Recipient::Gatherer, _) => self.gatherer.on_child(0, message, now, out),
                (Recipient::Parent, Above::Leader { leader, .. }) => leader.on_ranks(message, now, out),
                (Recipient::Parent, Above::Parent { link, .. }) => {
                    if self.is_established {
                        out.send(*link, message)
                    } else {
                        self.unsent.push(message)
                    }
                    Ok(())
                }
                (Recipient::Ranks, _) => self.gatherer.on_parent(message, out),
                (Recipient::Child(0), _) => self.rank.on_leader(message, now),
                (Recipient::Child(child), _) => {
                    out.actions.extend(self.roster.link_to(child).map(|link| Action::Send(link, message)));
                    Ok(())
                }
            };
            if let Err(Violation(what)) = handled {
                let error =
                    Error::Internal(format!("the parts of rank {} exchanged {what}", self.identity.rank));
                self.rank.on_join_state(JoinState::Refused(error));
            }
        }
        has_news
    }

    /// Hands an input to the machine that it is for.
    fn route(&mut self, input: Input, now: Time) -> Handled {
        let out = &mut self.out;
        match (input, &mut self.above) {
            (Input::Message(link, message), _) => self.on_message(link, message, now),
            (Input::Opened(link, route), Above::Leader { leader, .. }) => {
                leader.on_input(Input::Opened(link, route), now, out)?;
                self.rank.on_input(Input::Opened(link, route))
            }
            (Input::Rerouted(link, route), above) => {
                self.rank.on_rerouted(link, &route);
                match above {
                    Above::Leader { leader, .. } => leader.on_input(Input::Rerouted(link, route), now, out),
                    Above::Parent { .. } => Ok(()),
                }
            }
            (input, _) => self.rank.on_input(input),
        }
    }

    fn on_message(&mut self, from: LinkId, message: Message, now: Time) -> Handled {
        let out = &mut self.out;
        match (message, self.roster.child_on(from), &mut self.above) {
            (message, _, &mut Above::Parent { link, .. }) if from == link => {
                return self.on_parent(link, message);
            }
            (Message::Absent(ranks), Some(child), _) => self.roster.set_absent(child, ranks),
            (message, Some(child), _) => return self.gatherer.on_child(child, message, now, out),
            (Message::Join(join), ..) => self.admit(from, join),
            (Message::Lookup(lookup), ..) if lookup.ranks.len() > 1 => {
                return self.gatherer.on_lookup(from, lookup, out);
            }
            (
                message @ (Message::Fetch(_)
                | Message::Gone(_)
                | Message::Damaged(..)
                | Message::Lookup(_)
                | Message::Found(_)
                | Message::Ask(_)
                | Message::Answer(..)
                | Message::Posts(_)
                | Message::Shortcut(..)
                | Message::ShortcutWorks
                | Message::NumberedPosts(..)),
                ..,
            ) => return self.rank.on_input(Input::Message(from, message)),
            (Message::AskStatus, _, Above::Leader { leader, .. }) => {
                out.send(from, Message::Status(Box::new(leader.status())));
                out.close(from);
                return leader.on_input(Input::Closed(from, LinkError::Finished), now, out);
            }
            // The first release takes a gatherer's listing for a job's.
            (Message::AskStatus, ..) => out.close(from),
            (message, _, Above::Leader { leader, .. }) => {
                return leader.on_input(Input::Message(from, message), now, out);
            }
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_parent(&mut self, link: LinkId, message: Message) -> Handled {
        match message {
            Message::Admit => {
                self.establish();
                self.unsent.drain(..).for_each(|message| self.out.send(link, message));
                self.rank.on_join_state(JoinState::Joined);
            }
            Message::Refuse(_) | Message::Orphaned { .. } => {
                self.out.close(link);
                self.cut_off(message);
            }
            message => return self.gatherer.on_parent(message, &mut self.out),
        }
        Ok(())
    }

    /// From now on it has an answer for its children, so they may find it.
    fn establish(&mut self) {
        if !std::mem::replace(&mut self.is_established, true) && self.roster.len() > 1 {
            self.out.actions.push(Action::ListForChildren);
        }
    }

    /// Tells this rank and all below it that they will never hear from the leader again.
    fn cut_off(&mut self, word: Message) {
        if self.cut_off_by.is_some() {
            return;
        }
        self.establish();
        for link in (1..self.roster.len()).filter_map(|child| self.roster.link_to(child)) {
            self.out.send(link, word.clone());
        }
        match self.cut_off_by.insert(word).clone() {
            Message::Orphaned { rank, cause } => self.rank.on_join_state(JoinState::Orphaned(rank, cause)),
            Message::Refuse(error) => self.rank.on_join_state(JoinState::Refused(error)),
            _ => {}
        }
    }

    fn admit(&mut self, link: LinkId, join: Join) {
        let answer = match (&self.above, &self.cut_off_by) {
            // The rank belongs to the next run, and goes on looking for its parent.
            (Above::Leader { leader, .. }, _) if !leader.is_live() => return self.out.close(link),
            (_, Some(word)) => Err(word.clone()),
            _ => self.roster.admit(&self.identity, link, &join).map_err(Message::Refuse),
        };
        match answer {
            Ok(child) => {
                self.out.send(link, Message::Admit);
                self.gatherer.on_joined(child, join.contact, &mut self.out);
                if self.identity.rank > 0 && self.roster.is_complete() {
                    self.out.actions.push(Action::Unlist);
                }
            }
            Err(word) => {
                self.out.send(link, word);
                self.out.close(link);
            }
        }
    }

    /// The machines cannot fail on a closed link, so their results are not looked at.
    fn on_closed(&mut self, closed: LinkId, cause: LinkError, now: Time) {
        if let LinkError::Protocol(_) = cause {
            warn!("{} dropped a peer: {cause}", self.identity.job);
        }
        let _ = self.rank.on_input(Input::Closed(closed, cause.clone()));
        if let Some(child) = self.roster.on_closed(closed) {
            return self.gatherer.on_child_gone(child, cause.to_string(), now, &mut self.out);
        }
        match &mut self.above {
            Above::Leader { leader, .. } => {
                drop(leader.on_input(Input::Closed(closed, cause), now, &mut self.out))
            }
            Above::Parent { link, .. } if closed != *link => {}
            &mut Above::Parent { rank, .. } if self.is_established => {
                self.cut_off(Message::Orphaned { rank, cause: cause.to_string() })
            }
            Above::Parent { .. } if cause.is_refusal() => self.cut_off(Message::Refuse(cause.into())),
            Above::Parent { rank, link } => {
                *link = seek_parent(&self.identity, &self.contact, *rank, true, &mut self.out)
            }
        }
    }

    fn on_news(&mut self, news: News, now: Time) {
        if let News::Trouble(trouble) = &news
            && self.trouble.replace(trouble.clone()).as_ref() != Some(trouble)
        {
            warn!("{}: {trouble}", self.identity.job);
        }
        let awaited = match self.above {
            Above::Leader { .. } => 0,
            Above::Parent { rank, .. } => rank,
        };
        match (&news, &mut self.above) {
            (News::Trouble(taken @ LinkError::Taken(_)), Above::Leader { leader, .. }) => {
                leader.fail(taken.clone().into(), &mut self.out)
            }
            _ if self.is_established => {}
            (News::Trouble(refusal), _) if refusal.is_refusal() => {
                self.rank.on_join_state(JoinState::RefusedByHub(refusal.clone().into()))
            }
            (News::Listed(_), Above::Leader { .. }) => {
                self.is_established = true;
                self.rank.on_join_state(JoinState::Joined);
            }
            (News::Trouble(trouble), Above::Parent { .. }) => {
                self.rank.on_join_state(JoinState::Waiting(awaited, trouble.to_string()))
            }
            (News::Waiting(why), _) => self.rank.on_join_state(JoinState::Waiting(awaited, why.clone())),
            _ => {}
        }
        if let Above::Leader { leader, .. } = &mut self.above {
            leader.on_news(news, now);
        }
    }
}

fn seek_parent(
    identity: &Identity,
    contact: &Contact,
    parent: usize,
    after_failure: bool,
    out: &mut Outbox,
) -> LinkId {
    let link = out.find_parent(identity.listing_of(parent), after_failure);
    let Identity { rank, size, .. } = *identity;
    out.send(
        link,
        Message::Join(Join { launch: identity.launch.clone(), rank, size, contact: contact.clone() }),
    );
    link
}
