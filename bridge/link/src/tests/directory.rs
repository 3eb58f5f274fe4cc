//! The listings and notes that hubs keep.

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::network::{HANDSHAKE, HOP, Network};
use super::process::*;
use crate::topic::Topic;
use crate::{LinkError, Listing, News};

fn listing_of(process: &Process) -> Listing {
    Listing { name: "sim".into(), contact: process.contact() }
}

/// Lists a process as "sim" until the result is dropped.
fn hold(process: &Process) -> JoinSet<LinkError> {
    let mut task = JoinSet::new();
    task.spawn(process.directory().hold("sim".into(), drop));
    task
}

/// Waits until the hub of `process` has told it exactly these listings.
async fn listings_become(process: &Process, expected: &[Listing]) {
    let _ = process.directory().listings().await;
    let mut hub = process.links.handle().hub;
    let told = hub.wait_for(|view| {
        view.listings(&Topic::AllJobs).is_some_and(|listings| listings.as_deref() == Ok(expected))
    });
    timeout(NEVER, told).await.expect("the listings never came").unwrap();
}

/// The first thing that `process` learns by watching a job.
async fn first_news(process: &Process, watched: Listing) -> News {
    let (tell, mut news) = mpsc::unbounded_channel();
    tokio::select! {
        () = process.directory().watch(watched, |news| tell.send(news).unwrap()) => unreachable!(),
        news = timeout(NEVER, news.recv()) => news.expect("no news came").unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_spreads_to_the_members_of_a_joined_hub_and_goes_with_its_job() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let _other_hub = start_hub(&network, OTHER_HUB, &[HUB], AMPLE_MEMORY);
    let a = Process::start(&network, A, member_of(HUB));
    let b = Process::start(&network, B, member_of(OTHER_HUB));
    listings_become(&b, &[]).await;
    // The holder asks for the listings under its name first, which takes a round trip only the first time.
    drop(timeout(ms(500), a.directory().find(vec!["sim".into()], false, drop)).await);
    let spreads = async |expected: &[Listing]| {
        let start = Instant::now();
        listings_become(&b, expected).await;
        assert_eq!(start.elapsed(), 3 * HOP);
    };

    let held = hold(&a);
    spreads(&[listing_of(&a)]).await;
    drop(held);
    spreads(&[]).await;

    let _held = hold(&a);
    spreads(&[listing_of(&a)]).await;
    assert_eq!(b.directory().find(vec!["sim".into()], false, drop).await, Ok(listing_of(&a)));
    drop(a);
    spreads(&[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_second_live_job_of_one_name_is_refused() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let a = Process::start(&network, A, member_of(HUB));
    let b = Process::start(&network, B, member_of(HUB));
    let _held = hold(&a);
    settle().await;

    let start = Instant::now();
    assert_eq!(
        timeout(NEVER, b.directory().hold("sim".into(), drop)).await,
        Ok(LinkError::Taken("sim".into()))
    );
    // It asks the hub who has the name, dials that job, and probes it.
    assert_eq!(start.elapsed(), 2 * HOP + HANDSHAKE + 2 * HOP);
    assert_eq!(b.directory().listings().await, Ok(vec![listing_of(&a)]));
}

#[tokio::test(start_paused = true)]
async fn a_note_spreads_to_a_joined_hub_and_outlives_its_job() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let _other_hub = start_hub(&network, OTHER_HUB, &[HUB], AMPLE_MEMORY);
    let a = Process::start(&network, A, member_of(HUB));
    let (note, notes) = watch::channel(b"running".to_vec());
    tokio::spawn(a.directory().leave_notes("sim".into(), notes));
    settle().await;
    note.send(b"ended".into()).unwrap();
    settle().await;
    let listing = listing_of(&a);
    a.links.finish().await;

    let b = Process::start(&network, B, member_of(OTHER_HUB));
    settle().await;
    let start = Instant::now();
    assert_eq!(first_news(&b, listing).await, News::Note(b"ended".into()));
    assert_eq!(start.elapsed(), 2 * HOP);
}

#[tokio::test(start_paused = true)]
async fn a_restarted_hub_is_told_the_listing_and_the_note_again() {
    let network = Network::default();
    let hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let a = Process::start(&network, A, member_of(HUB));
    let b = Process::start(&network, B, member_of(HUB));
    let _held = hold(&a);
    let (_note, notes) = watch::channel(b"running".to_vec());
    tokio::spawn(a.directory().leave_notes("sim".into(), notes));
    settle().await;

    drop(hub);
    let start = Instant::now();
    sleep(2 * HOP).await;
    assert!(b.directory().listings().await.is_err());
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    listings_become(&b, &[listing_of(&a)]).await;
    // The members notice after one hop, and dial 50 ms later.
    assert_eq!(start.elapsed(), HOP + ms(50) + HANDSHAKE + 2 * HOP);
    assert_eq!(first_news(&b, listing_of(&a)).await, News::Note(b"running".into()));
}

#[tokio::test(start_paused = true)]
async fn a_member_hears_only_of_the_listings_that_it_has_asked_for() {
    let network = Network::default();
    let _hub = start_hub(&network, HUB, &[], AMPLE_MEMORY);
    let names = ["sim", "view@sim", "view@other", "view@sim#1a#64"];
    let others = [10, 11, 12, 13].map(|host| Process::start(&network, host, member_of(HUB)));
    let mut held = JoinSet::new();
    for (process, name) in others.iter().zip(names).skip(1) {
        held.spawn(process.directory().hold(name.into(), drop));
    }
    settle().await;
    let (tell, mut news) = mpsc::unbounded_channel();
    held.spawn(others[0].directory().hold("sim".into(), move |news| tell.send(news).unwrap()));
    settle().await;
    let listed = std::iter::from_fn(|| news.try_recv().ok()).last();
    assert_eq!(listed, Some(News::Listed(vec!["view@sim".into()])));
    assert_eq!(others[0].links.handle().hub.borrow().heard_of(), 2);
    assert_eq!(others[0].directory().listings().await.unwrap().len(), 3);
}
