//! The cluster's power, had kube-scheduler's default rule placed the pods that wattplan did.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_api::names::label;
use wattplan_cache::View;
use wattplan_cache::convert::Attempt;
use wattplan_model::{Data, Name, Node, PendingPod, PodSpec, Resident, Role, Watts, Workload};
use wattplan_planner::{Snapshot, Work};
use wattplan_sim::Rule;

use crate::kube::now;

/// An unknown curve earns nothing, so such a node has the same pods on both sides.
pub fn baseline_watts(view: &View) -> Watts {
    let workloads: FxHashMap<_, _> = view.workloads().map(|it| ((&it.namespace, &it.name), it)).collect();
    let mut snapshot = Snapshot {
        now: now(),
        nodes: view.nodes.clone(),
        namespaces: view.namespaces().clone(),
        ..Snapshot::default()
    };
    let (mut homes, mut specs) = (Vec::new(), FxHashSet::default());
    for (home, node) in snapshot.nodes.iter_mut().enumerate() {
        let is_ours = |pod: &Resident| pod.is_opted_in() && !pod.terminating;
        if node.profile.is_unknown() {
            Arc::make_mut(node).allocatable.pods = 0;
        } else if node.residents.iter().any(is_ours) {
            let (ours, others): (Vec<_>, Vec<_>) = node.residents.iter().cloned().partition(is_ours);
            *node = Arc::new(Node { residents: others.into_iter().collect(), ..Node::clone(node) });
            for pod in ours {
                let spec = unpinned(&pod, &workloads).map_or(pod.spec, Arc::new);
                let spec = specs.get(&spec).cloned().unwrap_or(spec);
                specs.insert(spec.clone());
                let created = pod.running_since.unwrap_or(snapshot.now);
                snapshot.pods.push(PendingPod { load: pod.load, ..PendingPod::new(pod.name, spec, created) });
                homes.push(home);
            }
        }
    }
    // Both sides must do the same work, so a pod for which the rule finds no room is counted where it is.
    for placed in Rule::Spread.plan(&snapshot, false).placements {
        if let Work::Pod { pod } = placed.work {
            homes[pod] = placed.node;
        }
    }
    let after = snapshot.after(homes.into_iter().enumerate().map(|(pod, node)| (Work::Pod { pod }, node)));
    after.nodes.iter().map(|node| node.drawn_watts()).sum()
}

/// A task's spec without its pin, but kept to its split.
fn unpinned(pod: &Resident, workloads: &FxHashMap<(&Name, &Name), &Workload>) -> Option<PodSpec> {
    let attempt = Attempt::from_pod_name(&pod.name).filter(|_| matches!(pod.role, Role::Task { .. }))?;
    let workload = workloads.get(&(&pod.spec.namespace, pod.spec.labels.get(label::JOB)?))?;
    let set = workload.pod_sets.get(attempt.stage as usize)?;
    let data = set.waiting.get(attempt.index as usize)?.data.as_deref().filter(|data| data.binds(set.locality));
    let mut spec = PodSpec::clone(&set.spec);
    spec.nodes.required.extend(data.map(Data::selector));
    Some(spec)
}
