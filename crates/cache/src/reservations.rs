//! Room that is kept for pods which are not yet bound, or do not yet exist.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_model::{Name, Node, PendingPod, PodSpec, Resident, Role, Time};

use crate::{Key, convert};

#[derive(Clone, Debug)]
pub struct Reservation {
    pub node: Name,
    pub resident: Resident,
    /// Why this node, in plain words, if the choice was ours.
    pub reason: Option<String>,
    /// The pod that it is for. One with none is for a pod yet to be created, and lasts until that pod is seen or the
    /// reservation is released.
    pub uid: Option<Name>,
    /// When it was made, or last given to kube-scheduler.
    pub at: Time,
    /// kube-scheduler has been given it.
    pub told: bool,
}

impl Reservation {
    pub fn new(pod: &PendingPod, uid: Option<Name>, node: &Node, reason: String, now: Time) -> Self {
        let task = pod.task.as_ref().map(|estimate| Role::Task { expected_end: now + estimate.expected_on(node) });
        let resident = Resident::new(pod.name.clone(), pod.spec.clone(), task.unwrap_or(Role::Service));
        let resident = Resident { load: pod.load, ..resident };
        Self { node: node.name.clone(), resident, reason: Some(reason), uid, at: now, told: false }
    }

    /// The same room, for the pod that it was kept for.
    pub fn passed_to(&self, pod: &convert::Pod, now: Time) -> Self {
        let load = self.resident.load.max(pod.spec.load());
        let resident = Resident { name: pod.name.clone(), spec: pod.spec.clone(), load, ..self.resident.clone() };
        Self { resident, uid: Some(pod.uid.clone()), at: now, ..self.clone() }
    }

    /// The same pod's room on `node`, as kube-scheduler's answer.
    pub fn told(self, node: Name, now: Time) -> Self {
        Self { node, at: now, told: true, ..self }
    }
}

#[derive(Clone, Default)]
pub struct Reservations {
    by_pod: FxHashMap<Key, Arc<Reservation>>,
    /// The existing pods whose reservations kube-scheduler has not been given, by node. Alike ones can trade places.
    untold: FxHashMap<Name, Vec<Key>>,
}

impl Reservations {
    pub fn get(&self, pod: &Key) -> Option<&Reservation> {
        self.by_pod.get(pod).map(|reservation| &**reservation)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Reservation)> {
        self.by_pod.iter().map(|(pod, reservation)| (pod, &**reservation))
    }

    /// The pods with this spec that have room on this node, and that kube-scheduler has not been told of.
    pub fn alike_on(&self, node: &str, spec: &Arc<PodSpec>) -> impl Iterator<Item = &Key> {
        self.untold.get(node).into_iter().flatten().filter(|pod| Arc::ptr_eq(&self.by_pod[*pod].resident.spec, spec))
    }

    pub(crate) fn insert(&mut self, pod: &Key, reservation: Reservation) {
        self.remove(pod);
        if reservation.uid.is_some() && !reservation.told {
            self.untold.entry(reservation.node.clone()).or_default().push(pod.clone());
        }
        self.by_pod.insert(pod.clone(), reservation.into());
    }

    pub(crate) fn remove(&mut self, pod: &Key) {
        let Some(reservation) = self.by_pod.remove(pod) else { return };
        if let Some(pods) = self.untold.get_mut(&reservation.node) {
            pods.retain(|other| other != pod);
            if pods.is_empty() {
                self.untold.remove(&reservation.node);
            }
        }
    }

    /// Drops the reservation of a pod that no longer needs it, but not that of a later pod of its name.
    pub(crate) fn settle(&mut self, pod: &Key, uid: &Name) {
        if self.get(pod).is_some_and(|reservation| reservation.uid.as_ref().is_none_or(|own| own == uid)) {
            self.remove(pod);
        }
    }

    pub(crate) fn untold(&self) -> impl Iterator<Item = &Key> {
        self.untold.values().flatten()
    }
}
