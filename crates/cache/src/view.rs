//! What the extender reads, and what it reports back. A view never changes, so an answer waits for no plan.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use rustc_hash::FxHashMap;
use wattplan_model::{Labels, Millicores, Name, Node, NodeId, PendingPod, PodSpec, Time, Workload};

use crate::cache::PodContext;
use crate::{Cache, Key, MoveTarget, Reservation, Reservations, Version, convert};

/// kube-scheduler stops looking once it has found at least this many nodes that fit.
pub const LEAST_SAMPLE: usize = 100;

#[derive(Default)]
pub struct View {
    pub nodes: Vec<Arc<Node>>,
    pub version: Version,
    pub reservations: Reservations,
    pub move_targets: FxHashMap<Name, MoveTarget>,
    /// By the ID of a Job or a lone pod that has been released, the names under which room is held for its pods.
    pub rooms: FxHashMap<Name, (Arc<[Key]>, Time)>,
    /// The pods that plans leave out, by UID, each with the node that it is nominated for.
    pub parked: FxHashMap<Name, Option<Name>>,
    /// The load of the pods that kube-scheduler has yet to try, and that hold no room.
    pub backlog: Millicores,
    /// How many pods have arrived that no plan has considered.
    pub unplanned: usize,
    /// How many of the extender's answers, and how many plans, it has in it.
    pub answers: u64,
    pub plans: u64,
    ids: Arc<FxHashMap<Name, NodeId>>,
    context: PodContext,
}

/// What the extender has told kube-scheduler, or learned from it.
#[derive(Clone, Debug)]
pub enum Answer {
    Reserved(Key, Reservation),
    Released(Key),
    /// Pods that fit wherever this spec does are offered small samples, and are better off with no plan.
    Unplanned(Arc<PodSpec>),
    /// The pod replaces an evicted one of this owner. `unsampled` says that its destination was not in its sample.
    Replaces {
        owner: Name,
        pod: Key,
        uid: Name,
        unsampled: bool,
    },
    /// No setting of kube-scheduler's bars this node.
    Offered(Name),
    /// The pod is being bound, perhaps to a node that kube-scheduler chose without us.
    Binding {
        pod: Key,
        uid: Name,
        node: Name,
    },
}

impl View {
    pub fn id(&self, node: &str) -> Option<NodeId> {
        self.ids.get(node).copied()
    }

    pub fn namespaces(&self) -> &Arc<FxHashMap<Name, Labels>> {
        &self.context.namespaces
    }

    /// Each has every task waiting.
    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.context.workloads.values().map(|workload| &**workload)
    }

    /// What planning needs of a pod, if it is ours to place.
    pub fn read(&self, pod: &core::Pod) -> Option<convert::Pod> {
        Some(convert::pod(pod, &self.context.catalog).ok()?.within(&self.context.scope)).filter(|pod| pod.opted_in)
    }

    pub fn pending(&self, pod: &convert::Pod, now: Time) -> PendingPod {
        self.context.pending(pod, now)
    }
}

/// A task needs a plan's leave to start, a moved pod has a destination, and affinity may confine a pod.
pub fn can_go_unplanned(pod: &convert::Pod, move_targets: &FxHashMap<Name, MoveTarget>) -> bool {
    let is_moved = !move_targets.is_empty() && pod.owner().is_some_and(|owner| move_targets.contains_key(&owner));
    pod.task.is_none() && pod.spec.affinity.is_empty() && !is_moved
}

impl Cache {
    pub fn view(&self, answers: u64, plans: u64) -> View {
        View {
            nodes: self.nodes.all().to_vec(),
            version: self.nodes.version(),
            reservations: self.reservations.clone(),
            move_targets: self.move_targets.clone(),
            rooms: self.batches.rooms.clone(),
            parked: self.pods.parked().map(|pod| (pod.uid.clone(), pod.heading().cloned())).collect(),
            backlog: self.pods.backlog,
            unplanned: self.pods.unplanned(),
            answers,
            plans,
            ids: self.nodes.ids().clone(),
            context: self.context.clone(),
        }
    }

    pub fn apply(&mut self, answer: Answer, now: Time) {
        match answer {
            // The watch may have been quicker.
            Answer::Reserved(key, it) if self.bound(&key).is_some_and(|pod| Some(&pod.uid) == it.uid.as_ref()) => {}
            Answer::Reserved(key, reservation) => self.reserve(&key, reservation, now),
            Answer::Released(key) => self.release(&key, now),
            Answer::Unplanned(bound) => self.unplan_those_within(&bound, now),
            Answer::Replaces { owner, pod, uid, unsampled } => {
                self.hand_over(&owner, &pod, &uid, now);
                self.move_targets.entry(owner).and_modify(|target| target.unsampled |= unsampled);
            }
            Answer::Offered(node) => self.nodes.note_offer(&node),
            Answer::Binding { pod: key, uid, node } => {
                let pod = self.pod(&key).filter(|pod| pod.uid == uid && pod.node.is_none());
                if let Some(pod) = pod.filter(|_| self.node_of(&key) != Some(&node)) {
                    let resident = self.resident(pod, &node, now);
                    self.reserve(
                        &key,
                        Reservation { node, resident, reason: None, uid: Some(uid), at: now, told: true },
                        now,
                    );
                }
            }
        }
    }

    fn unplan_those_within(&mut self, bound: &PodSpec, now: Time) {
        let is_within = |pod: &&convert::Pod| {
            bound.requests.holds(&pod.spec.requests)
                && pod.spec.nodes == bound.nodes
                && pod.claims.is_empty()
                && can_go_unplanned(pod, &self.move_targets)
        };
        let waiting = self.reservations.untold().filter_map(|key| self.pod(key)).chain(self.pods.unplaced());
        for key in Vec::from_iter(waiting.filter(is_within).map(convert::Pod::key)) {
            self.lapse(&key, true, now);
        }
    }
}
