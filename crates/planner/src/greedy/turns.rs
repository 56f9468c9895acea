//! Under `makespan`, a search gives every task a host, where it waits its turn.

use super::GreedyPlacer;
use crate::placement::PlacementState;
use crate::queue::QueuedWork;

impl<'a> GreedyPlacer<'a> {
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
