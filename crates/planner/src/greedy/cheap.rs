//! Starts held work wherever that costs no more than waiting is expected to.

use wattplan_model::{Joules, Millicores};

use super::GreedyPlacer;
use crate::constraints::Penalty;
use crate::placement::UNPLACED;
use crate::problem::{Group, Host, HostId, Price};
use crate::schedule::Schedule;

/// Prices this close count as one, so that nearly equal hosts are used alike.
pub(crate) const PRICE_TOLERANCE: f64 = 1.03;
/// A price assumes hosts that are packed perfectly. Work that waits will not get those either, so it pays this
/// much more for one that is packed well.
const PACKING_TOLERANCE: f64 = 1.1;
/// Zero is a real bid, for the level part of a curve.
const NO_BID: Price = Price::NEG_INFINITY;
/// A host is offered no more than this many runs, which bounds the time that a long queue takes.
const MOST_BIDDERS: usize = 256;
/// A host is left alone after this many runs in a row that do not suit it.
const MOST_MISSES: usize = 64;
/// A group that cannot be held in part starts once it has this share of the cheap room that it could get.
const LEAST_CHEAP_SHARE: f64 = 0.75;
/// How often the room that such groups leave is offered again.
const MOST_ROUNDS: usize = 4;

impl GreedyPlacer<'_> {
    /// A group that cannot be held in part starts whole if much of it finds cheap room, and else leaves that to others.
    pub fn start_cheap(&mut self, schedule: &Schedule) {
        let (groups, mark, withdrawn) = (&self.state.problem.groups, self.order.len(), self.withdrawn.clone());
        let is_held = |&at: &usize| groups[at].is_released_whole && schedule.windows[groups[at].ranges.start].is_held();
        let whole: Vec<usize> = (0..groups.len()).filter(is_held).collect();
        for round in 0..=MOST_ROUNDS {
            self.offer_cheap_room(schedule);
            let is_short = |&at: &usize| {
                let is_under = |most: usize| (self.started[at] as f64) < LEAST_CHEAP_SHARE * most as f64;
                self.started[at] == 0 || is_under(groups[at].limit) && is_under(self.most_cheap(&groups[at], schedule))
            };

            let (begun, unbegun): (Vec<usize>, Vec<usize>) =
                whole.iter().copied().filter(is_short).partition(|&at| self.started[at] > 0);
            if begun.is_empty() || round == MOST_ROUNDS {
                break;
            }
            self.undo(mark);
            let left_out = begun.into_iter().chain(unbegun.into_iter().filter(|_| round + 1 == MOST_ROUNDS));
            left_out.for_each(|at| self.withdrawn[at] = true);
        }
        self.withdrawn = withdrawn;
        for at in whole {
            if self.started[at] > 0 {
                groups[at].ranges.clone().for_each(|range| self.start_range(range, None));
            }
        }
    }

    /// How many of a group would have cheap room if no other task ran. Waiting cannot bring it more.
    fn most_cheap(&self, group: &Group, schedule: &Schedule) -> usize {
        let (problem, range) = (self.state.problem, group.ranges.start);
        let bid = raised(schedule.windows[range].price, PRICE_TOLERANCE);
        let places = |&id: &HostId| {
            let host = problem.host(id);
            let lasting = host.node.cpu_use() - host.tasks(problem.now).map(|(_, task)| task.load).sum::<Millicores>();
            let cheap = (host.cheap_level(bid).min(host.ceiling) - lasting) / group.load.max(1);
            cheap.min(host.room.times(&group.spec.requests)).max(0) as usize
        };
        problem.hosts_in(problem.items[problem.ranges[range].start].home()).iter().map(places).sum()
    }

    /// Goes host by host, since a host may be worth opening for many tasks though not for any one of them.
    fn offer_cheap_room(&mut self, schedule: &Schedule) {
        let problem = self.state.problem;
        let mut held: Vec<usize> =
            (0..problem.ranges.len()).filter(|&range| schedule.windows[range].is_held()).collect();
        // Cheap room goes to the work that would otherwise be forced onto dear room soonest.
        let priority = |range: usize| problem.group_of(problem.ranges[range].start).spec.priority;
        held.sort_by(|&a, &b| {
            priority(b).cmp(&priority(a)).then(schedule.windows[a].latest.total_cmp(&schedule.windows[b].latest))
        });
        let bid = |place: usize| raised(schedule.windows[held[place]].price, PRICE_TOLERANCE);
        let home = |place: usize| problem.items[problem.ranges[held[place]].start].home();
        // Places in `held`: of the runs that have many hosts, and by host of those that have few.
        let (local, mut roaming): (Vec<usize>, Vec<usize>) = (0..held.len()).partition(|&place| home(place).is_small());
        let mut bids = vec![roaming.iter().map(|&place| bid(place)).fold(NO_BID, f64::max); problem.hosts.len()];
        for &place in &local {
            problem
                .hosts_in(home(place))
                .iter()
                .for_each(|&host| bids[host as usize] = bids[host as usize].max(bid(place)));
        }
        let asks = (0..problem.hosts.len() as HostId)
            .filter(|&host| bids[host as usize] > NO_BID && problem.host(host).has_known_curve())
            .filter_map(|host| Some((self.ask(host)?, host)));
        let mut asks: Vec<_> = asks.filter(|&(ask, host)| ask <= bids[host as usize]).collect();
        asks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut visitors: Vec<Option<Vec<usize>>> = vec![None; problem.hosts.len()];
        asks.iter().for_each(|&(_, host)| visitors[host as usize] = Some(Vec::new()));
        for &place in &local {
            problem
                .hosts_in(home(place))
                .iter()
                .for_each(|&host| visitors[host as usize].iter_mut().for_each(|list| list.push(place)));
        }
        // By place, the first item that has not started.
        let mut next: Vec<usize> = held.iter().map(|&range| problem.ranges[range].start).collect();
        for (ask, host) in asks {
            let mut places = visitors[host as usize].take().unwrap_or_default();
            let admitted = roaming.iter().filter(|&&place| bid(place) >= ask && problem.is_in(home(place), host));
            places.extend(admitted.take(MOST_BIDDERS));
            places.retain(|&place| bid(place) >= ask);
            places.sort_unstable();
            if self.fill(host, places.iter().map(|&place| (next[place]..problem.ranges[held[place]].end, bid(place)))) {
                for &place in &places {
                    while next[place] < problem.ranges[held[place]].end && self.state.host_of(next[place]) != UNPLACED {
                        next[place] += 1;
                    }
                }
                roaming.retain(|&place| next[place] < problem.ranges[held[place]].end && self.may_start(next[place]));
            }
        }
    }

    /// The least that more work could cost on a host, if it has room for any.
    fn ask(&self, id: HostId) -> Option<Price> {
        let (host, load) = (self.state.problem.host(id), self.state.load(id));
        let most = host.ceiling.min(load + self.state.free_cpu(id));
        (most > load).then(|| host.best_slope(load, load + 1, most, self.state.is_occupied(id)) * host.slowness)
    }

    /// Adds items to a host in turn, and keeps as many as gain the most over their bids. Returns whether any are kept.
    fn fill(&mut self, host: HostId, bidders: impl Iterator<Item = (std::ops::Range<usize>, Price)>) -> bool {
        let problem = self.state.problem;
        let mark = self.order.len();
        let (mut gain, mut best, mut misses) = (0.0, (0.0, mark), 0);
        for (items, bid) in bidders {
            misses += 1;
            for item in items {
                let group = problem.group_of(item);
                let (node, load) = (problem.host(host), self.state.load(host));
                let reach = load + self.state.free_cpu(host);
                let is_worth_it = || {
                    node.best_slope(load, load + group.load, reach, self.state.is_occupied(host)) * node.slowness <= bid
                };
                let offer = self
                    .offer(item, host)
                    .filter(|cost| cost.penalty <= Penalty::NONE && self.may_start(item) && is_worth_it());
                let Some(cost) = offer else { break };
                self.start(item, host);
                misses = 0;
                gain += worth(group, host, node, bid) - cost.objective;
                if gain >= best.0 {
                    best = (gain, self.order.len());
                }
            }
            if misses > MOST_MISSES {
                break;
            }
        }
        self.undo(best.1);
        best.1 > mark
    }
}

/// The most that one of the group would pay to start on a host now. Once the host is being refilled, starting now
/// and starting later deny other work alike, so that part of its stay is neither gain nor loss.
fn worth(group: &Group, id: HostId, host: &Host, bid: Price) -> Joules {
    let duration = group.duration(id, host);
    let foreseen = host.foreseen(duration) / duration;
    group.work()
        * (raised(bid, PACKING_TOLERANCE) * foreseen
            + host.refill.map_or(0.0, |refill| refill.price) * (1.0 - foreseen))
}

/// A price with a tolerance. On a curve that dips, a price is below zero.
fn raised(price: Price, factor: f64) -> Price {
    (price * factor).max(price / factor)
}
