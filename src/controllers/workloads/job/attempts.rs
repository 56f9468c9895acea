//! Follows the pod of each attempt to its end, and decides what that end means for its task.

use std::sync::Arc;

use wattplan_cache::NodeReport;
use wattplan_cache::convert::{Attempt, Outcome, TaskPod};
use wattplan_model::{Name, Seconds, Time};

use super::{Admitted, JobState};
use crate::controllers::{Context, Write, backoff};

/// How long a pinned pod may be turned away. kube-scheduler may be a moment behind us in seeing room come free.
const STALE_PIN: Seconds = 5.0;
/// The same, while its volumes may be being made.
const PROVISIONING: Seconds = 120.0;
/// After this many rejections and disruptions, something may be ending every pod of a task, and it backs off.
const PROMPT_RETRIES: u32 = 3;

/// A task remembers no more of its failures than this.
const REMEMBERED_FAILURES: usize = 8;

pub(super) struct TrackedPod {
    pub pod: Arc<TaskPod>,
    /// Since when it has been kept from running in the way that it is now.
    pub since: Time,
    /// A write has been made in answer to this news of it.
    answered: bool,
}

/// What a restart may forget about a task that has to be tried again.
#[derive(Default)]
pub(super) struct Retry {
    pub rejections: u32,
    /// Rejections and disruptions.
    interruptions: u32,
    pub not_before: Option<Time>,
    /// The attempts that failed or were rejected on a node, by their numbers.
    failures: Vec<(u32, Name)>,
}

impl Retry {
    pub fn failed_on(&self) -> Option<Arc<[Name]>> {
        (!self.failures.is_empty()).then(|| self.failures.iter().map(|(_, node)| node.clone()).collect())
    }
}

impl JobState {
    /// Takes in news of one of its pods.
    pub fn observe(&mut self, attempt: Attempt, pod: Arc<TaskPod>, cx: &mut Context) {
        if attempt.stage as usize >= self.model.pod_sets.len() {
            return cx.dismiss(&pod);
        }
        let before = self.pods.get(&attempt).map(|tracked| (tracked.pod.clone(), tracked.since));
        // A pod that was seen before its job does not yet count as a task.
        if before.is_none() {
            cx.cache.refresh(&pod.key, cx.now);
        }
        self.end_launch(attempt, cx);
        self.report.note_pod(pod.node.is_some(), cx.now);
        if pod.node.is_some() && before.as_ref().is_none_or(|(before, _)| before.node.is_none()) {
            self.note_binding();
        }
        // An old pod may have passed an admission that has changed since.
        if let Some(spec) = pod.spec.clone().filter(|_| pod.running_since.is_none() && pod.outcome.is_none()) {
            self.learn_admission(attempt.stage, Admitted { spec, pin: pod.pinned_to.clone(), holdable: true }, cx);
        }
        self.learn_direct(attempt.stage, &pod, cx);
        if let Some(outcome) = &pod.outcome {
            self.conclude(attempt, &pod, outcome, cx);
            self.remember_failure(attempt, &pod);
        }
        // kube-scheduler rewrites a pod's condition as the cluster changes, which does not make its wait a new one.
        let kind = |pod: &TaskPod| pod.blocker.as_ref().map(|blocker| blocker.kind);
        let waited = before.filter(|(before, _)| before.turned_away && pod.turned_away || kind(before) == kind(&pod));
        self.pods
            .insert(attempt, TrackedPod { since: waited.map_or(cx.now, |(_, since)| since), pod, answered: false });
    }

    /// The one place where an attempt's end is entered. It does nothing for an end that is already known.
    fn conclude(&mut self, attempt: Attempt, pod: &TaskPod, outcome: &Outcome, cx: &mut Context) {
        // A pod that was written off and deleted may only have answered SIGTERM.
        if pod.deleted_by.is_some() && self.known.closes(attempt) {
            return;
        }
        let Some(entry) = self.known.enter(attempt, outcome) else { return };
        let task = (attempt.stage, attempt.index);
        self.used = self.used.plus_known(pod.used);
        cx.metrics.attempts.with_label_values(&[outcome.name()]).inc();
        let report = match outcome {
            Outcome::Succeeded => {
                let failures = self.retries.remove(&task).into_iter().flat_map(|retry| retry.failures);
                let others = failures.map(|(_, node)| node).filter(|node| Some(node) != pod.node.as_ref());
                cx.cache.changes.node_reports.extend(others.map(|node| (node, NodeReport::SucceededElsewhere)));
                self.record_success(attempt.stage, pod, cx);
                Some(NodeReport::Ran)
            }
            Outcome::Failed(cause) => {
                self.retries.entry(task).or_default().not_before = Some(cx.now + backoff(entry.failures));
                if !self.doomed {
                    self.report.note_failure(format!("{} task {}, in pod {}: {cause}", task.0, task.1, pod.key.name));
                }
                self.doomed |= entry.failures > self.object.spec.backoff_limit_per_task;
                Some(NodeReport::Failed(self.id.uid.clone()))
            }
            Outcome::Rejected | Outcome::Disrupted => {
                let (retry, is_rejected) = (self.retries.entry(task).or_default(), *outcome == Outcome::Rejected);
                retry.interruptions += 1;
                retry.rejections += u32::from(is_rejected);
                let excess = retry.interruptions.saturating_sub(PROMPT_RETRIES);
                retry.not_before = (excess > 0).then(|| cx.now + backoff(excess));
                cx.metrics.deviations.with_label_values(&["stale-pin"]).inc_by(is_rejected.into());
                is_rejected.then_some(NodeReport::Rejected)
            }
        };
        if let Some(node) = &pod.node {
            cx.cache.changes.node_reports.extend(report.map(|report| (node.clone(), report)));
            self.launches.hope_for_quota(cx.now);
        }
    }

    /// A failed pod stays for its logs, so this outlasts a restart.
    fn remember_failure(&mut self, attempt: Attempt, pod: &TaskPod) {
        let is_open = self.known.stage(attempt.stage).get(attempt.index as usize).is_some_and(|entry| !entry.succeeded);
        if let (Some(node), Some(Outcome::Failed(_) | Outcome::Rejected), true) = (&pod.node, &pod.outcome, is_open) {
            let failures = &mut self.retries.entry((attempt.stage, attempt.index)).or_default().failures;
            failures.retain(|&(number, _)| number != attempt.number);
            failures.insert(0, (attempt.number, node.clone()));
            failures.truncate(REMEMBERED_FAILURES);
        }
    }

    pub(super) fn reconcile_pods(&mut self, cx: &mut Context) {
        // A task with no pod may have been started ahead of one whose pod waits.
        let live =
            self.pods.values().filter(|tracked| tracked.pod.outcome.is_none() && tracked.pod.deleted_by.is_none());
        let mut excess =
            self.model.parallelism.map_or(0, |most| (live.count() + self.launches.len()).saturating_sub(most as usize));
        self.pods.retain(|&attempt, tracked| {
            if self.recorded.closes(attempt) {
                cx.dismiss(&tracked.pod);
                return false;
            }
            let is_excess = excess > 0 && cx.cache.is_unplaced(&tracked.pod.key);
            excess -= usize::from(is_excess);
            if !tracked.answered
                && let Some(write) = tracked.write(self.model.suspended || is_excess, cx)
            {
                cx.write_pod(&tracked.pod.key, &tracked.pod.uid, write);
                tracked.answered = true;
            }
            true
        });
        for retry in self.retries.values_mut() {
            cx.replan_if(retry.not_before.take_if(|until| *until <= cx.now).is_some());
        }
    }

    pub(super) fn give_up_on_lost_nodes(&mut self, cx: &mut Context) {
        if cx.down.is_empty() {
            return;
        }
        let is_lost = |pod: &TaskPod| {
            let down_since = pod.node.as_ref().and_then(|node| cx.down.get(node)).filter(|_| pod.outcome.is_none());
            let timeout = cx.settings.lost_node_timeout;
            down_since.is_some_and(|since| cx.now >= (since + timeout).min(pod.deleted_by.unwrap_or(Time::INFINITY)))
        };
        let lost = self.pods.iter().filter(|(_, tracked)| is_lost(&tracked.pod));
        for (attempt, pod) in lost.map(|(&attempt, tracked)| (attempt, tracked.pod.clone())).collect::<Vec<_>>() {
            self.conclude(attempt, &pod, &Outcome::Disrupted, cx);
        }
    }
}

impl TrackedPod {
    /// When its pin goes stale, if kube-scheduler has turned it away.
    pub fn stale_at(&self) -> Option<Time> {
        let patience = if self.pod.provisions { PROVISIONING } else { STALE_PIN };
        (self.pod.pinned_to.is_some() && self.pod.turned_away).then_some(self.since + patience)
    }

    /// What the pod of an open attempt needs.
    fn write(&self, is_unwanted: bool, cx: &Context) -> Option<Write> {
        let pod = &self.pod;
        if pod.outcome.is_some() || pod.deleted_by.is_some() {
            return None;
        }
        match &pod.unbound_version {
            Some(version) if is_unwanted || self.stale_at().is_some_and(|at| at <= cx.now) => {
                Some(Write::Delete(Some(version.clone())))
            }
            _ => (pod.guarded != cx.settings.finalizer).then_some(Write::Finalizer(cx.settings.finalizer)),
        }
    }
}
