//! One unfinished EnergyJob, and the pods of its tasks.
//!
//! An outcome is entered in `known`, written to the job's status, and so reaches `recorded`.
//! Only then does anything follow from it: the pod's release, a retry, or the next stage. So whatever a crash
//! forgets is still to be read from a pod.

mod attempts;
mod blockage;
mod direct;
mod dry_run;
mod launch;
mod learning;
mod manifest;
mod model;
mod prediction;
mod progress;
mod status;
mod status_write;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_api::{EnergyJob, Invalid, StageKind};
use wattplan_cache::Key;
use wattplan_cache::convert::{Attempt, JobRef, uid};
use wattplan_model::{Footprint, Name, PodSet, Progress, Task, Time, Workload};

use self::attempts::{Retry, TrackedPod};
use self::blockage::Blockage;
use self::direct::Direct;
use self::dry_run::DryRun;
use self::launch::Launches;
pub use self::launch::{Created, Launch};
use self::model::Admitted;
pub use self::model::starts_alike;
pub use self::prediction::Prediction;
use self::progress::TaskProgress;
use self::status_write::Report;
pub use self::status_write::{StatusWrite, WriteResult, Written};
use crate::controllers::Context;

type TaskId = (StageKind, u32);

pub struct JobState {
    pub id: JobRef,
    object: Arc<EnergyJob>,
    /// The job with every task waiting.
    model: Arc<Workload>,
    /// The history that each stage shares.
    kinds: Vec<Name>,
    /// What admission made of each stage's template.
    admitted: [Option<Admitted>; 2],
    direct: [Direct; 2],
    known: TaskProgress,
    recorded: TaskProgress,
    /// The pods of the attempts that `recorded` does not close.
    pods: BTreeMap<Attempt, TrackedPod>,
    launches: Launches,
    dry_run: DryRun,
    retries: FxHashMap<TaskId, Retry>,
    used: Footprint,
    /// Some task has used up its retries.
    doomed: bool,
    report: Report,
    /// What the last plan said, and when.
    prediction: Option<(Prediction, Time)>,
    blockage: Option<Blockage>,
    unknown_fields: Vec<String>,
}

impl JobState {
    pub fn new(mut object: EnergyJob, cx: &mut Context) -> Result<Self, Invalid> {
        let model = Arc::new(model::build(&object, cx)?);
        let status = object.status.take().unwrap_or_default();
        let mut recorded = TaskProgress::new(&object.spec);
        recorded.merge(&status);
        let mut job = Self {
            id: JobRef { key: Key::of(&object.metadata), uid: uid(&object.metadata) },
            model,
            kinds: model::kinds(&object)?,
            admitted: Default::default(),
            direct: Default::default(),
            known: recorded.clone(),
            recorded,
            pods: BTreeMap::new(),
            launches: Launches::default(),
            dry_run: DryRun::Due(cx.now),
            retries: FxHashMap::default(),
            used: status::recorded(status.energy),
            doomed: false,
            report: Report::new(&object, status, cx.now),
            prediction: None,
            blockage: None,
            unknown_fields: object.spec.unknown_fields(),
            object: Arc::new(object),
        };
        job.refine(cx);
        Ok(job)
    }

    pub fn object(&self) -> &EnergyJob {
        &self.object
    }

    pub fn model(&self) -> &Arc<Workload> {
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

    /// Does what is due for its pods, its tasks and its status.
    pub fn reconcile(&mut self, cx: &mut Context) {
        self.give_up_on_lost_nodes(cx);
        self.reconcile_launches(cx);
        self.reconcile_pods(cx);
        self.find_blockage(cx);
        self.write_status(cx);
        self.begin_dry_run(cx);
    }

    /// When it next has something to do, if nothing happens to it before.
    pub fn requeue_at(&self, now: Time) -> Option<Time> {
        let pods = self
            .pods
            .values()
            .flat_map(|tracked| [tracked.stale_at()].into_iter().chain(tracked.blocked_at()))
            .flatten();
        let retries = self.retries.values().filter_map(|retry| retry.not_before);
        let others = [self.dry_run.due_at(), self.model.deadline].into_iter().flatten().chain(self.report.rest_ends());
        pods.chain(retries).chain(self.launches.timeouts()).chain(others).filter(|&at| at > now).reduce(f64::min)
    }

    /// Lets go of everything. The pods of a job that has `ended` are stopped; those of any other are left to run,
    /// or to the garbage collector.
    pub fn close(mut self, ended: bool, cx: &mut Context) {
        self.abandon_launches(cx);
        for pod in self.pods.values().map(|tracked| &tracked.pod) {
            if ended { cx.dismiss(pod) } else { cx.release(pod) }
        }
        cx.cache.set_workload(&self.id.uid, None, [], cx.now);
    }

    /// The next attempt at a task, if the task may be given a pod now.
    fn next_attempt(&self, (stage, index): TaskId) -> Option<Attempt> {
        let entry = self.recorded.stage(stage).get(index as usize).filter(|entry| !entry.succeeded)?;
        let attempt = Attempt { stage, index, number: entry.attempts };
        let free = self.is_launching()
            && self.known.stage(stage)[index as usize] == *entry
            && !self.launches.contains(attempt)
            && self.pods.range(attempt..=Attempt { number: u32::MAX, ..attempt }).next().is_none()
            && self.retries.get(&(stage, index)).is_none_or(|retry| retry.not_before.is_none());
        free.then_some(attempt)
    }

    /// The pod of a task's attempt that has not ended.
    fn live_pod(&self, (stage, index): TaskId) -> Option<&TrackedPod> {
        let first = Attempt { stage, index, number: 0 };
        let mut pods = self.pods.range(first..=Attempt { number: u32::MAX, ..first });
        pods.find(|&(&attempt, tracked)| tracked.pod.outcome.is_none() && !self.known.closes(attempt))
            .map(|(_, tracked)| tracked)
    }

    /// The job as a plan should see it.
    pub fn remaining(&self, cx: &Context) -> Workload {
        let mut remaining = self.model.remaining(|set, task| {
            let id = (StageKind::ALL[set], task.index);
            if self.known.stage(id.0)[id.1 as usize].succeeded {
                return Progress::Done;
            }
            let task = Task { failed_on: self.retries.get(&id).and_then(Retry::failed_on), ..task.clone() };
            match self.live_pod(id) {
                Some(tracked) => cx.cache.progress(&task, &tracked.pod.key, cx.now),
                None if self.next_attempt(id).is_some() => Progress::Waiting(task),
                None => Progress::Active(self.launches.expected_end(id)),
            }
        });
        // A success frees its place under `parallelism` at once, but ends its stage only when it is recorded.
        for (kind, set) in StageKind::ALL.into_iter().zip(&mut remaining.pod_sets) {
            set.active +=
                u32::from(PodSet::is_done(set) && self.recorded.stage(kind).iter().any(|entry| !entry.succeeded));
        }
        remaining
    }
}
