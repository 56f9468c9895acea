//! One cycle: a snapshot, a plan made away from the loop, and the part of it that still holds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_api::StageKind;
use wattplan_cache::convert::JobRef;
use wattplan_cache::{BatchKey, Key, Version, convert};
use wattplan_model::{Name, Node, Workload};
use wattplan_planner::{Level, Memory, Placement, Plan, Policy, Rebalance, Snapshot, Stop, Wait, Work, cycle};

use super::holds::Holds;
use super::workloads::{JobState, Prediction, Workloads, starts_alike};
use super::{Context, Settings};
use crate::telemetry::Metrics;

/// The most task pods that wait for room in one tier, so that no tenant floods kube-scheduler.
const MAX_UNPINNED: usize = 200;

/// From the reason that tells a job's owner the most to the one that tells the least.
const WAITS: [&str; 6] = ["suspended", "no-room", "held", "better-node-busy", "parallelism", "earlier-stage"];

fn rank(wait: &Wait) -> usize {
    match wait {
        Wait::Suspended => 0,
        Wait::NoRoom { .. } | Wait::TooFewFit => 1,
        Wait::Held { .. } => 2,
        Wait::BetterNodeBusy => 3,
        Wait::Parallelism => 4,
        Wait::EarlierSet(_) => 5,
    }
}

/// Jobs that share an allowance of unpinned pods. No backlog may keep a higher priority from preempting, or a deadline
/// or work that could run from asking for room.
#[derive(PartialEq, Eq, Hash)]
struct Tier<'a> {
    namespace: &'a Name,
    priority: Option<i32>,
    has_deadline: bool,
    fits_nowhere: bool,
}

pub struct Cycle {
    pub snapshot: Snapshot,
    /// Moves are planned too.
    pub rebalances: bool,
    /// Of the nodes in the snapshot.
    version: Version,
    /// Each of the snapshot's jobs, with its model at the time.
    jobs: Vec<(JobRef, Arc<Workload>)>,

    /// The same for the held Jobs and pods, which follow those in the snapshot.
    held: Vec<(BatchKey, Arc<Workload>)>,
    pub plan: Plan,
}

impl Cycle {
    pub(super) fn new(workloads: &Workloads, holds: &Holds, memory: Memory, rebalances: bool, cx: &Context) -> Self {
        let jobs = || workloads.running.values();
        let held = Vec::from_iter(holds.held().map(|(key, model)| (key.clone(), model.clone())));
        let all = jobs().map(|job| job.remaining(cx)).chain(held.iter().map(|(_, model)| Workload::clone(model)));
        let mut snapshot = Snapshot { memory, ..cx.cache.snapshot(cx.now, all.collect()) };
        if rebalances {
            cx.cache.prepare_for_moves(&mut snapshot, |node| cx.settings.may_move_from(node));
            snapshot.moves = cx.history.moves.clone();
        }
        let jobs = jobs().map(|job| (job.id.clone(), job.model().clone())).collect();
        Self { snapshot, rebalances, version: cx.cache.nodes.version(), jobs, held, plan: Plan::default() }
    }

    /// Makes the plan. This blocks.
    pub fn solve(mut self, Settings { policy, seed, .. }: &Settings, stop: Stop, metrics: &Metrics) -> Self {
        let switches = self.snapshot.nodes.iter().any(|node| node.profile.control.is_some());
        if self.snapshot.workloads.is_empty() && self.snapshot.pods.is_empty() && !self.rebalances && !switches {
            self.plan.memory = self.snapshot.memory.clone();
        } else {
            let began = Instant::now();
            let rebalance = if self.rebalances { policy.rebalance } else { Rebalance::Off };
            self.plan = cycle(&self.snapshot, &Policy { rebalance, ..policy.clone() }, *seed, stop);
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
            if let Some(&Work::Task { workload: job, .. }) = waiting.work.first()
                && let Some(level) = self.plan.outlooks[job].level
                && !matches!(waiting.reason, Wait::Suspended | Wait::EarlierSet(_))
            {
                by_level[level as usize] += waiting.work.len() as i64;
            }
        }
        WAITS.iter().zip(by_reason).for_each(|(reason, count)| metrics.waiting.with_label_values(&[reason]).set(count));
        for (level, count) in Level::ALL.iter().zip(by_level) {
            metrics.queue.with_label_values(&[level.name()]).set(count);
        }
    }

    /// Logs what the plan would do, but for the work that the last one would have placed too.
    pub(super) fn log_intents(&self, last: &mut FxHashSet<String>) {
        let Self { snapshot, plan, .. } = self;
        let told = std::mem::take(last);
        for placed in &plan.placements {
            let (work, node) = (placed.work.name(snapshot), snapshot.nodes[placed.node].name.clone());
            if !told.contains(&work) {
                tracing::info!(work, node = &*node, "would place");
            }
            last.insert(work);
        }
        for planned in &plan.moves {
            let (pod, [from, to]) =
                (Key::of_resident(&planned.pod), [planned.from, planned.to].map(|id| &snapshot.nodes[id].name));
            tracing::info!("would move {pod} from {from} to {to}: {}", planned.reason);
        }
    }

    /// Acts on the plan.
    pub(super) fn commit(&self, workloads: &mut Workloads, holds: &mut Holds, cx: &mut Context) {
        let is_current = |(id, planned): &(JobRef, Arc<Workload>)| {
            workloads.get(id).is_some_and(|job| Arc::ptr_eq(job.model(), planned) || starts_alike(job.model(), planned))
        };
        let mut commit = Commit { cycle: self, current: self.jobs.iter().map(is_current).collect(), workloads };
        let mut starts = commit.place(cx);
        commit.ask_for_room(cx);
        for (at, prediction) in self.predictions().into_iter().enumerate() {
            commit.update(at, |job| job.set_prediction(prediction, cx));
        }
        for ((at, hold), (key, model)) in
            self.plan.holds().into_iter().enumerate().skip(self.jobs.len()).zip(&self.held)
        {
            holds.commit(key, model, hold, starts.remove(&at).into_iter().flatten(), cx);
        }
    }

    fn predictions(&self) -> Vec<Prediction> {
        let mut predictions: Vec<_> =
            self.plan.outlooks.iter().map(|&outlook| Prediction { outlook, wait: None }).collect();
        let order = |wait: &Wait| {
            (rank(wait), if let Wait::Held { until, .. } = wait { Some(convert::timestamp(*until)) } else { None })
        };
        for waiting in &self.plan.waiting {
            if let Some(&Work::Task { workload, .. }) = waiting.work.first()
                && predictions[workload].wait.as_ref().is_none_or(|wait| order(&waiting.reason) < order(wait))
            {
                predictions[workload].wait = Some(waiting.reason.clone());
            }
        }
        predictions
    }

    fn key(&self, pod: usize) -> Key {
        let pod = &self.snapshot.pods[pod];
        Key { namespace: pod.spec.namespace.clone(), name: pod.name.clone() }
    }

    fn task(&self, work: Work) -> (StageKind, u32) {
        let Work::Task { workload, set, task } = work else { unreachable!("tasks and pods wait in separate groups") };
        (StageKind::ALL[set], self.snapshot.workloads[workload].pod_sets[set].waiting[task].index)
    }

    fn tier(&self, at: usize) -> Tier<'_> {
        let Workload { namespace, pod_sets, deadline, .. } = &self.snapshot.workloads[at];
        let priority = pod_sets.iter().map(|set| set.spec.priority).max();
        Tier {
            namespace,
            priority,
            has_deadline: deadline.is_some(),
            fits_nowhere: self.plan.outlooks[at].fits_nowhere,
        }
    }
}

/// A plan, and the jobs as they are now.
struct Commit<'a> {
    cycle: &'a Cycle,
    workloads: &'a mut Workloads,
    /// By the snapshot's workload: it is still as it was planned.
    current: Vec<bool>,
}

impl<'a> Commit<'a> {
    /// Changes a job that is still as it was planned, and has it reconciled if the change says so.
    fn update(&mut self, at: usize, change: impl FnOnce(&mut JobState) -> bool) -> bool {
        let Some((id, _)) = self.cycle.jobs.get(at) else { return false };
        let changed = self.current[at] && self.workloads.get(id).is_some_and(change);
        if changed {
            self.workloads.mark_dirty(id.key.clone());
        }
        changed
    }

    /// Makes the placements whose node has taken nothing else since the snapshot, and whose work still waits.
    /// Returns those of held work, by workload, each with its reason.
    fn place(&mut self, cx: &mut Context) -> FxHashMap<usize, Vec<(&'a Node, String)>> {
        let mut starts = FxHashMap::<_, Vec<_>>::default();
        let cycle @ Cycle { snapshot, plan, version, .. } = self.cycle;
        let is_valid = |placed: &&Placement| cx.cache.nodes.is_as_roomy(&snapshot.nodes[placed.node].name, *version);
        let (valid, outdated): (Vec<_>, Vec<_>) = plan.placements.iter().partition(is_valid);
        cx.metrics.deviations.with_label_values(&["outdated"]).inc_by(outdated.len() as u64);
        cx.replan_if(!outdated.is_empty());
        for &Placement { work, node, reason } in valid {
            let (node, reason) = (&snapshot.nodes[node], reason.to_string());
            match work {
                Work::Task { workload, .. } if workload >= cycle.jobs.len() => {
                    starts.entry(workload).or_default().push((&**node, reason))
                }
                Work::Task { workload, .. } => {
                    let started = self.update(workload, |job| job.start(cycle.task(work), node, reason, cx));
                    cx.replan_if(!started);
                }
                // A later pod of its name may need other room.
                Work::Pod { pod }
                    if cx
                        .cache
                        .pod(&cycle.key(pod))
                        .is_some_and(|it| it.created == Some(snapshot.pods[pod].created)) =>
                {
                    cx.cache.reserve_for_unplaced(&cycle.key(pod), node, reason, cx.now);
                }
                Work::Pod { .. } => {}
            }
        }
        for work in plan.waiting.iter().flat_map(|waiting| &waiting.work) {
            if let &Work::Pod { pod } = work {
                cx.cache.mark_planned(&cycle.key(pod));
            }
        }
        starts
    }

    /// Gives unpinned pods to some of the tasks that should start and have no room, the nearest deadlines first.
    fn ask_for_room(&mut self, cx: &mut Context) {
        let (cycle, mut short) = (self.cycle, BTreeMap::<_, Vec<_>>::new());
        for waiting in cycle.plan.waiting.iter().filter(|waiting| matches!(waiting.reason, Wait::NoRoom { .. })) {
            if let Some(&Work::Task { workload: at, .. }) = waiting.work.first() {
                let workload = &cycle.snapshot.workloads[at];
                short
                    .entry((workload.deadline.unwrap_or(workload.created) as i64, at))
                    .or_default()
                    .push(&waiting.work);
            }
        }
        if short.is_empty() {
            return;
        }
        let mut taken = FxHashMap::<_, usize>::default();
        for (at, (id, _)) in cycle.jobs.iter().enumerate() {
            *taken.entry(cycle.tier(at)).or_default() += self.workloads.get(id).map_or(0, |job| job.unpinned());
        }
        for ((_, at), lists) in short {
            let (taken, tasks) =
                (taken.entry(cycle.tier(at)).or_default(), lists.into_iter().flatten().map(|&work| cycle.task(work)));
            self.update(at, |job| {
                let given = job.ask_for_room(tasks, MAX_UNPINNED.saturating_sub(*taken), cx);
                *taken += given;
                given > 0
            });
        }
    }
}
