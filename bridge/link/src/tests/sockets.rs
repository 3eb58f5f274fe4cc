//! A link over the operating system's sockets, on the loopback interface.

use super::process::*;
use crate::{Chunk, Config, Endpoint, Event, LinkId, MAX_CHUNK, Transport};

/// A link is rerouted whenever it gains a lane.
async fn past_reroutes(process: &mut Process) -> (LinkId, Event) {
    loop {
        match process.next().await {
            (_, Event::Rerouted(_)) => {}
            other => return other,
        }
    }
}

#[tokio::test]
async fn frames_and_chunks_cross_quic_and_lanes_of_tcp() {
    for (transport, is_clear) in [(Transport::Quic, false), (Transport::Tcp, false), (Transport::Tcp, true)] {
        let interface = Some("127.0.0.1".into());
        let config = Config { interface, transport: Some(transport), links: 2, is_clear, ..config() };
        let mut a = Process::on(Endpoint::bind(config.clone()).unwrap());
        let mut b = Process::on(Endpoint::bind(config).unwrap());
        let (accepted, route) = a.link_to(LINK, &mut b).await;
        assert_eq!((route.transport, route.reads_sections), (transport, true));

        for ticket in 0..8 {
            let bytes = vec![ticket as u8; MAX_CHUNK];
            a.links.send_chunk(LINK, Chunk { ticket, offset: 0, bytes: bytes.clone().into(), urgent: false });
            assert!(
                matches!(past_reroutes(&mut b).await, (_, Event::Data { fragments, .. }) if fragments.concat() == bytes)
            );
            assert!(matches!(past_reroutes(&mut a).await, (LINK, Event::Sent(MAX_CHUNK))));
        }
        b.links.send(accepted, "thanks".into());
        b.links.finish().await;
        assert!(matches!(past_reroutes(&mut a).await, (LINK, Event::Frame(frame)) if frame == b"thanks"));
    }
}
