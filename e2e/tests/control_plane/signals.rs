//! EnergySignals under the operator.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use wattplan_e2e::Cluster;

use crate::fixtures::*;

/// Each point is hours from now, and grams a kWh.
fn set_carbon(cluster: &Cluster, points: &[(i64, f64)]) {
    let point = |&(hours, value): &(i64, f64)| json!({"time": Timestamp::now() + SignedDuration::from_hours(hours), "value": value});
    let spec = json!({"type": "Carbon", "points": Vec::from_iter(points.iter().map(point))});
    cluster.apply(json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergySignal", "metadata": {"name": "grid"}, "spec": spec}));
}

fn wait_for_reason(cluster: &Cluster, reason: &str) {
    let has_it = |signal: &Value| signal["status"]["conditions"][0]["reason"] == reason;
    cluster.wait_for("energysignals", "grid", reason, has_it);
}

#[test]
fn a_job_waits_for_a_clean_hour_and_starts_once_the_signal_is_stale() {
    let cluster = two_node_cluster();
    set_carbon(&cluster, &[(-1, 600.0), (3, 100.0), (9, 600.0), (48, 600.0)]);
    let _wattplan = cluster.wattplan(&[]);
    wait_for_reason(&cluster, "InUse");

    let mut map = stage(2, "1", Some(1.0));
    map["estimatedDuration"] = json!("10m");
    cluster.apply(job("default/patient", json!({"deadline": "12h", "map": map})));
    let held = cluster
        .wait_for("energyjobs", "default/patient", "to be held", |job| job["status"]["expectedStart"].is_string());
    let start: Timestamp = held["status"]["expectedStart"].as_str().unwrap().parse().unwrap();
    assert!((150..=210).contains(&start.duration_since(Timestamp::now()).as_mins()), "{held:#}");
    assert!(cluster.list("pods", "wattplan.dev/job=patient").is_empty());

    set_carbon(&cluster, &[(-9, 600.0), (-8, 100.0)]);
    wait_for_reason(&cluster, "Stale");
    finish(&cluster, "default/patient");
}
