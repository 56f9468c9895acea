//! One cycle: a snapshot, a plan made away from the loop, and the part of it that still holds.

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use serde_json::json;
use wattplan_planner::model::{Job, Name, Snapshot, StageKind};
use wattplan_planner::{Level, Memory, Placement, Plan, Policy, Rebalance, Stop, Wait, Work, cycle};

use super::Context;
use super::chores::PodChore;
use super::jobs::Jobs;
use super::rebalancer::Rebalancer;
use super::run::{Forecast, starts_alike};
use crate::cluster::{JobRef, Key, Promise, Version};
use crate::telemetry::Metrics;
use wattplan_api::names::{annotation, label};
use wattplan_cache::convert;

/// The most task pods that wait for room in one namespace at one priority, so that no tenant floods kube-scheduler
/// and no backlog keeps a higher priority from preempting.
const MAX_UNPINNED: usize = 200;
/// Placements are rechecked and promised this many at a time, so that the extender gets the state in between.
const CHUNK: usize = 128;
/// From the reason that tells a job's owner the most to the one that tells the least.
const WAITS: [&str; 6] = ["suspended", "no-room", "held", "better-node-busy", "parallelism", "earlier-stage"];

fn rank(wait: &Wait) -> usize {
    match wait {
        Wait::Suspended => 0,
        Wait::NoRoom { .. } => 1,
        Wait::Held { .. } => 2,
        Wait::BetterNodeBusy => 3,
        Wait::Parallelism => 4,
        Wait::EarlierStage => 5,
    }
}

pub struct Cycle {
    pub snapshot: Snapshot,
    /// Moves are planned too.
    pub rebalances: bool,
    /// Of the nodes in the snapshot.
    version: Version,
    /// Each of the snapshot's jobs, with its model at the time.
    jobs: Vec<(JobRef, Arc<Job>)>,
    /// The UID of each of the snapshot's pods.
    pods: Vec<Name>,
    pub plan: Plan,
}

impl Cycle {
    pub fn new(jobs: &Jobs, memory: Memory, rebalancer: &mut Rebalancer, cx: &Context) -> Self {
        let (rebalances, mut snapshot, version, mut pods) = {
            let mut state = cx.cluster.state();
            state.outdated = false;
            let for_moves = rebalancer.snapshot(&state, cx);
            let (rebalances, pods) = (for_moves.is_some(), state.unplaced(cx.now));
            let has_work = !pods.is_empty() || !jobs.runs.is_empty();
            let snapshot = for_moves.or_else(|| has_work.then(|| state.snapshot(cx.now)));
            (rebalances, snapshot.unwrap_or_default(), state.nodes.version(), pods)
        };
        pods.sort_by(|(a, _), (b, _)| a.created.total_cmp(&b.created).then_with(|| a.name.cmp(&b.name)));
        let uids;
        (snapshot.pods, uids) = pods.into_iter().unzip();
        snapshot.jobs = jobs.runs.values().map(|run| run.outstanding()).collect();
        snapshot.memory = memory;
        let jobs = jobs.runs.values().map(|run| (run.id.clone(), run.model().clone())).collect();
        Self { snapshot, rebalances, version, jobs, pods: uids, plan: Plan::default() }
    }

    /// Makes the plan. This blocks.
    pub fn solve(mut self, policy: &Policy, seed: u64, stop: Stop, metrics: &Metrics) -> Self {
        if self.snapshot.jobs.is_empty() && self.snapshot.pods.is_empty() && !self.rebalances {
            self.plan.memory = self.snapshot.memory.clone();
        } else {
            let began = Instant::now();
            let rebalance = if self.rebalances { policy.rebalance } else { Rebalance::Off };
            self.plan = cycle(&self.snapshot, &Policy { rebalance, ..policy.clone() }, seed, stop);
            metrics.plan_seconds.with_label_values(Metrics::PLAIN).observe(began.elapsed().as_secs_f64());
        }
        metrics.while_leading(|| self.report(metrics));
        self
    }

    fn report(&self, metrics: &Metrics) {
        if let Some(violation) = &self.plan.violation {
            tracing::error!("part of a plan was dropped, through a fault in wattplan: {violation}");
            metrics.plan_violations.with_label_values(Metrics::PLAIN).inc();
        }
        if !self.plan.placements.is_empty() {
            metrics.plans.with_label_values(&[self.plan.search.winner.name()]).inc();
        }
        let (mut by_reason, mut by_level) = ([0; WAITS.len()], [0; Level::ALL.len()]);
        for waiting in &self.plan.waiting {
            by_reason[rank(&waiting.reason)] += waiting.work.len() as i64;
            if let Some(&Work::Task { job, .. }) = waiting.work.first()
                && let Some(level) = self.plan.outlooks[job].level
                && !matches!(waiting.reason, Wait::Suspended | Wait::EarlierStage)
            {
                by_level[level as usize] += waiting.work.len() as i64;
            }
        }
        WAITS.iter().zip(by_reason).for_each(|(reason, count)| metrics.waiting.with_label_values(&[reason]).set(count));
        for (level, count) in Level::ALL.iter().zip(by_level) {
            metrics.queue.with_label_values(&[level.name()]).set(count);
        }
    }

    /// What the plan would do, as pairs of work and node.
    pub fn placements(&self) -> impl Iterator<Item = (String, Name)> {
        let placements = self.plan.placements.iter();
        placements.map(|placed| (placed.work.name(&self.snapshot), self.snapshot.nodes[placed.node].name.clone()))
    }

    /// Acts on the plan, and returns the jobs that need tending.
    pub fn commit(&self, jobs: &mut Jobs, cx: &mut Context) -> Vec<Key> {
        let current = self.jobs.iter().map(|(id, planned)| {
            jobs.run(id).is_some_and(|run| Arc::ptr_eq(run.model(), planned) || starts_alike(run.model(), planned))
        });
        let current: Vec<_> = current.collect();
        let mut touched = vec![false; self.jobs.len()];
        self.place(jobs, &current, &mut touched, cx);
        self.ask_for_room(jobs, &current, &mut touched, cx);
        for (job, forecast) in self.forecasts().into_iter().enumerate().filter(|&(job, _)| current[job]) {
            touched[job] |= jobs.run(&self.jobs[job].0).is_some_and(|run| run.set_forecast(forecast, cx));
        }
        self.jobs.iter().zip(touched).filter(|(_, touched)| *touched).map(|((id, _), _)| id.key.clone()).collect()
    }

    /// Makes the placements whose node has taken nothing else since the snapshot, and whose work still waits.
    fn place(&self, jobs: &mut Jobs, current: &[bool], touched: &mut [bool], cx: &mut Context) {
        let Self { snapshot, plan, .. } = self;
        let (valid, outdated): (Vec<&Placement>, Vec<_>) = {
            let nodes = &cx.cluster.state().nodes;
            plan.placements
                .iter()
                .partition(|placed| nodes.is_as_roomy(&snapshot.nodes[placed.node].name, self.version))
        };
        cx.metrics.deviations.with_label_values(&["outdated"]).inc_by(outdated.len() as u64);
        cx.replan |= !outdated.is_empty();

        for chunk in valid.chunks(CHUNK) {
            let mut state = cx.cluster.state();
            for &&Placement { work, node, reason } in chunk {
                let (node, reason) = (&snapshot.nodes[node], reason.to_string());
                match work {
                    Work::Task { job, .. } => {
                        let run = jobs.run(&self.jobs[job].0).filter(|_| current[job]);
                        let started =
                            run.is_some_and(|run| run.start(self.task(work), node, reason, &mut state, cx.now));
                        touched[job] |= started;
                        cx.replan |= !started;
                    }
                    Work::Pod { pod } if !state.is_unplaced(&self.key(pod), &self.pods[pod]) => {}
                    Work::Pod { pod } => {
                        let (key, uid, pod) = (self.key(pod), &self.pods[pod], &snapshot.pods[pod]);
                        if pod.task.is_some() {
                            let at = k8s_openapi::jiff::Timestamp::now();
                            cx.chores.pod(&key, uid, PodChore::Annotate(json!({annotation::PLANNED_AT: at})));
                        }
                        state.promise(&key, Promise::new(pod, Some(uid.clone()), node, reason, cx.now), cx.now);
                    }
                }
            }
            parking_lot::MutexGuard::unlock_fair(state);
        }
        let mut state = cx.cluster.state();
        for work in plan.waiting.iter().flat_map(|waiting| &waiting.work) {
            if let &Work::Pod { pod } = work {
                state.mark_planned(&self.key(pod));
            }
        }
    }

    /// Gives unpinned pods to some of the tasks that should start and fit nowhere.
    fn ask_for_room(&self, jobs: &mut Jobs, current: &[bool], touched: &mut [bool], cx: &mut Context) {
        let mut short =
            self.plan.waiting.iter().filter(|waiting| matches!(waiting.reason, Wait::NoRoom { .. })).peekable();
        if short.peek().is_none() {
            return;
        }
        let tier = |job: &Job| (job.namespace.clone(), job.stages.iter().map(|stage| stage.spec.priority).max());
        let mut allowances = FxHashMap::default();
        for run in jobs.runs.values() {
            let allowance = allowances.entry(tier(run.model())).or_insert(MAX_UNPINNED);
            *allowance = allowance.saturating_sub(run.unpinned());
        }
        let mut by_job = std::collections::BTreeMap::<usize, Vec<_>>::new();
        for waiting in short {
            if let Some(&Work::Task { job, .. }) = waiting.work.first() {
                by_job.entry(job).or_default().push(&waiting.work);
            }
        }
        for (job, groups) in by_job {
            if let Some(run) = jobs.run(&self.jobs[job].0).filter(|_| current[job])
                && let Some(allowance) = allowances.get_mut(&tier(run.model())).filter(|allowance| **allowance > 0)
            {
                let (tasks, before) = (groups.into_iter().flatten().map(|&work| self.task(work)), *allowance);
                if let Some(later) = run.ask_for_room(tasks, allowance, cx.now) {
                    cx.is_past(later);
                }
                touched[job] |= *allowance < before;
            }
        }
    }

    fn forecasts(&self) -> Vec<Forecast> {
        let mut forecasts: Vec<_> =
            self.plan.outlooks.iter().map(|&outlook| Forecast { outlook, wait: None }).collect();
        let jobs = self.jobs.iter().enumerate();
        let by_name: FxHashMap<_, _> = jobs.map(|(at, (id, _))| ((&id.key.namespace, &id.key.name), at)).collect();
        let job_of = |work: Work| match work {
            Work::Task { job, .. } => Some(job),
            Work::Pod { pod } => {
                let pod = Some(&self.snapshot.pods[pod]).filter(|pod| pod.task.is_some())?;
                by_name.get(&(&pod.spec.namespace, pod.spec.labels.get(label::JOB)?)).copied()
            }
        };
        let order = |wait: &Wait| {
            (rank(wait), if let Wait::Held { until } = wait { Some(convert::timestamp(*until)) } else { None })
        };
        for waiting in &self.plan.waiting {
            if let Some(forecast) = waiting.work.first().and_then(|&work| forecasts.get_mut(job_of(work)?))
                && forecast.wait.as_ref().is_none_or(|wait| order(&waiting.reason) < order(wait))
            {
                forecast.wait = Some(waiting.reason.clone());
            }
        }
        forecasts
    }

    fn key(&self, pod: usize) -> Key {
        let pod = &self.snapshot.pods[pod];
        Key { namespace: pod.spec.namespace.clone(), name: pod.name.clone() }
    }

    fn task(&self, work: Work) -> (StageKind, u32) {
        let Work::Task { job, stage, task } = work else { unreachable!("tasks and pods wait in separate groups") };
        let stage = &self.snapshot.jobs[job].stages[stage];
        (stage.kind, stage.waiting[task].index)
    }
}
