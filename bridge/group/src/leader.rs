//! The leader of a job that exchanges messages. It meets the other jobs' leaders, tells its ranks who is where,
//! and then passes on who has gone. No message passes through it.

use std::collections::HashMap;
use std::sync::Arc;

use slabwire_data::Error;
use slabwire_job::{Handled, Identity, Input, Leader, OUT_OF_TURN, Outbox, Time};
use slabwire_peer::{Contact, LinkId, News};
use slabwire_wire::message::Message;
use slabwire_wire::post::{GroupJob, Notice, World};
use slabwire_wire::report::RankCount;
use slabwire_wire::status::JobStatus;

use crate::gatherer::{NOTICE_INTERVAL_PER_RANK, take_merged};

pub struct GroupLeader {
    identity: Identity,
    jobs: Vec<String>,
    /// This job's index in `jobs`. It dials the jobs that come before it.
    own: usize,
    /// The bytes that each of this job's ranks keeps for messages that no receive has matched.
    room: usize,
    /// This job's ranks that have yet to join.
    absent: Option<RankCount>,
    /// All its ranks' addresses, from when they have come until the other jobs are greeted.
    contacts: Option<Vec<Contact>>,
    /// The state of each job in `jobs`. This job's own entry holds only its party.
    others: Vec<OtherJob>,
    world: Option<Arc<World>>,
    is_listed: bool,
    /// Why the other jobs cannot be found at present, if that is known.
    obstacle: Option<String>,
    /// What the ranks were last told that the group is waiting for.
    announced: String,
    /// The number of the first collective that has failed, for each group.
    broken: HashMap<u64, u64>,
    /// The notices that wait for the next round, for this job's ranks and for the other leaders.
    for_ranks: Vec<Notice>,
    for_leaders: Vec<Notice>,
    /// Other jobs that ended after they had met everyone, and why.
    ended: Vec<(usize, String)>,
    next_round: Time,
    is_finished: bool,
}

#[derive(Default)]
struct OtherJob {
    link: Option<LinkId>,
    party: Option<GroupJob>,
    has_tried: bool,
    is_greeted: bool,
    /// It has met all jobs. Until then, a new launch can take its place.
    has_begun: bool,
}

impl GroupLeader {
    pub fn new(identity: &Identity, jobs: &[String], own: usize, room: usize) -> Self {
        Self {
            identity: identity.clone(),
            jobs: jobs.to_vec(),
            own,
            room,
            absent: RankCount::of(1..identity.size),
            contacts: None,
            others: jobs.iter().map(|_| OtherJob::default()).collect(),
            world: None,
            is_listed: false,
            obstacle: None,
            announced: String::new(),
            broken: HashMap::new(),
            for_ranks: Vec::new(),
            for_leaders: Vec::new(),
            ended: Vec::new(),
            next_round: Time::ZERO,
            is_finished: false,
        }
    }

    fn on_meet(&mut self, link: LinkId, jobs: &[String], party: GroupJob, out: &mut Outbox) {
        let place = self.jobs.iter().position(|job| *job == party.job && *job != self.identity.job);
        match place.filter(|_| jobs == self.jobs).map(|place| &mut self.others[place]) {
            None => {
                let theirs = &party.job;
                let ours = &self.identity.job;
                let own = &self.jobs;
                let problem = format!(
                    "job {theirs:?} names the jobs {jobs:?}, but job {ours:?} names {own:?}; give all the same list"
                );
                out.send(link, Message::Refuse(Error::Invalid(problem)));
                out.close(link);
            }
            // That job belongs to the next run of the group, and will go on looking for it.
            Some(other) if other.has_begun || self.world.is_some() => out.close(link),
            Some(other) => {
                if let Some(old) = other.link.replace(link).filter(|old| *old != link) {
                    other.is_greeted = false;
                    out.close(old);
                }
                other.party = Some(party);
            }
        }
    }

    /// Greets the other leaders once all of this job's ranks have joined, and announces the world once all jobs are
    /// known.
    fn meet_other_jobs(&mut self, out: &mut Outbox) {
        if let Some(contacts) = self.contacts.take_if(|_| self.is_listed) {
            self.others[self.own].party =
                Some(GroupJob { job: self.identity.job.clone(), room: self.room, contacts });
        }
        let Some(own) = self.others[self.own].party.take() else { return };
        for (place, other) in self.others.iter_mut().enumerate() {
            if place < self.own && other.link.is_none() && !other.has_begun {
                let name = Identity { job: self.jobs[place].clone(), ..self.identity.clone() }.listing();
                other.link = Some(out.find(vec![name], std::mem::replace(&mut other.has_tried, true)));
            }
            if let Some(link) = other.link.filter(|_| !other.is_greeted) {
                other.is_greeted = true;
                out.send(link, Message::Meet(self.jobs.clone(), own.clone()));
            }
        }
        self.others[self.own].party = Some(own);
        if self.others.iter().all(|other| other.party.is_some()) {
            let world = Arc::new(World {
                parties: self.others.iter_mut().filter_map(|other| other.party.take()).collect(),
            });
            out.tell_ranks(Message::World(world.clone()));
            self.links().for_each(|link| out.send(link, Message::Notices(Vec::new())));
            self.world = Some(world);
        }
    }

    fn links(&self) -> impl Iterator<Item = LinkId> {
        self.others.iter().filter_map(|other| other.link)
    }

    fn queue_notice(&mut self, notice: Notice, is_own: bool) {
        if let Notice::Broken { group, from, .. } = notice {
            if self.broken.get(&group).is_some_and(|known| *known <= from) {
                return;
            }
            self.broken.insert(group, from);
        }
        self.for_leaders.extend(is_own.then(|| notice.clone()));
        self.for_ranks.push(notice);
    }

    fn send_notices(&mut self, out: &mut Outbox) {
        let for_ranks = take_merged(&mut self.for_ranks);
        let for_leaders = take_merged(&mut self.for_leaders);
        out.tell_ranks(Message::Notices(for_ranks));
        if !for_leaders.is_empty() {
            self.links().for_each(|link| out.send(link, Message::Notices(for_leaders.clone())));
        }
    }

    fn finish(&mut self, out: &mut Outbox) {
        self.others.iter_mut().filter_map(|other| other.link.take()).for_each(|link| out.close(link));
        self.is_finished = true;
    }

    fn waiting_for(&self) -> String {
        match self.absent {
            Some(absent) => format!("{absent} of job {:?} to open its group", self.identity.job),
            None => {
                let absent = self
                    .jobs
                    .iter()
                    .zip(&self.others)
                    .filter(|(job, other)| other.party.is_none() && **job != self.identity.job);
                let why = self.obstacle.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                format!(
                    "the jobs {:?} to open a group of {:?}{why}",
                    Vec::from_iter(absent.map(|(job, _)| job)),
                    self.jobs
                )
            }
        }
    }
}

impl Leader for GroupLeader {
    fn on_news(&mut self, news: News, _: Time) {
        match news {
            News::Listed(_) => {
                self.is_listed = true;
                self.obstacle = None;
            }
            News::Waiting(why) => self.obstacle = Some(why),
            News::Trouble(trouble) => self.obstacle = Some(trouble.to_string()),
            News::Unanswered(_) | News::Replaced | News::Note(_) => {}
        }
    }

    fn on_absent(&mut self, ranks: Option<RankCount>) {
        self.absent = ranks;
    }

    fn on_ranks(&mut self, message: Message, _: Time, out: &mut Outbox) -> Handled {
        match message {
            _ if self.is_finished => {}
            Message::Contacts(contacts) => {
                let mut contacts = Arc::unwrap_or_clone(contacts);
                contacts.sort_by_key(|(rank, _)| *rank);
                self.contacts = Some(contacts.into_iter().map(|(_, contact)| contact).collect());
            }
            Message::Notices(notices) => {
                notices.into_iter().for_each(|notice| self.queue_notice(notice, true))
            }
            // Rank 0 has ended.
            Message::End(Ok(())) => {
                self.send_notices(out);
                self.finish(out);
            }
            // A rank is lost whose gatherer had not heard that the jobs have met.
            Message::End(Err(error)) => match (&self.world, error) {
                (Some(world), Error::RankLost { rank, cause, .. }) => {
                    let first = world.ranks(self.own).start;
                    let lost = Identity { rank, ..self.identity.clone() }.tree().ranks();
                    self.queue_notice(Notice::Lost(first + lost.start..first + lost.end, cause), true);
                }
                (_, error) => self.fail(error, out),
            },
            _ => return OUT_OF_TURN,
        }
        Ok(())
    }

    fn on_input(&mut self, input: Input, _: Time, out: &mut Outbox) -> Handled {
        let (Input::Message(link, _) | Input::Closed(link, _)) = input else { return Ok(()) };
        match (input, self.others.iter().position(|other| other.link == Some(link))) {
            (Input::Message(..), _) if self.is_finished => out.close(link),
            (Input::Message(_, Message::Meet(jobs, party)), _) => self.on_meet(link, &jobs, party, out),
            (Input::Message(_, Message::Refuse(error)), Some(_)) => self.fail(error, out),
            (Input::Message(_, Message::Notices(notices)), Some(place)) => {
                self.others[place].has_begun = true;
                notices.into_iter().for_each(|notice| self.queue_notice(notice, false));
            }
            (Input::Message(..), _) => return OUT_OF_TURN,
            (Input::Closed(_, cause), Some(place))
                if self.others[place].has_begun || self.world.is_some() =>
            {
                self.others[place].link = None;
                self.ended.push((place, format!("its job's rank 0 is gone: {cause}")));
            }
            (Input::Closed(_, cause), Some(_)) if cause.is_refusal() => self.fail(cause.into(), out),
            (_, Some(place)) => self.others[place] = OtherJob { has_tried: true, ..OtherJob::default() },
            _ => {}
        }
        Ok(())
    }

    fn fail(&mut self, error: Error, out: &mut Outbox) {
        out.tell_ranks(Message::End(Err(error)));
        self.finish(out);
    }

    fn poll(&mut self, now: Time, out: &mut Outbox) {
        if self.is_finished {
            return;
        }
        if self.world.is_none() {
            self.meet_other_jobs(out);
        }
        let Some(world) = &self.world else {
            let waiting_for = self.waiting_for();
            if std::mem::replace(&mut self.announced, waiting_for.clone()) != waiting_for {
                out.tell_ranks(Message::Waiting(waiting_for));
            }
            return;
        };
        // Only the first notice of a rank's end counts, so ranks that have already left are not taken for lost.
        self.for_ranks.extend(self.ended.drain(..).map(|(job, cause)| Notice::Lost(world.ranks(job), cause)));
        if !self.for_ranks.is_empty() && out.is_due(self.next_round, now) {
            self.next_round = now + NOTICE_INTERVAL_PER_RANK * self.identity.size as u32;
            self.send_notices(out);
        }
    }

    fn is_live(&self) -> bool {
        !self.is_finished
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn status(&self) -> JobStatus {
        let state = match self.world {
            Some(_) => format!("in a group of the jobs {:?}", self.jobs),
            None => format!("waiting for {}", self.waiting_for()),
        };
        self.identity.status(state)
    }
}
