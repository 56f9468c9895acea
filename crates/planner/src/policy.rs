//! The choices that a user makes about planning.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wattplan_model::{Node, Seconds, SignalKind};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{given:?} is not one of {}", names.join(", "))]
pub struct UnknownChoice {
    given: String,
    names: &'static [&'static str],
}

/// An enum whose variants users choose by name. The first is the default.
macro_rules! choice {
    ($(#[$doc:meta])* $kind:ident { $($(#[$about:meta])* $variant:ident = $name:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind {
            $($(#[$about])* $variant),+
        }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            pub const NAMES: &[&str] = &[$($name),+];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }

        impl Default for $kind {
            fn default() -> Self {
                Self::ALL[0]
            }
        }

        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }

        impl FromStr for $kind {
            type Err = UnknownChoice;

            fn from_str(text: &str) -> Result<Self, UnknownChoice> {
                let known = Self::ALL.iter().copied().find(|choice| choice.name() == text);
                known.ok_or_else(|| UnknownChoice { given: text.to_owned(), names: Self::NAMES })
            }
        }
    };
}

choice! {
    /// The order in which waiting work is served, within one Kubernetes priority.
    Queue {
        /// ELECTRE III ranking in four levels, with a deadline controller.
        Eatsd = "eatsd",
        /// Clusters of alike burst times, the lowest quantum first.
        Chs = "chs",
        /// Earliest deadline first.
        Edf = "edf",
        /// First come, first served.
        Fcfs = "fcfs",
        /// Shortest workload first.
        Sjf = "sjf",
        /// Longest workload first.
        Ljf = "ljf",
    }
}

choice! {
    /// The search that improves the constructive plan.
    Solver {
        /// The GA and FLPSO side by side. The better result wins.
        Auto = "auto",
        /// The constructive plan alone.
        Greedy = "greedy",
        /// The energy-aware genetic algorithm.
        Ga = "ga",
        /// Particle swarm, its inertia set by a fuzzy controller.
        Flpso = "flpso",
        /// Particle swarm with simulated annealing.
        Sapso = "sapso",
        /// A genetic algorithm over the order of tasks.
        PermutationGa = "permutation-ga",
    }
}

choice! {
    /// What a search minimises once all that ranks higher is satisfied.
    Objective {
        /// Carbon if a node has a carbon signal, else cost if one has a price, and else energy.
        Auto = "auto",
        /// Joules.
        Energy = "energy",
        /// Joules, each weighed by the carbon signal of its node and hour.
        Carbon = "carbon",
        /// The same by the price.
        Cost = "cost",
        /// The sum of squared distances between each node's load and its optimal point.
        OptimalPoint = "optimal-point",
        /// The time until all waiting work has ended.
        Makespan = "makespan",
    }
}

impl Objective {
    /// The kind of signal by which it weighs joules on these nodes.
    pub fn signal(self, nodes: &[Arc<Node>]) -> Option<SignalKind> {
        let kinds: &[_] = match self {
            Self::Auto => &[SignalKind::Carbon, SignalKind::Price],
            Self::Carbon => &[SignalKind::Carbon],
            Self::Cost => &[SignalKind::Price],
            Self::Energy | Self::OptimalPoint | Self::Makespan => &[],
        };
        kinds.iter().copied().find(|&kind| nodes.iter().any(|node| node.signals.get(kind).is_some()))
    }

    /// The objective whose cost model it uses.
    pub(crate) fn unweighted(self) -> Self {
        if matches!(self, Self::OptimalPoint | Self::Makespan) { self } else { Self::Energy }
    }
}

choice! {
    /// What running pods may be moved for.
    Rebalance {
        /// To relieve a node that stays over its threshold.
        Overload = "overload",
        /// That, and to empty nodes that then switch off.
        Consolidate = "consolidate",
        Off = "off",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub queue: Queue,
    pub solver: Solver,
    pub objective: Objective,
    pub rebalance: Rebalance,
    pub moves: MoveLimits,
    /// Let work with slack wait for cheaper room.
    pub hold: bool,
    /// Hold nothing, and place every set of a workload together.
    pub all_at_once: bool,
}

impl Default for Policy {
    fn default() -> Self {
        let (queue, solver, objective, rebalance, moves) = Default::default();
        Self { queue, solver, objective, rebalance, moves, hold: true, all_at_once: false }
    }
}

/// When a search ends and returns its best plan so far: at the first of these limits, or when it stops gaining.
/// An evaluation is the pricing of one change to a placement. Without a `deadline`, a seed fixes the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    pub deadline: Option<Instant>,
    pub evaluations: Option<u64>,
    /// A limit that grows with the batch.
    pub evaluations_per_task: Option<u64>,
}

impl Stop {
    /// The effort for a cycle that is one of many, in the operator or a replay.
    pub const QUICK: Self = Self { deadline: None, evaluations: None, evaluations_per_task: Some(200) };
    /// The effort for a single plan that someone is waiting to read.
    pub const THOROUGH: Self = Self { evaluations_per_task: Some(20_000), ..Self::QUICK };

    pub fn evaluations(count: u64) -> Self {
        Self { deadline: None, evaluations: Some(count), evaluations_per_task: None }
    }

    /// The same limits, and no later than `limit` from now.
    pub fn within(self, limit: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(limit), ..self }
    }
}

/// Bounds on disruption. A workload never has more than one move under way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MoveLimits {
    /// Moves under way in the cluster.
    pub in_cluster: usize,
    /// Moves under way from or to one node.
    pub per_node: usize,
    /// Moves in the life of a task.
    pub per_task: u32,
    /// How long a workload rests after a move.
    pub cooldown: Seconds,
}

impl Default for MoveLimits {
    fn default() -> Self {
        Self { in_cluster: 10, per_node: 2, per_task: 2, cooldown: 60.0 }
    }
}
