//! What else than the room on nodes could keep tasks from all starting at their latest start.

use rustc_hash::FxHashMap;
use wattplan_model::{Name, PodSet, PodSpec, Quota, Strength};

use crate::snapshot::Snapshot;

/// The quotas that would not admit all the waiting tasks at once.
pub(super) fn short_quotas(snapshot: &Snapshot) -> Vec<&Quota> {
    let mut wanted: FxHashMap<&Name, Vec<_>> = snapshot.quotas.iter().map(|it| (&it.namespace, Vec::new())).collect();
    for workload in snapshot.workloads.iter().filter(|workload| !workload.suspended) {
        let Some(wanted) = wanted.get_mut(&workload.namespace) else { continue };
        let most = workload.parallelism.map_or(usize::MAX, |most| most as usize);
        wanted.extend(workload.pod_sets.iter().map(|set| (&*set.spec, set.waiting.len().min(most))));
    }
    snapshot.quotas.iter().filter(|quota| !quota.admits(&wanted[&quota.namespace])).collect()
}

/// Whether it can be told how long a set will take if it starts later.
pub(super) fn is_predictable(set: &PodSet, short_quotas: &[&Quota]) -> bool {
    set.holdable
        && !set.spec.unmodelled
        && set.estimate.stated.is_some()
        && set.min_count <= 1
        && !depends_on_neighbours(&set.spec)
        && !short_quotas.iter().any(|quota| quota.covers(&set.spec))
}

/// Whether other pods decide how many like it can run.
fn depends_on_neighbours(spec: &PodSpec) -> bool {
    spec.repels()
        || !spec.host_ports.is_empty()
        || spec.affinity.iter().any(|term| term.strength == Strength::Required)
        || spec.spread.iter().any(|spread| spread.required)
}
