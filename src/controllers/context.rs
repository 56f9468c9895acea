//! What every controller reads, and where it puts its actions.

use std::collections::BTreeMap;
use std::sync::Arc;

use backon::{BackoffBuilder, ExponentialBuilder};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType};
use rustc_hash::FxHashMap;
use wattplan_cache::convert::{Outcome, TaskPod};
use wattplan_cache::{Cache, Key};
use wattplan_model::{Name, Seconds, Time};
use wattplan_planner::{Policy, Stop};

use super::action::pod_reference;
use super::{Action, History, Write};
use crate::bmc;
use crate::telemetry::Metrics;

/// After a failure: from 1 s, doubling to about a minute.
pub const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(std::time::Duration::from_secs(64)).without_max_times();

pub struct Settings {
    pub policy: Policy,
    pub seed: u64,
    /// The limits of a search that starts now.
    pub stop: Box<dyn Fn() -> Stop + Send + Sync>,
    /// Plan, but write nothing.
    pub shadow: bool,
    /// Keep each task's pod until its outcome is recorded.
    pub finalizer: bool,
    /// Create a task's pod on its node, where kube-scheduler has nothing to add.
    pub direct_start: bool,
    pub lost_node_timeout: Seconds,
    /// How long a replacement has to become Ready, once the evicted pod has gone.
    pub move_timeout: Seconds,
}

pub struct Context {
    pub cache: Cache,
    pub history: History,
    pub settings: Arc<Settings>,
    pub metrics: Arc<Metrics>,
    pub now: Time,
    /// The nodes that hold tasks and are unready or gone, and since when.
    pub down: FxHashMap<Name, Time>,
    /// By node, why its BMC cannot be relied on.
    pub bmc_faults: BTreeMap<Name, bmc::Error>,
    /// Until then a watch may be behind.
    pub in_doubt_until: Time,
    /// When to plan again at the latest.
    pub replan_at: Option<Time>,
    pub actions: Vec<Action>,
}

impl Context {
    pub fn replan_by(&mut self, time: Time) {
        self.replan_at = Some(self.replan_at.map_or(time, |other| other.min(time)));
    }

    pub fn replan_if(&mut self, has_changed: bool) {
        if has_changed {
            self.replan_by(self.now);
        }
    }

    pub fn write(&mut self, object: ObjectReference, write: Write) {
        self.actions.push(Action::Write(object, write));
    }

    pub fn write_pod(&mut self, pod: &Key, uid: &str, write: Write) {
        self.write(pod_reference(pod, uid), write);
    }

    /// Lets a pod vanish.
    pub fn release(&mut self, pod: &TaskPod) {
        if pod.guarded {
            self.write_pod(&pod.key, &pod.uid, Write::Finalizer(false));
        }
    }

    /// Stops and releases a pod that its job has no more use for. One that ran to its own end stays, for its logs.
    pub fn dismiss(&mut self, pod: &TaskPod) {
        if pod.deleted_by.is_none() && !matches!(pod.outcome, Some(Outcome::Succeeded | Outcome::Failed(_))) {
            self.write_pod(&pod.key, &pod.uid, Write::Delete(None));
        }
        self.release(pod);
    }

    pub fn event(&mut self, object: &ObjectReference, type_: EventType, reason: &str, note: &str) {
        let (reason, note) = (reason.into(), Some(note.into()));
        self.publish(object, Event { type_, reason, note, action: "Reconcile".into(), secondary: None });
    }

    pub fn publish(&mut self, object: &ObjectReference, event: Event) {
        self.actions.push(Action::Publish(object.clone(), event));
    }
}

/// The wait after this many failures in a row.
pub fn backoff(failures: u32) -> Seconds {
    RETRIES.build().take(failures.clamp(1, 16) as usize).last().unwrap_or_default().as_secs_f64()
}
