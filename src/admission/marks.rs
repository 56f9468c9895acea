//! What admission adds to a new Job or pod, and what takes it off again.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use wattplan_api::names::{GATE, SCHEDULER, annotation, kueue, label};
use wattplan_api::{Invalid, Timing};
use wattplan_cache::convert::{Batch, annotation, controller, label};

/// A deployment waits for these Jobs and pods.
const HOOKS: [&str; 2] = ["helm.sh/hook", "argocd.argoproj.io/hook"];
const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

/// The operations of a JSON Patch, and what the object's author is warned of.
#[derive(Debug, Default, PartialEq)]
pub struct Marks {
    pub patch: Vec<Value>,
    pub warning: Option<Invalid>,
}

/// What a Job's or a pod's namespace is labelled with.
#[derive(Default)]
pub struct Defaults {
    pub deadline: Option<String>,
    pub is_managed: bool,
}

impl Marks {
    fn set(&mut self, path: &str, value: Value) {
        self.patch.push(json!({"op": "add", "path": path, "value": value}));
    }

    fn annotate(&mut self, metadata: &ObjectMeta, more: &[(&str, &str)]) {
        let mut all = metadata.annotations.clone().unwrap_or_default();
        all.extend(more.iter().map(|&(key, value)| (key.into(), value.into())));
        self.set("/metadata/annotations", json!(all));
    }

    fn has_deadline(&mut self, timing: Result<Timing, Invalid>) -> bool {
        timing.map_err(|fault| self.warning = Some(fault)).is_ok_and(|timing| timing.has_deadline())
    }

    pub fn of_job(job: &Job, namespace: &Defaults) -> Self {
        let (mut marks, metadata) = (Self::default(), &job.metadata);
        let Some((spec, pod)) = job.spec.as_ref().and_then(|spec| Some((spec, spec.template.spec.as_ref()?))) else {
            return marks;
        };
        let mut template = spec.template.metadata.clone().unwrap_or_default();
        let timing =
            Timing::of(&[metadata, &template]).and_then(|timing| timing.or_default(namespace.deadline.as_deref()));
        if !marks.has_deadline(timing)
            || spec.scheduling.is_some()
            || is_in_gang(metadata, pod)
            || is_in_gang(&template, pod)
        {
            return marks;
        }
        let is_foreign = controller(metadata).is_some_and(|owner| owner.kind != "CronJob")
            || spec.managed_by.as_ref().is_some_and(|manager| manager != JOB_CONTROLLER);
        // Kueue suspends every Job of its own, and it alone resumes them.
        let is_suspended = spec.suspend == Some(true) && label(metadata, kueue::QUEUE).is_none();
        if !is_foreign && !is_suspended && !is_hook(metadata) && is_ours_to_place(pod) {
            let gates = others_gates(annotation(metadata, kueue::GATED_BY)).chain([GATE]).collect::<Vec<_>>().join(",");
            marks.set("/spec/suspend", json!(true));
            marks.annotate(metadata, &[(annotation::HELD, "true"), (kueue::GATED_BY, &gates)]);
        }
        // A scheduler that is named in a template cannot be taken back, so each pod gets ours as it is admitted.
        if label(&template, label::MANAGED).is_none() && !is_foreign && !is_hook(metadata) {
            template.labels.get_or_insert_default().insert(label::MANAGED.into(), "true".into());
            marks.set("/spec/template/metadata", json!(template));
        }
        marks
    }

    pub fn of_pod(pod: &Pod, namespace: &Defaults) -> Self {
        let (mut marks, metadata) = (Self::default(), &pod.metadata);
        let Some(spec) = pod.spec.as_ref().filter(|spec| is_ours_to_place(spec) && !is_in_gang(metadata, spec)) else {
            return marks;
        };
        if controller(metadata).is_some_and(|owner| owner.kind == "DaemonSet") {
            return marks;
        }
        let has_deadline = marks.has_deadline(Timing::of(&[metadata]));
        let is_managed =
            label(metadata, label::MANAGED).map_or(namespace.is_managed || has_deadline, |value| value == "true");
        if is_managed && spec.scheduler_name.as_deref() != Some(SCHEDULER) {
            marks.set("/spec/schedulerName", json!(SCHEDULER));
            marks.annotate(metadata, &[(annotation::REDIRECTED, "true")]);
        }
        let is_gated = spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty());
        if has_deadline && Batch::may_hold(pod) && !is_hook(metadata) && !is_gated {
            marks.set("/spec/schedulingGates", json!([{"name": GATE}]));
        }
        marks
    }
}

fn is_hook(metadata: &ObjectMeta) -> bool {
    HOOKS.iter().any(|key| annotation(metadata, key).is_some())
}

fn is_ours_to_place(pod: &PodSpec) -> bool {
    pod.node_name.as_ref().is_none_or(String::is_empty)
        && matches!(pod.scheduler_name.as_deref(), None | Some("" | "default-scheduler" | SCHEDULER))
}

fn is_in_gang(metadata: &ObjectMeta, pod: &PodSpec) -> bool {
    pod.scheduling_group.is_some()
        || label(metadata, "scheduling.x-k8s.io/pod-group").is_some()
        || annotation(metadata, "scheduling.k8s.io/group-name").is_some()
}

fn others_gates(list: Option<&str>) -> impl Iterator<Item = &str> {
    list.unwrap_or_default().split(',').map(str::trim).filter(|gate| !gate.is_empty() && *gate != GATE)
}

/// The merge patch that releases a Job or a pod at the version given, if we hold it.
pub fn release_patch(object: &Value) -> Option<Value> {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let annotations = json!({annotation::REASON: null, annotation::LATEST_START: null});
    let mut patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": annotations}});
    if let Some(gates) =
        spec["schedulingGates"].as_array().filter(|gates| gates.iter().any(|gate| gate["name"] == GATE))
    {
        patch["spec"]["schedulingGates"] = gates.iter().filter(|gate| gate["name"] != GATE).cloned().collect();
        return Some(patch);
    }
    let held = metadata["annotations"].get(annotation::HELD)?;
    let gates = others_gates(metadata["annotations"][kueue::GATED_BY].as_str()).collect::<Vec<_>>().join(",");
    patch["metadata"]["annotations"][annotation::HELD] = Value::Null;
    patch["metadata"]["annotations"][kueue::GATED_BY] = json!(Some(gates).filter(|gates| !gates.is_empty()));
    if held == "true" && metadata["labels"].get(kueue::QUEUE).is_none() {
        patch["spec"]["suspend"] = json!(false);
    }
    Some(patch)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The paths that admission sets on an object with a deadline, once `edit` has changed it.
    fn paths(is_job: bool, edit: impl Fn(&mut Value)) -> Vec<String> {
        let pod = json!({"containers": []});
        let spec = if is_job { json!({"template": {"spec": pod}}) } else { pod };
        let mut object = json!({"metadata": {"labels": {label::DEADLINE: "6h"}}, "spec": spec});
        edit(&mut object);
        let marks = match is_job {
            true => Marks::of_job(
                &serde_json::from_value(object).unwrap(),
                &Defaults { deadline: Some("1d".into()), is_managed: false },
            ),
            false => Marks::of_pod(&serde_json::from_value(object).unwrap(), &Defaults::default()),
        };
        let paths = marks
            .patch
            .iter()
            .map(|operation| operation["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned());
        paths.chain(marks.warning.map(|fault| fault.field)).collect()
    }

    fn owned_by(kind: &'static str) -> impl Fn(&mut Value) {
        move |object| {
            object["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": kind, "name": "a", "uid": "a", "controller": true}])
        }
    }

    #[test]
    fn a_job_is_held_unless_it_is_another_controllers_or_something_waits_for_it() {
        let held = ["suspend", "annotations", "metadata"];
        assert_eq!(paths(true, owned_by("CronJob")), held);
        assert_eq!(paths(true, |job| job["metadata"]["labels"] = json!({})), held);
        assert_eq!(paths(true, |job| job["spec"]["suspend"] = json!(true)), ["metadata"]);
        assert_eq!(
            paths(true, |job| (job["spec"]["suspend"], job["metadata"]["labels"][kueue::QUEUE]) =
                (json!(true), json!("q"))),
            held
        );
        assert_eq!(paths(true, |job| job["metadata"]["labels"][label::DEADLINE] = json!("soon")), [label::DEADLINE]);
        let skipped: [&dyn Fn(&mut Value); 6] = [
            &owned_by("JobSet"),
            &|job| job["metadata"]["labels"][label::DEADLINE] = json!("none"),
            &|job| job["metadata"]["annotations"]["helm.sh/hook"] = json!("pre-install"),
            &|job| job["metadata"]["annotations"]["argocd.argoproj.io/hook"] = json!("PreSync"),
            &|job| job["spec"]["managedBy"] = json!("kueue.x-k8s.io/multikueue"),
            &|job| job["spec"]["template"]["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = json!("a"),
        ];
        assert_eq!(skipped.map(|edit| paths(true, edit).len()), [0; 6]);
    }

    #[test]
    fn only_a_pod_that_is_a_workload_by_itself_is_gated() {
        let placed = ["schedulerName", "annotations"];
        assert_eq!(paths(false, owned_by("Workflow")), ["schedulerName", "annotations", "schedulingGates"]);
        assert_eq!(["Job", "ReplicaSet", "StatefulSet"].map(|kind| paths(false, owned_by(kind))), [placed; 3]);
        assert_eq!(paths(false, |pod| pod["metadata"]["labels"]["spark-role"] = json!("executor")), placed);
        let skipped: [&dyn Fn(&mut Value); 4] = [
            &owned_by("DaemonSet"),
            &|pod| pod["spec"]["nodeName"] = json!("n1"),
            &|pod| pod["spec"]["schedulerName"] = json!("volcano"),
            &|pod| pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] = json!("a"),
        ];
        assert_eq!(skipped.map(|edit| paths(false, edit).len()), [0; 4]);
    }

    #[test]
    fn a_release_leaves_what_others_have_set() {
        let annotations = json!({annotation::HELD: "true", kueue::GATED_BY: format!("a.dev/b,{GATE}")});
        let queued =
            release_patch(&json!({"metadata": {"annotations": annotations, "labels": {kueue::QUEUE: "q"}}})).unwrap();
        assert_eq!(
            (&queued["spec"], &queued["metadata"]["annotations"][kueue::GATED_BY]),
            (&Value::Null, &json!("a.dev/b"))
        );
        let gated = release_patch(&json!({"spec": {"schedulingGates": [{"name": GATE}, {"name": "a"}]}})).unwrap();
        assert_eq!(gated["spec"], json!({"schedulingGates": [{"name": "a"}]}));
        assert_eq!(release_patch(&json!({"spec": {"suspend": true}})), None);
    }
}
