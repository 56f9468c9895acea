//! A held Job has no pod, so only a dry run shows what admission will make of its template.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use wattplan_cache::convert::{self, BatchKind, JobRef};
use wattplan_model::{PodSet, PodSpec};

use super::{Followed, Holds};
use crate::controllers::{Action, ApiError, Context};

pub(super) enum DryRun {
    Due,
    UnderWay,
    /// The spec of its pods, and whether that lets them be held.
    Passed(Arc<PodSpec>, bool),
    Refused,
}

impl DryRun {
    pub fn apply(&self, set: &mut PodSet) {
        match self {
            Self::Passed(spec, holdable) => {
                (set.spec, set.load, set.holdable) = (spec.clone(), spec.load(), set.holdable && *holdable)
            }
            // Its owner should learn of that now, and not at its latest start.
            Self::Refused => set.holdable = false,
            Self::Due | Self::UnderWay => {}
        }
    }
}

impl Followed {
    pub(super) fn begin_dry_run(&mut self, cx: &mut Context) {
        let template = self.batch.template.as_ref().and_then(|template| template.json.as_ref());
        let Some(json) = template.filter(|_| matches!(self.dry_run, DryRun::Due)) else { return };
        let (mut pod, job): (Value, _) = (serde_json::from_str(json.get()).expect("it is JSON"), &self.batch);
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "Job", "name": job.key.name, "uid": job.id, "controller": true});
        pod["metadata"]["generateName"] = json!(format!("{}-", job.key.name));
        pod["metadata"]["ownerReferences"] = json!([owner]);
        cx.actions.push(Action::DryRun(JobRef { key: job.key.clone(), uid: job.id.clone() }, vec![pod]));
        self.dry_run = DryRun::UnderWay;
    }
}

impl Holds {
    pub fn awaits_dry_run(&mut self, job: &JobRef) -> bool {
        self.by_id(&job.uid, &(BatchKind::Job, job.key.clone())).is_some()
    }

    pub fn end_dry_run(&mut self, job: JobRef, pods: Result<Vec<Pod>, ApiError>, cx: &mut Context) {
        let (key, catalog) = ((BatchKind::Job, job.key), cx.cache.catalog());
        let admitted = |pod: &Pod| {
            let model = convert::pod(pod, catalog).ok()?;
            let holdable = convert::is_holdable(&model.spec.namespace, pod.spec.as_ref()?, catalog);
            Some(DryRun::Passed(catalog.with_volumes(&model.spec, &model.claims), holdable))
        };
        if let Some(followed) = self.by_id(&job.uid, &key) {
            followed.dry_run = pods.ok().and_then(|pods| admitted(pods.first()?)).unwrap_or(DryRun::Refused);
            cx.cache.changes.batches.insert(key);
        }
    }
}
