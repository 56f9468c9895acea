//! Under `makespan`, a search gives every task a host, where it waits its turn.

use super::{GreedyPlacer, holds};
use crate::placement::{PlacementState, UNPLACED};
use crate::problem::{Group, HostId, ItemId, Problem};
use crate::queue::QueuedWork;

/// Ends a long line of tasks where the rest can no longer change what starts now.
pub(crate) struct Line {
    /// Up to this many tasks are always lined up, so that the search sees how the work ends.
    least: usize,
    /// By host, the CPU, memory and pods that would be free if all of its line started at once.
    unclaimed: Vec<[i64; 3]>,
}

impl Line {
    pub fn new(problem: &Problem, least: usize) -> Self {
        let now = PlacementState::new(problem);
        Self { least, unclaimed: (0..problem.hosts.len() as HostId).map(|host| now.free(host)).collect() }
    }

    pub(super) fn join(&mut self, group: &Group, host: HostId) {
        self.unclaimed[host as usize].iter_mut().zip(group.request()).for_each(|(free, asked)| *free -= asked);
    }
}

impl<'a> GreedyPlacer<'a> {
    /// Whether the line is long, and this task would wait behind others on each of its hosts.
    pub(super) fn is_past_line(&self, item: ItemId) -> bool {
        let Some(line) = self.line.as_ref().filter(|line| self.order.len() >= line.least) else { return false };
        let problem = self.state.problem;
        let (group, started) = (problem.group_of(item), self.started[problem.items[item].group]);
        let has_room = |&host: &HostId| holds(line.unclaimed[host as usize], group.request());
        group.set.is_some() && !(1..group.least).contains(&started) && !problem.candidates(item).iter().any(has_room)
    }

    pub fn is_line_cut(&self) -> bool {
        let mut last_items = self.state.problem.ranges.iter().map(|range| range.end - 1);
        last_items.any(|item| self.state.host_of(item) == UNPLACED && self.is_past_line(item))
    }

    /// From a greedy placement whose tasks are queued on their hosts, the greedy placement of those whose turn has come.
    pub fn in_turn(&self, queued: &QueuedWork) -> Self {
        let problem = self.state.problem;
        let mut placer =
            GreedyPlacer { withdrawn: self.withdrawn.clone(), ..GreedyPlacer::new(PlacementState::new(problem)) };
        for &item in &self.order {
            let host = self.state.host_of(item);
            if placer.offer(item, host).is_some() {
                placer.start(item, host);
            }
        }
        // Pods wait for no particular host.
        let pods = queued.groups().filter(|&group| problem.groups[group].set.is_none());
        for range in pods.flat_map(|group| problem.groups[group].ranges.clone()) {
            placer.start_range(range, None);
        }
        placer
    }
}
