use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    Estimate, Labels, Millicores, Name, NodeSelector, NodeTerm, Operator, Resources, Selector, Taint, TaintEffect, Time,
};

/// All that matters about a pod to placement. Alike pods should share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSpec {
    pub namespace: Name,
    pub labels: Labels,
    /// Effective requests: init containers, sidecars and overhead included.
    pub requests: Resources,
    pub priority: i32,
    /// Identifies the ReplicaSet or StatefulSet whose replica this is, within the namespace.
    pub replica_of: Option<Name>,
    pub nodes: NodeRules,
    pub host_ports: Vec<HostPort>,
    pub affinity: Vec<PodAffinity>,
    pub anti_affinity: Vec<PodAffinity>,
    pub spread: Vec<Spread>,
    /// It has a rule or a resource that only kube-scheduler can judge, so it is never refused, pinned, held or moved.
    pub unmodelled: bool,
    /// Its CPU, memory and storage limits, which only quotas count.
    pub limits: Resources,
    /// The quota scopes that it is in, such as `BestEffort`, or `PriorityClass` with the class as the value.
    pub quota_scopes: Labels,
}

impl PodSpec {
    /// What kube-scheduler's scoring, too, takes a pod that requests no CPU to use.
    const UNSTATED_LOAD: Millicores = 100;

    /// Its CPU use, until more is known. Pods that seemed to use none would all go to one node.
    pub fn load(&self) -> Millicores {
        if self.requests.cpu == 0 { Self::UNSTATED_LOAD } else { self.requests.cpu }
    }

    /// The topology keys of its required affinity and spread, which depend on the order in which pods are bound.
    pub fn ordered_keys(&self) -> impl Iterator<Item = &Name> {
        let joins = self.affinity.iter().filter(|term| term.strength == Strength::Required);
        let spreads = self.spread.iter().filter(|spread| spread.required);
        joins.map(|term| &term.topology_key).chain(spreads.map(|spread| &spread.topology_key))
    }

    /// Whether it has any rule about other pods.
    pub fn minds_others(&self) -> bool {
        self.host_ports.len() + self.affinity.len() + self.anti_affinity.len() + self.spread.len() > 0
    }

    /// Whether it has required anti-affinity, which binds pods that come later.
    pub fn repels(&self) -> bool {
        self.anti_affinity.iter().any(|term| term.strength == Strength::Required)
    }
}

/// The rules that depend on a node alone, and not on the pods that it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    /// The node selector and required node affinity. All must hold.
    pub required: Vec<NodeSelector>,
    /// The node affinity of each bound volume. All must hold.
    pub volumes: Vec<NodeSelector>,
    /// Preferred node affinity, with weights.
    pub preferred: Vec<(u32, NodeTerm)>,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// `None` is any key.
    pub key: Option<Name>,
    /// `None` is any value: the operator `Exists`.
    pub value: Option<Operator>,
    /// `None` is any effect.
    pub effect: Option<TaintEffect>,
    /// It has `tolerationSeconds`, after which a `NoExecute` taint evicts the pod.
    pub expires: bool,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| value.accepts(Some(&taint.value)))
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Name,
    /// `None` is every address: unset, or 0.0.0.0.
    pub address: Option<Name>,
}

impl HostPort {
    pub fn conflicts(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strength {
    Required,
    /// With its weight.
    Preferred(u32),
}

/// One term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodAffinity {
    pub strength: Strength,
    pub topology_key: Name,
    pub selector: Selector,
    /// Where to look for pods. The driver puts the pod's own namespace here when the term names none.
    pub namespaces: Vec<Name>,
    /// Further namespaces, by their labels.
    pub namespace_selector: Option<Selector>,
}

impl PodAffinity {
    /// `namespaces` has each namespace's labels.
    pub fn selects(&self, pod: &PodSpec, namespaces: &FxHashMap<Name, Labels>) -> bool {
        let by_labels =
            |selector: &Selector| selector.matches(namespaces.get(&pod.namespace).unwrap_or(&Labels::default()));
        self.selector.matches(&pod.labels)
            && (self.namespaces.contains(&pod.namespace) || self.namespace_selector.as_ref().is_some_and(by_labels))
    }
}

/// One topology spread constraint. It counts pods in the namespace of the pod that has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// `DoNotSchedule`, not `ScheduleAnyway`.
    pub required: bool,
    pub topology_key: Name,
    pub selector: Selector,
    pub max_skew: u32,
    /// 1 when unset.
    pub min_domains: u32,
    /// `nodeAffinityPolicy: Honor`, the default.
    pub honour_affinity: bool,
    /// `nodeTaintsPolicy: Honor`, which is not the default.
    pub honour_taints: bool,
}

/// A pod that has opted in and waits for a node. It is never held.
#[derive(Clone, Debug)]
pub struct PendingPod {
    pub name: Name,
    pub spec: Arc<PodSpec>,
    /// Predicted CPU use: the request, unless more is known.
    pub load: Millicores,
    pub created: Time,
    /// Set for the unpinned pod of a workload's task. Other pods are taken to run for ever.
    pub task: Option<Estimate>,
    /// That task's deadline.
    pub deadline: Option<Time>,
}

impl PendingPod {
    /// A pod that runs for ever and uses what it requests.
    pub fn new(name: impl Into<Name>, spec: Arc<PodSpec>, created: Time) -> Self {
        Self { name: name.into(), load: spec.load(), spec, created, task: None, deadline: None }
    }
}
