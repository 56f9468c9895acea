//! Starts held work that has nothing to wait for.

use super::GreedyPlacer;
use crate::placement::UNPLACED;
use crate::problem::HostId;
use crate::schedule::Schedule;

impl GreedyPlacer<'_> {
    /// Holding trades a node that is free now for a cheaper one later. If the only free nodes have unknown curves,
    /// that is not known to gain anything.
    pub fn start_on_unknown_curves(&mut self, schedule: &mut Schedule) {
        let problem = self.state.problem;
        if problem.hosts.iter().all(|host| host.has_known_curve()) {
            return;
        }
        for range in self.held_ranges(schedule) {
            let item = problem.ranges[range].end - 1;
            if !self.may_start(item) || self.is_full_for(item) {
                continue;
            }
            let has_room = |known: bool| {
                let suits =
                    |&host: &HostId| problem.host(host).has_known_curve() == known && self.offer(item, host).is_some();
                problem.candidates(item).iter().any(suits)
            };
            if !has_room(true) && has_room(false) {
                schedule.windows[range].release();
                self.start_range(range, None);
            }
        }
    }

    /// While no task runs, no room will fall free. Unless other work is expected, to share a node's steep start,
    /// waiting would only find the same nodes later, which is of use only for a better hour.
    pub fn start_if_nothing_will_change(&mut self, schedule: &mut Schedule) {
        let problem = self.state.problem;
        let has_started = self.order.iter().any(|&item| problem.group_of(item).estimate.is_some());
        if has_started || problem.hosts.iter().any(|host| host.node.residents.has_tasks()) {
            return;
        }
        let latest = |&range: &usize| schedule.windows[range].latest;
        if let Some(range) = self
            .held_ranges(schedule)
            .into_iter()
            .filter(|&range| schedule.windows[range].signal_wait == 0.0)
            .min_by(|a, b| latest(a).total_cmp(&latest(b)))
        {
            schedule.windows[range].release();
            self.start_range(range, None);
            self.start_cheap(schedule);
        }
    }

    /// The held runs that have items left.
    fn held_ranges(&self, schedule: &Schedule) -> Vec<usize> {
        let ranges = &self.state.problem.ranges;
        (0..ranges.len())
            .filter(|&range| schedule.windows[range].is_held() && self.state.host_of(ranges[range].end - 1) == UNPLACED)
            .collect()
    }
}
