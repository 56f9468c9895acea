//! `assess` and `profiles`, on a saved cluster that has never heard of wattplan.

use serde_json::{Value, json};

use crate::objects::{list, on, pod};
use crate::wattplan;

/// 48 threads of Intel's Skylake, as Node Feature Discovery labels them.
fn server(name: &str) -> Value {
    let cpu = |key: &str| format!("feature.node.kubernetes.io/cpu-model.{key}");
    let labels =
        json!({"kubernetes.io/hostname": name, cpu("vendor_id"): "Intel", cpu("family"): "6", cpu("id"): "85"});
    let status = json!({"allocatable": {"cpu": "48", "memory": "128Gi", "pods": "110"}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
}

fn bare(name: &str, node: &str) -> Value {
    let mut pod = on(node, pod(name, "2"));
    (pod["spec"]["schedulerName"], pod["status"]) =
        (json!("default-scheduler"), json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}));
    pod
}

fn replica(name: &str, node: &str) -> Value {
    let mut pod = bare(name, node);
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true}]);
    pod
}

/// Eight servers, each with one small pod.
fn cluster(pod: fn(&str, &str) -> Value) -> Vec<Value> {
    (0..8).flat_map(|at| [server(&format!("node-{at}")), pod(&format!("pod-{at}"), &format!("node-{at}"))]).collect()
}

#[track_caller]
fn assess(args: &[&str], objects: Vec<Value>) -> Value {
    serde_json::from_str(&wattplan(&[&["assess", "-f-", "-ojson"], args].concat(), list(objects)).unwrap()).unwrap()
}

fn saving(answer: &Value) -> f64 {
    answer["levers"][2]["savingPercent"].as_f64().unwrap()
}

fn kwh(answer: &Value) -> f64 {
    answer["baseline"]["kwhPerDay"].as_f64().unwrap()
}

#[test]
fn idle_servers_are_the_saving_and_it_comes_first() {
    let answer = assess(&[], cluster(replica));
    assert_eq!(answer["curves"]["catalogue"], 8);
    assert!((30.0..75.0).contains(&saving(&answer)), "{answer:#}");
    let printed = wattplan(&["assess", "-f-"], list(cluster(replica))).unwrap();
    assert!(printed.starts_with(&format!("wattplan would save {:.1}%", saving(&answer))), "{printed}");
}

#[test]
fn pods_that_cannot_move_are_named_and_leave_nothing_to_save() {
    let printed = wattplan(&["assess", "-f-"], list(cluster(bare))).unwrap();
    assert!(printed.starts_with("There is nothing to save") && printed.contains("default/pod-"), "{printed}");
}

#[test]
fn unknown_curves_earn_no_saving() {
    let mut objects = cluster(replica);
    objects.iter_mut().for_each(|object| object["metadata"]["labels"] = json!({}));
    let answer = assess(&[], objects);
    assert_eq!((&answer["curves"]["unknown"], saving(&answer)), (&json!(8), 0.0));
}

#[test]
fn measured_use_counts_and_not_requests() {
    let sample = |at: usize| {
        json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetrics", "metadata": {"name": format!("node-{at}")},
            "timestamp": "2026-03-02T01:00:00Z", "window": "30s", "usage": {"cpu": "24", "memory": "1Gi"}})
    };
    let measured = assess(&[], cluster(replica).into_iter().chain((0..8).map(sample)).collect());
    assert!(kwh(&measured) > 1.5 * kwh(&assess(&[], cluster(replica))), "{measured:#}");
}

#[test]
fn price_carbon_and_pue_scale_the_year() {
    let (plain, rated) =
        (assess(&[], cluster(replica)), assess(&["--price=0.2", "--carbon=500", "--pue=1.5"], cluster(replica)));
    let year = 1.5 * 365.0 * kwh(&plain);
    for (field, expected) in [("kwhPerYear", year), ("costPerYear", 0.2 * year), ("kgCo2PerYear", 0.5 * year)] {
        assert!((rated["baseline"][field].as_f64().unwrap() / expected - 1.0).abs() < 1e-9, "{field}: {rated:#}");
    }
}

#[test]
fn idle_gpus_draw_power() {
    let mut objects = cluster(replica);
    objects[0]["metadata"]["labels"]["nvidia.com/gpu.product"] = json!("NVIDIA-A100-SXM4-80GB");
    objects[0]["status"]["allocatable"]["nvidia.com/gpu"] = json!("8");
    let (with, without) = (assess(&[], objects), assess(&[], cluster(replica)));
    assert!(kwh(&with) - kwh(&without) > 8.0 * 0.04 * 24.0, "{with:#}");
    // That server is among those that go off.
    let after = |answer: &Value| answer["levers"][2]["kwhPerDay"].as_f64().unwrap();
    assert!(after(&with) - after(&without) < 1.0, "{with:#}");
}

#[test]
fn a_report_has_the_headline_and_shows_names_as_text() {
    let (folder, mut objects) = (tempfile::tempdir().unwrap(), cluster(replica));
    objects[1]["metadata"]["namespace"] = json!("<script>");
    let path = folder.path().join("report.html");
    let answer = assess(&["--report", path.to_str().unwrap()], objects);
    let page = std::fs::read_to_string(path).unwrap();
    assert!(
        page.contains(&format!("would save {:.1}%", saving(&answer)))
            && page.contains("&lt;script&gt;")
            && !page.contains("<script")
    );
}

#[test]
fn printed_profiles_give_the_same_assessment() {
    let profiles = wattplan(&["profiles", "-f-"], list(cluster(replica))).unwrap();
    let profiles: Vec<Value> = serde_saphyr::from_multiple(&profiles).unwrap();
    assert_eq!((profiles.len(), &profiles[0]["metadata"]["name"]), (1, &json!("skylake-48")));
    let with = assess(&[], [cluster(replica), profiles].concat());
    assert_eq!(with["curves"]["catalogue"], 8);
    assert!((kwh(&with) / kwh(&assess(&[], cluster(replica))) - 1.0).abs() < 1e-3);
}
