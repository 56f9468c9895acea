//! Under `--direct-start` a task's pod is created on its node: one write to the API server, in place of three.

use std::sync::Arc;

use wattplan_api::StageKind;
use wattplan_cache::convert::{Attempt, TaskPod};
use wattplan_model::{PendingPod, PodSpec};

use super::JobState;
use crate::controllers::Context;

/// Whether a stage's pods may pass kube-scheduler by.
#[derive(Clone, Default)]
pub(super) enum Direct {
    /// Until kube-scheduler has bound one of them.
    #[default]
    Unknown,
    /// They may, and admission makes this of them.
    Like(Arc<PodSpec>),
    Barred,
}

impl JobState {
    pub(super) fn learn_direct(&mut self, kind: StageKind, pod: &TaskPod, cx: &Context) {
        let is_telling = cx.settings.direct_start && pod.pinned_to.is_some() && pod.node.is_some();
        let (Direct::Unknown, Some(spec), true) = (&self.direct[kind as usize], &pod.spec, is_telling) else { return };
        let nodes = self.model.pod_sets[kind as usize].spec.nodes.clone();
        self.direct[kind as usize] = match pod.is_simple && spec.ordered_keys().next().is_none() && !self.uses_claims()
        {
            true => Direct::Like(Arc::new(PodSpec { nodes, ..PodSpec::clone(spec) })),
            false => Direct::Barred,
        };
    }

    /// Whether an attempt's pod may now be created on the node that it is reserved.
    pub(super) fn may_go_direct(&self, attempt: Attempt, node: &str, cx: &Context) -> bool {
        let Direct::Like(spec) = &self.direct[attempt.stage as usize] else { return false };
        let pod = PendingPod::new(attempt.pod(&self.id).name, spec.clone(), cx.now);
        cx.now >= cx.in_doubt_until && cx.cache.nodes.vouches_for(&pod, node, cx.cache.namespaces(), cx.now)
    }
}
