//! What the API says about evicting a pod. The Eviction API itself checks none of this but the budgets.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::{Job, PodFailurePolicyRule};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use wattplan_api::names::{annotation, env};
use wattplan_model::{
    DisruptionBudget, Mobility, Name, PodSpec, Refusal, Resident, RunningTask, Selector, Time, Workload,
};

use super::pod_spec::has_attachments;
use super::{Catalog, Pod, created, namespace, selector, set, time};

/// The value of `system-cluster-critical`, the lower of the two system classes.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

impl Pod {
    /// The ReplicaSet, StatefulSet or batch/v1 Job that made it, as [`Resident::owner`] names it.
    pub fn owner(&self) -> Option<Name> {
        let owner = self.batch_job.as_ref().map(batch_owner).or_else(|| self.spec.replica_of.clone())?;
        Some(format!("{}/{owner}", self.spec.namespace).into())
    }

    /// Lets the rebalancer move this pod's `resident`, if nothing forbids that. For a task, give its job with
    /// every task waiting, as [`super::job`] makes it.
    pub fn mobilise(&self, resident: &mut Resident, catalog: &Catalog, job: Option<&Workload>) {
        if self.refusal.is_none() {
            resident.mobility = self.mobility(catalog, job).unwrap_or_else(Mobility::Fixed);
            resident.spec = catalog.with_volumes(&resident.spec, &self.claims);
        }
    }

    fn mobility(&self, catalog: &Catalog, job: Option<&Workload>) -> Result<Mobility, Refusal> {
        let namespace = &self.spec.namespace;
        if !self.claims.iter().all(|claim| catalog.volume(namespace, claim).is_some_and(|volume| volume.is_portable)) {
            return Err(Refusal::LocalData);
        }
        match (&self.batch_job, job) {
            (Some(name), _) if catalog.is_tolerant(namespace, name) => Ok(Mobility::Batch(batch_owner(name))),
            (Some(_), _) => Err(Refusal::CountsAsFailure),
            (_, Some(job)) if job.suspended => Err(Refusal::Suspended),
            (_, Some(job)) => self.running_task(job).map(|task| Mobility::Task(Arc::new(task))).ok_or(Refusal::Bare),
            _ => self.spec.replica_of.as_ref().map(|_| Mobility::Replica).ok_or(Refusal::Bare),
        }
    }

    fn running_task(&self, job: &Workload) -> Option<RunningTask> {
        let task = self.task.as_ref()?;
        let mut stages = job.pod_sets.iter().skip(task.stage as usize);
        let stage = stages.next()?;
        let afterwards: f64 = stages.map(|later| later.estimate.safe()).sum();
        Some(RunningTask {
            workload: format!("EnergyJob/{}", job.name).into(),
            spec: unpinned(&self.spec, &stage.spec),
            data: stage.waiting.get(task.index as usize)?.data.clone(),
            locality: stage.locality,
            estimate: stage.estimate.clone(),
            due: job.deadline.map(|deadline| deadline - afterwards),
            restarts: self.restarts,
        })
    }
}

fn batch_owner(job: &Name) -> Name {
    format!("Job/{job}").into()
}

/// A task pod's spec, with all that admission added to its stage's, but without the pin to its node.
fn unpinned(pod: &PodSpec, stage: &PodSpec) -> Arc<PodSpec> {
    let mut spec = pod.clone();
    spec.nodes.required.iter_mut().flat_map(|selector| &mut selector.0).for_each(|term| term.name.clear());
    spec.nodes.required.extend_from_slice(&stage.nodes.required);
    spec.nodes.volumes.clone_from(&stage.nodes.volumes);
    Arc::new(spec)
}

/// How many attempts of a task came before this pod's.
pub(super) fn restarts(spec: &core::PodSpec) -> u32 {
    let mut variables = spec.containers.iter().flat_map(|container| container.env.iter().flatten());
    let attempt = variables.find(|variable| variable.name == env::ATTEMPT);
    attempt.and_then(|variable| variable.value.as_ref()?.parse().ok()).unwrap_or(0)
}

/// What forbids the eviction of a pod, of the things that the pod itself shows.
pub fn refusal(metadata: &ObjectMeta, spec: &core::PodSpec) -> Option<Refusal> {
    let mark = |key: &str| metadata.annotations.as_ref()?.get(key).map(|value| value.trim().to_lowercase());
    let evictable = mark(annotation::EVICTABLE);
    let disposable = evictable.as_deref() == Some("true");
    // A value that we do not know, such as a duration or a slip, is more likely meant to forbid than to allow.
    let marked = evictable.is_some() && !disposable
        || mark("cluster-autoscaler.kubernetes.io/safe-to-evict").is_some_and(|value| value != "true")
        || mark("karpenter.sh/do-not-disrupt").is_some_and(|value| value != "false")
        || mark("descheduler.alpha.kubernetes.io/prefer-no-eviction").is_some();
    let critical = spec.priority.is_some_and(|priority| priority >= CRITICAL_PRIORITY)
        || spec.priority_class_name.as_ref().is_some_and(|class| class.starts_with("system-"));
    let is_local = |volume: &core::Volume| {
        volume.host_path.is_some() || volume.ephemeral.is_some() || volume.empty_dir.is_some() && !disposable
    };
    // The planner cannot tell which other node could serve a claim for a device.
    let local = spec.volumes.iter().flatten().any(is_local) || spec.resource_claims.iter().flatten().count() > 0;
    let unmodelled = has_attachments(spec) || spec.eviction_responders.as_ref().is_some_and(|all| !all.is_empty());
    let reasons = [
        (critical, Refusal::Critical),
        (marked, Refusal::Marked),
        (local, Refusal::LocalData),
        (unmodelled, Refusal::Unmodelled),
    ];
    reasons.into_iter().find_map(|(applies, refusal)| applies.then_some(refusal))
}

/// Since when a pod runs, and whether it is Ready. Only a hand-written pod lacks a phase or, while it runs,
/// a Ready condition, and it is taken to be well.
pub(super) fn health(pod: &core::Pod) -> (Option<Time>, bool) {
    let absent = core::PodStatus::default();
    let status = pod.status.as_ref().unwrap_or(&absent);
    if status.phase.as_ref().is_some_and(|phase| phase != "Running") {
        return (None, false);
    }
    let containers = status.container_statuses.iter().flatten();
    let starts = containers.filter_map(|container| container.state.as_ref()?.running.as_ref()?.started_at.as_ref());
    let since = starts.min().or(status.start_time.as_ref()).map(|since| time(since.0)).or(created(&pod.metadata));
    let mut conditions = status.conditions.iter().flatten();
    (since.or(Some(0.0)), !conditions.any(|condition| condition.type_ == "Ready" && condition.status != "True"))
}

/// Whether a Job loses nothing but time when one of its pods is evicted, and has time to lose.
pub fn tolerates_eviction(job: &Job) -> bool {
    let spec = job.spec.as_ref().filter(|spec| spec.active_deadline_seconds.is_none());
    let rules = spec.and_then(|spec| spec.pod_failure_policy.as_ref()).into_iter().flat_map(|policy| &policy.rules);
    let on_disruption = |rule: &PodFailurePolicyRule| {
        let mut patterns = rule.on_pod_conditions.iter().flatten();
        patterns.any(|pattern| {
            pattern.type_ == "DisruptionTarget" && set(&pattern.status).is_none_or(|status| status == "True")
        })
    };
    // The first rule that matches decides, and an evicted pod may exit with any code.
    rules.take_while(|rule| rule.action == "Ignore").any(on_disruption)
}

/// As the Eviction API reads it: a budget whose status is absent or out of date allows nothing.
pub fn disruption_budget(budget: &PodDisruptionBudget) -> DisruptionBudget {
    let labels = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
    let current = budget.status.as_ref().filter(|status| {
        status.observed_generation.zip(budget.metadata.generation).is_none_or(|(observed, latest)| observed >= latest)
    });
    let allowed = current.and_then(|status| u32::try_from(status.disruptions_allowed?).ok()).unwrap_or(0);
    let (selector, allowed) = match labels.map(selector) {
        None => (Selector::nothing(), allowed),
        Some(Ok(selector)) => (selector, allowed),
        // We cannot tell which pods it is meant to protect.
        Some(Err(_)) => (Selector::default(), 0),
    };
    DisruptionBudget { namespace: namespace(&budget.metadata), selector, allowed }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn marks_local_data_and_critical_priority_forbid_an_eviction() {
        let scratch = json!({"volumes": [{"name": "v", "emptyDir": {}}]});
        let disposable = json!({"wattplan.dev/evictable": "true"});
        for (annotations, mut spec, expected) in [
            (json!({}), json!({"volumes": [{"name": "v", "configMap": {"name": "c"}}]}), None),
            (json!({}), scratch.clone(), Some(Refusal::LocalData)),
            (disposable.clone(), scratch, None),
            (
                disposable.clone(),
                json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}),
                Some(Refusal::LocalData),
            ),
            (json!({}), json!({"volumes": [{"name": "v", "ephemeral": {}}]}), Some(Refusal::LocalData)),
            (json!({}), json!({"resourceClaims": [{"name": "gpu"}]}), Some(Refusal::LocalData)),
            (disposable, json!({"priority": 2_000_001_000}), Some(Refusal::Critical)),
            (json!({}), json!({"priorityClassName": "system-node-critical"}), Some(Refusal::Critical)),
            (json!({"wattplan.dev/evictable": "false"}), json!({}), Some(Refusal::Marked)),
            (json!({"wattplan.dev/evictable": "no"}), json!({}), Some(Refusal::Marked)),
            (json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}), json!({}), Some(Refusal::Marked)),
            (json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}), json!({}), None),
            (json!({"karpenter.sh/do-not-disrupt": "30m"}), json!({}), Some(Refusal::Marked)),
            (json!({"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}), json!({}), Some(Refusal::Marked)),
        ] {
            spec["containers"] = json!([]);
            let metadata = from_value(json!({"annotations": annotations})).unwrap();
            assert_eq!(refusal(&metadata, &from_value(spec.clone()).unwrap()), expected, "{annotations} {spec}");
        }
    }

    #[test]
    fn a_job_tolerates_eviction_only_if_no_earlier_rule_could_count_it() {
        let ignore = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
        let on_exit = |action| json!({"action": action, "onExitCodes": {"operator": "NotIn", "values": [0]}});
        let tolerates = |rules: Value| {
            let job = json!({"spec": {"template": {}, "podFailurePolicy": {"rules": rules}}});
            tolerates_eviction(&from_value(job).unwrap())
        };
        assert!(tolerates(json!([ignore, on_exit("FailJob")])) && tolerates(json!([on_exit("Ignore"), ignore])));
        assert!(!tolerates(json!([on_exit("FailJob"), ignore])) && !tolerates(json!([])));
    }

    #[test]
    fn a_budget_allows_only_what_its_current_status_says() {
        let allowed = |status: Value| {
            let budget = json!({"metadata": {"generation": 2}, "spec": {"selector": {}}, "status": status});
            disruption_budget(&from_value(budget).unwrap()).allowed
        };
        assert_eq!(allowed(json!({"observedGeneration": 2, "disruptionsAllowed": 3})), 3);
        assert_eq!(allowed(json!({"observedGeneration": 1, "disruptionsAllowed": 3})), 0);
        assert_eq!(allowed(Value::Null), 0);
    }
}
