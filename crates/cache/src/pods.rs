//! The pods, and the room that each holds: where it is bound, where it is heading, or where room is reserved for it.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_model::{Footprint, Millicores, Name, Node, Progress, Resident, Seconds, Signals, Task, Time};

use crate::convert::{self, BatchKind, TaskPod};
use crate::nodes::Reading;
use crate::{Cache, Key, NodeReport, Reservation};

/// A pod's own times are in whole seconds. Ours are finer, and are used where they agree with its to this much.
const STAMP_ERROR: Seconds = 2.0;
/// Longer than kube-scheduler's longest backoff, of 10 s. Nothing tells us of a failure between filter and bind.
const RESERVATION_LIFE: Seconds = 20.0;
/// How long kube-scheduler keeps a node for a pod whose volumes or devices are being made ready.
const PREPARATION: Seconds = 600.0;

#[derive(Default)]
pub(crate) struct Pods {
    /// Those that have not ended.
    known: FxHashMap<Key, Known>,
    /// The opted-in pods that wait for a plan to find them a node.
    unplaced: FxHashSet<Key>,
    /// Those of them, tasks aside, that no plan has yet considered.
    unplanned: FxHashSet<Key>,
    /// The unbound pods that plans leave out, since they are nominated or have lapsed.
    parked: FxHashSet<Key>,
    /// The pods of any scheduler that have been turned away, and have no room reserved.
    turned_away: FxHashSet<Key>,
    /// By the ID of a Job or a lone pod.
    by_batch: FxHashMap<Name, FxHashSet<Key>>,
    /// The load of the pods that kube-scheduler has yet to try, and that hold no room.
    pub backlog: Millicores,
}

struct Known {
    pod: convert::Pod,
    /// It did not take up a reservation, or is unlikely to be offered a planned node.
    lapsed: bool,
    task: Option<Arc<TaskPod>>,
    /// Its node's meter when we first saw it there.
    reading: Option<Reading>,
}

impl Pods {
    pub fn get(&self, key: &Key) -> Option<&convert::Pod> {
        self.known.get(key).map(|known| &known.pod)
    }

    pub fn iter(&self) -> impl Iterator<Item = &convert::Pod> {
        self.known.values().map(|known| &known.pod)
    }

    pub fn unplaced(&self) -> impl Iterator<Item = &convert::Pod> {
        self.unplaced.iter().map(|key| &self.known[key].pod)
    }

    pub fn parked(&self) -> impl Iterator<Item = &convert::Pod> {
        self.parked.iter().map(|key| &self.known[key].pod)
    }

    pub fn turned_away(&self) -> impl Iterator<Item = &convert::Pod> {
        self.turned_away.iter().map(|key| &self.known[key].pod)
    }

    pub fn of_batch(&self, id: &Name) -> Vec<Key> {
        self.by_batch.get(id).into_iter().flatten().cloned().collect()
    }

    fn index_batch(&mut self, key: &Key, before: Option<Name>) {
        let after = self.get(key).and_then(|pod| pod.batch.clone());
        if let Some(id) = before.filter(|before| Some(before) != after.as_ref())
            && self.by_batch.get_mut(&id).is_some_and(|pods| pods.remove(key) && pods.is_empty())
        {
            self.by_batch.remove(&id);
        }
        if let Some(id) = after {
            self.by_batch.entry(id).or_default().insert(key.clone());
        }
    }

    pub fn unplanned(&self) -> usize {
        self.unplanned.len()
    }
}

impl Cache {
    /// A pod that has not ended.
    pub fn pod(&self, key: &Key) -> Option<&convert::Pod> {
        self.pods.get(key)
    }

    /// The same, if it has a node.
    pub fn bound(&self, key: &Key) -> Option<&convert::Pod> {
        self.pod(key).filter(|pod| pod.node.is_some())
    }

    /// Whether the pod waits for a plan to find it a node.
    pub fn is_unplaced(&self, key: &Key) -> bool {
        self.pods.unplaced.contains(key)
    }

    /// Whether plans have given up on the pod, and leave it to kube-scheduler.
    pub fn has_lapsed(&self, key: &Key) -> bool {
        self.pods.known.get(key).is_some_and(|known| known.lapsed && known.pod.is_pending())
    }

    /// One of a pod's claims that has no volume yet.
    pub fn unbound_claim(&self, pod: &Key) -> Option<&Name> {
        self.pod(pod)?.claims.iter().find(|claim| self.catalog().volume(&pod.namespace, claim).is_none())
    }

    pub fn mark_planned(&mut self, key: &Key) {
        self.pods.unplanned.remove(key);
    }

    /// How far a task has got that has this pod. One whose pod has no room yet competes like any that waits.
    pub fn progress(&self, task: &Task, pod: &Key, now: Time) -> Progress {
        if self.is_unplaced(pod) {
            return Progress::Waiting(Task { has_pod: true, ..task.clone() });
        }
        Progress::Active(self.pod(pod).zip(self.node_of(pod)).and_then(|(pod, node)| self.expected_end(pod, node, now)))
    }

    /// Takes in a pod, which is `None` if it is malformed.
    pub fn put_pod(&mut self, key: &Key, uid: &Name, pod: Option<convert::Pod>, mut task: Option<TaskPod>, now: Time) {
        let pod = pod.map(|pod| pod.within(self.scope()));
        let owner = |task: Option<&TaskPod>| task.and_then(|pod| pod.task.clone());
        let is_another = |known: &Known| known.pod.uid != *uid || owner(known.task.as_deref()) != owner(task.as_ref());
        if self.pods.known.get(key).is_some_and(is_another) {
            self.remove_pod(key, now);
        }
        if let Some((pod, node)) = pod
            .as_ref()
            .filter(|pod| pod.succeeded && pod.batch.is_some())
            .and_then(|pod| Some((pod, pod.node.as_ref()?)))
        {
            let job = pod.batch_job.clone().map(|name| (BatchKind::Job, Key { name, ..key.clone() }));
            self.note_batch_node(&job.unwrap_or((BatchKind::Pod, key.clone())), node);
        }
        if let Some((task, pod)) = task.as_mut().zip(pod.as_ref()) {
            (task.spec, task.is_simple, task.running_since) =
                (Some(pod.spec.clone()), pod.opted_in && pod.is_simple, pod.running_since);
            if task.outcome.is_some() {
                task.used = self.energy(key, pod, task.ran, now);
            }
        }
        let task = task.map(Arc::new);
        if self.pods.known.get(key).is_none_or(|known| known.task != task) {
            self.changes.task_pods.extend(task.clone());
        }
        self.changes.node_reports.extend(pod.as_ref().and_then(|pod| node_report(self.pods.get(key)?, pod)));
        self.change(key, now, |cache| {
            let (before, pod) = (cache.pods.known.remove(key), pod.filter(|pod| !pod.ended));
            // kube-scheduler also nominates the node that we gave it, while it makes the pod's volumes ready.
            let reserved = cache.reservations.get(key).filter(|it| it.uid.is_some()).map(|it| &it.node);
            if !pod
                .as_ref()
                .is_some_and(|pod| pod.is_pending() && pod.heading().is_none_or(|node| Some(node) == reserved))
            {
                cache.reservations.settle(key, uid);
            }
            let Some(pod) = pod else { return };
            let reading =
                before.as_ref().and_then(|before| before.reading).or_else(|| cache.nodes.read(pod.node.as_ref()?, now));
            let lapsed = before.is_some_and(|before| before.lapsed);
            cache.pods.known.insert(key.clone(), Known { pod, lapsed, task, reading });
        });
        if self.is_unplaced(key) {
            self.offer_move_target(key, now);
        }
    }

    pub(crate) fn remove_pod(&mut self, key: &Key, now: Time) {
        let Some(known) = self.pods.known.get(key) else { return };
        if let Some(task) = &known.task {
            let used = self.energy(key, &known.pod, task.ran, now);
            self.changes.task_pods.push(Arc::new(TaskPod { used, ..task.gone() }));
        }
        self.change(key, now, |cache| {
            if let Some(known) = cache.pods.known.remove(key) {
                cache.reservations.settle(key, &known.pod.uid);
            }
        });
    }

    /// Works out afresh what a pod means to its node.
    pub fn refresh(&mut self, pod: &Key, now: Time) {
        self.change(pod, now, |_| ());
    }

    /// Holds room for a pod, in place of any that it held.
    pub fn reserve(&mut self, pod: &Key, reservation: Reservation, now: Time) {
        self.change(pod, now, |cache| cache.reservations.insert(pod, reservation));
    }

    /// Holds room for a pod that waits for a plan. Returns its UID, unless it no longer waits.
    pub fn reserve_for_unplaced(&mut self, key: &Key, node: &Node, reason: String, now: Time) -> Option<Name> {
        let pod = self.pod(key).filter(|_| self.is_unplaced(key))?;
        let uid = pod.uid.clone();
        self.reserve(key, Reservation::new(&self.context.pending(pod, now), Some(uid.clone()), node, reason, now), now);
        Some(uid)
    }

    pub fn reservation(&self, pod: &Key) -> Option<&Reservation> {
        self.reservations.get(pod)
    }

    pub fn release(&mut self, pod: &Key, now: Time) {
        if self.reservations.get(pod).is_some() {
            self.change(pod, now, |cache| cache.reservations.remove(pod));
        }
    }

    /// Releases the room of pods that kube-scheduler has turned away, or that the watch never showed.
    /// A pod that is only far back in kube-scheduler's queue keeps its room. Returns how many lost theirs.
    pub fn expire_reservations(&mut self, now: Time) -> usize {
        self.expire_rooms(now);
        let is_void = |key: &Key, reservation: &Reservation| {
            let age = now - reservation.at;
            let Some(uid) = reservation.uid.as_ref().filter(|_| age > RESERVATION_LIFE) else { return false };
            let Some(pod) = self.pod(key).filter(|pod| pod.uid == *uid) else { return true };
            let may_be_preparing = reservation.told && !pod.is_simple && age < PREPARATION;
            pod.turned_away && !may_be_preparing || pod.node.is_some()
        };
        let void: Vec<_> =
            self.reservations.iter().filter(|(key, it)| is_void(key, it)).map(|(key, _)| key.clone()).collect();
        void.iter().for_each(|key| self.lapse(key, self.pod(key).is_some_and(|pod| pod.turned_away), now));
        void.len()
    }

    /// Releases a pod's room, and sets whether plans leave it out from now on.
    pub(crate) fn lapse(&mut self, key: &Key, lapsed: bool, now: Time) {
        self.change(key, now, |cache| {
            cache.reservations.remove(key);
            cache.pods.known.entry(key.clone()).and_modify(|known| known.lapsed = lapsed);
        });
    }

    /// What a pod means to the node that it is on.
    pub(crate) fn resident(&self, pod: &convert::Pod, node: &str, now: Time) -> Resident {
        let mut resident = pod.resident(self.expected_end(pod, node, now));
        resident.load =
            self.context.set_of(pod).filter(|_| pod.task.is_some()).map_or(resident.load, |(_, set)| set.load);
        resident.measure(self.pod_sample(&pod.key(), node, now));
        resident
    }

    /// The node on which a pod holds room.
    pub(crate) fn node_of(&self, key: &Key) -> Option<&Name> {
        let own = || self.pod(key).and_then(|pod| pod.node.as_ref().or(pod.heading()));
        self.reservations.get(key).map(|reservation| &reservation.node).or_else(own)
    }

    /// When a task's pod should end. That may be in the past.
    fn expected_end(&self, pod: &convert::Pod, node: &str, now: Time) -> Option<Time> {
        let (_, set) = self.context.set_of(pod)?;
        let began = pod.running_since.filter(|_| pod.started.is_some());
        Some(began.unwrap_or(now) + self.nodes.duration(&set.estimate, node))
    }

    /// The energy of a pod that has just been seen to end.
    fn energy(&self, key: &Key, pod: &convert::Pod, ran: Option<(Time, Time)>, now: Time) -> Footprint {
        let Some(node) = &pod.node else { return Footprint::NONE };
        let reading = self.pods.known.get(key).and_then(|known| known.reading);
        let seconds = match (reading.map(|reading| now - reading.at), ran.map(|(start, end)| end - start)) {
            (Some(watched), Some(stamped)) if (watched - stamped).abs() > STAMP_ERROR => stamped,
            (watched, stamped) => watched.or(stamped).unwrap_or(0.0),
        };
        let gpus = self.nodes.get(node).map_or(0.0, |node| node.billed_gpu_watts(&pod.spec.requests));
        let joules =
            (self.nodes.share(node, self.resident(pod, node, now).load, reading, now) + gpus) * seconds.max(0.0);
        let (signals, end) = (
            self.nodes.get(node).map(|node| node.signals.current_or(&Signals::default(), now)),
            ran.map_or(now, |ran| ran.1),
        );
        signals.unwrap_or_default().footprint(joules, end - seconds, end)
    }

    /// Changes what is known of one pod or reserved for it, and keeps the nodes and the waiting pods in step.
    fn change(&mut self, key: &Key, now: Time, change: impl FnOnce(&mut Self)) {
        let (from, batch) = (self.node_of(key).cloned(), self.pod(key).and_then(|pod| pod.batch.clone()));
        self.pods.backlog -= self.part_in_backlog(key);
        change(self);
        self.pods.index_batch(key, batch);
        self.pods.backlog += self.part_in_backlog(key);
        let to = self.node_of(key).map(|node| match self.reservations.get(key) {
            Some(reservation) => (node.clone(), reservation.resident.clone()),
            None => (node.clone(), self.resident(&self.pods.known[key].pod, node, now)),
        });
        let has_room_kept = self.pod(key).is_some_and(|pod| self.has_room_kept(pod));
        let Pods { known, unplaced, unplanned, parked, turned_away, .. } = &mut self.pods;
        let unbound = known.get(key).filter(|known| known.pod.node.is_none());
        if unbound.is_some_and(|known| known.lapsed || known.pod.nominated.is_some()) {
            parked.insert(key.clone());
        } else {
            parked.remove(key);
        }
        if to.is_none() && unbound.is_some_and(|known| known.pod.is_pending() && !known.lapsed) {
            if unplaced.insert(key.clone()) {
                unplanned
                    .extend(unbound.filter(|known| known.pod.task.is_none() && !has_room_kept).map(|_| key.clone()));
                self.changes.affect_plan = true;
            }
        } else if unplaced.remove(key) {
            unplanned.remove(key);
            self.changes.affect_plan = true;
        }
        let is_stuck = to.is_none()
            && !unplaced.contains(key)
            && unbound.is_some_and(|it| it.pod.turned_away && !it.pod.terminating && !it.pod.daemon);
        let is_news = if is_stuck { turned_away.insert(key.clone()) } else { turned_away.remove(key) };
        self.changes.affect_plan |= is_news && self.nodes.profiles().iter().any(|profile| profile.control().is_some());
        self.changes.affect_plan |= self.nodes.move_resident(key, from.as_ref(), to, now);
    }

    fn part_in_backlog(&self, key: &Key) -> Millicores {
        let waiting = self.pod(key).filter(|pod| pod.is_pending() && !pod.turned_away && self.node_of(key).is_none());
        waiting.map_or(0, |pod| pod.spec.load())
    }
}

/// What a change to a pod says of its node. A task's own controller knows more of its pods.
fn node_report(before: &convert::Pod, after: &convert::Pod) -> Option<(Name, NodeReport)> {
    let node = after.node.clone().filter(|_| after.opted_in && after.task.is_none())?;
    if after.rejected {
        Some((node, NodeReport::Rejected))
    } else {
        (after.ready && !before.ready).then_some((node, NodeReport::Ran))
    }
}
