//! What a cycle decides about the nodes that wattplan switches.

use std::fmt;

use wattplan_model::{KeepOn, NodeId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PowerDecision {
    pub node: NodeId,
    /// Unset if the node stays as it is.
    pub switch: Option<Switch>,
    pub reason: PowerReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Drain,
    /// End its draining.
    Keep,
    Off,
    Wake,
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["begin to drain", "stop draining", "go off", "be woken"][*self as usize])
    }
}

/// Why a node is switched, or stays as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerReason {
    KeptOn(KeepOn),
    UnmovablePod,
    HoldsData,
    CycleLimit,
    LatelyWoken,
    Minimum,
    PodsWait,
    Needed,
    Upkeep,
    OthersBoot,
    NodesFail,
    OthersChange,
    AwaitsAttrition,
    WorthEvicting,
    LatelyEmptied,
    NotNeeded,
    Changing,
    FailedToBoot,
}

impl fmt::Display for PowerReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::KeptOn(cause) => return cause.fmt(f),
            Self::UnmovablePod => "it runs a pod that wattplan cannot move",
            Self::HoldsData => "a job has yet to read data that is on it",
            Self::CycleLimit => "it has gone off as often in a day as maxCyclesPerDay allows",
            Self::LatelyWoken => "it was started within the last half hour",
            Self::Minimum => "minNodesOn asks for it",
            Self::PodsWait => "pods wait for room",
            Self::Needed => "it is among the most efficient nodes that hold the expected demand and the spare room",
            Self::Upkeep => "it has been off for a week, and its certificates and packages should be kept current",
            Self::OthersBoot => "the nodes that will take its place are not up yet",
            Self::NodesFail => "a node has failed within the last hour",
            Self::OthersChange => "as many nodes are changing state as may at once",
            Self::AwaitsAttrition => {
                "it is not needed, and waiting for its pods to leave costs less than evicting them"
            }
            Self::WorthEvicting => "it is not needed, and its pods are being moved as far as they may be",
            Self::LatelyEmptied => "it is not needed, and has been empty for less than afterIdle",
            Self::NotNeeded => "other nodes hold the expected demand and the spare room",
            Self::Changing => "it is changing state",
            Self::FailedToBoot => "it did not boot when it was woken",
        })
    }
}
