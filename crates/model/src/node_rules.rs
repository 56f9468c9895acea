//! The rules that depend on a node alone.

use std::fmt;

use crate::{Name, Node, NodeRules, PodSpec, PowerState, Spread, Taint, TaintEffect, Time};

/// An untolerated `PreferNoSchedule` taint weighs as much as the strongest preference.
const SOFT_TAINT_WEIGHT: i64 = 100;

/// What keeps a pod with these rules off the node, whatever else runs there.
pub fn obstacle(node: &Node, rules: &NodeRules) -> Option<Obstacle> {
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
pub fn dislike(node: &Node, rules: &NodeRules) -> i64 {
    let unmet = rules.preferred.iter().filter(|(_, term)| !term.matches(node)).map(|&(weight, _)| i64::from(weight));
    let soft = |taint: &&Taint| taint.effect == TaintEffect::PreferNoSchedule && !rules.tolerates(taint);
    unmet.sum::<i64>() + SOFT_TAINT_WEIGHT * node.taints.iter().filter(soft).count() as i64
}

fn cordon() -> Taint {
    Taint { key: "node.kubernetes.io/unschedulable".into(), value: "".into(), effect: TaintEffect::NoSchedule }
}

impl Node {
    /// Whether a pod with these rules should go elsewhere if it can, though kube-scheduler would allow it here.
    pub fn is_avoided(&self, rules: &NodeRules, now: Time) -> bool {
        // The taint eviction controller goes by the first toleration that matches.
        let runs_out = |taint: &Taint| {
            taint.effect == TaintEffect::NoExecute
                && rules.tolerations.iter().find(|it| it.tolerates(taint)).is_some_and(|it| it.expires)
        };
        self.avoided_until.is_some_and(|until| now < until) || self.taints.iter().any(runs_out)
    }

    /// Whether wattplan has it off or booting, and it will admit pods with these rules once it is up.
    pub fn admits_once_up(&self, rules: &NodeRules) -> bool {
        let bars = |taint: &Taint| taint.is_lasting() && taint.effect != TaintEffect::PreferNoSchedule;
        matches!(self.power.state, PowerState::Off { .. } | PowerState::Booting)
            && !self.cordoned
            && self.taints.iter().all(|taint| !bars(taint) || rules.tolerates(taint))
            && rules.select(self)
            && rules.volumes.iter().all(|selector| selector.matches(self))
    }

    /// Whether a pod would fit if the node held no other.
    pub fn could_hold(&self, pod: &PodSpec) -> bool {
        obstacle(self, &pod.nodes).is_none() && self.allocatable.holds(&pod.requests)
    }
}

impl NodeRules {
    pub fn tolerates(&self, taint: &Taint) -> bool {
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
    pub fn covers(&self, node: &Node, rules: &NodeRules, all: &[Spread]) -> bool {
        all.iter().filter(|other| other.required).all(|other| node.labels.get(&other.topology_key).is_some())
            && (!self.honour_affinity || rules.select(node))
            && (!self.honour_taints || rules.barring_taint(node).is_none())
    }
}

/// What keeps a pod off a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    NotReady,
    Cordoned,
    Taint(Name),
    NodeAffinity,
    Volume,
    Locality,
    Insufficient(Name),
    HostPort,
    PodAffinity,
    PodAntiAffinity,
    Spread,
    /// It has lately rejected or failed pods, or would soon evict this one.
    Avoided,
    /// The room is being kept for larger work that is ahead in the queue.
    Kept,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReady => f.write_str("not ready"),
            Self::Cordoned => f.write_str("cordoned"),
            Self::Taint(key) => write!(f, "untolerated taint {key}"),
            Self::NodeAffinity => f.write_str("node selector or affinity does not match"),
            Self::Volume => f.write_str("its volume is elsewhere"),
            Self::Locality => f.write_str("its split is elsewhere"),
            Self::Insufficient(resource) => write!(f, "insufficient {resource}"),
            Self::HostPort => f.write_str("host port in use"),
            Self::PodAffinity => f.write_str("pod affinity is not met"),
            Self::PodAntiAffinity => f.write_str("pod anti-affinity forbids it"),
            Self::Spread => f.write_str("topology spread forbids it"),
            Self::Avoided => f.write_str("it has lately rejected or failed pods, or would evict this one"),
            Self::Kept => f.write_str("room is kept for work ahead of it"),
        }
    }
}
