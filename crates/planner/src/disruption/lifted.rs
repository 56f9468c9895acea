//! The pods that might move, as the work that would replace them.

use std::sync::Arc;

use wattplan_model::{Locality, Millicores, Mobility, Node, NodeId, PendingPod, PodSpec, Resident, RunningTask};

use super::Source;
use super::rules::MOVE_TIME;
use crate::plan::Placement;
use crate::snapshot::Snapshot;

/// The cluster with the plan's placements made and the movable pods taken off it.
pub(super) struct Lifted<'a> {
    pub cluster: Snapshot,
    /// What would replace each of those pods.
    pub pods: Vec<PendingPod>,
    pub origins: Vec<(NodeId, &'a Resident)>,
    /// The same cluster before they were taken off.
    pub whole: Snapshot,
}

impl<'a> Lifted<'a> {
    pub fn new(snapshot: &Snapshot, placements: &[Placement], sources: &[Source<'a>]) -> Self {
        let (mut cluster, mut pods, mut origins) =
            (snapshot.after(placements.iter().map(Into::into)), Vec::new(), Vec::new());
        let whole = cluster.clone();
        for source in sources {
            let (node, unexplained) =
                (Arc::make_mut(&mut cluster.nodes[source.node]), Unexplained::on(&snapshot.nodes[source.node]));
            for &pod in &source.pods {
                let extra = unexplained.share_of(pod);
                node.residents.remove(&pod.spec.namespace, &pod.name);
                node.outside_load -= extra;
                pods.push(PendingPod { load: pod.load + extra, ..replacement(pod) });
                origins.push((source.node, pod));
            }
        }
        Self { cluster, pods, origins, whole }
    }
}

/// A node's use beyond its pods' predictions. It is put down to the pods that have no sample of their own, so that
/// a pod which uses far more than it requests does not carry its overload from node to node.
struct Unexplained {
    per_millicore: f64,
}

impl Unexplained {
    fn on(node: &Node) -> Self {
        let suspects: Millicores = node.residents.iter().map(Self::weight).sum();
        Self { per_millicore: node.outside_load.max(0) as f64 / suspects.max(1) as f64 }
    }

    fn weight(pod: &Resident) -> Millicores {
        if pod.measured || pod.running_since.is_none() { 0 } else { pod.load.max(1) }
    }

    fn share_of(&self, pod: &Resident) -> Millicores {
        (self.per_millicore * Self::weight(pod) as f64) as Millicores
    }
}

fn replacement(pod: &Resident) -> PendingPod {
    let Mobility::Task(task) = &pod.mobility else { return PendingPod::new(pod.name.clone(), pod.spec.clone(), 0.0) };
    let (estimate, deadline) = (Some(task.estimate.clone()), task.due.map(|due| due - MOVE_TIME));
    PendingPod { task: estimate, deadline, ..PendingPod::new(pod.name.clone(), with_locality(task), 0.0) }
}

fn with_locality(task: &RunningTask) -> Arc<PodSpec> {
    let Some(data) = &task.data else { return task.spec.clone() };
    let nodes = data.selector();
    let mut spec = PodSpec::clone(&task.spec);
    if data.binds(task.locality) {
        spec.nodes.required.push(nodes);
    } else {
        spec.nodes.preferred.extend(nodes.0.into_iter().map(|term| (Locality::WEIGHT, term)));
    }
    Arc::new(spec)
}
