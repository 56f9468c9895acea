//! Brings an overloaded node under its threshold with the fewest and cheapest moves of the lowest priorities.

use wattplan_model::{Millicores, Node, NodeId, Refusal, Resident, Role, Usage};

use super::rules::MOVE_TIME;
use super::simulation::{MoveSimulation, Step};
use crate::snapshot::{MoveReason, Snapshot};

/// The nodes to relieve, the worst first.
pub(super) fn sources(snapshot: &Snapshot) -> Vec<NodeId> {
    let overloaded =
        snapshot.nodes.iter().enumerate().filter(|(_, node)| node.usage == Usage::Overloaded && node.ready);
    let shares = overloaded.map(|(id, node)| (node.share(excess(snapshot, node)), id));
    let mut hot: Vec<_> = shares.filter(|&(share, _)| share > 0.0).collect();
    hot.sort_by(|a, b| b.0.total_cmp(&a.0));
    hot.into_iter().map(|(_, id)| id).collect()
}

/// The use above the node's threshold that will not go away by itself before a move could take effect.
fn excess(snapshot: &Snapshot, node: &Node) -> Millicores {
    let ends_soon = |pod: &Resident| match pod.role {
        Role::Task { expected_end } => expected_end > snapshot.now && expected_end <= snapshot.now + MOVE_TIME,
        Role::Daemon | Role::Service => false,
    };
    let going = node.residents.iter().filter(|pod| ends_soon(pod) || snapshot.moves.is_leaving(pod, node));
    node.cpu_use() - going.map(|pod| pod.load).sum::<Millicores>() - node.threshold_cpu()
}

/// All the steps that it takes, whatever the budgets allow now.
pub(super) fn steps(simulation: &mut MoveSimulation, node: NodeId) -> Vec<Step> {
    let excess = excess(simulation.snapshot, &simulation.snapshot.nodes[node]);
    let (mut items, mut steps, mut left) = (simulation.items_on(node), Vec::new(), excess);
    items.retain(|&item| simulation.load(item) > 0);
    while left > 0 && !items.is_empty() {
        // Within the lowest priority, the cheapest of the pods that are enough by themselves, or else the heaviest.
        let lowest = simulation.priority(items[0]);
        let enough =
            items.partition_point(|&item| simulation.priority(item) == lowest && simulation.load(item) >= left);
        let mut options = Vec::new();
        for item in items.drain(..enough.max(1)) {
            match simulation.best_step(item, MoveReason::Overload) {
                Ok(step) => options.push(step),
                Err(refusal) => simulation.refuse(item, refusal),
            }
        }
        if let Some(step) = options.into_iter().min_by(|a, b| a.cost.order(&b.cost)) {
            simulation.try_out(step);
            left -= simulation.load(step.item);
            steps.push(step);
        }
    }
    simulation.take_back(&steps);
    // A pod of a higher priority that had to go may have made others' moves needless.
    for at in (0..steps.len()).rev() {
        if left + simulation.load(steps[at].item) <= 0 {
            left += simulation.load(steps.remove(at).item);
        }
    }
    // Small pods should not be evicted one by one for the sake of a large one that cannot move.
    if left > excess / 2 {
        steps.drain(..).for_each(|step| simulation.refuse(step.item, Refusal::LittleRelief));
    }
    steps
}
