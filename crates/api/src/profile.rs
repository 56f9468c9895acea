#![expect(clippy::duplicated_attributes, reason = "printer columns share types")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, NodeProfileStatus, PowerControl};

/// One for each whole percent.
pub const MAX_CURVE_POINTS: usize = 101;
/// Far above any rack.
pub const MAX_WATTS: f64 = 1e6;
pub const MIN_SPEED: f64 = 0.001;
pub const MAX_SPEED: f64 = 1000.0;
pub const MAX_HISTORY_DAYS: u32 = 90;

/// What the selected nodes draw, and how fast they work.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "wattplan.dev",
    version = "v1alpha1",
    kind = "NodeProfile",
    category = "wattplan",
    status = "NodeProfileStatus",
    derive = "PartialEq",
    doc = "The power curve, speed and overload threshold of one kind of node.",
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.matchedNodes"),
    printcolumn(name = "Optimal-CPU", type_ = "number", json_path = ".status.optimalCpuPercent"),
    printcolumn(name = "Speed", type_ = "number", json_path = ".spec.speed"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct NodeProfileSpec {
    /// Selects the nodes; {} selects all. Of several profiles that select a node, the one with the most
    /// labels and expressions applies, and of those the first by name.
    pub node_selector: LabelSelector,
    /// Whole-node watts by CPU load, from 0 to 100 percent, linear between points. Without it, the curve is
    /// fitted to measured power, or else comes from the catalogue. It includes idle GPUs, and not busy ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 2, max = MAX_CURVE_POINTS))]
    pub power_curve: Option<Vec<PowerPoint>>,
    /// The load to stay at or under where the cluster allows. If absent, the curve alone decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub optimal_cpu_percent: Option<f64>,
    /// Work per core-second. A task takes its estimatedDuration divided by this.
    #[serde(default = "reference_speed")]
    #[schemars(range(min = MIN_SPEED, max = MAX_SPEED))]
    pub speed: f64,
    /// Set this where empty nodes go off: by wattplan, if it has control, or else by something such as an autoscaler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_off: Option<PowerOff>,
    /// When a node counts as overloaded.
    #[serde(default)]
    pub overload: Overload,
}

fn reference_speed() -> f64 {
    1.0
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PowerPoint {
    /// CPU use, as a percentage of the node's allocatable CPU.
    #[schemars(range(min = 0, max = 100))]
    pub cpu_percent: f64,
    /// What the whole node draws at that load.
    #[schemars(range(min = 0, max = MAX_WATTS))]
    pub watts: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PowerOff {
    /// How long a node stays on once it is empty.
    pub after_idle: Duration,
    /// How long it takes to come back. With control, this is a first guess, and each node's real time is learned.
    pub boot_time: Duration,
    /// What it draws while off.
    #[schemars(range(min = 0, max = MAX_WATTS))]
    pub watts: f64,
    /// Has wattplan switch the nodes itself, through their BMCs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control: Option<PowerControl>,
}

impl Default for PowerOff {
    fn default() -> Self {
        Self { after_idle: Duration::from_secs(600), boot_time: Duration::from_secs(120), watts: 0.0, control: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Overload {
    /// The highest threshold. History can only lower it.
    #[schemars(range(min = 1, max = 100))]
    pub cpu_percent: f64,
    /// The lowest that history may take the threshold: 60 if absent, or cpuPercent if that is less.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub min_cpu_percent: Option<f64>,
    /// How long a node must stay over its threshold before a pod is moved.
    #[serde(rename = "for")]
    pub sustained_for: Duration,
    /// How thresholds are learned, by hour of the day.
    pub history: OverloadHistory,
}

impl Overload {
    /// `minCpuPercent`, or its default.
    pub fn floor_percent(&self) -> f64 {
        self.min_cpu_percent.unwrap_or(self.cpu_percent.min(60.0))
    }
}

impl Default for Overload {
    fn default() -> Self {
        let history = OverloadHistory::default();
        Self { cpu_percent: 90.0, min_cpu_percent: None, sustained_for: Duration::from_secs(180), history }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OverloadHistory {
    /// How many days of load to learn from.
    #[schemars(range(min = 1, max = MAX_HISTORY_DAYS))]
    pub days: u32,
    /// The percentile of that load to allow for.
    #[schemars(range(min = 1, max = 100))]
    pub percentile: f64,
}

impl Default for OverloadHistory {
    fn default() -> Self {
        Self { days: 14, percentile: 95.0 }
    }
}
