//! Empties nodes that then switch off, where that saves energy.

use rustc_hash::FxHashSet;
use wattplan_model::{Node, NodeId, Refusal, Usage};

use super::rules::require;
use super::simulation::{MoveSimulation, Step};
use crate::constraints::Penalty;
use crate::plan::Plan;
use crate::policy::Rebalance;
use crate::power_plan::PowerReason;
use crate::snapshot::{MoveReason, Snapshot};

/// The nodes to try: those that are half emptied, and then those that draw the most for their work.
pub(super) fn sources(snapshot: &Snapshot, plan: &Plan, rebalance: Rebalance) -> Vec<NodeId> {
    let ripe: FxHashSet<_> =
        plan.power.iter().filter(|it| it.reason == PowerReason::WorthEvicting).map(|it| it.node).collect();
    if ripe.is_empty() && rebalance != Rebalance::Consolidate {
        return Vec::new();
    }
    let is_chosen = |id: &NodeId, node: &Node| {
        if node.profile.control.is_some() { ripe.contains(id) } else { rebalance == Rebalance::Consolidate }
    };
    let filling: FxHashSet<_> = plan.placements.iter().map(|placement| placement.node).collect();
    let (log, now) = (&snapshot.moves, snapshot.now);
    let nodes = snapshot.nodes.iter().enumerate();
    let idle = nodes.filter(|(id, node)| {
        is_chosen(id, node) && may_empty(node) && !filling.contains(id) && !log.was_refilled(node, now)
    });
    let waste = |node: &Node| node.watts() / (node.cpu_use().max(1) as f64 * node.profile.speed);
    let mut idle: Vec<_> = idle.map(|(id, node)| (log.is_draining(node, now), waste(node), id)).collect();
    idle.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    idle.into_iter().map(|(.., id)| id).collect()
}

fn may_empty(node: &Node) -> bool {
    node.profile.power_off().is_some()
        && node.usage == Usage::Measured
        && node.ready
        && !node.cordoned
        && !node.is_empty()
        && !node.is_managed_by_autoscaler()
}

/// A step for each of the node's pods, whatever the budgets allow now, or none at all.
pub(super) fn steps(simulation: &mut MoveSimulation, node: NodeId) -> Vec<Step> {
    if simulation.moves.iter().any(|planned| planned.to == node) {
        return Vec::new();
    }
    let (items, mut steps, mut joules) = (simulation.items_on(node), Vec::new(), 0.0);
    let outcome = items.iter().try_for_each(|&item| {
        let step = simulation.best_step(item, MoveReason::Consolidation).map_err(|refusal| (item, refusal))?;
        simulation.try_out(step);
        steps.push(step);
        joules += step.cost.objective;
        require(step.cost.penalty <= Penalty::NONE, Refusal::WorsePlacement)
            .and(require(steps.len() < items.len() || joules < 0.0, Refusal::LittleSaving))
            .map_err(|refusal| (item, refusal))
    });
    simulation.take_back(&steps);
    if let Err((item, refusal)) = outcome {
        simulation.refuse(item, refusal);
        steps.clear();
    }
    steps
}
