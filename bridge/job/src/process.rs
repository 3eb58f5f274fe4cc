//! One process of a job: its rank, and on rank 0 the job's leader too. It finds the leader, admits ranks, and hands
//! each input to the machine that it is for.

use std::collections::HashMap;

use slabwire_data::Error;
use slabwire_peer::{Contact, LinkError, LinkId, News};
use slabwire_wire::message::{Join, Message};
use tracing::warn;

use crate::{Action, Handled, Identity, Input, JoinState, Leader, Outbox, Rank, Time, Violation};

/// The machines of one process, behind one pair of calls: [`handle`](Self::handle) and [`poll`](Self::poll).
pub struct Process<R, L> {
    identity: Identity,
    contact: Contact,
    rank: R,
    role: Role<L>,
    out: Outbox,
    /// The last trouble with the directory. It is kept so that each is logged once, and not at every try.
    trouble: Option<LinkError>,
}

enum Role<L> {
    Leading(Box<Roster<L>>),
    /// A rank keeps one leader for life: once it is admitted, it never looks for another.
    Following {
        link: LinkId,
        admitted: bool,
    },
}

/// The leader, with its links to the ranks that have joined.
struct Roster<L> {
    leader: L,
    links: HashMap<usize, LinkId>,
    ranks: HashMap<LinkId, usize>,
    was_listed: bool,
    /// Whether the run still claims its name in the directory.
    is_live: bool,
    /// Whether the leader knows that its own rank is finished.
    knows_own_rank_finished: bool,
}

impl<R: Rank, L: Leader> Process<R, L> {
    pub fn new(identity: Identity, contact: Contact, rank: R, leader: impl FnOnce() -> L) -> Self {
        let mut out = Outbox::default();
        let role = if identity.rank == 0 {
            let mut leader = leader();
            leader.on_joined(0, contact.clone(), &mut out);
            out.actions.push(Action::List(identity.listing()));
            Role::Leading(Box::new(Roster {
                leader,
                links: HashMap::new(),
                ranks: HashMap::new(),
                was_listed: false,
                is_live: true,
                knows_own_rank_finished: false,
            }))
        } else {
            Role::Following { link: seek_leader(&identity, &contact, false, &mut out), admitted: false }
        };
        Self { identity, contact, rank, role, out, trouble: None }
    }

    /// Takes one input. A peer that breaks the protocol loses its link.
    pub fn handle(&mut self, input: Input, now: Time) {
        let link = match input {
            Input::News(news) => return self.on_news(news, now),
            Input::Closed(link, cause) => return self.on_closed(link, cause, now),
            Input::Opened(link, _)
            | Input::Rerouted(link, _)
            | Input::Message(link, _)
            | Input::Data(link, _)
            | Input::Sent(link, _) => link,
        };
        if let Err(Violation(what)) = self.route(input, now) {
            let fault = LinkError::Protocol(what.to_owned());
            self.out.actions.push(Action::Close(link, Some(fault.clone())));
            self.on_closed(link, fault, now);
        }
    }

    /// Returns what to do now, and when to call again if nothing comes first.
    pub fn poll(&mut self, now: Time) -> (Vec<Action>, Option<Time>) {
        let out = &mut self.out;
        loop {
            self.rank.poll(now, out);
            let roster = match &mut self.role {
                Role::Leading(roster) => roster,
                Role::Following { link, .. } => {
                    out.actions.extend(out.to_leader.drain(..).map(|message| Action::Send(*link, message)));
                    break;
                }
            };
            let mut handled = Ok(());
            while let Some(message) = out.to_leader.pop_front() {
                handled = handled.and(roster.leader.on_rank(0, message, now));
            }
            if self.rank.is_finished() && !std::mem::replace(&mut roster.knows_own_rank_finished, true) {
                // After a stall both are overdue. The leader goes first, since it knows why the run ends.
                roster.leader.poll(now, out);
                roster.leader.on_rank_lost(0, LinkError::Finished.to_string(), out);
            }
            roster.leader.poll(now, out);
            if roster.is_live && !roster.leader.is_live() {
                roster.is_live = false;
                out.actions.push(Action::Unlist);
            }
            let mut again = false;
            while let Some((rank, message)) = out.to_ranks.pop_front() {
                match roster.links.get(&rank) {
                    Some(link) => out.actions.push(Action::Send(*link, message)),
                    None if rank == 0 => {
                        again = true;
                        handled = handled.and(self.rank.on_leader(message, now));
                    }
                    None => {}
                }
            }
            if let Err(Violation(what)) = handled {
                self.rank.on_join_state(JoinState::Refused(Error::Internal(format!(
                    "rank 0 and its leader exchanged {what}"
                ))));
            }
            if !again {
                break;
            }
        }
        (std::mem::take(&mut out.actions), out.alarm.take())
    }

    pub fn listing_name(&self) -> String {
        self.identity.listing()
    }

    /// A name that the ranks of this launch share, if there are several.
    pub fn launch_name(&self) -> Option<String> {
        let Identity { launch, size, .. } = &self.identity;
        (*size > 1).then(|| format!("{}-{:08x}", self.identity.listing(), crc32fast::hash(launch.as_bytes())))
    }

    pub fn is_finished(&self) -> bool {
        self.rank.is_finished()
            && !matches!(&self.role, Role::Leading(roster) if !roster.leader.is_finished())
    }

    /// Hands an input to the rank or to the leader, whichever it is for.
    fn route(&mut self, input: Input, now: Time) -> Handled {
        let out = &mut self.out;
        match (&mut self.role, input) {
            (Role::Following { link, admitted }, Input::Message(from, message)) if from == *link => {
                match message {
                    Message::Admit => {
                        *admitted = true;
                        self.rank.on_join_state(JoinState::Joined);
                    }
                    Message::Refuse(error) => {
                        *admitted = true;
                        out.close(from);
                        self.rank.on_join_state(JoinState::Refused(error));
                    }
                    message => return self.rank.on_leader(message, now),
                }
            }
            (Role::Leading(roster), Input::Message(link, message))
                if !matches!(message, Message::Fetch(_) | Message::Gone(_) | Message::Posts(_)) =>
            {
                match (roster.ranks.get(&link), message) {
                    (Some(&rank), message) => return roster.leader.on_rank(rank, message, now),
                    (None, Message::Join(join)) => roster.admit(&self.identity, link, join, out),
                    (None, Message::AskStatus) => {
                        out.send(link, Message::Status(Box::new(roster.leader.status())));
                        out.close(link);
                        return roster.leader.on_input(Input::Closed(link, LinkError::Finished), now, out);
                    }
                    (None, message) => {
                        return roster.leader.on_input(Input::Message(link, message), now, out);
                    }
                }
            }
            (Role::Leading(roster), Input::Opened(link, route)) => {
                roster.leader.on_input(Input::Opened(link, route), now, out)?;
                return self.rank.on_input(Input::Opened(link, route));
            }
            (Role::Leading(roster), input @ Input::Rerouted(..)) => {
                return roster.leader.on_input(input, now, out);
            }
            (_, Input::Rerouted(..)) => {}
            (_, input) => return self.rank.on_input(input),
        }
        Ok(())
    }

    /// The machines cannot fail on a closed link, so their results are not looked at.
    fn on_closed(&mut self, closed: LinkId, cause: LinkError, now: Time) {
        if let LinkError::Protocol(_) = cause {
            warn!("{} dropped a peer: {cause}", self.identity.job);
        }
        let _ = self.rank.on_input(Input::Closed(closed, cause.clone()));
        match &mut self.role {
            Role::Leading(roster) => match roster.ranks.remove(&closed) {
                Some(rank) => roster.leader.on_rank_lost(rank, cause.to_string(), &mut self.out),
                None => drop(roster.leader.on_input(Input::Closed(closed, cause), now, &mut self.out)),
            },
            Role::Following { link, .. } if closed != *link => {}
            Role::Following { admitted: true, .. } => {
                self.rank.on_join_state(JoinState::Orphaned(cause.to_string()))
            }
            Role::Following { .. } if cause.is_refusal() => {
                self.rank.on_join_state(JoinState::Refused(cause.into()))
            }
            Role::Following { link, .. } => {
                *link = seek_leader(&self.identity, &self.contact, true, &mut self.out)
            }
        }
    }

    fn on_news(&mut self, news: News, now: Time) {
        if let News::Trouble(trouble) = &news
            && self.trouble.replace(trouble.clone()).as_ref() != Some(trouble)
        {
            warn!("{}: {trouble}", self.identity.job);
        }
        let is_established = match &self.role {
            Role::Leading(roster) => roster.was_listed,
            Role::Following { admitted, .. } => *admitted,
        };
        match (&news, &mut self.role) {
            (News::Trouble(taken @ LinkError::Taken(_)), Role::Leading(roster)) => {
                roster.leader.fail(taken.clone().into(), &mut self.out)
            }
            _ if is_established => {}
            (News::Trouble(refusal), _) if refusal.is_refusal() => {
                self.rank.on_join_state(JoinState::RefusedByHub(refusal.clone().into()))
            }
            (News::Listed(_), Role::Leading(roster)) => {
                roster.was_listed = true;
                self.rank.on_join_state(JoinState::Joined);
            }
            (News::Trouble(trouble), Role::Following { .. }) => {
                self.rank.on_join_state(JoinState::Waiting(trouble.to_string()))
            }
            (News::Waiting(why), _) => self.rank.on_join_state(JoinState::Waiting(why.clone())),
            _ => {}
        }
        if let Role::Leading(roster) = &mut self.role {
            roster.leader.on_news(news, now);
        }
    }
}

impl<L: Leader> Roster<L> {
    fn admit(&mut self, own: &Identity, link: LinkId, join: Join, out: &mut Outbox) {
        if !self.leader.is_live() {
            // The rank belongs to the next run, and goes on looking for its leader.
            return out.close(link);
        }
        let Join { rank, size, .. } = &join;
        let job = &own.job;
        let refusal = if join.launch != own.launch || *rank == 0 || self.links.contains_key(rank) {
            LinkError::Taken(own.listing()).into()
        } else if *size != own.size || rank >= size {
            Error::Invalid(format!(
                "rank {rank} says that job {job:?} has {size} ranks, but rank 0 says {}; give all the same size",
                own.size
            ))
        } else {
            self.links.insert(*rank, link);
            self.ranks.insert(link, *rank);
            out.send(link, Message::Admit);
            return self.leader.on_joined(*rank, join.contact, out);
        };
        out.send(link, Message::Refuse(refusal));
        out.close(link);
    }
}

fn seek_leader(identity: &Identity, contact: &Contact, after_failure: bool, out: &mut Outbox) -> LinkId {
    let link = out.find(vec![identity.listing()], true, after_failure);
    let Identity { rank, size, .. } = *identity;
    out.send(
        link,
        Message::Join(Join { launch: identity.launch.clone(), rank, size, contact: contact.clone() }),
    );
    link
}
