//! Every EnergyJob: those that run, those that have ended, and those that are not accepted.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use kube::core::DeserializeGuard;
use kube::runtime::events::EventType;
use rustc_hash::FxHashMap;
use serde_json::json;
use wattplan_planner::model::{Name, Time};

use super::run::Run;
use super::{Context, conditions};
use crate::cluster::{JobNews, JobRef, Key, TaskPod, uid};
use crate::telemetry::Metrics;
use wattplan_api::names::condition::{ACCEPTED, DEADLINE_AT_RISK, PODS_REFUSED};
use wattplan_api::{EnergyJob, EnergyJobStatus, Phase};
use wattplan_cache::convert;

/// A few bytes of a job can ask for many tasks, each of which takes memory here and time in every plan.
/// Jobs past these totals wait for others to end.
const MAX_TASKS: usize = 1_000_000;
const MAX_TASKS_PER_NAMESPACE: usize = 250_000;

#[derive(Default)]
pub struct Jobs {
    /// In a steady order, so that a seed fixes a plan.
    pub runs: BTreeMap<Key, Run>,
    ended: FxHashMap<Key, Ended>,
    /// Valid jobs that wait for room under the totals.
    deferred: FxHashMap<Key, EnergyJob>,
    /// The UID and generation of each job that has been told why it is not accepted.
    refused: FxHashMap<Key, (Name, Option<i64>)>,
    /// The tasks of each running job, of each namespace, and in all.
    sizes: (FxHashMap<Key, usize>, FxHashMap<Name, usize>, usize),
    /// A job has ended, which may make room for a deferred one.
    freed: bool,
}

struct Ended {
    id: JobRef,
    phase: Phase,
    at: Time,
    /// Unset once its deletion has been asked for.
    ttl: Option<u32>,
}

impl Jobs {
    /// The run of this very job, and not of a later one of its name.
    pub fn run(&mut self, job: &JobRef) -> Option<&mut Run> {
        self.runs.get_mut(&job.key).filter(|run| run.id.uid == job.uid)
    }

    /// Takes in changed jobs, and returns those that need tending.
    pub fn observe(&mut self, mut news: JobNews, cx: &mut Context) -> Vec<Key> {
        if std::mem::take(&mut self.freed) {
            for (key, job) in self.deferred.drain() {
                news.entry(key).or_insert(Some(DeserializeGuard(Ok(job))));
            }
        }
        // Room under the totals goes to the jobs that had it before a restart, and then to the oldest.
        let mut news: Vec<_> = news.into_iter().collect();
        news.sort_by_cached_key(|(key, job)| {
            let job = job.as_ref().and_then(|job| job.0.as_ref().ok());
            let started = job.and_then(|job| job.status.as_ref()).is_some_and(|status| status.start_time.is_some());
            (job.is_some(), !started, job.and_then(|job| job.metadata.creation_timestamp.clone()), key.clone())
        });
        let keys = news.iter().map(|(key, _)| key.clone()).collect();
        news.into_iter().for_each(|(key, job)| self.observe_one(&key, job, cx));
        keys
    }

    fn observe_one(&mut self, key: &Key, job: Option<DeserializeGuard<EnergyJob>>, cx: &mut Context) {
        let job = job.filter(|job| job.meta().deletion_timestamp.is_none());
        let current = job.as_ref().map(|job| uid(job.meta()));
        self.deferred.remove(key);
        if self.runs.get(key).is_some_and(|run| Some(&run.id.uid) != current.as_ref()) {
            self.close(key, false, cx);
        }
        if self.ended.get(key).is_some_and(|ended| Some(&ended.id.uid) != current.as_ref()) {
            self.ended.remove(key);
        }
        let Some(job) = job else { return drop(self.refused.remove(key)) };

        let (reference, identity) = (job.object_ref(&()), (uid(job.meta()), job.meta().generation));
        let status = job.0.as_ref().ok().and_then(|job| job.status.as_ref());
        let mut conditions: Vec<Condition> = status.map(|status| status.conditions.clone()).unwrap_or_default();
        let verdict = match job.0 {
            _ if !cx.cluster.scope.includes(&key.namespace) => {
                Err(("NamespaceNotServed", "wattplan's --namespaces does not list this namespace".to_owned()))
            }
            Ok(job) => self.accept(key, job, cx),
            Err(malformed) => Err(("Invalid", malformed.error)),
        };
        let Err((reason, message)) = verdict else { return drop(self.refused.remove(key)) };
        self.close(key, false, cx);
        let told = self.refused.insert(key.clone(), identity.clone()) == Some(identity);
        if !told && conditions::set(&mut conditions, ACCEPTED, false, reason, &message, cx.now) {
            let status = json!({"conditions": conditions, "waitingReason": "wattplan has not accepted it"});
            cx.chores.patch_status::<EnergyJob>(&reference, status);
            cx.chores.event(&reference, EventType::Warning, reason, &message);
        }
    }

    /// The error is a reason and a message.
    fn accept(&mut self, key: &Key, job: EnergyJob, cx: &mut Context) -> Result<(), (&'static str, String)> {
        let invalid = |fault: wattplan_api::Invalid| ("Invalid", fault.to_string());
        if let Some(run) = self.runs.get_mut(key) {
            run.update(job, cx).map_err(invalid)?;
        } else if let Some(ended) = self.ended.get_mut(key) {
            // Even if this news is from before its end.
            ended.ttl = job.spec.ttl_seconds_after_finished;
        } else if let Some(status) = job.status.as_ref().filter(|status| status.phase.is_final()) {
            self.ended.insert(key.clone(), Ended::new(&job, status, cx.now));
        } else {
            job.validate().map_err(invalid)?;
            let (_, by_namespace, total) = &self.sizes;
            let (tasks, held) = (size(&job), by_namespace.get(&key.namespace).unwrap_or(&0));
            if total + tasks > MAX_TASKS || held + tasks > MAX_TASKS_PER_NAMESPACE {
                self.deferred.insert(key.clone(), job);
                let limits = format!("{MAX_TASKS_PER_NAMESPACE} tasks in a namespace, and {MAX_TASKS} in all");
                return Err((
                    "TooManyTasks",
                    format!("it waits for other jobs to end: unfinished jobs may have {limits}"),
                ));
            }
            self.runs.insert(key.clone(), Run::new(job, cx).map_err(invalid)?);
        }
        self.recount(key);
        Ok(())
    }

    fn recount(&mut self, key: &Key) {
        let (by_job, by_namespace, total) = &mut self.sizes;
        let (old, new) = (by_job.remove(key).unwrap_or(0), self.runs.get(key).map_or(0, |run| size(run.object())));
        let held = by_namespace.remove(&key.namespace).unwrap_or(0) + new - old;
        by_job.extend((new > 0).then(|| (key.clone(), new)));
        by_namespace.extend((held > 0).then(|| (key.namespace.clone(), held)));
        *total = *total + new - old;
        self.freed |= new < old;
    }

    fn close(&mut self, key: &Key, ended: bool, cx: &mut Context) {
        if let Some(run) = self.runs.remove(key) {
            run.close(ended, cx);
            self.recount(key);
        }
    }

    /// Takes in news of a pod, and returns its job if that needs tending.
    pub fn observe_pod(&mut self, pod: Arc<TaskPod>, cx: &mut Context) -> Option<Key> {
        if !cx.cluster.scope.includes(&pod.key.namespace) && pod.deleted_by.is_none() {
            return None;
        }
        match pod.task.clone() {
            Some((job, attempt)) if let Some(run) = self.run(&job) => {
                run.observe(attempt, pod, cx);
                return Some(job.key);
            }
            Some((job, _)) if self.ended.get(&job.key).is_some_and(|ended| ended.id == job) => cx.chores.dismiss(&pod),
            _ => cx.chores.release(&pod),
        }
        None
    }

    /// Does what is due for a job, except its writes.
    pub fn tend(&mut self, key: &Key, cx: &mut Context) {
        match self.runs.get_mut(key) {
            // The answer to a write still has Events to give.
            Some(run) if run.written().phase.is_final() && !run.is_writing() => {
                self.ended.insert(key.clone(), Ended::new(run.object(), run.written(), cx.now));
                self.close(key, true, cx);
            }
            Some(run) => run.tend(cx),
            None => {}
        }
        if let Some(ended) = self.ended.get_mut(key)
            && ended.ttl.take_if(|&mut ttl| cx.is_past(ended.at + f64::from(ttl))).is_some()
        {
            cx.chores.delete_job(&ended.id);
        }
    }

    pub fn report(&self, metrics: &Metrics) {
        let phases = self.runs.values().map(|run| run.written().phase).chain(self.ended.values().map(|it| it.phase));
        let mut counts = FxHashMap::from_iter([(Phase::Queued, self.refused.len() as i64)]);
        phases.for_each(|phase| *counts.entry(phase).or_default() += 1);
        for phase in [Phase::Queued, Phase::Running, Phase::Suspended, Phase::Succeeded, Phase::Failed] {
            let name = json!(phase);
            metrics.jobs.with_label_values(&[name.as_str().unwrap_or_default()]).set(*counts.get(&phase).unwrap_or(&0));
        }
        let with = |kind| self.runs.values().filter(|run| conditions::holds(&run.written().conditions, kind)).count();
        metrics.jobs_blocked.with_label_values(&["not-accepted"]).set(self.refused.len() as i64);
        metrics.jobs_blocked.with_label_values(&["pods-refused"]).set(with(PODS_REFUSED) as i64);
        metrics.deadlines_at_risk.with_label_values(Metrics::PLAIN).set(with(DEADLINE_AT_RISK) as i64);
    }
}

fn size(job: &EnergyJob) -> usize {
    job.spec.stages().map(|stage| stage.tasks as usize).sum()
}

impl Ended {
    fn new(job: &EnergyJob, status: &EnergyJobStatus, now: Time) -> Self {
        Self {
            id: JobRef { key: Key::of(&job.metadata), uid: uid(&job.metadata) },
            phase: status.phase,
            at: status.completion_time.as_ref().map_or(now, |at| convert::time(at.0)),
            ttl: job.spec.ttl_seconds_after_finished,
        }
    }
}
