//! The shortcut for small messages within one machine room. There, handing a message to the background thread and back
//! would take several times as long as the network does.
//!
//! The sender's own thread sends the message's batch as a datagram, and a thread that waits at the receiver reads it.
//! Nothing depends on that: a batch that has not been confirmed within a few milliseconds is repeated on the link.
//! Both copies bear the batch's number, so the receiver takes each batch once and in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use slabwire_job::{Handled, Listener, Outbox, Time, Violation};
use slabwire_peer::{Datagrams, LinkId, MAX_DATAGRAM};
use slabwire_wire::Conversation;
use slabwire_wire::message::Message;
use slabwire_wire::post::{Batch, Post};

use super::Mailbox;
use super::shortcut_state::Shortcuts;
use crate::blame::Blame;

/// A message of up to this many bytes may take the shortcut. The rest of a datagram is for its envelope.
const MAX_SHORT: usize = 1024;

/// The number of a batch that has no place in its sender's order. It tries a shortcut, or holds a blame.
pub(super) const UNCOUNTED: u64 = 0;

/// A batch is repeated after between one and two of these. While messages flow, the background thread wakes this often.
const REPEAT_INTERVAL: Duration = Duration::from_millis(4);

/// The most datagrams that are read at once, since other threads wait for the mailbox meanwhile.
const MAX_READS: usize = 1024;

/// Has a user's thread that waits on a mailbox read this socket.
#[derive(Debug)]
pub struct ShortcutListener(pub Arc<dyn Datagrams>);

impl Listener<Mailbox> for ShortcutListener {
    fn wait(&self, timeout: Duration) {
        self.0.wait(timeout);
    }

    fn interrupt(&self) {
        self.0.interrupt();
    }

    fn take_in(&self, mailbox: &mut Mailbox) -> bool {
        mailbox.read_datagrams();
        // The caller wakes all users.
        mailbox.has_news = false;
        mailbox.is_busy()
    }
}

impl Mailbox {
    /// Lets small messages take shortcuts through this socket.
    pub fn with_shortcuts(self, socket: Option<Arc<dyn Datagrams>>) -> Self {
        Self { shortcuts: Shortcuts { socket, ..Shortcuts::default() }, ..self }
    }

    /// Sends the one post that waits for this peer, if it can take the shortcut. Returns whether it has.
    pub(super) fn send_by_shortcut(&mut self, to: usize) -> bool {
        let Some(peer) = self.peers.get(&to).filter(|peer| peer.shortcut.works) else { return false };
        if peer.posts.len() != 1 || !is_short(&peer.posts[0]) {
            return false;
        }
        let Some((number, batch)) = peer.draft_numbered(self.own) else { return false };
        if !self.send_datagram(to, &Message::NumberedPosts(number, batch.clone())) {
            return false;
        }
        self.peers.entry(to).and_modify(|peer| peer.on_numbered_sent(batch));
        self.shortcuts.in_use.insert(to);
        true
    }

    /// Offers a shortcut to a peer in the same machine room that sends small messages.
    pub(super) fn offer_shortcut(&mut self, link: LinkId, batch: &Batch) {
        if let Some(socket) = &self.shortcuts.socket
            && self.links.get(&link).is_some_and(|state| state.nearby_ip.is_some())
            && batch.posts.iter().any(is_short)
            && let Some(peer) = self.peers.get_mut(&batch.from)
            && !std::mem::replace(&mut peer.shortcut.is_offered, true)
        {
            let (port, key) = socket.port_and_key();
            self.shortcuts.unsent.push((link, Message::Shortcut(port, key)));
        }
    }

    /// Sends an empty batch by a shortcut that is not known to work. A firewall may be in its way.
    pub(super) fn try_shortcut(&self, to: usize) {
        if self.peers.get(&to).is_some_and(|peer| !peer.shortcut.works) {
            self.send_datagram(
                to,
                &Message::NumberedPosts(UNCOUNTED, Batch { from: self.own, ..Batch::default() }),
            );
        }
    }

    pub(super) fn read_datagrams(&mut self) {
        let Some(socket) = self.shortcuts.socket.clone() else { return };
        for datagram in std::iter::from_fn(|| socket.receive()).take(MAX_READS) {
            let Ok(Some(Message::NumberedPosts(number, batch))) = Conversation::new(true).receive(&datagram)
            else {
                continue;
            };
            let from = batch.from;
            let Some(peer) = self.peers.get_mut(&from).filter(|_| !self.gone.contains_key(&from)) else {
                continue;
            };
            if let Some(link) = peer.link
                && !std::mem::replace(&mut peer.shortcut.is_heard, true)
            {
                self.shortcuts.unsent.push((link, Message::ShortcutWorks));
            }
            if let Err(Violation(what)) = self.on_numbered(None, number, batch) {
                self.on_gone(from..from + 1, Some(format!("it sent {what}")));
            }
        }
    }

    /// Takes a batch that has come as a datagram, or has been repeated on a link.
    pub(super) fn on_numbered(&mut self, link: Option<LinkId>, number: u64, batch: Batch) -> Handled {
        let from = batch.from;
        self.check_sender(link, from)?;
        if number == UNCOUNTED {
            return batch
                .posts
                .into_iter()
                .filter(Blame::is_in)
                .try_for_each(|blame| self.on_post(from, blame));
        }
        if !batch.posts.iter().all(is_short) {
            return Err(Violation("a post that may not take a shortcut"));
        }
        self.peers.entry(from).or_default().keep_numbered(number, batch);
        self.take_numbered(from)
    }

    /// Takes the numbered batches whose turn has come.
    pub(super) fn take_numbered(&mut self, from: usize) -> Handled {
        while let Some(batch) = self.peers.get_mut(&from).and_then(|peer| peer.next_numbered()) {
            self.take_batch(batch)?;
        }
        Ok(())
    }

    /// Repeats on their links the batches that have waited too long for confirmation, or all if this rank is ending.
    pub(super) fn poll_shortcuts(&mut self, now: Time, out: &mut Outbox) {
        let Shortcuts { in_use, next_look, unsent, .. } = &mut self.shortcuts;
        unsent.drain(..).for_each(|(link, message)| out.send(link, message));
        let is_ending = self.is_closing || self.failure.is_some();
        if is_ending || next_look.is_none_or(|time| now >= time) {
            in_use.retain(|rank| {
                self.peers.get_mut(rank).is_some_and(|peer| {
                    let is_new = peer.mark_numbered();
                    if is_ending || peer.has_overdue_numbered() {
                        peer.repeat_numbered(out);
                    }
                    is_new
                })
            });
            *next_look = (!in_use.is_empty()).then_some(now + REPEAT_INTERVAL);
        }
        next_look.iter().for_each(|time| out.poll_at(*time));
    }

    /// Returns false if there is no shortcut to this peer, or the message does not fit a datagram.
    fn send_datagram(&self, to: usize, message: &Message) -> bool {
        let send = || {
            let peer = self.peers.get(&to)?;
            let (port, key) = peer.shortcut.offer.as_ref()?;
            let ip = self.links.get(&peer.link?)?.nearby_ip?;
            let bytes =
                Conversation::new(true).encode(message).ok().filter(|bytes| bytes.len() <= MAX_DATAGRAM)?;
            self.shortcuts.socket.as_ref()?.send(SocketAddr::new(ip, *port), key, &bytes);
            Some(())
        };
        send().is_some()
    }
}

fn is_short(post: &Post) -> bool {
    matches!(post, Post::Whole(_, bytes) if bytes.len() <= MAX_SHORT)
}

#[cfg(test)]
mod tests;
