//! The cluster as its objects show it, taken to stay so for a day.

use std::sync::Arc;

use jiff::tz::TimeZone;
use k8s_openapi::api::batch::v1::CronJob;
use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_api::names::label;
use wattplan_cache::convert::{self, Batch, BatchKind, CronSchedule};
use wattplan_cache::{Cache, Key};
use wattplan_model::{
    DAY, DisruptionBudget, Estimate, HOUR, Millicores, Mobility, Node, Refusal, Resident, Residents, Role, Seconds,
    Time, Workload,
};
use wattplan_planner::Snapshot;
use wattplan_sim::assess::{Observation, ObservedPod, PodKind, Run};
use wattplan_sim::{Loads, Submission, midnight_before};

use crate::cli::input::State;
use crate::cli::output::count;

/// A CronJob with no deadline is taken to be able to wait until its next run, and this long at most.
const LONGEST_WAIT: Seconds = 12.0 * HOUR;
/// More pods than this in a day's runs would take too long to replay.
const MOST_TASKS: usize = 200_000;

pub struct Present {
    /// The nodes that are Ready, with no pods.
    pub cluster: Snapshot,
    pub pods: Vec<ObservedPod>,
    pub cache: Cache,
    pub cron_jobs: Vec<CronJob>,
    pub notes: Vec<String>,
}

impl Present {
    pub fn of(state: State) -> anyhow::Result<Self> {
        let (snapshot, cache) = state.as_opted_in()?;
        let mut notes = Vec::from_iter(state.objects.unmatched_profiles(&snapshot));
        let Snapshot { nodes, namespaces, disruption_budgets, now, .. } = snapshot;
        let (nodes, down): (Vec<_>, Vec<_>) =
            nodes.into_iter().partition(|node| node.ready && node.allocatable.cpu > 0);
        anyhow::ensure!(!nodes.is_empty(), "no node is Ready and has allocatable CPU");
        notes.extend((!down.is_empty()).then(|| format!("Left out, as not Ready: {}.", count(down.len(), "node"))));
        let mut closed = FxHashMap::<_, Vec<&DisruptionBudget>>::default();
        disruption_budgets
            .iter()
            .filter(|it| it.allowed == 0)
            .for_each(|it| closed.entry(&it.namespace).or_default().push(it));
        let mut pods = Vec::new();
        for (id, node) in nodes.iter().enumerate() {
            for pod in
                node.residents.iter().filter(|pod| !pod.terminating && cache.bound(&Key::of_resident(pod)).is_some())
            {
                let is_guarded = closed
                    .get(&pod.spec.namespace)
                    .is_some_and(|all| all.iter().any(|budget| budget.covers(&pod.spec)));
                let loads = cache
                    .samples()
                    .pods
                    .get(&Key::of_resident(pod))
                    .map_or_else(Loads::default, |&cpu| Loads::steady(cpu));
                pods.push(ObservedPod {
                    name: pod.name.clone(),
                    spec: pod.spec.clone(),
                    node: id,
                    start: 0.0,
                    end: DAY,
                    loads,
                    kind: kind(pod, is_guarded),
                });
            }
        }
        let nodes =
            nodes.iter().map(|node| Arc::new(Node { residents: Residents::default(), ..Node::clone(node) })).collect();
        let cron_jobs = state
            .objects
            .cron_jobs
            .into_iter()
            .map(|it| it.object)
            .filter(|it| it.spec.suspend != Some(true))
            .collect();
        Ok(Self {
            cluster: Snapshot { now, nodes, namespaces, disruption_budgets, ..Snapshot::default() },
            pods,
            cache,
            cron_jobs,
            notes,
        })
    }

    /// The observation, and the moment that is its time 0.
    pub fn observe(mut self, notes: &mut Vec<String>) -> anyhow::Result<(Observation, Time)> {
        let (origin, samples) = (midnight_before(self.cluster.now), self.cache.samples().clone());
        let mut node_use =
            Vec::from_iter(self.cluster.nodes.iter().map(|node| Some(samples.nodes.get(&node.name)?.cpu)));
        if samples.nodes.is_empty() && samples.pods.is_empty() {
            notes.push("No CPU use was measured, so pods count by their requests. Install metrics-server, or give --prometheus-url.".into());
        }
        let scheduled = self.scheduled(origin, notes);
        // Their runs are replayed, so those that happen to run now must not count too.
        let replayed = FxHashSet::from_iter(
            scheduled.iter().filter_map(|(run, it)| Some((&it.workload.namespace, run.cron_job.as_ref()?))),
        );
        let is_replayed = |pod: &mut ObservedPod| {
            let key = Key { namespace: pod.spec.namespace.clone(), name: pod.name.clone() };
            let job = self.cache.pod(&key).and_then(|pod| {
                self.cache.batch(&(BatchKind::Job, Key { name: pod.batch_job.clone()?, ..key.clone() }))
            });
            job.and_then(|job| job.cron_job.as_ref()).is_some_and(|name| replayed.contains(&(&key.namespace, name)))
        };
        for pod in self.pods.extract_if(.., is_replayed) {
            let load: Millicores = if pod.loads.0.is_empty() { 0 } else { pod.loads.at(0.0) };
            node_use[pod.node].iter_mut().for_each(|cpu| *cpu -= load);
        }
        Ok((Observation { cluster: self.cluster, node_use, pods: self.pods, scheduled, until: DAY }, origin))
    }

    /// A day's runs of the CronJobs that could wait, and whose duration is known.
    fn scheduled(&self, origin: Time, notes: &mut Vec<String>) -> Vec<(Arc<Run>, Submission)> {
        let (mut durations, mut all, mut unknown, mut tasks) = (Arc::default(), Vec::new(), 0, 0);
        self.cache.learn_from(self.cache.batches().map(|(_, batch)| &**batch), &mut durations);
        for cron_job in &self.cron_jobs {
            let Ok(schedule) = CronSchedule::of(cron_job) else { continue };
            let next = |&time: &Time| schedule.next_after(time, &TimeZone::UTC);
            let times = std::iter::successors(next(&(origin - 1.0)), next).take_while(|&time| time < origin + DAY);
            // One that runs more often than hourly gains nothing by waiting, and the pods that it has now stand for it.
            let times = Vec::from_iter(times.take(25));
            for &time in times.iter().filter(|_| times.len() <= 24) {
                let run = self.run_of(cron_job, time, next(&time).map(|next| next - time));
                let Some(batch) = Batch::of_job(&convert::run_of(cron_job, time), self.cache.catalog()) else { break };
                let workload = self
                    .cache
                    .batch_workload(&batch, true, &durations, time)
                    .filter(|it| it.pod_sets[0].estimate.is_known());
                tasks += workload.as_ref().map_or(0, |it| it.pod_sets[0].waiting.len());
                let Some(mut workload) = workload.filter(|it| {
                    tasks <= MOST_TASKS && it.parallelism != Some(0) && !it.pod_sets[0].waiting.is_empty()
                }) else {
                    unknown += 1;
                    break;
                };
                workload.pod_sets[0].estimate = Estimate::stated(workload.pod_sets[0].estimate.expected());
                let (created, deadline) = (time - origin, run.deadline.map(|deadline| time - origin + deadline));
                let workload = Workload { created, deadline, suspended: false, ..workload };
                all.push((Arc::new(run), Submission { workload, duration_factor: 1.0, kinds: vec![batch.history] }));
            }
        }
        notes.extend((unknown > 0).then(|| {
            format!(
                "Left out, for want of three finished runs or an estimate: {}. Give --prometheus-url to count them.",
                count(unknown, "CronJob")
            )
        }));
        all
    }

    /// A run of a CronJob at this time, with its own deadline or else one that is assumed.
    pub fn run_of(&self, cron_job: &CronJob, time: Time, until_next: Option<Seconds>) -> Run {
        let job = convert::run_of(cron_job, time);
        let stated =
            Batch::of_job(&job, self.cache.catalog()).and_then(|batch| Some(self.cache.deadline(&batch, time)? - time));
        let assumed = assumed_deadline(until_next).filter(|_| convert::label(&job.metadata, label::DEADLINE).is_none());
        let cron_job = Some(convert::name(&cron_job.metadata));
        Run { name: convert::name(&job.metadata), cron_job, deadline: stated.or(assumed), is_assumed: stated.is_none() }
    }
}

/// In whole hours.
pub fn assumed_deadline(until_next: Option<Seconds>) -> Option<Seconds> {
    Some((until_next.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT) / HOUR).floor() * HOUR).filter(|&wait| wait > 0.0)
}

/// A pod of a Job need not move, since it ends, and the next is placed afresh.
fn kind(pod: &Resident, is_guarded: bool) -> PodKind {
    match pod.mobility {
        _ if pod.role == Role::Daemon => PodKind::Daemon,
        Mobility::Fixed(Refusal::CountsAsFailure | Refusal::Suspended) | Mobility::Batch(_) | Mobility::Task(_) => {
            PodKind::Replica
        }
        Mobility::Fixed(refusal) => PodKind::Fixed(refusal),
        Mobility::Replica if is_guarded => PodKind::Fixed(Refusal::DisruptionBudget),
        Mobility::Replica => PodKind::Replica,
    }
}
