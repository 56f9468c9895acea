//! Room that is promised to pods which are not yet bound, or do not yet exist.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_planner::model::{Name, Node, PendingPod, PodSpec, Resident, Role, Seconds, Time};

use super::{Key, State};

/// Longer than kube-scheduler's longest backoff, of 10 s. Nothing tells us of a failure between filter and bind.
const PATIENCE: Seconds = 20.0;
/// How long kube-scheduler keeps a node for a pod whose volumes or devices are being made ready.
const PREPARATION: Seconds = 600.0;

#[derive(Clone, Debug)]
pub struct Promise {
    pub node: Name,
    pub resident: Resident,
    /// Why this node, in plain words, if the choice was ours.
    pub reason: Option<String>,
    /// The pod that it is for. A promise with none is for a pod yet to be created, and lasts until that pod is seen
    /// or the promise is revoked.
    pub uid: Option<Name>,
    /// When it was made, or last given to kube-scheduler.
    at: Time,
    /// kube-scheduler has been given it.
    told: bool,
}

impl Promise {
    pub fn new(pod: &PendingPod, uid: Option<Name>, node: &Node, reason: String, now: Time) -> Self {
        let task = pod.task.as_ref().map(|estimate| Role::Task { expected_end: now + estimate.expected_on(node) });
        let resident = Resident::new(pod.name.clone(), pod.spec.clone(), task.unwrap_or(Role::Service));
        let resident = Resident { load: pod.load, ..resident };
        Self { node: node.name.clone(), resident, reason: Some(reason), uid, at: now, told: false }
    }

    /// The same room, for a pod that has now appeared.
    pub(super) fn for_pod(mut self, pod: &Key, uid: &Name, now: Time) -> Self {
        self.resident.name = pod.name.clone();
        Self { uid: Some(uid.clone()), at: now, ..self }
    }

    /// The same pod's room on `node`, as kube-scheduler's answer.
    pub(super) fn told(self, node: Name, now: Time) -> Self {
        Self { node, at: now, told: true, ..self }
    }
}

#[derive(Default)]
pub(super) struct Promises {
    by_pod: FxHashMap<Key, Promise>,
    /// The existing pods whose promises kube-scheduler has not been given, by node. Alike ones can trade places.
    untold: FxHashMap<Name, Vec<Key>>,
}

impl Promises {
    pub fn get(&self, pod: &Key) -> Option<&Promise> {
        self.by_pod.get(pod)
    }

    fn insert(&mut self, pod: &Key, promise: Promise) {
        self.remove(pod);
        if promise.uid.is_some() && !promise.told {
            self.untold.entry(promise.node.clone()).or_default().push(pod.clone());
        }
        self.by_pod.insert(pod.clone(), promise);
    }

    pub fn remove(&mut self, pod: &Key) {
        let Some(promise) = self.by_pod.remove(pod) else { return };
        if let Some(pods) = self.untold.get_mut(&promise.node) {
            pods.retain(|other| other != pod);
            if pods.is_empty() {
                self.untold.remove(&promise.node);
            }
        }
    }

    /// Drops the promise of a pod that no longer needs it, but not that of a later pod of its name.
    pub fn settle(&mut self, pod: &Key, uid: &Name) {
        if self.get(pod).is_some_and(|promise| promise.uid.as_ref().is_none_or(|promised| promised == uid)) {
            self.remove(pod);
        }
    }

    pub fn untold(&self) -> impl Iterator<Item = &Key> {
        self.untold.values().flatten()
    }

    /// A pod with this spec that is promised this node.
    pub fn alike_on(&self, node: &str, spec: &Arc<PodSpec>) -> Option<&Key> {
        self.untold.get(node)?.iter().find(|pod| Arc::ptr_eq(&self.by_pod[*pod].resident.spec, spec))
    }
}

impl State {
    /// Holds room for a pod, in place of any that it held.
    pub fn promise(&mut self, pod: &Key, promise: Promise, now: Time) {
        self.change(pod, now, |state| state.promises.insert(pod, promise));
    }

    /// Holds the room of a pod that is being bound, in case kube-scheduler chose its node without us.
    pub fn note_binding(&mut self, pod: &Key, uid: &str, node: &str, now: Time) {
        let known = self.pods.get(pod).filter(|known| &*known.uid == uid && known.pod.node.is_none());
        if let Some(known) = known.filter(|_| self.seat(pod).is_none_or(|seat| &**seat != node)) {
            let (resident, uid) = (self.resident(&known.pod, node, now), Some(known.uid.clone()));
            let promise = Promise { node: node.into(), resident, reason: None, uid, at: now, told: true };
            self.promise(pod, promise, now);
        }
    }

    pub fn promised(&self, pod: &Key) -> Option<&Promise> {
        self.promises.get(pod)
    }

    pub fn revoke(&mut self, pod: &Key, now: Time) {
        if self.promises.get(pod).is_some() {
            self.change(pod, now, |state| state.promises.remove(pod));
        }
    }

    /// Takes back the room of pods that kube-scheduler has turned away, or that the watch never showed.
    /// A pod that is only far back in kube-scheduler's queue keeps its room. Returns how many lost theirs.
    pub fn expire_promises(&mut self, now: Time) -> usize {
        let is_void = |pod: &Key, promise: &Promise| {
            let Some(uid) = promise.uid.as_ref().filter(|_| now - promise.at > PATIENCE) else { return false };
            let Some(known) = self.pods.get(pod).filter(|known| known.uid == *uid) else { return true };
            let may_be_preparing = promise.told && !known.pod.modelled && now - promise.at < PREPARATION;
            known.turned_away && !may_be_preparing || known.pod.node.is_some()
        };
        let void = self.promises.by_pod.iter().filter(|(pod, promise)| is_void(pod, promise));
        let void: Vec<_> = void.map(|(pod, _)| pod.clone()).collect();
        for pod in &void {
            self.change(pod, now, |state| {
                state.promises.remove(pod);
                if let Some(known) = state.pods.get_mut(pod) {
                    known.lapsed = known.turned_away;
                }
            });
        }
        void.len()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use wattplan_cache::convert;

    /// Whether a pod whose binding began at time 0 still holds its room at each of these times.
    fn holds_room(volume: Value, turned_away: bool, times: [Time; 3]) -> [bool; 3] {
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let pod = json!({
            "metadata": {"namespace": "default", "name": "web", "uid": "1"},
            "spec": {"schedulerName": "wattplan", "containers": [], "volumes": [volume]},
            "status": {"conditions": turned_away.then_some([refusal])},
        });
        let pod = serde_json::from_value(pod).unwrap();
        let (mut state, reduced) = (State::new(Default::default()), convert::pod(&pod, &Default::default()).unwrap());
        let key = Key::of(&pod.metadata);
        state.put_pod(&key, &pod, Some(reduced), 0.0);
        state.note_binding(&key, "1", "node", 0.0);
        times.map(|now| {
            state.expire_promises(now);
            state.promised(&key).is_some()
        })
    }

    #[test]
    fn a_pod_that_was_turned_away_keeps_its_room_longer_if_a_volume_may_be_on_its_way() {
        let (claim, scratch) = (json!({"persistentVolumeClaim": {"claimName": "data"}}), json!({"emptyDir": {}}));
        let times = [19.0, 599.0, 601.0];
        assert_eq!(holds_room(scratch.clone(), true, times), [true, false, false]);
        assert_eq!(holds_room(claim, true, times), [true, true, false]);
        assert_eq!(holds_room(scratch, false, times), [true; 3]);
    }
}
