//! More work than there is room for.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Node, wait_until};

use crate::fixtures::*;

/// Each job's arrival, tasks of four seconds, and deadline. The backlog alone takes a minute on four cores.
const JOBS: [(&str, u32, u32, Option<u32>); 5] = [
    ("backlog", 0, 60, None),
    ("urgent", 4, 1, Some(25)),
    ("hopeless", 6, 2, Some(2)),
    ("soon", 9, 6, Some(40)),
    ("patient", 10, 4, Some(600)),
];

#[test]
fn an_overloaded_cluster_meets_the_deadlines_that_its_replay_does() {
    let (cluster, node) = (Cluster::start(), Node::new("only").cpu("4"));
    cluster.add_nodes([node.clone()]);
    let _wattplan = cluster.wattplan(&[]);
    let manifest = |(name, _, tasks, deadline): (&str, u32, u32, Option<u32>)| {
        let map = estimated(stage(tasks, "1", Some(4.0)), "4s");
        job(&format!("default/{name}"), json!({"deadline": deadline.map(|seconds| format!("{seconds}s")), "map": map}))
    };
    cluster.apply(job("default/warm-up", json!({"map": stage(1, "1", Some(0.0))})));
    finish(&cluster, "default/warm-up");
    let start = Instant::now();
    for job in JOBS {
        sleep(Duration::from_secs(job.1.into()).saturating_sub(start.elapsed()));
        cluster.apply(manifest(job));
    }
    let due =
        || JOBS.into_iter().filter_map(|(name, arrives, _, deadline)| Some((name, f64::from(arrives + deadline?))));
    let is_met = |name: &&str| condition(&finish(&cluster, &format!("default/{name}")), "DeadlineMissed").is_null();
    let live: BTreeSet<_> = due().map(|(name, _)| name).filter(is_met).collect();

    let dated = JOBS.map(|job| {
        let mut object = manifest(job);
        object["metadata"]["creationTimestamp"] = json!(Timestamp::from_second(job.1.into()).unwrap());
        object
    });
    let (items, schedule) = ([&[node.object()], &dated[..]].concat(), cluster.sandbox.path("schedule.csv"));
    let file = cluster.sandbox.write("day.json", json!({"apiVersion": "v1", "kind": "List", "items": items}));
    cluster.wattplan_cli(&["simulate", "-f", &file, "--against=none", "--schedule", &schedule]);
    let schedule = std::fs::read_to_string(schedule).unwrap();
    let ends = |name: &str| {
        let rows = schedule.lines().filter(|row| row.starts_with(&format!("default/{name}/")));
        rows.map(|row| row.rsplit(',').next().unwrap().parse().unwrap()).reduce(f64::max).unwrap()
    };
    let replayed = due().filter(|&(name, deadline)| ends(name) <= deadline).map(|(name, _)| name).collect();
    assert_eq!((&live, &live), (&replayed, &["patient", "soon", "urgent"].into()));
}

#[test]
fn work_that_can_never_fit_keeps_no_other_from_preempting() {
    let cluster = Cluster::start();
    cluster.add_nodes([Node::new("only").cpu("4")]);
    let _wattplan = cluster.wattplan(&[]);
    cluster.kubectl(&["create", "priorityclass", "low", "--value=-5"]);
    let mut filler = deployment("filler", 4, "1");
    filler["spec"]["template"]["spec"]["priorityClassName"] = json!("low");
    cluster.apply(filler);
    cluster.kubelets.wait_for_running(4);
    let mut lost: Value = stage(50, "1", None);
    lost["template"]["spec"]["nodeSelector"] = json!({"disk": "sdd"});
    (0..4).for_each(|at| cluster.apply(job(&format!("default/lost-{at}"), json!({"deadline": "1m", "map": lost}))));
    wait_until("their pods", || cluster.list("pods", "wattplan.dev/job").len() == 200);
    cluster.apply(job("default/valid", json!({"deadline": "2m", "map": stage(1, "1", Some(0.0))})));
    assert!(condition(&finish(&cluster, "default/valid"), "DeadlineMissed").is_null());
}
