//! One link's messages, in the richest form that both ends know.
//!
//! The two ends are the processes of the two jobs, whatever hubs lie between them.

use slabwire_peer::{Route, codec};

use crate::frozen::{Converted, Frozen};
use crate::message::{Message, Progress};
use crate::sections::{self, ABILITIES, FIRST_MISSED, KNOWN, Section, Tag, VERSION_1};
use crate::v1;

/// What is known of the peer at the other end of one link.
#[derive(Debug, Default)]
pub struct Conversation {
    /// The kinds of section that both ends read. There are none until the peer has greeted.
    shared_abilities: Vec<Tag>,
}

impl Conversation {
    /// The frame to send when a link opens, unless the peer is of the first release, which would fail on it.
    pub fn greeting(route: &Route) -> Option<Vec<u8>> {
        route.reads_sections.then(greeting)
    }

    /// The frame for `message`, without the parts that the peer has no ability to read.
    pub fn encode(&self, message: &Message) -> Converted<Vec<u8>> {
        let base = v1::Message::freeze(message)?;
        let mut sections = additions(message);
        sections.retain(|section| self.shared_abilities.contains(&section.tag));
        if sections.is_empty() {
            return Ok(codec::encode(&base));
        }
        sections.insert(0, Section::new(VERSION_1, &base));
        Ok(sections::to_frame(&sections))
    }

    /// The message in `frame`. A greeting has none, and nor has a frame whose sections are all unknown.
    pub fn receive(&mut self, frame: &[u8]) -> Converted<Option<Message>> {
        let Some(sections) = sections::from_frame(frame) else {
            return v1::Message::decode(frame).map(Some);
        };
        let mut message = None;
        for section in sections? {
            match (section.tag, &mut message) {
                (ABILITIES, _) => {
                    let theirs: Vec<Tag> = section.value()?;
                    self.shared_abilities = KNOWN.into_iter().filter(|tag| theirs.contains(tag)).collect();
                }
                (VERSION_1, _) => message = Some(section.value::<v1::Message>()?.thaw()?),
                (FIRST_MISSED, Some(Message::Progress(progress))) => {
                    progress.first_missed = Some(section.value()?);
                }
                // A later release knows this section.
                _ => {}
            }
        }
        Ok(message)
    }
}

fn greeting() -> Vec<u8> {
    sections::to_frame(&[Section::new(ABILITIES, &KNOWN.as_slice())])
}

/// The parts of `message` that version 1 has no place for.
fn additions(message: &Message) -> Vec<Section> {
    match message {
        Message::Progress(Progress { first_missed: Some(offer), .. }) => {
            vec![Section::new(FIRST_MISSED, offer)]
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM_THE_FUTURE: Tag = 40_000;

    fn progress(first_missed: Option<u64>) -> Message {
        Message::Progress(Progress { arrived: 2, first_missed, ..Progress::default() })
    }

    fn greeted_with(frame: &[u8]) -> Conversation {
        let mut conversation = Conversation::default();
        assert_eq!(conversation.receive(frame), Ok(None));
        conversation
    }

    #[test]
    fn frames_of_sections_keep_their_bytes() {
        let golden = Vec::from_iter(include_str!("sections/golden.txt").lines());
        let mut conversation = greeted_with(&hex::decode(golden[0]).unwrap());
        assert_eq!(conversation.shared_abilities, [0, 1, 2]);
        let frame = conversation.encode(&progress(Some(7))).unwrap();
        assert_eq!(hex::encode(&frame), golden[1]);
        assert_eq!(conversation.receive(&frame), Ok(Some(progress(Some(7)))));
        assert_eq!(greeted_with(&greeting()).shared_abilities, KNOWN);
    }

    #[test]
    fn a_peer_gets_only_what_it_has_said_that_it_reads() {
        let plain = v1::Message::encode(&progress(None)).unwrap();
        let other_abilities = Section::new(ABILITIES, &vec![ABILITIES, VERSION_1, FROM_THE_FUTURE]);
        for conversation in [Conversation::default(), greeted_with(&sections::to_frame(&[other_abilities]))] {
            assert_eq!(conversation.encode(&progress(Some(7))), Ok(plain.clone()));
        }
    }

    #[test]
    fn unknown_sections_and_fields_are_skipped() {
        let unknown = || Section::new(FROM_THE_FUTURE, &"a mesh");
        let base = Section::new(VERSION_1, &v1::Message::freeze(&progress(None)).unwrap());
        let longer = Section::new(FIRST_MISSED, &(7u64, "a later field"));
        let frame = sections::to_frame(&[unknown(), base, unknown(), longer]);
        assert_eq!(Conversation::default().receive(&frame), Ok(Some(progress(Some(7)))));
        assert_eq!(Conversation::default().receive(&sections::to_frame(&[unknown()])), Ok(None));
    }

    #[test]
    fn a_frame_that_is_cut_short_is_refused() {
        let frame = greeted_with(&greeting()).encode(&progress(Some(7))).unwrap();
        for length in 0..frame.len() {
            assert!(Conversation::default().receive(&frame[..length]).is_err(), "with {length} bytes");
        }
    }
}
