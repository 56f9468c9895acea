//! Under `--direct-start` a task's pod is created on its node: one write to the API server, in place of three.

use std::sync::Arc;

use wattplan_planner::model::{PodSpec, StageKind};

use super::Run;
use crate::cluster::{Attempt, TaskPod, now};
use crate::operator::Context;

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

impl Run {
    pub(super) fn learn_direct(&mut self, kind: StageKind, pod: &TaskPod, cx: &Context) {
        let is_telling = cx.settings.direct_start && pod.pinned && pod.node.is_some();
        let (Direct::Unknown, Some(spec), true) = (&self.direct[kind as usize], &pod.spec, is_telling) else { return };
        let nodes = self.model.stages[kind as usize].spec.nodes.clone();
        self.direct[kind as usize] = match pod.modelled && spec.ordered_keys().next().is_none() && !self.uses_claims() {
            true => Direct::Like(Arc::new(PodSpec { nodes, ..PodSpec::clone(spec) })),
            false => Direct::Barred,
        };
    }

    /// Whether an attempt's pod may now be created on the node that it is promised.
    pub(super) fn may_go_direct(&self, attempt: Attempt, node: &str, cx: &Context) -> bool {
        let Direct::Like(spec) = &self.direct[attempt.stage as usize] else { return false };
        cx.cluster.state().may_have_untried(&attempt.pod(&self.id), spec, node, now())
    }
}
