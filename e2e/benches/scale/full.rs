//! The operator on the largest cluster that Kubernetes supports.

use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Wattplan, setting, tool, wattplan_binary};

use crate::cost::{Cost, cpu_seconds, peak_mebibytes};
use crate::objects::{Maker, node_name};
use crate::rig::{fleet, settle};
use crate::server::serve;
use crate::{objects, quantile};

static NODES: LazyLock<usize> = LazyLock::new(|| setting("NODES", 5000) as usize);
const REPLICAS: usize = 30;
/// Long enough for two rounds of samples.
const IDLE: Duration = Duration::from_secs(60);
const CALLS: usize = 1000;

/// One of an app's pods. Every tenth app is a StatefulSet, whose pods differ in their labels, and every other one
/// would rather not share a node with itself.
fn replica(app: usize, replica: usize) -> Value {
    let (app_name, name) = (format!("app-{app}"), format!("app-{app}-7d9c6b5f4-{replica}"));
    let mut spec = objects::pod_spec(100 + 10 * (app % 20) as u32, 256);
    if app % 2 == 1 {
        spec["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
            json!([{"weight": 100, "podAffinityTerm": objects::neighbours(&app_name)}]);
    }
    let mut pod = objects::pod(&name, &app_name, "wattplan", spec);
    let (metadata, is_stateful) = (&mut pod["metadata"], app.is_multiple_of(10));
    metadata["labels"]["team"] = json!(format!("team-{}", app % 40));
    metadata["labels"]["pod-template-hash"] = json!(format!("{app:09x}"));
    if is_stateful {
        metadata["labels"]["statefulset.kubernetes.io/pod-name"] = json!(name);
    }
    let kind = if is_stateful { "StatefulSet" } else { "ReplicaSet" };
    metadata["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": app_name, "uid": app_name, "controller": true}]);
    pod
}

pub fn cluster() {
    let (pods, mut maker) = (setting("PODS", 150_000) as usize, Maker::new(0));
    let cluster = fleet(*NODES, &mut maker);
    let resident = |index: usize| {
        let mut pod = replica(index / REPLICAS, index % REPLICAS);
        pod["spec"]["nodeName"] = json!(node_name(index * 7 % *NODES));
        pod
    };
    cluster.create_all("pods", (0..pods).map(resident));
    let prometheus = serve_samples((0..pods).map(|index| resident(index)["metadata"]["name"].take()));
    settle(cluster.api_server());

    println!("| {} nodes and {pods} pods | |\n|---|--:|", *NODES);
    let began = Instant::now();
    let wattplan = cluster.wattplan(&["--time-limit=20s", "--prometheus-url", &prometheus]);
    println!("| from start until it and its kube-scheduler are ready | {:.1} s |", began.elapsed().as_secs_f64());
    // kube-scheduler binds nothing until it has read the cluster.
    cluster.create_all("pods", [objects::pod("first", "first", "wattplan", objects::pod_spec(1, 1))]);
    cluster.wait_for("pods", "default/first", "to be bound", |pod| pod["spec"]["nodeName"].is_string());
    println!("| kube-scheduler's memory, at its peak | {:.0} MiB |", peak_mebibytes(wattplan.scheduler.id()).unwrap());
    // It would take the cores from wattplan, and the calls below stand in for it.
    wattplan.scheduler.kill();
    sleep(Duration::from_secs(10));
    assert_eq!(wattplan.metric("wattplan_usage_nodes", &["prometheus"]), *NODES as f64);
    idle(&cluster, &wattplan);
    for (name, app) in [("a replica", 2), ("a replica with soft anti-affinity", 1)] {
        println!("| filter, {name} | {} |", filter_latency(&wattplan, app));
    }
    let plans = || wattplan.metric("wattplan_plans_total", &[]);
    let before = plans();
    cluster.create_all("energyjobs", maker.jobs(1, 20_000));
    sleep(Duration::from_secs(1));
    println!("| the same, during a search | {} |", filter_latency(&wattplan, 3));
    assert_eq!(plans(), before, "the search had ended");
    println!("| memory, at its peak | {:.0} MiB |", peak_mebibytes(wattplan.id()).unwrap());
    wattplan.kill();
    settle(cluster.api_server());
    let listing = ["get", "nodes,pods", "--all-namespaces", "--output=name"];
    println!("| `kubectl get nodes,pods -o name` | {} |", Cost::of(cluster.command(tool("kubectl")).args(listing)));
    for args in [&["plan"][..], &["explain", "pod/app-0-7d9c6b5f4-0"]] {
        println!("| `{}` | {} |", args[0], Cost::of(cluster.command(wattplan_binary()).args(args)));
    }
}

pub fn idle(cluster: &Cluster, wattplan: &Wattplan) {
    let (cpu, written) = (cpu_seconds(wattplan.id()), cluster.writes());
    sleep(IDLE);
    let share = (cpu_seconds(wattplan.id()) - cpu) / IDLE.as_secs_f64();
    println!(
        "| idle, with samples every 30 s | {:.1}% of a core, {} writes |",
        100.0 * share,
        cluster.writes() - written
    );
}

/// Asks about pods that no plan has seen, which is the most work that the extender can have.
fn filter_latency(wattplan: &Wattplan, app: usize) -> String {
    let mut args = json!({"NodeNames": Value::from_iter((0..*NODES).map(node_name))});
    let call = |index: usize| {
        args["Pod"] = replica(app, REPLICAS + index);
        args["Pod"]["metadata"]["uid"] = json!(format!("{app}-{index}"));
        let began = Instant::now();
        assert_eq!(wattplan.call("filter", &args).unwrap()["NodeNames"].as_array().unwrap().len(), 1);
        began.elapsed().as_secs_f64() * 1e3
    };
    let times = Vec::from_iter((0..CALLS).map(call));
    let [median, p99] = [0.5, 0.99].map(|share| quantile(times.iter().copied(), share));
    format!("median {median:.1} ms, 99th percentile {p99:.1} ms")
}

/// Stands in for a Prometheus that has a sample of every node and of these pods. Returns its URL.
fn serve_samples(pods: impl Iterator<Item = Value>) -> String {
    fn answer(series: impl Iterator<Item = Value>, value: f64) -> String {
        let result = Value::from_iter(series.map(|labels| json!({"metric": labels, "value": [0, value.to_string()]})));
        json!({"status": "success", "data": {"resultType": "vector", "result": result}}).to_string()
    }
    let of_pods = answer(pods.map(|name| json!({"namespace": "default", "pod": name})), 0.1);
    let of_nodes = |value| answer((0..*NODES).map(|index| json!({"node": node_name(index)})), value);
    serve(move |request| match () {
        () if request.contains("container_cpu") => of_pods.clone(),
        () if request.contains("timestamp") => of_nodes(k8s_openapi::jiff::Timestamp::now().as_second() as f64),
        () if request.contains("count_over_time") => of_nodes(30.0),
        () => of_nodes(4.0),
    })
}
