//! Real evictions, of real workloads under real disruption budgets.

use std::time::Duration;

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Ending, Link, Node, Run, Setup, Wattplan, eventually, holds_for, wait_until};

use super::{EVERY_SECOND, apply_profile, job};
use crate::fixtures::{budget, deployment, sampling, wait_for_event};
use crate::metrics_api::MetricsApi;

const QUICK: &[&str] = &[EVERY_SECOND, "--move-cooldown=1s"];
/// Several samples, and several cooldowns.
const A_WHILE: Duration = Duration::from_secs(4);

/// Node `a` is large and efficient, so that both wattplan and stock scoring prefer it while it is cool.
fn start() -> Cluster {
    let cluster = Cluster::start();
    cluster.add_nodes([Node::new("a").cpu("32"), Node::new("b").cpu("8")]);
    let curve = json!([{"cpuPercent": 0, "watts": 100}, {"cpuPercent": 100, "watts": 300}]);
    apply_profile(&cluster, "all", json!({"powerCurve": curve, "overload": {"cpuPercent": 75, "for": "1s"}}));
    cluster
}

/// Runs workloads of two replicas each, which replica spread puts on both nodes.
fn run_pairs(cluster: &Cluster, workloads: &[Value]) {
    for (before, workload) in workloads.iter().enumerate() {
        cluster.apply(workload);
        cluster.kubelets.wait_for_running(2 * (before + 1));
    }
    assert_eq!(running_on(cluster, "a").len(), workloads.len());
}

/// Unlike a Deployment, it keeps its pods when its template changes.
fn replica_set(replicas: u32) -> Value {
    let mut web = deployment("web", replicas, "1");
    web["kind"] = json!("ReplicaSet");
    web
}

fn running_on(cluster: &Cluster, node: &str) -> Vec<Run> {
    cluster.kubelets.running().into_iter().filter(|run| run.node == node).collect()
}

fn evicted(cluster: &Cluster) -> Vec<Run> {
    cluster.kubelets.runs().into_iter().filter(|run| !run.is_running()).collect()
}

#[track_caller]
fn wait_for_moves(wattplan: &Wattplan, outcome: &str, count: f64) {
    let moves = || wattplan.metric("wattplan_moves_total", &[&format!("outcome=\"{outcome}\"")]);
    eventually(&format!("{count} moves that are {outcome}"), moves, |&moves| moves >= count);
}

fn refusals(wattplan: &Wattplan, reason: &str) -> f64 {
    wattplan.metric("wattplan_move_refusals_total", &[&format!("reason=\"{reason}\"")])
}

#[test]
fn a_replica_and_a_task_are_steered_off_a_hot_node_but_not_in_shadow() {
    let cluster = start();
    let (metrics, wattplan) = (MetricsApi::install(&cluster), cluster.wattplan(QUICK));
    run_pairs(&cluster, &[deployment("web", 2, "1")]);
    cluster.apply(job("sum", "2"));
    cluster.kubelets.wait_for_running(3);
    let victims = running_on(&cluster, "a");
    assert_eq!(victims.len(), 2);

    wattplan.kill();
    metrics.sampling(|| {
        metrics.set_outside("a", 24.0);
        metrics.set_outside("b", 0.0);
        let shadow = cluster.wattplan(&[EVERY_SECOND, "--shadow"]);
        wait_until("the shadow to report a move", || shadow.log().contains("would move"));
        assert_eq!(cluster.wattplan_cli(&["plan"]).matches("over its overload threshold").count(), 2);
        holds_for(Duration::from_secs(2), "a shadow evicts nothing", || evicted(&cluster).is_empty());
        shadow.scheduler.kill();
        shadow.kill();

        wattplan.start_again();
        wait_for_moves(&wattplan, "arrived", 2.0);
        holds_for(A_WHILE, "all three stay on b", || running_on(&cluster, "b").len() == 3);
    });
    assert_eq!((cluster.kubelets.runs().len(), wattplan.metric("wattplan_evictions_total", &[])), (5, 2.0));
    assert_eq!(wattplan.metric("wattplan_moves_in_flight", &[]), 0.0);
    assert_eq!(wattplan.metric("wattplan_node_load_ratio", &["node=\"b\""]), 0.5, "no room is still reserved");
    victims.iter().for_each(|victim| wait_for_event(&cluster, &victim.pod, "Moving: "));
    wait_for_event(&cluster, "a", "Moved: ");

    let task = cluster.kubelets.running().into_iter().find(|run| run.task().is_some()).unwrap();
    cluster.kubelets.end(&task, Ending::Exited(0));
    cluster.wait_for_phase("energyjobs", "default/sum", "Succeeded");
}

#[test]
fn a_move_arrives_on_a_large_cluster() {
    move_on_a_large_cluster(|_| ());
}

#[test]
fn a_move_arrives_though_its_replacement_is_kept_to_the_sample() {
    move_on_a_large_cluster(sampling);
}

fn move_on_a_large_cluster(scheduler: fn(&mut Value)) {
    let cluster = start();
    cluster.add_nodes((0..400).map(|index| Node::new(format!("n{index:03}"))));
    let (metrics, wattplan) =
        (MetricsApi::install(&cluster), cluster.wattplan_with(Setup { args: QUICK, scheduler, link: None }));
    let mut web = deployment("web", 2, "1");
    web["kind"] = json!("StatefulSet");
    cluster.apply(web);
    let hot = cluster.kubelets.wait_for_running(2).remove(0).node;
    // kube-scheduler filters in parallel, so even its first sample may lack `a`.
    let cores: f64 = cluster.get("nodes", &hot)["status"]["allocatable"]["cpu"].as_str().unwrap().parse().unwrap();
    metrics.sampling(|| {
        metrics.set_outside(&hot, 0.75 * cores - 0.5);
        wait_for_moves(&wattplan, "arrived", 1.0);
    });
    assert!(running_on(&cluster, &hot).is_empty());
    assert_eq!((cluster.kubelets.runs().len(), wattplan.metric("wattplan_moves_total", &[])), (3, 1.0));
}

#[test]
fn budgets_and_local_data_keep_some_pods_and_the_others_proceed() {
    let cluster = start();
    let (metrics, wattplan) = (MetricsApi::install(&cluster), cluster.wattplan(QUICK));
    let mut workloads = ["x", "y", "z", "doubly", "scratch"].map(|name| deployment(name, 2, "500m"));
    workloads[4]["spec"]["template"]["spec"]["volumes"] = json!([{"name": "injected", "emptyDir": {}}]);
    run_pairs(&cluster, &workloads);
    let apps = |apps: &[&str]| json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]});
    cluster.apply(budget("one-of-three", apps(&["x", "y", "z"]), 5));
    ["first", "second"].into_iter().for_each(|name| cluster.apply(budget(name, apps(&["doubly"]), 0)));
    let on_a = |app: &str| running_on(&cluster, "a").into_iter().find(|run| run.labels["app"] == app).unwrap().pod;
    let (doubly, scratch) = (on_a("doubly"), on_a("scratch"));

    metrics.sampling(|| {
        metrics.set_outside("a", 23.3);
        metrics.set_outside("b", 0.0);
        wait_for_moves(&wattplan, "arrived", 3.0);
        holds_for(A_WHILE, "the other two stay", || running_on(&cluster, "a").len() == 2);
        wait_for_event(&cluster, &doubly, "more than one");
        assert_eq!(cluster.events(&doubly).iter().filter(|it| it.contains("NotMoved")).count(), 1);
        assert_eq!([refusals(&wattplan, "several-budgets"), refusals(&wattplan, "local-data")], [1.0; 2]);
        wait_for_event(&cluster, "a", "Overloaded: ");

        let runs = cluster.kubelets.runs();
        for moment in evicted(&cluster).into_iter().map(|run| run.end.unwrap().0) {
            let ran = |run: &&Run| run.start <= moment && run.end.as_ref().is_none_or(|(end, _)| *end > moment);
            assert_eq!(runs.iter().filter(ran).count(), 9, "one pod was down at a time");
        }

        cluster.patch("pods", &scratch, json!({"metadata": {"annotations": {"wattplan.dev/evictable": "true"}}}));
        wait_for_moves(&wattplan, "arrived", 4.0);
    });
    assert_eq!(running_on(&cluster, "a").into_iter().map(|run| run.pod).collect::<Vec<_>>(), [doubly]);
}

#[test]
fn a_refused_eviction_deletes_nothing_and_a_stray_replacement_stops_its_workload() {
    let cluster = start();
    let (metrics, link) = (MetricsApi::install(&cluster), Link::new(&cluster));
    let wattplan = cluster.wattplan_with(Setup { args: QUICK, link: Some(&link), ..Setup::default() });
    run_pairs(&cluster, &[replica_set(2)]);
    let only_a = json!({"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "a"}}}}});
    cluster.patch("replicasets", "default/web", only_a);
    let victim = running_on(&cluster, "a").remove(0).pod;

    cluster.wait_for("replicasets", "default/web", "to be Ready", |web| web["status"]["readyReplicas"] == 2);
    link.delay_watches(Duration::from_secs(3600));
    // It lists afresh, and from then on hears nothing.
    wattplan.restart();
    cluster.apply(budget("unseen", json!({}), 2));
    metrics.sampling(|| {
        metrics.set_outside("a", 23.5);
        wait_for_moves(&wattplan, "refused", 2.0);
        wait_for_event(&cluster, "a", "disruption budget");
        assert!(
            cluster.get("pods", &victim)["metadata"]["deletionTimestamp"].is_null() && evicted(&cluster).is_empty()
        );

        wattplan.kill();
        link.delay_watches(Duration::ZERO);
        cluster.delete("poddisruptionbudgets", "default/unseen");
        wattplan.start_again();
        wait_for_moves(&wattplan, "strayed", 1.0);
        let log = || cluster.get("configmaps", "wattplan/wattplan-history-v1-moves");
        eventually(
            "the failure to be saved",
            || super::unpack(&[log()]),
            |log| log.to_string().contains(r#""failures":1"#),
        );

        wattplan.restart();
        wait_until("the workload to rest", || refusals(&wattplan, "resting") > 0.0);
        holds_for(A_WHILE, "it is left alone", || evicted(&cluster).len() == 1);
    });
}

#[test]
fn a_workload_whose_replacement_never_becomes_ready_loses_no_second_pod() {
    let cluster = start();
    let (metrics, wattplan) =
        (MetricsApi::install(&cluster), cluster.wattplan(&[QUICK, &["--move-timeout=2s"]].concat()));
    cluster.apply(replica_set(6));
    cluster.kubelets.wait_for_running(6);
    let broken = json!({"metadata": {"annotations": {"e2e.wattplan.dev/ready": "false"}}});
    cluster.patch("replicasets", "default/web", json!({"spec": {"template": broken}}));

    metrics.sampling(|| {
        metrics.set_outside("a", 24.0);
        wait_for_moves(&wattplan, "failed", 1.0);
        wait_for_event(&cluster, "a", "MoveFailed: ");
        holds_for(A_WHILE, "the others stay", || evicted(&cluster).len() == 1 && running_on(&cluster, "a").len() == 2);
    });
}

#[test]
fn idle_nodes_are_emptied_as_far_as_replica_spread_allows() {
    let cluster = Cluster::start();
    let names = ["n1", "n2", "n3", "n4"];
    cluster.add_nodes(names.map(Node::new));
    apply_profile(&cluster, "all", json!({"powerOff": {}}));
    let metrics = MetricsApi::install(&cluster);
    // While the extender is down, stock scoring spreads them.
    let wattplan = cluster.wattplan(&[QUICK, &["--rebalance=consolidate"]].concat());
    wattplan.kill();
    cluster.apply(deployment("web", 4, "400m"));
    cluster.kubelets.wait_for_running(4);
    let loads = || names.map(|node| running_on(&cluster, node).len());
    assert_eq!(loads(), [1; 4]);

    wattplan.start_again();
    metrics.sampling(|| {
        names.into_iter().for_each(|node| metrics.set_outside(node, 0.0));
        wait_for_moves(&wattplan, "arrived", 2.0);
        holds_for(A_WHILE, "nothing more moves", || evicted(&cluster).len() == 2);
    });
    assert!(loads().iter().all(|pods| matches!(pods, 0 | 2)), "{:?}", loads());
}

#[test]
fn a_move_is_resumed_after_a_restart() {
    let cluster = start();
    let (metrics, wattplan) = (MetricsApi::install(&cluster), cluster.wattplan(QUICK));
    let mut web = deployment("web", 2, "1");
    web["kind"] = json!("StatefulSet");
    web["spec"]["template"]["metadata"]["annotations"] = json!({"e2e.wattplan.dev/stop-seconds": "8"});
    run_pairs(&cluster, &[web]);
    let victim = running_on(&cluster, "a").remove(0).pod;
    metrics.sampling(|| {
        metrics.set_outside("a", 23.5);
        cluster.wait_for("pods", &victim, "to be evicted", |pod| pod["metadata"]["deletionTimestamp"].is_string());
        wattplan.kill();
        // By itself, the replacement would now go back to the more efficient node.
        metrics.set_outside("a", 0.0);
        wattplan.start_again();
        wait_for_moves(&wattplan, "arrived", 1.0);
    });
    assert_eq!(running_on(&cluster, "b").len(), 2);
}
