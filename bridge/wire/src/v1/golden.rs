//! The bytes of every message. A release that changes them cannot talk to earlier ones.

use slabwire_peer::codec;
use slabwire_slab::{Placement, Plan, Region};

use super::*;
use crate::group::post::{Channel, Envelope, Post};
use slabwire_data::manifest::{Arrangement, Kind};
use slabwire_data::{Attribute, Axis, ElementType, Field, RecordType, Selection};

fn examples() -> Vec<Message> {
    let contact = Contact { node: 9, addresses: vec![([10, 0, 0, 1], 7100).into()] };
    let blocks = vec![Placement { rank: 0, slot: 1, region: Region { start: vec![2], count: vec![6] } }];
    let section = Selection::hyperslab([1], [3], [2], [2]).resolve(&[8], 0, 1).unwrap();
    let cuts = Plan::new(&section, &[8], &[8], &blocks, 8).unwrap().parts.remove(0).cuts;
    let array =
        Arrangement { kind: Kind::Put, element: ElementType::F64, shape: vec![8], tile: None, blocks };
    let attributes = [("u".into(), [("units".into(), Attribute::from("K"))].into())].into();
    let mut controls = slabwire_data::steering::Controls { are_heeded: true, parameters: Vec::new() };
    controls.declare("k", 2.into(), 1.0..=4.0).unwrap();
    let layout = Layout {
        arrays: [("u".into(), array)].into(),
        statics: Arc::default(),
        attributes: Arc::new(attributes),
        fault: None,
        edition: Some(2),
        declined: ["v".into()].into(),
        controls: controls.into(),
    };
    let wish = Wish {
        id: 3,
        variable: "u".into(),
        axes: vec![Axis::Index(1), Axis::every(2), Axis::Share],
        place: (1, 2),
    };
    let manifest = Manifest::assemble([&layout].into_iter()).unwrap();
    let (time, age) = (Some(0.5), Duration::from_millis(1500));
    let party = Party { job: "a".into(), room: 7, contacts: vec![contact.clone()] };
    let field = Field { name: "x".into(), element: ElementType::U8, shape: vec![2], offset: 0 };
    let envelope = |channel, element| Envelope { context: (9, channel), tag: 8, element };
    let posts = vec![
        Post::Whole(
            envelope(Channel::Tagged, ElementType::Record(RecordType::new(2, [field]).unwrap())),
            "ab".into(),
        ),
        Post::Announce { envelope: envelope(Channel::Linked, ElementType::U8), len: 7, ticket: 6 },
        Post::Pull { ticket: 6, into: 5 },
        Post::Skip(4),
        Post::Refuse(3),
        Post::Bye,
    ];
    vec![
        Message::Join(Join { launch: "7".into(), rank: 1, size: 2, contact: contact.clone() }),
        Message::Admit,
        Message::Refuse(Error::Duplicate("x".into())),
        Message::AskStatus,
        Message::Status(Box::new(JobStatus { job: "sim".into(), ranks: 2, ..JobStatus::default() })),
        Message::Report(Report {
            epoch: 1,
            ended: 4,
            next_index: 5,
            held: vec![0..1, 3..4],
            spans: vec![Span { steps: 3..4, first_index: 4, content: Content::Changed(Arc::new(layout)) }],
            stamps: vec![(3, Stamp { index: 4, time, ended_at: age })],
            closed: true,
            is_curious: true,
        }),
        Message::Keep(Arc::new(Keep {
            epoch: 1,
            floor: 2,
            queued_from: Some(3),
            kept_from: None,
            pins: [(4, Pin::Sending)].into(),
            until: Some(5),
            run: 9,
            kept: [("view".into(), 3)].into(),
        })),
        Message::Done(Ok(None)),
        Message::Attach { job: "view".into(), policy: Policy::All, after: Some(8) },
        Message::Demand(Demand { credit: 300, arrived: 2, released: 1, acked: Some(7) }),
        Message::Run { id: 9, contacts: Arc::new(vec![contact]) },
        Message::Manifest(Arc::new(manifest)),
        Message::Offer(Offer { step: 3, index: 4, time, age, passed: 2, void: None }),
        Message::Newer,
        Message::End(Err(Error::PeerLost { job: "sim".into(), rank: 1, step: 2, cause: "x".into() })),
        Message::Progress(Progress {
            started: true,
            wants: Some(1),
            arrived: 2,
            gone: vec![3],
            ..Progress::default()
        }),
        Message::Commit(1..2),
        Message::Waiting("x".into()),
        Message::Fetch(vec![Fetch {
            ticket: 1,
            step: Some(3),
            plan: 2,
            cuts,
            forget: vec![1],
            urgent: true,
            codec: Some(Codec { width: 8, tolerance: Some(0.5) }),
        }]),
        Message::Gone(vec![1]),
        Message::Meet(vec!["a".into()], party.clone()),
        Message::World(World(vec![party]).into()),
        Message::Notices(vec![
            Notice::Left(1..2),
            Notice::Lost(2..3, "x".into()),
            Notice::Broken { group: 4, from: 5, error: Error::Mismatch("x".into()) },
        ]),
        Message::Posts(Batch { from: 1, confirmed: 2, freed: 3, posts }),
        Message::Wishes(1, vec![wish.clone()]),
        Message::Wanted(Wanted { edition: 2, wishes: vec![wish] }.into()),
        Message::Granted(1, vec![3]),
        Message::Steer(Order::Set("k".into(), 3.0)),
        Message::Steer(Order::Step),
        Message::Paused(true),
    ]
}

#[test]
fn messages_keep_their_bytes() {
    let written: Vec<String> = examples().iter().map(|message| hex::encode(codec::encode(message))).collect();
    assert_eq!(written, include_str!("golden.txt").lines().collect::<Vec<_>>());
    for (bytes, message) in written.iter().zip(examples()) {
        assert_eq!(codec::decode(&hex::decode(bytes).unwrap()), Ok(message));
    }
}
