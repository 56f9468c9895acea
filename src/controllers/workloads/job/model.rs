//! Keeps a job's workload in step with its object, the cluster's admission and history.

use std::sync::Arc;

use wattplan_api::{EnergyJob, Invalid, StageKind};
use wattplan_cache::convert;
use wattplan_model::{Name, NodeTerm, Operator, PodSet, PodSpec, Workload};

use super::{DryRun, JobState, TaskProgress, manifest};
use crate::controllers::Context;

/// One of a stage's pods, as admission left it.
#[derive(Clone)]
pub(super) struct Admitted {
    pub spec: Arc<PodSpec>,
    /// Only in a pinned pod can the node rules of the whole stage be told from those of one task.
    pub pin: Option<Name>,
    pub holdable: bool,
}

impl JobState {
    /// Whether its model depends on how claims are bound.
    pub fn uses_claims(&self) -> bool {
        self.object.spec.stages().any(|stage| {
            let mut volumes = stage.template.0["spec"]["volumes"].as_array().into_iter().flatten();
            volumes.any(|volume| !volume["persistentVolumeClaim"].is_null())
                || stage.splits.iter().any(|split| split.claim.is_some())
        })
    }

    /// Takes in how claims are bound now, and perhaps that admission has changed.
    pub fn rebuild(&mut self, admission_changed: bool, cx: &mut Context) {
        if admission_changed {
            self.forget_admission(cx);
        }
        if let Err(fault) = self.remodel(self.object.clone(), cx) {
            tracing::warn!(job = %self.id.key, "it is planned as before: {fault}");
        }
    }

    fn forget_admission(&mut self, cx: &Context) {
        (self.admitted, self.direct) = Default::default();
        self.dry_run = DryRun::Due(cx.now);
    }

    /// Builds the model afresh, and takes back what was planned from the old one if it differs.
    pub(super) fn remodel(&mut self, object: Arc<EnergyJob>, cx: &mut Context) -> Result<(), Invalid> {
        let model = build(&object, cx)?;
        self.kinds = kinds(&object)?;
        let (old, new) = (&self.object.spec, &object.spec);
        // The tasks of a job can change only before any has started.
        if (&old.map, &old.reduce) != (&new.map, &new.reduce) {
            self.known = TaskProgress::new(new);
            self.recorded = self.known.clone();
            self.unknown_fields = new.unknown_fields();
            self.forget_admission(cx);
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
    pub(super) fn refine(&mut self, cx: &mut Context) {
        let mut model = Workload::clone(&self.model);
        for ((kind, set), admitted) in StageKind::ALL.into_iter().zip(&mut model.pod_sets).zip(&self.admitted) {
            if let Some(admitted) = admitted {
                set.spec = cx.cache.catalog().share(admitted.applied_to(&set.spec));
                set.holdable &= admitted.holdable;
            }
            (set.estimate.learned, set.load) = self.predict(kind, set, &cx.history.durations);
        }
        self.model = Arc::new(model);
        cx.cache.set_workload(
            &self.id.uid,
            Some(self.model.clone()),
            self.pods.values().map(|tracked| &tracked.pod.key),
            cx.now,
        );
    }

    /// Learns from a stage's first pod what admission adds to its template.
    pub(super) fn learn_admission(&mut self, kind: StageKind, admitted: Admitted, cx: &mut Context) {
        let Some(set) = self.model.pod_sets.get(kind as usize) else { return };
        if self.admitted[kind as usize].as_ref().is_some_and(|known| known.pin.is_some() || admitted.pin.is_none()) {
            return;
        }
        let planned = set.spec.clone();
        self.admitted[kind as usize] = Some(admitted);
        self.refine(cx);
        let real = &self.model.pod_sets[kind as usize].spec;
        if (&planned.requests, &planned.nodes.required) != (&real.requests, &real.nodes.required) {
            self.cancel_launches(cx);
        }
    }
}

impl Admitted {
    /// A template's spec, with what admission added to the pod.
    fn applied_to(&self, template: &PodSpec) -> PodSpec {
        let (pod, mut spec) = (&*self.spec, template.clone());
        (spec.requests, spec.limits, spec.quota_scopes) =
            (pod.requests.clone(), pod.limits.clone(), pod.quota_scopes.clone());
        (spec.priority, spec.unmodelled, spec.host_ports) = (pod.priority, pod.unmodelled, pod.host_ports.clone());
        // A template's own terms may name a task's index, and then those of one pod do not hold for the rest.
        if !template.minds_others() {
            (spec.affinity, spec.anti_affinity, spec.spread) =
                (pod.affinity.clone(), pod.anti_affinity.clone(), pod.spread.clone());
        }
        spec.nodes.tolerations.clone_from(&pod.nodes.tolerations);
        let Some(pin) = self.pin.clone().map(|node| Operator::In(vec![node])) else { return spec };
        for mut rule in pod.nodes.required.iter().cloned() {
            for term in &mut rule.0 {
                let ours = term.name.iter().position(|name| *name == pin);
                ours.into_iter().for_each(|at| drop(term.name.remove(at)));
            }
            if !rule.0.contains(&NodeTerm::default()) && !spec.nodes.required.contains(&rule) {
                spec.nodes.required.push(rule);
            }
        }
        spec
    }
}

pub(super) fn build(job: &EnergyJob, cx: &Context) -> Result<Workload, Invalid> {
    manifest::check_size(job)?;
    convert::job(job, cx.cache.catalog(), cx.now)
}

pub(super) fn kinds(job: &EnergyJob) -> Result<Vec<Name>, Invalid> {
    job.spec.stages().map(|stage| convert::history_kind(job, stage)).collect()
}

/// Whether a plan that was made for one model is good for another.
pub fn starts_alike(a: &Workload, b: &Workload) -> bool {
    let alike = |(a, b): (&PodSet, &PodSet)| {
        (&a.spec, a.locality, a.size) == (&b.spec, b.locality, b.size)
            && a.waiting.iter().map(|task| &task.data).eq(b.waiting.iter().map(|task| &task.data))
    };
    (a.suspended, a.parallelism, a.deadline) == (b.suspended, b.parallelism, b.deadline)
        && a.pod_sets.iter().zip(&b.pod_sets).all(alike)
}
