//! Every EnergyJob: those that run, those that have ended, and those that are not accepted.

mod job;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::{Arc, Weak};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use kube::core::DeserializeGuard;
use kube::runtime::events::EventType;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;
use wattplan_api::names::condition::{ACCEPTED, DEADLINE_AT_RISK, PODS_REFUSED, PODS_STUCK};
use wattplan_api::{EnergyJob, EnergyJobStatus, Invalid, Phase};
use wattplan_cache::Key;
use wattplan_cache::convert::{self, JobRef, TaskPod, uid};
use wattplan_forecast::Durations;
use wattplan_model::{Name, Time};

pub use self::job::{Created, JobState, Launch, Prediction, StatusWrite, WriteResult, Written, starts_alike};
use super::action::job_reference;
use super::{Action, Context, Reply, Write, conditions};
use crate::telemetry::Metrics;

const CREATES_IN_FLIGHT: usize = 64;
/// A few bytes of a job can ask for many tasks, each of which takes memory here and time in every plan.
/// Jobs past these totals wait for others to end.
const MAX_TASKS: usize = 1_000_000;
const MAX_TASKS_PER_NAMESPACE: usize = 250_000;

#[derive(Default)]
pub struct Workloads {
    /// In a steady order, so that a seed fixes a plan.
    pub running: BTreeMap<Key, JobState>,
    ended: FxHashMap<Key, Ended>,
    /// Valid jobs that wait for room under the totals.
    deferred: FxHashMap<Key, EnergyJob>,
    /// The UID and generation of each job that has been told why it is not accepted.
    refused: FxHashMap<Key, (Name, Option<i64>)>,
    /// The tasks of each running job, of each namespace, and in all.
    sizes: (FxHashMap<Key, usize>, FxHashMap<Name, usize>, usize),
    /// A job has ended, which may make room for a deferred one.
    freed: bool,
    /// The jobs to reconcile next.
    dirty: FxHashSet<Key>,
    /// The jobs that may have pods to create. They take turns, so that a large one delays no other.
    turns: VecDeque<Key>,
    in_turn: FxHashSet<Key>,
    creating: usize,
    /// The durations that the jobs have been told of. Any change to them leaves this dangling.
    told: Weak<Durations>,
}

/// Why wattplan does not run a job.
#[derive(Debug, thiserror::Error)]
enum NotAccepted {
    #[error("wattplan's --namespaces does not list this namespace")]
    NamespaceNotServed,
    #[error("{0}")]
    Invalid(#[from] Invalid),
    #[error(
        "it waits for other jobs to end: unfinished jobs may have {MAX_TASKS_PER_NAMESPACE} tasks in a namespace, and {MAX_TASKS} in all"
    )]
    TooManyTasks,
}

impl NotAccepted {
    fn reason(&self) -> &'static str {
        match self {
            Self::NamespaceNotServed => "NamespaceNotServed",
            Self::Invalid(_) => "Invalid",
            Self::TooManyTasks => "TooManyTasks",
        }
    }
}

struct Ended {
    id: JobRef,
    phase: Phase,
    at: Time,
    /// Unset once its deletion has been asked for.
    ttl: Option<u32>,
}

impl Workloads {
    /// This very job, and not a later one of its name.
    pub fn get(&mut self, job: &JobRef) -> Option<&mut JobState> {
        self.running.get_mut(&job.key).filter(|state| state.id.uid == job.uid)
    }

    pub fn mark_dirty(&mut self, job: Key) {
        self.dirty.insert(job);
    }

    /// Takes in the changes to jobs and their pods, and does what is due for each job that needs it.
    pub fn reconcile(&mut self, cx: &mut Context) {
        self.observe_jobs(cx);
        for pod in mem::take(&mut cx.cache.changes.task_pods) {
            self.observe_pod(pod, cx);
        }
        for key in mem::take(&mut self.dirty) {
            let requeue_at = self.reconcile_job(&key, cx);
            cx.actions.push(Action::Requeue(key, requeue_at));
        }
    }

    /// `others_at_risk` counts the deadlines at risk of work that is no EnergyJob.
    pub fn tick(&mut self, others_at_risk: usize, cx: &mut Context) {
        cx.down = cx.cache.nodes.down();
        let expired = cx.cache.expire_reservations(cx.now);
        cx.metrics.deviations.with_label_values(&["expired"]).inc_by(expired as u64);
        if expired > 0 || !cx.down.is_empty() {
            self.dirty.extend(self.running.keys().cloned());
        }
        if self.told.as_ptr() != Arc::as_ptr(&cx.history.durations) {
            self.told = Arc::downgrade(&cx.history.durations);
            self.running.values_mut().for_each(|job| job.relearn(cx));
        }
        let (claims, admission) = (mem::take(&mut cx.cache.changes.claims), mem::take(&mut cx.cache.changes.admission));
        for (key, job) in self.running.iter_mut().filter(|(_, job)| admission || claims && job.uses_claims()) {
            job.rebuild(admission, cx);
            self.dirty.insert(key.clone());
        }
        self.report(others_at_risk, &cx.metrics);
    }

    pub fn record_usage(&self, cx: &mut Context) {
        self.running.values().for_each(|job| job.record_usage(cx));
    }

    pub fn take_reply(&mut self, reply: Reply, cx: &mut Context) {
        let (Reply::Created(id, _) | Reply::DryRun(id, _) | Reply::Written(id, _)) = &reply else { return };
        let id = id.clone();
        self.creating -= usize::from(matches!(reply, Reply::Created(..)));
        match (self.get(&id), reply) {
            (Some(job), Reply::Created(_, created)) => job.launched(created, cx),
            (Some(job), Reply::DryRun(_, pods)) => job.end_dry_run(pods, cx),
            (Some(job), Reply::Written(_, written)) => job.wrote(written, cx),
            _ => {}
        }
        self.give_turn(&id.key);
        self.dirty.insert(id.key);
    }

    pub fn give_turn(&mut self, job: &Key) {
        if self.in_turn.insert(job.clone()) {
            self.turns.push_back(job.clone());
        }
    }

    pub fn create_pods(&mut self, cx: &mut Context) {
        while self.creating < CREATES_IN_FLIGHT
            && let Some(key) = self.turns.pop_front()
        {
            match self.running.get_mut(&key).and_then(|job| job.next_launch(cx)) {
                Some(launch) => {
                    cx.actions.push(Action::CreatePod(launch));
                    self.creating += 1;
                    self.turns.push_back(key);
                }
                None => drop(self.in_turn.remove(&key)),
            }
        }
    }

    fn observe_jobs(&mut self, cx: &mut Context) {
        let mut news = mem::take(&mut cx.cache.changes.jobs);
        if mem::take(&mut self.freed) {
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
        self.dirty.extend(news.iter().map(|(key, _)| key.clone()));
        news.into_iter().for_each(|(key, job)| self.observe_one(&key, job, cx));
    }

    fn observe_one(&mut self, key: &Key, job: Option<DeserializeGuard<EnergyJob>>, cx: &mut Context) {
        let job = job.filter(|job| job.meta().deletion_timestamp.is_none());
        let current = job.as_ref().map(|job| uid(job.meta()));
        self.deferred.remove(key);
        if self.running.get(key).is_some_and(|state| Some(&state.id.uid) != current.as_ref()) {
            self.close(key, false, cx);
        }
        if self.ended.get(key).is_some_and(|ended| Some(&ended.id.uid) != current.as_ref()) {
            self.ended.remove(key);
        }
        let Some(job) = job else { return drop(self.refused.remove(key)) };

        let (reference, identity) = (job.object_ref(&()), (uid(job.meta()), job.meta().generation));
        let status = job.0.as_ref().ok().and_then(|job| job.status.as_ref());
        let mut conditions: Vec<Condition> = status.map(|status| status.conditions.clone()).unwrap_or_default();
        let accepted = match job.0 {
            _ if !cx.cache.scope().includes(&key.namespace) => Err(NotAccepted::NamespaceNotServed),
            Ok(job) => self.accept(key, job, cx),
            Err(malformed) => Err(Invalid::new(".", malformed.error).into()),
        };
        let Err(refusal) = accepted else { return drop(self.refused.remove(key)) };
        let (reason, message) = (refusal.reason(), refusal.to_string());
        self.close(key, false, cx);
        let told = self.refused.insert(key.clone(), identity.clone()) == Some(identity);
        if !told && conditions::set(&mut conditions, ACCEPTED, false, reason, &message, cx.now) {
            let status = json!({"conditions": conditions, "waitingReason": "wattplan has not accepted it"});
            cx.write(reference.clone(), Write::Status(status));
            cx.event(&reference, EventType::Warning, reason, &message);
        }
    }

    fn accept(&mut self, key: &Key, job: EnergyJob, cx: &mut Context) -> Result<(), NotAccepted> {
        if let Some(state) = self.running.get_mut(key) {
            state.update(job, cx)?;
        } else if let Some(ended) = self.ended.get_mut(key) {
            // Even if this news is from before its end.
            ended.ttl = job.spec.ttl_seconds_after_finished;
        } else if let Some(status) = job.status.as_ref().filter(|status| status.phase.is_final()) {
            self.ended.insert(key.clone(), Ended::new(&job, status, cx.now));
        } else {
            job.validate()?;
            let (_, by_namespace, total) = &self.sizes;
            let (tasks, held) = (size(&job), by_namespace.get(&key.namespace).unwrap_or(&0));
            if total + tasks > MAX_TASKS || held + tasks > MAX_TASKS_PER_NAMESPACE {
                self.deferred.insert(key.clone(), job);
                return Err(NotAccepted::TooManyTasks);
            }
            self.running.insert(key.clone(), JobState::new(job, cx)?);
        }
        self.recount(key);
        Ok(())
    }

    fn recount(&mut self, key: &Key) {
        let (by_job, by_namespace, total) = &mut self.sizes;
        let (old, new) =
            (by_job.remove(key).unwrap_or(0), self.running.get(key).map_or(0, |state| size(state.object())));
        let held = by_namespace.remove(&key.namespace).unwrap_or(0) + new - old;
        by_job.extend((new > 0).then(|| (key.clone(), new)));
        by_namespace.extend((held > 0).then(|| (key.namespace.clone(), held)));
        *total = *total + new - old;
        self.freed |= new < old;
    }

    fn close(&mut self, key: &Key, ended: bool, cx: &mut Context) {
        if let Some(state) = self.running.remove(key) {
            state.close(ended, cx);
            self.recount(key);
        }
    }

    fn observe_pod(&mut self, pod: Arc<TaskPod>, cx: &mut Context) {
        if !cx.cache.scope().includes(&pod.key.namespace) && pod.deleted_by.is_none() {
            return;
        }
        match pod.task.clone() {
            Some((id, attempt)) if let Some(job) = self.get(&id) => {
                job.observe(attempt, pod, cx);
                self.dirty.insert(id.key);
            }
            Some((id, _)) if self.ended.get(&id.key).is_some_and(|ended| ended.id == id) => cx.dismiss(&pod),
            _ => cx.release(&pod),
        }
    }

    /// Does what is due for a job, and returns when more will be.
    fn reconcile_job(&mut self, key: &Key, cx: &mut Context) -> Option<Time> {
        match self.running.get_mut(key) {
            // The answer to a write still has Events to give.
            Some(job) if job.written().phase.is_final() && !job.is_writing() => {
                self.ended.insert(key.clone(), Ended::new(job.object(), job.written(), cx.now));
                self.close(key, true, cx);
            }
            Some(job) => {
                job.reconcile(cx);
                let requeue_at = job.requeue_at(cx.now);
                self.give_turn(key);
                return requeue_at;
            }
            None => {}
        }
        let ended = self.ended.get_mut(key)?;
        let expiry = ended.at + f64::from(ended.ttl?);
        if cx.now < expiry {
            return Some(expiry);
        }
        ended.ttl = None;
        cx.write(job_reference(&ended.id), Write::Delete(None));
        None
    }

    fn report(&self, others_at_risk: usize, metrics: &Metrics) {
        let phases =
            self.running.values().map(|state| state.written().phase).chain(self.ended.values().map(|it| it.phase));
        let mut counts = FxHashMap::from_iter([(Phase::Queued, self.refused.len() as i64)]);
        phases.for_each(|phase| *counts.entry(phase).or_default() += 1);
        for phase in [Phase::Queued, Phase::Running, Phase::Suspended, Phase::Succeeded, Phase::Failed] {
            let name = json!(phase);
            metrics.jobs.with_label_values(&[name.as_str().unwrap_or_default()]).set(*counts.get(&phase).unwrap_or(&0));
        }
        let with =
            |kind| self.running.values().filter(|state| conditions::holds(&state.written().conditions, kind)).count();
        metrics.jobs_blocked.with_label_values(&["not-accepted"]).set(self.refused.len() as i64);
        metrics.jobs_blocked.with_label_values(&["pods-refused"]).set(with(PODS_REFUSED) as i64);
        metrics.jobs_blocked.with_label_values(&["pods-stuck"]).set(with(PODS_STUCK) as i64);
        metrics
            .deadlines_at_risk
            .with_label_values(Metrics::PLAIN)
            .set((with(DEADLINE_AT_RISK) + others_at_risk) as i64);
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
