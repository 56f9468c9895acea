//! Starts the work that may not wait.

use super::GreedyPlacer;
use super::shortlist::cheapest;
use crate::placement::{Cost, UNPLACED};
use crate::plan::Level;
use crate::problem::{HostId, ItemId};
use crate::queue::QueuedWork;
use crate::schedule::Schedule;

/// How many hosts one item may try to clear for itself.
const HOSTS_TO_CLEAR: usize = 16;

impl GreedyPlacer<'_> {
    /// Starts all that is not held and fits, in the queue's order, and keeps room for what does not fit yet.
    pub fn start_due(&mut self, queued: &QueuedWork, schedule: &mut Schedule) {
        let problem = self.state.problem;
        let ranges_of = |groups: &[usize]| {
            groups.iter().flat_map(|&group| problem.groups[group].ranges.clone()).collect::<Vec<_>>()
        };
        let due_load = |range: usize| {
            let group = problem.group_of(problem.ranges[range].start);
            problem.ranges[range].len().min(group.limit) as i64 * group.load
        };
        self.following += (0..problem.ranges.len())
            .filter(|&range| !schedule.windows[range].is_held() && !schedule.windows[range].is_stuck)
            .map(due_load)
            .sum::<i64>();
        let mut kept_down_to = None;
        for (at, sub_queue) in queued.sub_queues.iter().enumerate() {
            // Held work that needs a whole host is kept one, behind only the work whose deadline presses.
            if sub_queue.level < Some(Level::VeryHigh)
                && kept_down_to.replace(sub_queue.priority) != Some(sub_queue.priority)
            {
                let peers = queued.sub_queues[at..].iter().take_while(|other| other.priority == sub_queue.priority);
                for range in peers.flat_map(|other| ranges_of(&other.groups)) {
                    let (window, items) = (&mut schedule.windows[range], &problem.ranges[range]);
                    if window.is_held() && window.bulky && !self.keep_room(items.start, items.len(), window.latest) {
                        window.price = f64::INFINITY;
                    }
                }
            }
            let mut ranges = ranges_of(&sub_queue.groups);
            ranges.retain(|&range| !schedule.windows[range].is_held() && !schedule.windows[range].is_stuck);
            let reach = sub_queue
                .level
                .filter(|_| self.line.is_none())
                .and_then(|level| self.best_reach(&ranges, level, &queued.classes));
            for range in ranges {
                self.start_range(range, reach.as_deref());
                self.start_stragglers(range, schedule.windows[range].latest);
            }
        }
    }

    /// Tries again all that is due and unplaced, since later placements and the search change what fits.
    pub fn start_leftovers(&mut self, queued: &QueuedWork, schedule: &Schedule) {
        let problem = self.state.problem;
        loop {
            let before = self.order.len();
            self.full_for.clear();
            for range in queued.groups().flat_map(|group| problem.groups[group].ranges.clone()) {
                if !schedule.windows[range].is_held() {
                    self.start_range(range, None);
                }
            }
            if self.order.len() == before {
                return;
            }
        }
    }

    /// EATSD's widening: tries a queue on its level's own class of hosts, then on ever more classes,
    /// and returns the hosts that did best, unless that was all of them.
    fn best_reach(&mut self, ranges: &[usize], level: Level, classes: &[Level]) -> Option<Vec<bool>> {
        let problem = self.state.problem;
        let ranges: Vec<usize> =
            ranges.iter().copied().filter(|&range| !self.is_full_for(problem.ranges[range].start)).collect();
        if ranges.iter().map(|&range| problem.ranges[range].len()).sum::<usize>() < 2 {
            return None;
        }
        let mut reaches: Vec<Vec<bool>> =
            level.widening().map(|open| classes.iter().map(|class| open.contains(class)).collect()).collect();
        reaches.dedup();
        reaches.retain(|reach| reach.contains(&true));
        if reaches.len() < 2 {
            return None;
        }
        let (mark, following) = (self.order.len(), self.following);
        let trials = reaches.into_iter().map(|reach| {
            ranges.iter().for_each(|&range| self.start_range(range, Some(&reach)));
            let result = (self.order.len(), self.state.score());
            self.undo(mark);
            self.following = following;
            (result, reach)
        });
        let best = trials.min_by(|(a, _), (b, _)| b.0.cmp(&a.0).then(a.1.order(&b.1)));
        best.map(|(_, reach)| reach).filter(|reach| reach.contains(&false))
    }

    /// Puts a run's items on their best hosts within `reach`, until one does not fit.
    pub(super) fn start_range(&mut self, range: usize, reach: Option<&[bool]>) {
        let problem = self.state.problem;
        if reach.is_some() {
            self.shortlist.forget();
        }
        for item in problem.ranges[range].clone() {
            if self.state.host_of(item) != UNPLACED {
                continue;
            }
            if !self.may_start(item) || self.is_full_for(item) {
                break;
            }
            // Of the work that follows, only a share can come to any one of a few hosts.
            let load = problem.group_of(item).load;
            let share = problem.candidates(item).len() as f64 / problem.hosts.len() as f64;
            let following = ((self.following - load).max(0) as f64 * share) as i64;
            let mut shortlist = std::mem::take(&mut self.shortlist);
            let best = shortlist.best(problem, item, |host| {
                let cost = self.offer(item, host).filter(|_| reach.is_none_or(|reach| reach[host as usize]))?;
                Some(Cost { objective: cost.objective - self.state.rebate(item, host, following), ..cost })
            });
            self.shortlist = shortlist;
            let Some(host) = best else { break };
            self.following -= load;
            self.start(item, host);
        }
        if reach.is_some() {
            self.shortlist.forget();
        }
    }

    /// Finds room for what is left of a run anywhere, by moving others if need be, or else keeps room for it.
    fn start_stragglers(&mut self, range: usize, latest: f64) {
        let problem = self.state.problem;
        self.start_range(range, None);
        for item in problem.ranges[range].clone() {
            if self.state.host_of(item) != UNPLACED {
                continue;
            }
            if !self.may_start(item) {
                return;
            }
            if !self.make_room(item) {
                let group = problem.items[item].group;
                let count = (problem.ranges[range].end - item).min(problem.groups[group].limit - self.started[group]);
                self.following -= count as i64 * problem.groups[group].load;
                // Without a deadline, the room is wanted as soon as it can be had.
                self.keep_room(item, count, if latest.is_finite() { latest } else { 0.0 });
                return;
            }
        }
    }

    /// Starts an item by moving this plan's own placements off one of its hosts.
    fn make_room(&mut self, item: ItemId) -> bool {
        let problem = self.state.problem;
        if self.order.is_empty() || self.effort == 0 {
            return false;
        }
        let request = &problem.group_of(item).spec.requests;
        let could_fit = |&host: &HostId| {
            let node = problem.host(host).node;
            !self.state.members(host).is_empty()
                && self.kept_rooms[host as usize].is_none()
                && node.allocatable.shortage(node.residents.requested(), request).is_none()
        };
        let mut hosts: Vec<HostId> = problem.candidates(item).iter().copied().filter(could_fit).collect();
        hosts.sort_by_key(|&host| -self.state.free_cpu(host));
        self.effort = self.effort.saturating_sub(problem.candidates(item).len());
        hosts.into_iter().take(HOSTS_TO_CLEAR).any(|host| self.clear(item, host))
    }

    fn clear(&mut self, item: ItemId, host: HostId) -> bool {
        let problem = self.state.problem;
        let mut moved = Vec::new();
        for member in self.state.members(host).to_vec() {
            self.effort = self.effort.saturating_sub(problem.candidates(member).len());
            self.state.lift(member);
            let may_take = |other: HostId| {
                other != host
                    && self.kept_rooms[other as usize].is_none()
                    && problem.topology.keeps_order(problem.items[member].group, host, other)
            };
            let refuge = cheapest(problem.candidates(member), |other| {
                self.state.price(member, other, false).filter(|_| may_take(other))
            });
            self.state.place(member, refuge.map_or(host, |(_, other)| other));
            moved.extend(refuge.map(|_| member));
            if self.offer(item, host).is_some() {
                self.full_for.clear();
                self.start(item, host);
                return true;
            }
            if self.effort == 0 {
                break;
            }
        }
        for member in moved.into_iter().rev() {
            self.state.shift(member, host);
        }
        false
    }
}
