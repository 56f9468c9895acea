//! The cluster as its watches show it, reduced to small structs.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use kube::core::DeserializeGuard;
use parking_lot::RwLock;
use rustc_hash::{FxHashMap, FxHashSet};
use wattplan_planner::model::{
    DisruptionBudget, Job, Joules, Labels, Millicores, Name, Node, PendingPod, Quota, Resident, Snapshot, Stage, Time,
};

use super::nodes::Reading;
use super::promises::Promises;
use super::steering::Steering;
use super::{Key, Nodes, TaskPod, task_pod, uid};
use crate::telemetry::sources::Usage;
use wattplan_api::{EnergyJob, NodeProfile};
use wattplan_cache::convert::{self, Catalog};

/// The latest of each job that has changed. `None` is one that is gone.
pub type JobNews = FxHashMap<Key, Option<DeserializeGuard<EnergyJob>>>;
pub type ProfileNews = BTreeMap<Name, DeserializeGuard<NodeProfile>>;

/// A pod's own times are in whole seconds. Ours are finer, and are used where they agree with its to this much.
const STAMP_ERROR: f64 = 2.0;

pub struct State {
    pub nodes: Nodes,
    pub(super) catalog: Arc<RwLock<Catalog>>,
    /// Counts changes to the catalog.
    pub catalog_version: u64,
    pub(super) namespaces: Arc<FxHashMap<Name, Labels>>,
    pub profiles: ProfileNews,
    /// The jobs that the operator runs, by UID, with every task waiting.
    jobs: FxHashMap<Name, Arc<Job>>,
    /// The pods that have not ended.
    pub(super) pods: FxHashMap<Key, Known>,
    pub(super) promises: Promises,
    /// By the owner of the pod that is being moved.
    pub(super) steering: FxHashMap<Name, Steering>,
    pub(super) disruption_budgets: BTreeMap<Key, DisruptionBudget>,
    pub(super) quotas: BTreeMap<Key, Quota>,
    /// By node.
    pub(super) addresses: FxHashMap<Name, Vec<String>>,
    pub(super) usage: Arc<Usage>,
    /// The opted-in pods that wait for a plan to find them a node.
    pub(super) unplaced: FxHashSet<Key>,
    /// Those of them that no plan has yet considered.
    unplanned: FxHashSet<Key>,
    /// The load of the pods that kube-scheduler has yet to try, and that hold no room.
    pub(super) backlog: Millicores,
    job_news: JobNews,
    task_news: Vec<Arc<TaskPod>>,
    /// Something has changed that could change the plan.
    pub outdated: bool,
    /// An answer to `filter` may name a node that was not offered.
    pub answers_are_open: bool,
    /// Until then a watch may be behind.
    pub(super) in_doubt_until: Time,
}

pub(super) struct Known {
    pub uid: Name,
    pub pod: convert::Pod,
    /// Where it will run, by its pin or a nomination, while it has no node.
    pub heading: Option<Name>,
    /// kube-scheduler has tried it, and found it no node.
    pub turned_away: bool,
    /// Plans leave it out: it did not take up a promise, or is unlikely to be offered a planned node.
    pub lapsed: bool,
    task: Option<Arc<TaskPod>>,
    /// Its node's meter when we first saw it there.
    reading: Option<Reading>,
}

impl State {
    pub(super) fn new(catalog: Arc<RwLock<Catalog>>) -> Self {
        Self {
            nodes: Nodes::default(),
            catalog,
            catalog_version: 0,
            namespaces: Arc::default(),
            profiles: ProfileNews::new(),
            jobs: FxHashMap::default(),
            pods: FxHashMap::default(),
            promises: Promises::default(),
            steering: FxHashMap::default(),
            disruption_budgets: BTreeMap::new(),
            quotas: BTreeMap::new(),
            addresses: FxHashMap::default(),
            usage: Arc::default(),
            unplaced: FxHashSet::default(),
            unplanned: FxHashSet::default(),
            backlog: 0,
            job_news: JobNews::default(),
            task_news: Vec::new(),
            outdated: true,
            answers_are_open: false,
            in_doubt_until: 0.0,
        }
    }

    pub(super) fn has_news(&self) -> bool {
        self.outdated || !self.job_news.is_empty() || !self.task_news.is_empty()
    }

    /// What has happened to jobs and to their pods since this was last called.
    pub fn take_news(&mut self) -> (JobNews, Vec<Arc<TaskPod>>) {
        (mem::take(&mut self.job_news), mem::take(&mut self.task_news))
    }

    pub(super) fn put_job_news(&mut self, key: Key, job: Option<DeserializeGuard<EnergyJob>>) {
        self.job_news.insert(key, job);
    }

    /// The nodes, with no waiting work.
    pub fn snapshot(&self, now: Time) -> Snapshot {
        let (nodes, quotas) = (self.nodes.all().to_vec(), self.quotas.values().cloned().collect());
        Snapshot { now, nodes, namespaces: self.namespaces.clone(), quotas, ..Snapshot::default() }
    }

    /// The pods that wait for a plan, each with its UID.
    pub fn unplaced(&self, now: Time) -> Vec<(PendingPod, Name)> {
        let known = self.unplaced.iter().map(|key| &self.pods[key]);
        let wanted = known.filter(|known| {
            known.pod.task.as_ref().is_none_or(|task| self.jobs.get(&task.job).is_some_and(|job| !job.suspended))
        });
        wanted.map(|known| (self.pending(&known.pod, now), known.uid.clone())).collect()
    }

    /// Whether this very pod still waits for a plan.
    pub fn is_unplaced(&self, key: &Key, uid: &str) -> bool {
        self.unplaced.contains(key) && &*self.pods[key].uid == uid
    }

    /// How many pods have arrived that no plan has considered.
    pub fn unplanned(&self) -> usize {
        self.unplanned.len()
    }

    pub fn mark_planned(&mut self, key: &Key) {
        self.unplanned.remove(key);
    }

    /// A pod as work that waits.
    pub fn pending(&self, pod: &convert::Pod, now: Time) -> PendingPod {
        let pending = pod.pending(&self.catalog.read(), now);
        match self.stage_of(pod) {
            Some((job, stage)) => {
                PendingPod { load: stage.load, task: Some(stage.estimate.clone()), deadline: job.deadline, ..pending }
            }
            None => pending,
        }
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs.values()
    }

    /// Gives a job's pods their estimate and load. `None` forgets the job.
    pub fn set_job<'a>(&mut self, uid: &Name, job: Option<Arc<Job>>, pods: impl Iterator<Item = &'a Key>, now: Time) {
        match job {
            Some(job) => self.jobs.insert(uid.clone(), job),
            None => self.jobs.remove(uid),
        };
        pods.for_each(|pod| self.refresh(pod, now));
        self.outdated = true;
    }

    /// Works out afresh what a pod means to its node.
    pub fn refresh(&mut self, pod: &Key, now: Time) {
        self.change(pod, now, |_| ());
    }

    pub(super) fn stage_of(&self, pod: &convert::Pod) -> Option<(&Job, &Stage)> {
        let task = pod.task.as_ref()?;
        let job = self.jobs.get(&task.job)?;
        Some((job, job.stages.iter().find(|stage| stage.kind == task.stage)?))
    }

    pub(super) fn put_node(&mut self, node: Node, now: Time) {
        self.outdated |= self.nodes.put(node, now);
    }

    /// Takes in a pod, with what [`super::Cluster::reduce`] made of it.
    pub fn put_pod(&mut self, key: &Key, pod: &core::Pod, reduced: Option<convert::Pod>, now: Time) {
        let (uid, mut task) = (uid(&pod.metadata), TaskPod::of(pod));
        let owner = |task: Option<&TaskPod>| task.and_then(|pod| pod.task.clone());
        let is_another = |known: &Known| known.uid != uid || owner(known.task.as_deref()) != owner(task.as_ref());
        if self.pods.get(key).is_some_and(is_another) {
            self.remove_pod(key, now);
        }
        if let Some(task) = &mut task {
            task.spec = reduced.as_ref().map(|pod| pod.spec.clone());
            task.modelled = reduced.as_ref().is_some_and(|pod| pod.opted_in && pod.modelled);
            task.running_since = reduced.as_ref().and_then(|pod| pod.running_since);
            if let (Some(_), Some(pod)) = (&task.outcome, &reduced) {
                task.joules = self.energy(key, pod, task.ran, now);
            }
        }
        let task = task.map(Arc::new);
        if self.pods.get(key).is_none_or(|known| known.task != task) {
            self.task_news.extend(task.clone());
        }

        // A gated pod may wait for ever, so its pin holds no room.
        let pin = reduced.as_ref().filter(|pod| pod.task.is_some() && pod.is_pending()).and(task_pod::pin(pod));
        let heading = pin.or(task_pod::nomination(pod)).map(Name::from);
        self.change(key, now, |state| {
            let before = state.pods.remove(key);
            let reduced = reduced.filter(|pod| !pod.ended);
            let needs_room = heading.is_none() && reduced.as_ref().is_some_and(convert::Pod::is_pending);
            if !needs_room {
                state.promises.settle(key, &uid);
            }
            let Some(reduced) = reduced else { return };
            let reading = before.as_ref().and_then(|before| before.reading);
            let known = Known {
                uid,
                heading: heading.filter(|_| reduced.node.is_none() && !reduced.terminating),
                turned_away: task_pod::is_turned_away(pod),
                lapsed: before.is_some_and(|before| before.lapsed),
                task,
                reading: reading.or_else(|| state.nodes.read(reduced.node.as_ref()?, now)),
                pod: reduced,
            };
            state.pods.insert(key.clone(), known);
        });
        if let Some(known) = self.pods.get(key).filter(|_| self.unplaced.contains(key) && !self.steering.is_empty()) {
            self.steer(key, &known.uid.clone(), &known.pod.clone(), None, now);
        }
    }

    pub(super) fn remove_pod(&mut self, key: &Key, now: Time) {
        let Some(known) = self.pods.get(key) else { return };
        if let Some(task) = &known.task {
            let joules = self.energy(key, &known.pod, task.ran, now);
            self.task_news.push(Arc::new(TaskPod { joules, ..task.gone() }));
        }
        self.change(key, now, |state| {
            if let Some(known) = state.pods.remove(key) {
                state.promises.settle(key, &known.uid);
            }
        });
    }

    /// The energy of a pod that has just been seen to end.
    fn energy(&self, key: &Key, pod: &convert::Pod, ran: Option<(Time, Time)>, now: Time) -> Joules {
        let Some(node) = &pod.node else { return 0.0 };
        let reading = self.pods.get(key).and_then(|known| known.reading);
        let watched = reading.map(|reading| now - reading.at);
        let seconds = match (watched, ran.map(|(start, end)| end - start)) {
            (Some(watched), Some(stamped)) if (watched - stamped).abs() > STAMP_ERROR => stamped,
            (watched, stamped) => watched.or(stamped).unwrap_or(0.0),
        };
        self.nodes.share(node, self.resident(pod, node, now).load, reading, now) * seconds.max(0.0)
    }

    /// Changes what is known of one pod or promised to it, and keeps the nodes and the waiting pods in step.
    pub(super) fn change(&mut self, key: &Key, now: Time, change: impl FnOnce(&mut Self)) {
        let from = self.seat(key).cloned();
        self.backlog -= self.part_in_backlog(key);
        change(self);
        self.backlog += self.part_in_backlog(key);
        let to = self.seat(key).map(|node| match self.promises.get(key) {
            Some(promise) => (node.clone(), promise.resident.clone()),
            None => (node.clone(), self.resident(&self.pods[key].pod, node, now)),
        });
        if to.is_none() && self.pods.get(key).is_some_and(|known| known.pod.is_pending() && !known.lapsed) {
            if self.unplaced.insert(key.clone()) {
                self.unplanned.insert(key.clone());
                self.outdated = true;
            }
        } else if self.unplaced.remove(key) {
            self.unplanned.remove(key);
            self.outdated = true;
        }
        self.outdated |= self.nodes.reseat(key, from.as_ref(), to, now);
    }

    fn part_in_backlog(&self, key: &Key) -> Millicores {
        let waiting = self.pods.get(key).filter(|known| known.pod.is_pending() && !known.turned_away);
        waiting.filter(|_| self.seat(key).is_none()).map_or(0, |known| known.pod.spec.load())
    }

    /// The node on which a pod holds room.
    pub(super) fn seat(&self, key: &Key) -> Option<&Name> {
        let known = || self.pods.get(key).and_then(|known| known.pod.node.as_ref().or(known.heading.as_ref()));
        self.promises.get(key).map(|promise| &promise.node).or_else(known)
    }

    /// What a pod means to the node that it is on.
    pub(super) fn resident(&self, pod: &convert::Pod, node: &str, now: Time) -> Resident {
        let mut resident = self.stage_of(pod).map_or_else(
            || pod.resident(None),
            |(_, stage)| {
                let duration = self.nodes.duration(&stage.estimate, Some(node));
                Resident { load: stage.load, ..pod.resident(Some(pod.running_since.unwrap_or(now) + duration)) }
            },
        );
        resident.measure(self.pod_sample(&Key::of_resident(&resident), node, now));
        resident
    }
}
