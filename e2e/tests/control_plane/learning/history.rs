//! What is learned from samples and finished tasks, and how it is kept.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Ending, Node, Wattplan, eventually, wait_until};

use super::{EVERY_SECOND, apply_profile, job, unpack, wait_for_condition};
use crate::fixtures::deployment;
use crate::metrics_api::MetricsApi;

fn load(wattplan: &Wattplan, node: &str) -> f64 {
    (wattplan.metric("wattplan_node_load_ratio", &[&format!("node=\"{node}\"")]) * 1000.0).round() / 1000.0
}

#[test]
fn load_is_by_requests_until_a_fresh_sample_covers_it() {
    let cluster = Cluster::start();
    let names = ["sampled", "absent", "old", "garbled"];
    cluster.add_nodes(names.map(|name| Node::new(name).cpu("10")));
    apply_profile(&cluster, "all", json!({}));
    let wattplan = cluster.wattplan(&[EVERY_SECOND]);
    wait_for_condition(&cluster, "all", "UsageMeasured", "False", "does not serve metrics.k8s.io");

    let (metrics, frozen) = (MetricsApi::install(&cluster), Timestamp::now() - SignedDuration::from_secs(5));
    metrics.put_node("old", "9", frozen - SignedDuration::from_mins(10));
    metrics.put_node("garbled", "NaN", frozen);
    metrics.put_node("sampled", "2", frozen);
    wait_for_condition(&cluster, "all", "UsageMeasured", "True", "1 of 4 nodes matched");
    eventually(
        "one node's load to be measured",
        || names.map(|node| load(&wattplan, node)),
        |loads| *loads == [0.2, 0.0, 0.0, 0.0],
    );

    cluster.apply(deployment("burst", 50, "400m"));
    let runs = cluster.kubelets.wait_for_running(50);
    let on_sampled = runs.iter().filter(|run| run.node == "sampled").count() as f64;
    let total = || names.iter().map(|node| load(&wattplan, node)).sum::<f64>();
    eventually("the new pods to count", total, |total| (total - 2.2).abs() < 1e-6);
    assert!(on_sampled > 0.0 && names.iter().all(|node| load(&wattplan, node) <= 0.9));

    metrics.put_node("sampled", &(2.5 + 0.4 * on_sampled).to_string(), Timestamp::now() + SignedDuration::from_secs(2));
    eventually("them to count once", total, |total| (total - 2.25).abs() < 1e-6);
}

#[test]
fn durations_and_thresholds_survive_a_restart_at_five_thousand_nodes() {
    let cluster = Cluster::start();
    cluster.add_nodes([Node::new("n0")]);
    apply_profile(&cluster, "all", json!({}));
    let metrics = MetricsApi::install(&cluster);
    metrics.put_node("n0", "1", Timestamp::now());
    let seeded = seed_load_history(&cluster);
    assert!(seeded > 1, "it should not fit one ConfigMap");
    store(&cluster, "wattplan-history-v1-durations", json!({}), b"damaged");

    let wattplan = cluster.wattplan(&[EVERY_SECOND]);
    let shown = |map: &Value| map["data"]["n0"] == ["70"; 24].join(" ");
    cluster.wait_for("configmaps", "wattplan/wattplan-thresholds", "to show the thresholds", shown);
    cluster.wait_for("nodeprofiles", "all", "to show them", |all| {
        all["status"]["thresholdPercents"] == json!(vec![70; 24])
    });
    wait_until("the threshold to apply", || wattplan.metric("wattplan_node_threshold_ratio", &[]) == 0.7);

    let stored = |suffix: &str| cluster.get("configmaps", &format!("wattplan/wattplan-history-v1-{suffix}"));
    wait_until("the old parts to be replaced", || stored("load-a1").is_null());
    let rewritten = unpack(&["load", "load-b1", "load-b2"].map(stored));
    assert_eq!(rewritten.as_object().unwrap().len(), 5000);

    cluster.apply(job("first", "1"));
    let run = &cluster.kubelets.wait_for_running(1)[0];
    wait_until("it to have run for a time that the API can show", || run.seconds() > 2.0);
    cluster.kubelets.end(run, Ending::Exited(0));
    eventually(
        "its duration to be saved",
        || unpack(&[stored("durations")]),
        |saved| saved.to_string().contains("longest"),
    );
    wattplan.restart();
    wait_until("the threshold to apply again", || wattplan.metric("wattplan_node_threshold_ratio", &[]) == 0.7);

    cluster.apply(job("second", "1"));
    let second = cluster
        .wait_for("energyjobs", "default/second", "a prediction", |job| job["status"]["predictedFinish"].is_string());
    let predicted: Timestamp = second["status"]["predictedFinish"].as_str().unwrap().parse().unwrap();
    assert!(predicted < Timestamp::now() + SignedDuration::from_mins(10), "it states 10 hours: {predicted}");
}

/// Two weeks in which n0 rose by 20% each hour, and 4,999 other nodes at random. Returns how many ConfigMaps that took.
fn seed_load_history(cluster: &Cluster) -> usize {
    let last_hour = Timestamp::now().as_second() / 3600;
    let hash = |seed: (u32, u32)| BuildHasherDefault::<DefaultHasher>::new().hash_one(seed);
    let history = |node: u32| {
        let noise = (0..43).flat_map(|word| hash((node, word)).to_le_bytes());
        let percents: Vec<_> = noise.take(337).map(|byte| if node == 0 { 20 } else { byte % 30 }).collect();
        format!(r#""n{node}": {{"percents": {percents:?}, "last_hour": {last_hour}}}"#).replace(' ', "")
    };
    let nodes = format!("{{{}}}", Vec::from_iter((0..5000).map(history)).join(","));
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(nodes.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    let parts: Vec<_> = packed.chunks(900 << 10).collect();
    let spill = json!({"slot": false, "parts": parts.len() - 1});
    store(cluster, "wattplan-history-v1-load", json!({"spill": spill.to_string()}), parts[0]);
    (1..parts.len()).for_each(|at| store(cluster, &format!("wattplan-history-v1-load-a{at}"), json!({}), parts[at]));
    parts.len()
}

fn store(cluster: &Cluster, name: &str, data: Value, content: &[u8]) {
    let (metadata, binary) =
        (json!({"name": name, "namespace": "wattplan"}), json!({"json.gz": ByteString(content.to_vec())}));
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data, "binaryData": binary});
    cluster.try_kubectl(&["create", "-f", "-"], map).unwrap();
}
