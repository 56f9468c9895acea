use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::IndexSet;
use crate::StageKind;

/// How the job fares. Only wattplan writes this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnergyJobStatus {
    /// Queued until a task has started. Succeeded and Failed are final.
    #[serde(default)]
    pub phase: Phase,
    /// The job's end, and anything that needs attention.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the first task's pod was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the job succeeded or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// Succeeded tasks over all tasks, such as 12/100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// The map tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<StageStatus>,
    /// The reduce tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reduce: Option<StageStatus>,
    /// The spec's deadline, as a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    /// When the job is expected to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted_finish: Option<Time>,
    /// When held tasks are expected to start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<Time>,
    /// When held tasks start at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_start: Option<Time>,
    /// The level of its waiting tasks in the queue: low, medium, high or very-high.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_level: Option<String>,
    /// Why tasks wait, in plain words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_reason: Option<String>,
    /// What its tasks have used so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub energy: Option<Energy>,
}

impl EnergyJobStatus {
    pub fn stage(&self, kind: StageKind) -> Option<&StageStatus> {
        match kind {
            StageKind::Map => self.map.as_ref(),
            StageKind::Reduce => self.reduce.as_ref(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Queued,
    Running,
    Suspended,
    Succeeded,
    Failed,
}

impl Phase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StageStatus {
    /// All of the stage's tasks.
    pub total: u32,
    /// Tasks that have no pod yet.
    pub waiting: u32,
    /// Tasks that have a pod.
    pub active: u32,
    /// Tasks that have succeeded.
    pub succeeded: u32,
    /// Tasks that have used up their retries.
    pub failed: u32,
    /// The tasks that have succeeded, such as 0-99,104. They never run again.
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub succeeded_indexes: IndexSet,
    /// The other tasks of which an attempt has ended, grouped by their counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retries: Vec<Retries>,
}

// A task is in one group at most, and leaves it when it succeeds. That bounds the size of a status.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retries {
    /// How many attempts of each have ended. Attempts are numbered from 0, so this is the next one's number.
    pub attempts: u32,
    /// How many of those count against backoffLimitPerTask.
    pub failures: u32,
    /// The tasks, such as 3,17-19.
    pub indexes: IndexSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Energy {
    /// The tasks' share of their nodes' energy, modelled from the nodes' power curves.
    pub modelled_joules: i64,
    /// The grams of CO2 of the part of that which ran under a Carbon signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grams_co2: Option<f64>,
    /// What the part that ran under a Price signal cost, in that signal's currency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}
