//! No task is skipped or repeated, whatever breaks.

use std::time::Duration;

use serde_json::json;
use wattplan_e2e::{Cluster, Ending, Link, Run, Setup, Wattplan, eventually, holds_for, wait_until};

use crate::fixtures::*;

fn evict(cluster: &Cluster, run: &Run) {
    let (namespace, name) = run.pod.split_once('/').unwrap();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
    cluster.try_kubectl(&["create", "--raw", &path, "-f", "-"], eviction).unwrap();
}

fn guarded_pods(cluster: &Cluster) -> usize {
    cluster.list("pods", "").iter().filter(|pod| pod["metadata"]["finalizers"].is_array()).count()
}

#[test]
fn the_operator_can_die_at_any_point() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&[]);
    kills_skip_and_repeat_nothing(&cluster, &wattplan);
    a_pod_that_ends_and_is_deleted_unseen_is_not_rerun(&cluster, &wattplan);
    only_an_exit_uses_up_retries(&cluster, &wattplan);
    a_deleted_task_runs_again_though_it_exits_with_zero(&cluster);
    no_finalizer_outlives_the_operator(&cluster, &wattplan);
}

fn kills_skip_and_repeat_nothing(cluster: &Cluster, wattplan: &Wattplan) {
    let name = "default/killed";
    cluster.apply(job(name, json!({"map": stage(40, "1", Some(0.5)), "reduce": stage(8, "2", Some(0.5))})));
    for started in [0, 1, 10, 20, 30, 40, 41, 48] {
        wait_until("more tasks to start", || runs(cluster, name).len() >= started);
        wattplan.restart();
    }
    finish(cluster, name);
    assert_each_ran_once(&runs(cluster, name), 48);
    let pods = pods(cluster, name);
    assert_eq!(pods.len(), 48, "{pods:?}");
}

fn a_pod_that_ends_and_is_deleted_unseen_is_not_rerun(cluster: &Cluster, wattplan: &Wattplan) {
    let name = "default/unseen";
    cluster.apply(job(name, json!({"map": stage(2, "1", None)})));
    let both = running(cluster, name, 2, 2);
    wattplan.kill();
    cluster.kubelets.end(&both[0], Ending::Exited(0));
    cluster.wait_for_phase("pods", &both[0].pod, "Succeeded");
    cluster.delete("pods", &both[0].pod);
    wattplan.start_again();
    wait_until("the pod to go", || cluster.get("pods", &both[0].pod).is_null());
    assert_eq!(cluster.get("energyjobs", name)["status"]["progress"], "1/2", "it goes only once it is recorded");

    wattplan.restart();
    cluster.kubelets.end(&both[1], Ending::Exited(0));
    finish(cluster, name);
    assert_each_ran_once(&runs(cluster, name), 2);
}

fn only_an_exit_uses_up_retries(cluster: &Cluster, wattplan: &Wattplan) {
    let name = "default/evicted";
    cluster.apply(job(name, json!({"backoffLimitPerTask": 0, "map": stage(1, "1", None)})));
    let attempt = |number: usize| running(cluster, name, 1, number + 1).remove(0);
    evict(cluster, &attempt(0));
    let second = attempt(1);
    wattplan.kill();
    evict(cluster, &second);
    cluster.wait_for_phase("pods", &second.pod, "Failed");
    wattplan.start_again();
    evict(cluster, &attempt(2));
    let rejected = attempt(3);
    cluster.kubelets.end(&rejected, Ending::Rejected("OutOfcpu"));
    wait_until("the rejected pod to go", || cluster.get("pods", &rejected.pod).is_null());

    let last = attempt(4);
    wattplan.kill();
    cluster.kubelets.end(&last, Ending::Exited(1));
    wattplan.start_again();
    let status = cluster.wait_for_phase("energyjobs", name, "Failed")["status"].take();
    assert_eq!(status["map"]["retries"], json!([{"attempts": 5, "failures": 1, "indexes": "0"}]));
    assert_eq!(runs(cluster, name).len(), 5);
}

fn a_deleted_task_runs_again_though_it_exits_with_zero(cluster: &Cluster) {
    let (name, mut map) = ("default/polite", stage(1, "1", None));
    map["template"]["metadata"] = json!({"annotations": {"e2e.wattplan.dev/stop-code": "0"}});
    cluster.apply(job(name, json!({"backoffLimitPerTask": 0, "map": map})));
    let first = running(cluster, name, 1, 1).remove(0);
    cluster.delete("pods", &first.pod);
    wait_until("the pod to go", || cluster.get("pods", &first.pod).is_null());
    cluster.kubelets.end(&running(cluster, name, 1, 2)[0], Ending::Exited(0));
    finish(cluster, name);
}

fn no_finalizer_outlives_the_operator(cluster: &Cluster, wattplan: &Wattplan) {
    cluster.apply(job("default/left", json!({"map": stage(3, "1", None)})));
    running(cluster, "default/left", 3, 3);
    wait_until("only running pods to be guarded", || guarded_pods(cluster) == 3);
    assert!(wattplan.terminate().success());
    assert_eq!(guarded_pods(cluster), 0);

    wattplan.start_again();
    wait_until("the pods to be guarded again", || guarded_pods(cluster) == 3);
    wattplan.kill();
    assert_eq!(cluster.wattplan_cli(&["release"]).lines().last(), Some("pods released: 3"));
    remove(cluster, "default/left");
}

#[test]
fn lagging_watches_skip_and_repeat_nothing() {
    let cluster = two_node_cluster();
    let link = Link::new(&cluster);
    let wattplan = cluster.wattplan_with(Setup { link: Some(&link), ..Setup::default() });
    let name = "default/lagged";
    let manifest = job(name, json!({"map": stage(6, "1", Some(0.2))}));
    cluster.apply(&manifest);
    wait_until("a first pod", || !pods(&cluster, name).is_empty());
    link.delay_watches(Duration::from_secs(10));
    wattplan.restart();
    wait_until("every task to end", || runs(&cluster, name).iter().filter(|run| run.succeeded()).count() == 6);

    // The operator has yet to hear that these pods ended, let alone that their job is another now.
    let old = cluster.get("energyjobs", name)["metadata"]["uid"].take();
    cluster.delete("energyjobs", name);
    cluster.apply(&manifest);
    let new = finish(&cluster, name)["metadata"]["uid"].take();
    for uid in [old, new] {
        let of_job = runs(&cluster, name).into_iter().filter(|run| run.owner.as_deref() == uid.as_str());
        assert_each_ran_once(&of_job.collect::<Vec<_>>(), 6);
    }
    eventually("the old job's pods to go", || pods(&cluster, name).len(), |&left| left == 6);
}

#[test]
fn the_cluster_can_fail_under_a_job() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&["--lost-node-timeout=3s"]);
    a_task_goes_unpinned_after_two_stale_pins(&cluster, &wattplan);
    a_lost_node_costs_no_retry(&cluster);
    a_job_outlasts_the_api_server(&cluster);
}

fn a_task_goes_unpinned_after_two_stale_pins(cluster: &Cluster, wattplan: &Wattplan) {
    let mut patient = stage(1, "1", None);
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    patient["template"]["spec"]["volumes"] = json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": claim}}]);
    cluster.apply(job("default/patient", json!({"map": patient})));

    // Only kube-scheduler knows that a pod cannot run while its claim is missing.
    let name = "default/stale";
    let map = json!({"splits": [{"claim": "late"}], "template": template("1", Some(0.0))});
    cluster.apply(job(name, json!({"backoffLimitPerTask": 0, "map": map})));
    let is_third = |pod: &serde_json::Value| pod["metadata"]["name"].as_str().unwrap().ends_with("-map-0-2");
    let third = eventually("a third pod", || pods(cluster, name), |pods| pods.len() == 1 && is_third(&pods[0]));
    assert!(third[0]["spec"]["affinity"].is_null());
    assert_eq!(wattplan.metric("wattplan_plan_deviations_total", &["reason=\"stale-pin\""]), 2.0);
    let patient = pods(cluster, "default/patient").remove(0);
    assert_eq!(condition(&patient, "PodScheduled")["status"], "False");
    assert!(patient["metadata"]["name"].as_str().unwrap().ends_with("-0-0"), "its volume may be being made");
    remove(cluster, "default/patient");

    let (size, modes) = (json!({"storage": "1Gi"}), json!(["ReadWriteOnce"]));
    let volume = json!({"capacity": size, "accessModes": modes, "hostPath": {"path": "/data"}});
    let claim = json!({"resources": {"requests": size}, "accessModes": modes, "volumeName": "late"});
    for (kind, spec) in [("PersistentVolume", volume), ("PersistentVolumeClaim", claim)] {
        cluster.apply(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "late"}, "spec": spec}));
    }
    finish(cluster, name);
    assert_eq!(runs(cluster, name)[0].node, "frugal");
}

fn a_lost_node_costs_no_retry(cluster: &Cluster) {
    let name = "default/lost";
    cluster.apply(job(name, json!({"backoffLimitPerTask": 0, "map": stage(1, "1", None)})));
    let first = running(cluster, name, 1, 1).remove(0);
    let lost_at = k8s_openapi::jiff::Timestamp::now();
    cluster.kubelets.disconnect(&first.node);
    let second = running(cluster, name, 2, 2).remove(1);
    assert!(second.node != first.node && second.start.duration_since(lost_at).as_secs() >= 3);

    cluster.kubelets.reconnect(&first.node);
    wait_until("the lost pod to go", || cluster.get("pods", &first.pod).is_null());
    holds_for(Duration::from_secs(1), "no third attempt", || runs(cluster, name).len() == 2);
    cluster.kubelets.end(&second, Ending::Exited(0));
    finish(cluster, name);
}

fn a_job_outlasts_the_api_server(cluster: &Cluster) {
    let name = "default/outage";
    cluster.apply(job(name, json!({"backoffLimitPerTask": 0, "parallelism": 6, "map": stage(18, "1", Some(0.5))})));
    wait_until("tasks to start", || runs(cluster, name).len() > 6);
    cluster.api_server().kill();
    cluster.start_api_server();
    finish(cluster, name);
    assert_each_ran_once(&runs(cluster, name), 18);
}
