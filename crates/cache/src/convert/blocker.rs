//! What keeps a pod from running, as far as its own status tells.

use k8s_openapi::api::core::v1::Pod;

use super::outcome::condition;

/// The reasons for which a container waits while all is well.
const ORDINARY_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub kind: BlockerKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockerKind {
    Image,
    /// A container cannot be made, as when a Secret is missing.
    Container,
    /// kube-scheduler found it a node, and then failed.
    Binding,
    Unschedulable,
    /// It has a node, but no container has started. For a while that is normal.
    Starting,
    /// It has no node, and kube-scheduler has said nothing. For a while that is normal.
    Scheduling,
}

impl Blocker {
    pub fn of(pod: &Pod) -> Option<Self> {
        let blocker = |kind, message: &str| Some(Self { kind, message: message.to_owned() });
        let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
        if status.phase.as_deref() != Some("Pending") || pod.metadata.deletion_timestamp.is_some() {
            return None;
        }
        if super::set(&spec.node_name).is_none() {
            let refusal = condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "False");
            let message = refusal.and_then(|refusal| refusal.message.as_deref()).unwrap_or_default();
            return match refusal.map(|refusal| refusal.reason.as_deref()) {
                None => blocker(BlockerKind::Scheduling, ""),
                Some(Some("SchedulingGated")) => None,
                Some(Some("SchedulerError")) => blocker(BlockerKind::Binding, message),
                Some(_) => blocker(BlockerKind::Unschedulable, message),
            };
        }
        let containers =
            || [&status.init_container_statuses, &status.container_statuses].into_iter().flatten().flatten();
        for container in containers() {
            let Some(waiting) = container.state.as_ref().and_then(|state| state.waiting.as_ref()) else { continue };
            if let Some(reason) = waiting.reason.as_deref().filter(|reason| !ORDINARY_WAITS.contains(reason)) {
                let kind = if reason.contains("Image") { BlockerKind::Image } else { BlockerKind::Container };
                let message = waiting.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
                return blocker(kind, &format!("container {} waits with {reason}{message}", container.name));
            }
        }
        let has_started =
            containers().any(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()));
        blocker(BlockerKind::Starting, "").filter(|_| !has_started)
    }
}
