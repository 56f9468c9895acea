//! Keeps room for the replacement of an evicted pod, and hands it over when that pod appears.

use std::sync::Arc;

use wattplan_planner::Move;
use wattplan_planner::model::{Mobility, Name, Node, PendingPod, Refusal, Resident, Snapshot, Time};

use super::sampling::LEAST_SAMPLE;
use super::{Key, Promise, State};
use wattplan_cache::convert;

/// The reservation of one move.
#[derive(Clone, Debug)]
pub struct Steering {
    /// The name under which the room is held until the replacement appears. No pod can have it.
    placeholder: Key,
    promise: Promise,
    /// The replacement and its UID, once it has appeared.
    pub heir: Option<(Key, Name)>,
    /// kube-scheduler offered only a sample of the nodes, and the destination was not in it.
    pub unsampled: bool,
}

impl State {
    /// The cluster as the rebalancer needs it: with what may move on the `sources`, and with the disruption budgets.
    pub fn snapshot_for_moves(&self, now: Time, is_source: impl Fn(&Node) -> bool) -> Snapshot {
        let (mut snapshot, catalog) = (self.snapshot(now), self.catalog.read());
        let mobilised = |pod: &Resident| {
            let mut pod = pod.clone();
            match self.bound(&Key::of_resident(&pod)) {
                Some((_, known)) => known.mobilise(&mut pod, &catalog, self.stage_of(known).map(|(job, _)| job)),
                None => pod.mobility = Mobility::Fixed(Refusal::NotRunning),
            }
            pod
        };
        for node in snapshot.nodes.iter_mut().filter(|node| is_source(node)) {
            *node = Arc::new(Node { residents: node.residents.iter().map(mobilised).collect(), ..Node::clone(node) });
        }
        Snapshot { disruption_budgets: self.disruption_budgets.values().cloned().collect(), ..snapshot }
    }

    /// A pod that has a node and has not ended, with its UID.
    pub fn bound(&self, pod: &Key) -> Option<(&Name, &convert::Pod)> {
        self.pods.get(pod).filter(|known| known.pod.node.is_some()).map(|known| (&known.uid, &known.pod))
    }

    /// Holds room on `node` for the replacement of a pod of this owner.
    pub fn reserve(&mut self, owner: &Name, planned: &Move, node: &Node, reason: String, now: Time) {
        let placeholder = Key { namespace: planned.spec.namespace.clone(), name: owner.clone() };
        let task = if let Mobility::Task(task) = &planned.pod.mobility { Some(task.estimate.clone()) } else { None };
        let pod = PendingPod { load: planned.load, task, ..PendingPod::new(owner.clone(), planned.spec.clone(), now) };
        let promise = Promise::new(&pod, None, node, reason, now);
        self.promise(&placeholder, promise.clone(), now);
        self.steering.insert(owner.clone(), Steering { placeholder, promise, heir: None, unsampled: false });
    }

    pub fn steering(&self, owner: &str) -> Option<&Steering> {
        self.steering.get(owner)
    }

    pub(super) fn is_steered(&self, pod: &Key) -> bool {
        self.steering.values().any(|steering| steering.heir.as_ref().is_some_and(|(heir, _)| heir == pod))
    }

    /// Gives up whatever room is still held under a placeholder.
    pub fn stop_steering(&mut self, owner: &str, now: Time) {
        if let Some(steering) = self.steering.remove(owner) {
            self.revoke(&steering.placeholder, now);
        }
    }

    /// Gives a pending pod the room that is held for its owner, if any is. Both the watch and kube-scheduler may be
    /// the first to tell of it, and the second gives the nodes that it `offered`.
    pub(super) fn steer(&mut self, key: &Key, uid: &Name, pod: &convert::Pod, offered: Option<&[&str]>, now: Time) {
        let is_wanted = !self.steering.is_empty() && pod.is_pending();
        let Some(steering) = is_wanted.then(|| pod.owner()).flatten().and_then(|owner| self.steering.get_mut(&owner))
        else {
            return;
        };
        let is_first = steering.heir.is_none();
        if steering.heir.get_or_insert_with(|| (key.clone(), uid.clone())).1 != *uid {
            return;
        }
        let Steering { placeholder, promise, .. } = steering.clone();
        steering.unsampled |=
            offered.is_some_and(|nodes| nodes.len() >= LEAST_SAMPLE && !nodes.contains(&&*promise.node));
        // Its promise lapses while it cannot be scheduled, as when it must wait for the evicted pod to stop.
        if is_first || offered.is_some() && self.promised(key).is_none() {
            self.revoke(&placeholder, now);
            self.promise(key, promise.for_pod(key, uid, now), now);
        }
    }
}
