//! Jobs and lone pods as workloads: their deadlines, what is learned from them, and the room planned for their pods.

use std::sync::Arc;

use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;
use wattplan_api::names::label;
use wattplan_api::{Duration, Invalid, MAX_TASKS, Timing};
use wattplan_forecast::{Durations, Finished, SetKey};
use wattplan_model::{Name, Node, PendingPod, PodSet, Seconds, Task, Time, Workload};

use crate::convert::{Batch, BatchKind, BatchState, CronSchedule, digest};
use crate::{Cache, Key, Reservation, put};

/// How long planned room waits for the pods of work that has been released.
const ARRIVAL_TIME: Seconds = 15.0;
/// Kubernetes' times are in whole seconds, so work that shows none took about this long.
const BRIEFEST: Seconds = 0.5;

pub type BatchKey = (BatchKind, Key);

#[derive(Default)]
pub(crate) struct Batches {
    all: FxHashMap<BatchKey, Arc<Batch>>,
    pub cron_jobs: FxHashMap<Key, CronSchedule>,
    /// By ID, the fastest node that one of its pods was seen on.
    ran_on: FxHashMap<Name, (Name, f64)>,
    /// By ID, the names under which room is held until its pods appear, and since when. No pod can have such a name.
    pub rooms: FxHashMap<Name, (Arc<[Key]>, Time)>,
}

impl Batch {
    fn set_key(&self) -> SetKey<'_> {
        let stated = self.timing.as_ref().ok().and_then(|timing| timing.estimate).map(Duration::seconds);
        SetKey { kind: &self.history, workload: digest(&self.id), stated }
    }
}

impl Cache {
    pub fn batch(&self, key: &BatchKey) -> Option<&Arc<Batch>> {
        self.batches.all.get(key)
    }

    pub fn batches(&self) -> impl Iterator<Item = (&BatchKey, &Arc<Batch>)> {
        self.batches.all.iter()
    }

    pub fn put_batch(&mut self, key: BatchKey, batch: Option<Batch>) {
        let batch = batch.filter(|_| self.scope().includes(&key.1.namespace)).map(Arc::new);
        let before = put(&mut self.batches.all, key.clone(), batch.clone());
        if let Some(gone) = before.as_ref().filter(|before| batch.as_ref().is_none_or(|batch| batch.id != before.id)) {
            self.batches.ran_on.remove(&gone.id);
        }
        if before.is_some() || batch.is_some() {
            self.changes.batches.insert(key);
        }
    }

    /// Notes the node of a pod that has succeeded.
    pub(crate) fn note_batch_node(&mut self, batch: &BatchKey, node: &str) {
        if let Some((batch, node)) = self.batches.all.get(batch).zip(self.nodes.get(node)) {
            let known = self.batches.ran_on.entry(batch.id.clone()).or_insert((node.name.clone(), 0.0));
            if node.profile.speed > known.1 {
                *known = (node.name.clone(), node.profile.speed);
            }
        }
    }

    /// With its namespace's default, if it is a Job.
    pub fn timing(&self, batch: &Batch) -> Result<Timing, Invalid> {
        let labels = self.namespaces().get(&batch.key.namespace).filter(|_| batch.kind == BatchKind::Job);
        batch.timing.clone()?.or_default(labels.and_then(|labels| labels.get(label::DEADLINE)).map(|value| &**value))
    }

    fn cron_schedule(&self, batch: &Batch) -> Option<&CronSchedule> {
        self.batches.cron_jobs.get(&Key { namespace: batch.key.namespace.clone(), name: batch.cron_job.clone()? })
    }

    /// The deadline that its owner gave it, if that can be read.
    pub fn deadline(&self, batch: &Batch, now: Time) -> Option<Time> {
        let zone = self.cron_schedule(batch).and_then(|schedule| schedule.zone.as_ref());
        self.timing(batch).ok()?.deadline(batch.created.unwrap_or(now), zone.unwrap_or(&TimeZone::UTC))
    }

    /// Unfinished work as the planner sees it. Only that which is `unstarted` has tasks that wait.
    pub fn batch_workload(&self, batch: &Batch, unstarted: bool, durations: &Durations, now: Time) -> Option<Workload> {
        let (template, created, schedule) =
            (batch.template.as_ref()?, batch.created.unwrap_or(now), self.cron_schedule(batch));
        let (due, zone) = batch.scheduled.clone().unwrap_or((created, TimeZone::UTC));
        let next_run = schedule.filter(|it| it.is_exclusive).and_then(|it| it.next_after(due, &zone));
        let tasks = (0..batch.completions.min(MAX_TASKS)).take_while(|_| unstarted).map(|index| Task::new(index, None));
        let set = PodSet {
            holdable: template.holdable
                && batch.completions <= MAX_TASKS
                && batch.cron_job.is_some() == schedule.is_some(),
            is_released_whole: true,
            ..PodSet::new("", template.spec.clone(), durations.estimate(batch.set_key()), tasks.collect())
        };
        Some(Workload {
            namespace: batch.key.namespace.clone(),
            name: batch.key.name.clone(),
            created,
            deadline: self.deadline(batch, now).map(|deadline| deadline.min(next_run.unwrap_or(deadline))),
            suspended: batch.state == BatchState::Suspended,
            parallelism: Some(batch.parallelism),
            pod_sets: vec![set],
        })
    }

    /// Learns from those of these that have succeeded and are not on record, in the order in which they ended.
    pub fn learn_from<'a>(&self, batches: impl Iterator<Item = &'a Batch>, durations: &mut Arc<Durations>) {
        let ended =
            batches.filter(|batch| !durations.has_recorded(batch.set_key())).filter_map(|batch| match batch.state {
                BatchState::Succeeded { start, end } => Some((batch, end - start, end)),
                _ => None,
            });
        let mut ended = Vec::from_iter(ended);
        ended.sort_by(|a, b| a.2.total_cmp(&b.2));
        for (batch, seconds, _) in ended {
            // Work whose pods are gone is taken to have had the fastest node, which never makes it seem short.
            let fastest = || {
                (
                    Name::default(),
                    self.nodes.all().iter().map(|node| node.profile.speed).reduce(f64::max).unwrap_or(1.0),
                )
            };
            let (node, speed) = self.batches.ran_on.get(&batch.id).cloned().unwrap_or_else(fastest);
            let took = (seconds / f64::from(batch.rounds())).max(BRIEFEST);
            Arc::make_mut(durations).record(batch.set_key(), Finished { node: &node, speed, took });
        }
    }

    /// Holds room on each of these nodes, for the reason given, for a pod of work that is being released.
    pub fn keep_room<'a>(
        &mut self,
        id: &Name,
        set: &PodSet,
        nodes: impl Iterator<Item = (&'a Node, String)>,
        now: Time,
    ) {
        let keys = nodes.enumerate().map(|(at, (node, reason))| {
            let key = Key { namespace: set.spec.namespace.clone(), name: format!("{id}#{at}").into() };
            let pod = PendingPod {
                load: set.load,
                task: Some(set.estimate.clone()),
                ..PendingPod::new(key.name.clone(), set.spec.clone(), now)
            };
            self.reserve(&key, Reservation::new(&pod, None, node, reason, now), now);
            key
        });
        let keys: Arc<[Key]> = keys.collect();
        self.batches.rooms.extend((!keys.is_empty()).then(|| (id.clone(), (keys, now))));
    }

    /// Whether the extender has room to give the pod, so that plans need find it none.
    pub(crate) fn has_room_kept(&self, pod: &crate::convert::Pod) -> bool {
        pod.batch.as_ref().is_some_and(|id| self.batches.rooms.contains_key(id))
    }

    /// Gives up the room that no pod has come for.
    pub(crate) fn expire_rooms(&mut self, now: Time) {
        let is_over = |_: &Name, (keys, since): &mut (Arc<[Key]>, Time)| {
            now - *since > ARRIVAL_TIME || keys.iter().all(|key| self.reservations.get(key).is_none())
        };
        for (_, (keys, _)) in Vec::from_iter(self.batches.rooms.extract_if(is_over)) {
            keys.iter().for_each(|key| self.release(key, now));
            self.changes.affect_plan = true;
        }
    }
}
