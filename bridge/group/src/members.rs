//! Who is in a group.

use std::collections::HashMap;
use std::hash::Hasher;

use slabwire_wire::post::World;

#[derive(Debug)]
pub(crate) struct Members {
    /// All members work out the same id, by which their messages are matched.
    pub id: u64,
    /// The world rank of each member.
    pub in_world: Vec<usize>,
    /// The rank in this group of each member, by its world rank.
    pub in_group: HashMap<usize, usize>,
    /// The members from each job that has some, ascending. The first of each is its *head*.
    pub teams: Vec<Vec<usize>>,
    /// The index in `teams` of each member's team.
    pub team_of: Vec<usize>,
}

impl Members {
    /// `in_world` has no rank twice, and none beyond the world.
    pub fn new(world: &World, parent: u64, id: u64, in_world: Vec<usize>) -> Self {
        let mut hasher = fnv::FnvHasher::default();
        [parent, id]
            .into_iter()
            .chain(in_world.iter().map(|&rank| rank as u64))
            .for_each(|word| hasher.write_u64(word));
        let mut teams = vec![Vec::new(); world.parties.len()];
        let mut team_of = vec![0; in_world.len()];
        for (rank, (job, _)) in in_world.iter().filter_map(|&rank| world.locate(rank)).enumerate() {
            teams[job].push(rank);
        }
        teams.retain(|team| !team.is_empty());
        for (place, team) in teams.iter().enumerate() {
            team.iter().for_each(|&rank| team_of[rank] = place);
        }
        let in_group = in_world.iter().copied().zip(0..).collect();
        Self { id: hasher.finish(), in_world, in_group, teams, team_of }
    }
}
