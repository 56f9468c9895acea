//! A held job has no pod, so what admission makes of its templates would show only at its latest start.
//! A dry run shows it at once.

use k8s_openapi::api::core::v1::Pod;
use wattplan_api::StageKind;
use wattplan_cache::convert::{self, Attempt};
use wattplan_model::{Seconds, Time};

use super::manifest::{Pin, manifest};
use super::{Admitted, JobState};
use crate::controllers::{Action, ApiError, Context};

const RETRY: Seconds = 30.0;
/// A pinned pod shows which node rules admission adds.
const NO_NODE: &str = "dry-run.invalid";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum DryRun {
    Due(Time),
    UnderWay,
    Passed,
}

impl DryRun {
    pub fn due_at(self) -> Option<Time> {
        if let Self::Due(at) = self { Some(at) } else { None }
    }
}

impl JobState {
    pub(super) fn begin_dry_run(&mut self, cx: &mut Context) {
        if !self.is_held() || self.dry_run.due_at().is_none_or(|at| cx.now < at) {
            return;
        }
        self.dry_run = DryRun::UnderWay;
        let pin = Pin { node: NO_NODE.into(), reason: String::new() };
        // No real pod has this attempt's name.
        let pod = |stage| manifest(&self.object, Attempt { stage, index: 0, number: u32::MAX }, Some(&pin), false);
        cx.actions
            .push(Action::DryRun(self.id.clone(), self.object.spec.stages().map(|stage| pod(stage.kind)).collect()));
    }

    pub fn end_dry_run(&mut self, pods: Result<Vec<Pod>, ApiError>, cx: &mut Context) {
        // The job or admission has changed meanwhile.
        if self.dry_run != DryRun::UnderWay {
            return;
        }
        self.dry_run = if pods.is_ok() { DryRun::Passed } else { DryRun::Due(cx.now + RETRY) };
        if self.is_held() {
            self.launches.note_refusal(pods.as_ref().err());
        }
        for (kind, pod) in StageKind::ALL.into_iter().zip(pods.into_iter().flatten()) {
            let Some((object, model)) = pod.spec.as_ref().zip(convert::pod(&pod, cx.cache.catalog()).ok()) else {
                continue;
            };
            let holdable = convert::is_holdable(&model.spec.namespace, object, cx.cache.catalog());
            self.learn_admission(kind, Admitted { spec: model.spec, pin: Some(NO_NODE.into()), holdable }, cx);
        }
    }
}
