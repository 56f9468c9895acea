#![expect(clippy::duplicated_attributes, reason = "printer columns share types")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MAX_NAME;

/// More than a year of hours.
pub const MAX_SIGNAL_POINTS: usize = 10_000;
pub const MAX_PERIODS: usize = 168;
/// Far above any intensity or price, in any currency.
pub const MAX_SIGNAL_VALUE: f64 = 1e9;
pub const MAX_QUERY: usize = 4096;
pub(crate) const CLOCK_PATTERN: &str = "^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$";

/// What a kWh emits or costs on the selected nodes. It has one of points, weekly, prometheus and provider.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "wattplan.dev",
    version = "v1alpha1",
    kind = "EnergySignal",
    category = "wattplan",
    status = "EnergySignalStatus",
    derive = "PartialEq",
    doc = "The carbon intensity or the price of power, through time.",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Value", type_ = "number", json_path = ".status.value"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.matchedNodes"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct EnergySignalSpec {
    /// Carbon is in grams of CO2 a kWh, and Price in money a kWh.
    #[serde(rename = "type")]
    pub kind: SignalType,
    /// A price's currency, such as EUR.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16))]
    pub currency: Option<String>,
    /// Selects the nodes; all if absent. Of several signals of one type, the one with the most labels and expressions
    /// applies, and of those the first by name.
    #[serde(default)]
    pub node_selector: LabelSelector,
    /// Values by time. Each lasts until the next, and the last as long as the one before it. A lone point lasts for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_SIGNAL_POINTS))]
    pub points: Option<Vec<SignalPoint>>,
    /// A tariff by day and hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weekly: Option<Weekly>,
    /// A series in the operator's Prometheus. Its forecast is its daily shape over the last week.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<SignalQuery>,
    /// A public feed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Provider>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SignalType {
    Carbon,
    Price,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignalPoint {
    /// When it begins.
    pub time: Time,
    /// Only a price may be negative.
    #[schemars(range(min = -MAX_SIGNAL_VALUE, max = MAX_SIGNAL_VALUE))]
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Weekly {
    /// Such as Europe/Berlin. UTC if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// The value outside every period.
    #[schemars(range(min = -MAX_SIGNAL_VALUE, max = MAX_SIGNAL_VALUE))]
    pub value: f64,
    /// Of periods that overlap, the first counts.
    #[serde(default)]
    #[schemars(length(max = MAX_PERIODS))]
    pub periods: Vec<Period>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    /// The days on which it begins; every day if absent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,
    /// Such as "07:00".
    #[schemars(regex(pattern = CLOCK_PATTERN))]
    pub from: String,
    /// Such as "22:00". One that is not after from is on the next day.
    #[schemars(regex(pattern = CLOCK_PATTERN))]
    pub to: String,
    /// Its value.
    #[schemars(range(min = -MAX_SIGNAL_VALUE, max = MAX_SIGNAL_VALUE))]
    pub value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignalQuery {
    /// PromQL that gives one series, per kWh.
    #[schemars(length(min = 1, max = MAX_QUERY))]
    pub query: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    /// EnergyCharts gives day-ahead prices in EUR, and the others carbon.
    pub name: Feed,
    /// Its name for the grid, such as DE, CAISO_NORTH or DE-LU. GreatBritain has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_NAME))]
    pub zone: Option<String>,
    /// A Secret in wattplan's namespace: with token for ElectricityMaps, and with username and password for WattTime.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_NAME))]
    pub credentials_secret: Option<String>,
    /// Where the feed is, if behind a mirror of your own. It must be HTTPS, except on loopback.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_QUERY))]
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Feed {
    ElectricityMaps,
    WattTime,
    GreatBritain,
    EnergyCharts,
}

/// How the signal applies. Only wattplan writes this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnergySignalStatus {
    /// Ready says whether plans use it, and Fetched whether its source last answered.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// How many nodes it applies to.
    pub matched_nodes: Option<u32>,
    /// Its value now.
    pub value: Option<f64>,
    /// When its source last answered.
    pub fetch_time: Option<Time>,
    /// That answer, which serves until it runs out.
    #[serde(default)]
    pub points: Vec<SignalPoint>,
}
