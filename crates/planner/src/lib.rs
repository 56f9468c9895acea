//! Decides when work starts and where it runs. Synchronous, with no I/O and no Kubernetes types.
//!
//! [`cycle`] turns a [`Snapshot`] into a [`Plan`]. Each module imports only from those that stand before it here:
//!
//! - `policy`, `snapshot`, `power_plan` and `plan` are its input and output;
//! - `constraints`, `problem` and `placement` are the hard rules, the work in flat form, and what a placement costs;
//! - `schedule` and `queue` decide when work starts;
//! - `greedy` and `search` decide where, and `papers` has the queue orders and improvers that plug into them;
//! - `outlook` and `decisions` write the result down;
//! - `power` decides which nodes are on, `disruption` adds moves, and `check` verifies it all.

mod baseline;
mod check;
mod constraints;
mod cycle;
mod decisions;
mod disruption;
mod greedy;
mod offer;
mod outlook;
pub mod papers;
mod placement;
mod plan;
mod policy;
mod power;
mod power_plan;
mod problem;
mod queue;
mod schedule;
mod search;
mod snapshot;

pub use baseline::{Candidate, one_at_a_time};
pub use check::check;
pub use cycle::{assign, cycle};
pub use offer::Offer;
pub use plan::{
    Fault, Hold, Level, NodeOutcome, Outlook, Placement, Plan, Refused, SearchReport, Start, Violation, Wait, Waiting,
};
pub use policy::{MoveLimits, Objective, Policy, Queue, Rebalance, Solver, Stop, UnknownChoice};
pub use power_plan::{PowerDecision, PowerReason, Switch};
pub use schedule::energy_bound;
pub use search::Tuning;
pub use snapshot::{Memory, Move, MoveLog, MoveReason, Outcome, Snapshot, Work};
