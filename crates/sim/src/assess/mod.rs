//! What a cluster would save: what it was seen to do, beside replays of the same demand with each lever added in turn.

mod levers;
mod observation;
mod obstacles;
mod shares;

use std::sync::Arc;
use std::{panic, thread};

use wattplan_model::{DAY, Footprint, Node, Seconds, Time};

pub use self::levers::Lever;
pub use self::observation::{Observation, ObservedPod, PodKind, Run};
pub use self::obstacles::{Obstacle, ObstacleKind};
pub use self::shares::Shares;
use crate::power::{Use, meter, parts};
use crate::{Rule, Schedule, Scheduler, Span, footprint, replay::replay_until_stuck};

/// How far a figure may be out, for each source of curves. The catalogue's is the 90th percentile of its error at idle,
/// and a generic curve is up to six times too high.
const ERRORS: [f64; 4] = [0.1, 0.05, 0.4, 5.0 / 6.0];

pub struct Assessment {
    pub nodes: Vec<Arc<Node>>,
    /// The time that was replayed.
    pub span: Seconds,
    pub baseline: Outcome,
    /// One for each of [`Lever::ALL`].
    pub levers: [Outcome; 3],
    /// The largest first.
    pub obstacles: Vec<Obstacle>,
    pub shares: Shares,
}

#[derive(Clone)]
pub struct Outcome {
    /// By node.
    pub spans: Vec<Vec<Span>>,
    pub per_day: Footprint,
    /// From a job's arrival to its end, if there are jobs.
    pub mean_turnaround: Option<Seconds>,
    by_node: Vec<f64>,
    /// In millicore-seconds at speed 1.
    work: f64,
}

/// `progress` is told how much further, as a share of the whole, the replays have got.
pub fn assess(mut observation: Observation, progress: &(dyn Fn(f64) + Sync)) -> Assessment {
    observation.calibrate();
    let observation = &observation;
    let replayed = |lever: Lever| {
        let scenario = observation.scenario(|node| lever.node(node));
        let schedule = lever.replay(&scenario, |share| progress(share / Lever::ALL.len() as f64));
        Outcome::of_replay(&scenario, &schedule, observation.until)
    };
    let (baseline, nodes, shares, mut obstacles, mut levers) = thread::scope(|scope| {
        let holds = observation.has_deadlines();
        let threads =
            Lever::ALL.map(|lever| (lever != Lever::Holding || holds).then(|| scope.spawn(move || replayed(lever))));
        let (baseline, nodes, shares) = baseline(observation);
        let obstacles = obstacles::find(observation);
        let [placement, holding, power_off] =
            threads.map(|thread| Some(thread?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))));
        let [placement, power_off] = [placement, power_off].map(|outcome| outcome.expect("these always run"));
        (baseline, nodes, shares, obstacles, [placement.clone(), holding.unwrap_or(placement), power_off])
    });
    levers.iter_mut().for_each(|lever| lever.charge_for_missing_work(&baseline, &nodes, observation.until));
    obstacles.extend(obstacles::cron_jobs(observation, levers[0].per_day.kwh() - levers[1].per_day.kwh()));
    obstacles.sort_by(|a, b| b.kwh_per_day.total_cmp(&a.kwh_per_day).then_with(|| a.subject.cmp(&b.subject)));
    Assessment { nodes, span: observation.until, baseline, levers, obstacles, shares }
}

/// The pods where they were seen, and the runs that are yet to come where the default rule would put them.
fn baseline(observation: &Observation) -> (Outcome, Vec<Arc<Node>>, Shares) {
    let scenario = observation.as_it_stands();
    let (schedule, _) = replay_until_stuck(&scenario, Scheduler::Rule(Rule::Spread), |_, _| ());
    let (nodes, until) =
        (observation.nodes(|pod| !observation.is_replayed(pod), |node| Lever::Placement.node(node)), observation.until);
    let seen = || observation.pods.iter().filter(|pod| observation.is_replayed(pod));
    let stays = || seen().map(|pod| (pod.stay(&nodes), Some(&pod.loads)));
    let tasks =
        seen().filter(|pod| matches!(pod.kind, PodKind::Task(_))).map(|pod| (pod.stay(&nodes), Some(&pod.loads)));
    let mut outcome = Outcome::new(&nodes, stays().chain(schedule.uses(&scenario)), &schedule, until);
    outcome.work = work(&nodes, stays().chain(schedule.uses(&scenario)), tasks.chain(schedule.uses(&scenario)), until);
    let ends = observation.turnarounds().chain(turnarounds(&scenario, &schedule));
    outcome.mean_turnaround = mean(ends);
    let runs =
        schedule.runs.iter().map(|run| (&scenario.submissions()[run.workload].workload.namespace, (run.stay, None)));
    let shares =
        Shares::new(&nodes, &outcome.by_node, seen().map(|pod| &pod.spec.namespace).zip(stays()).chain(runs), until);
    (outcome, nodes, shares)
}

/// A task gets more done in a second on a faster node, and a service does not.
fn work<'a>(
    nodes: &[Arc<Node>],
    all: impl Iterator<Item = Use<'a>>,
    tasks: impl Iterator<Item = Use<'a>>,
    until: Time,
) -> f64 {
    let extra = tasks.flat_map(parts).map(|stay| stay.work_until(until) * (nodes[stay.node].profile.speed - 1.0));
    all.flat_map(parts).map(|stay| stay.work_until(until)).chain(extra).sum()
}

fn turnarounds(scenario: &crate::Scenario, schedule: &Schedule) -> impl Iterator<Item = Seconds> {
    let mut ends = Vec::from_iter(scenario.workloads().map(|workload| workload.created));
    schedule.runs.iter().for_each(|run| ends[run.workload] = ends[run.workload].max(run.stay.end));
    scenario.workloads().zip(ends).map(|(workload, end)| end - workload.created)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

impl Outcome {
    fn new<'a>(nodes: &[Arc<Node>], uses: impl Iterator<Item = Use<'a>>, schedule: &Schedule, until: Time) -> Self {
        let spans = meter(nodes, uses, &schedule.sleeps, until);
        let each =
            Vec::from_iter(nodes.iter().zip(&spans).map(|(node, spans)| footprint(node, spans).times(DAY / until)));
        let by_node = each.iter().map(|it| it.kwh()).collect();
        Self { spans, per_day: each.into_iter().sum(), mean_turnaround: None, by_node, work: 0.0 }
    }

    fn of_replay(scenario: &crate::Scenario, schedule: &Schedule, until: Time) -> Self {
        let (nodes, tasks) = (&scenario.cluster().nodes, schedule.runs.iter().map(|run| (run.stay, None)));
        let (work, mean_turnaround) =
            (work(nodes, schedule.uses(scenario), tasks, until), mean(turnarounds(scenario, schedule)));
        Self { work, mean_turnaround, ..Self::new(nodes, schedule.uses(scenario), schedule, until) }
    }

    /// Work that a replay found no room for must not pass for a saving, so it costs what it does on average today.
    fn charge_for_missing_work(&mut self, baseline: &Self, nodes: &[Arc<Node>], until: Time) {
        let missing = (baseline.work - self.work).max(0.0) / baseline.work.max(1.0);
        let at_full_load = |node: &Arc<Node>| node.profile.curve().peak() / node.full_load() as f64;
        let joules = missing
            * baseline.work
            * mean(nodes.iter().filter(|node| !node.profile.is_unknown()).map(at_full_load)).unwrap_or(0.0);
        self.per_day = self.per_day.times(1.0 + joules * DAY / until / self.per_day.joules.max(1.0));
    }

    /// How many nodes are off on average.
    pub fn mean_nodes_off(&self, span: Seconds) -> f64 {
        self.spans.iter().flatten().filter(|it| it.load.is_none()).fold(0.0, |sum, it| sum + it.seconds() / span)
    }
}

impl Assessment {
    /// The least and the most kWh that the cluster may use in a day as it is.
    pub fn baseline_range(&self) -> [f64; 2] {
        let each = self.nodes.iter().zip(&self.baseline.by_node);
        each.fold([0.0; 2], |[least, most], (node, kwh)| {
            let error = ERRORS[node.profile.source as usize];
            [least + kwh * (1.0 - error), most + kwh * if node.profile.is_unknown() { 1.0 } else { 1.0 + error }]
        })
    }

    /// The least and the most kWh that a lever may save in a day.
    pub fn saving_range(&self, lever: &Outcome) -> [f64; 2] {
        let changes = || self.baseline.by_node.iter().zip(&lever.by_node).map(|(before, after)| (before - after).abs());
        let error: f64 =
            self.nodes.iter().zip(changes()).map(|(node, change)| change * ERRORS[node.profile.source as usize]).sum();
        let saving = self.baseline.per_day.kwh() - lever.per_day.kwh();
        let error = saving.abs() * error / changes().sum::<f64>().max(f64::MIN_POSITIVE);
        [saving - error, saving + error]
    }
}
