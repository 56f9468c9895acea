//! Replays workloads through time under wattplan's planner and under baseline rules.
//!
//! [`replay`] turns a [`Scenario`] into a [`Schedule`], which [`power_spans`] and [`Summary`] then measure.

pub mod assess;
mod autoscaler;
mod history;
mod power;
mod replay;
mod rule;
mod scenario;
mod schedule;
mod summary;
pub mod swf;
mod world;

pub use autoscaler::Autoscaler;
pub use power::{Span, footprint, power_spans};
pub use replay::{Scheduler, Stuck, replay};
pub use rule::Rule;
pub use scenario::{Loads, Scenario, ScenarioError, Service, Submission, midnight_before};
pub use schedule::{Schedule, Sleep, Stay, TaskRecord};
pub use summary::Summary;
