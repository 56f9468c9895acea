//! A job's status: what it says, when it is written, and the Events and counts that follow from a write.

use std::sync::Arc;
use std::time::Instant;

use kube::core::DeserializeGuard;
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use tokio::sync::Semaphore;
use wattplan_planner::model::{Seconds, StageKind, Time};
use wattplan_planner::{Outlook, Wait};

use super::{Rehearsal, Run};
use crate::cluster::{JobRef, Writer, code, explain, uid};
use crate::operator::conditions::{self, holds, stamp};
use crate::operator::{Context, backoff};
use wattplan_api::names::condition::{ACCEPTED, COMPLETE, DEADLINE_AT_RISK, DEADLINE_MISSED, FAILED, PODS_REFUSED};
use wattplan_api::{Energy, EnergyJob, EnergyJobStatus, Phase, StageStatus};

/// The least time between writes that carry outcomes, on which tasks wait.
const PROMPT: Seconds = 0.1;
/// The least time before a write that only informs.
const LEISURELY: Seconds = 1.0;
/// A write costs the API server in proportion to the job's spec. The next waits this many times as long as it took.
const REST_FACTOR: f64 = 3.0;
/// A forecast is replaced when a time in it is off by this share of what remains, or by `LEAST_DRIFT`.
const DRIFT_SHARE: f64 = 0.1;
const LEAST_DRIFT: Seconds = 10.0;
/// The counts of nodes in a reason change with every pod in the cluster, so they are refreshed only this often.
const REASON_LIFE: Seconds = 30.0;

/// What a plan says of a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    pub outlook: Outlook,
    pub wait: Option<Wait>,
}

impl Forecast {
    fn latest_start(&self) -> Option<Time> {
        if let Some(Wait::Held { until }) = self.wait { Some(until) } else { None }
    }

    /// Whether it is so like `other` that it is not worth a write.
    fn is_like(&self, other: &Self, now: Time) -> bool {
        let near = |a: Option<Time>, b: Option<Time>| match a.zip(b) {
            Some((a, b)) => (a - b).abs() <= LEAST_DRIFT.max(DRIFT_SHARE * (a.min(b) - now)),
            None => a == b,
        };
        let gist = |it: &Self| (it.outlook.at_risk, it.outlook.level, it.wait.as_ref().map(std::mem::discriminant));
        gist(self) == gist(other)
            && near(self.outlook.predicted_finish, other.outlook.predicted_finish)
            && near(self.latest_start(), other.latest_start())
    }
}

pub(super) struct Report {
    /// The status that the API server has, at `version` of the job.
    written: EnergyJobStatus,
    version: String,
    /// The status that the write in flight replaces.
    replacing: Option<EnergyJobStatus>,
    /// When the last write ended, and the least time from then until the next.
    rest: (Time, Seconds),
    errors: u32,
    /// A write has shown that the job is deleted, though its watch has yet to.
    gone: bool,
    forecast: Option<(Forecast, Time)>,
    first_pod: Option<Time>,
    has_run: bool,
    /// The last failure of a task, and whether an Event has told of it.
    failure: Option<(String, bool)>,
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
            forecast: None,
            first_pod: None,
            failure: None,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.gone || self.written.phase.is_final()
    }

    pub fn is_held_from_the_start(&self) -> bool {
        self.first_pod.is_none() && self.forecast.as_ref().is_some_and(|(it, _)| it.latest_start().is_some())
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
    job: JobRef,
    version: String,
    status: EnergyJobStatus,
}

pub struct Written {
    took: Seconds,
    result: WriteResult,
}

enum WriteResult {
    Done(Box<EnergyJobStatus>, String),
    /// The job had changed, to this.
    Overtaken(Box<DeserializeGuard<EnergyJob>>),
    Gone,
    Failed(String),
}

impl StatusWrite {
    pub async fn send(self, writer: Writer, permits: Arc<Semaphore>) -> Written {
        let (_permit, began) = (permits.acquire().await, Instant::now());
        let result = match writer.replace_status(&self.job, &self.version, &self.status).await {
            Ok(version) => Ok(WriteResult::Done(Box::new(self.status), version)),
            Err(error) if code(&error) == Some(409) => writer.get_job(&self.job.key).await.map(|job| {
                if uid(job.meta()) == self.job.uid { WriteResult::Overtaken(Box::new(job)) } else { WriteResult::Gone }
            }),
            Err(error) => Err(error),
        };
        let result = result.unwrap_or_else(|error| match code(&error) {
            Some(404) => WriteResult::Gone,
            _ => WriteResult::Failed(explain(&error)),
        });
        Written { took: began.elapsed().as_secs_f64(), result }
    }
}

impl Run {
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

    /// Takes in what a plan says, and tells whether the status should change.
    pub fn set_forecast(&mut self, forecast: Forecast, cx: &mut Context) -> bool {
        let now = cx.now;
        let stands = self.report.forecast.as_ref().is_some_and(|(old, made)| {
            old.is_like(&forecast, now) && (old.wait == forecast.wait || !cx.is_past(made + REASON_LIFE))
        });
        if !stands {
            self.report.forecast = Some((forecast, now));
        }
        !stands
    }

    /// Takes in a status that the API server had at `version`.
    pub(super) fn absorb(&mut self, status: EnergyJobStatus, version: String, cx: &mut Context) {
        // The versions of one resource are numbers that rise. A watch can be behind the answers to our writes.
        if (version.len(), &version) <= (self.report.version.len(), &self.report.version) {
            return;
        }
        cx.replan |= !same_outcomes(&status, &self.report.written);
        self.known.merge(&status);
        self.recorded.merge(&status);
        self.joules = self.joules.max(status.energy.unwrap_or_default().modelled_joules as f64);
        (self.report.written, self.report.version) = (status, version);
    }

    /// The write that is due, if any.
    pub fn next_write(&mut self, cx: &mut Context) -> Option<StatusWrite> {
        let (rested_from, rest) = self.report.rest;
        if self.is_writing() || self.report.is_closed() || !cx.is_past(rested_from + rest) {
            return None;
        }
        let (status, old) = (self.status(cx), &self.report.written);
        let pressing = !same_outcomes(&status, old) || status.phase != old.phase || status.start_time != old.start_time;
        if status == *old || !pressing && !cx.is_past(rested_from + LEISURELY) {
            return None;
        }
        self.report.replacing = Some(old.clone());
        Some(StatusWrite { job: self.id.clone(), version: self.report.version.clone(), status })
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

    fn status(&self, cx: &mut Context) -> EnergyJobStatus {
        let (spec, report) = (&self.object.spec, &self.report);
        let [map, reduce] = [StageKind::Map, StageKind::Reduce].map(|kind| {
            let live = self.pods.keys().filter(|&&attempt| attempt.stage == kind && !self.known.closes(attempt));
            Some(self.known.status(kind, live.count() as u32, spec.backoff_limit_per_task)).filter(|it| it.total > 0)
        });
        let sum = |count: fn(&StageStatus) -> u32| map.iter().chain(&reduce).map(count).sum::<u32>();
        let (succeeded, total) = (sum(|stage| stage.succeeded), sum(|stage| stage.total));
        let phase = match () {
            () if succeeded == total => Phase::Succeeded,
            () if self.doomed || sum(|stage| stage.failed) > 0 => Phase::Failed,
            () if spec.suspend => Phase::Suspended,
            () if report.has_run => Phase::Running,
            () => Phase::Queued,
        };
        let mut status = EnergyJobStatus {
            phase,
            observed_generation: self.object.metadata.generation,
            start_time: report.written.start_time.clone().or(report.first_pod.map(stamp)),
            progress: Some(format!("{succeeded}/{total}")),
            map,
            reduce,
            deadline: self.model.deadline.map(stamp),
            energy: (self.joules > 0.0 || phase.is_final())
                .then(|| Energy { modelled_joules: self.joules.round() as i64 }),
            ..report.written.clone()
        };
        status.conditions.retain(|condition| condition.type_ != ACCEPTED);
        if phase.is_final() {
            self.describe_end(&mut status, cx.now)
        } else {
            self.describe_outlook(&mut status, cx.now)
        }
        self.describe_deadline(&mut status, cx);
        status
    }

    fn describe_end(&self, status: &mut EnergyJobStatus, now: Time) {
        status.completion_time = Some(stamp(now));
        (status.predicted_finish, status.latest_start, status.queue_level, status.waiting_reason) = Default::default();
        status
            .map
            .iter_mut()
            .chain(&mut status.reduce)
            .for_each(|stage| stage.waiting += std::mem::take(&mut stage.active));
        let list = &mut status.conditions;
        conditions::clear(list, PODS_REFUSED, "Ended", now);
        conditions::clear(list, DEADLINE_AT_RISK, "Ended", now);
        if status.phase == Phase::Succeeded {
            conditions::set(list, COMPLETE, true, "Succeeded", "every task has succeeded", now);
        } else {
            let cause = self.report.failure.as_ref().map(|(failure, _)| format!(": {failure}")).unwrap_or_default();
            conditions::set(
                list,
                FAILED,
                true,
                "BackoffLimitExceeded",
                &format!("a task used up its retries{cause}"),
                now,
            );
        }
    }

    fn describe_outlook(&self, status: &mut EnergyJobStatus, now: Time) {
        // Until our first plan, what the last leader wrote stands.
        if let Some((forecast, _)) = &self.report.forecast {
            status.predicted_finish = forecast.outlook.predicted_finish.map(stamp);
            status.latest_start = forecast.latest_start().map(stamp);
            status.queue_level = forecast.outlook.level.map(|level| level.name().to_owned());
            status.waiting_reason = forecast.wait.as_ref().map(Wait::to_string);
            if forecast.outlook.at_risk {
                let message = "the job is unlikely to end by its deadline";
                conditions::set(&mut status.conditions, DEADLINE_AT_RISK, true, "PredictedLate", message, now);
            } else {
                conditions::clear(&mut status.conditions, DEADLINE_AT_RISK, "OnTime", now);
            }
        }
        if self.launches.gated {
            status.waiting_reason = Some("its pods wait behind scheduling gates".to_owned());
            status.predicted_finish = None;
        }
        if let Some(refusal) = &self.launches.refusal {
            conditions::set(&mut status.conditions, PODS_REFUSED, true, "FailedCreate", refusal, now);
            status.waiting_reason = Some("the API server refuses its pods".to_owned());
            status.predicted_finish = None;
        } else if self.report.first_pod.is_some() {
            conditions::clear(&mut status.conditions, PODS_REFUSED, "Created", now);
        } else if self.rehearsal == Rehearsal::Passed {
            conditions::clear(&mut status.conditions, PODS_REFUSED, "Admitted", now);
        }
    }

    fn describe_deadline(&self, status: &mut EnergyJobStatus, cx: &mut Context) {
        // A job is judged by when its last task ended, which may have been while we were away.
        let ends = self.pods.values().filter_map(|tracked| Some(tracked.pod.ran?.1));
        let ended = ends.reduce(f64::max).filter(|_| status.phase == Phase::Succeeded);
        let known = holds(&status.conditions, DEADLINE_MISSED) && status.deadline == self.report.written.deadline;
        let is_missed = |deadline| known || ended.map_or_else(|| cx.is_past(deadline), |end| end >= deadline);
        let list = &mut status.conditions;
        if self.model.deadline.is_some_and(is_missed) {
            let message = "the job had not ended by its deadline, which stops none of its tasks";
            conditions::set(list, DEADLINE_MISSED, true, "DeadlinePassed", message, cx.now);
            conditions::clear(list, DEADLINE_AT_RISK, "DeadlinePassed", cx.now);
        } else {
            conditions::clear(list, DEADLINE_MISSED, "DeadlineMoved", cx.now);
        }
    }

    /// Tells what a status that has been written changed. A crash can lose an Event, but never repeats one.
    fn announce(&mut self, old: &EnergyJobStatus, new: &EnergyJobStatus, cx: &mut Context) {
        let job = self.object.object_ref(&());
        match (old.phase, new.phase) {
            (Phase::Queued, Phase::Running) => {
                cx.chores.event(&job, EventType::Normal, "Started", "its first task has a node")
            }
            (Phase::Queued | Phase::Running, Phase::Suspended) => {
                cx.chores.event(&job, EventType::Normal, "Suspended", "no more tasks will start");
            }
            (Phase::Suspended, Phase::Queued | Phase::Running) => {
                cx.chores.event(&job, EventType::Normal, "Resumed", "tasks may start again");
            }
            _ => {}
        }
        if let Some((failure, told @ false)) = &mut self.report.failure {
            cx.chores.event(&job, EventType::Warning, "TaskFailed", failure);
            *told = true;
        }
        let arose = |kind: &str| holds(&new.conditions, kind) && !holds(&old.conditions, kind);
        for condition in new.conditions.iter().filter(|condition| arose(&condition.type_)) {
            let severity = if condition.type_ == COMPLETE { EventType::Normal } else { EventType::Warning };
            cx.chores.event(&job, severity, &condition.type_, &condition.message);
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
