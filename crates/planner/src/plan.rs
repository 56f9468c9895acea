//! What a cycle decides. A plan is data: its indexes refer to the snapshot that it was made from.

use std::fmt;

use wattplan_model::{Load, Name, NodeId, Obstacle, Refusal, Resident, SignalKind, Time, Watts};

use crate::policy::Solver;
use crate::power_plan::{PowerDecision, PowerReason};
use crate::snapshot::{Memory, Move, Snapshot, Work};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// What starts now, in an order in which each pod's rules hold when it arrives.
    pub placements: Vec<Placement>,
    /// All other waiting work.
    pub waiting: Vec<Waiting>,
    /// Running pods to evict now.
    pub moves: Vec<Move>,
    /// Those that stay, though their nodes would be better off without them.
    pub refused: Vec<Refused>,
    /// One for each node that wattplan switches.
    pub power: Vec<PowerDecision>,
    /// One for each of the snapshot's workloads.
    pub outlooks: Vec<Outlook>,
    pub search: SearchReport,
    /// When to plan again at the latest, if nothing happens before.
    pub wake_at: Option<Time>,
    /// A fault of wattplan's own that the checker caught. What broke a rule was dropped.
    pub violation: Option<Violation>,
    /// To be put in the next snapshot.
    pub memory: Memory,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub work: Work,
    pub node: NodeId,
    pub reason: Start,
}

impl From<&Placement> for (Work, NodeId) {
    fn from(placement: &Placement) -> Self {
        (placement.work, placement.node)
    }
}

/// Why work starts now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    AtOnce,
    LatestStart,
    CheapRoom,
    NoGain,
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AtOnce => "it may not be held, and this node suited its batch best",
            Self::LatestStart => "waiting longer would risk its deadline, and this node suited its batch best",
            Self::NoGain => "waiting is not known to save energy, and this node suited its batch best",
            Self::CheapRoom => "this node has room at no more energy than waiting is likely to cost",
        })
    }
}

/// Work of one set, or alike pods, that waits for one reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    pub work: Vec<Work>,
    pub reason: Wait,
    /// For work that is held for a pool of nodes, the joules for each millicore-second that it would pay to start now.
    pub bid: Option<f64>,
}

/// Why work does not start now. Its text has no times in it, which drivers format themselves.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// For cheaper room, until this time at the latest.
    Held {
        until: Time,
        /// Set if it waits for a better hour of such a signal.
        signal: Option<SignalKind>,
    },
    /// It should start, but fits nowhere. Each obstacle comes with the number of nodes that it rules out.
    NoRoom {
        obstacles: Vec<(Obstacle, usize)>,
    },
    /// Nodes have room, but it would end sooner on one that is busy now.
    BetterNodeBusy,
    /// For the set of this name to be done.
    EarlierSet(Name),
    /// Fewer of its pods fit than must start together.
    TooFewFit,
    Suspended,
    Parallelism,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held { signal: Some(SignalKind::Carbon), .. } => {
                f.write_str("held for an hour with less carbon; its deadline allows that")
            }
            Self::Held { signal: Some(SignalKind::Price), .. } => {
                f.write_str("held for an hour with a lower price; its deadline allows that")
            }
            Self::Held { .. } => f.write_str("held until an efficient node has room; its deadline allows that"),
            Self::NoRoom { obstacles } if obstacles.is_empty() => f.write_str("the cluster has no nodes"),
            Self::NoRoom { obstacles } => {
                let each: Vec<_> = obstacles.iter().map(|(obstacle, nodes)| format!("{obstacle} ({nodes})")).collect();
                write!(f, "fits no node: {}", each.join(", "))
            }
            Self::BetterNodeBusy => f.write_str("waits for a busy node on which it will end sooner"),
            Self::EarlierSet(name) => write!(f, "waits for every {name} task to finish"),
            Self::TooFewFit => f.write_str("fewer of its pods fit than must start together"),
            Self::Suspended => f.write_str("the job is suspended"),
            Self::Parallelism => f.write_str("the job runs as many tasks as its parallelism allows"),
        }
    }
}

/// EATSD's priority levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Low,
    Medium,
    High,
    /// Its expected finish threatens its deadline.
    VeryHigh,
}

impl Level {
    pub const ALL: [Self; 4] = [Self::Low, Self::Medium, Self::High, Self::VeryHigh];

    pub fn name(self) -> &'static str {
        ["low", "medium", "high", "very-high"][self as usize]
    }
}

/// How a workload is expected to fare.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outlook {
    /// Unknown if it is suspended, has no estimate, has outrun its estimate, or has work that no node can take.
    pub predicted_finish: Option<Time>,
    /// When its held tasks are expected to start.
    pub expected_start: Option<Time>,
    /// It is unlikely to end by its deadline.
    pub at_risk: bool,
    /// Some of its tasks would fit no node, even one that held no other pod.
    pub fits_nowhere: bool,
    /// The queue level of its tasks, if any are ready to start.
    pub level: Option<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SearchReport {
    /// The solver whose result this is: `Greedy` if no search beat the constructive plan.
    pub winner: Solver,
    pub evaluations: u64,
}

impl Default for SearchReport {
    fn default() -> Self {
        Self { winner: Solver::Greedy, evaluations: 0 }
    }
}

/// A node once a plan's placements have been made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeOutcome {
    /// How many pods the plan puts on it.
    pub placed: usize,
    pub load: Load,
    /// Modelled, with an empty node that has `powerOff` counted as off.
    pub watts: Watts,
}

#[derive(Clone, Copy, Debug)]
pub struct Hold<'a> {
    pub reason: &'a Wait,
    /// When it is expected to start, and when it does at the latest.
    pub expected: Time,
    pub until: Time,
}

impl Plan {
    /// For each of the snapshot's workloads, how it is held, if none of it starts.
    pub fn holds(&self) -> Vec<Option<Hold<'_>>> {
        let mut holds = vec![None; self.outlooks.len()];
        for waiting in &self.waiting {
            if let (&Wait::Held { until, .. }, Some(&Work::Task { workload, .. })) =
                (&waiting.reason, waiting.work.first())
            {
                let expected = self.outlooks[workload].expected_start.unwrap_or(until);
                holds[workload] = Some(Hold { reason: &waiting.reason, expected, until });
            }
        }
        for placement in &self.placements {
            if let Work::Task { workload, .. } = placement.work
                && let Some(hold) = holds.get_mut(workload)
            {
                *hold = None;
            }
        }
        holds
    }

    /// One outcome for each of the snapshot's nodes.
    pub fn outcomes(&self, snapshot: &Snapshot) -> Vec<NodeOutcome> {
        let mut added = vec![(0, 0, 0.0); snapshot.nodes.len()];
        for placement in &self.placements {
            let (placed, cpu, gpus) = &mut added[placement.node];
            *gpus += snapshot.nodes[placement.node].profile.gpus.watts(&placement.work.spec(snapshot).requests);
            *placed += 1;
            *cpu += placement.work.load(snapshot);
        }
        let outcomes = snapshot.nodes.iter().zip(added).map(|(node, (placed, cpu, gpus))| {
            let load = node.share(node.cpu_use() + cpu);
            NodeOutcome {
                placed,
                load,
                watts: node.profile.settled_watts(load, placed > 0 || !node.is_empty() || !node.goes_off_when_empty())
                    + node.gpu_watts()
                    + gpus,
            }
        });
        outcomes.collect()
    }
}

/// A pod that stays on a node which is overloaded, or which might have been emptied.
#[derive(Clone, Debug, PartialEq)]
pub struct Refused {
    pub node: NodeId,
    pub namespace: Name,
    pub pod: Name,
    pub reason: Refusal,
}

impl Refused {
    pub(crate) fn new(node: NodeId, pod: &Resident, reason: Refusal) -> Self {
        Self { node, namespace: pod.spec.namespace.clone(), pod: pod.name.clone(), reason }
    }
}

/// A rule that a plan breaks.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{work}: {fault}")]
pub struct Violation {
    /// Its place among the placements, then the moves, and then the power decisions.
    pub place: usize,
    pub work: String,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("it is placed twice")]
    PlacedTwice,
    #[error("it must wait: {0}")]
    MustWait(Wait),
    #[error("on {0}: {1}")]
    Unfit(Name, Obstacle),
    #[error("it is not on that node")]
    NotThere,
    #[error("it goes nowhere")]
    SameNode,
    #[error("rebalancing is off")]
    RebalancingOff,
    #[error("its node's usage is unknown")]
    UsageUnknown,
    #[error("{0}")]
    Refused(Refusal),
    #[error("it would take {0} over its threshold")]
    Overloads(Name),
    #[error("it is {0}")]
    WrongPowerState(&'static str),
    #[error("it must stay on: {0}")]
    MustStayOn(PowerReason),
}
