//! What the operator and kube-scheduler have written down.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::ResourceExt;
use wattplan_api::names::{SCHEDULER, annotation, label};
use wattplan_api::{EnergyJob, StageStatus};
use wattplan_cache::convert;
use wattplan_cache::convert::Blocker;
use wattplan_model::Time;

use super::Record;
use crate::cli::output::{count, span};
use crate::cli::words::{NAMED_NODES, tally};
use crate::files::Sourced;

pub fn job(Sourced { title, object: job, .. }: &Sourced<EnergyJob>, pods: &[Sourced<Pod>], now: Time) -> Record {
    let Some(status) = &job.status else {
        return Record { lines: vec![format!("{title} has no status: no operator has seen it.")], open: true };
    };
    let mut lines = vec![format!("{title}: {:?}, as the operator recorded.", status.phase)];
    for (kind, stage) in job.spec.stages().filter_map(|stage| Some((stage.kind, status.stage(stage.kind)?))) {
        let StageStatus { total, succeeded, active, waiting, failed, .. } = stage;
        lines.push(format!(
            "Of {total} {kind} tasks, {succeeded} succeeded, {failed} failed, {active} have a pod and {waiting} wait."
        ));
    }
    lines.extend(status.waiting_reason.iter().map(|reason| format!("Why tasks wait: {reason}.")));
    let times = [
        ("Latest start", &status.latest_start),
        ("Predicted finish", &status.predicted_finish),
        ("Ended", &status.completion_time),
        ("Deadline", &status.deadline),
    ];
    lines
        .extend(times.into_iter().filter_map(|(what, time)| Some(format!("{what}: {}.", moment(time.as_ref()?, now)))));
    lines.extend(status.queue_level.iter().map(|level| format!("Queue level: {level}.")));
    let told = status.conditions.iter().filter(|condition| condition.status == "True" && !condition.message.is_empty());
    lines.extend(told.map(|condition| format!("{}: {}", condition.type_, condition.message)));
    lines.extend(running(pods));
    let starting = Vec::from_iter(pods.iter().map(|pod| &pod.object).filter(|pod| is_pending(pod)).filter_map(node));
    lines.extend(
        (!starting.is_empty())
            .then(|| format!("Not started yet: {} on {}.", count(starting.len(), "pod"), tally(starting))),
    );

    let stale = status.observed_generation < job.metadata.generation && !status.phase.is_final();
    if stale {
        lines.push("The operator has yet to see the latest edit.".into());
    }
    Record { lines, open: stale }
}

/// Where the job's pods run, by the reason that each was given.
pub fn running(pods: &[Sourced<Pod>]) -> Vec<String> {
    let mut nodes = BTreeMap::<Option<&String>, Vec<&str>>::new();
    for pod in pods.iter().map(|pod| &pod.object).filter(|pod| ending(pod).is_none() && !is_pending(pod)) {
        if let Some(node) = node(pod) {
            nodes.entry(pod.annotations().get(annotation::REASON)).or_default().push(node);
        }
    }
    let line = |(reason, nodes): (Option<&String>, Vec<&str>)| {
        let why = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("Running {} on {}{why}.", count(nodes.len(), "pod"), tally(nodes))
    };
    // Reasons may name figures, and so differ from pod to pod.
    let more = nodes.values().skip(NAMED_NODES).map(Vec::len).sum();
    let mut lines: Vec<_> = nodes.into_iter().take(NAMED_NODES).map(line).collect();
    lines.extend((more > 0).then(|| format!("For the other {}, explain pod/NAME.", count(more, "pod"))));
    lines
}

pub fn pod(Sourced { title, object: pod, .. }: &Sourced<Pod>) -> Record {
    let state = match (ending(pod), node(pod)) {
        (Some(phase), Some(node)) => format!("ran on {node}, and {}", phase.to_lowercase()),
        (Some(phase), None) => format!("never had a node, and {}", phase.to_lowercase()),
        (None, Some(node)) if is_pending(pod) => {
            let cause = Blocker::of(pod).map(|blocker| blocker.message).filter(|message| !message.is_empty());
            format!(
                "is bound to {node}, and has not started{}",
                cause.map(|cause| format!(": {cause}")).unwrap_or_default()
            )
        }
        (None, Some(node)) => format!("runs on {node}"),
        (None, None) => "has no node".into(),
    };
    let mut lines = vec![format!("{title} {state}.")];
    let job = pod.labels().get(label::JOB);
    lines.extend(job.map(|job| format!("It is a task of EnergyJob {job}.")));
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let refusal = conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
    lines.extend(
        refusal.and_then(|condition| condition.message.as_ref()).map(|said| format!("kube-scheduler says: {said}")),
    );

    let spec = pod.spec.as_ref();
    let scheduler = spec.and_then(|spec| spec.scheduler_name.as_deref()).unwrap_or("default-scheduler");
    let gate = spec.and_then(|spec| spec.scheduling_gates.as_ref()?.first());
    let reason = pod.annotations().get(annotation::REASON).filter(|_| node(pod).is_some() || job.is_some());
    let answer = if scheduler != SCHEDULER {
        Some(format!("wattplan does not place it: its schedulerName is {scheduler}, not {SCHEDULER}."))
    } else if let Some((reason, start)) =
        pod.annotations().get(annotation::REASON).zip(pod.annotations().get(annotation::LATEST_START))
    {
        Some(format!("It waits, as the operator recorded: {reason}. Latest start: {start}."))
    } else if let Some(gate) = gate {
        Some(format!("No scheduler may place it until its gate {} is lifted.", gate.name))
    } else if let Some(reason) = reason {
        Some(format!("Why, as the operator recorded: {reason}."))
    } else if ending(pod).is_some() || pod.metadata.deletion_timestamp.is_some() {
        Some("No reason was recorded.".into())
    } else {
        None
    };
    let open = answer.is_none();
    lines.push(answer.unwrap_or_else(|| "No reason was recorded.".into()));
    Record { lines, open }
}

fn node(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|node| !node.is_empty())
}

fn is_pending(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Pending"))
}

fn ending(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref().filter(|phase| matches!(*phase, "Succeeded" | "Failed"))
}

fn moment(meta::Time(time): &meta::Time, now: Time) -> String {
    match convert::time(*time) - now {
        ahead @ 0.0.. => format!("{time}, in {}", span(ahead)),
        ahead => format!("{time}, {} ago", span(-ahead)),
    }
}
