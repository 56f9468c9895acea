//! `wattplan plan`.

use serde_json::{Value, json};

use crate::objects::{FLEET, job, list, on, patient_job_behind_a_busy_node, pod, task};
use crate::{command, wattplan};

pub fn printed(flags: &[&str], objects: impl IntoIterator<Item = Value>) -> String {
    wattplan(&[&["plan", "-f", FLEET, "-f", "-"], flags].concat(), list(objects)).unwrap()
}

pub fn plan(flags: &[&str], objects: impl IntoIterator<Item = Value>) -> Value {
    serde_json::from_str(&printed(&[&["-o", "json"], flags].concat(), objects)).unwrap()
}

pub fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    let mut column: Vec<_> = rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect();
    column.sort_unstable();
    column
}

#[test]
fn work_goes_to_the_frugal_node_and_the_saving_is_shown() {
    let work = || [pod("web", "1"), job("sum", 3)];
    let plan = plan(&[], work());
    assert_eq!(
        column(&plan["placements"], "task"),
        ["default/sum/map/0", "default/sum/map/1", "default/sum/map/2", "default/web"]
    );
    assert_eq!(column(&plan["placements"], "node"), ["frugal"; 4]);
    assert_eq!((&plan["unplaced"], &plan["moves"]), (&json!([]), &json!([])));
    // Idle is 150 W. Four cores add 40 W on the frugal node, or 100 W when spread over both.
    let power = &plan["power"];
    assert_eq!([&power["watts"], &power["baselineWatts"], &power["savingPercent"]], [190.0, 250.0, 24.0]);

    assert_eq!(serde_saphyr::from_str::<Value>(&printed(&["-o", "yaml"], work())).unwrap(), plan);
    let table = printed(&[], work());
    let rows: Vec<_> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "frugal frugal stated 4 50% 90 2 25% 70",
        "hungry hungry stated 0 0% 100 2 25% 180",
        "default/sum/map 3 frugal (3)",
    ] {
        assert!(rows.contains(&row.into()), "no {row} in {table}");
    }
    assert!(table.contains("190 W, 24.0% less than the 250 W"), "{table}");
}

#[test]
fn held_work_is_no_saving() {
    let mut small = pod("small", "100m");
    small["spec"]["nodeSelector"] = json!({"model": "hungry"});
    let objects = || patient_job_behind_a_busy_node().into_iter().chain([small.clone()]);
    let held = plan(&[], objects());
    assert_eq!(column(&held["placements"], "task"), ["default/small"]);
    assert!((1.0..43_200.0).contains(&held["unplaced"][0]["latestStartInSeconds"].as_f64().unwrap()), "{held}");
    assert_eq!(held["power"]["savingPercent"], 0.0);
    assert_eq!(plan(&["--no-hold"], objects())["unplaced"], json!([]));
}

#[test]
fn no_saving_is_given_when_the_default_rule_fits_less() {
    let plan = plan(&[], [pod("a", "3"), pod("b", "3"), pod("c", "7")]);
    assert_eq!(plan["unplaced"], json!([]));
    assert_eq!((&plan["power"]["baselinePlaced"], &plan["power"]["savingPercent"]), (&json!(2), &Value::Null));
}

#[test]
fn an_init_container_holds_its_room() {
    let mut starting = on("frugal", pod("starting", "100m"));
    starting["spec"]["initContainers"] = pod("", "6")["spec"]["containers"].take();
    let plan = plan(&[], [starting, on("hungry", pod("filler", "8")), pod("second", "4")]);
    assert_eq!(plan["unplaced"], json!([{"task": "default/second", "reason": "fits no node: insufficient cpu (2)"}]));
}

#[test]
fn only_the_work_that_is_left_is_planned() {
    let mut under_way = job("sum", 6);
    under_way["status"] = json!({"phase": "Running", "map": {"succeededIndexes": "0-1"}});
    under_way["spec"]["reduce"] = json!({"tasks": 1, "template": under_way["spec"]["map"]["template"]});
    let (mut failed, mut foreign, mut gated) = (job("failed", 1), pod("foreign", "1"), pod("gated", "1"));
    failed["status"] = json!({"phase": "Failed"});
    foreign["spec"]["schedulerName"] = json!("default-scheduler");
    gated["spec"]["schedulingGates"] = json!([{"name": "quota"}]);
    let objects = [
        under_way,
        task("sum", 2, "Running"),
        task("sum", 3, "Succeeded"),
        task("sum", 4, "Failed"),
        failed,
        foreign,
        gated,
    ];

    let next = plan(&[], objects.clone());
    assert_eq!(column(&next["placements"], "task"), ["default/sum/map/4", "default/sum/map/5"]);
    assert_eq!(column(&next["unplaced"], "task"), ["default/sum/reduce/0"]);
    assert_eq!(next["nodes"][0]["cpuPercent"], 37.5);
    assert_eq!(plan(&["--all-at-once"], objects)["unplaced"], json!([]));
}

#[test]
fn old_files_are_planned_as_at_the_time_that_they_record() {
    let mut objects = patient_job_behind_a_busy_node();
    let timeless = plan(&[], objects.clone());
    objects.iter_mut().for_each(|object| object["metadata"]["creationTimestamp"] = json!("2020-01-01T00:00:00Z"));
    assert_eq!(plan(&[], objects.clone()), timeless);
    assert_eq!(column(&timeless["unplaced"], "task").len(), 2);
    assert_eq!(column(&plan(&["--now", "2020-01-02T00:00:00Z"], objects.clone())["placements"], "task").len(), 2);
    let before = plan(&["--now", "2019-01-01T00:00:00Z"], objects);
    assert_eq!((&before["placements"], &before["unplaced"]), (&json!([]), &json!([])));
}

#[test]
fn overlapping_profiles_and_generic_curves_are_pointed_out() {
    let any = json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "NodeProfile", "metadata": {"name": "any"}, "spec": {"nodeSelector": {}}});
    let bare =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "bare"}, "status": {"capacity": {"cpu": 4}}});
    let table = printed(&[], [any, bare]);
    for note in
        ["unknown on 1 node", "generic power curve stands in on 1 node", "NodeProfile frugal overrides any on 1 node"]
    {
        assert!(table.contains(note), "no {note} in {table}");
    }
}

#[test]
fn names_cannot_drive_the_terminal() {
    let name = "a\u{1b}[2J\n\u{9b}\u{202e}b";
    let table = printed(&[], [pod(name, "1")]);
    let refusal = wattplan(&["plan", "-f", "-"], list([pod(name, "lots")])).unwrap_err();
    for text in [table, refusal] {
        assert!(text.contains(r"a\u{1b}[2J\n\u{9b}\u{202e}b"), "{text:?}");
    }
    assert_eq!(plan(&[], [pod(name, "1")])["placements"][0]["task"], format!("default/{name}"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&["plan", "-f", FLEET]).stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn with_neither_files_nor_a_cluster_it_says_what_to_do() {
    let refusal = wattplan(&["plan"], "").unwrap_err();
    assert!(refusal.contains("set KUBECONFIG, or give files with -f"), "{refusal}");
}
