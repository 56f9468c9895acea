//! When a job's status is written, and the Events and counts that follow from a write.

use kube::core::DeserializeGuard;
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use wattplan_api::names::condition::{COMPLETE, DEADLINE_MISSED};
use wattplan_api::{EnergyJob, EnergyJobStatus, Phase, StageKind, StageStatus};
use wattplan_cache::convert::JobRef;
use wattplan_model::{Seconds, Time};

use super::JobState;
use crate::controllers::conditions::holds;
use crate::controllers::{Action, ApiError, Context, backoff};

/// The least time between writes that carry outcomes, on which tasks wait.
const PROMPT: Seconds = 0.1;
/// The least time before a write that only informs.
const LEISURELY: Seconds = 1.0;
/// A write costs the API server in proportion to the job's spec. The next waits this many times as long as it took.
const REST_FACTOR: f64 = 3.0;

pub(super) struct Report {
    /// The status that the API server has, at `version` of the job.
    pub written: EnergyJobStatus,
    version: String,
    /// The status that the write in flight replaces.
    replacing: Option<EnergyJobStatus>,
    /// When the last write ended, and the least time from then until the next.
    rest: (Time, Seconds),
    errors: u32,
    /// A write has shown that the job is deleted, though its watch has yet to.
    gone: bool,

    pub first_pod: Option<Time>,
    pub has_run: bool,
    /// The last failure of a task, and whether an Event has told of it.
    pub failure: Option<(String, bool)>,
}

impl Report {
    pub fn new(job: &EnergyJob, written: EnergyJobStatus, now: Time) -> Self {
        Self {
            has_run: written.phase == Phase::Running || written.map.as_ref().is_some_and(|map| map.succeeded > 0),
            written,
            version: job.resource_version().unwrap_or_default(),
            replacing: None,
            rest: (now, 0.0),
            errors: 0,
            gone: false,

            first_pod: None,
            failure: None,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.gone || self.written.phase.is_final()
    }

    /// When the next write may be made: one that carries outcomes, and one that only informs.
    pub fn rest_ends(&self) -> [Time; 2] {
        [self.rest.1, self.rest.1.max(LEISURELY)].map(|rest| self.rest.0 + rest)
    }

    pub fn note_pod(&mut self, bound: bool, now: Time) {
        self.first_pod.get_or_insert(now);
        self.has_run |= bound;
    }

    pub fn note_failure(&mut self, failure: String) {
        self.failure = Some((failure, false));
    }
}

/// A request to replace a job's status.
pub struct StatusWrite {
    pub job: JobRef,
    pub version: String,
    pub status: EnergyJobStatus,
}

pub struct Written {
    pub took: Seconds,
    pub result: WriteResult,
}

pub enum WriteResult {
    Done(Box<EnergyJobStatus>, String),
    /// The job had changed, to this.
    Overtaken(Box<DeserializeGuard<EnergyJob>>),
    Gone,
    Failed(ApiError),
}

impl JobState {
    /// The status that the API server has.
    pub fn written(&self) -> &EnergyJobStatus {
        &self.report.written
    }

    pub fn is_writing(&self) -> bool {
        self.report.replacing.is_some()
    }

    /// Whether a crash now would lose an outcome, but for finalizers.
    pub fn is_ahead_of_record(&self) -> bool {
        !self.report.is_closed() && self.known != self.recorded
    }

    /// Takes in a status that the API server had at `version`.
    pub(super) fn absorb(&mut self, status: EnergyJobStatus, version: String, cx: &mut Context) {
        // The versions of one resource are numbers that rise. A watch can be behind the answers to our writes.
        if (version.len(), &version) <= (self.report.version.len(), &self.report.version) {
            return;
        }
        cx.replan_if(!same_outcomes(&status, &self.report.written));
        self.known.merge(&status);
        self.recorded.merge(&status);
        self.used = Some(super::status::recorded(status.energy))
            .filter(|it| it.joules > self.used.joules.round())
            .unwrap_or(self.used);
        (self.report.written, self.report.version) = (status, version);
    }

    pub(super) fn write_status(&mut self, cx: &mut Context) {
        let [prompt, leisurely] = self.report.rest_ends();
        if self.is_writing() || self.report.is_closed() || cx.now < prompt {
            return;
        }
        let (status, old) = (self.status(cx.now), &self.report.written);
        let pressing = !same_outcomes(&status, old) || status.phase != old.phase || status.start_time != old.start_time;
        if status != *old && (pressing || cx.now >= leisurely) {
            self.report.replacing = Some(old.clone());
            cx.actions.push(Action::WriteStatus(StatusWrite {
                job: self.id.clone(),
                version: self.report.version.clone(),
                status,
            }));
        }
    }

    pub fn wrote(&mut self, Written { took, result }: Written, cx: &mut Context) {
        let replaced = self.report.replacing.take().unwrap_or_default();
        self.report.rest = (cx.now, PROMPT.max(took * REST_FACTOR));
        match result {
            WriteResult::Done(status, version) => {
                self.report.errors = 0;
                self.announce(&replaced, &status, cx);
                self.absorb(*status, version, cx);
            }
            WriteResult::Overtaken(job) => {
                let version = job.resource_version().unwrap_or_default();
                if !job.0.is_ok_and(|job| self.update(job, cx).is_ok()) {
                    // Outcomes must be recorded even so. The watch will report what is wrong with the job.
                    self.report.version = version;
                }
            }
            WriteResult::Gone => self.report.gone = true,
            WriteResult::Failed(cause) => {
                tracing::warn!(job = %self.id.key, "cannot write its status: {cause}");
                self.report.errors += 1;
                self.report.rest.1 = backoff(self.report.errors.min(4));
            }
        }
    }

    /// Tells what a status that has been written changed. A crash can lose an Event, but never repeats one.
    fn announce(&mut self, old: &EnergyJobStatus, new: &EnergyJobStatus, cx: &mut Context) {
        let job = self.object.object_ref(&());
        match (old.phase, new.phase) {
            (Phase::Queued, Phase::Running) => {
                cx.event(&job, EventType::Normal, "Started", "its first task has a node")
            }
            (Phase::Queued | Phase::Running, Phase::Suspended) => {
                cx.event(&job, EventType::Normal, "Suspended", "no more tasks will start");
            }
            (Phase::Suspended, Phase::Queued | Phase::Running) => {
                cx.event(&job, EventType::Normal, "Resumed", "tasks may start again");
            }
            _ => {}
        }
        if let Some((failure, told @ false)) = &mut self.report.failure {
            cx.event(&job, EventType::Warning, "TaskFailed", failure);
            *told = true;
        }
        let arose = |kind: &str| holds(&new.conditions, kind) && !holds(&old.conditions, kind);
        for condition in new.conditions.iter().filter(|condition| arose(&condition.type_)) {
            let severity = if condition.type_ == COMPLETE { EventType::Normal } else { EventType::Warning };
            cx.event(&job, severity, &condition.type_, &condition.message);
        }
        if arose(DEADLINE_MISSED) {
            cx.metrics.deadlines.with_label_values(&["missed"]).inc();
        } else if arose(COMPLETE) && new.deadline.is_some() && !holds(&new.conditions, DEADLINE_MISSED) {
            cx.metrics.deadlines.with_label_values(&["met"]).inc();
        }
    }
}

fn same_outcomes(a: &EnergyJobStatus, b: &EnergyJobStatus) -> bool {
    let blank = StageStatus::default();
    [StageKind::Map, StageKind::Reduce].into_iter().all(|kind| {
        let [a, b] = [a, b].map(|status| status.stage(kind).unwrap_or(&blank));
        (&a.succeeded_indexes, &a.retries) == (&b.succeeded_indexes, &b.retries)
    })
}
