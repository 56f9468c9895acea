//! The samples among the objects. Each is taken as sustained, and one in a file as current too.

use kube::api::DynamicObject;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use wattplan_planner::forecast::Gauge;
use wattplan_planner::model::{Millicores, Name, Node, Resident, Time};

use super::{Objects, Sourced};
use wattplan_cache::convert::{self, Metrics};

#[derive(Default)]
pub(super) struct Samples {
    nodes: FxHashMap<Name, Millicores>,
    pods: FxHashMap<(Name, Name), Millicores>,
}

impl Samples {
    pub fn of(objects: &Objects, now: Time) -> Self {
        let fresh_at = objects.served.then_some(now);
        let nodes = readable(&objects.node_metrics, fresh_at).map(|(node, cpu)| (convert::name(&node.metadata), cpu));
        let pods = readable(&objects.pod_metrics, fresh_at)
            .map(|(pod, cpu)| ((convert::namespace(&pod.metadata), convert::name(&pod.metadata)), cpu));
        Self { nodes: nodes.collect(), pods: pods.collect() }
    }

    /// Whether any node has one. Without that, nothing can move.
    pub fn exist(&self) -> bool {
        !self.nodes.is_empty()
    }

    pub fn measure_pod(&self, pod: &mut Resident, node: &Node) {
        if self.nodes.contains_key(&node.name) {
            pod.measure(self.pods.get(&(pod.spec.namespace.clone(), pod.name.clone())).copied());
        }
    }

    /// Once the node has all its pods.
    pub fn measure_node(&self, node: &mut Node) {
        if let Some(&cpu) = self.nodes.get(&node.name) {
            Gauge::read_steady(node, cpu);
        }
    }
}

fn readable(
    list: &[Sourced<DynamicObject>],
    fresh_at: Option<Time>,
) -> impl Iterator<Item = (&DynamicObject, Millicores)> {
    list.iter().filter_map(move |Sourced { object, .. }| {
        let metrics = Metrics::deserialize(&object.data).ok()?;
        let is_current = fresh_at.is_none_or(|now| metrics.sample().is_some_and(|sample| sample.is_fresh(now)));
        Some((object, metrics.cpu().filter(|_| is_current)?))
    })
}
