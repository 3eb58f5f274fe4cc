//! Which members want to hear of which listings. A member hears of no others, so a hub's work grows only with the jobs.

use std::collections::{BTreeSet, HashMap};

use crate::connection::ConnectionId;
use crate::topic::Topic;

/// The most topics that one member may watch. The leader of a group watches one for each of at most 64 jobs.
const MAX_TOPICS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Watchers {
    by_topic: HashMap<Topic, BTreeSet<ConnectionId>>,
    by_member: HashMap<ConnectionId, Vec<Topic>>,
}

impl Watchers {
    /// Returns false if the member watches too many already.
    pub fn add(&mut self, member: ConnectionId, topic: &Topic) -> bool {
        let topics = self.by_member.entry(member).or_default();
        let has_room = topics.len() < MAX_TOPICS;
        if has_room && self.by_topic.entry(topic.clone()).or_default().insert(member) {
            topics.push(topic.clone());
        }
        has_room
    }

    pub fn remove(&mut self, member: ConnectionId) {
        for topic in self.by_member.remove(&member).unwrap_or_default() {
            let members = self.by_topic.entry(topic.clone()).or_default();
            members.remove(&member);
            if members.is_empty() {
                self.by_topic.remove(&topic);
            }
        }
    }

    /// The members that want to hear of a listing with this name.
    pub fn of(&self, name: &str) -> BTreeSet<ConnectionId> {
        Topic::all_with(name).filter_map(|topic| self.by_topic.get(&topic)).flatten().copied().collect()
    }
}
