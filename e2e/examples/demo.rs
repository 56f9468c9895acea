//! `make demo`: runs examples/ on a real control plane, and shows where the work went.

use std::collections::BTreeMap;

use serde_json::Value;
use wattplan_e2e::{Cluster, Node, Run};

fn main() {
    heading("Starting etcd, kube-apiserver and kube-controller-manager, with six simulated nodes");
    let cluster = Cluster::start();
    let node = |kind: &str, number| {
        Node::new(format!("{kind}-{number}")).cpu("16").label("node.kubernetes.io/instance-type", kind)
    };
    cluster.add_nodes((1..=2).map(|number| node("recent", number).speed(1.25)));
    cluster.add_nodes((1..=4).map(|number| node("older", number)));

    heading("A cluster as it is today: kube-scheduler spreads 32 replicas over the nodes");
    let default_scheduler = cluster.default_scheduler();
    cluster.kubectl(&["apply", "-f", "examples/node-profiles.yaml"]);
    cluster.kubectl(&["create", "deployment", "shop", "--image=busybox:1.37", "--replicas=0"]);
    cluster.kubectl(&["set", "resources", "deployment/shop", "--requests=cpu=500m"]);
    cluster.kubectl(&["scale", "deployment/shop", "--replicas=32"]);
    cluster.wait_for("deployments", "default/shop", "to be Ready", |shop| shop["status"]["readyReplicas"] == 32);

    heading("wattplan assess");
    print!("{}", cluster.wattplan_cli(&["assess"]));
    cluster.kubectl(&["delete", "deployment/shop", "--cascade=foreground"]);
    default_scheduler.kill();

    let earlier_runs = cluster.kubelets.runs().len();

    heading("On the emptied cluster: kubectl apply -f examples/");
    print!("{}", cluster.kubectl(&["apply", "-f", "examples"]));
    cluster.wait_for("deployments", "default/web", "to have its pods", |web| web["status"]["replicas"] == 6);

    heading("wattplan plan");
    print!("{}", cluster.wattplan_cli(&["plan"]));

    heading("wattplan run, with its kube-scheduler");
    cluster.wattplan(&[]);
    let progress =
        |job: &Value| ["phase", "progress"].map(|field| job["status"][field].as_str().unwrap_or("").to_owned());
    let mut shown = progress(&Value::Null);
    while shown[0] != "Succeeded" {
        shown =
            progress(&cluster.wait_for("energyjobs", "default/render", "to progress", |job| progress(job) != shown));
        println!("render  {}", shown.join("  "));
        assert_ne!(shown[0], "Failed");
    }
    cluster.wait_for("deployments", "default/web", "to be Ready", |web| web["status"]["readyReplicas"] == 6);

    heading("kubectl get energyjobs -o wide");
    print!("{}", cluster.kubectl(&["get", "energyjobs", "-o", "wide"]));

    heading("Where the pods ran");
    print_placement(&cluster.kubelets.runs()[earlier_runs..]);
}

fn heading(text: &str) {
    println!("\n== {text}");
}

fn print_placement(runs: &[Run]) {
    let mut nodes = BTreeMap::<&str, [u32; 2]>::new();
    for run in runs {
        nodes.entry(&run.node).or_default()[usize::from(run.task().is_none())] += 1;
    }
    println!("{:<10}{:>14}{:>14}", "NODE", "RENDER TASKS", "WEB REPLICAS");
    for (node, [tasks, replicas]) in nodes {
        println!("{node:<10}{tasks:>14}{replicas:>14}");
    }
}
