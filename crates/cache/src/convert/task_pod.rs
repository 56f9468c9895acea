//! What a pod says about the task that it runs.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use wattplan_api::names::annotation;
use wattplan_api::{StageKind, names};
use wattplan_model::{Footprint, Name, PodSpec, Time};

use super::outcome::{Outcome, condition, ran};
use super::{Blocker, outcome, uid};
use crate::Key;

/// A pod's name is its host's name too.
const MAX_POD_NAME: usize = 63;
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRef {
    pub key: Key,
    pub uid: Name,
}

/// One try at one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attempt {
    pub stage: StageKind,
    pub index: u32,
    /// From 0.
    pub number: u32,
}

impl Attempt {
    /// An attempt has one name, so the API server itself refuses a second pod for it.
    pub fn pod(self, job: &JobRef) -> Key {
        let uid: String = job.uid.chars().filter(char::is_ascii_alphanumeric).take(10).collect();
        let suffix = format!("-{uid}-{}-{}-{}", self.stage, self.index, self.number);
        let prefix: String = job.key.name.replace('.', "-").chars().take(MAX_POD_NAME - suffix.len()).collect();
        Key { namespace: job.key.namespace.clone(), name: (prefix + &suffix).into() }
    }

    pub fn from_pod_name(name: &str) -> Option<Self> {
        let mut parts = name.rsplit('-');
        let (number, index, stage) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?);
        let stage = StageKind::named(stage)?;
        Some(Self { stage, index, number })
    }
}

/// A pod that an EnergyJob owns, or that still has our finalizer.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskPod {
    pub key: Key,
    pub uid: Name,
    pub task: Option<(JobRef, Attempt)>,
    /// As admission left it.
    pub spec: Option<Arc<PodSpec>>,
    /// It is ours to place, and `spec` has all that kube-scheduler would check.
    pub is_simple: bool,
    pub blocker: Option<Blocker>,
    pub node: Option<Name>,
    /// Its resource version while it has no node, by which it can be deleted only if it still has none.
    pub unbound_version: Option<String>,
    pub pinned_to: Option<Name>,
    /// A scheduling gate keeps it from kube-scheduler.
    pub gated: bool,
    /// It has no node, and kube-scheduler has tried to find it one.
    pub turned_away: bool,
    /// It has an ephemeral volume, and counts as turned away until that has been made.
    pub provisions: bool,
    /// It has our finalizer.
    pub guarded: bool,
    /// When its grace period ends, if it is being deleted.
    pub deleted_by: Option<Time>,
    pub outcome: Option<Outcome>,
    pub running_since: Option<Time>,
    /// When its containers started and ended, once they have.
    pub ran: Option<(Time, Time)>,
    /// Its share of its node's modelled energy, once it has ended.
    pub used: Footprint,
}

impl TaskPod {
    pub fn of(pod: &Pod) -> Option<Self> {
        let (task, guarded) = (task(&pod.metadata), pod.finalizers().iter().any(|name| name == names::FINALIZER));
        if task.is_none() && !guarded {
            return None;
        }
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).filter(|node| !node.is_empty());
        let mut task_pod = Self {
            key: Key::of(&pod.metadata),
            uid: uid(&pod.metadata),
            task,
            spec: None,
            is_simple: false,
            blocker: Blocker::of(pod),
            node: node.map(Name::from),
            unbound_version: pod.resource_version().filter(|_| node.is_none()),
            pinned_to: pin(pod).map(Name::from),
            gated: pod.spec.iter().flat_map(|spec| spec.scheduling_gates.iter().flatten()).next().is_some(),
            turned_away: is_turned_away(pod),
            provisions: pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).any(|it| it.ephemeral.is_some()),
            guarded,
            deleted_by: pod.metadata.deletion_timestamp.as_ref().map(|by| super::time(by.0)),
            outcome: None,
            running_since: None,
            ran: ran(pod),
            used: Footprint::NONE,
        };
        task_pod.outcome = outcome::of(pod, task_pod.interruption());
        Some(task_pod)
    }

    /// The same pod, once it no longer exists.
    pub fn gone(&self) -> Self {
        let outcome = self.outcome.clone().or_else(|| Some(self.interruption()));
        Self { outcome, guarded: false, ..self.clone() }
    }

    fn interruption(&self) -> Outcome {
        if self.node.is_none() && self.pinned_to.is_some() && self.turned_away {
            Outcome::Rejected
        } else {
            Outcome::Disrupted
        }
    }
}

pub(super) fn task(pod: &ObjectMeta) -> Option<(JobRef, Attempt)> {
    let owner = super::controller(pod)?;
    if owner.kind != "EnergyJob" || owner.api_version.split('/').next() != Some(names::GROUP) {
        return None;
    }
    let pod = Key::of(pod);
    let key = Key { namespace: pod.namespace.clone(), name: owner.name[..].into() };
    let (job, attempt) = (JobRef { key, uid: owner.uid[..].into() }, Attempt::from_pod_name(&pod.name)?);
    (attempt.pod(&job) == pod).then_some((job, attempt))
}

pub(super) fn pin(pod: &Pod) -> Option<&str> {
    pod.annotations().get(annotation::PINNED_TO).map(String::as_str)
}

pub(super) fn is_turned_away(pod: &Pod) -> bool {
    condition(pod, "PodScheduled")
        .is_some_and(|scheduled| scheduled.status == "False" && scheduled.reason.as_deref() != Some("SchedulingGated"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn job(name: &str, uid: &str) -> JobRef {
        JobRef { key: Key { namespace: "team".into(), name: name.into() }, uid: uid.into() }
    }

    const ATTEMPT: Attempt = Attempt { stage: StageKind::Reduce, index: 99_999, number: u32::MAX };

    #[test]
    fn names_are_short_tell_jobs_apart_and_give_back_their_attempt() {
        let long = "a.".repeat(31) + "a";
        let [first, second] = ["0a1b2c3d-0001", "0a1b2c3d-1001"].map(|uid| ATTEMPT.pod(&job(&long, uid)).name);
        assert_ne!(first, second);
        assert!(first.len() <= 63 && !first.contains('.'), "{first}");
        assert_eq!(Attempt::from_pod_name(&first), Some(ATTEMPT));
    }

    fn pod(name: &str, metadata: Value, status: Value) -> Pod {
        let owner = json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergyJob", "name": "j", "uid": "u", "controller": true});
        let mut pod = json!({"metadata": metadata, "spec": {"nodeName": "n1", "containers": []}, "status": status});
        for (field, value) in [("name", json!(name)), ("namespace", json!("team")), ("ownerReferences", json!([owner]))]
        {
            pod["metadata"][field] = value;
        }
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn a_pod_is_a_task_only_under_the_name_of_one() {
        assert!(TaskPod::of(&pod("j-u-map-0-0", json!({}), json!({}))).is_some());
        for name in ["other-u-map-0-0", "j-u-map-00-0", "j-u-map-+0-0", "web"] {
            assert_eq!(TaskPod::of(&pod(name, json!({}), json!({}))), None, "{name}");
        }
    }

    #[test]
    fn an_exit_with_zero_is_no_success_if_the_kubelet_ended_the_pod() {
        let outcome = |status| TaskPod::of(&pod("j-u-map-0-0", json!({}), status)).unwrap().outcome;
        let evicted = json!({"phase": "Succeeded", "reason": "Evicted", "message": "too much storage"});
        assert_eq!(outcome(evicted), Some(Outcome::Failed("Evicted: too much storage".into())));
        assert_eq!(outcome(json!({"phase": "Succeeded"})), Some(Outcome::Succeeded));
    }

    #[test]
    fn only_a_tasks_own_failure_counts() {
        let at = |second: u32| format!("2030-01-01T00:00:{second:02}Z");
        let exit = json!({"exitCode": 1, "startedAt": at(0), "finishedAt": at(10)});
        let container = json!({"name": "main", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {"terminated": exit}});
        let deleted =
            |by, grace| json!({"deletionTimestamp": at(by), "deletionGracePeriodSeconds": grace, "generation": 2});
        let targeted =
            |second| json!([{"type": "DisruptionTarget", "status": "True", "lastTransitionTime": at(second)}]);
        let mut by_kubelet = targeted(12);
        by_kubelet[0]["reason"] = json!("TerminationByKubelet");
        let killed = |code, reason| {
            let mut container = container.clone();
            container["state"]["terminated"] = json!({"exitCode": code, "reason": reason, "finishedAt": at(10)});
            json!({"containerStatuses": [container]})
        };
        for (metadata, mut status, outcome) in [
            (json!({}), json!({}), Some("failed")),
            (json!({}), json!({"reason": "DeadlineExceeded"}), Some("failed")),
            (json!({}), json!({"reason": "Evicted", "message": "ephemeral storage exceeds its limit"}), Some("failed")),
            (json!({}), json!({"reason": "Evicted", "conditions": by_kubelet}), Some("disrupted")),
            (json!({}), json!({"phase": "Succeeded", "conditions": by_kubelet}), Some("disrupted")),
            (deleted(39, 30), json!({"phase": "Succeeded"}), Some("disrupted")),
            (deleted(41, 30), json!({"phase": "Succeeded"}), Some("succeeded")),
            (deleted(20, 0), killed(143, "Error"), Some("disrupted")),
            (deleted(20, 0), killed(137, "OOMKilled"), Some("failed")),
            (json!({}), killed(143, "Error"), Some("failed")),
            (json!({}), json!({"reason": "Evicted", "message": "Pod was rejected: DiskPressure"}), Some("rejected")),
            (json!({}), json!({"reason": "OutOfcpu"}), Some("rejected")),
            (deleted(39, 30), json!({}), Some("disrupted")),
            (deleted(20, 0), json!({"conditions": targeted(20)}), Some("failed")),
            (deleted(20, 0), json!({"conditions": targeted(9)}), Some("disrupted")),
            (deleted(20, 0), json!({"phase": "Succeeded"}), Some("succeeded")),
            (deleted(20, 0), json!({"phase": "Succeeded", "observedGeneration": 1}), Some("succeeded")),
            (deleted(20, 0), json!({"phase": "Succeeded", "observedGeneration": 2}), Some("disrupted")),
            (deleted(39, 30), json!({"phase": "Succeeded", "conditions": targeted(9)}), Some("disrupted")),
            (deleted(20, 0), json!({"phase": "Succeeded", "conditions": targeted(20)}), Some("succeeded")),
            (deleted(20, 0), json!({"phase": "Running"}), Some("disrupted")),
            (deleted(39, 30), json!({"phase": "Running"}), None),
        ] {
            status.as_object_mut().unwrap().entry("containerStatuses").or_insert(json!([container]));
            status["phase"] = json!(status["phase"].as_str().unwrap_or("Failed"));
            let found = TaskPod::of(&pod("j-u-map-0-0", metadata.clone(), status.clone())).unwrap().outcome;
            assert_eq!(found.as_ref().map(Outcome::name), outcome, "{metadata} {status}");
        }
    }
}
