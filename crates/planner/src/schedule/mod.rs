//! Decides how long work may wait, and at what price it should stop waiting.

mod fit;
mod horizon;
mod latest;
mod limits;
mod pool_plan;
mod price_forecast;
mod relaxation;
mod slots;

use fit::Fits;
use latest::{Later, LatestStarts};
use limits::{is_predictable, short_quotas};
use price_forecast::{Destination, PriceForecast};
use wattplan_forecast::Demand;
use wattplan_model::{Joules, Seconds};

use crate::policy::Objective;
use crate::problem::{Host, PRESENT, Price, Problem};
use crate::snapshot::Snapshot;

/// How long a host's present neighbours count when little held work is there to replace them. The longer
/// that the held work would keep the hosts busy, measured against this, the less they count.
const REFILL_TIME: Seconds = 600.0;

/// When one run of items must start, and what it would pay to start sooner.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// The time left until its latest safe start. Infinite without a deadline.
    pub latest: Seconds,
    /// What its work is expected to cost if it waits. Infinite if it may not.
    pub price: Price,
    /// It is of a kind that may be held, when there is time.
    pub may_hold: bool,
    /// No host takes two of it.
    pub bulky: bool,
    /// It would fit no host even if all tasks ended.
    pub is_stuck: bool,
    /// It had time to wait, but nothing to wait for.
    pub gains_nothing: bool,
    /// The time until its signal is as good as it can expect.
    pub signal_wait: Seconds,
}

impl Window {
    pub fn is_held(&self) -> bool {
        self.price.is_finite()
    }

    /// Lets it start at once, since waiting is not known to save anything.
    pub fn release(&mut self) {
        (self.price, self.gains_nothing) = (Price::INFINITY, true);
    }
}

/// How long a group takes once it starts.
#[derive(Clone, Copy, Default)]
pub(crate) struct GroupTiming {
    /// The least of its runs' `Window::latest`.
    pub latest: Seconds,
    /// One task's likely duration.
    pub task: Seconds,
    /// The rounds that its tasks need.
    pub waves: f64,
    /// The likely duration of the sets after it.
    pub later: Seconds,
    /// Some of it would fit no host even if all tasks ended.
    pub is_stuck: bool,
    /// The same holds for a set that waits for it.
    pub later_is_stuck: bool,
}

pub(crate) struct Schedule {
    /// By run.
    pub windows: Vec<Window>,
    /// By group.
    pub durations: Vec<GroupTiming>,
}

impl Schedule {
    /// Also brings each group's `due` forward by its later sets, and marks the hosts that will be refilled.
    /// `arriving` is what is known of new work, or `None` if nothing may be held.
    pub fn new(problem: &mut Problem, snapshot: &Snapshot, arriving: Option<&Demand>) -> Self {
        let (mut fits, short_quotas) = (Fits::default(), short_quotas(snapshot));
        let later: Vec<Later> =
            problem.groups.iter().map(|group| Later::new(problem, snapshot, group, &mut fits, &short_quotas)).collect();
        problem.groups.iter_mut().zip(&later).for_each(|(group, later)| group.due -= later.safe);

        let may_hold = |index: usize| {
            let group = &problem.groups[index];
            let is_predictable = |(workload, set): (usize, usize)| {
                is_predictable(&snapshot.workloads[workload].pod_sets[set], &short_quotas)
            };
            arriving.is_some()
                && group.due.is_finite()
                && !later[index].is_unknown
                && group.set.is_some_and(is_predictable)
        };
        let price_forecast = (0..later.len()).any(may_hold).then(|| PriceForecast::new(problem));
        let unset = Window {
            latest: Seconds::INFINITY,
            price: Price::INFINITY,
            may_hold: false,
            bulky: false,
            is_stuck: false,
            gains_nothing: false,
            signal_wait: 0.0,
        };
        let (windows, destinations) = (vec![unset; problem.ranges.len()], vec![None; problem.ranges.len()]);
        let mut starts = LatestStarts { problem, snapshot, fits, price_forecast, windows, destinations };
        let mut durations = vec![GroupTiming::default(); later.len()];
        let mut by_due: Vec<usize> = (0..later.len()).collect();
        by_due.sort_by(|&a, &b| problem.groups[a].due.total_cmp(&problem.groups[b].due));
        by_due.into_iter().for_each(|index| durations[index] = starts.enter(&problem.groups[index], later[index]));

        let LatestStarts { price_forecast, mut windows, destinations, .. } = starts;
        let Some(prices) = price_forecast.zip(arriving).map(|(price_forecast, demand)| price_forecast.prices(demand))
        else {
            return Self { windows, durations };
        };
        let mut backlog = Backlog::default();
        for (index, group) in problem.groups.iter().enumerate().filter(|&(index, _)| may_hold(index)) {
            for range in group
                .ranges
                .clone()
                .filter(|&range| !durations[index].is_stuck && !problem.items[problem.ranges[range].start].is_under_way)
            {
                let (window, items) = (&mut windows[range], &problem.ranges[range]);
                window.may_hold = true;
                let Some(destination) = destinations[range].filter(|_| window.latest > 0.0) else { continue };
                if !problem
                    .hosts_in(problem.items[items.start].home())
                    .iter()
                    .any(|&id| problem.host(id).has_known_curve())
                {
                    window.release();
                    continue;
                }
                let first = problem.hosts_in(problem.items[items.start].home())[0];
                let host = problem.host(if let Destination::Host(id) = destination { id } else { first });
                // A long task that starts now runs on into later hours.
                let lasting = problem.weights.over(host.signal, 0.0, (group.expected * host.slowness).max(PRESENT));
                window.price = prices.at(destination, host, window.latest) * host.weight / lasting;
                window.signal_wait = prices.wait_for_signal(host, window.latest);
                // Work with few hosts will refill the best of them, but cannot bid for the rest of the cluster.
                let best = || problem.host(first).best_price;
                if window.is_held() {
                    backlog.add(
                        (items.len() + group.unlisted) as f64 * group.work(),
                        if let Destination::Host(_) = destination { best() } else { window.price },
                    );
                }
            }
        }
        backlog.refill(&mut problem.hosts);
        Self { windows, durations }
    }
}

/// The held work, and what it is expected to pay.
#[derive(Default)]
struct Backlog {
    work: f64,
    worth: f64,
    highest: Price,
}

impl Backlog {
    fn add(&mut self, work: f64, price: Price) {
        (self.work, self.worth, self.highest) = (self.work + work, self.worth + work * price, self.highest.max(price));
    }

    /// Marks the hosts that it would pay for.
    fn refill(&self, hosts: &mut [Host]) {
        let wanted = hosts.partition_point(|host| self.work > 0.0 && host.best_price <= self.highest);
        let lasts = self.work / hosts[..wanted].iter().map(Host::capacity).sum::<f64>().max(1.0);
        let doubt = REFILL_TIME / (REFILL_TIME + lasts);
        for host in hosts[..wanted].iter_mut().filter(|host| host.has_known_curve()) {
            host.expect_refill(self.highest.midpoint(self.worth / self.work), REFILL_TIME * doubt);
        }
    }
}

/// The fewest joules above idle in which the tasks that have an estimate could meet their deadlines, if they were fluid
/// and had the nodes to themselves. `None` if there are none, or not even that would do.
pub fn energy_bound(snapshot: &Snapshot) -> Option<Joules> {
    let problem = Problem::new(snapshot, Objective::Energy, true);
    let groups = Vec::from_iter(
        problem.groups.iter().filter(|group| group.estimate.is_some_and(|estimate| estimate.is_known())),
    );
    let slots = slots::Slots::new(&problem, groups.iter().map(|group| group.due).reduce(f64::max)?);
    let supply = slots.supply(&problem, &Vec::from_iter(0..problem.hosts.len() as u32), true);
    let mut relaxation = relaxation::Relaxation::new(&supply);
    groups.iter().for_each(|group| relaxation.add(0, slots.at(group.due), group.size() as f64 * group.work()));
    relaxation.cost().filter(|_| problem.hosts.iter().all(Host::has_known_curve))
}
