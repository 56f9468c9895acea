//! What the pods of a node that is draining or off need.

use serde_json::json;
use wattplan_api::names::annotation::{DELETION_COST, OUR_DELETION_COST};
use wattplan_cache::Key;
use wattplan_cache::convert::{self, DeletionCost};
use wattplan_model::Name;

use crate::controllers::{Context, Write};

fn pods_on<'a>(node: &Name, cx: &'a Context) -> impl Iterator<Item = &'a convert::Pod> {
    let residents = cx.cache.nodes.get(node).into_iter().flat_map(|node| node.residents.iter());
    residents.filter_map(|pod| cx.cache.bound(&Key::of_resident(pod)))
}

/// Has a scale-down take the replicas of a draining node first.
pub(super) fn set_deletion_costs(node: &Name, cx: &mut Context) {
    let cost = cx.cache.nodes.get(node).and_then(|node| node.deletion_cost());
    let wanted = cost.map_or(DeletionCost::Unset, DeletionCost::Ours);
    let is_replica =
        |pod: &convert::Pod| pod.spec.replica_of.as_ref().is_some_and(|owner| owner.starts_with("ReplicaSet/"));
    let pods = pods_on(node, cx).filter(|pod| pod.opted_in && !pod.terminating && is_replica(pod));
    let outdated = pods.filter(|pod| ![wanted, DeletionCost::Owners].contains(&pod.deletion_cost));
    let text = cost.map(|cost| cost.to_string());
    for (pod, uid) in Vec::from_iter(outdated.map(|pod| (pod.key(), pod.uid.clone()))) {
        cx.write_pod(&pod, &uid, Write::Annotate(json!({DELETION_COST: text, OUR_DELETION_COST: text})));
    }
}

/// No kubelet will confirm that a pod on a node that is off has stopped, and its DaemonSet's rollout waits for that.
pub(super) fn free_daemon_rollouts(node: &Name, cx: &mut Context) {
    if cx.cache.nodes.get(node).is_some_and(|node| node.is_down()) {
        let stuck = pods_on(node, cx).filter(|pod| pod.daemon && pod.terminating);
        for (pod, uid) in Vec::from_iter(stuck.map(|pod| (pod.key(), pod.uid.clone()))) {
            cx.write_pod(&pod, &uid, Write::DeleteAtOnce);
        }
    }
}
