//! Finds nodes for the pods that have no room, by trying them on the cluster as it would be with every node up.

use std::sync::Arc;

use wattplan_model::{Node, PendingPod, PowerState};

use super::capacity::cost_per_core;
use crate::baseline::one_at_a_time;
use crate::plan::{Plan, Wait};
use crate::power_plan::PowerReason;
use crate::snapshot::Snapshot;

/// More than the few nodes that may boot at once could hold.
const MOST_PODS: usize = 2000;
/// Nodes are compared at this load, since they are woken to be filled.
const USUAL_LOAD: f64 = 0.5;

/// Marks the nodes that waiting pods need, and says whether there are any.
pub(super) fn claim_nodes(
    snapshot: &Snapshot,
    cluster: &Snapshot,
    plan: &Plan,
    kept: &mut [Option<PowerReason>],
) -> bool {
    let short = plan.waiting.iter().filter(|waiting| matches!(waiting.reason, Wait::NoRoom { .. } | Wait::TooFewFit));
    let planned = short.flat_map(|waiting| &waiting.work).map(|&work| work.as_pod(snapshot));
    let could_run = |pod: &PendingPod| snapshot.nodes.iter().any(|node| node.allocatable.holds(&pod.spec.requests));
    let pods = Vec::from_iter(snapshot.unschedulable.iter().cloned().chain(planned).filter(could_run).take(MOST_PODS));
    if pods.is_empty() {
        return false;
    }
    let mut trial = Snapshot { pods, ..cluster.clone() };
    for node in
        trial.nodes.iter_mut().filter(|node| !node.power.state.is_up() && node.power.state != PowerState::SetAside)
    {
        let node = Arc::make_mut(node);
        node.taints.retain(|taint| taint.is_lasting());
        node.ready = true;
    }
    let placed = one_at_a_time(&trial, false, |it, _| {
        let is_unused = it.requested.pods == it.node.residents.requested().pods;
        let wait = match it.node.power.state {
            PowerState::On | PowerState::Draining { .. } => 0,
            PowerState::Off { .. } if is_unused => 2,
            PowerState::Stopping if is_unused => 3,
            _ => 1,
        };
        (wait, cost_per_core(it.node, USUAL_LOAD), it.node.power.cycles)
    });
    let mut claimed = Vec::from_iter(placed.placements.iter().map(|placement| placement.node));
    // Room that we see and kube-scheduler does not is no reason to keep a node, unless only it can judge the pod.
    claimed.retain(|&id| !trial.nodes[id].power.state.is_up());
    let unjudged = trial.pods.iter().filter(|pod| pod.spec.unmodelled);
    for pod in unjudged {
        let could_take = |node: &Node| node.profile.control.is_some() && node.is_empty() && node.could_hold(&pod.spec);
        let mut open = Vec::from_iter((0..trial.nodes.len()).filter(|&id| could_take(&trial.nodes[id])));
        // One empty node of each profile.
        open.sort_by_key(|&id| {
            (&trial.nodes[id].profile.name, matches!(trial.nodes[id].power.state, PowerState::Off { .. }))
        });
        open.dedup_by_key(|id| &trial.nodes[*id].profile.name);
        claimed.extend(open);
    }
    claimed.iter().for_each(|&id| kept[id] = Some(PowerReason::PodsWait));
    // Pods that fit no node even then wait for a task to end, or for ever.
    !claimed.is_empty()
}
