//! The cheapest node is of no use if pods do not run there.

use serde_json::json;
use wattplan_e2e::{Cluster, Ending, Wattplan, wait_until};

use crate::fixtures::*;

fn on_frugal(cluster: &Cluster) -> usize {
    cluster.kubelets.runs().iter().filter(|run| run.node == "frugal").count()
}

fn is_avoided(wattplan: &Wattplan) -> bool {
    wattplan.metric("wattplan_node_avoided", &["frugal"]) == 1.0
}

#[test]
fn a_node_that_rejects_or_fails_every_task_is_avoided_across_jobs() {
    let cluster = two_node_cluster();
    let wattplan = cluster.wattplan(&[]);
    for (name, fault) in [("rejected", Ending::Rejected("UnexpectedAdmissionError")), ("failed", Ending::Exited(1))] {
        cluster.kubelets.set_fault("frugal", Some(fault));
        let (before, name) = (on_frugal(&cluster), format!("default/{name}"));
        cluster.apply(job(&name, json!({"backoffLimitPerTask": 1, "map": stage(3, "1", Some(0.5))})));
        finish(&cluster, &name);
        wait_until("the node to be avoided", || is_avoided(&wattplan));
        wait_for_event(&cluster, "frugal", "Avoided: ");
        cluster.apply(job(&format!("{name}-next"), json!({"map": stage(2, "1", Some(0.0))})));
        finish(&cluster, &format!("{name}-next"));
        assert_eq!(on_frugal(&cluster) - before, 3, "each task of the first job tried it once");
        wattplan.restart();
    }
}

#[test]
fn a_toleration_that_runs_out_does_not_get_the_tainted_node() {
    let cluster = two_node_cluster();
    cluster.kubectl(&["taint", "node", "frugal", "spot:NoExecute"]);
    let _wattplan = cluster.wattplan(&[]);
    for (name, seconds, node) in [("brief", Some(5), "hungry"), ("lasting", None, "frugal")] {
        let tolerations =
            json!([{"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
        let (mut web, mut map) = (pod(name, "1"), stage(1, "1", None));
        (web["spec"]["tolerations"], map["template"]["spec"]["tolerations"]) = (tolerations.clone(), tolerations);
        let name = format!("default/{name}");
        cluster.apply(web);
        cluster.apply(job(&name, json!({"map": map})));
        assert_eq!([wait_for_node(&cluster, &name), running(&cluster, &name, 1, 1).remove(0).node], [node; 2]);
    }
}
