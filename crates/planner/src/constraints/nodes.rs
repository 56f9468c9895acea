//! The rules that depend on a node alone.

use crate::Obstacle;
use crate::model::{Node, NodeRules, PodSpec, Spread, Taint, TaintEffect};

/// An untolerated `PreferNoSchedule` taint weighs as much as the strongest preference.
const SOFT_TAINT_WEIGHT: i64 = 100;

/// What keeps a pod with these rules off the node, whatever else runs there.
pub(crate) fn obstacle(node: &Node, rules: &NodeRules) -> Option<Obstacle> {
    if !node.ready {
        Some(Obstacle::NotReady)
    } else if node.cordoned && !rules.tolerates(&cordon()) {
        Some(Obstacle::Cordoned)
    } else if let Some(taint) = rules.barring_taint(node) {
        Some(Obstacle::Taint(taint.key.clone()))
    } else if !rules.select(node) {
        Some(Obstacle::NodeAffinity)
    } else if !rules.volumes.iter().all(|selector| selector.matches(node)) {
        Some(Obstacle::Volume)
    } else {
        None
    }
}

/// The weight of the preferences that the node fails.
pub(crate) fn dislike(node: &Node, rules: &NodeRules) -> i64 {
    let unmet = rules.preferred.iter().filter(|(_, term)| !term.matches(node)).map(|&(weight, _)| i64::from(weight));
    let soft = |taint: &&Taint| taint.effect == TaintEffect::PreferNoSchedule && !rules.tolerates(taint);
    unmet.sum::<i64>() + SOFT_TAINT_WEIGHT * node.taints.iter().filter(soft).count() as i64
}

fn cordon() -> Taint {
    Taint { key: "node.kubernetes.io/unschedulable".into(), value: "".into(), effect: TaintEffect::NoSchedule }
}

impl Node {
    /// Whether a pod would fit if the node held no other.
    pub fn could_hold(&self, pod: &PodSpec) -> bool {
        obstacle(self, &pod.nodes).is_none() && self.allocatable.holds(&pod.requests)
    }
}

impl NodeRules {
    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    fn barring_taint<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        node.taints.iter().find(|taint| taint.effect != TaintEffect::PreferNoSchedule && !self.tolerates(taint))
    }

    fn select(&self, node: &Node) -> bool {
        self.required.iter().all(|selector| selector.matches(node))
    }
}

impl Spread {
    /// Whether the node takes part in this constraint, which is one of `all` that a pod with these `rules` has.
    pub(crate) fn covers(&self, node: &Node, rules: &NodeRules, all: &[Spread]) -> bool {
        all.iter().filter(|other| other.required).all(|other| node.labels.get(&other.topology_key).is_some())
            && (!self.honour_affinity || rules.select(node))
            && (!self.honour_taints || rules.barring_taint(node).is_none())
    }
}
