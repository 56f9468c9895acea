//! One unfinished EnergyJob, and the pods of its tasks.
//!
//! An outcome is entered in the `known` ledger, written to the job's status, and so reaches the `recorded` one.
//! Only then does anything follow from it: the pod's release, a retry, or the next stage. So whatever a crash
//! forgets is still to be read from a pod.

mod direct;
mod launch;
mod learning;
mod rehearsal;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_planner::model::{Job, Joules, Name, PodSpec, Seconds, Stage, StageKind, Time};

use self::direct::Direct;
pub use self::launch::Created;
use self::launch::Launches;
use self::rehearsal::Rehearsal;
use self::status::Report;
pub use self::status::{Forecast, Written};
use super::chores::PodChore;
use super::ledger::Ledger;
use super::{Context, backoff, manifest};
use crate::cluster::{Attempt, JobRef, Key, Outcome, TaskPod, uid};
use wattplan_api::{EnergyJob, Invalid};
use wattplan_cache::convert;

/// How long a pinned pod may be turned away. kube-scheduler may be a moment behind us in seeing room come free.
const STALE_PIN: Seconds = 5.0;
/// The same, while its volumes may be being made.
const PROVISIONING: Seconds = 120.0;
/// After this many rejections a task goes unpinned, and kube-scheduler says where it fits.
const MAX_STALE_PINS: u32 = 2;
/// After this many rejections and disruptions, something may be ending every pod of a task, and it backs off.
const PROMPT_RETRIES: u32 = 3;

type TaskId = (StageKind, u32);

pub struct Run {
    pub id: JobRef,
    object: Arc<EnergyJob>,
    /// The job with every task waiting.
    model: Arc<Job>,
    /// The history that each stage shares.
    kinds: Vec<Name>,
    /// What admission made of each stage's template, and whether that was read from a pinned pod.
    admitted: [Option<(Arc<PodSpec>, bool)>; 2],
    direct: [Direct; 2],
    known: Ledger,
    recorded: Ledger,
    /// The pods of the attempts that `recorded` does not close.
    pods: BTreeMap<Attempt, Tracked>,
    launches: Launches,
    rehearsal: Rehearsal,
    setbacks: FxHashMap<TaskId, Setback>,
    joules: Joules,
    /// Some task has used up its retries.
    doomed: bool,
    report: Report,
}

struct Tracked {
    pod: Arc<TaskPod>,
    /// When this news of it came.
    heard: Time,
    expected_end: Time,
    /// A write has been made in answer to this news.
    answered: bool,
}

/// What a restart may forget about a task that has to be tried again.
#[derive(Default)]
struct Setback {
    rejections: u32,
    /// Rejections and disruptions.
    mishaps: u32,
    not_before: Option<Time>,
}

impl Run {
    pub fn new(mut object: EnergyJob, cx: &mut Context) -> Result<Self, Invalid> {
        let model = Arc::new(model(&object, cx)?);
        let status = object.status.take().unwrap_or_default();
        let mut recorded = Ledger::new(&object.spec);
        recorded.merge(&status);
        let mut run = Self {
            id: JobRef { key: Key::of(&object.metadata), uid: uid(&object.metadata) },
            model,
            kinds: kinds(&object)?,
            admitted: Default::default(),
            direct: Default::default(),
            known: recorded.clone(),
            recorded,
            pods: BTreeMap::new(),
            launches: Launches::default(),
            rehearsal: Rehearsal::Due(cx.now),
            setbacks: FxHashMap::default(),
            joules: status.energy.unwrap_or_default().modelled_joules as f64,
            doomed: false,
            report: Report::new(&object, status, cx.now),
            object: Arc::new(object),
        };
        run.refine(cx);
        Ok(run)
    }

    pub fn object(&self) -> &EnergyJob {
        &self.object
    }

    pub fn model(&self) -> &Arc<Job> {
        &self.model
    }

    /// Takes in the job as the API server showed it, which may be older than what we have.
    pub fn update(&mut self, mut object: EnergyJob, cx: &mut Context) -> Result<(), Invalid> {
        let status = object.status.take().unwrap_or_default();
        let version = object.metadata.resource_version.clone().unwrap_or_default();
        if object.metadata.generation > self.object.metadata.generation {
            self.remodel(Arc::new(object), cx)?;
        }
        self.absorb(status, version, cx);
        Ok(())
    }

    /// Whether its model depends on how claims are bound.
    pub fn uses_claims(&self) -> bool {
        self.object.spec.stages().any(|stage| {
            let mut volumes = stage.template.0["spec"]["volumes"].as_array().into_iter().flatten();
            volumes.any(|volume| !volume["persistentVolumeClaim"].is_null())
                || stage.splits.iter().any(|split| split.claim.is_some())
        })
    }

    /// Takes in how claims are bound now.
    pub fn rebind(&mut self, cx: &mut Context) {
        self.remodel(self.object.clone(), cx).expect("claims cannot make a valid job invalid");
    }

    /// Builds the model afresh, and takes back what was planned from the old one if it differs.
    fn remodel(&mut self, object: Arc<EnergyJob>, cx: &mut Context) -> Result<(), Invalid> {
        let model = model(&object, cx)?;
        self.kinds = kinds(&object)?;
        let (old, new) = (&self.object.spec, &object.spec);
        // The tasks of a job can change only before any has started.
        if (&old.map, &old.reduce) != (&new.map, &new.reduce) {
            self.known = Ledger::new(new);
            self.recorded = self.known.clone();
            (self.admitted, self.direct) = Default::default();
            self.rehearsal = Rehearsal::Due(cx.now);
        }
        self.object = object;
        let old = std::mem::replace(&mut self.model, Arc::new(model));
        self.refine(cx);
        if !starts_alike(&old, &self.model) {
            self.cancel_launches(cx);
        }
        Ok(())
    }

    /// Adds to the model what the job's own object does not say: each stage's true spec, its load and its estimate.
    fn refine(&mut self, cx: &mut Context) {
        let (mut model, durations) = (Job::clone(&self.model), cx.history.lock().durations.clone());
        for (stage, admitted) in model.stages.iter_mut().zip(&self.admitted) {
            if let Some((pod, pinned)) = admitted {
                stage.spec = cx.cluster.catalog.read().share(with_admission(&stage.spec, pod, *pinned));
            }
            (stage.estimate.learned, stage.load) = self.predict(stage, &durations);
        }
        self.model = Arc::new(model);
        let pods = self.pods.values().map(|tracked| &tracked.pod.key);
        cx.cluster.update(|state| state.set_job(&self.id.uid, Some(self.model.clone()), pods, cx.now));
    }

    /// Learns from a stage's first real pod what admission adds to its template.
    fn learn_admission(&mut self, kind: StageKind, pod: &Arc<PodSpec>, pinned: bool, cx: &mut Context) {
        let Some(stage) = self.model.stages.get(kind as usize) else { return };
        if self.admitted[kind as usize].as_ref().is_some_and(|&(_, from_pinned)| from_pinned || !pinned) {
            return;
        }
        let planned = stage.spec.clone();
        self.admitted[kind as usize] = Some((pod.clone(), pinned));
        self.refine(cx);
        let real = &self.model.stages[kind as usize].spec;
        if (&planned.requests, &planned.nodes.required) != (&real.requests, &real.nodes.required) {
            self.cancel_launches(cx);
        }
    }

    /// Takes in news of one of its pods.
    pub fn observe(&mut self, attempt: Attempt, pod: Arc<TaskPod>, cx: &mut Context) {
        let Some(stage) = self.model.stages.get(attempt.stage as usize) else { return cx.chores.dismiss(&pod) };
        let expected_end = cx.cluster.update(|state| {
            // A pod that was seen before its job is not yet seated as a task.
            if !self.pods.contains_key(&attempt) {
                state.refresh(&pod.key, cx.now);
            }
            pod.running_since.unwrap_or(cx.now) + state.nodes.duration(&stage.estimate, pod.node.as_deref())
        });
        self.end_launch(attempt, cx);
        self.report.note_pod(pod.node.is_some(), cx.now);
        if let Some(spec) = &pod.spec {
            self.learn_admission(attempt.stage, spec, pod.pinned, cx);
        }
        self.learn_direct(attempt.stage, &pod, cx);
        if let Some(outcome) = &pod.outcome {
            self.conclude(attempt, &pod, outcome, cx);
        }
        // kube-scheduler rewrites a pod's condition as the cluster changes, which does not make its pin fresh.
        let waited = self.pods.get(&attempt).filter(|old| old.pod.turned_away && pod.turned_away);
        let heard = waited.map_or(cx.now, |old| old.heard);
        self.pods.insert(attempt, Tracked { pod, heard, expected_end, answered: false });
    }

    /// The one place where an attempt's end is entered. It does nothing for an end that is already known.
    fn conclude(&mut self, attempt: Attempt, pod: &TaskPod, outcome: &Outcome, cx: &mut Context) {
        // A pod that was written off and deleted may only have answered SIGTERM.
        if pod.deleted_by.is_some() && self.known.closes(attempt) {
            return;
        }
        let Some(entry) = self.known.enter(attempt, outcome) else { return };
        let task = (attempt.stage, attempt.index);
        self.joules += pod.joules;
        cx.metrics.attempts.with_label_values(&[outcome.name()]).inc();
        match outcome {
            Outcome::Succeeded => {
                self.setbacks.remove(&task);
                self.record_success(attempt.stage, pod, cx);
            }
            Outcome::Failed(cause) => {
                self.setbacks.entry(task).or_default().not_before = Some(cx.now + backoff(entry.failures));
                if !self.doomed {
                    self.report.note_failure(format!("{} task {}, in pod {}: {cause}", task.0, task.1, pod.key.name));
                }
                self.doomed |= entry.failures > self.object.spec.backoff_limit_per_task;
            }
            Outcome::Rejected | Outcome::Disrupted => {
                let setback = self.setbacks.entry(task).or_default();
                setback.mishaps += 1;
                let excess = setback.mishaps.saturating_sub(PROMPT_RETRIES);
                setback.not_before = (excess > 0).then(|| cx.now + backoff(excess));
                if *outcome == Outcome::Rejected {
                    setback.rejections += 1;
                    cx.metrics.deviations.with_label_values(&["stale-pin"]).inc();
                }
            }
        }
        if pod.node.is_some() {
            self.launches.hope_for_quota(cx.now);
        }
    }

    /// Does what is due for its pods and tasks.
    pub fn tend(&mut self, cx: &mut Context) {
        self.give_up_on_lost_nodes(cx);
        self.tend_launches(cx);
        self.pods.retain(|&attempt, tracked| {
            let closed = self.recorded.closes(attempt);
            if closed {
                cx.chores.dismiss(&tracked.pod);
            } else if !tracked.answered
                && let Some(chore) = tracked.chore(self.model.suspended, cx)
            {
                cx.chores.pod(&tracked.pod.key, &tracked.pod.uid, chore);
                tracked.answered = true;
            }
            !closed
        });
        for setback in self.setbacks.values_mut() {
            cx.replan |= setback.not_before.take_if(|&mut until| cx.is_past(until)).is_some();
        }
    }

    fn give_up_on_lost_nodes(&mut self, cx: &mut Context) {
        if cx.down.is_empty() {
            return;
        }
        let is_lost = |pod: &TaskPod| {
            let down_since = pod.node.as_ref().and_then(|node| cx.down.get(node)).filter(|_| pod.outcome.is_none());
            let timeout = cx.settings.lost_node_timeout;
            down_since.is_some_and(|since| cx.now >= (since + timeout).min(pod.deleted_by.unwrap_or(Time::INFINITY)))
        };
        let lost = self.pods.iter().filter(|(_, tracked)| is_lost(&tracked.pod));
        for (attempt, pod) in lost.map(|(&attempt, tracked)| (attempt, tracked.pod.clone())).collect::<Vec<_>>() {
            self.conclude(attempt, &pod, &Outcome::Disrupted, cx);
        }
    }

    /// Lets go of everything. The pods of a job that has `ended` are stopped; those of any other are left to run,
    /// or to the garbage collector.
    pub fn close(mut self, ended: bool, cx: &mut Context) {
        self.abandon_launches(cx);
        for Tracked { pod, .. } in self.pods.values() {
            if ended { cx.chores.dismiss(pod) } else { cx.chores.release(pod) }
        }
        cx.cluster.update(|state| state.set_job(&self.id.uid, None, std::iter::empty(), cx.now));
    }

    /// The next attempt at a task, if the task may be given a pod now.
    fn next_attempt(&self, (stage, index): TaskId) -> Option<Attempt> {
        let entry = self.recorded.stage(stage).get(index as usize).filter(|entry| !entry.succeeded)?;
        let attempt = Attempt { stage, index, number: entry.attempts };
        let free = self.is_launching()
            && self.known.stage(stage)[index as usize] == *entry
            && !self.launches.contains(attempt)
            && self.pods.range(attempt..=Attempt { number: u32::MAX, ..attempt }).next().is_none()
            && self.setbacks.get(&(stage, index)).is_none_or(|setback| setback.not_before.is_none());
        free.then_some(attempt)
    }

    /// The job as a plan should see it.
    pub fn outstanding(&self) -> Job {
        let stages = self.model.stages.iter().map(|stage| {
            let waiting = stage.waiting.iter().filter(|task| self.next_attempt((stage.kind, task.index)).is_some());
            let waiting: Vec<_> = waiting.cloned().collect();
            let left = |ledger: &Ledger| ledger.stage(stage.kind).iter().filter(|entry| !entry.succeeded).count();
            // A success frees its place under `parallelism` at once, but ends its stage only when it is recorded.
            let unfinished = left(&self.known).max(left(&self.recorded).min(1));
            let live = self.pods.iter().filter(|(_, tracked)| tracked.pod.outcome.is_none());
            let ends = live.map(|(attempt, tracked)| (attempt, tracked.expected_end)).chain(self.launches.ends());
            Stage {
                active: (unfinished - waiting.len()) as u32,
                active_until: ends
                    .filter(|(attempt, _)| attempt.stage == stage.kind)
                    .map(|(_, end)| end)
                    .reduce(f64::max),
                waiting,
                spec: stage.spec.clone(),
                estimate: stage.estimate.clone(),
                ..*stage
            }
        });
        let (namespace, name) = (self.id.key.namespace.clone(), self.id.key.name.clone());
        Job { namespace, name, stages: stages.collect(), ..*self.model }
    }
}

impl Tracked {
    /// What the pod of an open attempt needs.
    fn chore(&self, suspended: bool, cx: &mut Context) -> Option<PodChore> {
        let pod = &self.pod;
        if pod.outcome.is_some() || pod.deleted_by.is_some() {
            return None;
        }
        let stale_at = self.heard + if pod.provisions { PROVISIONING } else { STALE_PIN };
        match &pod.unbound_version {
            Some(version) if suspended || pod.pinned && pod.turned_away && cx.is_past(stale_at) => {
                Some(PodChore::Withdraw(version.clone()))
            }
            _ if pod.guarded == cx.settings.finalizer => None,
            _ => Some(if pod.guarded { PodChore::Release } else { PodChore::Guard }),
        }
    }
}

fn kinds(job: &EnergyJob) -> Result<Vec<Name>, Invalid> {
    job.spec.stages().map(|stage| convert::history_kind(job, stage)).collect()
}

fn model(job: &EnergyJob, cx: &Context) -> Result<Job, Invalid> {
    manifest::check_size(job)?;
    convert::job(job, &cx.cluster.catalog.read(), cx.now)
}

/// Whether a plan that was made for one model is good for another.
pub fn starts_alike(a: &Job, b: &Job) -> bool {
    let alike = |(a, b): (&Stage, &Stage)| {
        (&a.spec, a.locality, a.size) == (&b.spec, b.locality, b.size)
            && a.waiting.iter().map(|task| &task.data).eq(b.waiting.iter().map(|task| &task.data))
    };
    (a.suspended, a.parallelism, a.deadline) == (b.suspended, b.parallelism, b.deadline)
        && a.stages.iter().zip(&b.stages).all(alike)
}

/// A template's spec, with what admission added to one of its pods. Only in a pinned pod can the node rules of the
/// whole stage be told from those of one task.
fn with_admission(template: &PodSpec, pod: &PodSpec, pinned: bool) -> PodSpec {
    let mut spec = PodSpec { requests: pod.requests.clone(), priority: pod.priority, ..template.clone() };
    spec.nodes.tolerations.clone_from(&pod.nodes.tolerations);
    let shared = pod.nodes.required.iter().filter(|rule| pinned && rule.0.iter().all(|term| term.name.is_empty()));
    spec.nodes.required.extend(shared.filter(|rule| !template.nodes.required.contains(rule)).cloned());
    spec
}
