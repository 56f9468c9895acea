//! How a pod ended, and whose fault that was.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, Pod, PodCondition};
use wattplan_model::Time;

/// Why a kubelet turns a pod away or stops it through no fault of the task's, besides the `OutOf` reasons.
const REJECTIONS: [&str; 6] =
    ["NodeAffinity", "NodePorts", "UnexpectedAdmissionError", "NodeShutdown", "Terminated", "NodeLost"];
/// What a process exits with on SIGKILL and on SIGTERM.
const SIGNAL_CODES: [i32; 2] = [137, 143];

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    /// By its own fault, which the text gives. Only this uses up a retry.
    Failed(String),
    /// Evicted, preempted or deleted, or on a node that was lost.
    Disrupted,
    /// kube-scheduler or the kubelet would not have it on its node.
    Rejected,
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed(_) => "failed",
            Self::Disrupted => "disrupted",
            Self::Rejected => "rejected",
        }
    }
}

/// `interruption` is what it means if the pod is taken away before it has run.
pub(super) fn of(pod: &Pod, interruption: Outcome) -> Option<Outcome> {
    let has_node = pod.spec.as_ref().is_some_and(|spec| super::set(&spec.node_name).is_some());
    let status = pod.status.as_ref();
    match status.and_then(|status| status.phase.as_deref()) {
        // Many programs answer SIGTERM by exiting with 0, their work half done.
        Some("Succeeded") if was_stopped(pod, ran(pod).map(|(_, end)| end)) || ended_after_deletion(pod) => {
            Some(Outcome::Disrupted)
        }
        // A kubelet gives a reason only if it ended the pod itself, as for a storage limit or an active deadline.
        Some("Succeeded") if status.is_none_or(|status| super::set(&status.reason).is_none()) => {
            Some(Outcome::Succeeded)
        }
        Some("Succeeded" | "Failed") if has_node => Some(failure(pod)),
        Some("Succeeded" | "Failed") => Some(interruption),
        // With no grace left, only a finalizer still holds it.
        _ => (pod.metadata.deletion_grace_period_seconds == Some(0)).then_some(interruption),
    }
}

pub(super) fn is_rejection(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| {
        let [reason, message] = [&status.reason, &status.message].map(|text| text.as_deref().unwrap_or_default());
        reason.starts_with("OutOf") || REJECTIONS.contains(&reason) || message.starts_with("Pod was rejected")
    })
}

fn failure(pod: &Pod) -> Outcome {
    let deleted_by = pod.metadata.deletion_timestamp.as_ref().map(|by| super::time(by.0));
    let status = pod.status.as_ref();
    let reason = status.and_then(|status| status.reason.as_deref()).unwrap_or_default();
    let message = status.and_then(|status| status.message.as_deref()).unwrap_or_default();
    if is_rejection(pod) {
        return Outcome::Rejected;
    }
    let fault = exits(pod).find(|(_, exit)| exit.exit_code != 0);
    let failed_at = fault.and_then(|(_, exit)| exit.finished_at.as_ref()).map(|at| super::time(at.0));
    // The kubelet's final deletion overwrites the time of the first, and leaves only the signal as a sign of it.
    let signalled = fault
        .is_none_or(|(_, exit)| SIGNAL_CODES.contains(&exit.exit_code) && exit.reason.as_deref() != Some("OOMKilled"));
    let deleted = deleted_by.is_some_and(|by| signalled && reason.is_empty() || Some(by) <= failed_at);
    if deleted || was_stopped(pod, failed_at) {
        return Outcome::Disrupted;
    }
    Outcome::Failed(match fault {
        _ if !reason.is_empty() => format!("{reason}: {message}"),
        Some((container, ContainerStateTerminated { exit_code, reason, .. })) => {
            format!("container {container} exited with {exit_code} ({})", reason.as_deref().unwrap_or("Error"))
        }
        None => "it gave no reason".to_owned(),
    })
}

/// Whether it was evicted, preempted or deleted before its containers `ended`.
fn was_stopped(pod: &Pod, ended: Option<Time>) -> bool {
    let targeted = condition(pod, "DisruptionTarget").filter(|condition| condition.status == "True");
    // A kubelet publishes its own condition only once the containers have ended.
    let targeted_at = targeted.map(|condition| match &condition.last_transition_time {
        Some(at) if condition.reason.as_deref() != Some("TerminationByKubelet") => super::time(at.0),
        _ => 0.0,
    });
    // A pod that has ended is given no grace.
    let grace = pod.metadata.deletion_grace_period_seconds.filter(|&grace| grace > 0);
    let deleted_at =
        pod.metadata.deletion_timestamp.as_ref().zip(grace).map(|(by, grace)| super::time(by.0) - grace as f64);
    targeted_at.into_iter().chain(deleted_at).any(|at| ended.is_none_or(|end| at <= end))
}

/// The kubelet's final deletion overwrites the time of the first. But the first raised the pod's generation, and from
/// Kubernetes 1.34 the status says which generation the kubelet had seen when the pod ended.
fn ended_after_deletion(pod: &Pod) -> bool {
    let observed = pod.status.as_ref().and_then(|status| status.observed_generation);
    pod.metadata.deletion_grace_period_seconds == Some(0) && observed.is_some() && observed == pod.metadata.generation
}

pub(super) fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

/// The containers that have ended. Init containers come last, since a sidecar is killed when the others end.
fn exits(pod: &Pod) -> impl Iterator<Item = (&str, &ContainerStateTerminated)> {
    let lists = pod.status.iter().flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
    lists.flatten().flatten().filter_map(|status| Some((&*status.name, status.state.as_ref()?.terminated.as_ref()?)))
}

pub(super) fn ran(pod: &Pod) -> Option<(Time, Time)> {
    let spans = exits(pod).filter_map(|(_, exit)| Some((exit.started_at.as_ref()?.0, exit.finished_at.as_ref()?.0)));
    // A container that never started is reported as having started at the epoch.
    let spans = spans.map(|(start, end)| (if start.as_second() > 0 { start } else { end }, end));
    let (start, end) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    Some((super::time(start), super::time(end)))
}
