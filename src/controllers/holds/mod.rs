//! Holds batch/v1 Jobs and lone pods until a plan starts them, and follows their deadlines.
//!
//! Whatever a plan does not hold is released, so work that cannot be planned runs as it would without wattplan.

mod dry_run;
mod notices;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use wattplan_cache::BatchKey;
use wattplan_cache::convert::{Batch, BatchKind, BatchState};
use wattplan_model::{Name, Node, Time, Workload};
use wattplan_planner::Hold;

use self::dry_run::DryRun;
use self::notices::Notices;
use super::action::{pod_reference, reference};
use super::{Context, Write};

/// Each takes memory, and time in every plan. Work past this total is not held.
const MAX_HELD_TASKS: usize = 1_000_000;

#[derive(Default)]
pub struct Holds {
    /// The unfinished work that has a deadline or our mark, in a steady order.
    all: BTreeMap<BatchKey, Followed>,
    held_tasks: usize,
    /// A deadline that passed before then was another operator's to count.
    began: Option<Time>,
}

struct Followed {
    batch: Arc<Batch>,
    /// As its owner gave it.
    deadline: Option<Time>,
    /// It has tasks only while it is held.
    model: Option<Arc<Workload>>,
    dry_run: DryRun,
    is_released: bool,
    notices: Notices,
}

impl Holds {
    /// The work that a plan may hold or start.
    pub fn held(&self) -> impl Iterator<Item = (&BatchKey, &Arc<Workload>)> {
        self.all.iter().filter(|(_, it)| it.tasks() > 0).filter_map(|(key, it)| Some((key, it.model.as_ref()?)))
    }

    pub fn reconcile(&mut self, cx: &mut Context) {
        self.began.get_or_insert(cx.now);
        let changed = mem::take(&mut cx.cache.changes.batches);
        cx.cache.learn_from(changed.iter().filter_map(|key| Some(&**cx.cache.batch(key)?)), &mut cx.history.durations);
        changed.into_iter().for_each(|key| self.observe(key, cx));
    }

    /// Has all work read again, since history or admission has changed.
    pub fn start_afresh(&mut self, cx: &mut Context) {
        self.all.values_mut().for_each(|followed| followed.dry_run = DryRun::Due);
        let keys = Vec::from_iter(cx.cache.batches().map(|(key, _)| key.clone()));
        cx.cache.changes.batches.extend(keys);
    }

    fn observe(&mut self, key: BatchKey, cx: &mut Context) {
        let (batch, mut before) = (cx.cache.batch(&key).cloned(), self.all.remove(&key));
        self.held_tasks -= before.as_ref().map_or(0, Followed::tasks);
        if let Some(gone) = before.take_if(|it| batch.as_ref().is_none_or(|batch| batch.id != it.batch.id)) {
            cx.cache.set_workload(&gone.batch.id, None, [], cx.now);
        }
        let Some(batch) = batch else { return };
        let (deadline, fault) = (cx.cache.deadline(&batch, cx.now), cx.cache.timing(&batch).err());
        if batch.has_ended() || deadline.is_none() && fault.is_none() && !batch.is_marked {
            if let Some(followed) = before {
                cx.cache.set_workload(&batch.id, None, [], cx.now);
                Followed { batch, ..followed }.report_end(cx);
            }
            return;
        }
        let notices = || Notices::new(&batch, deadline.is_some_and(|deadline| Some(deadline) < self.began));
        let (dry_run, is_released, notices) =
            before.map_or_else(|| (DryRun::Due, false, notices()), |it| (it.dry_run, it.is_released, it.notices));
        let is_released = is_released && batch.is_marked;
        let mut followed = Followed { batch, deadline, model: None, dry_run, is_released, notices };
        fault.into_iter().for_each(|fault| followed.report_fault(&fault, cx));
        followed.remodel(MAX_HELD_TASKS - self.held_tasks, cx);
        self.held_tasks += followed.tasks();
        self.all.insert(key, followed);
    }

    /// Acts on what a plan says of one workload, if that is still as it was planned. `starts` has each pod's node.
    pub fn commit<'a>(
        &mut self,
        key: &BatchKey,
        planned: &Arc<Workload>,
        hold: Option<Hold>,
        starts: impl Iterator<Item = (&'a Node, String)>,
        cx: &mut Context,
    ) {
        let is_current =
            |model: &Arc<Workload>| Arc::ptr_eq(model, planned) || super::workloads::starts_alike(model, planned);
        let Some(followed) = self.all.get_mut(key).filter(|it| it.model.as_ref().is_some_and(is_current)) else {
            return;
        };
        if let Some(hold) = hold {
            followed.begin_dry_run(cx);
            return followed.report_hold(hold, cx);
        }
        let starts = Vec::from_iter(starts);
        let reason =
            starts.first().map_or("it should start, and its pods will wait for room".into(), |(node, reason)| {
                format!("planned on {}: {reason}", node.name)
            });
        cx.cache.keep_room(&followed.batch.id, &planned.pod_sets[0], starts.into_iter(), cx.now);
        followed.release(&reason, cx);
        self.observe(key.clone(), cx);
    }

    fn by_id(&mut self, id: &Name, key: &BatchKey) -> Option<&mut Followed> {
        self.all.get_mut(key).filter(|it| it.batch.id == *id)
    }
}

impl Followed {
    fn tasks(&self) -> usize {
        self.model.as_ref().map_or(0, |model| model.pod_sets[0].waiting.len())
    }

    fn remodel(&mut self, allowed_tasks: usize, cx: &mut Context) {
        let waits = self.batch.state == BatchState::Held
            && !self.is_released
            && self.batch.completions as usize <= allowed_tasks;
        let mut model = cx.cache.batch_workload(&self.batch, waits, &cx.history.durations, cx.now);
        model.iter_mut().for_each(|model| self.dry_run.apply(&mut model.pod_sets[0]));
        self.model = model.map(Arc::new);
        // With no estimate, its pods are placed like any others.
        let known = self.model.clone().filter(|model| model.pod_sets[0].estimate.is_known());
        cx.cache.set_workload(&self.batch.id, known, [], cx.now);
        if self.batch.is_marked && self.tasks() == 0 {
            self.release("there is nothing to hold it for", cx);
        }
    }

    fn release(&mut self, reason: &str, cx: &mut Context) {
        if !mem::replace(&mut self.is_released, true) {
            cx.write(self.reference(), Write::Release);
            self.report_release(reason, cx);
        }
    }

    fn reference(&self) -> ObjectReference {
        let Batch { key, id, .. } = &*self.batch;
        match self.batch.kind {
            BatchKind::Pod => pod_reference(key, id),
            BatchKind::Job => ObjectReference {
                namespace: Some(key.namespace.to_string()),
                ..reference("batch/v1", "Job", &key.name, id)
            },
        }
    }
}
