//! `plan` and `simulate` honour the objects that the operator does, and claim no more than they know.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::objects::{FLEET, job, list, on, pod, task};
use crate::plan::{column, plan};
use crate::{command, wattplan};

fn object(version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) = (json!(version), json!(kind), json!(name));
    fields
}

fn sample(node: &str, cpu: &str) -> Value {
    object("metrics.k8s.io/v1", "NodeMetrics", node, json!({"usage": {"cpu": cpu}}))
}

fn placed(objects: impl IntoIterator<Item = Value>) -> Vec<String> {
    column(&plan(&[], Vec::from_iter(objects))["placements"], "node").into_iter().map(str::to_owned).collect()
}

fn warnings(args: &[&str], objects: impl IntoIterator<Item = Value>) -> String {
    let mut child = command(&[args, &["-f", FLEET, "-f", "-"]].concat()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(list(objects).as_bytes()).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn a_runtime_class_adds_its_overhead_once_and_chooses_its_nodes() {
    let fields = json!({"overhead": {"podFixed": {"cpu": "2"}}, "scheduling": {"nodeSelector": {"model": "hungry"}}});
    let class = object("node.k8s.io/v1", "RuntimeClass", "sandbox", fields);
    let (mut sum, mut admitted) = (job("sum", 4), pod("admitted", "6"));
    sum["spec"]["map"]["template"]["spec"]["runtimeClassName"] = json!("sandbox");
    (admitted["spec"]["runtimeClassName"], admitted["spec"]["overhead"]) = (json!("sandbox"), json!({"cpu": "2"}));
    assert_eq!(placed([class.clone(), sum]), ["hungry"; 2]);
    assert_eq!(placed([class, admitted]), ["hungry"]);
}

#[test]
fn a_limit_range_gives_tasks_their_requests() {
    let range = object(
        "v1",
        "LimitRange",
        "defaults",
        json!({"spec": {"limits": [{"type": "Container", "default": {"cpu": 3}}]}}),
    );
    let mut sum = job("sum", 10);
    sum["spec"]["map"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    assert_eq!(placed([range, sum]).len(), 4);
}

#[test]
fn another_schedulers_nominated_pod_keeps_its_room() {
    let mut urgent = pod("urgent", "7500m");
    (urgent["spec"]["schedulerName"], urgent["status"]) = (Value::Null, json!({"nominatedNodeName": "frugal"}));
    assert_eq!(placed([urgent, job("sum", 2)]), ["hungry"; 2]);
}

#[test]
fn measured_load_is_a_share_of_the_whole_machine() {
    let status = json!({"capacity": {"cpu": 32}, "allocatable": {"cpu": 16, "pods": 9}});
    let plan = plan(
        &[],
        vec![object("v1", "Node", "big", json!({"status": status})), sample("big", "16"), on("big", pod("web", "2"))],
    );
    assert_eq!((&plan["nodes"][2]["cpuPercent"], &plan["unmoved"]), (&json!(50.0), &json!([])));
}

#[test]
fn a_replay_keeps_the_measured_load_that_its_jobs_do_not_explain() {
    let nodes = |objects: &[Value]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        wattplan(
            &["simulate", "-f", FLEET, "-f", "-", "--schedule", file.path().to_str().unwrap()],
            list(objects.to_vec()),
        )
        .unwrap();
        ["frugal", "hungry"].map(|node| std::fs::read_to_string(&file).unwrap().matches(node).count())
    };
    assert_eq!(nodes(&[job("sum", 7), sample("frugal", "7")]), [0, 7]);
    let own = (0..7).map(|index| task("sum", index, "Running"));
    assert_eq!(nodes(&Vec::from_iter(own.chain([job("sum", 7), sample("frugal", "7")]))), [7, 0]);
}

#[test]
fn no_saving_is_given_for_work_on_unknown_curves() {
    let node = |name, cpu| object("v1", "Node", name, json!({"status": {"allocatable": {"cpu": cpu, "pods": 110}}}));
    let objects = list([node("a", 8), node("b", 24), job("sum", 8)]);
    let plan: Value = serde_json::from_str(&wattplan(&["plan", "-o=json", "-f", "-"], &objects).unwrap()).unwrap();
    assert_eq!([&plan["nodes"][0]["placed"], &plan["power"]["savingPercent"]], [&json!(2), &Value::Null]);
    let replay = wattplan(&["simulate", "-f", "-"], &objects).unwrap();
    assert!(replay.contains("No saving is given") && !replay.contains("less energy"), "{replay}");
}

#[test]
fn a_profile_that_matches_no_node_is_named() {
    let profile = object(
        "wattplan.dev/v1alpha1",
        "NodeProfile",
        "typo",
        json!({"spec": {"nodeSelector": {"matchLabels": {"model": "frugl"}}}}),
    );
    for command in ["plan", "simulate"] {
        assert!(
            warnings(&[command], [profile.clone(), job("sum", 1)])
                .contains("NodeProfile typo: spec.nodeSelector: matches no node")
        );
    }
}

#[test]
fn a_trace_may_be_gzipped_and_have_further_fields() {
    let (folder, line) = (tempfile::tempdir().unwrap(), "1 0 5 600 4 -1 -1 4 900 -1 1 1 1 1 1 -1 -1 -1 212.5 text\n");
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(line.as_bytes()).unwrap();
    let (packed, path) = (packed.finish().unwrap(), folder.path().join("day.swf.gz"));
    std::fs::write(&path, &packed).unwrap();
    for flag in ["-f", "--trace"] {
        assert!(
            wattplan(&["simulate", "-f", FLEET, flag, path.to_str().unwrap()], "")
                .unwrap()
                .contains("1 job of 4 tasks")
        );
    }
    assert!(wattplan(&["simulate", "-f", FLEET, "--trace", "-"], packed).unwrap_err().contains("unpack it"));
}
