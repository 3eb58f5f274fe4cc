//! A peer that holds the secret but talks nonsense loses its link, and the writer goes on.

use slabwire::Policy;
use slabwire_link::{Chunk, Config, Directory, Endpoint, Event, LinkError, LinkId, Links, Secret};

use crate::site::*;

/// Sends one frame, or else a chunk, to the writer's leader. Returns why the link ended.
async fn offend(site: &Site, frame: Option<Vec<u8>>) -> LinkError {
    let table: toml::Table = std::fs::read_to_string(&site.file).unwrap().parse().unwrap();
    let secret = Secret::from_hex(table["secret"].as_str().unwrap()).unwrap();
    let interface = Some("127.0.0.1".into());
    let (hubs, proxy, via, transport, routing) = Default::default();
    let config = Config {
        secret,
        interface,
        port: 0,
        peer_timeout: PATIENCE,
        window: 1 << 20,
        hubs,
        proxy,
        via,
        transport,
        routing,
        exchange: None,
        stack_size: 2 << 20,
        prefers_tcp: false,
        links: 1,
        is_clear: false,
        max_rate: None,
        flows: 1,
        is_hub: false,
        has_gateway: false,
    };
    let mut links = Links::new(&Endpoint::bind(config).unwrap());
    let finding = Directory::new(links.handle(), &site.file).find(vec!["sim".into()], false, drop);
    links.open(LinkId(1), true, async { finding.await.map(|listing| listing.contact) });
    match frame {
        Some(frame) => links.send(LinkId(1), frame.into()),
        None => links.send_chunk(LinkId(1), Chunk { ticket: 1, offset: 0, bytes: "x".into(), urgent: false }),
    }
    loop {
        if let (_, Event::Closed(cause)) = tokio::time::timeout(PATIENCE, links.next()).await.unwrap() {
            return cause;
        }
    }
}

#[tokio::test]
async fn nonsense_from_a_member_does_not_harm_the_run() {
    let site = Site::keeping();
    let mut writer = site.writer(0, 1);
    let mut reader = site.reader(Policy::All, 0, 1);
    let huge_text = [&[0, 253][..], &(1u64 << 60).to_le_bytes()].concat();
    let offences = [
        (Some(vec![]), "cannot be decoded"),
        (Some(vec![200]), "cannot be decoded"),
        (Some(vec![0, 9, b'x']), "cannot be decoded"),
        (Some(huge_text), "cannot be decoded"),
        (Some(vec![1, 1]), "1 bytes left over"),
        (Some(vec![1]), "out of turn"),
        (None, "out of turn"),
    ];
    for (index, (frame, phrase)) in (0..).zip(offences) {
        let cause = offend(&site, frame).await.to_string();
        assert!(cause.contains(phrase), "{cause}");
        write_step(&mut writer, index, 10, (0, 1)).unwrap();
        assert_eq!(read_step(&mut reader), Ok(Some(index)));
    }
    reader.close().unwrap();
    writer.close().unwrap();
}
