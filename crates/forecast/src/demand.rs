//! How fast work has been arriving. It is all that the planner knows of the future.

use wattplan_model::{HOUR, Seconds, Time, Workload};

/// Arrivals are averaged over about this long. A burst soon ends, and bidding for more of it wastes energy.
const SPAN: Seconds = 6.0 * 3600.0;
/// Less watching than this gives no rate, and counts as this much.
const LEAST_WATCH: Seconds = 3600.0;
/// Work is counted when it arrives, and its estimate may shrink later. A smaller excess is no sign of other work.
const LEAST_OTHER_WORK: f64 = 0.1;

/// How long work may wait.
const SLACKS: [Seconds; 9] = [0.0, 900.0, 1800.0, HOUR, 2.0 * HOUR, 4.0 * HOUR, 8.0 * HOUR, 14.0 * HOUR, 24.0 * HOUR];

#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// When it was last brought up to date.
    at: Option<Time>,
    /// The latest arrival, and the work already counted that arrived then. Timestamps are whole seconds.
    latest: (Time, f64),
    /// The work that has arrived and the time that has passed, with the past fading out.
    work: f64,
    watched: Seconds,
    /// The same work, by the nearest of `SLACKS`.
    by_slack: [f64; SLACKS.len()],
}

/// In millicore-seconds at speed 1.
fn work(workload: &Workload) -> f64 {
    workload.pod_sets.iter().map(|set| f64::from(set.size) * set.load as f64 * set.estimate.expected()).sum()
}

impl Demand {
    /// What long watching would learn of work that keeps arriving at this rate, and may wait this long.
    pub fn steady(rate: f64, slack: Seconds) -> Self {
        let by_slack = SLACKS.map(|it| f64::from(it == slack));
        Self { work: rate * SPAN, watched: SPAN, by_slack, ..Self::default() }
    }

    /// `workloads` are all that are unfinished.
    pub fn observe(&mut self, now: Time, workloads: &[Workload]) {
        let Some(last) = self.at.replace(now) else {
            // What is there at the start came over an unknown time.
            self.latest = (now, f64::INFINITY);
            return;
        };
        let arrivals = || workloads.iter().filter(|workload| workload.created >= self.latest.0);
        let arrived_at = |time: Time| arrivals().filter(|workload| workload.created == time).map(work).sum::<f64>();
        let later: f64 = arrivals().filter(|workload| workload.created > self.latest.0).map(work).sum();
        let fresh = later + (arrived_at(self.latest.0) - self.latest.1).max(0.0);
        let fade = (-(now - last).max(0.0) / SPAN).exp();
        self.by_slack = self.by_slack.map(|work| work * fade);
        for workload in workloads.iter().filter(|workload| workload.created > self.latest.0) {
            let length: Seconds = workload.pod_sets.iter().map(|set| set.estimate.expected()).sum();
            let slack = workload.deadline.map_or(0.0, |deadline| deadline - workload.created - length);
            self.by_slack[SLACKS.windows(2).take_while(|pair| pair[0].midpoint(pair[1]) < slack).count()] +=
                work(workload);
        }

        let newest = arrivals().map(|workload| workload.created).fold(self.latest.0, f64::max);
        let counted = if newest > self.latest.0 { 0.0 } else { self.latest.1 };
        self.latest = (newest, arrived_at(newest).max(counted));
        (self.work, self.watched) = (self.work * fade + fresh, self.watched * fade + SPAN * (1.0 - fade));
    }

    /// Whether much of the work that has lately arrived is not among these. One workload alone is no sign of a next.
    pub fn expects_more_than(&self, workloads: &[Workload]) -> bool {
        let still_here =
            |workload: &Workload| work(workload) * (-(self.at.unwrap_or(0.0) - workload.created).max(0.0) / SPAN).exp();
        self.work > (1.0 + LEAST_OTHER_WORK) * workloads.iter().map(still_here).sum::<f64>()
    }

    /// How long arriving work may wait, and the rate of such work.
    pub fn by_slack(&self) -> impl Iterator<Item = (Seconds, f64)> {
        let (all, rate): (f64, _) = (self.by_slack.iter().sum(), self.rate());
        SLACKS
            .into_iter()
            .zip(self.by_slack)
            .filter(|&(_, work)| work > 0.0)
            .map(move |(slack, work)| (slack, rate * work / all))
    }

    /// In millicores at speed 1.
    pub fn rate(&self) -> f64 {
        self.work / self.watched.max(LEAST_WATCH)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use wattplan_model::*;

    use super::*;

    #[test]
    fn a_steady_stream_gives_its_rate_however_often_it_is_seen() {
        let (mut workloads, mut demand) = (Vec::new(), Demand::default());
        for minute in 0..240 {
            let now = f64::from(minute) * 60.0;
            // Two workloads in the same second, with a cycle after each and one more for nothing.
            for _ in 0..2 {
                workloads.push(workload(now));
                demand.observe(now, &workloads);
            }
            demand.observe(now, &workloads);
        }
        assert!((demand.rate() / 20_000.0 - 1.0).abs() < 0.01, "{}", demand.rate());
    }

    #[test]
    fn more_work_is_expected_only_once_some_has_come_and_gone() {
        let (mut demand, workloads) = (Demand::default(), [workload(60.0)]);
        demand.observe(0.0, &[]);
        demand.observe(60.0, &workloads);
        assert!(!demand.expects_more_than(&workloads));
        demand.observe(1000.0, &[workload(1000.0)]);
        assert!(demand.expects_more_than(&[workload(1000.0)]));
    }

    #[test]
    fn a_burst_fades_over_the_span_and_counts_as_an_hour_of_watching_at_least() {
        let mut demand = Demand::default();
        demand.observe(0.0, &[]);
        demand.observe(60.0, &[workload(60.0)]);
        assert_eq!(demand.rate(), 600_000.0 / 3600.0);
        demand.observe(60.0 + 6.0 * 3600.0, &[]);
        assert!((demand.work / 600_000.0 - (-1.0_f64).exp()).abs() < 1e-9);
    }

    fn workload(created: Time) -> Workload {
        let spec = Arc::new(PodSpec { requests: Resources::pod(1000, 0), ..PodSpec::default() });
        let pod_sets = vec![PodSet::new("map", spec, Estimate::stated(600.0), vec![Task::new(0, None)])];
        let (namespace, name) = Default::default();
        Workload { namespace, name, created, deadline: None, suspended: false, parallelism: None, pod_sets }
    }
}
