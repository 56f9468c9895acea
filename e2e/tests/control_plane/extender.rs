//! Pods that opt in, and the protocol between kube-scheduler and wattplan.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Node, Wattplan, eventually, holds_for, wait_until};

use crate::fixtures::*;

pub fn decisions(wattplan: &Wattplan, basis: &str) -> f64 {
    wattplan.metric("wattplan_extender_decisions_total", &[&format!("basis=\"{basis}\"")])
}

/// Creates a Deployment's pods while kube-scheduler is away, so that they wait together.
fn burst(cluster: &Cluster, wattplan: &Wattplan, name: &str, replicas: usize) -> Value {
    wattplan.scheduler.kill();
    cluster.apply(deployment(name, replicas as u32, "1"));
    wait_until("its pods", || cluster.list("pods", &format!("app={name}")).len() == replicas);
    serde_json::from_str(&cluster.wattplan_cli(&["plan", "-o", "json"])).unwrap()
}

pub fn tally<'a>(nodes: impl Iterator<Item = &'a str>) -> BTreeMap<String, usize> {
    nodes.fold(BTreeMap::new(), |mut counts, node| {
        *counts.entry(node.to_owned()).or_default() += 1;
        counts
    })
}

#[test]
fn pods_that_opt_in_get_the_cheapest_nodes() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&[]);
    a_lone_pod_gets_the_cheapest_node_and_a_reason(&cluster);
    every_verb_answers_in_both_forms(&wattplan);
    every_pod_gets_a_node_while_wattplan_is_away(&cluster, &wattplan);
    a_pod_is_placed_when_every_node_is_past_its_optimal_point(&cluster);
    a_deployment_is_placed_as_a_batch(&cluster, &wattplan);
}

fn a_lone_pod_gets_the_cheapest_node_and_a_reason(cluster: &Cluster) {
    // kube-scheduler alone would put the second on the emptier node.
    for name in ["first", "second"] {
        cluster.apply(pod(name, "1"));
        assert_eq!(wait_for_node(cluster, &format!("default/{name}")), "frugal");
    }
    assert!(cluster.get("pods", "default/second")["metadata"]["annotations"]["wattplan.dev/reason"].is_string());
}

fn every_verb_answers_in_both_forms(wattplan: &Wattplan) {
    let mut asked = pod("asked", "0");
    asked["metadata"]["uid"] = json!("1");
    asked["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("1m");
    let asked = json!({"metadata": asked["metadata"], "spec": asked["spec"]});
    let whole = |name| json!({"metadata": {"name": name, "annotations": {"filler": "x".repeat(2 << 20)}}});
    let by_name = json!({"Pod": asked, "Nodes": null, "NodeNames": ["hungry", "frugal"]});
    let by_object = json!({"Pod": asked, "Nodes": {"items": [whole("hungry"), whole("frugal")]}, "NodeNames": null});
    assert_eq!(wattplan.call("filter", &by_name).unwrap()["NodeNames"], json!(["frugal"]));
    assert!(wattplan.call("filter", &by_object).unwrap()["Nodes"]["items"] == json!([whole("frugal")]));
    for args in [by_name, by_object] {
        let scores = json!([{"Host": "hungry", "Score": 0}, {"Host": "frugal", "Score": 10}]);
        assert_eq!(wattplan.call("prioritize", &args).unwrap(), scores);
    }
    let unknown = json!({"Pod": asked, "NodeNames": ["new", "newer"]});
    assert_eq!(wattplan.call("filter", &unknown).unwrap()["NodeNames"], unknown["NodeNames"]);

    let victims = |pod| json!({"frugal": {"Pods": [pod], "NumPDBViolations": 1}});
    let agreed = json!({"NodeNameToMetaVictims": victims(json!({"UID": "2"}))});
    for (form, victim) in
        [("NodeNameToVictims", json!({"metadata": {"uid": "2"}})), ("NodeNameToMetaVictims", json!({"UID": "2"}))]
    {
        assert_eq!(wattplan.call("preempt", &json!({"Pod": asked, form: victims(victim)})).unwrap(), agreed);
    }
    let pinned = json!({"metadata": {"annotations": {"wattplan.dev/pinned-to": "frugal"}}});
    let vetoed =
        wattplan.call("preempt", &json!({"Pod": pinned, "NodeNameToMetaVictims": victims(json!({"UID": "2"}))}));
    assert_eq!(vetoed.unwrap(), json!({"NodeNameToMetaVictims": {}}));

    let bound =
        wattplan.call("bind", &json!({"PodName": "asked", "PodNamespace": "default", "PodUID": "1", "Node": "frugal"}));
    assert!(bound.unwrap()["Error"].as_str().unwrap().contains("not found"));
    let padded =
        |mebibytes: usize| json!({"Pod": asked, "NodeNames": ["frugal"], "Padding": "x".repeat(mebibytes << 20)});
    assert!(wattplan.call("filter", &padded(128)).is_err_and(|error| !error.is_timeout()), "a body past the limit");
    assert!(wattplan.call("filter", &padded(1)).is_ok());
    assert_eq!(wattplan.call("filter", &json!({"Pod": 7})).unwrap_err().status().unwrap(), 400);
}

fn every_pod_gets_a_node_while_wattplan_is_away(cluster: &Cluster, wattplan: &Wattplan) {
    let place = |name: &str| {
        cluster.apply(pod(name, "500m"));
        wait_for_node(cluster, &format!("default/{name}"))
    };
    wattplan.freeze();
    assert_eq!(place("while-hung"), "hungry");
    wattplan.thaw();
    assert_eq!(place("after-hang"), "frugal");
    wattplan.kill();
    assert_eq!(place("while-down"), "hungry");
    wattplan.start_again();
    assert_eq!(place("after-restart"), "frugal");
}

fn a_pod_is_placed_when_every_node_is_past_its_optimal_point(cluster: &Cluster) {
    for profile in ["frugal", "hungry"] {
        cluster.patch("nodeprofiles", profile, json!({"spec": {"optimalCpuPercent": 5}}));
        cluster.wait_for("nodeprofiles", profile, "to apply", |it| {
            it["status"]["optimalCpuPercent"].as_f64() == Some(5.0)
        });
    }
    cluster.apply(pod("past-optimal", "1"));
    wait_for_node(cluster, "default/past-optimal");
    for profile in ["frugal", "hungry"] {
        cluster.patch("nodeprofiles", profile, json!({"spec": {"optimalCpuPercent": null}}));
    }
    cluster.kubectl(&["delete", "pods", "--all"]);
}

fn a_deployment_is_placed_as_a_batch(cluster: &Cluster, wattplan: &Wattplan) {
    for (name, peak) in [("fair", 200), ("poor", 300)] {
        cluster.apply(profile(name, 40, peak));
        cluster.add_nodes([Node::new(name).cpu("8").label("model", name)]);
    }
    let plan = burst(cluster, wattplan, "web", 12);
    let before = decisions(wattplan, "planned");
    wattplan.scheduler.start();
    let runs = cluster.kubelets.wait_for_running(12);
    let bound = tally(runs.iter().map(|run| &*run.node));
    assert_eq!(bound, tally(plan["placements"].as_array().unwrap().iter().map(|it| it["node"].as_str().unwrap())));
    assert_eq!(bound, tally(["frugal", "fair", "poor"].repeat(4).into_iter()), "a third of the replicas on each");
    assert_eq!(decisions(wattplan, "planned") - before, 12.0);
}

#[test]
fn a_shadow_plans_and_changes_nothing() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&["--shadow"]);
    cluster.apply(job("default/shadowed", json!({"map": stage(2, "1", None)})));
    eventually(
        "a plan in the log",
        || wattplan.log(),
        |log| log.contains(r#"work="default/shadowed/map/1" node="frugal""#),
    );
    let nodes = ["first", "second"].map(|name| {
        cluster.apply(pod(name, "2"));
        wait_for_node(&cluster, &format!("default/{name}"))
    });
    assert_ne!(nodes[0], nodes[1], "kube-scheduler's own rule spreads them");
    holds_for(Duration::from_secs(2), "no pod, status or Event", || {
        pods(&cluster, "default/shadowed").is_empty()
            && cluster.get("energyjobs", "default/shadowed")["status"].is_null()
            && cluster.get("nodeprofiles", "frugal")["status"].is_null()
            && cluster.events("default/shadowed").is_empty()
    });
    assert!(wattplan.terminate().success());
}
