//! Finds what keeps a job's tasks from running.

use wattplan_cache::convert::BlockerKind;
use wattplan_model::{Seconds, Time};

use super::{JobState, TrackedPod};
use crate::controllers::Context;

/// How long a pod may be without a node, before an unbound claim or a refusal is reported.
const BINDING_TIME: Seconds = 15.0;
/// How long kube-scheduler, or a kubelet, may take without a word.
const SILENT_TIME: Seconds = 120.0;

/// The reason and the message of the condition `PodsStuck`.
#[derive(Clone)]
pub(super) struct Blockage {
    pub reason: &'static str,
    pub message: String,
}

const BINDING_REFUSED: &str = "BindingFailed";

impl JobState {
    pub(super) fn find_blockage(&mut self, cx: &Context) {
        let open = self.pods.iter().filter(|&(&attempt, _)| !self.known.closes(attempt));
        let found = open.filter_map(|(_, tracked)| tracked.blockage(cx)).next().or_else(|| {
            let (prediction, _) = self.prediction.as_ref().filter(|(prediction, _)| prediction.outlook.fits_nowhere)?;
            Some(Blockage { reason: "FitsNoNode", message: prediction.wait.as_ref()?.to_string() })
        });
        // Another pod with the same trouble is no news, and a pod that could not be bound is soon replaced.
        self.blockage = match (self.blockage.take(), found) {
            (Some(known), Some(found)) if known.reason == found.reason => Some(known),
            (Some(known), None) if known.reason == BINDING_REFUSED => Some(known),
            (_, found) => found,
        };
    }

    /// One of its pods has been bound.
    pub(super) fn note_binding(&mut self) {
        self.blockage.take_if(|blockage| blockage.reason == BINDING_REFUSED);
    }
}

impl TrackedPod {
    /// The times at which a wait that is normal at first may become a blockage.
    pub fn blocked_at(&self) -> [Option<Time>; 2] {
        [BINDING_TIME, SILENT_TIME].map(|patience| self.pod.blocker.as_ref().map(|_| self.since + patience))
    }

    fn blockage(&self, cx: &Context) -> Option<Blockage> {
        let (blocker, key, waited) = (self.pod.blocker.as_ref()?, &self.pod.key, cx.now - self.since);
        let blockage = |reason, cause: &str| Some(Blockage { reason, message: format!("pod {} {cause}", key.name) });
        match blocker.kind {
            BlockerKind::Image => blockage("ImageUnavailable", &format!("cannot start: {}", blocker.message)),
            BlockerKind::Container => blockage("ContainerNotCreated", &format!("cannot start: {}", blocker.message)),
            BlockerKind::Binding => blockage(BINDING_REFUSED, &format!("cannot be bound: {}", blocker.message)),
            BlockerKind::Starting if waited >= SILENT_TIME => blockage(
                "NotStarted",
                "has a node, but has not started: its Events name the volume, image or network that it waits for",
            ),
            // One that waits for a plan lacks room, which the job's waiting reason says.
            _ if waited < BINDING_TIME || self.pod.node.is_some() || cx.cache.is_unplaced(key) => None,
            _ if let Some(claim) = cx.cache.unbound_claim(key) => {
                blockage("VolumeNotBound", &format!("waits for its volume: claim {claim} is not bound"))
            }
            BlockerKind::Unschedulable if self.pod.pinned_to.is_some() || cx.cache.has_lapsed(key) => {
                blockage("Unschedulable", &format!("is refused by kube-scheduler: {}", blocker.message))
            }
            BlockerKind::Scheduling if waited >= SILENT_TIME => {
                blockage("NotScheduled", "has not been placed by kube-scheduler")
            }
            _ => None,
        }
    }
}
