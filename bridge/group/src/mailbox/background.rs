//! The background thread's side of a [`Mailbox`]: posts and chunks in and out, and the news of ranks that have gone.

use std::ops::Range;
use std::sync::Arc;

use slabwire_data::Error;
use slabwire_job::{Action, Data, Handled, Identity, Input, OUT_OF_TURN, Outbox, Violation};
use slabwire_peer::{Chunk, LinkError, LinkId, MAX_CHUNKS_IN_FLIGHT, Recycled, Route, USUAL_CHUNK};
use slabwire_wire::message::Message;
use slabwire_wire::post::{Batch, Notice, Post, World};

use super::receive::Body;
use super::shortcut::UNCOUNTED;
use super::{LinkState, MAX_ANNOUNCED, MAX_SHARE, Mailbox};
use crate::blame::{Blame, CLOSED, NOT_RECEIVED};
use crate::peer::{Peer, PulledSend};

/// A peer with nothing in flight may always be sent this much.
const MIN_CHUNK: usize = 1 << 10;

/// The most bytes that one poll copies for one peer. The user's calls wait for the lock meanwhile.
const BURST: usize = 1 << 20;

impl Mailbox {
    pub(super) fn on_world(&mut self, world: Arc<World>, identity: &Identity, jobs: &[String]) {
        let theirs = Vec::from_iter(world.parties.iter().map(|party| &party.job));
        let own =
            jobs.iter().position(|job| *job == identity.job).filter(|_| theirs.iter().copied().eq(jobs));
        let Some(own) = own else {
            let rank = identity.rank;
            return self.fail(Error::Invalid(format!(
                "rank {rank} names the jobs {jobs:?}, but rank 0 names {theirs:?}; give all the same list"
            )));
        };
        self.job_ranks = world.ranks(own);
        self.own = self.job_ranks.start + identity.rank;
        self.dependants = self.own + 1..self.job_ranks.start + identity.tree().ranks().end;
        let room = world.parties.iter().map(|party| party.room).fold(self.room, usize::min);
        self.share = (room / world.size().max(1)).min(MAX_SHARE);
        self.world = Some(world);
        self.has_news = true;
    }

    /// Blames come first, since a leader may put a rank's end ahead of its reason.
    pub(super) fn on_notices(&mut self, notices: Vec<Notice>) {
        // A rank's last messages must not be overtaken by the news of its end.
        self.read_datagrams();
        for (rank, blame) in notices.iter().filter_map(Blame::from_notice) {
            self.on_blame(rank..rank.saturating_add(1), blame);
        }
        notices.into_iter().for_each(|notice| self.on_notice(notice));
    }

    /// Notes that `ranks` end because of a death. If the supposed death is this rank's, they were wrong, and errors go
    /// on naming them.
    fn on_blame(&mut self, ranks: Range<usize>, blame: Blame) {
        let is_about_this_rank =
            self.job_and_rank(self.own).is_some_and(|(job, rank)| job == blame.job && rank == blame.rank);
        if !ranks.is_empty() && !is_about_this_rank {
            self.blames.insert(ranks, blame);
        }
    }

    /// Several ranks are lost at once only when the way to their leader led through the first. Those that were left end
    /// because of that.
    fn on_lost(&mut self, ranks: Range<usize>, cause: String) {
        if ranks.len() > 1 {
            let first = ranks.start;
            let error = self.gone_error(first).unwrap_or_else(|| self.lost_error(first, cause.clone()));
            let others = first + 1..ranks.end;
            let left = Vec::from_iter(self.gone.gaps(&others));
            let unexplained = Vec::from_iter(left.iter().flat_map(|ranks| self.blames.gaps(ranks)));
            if let Some(blame) = Blame::of(&error) {
                unexplained.into_iter().for_each(|ranks| self.on_blame(ranks, blame.clone()));
            }
        }
        self.on_gone(ranks, Some(cause));
    }

    fn on_notice(&mut self, notice: Notice) {
        if let Notice::Left(ranks) | Notice::Lost(ranks, _) = &notice
            && !ranks.is_empty()
        {
            self.departed.insert(ranks.clone());
        }
        match notice {
            Notice::Left(ranks) => self.on_gone(ranks, None),
            Notice::Lost(ranks, cause) => self.on_lost(ranks, cause),
            Notice::Broken { group, from, error } if self.collective_error(group, from).is_none() => {
                self.broken.insert(group, (from, error));
                self.has_news = true;
            }
            Notice::Broken { .. } => {}
        }
    }

    /// Ends everything that needs these ranks. Only the first news of a rank's end counts.
    pub(super) fn on_gone(&mut self, ranks: Range<usize>, cause: Option<String>) {
        let gaps = if ranks.is_empty() { Vec::new() } else { Vec::from_iter(self.gone.gaps(&ranks)) };
        for ranks in gaps {
            self.gone.insert(ranks.clone(), cause.clone());
            for rank in Vec::from_iter(self.peers.keys().copied().filter(|rank| ranks.contains(rank))) {
                let error = self.lost_error(rank, cause.clone().unwrap_or_else(|| CLOSED.into()));
                self.fail_transfers(|other| other == rank, &error);
                let Some(peer) = self.peers.get_mut(&rank) else { continue };
                if cause.is_some() && peer.has_unconfirmed_messages() {
                    self.undelivered.get_or_insert(error);
                }
                self.chunk_bytes -= peer.give_up();
            }
            self.fail_receives(Self::unmatchable_error);
            self.has_news = true;
        }
    }

    fn on_batch(&mut self, link: Option<LinkId>, batch: Batch) -> Handled {
        let from = batch.from;
        self.check_sender(link, from)?;
        let peer = self.peers.entry(from).or_default();
        // A goodbye is confirmed on its own link. On another, the end of this one could overtake the confirmation.
        peer.link = if batch.posts.contains(&Post::Bye) { link } else { peer.link.or(link) };
        link.iter().for_each(|link| self.offer_shortcut(*link, &batch));
        self.peers_to_poll.insert(from);
        self.take_batch(batch)?;
        self.take_numbered(from)
    }

    /// Fails if posts from this rank cannot come on this link.
    pub(super) fn check_sender(&mut self, link: Option<LinkId>, from: usize) -> Handled {
        let Some(link) = link else { return Ok(()) };
        let state = self.links.entry(link).or_default();
        state.is_answered = true;
        let known = *state.rank.get_or_insert(from);
        let size = self.world.as_ref().map_or(usize::MAX, |world| world.size());
        if known != from || from >= size {
            Err(Violation("posts from a rank that it is not"))
        } else {
            Ok(())
        }
    }

    /// Takes the batch that is next in its sender's order.
    pub(super) fn take_batch(&mut self, batch: Batch) -> Handled {
        let from = batch.from;
        let peer = self.peers.entry(from).or_default();
        if !peer.on_batch(&batch) {
            return Err(Violation("a confirmation of posts that were not sent"));
        }
        if peer.is_owed(self.share) || !peer.posts.is_empty() || self.is_closing {
            self.peers_to_poll.insert(from);
        }
        batch.posts.into_iter().try_for_each(|post| self.on_post(from, post))
    }

    pub(super) fn on_post(&mut self, from: usize, post: Post) -> Handled {
        let is_ours = |ticket| self.sends.get(&ticket).is_some_and(|sending| sending.to == from);
        let peer = self.peers.entry(from).or_default();
        let is_blame = Blame::is_in(&post);
        match post {
            Post::Whole(_, bytes) if is_blame => {
                Blame::from_message(&bytes)
                    .into_iter()
                    .for_each(|blame| self.on_blame(from..from + 1, blame));
            }
            Post::Whole(envelope, bytes) if bytes.len().checked_rem(envelope.element.size()) == Some(0) => {
                if peer.used_here + envelope.cost(bytes.len()) > self.room {
                    return Err(Violation("more messages than it has room for"));
                }
                peer.used_here += envelope.cost(bytes.len());
                self.on_message(from, envelope, bytes.len(), Body::Whole(bytes));
            }
            Post::Announce { envelope, len, ticket }
                if len.checked_rem(envelope.element.size()) == Some(0) =>
            {
                if peer.announced_by_peer == MAX_ANNOUNCED {
                    return Err(Violation("too many messages at once"));
                }
                peer.announced_by_peer += 1;
                self.on_message(from, envelope, len, Body::Announced(ticket));
            }
            Post::Whole(..) | Post::Announce { .. } => {
                return Err(Violation("a message with part of an element"));
            }
            Post::Pull { ticket, into } if is_ours(ticket) && peer.pulled.len() < MAX_ANNOUNCED => {
                peer.pulled.push_back(PulledSend { ticket, into, sent: 0 })
            }
            Post::Skip(ticket) if is_ours(ticket) => self.finish_send(ticket, Ok(())),
            Post::Refuse(ticket) if is_ours(ticket) => {
                self.finish_send(ticket, Err(self.lost_error(from, NOT_RECEIVED.into())));
            }
            Post::Bye => self.on_gone(from..from + 1, None),
            // Its send has failed meanwhile.
            Post::Pull { .. } | Post::Skip(_) | Post::Refuse(_) => {}
        }
        Ok(())
    }

    /// A chunk may come again after a cut, even once its message is whole.
    fn on_data(&mut self, from: Option<usize>, Data { ticket, offset, fragments }: Data) -> Handled {
        let Some(receiving) = self.receiving.get_mut(&ticket) else { return Ok(()) };
        let end = fragments.iter().fold(offset, |end, fragment| end.saturating_add(fragment.len()));
        let len = receiving.arrival.status.count * receiving.arrival.element.size();
        if from != Some(receiving.from) || end > len || end == offset {
            return Err(Violation("a chunk outside its message"));
        }
        let own = &mut receiving.arrival.bytes;
        if !receiving.keeps_last_byte_only {
            let bytes = match &mut receiving.sink {
                Some(sink) => (**sink).as_mut(),
                None => {
                    // The memory was reserved when the message met its receive.
                    own.resize(end.max(own.len()), 0);
                    own
                }
            };
            fragments.iter().fold(offset, |at, fragment| {
                bytes[at..][..fragment.len()].copy_from_slice(fragment);
                at + fragment.len()
            });
        } else if end == len {
            *own = Vec::from_iter(fragments.iter().rev().find_map(|fragment| fragment.last().copied()));
        }
        receiving.missing.remove(offset..end);
        if receiving.missing.is_empty()
            && let Some(receiving) = self.receiving.remove(&ticket)
        {
            self.finish(ticket, Ok(receiving.arrival));
        }
        Ok(())
    }

    pub(super) fn on_input(&mut self, input: Input) -> Handled {
        let rank_on = |link| self.links.get(&link).and_then(|state| state.rank);
        match input {
            Input::Opened(link, route) => {
                self.links.entry(link).or_default().window = route.window / 2;
                self.on_route(link, &route);
            }
            Input::Message(link, Message::NumberedPosts(number, batch)) => {
                return self.on_numbered(Some(link), number, batch);
            }
            Input::Message(link, Message::Shortcut(port, key)) => {
                let rank = rank_on(link).ok_or(Violation("a shortcut that nobody has asked for"))?;
                self.peers.entry(rank).and_modify(|peer| peer.shortcut.offer = Some((port, key)));
                self.try_shortcut(rank);
            }
            Input::Message(link, Message::ShortcutWorks) => {
                if let Some(peer) = rank_on(link).and_then(|rank| self.peers.get_mut(&rank)) {
                    peer.shortcut.works = true;
                }
            }
            Input::Message(link, Message::Posts(batch)) => return self.on_batch(Some(link), batch),
            Input::Data(link, data) => return self.on_data(rank_on(link), data),
            Input::Sent(link, bytes) => {
                if let Some(peer) =
                    rank_on(link).and_then(|rank| self.peers.get_mut(&rank)).filter(|peer| peer.chunks > 0)
                {
                    peer.chunks -= 1;
                    peer.chunk_bytes -= bytes;
                    self.chunk_bytes -= bytes;
                }
            }
            Input::Closed(link, cause) => {
                self.read_datagrams();
                let Some(LinkState { rank: Some(rank), is_answered, .. }) = self.links.remove(&link) else {
                    return Ok(());
                };
                // A rank that leaves ends both links, and its answer to a goodbye may still be on the other.
                let may_answer = matches!(cause, LinkError::Finished)
                    && self
                        .peers
                        .get(&rank)
                        .is_some_and(|peer| peer.is_bye_queued && peer.link != Some(link));
                // A rank that is ending turns a new link away, or ends it before it has heard who dialled. It cannot say why on
                // that link, but its leader will, and so will its own link to this rank.
                let is_turned_away = matches!(cause, LinkError::Finished)
                    && !is_answered
                    && self.peers.get(&rank).is_some_and(|peer| !peer.has_posted() || !peer.is_bye_queued);
                if !may_answer && !is_turned_away {
                    self.on_gone(rank..rank + 1, Some(cause.to_string()));
                }
            }
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    pub(super) fn on_route(&mut self, link: LinkId, route: &Route) {
        let is_nearby = route.hubs == 0 && route.is_in_one_room() && route.reads_sections;
        if let Some(state) = self.links.get_mut(&link) {
            state.knows_shortcuts = route.reads_sections;
            state.nearby_ip = is_nearby.then_some(route.address.ip());
            state.chunk_size = Some(route.chunk_size());
        }
    }

    /// Returns whether there is more to do at once.
    pub(super) fn poll(&mut self, out: &mut Outbox) -> bool {
        if std::mem::take(&mut self.owes_blame) {
            self.announce_blame(out);
        }
        let Some(world) = self.world.clone().filter(|_| self.failure.is_none()) else { return false };
        if self.is_closing {
            self.say_goodbye();
        }
        let mut has_more = false;
        for rank in std::mem::take(&mut self.peers_to_poll) {
            let is_gone = self.gone.contains_key(&rank);
            let is_near = self.job_ranks.contains(&rank);
            let Some(peer) = self.peers.get_mut(&rank) else { continue };
            if is_gone {
                peer.give_up();
            } else if let (None, Some((job, place))) =
                (peer.link, world.locate(rank).filter(|_| rank != self.own))
            {
                let link = *peer.link.insert(out.dial(world.parties[job].contacts[place].clone(), is_near));
                self.links.entry(link).or_default().rank = Some(rank);
            }
            let link = peer.link;
            // A peer that counts as gone because of a death gets no goodbye, so it is told of that death.
            let blame = self.blame.as_ref().or(self.blames.get(&rank).filter(|_| is_gone));
            if let Some(blame) = blame.filter(|_| self.is_closing && link.is_some())
                && !std::mem::replace(&mut peer.is_blame_queued, true)
            {
                // It goes ahead of refusals and the goodbye. An older peer counts it as a message, and may give its room back.
                let (envelope, bytes) = blame.to_message();
                peer.used_there += envelope.cost(bytes.len());
                peer.posts.push_front(Post::Whole(envelope, bytes.into()));
            }
            let has_posts = !peer.posts.is_empty();
            if has_posts {
                peer.repeat_numbered(out);
            }
            let batches = Vec::from_iter(std::iter::from_fn(|| peer.next_batch(self.own, self.share)));
            if has_posts && peer.is_trial_due() {
                self.try_shortcut(rank);
            }
            for batch in batches {
                match link {
                    Some(link) => out.send(link, Message::Posts(batch)),
                    None if rank == self.own => has_more |= self.on_batch(None, batch).is_ok(),
                    None => {}
                }
            }
            // A receive from any rank may have waited only for this rank's own posts.
            if rank == self.own && !self.gone.is_empty() {
                self.fail_receives(Self::unmatchable_error);
                self.has_news = true;
            }
            has_more |= self.send_chunks(rank, link, out);
        }
        let is_delivered = |(rank, peer): (&usize, &Peer)| {
            *rank == self.own || self.gone.contains_key(rank) || (peer.is_settled() && peer.is_bye_queued)
        };
        if self.is_closing && !self.has_left && self.peers.iter().all(is_delivered) {
            self.has_left = true;
            self.has_news = true;
            self.notices.push(Notice::Left(self.own..self.own + 1));
        }
        if !self.notices.is_empty() {
            out.tell_leader(Message::Notices(std::mem::take(&mut self.notices)));
        }
        has_more || (self.is_closing && self.say_goodbye())
    }

    /// Tells the leader why this rank ends. If it is about to end its links without a goodbye, it also says so on each of
    /// them, since any of their ends may overtake the leader's notice.
    fn announce_blame(&mut self, out: &mut Outbox) {
        let Some(blame) = &self.blame else { return };
        self.notices.push(blame.to_notice(self.own));
        out.tell_leader(Message::Notices(std::mem::take(&mut self.notices)));
        if self.failure.is_none() {
            return;
        }
        let (envelope, bytes) = blame.to_message();
        let batch =
            Batch { from: self.own, posts: vec![Post::Whole(envelope, bytes.into())], ..Batch::default() };
        for (link, state) in &self.links {
            // A rank that counts as gone here may still be there, and waiting for this one.
            if state.rank.is_some() {
                // It is out of the order of this rank's batches, so a peer that numbers them must not count it.
                let batch = batch.clone();
                out.send(
                    *link,
                    if state.knows_shortcuts {
                        Message::NumberedPosts(UNCOUNTED, batch)
                    } else {
                        Message::Posts(batch)
                    },
                );
            }
        }
    }

    /// Queues a goodbye for each peer that has all the bytes of its messages. Returns whether it queued any.
    fn say_goodbye(&mut self) -> bool {
        let ready = self.peers.iter_mut().filter(|(rank, peer)| {
            !peer.is_bye_queued && peer.announced + peer.chunks == 0 && **rank != self.own
        });
        let ready = Vec::from_iter(ready.map(|(rank, peer)| {
            peer.is_bye_queued = true;
            *rank
        }));
        ready.iter().for_each(|&rank| self.post(rank, Post::Bye));
        !ready.is_empty()
    }

    /// Returns whether it stopped with more that could be sent.
    fn send_chunks(&mut self, rank: usize, link: Option<LinkId>, out: &mut Outbox) -> bool {
        let state = link.and_then(|link| self.links.get(&link));
        let window = state.map_or(4 * BURST, |state| state.window);
        let size = self.packet_size.or(state.and_then(|state| state.chunk_size)).unwrap_or(USUAL_CHUNK);
        let mut copied = 0;
        while let Some(peer) = self.peers.get_mut(&rank)
            && let Some(PulledSend { ticket, into, sent }) = peer.pulled.front_mut()
        {
            // A peer may hold only half of what is still free, so frozen ones leave room for the rest.
            let room = window.min(self.chunk_budget.saturating_sub(self.chunk_bytes - peer.chunk_bytes) / 2);
            let rest = self.sends.get(ticket).map_or(&[][..], |sending| &sending.source.as_ref()[*sent..]);
            let len = rest.len().min((room / 4).clamp(MIN_CHUNK, size));
            if copied >= BURST
                || (peer.chunks > 0 && (peer.chunk_bytes + len > room || peer.chunks == MAX_CHUNKS_IN_FLIGHT))
            {
                self.peers_to_poll.insert(rank);
                break;
            }
            let chunk = Chunk {
                ticket: *into,
                offset: *sent,
                bytes: Recycled::concat(&[&rest[..len]]).into(),
                urgent: false,
            };
            let ticket = *ticket;
            let is_last = len == rest.len();
            *sent += len;
            copied += len;
            match link {
                _ if len == 0 => {}
                Some(link) => {
                    peer.chunks += 1;
                    peer.chunk_bytes += len;
                    self.chunk_bytes += len;
                    out.actions.push(Action::SendChunk(link, chunk));
                }
                None => {
                    _ = self.on_data(
                        Some(rank),
                        Data { ticket: chunk.ticket, offset: chunk.offset, fragments: vec![chunk.bytes] },
                    )
                }
            }
            if is_last {
                self.peers.entry(rank).and_modify(|peer| _ = peer.pulled.pop_front());
                self.finish_send(ticket, Ok(()));
            }
        }
        copied >= BURST
    }
}

#[cfg(test)]
mod tests {
    use slabwire_data::ElementType;
    use slabwire_peer::Contact;
    use slabwire_wire::post::{Channel, Envelope, GroupJob};

    use super::*;
    use crate::Status;

    /// Each end's names for the link that it dialled, and for the other.
    const DIALLED: LinkId = LinkId(1);
    const ACCEPTED: LinkId = LinkId(9);

    /// Returns the mailbox of one of two ranks, which has sent a message to the other.
    fn mailbox(rank: usize) -> Mailbox {
        let jobs = ["job".to_owned()];
        let contacts = vec![Contact { node: 0, addresses: Vec::new() }; 2];
        let identity =
            Identity { job: "job".into(), source: None, launch: String::new(), rank, size: 2, radix: 64 };
        let mut mailbox = Mailbox { room: 1 << 20, ..Mailbox::default() };
        let party = GroupJob { job: "job".into(), room: mailbox.room, contacts };
        mailbox.on_world(Arc::new(World { parties: vec![party] }), &identity, &jobs);
        let envelope = Envelope { context: (0, Channel::Tagged), tag: 0, element: ElementType::U8 };
        mailbox.send(1 - rank, envelope, vec![7].into(), Status { rank, tag: 0, count: 1 }).unwrap();
        mailbox
    }

    /// Returns what the mailbox sends, as the inputs that the other rank would get.
    fn sent_by(mailbox: &mut Mailbox) -> Vec<Input> {
        let mut out = Outbox::default();
        while mailbox.poll(&mut out) {}
        Vec::from_iter(out.actions.into_iter().filter_map(|action| match action {
            Action::Send(link, message) => {
                Some(Input::Message(if link == DIALLED { ACCEPTED } else { DIALLED }, message))
            }
            _ => None,
        }))
    }

    #[test]
    fn ranks_that_dialled_each_other_close_well_whichever_link_ends_first() {
        for first in [DIALLED, ACCEPTED] {
            let mut early = mailbox(0);
            let mut late = mailbox(1);
            let there = sent_by(&mut early);
            let back = sent_by(&mut late);
            back.into_iter().for_each(|input| early.on_input(input).unwrap());
            early.close();
            there.into_iter().chain(sent_by(&mut early)).for_each(|input| late.on_input(input).unwrap());
            late.close();
            let mut last = sent_by(&mut late);
            assert!(late.has_left);
            last.extend([DIALLED, ACCEPTED].map(|link| Input::Closed(link, LinkError::Finished)));
            last.sort_by_key(
                |input| !matches!(input, Input::Message(link, _) | Input::Closed(link, _) if *link == first),
            );
            last.into_iter().for_each(|input| early.on_input(input).unwrap());
            sent_by(&mut early);
            assert!(early.has_left);
            early.close_result().unwrap();
        }
    }

    #[test]
    fn a_rank_that_turns_a_link_away_is_judged_by_its_leader_s_notices() {
        let mut own = mailbox(0);
        sent_by(&mut own);
        own.on_input(Input::Closed(DIALLED, LinkError::Finished)).unwrap();
        assert_eq!(own.gone_error(1), None);
        let death = Error::RankLost { job: "other".into(), rank: 7, cause: "it fell silent".into() };
        own.on_notices(vec![Notice::Lost(1..2, "it ended".into()), Blame::of(&death).unwrap().to_notice(1)]);
        assert!(matches!(own.close_result(), Err(Error::RankLost { rank: 7, .. })));
    }

    #[test]
    fn a_rank_is_lost_once_no_confirmation_can_come() {
        for (is_closing, links, cause) in [
            (true, &[ACCEPTED, DIALLED][..], LinkError::Finished),
            (true, &[DIALLED], LinkError::Finished),
            (true, &[ACCEPTED], LinkError::Broken("reset".into())),
            (false, &[ACCEPTED], LinkError::Finished),
        ] {
            let mut early = mailbox(0);
            let mut late = mailbox(1);
            // It dials before it hears from the other.
            sent_by(&mut early);
            sent_by(&mut late).into_iter().for_each(|input| early.on_input(input).unwrap());
            if is_closing {
                early.close();
            }
            sent_by(&mut early);
            for link in links {
                early.on_input(Input::Closed(*link, cause.clone())).unwrap();
            }
            assert!(matches!(early.close_result(), Err(Error::RankLost { rank: 1, .. })));
        }
    }
}
