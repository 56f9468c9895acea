//! The workloads that users already have: Jobs, CronJobs and Deployments, on servers that can be switched.

use std::fs;

use serde_json::{Value, json};

use crate::wattplan;

/// Eight cores each. A core costs 10 W on `frugal` and 40 W on `hungry`, which idles at 100 W and draws 10 W when off.
fn fleet(is_switched: bool) -> String {
    let control = "{driver: Redfish, address: 'https://bmc.example', credentialsSecret: bmc, spareNodes: 0}";
    let power_off = format!("420}}]\n  powerOff: {{afterIdle: 10m, bootTime: 5m, watts: 10, control: {control}}}");
    let fleet = include_str!("fleet.yaml");
    if is_switched { fleet.replace("420}]", &power_off) } else { fleet.into() }
}

fn template(cpu: &str) -> Value {
    let container = json!({"name": "main", "image": "busybox", "resources": {"requests": {"cpu": cpu}}});
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}})
}

/// Its pods take three cores and an hour each.
fn job(deadline: &str, parallelism: u32, completions: u32) -> Value {
    let metadata = json!({
        "name": "report", "creationTimestamp": "2026-03-02T01:00:00Z",
        "labels": {"wattplan.dev/deadline": deadline}, "annotations": {"wattplan.dev/estimated-duration": "1h"},
    });
    let spec = json!({"parallelism": parallelism, "completions": completions, "template": template("3")});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
}

fn web(replicas: &str) -> Value {
    let metadata = json!({"name": "web", "annotations": {"wattplan.dev/simulated-replicas": replicas}});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template("1")});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
}

struct Replay {
    /// wattplan's figures, and the default rule's.
    results: Value,
    schedule: Vec<Vec<String>>,
    power_log: Vec<Vec<String>>,
}

#[track_caller]
fn replay(args: &[&str], fleet: &str, work: &Value) -> Replay {
    let folder = tempfile::tempdir().unwrap();
    let [schedule, log] = ["schedule", "log"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let command = ["simulate", "-f-", "-ojson", "--against=spread", "--schedule", &schedule, "--power-log", &log];
    let printed = wattplan(&[&command, args].concat(), format!("{fleet}---\n{work}")).unwrap();
    let [schedule, power_log] = [schedule, log].map(|path| {
        fs::read_to_string(path).unwrap().lines().skip(1).map(|row| row.split(',').map(Into::into).collect()).collect()
    });
    Replay { results: serde_json::from_str::<Value>(&printed).unwrap()["results"].take(), schedule, power_log }
}

fn column(rows: &[Vec<String>], at: usize) -> Vec<f64> {
    rows.iter().map(|row| row[at].parse().unwrap()).collect()
}

#[test]
fn a_job_runs_in_as_many_rounds_as_its_parallelism_needs() {
    let Replay { schedule, results, .. } = replay(&[], &fleet(false), &job("10h", 2, 5));
    assert!(schedule.iter().all(|row| row[1] == "frugal"), "{schedule:?}");
    assert_eq!(column(&schedule, 2), [3600.0, 3600.0, 7200.0, 7200.0, 10800.0]);
    assert_eq!(results[0]["missed"], 0);
}

#[test]
fn a_cron_job_makes_a_job_for_each_of_its_times_in_its_own_zone() {
    let mut template = job("10h", 1, 1);
    template["metadata"]["creationTimestamp"].take();
    let template = json!({"metadata": template["metadata"], "spec": template["spec"]});
    let spec = json!({"schedule": "30 20 * * *", "timeZone": "Asia/Tokyo", "jobTemplate": template});
    let cron_job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec});
    let schedule = replay(&["--until=3d"], &fleet(false), &cron_job).schedule;
    assert_eq!(column(&schedule, 2), [11.5, 35.5, 59.5].map(|hours| hours * 3600.0));
}

#[test]
fn plan_and_explain_take_a_job_from_a_file() {
    let mut job = job("10h", 2, 2);
    job["metadata"]["creationTimestamp"].take();
    let input = format!("{}---\n{job}", fleet(false));
    let plan: Value = serde_json::from_str(&wattplan(&["plan", "-f-", "-ojson"], &input).unwrap()).unwrap();
    let nodes = Vec::from_iter(plan["placements"].as_array().unwrap().iter().map(|placement| &placement["node"]));
    assert_eq!(nodes, ["frugal"; 2]);
    let explained = wattplan(&["explain", "job/report", "-f-"], &input).unwrap();
    assert!(explained.contains("frugal") && explained.contains("runner-up"), "{explained}");
}

#[test]
fn an_idle_server_is_off_until_replicas_need_it() {
    let Replay { results, schedule, power_log } = replay(&["--until=4h"], &fleet(true), &web("0=1,7200=12"));
    let [row] = &power_log[..] else { panic!("{power_log:?}") };
    let (off, on) = (column(&power_log, 1)[0], column(&power_log, 2)[0]);
    assert!(row[0] == "hungry" && (600.0..3600.0).contains(&off) && on == 7200.0, "{row:?}");
    let on_hungry = Vec::from_iter(schedule.iter().filter(|row| row[1] == "hungry").cloned());
    // Four waited for the boot, and a fifth is moved there once `frugal` counts as overloaded.
    assert_eq!(column(&on_hungry, 2), [7500.0, 7500.0, 7500.0, 7500.0, 7560.0]);
    assert_eq!((&results[0]["shortReplicaSeconds"], &results[0]["evictions"]), (&json!(4.0 * 300.0), &json!(1)));

    let replica_joules = schedule
        .iter()
        .zip(column(&schedule, 2))
        .map(|(row, start)| (row[3].parse::<f64>().unwrap() - start) * if row[1] == "hungry" { 40.0 } else { 10.0 });
    let joules = 150.0 * 14_400.0 - 90.0 * (on - off) + replica_joules.sum::<f64>();
    assert!((results[0]["kwh"].as_f64().unwrap() * 3.6e6 - joules).abs() < 1.0, "{results} {joules}");
    assert_eq!((&results[0]["powerCycles"], &results[1]["powerCycles"]), (&json!(1), &json!(0)));
}

#[test]
fn no_pod_is_placed_on_a_server_that_the_same_plan_drains() {
    // A core now costs least on `hungry`, but only `frugal` must be on.
    let Replay { schedule, power_log, .. } = replay(&["--until=1h"], &fleet(true).replace("420", "110"), &web("0=1"));
    assert_eq!([&schedule[0][1], &power_log[0][0]], ["frugal", "hungry"]);
}

#[test]
fn a_server_that_may_not_be_switched_stays_on() {
    let kept = fleet(true).replace(
        "  labels: {model: hungry}",
        "  labels: {model: hungry}\n  annotations: {wattplan.dev/keep-on: 'true'}",
    );
    for fleet in [&fleet(false), &kept] {
        assert_eq!(replay(&["--until=4h"], fleet, &web("0=1")).power_log, [[""; 0]; 0]);
    }
    assert!(wattplan(&["explain", "node/hungry", "-f-"], kept).unwrap().contains("stays on because"));
}

#[test]
fn a_bad_list_of_replicas_is_refused_by_name() {
    for replicas in ["many", "0=2,x=3", "0=-1", "0=99999999999"] {
        let error = wattplan(&["simulate", "-f-"], format!("{}---\n{}", fleet(true), web(replicas))).unwrap_err();
        assert!(error.contains("web") && error.contains("simulated-replicas"), "{replicas}: {error}");
    }
}
