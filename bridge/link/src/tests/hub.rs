//! How hubs relay links, and keep within their memory.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::network::{HANDSHAKE, HOP, Host, Network, address_of};
use super::process::*;
use crate::{Chunk, Config, Event, LinkId, Routing};

/// The pause after a dial to a hub has failed.
const REDIAL: Duration = ms(500);

async fn two_members(network: &Network) -> (Process, Process) {
    let a = Process::start(network, A, member_of(HUB));
    let b = Process::start(network, B, member_of(HUB));
    settle().await;
    (a, b)
}

/// Sends four chunks at once, and returns how long each took to be confirmed.
async fn confirmation_times(sender: &mut Process, receiver: &mut Process, len: usize) -> Vec<Duration> {
    let start = Instant::now();
    for ticket in 0..4 {
        sender.links.send_chunk(LINK, Chunk { ticket, offset: 0, bytes: vec![0; len].into(), urgent: false });
    }
    let mut times = Vec::new();
    for _ in 0..4 {
        assert!(matches!(sender.next().await, (LINK, Event::Sent(sent)) if sent == len));
        times.push(start.elapsed());
        assert!(matches!(receiver.next().await, (_, Event::Data { .. })));
    }
    times
}

#[tokio::test(start_paused = true)]
async fn links_are_relayed_over_one_hub_and_over_two() {
    for (hub_of_b, hubs) in [(HUB, 1), (OTHER_HUB, 2)] {
        let network = Network::default();
        let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
        let _other_hub = start_hub(&network, OTHER_HUB, &[HUB], AMPLE_MEMORY);
        let mut a = Process::start(&network, A, member_of(HUB));
        let mut b = Process::start(&network, B, member_of(hub_of_b));
        settle().await;
        let one_way = HOP * (u32::from(hubs) + 1);

        let start = Instant::now();
        a.open(LINK, b.contact());
        let (accepted, at_b) = b.opened().await;
        let (_, at_a) = a.opened().await;
        assert_eq!(start.elapsed(), 2 * one_way);
        assert_eq!((at_a.hubs, at_a.address, at_a.round_trip), (hubs, address_of(HUB), 2 * one_way));
        assert_eq!((at_b.hubs, at_b.address), (hubs, address_of(hub_of_b)));

        let start = Instant::now();
        b.links.send(accepted, "back".into());
        assert_eq!(a.frame().await, b"back");
        assert_eq!(start.elapsed(), one_way);
        assert_eq!(confirmation_times(&mut a, &mut b, 1000).await, [2 * one_way; 4]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_resumes_when_its_hub_is_restarted() {
    let network = Network::default();
    let hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let (mut a, mut b) = two_members(&network).await;
    a.link_to(LINK, &mut b).await;
    a.links.send(LINK, "lost with the hub".into());
    sleep(HOP / 2).await;
    drop(hub);
    a.links.send(LINK, "sent meanwhile".into());
    a.assert_no_event_for(ms(20_000)).await;

    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let start = Instant::now();
    a.rerouted().await;
    assert_elapsed(start, HANDSHAKE + 4 * HOP, REDIAL + RETRY + TICK);
    b.rerouted().await;
    assert_eq!(b.frame().await, b"lost with the hub");
    assert_eq!(b.frame().await, b"sent meanwhile");
    b.assert_no_event_for(2 * PEER_TIMEOUT).await;
}

#[tokio::test(start_paused = true)]
async fn hubs_join_again_after_a_cut_between_them_and_the_link_resumes() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let _other_hub = start_hub(&network, OTHER_HUB, &[HUB], AMPLE_MEMORY);
    let mut a = Process::start(&network, A, member_of(HUB));
    let mut b = Process::start(&network, B, member_of(OTHER_HUB));
    settle().await;
    a.link_to(LINK, &mut b).await;
    network.cut(HUB, OTHER_HUB);
    a.links.send(LINK, "sent meanwhile".into());
    a.assert_no_event_for(ms(20_000)).await;

    network.restore(HUB, OTHER_HUB);
    let start = Instant::now();
    assert_eq!(a.rerouted().await.hubs, 2);
    assert_elapsed(start, HANDSHAKE + 6 * HOP, REDIAL + RETRY + TICK);
    b.rerouted().await;
    assert_eq!(b.frame().await, b"sent meanwhile");
}

#[tokio::test(start_paused = true)]
async fn a_hub_lowers_each_window_to_its_share_as_circuits_are_added() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], 1 << 20);
    let (mut a, mut b) = two_members(&network).await;
    let round_trips = |counts: [u32; 4]| counts.map(|count| count * 4 * HOP);

    a.open(LINK, b.contact());
    assert_eq!(b.opened().await.1.window, 64 << 10);
    assert_eq!(a.opened().await.1.window, 64 << 10);
    assert_eq!(confirmation_times(&mut a, &mut b, 32 << 10).await, round_trips([1, 1, 2, 2]));

    for id in 2..=4 {
        a.link_to(LinkId(id), &mut b).await;
    }
    // The first link learns of its smaller share from its next acknowledgement.
    assert_eq!(confirmation_times(&mut a, &mut b, 32 << 10).await, round_trips([1, 1, 2, 3]));
    assert_eq!(confirmation_times(&mut a, &mut b, 32 << 10).await, round_trips([1, 2, 3, 4]));
}

#[tokio::test(start_paused = true)]
async fn a_hub_with_no_room_for_another_circuit_takes_it_when_one_ends() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], 128 << 10);
    let (mut a, mut b) = two_members(&network).await;
    for id in 1..=4 {
        a.link_to(LinkId(id), &mut b).await;
    }
    a.open(LinkId(5), b.contact());
    a.assert_no_event_for(ms(10_000)).await;

    let start = Instant::now();
    a.links.close(LINK, None);
    let (id, route) = a.opened().await;
    assert_elapsed(start, 6 * HOP, RETRY + TICK);
    assert_eq!((id, route.window), (LinkId(5), 4 << 10));
}

#[tokio::test(start_paused = true)]
async fn a_hub_with_no_room_for_another_member_takes_it_when_one_leaves() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], 128 << 10);
    let mut members = Vec::from_iter((10..20).map(|host| Process::start(&network, host, member_of(HUB))));
    settle().await;
    for member in &members {
        assert_eq!(member.directory().listings().await, Ok(Vec::new()));
    }
    let mut latecomer = Process::start(&network, A, member_of(HUB));
    latecomer.open(LINK, members[0].contact());
    latecomer.assert_no_event_for(ms(2000)).await;
    let refusal = latecomer.directory().listings().await.unwrap_err().to_string();
    let expected = "the hub 127.0.0.1:101 is full: its memory = 128.0 KiB has room for 10 members";
    assert!(refusal.starts_with(expected), "{refusal}");
    let told = members[0].links.handle().hub.borrow().fullness();
    assert_eq!(told.map(|full| full.to_string()), Some(refusal));

    let dials = network.dials();
    latecomer.assert_no_event_for(ms(40_000)).await;
    assert!((4..=9).contains(&(network.dials() - dials)), "{} dials", network.dials() - dials);
    let start = Instant::now();
    members.pop();
    latecomer.opened().await;
    assert_elapsed(start, 4 * HOP, ms(10_000) + 2 * (HANDSHAKE + TICK) + RETRY);
}

#[tokio::test(start_paused = true)]
async fn a_link_that_a_full_hub_never_takes_names_the_hub() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], 128 << 10);
    let (mut a, mut b) = two_members(&network).await;
    for id in 1..=4 {
        a.link_to(LinkId(id), &mut b).await;
    }
    a.open(LinkId(5), b.contact());
    let cause = a.closed().await.to_string();
    assert!(cause.contains("has room for 4 relayed links; restart it with more `memory`"), "{cause}");
}

/// A process that has `gateway` relay for it, with the link to it that keeps them connected.
fn lean_on(gateway: &Process, network: &Network, host: Host, routing: Routing) -> Process {
    let mut process = Process::start(network, host, Config { has_gateway: true, routing, ..member_of(HUB) });
    process.links.handle().use_gateway(&gateway.contact());
    process.links.open(LinkId(9), true, std::future::ready(Ok(gateway.contact())));
    process
}

#[tokio::test(start_paused = true)]
async fn a_gateway_relays_both_ways_for_a_process_that_never_dials_the_hub() {
    let network = Network::default();
    let hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let (gateway, mut far) = two_members(&network).await;
    let dials = network.dials();
    let mut leaning = lean_on(&gateway, &network, 3, Routing::Hub);
    leaning.opened().await;
    settle().await;
    let (accepted, route) = far.link_to(LINK, &mut leaning).await;
    assert_eq!((route.hubs, route.round_trip), (1, 6 * HOP));
    assert_eq!(confirmation_times(&mut far, &mut leaning, 1000).await, [6 * HOP; 4]);
    assert_eq!(network.dials() - dials, 1);

    drop(hub);
    leaning.links.send(accepted, "sent meanwhile".into());
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    far.rerouted().await;
    leaning.rerouted().await;
    assert_eq!(far.frame().await, b"sent meanwhile");
    assert_eq!(leaning.link_to(LINK, &mut far).await.1.hubs, 1);
}

#[tokio::test(start_paused = true)]
async fn a_process_behind_a_gateway_is_asked_to_dial_back() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let gateway = Process::start(&network, A, member_of(HUB));
    let mut far = Process::start(&network, B, Config { routing: Routing::Direct, ..member_of(HUB) });
    let mut leaning = lean_on(&gateway, &network, 3, Routing::Direct);
    leaning.opened().await;
    network.block(B, 3);
    assert_eq!(far.link_to(LINK, &mut leaning).await.1.hubs, 0);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_cannot_reach_its_gateway_dials_the_hub_after_all() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let gateway = Process::start(&network, A, member_of(HUB));
    network.cut(A, 3);
    let mut leaning = lean_on(&gateway, &network, 3, Routing::Hub);
    assert_eq!(leaning.opened().await.1.hubs, 1);
}

#[tokio::test(start_paused = true)]
async fn links_that_a_gateway_has_no_room_for_go_to_the_hub_directly() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let (gateway, mut far) = two_members(&network).await;
    let mut leaning = lean_on(&gateway, &network, 3, Routing::Hub);
    leaning.opened().await;
    for id in 10..1034 {
        assert_eq!(far.link_to(LinkId(id), &mut leaning).await.1.round_trip, 6 * HOP);
    }
    assert_eq!(far.link_to(LINK, &mut leaning).await.1.round_trip, 4 * HOP);
}

#[tokio::test(start_paused = true)]
async fn a_link_crosses_eight_hubs_and_no_more() {
    let network = Network::default();
    let _hubs = Vec::from_iter((HUB..HUB + 9).map(|hub| start_hub(&network, hub, &[hub + 1], AMPLE_MEMORY)));
    let mut a = Process::start(&network, A, member_of(HUB));
    let mut b = Process::start(&network, B, member_of(HUB + 7));
    let beyond = Process::start(&network, 3, member_of(HUB + 8));
    sleep(2 * REDIAL).await;
    assert_eq!(a.link_to(LINK, &mut b).await.1.hubs, 8);
    a.open(LinkId(2), beyond.contact());
    a.closed().await;
}
