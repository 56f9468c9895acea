//! What wattplan takes Kubernetes and its client library to do, each beside the guard that follows from it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::EvictParams;
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Ending, Link, Node, Setup, holds_for, wait_until};

use crate::fixtures::*;

#[test]
fn a_pod_that_the_extender_refuses_preempts_others_unless_that_is_vetoed() {
    // With no garbage collector, a task's pod can outlive its job. No plan then lets it start.
    let cluster = Cluster::inert();
    cluster.add_nodes(["full", "free"].map(Node::new));
    let mut victim = pod("victim", "4");
    victim["spec"]["nodeName"] = json!("full");
    cluster.apply(victim);
    let metadata = json!({"name": "high"});
    cluster.apply(
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 9}),
    );
    let mut refused = pod("gone-u-map-0-0", "4");
    refused["spec"]["priorityClassName"] = json!("high");
    refused["metadata"]["ownerReferences"] = json!([{"apiVersion": "wattplan.dev/v1alpha1", "kind": "EnergyJob", "name": "gone", "uid": "u", "controller": true}]);
    wait_until("the class to be admitted", || cluster.try_apply(&refused).is_ok());
    let is_preempted = || cluster.get("pods", "default/victim")["metadata"]["deletionTimestamp"].is_string();

    let shipped = cluster.wattplan(&[]);
    wait_for_event(&cluster, "default/gone-u-map-0-0", "wattplan has other work for this room first");
    holds_for(Duration::from_secs(2), "the victim stays", || !is_preempted());
    shipped.scheduler.kill();
    shipped.kill();

    let without_veto = |config: &mut Value| config["extenders"][0]["preemptVerb"] = Value::Null;
    cluster.wattplan_with(Setup { scheduler: without_veto, ..Setup::default() });
    wait_until("the victim to be preempted", is_preempted);
}

#[test]
fn kubes_client_keeps_retrying_a_refused_eviction_unless_told_not_to() {
    let cluster = two_node_cluster();
    let mut kept = pod("kept", "1");
    kept["spec"]["nodeName"] = json!("frugal");
    cluster.apply(kept);
    cluster.apply(budget("all", json!({}), 1));
    cluster.wait_for("poddisruptionbudgets", "default/all", "to count it", |it| it["status"]["currentHealthy"] == 1);
    let evict = |default_retry| {
        cluster.block_on(async {
            let mut config = cluster.config.clone();
            config.default_retry = default_retry;
            let client = kube::Client::try_from(config).unwrap();
            let (pods, params) = (kube::Api::<Pod>::default_namespaced(client), EvictParams::default());
            tokio::time::timeout(Duration::from_secs(10), pods.evict("kept", &params)).await
        })
    };
    assert!(matches!(evict(false), Ok(Err(kube::Error::Api(status))) if status.code == 429));
    assert!(evict(true).is_err(), "it had an answer");
}

#[test]
fn a_time_that_only_go_can_read_stops_nothing() {
    const LAST_SECOND: &str = "9999-12-31T23:59:59Z";
    let cluster = two_node_cluster();
    let mut template = template("1", None);
    (template["metadata"], template["spec"]["restartPolicy"]) =
        (json!({"creationTimestamp": LAST_SECOND}), json!("Never"));
    let spec = json!({"suspend": true, "template": template});
    cluster.apply(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "late"}, "spec": spec}));
    cluster.apply(pod("late", "1"));
    // A change to nothing but the time would be ignored.
    let set =
        |field, value| json!({"op": "replace", "path": format!("/metadata/managedFields/0/{field}"), "value": value});
    let patch = json!([set("time", LAST_SECOND), set("manager", "another")]);
    let patch = format!("--patch={patch}");
    let patched = cluster.kubectl(&["patch", "pod/late", "--type=json", &patch, "-o=json", "--show-managed-fields"]);
    assert!(patched.contains(LAST_SECOND), "{patched}");

    let wattplan = cluster.wattplan(&[]);
    // The harness cannot read this pod.
    let reason = || cluster.kubectl(&["get", "pod/late", "-o=jsonpath={.metadata.annotations}"]);
    wait_until("wattplan to bind it", || reason().contains("wattplan.dev/reason"));
    assert!(wattplan.log().contains("ignoring a Job") && !wattplan.log().contains("ignoring a Pod"));
    assert!(!wattplan.log().contains("cannot read the request"));
}

#[test]
fn watches_recover_from_connections_that_die_in_silence() {
    let cluster = two_node_cluster();
    let link = Link::new(&cluster);
    cluster.wattplan_with(Setup { link: Some(&link), ..Setup::default() });
    cluster.apply(job("default/deaf", json!({"map": stage(1, "1", None)})));
    let run = running(&cluster, "default/deaf", 1, 1).remove(0);
    link.silence_open_watches();
    cluster.kubelets.end(&run, Ending::Exited(0));
    finish(&cluster, "default/deaf");
}
