//! What is stored about a node that wattplan switches. It is all that anyone needs to wake the node, even once
//! its profile is gone.

use serde::{Deserialize, Serialize};
use wattplan_api::BmcAddress;
use wattplan_model::{DAY, Name, Seconds, Time};

use crate::bmc::Identity;

/// A shutdown or a boot is given this many times the usual boot, and at least `LEAST_PATIENCE`, since Kubernetes
/// takes nearly a minute to see that a node has gone.
const PATIENCE_BOOTS: f64 = 4.0;
const LEAST_PATIENCE: Seconds = 120.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PowerRecord {
    pub node: Name,
    pub bmc: BmcAddress,
    pub machine: Identity,
    pub phase: Phase,
    pub since: Time,
    /// Why it is in that phase, in plain words.
    pub reason: String,
    /// When it was shut down in the last day.
    pub shutdowns: Vec<Time>,
    /// The shutdown has been stored, but its BMC's answer has not. An operator that ends here may not have sent it.
    #[serde(default)]
    pub is_unanswered: bool,
    /// As its profile states it, and as it was measured.
    pub stated_boot: Seconds,
    pub learned_boot: Option<Seconds>,
    pub woken: Option<Time>,
    /// The version of the Secret that the BMC has refused.
    pub refused: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    On,
    Draining,
    /// No shutdown has been sent yet.
    Tainted,
    /// One may have been, so the node takes no pod until it has been off or has clearly ignored it.
    Stopping,
    Off,
    Booting,
    /// It is late, and another node takes its place.
    SetAside,
    /// It is in use again, but the shutdown may yet take effect.
    ShutdownIgnored,
}

impl PowerRecord {
    /// How often it has gone off in the last day.
    pub fn cycles(&self, now: Time) -> u32 {
        self.shutdowns.iter().filter(|&&at| now - at < DAY).count() as u32
    }

    pub fn patience(&self) -> Seconds {
        LEAST_PATIENCE.max(PATIENCE_BOOTS * self.stated_boot.max(self.learned_boot.unwrap_or(0.0)))
    }

    /// Whether wattplan may have switched it off, and so may wake it.
    pub fn may_be_off(&self) -> bool {
        !matches!(self.phase, Phase::On | Phase::Draining | Phase::Tainted)
    }
}
