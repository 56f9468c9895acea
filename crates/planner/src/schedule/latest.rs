//! Finds each group's latest safe start, working back from its deadline, and tells the price forecast of its work.

use wattplan_model::{Quota, Seconds, Workload};

use super::fit::{Fit, Fits};
use super::limits::is_predictable;
use super::price_forecast::{Destination, PriceForecast};
use super::{GroupTiming, Window};
use crate::problem::{Group, HostId, Problem};
use crate::snapshot::Snapshot;

/// The time allowed for planning again and for a pod to be made, bound and started...
const LEAST_GUARD: Seconds = 20.0;
/// ...and the share of a workload's whole time that is allowed for finding room.
const GUARD_SHARE: f64 = 0.02;
/// A longer time to the deadline makes room no harder to find.
const LONGEST_GUARDED: Seconds = 86_400.0;

fn guard(problem: &Problem, group: &Group, fit: &Fit) -> Seconds {
    LEAST_GUARD + fit.boot + GUARD_SHARE * (group.due + problem.now - group.created).clamp(0.0, LONGEST_GUARDED)
}

fn job_of<'s>(snapshot: &'s Snapshot, group: &Group) -> Option<(&'s Workload, usize)> {
    group.set.map(|(workload, set)| (&snapshot.workloads[workload], set))
}

/// The sets that follow a group's.
#[derive(Clone, Copy, Default)]
pub(super) struct Later {
    likely: Seconds,
    /// The time to leave for them.
    pub safe: Seconds,
    work: f64,
    /// One has no estimate, nowhere to run yet or rules about other pods, so it may need all the time that there is.
    pub is_unknown: bool,
    /// One has nowhere to run yet.
    is_stuck: bool,
}

impl Later {
    pub fn new(
        problem: &Problem,
        snapshot: &Snapshot,
        group: &Group,
        fits: &mut Fits,
        short_quotas: &[&Quota],
    ) -> Self {
        let mut later = Self::default();
        let Some((workload, _)) = job_of(snapshot, group) else { return later };
        for &(at, class) in &group.later {
            let set = &workload.pod_sets[at];
            let fit = fits.get(problem, problem.classes[class].host_set, &set.spec.requests);
            let rounds = fit.waves(set.waiting_count(), workload.parallelism) * fit.slowness;
            later.likely += rounds * set.estimate.expected();
            later.safe += rounds * set.estimate.safe() + guard(problem, group, &fit);
            later.work += set.waiting_count() as f64 * set.load as f64 * set.estimate.expected();
            later.is_stuck |= fit.slots == 0;
            later.is_unknown |= fit.slots == 0 || !is_predictable(set, short_quotas);
        }
        later
    }
}

pub(super) struct LatestStarts<'b> {
    pub problem: &'b Problem<'b>,
    pub snapshot: &'b Snapshot,
    pub fits: Fits,
    /// `None` if nothing can be held.
    pub price_forecast: Option<PriceForecast<'b>>,
    /// By run.
    pub windows: Vec<Window>,
    pub destinations: Vec<Option<Destination>>,
}

impl LatestStarts<'_> {
    /// Groups must come in order of their due times.
    pub fn enter(&mut self, group: &Group, later: Later) -> GroupTiming {
        let problem = self.problem;
        let mut duration = GroupTiming {
            latest: Seconds::INFINITY,
            later: later.likely,
            later_is_stuck: later.is_stuck,
            ..GroupTiming::default()
        };
        if group.estimate.is_none() {
            return duration;
        }
        let workload = job_of(self.snapshot, group);
        let tasks = group.size() + workload.map_or(0, |(workload, set)| workload.pod_sets[set].active as usize);
        let everywhere = problem.classes[group.class].host_set;
        let overall = self.fits.get(problem, everywhere, &group.spec.requests);
        let least_waves = overall.waves(tasks, workload.and_then(|(workload, _)| workload.parallelism));
        for range in group.ranges.clone() {
            let home = problem.items[problem.ranges[range].start].home();
            let fit = if home == everywhere { overall } else { self.fits.get(problem, home, &group.spec.requests) };
            let waves = least_waves.max(fit.waves(problem.ranges[range].len(), None));
            let mut pace = Pace { group, waves, slowness: fit.slowness, guard: guard(problem, group, &fit) };
            self.destinations[range] = (fit.slots > 0).then(|| self.book(range, &mut pace)).flatten();
            self.windows[range] =
                Window { latest: pace.latest(), bulky: fit.bulky, is_stuck: fit.slots == 0, ..self.windows[range] };
            duration.latest = duration.latest.min(pace.latest());
            duration.task = duration.task.max(group.expected * pace.slowness);
            duration.waves = duration.waves.max(waves);
            duration.is_stuck |= fit.slots == 0;
        }
        if let Some(price_forecast) =
            self.price_forecast.as_mut().filter(|_| later.work > 0.0 && !duration.is_stuck && group.due.is_finite())
        {
            price_forecast.pool(everywhere, later.work, group.due.max(0.0), later.likely);
        }
        duration
    }

    /// Counts a run's work in the price forecast at its latest start, slowing its pace to that of any host it counts on.
    fn book(&mut self, range: usize, pace: &mut Pace) -> Option<Destination> {
        let (problem, group, price_forecast) = (self.problem, pace.group, self.price_forecast.as_mut()?);
        let (home, count) = (problem.items[problem.ranges[range].start].home(), problem.ranges[range].len());
        if !home.is_small() {
            price_forecast.pool(
                home,
                (count + group.unlisted) as f64 * group.work(),
                pace.start(),
                pace.waves * group.expected * pace.slowness,
            );
            return Some(Destination::Pool(home));
        }
        let fitting =
            problem.hosts_in(home).iter().copied().filter(|&id| problem.host(id).room.holds(&group.spec.requests));
        let mut destination = None;
        for item in 0..count {
            let in_time = |&id: &HostId| Pace { slowness: problem.host(id).slowness, ..*pace }.latest() > 0.0;
            let host = price_forecast
                .cheapest(group, fitting.clone().filter(in_time))
                .or_else(|| price_forecast.cheapest(group, fitting.clone()))?;
            pace.slowness = pace.slowness.max(problem.host(host).slowness);
            let wave = (item as f64 * pace.waves / count as f64).floor();
            price_forecast.home(group, host, pace.start() + wave * group.expected * pace.slowness);
            destination = Some(Destination::Host(host));
        }
        destination
    }
}

/// How a run of items gets through its work.
#[derive(Clone, Copy)]
struct Pace<'g> {
    group: &'g Group<'g>,
    waves: f64,
    slowness: f64,
    guard: Seconds,
}

impl Pace<'_> {
    fn latest(&self) -> Seconds {
        self.group.due - self.waves * self.group.expected * self.group.margin * self.slowness - self.guard
    }

    /// When the price forecast must expect it. Work with no deadline starts as soon as it can.
    fn start(&self) -> Seconds {
        if self.group.due.is_finite() { self.latest().max(0.0) } else { 0.0 }
    }
}
