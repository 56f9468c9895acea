//! One move, from its eviction until its replacement is Ready.

use std::sync::Arc;

use kube::runtime::events::{Event, EventType};
use serde::{Deserialize, Serialize};
use wattplan_cache::Key;
use wattplan_cache::convert::{Attempt, JobRef};
use wattplan_model::{Name, Seconds, Time};
use wattplan_planner::{MoveReason, Outcome};

use crate::controllers::action::{node_reference, pod_reference};
use crate::controllers::workloads::Workloads;
use crate::controllers::{ApiError, Context};

/// An eviction that got no clear answer may have been made. The watch would show that within this long.
const DOUBT: Seconds = 15.0;
/// A pod that takes longer than this to stop no longer holds up its move.
const LONGEST_STOP: Seconds = 3600.0;

/// What another operator needs to follow a move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveRecord {
    pub owner: Name,
    pub pod: Key,
    pub uid: Name,
    pub from: Name,
    pub to: Name,
    pub reason: MoveReason,
    pub began: Time,
}

impl MoveRecord {
    pub fn placement_reason(&self) -> String {
        format!("it replaces {}, which wattplan moved here from {}", self.pod.name, self.from)
    }
}

pub struct UnderWay {
    pub record: MoveRecord,
    /// For a task: its job and its next attempt.
    task: Option<(JobRef, Attempt)>,
    has_restarted: bool,
    /// When the evicted pod was last seen.
    lingered: Time,
    eviction: Eviction,
    /// The replacement has been seen on its node.
    landed: bool,
}

enum Eviction {
    Asked,
    Refused(ApiError),
    /// Since then, and for this cause, it is not known whether the pod was evicted.
    InDoubt(Time, String),
    Made,
}

impl UnderWay {
    pub fn new(record: MoveRecord, workloads: &Workloads) -> Self {
        let task = Attempt::from_pod_name(&record.pod.name).and_then(|attempt| {
            let job = workloads.running.values().map(|job| &job.id).find(|job| attempt.pod(job) == record.pod)?;
            Some((job.clone(), Attempt { number: attempt.number.saturating_add(1), ..attempt }))
        });
        Self { lingered: record.began, record, task, has_restarted: false, eviction: Eviction::Asked, landed: false }
    }

    pub fn resumed(self, was_evicted: bool, now: Time) -> Self {
        let eviction = if was_evicted {
            Eviction::Made
        } else {
            Eviction::InDoubt(now, "wattplan stopped before it had evicted the pod".into())
        };
        Self { eviction, ..self }
    }

    pub fn take_answer(&mut self, result: Result<(), ApiError>, cx: &mut Context) {
        match result {
            Ok(()) => self.evicted(cx),
            Err(error) if error.code.is_some_and(|code| code < 500) => self.eviction = Eviction::Refused(error),
            Err(error) => self.eviction = Eviction::InDoubt(cx.now, error.message),
        }
    }

    /// Returns whether the move goes on.
    pub fn reconcile(&mut self, workloads: &mut Workloads, cx: &mut Context) -> bool {
        self.restart_task(workloads, cx);
        self.outcome(workloads, cx).map(|(outcome, detail)| self.end(outcome, &detail, cx)).is_none()
    }

    fn evicted(&mut self, cx: &mut Context) {
        self.eviction = Eviction::Made;
        let MoveRecord { pod, uid, from, to, reason, .. } = &self.record;
        cx.metrics.evictions.with_label_values(&[reason.name()]).inc();
        cx.event(
            &pod_reference(pod, uid),
            EventType::Normal,
            "Moving",
            &format!("from {from} to {to}, because {reason}"),
        );
    }

    /// Starts a task's next attempt in the reserved room, as soon as its job allows and before any plan sees it.
    fn restart_task(&mut self, workloads: &mut Workloads, cx: &mut Context) {
        if let Some((id, attempt)) = self.task.as_ref().filter(|_| !self.has_restarted)
            && let Some(job) = workloads.get(id).filter(|job| job.needs(*attempt))
            && let Some(node) = cx.cache.nodes.get(&self.record.to).cloned()
            && job.start((attempt.stage, attempt.index), &node, self.record.placement_reason(), cx)
        {
            self.has_restarted = true;
            cx.cache.end_move(&self.record.owner, cx.now);
            workloads.give_turn(&id.key);
        }
    }

    /// How the move has ended, if it has, and a detail for its Event.
    fn outcome(&mut self, workloads: &mut Workloads, cx: &mut Context) -> Option<(Outcome, String)> {
        let victim = cx.cache.bound(&self.record.pod).filter(|pod| pod.uid == self.record.uid);
        if victim.is_some() {
            self.lingered = cx.now.min(self.record.began + LONGEST_STOP);
        }
        match &self.eviction {
            Eviction::Asked => return None,
            Eviction::Refused(error) => return Some((Outcome::Refused, error.to_string())),
            Eviction::InDoubt(since, cause) if victim.is_some_and(|pod| !pod.terminating) => {
                return (cx.now - since > DOUBT).then(|| (Outcome::Refused, cause.clone()));
            }
            Eviction::InDoubt(..) => self.evicted(cx),
            Eviction::Made => {}
        }
        let target = cx.cache.move_target(&self.record.owner);
        let replacement = match &self.task {
            Some((job, attempt)) => cx.cache.bound(&attempt.pod(job)),
            None => target
                .and_then(|it| it.replacement.as_ref())
                .and_then(|(pod, uid)| cx.cache.bound(pod).filter(|it| it.uid == *uid)),
        };
        if let Some((node, pod)) = replacement.and_then(|pod| Some((pod.node.as_ref()?, pod))) {
            // Where kube-scheduler never looked at the destination, any node that has room for it is as good.
            let has_room = cx.cache.nodes.get(node).is_some_and(|it| it.cpu_use() <= it.threshold_cpu());
            let is_as_good = target.is_some_and(|it| it.unsampled) && *node != self.record.from && has_room;
            if *node != self.record.to && !is_as_good {
                return Some((Outcome::Strayed, format!("its replacement went to {node}")));
            }
            self.landed = true;
            if pod.ready {
                return Some((Outcome::Arrived, format!("its replacement {} is Ready on {node}", pod.name)));
            }
        } else if self
            .task
            .as_ref()
            .is_some_and(|(id, attempt)| workloads.get(id).is_none_or(|job| !job.needs(*attempt)))
        {
            let outcome = if self.landed { Outcome::Arrived } else { Outcome::Refused };
            return Some((outcome, "its task has ended, or its job has stopped".into()));
        }
        (cx.now - self.lingered > cx.settings.move_timeout)
            .then(|| (Outcome::Failed, "no replacement became Ready".into()))
    }

    fn end(&self, outcome: Outcome, detail: &str, cx: &mut Context) {
        let MoveRecord { owner, pod, uid, from, to, .. } = &self.record;
        cx.cache.end_move(owner, cx.now);
        Arc::make_mut(&mut cx.history.moves).end(owner, outcome, cx.now, &cx.settings.policy.moves);
        cx.metrics.moves.with_label_values(&[outcome.name()]).inc();
        let (type_, reason) = match outcome {
            Outcome::Arrived => (EventType::Normal, "Moved"),
            Outcome::Refused => (EventType::Normal, "MoveRefused"),
            Outcome::Strayed => (EventType::Warning, "MoveStrayed"),
            Outcome::Failed => (EventType::Warning, "MoveFailed"),
        };
        let note = Some(format!("pod {pod}, bound for {to}: {detail}"));
        // Events that differ only in their notes are folded into one.
        let secondary = Some(pod_reference(pod, uid));
        cx.publish(
            &node_reference(from),
            Event { type_, reason: reason.into(), note, action: "Move".into(), secondary },
        );
    }
}
