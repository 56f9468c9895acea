//! Says why an item fits nowhere.

use std::sync::LazyLock;

use wattplan_model::{Name, Obstacle, obstacle};

use super::GreedyPlacer;
use crate::problem::{HostId, ItemId};

static BASIC_RESOURCES: LazyLock<[Name; 3]> = LazyLock::new(|| ["cpu", "memory", "pods"].map(Name::from));

impl GreedyPlacer<'_> {
    /// Each obstacle, with the number of nodes on which it is the first.
    pub fn obstacles(&self, item: ItemId) -> Vec<(Obstacle, usize)> {
        let problem = self.state.problem;
        let group = problem.group_of(item);
        let mut found: Vec<(Obstacle, usize)> = Vec::new();
        let mut count = |obstacle: Obstacle, nodes: usize| match found.iter_mut().find(|(known, _)| *known == obstacle)
        {
            Some((_, sum)) => *sum += nodes,
            None if nodes > 0 => found.push((obstacle, nodes)),
            None => {}
        };
        let class = &problem.classes[group.class];
        let barred = || problem.hosts.iter().filter_map(|host| obstacle(host.node, &group.spec.nodes));
        if class.host_set.len() < problem.hosts.len() {
            class
                .barriers
                .get_or_init(|| tally(barred()))
                .iter()
                .for_each(|(obstacle, nodes)| count(obstacle.clone(), *nodes));
        }
        let host_set = problem.items[item].host_set;
        let is_avoided = |&&id: &&HostId| {
            problem.host(id).node.is_avoided(&group.spec.nodes, problem.now) && !problem.is_in(host_set, id)
        };
        let avoided = if host_set.is_small() && !class.host_set.is_small() {
            0
        } else {
            problem.hosts_in(class.host_set).iter().filter(is_avoided).count()
        };
        count(Obstacle::Avoided, avoided);
        count(Obstacle::Locality, class.host_set.len() - host_set.len() - avoided);
        problem.candidates(item).iter().for_each(|&host| count(self.obstacle_on(item, host), 1));
        found.sort();
        found
    }

    fn obstacle_on(&self, item: ItemId, host: HostId) -> Obstacle {
        let (problem, free) = (self.state.problem, self.state.free(host));
        let group = problem.group_of(item);
        if let Some(short) = (0..3).find(|&at| group.request()[at] > free[at].max(0)) {
            return Obstacle::Insufficient(BASIC_RESOURCES[short].clone());
        }
        if !self.state.has_room(group, host) {
            let short = problem.host(host).node.allocatable.shortage(&self.state.requested(host), &group.spec.requests);
            return Obstacle::Insufficient(short.unwrap_or_default().into());
        }
        self.state.admit(item, host, true).err().unwrap_or(Obstacle::Kept)
    }
}

fn tally(obstacles: impl Iterator<Item = Obstacle>) -> Vec<(Obstacle, usize)> {
    let mut counts = std::collections::BTreeMap::new();
    obstacles.for_each(|obstacle| *counts.entry(obstacle).or_default() += 1);
    counts.into_iter().collect()
}
