//! Switching servers, through emulated BMCs. The tests make a node follow its machine's power.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::{Value, json};
use wattplan_e2e::{Bmc, Cluster, Node, eventually, holds_for, wait_until};

use crate::chart::render;
use crate::fixtures::*;

pub const FAST: [&str; 1] = ["--sample-interval=1s"];

pub fn uuid(number: u8) -> String {
    format!("27946b59-9e44-4fa7-8e91-f3527a1ef0{number:02}")
}

/// With the rights of `power.enabled`, and a node `frugal` that is never switched.
pub fn cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.apply(
        render(&["--namespace=wattplan", "--set=power.enabled=true", "--show-only=templates/rbac.yaml"]).unwrap(),
    );
    cluster.apply(profile("frugal", 40, 120));
    cluster.add_nodes([Node::new("frugal").cpu("8").label("model", "frugal")]);
    cluster
}

/// Adds a node with a profile of its own name.
pub fn add_server(cluster: &Cluster, name: &str, uuid: &str, mut control: Value) {
    cluster.add_nodes([Node::new(name).cpu("8").label("model", name)]);
    let identity = json!({"status": {"nodeInfo": {"systemUUID": uuid}}}).to_string();
    cluster.kubectl(&["patch", "node", name, "--subresource=status", "--patch", &identity]);
    control["spareNodes"] = json!(0);
    if control["driver"] != "Metal3" {
        control["credentialsSecret"] = json!(name);
    }
    let mut profile = profile(name, 100, 500);
    profile["spec"]["powerOff"] = json!({"afterIdle": "1s", "bootTime": "1m", "watts": 10, "control": control});
    cluster.apply(profile);
}

/// By node.
pub fn states(cluster: &Cluster) -> BTreeMap<String, String> {
    let rows: Vec<Value> = serde_json::from_str(&cluster.wattplan_cli(&["power", "status", "-o=json"])).unwrap();
    rows.iter().map(|row| ["node", "state"].map(|key| row[key].as_str().unwrap().to_owned()).into()).collect()
}

fn wait_for_state(cluster: &Cluster, node: &str, state: &str) {
    eventually(&format!("{node} to be {state}"), || states(cluster), |all| all.get(node).is_some_and(|it| it == state));
}

fn goes_off(cluster: &Cluster, node: &str, bmc: &Bmc) {
    bmc.wait_until_on(false);
    cluster.kubelets.disconnect(node);
    wait_for_state(cluster, node, "Off");
}

fn comes_back(cluster: &Cluster, node: &str, bmc: &Bmc) {
    bmc.wait_until_on(true);
    cluster.kubelets.reconnect(node);
    wait_until_unmarked(cluster, node);
}

pub fn wait_until_unmarked(cluster: &Cluster, node: &str) {
    cluster.wait_for("nodes", node, "to have no mark", |it| {
        it["spec"]["taints"].is_null()
            && !it["metadata"].to_string().contains("exclude-")
            && !it["metadata"]["labels"].to_string().contains("wattplan")
    });
}

fn wait_for_fault(cluster: &Cluster, profile: &str, reason: &str) {
    cluster.wait_for("nodeprofiles", profile, reason, |it| condition(it, "PowerControlled")["reason"] == reason);
}

#[test]
fn redfish_and_ipmi_servers_go_off_once_their_bmcs_are_proved_and_come_back_when_needed() {
    let cluster = cluster();
    let _default_scheduler = cluster.default_scheduler();
    let servers = [
        ("a", Bmc::redfish(&cluster.sandbox, Ipv4Addr::LOCALHOST.into(), &uuid(0))),
        ("b", Bmc::ipmi(&cluster.sandbox, &uuid(1), true)),
    ];
    let mut agent = deployment("agent", 0, "100m");
    (agent["kind"], agent["spec"]["replicas"], agent["spec"]["template"]["spec"]["schedulerName"]) =
        (json!("DaemonSet"), Value::Null, Value::Null);
    cluster.apply(agent);
    for (name, bmc) in &servers {
        let mut wrong = bmc.secret(name);
        wrong["stringData"]["password"] = json!("wrong");
        cluster.apply(wrong);
        add_server(&cluster, name, &uuid(9), bmc.control.clone());
    }
    let wattplan = cluster.wattplan(&FAST);
    servers.iter().for_each(|(name, _)| wait_for_fault(&cluster, name, "CredentialsRefused"));
    wattplan.restart();
    let refusals = || servers[0].1.process.log().matches(" 401 ").count();
    holds_for(Duration::from_secs(4), "a refused password is not tried again", || refusals() == 1);
    for (at, (name, bmc)) in (0..).zip(&servers) {
        cluster.apply(bmc.secret(name));
        wait_for_fault(&cluster, name, "WrongMachine");
        assert!(bmc.is_on() == Some(true) && cluster.get("nodes", name)["spec"]["taints"].is_null());
        let identity = json!({"status": {"nodeInfo": {"systemUUID": uuid(at)}}}).to_string();
        cluster.kubectl(&["patch", "node", name, "--subresource=status", "--patch", &identity]);
    }
    wait_for_state(&cluster, "b", "Tainted");
    wattplan.restart();
    servers.iter().for_each(|(name, bmc)| goes_off(&cluster, name, bmc));
    assert_eq!(cluster.get("nodes", "a")["metadata"]["labels"]["node.kubernetes.io/exclude-disruption"], "true");
    wait_until("a saving", || wattplan.metric("wattplan_power_off_saved_joules_total", &[]) > 0.0);
    assert!(cluster.wattplan_cli(&["explain", "node/a"]).contains("It stays off because other nodes hold"));

    cluster.kubectl(&["set", "image", "daemonset/agent", "main=newer"]);
    cluster.kubectl(&["rollout", "status", "daemonset/agent", "--timeout=90s"]);
    assert!(servers.iter().all(|(_, bmc)| bmc.is_on() == Some(false)));

    let mut foreign = pod("foreign", "1");
    (foreign["spec"]["schedulerName"], foreign["spec"]["nodeSelector"]) = (Value::Null, json!({"model": "a"}));
    cluster.apply(foreign);
    comes_back(&cluster, "a", &servers[0].1);
    assert_eq!((wait_for_node(&cluster, "default/foreign"), servers[1].1.is_on()), ("a".into(), Some(false)));

    // With neither an operator nor a profile, the stored record is enough.
    wattplan.kill();
    cluster.delete("nodeprofiles", "b");
    let watchdog = cluster.watchdog("1s");
    comes_back(&cluster, "b", &servers[1].1);
    let shown = [
        wattplan.log(),
        watchdog.log(),
        cluster.kubectl(&["get", "events,configmaps,nodeprofiles,nodes", "-A", "-o=json"]),
    ];
    assert!(!shown.concat().contains(Bmc::PASSWORD));
}

/// Metal3's controller is stood in for: the test reports the power state that the annotation asks for.
#[test]
fn a_metal3_host_is_held_off_and_a_scale_down_empties_it_first() {
    let cluster = cluster();
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let spec = json!({"group": "metal3.io", "scope": "Namespaced", "names": {"kind": "BareMetalHost", "plural": "baremetalhosts"}, "versions": [version]});
    cluster.apply(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "baremetalhosts.metal3.io"}, "spec": spec}));
    cluster.wait_for_crds();
    cluster.apply(json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "host"}, "status": {"poweredOn": true}}));
    add_server(&cluster, "host", "", json!({"driver": "Metal3", "address": "default/{node}"}));
    cluster.patch("nodes", "host", json!({"spec": {"providerID": "metal3://default/host/machine"}, "metadata": {"annotations": {"wattplan.dev/keep-on": "true"}}}));
    let _wattplan = cluster.wattplan(&FAST);
    cluster.apply(deployment("web", 4, "100m"));
    cluster.wait_for("deployments", "default/web", "to be Ready", |it| it["status"]["readyReplicas"] == 4);
    cluster.patch("nodes", "host", json!({"metadata": {"annotations": {"wattplan.dev/keep-on": null}}}));
    let is_marked =
        |pod: &&Value| pod["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"].is_string();
    wait_until("two deletion costs", || cluster.list("pods", "app=web").iter().filter(is_marked).count() == 2);
    cluster.patch("deployments", "default/web", json!({"spec": {"replicas": 2}}));

    let follow = |on: bool| {
        cluster.wait_for("baremetalhosts", "default/host", "to be told", |it| {
            it["metadata"]["annotations"]["reboot.metal3.io/wattplan"].is_null() == on
        });
        cluster.patch("baremetalhosts", "default/host", json!({"status": {"poweredOn": on}}));
        if on { cluster.kubelets.reconnect("host") } else { cluster.kubelets.disconnect("host") }
    };
    follow(false);
    wait_for_state(&cluster, "host", "Off");
    assert_eq!(Vec::from_iter(cluster.kubelets.running().into_iter().map(|run| run.node)), ["frugal"; 2]);
    std::thread::scope(|scope| {
        scope.spawn(|| follow(true));
        assert!(cluster.wattplan_cli(&["power", "on", "host"]).contains("nodes woken: 1"));
    });
    wait_until_unmarked(&cluster, "host");
}
