//! What history says of the future. Everything here is bounded in size, and a driver may store it between runs.

pub mod catalogue;
mod daily;
mod demand;
mod durations;
mod power;
mod recent;
mod shape;
mod thresholds;
mod usage;

pub use daily::DailyDemand;
pub use demand::Demand;
pub use durations::{Durations, Finished, SetKey};
pub use power::{Fit, PowerSamples};
pub use recent::RecentLoad;
pub use shape::daily_shape;
pub use thresholds::{Overload, Rises, hour_of_day};
pub use usage::{Alarm, Sample, UsageTracker};
