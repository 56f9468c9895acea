//! Pods that must choose from the sample of nodes that kube-scheduler offers them.
//!
//! Each is offered another small sample. Pods that followed their plan whenever they could would leave its nodes half
//! filled, so where room is plentiful they drop it, and fill the best nodes of each sample.

use wattplan_planner::model::{PodSpec, Time};

use super::{Key, Question, State};
use wattplan_cache::convert;

/// kube-scheduler stops looking once it has found at least this many nodes that fit.
pub(super) const LEAST_SAMPLE: usize = 100;

impl State {
    /// Whether kube-scheduler may have stopped looking. If not, it has refused every other node.
    pub(super) fn is_sample(&self, offered: &[&str]) -> bool {
        // Left to itself, it looks for half of the nodes at most.
        (LEAST_SAMPLE..=LEAST_SAMPLE.max(self.nodes.all().len() / 2)).contains(&offered.len())
    }

    /// Takes the pod and its like out of the plans, if they are better off without. Says whether it did.
    pub(super) fn drop_plan(&mut self, Question { key, pod, offered, .. }: &Question, now: Time) -> bool {
        let drops = self.may_go_unplanned(key, pod) && self.is_roomy_sample(offered, &pod.spec);
        if drops {
            self.unplan_those_within(&pod.spec, now);
            self.revoke(key, now);
        }
        drops
    }

    /// A task needs a plan's leave to start, a moved pod has a destination, and affinity may confine a pod.
    fn may_go_unplanned(&self, key: &Key, pod: &convert::Pod) -> bool {
        let is_kept_to_sample = !(self.answers_are_open && pod.modelled);
        is_kept_to_sample && pod.task.is_none() && pod.spec.affinity.is_empty() && !self.is_steered(key)
    }

    /// Whether it is at most half of the cluster, and most of it has room for the pod even beside all that is promised.
    fn is_roomy_sample(&self, offered: &[&str], pod: &PodSpec) -> bool {
        let nodes = offered.iter().filter_map(|name| self.nodes.id(name)).map(|id| &self.nodes.all()[id]);
        let roomy = nodes.filter(|node| node.allocatable.shortage(node.residents.requested(), &pod.requests).is_none());
        (LEAST_SAMPLE..=self.nodes.all().len() / 2).contains(&offered.len()) && 2 * roomy.count() >= offered.len()
    }

    /// Takes out of the plans the waiting pods that fit wherever this one does.
    fn unplan_those_within(&mut self, bound: &PodSpec, now: Time) {
        let is_within = |key: &&Key| {
            self.pods.get(key).map(|known| &known.pod).is_some_and(|pod| {
                bound.requests.holds(&pod.spec.requests)
                    && pod.spec.nodes == bound.nodes
                    && pod.claims.is_empty()
                    && self.may_go_unplanned(key, pod)
            })
        };
        for key in Vec::from_iter(self.promises.untold().chain(&self.unplaced).filter(is_within).cloned()) {
            self.change(&key, now, |state| {
                state.promises.remove(&key);
                state.pods.entry(key.clone()).and_modify(|known| known.lapsed = true);
            });
        }
    }
}
