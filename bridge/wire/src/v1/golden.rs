//! The bytes of every message. A release that changes them cannot talk to earlier ones.

use std::sync::Arc;
use std::time::Duration;

use slabwire_data::compression::{Codec, Shuffling};
use slabwire_data::manifest::{Arrangement, Kind, Layout, Manifest};
use slabwire_data::outline::Outline;
use slabwire_data::steering::SteerCommand;
use slabwire_data::subscription::{Subscription, Wanted};
use slabwire_data::{Attribute, Axis, ElementType, Error, Field, Policy, RecordType, Selection, Variable};
use slabwire_peer::Contact;
use slabwire_slab::{Cut, CutEntry, CutPiece, Placement, Plan, Region};

use crate::frozen::Frozen;
use crate::message::*;
use crate::post::*;
use crate::status::*;
use crate::v1;

fn examples() -> Vec<Message> {
    let contact = Contact { node: 9, addresses: vec![([10, 0, 0, 1], 7100).into()] };
    let blocks = vec![Placement { rank: 0, slot: 1, region: Region { start: vec![2], count: vec![6] } }];
    let section = Selection::hyperslab([1], [3], [2], [2]).resolve(&[8], 0, 1).unwrap();
    let cuts = Plan::new(&section, &[8], &[8], &blocks, 8).unwrap().parts.remove(0).cuts;
    let array = Arrangement {
        kind: Kind::Put,
        element: ElementType::F64,
        shape: vec![8],
        tile: None,
        blocks,
        branches: vec![],
    };
    let attributes = [("u".into(), Arc::new([("units".into(), Attribute::from("K"))].into()))].into();
    let mut controls = slabwire_data::steering::Controls { is_steerable: true, parameters: Vec::new() };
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
    let subscription = Subscription {
        id: 3,
        variable: "u".into(),
        axes: vec![Axis::Index(1), Axis::every(2), Axis::Share],
        place: (1, 2),
    };
    let manifest = Outline::of_rank(&layout, 0, true).unwrap().to_manifest(None);
    let time = Some(0.5);
    let age = Duration::from_millis(1500);
    let party = GroupJob { job: "a".into(), room: 7, contacts: vec![contact.clone()] };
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
        Message::Done(Ok(None)),
        Message::Attach { job: "view".into(), policy: Policy::All, after: Some(8) },
        Message::Demand(Demand { credit: 300, arrived: 2, released: 1, acked: Some(7) }),
        Message::Run { id: 9, contacts: Arc::new(vec![contact]) },
        // Version 1 does not tell a reader which variables were declined.
        Message::Manifest(Arc::new(Manifest { declined: Default::default(), ..manifest })),
        Message::Offer(Offer { step: 3, index: 4, time, age, passed: 2, void: None }),
        Message::Newer,
        Message::End(Err(Error::PeerLost { job: "sim".into(), rank: 1, step: 2, cause: "x".into() })),
        Message::Commit(1..2),
        Message::Waiting("x".into()),
        Message::Fetch(vec![Fetch {
            ticket: 1,
            step: Some(3),
            plan: 2,
            cuts,
            forget: vec![1],
            urgent: true,
            codec: Some(Codec::Shuffling(Shuffling { width: 8, tolerance: Some(0.5) })),
            sides: vec![],
        }]),
        Message::Gone(vec![1]),
        Message::Meet(vec!["a".into()], party.clone()),
        Message::World(World { parties: vec![party] }.into()),
        Message::Notices(vec![
            Notice::Left(1..2),
            Notice::Lost(2..3, "x".into()),
            Notice::Broken { group: 4, from: 5, error: Error::Mismatch("x".into()) },
        ]),
        Message::Posts(Batch { from: 1, confirmed: 2, freed: 3, posts }),
        Message::Subscribe(1, vec![subscription.clone()]),
        Message::Wanted(Wanted { edition: 2, subscriptions: vec![subscription] }.into()),
        Message::Granted(1, vec![3]),
        Message::Steer(SteerCommand::Set("k".into(), 3.0)),
        Message::Steer(SteerCommand::Step),
        Message::Paused(true),
    ]
}

/// Every error, and then the variants of other types that [`examples`] leaves out.
fn other_variants() -> Vec<Message> {
    let text = || "x".to_owned();
    let errors = [
        Error::Config(text()),
        Error::Invalid(text()),
        Error::Usage(text()),
        Error::UnknownVariable { name: "u".into(), step: 1, remedy: text() },
        Error::Timeout { waiting_for: text(), after: Duration::new(1, 2) },
        Error::TooLarge { what: text(), needed: 2, limit: 1 },
        Error::Full { readers: vec![text()] },
        Error::StepGone { step: 1 },
        Error::StepVoid { step: 1, reason: text() },
        Error::Overrun { job: "j".into(), step: 1 },
        Error::PeerLost { job: "j".into(), rank: 1, step: 2, cause: text() },
        Error::Undelivered { readers: vec![text()], steps: 1 },
        Error::Duplicate(text()),
        Error::Refused(text()),
        Error::Network(text()),
        Error::Interrupted,
        Error::Internal(text()),
        Error::Spool(text()),
        Error::Mismatch(text()),
        Error::RankLost { job: "j".into(), rank: 1, cause: text() },
    ];
    let attributes = [
        Attribute::Integer(-1),
        Attribute::Number(0.5),
        Attribute::Texts(vec![text()]),
        Attribute::Integers(vec![1]),
        Attribute::Numbers(vec![0.5]),
        Attribute::Boolean(true),
    ];
    let attributes = ('a'..).map(String::from).zip(attributes).collect();
    let attributes = Arc::new(attributes);
    let variable = |(name, kind): (&str, Kind)| {
        let (blocks, branches) = Default::default();
        let array = Arrangement {
            kind,
            element: ElementType::I8,
            shape: vec![4],
            tile: Some(vec![2]),
            blocks,
            branches,
        };
        Arc::new(Variable { name: name.into(), array, attributes: Arc::clone(&attributes) })
    };
    let variables = [("a", Kind::Append), ("s", Kind::Static)].map(variable).into();
    let status = JobStatus {
        job: "j".into(),
        source: Some("s".into()),
        ranks: 1,
        state: text(),
        steps: 2,
        newest: Some(3),
        bytes: 4,
        variables: vec![VariableStatus {
            name: "u".into(),
            dtype: "d".into(),
            shape: vec![5],
            is_static: true,
        }],
        readers: vec![ReaderStatus { job: "r".into(), policy: Some(Policy::Latest), lag: 6 }],
        route: Some(RouteStatus {
            transport: "t".into(),
            address: "a".into(),
            hubs: 1,
            round_trip_ms: 0.5,
            ..RouteStatus::default()
        }),
    };
    let axes = vec![
        Axis::Slice { start: Some(1), stop: Some(-1), step: 3 },
        Axis::Slab { start: 1, stride: 2, count: 3, block: 4 },
        Axis::Ellipsis,
        Axis::New,
    ];
    let table = vec![CutEntry::Sequence(vec![CutPiece::Run { offset: 1, bytes: 2 }])];
    let cuts = vec![Cut { slot: 3, table, whole: CutPiece::Entry { offset: 4, number: 0 } }];
    let fetch = Fetch {
        ticket: 1,
        step: None,
        plan: 2,
        cuts,
        forget: vec![],
        urgent: false,
        codec: None,
        sides: vec![],
    };
    let field = |(place, element): (usize, &ElementType)| Field {
        name: format!("{place:x}"),
        element: element.clone(),
        shape: vec![],
        offset: 16 * place,
    };
    let numbers = &ElementType::ALL[..13];
    let record = RecordType::new(208, numbers.iter().enumerate().map(field)).unwrap();
    let post =
        |element| Post::Whole(Envelope { context: (1, Channel::Collective), tag: 2, element }, "".into());
    let posts = numbers.iter().cloned().chain([ElementType::Record(record)]).map(post).collect();
    let others = [
        Message::Manifest(Arc::new(Manifest { variables, ..Manifest::default() })),
        Message::Status(Box::new(status)),
        Message::Subscribe(1, vec![Subscription { id: 2, variable: "u".into(), axes, place: (3, 4) }]),
        Message::Fetch(vec![fetch]),
        Message::Posts(Batch { posts, ..Batch::default() }),
        Message::Steer(SteerCommand::Pause),
        Message::Steer(SteerCommand::Resume),
    ];
    errors.into_iter().map(Message::Refuse).chain(others).collect()
}

fn check(messages: Vec<Message>, golden: &str) {
    let encode = |message| hex::encode(v1::Message::encode(message).unwrap());
    assert_eq!(Vec::from_iter(messages.iter().map(encode)), Vec::from_iter(golden.lines()));
    for (line, message) in golden.lines().zip(messages) {
        assert_eq!(v1::Message::decode(&hex::decode(line).unwrap()), Ok(message));
    }
}

#[test]
fn every_message_keeps_its_bytes() {
    check(examples(), include_str!("golden.txt"));
}

#[test]
fn every_error_and_every_other_variant_keeps_its_bytes() {
    check(other_variants(), include_str!("variants.txt"));
}
