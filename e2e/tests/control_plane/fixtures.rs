//! Objects and questions that the tests of `wattplan run` share.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Node, Run, eventually};

/// A pod template. It runs for `seconds`, or else until a test ends it.
pub fn template(cpu: &str, seconds: Option<f64>) -> Value {
    let command = seconds.map(|seconds| ["sleep".to_owned(), seconds.to_string()]);
    let container =
        json!({"name": "main", "image": "busybox", "command": command, "resources": {"requests": {"cpu": cpu}}});
    json!({"spec": {"containers": [container]}})
}

pub fn stage(tasks: u32, cpu: &str, seconds: Option<f64>) -> Value {
    json!({"tasks": tasks, "template": template(cpu, seconds)})
}

pub fn estimated(mut stage: Value, duration: &str) -> Value {
    stage["estimatedDuration"] = json!(duration);
    stage
}

/// `name` is `namespace/name`.
pub fn job(name: &str, spec: Value) -> Value {
    let (namespace, name) = name.split_once('/').unwrap();
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergyJob", "metadata": metadata, "spec": spec})
}

/// A pod in `default` that has opted in.
pub fn pod(name: &str, cpu: &str) -> Value {
    let mut spec = template(cpu, None)["spec"].take();
    spec["schedulerName"] = json!("wattplan");
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

/// A Deployment that has opted in.
pub fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let pod = pod(name, cpu);
    let labels = &pod["metadata"]["labels"];
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

pub fn budget(name: &str, selector: Value, min_available: u32) -> Value {
    let spec = json!({"selector": selector, "minAvailable": min_available});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

/// The profile of the nodes labelled `model: NAME`, with a straight curve.
pub fn profile(name: &str, idle: u32, peak: u32) -> Value {
    let curve = json!([{"cpuPercent": 0, "watts": idle}, {"cpuPercent": 100, "watts": peak}]);
    let spec = json!({"nodeSelector": {"matchLabels": {"model": name}}, "powerCurve": curve});
    json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "NodeProfile", "metadata": {"name": name}, "spec": spec})
}

/// Two nodes of 8 cores. A core costs 10 W on `frugal`, and 50 W on `hungry`.
pub fn two_node_cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.apply(profile("frugal", 40, 120));
    cluster.apply(profile("hungry", 100, 500));
    cluster.add_nodes(["frugal", "hungry"].map(|name| Node::new(name).cpu("8").label("model", name)));
    cluster
}

/// For a fixed time after it has listed the cluster, wattplan starts no pod past kube-scheduler.
pub fn wait_for_trusted_watches() {
    std::thread::sleep(std::time::Duration::from_millis(1500));
}

/// Has kube-scheduler offer each pod a sample of the nodes.
pub fn sampling(config: &mut Value) {
    config["percentageOfNodesToScore"] = json!(5);
}

pub fn finish(cluster: &Cluster, job: &str) -> Value {
    cluster.wait_for_phase("energyjobs", job, "Succeeded")
}

/// The condition of this type, or `null`.
pub fn condition(object: &Value, kind: &str) -> Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}

/// Waits until a job's condition is true, and returns its message.
pub fn wait_for_condition(cluster: &Cluster, job: &str, kind: &str) -> String {
    let job = cluster.wait_for("energyjobs", job, kind, |job| condition(job, kind)["status"] == "True");
    condition(&job, kind)["message"].as_str().unwrap().into()
}

pub fn wait_for_event(cluster: &Cluster, object: &str, text: &str) {
    eventually(
        &format!("an Event with {text}"),
        || cluster.events(object),
        |all| all.iter().any(|it| it.contains(text)),
    );
}

pub fn pods(cluster: &Cluster, job: &str) -> Vec<Value> {
    cluster.list("pods", &format!("wattplan.dev/job={}", job.split_once('/').unwrap().1))
}

pub fn wait_for_node(cluster: &Cluster, pod: &str) -> String {
    let pod = cluster.wait_for("pods", pod, "to have a node", |pod| pod["spec"]["nodeName"].is_string());
    pod["spec"]["nodeName"].as_str().unwrap().into()
}

/// Every run of a job's tasks so far.
pub fn runs(cluster: &Cluster, job: &str) -> Vec<Run> {
    let of_job = |run: &Run| run.task().is_some_and(|task| task.starts_with(&format!("{job}/")));
    cluster.kubelets.runs().into_iter().filter(of_job).collect()
}

/// Waits until exactly this many of a job's tasks run, after at least `ever` have started.
pub fn running(cluster: &Cluster, job: &str, now: usize, ever: usize) -> Vec<Run> {
    let accept = |runs: &Vec<Run>| runs.len() >= ever && runs.iter().filter(|run| run.is_running()).count() == now;
    let runs = eventually(&format!("{now} running tasks of {job}"), || runs(cluster, job), accept);
    runs.into_iter().filter(Run::is_running).collect()
}

#[track_caller]
pub fn assert_each_ran_once(runs: &[Run], tasks: usize) {
    let mut counts = BTreeMap::<_, usize>::new();
    runs.iter().for_each(|run| *counts.entry(run.task()).or_default() += 1);
    assert!(counts.len() == tasks && runs.len() == tasks && runs.iter().all(Run::succeeded), "{counts:?}");
}

/// Deletes a job, and waits until its pods have gone.
pub fn remove(cluster: &Cluster, job: &str) {
    cluster.delete("energyjobs", job);
    eventually("the job's pods to go", || pods(cluster, job).len(), |&left| left == 0);
}

/// Has the API server refuse each request of this kind for which `allowed` is false, until [`lift_policy`].
pub fn deny(cluster: &Cluster, operation: &str, resource: &str, allowed: &str) {
    let apply = |kind: &str, spec: Value| {
        let version = "admissionregistration.k8s.io/v1";
        cluster.apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "test"}, "spec": spec}));
    };
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    apply(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": allowed}]}),
    );
    apply("ValidatingAdmissionPolicyBinding", json!({"policyName": "test", "validationActions": ["Deny"]}));
}

pub fn lift_policy(cluster: &Cluster) {
    cluster.delete("validatingadmissionpolicybindings", "test");
}
