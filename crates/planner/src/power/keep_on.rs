//! The nodes that must be on, whatever the demand.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_model::{Data, KeepOn, Mobility, Node, Refusal, Resident, Role, Seconds, Time};

use crate::power_plan::PowerReason;
use crate::snapshot::Snapshot;

/// Long enough for a node's daemons to catch up, and for whoever started it by hand to claim it.
const LEAST_STAY: Seconds = 1800.0;

/// What forbids a node to go off, of the things that it shows itself.
pub(crate) fn forbids_off(node: &Node, now: Time) -> Option<PowerReason> {
    let is_up = node.power.state.is_up();
    let reasons = [
        node.power.keep_on.or((node.cordoned && is_up).then_some(KeepOn::ManagedByOthers)).map(PowerReason::KeptOn),
        (is_up && node.power.cycles >= node.profile.control?.max_cycles_per_day).then_some(PowerReason::CycleLimit),
        (is_up && node.power.woken.is_some_and(|woken| now - woken < LEAST_STAY)).then_some(PowerReason::LatelyWoken),
    ];
    reasons.into_iter().flatten().next()
}

/// By node.
pub(super) fn reasons(snapshot: &Snapshot) -> Vec<Option<PowerReason>> {
    let mut replicas = FxHashMap::<_, u32>::default();
    for pod in snapshot.nodes.iter().flat_map(|node| node.residents.iter()).filter(|pod| !pod.terminating) {
        pod.spec.replica_of.iter().for_each(|owner| *replicas.entry((&pod.spec.namespace, owner)).or_default() += 1);
    }
    let is_unmovable = |pod: &Resident| {
        let is_fixed =
            matches!(pod.mobility, Mobility::Fixed(refusal) if !matches!(refusal, Refusal::Bare | Refusal::NotRunning));
        let has_peer = || pod.spec.replica_of.as_ref().is_some_and(|owner| replicas[&(&pod.spec.namespace, owner)] > 1);
        pod.role == Role::Service && !pod.terminating && pod.running_since.is_some() && (is_fixed || !has_peer())
    };
    let (named, selected) = unread_data(snapshot);
    let reason = |node: &Arc<Node>| {
        node.profile.control?;
        let holds_data = || {
            node.power.state.is_up() && (named.contains(&*node.name) || selected.iter().any(|data| data.is_on(node)))
        };
        forbids_off(node, snapshot.now)
            .or_else(|| node.residents.iter().any(is_unmovable).then_some(PowerReason::UnmovablePod))
            .or_else(|| holds_data().then_some(PowerReason::HoldsData))
    };
    snapshot.nodes.iter().map(reason).collect()
}

/// Where waiting tasks must run: on nodes that are named, and on those that are selected.
fn unread_data(snapshot: &Snapshot) -> (FxHashSet<&str>, FxHashSet<&Data>) {
    let (mut named, mut selected) = (FxHashSet::default(), FxHashSet::default());
    for set in snapshot.workloads.iter().flat_map(|workload| &workload.pod_sets) {
        for data in set.waiting.iter().filter_map(|task| task.data.as_deref()).filter(|data| data.binds(set.locality)) {
            match data {
                Data::Nodes(names) => named.extend(names.iter().map(|name| &**name)),
                _ => drop(selected.insert(data)),
            }
        }
    }
    (named, selected)
}
