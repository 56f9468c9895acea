//! Pods that come one at a time: as many more are expected as have just come.

use wattplan_model::{Millicores, Seconds, Time};

/// A rollout or a scale-up is over within about this long.
const SPAN: Seconds = 600.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct RecentLoad {
    at: Time,
    load: f64,
}

impl RecentLoad {
    pub fn expected(self, now: Time) -> Millicores {
        self.faded(now) as Millicores
    }

    pub fn add(&mut self, now: Time, load: Millicores) {
        *self = Self { at: now, load: self.faded(now) + load as f64 };
    }

    fn faded(self, now: Time) -> f64 {
        self.load * (-(now - self.at).max(0.0) / SPAN).exp()
    }
}
