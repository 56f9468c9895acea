//! Models of the placement rules in use today. Each follows a tool's main scoring rule, and is not the tool itself.

use std::fmt;

use wattplan_model::{Load, Resources};
use wattplan_planner::{Candidate, Plan, Snapshot, one_at_a_time};

/// Trimaran's default `targetUtilization`.
const TARGET_LOAD: Load = 0.4;

/// A rule that places one pod at a time, at once, and never moves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// kube-scheduler's default, LeastAllocated.
    Spread,
    /// kube-scheduler's MostAllocated.
    Pack,
    /// Trimaran's TargetLoadPacking.
    TargetLoad,
    /// PEAKS: the node whose power rises least.
    LeastWatts,
    /// Node affinity set by hand to prefer the most work per watt, then MostAllocated.
    EfficientFirst,
}

impl Rule {
    pub const ALL: [Self; 5] = [Self::Spread, Self::Pack, Self::TargetLoad, Self::LeastWatts, Self::EfficientFirst];

    pub fn name(self) -> &'static str {
        ["spread", "pack", "target-load", "least-watts", "efficient-first"][self as usize]
    }

    /// What the rule is a model of.
    pub fn models(self) -> &'static str {
        match self {
            Self::Spread => "kube-scheduler's default (LeastAllocated)",
            Self::Pack => "kube-scheduler with MostAllocated",
            Self::TargetLoad => "Trimaran's TargetLoadPacking at 40%",
            Self::LeastWatts => "PEAKS: the least rise in power",
            Self::EfficientFirst => "affinity for efficient nodes, then MostAllocated",
        }
    }

    /// Places all that fits. A node is switched on only for a pod that fits no live node.
    pub fn plan(self, snapshot: &Snapshot, all_at_once: bool) -> Plan {
        one_at_a_time(snapshot, all_at_once, |candidate, pod| (candidate.off, self.rank(candidate, pod)))
    }

    pub(crate) fn rank(self, candidate: &Candidate, pod: &Resources) -> ((f64, f64), u64) {
        (self.score(candidate, pod), lot(candidate))
    }

    /// The lowest wins.
    fn score(self, candidate: &Candidate, pod: &Resources) -> (f64, f64) {
        let Candidate { node, cpu_use, .. } = *candidate;
        let curve = node.profile.curve();
        let load = node.share(cpu_use + pod.cpu);
        match self {
            Self::Spread => (fullness(candidate, pod), 0.0),
            Self::Pack => (-fullness(candidate, pod), 0.0),
            Self::TargetLoad => (-target_load_score(load), 0.0),
            Self::LeastWatts => (curve.watts(load) - curve.watts(node.share(cpu_use)), 0.0),
            Self::EfficientFirst => {
                (-(node.allocatable.cpu as f64) * node.profile.speed / curve.peak(), -fullness(candidate, pod))
            }
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The mean of the node's requested shares of CPU and memory, with the pod on it.
fn fullness(Candidate { node, requested, .. }: &Candidate, pod: &Resources) -> f64 {
    let memory = (requested.memory as f64 + pod.memory as f64) / node.allocatable.memory.max(1) as f64;
    (node.share(requested.cpu + pod.cpu) + memory) / 2.0
}

/// Rises to 1 at the target, drops there, and falls to 0 at full load.
fn target_load_score(load: Load) -> f64 {
    if load <= TARGET_LOAD {
        TARGET_LOAD + (1.0 - TARGET_LOAD) * load / TARGET_LOAD
    } else {
        TARGET_LOAD * (1.0 - load) / (1.0 - TARGET_LOAD)
    }
}

/// kube-scheduler draws lots among equals. Scrambling the nodes' order does that repeatably, so that a file that
/// lists its best or worst nodes first does not help or harm a rule.
fn lot(candidate: &Candidate) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    (candidate.id as u64 + 1).wrapping_mul(GOLDEN_RATIO)
}
