//! The cluster as its objects show it, reduced to small structs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use kube::core::DeserializeGuard;
use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_api::{EnergyJob, EnergySignal, NodeProfile};
use wattplan_model::{DisruptionBudget, Labels, Name, PendingPod, PodSet, Quota, Time, Workload};
use wattplan_planner::Snapshot;

use crate::batches::Batches;
use crate::convert::{self, Catalog, TaskPod};
use crate::pods::Pods;
use crate::{BatchKey, Key, MoveTarget, Nodes, Reservations, Samples, Scope, put};

#[derive(Default)]
pub struct Cache {
    pub nodes: Nodes,
    /// What has happened since a driver last took this.
    pub changes: Changes,
    pub profiles: BTreeMap<Name, DeserializeGuard<NodeProfile>>,
    pub signals: BTreeMap<Name, DeserializeGuard<EnergySignal>>,
    pub(crate) context: PodContext,
    pub(crate) pods: Pods,
    pub(crate) batches: Batches,
    pub(crate) reservations: Reservations,
    /// By the owner of the pod that is being moved.
    pub(crate) move_targets: FxHashMap<Name, MoveTarget>,
    pub(crate) disruption_budgets: FxHashMap<Key, DisruptionBudget>,
    pub(crate) quotas: FxHashMap<Key, Quota>,
    pub(crate) samples: Arc<Samples>,
}

/// What it takes to read a pod. A view shares it.
#[derive(Clone, Default)]
pub(crate) struct PodContext {
    pub scope: Scope,
    pub catalog: Arc<Catalog>,
    pub namespaces: Arc<FxHashMap<Name, Labels>>,
    /// By UID, with every task waiting.
    pub workloads: Arc<FxHashMap<Name, Arc<Workload>>>,
}

#[derive(Default)]
pub struct Changes {
    /// Something could change the plan.
    pub affect_plan: bool,
    /// How claims are bound, or what admission adds to a pod, has changed.
    pub claims: bool,
    pub admission: bool,
    /// An EnergySignal has changed.
    pub signals: bool,
    /// The latest of each job that has changed. `None` is one that is gone.
    pub jobs: FxHashMap<Key, Option<DeserializeGuard<EnergyJob>>>,
    pub task_pods: Vec<Arc<TaskPod>>,
    /// The Jobs and lone pods that have changed or gone.
    pub batches: FxHashSet<BatchKey>,
    /// How nodes have fared with opted-in pods that are no tasks.
    pub node_reports: Vec<(Name, NodeReport)>,
}

/// Evidence for or against a node.
#[derive(Clone, Debug, PartialEq)]
pub enum NodeReport {
    Ran,
    /// Its kubelet would not run a pod.
    Rejected,
    /// A task of the workload with this UID failed there.
    Failed(Name),
    /// A task that had failed there has succeeded on another node.
    SucceededElsewhere,
}

impl PodContext {
    /// The workload and the set whose task a pod runs.
    pub fn set_of(&self, pod: &convert::Pod) -> Option<(&Workload, &PodSet)> {
        let task = pod.task.as_ref().map(|task| (&task.job, task.stage as usize));
        let (id, set) = task.or(pod.batch.as_ref().map(|id| (id, 0)))?;
        let workload = self.workloads.get(id)?;
        Some((workload, workload.pod_sets.get(set)?))
    }

    /// A pod as work that waits.
    pub fn pending(&self, pod: &convert::Pod, now: Time) -> PendingPod {
        let pending = pod.pending(&self.catalog, now);
        let Some((workload, set)) = self.set_of(pod) else { return pending };
        // A Job's template does not show what admission adds to its pods.
        let load = if pod.task.is_some() { set.load } else { pending.load };
        PendingPod { load, task: Some(set.estimate.clone()), deadline: workload.deadline, ..pending }
    }
}

impl Cache {
    pub fn new(scope: Scope) -> Self {
        Self { context: PodContext { scope, ..PodContext::default() }, ..Self::default() }
    }

    pub fn scope(&self) -> &Scope {
        &self.context.scope
    }

    pub fn catalog(&self) -> &Catalog {
        &self.context.catalog
    }

    /// Any change to the catalog makes this differ.
    pub fn catalog_version(&self) -> Weak<Catalog> {
        Arc::downgrade(&self.context.catalog)
    }

    pub fn namespaces(&self) -> &FxHashMap<Name, Labels> {
        &self.context.namespaces
    }

    /// Gives a workload's pods their estimate and load. `None` forgets the workload.
    pub fn set_workload<'a>(
        &mut self,
        uid: &Name,
        workload: Option<Arc<Workload>>,
        pods: impl IntoIterator<Item = &'a Key>,
        now: Time,
    ) {
        put(Arc::make_mut(&mut self.context.workloads), uid.clone(), workload);
        pods.into_iter().for_each(|pod| self.refresh(pod, now));
        self.pods.of_batch(uid).iter().for_each(|pod| self.refresh(pod, now));
        self.changes.affect_plan = true;
    }

    /// The cluster, with its pending pods and what is left of its workloads.
    pub fn snapshot(&self, now: Time, workloads: Vec<Workload>) -> Snapshot {
        let pending = self.pods.unplaced().filter(|pod| pod.task.is_none() && !self.has_room_kept(pod));
        let mut pods: Vec<_> = pending.map(|pod| self.context.pending(pod, now)).collect();
        pods.sort_by(|a, b| {
            a.created
                .total_cmp(&b.created)
                .then_with(|| (&a.spec.namespace, &a.name).cmp(&(&b.spec.namespace, &b.name)))
        });
        let unschedulable = self.pods.turned_away().map(|pod| self.context.pending(pod, now)).collect();
        let mut snapshot = Snapshot { pods, unschedulable, workloads, ..self.snapshot_of_nodes(now) };
        self.drop_outranked_nominations(&mut snapshot);
        snapshot
    }

    /// The cluster with no waiting work.
    pub fn snapshot_of_nodes(&self, now: Time) -> Snapshot {
        let (nodes, quotas) = (self.nodes.all().to_vec(), self.quotas.values().cloned().collect());
        Snapshot { now, nodes, namespaces: self.context.namespaces.clone(), quotas, ..Snapshot::default() }
    }

    /// kube-scheduler keeps a nominated pod's room only from pods of its priority or lower.
    fn drop_outranked_nominations(&self, snapshot: &mut Snapshot) {
        let sets =
            snapshot.workloads.iter().flat_map(|workload| &workload.pod_sets).filter(|set| !set.waiting.is_empty());
        let specs = sets.map(|set| &set.spec).chain(snapshot.pods.iter().map(|pod| &pod.spec));
        let Some(lowest) = specs.map(|spec| spec.priority).min() else { return };
        for pod in
            self.pods.parked().filter(|pod| pod.spec.priority < lowest && self.reservations.get(&pod.key()).is_none())
        {
            if let Some(id) = pod.heading().and_then(|node| self.nodes.id(node)) {
                Arc::make_mut(&mut snapshot.nodes[id]).residents.remove(&pod.spec.namespace, &pod.name);
            }
        }
    }
}
