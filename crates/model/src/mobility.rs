//! What decides whether a running pod may be evicted.

use std::fmt;
use std::sync::Arc;

use crate::{Data, Estimate, Locality, Name, PodSpec, Selector, Time};

/// What would recreate a pod, if nothing forbids its eviction.
#[derive(Clone, Debug, PartialEq)]
pub enum Mobility {
    Fixed(Refusal),
    /// The workload in its spec.
    Replica,
    /// A batch/v1 Job that does not count the eviction as a failure, identified within the namespace.
    Batch(Name),
    Task(Arc<RunningTask>),
}

/// A task that wattplan would start again.
#[derive(Clone, Debug, PartialEq)]
pub struct RunningTask {
    /// Identifies its workload, within the namespace.
    pub workload: Name,
    /// What its next pod would have, but for a pin and the place of its data.
    pub spec: Arc<PodSpec>,
    pub data: Option<Arc<Data>>,
    pub locality: Locality,
    pub estimate: Estimate,
    /// When it must have ended for its workload to meet its deadline.
    pub due: Option<Time>,
    /// How often it has been started before.
    pub restarts: u32,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub namespace: Name,
    pub selector: Selector,
    /// How many evictions it allows now.
    pub allowed: u32,
}

impl DisruptionBudget {
    pub fn covers(&self, pod: &PodSpec) -> bool {
        self.namespace == pod.namespace && self.selector.matches(&pod.labels)
    }
}

macro_rules! refusals {
    ($($variant:ident = $name:literal: $text:literal,)+) => {
        /// Why a pod stays where it is, on a node that would be better off without it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Refusal {
            $(#[doc = $text] $variant,)+
        }

        impl Refusal {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// For a metric's label.
            pub fn name(self) -> &'static str {
                [$($name),+][self as usize]
            }
        }

        impl fmt::Display for Refusal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str([$($text),+][*self as usize])
            }
        }
    };
}

refusals! {
    NotOptedIn = "not-opted-in": "it does not name wattplan as its scheduler",
    Daemon = "daemon": "it is a DaemonSet or mirror pod",
    Bare = "bare": "nothing is known to recreate it",
    Critical = "critical": "it has a system-critical priority",
    Marked = "marked": "an annotation forbids its eviction",
    LocalData = "local-data": "it has data or a device on its node",
    Unmodelled = "unmodelled": "it has a rule that only kube-scheduler can judge, or asks for a managed eviction",
    OverQuota = "over-quota": "its namespace is over a quota, which would refuse its replacement",
    CountsAsFailure = "counts-as-failure": "its Job would count an eviction as a failure",
    Suspended = "suspended": "its job is suspended, and would not start it again",
    NotRunning = "not-running": "it is not running, or not Ready",
    LastReplica = "last-replica": "it is its workload's last Ready replica",
    Unsettled = "unsettled": "another replica of its workload is not Ready",
    NearlyDone = "nearly-done": "it has done most of its work",
    LittleSlack = "little-slack": "starting again would risk its deadline",
    MovedEnough = "moved-enough": "it has been restarted as often as a task may be moved",
    Resting = "resting": "its workload was moved lately, or a move of it failed",
    DisruptionBudget = "disruption-budget": "its PodDisruptionBudget allows no eviction now",
    SeveralBudgets = "several-budgets": "more than one PodDisruptionBudget covers it, so it cannot be evicted",
    MoveBudget = "move-budget": "as many moves are under way as are allowed",
    NoDestination = "no-destination": "no other node can take it and stay under its threshold",
    Needed = "needed": "moving it would break the affinity or the topology spread of running pods",
    LittleRelief = "little-relief": "moving what can move would do little for its node",
    WorsePlacement = "worse-placement": "the other nodes would suit its replicas, preferences or optimal point less",
    LittleSaving = "little-saving": "emptying its node would not save more energy than it costs",
}
