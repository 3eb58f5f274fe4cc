//! How hubs relay links, and keep within their memory.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::network::{HANDSHAKE, HOP, Network, address_of};
use super::process::*;
use crate::{Chunk, Event, LinkId};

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
        b.links.send(accepted, b"back".into());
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
    a.links.send(LINK, b"lost with the hub".into());
    sleep(HOP / 2).await;
    drop(hub);
    a.links.send(LINK, b"sent meanwhile".into());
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
    a.links.send(LINK, b"sent meanwhile".into());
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
    assert!(latecomer.directory().listings().await.is_err());

    let start = Instant::now();
    members.pop();
    latecomer.opened().await;
    assert_elapsed(start, 4 * HOP, 2 * (HANDSHAKE + TICK) + RETRY);
}
