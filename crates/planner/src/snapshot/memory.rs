use wattplan_forecast::{DailyDemand, Demand, RecentLoad};
use wattplan_model::Time;

/// What one cycle tells the next: recent demand and the queue's tuned weights. Losing it costs only a little energy.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub(crate) demand: Demand,
    pub(crate) recent_pods: RecentLoad,
    pub(crate) weights: Weights,
    /// It takes a day to learn, so a driver should store it.
    pub daily: DailyDemand,
}

/// The weights of a queue's criteria, and when they were last tuned.
#[derive(Clone, Debug)]
pub(crate) struct Weights {
    pub values: [f64; 4],
    pub tuned: Time,
}

impl Default for Weights {
    fn default() -> Self {
        Self { values: [0.15, 0.1, 0.05, 0.7], tuned: Time::NEG_INFINITY }
    }
}
