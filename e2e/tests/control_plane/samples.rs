//! Clusters of over 100 nodes, of which kube-scheduler can be told to offer each pod only a sample.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Node, Setup, Wattplan, eventually, holds_for};

use crate::extender::{decisions, tally};
use crate::fixtures::*;

const NODES: usize = 500;
const HOSTNAME: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn name(index: usize) -> String {
    format!("n{index:03}")
}

fn fleet(node: impl Fn(usize, Node) -> Node) -> Cluster {
    let cluster = Cluster::start();
    for (name, peak) in [("best", 60), ("good", 100), ("bad", 400)] {
        cluster.apply(profile(name, 40, peak));
    }
    cluster.add_nodes((0..NODES).map(|index| node(index, Node::new(name(index)).cpu("32"))));
    cluster
}

/// Creates pods of one app while kube-scheduler is away, and returns their nodes.
fn place(cluster: &Cluster, wattplan: &Wattplan, app: &str, count: usize, rules: Value) -> Vec<String> {
    let names = Vec::from_iter((0..count).map(|index| format!("{app}-{index}")));
    let mut pod = pod(app, "1");
    pod["spec"].as_object_mut().unwrap().extend(rules.as_object().unwrap().clone());
    pod["metadata"]["namespace"] = json!("default");
    wattplan.scheduler.kill();
    let named = |name| {
        pod["metadata"]["name"] = json!(name);
        pod.clone()
    };
    cluster.create_all("pods", names.iter().map(named));
    wattplan.scheduler.start();
    names.iter().map(|name| wait_for_node(cluster, &format!("default/{name}"))).collect()
}

fn apart_from(app: &str) -> Value {
    json!({"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}]}})
}

/// Puts a pod on a node, past every scheduler.
fn intrude(cluster: &Cluster, node: &str, cpu: &str, affinity: Value) {
    let mut spec = template(cpu, None)["spec"].take();
    (spec["nodeName"], spec["affinity"]) = (json!(node), affinity);
    let name = format!("on-{node}");
    cluster.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
    cluster.wait_for_phase("pods", &format!("default/{name}"), "Running");
}

#[test]
fn a_pod_gets_an_efficient_node_wherever_it_is_and_breaks_no_rule() {
    // Only every fifth sample would have an efficient node. Each of the best is out of bounds.
    let cluster = fleet(|index, node| {
        let node = node.label("rack", if index < 250 { "left" } else { "right" });
        match index {
            0 => node.label("model", "best").taint("team", "other", "NoSchedule"),
            1 => node.label("model", "best").label("barred", "true"),
            2..5 => node.label("model", "best"),
            5..40 => node.label("model", "good"),
            _ => node.label("model", "bad"),
        }
    });
    cluster.kubectl(&["cordon", "n002"]);
    intrude(&cluster, "n003", "32", Value::Null);
    let mut repels_all = apart_from("");
    repels_all["podAntiAffinity"][REQUIRED][0]["labelSelector"] = json!({});
    intrude(&cluster, "n004", "1", repels_all);
    let scheduler = |config: &mut Value| {
        let terms = json!([{"matchExpressions": [{"key": "barred", "operator": "DoesNotExist"}]}]);
        let args = json!({"addedAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}});
        config["profiles"][0]["pluginConfig"] = json!([{"name": "NodeAffinity", "args": args}]);
    };
    let wattplan = cluster.wattplan_with(Setup { scheduler, ..Setup::default() });

    let place = |app, count, rules| place(&cluster, &wattplan, app, count, rules);
    let is_good = |node: &String| (name(5)..name(40)).contains(node);

    assert!(place("first", 10, json!({})).iter().all(|node| *node >= name(5)));
    let later = place("later", 20, json!({}));
    assert!(later.iter().all(is_good), "{later:?}");
    let apart = place("apart", 20, json!({"affinity": apart_from("apart")}));
    assert!(apart.iter().all(is_good) && BTreeSet::from_iter(&apart).len() == 20, "{apart:?}");

    let selector = json!({"matchLabels": {"app": "even"}});
    let rule =
        json!({"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    let even = place("even", 20, json!({"topologySpreadConstraints": [rule]}));
    assert_eq!(even.iter().filter(|&node| *node < name(250)).count(), 10, "{even:?}");

    let disk =
        json!({"name": "disk", "iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.example:a", "lun": 0}});
    let exclusive = place("exclusive", 10, json!({"volumes": [disk]}));
    assert_eq!(BTreeSet::from_iter(&exclusive).len(), 10, "a rule that only kube-scheduler knows: {exclusive:?}");

    cluster.delete("nodes", "n001");
    an_answer_names_only_a_node_on_offer(&cluster, &wattplan);
    a_pod_that_kube_scheduler_placed_alone_holds_its_room(&cluster, &wattplan, &json!(name(100)));
}

fn an_answer_names_only_a_node_on_offer(cluster: &Cluster, wattplan: &Wattplan) {
    wattplan.scheduler.kill();
    cluster.apply(pod("late", "16"));
    let offered = Vec::from_iter((NODES - 100..NODES).map(name));
    let args = json!({"Pod": cluster.get("pods", "default/late"), "NodeNames": offered});
    holds_for(Duration::from_secs(1), "it keeps to the offer", || {
        let answer = wattplan.call("filter", &args).unwrap();
        answer["Nodes"].is_null() && offered.iter().any(|node| answer["NodeNames"] == json!([node]))
    });
    let scores = wattplan.call("prioritize", &args).unwrap();
    assert_eq!(scores.as_array().unwrap().iter().filter(|host| host["Score"] == 10).count(), 1);
}

/// A pod with a scheduling gate cannot be bound, so the watch never shows it on the node.
fn a_pod_that_kube_scheduler_placed_alone_holds_its_room(cluster: &Cluster, wattplan: &Wattplan, node: &Value) {
    let mut unasked = pod("unasked", "32");
    unasked["spec"]["schedulingGates"] = json!([{"name": "example.com/wait"}]);
    cluster.apply(unasked);
    let uid = &cluster.get("pods", "default/unasked")["metadata"]["uid"];
    let args = json!({"PodName": "unasked", "PodNamespace": "default", "PodUID": uid, "Node": node});
    let load = || {
        assert_ne!(wattplan.call("bind", &args).unwrap()["Error"], "");
        wattplan.metric("wattplan_node_load_ratio", &[&format!("node={node}")])
    };
    eventually("its node to count as full", load, |&load| load >= 1.0);
}

#[test]
fn a_pod_that_is_kept_to_its_sample_gets_the_cheapest_node_there() {
    let model = |index: usize| match index {
        0 => "best",
        _ if index.is_multiple_of(10) => "good",
        _ => "bad",
    };
    let cluster = fleet(|index, node| node.label("model", model(index)));
    let wattplan = cluster.wattplan_with(Setup { scheduler: sampling, ..Setup::default() });
    let nodes = place(&cluster, &wattplan, "web", 10, json!({}));

    let models = tally(nodes.iter().map(|node| model(node[1..].parse().unwrap())));
    assert!(!models.contains_key("bad") && (1..=3).contains(&models["best"]), "{models:?}");
    assert!(BTreeSet::from_iter(&nodes).len() <= 6, "each sample's pods share a node: {nodes:?}");
    assert_eq!(decisions(&wattplan, "cheapest"), 10.0);
    let loads = || wattplan.metric("wattplan_node_load_ratio", &[]);
    eventually("no planned room to be left", loads, |load| (load * 32.0).round() == 10.0);
}
