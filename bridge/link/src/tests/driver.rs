//! How a link opens, survives cuts, changes its route and ends.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::network::{HANDSHAKE, HOP, Network, address_of};
use super::process::*;
use crate::{Bulk, Chunk, Config, Event, LinkError, LinkId, Routing};

/// The silence after which a connection is given up.
const IDLE: Duration = Duration::from_secs(5);

/// Two processes with a direct link, and the id that the second has for it.
async fn linked_pair(network: &Network) -> (Process, Process, LinkId) {
    let mut a = Process::start(network, A, config());
    let mut b = Process::start(network, B, config());
    let (accepted, _) = a.link_to(LINK, &mut b).await;
    (a, b, accepted)
}

#[tokio::test(start_paused = true)]
async fn a_link_opens_one_round_trip_after_its_connection_and_delivers_what_was_sent_before() {
    let network = Network::default();
    let mut a = Process::start(&network, A, config());
    let mut b = Process::start(&network, B, Config { window: 5000, ..config() });
    let start = Instant::now();
    a.open(LINK, b.contact());
    a.links.send(LINK, "early".into());

    let (_, at_b) = b.opened().await;
    assert_eq!(b.frame().await, b"early");
    assert_eq!(start.elapsed(), HANDSHAKE + HOP);
    let (_, at_a) = a.opened().await;
    assert_eq!(start.elapsed(), HANDSHAKE + 2 * HOP);
    assert_eq!((at_a.hubs, at_a.address, at_a.window, at_a.round_trip), (0, address_of(B), 5000, 2 * HOP));
    assert_eq!((at_b.hubs, at_b.window, at_b.link_number), (0, WINDOW, at_a.link_number));
}

#[tokio::test(start_paused = true)]
async fn an_idle_link_stays_on_its_connection() {
    let (mut a, mut b, _) = linked_pair(&Network::default()).await;
    a.assert_no_event_for(3 * PEER_TIMEOUT).await;
    let start = Instant::now();
    a.links.send(LINK, "still here".into());
    assert_eq!(b.frame().await, b"still here");
    assert_eq!(start.elapsed(), HOP);
}

#[tokio::test(start_paused = true)]
async fn a_link_resumes_after_a_cut_shorter_than_peer_timeout_with_its_frames_once_and_in_order() {
    for outage in [ms(1000), ms(30_000), PEER_TIMEOUT - ms(500)] {
        let network = Network::default();
        let (mut a, mut b, accepted) = linked_pair(&network).await;
        let large = Vec::from_iter((0..100_000).map(|index| (index % 251) as u8));

        a.links.send(LINK, "arrives, but its acknowledgement is lost".into());
        assert_eq!(b.frame().await, b"arrives, but its acknowledgement is lost");
        a.links.send(LINK, large.clone().into());
        sleep(HOP / 2).await;
        network.cut(A, B);
        let start = Instant::now();
        a.links.send(LINK, "sent during the cut".into());
        b.links.send(accepted, "sent back during the cut".into());
        sleep(outage).await;
        network.restore(A, B);

        a.rerouted().await;
        // `a` last heard of `b` one and a half hops before the cut, and dials only once it has noticed the silence.
        let dialled = outage.max(IDLE - 3 * HOP / 2);
        assert_elapsed(start, dialled + HANDSHAKE + 2 * HOP, TICK);
        assert_eq!(a.frame().await, b"sent back during the cut");
        b.rerouted().await;
        assert_eq!(b.frame().await, large);
        assert_eq!(b.frame().await, b"sent during the cut");
        tokio::join!(a.assert_no_event_for(2 * PEER_TIMEOUT), b.assert_no_event_for(2 * PEER_TIMEOUT));
    }
}

#[tokio::test(start_paused = true)]
async fn a_chunk_that_is_lost_in_a_cut_is_sent_again_and_confirmed_once() {
    let network = Network::default();
    let (mut a, mut b, _) = linked_pair(&network).await;
    let start = Instant::now();
    a.links.send_chunk(LINK, Chunk { ticket: 7, offset: 8, bytes: "chunk".into(), urgent: false });
    sleep(HOP / 2).await;
    network.cut(A, B);
    network.restore(A, B);

    b.rerouted().await;
    let (_, event) = b.next().await;
    assert!(
        matches!(event, Event::Data { ticket: 7, offset: 8, fragments } if fragments.concat() == b"chunk")
    );
    a.rerouted().await;
    assert!(matches!(a.next().await, (LINK, Event::Sent(5))));
    assert_eq!(start.elapsed(), IDLE + HANDSHAKE + 4 * HOP);
    a.assert_no_event_for(PEER_TIMEOUT).await;
}

#[tokio::test(start_paused = true)]
async fn both_ends_give_a_link_up_after_peer_timeout_of_silence_and_not_before() {
    let network = Network::default();
    let (mut a, mut b, _) = linked_pair(&network).await;
    network.cut(A, B);
    // `a` has just heard that its circuit is accepted. `b` was asked for it one hop earlier.
    let now = Instant::now();
    let falls_silent = async |process: &mut Process, last_heard| {
        assert_eq!(process.closed().await, LinkError::Silent);
        assert_elapsed(last_heard, PEER_TIMEOUT, TICK);
    };
    tokio::join!(falls_silent(&mut a, now), falls_silent(&mut b, now - HOP));
}

#[tokio::test(start_paused = true)]
async fn a_link_that_never_opens_ends_at_peer_timeout_with_the_error_of_its_dial() {
    let network = Network::default();
    let mut a = Process::start(&network, A, config());
    let b = Process::start(&network, B, config());
    network.block(A, B);
    let start = Instant::now();
    a.open(LINK, b.contact());
    assert_eq!(
        a.closed().await,
        LinkError::NoAnswer { addresses: address_of(B).to_string(), after: ms(4000) }
    );
    assert_elapsed(start, PEER_TIMEOUT, TICK);
}

#[tokio::test(start_paused = true)]
async fn a_link_moves_from_the_hub_to_a_direct_connection_that_comes_up_later() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let config = Config { routing: Routing::Auto, ..member_of(HUB) };
    let mut a = Process::start(&network, A, config.clone());
    let mut b = Process::start(&network, B, config);
    network.cut(A, B);
    settle().await;

    let start = Instant::now();
    let (_, relayed) = a.link_to(LINK, &mut b).await;
    assert_elapsed(start, RETRY + 4 * HOP, TICK);
    assert_eq!((relayed.hubs, relayed.address), (1, address_of(HUB)));

    // Frames are sent all the while, so that some are at the hub when the link moves.
    network.restore(A, B);
    let start = Instant::now();
    let send = async {
        for number in 0..20 {
            a.links.send(LINK, vec![number].into());
            sleep(HOP / 2).await;
        }
    };
    let receive = async {
        let mut frames = Vec::new();
        let mut last_route = None;
        while frames.len() < 20 {
            match b.next().await.1 {
                Event::Frame(frame) => frames.extend(frame),
                Event::Rerouted(route) => last_route = Some((route.hubs, route.address)),
                other => panic!("{other:?}"),
            }
        }
        assert_eq!(frames, Vec::from_iter(0..20));
        assert_eq!(last_route, Some((0, address_of(A))));
        // The last frame has taken one hop, and not the two that lead through the hub.
        assert_eq!(start.elapsed(), 19 * HOP / 2 + HOP);
    };
    tokio::join!(send, receive);
    let direct = a.rerouted().await;
    assert_eq!((direct.hubs, direct.address, direct.link_number), (0, address_of(B), relayed.link_number));
    b.assert_no_event_for(PEER_TIMEOUT).await;
}

#[tokio::test(start_paused = true)]
async fn links_to_one_peer_share_a_connection_even_if_both_sides_dial_at_once() {
    let network = Network::default();
    let mut a = Process::start(&network, A, config());
    let mut b = Process::start(&network, B, config());
    a.open(LINK, b.contact());
    sleep(2 * HOP).await;
    b.open(LINK, a.contact());
    settle().await;
    assert_eq!(network.dials(), 2);

    // What the chunks of a later link find out about the path is news for the first link too.
    let later = LinkId(2);
    a.open(later, b.contact());
    for ticket in 0..8 {
        let bytes = vec![0; WINDOW / 4].into();
        a.links.send_chunk(later, Chunk { ticket, offset: 0, bytes, urgent: false });
    }
    let has_news = |event| matches!(event, (LINK, Event::Rerouted(route)) if route.bulk != Bulk::TooLittle);
    let drain = async {
        loop {
            b.links.next().await;
        }
    };
    tokio::select! {
        () = async { while !has_news(a.next().await) {} } => {}
        () = drain => {}
    }
}

#[tokio::test(start_paused = true)]
async fn the_connection_that_a_peer_keeps_of_two_serves_links_back_to_it() {
    let network = Network::default();
    let mut a = Process::start(&network, A, config());
    let mut b = Process::start(&network, B, config());
    network.block(A, B);
    let mut contact = a.contact();
    contact.addresses.push(address_of(A));
    b.open(LINK, contact);
    tokio::join!(a.opened(), b.opened());
    settle().await;

    let start = Instant::now();
    a.link_to(LINK, &mut b).await;
    assert_eq!((start.elapsed(), network.dials()), (2 * HOP, 2));
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_cannot_be_dialled_is_asked_through_the_hub_to_dial_back() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let mut a = Process::start(&network, A, Config { routing: Routing::Direct, ..member_of(HUB) });
    let mut b = Process::start(&network, B, member_of(HUB));
    network.block(A, B);
    settle().await;

    let start = Instant::now();
    let (_, route) = a.link_to(LINK, &mut b).await;
    // The request takes two hops. The circuit is asked for during the handshake's last hop, and accepted in one more.
    assert_elapsed(start, RETRY + 2 * HOP + HANDSHAKE + HOP, TICK);
    assert_eq!((route.hubs, route.address), (0, address_of(B)));
}

#[tokio::test(start_paused = true)]
async fn finishing_delivers_the_last_frames_and_takes_two_round_trips() {
    let (mut a, mut b, _) = linked_pair(&Network::default()).await;
    let start = Instant::now();
    a.links.send(LINK, "last".into());
    a.links.finish().await;
    assert_eq!(start.elapsed(), 4 * HOP);
    assert_eq!(b.frame().await, b"last");
    assert_eq!(b.closed().await, LinkError::Finished);
}

#[tokio::test(start_paused = true)]
async fn finishing_gives_a_silent_peer_two_seconds_and_its_connection_one_more() {
    let network = Network::default();
    let (mut a, _b, _) = linked_pair(&network).await;
    network.cut(A, B);
    let start = Instant::now();
    a.links.send(LINK, "last".into());
    a.links.finish().await;
    assert_elapsed(start, ms(3000), TICK);
}

#[tokio::test(start_paused = true)]
async fn closing_a_link_tells_the_peer_its_fault() {
    let (mut a, mut b, _) = linked_pair(&Network::default()).await;
    let start = Instant::now();
    a.links.close(LINK, Some(LinkError::Local("it lied".into())));
    assert_eq!(b.closed().await, LinkError::Broken("the peer said of this side that it lied".into()));
    assert_eq!(start.elapsed(), HOP);
    a.assert_no_event_for(2 * PEER_TIMEOUT).await;
}
