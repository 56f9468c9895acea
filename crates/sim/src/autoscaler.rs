//! Models of node autoscalers, had they a way to switch servers. Each follows a tool's main rule, and is not the tool.

use std::sync::Arc;

use wattplan_model::{Mobility, Node, NodeId, PendingPod, PowerState, Role, Seconds};
use wattplan_planner::{Move, MoveReason, Plan, PowerDecision, PowerReason, Snapshot, Switch, Work, one_at_a_time};

use crate::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Autoscaler {
    /// Cluster Autoscaler's defaults: it removes a node that has been under half requested for ten minutes.
    Threshold,
    /// Karpenter's rule, told which nodes are efficient: it removes any node whose pods fit elsewhere.
    Consolidator,
}

impl Autoscaler {
    pub const ALL: [Self; 2] = [Self::Threshold, Self::Consolidator];

    pub fn name(self) -> &'static str {
        ["autoscaler", "consolidator"][self as usize]
    }

    pub fn models(self) -> &'static str {
        ["MostAllocated with Cluster Autoscaler's defaults", "efficient nodes first, with Karpenter's consolidation"]
            [self as usize]
    }

    /// How it places pods, the share of a node under which it tries to remove it, and after how long.
    fn settings(self) -> (Rule, f64, Seconds) {
        [(Rule::Pack, 0.5, 600.0), (Rule::EfficientFirst, f64::INFINITY, 0.0)][self as usize]
    }

    pub fn plan(self, snapshot: &Snapshot) -> Plan {
        let mut plan = self.settings().0.plan(snapshot, false);
        let cluster = snapshot.after(plan.placements.iter().map(Into::into));
        let woken = self.nodes_to_wake(snapshot);
        let is_growing = !woken.is_empty() || snapshot.nodes.iter().any(|node| node.power.state == PowerState::Booting);
        let mut switches = Vec::from_iter(woken.into_iter().map(|id| (id, Switch::Wake)));
        if !is_growing {
            self.shrink(cluster, &mut switches, &mut plan.moves);
        }
        plan.power = switches
            .into_iter()
            .map(|(node, switch)| PowerDecision { node, switch: Some(switch), reason: PowerReason::NotNeeded })
            .collect();
        plan
    }

    /// Those that waiting work would get, were every node up.
    fn nodes_to_wake(self, snapshot: &Snapshot) -> Vec<NodeId> {
        let mut trial = snapshot.clone();
        for node in trial.nodes.iter_mut().filter(|node| !node.power.state.is_up()).map(Arc::make_mut) {
            node.taints.retain(|taint| taint.is_lasting());
            node.ready = true;
        }
        let is_off = |node: &Node| matches!(node.power.state, PowerState::Off { .. });
        let placed = one_at_a_time(&trial, false, |it, pod| {
            let needs_waking = is_off(it.node) && it.requested.pods == it.node.residents.requested().pods;
            (needs_waking, !it.node.power.state.is_up(), self.settings().0.rank(it, pod))
        });
        let mut nodes =
            Vec::from_iter(placed.placements.iter().map(|it| it.node).filter(|&id| is_off(&trial.nodes[id])));
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    /// Removes the empty nodes that are due, and drains one other.
    fn shrink(self, mut cluster: Snapshot, switches: &mut Vec<(NodeId, Switch)>, moves: &mut Vec<Move>) {
        let (rule, below, patience) = self.settings();
        let is_lately_woken =
            cluster.nodes.iter().any(|node| node.power.woken.is_some_and(|at| cluster.now - at < patience));
        let mut due = Vec::new();
        for (id, node) in cluster.nodes.iter().enumerate().filter(|(_, node)| node.profile.control.is_some()) {
            let (asked, room) = (node.residents.requested(), &node.allocatable);
            let is_low =
                (asked.cpu as f64 / room.cpu as f64).max(asked.memory as f64 / room.memory.max(1) as f64) < below;
            match (node.power.state, is_low && node.power.keep_on.is_none()) {
                (PowerState::On, true) => switches.push((id, Switch::Drain)),
                (PowerState::Draining { .. }, false) => switches.push((id, Switch::Keep)),
                (PowerState::Draining { since }, true) if cluster.now - since >= patience && !is_lately_woken => {
                    due.push(id)
                }
                _ => {}
            }
        }
        let frugality = |node: &Node| {
            if rule == Rule::Pack {
                0.0
            } else {
                node.allocatable.cpu as f64 * node.profile.speed / node.profile.curve().peak()
            }
        };
        due.sort_by_key(|&id| {
            (
                !cluster.nodes[id].is_empty(),
                (1e3 * frugality(&cluster.nodes[id])) as i64,
                cluster.nodes[id].residents.iter().len(),
            )
        });
        for id in due {
            let node = cluster.nodes[id].clone();
            let pods = Vec::from_iter(node.residents.iter().filter(|pod| pod.role != Role::Daemon));
            let free: i64 = cluster
                .nodes
                .iter()
                .filter(|it| it.ready)
                .map(|it| it.allocatable.cpu - it.residents.requested().cpu)
                .sum();
            if pods.iter().any(|pod| pod.mobility != Mobility::Replica)
                || !pods.is_empty() && free < node.allocatable.cpu
            {
                continue;
            }
            cluster.nodes[id] = Arc::new(Node { ready: false, residents: Default::default(), ..Node::clone(&node) });
            cluster.pods = pods.iter().map(|pod| PendingPod::new("", pod.spec.clone(), 0.0)).collect();
            let placements = rule.plan(&cluster, false).placements;
            if placements.len() < pods.len() {
                cluster.nodes[id] = node;
                continue;
            }
            switches.push((id, Switch::Off));
            moves.extend(placements.iter().filter_map(|placement| {
                let Work::Pod { pod } = placement.work else { return None };
                let (pod, reason) = (pods[pod].clone(), MoveReason::Consolidation);
                Some(Move { spec: pod.spec.clone(), load: pod.load, pod, from: id, to: placement.node, reason })
            }));
            if !pods.is_empty() {
                return;
            }
        }
    }
}
