//! `--direct-start`.

use serde_json::{Value, json};
use wattplan_e2e::{Cluster, Ending, Wattplan, wait_until};

use crate::fixtures::*;

const TASKS: usize = 5;

/// Runs a job's tasks one after another, and returns how many of them kube-scheduler was asked about.
fn asked(cluster: &Cluster, wattplan: &Wattplan, name: &str, edit: impl Fn(&mut Value)) -> usize {
    let binds = || wattplan.metric("wattplan_extender_duration_seconds_count", &[r#"verb="bind""#]) as usize;
    let (before, mut map) = (binds(), stage(TASKS as u32, "1", Some(0.1)));
    edit(&mut map["template"]["spec"]);
    cluster.apply(job(name, json!({"parallelism": 1, "map": map})));
    finish(cluster, name);
    let runs = runs(cluster, name);
    assert_each_ran_once(&runs, TASKS);
    assert!(runs.iter().all(|run| run.node == "frugal"), "{runs:?}");
    binds() - before
}

#[test]
fn tasks_pass_kube_scheduler_by_only_where_it_has_nothing_to_add() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&["--direct-start"]);
    wait_for_trusted_watches();
    assert_eq!(asked(&cluster, &wattplan, "default/simple", |_| ()), 1);

    let disk =
        json!({"name": "disk", "iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.example:a", "lun": 0}});
    assert_eq!(asked(&cluster, &wattplan, "default/disk", |spec| spec["volumes"] = json!([disk])), TASKS);
    let rule = json!({"topologyKey": "model", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let spread = |spec: &mut Value| spec["topologySpreadConstraints"] = json!([rule]);
    assert_eq!(asked(&cluster, &wattplan, "default/spread", spread), TASKS);

    a_new_node_is_first_shown_to_kube_scheduler(&cluster);
    forbid_node_names(&cluster);
    assert_eq!(asked(&cluster, &wattplan, "default/policed", |_| ()), TASKS);
    assert_eq!(wattplan.metric("wattplan_api_errors_total", &["create-pod"]), 1.0);
}

fn a_new_node_is_first_shown_to_kube_scheduler(cluster: &Cluster) {
    cluster.apply(job("default/moved", json!({"parallelism": 1, "map": stage(2, "1", None)})));
    let first = running(cluster, "default/moved", 1, 1).remove(0);
    cluster.kubectl(&["cordon", "frugal"]);
    cluster.kubelets.end(&first, Ending::Exited(0));
    assert_eq!(running(cluster, "default/moved", 1, 2)[0].node, "hungry");
    let second = cluster.list("pods", "wattplan.dev/job=moved,wattplan.dev/index=1").remove(0);
    wait_for_event(cluster, &format!("default/{}", second["metadata"]["name"].as_str().unwrap()), "assigned");
    cluster.kubectl(&["uncordon", "frugal"]);
    remove(cluster, "default/moved");
}

fn forbid_node_names(cluster: &Cluster) {
    deny(cluster, "CREATE", "pods", "!has(object.spec.nodeName)");
    let mut named = pod("named", "1");
    named["spec"]["nodeName"] = json!("frugal");
    wait_until("the policy to hold", || cluster.try_kubectl(&["create", "--dry-run=server", "-f=-"], &named).is_err());
}
