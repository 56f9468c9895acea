//! What plans say of a job. Every plan says something a little different, and only news is worth a write.

use std::mem::discriminant;

use wattplan_model::{Seconds, Time};
use wattplan_planner::{Outlook, Wait};

use super::JobState;
use crate::controllers::Context;

/// A time is replaced when it is off by this share of what remains.
const DRIFT_SHARE: f64 = 0.1;
/// A smaller drift, a new queue level or new counts of nodes in a reason wait at least this long...
const LEAST_PATIENCE: Seconds = 30.0;
/// ...and this share of the job's age, so that a job which waits for long is written ever more rarely.
const AGE_SHARE: f64 = 0.25;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prediction {
    pub outlook: Outlook,
    pub wait: Option<Wait>,
}

impl Prediction {
    pub(super) fn latest_start(&self) -> Option<Time> {
        if let Some(Wait::Held { until, .. }) = self.wait { Some(until) } else { None }
    }
}

impl JobState {
    pub(super) fn is_held(&self) -> bool {
        self.prediction.as_ref().is_some_and(|(it, _)| it.latest_start().is_some())
    }

    /// Takes in what a plan says, and tells whether the status should change.
    pub fn set_prediction(&mut self, new: Prediction, cx: &mut Context) -> bool {
        let patience = LEAST_PATIENCE.max(AGE_SHARE * (cx.now - self.model.created));
        let near = |a: Option<Time>, b: Option<Time>, least: Seconds| match a.zip(b) {
            Some((a, b)) => (a - b).abs() <= least.max(DRIFT_SHARE * (a.min(b) - cx.now)),
            None => a == b,
        };
        let gist = |it: &Prediction| {
            (
                it.outlook.at_risk,
                it.outlook.fits_nowhere,
                it.outlook.level.is_some(),
                it.wait.as_ref().map(discriminant),
            )
        };
        let details = |it: &Prediction| (it.outlook.level, it.wait.clone().filter(|_| it.latest_start().is_none()));
        let stands = self.prediction.as_ref().is_some_and(|(old, made)| {
            // While it backs off, a plan sees none of its tasks.
            self.launches.refusal.is_some() && !self.is_launching()
                || gist(old) == gist(&new)
                    && near(old.outlook.predicted_finish, new.outlook.predicted_finish, patience)
                    && near(old.latest_start(), new.latest_start(), LEAST_PATIENCE)
                    && (details(old) == details(&new) || cx.now < made + patience)
        });
        if !stands {
            self.prediction = Some((new.clone(), cx.now));
        }
        // On a quiet cluster no other plan would correct what is shown.
        if let Some((shown, made)) = &self.prediction {
            let outdated = [shown.outlook.predicted_finish, (details(shown) != details(&new)).then_some(*made)];
            let times = outdated.into_iter().flatten().map(|at| at + patience).filter(|&at| at > cx.now);
            times.reduce(f64::min).into_iter().for_each(|at| cx.replan_by(at));
        }
        !stands
    }
}
