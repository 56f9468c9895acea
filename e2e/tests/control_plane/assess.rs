//! `assess` and `profiles` on a week of history in a real Prometheus. `NODES` and `SEED` choose another cluster.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Prometheus, setting};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
const SCRAPE: i64 = 240;
const CORES: i64 = 16;
/// By model, the watts at no load and at full load.
const CURVES: [(&str, f64, f64); 2] = [("recent", 60.0, 200.0), ("older", 120.0, 400.0)];
/// When Prometheus was down.
const GAPS: [Range<i64>; 2] = [DAY + 9 * HOUR..DAY + 11 * HOUR, 4 * DAY + 500..4 * DAY + 2500];

/// It asks for two cores.
struct Pod {
    name: String,
    owner: (&'static str, String),
    node: usize,
    life: Range<i64>,
    cores: f64,
}

/// Deployments that follow a daily wave, and a nightly Job, each pod on the node that had the fewest.
struct Week {
    start: i64,
    nodes: usize,
    pods: Vec<Pod>,
    workloads: Vec<Value>,
}

impl Week {
    fn new(nodes: usize, seed: u64) -> Self {
        let start = (Timestamp::now().as_second() - 4 * HOUR) / DAY * DAY - WEEK;
        let mut week = Self { start, nodes, pods: Vec::new(), workloads: Vec::new() };
        let replicas = |service: usize, hour: i64| {
            let phase = (seed + 3 * service as u64) as f64 % 5.0;
            (6.0 + 3.0 * ((hour as f64 - 8.0 - phase) / 24.0 * std::f64::consts::TAU).sin()).round() as usize
        };
        let mut running = vec![Vec::new(); nodes / 2];
        for hour in 0..WEEK / HOUR {
            for (service, own) in running.iter_mut().enumerate() {
                let wanted = replicas(service, hour);
                own.drain(wanted.min(own.len())..).for_each(|pod: usize| week.pods[pod].life.end = hour * HOUR);
                own.resize_with(wanted, || {
                    week.place(("ReplicaSet", format!("web-{service}")), hour * HOUR..WEEK, 1.0)
                });
            }
            for _ in (0..nodes).filter(|_| hour % 24 == 1) {
                week.place(("Job", format!("nightly-{hour}")), hour * HOUR..(hour + 1) * HOUR, 2.0);
            }
        }
        let container = json!({"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "2"}}});
        let template = |app: &str| json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}});
        for service in 0..nodes / 2 {
            let steps =
                Vec::from_iter((0..WEEK / HOUR).map(|hour| format!("{}={}", hour * HOUR, replicas(service, hour))));
            let name = format!("web-{service}");
            let annotations =
                json!({"wattplan.dev/simulated-replicas": steps.join(","), "wattplan.dev/simulated-cpu-use": "0.5"});
            let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template(&name)});
            week.workloads.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "annotations": annotations}, "spec": spec}));
        }
        let metadata = json!({"labels": {"wattplan.dev/deadline": "8h"}, "annotations": {"wattplan.dev/estimated-duration": "1h"}});
        let job = json!({"metadata": metadata, "spec": {"parallelism": nodes, "completions": nodes, "template": template("nightly")}});
        let spec = json!({"schedule": "0 1 * * *", "jobTemplate": job});
        week.workloads
            .push(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec}));
        week
    }

    fn place(&mut self, owner: (&'static str, String), life: Range<i64>, cores: f64) -> usize {
        let mut counts = vec![0; self.nodes];
        self.pods.iter().filter(|pod| pod.life.contains(&life.start)).for_each(|pod| counts[pod.node] += 1);
        let node = (0..self.nodes).min_by_key(|&node| counts[node]).unwrap();
        self.pods.push(Pod { name: format!("{}-{}", owner.1, self.pods.len()), owner, node, life, cores });
        self.pods.len() - 1
    }

    /// As an HA pair of kube-state-metrics gives it, with no node labels, and one of the pair too old to give UIDs.
    fn write_samples(&self, path: &str) {
        let mut file = BufWriter::new(File::create(path).unwrap());
        let mut write = |series: String, life: &Range<i64>, value: &dyn Fn(i64) -> f64| {
            let times = (life.start / SCRAPE..=life.end / SCRAPE).map(|scrape| scrape * SCRAPE + 7);
            for time in times.filter(|time| life.contains(time) && !GAPS.iter().any(|gap| gap.contains(time))) {
                writeln!(file, "{series} {} {}", value(time), self.start + time).unwrap();
            }
        };
        for node in 0..self.nodes {
            let (all, on) = (0..WEEK, format!(r#"node="node-{node}""#));
            let pods = Vec::from_iter(self.pods.iter().filter(|pod| pod.node == node));
            let worked = |time: i64| -> f64 {
                pods.iter()
                    .map(|pod| pod.cores * (time.clamp(pod.life.start, pod.life.end) - pod.life.start) as f64)
                    .sum()
            };
            write(format!(r#"kube_node_info{{{on},internal_ip="10.0.0.{node}"}}"#), &all, &|_| 1.0);
            write(format!(r#"kube_node_status_allocatable{{{on},resource="cpu"}}"#), &all, &|_| CORES as f64);
            let worked_by_scrape = Vec::from_iter((0..=WEEK / SCRAPE).map(|at| worked(at * SCRAPE + 7)));
            for cpu in 0..CORES {
                let series =
                    format!(r#"node_cpu_seconds_total{{instance="10.0.0.{node}:9100",cpu="{cpu}",mode="idle"}}"#);
                write(series, &all, &|time| time as f64 - worked_by_scrape[(time / SCRAPE) as usize] / CORES as f64);
            }
            let (_, least, most) = CURVES[node % 2];
            write(format!("wall_watts{{{on}}}"), &all, &|time| {
                least + (most - least) * (worked(time) - worked(time - 1)) / CORES as f64
            });
        }
        for Pod { name, owner: (kind, owner), node, life, cores } in &self.pods {
            let pod = format!(r#"namespace="default",pod="{name}""#);
            for exporter in [format!(r#"{pod},instance="a",uid="{name}""#), format!(r#"{pod},instance="b""#)] {
                write(format!(r#"kube_pod_info{{{exporter},node="node-{node}"}}"#), life, &|_| 1.0);
                write(
                    format!(r#"kube_pod_container_resource_requests{{{exporter},container="main",resource="cpu"}}"#),
                    life,
                    &|_| 2.0,
                );
            }
            write(format!(r#"kube_pod_owner{{{pod},owner_kind="{kind}",owner_name="{owner}"}}"#), life, &|_| 1.0);
            write(format!(r#"kube_pod_start_time{{{pod},uid="{name}"}}"#), life, &|_| (self.start + life.start) as f64);
            write(format!(r#"container_cpu_usage_seconds_total{{{pod},container="main"}}"#), life, &|time| {
                cores * (time - life.start) as f64
            });
            if *kind == "Job" {
                let after = life.end..life.end + 2 * SCRAPE;
                write(format!(r#"kube_pod_completion_time{{{pod},uid="{name}"}}"#), &after, &|_| {
                    (self.start + life.end) as f64
                });
                write(
                    format!(
                        r#"kube_job_owner{{namespace="default",job_name="{owner}",owner_kind="CronJob",owner_name="nightly",instance="{name}"}}"#
                    ),
                    life,
                    &|_| 1.0,
                );
            }
        }
        writeln!(file, "# EOF").unwrap();
    }

    fn nodes(&self) -> Vec<Value> {
        let node = |at: usize| {
            let metadata =
                json!({"name": format!("node-{at}"), "labels": {"node.kubernetes.io/instance-type": CURVES[at % 2].0}});
            let room = json!({"cpu": CORES.to_string(), "memory": "64Gi", "pods": "110"});
            let status =
                json!({"allocatable": room, "addresses": [{"type": "InternalIP", "address": format!("10.0.0.{at}")}]});
            json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
        };
        (0..self.nodes).map(node).collect()
    }
}

fn profiles() -> Vec<Value> {
    let profile = |(name, least, most): (&str, f64, f64)| {
        let control = json!({"driver": "Redfish", "address": "https://bmc.example", "credentialsSecret": "bmc"});
        let spec = json!({
            "nodeSelector": {"matchLabels": {"node.kubernetes.io/instance-type": name}},
            "powerCurve": [{"cpuPercent": 0, "watts": least}, {"cpuPercent": 100, "watts": most}],
            "powerOff": {"bootTime": "5m", "watts": 10, "control": control},
        });
        json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "NodeProfile", "metadata": {"name": name}, "spec": spec})
    };
    CURVES.map(profile).into()
}

#[test]
fn a_flawed_week_of_history_gives_the_saving_of_a_replay_and_the_true_curves() {
    let (cluster, week) = (Cluster::bare(), Week::new(setting("NODES", 8) as usize, setting("SEED", 1)));
    let file = |name: &str, items: &[Value]| {
        format!("-f={}", cluster.sandbox.write(name, json!({"apiVersion": "v1", "kind": "List", "items": items})))
    };
    let (nodes, profiles, work) =
        (file("nodes.json", &week.nodes()), file("profiles.json", &profiles()), file("work.json", &week.workloads));
    week.write_samples(&cluster.sandbox.path("samples"));
    let prometheus = Prometheus::with_history(&cluster, &cluster.sandbox.path("samples"));
    let (url, now) = (
        format!("--prometheus-url={}", prometheus.url),
        format!("--now={}", Timestamp::from_second(week.start + WEEK).unwrap()),
    );
    let answer =
        |args: &[&str]| serde_json::from_str::<Value>(&cluster.wattplan_cli(&[args, &["-ojson"]].concat())).unwrap();

    let began = Instant::now();
    let assessed = answer(&["assess", &url, &now, &nodes, &profiles]);
    let took = began.elapsed();
    let replayed = answer(&["simulate", &nodes, &profiles, &work, "--until=168h", "--against=spread"]);
    let [ours, default] = [0, 1].map(|at| replayed["results"][at]["kwh"].as_f64().unwrap());
    let (saving, baseline) = (
        assessed["levers"][2]["savingPercent"].as_f64().unwrap(),
        7.0 * assessed["baseline"]["kwhPerDay"].as_f64().unwrap(),
    );
    let expected = 100.0 * (1.0 - ours / default);
    println!("assessed in {took:.1?}: {saving}% of {baseline:.1} kWh; replayed: {expected:.2}% of {default:.1} kWh");
    assert!(
        (baseline / default - 1.0).abs() < 0.02 && (saving - expected).abs() < 3.0 && expected > 10.0,
        "{assessed:#}"
    );
    assert!(assessed["notes"].to_string().contains("Prometheus has gaps in"), "{assessed:#}");

    let without_nodes = answer(&["assess", &url, &now, &profiles, "--days=1"]);
    assert_eq!(
        (&without_nodes["curves"]["unknown"], &without_nodes["levers"][2]["savingPercent"]),
        (&json!(week.nodes), &json!(0.0))
    );
    assert!(without_nodes["notes"].to_string().contains("--metric-labels-allowlist"), "{without_nodes:#}");

    let printed = cluster.wattplan_cli(&["profiles", &url, &now, &nodes, "--power-query=wall_watts"]);
    let fitted: Vec<Value> = serde_saphyr::from_multiple(&printed).unwrap();
    for (name, least, most) in CURVES {
        let own = fitted.iter().find(|it| it["spec"]["nodeSelector"].to_string().contains(name)).unwrap();
        // Beyond the loads that were seen, the curve is a guess.
        for point in
            own["spec"]["powerCurve"].as_array().unwrap().iter().filter(|it| it["cpuPercent"].as_f64() < Some(35.0))
        {
            let truth = least + (most - least) * point["cpuPercent"].as_f64().unwrap() / 100.0;
            assert!((point["watts"].as_f64().unwrap() / truth - 1.0).abs() < 0.05, "{printed}");
        }
    }
}
