//! When work starts, and what its status says meanwhile.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Ending, Node, Wattplan, eventually, holds_for, wait_until};

use crate::fixtures::*;

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a time")).parse().unwrap()
}

#[test]
fn deadlines_decide_when_work_starts() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&[]);
    held_work_has_no_pods_and_starts_when_room_is_cheap(&cluster, &wattplan);
    held_work_starts_by_its_latest_start(&cluster, &wattplan);
    a_late_job_says_so_and_runs_on(&cluster, &wattplan);
    fill_the_frugal_node(&cluster, "default/filler", "10m");
    a_held_job_learns_at_once_that_its_pods_would_be_refused(&cluster);
    work_that_a_quota_would_slow_is_not_held(&cluster);
}

fn fill_the_frugal_node(cluster: &Cluster, name: &str, estimate: &str) -> wattplan_e2e::Run {
    cluster.apply(job(name, json!({"map": estimated(stage(1, "7", None), estimate)})));
    let blocker = running(cluster, name, 1, 1).remove(0);
    assert_eq!(blocker.node, "frugal");
    blocker
}

fn held_work_has_no_pods_and_starts_when_room_is_cheap(cluster: &Cluster, wattplan: &Wattplan) {
    let (name, blocker) = ("default/patient", fill_the_frugal_node(cluster, "default/blocker", "1m"));
    cluster.apply(job(name, json!({"deadline": "6h", "map": estimated(stage(3, "2", Some(0.0)), "1m")})));
    let held = cluster.wait_for("energyjobs", name, "to be held", |job| job["status"]["latestStart"].is_string());
    let status = &held["status"];
    assert!(status["phase"] == "Queued" && status["waitingReason"].to_string().contains("held"), "{status}");
    assert!(time(&status["latestStart"]) < time(&status["deadline"]));
    assert!(time(&status["predictedFinish"]) <= time(&status["deadline"]));
    holds_for(Duration::from_secs(2), "no pod, which could buy a node", || pods(cluster, name).is_empty());
    assert_eq!(wattplan.metric("wattplan_waiting_work", &["reason=\"held\""]), 3.0);
    assert_eq!(wattplan.metric("wattplan_queue_tasks", &[]), 3.0);
    assert!(cluster.wattplan_cli(&["explain", "ejob/patient"]).contains("held"));

    cluster.kubelets.end(&blocker, Ending::Exited(0));
    assert!(finish(cluster, name)["status"]["latestStart"].is_null());
    assert!(runs(cluster, name).iter().all(|run| run.node == "frugal"));
    eventually(
        "a deadline met",
        || wattplan.metric("wattplan_deadlines_total", &["outcome=\"met\""]),
        |&met| met == 1.0,
    );
    assert!(wattplan.metric("wattplan_plans_total", &[]) > 0.0);
}

fn a_held_job_learns_at_once_that_its_pods_would_be_refused(cluster: &Cluster) {
    let (name, map) = ("default/doomed", estimated(stage(1, "2", None), "1m"));
    let mut reduce = map.clone();
    reduce["template"]["spec"]["serviceAccountName"] = json!("missing");
    cluster.apply(job(name, json!({"deadline": "6h", "map": map, "reduce": reduce})));
    assert!(wait_for_condition(cluster, name, "PodsRefused").contains("default/missing"));
    cluster.kubectl(&["create", "serviceaccount", "missing"]);
    cluster.wait_for("energyjobs", name, "to be admitted", |job| condition(job, "PodsRefused")["status"] == "False");
    assert!(pods(cluster, name).is_empty());
}

fn work_that_a_quota_would_slow_is_not_held(cluster: &Cluster) {
    cluster.create_namespace("small", json!({}));
    cluster.apply(job("small/sums", json!({"deadline": "6h", "map": estimated(stage(3, "2", None), "1m")})));
    cluster.wait_for("energyjobs", "small/sums", "to be held", |job| job["status"]["latestStart"].is_string());
    cluster.kubectl(&["create", "quota", "cores", "--namespace=small", "--hard=requests.cpu=4"]);
    // The third may slip in, since admission ignores a quota until its controller has filled in the status.
    wait_until("its tasks to start", || runs(cluster, "small/sums").len() >= 2);
}

/// Nothing happens in the cluster meanwhile, so only the plan's own alarm can start it.
fn held_work_starts_by_its_latest_start(cluster: &Cluster, wattplan: &Wattplan) {
    let (name, blocker) = ("default/timed", fill_the_frugal_node(cluster, "default/overrunner", "1s"));
    cluster.apply(job(name, json!({"deadline": "6h", "map": estimated(stage(1, "2", Some(0.0)), "1s")})));
    let held = cluster.wait_for("energyjobs", name, "to be held", |job| job["status"]["latestStart"].is_string());
    let margin = time(&held["status"]["deadline"]).duration_since(time(&held["status"]["latestStart"]));
    let deadline =
        Timestamp::now() + margin.min(k8s_openapi::jiff::SignedDuration::from_secs(25)) + Duration::from_secs(5);
    cluster.patch("energyjobs", name, json!({"spec": {"deadline": format!("{deadline:.0}")}}));
    assert!(condition(&finish(cluster, name), "DeadlineMissed").is_null());
    assert_eq!(runs(cluster, name)[0].node, "hungry");
    assert_eq!(wattplan.metric("wattplan_plan_violations_total", &[]), 0.0);
    cluster.kubelets.end(&blocker, Ending::Exited(0));
}

fn a_late_job_says_so_and_runs_on(cluster: &Cluster, wattplan: &Wattplan) {
    let name = "default/late";
    cluster.apply(job(name, json!({"deadline": "10m", "map": estimated(stage(1, "1", None), "1h")})));
    wait_for_condition(cluster, name, "DeadlineAtRisk");
    eventually("a job at risk", || wattplan.metric("wattplan_deadlines_at_risk", &[]), |&jobs| jobs == 1.0);

    let soon = Timestamp::now() + Duration::from_secs(3);
    cluster.patch("energyjobs", name, json!({"spec": {"deadline": format!("{soon:.0}")}}));
    wait_for_condition(cluster, name, "DeadlineMissed");
    wait_for_event(cluster, name, "DeadlineMissed");
    cluster.kubelets.end(&running(cluster, name, 1, 1)[0], Ending::Exited(0));
    assert_eq!(condition(&finish(cluster, name), "DeadlineMissed")["status"], "True");
    assert_eq!(wattplan.metric("wattplan_deadlines_total", &["outcome=\"missed\""]), 1.0);
}

#[test]
fn a_whole_node_task_gets_through_a_stream_of_small_ones() {
    let cluster = Cluster::start();
    cluster.add_nodes([Node::new("only").cpu("4")]);
    let _wattplan = cluster.wattplan(&[]);
    // Tasks of unlike lengths never end together, so the node is never empty by chance.
    for (name, seconds) in [("default/short", 1.3), ("default/long", 2.0)] {
        cluster.apply(job(name, json!({"parallelism": 3, "map": estimated(stage(500, "1", Some(seconds)), "2s")})));
    }
    wait_until("the stream to flow", || cluster.kubelets.runs().len() > 6);
    cluster.apply(job("default/whole", json!({"deadline": "30s", "map": estimated(stage(1, "4", Some(1.0)), "5s")})));
    assert!(condition(&finish(&cluster, "default/whole"), "DeadlineMissed").is_null());
    let so_far = cluster.kubelets.runs().len();
    wait_until("the stream to flow again", || cluster.kubelets.runs().len() > so_far + 4);
}
