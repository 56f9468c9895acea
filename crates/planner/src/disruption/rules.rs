//! What forbids a move, wherever the pod would go.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use wattplan_model::{Mobility, Name, Node, NodeId, PodSpec, Refusal, Resident, Role, RunningTask, Seconds};

use super::Source;
use crate::plan::Refused;
use crate::policy::MoveLimits;
use crate::snapshot::{MoveReason, Snapshot};

/// What it takes to stop a pod and start its replacement.
pub(super) const MOVE_TIME: Seconds = 120.0;
/// A task that has done more of its work than this stays.
const MOST_PROGRESS: f64 = 0.5;

#[derive(Clone, Copy, Default)]
struct Replicas {
    ready: u32,
    unready: u32,
}

pub(super) struct EvictionRules<'a> {
    snapshot: &'a Snapshot,
    limits: MoveLimits,
    /// By namespace and workload. Counting visits every pod, so it waits until a replica might move.
    replicas: OnceCell<FxHashMap<(&'a str, &'a str), Replicas>>,
    /// Indexes into the snapshot's disruption budgets, by namespace.
    budgets: FxHashMap<&'a str, Vec<usize>>,
    /// What each of those still allows.
    allowed: Vec<u32>,
    /// The owner and both nodes of each move that is under way, this cycle's included.
    under_way: Vec<(Name, [&'a Name; 2])>,
}

impl<'a> EvictionRules<'a> {
    pub fn new(snapshot: &'a Snapshot, limits: MoveLimits) -> Self {
        let mut budgets: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (index, budget) in snapshot.disruption_budgets.iter().enumerate() {
            budgets.entry(&budget.namespace).or_default().push(index);
        }
        let allowed = snapshot.disruption_budgets.iter().map(|budget| budget.allowed).collect();
        let under_way = snapshot.moves.under_way().map(|(owner, nodes)| (owner.clone(), nodes)).collect();
        Self { snapshot, limits, replicas: OnceCell::new(), budgets, allowed, under_way }
    }

    /// The node's pods that may move, if that is enough of them. The others are added to `refused`.
    pub fn source(&self, id: NodeId, reason: MoveReason, refused: &mut Vec<Refused>) -> Option<Source<'a>> {
        let (node, mut pods) = (&*self.snapshot.nodes[id], Vec::new());
        let staying = |pod: &&Resident| pod.role != Role::Daemon && !self.snapshot.moves.is_leaving(pod, node);
        for pod in node.residents.iter().filter(staying) {
            let Err(refusal) = self.judge(pod, node) else {
                pods.push(pod);
                continue;
            };
            refused.push(Refused::new(id, pod, refusal));
            if reason == MoveReason::Consolidation {
                return None;
            }
        }
        (!pods.is_empty()).then_some(Source { node: id, reason, pods })
    }

    fn judge(&self, pod: &Resident, node: &Node) -> Result<(), Refusal> {
        if let Mobility::Fixed(refusal) = pod.mobility {
            return Err(refusal);
        }
        let (owner, log) = (pod.owner().ok_or(Refusal::Bare)?, &self.snapshot.moves);
        require(!pod.spec.unmodelled, Refusal::Unmodelled)?;
        require(!self.snapshot.quotas.iter().any(|quota| quota.is_exceeded_by(&pod.spec)), Refusal::OverQuota)?;
        require(pod.ready && pod.running_since.is_some(), Refusal::NotRunning)?;
        match &pod.mobility {
            Mobility::Task(task) => self.judge_task(pod, task, node)?,
            // Its pods cannot be told apart, so the whole Job counts as one task.
            Mobility::Batch(_) => require(log.evictions(&owner) < self.limits.per_task, Refusal::MovedEnough)?,
            Mobility::Replica | Mobility::Fixed(_) => {
                let replicas = self.replicas(&pod.spec);
                require(replicas.ready > 1, Refusal::LastReplica)?;
                require(replicas.unready == 0, Refusal::Unsettled)?;
            }
        }
        self.disruption_budget(pod)?;
        require(!log.rests(&owner, self.snapshot.now), Refusal::Resting)
    }

    fn judge_task(&self, pod: &Resident, task: &RunningTask, node: &Node) -> Result<(), Refusal> {
        let now = self.snapshot.now;
        require(task.restarts < self.limits.per_task, Refusal::MovedEnough)?;
        if let (Role::Task { expected_end }, Some(start)) = (pod.role, pod.running_since) {
            let has_far_to_go = expected_end - now > MOVE_TIME && now - start <= MOST_PROGRESS * (expected_end - start);
            require(has_far_to_go, Refusal::NearlyDone)?;
        }
        let end = now + MOVE_TIME + task.estimate.safe() / node.profile.speed;
        require(task.due.is_none_or(|due| end <= due), Refusal::LittleSlack)
    }

    fn replicas(&self, spec: &PodSpec) -> Replicas {
        let all = self.replicas.get_or_init(|| {
            let residents =
                self.snapshot.nodes.iter().flat_map(|node| node.residents.iter().map(move |pod| (pod, node)));
            let lasting = residents.filter(|(pod, _)| !pod.terminating);
            let running = lasting.map(|(pod, node)| (&pod.spec, pod.ready && node.ready));
            let mut all: FxHashMap<_, Replicas> = FxHashMap::default();
            for (spec, ready) in running.chain(self.snapshot.pods.iter().map(|pod| (&pod.spec, false))) {
                if let Some(owner) = &spec.replica_of {
                    let replicas = all.entry((&*spec.namespace, &**owner)).or_default();
                    *if ready { &mut replicas.ready } else { &mut replicas.unready } += 1;
                }
            }
            all
        });
        let owner = spec.replica_of.as_deref().unwrap_or_default();
        all.get(&(&*spec.namespace, owner)).copied().unwrap_or_default()
    }

    /// The one budget that covers the pod, if any does and it allows an eviction.
    fn disruption_budget(&self, pod: &Resident) -> Result<Option<usize>, Refusal> {
        let in_namespace = self.budgets.get(&*pod.spec.namespace).into_iter().flatten().copied();
        let mut covering = in_namespace.filter(|&at| self.snapshot.disruption_budgets[at].covers(&pod.spec));
        let budget = covering.next();
        require(covering.next().is_none(), Refusal::SeveralBudgets)?;
        require(budget.is_none_or(|at| self.allowed[at] > 0), Refusal::DisruptionBudget)?;
        Ok(budget)
    }

    /// Whether one more move may start or end at the node.
    pub fn has_turn(&self, node: &Name) -> bool {
        self.under_way.len() < self.limits.in_cluster
            && self.under_way.iter().filter(|(_, nodes)| nodes.contains(&node)).count() < self.limits.per_node
    }

    /// Counts a move against every budget, if they all allow it.
    pub fn spend(&mut self, pod: &Resident, nodes: [&'a Name; 2]) -> Result<(), Refusal> {
        let owner = pod.owner().ok_or(Refusal::Bare)?;
        let has_turn =
            self.under_way.iter().all(|(moving, _)| *moving != owner) && nodes.iter().all(|node| self.has_turn(node));
        require(has_turn, Refusal::MoveBudget)?;
        if let Some(budget) = self.disruption_budget(pod)? {
            self.allowed[budget] -= 1;
        }
        self.under_way.push((owner, nodes));
        Ok(())
    }
}

pub(super) fn require(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise) }
}
