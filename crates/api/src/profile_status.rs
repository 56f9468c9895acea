use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wattplan_model::{CurveError, PowerCurve};

use super::PowerPoint;

/// How the profile applies. Only wattplan writes this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeProfileStatus {
    /// Whether the profile is in use, whether another takes nodes from it, whether its nodes' usage and power are
    /// measured, and whether they have drifted from the stated curve.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How many nodes it applies to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_nodes: Option<u32>,
    /// The stated optimal point, or else the load that does the most work per joule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optimal_cpu_percent: Option<f64>,
    /// The lowest overload threshold among its nodes, for each hour of the day in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold_percents: Option<Vec<i32>>,
    /// The curve that fits its nodes' measured power.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<FittedCurve>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FittedCurve {
    /// What the meters cover: wall, or cpu for processors and memory alone.
    pub scope: String,
    /// Whether plans use it.
    pub in_use: bool,
    /// Watts by CPU load. It never falls, and outside the sampled loads it is a straight guess.
    pub power_curve: Vec<PowerPoint>,
    /// The load on it that does the most work per joule.
    pub optimal_cpu_percent: f64,
    /// The lowest load that was sampled.
    pub from_cpu_percent: f64,
    /// The highest load that was sampled.
    pub to_cpu_percent: f64,
    /// The root mean square distance of the samples from the curve.
    pub error_watts: f64,
    /// How many samples it rests on.
    pub samples: i64,
    /// The largest gap from the stated curve over the sampled loads, as a percentage of the stated full power.
    /// It is positive where more was measured.
    pub drift_percent: Option<f64>,
}

impl FittedCurve {
    pub fn curve(&self) -> Result<PowerCurve, CurveError> {
        PowerPoint::curve(&self.power_curve)
    }
}

impl PowerPoint {
    pub fn curve(points: &[Self]) -> Result<PowerCurve, CurveError> {
        PowerCurve::new(points.iter().map(|point| (point.cpu_percent / 100.0, point.watts)).collect())
    }
}
