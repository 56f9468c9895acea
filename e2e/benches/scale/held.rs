//! The operator and its webhook, with many batch/v1 Jobs that wait for efficient nodes.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, eventually_within, setting};

use crate::cost::{cpu_seconds, peak_mebibytes};
use crate::objects::{self, Maker};
use crate::rig::{fleet, settle};

const NODES: usize = 100;
const CALLS: usize = 1000;
const IDLE: Duration = Duration::from_secs(30);
/// A histogram's buckets for 5 ms, and for any time.
const BOUNDS: [&str; 2] = ["le=\"0.005\"", "le=\"+Inf\""];

fn job(index: usize) -> Value {
    let mut spec = objects::pod_spec(4000, 256);
    spec["restartPolicy"] = json!("Never");
    let metadata = json!({
        "namespace": "default", "name": format!("job-{index}"),
        "labels": {"wattplan.dev/deadline": "1d"}, "annotations": {"wattplan.dev/estimated-duration": "10m"},
    });
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": spec}}})
}

pub fn jobs() {
    let (jobs, cluster) = (setting("JOBS", 10_500) as usize, fleet(NODES, &mut Maker::new(0)));
    let wattplan = cluster.wattplan_with_webhook(&[]);
    println!("| {jobs} labelled Jobs on {NODES} nodes | |\n|---|--:|");
    let began = Instant::now();
    cluster.create_all("jobs", (0..jobs).map(job));
    println!("| until all are created | {:.1} s |", began.elapsed().as_secs_f64());
    let undecided = || {
        let columns = r"-o=custom-columns=:spec.suspend,:metadata.annotations.wattplan\.dev/latest-start";
        let rows = cluster.kubectl(&["get", "jobs", columns]);
        rows.lines().filter(|row| row.starts_with("true") && row.ends_with("<none>")).count()
    };
    eventually_within(Duration::from_secs(600), "every Job to be resumed or to say why not", undecided, |&it| it == 0);
    println!("| until each is resumed or says why it waits | {:.1} s |", began.elapsed().as_secs_f64());
    println!("| held | {} |", wattplan.metric("wattplan_waiting_work", &["reason=\"held\""]));

    settle(cluster.api_server());
    let (cpu, written) = (cpu_seconds(wattplan.id()), cluster.writes());
    sleep(IDLE);
    let share = 100.0 * (cpu_seconds(wattplan.id()) - cpu) / IDLE.as_secs_f64();
    println!("| while they wait | {share:.1}% of a core, {} writes |", cluster.writes() - written);

    let before = webhook_calls(&cluster);
    for index in jobs..jobs + CALLS {
        cluster.create_all("jobs", [job(index)]);
        sleep(Duration::from_millis(10));
    }
    let after = webhook_calls(&cluster);
    let [quick, all] = [0, 1].map(|at| after[at] - before[at]);
    println!("| further admissions that take the API server 5 ms at most | {quick} of {all} |");
    let answered = |bound| wattplan.metric("wattplan_admission_duration_seconds_bucket", &[bound]);
    let [quick, all] = BOUNDS.map(answered);
    println!("| all admissions that take wattplan 5 ms at most | {quick} of {all} |");
    println!("| memory, at its peak | {:.0} MiB |", peak_mebibytes(wattplan.id()).unwrap());
    wattplan.kill();
    let began = Instant::now();
    cluster.wattplan_cli(&["release"]);
    println!("| `wattplan release` | {:.1} s |", began.elapsed().as_secs_f64());
}

/// The calls that were answered within 5 ms, and all calls, as the API server counts them.
fn webhook_calls(cluster: &Cluster) -> [f64; 2] {
    let page = cluster.kubectl(&["get", "--raw=/metrics"]);
    BOUNDS.map(|bound| {
        let buckets = page.lines().filter(|line| {
            line.starts_with("apiserver_admission_webhook_admission_duration_seconds_bucket") && line.contains(bound)
        });
        buckets.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    })
}
