//! The leader of a job that exchanges messages. It meets the other jobs' leaders, tells its ranks who is where,
//! and then passes on who has gone. No message passes through it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use rangemap::RangeSet;
use slabwire_data::Error;
use slabwire_job::{Handled, Identity, Input, Leader, OUT_OF_TURN, Outbox, Time, some_ranks};
use slabwire_peer::{Contact, LinkId, News};
use slabwire_wire::message::Message;
use slabwire_wire::post::{GroupJob, Notice, World};
use slabwire_wire::status::JobStatus;

/// Notices go to every rank, so the leader collects them between rounds, for this long per rank of its job.
const NOTICE_INTERVAL_PER_RANK: Duration = Duration::from_micros(50);

pub struct GroupLeader {
    identity: Identity,
    jobs: Vec<String>,
    /// This job's index in `jobs`. It dials the jobs that come before it.
    own: usize,
    /// The bytes that each of this job's ranks keeps for messages that no receive has matched.
    room: usize,
    contacts: Vec<Option<Contact>>,
    /// The state of each job in `jobs`. This job's own entry holds only its party.
    others: Vec<OtherJob>,
    world: Option<Arc<World>>,
    is_listed: bool,
    /// Why the other jobs cannot be found at present, if that is known.
    obstacle: Option<String>,
    /// What the ranks were last told that the group is waiting for.
    announced: String,
    /// This job's ranks that have left or are lost.
    gone: HashSet<usize>,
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
            contacts: vec![None; identity.size],
            others: jobs.iter().map(|_| OtherJob::default()).collect(),
            world: None,
            is_listed: false,
            obstacle: None,
            announced: String::new(),
            gone: HashSet::new(),
            broken: HashMap::new(),
            for_ranks: Vec::new(),
            for_leaders: Vec::new(),
            ended: Vec::new(),
            next_round: Time::ZERO,
            is_finished: false,
        }
    }

    fn tell_ranks(&self, message: &Message, out: &mut Outbox) {
        let present = (0..self.identity.size).filter(|rank| !self.gone.contains(rank));
        // Rank 0 stays until the others have gone.
        [0].into_iter()
            .chain(present.filter(|&rank| rank > 0))
            .for_each(|rank| out.tell_rank(rank, message.clone()));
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
        if self.is_listed
            && self.others[self.own].party.is_none()
            && self.contacts.iter().all(Option::is_some)
        {
            let contacts = self.contacts.iter().flatten().cloned().collect();
            self.others[self.own].party =
                Some(GroupJob { job: self.identity.job.clone(), room: self.room, contacts });
        }
        let Some(own) = self.others[self.own].party.take() else { return };
        for (place, other) in self.others.iter_mut().enumerate() {
            if place < self.own && other.link.is_none() && !other.has_begun {
                let name = Identity { job: self.jobs[place].clone(), ..self.identity.clone() }.listing();
                other.link = Some(out.find(vec![name], false, std::mem::replace(&mut other.has_tried, true)));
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
            self.tell_ranks(&Message::World(world.clone()), out);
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
        self.tell_ranks(&Message::Notices(for_ranks), out);
        if !for_leaders.is_empty() {
            self.links().for_each(|link| out.send(link, Message::Notices(for_leaders.clone())));
        }
    }

    fn finish(&mut self, out: &mut Outbox) {
        self.others.iter_mut().filter_map(|other| other.link.take()).for_each(|link| out.close(link));
        self.is_finished = true;
    }

    fn waiting_for(&self) -> String {
        match some_ranks((0..self.identity.size).filter(|&rank| self.contacts[rank].is_none())) {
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

    fn on_joined(&mut self, rank: usize, contact: Contact, out: &mut Outbox) {
        self.contacts[rank] = Some(contact);
        out.tell_rank(rank, Message::Waiting(self.announced.clone()));
    }

    fn on_rank(&mut self, rank: usize, message: Message, _: Time) -> Handled {
        let Message::Notices(notices) = message else { return OUT_OF_TURN };
        for notice in notices {
            self.gone.extend(matches!(notice, Notice::Left(_)).then_some(rank));
            self.queue_notice(notice, true);
        }
        Ok(())
    }

    fn on_rank_lost(&mut self, rank: usize, cause: String, out: &mut Outbox) {
        let Some(first) = self.world.as_ref().map(|world| world.ranks(self.own).start) else {
            return self.fail(Error::RankLost { job: self.identity.job.clone(), rank, cause }, out);
        };
        if self.gone.insert(rank) {
            self.queue_notice(Notice::Lost(first + rank..first + rank + 1, cause), true);
        }
        if rank == 0 {
            self.send_notices(out);
            self.finish(out);
        }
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
        self.tell_ranks(&Message::End(Err(error)), out);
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
                self.tell_ranks(&Message::Waiting(waiting_for), out);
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

/// Takes the notices out of a queue, and merges those of neighbouring ranks that have left.
fn take_merged(notices: &mut Vec<Notice>) -> Vec<Notice> {
    let mut left = RangeSet::new();
    let mut rest = Vec::new();
    for notice in notices.drain(..) {
        match notice {
            Notice::Left(ranks) if !ranks.is_empty() => left.insert(ranks),
            other => rest.push(other),
        }
    }
    Vec::from_iter(left.into_iter().map(Notice::Left).chain(rest))
}
