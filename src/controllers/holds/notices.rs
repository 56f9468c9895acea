//! What the owners of Jobs and lone pods are told, and what is counted of their deadlines.

use std::mem;

use kube::runtime::events::EventType;
use serde_json::json;
use wattplan_api::Invalid;
use wattplan_api::names::annotation;
use wattplan_cache::convert::{Batch, BatchState, timestamp};
use wattplan_model::{Seconds, Time};
use wattplan_planner::Hold;

use super::{Followed, Holds};
use crate::controllers::{Context, Write};

/// The latest start that is shown is replaced when it is off by this share of what remains, and by this long.
const DRIFT_SHARE: f64 = 0.1;
const LEAST_DRIFT: Seconds = 30.0;
/// The expected start moves with every job ahead of it, which is not worth a write for each.
const LEAST_EXPECTED_DRIFT: Seconds = 1800.0;

/// What has been said.
pub(super) struct Notices {
    latest_start: Option<Time>,
    expected_start: Option<Time>,
    fault: bool,
    missed: bool,
}

impl Notices {
    pub fn new(batch: &Batch, missed: bool) -> Self {
        Self { latest_start: batch.shown_start, expected_start: None, fault: false, missed }
    }
}

impl Holds {
    /// Reports the deadlines that have passed, and returns how many that are still ahead are at risk.
    pub fn check_deadlines(&mut self, cx: &mut Context) -> usize {
        let mut at_risk = 0;
        for followed in self.all.values_mut() {
            match followed.deadline {
                Some(deadline) if cx.now >= deadline => followed.report_miss(cx),
                Some(deadline) => {
                    at_risk += usize::from(followed.earliest_end(cx.now).is_some_and(|end| end > deadline))
                }
                None => {}
            }
        }
        at_risk
    }
}

impl Followed {
    fn earliest_end(&self, now: Time) -> Option<Time> {
        let estimate = Some(&self.model.as_ref()?.pod_sets[0].estimate).filter(|estimate| estimate.is_known())?;
        let start = if let BatchState::Running(Some(start)) = self.batch.state { start } else { now };
        Some(start + f64::from(self.batch.rounds()) * estimate.expected())
    }

    pub(super) fn report_fault(&mut self, fault: &Invalid, cx: &mut Context) {
        if !mem::replace(&mut self.notices.fault, true) {
            cx.event(
                &self.reference(),
                EventType::Warning,
                "InvalidDeadline",
                &format!("it runs as usual, and is not held: {fault}"),
            );
        }
    }

    pub(super) fn report_hold(&mut self, Hold { reason, expected, until }: Hold, cx: &mut Context) {
        let shown = self.notices.latest_start;
        let is_near =
            |shown: Time, time: Time, least: Seconds| (shown - time).abs() <= least.max(DRIFT_SHARE * (until - cx.now));
        let as_expected = is_near(*self.notices.expected_start.get_or_insert(expected), expected, LEAST_EXPECTED_DRIFT);
        if as_expected && shown.is_some_and(|shown| is_near(shown, until, LEAST_DRIFT)) {
            return;
        }
        let (reason, time, likely) = (reason.to_string(), timestamp(until), timestamp(expected));
        cx.write(
            self.reference(),
            Write::Annotate(
                json!({annotation::REASON: reason, annotation::LATEST_START: time, annotation::EXPECTED_START: likely}),
            ),
        );
        self.notices.expected_start = Some(expected);
        if shown.is_none() {
            cx.event(
                &self.reference(),
                EventType::Normal,
                "Held",
                &format!("{reason}. It is expected to start at {likely}, and starts by {time} at the latest"),
            );
        }
        self.notices.latest_start = Some(until);
    }

    pub(super) fn report_release(&mut self, reason: &str, cx: &mut Context) {
        if self.notices.latest_start.take().is_some() {
            cx.event(&self.reference(), EventType::Normal, "Released", reason);
        }
    }

    fn report_miss(&mut self, cx: &mut Context) {
        if !mem::replace(&mut self.notices.missed, true) {
            cx.metrics.deadlines.with_label_values(&["missed"]).inc();
            cx.event(
                &self.reference(),
                EventType::Warning,
                "DeadlineMissed",
                "it had not ended by its deadline, which stops none of its pods",
            );
        }
    }

    pub(super) fn report_end(mut self, cx: &mut Context) {
        match (self.batch.state, self.deadline) {
            (BatchState::Succeeded { end, .. }, Some(deadline)) if end > deadline => self.report_miss(cx),
            (BatchState::Succeeded { .. }, Some(_)) if !self.notices.missed => {
                cx.metrics.deadlines.with_label_values(&["met"]).inc()
            }
            _ => {}
        }
    }
}
