//! What a cycle is given.

mod memory;
mod move_log;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_model::{
    DisruptionBudget, Labels, Millicores, Name, Node, NodeId, PendingPod, PodSpec, Quota, Resident, Role, Time,
    Workload,
};

pub use self::memory::Memory;
pub(crate) use self::memory::Weights;
pub use self::move_log::{Move, MoveLog, MoveReason, Outcome};

/// Everything that one cycle knows.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Time,
    /// Shared, so that a driver copies only the nodes that changed since the last snapshot.
    pub nodes: Vec<Arc<Node>>,
    pub workloads: Vec<Workload>,
    pub pods: Vec<PendingPod>,
    /// The pods that kube-scheduler has turned away and that plans do not place, those of other schedulers included.
    pub unschedulable: Vec<PendingPod>,
    /// Namespaces' labels, for affinity terms that select by them.
    pub namespaces: Arc<FxHashMap<Name, Labels>>,
    pub disruption_budgets: Arc<[DisruptionBudget]>,
    pub quotas: Arc<[Quota]>,
    pub moves: Arc<MoveLog>,
    /// The last plan's memory.
    pub memory: Memory,
}

impl Snapshot {
    /// The nodes once these placements are made, and no waiting work.
    pub fn after(&self, placements: impl IntoIterator<Item = (Work, NodeId)>) -> Self {
        let (now, mut nodes) = (self.now, self.nodes.clone());
        for (work, node) in placements {
            let estimate = match work {
                Work::Pod { pod } => self.pods[pod].task.as_ref(),
                Work::Task { workload, set, .. } => Some(&self.workloads[workload].pod_sets[set].estimate),
            };
            let node = Arc::make_mut(&mut nodes[node]);
            let role = estimate.map_or(Role::Service, |it| Role::Task { expected_end: now + it.expected_on(node) });
            node.residents.push(Resident { load: work.load(self), ..Resident::new("", work.spec(self).clone(), role) });
        }
        Self { now, nodes, namespaces: self.namespaces.clone(), ..Self::default() }
    }
}

/// A pending pod or a waiting task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    /// `snapshot.pods[pod]`
    Pod { pod: usize },
    /// `snapshot.workloads[workload].pod_sets[set].waiting[task]`
    Task { workload: usize, set: usize, task: usize },
}

impl Work {
    /// `namespace/pod`, or `namespace/workload/set/index`.
    pub fn name(self, snapshot: &Snapshot) -> String {
        match self {
            Self::Pod { pod } => format!("{}/{}", snapshot.pods[pod].spec.namespace, snapshot.pods[pod].name),
            Self::Task { workload, set, task } => {
                let workload = &snapshot.workloads[workload];
                format!("{}/{}", workload.set_name(set), workload.pod_sets[set].waiting[task].index)
            }
        }
    }

    pub fn spec(self, snapshot: &Snapshot) -> &Arc<PodSpec> {
        match self {
            Self::Pod { pod } => &snapshot.pods[pod].spec,
            Self::Task { workload, set, .. } => &snapshot.workloads[workload].pod_sets[set].spec,
        }
    }

    /// A pod that may run wherever this may.
    pub fn as_pod(self, snapshot: &Snapshot) -> PendingPod {
        let mut spec = self.spec(snapshot).clone();
        if let Self::Task { workload, set, task } = self {
            let set = &snapshot.workloads[workload].pod_sets[set];
            if let Some(data) = set.waiting[task].data.as_ref().filter(|data| data.binds(set.locality)) {
                Arc::make_mut(&mut spec).nodes.required.push(data.selector());
            }
        }
        PendingPod { load: self.load(snapshot), ..PendingPod::new("", spec, snapshot.now) }
    }

    /// How many tasks of its workload may run at once.
    pub fn parallelism(self, snapshot: &Snapshot) -> usize {
        let Self::Task { workload, .. } = self else { return usize::MAX };
        snapshot.workloads[workload].parallelism.map_or(usize::MAX, |most| most as usize)
    }

    /// Predicted CPU use.
    pub fn load(self, snapshot: &Snapshot) -> Millicores {
        match self {
            Self::Pod { pod } => snapshot.pods[pod].load,
            Self::Task { workload, set, .. } => snapshot.workloads[workload].pod_sets[set].load,
        }
    }
}
