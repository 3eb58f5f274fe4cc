//! Two mailboxes on virtual time, whose datagrams are lost, repeated and reordered.

use std::collections::VecDeque;
use std::sync::Mutex;

use fastrand::Rng;
use slabwire_data::{ElementType, Error};
use slabwire_job::{Action, Identity, Input};
use slabwire_peer::{Bulk, Contact, DatagramKey, Route, Transport};
use slabwire_wire::post::{Channel, Envelope, GroupJob, World};

use super::*;
use crate::Status;
use crate::mailbox::{Filter, Receive};
use crate::members::Members;

const LINK: LinkId = LinkId(1);
const TURN: Duration = Duration::from_micros(100);

#[derive(Debug, Default)]
struct Socket {
    sent: Mutex<Vec<Vec<u8>>>,
    arrived: Mutex<VecDeque<Vec<u8>>>,
}

struct End {
    mailbox: Mailbox,
    socket: Arc<Socket>,
    /// What it has sent on the link, and the other end has not had yet.
    on_link: VecDeque<Message>,
    sent_on_link: usize,
    sent: u32,
    received: u32,
    is_woken: bool,
    alarm: Option<Time>,
}

impl Datagrams for Socket {
    fn port_and_key(&self) -> (u16, DatagramKey) {
        (7, [0; 16])
    }

    fn send(&self, _: SocketAddr, _: &DatagramKey, bytes: &[u8]) {
        self.sent.lock().unwrap().push(bytes.into());
    }

    fn receive(&self) -> Option<Vec<u8>> {
        self.arrived.lock().unwrap().pop_front()
    }

    fn wait(&self, _: Duration) {}

    fn interrupt(&self) {}
}

impl End {
    fn new(rank: usize, round_trip: Duration) -> Self {
        let socket = Arc::new(Socket::default());
        let identity =
            Identity { job: "job".into(), source: None, launch: String::new(), rank, size: 2, radix: 64 };
        let mut mailbox =
            Mailbox::new(&identity, Default::default(), None).with_shortcuts(Some(socket.clone()));
        let contacts = vec![Contact { node: 0, addresses: Vec::new() }; 2];
        let party = GroupJob { job: "job".into(), room: mailbox.room, contacts };
        mailbox.on_world(Arc::new(World { parties: vec![party] }), &identity, &["job".into()]);
        let address = ([127, 0, 0, 1], 1).into();
        let route = Route {
            transport: Transport::Quic,
            address,
            hubs: 0,
            round_trip,
            window: 1 << 20,
            link_number: 0,
            reads_sections: true,
            bulk: Bulk::TooLittle,
        };
        mailbox.on_input(Input::Opened(LINK, route)).unwrap();
        mailbox.links.get_mut(&LINK).unwrap().rank = Some(1 - rank);
        mailbox.peers.entry(1 - rank).or_default().link = Some(LINK);
        Self {
            mailbox,
            socket,
            on_link: VecDeque::new(),
            sent_on_link: 0,
            sent: 0,
            received: 0,
            is_woken: false,
            alarm: None,
        }
    }

    /// Sends a message that consists of its number, so many times.
    fn send(&mut self, times: usize) {
        let to = 1 - self.mailbox.own;
        let envelope = Envelope { context: (0, Channel::Tagged), tag: 0, element: ElementType::U32 };
        let bytes = self.sent.to_le_bytes().repeat(times);
        self.mailbox.send(to, envelope, bytes.into(), Status { rank: to, tag: 0, count: times }).unwrap();
        self.sent += 1;
        self.is_woken |= self.mailbox.is_busy();
    }

    /// Does what a waiting user does, and checks the order of all that has come.
    fn listen(&mut self) {
        self.is_woken |= ShortcutListener(self.socket.clone()).take_in(&mut self.mailbox);
        let members = Members::new(self.mailbox.world.as_ref().unwrap(), 0, 0, vec![0, 1]).into();
        let filter =
            Filter { members, context: (0, Channel::Tagged), source: Some(1 - self.mailbox.own), tag: None };
        while let Some(Ok(_)) = self.mailbox.probe(&filter) {
            let receive = Receive { filter: filter.clone(), element: None, at_most: usize::MAX, sink: None };
            let ticket = self.mailbox.receive(receive).unwrap();
            assert_eq!(self.mailbox.take(ticket).unwrap().unwrap().bytes[..4], self.received.to_le_bytes());
            self.received += 1;
            self.is_woken |= self.mailbox.is_busy();
        }
    }

    /// Does what the background thread does, if anything has woken it.
    fn poll(&mut self, now: Time) {
        if std::mem::take(&mut self.is_woken) || self.alarm.is_some_and(|alarm| alarm <= now) {
            let mut out = Outbox::default();
            self.alarm = out.alarm_of(|out| {
                self.mailbox.poll_shortcuts(now, out);
                while self.mailbox.poll(out) {}
            });
            for action in out.actions {
                let Action::Send(LINK, message) = action else { panic!("{action:?}") };
                self.on_link.push_back(message);
                self.sent_on_link += 1;
            }
        }
    }

    /// Passes on what it has sent. Each datagram stays behind, is lost or comes twice, with the odds of `trouble`.
    fn deliver(&mut self, other: &mut Self, trouble: f64, rng: &mut Rng) {
        self.socket.sent.lock().unwrap().retain(|datagram| {
            other.socket.arrived.lock().unwrap().extend((rng.f64() >= trouble).then(|| datagram.clone()));
            rng.f64() < trouble.min(0.5)
        });
        while rng.f64() >= trouble / 2.0
            && let Some(message) = self.on_link.pop_front()
        {
            other.mailbox.on_input(Input::Message(LINK, message)).unwrap();
            other.is_woken = true;
        }
    }
}

fn ping_pong(round_trip: Duration, trouble: f64) -> usize {
    let [mut near, mut far] = [0, 1].map(|rank| End::new(rank, round_trip));
    let rng = &mut Rng::with_seed(1);
    for now in (0..2000).map(|turn| TURN * turn) {
        for (end, lead) in [(&mut near, 1), (&mut far, 0)] {
            end.listen();
            if end.sent < (end.received + lead).min(500) {
                end.send(2);
            }
            end.poll(now);
        }
        near.deliver(&mut far, trouble, rng);
        far.deliver(&mut near, trouble, rng);
    }
    assert!(near.received > 400);
    assert_eq!(near.alarm.filter(|_| near.received == 500), None, "an idle rank is still woken");
    near.sent_on_link
}

#[test]
fn a_conversation_leaves_the_link_only_in_one_machine_room_and_only_if_datagrams_arrive() {
    assert!(ping_pong(TURN, 0.0) < 10);
    assert!(ping_pong(Duration::from_millis(30), 0.0) >= 500);
    assert!(ping_pong(TURN, 1.0) > 400);
}

#[test]
fn messages_arrive_once_and_in_order_whatever_becomes_of_datagrams_and_however_the_sender_ends() {
    let mut shortcuts = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let trouble = [0.0, 0.05, 0.5][rng.usize(..3)];
        let odds = [(); 2].map(|()| [rng.f64(), rng.f64(), rng.f64() / 8.0]);
        let mut ends = [0, 1].map(|rank| End::new(rank, TURN));
        for turn in 0..600 {
            for (end, [sends, listens, is_long]) in ends.iter_mut().zip(odds) {
                while turn < 300 && rng.f64() < 0.9 * sends {
                    end.send(if rng.f64() < is_long { 1000 } else { rng.usize(1..=MAX_SHORT / 4) });
                }
                if rng.f64() < listens {
                    end.listen();
                }
                end.poll(TURN * turn);
            }
            let [near, far] = &mut ends;
            if turn == 299 && seed % 2 == 0 {
                // An abort ends the background thread after one more poll.
                near.mailbox.abort();
                near.is_woken = true;
                near.poll(TURN * turn);
                near.alarm = None;
            }
            near.deliver(far, trouble, rng);
            if !near.mailbox.is_aborted {
                far.deliver(near, trouble, rng);
            }
        }
        let [near, far] = &mut ends;
        far.listen();
        near.listen();
        assert_eq!(far.received, near.sent, "seed {seed}");
        assert!(near.mailbox.is_aborted || near.received == far.sent, "seed {seed}");
        shortcuts += usize::from(near.mailbox.peers[&1].shortcut.works);
    }
    assert!(shortcuts > 200, "{shortcuts}");
}

#[test]
fn a_blame_that_overtakes_messages_on_another_link_takes_the_place_of_none() {
    let [mut near, mut far] = [0, 1].map(|rank| End::new(rank, TURN));
    let rng = &mut Rng::with_seed(1);
    for now in (0..10).map(|turn| TURN * turn) {
        near.send(1);
        near.poll(now);
        near.deliver(&mut far, 0.0, rng);
        far.listen();
        far.poll(now);
        far.deliver(&mut near, 0.0, rng);
    }
    near.send(1);
    near.send(1);
    assert_eq!(near.socket.sent.lock().unwrap().len(), 2);
    near.mailbox.set_blame(Blame::of(&Error::RankLost {
        job: "other".into(),
        rank: 7,
        cause: String::new(),
    }));
    near.mailbox.abort();
    near.is_woken = true;
    near.poll(TURN * 10);
    near.on_link.rotate_right(1);
    near.deliver(&mut far, 0.0, rng);
    far.listen();
    assert_eq!(far.received, 12);
    assert!(far.mailbox.blames.contains_key(&0));
}
