//! What work will cost if it waits. Work is treated as a fluid that fills the cheapest pieces of the hosts'
//! hulls, and the price is that of the dearest piece that it needs.

use rustc_hash::FxHashMap;
use wattplan_forecast::Demand;
use wattplan_model::Seconds;

use super::horizon::{HORIZONS, STEPS, Steps, Stretch, WorkProfile, step_after};
use super::pool_plan::{self, SAFE_SHARE};
use super::slots::Slots;
use crate::problem::{Group, Host, HostId, HostSet, Price, Problem};

/// Work with few hosts counts on a host only up to this share of it. The rest is for work yet to come.
const HOMED_SHARE: f64 = 0.7;
/// An hour that is better by less than this is not worth waiting for.
const SIGNAL_TOLERANCE: f64 = 1.03;
/// In millicores. A rate below this is what rounding leaves of work that has ended.
const LEAST_RATE: f64 = 1e-3;

/// Where work is expected to run.
#[derive(Clone, Copy)]
pub(super) enum Destination {
    Host(HostId),
    Pool(HostSet),
}

pub(super) struct PriceForecast<'b> {
    problem: &'b Problem<'b>,
    /// By host, the average CPU use of what already runs there.
    running: Vec<Steps>,
    /// By host, the waiting work that has few other places to go, in millicores, and its total.
    homed: Vec<(WorkProfile, f64)>,
    /// All waiting work, as its hosts, its rate in millicores at speed 1, its start and its end.
    booked: Vec<(Destination, f64, Seconds, Seconds)>,
}

/// The price, at each step, of work that must start by then. It is infinite where waiting is unsafe.
pub(super) struct Prices {
    hosts: Vec<Steps>,

    slots: Slots,
    /// By slot.
    pools: FxHashMap<HostSet, Vec<Price>>,
    /// By signal and slot, the weight that work can expect if it must start by then, and when that first comes.
    outlooks: Vec<Vec<(f64, Seconds)>>,
}

impl Prices {
    /// `host` is the best that the work may use.
    pub fn at(&self, destination: Destination, host: &Host, latest: Seconds) -> Price {
        let slot = self.slots.at(latest);
        match destination {
            Destination::Host(id) => {
                self.hosts[id as usize][step_after(latest)] * self.outlooks[host.signal][slot].0 / host.weight
            }
            Destination::Pool(pool) => self.pools[&pool][slot],
        }
    }

    /// How long it is until the host's signal is as good as work that must start by `latest` can expect.
    pub fn wait_for_signal(&self, host: &Host, latest: Seconds) -> Seconds {
        self.outlooks[host.signal][self.slots.at(latest)].1
    }
}

/// For each slot, the mean weight of the best third of the time until then, and when the weight is first that low.
fn outlook(slots: &Slots, weights: &[f64]) -> Vec<(f64, Seconds)> {
    let mut order = Vec::new();
    let until = |last: usize| {
        order.insert(order.partition_point(|&slot: &usize| weights[slot] <= weights[last]), last);
        let (third, mut sum) = ((slots.start(last) + slots.length(last)) / 3.0, 0.0);
        let mut left = third;
        for &slot in order.iter() {
            let part = slots.length(slot).min(left);
            (sum, left) = (sum + part * weights[slot], left - part);
        }
        let first = (0..=last).find(|&slot| weights[slot] <= SIGNAL_TOLERANCE * sum / third).unwrap_or(0);
        (sum / third, slots.start(first))
    };
    (0..slots.len()).map(until).collect()
}

impl<'b> PriceForecast<'b> {
    pub fn new(problem: &'b Problem<'b>) -> Self {
        let running = problem.hosts.iter().map(|host| {
            let (mut tasks, mut lasting) = (WorkProfile::default(), host.node.cpu_use());
            for (left, task) in host.tasks(problem.now) {
                tasks.add(task.load as f64, 0.0, left);
                lasting -= task.load;
            }
            tasks.averages().map(|average| average + lasting.max(0) as f64)
        });
        let homed = vec![Default::default(); problem.hosts.len()];
        Self { problem, running: running.collect(), homed, booked: Vec::new() }
    }

    /// Counts `work` that is done in a pool over `span` from `start`.
    pub fn pool(&mut self, pool: HostSet, work: f64, start: Seconds, span: Seconds) {
        let span = span.clamp(1.0, HORIZONS[STEPS - 1]);

        self.booked.push((Destination::Pool(pool), work / span, start, start + span));
    }

    /// Counts one of the group against a host, from `start` on.
    pub fn home(&mut self, group: &Group, id: HostId, start: Seconds) {
        let duration = group.duration(id, self.problem.host(id));
        let (owner, total) = &mut self.homed[id as usize];
        owner.add(group.load as f64, start, start + duration);
        *total += group.load as f64 * duration;
        self.booked.push((Destination::Host(id), group.work() / duration, start, start + duration));
    }

    /// Of a few hosts, the one where one more of the group would cost least, and then the least busy.
    /// Groups must come in order of their due times, since all that is homed so far is taken to be ahead.
    pub fn cheapest(&self, group: &Group, hosts: impl Iterator<Item = HostId>) -> Option<HostId> {
        let (step, pace) = (step_after(group.due), 1.0 / group.due.clamp(1.0, HORIZONS[STEPS - 1]));
        let offers = hosts.map(|id| {
            let (host, (_, ahead)) = (self.problem.host(id), &self.homed[id as usize]);
            let cpu = self.running[id as usize][step] + (ahead + group.work() * host.slowness) * pace;
            ((price_on(host, cpu, HOMED_SHARE), cpu * host.share), id)
        });
        offers.reduce(|best, other| if other.0 < best.0 { other } else { best }).map(|(_, id)| id)
    }

    /// The prices, beside the work that is expected to come.
    pub fn prices(mut self, demand: &Demand) -> Prices {
        let problem = self.problem;
        let hosts =
            self.homed.iter().zip(&mut self.running).zip(&problem.hosts).map(|(((homed, total), running), host)| {
                if *total == 0.0 {
                    return [host.best_price; STEPS];
                }
                let homed = homed.averages();
                add_scaled(running, &homed, 1.0);
                staircase(&homed, |stretch| price_on(host, stretch.average(running), SAFE_SHARE))
            });
        let hosts = hosts.collect();

        let longest_slack = demand.by_slack().map(|(slack, _)| slack).fold(0.0, f64::max);
        let slots =
            Slots::new(problem, self.booked.iter().map(|booked| booked.3).fold(0.0, f64::max) + longest_slack / 2.0);
        let pools = self.plans(&slots, demand);
        let outlooks = slots.weights.iter().map(|weights| outlook(&slots, weights)).collect();
        Prices { hosts, pools, slots, outlooks }
    }

    /// Pools overlap, so each one's work is shared among its hosts by capacity, and summed again by pool.
    fn plans(&self, slots: &Slots, demand: &Demand) -> FxHashMap<HostSet, Vec<Price>> {
        let (problem, mut pools) = (self.problem, FxHashMap::<HostSet, Vec<f64>>::default());
        let mut by_host = vec![0.0; problem.hosts.len() * slots.len()];
        let of_host = |id: HostId| id as usize * slots.len()..(id as usize + 1) * slots.len();
        for &(destination, rate, start, end) in &self.booked {
            let due = match destination {
                Destination::Host(id) => &mut by_host[of_host(id)],
                Destination::Pool(pool) => pools.entry(pool).or_insert_with(|| vec![0.0; slots.len()]),
            };
            slots.spread(due, rate, start, end);
        }
        let capacity =
            |pool: HostSet| problem.hosts_in(pool).iter().map(|&id| problem.host(id).capacity()).sum::<f64>().max(1.0);
        for (&pool, due) in &pools {
            let capacity = capacity(pool);
            problem
                .hosts_in(pool)
                .iter()
                .for_each(|&id| add_scaled(&mut by_host[of_host(id)], due, problem.host(id).capacity() / capacity));
        }
        let whole = problem.hosts.iter().map(Host::capacity).sum::<f64>().max(1.0);
        for (&pool, due) in &mut pools {
            due.fill(0.0);
            problem.hosts_in(pool).iter().for_each(|&id| add_scaled(due, &by_host[of_host(id)], 1.0));
            // Work that would otherwise wake a poor node later should wake a better one now.
            let class = problem.classes.iter().find(|class| class.host_set == pool);
            let asleep = class.map_or(HostSet::default(), |class| class.asleep);
            let hosts = [problem.hosts_in(pool), problem.hosts_in(asleep)].concat();
            let share = (capacity(pool) + capacity(asleep)) / whole;
            *due = pool_plan::prices(slots, &slots.supply(problem, &hosts, false), due, demand, share);
        }
        pools
    }
}

/// The price of the last work on a host whose average CPU use is `cpu`. Beyond the `usable` share it is infinite.
fn price_on(host: &Host, cpu: f64, usable: f64) -> Price {
    if cpu > usable * host.ceiling as f64 {
        return Price::INFINITY;
    }
    let piece = host.price_steps().find(|&(_, to, _)| cpu * host.share <= to);
    piece.map_or(Price::INFINITY, |(.., price)| price)
}

fn add_scaled(sum: &mut [f64], more: &[f64], scale: f64) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more * scale);
}

/// The price at each step, given the price of doing a stretch's work evenly over it. Work can be done early
/// but not late, so a dear stretch is pooled with the cheaper ones before it, and prices fall with time.
fn staircase(needed: &Steps, price: impl Fn(Stretch) -> Price) -> Steps {
    let mut stairs: Vec<(Stretch, Price)> = Vec::new();
    let last = (0..STEPS).rfind(|&step| Stretch { first: step, last: step }.average(needed) > LEAST_RATE).unwrap_or(0);
    for step in 0..=last {
        let mut stretch = Stretch { first: step, last: step };
        let mut level = price(stretch);
        while let Some((earlier, _)) = stairs.pop_if(|(_, earlier)| *earlier <= level) {
            stretch.first = earlier.first;
            level = price(stretch);
        }
        stairs.push((stretch, level));
    }
    let mut prices = [0.0; STEPS];
    for (stretch, level) in stairs {
        prices[stretch.first..].fill(level);
    }
    prices
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use wattplan_model::{Estimate, Node, PodSet, PodSpec, PowerCurve, Profile, Resources, Task, Workload};

    use super::*;
    use crate::policy::Objective;
    use crate::snapshot::Snapshot;

    const HOUR: Seconds = 3600.0;

    /// Five nodes of ten cores, on which a core costs 1, 2, 3, 4 and 5 W, and one task that needs one for an hour.
    fn cluster() -> Snapshot {
        let node = |watts: u8| {
            let curve = PowerCurve::new(vec![(0.0, 50.0), (1.0, 50.0 + 10.0 * f64::from(watts))]).unwrap();
            let room = Resources { pods: 110, ..Resources::pod(10_000, 0) };
            Arc::new(Node { threshold: 1.0, ..Node::new(watts.to_string(), room, Arc::new(Profile::new(curve, None))) })
        };
        let spec = Arc::new(PodSpec { requests: Resources::pod(1000, 0), ..PodSpec::default() });
        let pod_sets = vec![PodSet::new("map", spec, Estimate::stated(HOUR), vec![Task::new(0, None)])];
        let (namespace, name) = Default::default();
        let workload =
            Workload { namespace, name, created: 0.0, deadline: None, suspended: false, parallelism: None, pod_sets };
        Snapshot { nodes: (1..=5).map(node).collect(), workloads: vec![workload], ..Snapshot::default() }
    }

    /// The watts per core that work expects to pay, if so many cores are needed for a day and so many keep arriving.
    fn price(needed: f64, arriving: f64, latest: Seconds) -> f64 {
        let snapshot = cluster();
        let problem = Problem::new(&snapshot, Objective::Energy, false);
        let (mut price_forecast, pool) = (PriceForecast::new(&problem), problem.items[0].host_set);
        price_forecast.pool(pool, 1000.0 * needed * 24.0 * HOUR, 0.0, 24.0 * HOUR);
        (1000.0
            * price_forecast.prices(&Demand::steady(1000.0 * arriving, HOUR)).at(
                Destination::Pool(pool),
                &problem.hosts[0],
                latest,
            ))
        .round()
    }

    #[test]
    fn work_pays_for_the_dearest_node_that_it_needs() {
        assert_eq!([5.0, 15.0, 35.0].map(|cores| price(cores, 0.0, HOUR)), [1.0, 2.0, 4.0]);
    }

    #[test]
    fn work_that_needs_over_nine_tenths_of_the_room_may_not_wait() {
        assert_eq!([44.5, 45.5].map(|cores| price(cores, 0.0, HOUR)), [5.0, f64::INFINITY]);
    }

    #[test]
    fn expected_arrivals_count_by_half_unless_the_cluster_is_busy_and_less_the_further_off_they_are() {
        assert_eq!([0.0, 15.0, 35.0].map(|cores| price(1.0, cores, HOUR / 2.0)), [1.0, 1.0, 2.0]);
        assert!(price(1.0, 50.0, HOUR / 2.0) >= 4.0 && price(1.0, 35.0, 20.0 * HOUR) == 1.0);
    }

    #[test]
    fn work_with_few_nodes_counts_on_seven_tenths_of_each() {
        let snapshot = cluster();
        let mut problem = Problem::new(&snapshot, Objective::Energy, false);
        problem.groups[0].due = 1.01 * HOUR;
        let (mut price_forecast, group) = (PriceForecast::new(&problem), &problem.groups[0]);
        let hosts = [(); 9].map(|()| {
            let host = price_forecast.cheapest(group, 0..2).unwrap();
            price_forecast.home(group, host, 0.0);
            host
        });
        assert_eq!(hosts, [0, 0, 0, 0, 0, 0, 0, 1, 1]);
    }

    #[test]
    fn a_rush_tomorrow_raises_the_price_today_but_not_the_other_way_round() {
        let needed = [1.0; STEPS];
        let with_rush_at =
            |step| staircase(&needed, |stretch| if (stretch.first..=stretch.last).contains(&step) { 9.0 } else { 1.0 });
        assert_eq!([with_rush_at(20)[5], with_rush_at(5)[20]], [9.0, 1.0]);
    }
}
