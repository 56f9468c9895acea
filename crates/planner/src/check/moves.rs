//! Replays a plan's moves on the cluster as its placements leave it.

use std::sync::Arc;

use wattplan_model::{Mobility, Name, Obstacle, PendingPod, Refusal, Resident, Usage};

use super::check_placements;
use crate::constraints::Dependents;
use crate::plan::{Fault, Placement, Plan, Start, Violation};
use crate::policy::{Policy, Rebalance};
use crate::snapshot::{Move, Snapshot, Work};

pub(super) fn check_moves(snapshot: &Snapshot, policy: &Policy, plan: &Plan) -> Result<(), Violation> {
    if plan.moves.is_empty() {
        return Ok(());
    }
    let under_way = snapshot.moves.under_way().map(|(owner, nodes)| (owner.clone(), nodes.map(Name::clone))).collect();
    let allowed = snapshot.disruption_budgets.iter().map(|budget| budget.allowed).collect();
    let mut checker = Checker {
        snapshot,
        policy,
        cluster: snapshot.after(plan.placements.iter().map(Into::into)),
        under_way,
        allowed,
    };
    plan.moves.iter().zip(plan.placements.len()..).try_for_each(|(planned, place)| {
        checker.admit(planned).map_err(|fault| Violation {
            place,
            work: format!("the move of {}/{}", planned.pod.spec.namespace, planned.pod.name),
            fault,
        })
    })
}

struct Checker<'a> {
    snapshot: &'a Snapshot,
    policy: &'a Policy,
    cluster: Snapshot,
    under_way: Vec<(Name, [Name; 2])>,
    /// By disruption budget.
    allowed: Vec<u32>,
}

impl Checker<'_> {
    fn admit(&mut self, planned: &Move) -> Result<(), Fault> {
        let [from, to] = [planned.from, planned.to].map(|node| &*self.cluster.nodes[node]);
        if to.is_avoided(&planned.spec.nodes, self.snapshot.now) {
            return Err(Fault::Unfit(to.name.clone(), Obstacle::Avoided));
        }
        if !Dependents::new(&self.cluster).of(&self.cluster, &planned.pod, from).allow(to) {
            return Err(Fault::Refused(Refusal::Needed));
        }
        let source = Arc::make_mut(&mut self.cluster.nodes[planned.from]);
        let pod = source.residents.remove(&planned.pod.spec.namespace, &planned.pod.name);
        let pod = pod.ok_or(Fault::NotThere)?;
        self.may_evict(&pod, planned)?;
        self.spend(&pod, planned).map_err(Fault::Refused)?;

        self.cluster.pods = vec![PendingPod::new(pod.name.clone(), planned.spec.clone(), 0.0)];
        let arrival = Placement { work: Work::Pod { pod: 0 }, node: planned.to, reason: Start::AtOnce };
        check_placements(&self.cluster, self.policy, &[arrival]).map_err(|violation| violation.fault)?;
        let destination = Arc::make_mut(&mut self.cluster.nodes[planned.to]);
        destination.residents.push(Resident { spec: planned.spec.clone(), load: planned.load.max(pod.load), ..pod });
        if destination.cpu_use() > destination.threshold_cpu() {
            return Err(Fault::Overloads(destination.name.clone()));
        }
        Ok(())
    }

    fn may_evict(&self, pod: &Resident, planned: &Move) -> Result<(), Fault> {
        let is_peer = |other: &&Resident| {
            (&other.spec.replica_of, &other.spec.namespace) == (&pod.spec.replica_of, &pod.spec.namespace)
        };
        let mut peers = self.cluster.nodes.iter().flat_map(|node| node.residents.iter()).filter(is_peer);
        match &pod.mobility {
            _ if self.policy.rebalance == Rebalance::Off => Err(Fault::RebalancingOff),
            _ if planned.from == planned.to => Err(Fault::SameNode),
            _ if self.snapshot.nodes[planned.from].usage == Usage::Unknown => Err(Fault::UsageUnknown),
            Mobility::Fixed(refusal) => Err(Fault::Refused(*refusal)),
            Mobility::Replica if !peers.any(|peer| peer.ready && !peer.terminating) => {
                Err(Fault::Refused(Refusal::LastReplica))
            }
            Mobility::Task(task) if task.restarts >= self.policy.moves.per_task => {
                Err(Fault::Refused(Refusal::MovedEnough))
            }
            _ => Ok(()),
        }
    }

    fn spend(&mut self, pod: &Resident, planned: &Move) -> Result<(), Refusal> {
        let (owner, limits) = (pod.owner().ok_or(Refusal::Bare)?, self.policy.moves);
        let nodes = [planned.from, planned.to].map(|node| self.snapshot.nodes[node].name.clone());
        let moves_at = |node| self.under_way.iter().filter(|(_, ends)| ends.contains(node)).count();
        if self.under_way.len() >= limits.in_cluster
            || self.under_way.iter().any(|(moving, _)| *moving == owner)
            || nodes.iter().any(|node| moves_at(node) >= limits.per_node)
        {
            return Err(Refusal::MoveBudget);
        }
        self.under_way.push((owner, nodes));

        let budgets = self.snapshot.disruption_budgets.iter().zip(&mut self.allowed);
        for (_, allowed) in budgets.filter(|(budget, _)| budget.covers(&pod.spec)) {
            *allowed = allowed.checked_sub(1).ok_or(Refusal::DisruptionBudget)?;
        }
        Ok(())
    }
}
