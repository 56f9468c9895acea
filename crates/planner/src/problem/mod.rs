//! One cycle's problem, in the flat form that is quick to search: hosts, and items to place on them.

mod gather;
mod group;
mod host;
mod host_sets;
mod weights;

use std::sync::Arc;

use gather::Gather;
use host_sets::HostSets;
use rustc_hash::FxHashMap;
use wattplan_model::{Labels, Name, Node, NodeId, PendingPod, Time, Workload};

use crate::constraints::Topology;
use crate::plan::{Wait, Waiting};
use crate::policy::Objective;
use crate::snapshot::{Snapshot, Work};

pub(crate) use crate::constraints::HostId;
pub(crate) use group::{Group, Item, ItemId, ItemRange};
pub(crate) use host::{Host, Price};
pub(crate) use host_sets::{Class, HostSet};
pub(crate) use weights::{PRESENT, SignalId, Weights};

/// The cluster that a batch goes to.
#[derive(Clone, Copy)]
pub(crate) struct Cluster<'a> {
    pub now: Time,
    pub nodes: &'a [Arc<Node>],
    pub namespaces: &'a FxHashMap<Name, Labels>,
    /// The nodes that become hosts, if not all do.
    pub usable: Option<&'a [NodeId]>,
}

impl<'a> From<&'a Snapshot> for Cluster<'a> {
    fn from(snapshot: &'a Snapshot) -> Self {
        Self { now: snapshot.now, nodes: &snapshot.nodes, namespaces: &snapshot.namespaces, usable: None }
    }
}

pub(crate) struct Problem<'a> {
    pub now: Time,
    /// Never one that weighs joules: the hosts do that.
    pub objective: Objective,
    pub weights: Weights<'a>,
    /// The most efficient first.
    pub hosts: Vec<Host<'a>>,
    pub groups: Vec<Group<'a>>,
    pub items: Vec<Item>,
    pub ranges: Vec<ItemRange>,
    pub classes: Vec<Class>,
    /// The resources beyond CPU, memory and pods that any group requests.
    pub extras: Vec<&'a Name>,
    pub topology: Topology,
    host_sets: Vec<HostId>,
}

impl<'a> Problem<'a> {
    /// All of the snapshot's work that may start.
    pub fn new(snapshot: &'a Snapshot, objective: Objective, all_at_once: bool) -> Self {
        Self::of(snapshot.into(), &snapshot.pods, &snapshot.workloads, objective, all_at_once)
    }

    /// The given work. Each item's `Work` indexes `pods` or `workloads`.
    pub fn of(
        Cluster { now, nodes, namespaces, usable }: Cluster<'a>,
        pods: &'a [PendingPod],
        workloads: &'a [Workload],
        objective: Objective,
        all_at_once: bool,
    ) -> Self {
        let mut is_host = vec![usable.is_none(); nodes.len()];
        usable.into_iter().flatten().for_each(|&id| is_host[id] = true);
        let those = |wanted: bool| nodes.iter().enumerate().zip(&is_host).filter(move |(_, is)| **is == wanted);
        let mut hosts = Vec::with_capacity(usable.map_or(nodes.len(), <[_]>::len));
        let weights = Weights::new(nodes, objective, now);
        let present = Vec::from_iter((0..weights.count()).map(|signal| weights.over(signal, 0.0, PRESENT)));
        let host = |id, node| {
            let signal = weights.id(node);
            Host::new(id, node, now, (signal, present[signal]))
        };
        hosts.extend(those(true).map(|((id, node), _)| host(id, node)));
        Host::price_unknown_curves(&mut hosts);
        hosts.sort_by(|a, b| a.best_price.total_cmp(&b.best_price));
        let (groups, items, ranges, extras) = Default::default();
        let mut gather =
            Gather { now, hosts: &hosts, host_sets: HostSets::new(&hosts, now), groups, items, ranges, extras };
        gather.pods(pods);
        for (index, workload) in workloads.iter().enumerate() {
            gather.workload(index, workload, all_at_once);
        }
        let Gather { host_sets: HostSets { lists: host_sets, classes, .. }, groups, items, ranges, extras, .. } =
            gather;
        let specs: Vec<_> = groups.iter().map(|group| (group.spec, group.items.len())).collect();
        let others = those(false).map(|((_, node), _)| &**node);
        let topology = Topology::new(&specs, hosts.iter().map(|host| host.node), others, namespaces);
        Self {
            now,
            objective: objective.unweighted(),
            weights,
            hosts,
            groups,
            items,
            ranges,
            classes,
            extras,
            topology,
            host_sets,
        }
    }

    #[inline]
    pub fn host(&self, host: HostId) -> &Host<'a> {
        &self.hosts[host as usize]
    }

    #[inline]
    pub fn group_of(&self, item: ItemId) -> &Group<'a> {
        &self.groups[self.items[item].group]
    }

    #[inline]
    pub fn hosts_in(&self, host_set: HostSet) -> &[HostId] {
        &self.host_sets[host_set.range()]
    }

    /// The hosts that an item may use, whatever else runs on them.
    #[inline]
    pub fn candidates(&self, item: ItemId) -> &[HostId] {
        self.hosts_in(self.items[item].host_set)
    }

    #[inline]
    pub fn is_in(&self, host_set: HostSet, host: HostId) -> bool {
        host_set.len() == self.hosts.len() || self.hosts_in(host_set).binary_search(&host).is_ok()
    }
}

/// Why a set's tasks may not start whatever room there is, if that is so.
fn barrier(workload: &Workload, set: usize, all_at_once: bool) -> Option<Wait> {
    if workload.suspended {
        Some(Wait::Suspended)
    } else if all_at_once {
        None
    } else {
        workload.awaited_by(set).map(|earlier| Wait::EarlierSet(earlier.name.clone()))
    }
}

/// The waiting tasks that `Problem::new` leaves out.
pub(crate) fn barred(snapshot: &Snapshot, all_at_once: bool) -> impl Iterator<Item = Waiting> {
    snapshot.workloads.iter().enumerate().flat_map(move |(index, workload)| {
        workload.pod_sets.iter().enumerate().filter(|(_, set)| !set.waiting.is_empty()).filter_map(move |(at, set)| {
            let reason = barrier(workload, at, all_at_once)?;
            let work = (0..set.waiting.len()).map(|task| Work::Task { workload: index, set: at, task }).collect();
            Some(Waiting { work, reason, bid: None })
        })
    })
}
