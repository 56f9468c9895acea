//! The cluster as the planner sees it: small structs, with no Kubernetes types in them.

mod curve;
mod fingerprint;
mod gpus;
mod labels;
mod meter;
mod mobility;
mod node;
mod node_rules;
mod pod;
mod power;
mod profile;
mod quota;
mod resident;
mod resources;
mod signal;
mod workload;

pub use curve::{CurveError, PowerCurve};
pub use fingerprint::Fingerprint;
pub use gpus::Gpus;
pub use labels::{Labels, NodeSelector, NodeTerm, Operator, Requirement, Selector};
pub use meter::Meter;
pub use mobility::{DisruptionBudget, Mobility, Refusal, RunningTask};
pub use node::{Node, Taint, TaintEffect, Usage};
pub use node_rules::{Obstacle, dislike, obstacle};
pub use pod::{HostPort, NodeRules, PendingPod, PodAffinity, PodSpec, Spread, Strength, Toleration};
pub use power::{Control, DRAINING_TAINT, KeepOn, POWERED_OFF_TAINT, Power, PowerState};
pub use profile::{CurveSource, PowerOff, Profile};
pub use quota::Quota;
pub use resident::{Resident, Residents, Role};
pub use resources::Resources;
pub use signal::{Footprint, JOULES_PER_KWH, Signal, SignalKind, Signals};
pub use workload::{Data, Estimate, Learned, Locality, PodSet, Progress, Task, Workload};

/// An index into a list of nodes.
pub type NodeId = usize;
/// Text that is cheap to clone.
pub type Name = std::sync::Arc<str>;
/// A length of time.
pub type Seconds = f64;
/// A moment, in seconds from an origin that the driver chooses.
pub type Time = f64;
/// Thousandths of a core.
pub type Millicores = i64;
/// A share of a node's CPU, from 0 to 1.
pub type Load = f64;
pub type Watts = f64;
pub type Joules = f64;

pub const HOUR: Seconds = 3600.0;
pub const DAY: Seconds = 24.0 * HOUR;
