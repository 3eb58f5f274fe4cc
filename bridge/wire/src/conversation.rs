//! One link's messages, in a form that both ends know.
//!
//! The two ends are the processes of the two jobs, whatever hubs lie between them.

use crate::frozen::{Converted, Frozen, too_new};
use crate::message::Message;
use crate::sections::{self, ABILITIES, ALWAYS_KNOWN, KNOWN, Section, Tag, VERSION_2, WITHIN_JOB};
use crate::{v1, v2, within_job};

/// What is known of the peer at the other end of one link.
#[derive(Debug)]
pub struct Conversation {
    /// The kinds of section that both ends read.
    shared_abilities: Vec<Tag>,
}

impl Conversation {
    /// Only a peer of the first release reads no sections.
    pub fn new(reads_sections: bool) -> Self {
        Self { shared_abilities: if reads_sections { ALWAYS_KNOWN.into() } else { Vec::new() } }
    }

    /// The frame to send when the link opens, unless the peer is of the first release, which would fail on it.
    pub fn greeting(&self) -> Option<Vec<u8>> {
        self.frame(Section::new(ABILITIES, &KNOWN.as_slice())).ok()
    }

    /// The frame for `message`. It fails if the peer has no ability to read it.
    pub fn encode(&self, message: &Message) -> Converted<Vec<u8>> {
        if let Ok(frozen) = within_job::Message::freeze(message) {
            self.frame(Section::new(WITHIN_JOB, &frozen))
        } else if self.shared_abilities.contains(&VERSION_2)
            && let Ok(frozen) = v2::Message::freeze(message)
        {
            self.frame(Section::new(VERSION_2, &frozen))
        } else {
            v1::Message::encode(message)
        }
    }

    /// The frame for a link that is not open yet, so that the peer's release is not known. It has sections only if the
    /// message has no other form, and callers send such a message only to a job that is known to read it.
    pub fn encode_before_opening(message: &Message) -> Converted<Vec<u8>> {
        Self::new(false).encode(message).or_else(|_| Self::new(true).encode(message))
    }

    /// The message in `frame`. A greeting has none, and nor has a frame whose sections are all unknown.
    pub fn receive(&mut self, frame: &[u8]) -> Converted<Option<Message>> {
        let Some(sections) = sections::from_frame(frame) else {
            return v1::Message::decode(frame).map(Some);
        };
        let mut message = None;
        for section in sections? {
            match section.tag {
                ABILITIES => {
                    let theirs: Vec<Tag> = section.value()?;
                    self.shared_abilities = KNOWN.into_iter().filter(|tag| theirs.contains(tag)).collect();
                }
                VERSION_2 => message = Some(section.value::<v2::Message>()?.thaw()?),
                WITHIN_JOB => message = Some(section.value::<within_job::Message>()?.thaw()?),
                // A later release knows this section.
                _ => {}
            }
        }
        Ok(message)
    }

    fn frame(&self, section: Section) -> Converted<Vec<u8>> {
        if self.shared_abilities.contains(&section.tag) {
            Ok(sections::to_frame(&[section]))
        } else {
            Err(too_new("Message"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM_THE_FUTURE: Tag = 40_000;

    const START: Message = Message::Start { run: 9, ranks: 4 };

    fn greeted_with(frame: &[u8]) -> Conversation {
        let mut conversation = Conversation::new(false);
        assert_eq!(conversation.receive(frame), Ok(None));
        conversation
    }

    #[test]
    fn the_greeting_keeps_its_bytes() {
        assert_eq!(greeted_with(&hex::decode("fa01000403000102").unwrap()).shared_abilities, [0, 1, 2]);
        assert_eq!(greeted_with(&Conversation::new(true).greeting().unwrap()).shared_abilities, KNOWN);
    }

    #[test]
    fn a_peer_gets_only_what_it_has_said_that_it_reads() {
        assert_eq!(Conversation::new(false).greeting(), None);
        let other_abilities = Section::new(ABILITIES, &vec![ABILITIES, FROM_THE_FUTURE]);
        for conversation in [Conversation::new(false), greeted_with(&sections::to_frame(&[other_abilities]))]
        {
            assert_eq!(conversation.encode(&START), Err(too_new("Message")));
            assert_eq!(conversation.encode(&Message::Newer), v1::Message::encode(&Message::Newer));
        }
    }

    #[test]
    fn a_peer_that_has_not_answered_yet_gets_version_1_if_the_message_has_that_form() {
        let fetch = Message::Fetch(Vec::new());
        assert_ne!(Conversation::new(true).encode(&fetch), v1::Message::encode(&fetch));
        assert_eq!(Conversation::encode_before_opening(&fetch), v1::Message::encode(&fetch));
        assert_eq!(Conversation::encode_before_opening(&START), Conversation::new(true).encode(&START));
    }

    #[test]
    fn unknown_sections_and_fields_are_skipped() {
        let unknown = || Section::new(FROM_THE_FUTURE, &"a mesh");
        let longer = Section::new(VERSION_2, &(v2::Message::freeze(&START).unwrap(), "a later field"));
        let frame = sections::to_frame(&[unknown(), longer, unknown()]);
        assert_eq!(Conversation::new(true).receive(&frame), Ok(Some(START)));
        assert_eq!(Conversation::new(true).receive(&sections::to_frame(&[unknown()])), Ok(None));
    }

    #[test]
    fn a_frame_that_is_cut_short_is_refused() {
        let frame = Conversation::new(true).encode(&START).unwrap();
        for length in 0..frame.len() {
            assert!(Conversation::new(true).receive(&frame[..length]).is_err(), "with {length} bytes");
        }
    }
}
