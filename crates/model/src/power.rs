//! The nodes that wattplan switches off and on.

use std::fmt;

use crate::{Node, Seconds, Taint, TaintEffect, Time, Watts};

/// Keeps all pods off a node from before its shutdown until it is back.
pub const POWERED_OFF_TAINT: &str = "wattplan.dev/powered-off";
/// Steers new pods away from a node that should empty. Its value is when that began, in seconds.
pub const DRAINING_TAINT: &str = "wattplan.dev/draining";

/// The limits within which wattplan switches a profile's nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Control {
    pub max_cycles_per_day: u32,
    pub min_nodes_on: u32,
    pub spare_nodes: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PowerState {
    #[default]
    On,
    /// On, and meant to empty.
    Draining {
        since: Time,
    },
    /// Tainted, and perhaps shutting down.
    Stopping,
    /// Known to be off.
    Off {
        since: Time,
    },
    Booting,
    /// It did not boot, and is no longer counted on.
    SetAside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Power {
    pub state: PowerState,
    /// How often it has gone off in the last day.
    pub cycles: u32,
    /// How long it has taken to boot.
    pub boot_time: Option<Seconds>,
    /// When it last came back.
    pub woken: Option<Time>,
    /// Why it must be on, of the things that the planner cannot see.
    pub keep_on: Option<KeepOn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepOn {
    Annotated,
    ControlPlane,
    Storage,
    LocalVolume,
    ManagedByOthers,
    Bmc,
    ShutdownIgnored,
    DaemonRollout,
}

impl fmt::Display for KeepOn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Annotated => "it has the annotation wattplan.dev/keep-on",
            Self::ControlPlane => "it is a member of the control plane or of etcd",
            Self::Storage => "it runs a storage daemon",
            Self::LocalVolume => "it has a local volume",
            Self::ManagedByOthers => "something else has cordoned it, or manages it",
            Self::Bmc => "its BMC has not answered, or has not proved to be its own",
            Self::ShutdownIgnored => "it ignored its last shutdown",
            Self::DaemonRollout => "a DaemonSet waits to start a pod on it",
        })
    }
}

impl PowerState {
    pub const NAMES: [&str; 6] = ["on", "draining", "stopping", "off", "booting", "set-aside"];

    pub fn name(self) -> &'static str {
        Self::NAMES[match self {
            Self::On => 0,
            Self::Draining { .. } => 1,
            Self::Stopping => 2,
            Self::Off { .. } => 3,
            Self::Booting => 4,
            Self::SetAside => 5,
        }]
    }

    pub fn is_up(self) -> bool {
        matches!(self, Self::On | Self::Draining { .. })
    }

    /// The taint that a node has in this state.
    pub fn taint(self) -> Option<Taint> {
        let (key, value, effect) = match self {
            Self::On => return None,
            Self::Draining { since } => (DRAINING_TAINT, format!("{since:.0}"), TaintEffect::PreferNoSchedule),
            _ => (POWERED_OFF_TAINT, String::new(), TaintEffect::NoSchedule),
        };
        Some(Taint { key: key.into(), value: value.into(), effect })
    }
}

impl Taint {
    pub fn is_ours(&self) -> bool {
        matches!(&*self.key, POWERED_OFF_TAINT | DRAINING_TAINT)
    }

    /// Whether it stays on a node that is up and wanted. Kubernetes' own come and go with the node's health.
    pub fn is_lasting(&self) -> bool {
        !self.is_ours() && !self.key.starts_with("node.kubernetes.io/")
    }
}

impl Node {
    /// Puts it in a state, with that state's taint and no other of ours.
    pub fn set_power_state(&mut self, state: PowerState) {
        self.taints.retain(|taint| !taint.is_ours());
        self.taints.extend(state.taint());
        self.power.state = state;
    }

    /// How long it takes from being woken until it can run pods.
    pub fn boot_time(&self) -> Seconds {
        self.power.boot_time.or(self.profile.power_off().map(|off| off.boot_time)).unwrap_or(0.0)
    }

    /// What it saves by being off, and not idle.
    pub fn watts_saved_off(&self) -> Watts {
        self.profile.power_off().map_or(0.0, |off| (self.profile.curve().idle() - off.watts).max(0.0))
    }

    /// The `pod-deletion-cost` of its replicas, if it is draining. A scale-down then empties the most wasteful node first.
    pub fn deletion_cost(&self) -> Option<i32> {
        let milliwatts_per_core = self.watts_saved_off() * 1e6 / self.allocatable.cpu.max(1) as f64;
        matches!(self.power.state, PowerState::Draining { .. }).then(|| -1 - milliwatts_per_core.min(1e9) as i32)
    }

    /// Whether Karpenter owns it, or an autoscaler means to remove it.
    pub fn is_managed_by_autoscaler(&self) -> bool {
        const REMOVAL_TAINTS: [&str; 3] =
            ["ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler", "karpenter.sh/disrupted"];
        self.labels.get("karpenter.sh/nodepool").is_some()
            || self.taints.iter().any(|taint| REMOVAL_TAINTS.contains(&&*taint.key))
    }

    /// Whether it is meant to go off once its pods have left.
    pub fn goes_off_when_empty(&self) -> bool {
        self.profile.power_off().is_some() && (self.profile.control.is_none() || self.power.state != PowerState::On)
    }
}
