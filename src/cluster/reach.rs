//! The nodes that a pod may be given although kube-scheduler has not tried it on them.
//!
//! Above 100 nodes kube-scheduler tries a pod on a short run of them, and nodes of one model tend to be named together.
//! Most runs then hold no efficient node, and trying every node is four times slower.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use wattplan_planner::model::{NodeId, PendingPod, PodSpec, Time};
use wattplan_planner::{Objective, Offer};

use super::{Key, Question, State};

impl State {
    /// Which nodes outside its sample a pod may have, if it fits there.
    pub(super) fn reach(&self, question: &Question, now: Time) -> Option<impl Fn(NodeId) -> bool> {
        let Question { key, uid, pod, offered, open } = question;
        // A watch that has yet to show the pod may have missed others. A pod that has failed once takes no risk.
        let is_fresh = self.pods.get(key).is_some_and(|known| known.uid == *uid && !known.turned_away);
        if !(*open && is_fresh && pod.modelled && self.is_sample(offered)) {
            return None;
        }
        // kube-scheduler knows in what order pods are bound. Its verdict on a node holds for that node's domains.
        let domains =
            |id: NodeId| Vec::from_iter(pod.spec.ordered_keys().map(|key| self.nodes.all()[id].labels.get(key)));
        let passed: FxHashSet<_> = offered.iter().filter_map(|name| self.nodes.id(name)).map(domains).collect();
        Some(move |id| self.is_vouched_for(id, now) && passed.contains(&domains(id)))
    }

    pub(super) fn reaches(&mut self, question: &Question, node: &str, now: Time) -> bool {
        self.nodes.id(node).zip(self.reach(question, now)).is_some_and(|(id, reach)| reach(id))
            && self.may_have_untried(&question.key, &question.pod.spec, node, now)
    }

    /// Whether a pod may take the room that it holds on a node, which may have changed or filled since the plan.
    /// The pod's required affinity and spread are taken to hold there.
    pub fn may_have_untried(&mut self, pod: &Key, spec: &Arc<PodSpec>, node: &str, now: Time) -> bool {
        let Some(id) = self.nodes.id(node).filter(|&id| self.is_vouched_for(id, now)) else { return false };
        let (namespaces, pending) = (&self.namespaces, PendingPod::new(pod.name.clone(), spec.clone(), now));
        let chosen = self.nodes.without(id, pod, |nodes| {
            Offer { now, nodes, namespaces, offered: &[id], following: 0 }.cheapest(&pending, Objective::Energy)
        });
        chosen.flatten().is_some()
    }

    /// Whether our view of a node can stand in for kube-scheduler's.
    fn is_vouched_for(&self, id: NodeId, now: Time) -> bool {
        now >= self.in_doubt_until && self.nodes.was_offered(id)
    }
}
