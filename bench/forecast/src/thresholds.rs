//! Replays a utilisation trace as each node's outside load, under wattplan's own placement and rebalancer.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wattplan_forecast::{Alarm, Overload, Rises, Sample, UsageTracker, hour_of_day};
use wattplan_model::*;
use wattplan_planner::{Outcome, Policy, Rebalance, Snapshot, Solver, Stop, Work, cycle};

const NODES: usize = 20;
const CPU: Millicores = 16_000;
/// The trace is scaled so that its peak is this share of a node.
const PEAK: Load = 0.6;
/// Of four replicas of 1 core.
const SERVICES: usize = 10;
/// Of 2 cores. One that ends is followed by another.
const TASKS: usize = 20;
const TASK_HOURS: std::ops::Range<f64> = 1.0..6.0;
const SEEDS: u64 = 5;

const STEP: Seconds = 60.0;
const TRACE_STEP: Seconds = 300.0;
const HOUR: Seconds = 3600.0;
const DAY: Seconds = 24.0 * HOUR;
/// Two weeks pass unscored, while thresholds are learned.
const SCORED: std::ops::Range<Time> = 14.0 * DAY..28.0 * DAY;

#[derive(Clone, Copy)]
enum Threshold {
    Fixed(Load),
    /// Fixed for placement, with evictions only above the ceiling.
    Gap(Load),
    Learned,
}

/// Sums over the scored steps.
#[derive(Default)]
struct Score {
    /// Above the ceiling, whatever the threshold.
    overloaded_minutes: f64,
    evictions: f64,
    lost_core_hours: f64,
    threshold: f64,
    samples: f64,
}

pub fn run(trace: &[f64]) -> Result<()> {
    let peak = trace.iter().copied().fold(0.0, f64::max);
    ensure!(peak > 0.0, "the trace shows no load");
    let trace: Vec<Load> = trace.iter().map(|value| PEAK * value / peak).collect();

    println!(
        "| policy | mean threshold | overloaded node-minutes | evictions | lost core-hours |\n|---|--:|--:|--:|--:|"
    );
    let row = |name: &str, rebalance, threshold| {
        let mut score = Score::default();
        (0..SEEDS).for_each(|seed| World::new(&trace, rebalance, threshold, seed).replay(&mut score));
        let Score { overloaded_minutes, evictions, lost_core_hours, threshold, samples } = score;
        let [minutes, evictions, lost] = [overloaded_minutes, evictions, lost_core_hours].map(|sum| sum / SEEDS as f64);
        println!("| {name} | {:.1}% | {minutes:.0} | {evictions:.0} | {lost:.0} |", 100.0 * threshold / samples);
        threshold / samples
    };
    row("no rebalancing", Rebalance::Off, Threshold::Fixed(Node::DEFAULT_THRESHOLD));
    row("fixed threshold", Rebalance::Overload, Threshold::Fixed(Node::DEFAULT_THRESHOLD));
    let mean = row("learned thresholds", Rebalance::Overload, Threshold::Learned);
    row("fixed at the learned mean", Rebalance::Overload, Threshold::Fixed(mean));
    row("the same, evicting only above the ceiling", Rebalance::Overload, Threshold::Gap(mean));
    Ok(())
}

struct World<'a> {
    trace: &'a [Load],
    policy: Policy,
    threshold: Threshold,
    snapshot: Snapshot,
    /// For each node, where in the trace it starts, and what has been learned of it.
    watched: Vec<(Time, UsageTracker, Rises)>,
    rng: Xoshiro256PlusPlus,
    pods: u32,
}

impl<'a> World<'a> {
    fn new(trace: &'a [Load], rebalance: Rebalance, threshold: Threshold, seed: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        // The nodes differ in efficiency, so that the planner fills some of them up to their thresholds.
        let node = |id| {
            let curve = PowerCurve::new(vec![(0.0, 100.0), (1.0, 300.0 + 10.0 * id as f64)]).expect("it rises");
            let room = Resources { pods: 110, ..Resources::pod(CPU, 0) };
            Arc::new(Node::new(format!("n{id}"), room, Arc::new(Profile::new(curve, None))))
        };
        let phase =
            |_| (rng.random_range(0.0..trace.len() as f64 * TRACE_STEP), UsageTracker::default(), Rises::default());
        let watched = (0..NODES).map(phase).collect();
        let snapshot = Snapshot { nodes: (0..NODES).map(node).collect(), ..Snapshot::default() };
        let policy = Policy { rebalance, solver: Solver::Greedy, ..Policy::default() };
        let mut world = Self { trace, policy, threshold, snapshot, watched, rng, pods: 0 };
        (0..SERVICES * 4).for_each(|pod| world.submit(1000, Some(format!("service-{}", pod / 4).into())));
        (0..TASKS).for_each(|_| world.submit(2000, None));
        world
    }

    /// A replica of the workload, or else a task.
    fn submit(&mut self, cpu: Millicores, replica_of: Option<Name>) {
        self.pods += 1;
        let task = replica_of.is_none().then(|| Estimate::stated(self.rng.random_range(TASK_HOURS) * HOUR));
        let spec = Arc::new(PodSpec { requests: Resources::pod(cpu, 0), replica_of, ..PodSpec::default() });
        self.snapshot.pods.push(PendingPod { task, ..PendingPod::new(self.pods.to_string(), spec, self.snapshot.now) });
    }

    fn replay(&mut self, total: &mut Score) {
        while self.snapshot.now < SCORED.end {
            let score = if SCORED.contains(&self.snapshot.now) { &mut *total } else { &mut Score::default() };
            self.end_tasks();
            self.sample(score);
            let is_hot = self.snapshot.nodes.iter().any(|node| node.usage == Usage::Overloaded);
            if !self.snapshot.pods.is_empty() || is_hot && self.policy.rebalance != Rebalance::Off {
                self.plan(score);
            }
            self.snapshot.now += STEP;
        }
    }

    fn end_tasks(&mut self) {
        let now = self.snapshot.now;
        let is_done = |pod: &&Resident| matches!(pod.role, Role::Task { expected_end } if expected_end <= now);
        for id in 0..NODES {
            while let Some(done) = self.snapshot.nodes[id].residents.iter().find(is_done).cloned() {
                Arc::make_mut(&mut self.snapshot.nodes[id]).residents.remove("", &done.name);
                self.submit(done.load, None);
            }
        }
    }

    fn sample(&mut self, score: &mut Score) {
        let (now, overload) = (self.snapshot.now, Overload::default());
        for (node, (phase, gauge, rises)) in self.snapshot.nodes.iter_mut().map(Arc::make_mut).zip(&mut self.watched) {
            let at = (now + *phase) / TRACE_STEP;
            let [before, after] = [0, 1].map(|next| self.trace[(at as usize + next) % self.trace.len()]);
            let outside = ((before + (after - before) * at.fract()) * CPU as f64) as Millicores;
            let cpu = outside + node.residents.iter().map(|pod| pod.load).sum::<Millicores>();
            let over = |above| Alarm { above, sustained_for: overload.sustained_for };
            let (threshold, alarm) = match self.threshold {
                Threshold::Fixed(load) => (load, over(load)),
                Threshold::Gap(load) => (load, over(overload.ceiling)),
                Threshold::Learned => (rises.threshold(hour_of_day(now), &overload), rises.alarm(now, &overload)),
            };
            node.threshold = threshold;
            let sample = Sample { at: now, window: 1.0, cpu };
            if let Some(outside) = gauge.read(node, Some(sample), alarm, now) {
                rises.observe(now, outside, &overload);
            }
            score.overloaded_minutes += if node.share(cpu) > overload.ceiling { STEP / 60.0 } else { 0.0 };
            score.threshold += node.threshold;
            score.samples += 1.0;
        }
    }

    fn plan(&mut self, score: &mut Score) {
        let (before, limits) = (self.snapshot.clone(), self.policy.moves);
        let plan = cycle(&before, &self.policy, 0, Stop::QUICK);
        assert_eq!(plan.violation, None);
        for placement in &plan.placements {
            let Work::Pod { pod } = placement.work else { unreachable!("there are no jobs") };
            let PendingPod { name, spec, task, .. } = before.pods[pod].clone();
            self.snapshot.pods.retain(|pending| pending.name != name);
            self.start(placement.node, name, spec, task, 0);
        }
        for planned in plan.moves {
            let (log, pod) = (Arc::make_mut(&mut self.snapshot.moves), &planned.pod);
            log.begin(&planned, &before.nodes, before.now, &limits);
            log.end(&pod.owner().expect("it was moved"), Outcome::Arrived, before.now, &limits);
            Arc::make_mut(&mut self.snapshot.nodes[planned.from]).residents.remove("", &pod.name);
            score.evictions += 1.0;
            let (estimate, restarts) = match (&pod.mobility, pod.running_since) {
                (Mobility::Task(task), Some(start)) => {
                    score.lost_core_hours += (before.now - start) / HOUR * pod.load as f64 / 1000.0;
                    (Some(task.estimate.clone()), task.restarts + 1)
                }
                _ => (None, 0),
            };
            self.start(planned.to, pod.name.clone(), planned.spec, estimate, restarts);
        }
    }

    fn start(&mut self, node: NodeId, name: Name, spec: Arc<PodSpec>, task: Option<Estimate>, restarts: u32) {
        let now = self.snapshot.now;
        let (role, mobility) = task.map_or((Role::Service, Mobility::Replica), |estimate| {
            let role = Role::Task { expected_end: now + estimate.expected() };
            let (job, spec, locality) = (name.clone(), spec.clone(), Locality::Required);
            (
                role,
                Mobility::Task(
                    RunningTask { workload: job, spec, data: None, locality, estimate, due: None, restarts }.into(),
                ),
            )
        });
        let pod = Resident {
            running_since: Some(now),
            ready: true,
            measured: true,
            mobility,
            ..Resident::new(name, spec, role)
        };
        Arc::make_mut(&mut self.snapshot.nodes[node]).residents.push(pod);
    }
}
