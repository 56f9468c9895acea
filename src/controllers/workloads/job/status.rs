//! What a job's status says.

use wattplan_api::names::condition::{
    ACCEPTED, COMPLETE, DEADLINE_AT_RISK, DEADLINE_MISSED, FAILED, PODS_REFUSED, PODS_STUCK, UNKNOWN_FIELDS,
};
use wattplan_api::{Energy, EnergyJobStatus, Phase, StageKind, StageStatus};
use wattplan_model::{Footprint, Time};
use wattplan_planner::Wait;

use super::{DryRun, JobState};
use crate::controllers::conditions::{self, holds, stamp};

fn shown(used: Footprint) -> Energy {
    let [grams_co2, cost] = [used.grams, used.cost].map(|figure| Some((figure? * 1e6).round() / 1e6));
    Energy { modelled_joules: used.joules.round() as i64, grams_co2, cost }
}

pub(super) fn recorded(energy: Option<Energy>) -> Footprint {
    energy.map_or(Footprint::NONE, |it| Footprint {
        joules: it.modelled_joules as f64,
        grams: it.grams_co2,
        cost: it.cost,
    })
}

impl JobState {
    pub(super) fn status(&self, now: Time) -> EnergyJobStatus {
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
            energy: (self.used.joules > 0.0 || phase.is_final()).then(|| shown(self.used)),
            ..report.written.clone()
        };
        status.conditions.retain(|condition| condition.type_ != ACCEPTED);
        if phase.is_final() {
            self.describe_end(&mut status, now)
        } else {
            self.describe_outlook(&mut status, now)
        }
        self.describe_deadline(&mut status, now);
        self.describe_templates(&mut status, now);
        status
    }

    fn describe_end(&self, status: &mut EnergyJobStatus, now: Time) {
        status.completion_time = Some(stamp(now));
        (
            status.predicted_finish,
            status.expected_start,
            status.latest_start,
            status.queue_level,
            status.waiting_reason,
        ) = Default::default();
        status
            .map
            .iter_mut()
            .chain(&mut status.reduce)
            .for_each(|stage| stage.waiting += std::mem::take(&mut stage.active));
        let list = &mut status.conditions;
        [PODS_REFUSED, PODS_STUCK, DEADLINE_AT_RISK]
            .into_iter()
            .for_each(|kind| conditions::clear(list, kind, "Ended", now));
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
        let Some((prediction, _)) = &self.prediction else { return };
        status.predicted_finish = prediction.outlook.predicted_finish.map(stamp);
        status.latest_start = prediction.latest_start().map(stamp);
        status.expected_start = prediction.latest_start().and(prediction.outlook.expected_start).map(stamp);
        status.queue_level = prediction.outlook.level.map(|level| level.name().to_owned());
        status.waiting_reason = prediction.wait.as_ref().map(Wait::to_string);
        let obstacle = self.describe_obstacles(status, now);
        let list = &mut status.conditions;
        let is_ahead = self.model.deadline.is_some_and(|deadline| now < deadline);
        if is_ahead && self.blockage.is_some() {
            conditions::set(
                list,
                DEADLINE_AT_RISK,
                true,
                "Stuck",
                "the job cannot end while some of its tasks cannot run",
                now,
            );
        } else if is_ahead && prediction.outlook.at_risk {
            conditions::set(
                list,
                DEADLINE_AT_RISK,
                true,
                "PredictedLate",
                "the job is unlikely to end by its deadline",
                now,
            );
        } else if obstacle.is_none() && (is_ahead || self.model.deadline.is_none()) {
            conditions::clear(list, DEADLINE_AT_RISK, "OnTime", now);
        }
        if let Some(obstacle) = obstacle {
            status.predicted_finish = None;
            if !prediction.outlook.fits_nowhere || self.launches.refusal.is_some() {
                (status.waiting_reason, status.queue_level) = (Some(obstacle), None);
            }
        }
    }

    /// Sets the conditions about what keeps tasks from running, and returns the first cause in words.
    fn describe_obstacles(&self, status: &mut EnergyJobStatus, now: Time) -> Option<String> {
        let list = &mut status.conditions;
        match &self.launches.refusal {
            Some(refusal) => drop(conditions::set(list, PODS_REFUSED, true, "FailedCreate", refusal, now)),
            None if self.report.first_pod.is_some() => conditions::clear(list, PODS_REFUSED, "Created", now),
            None if self.dry_run == DryRun::Passed => conditions::clear(list, PODS_REFUSED, "Admitted", now),
            None => {}
        }
        match &self.blockage {
            Some(blockage) => drop(conditions::set(list, PODS_STUCK, true, blockage.reason, &blockage.message, now)),
            None => conditions::clear(list, PODS_STUCK, "Unblocked", now),
        }
        let refused = self.launches.refusal.as_ref().map(|_| "the API server refuses its pods");
        let gated = self.launches.gated.then_some("its pods wait behind scheduling gates");
        refused
            .or(gated)
            .or(self.blockage.as_ref().map(|blockage| conditions::shortened(&blockage.message)))
            .map(str::to_owned)
    }

    fn describe_templates(&self, status: &mut EnergyJobStatus, now: Time) {
        if self.unknown_fields.is_empty() {
            return conditions::clear(&mut status.conditions, UNKNOWN_FIELDS, "Corrected", now);
        }
        let message = format!(
            "a pod has no such field, unless Kubernetes is newer than wattplan: {}",
            self.unknown_fields.join(", ")
        );
        conditions::set(&mut status.conditions, UNKNOWN_FIELDS, true, "UnknownField", &message, now);
    }

    fn describe_deadline(&self, status: &mut EnergyJobStatus, now: Time) {
        // A job is judged by when its last task ended, which may have been while we were away.
        let ends = self.pods.values().filter_map(|tracked| Some(tracked.pod.ran?.1));
        let ended = ends.reduce(f64::max).filter(|_| status.phase == Phase::Succeeded);
        let known = holds(&status.conditions, DEADLINE_MISSED) && status.deadline == self.report.written.deadline;
        let is_missed = |deadline| known || ended.map_or_else(|| now >= deadline, |end| end >= deadline);
        let list = &mut status.conditions;
        if self.model.deadline.is_some_and(is_missed) {
            let message = "the job had not ended by its deadline, which stops none of its tasks";
            conditions::set(list, DEADLINE_MISSED, true, "DeadlinePassed", message, now);
            conditions::clear(list, DEADLINE_AT_RISK, "DeadlinePassed", now);
        } else {
            conditions::clear(list, DEADLINE_MISSED, "DeadlineMoved", now);
        }
    }
}
