#![expect(clippy::duplicated_attributes, reason = "printer columns share types")]

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Deadline, Duration, EnergyJobStatus, PodTemplate};

/// The most tasks in one job, over both stages. A status names a task once at most, in up to six bytes, so it
/// stays under 600 kB of the 1.5 MiB that an object may have.
pub const MAX_TASKS: u32 = 100_000;
/// The most entries in `splits`. Many more would not fit in an object, or in the API server's budget for CEL.
pub const MAX_SPLITS: usize = 25_000;
/// A job's name is the value of a label on its pods.
pub const MAX_JOB_NAME: usize = 63;
/// The longest name of a node or a claim, and so of a split.
pub const MAX_NAME: usize = 253;
pub const MAX_BACKOFF_LIMIT: u32 = 100;

/// What to run, and by when.
#[derive(Clone, Debug, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "wattplan.dev",
    version = "v1alpha1",
    kind = "EnergyJob",
    namespaced,
    shortname = "ejob",
    category = "wattplan",
    status = "EnergyJobStatus",
    derive = "PartialEq",
    doc = "A batch of map tasks, then reduce tasks, run on the least energy that meets its deadline.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Done", type_ = "string", json_path = ".status.progress"),
    printcolumn(name = "Deadline", type_ = "string", json_path = ".status.deadline"),
    printcolumn(name = "Predicted", type_ = "string", json_path = ".status.predictedFinish"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Modelled-J", type_ = "integer", json_path = ".status.energy.modelledJoules", priority = 1),
    printcolumn(name = "Waiting", type_ = "string", json_path = ".status.waitingReason", priority = 1)
)]
#[serde(rename_all = "camelCase")]
pub struct EnergyJobSpec {
    /// When the job must have ended: a duration from its creation, such as 2h or 1d, the next time of day such as
    /// 06:00 Europe/Berlin (UTC if no zone is named), or an RFC 3339 time.
    /// Only tasks with a deadline and an estimatedDuration are held for cheaper room. A late job runs on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Deadline>,
    /// Start no more tasks. Running ones finish, and the deadline stands.
    #[serde(default)]
    pub suspend: bool,
    /// The most tasks that may run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_TASKS))]
    pub parallelism: Option<u32>,
    /// How often one task may fail and be retried. One more failure fails the job. Evictions and lost nodes do not count.
    #[serde(default = "default_backoff_limit")]
    #[schemars(range(max = MAX_BACKOFF_LIMIT))]
    pub backoff_limit_per_task: u32,
    /// Delete the job and its pods this many seconds after it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = u32::MAX))]
    pub ttl_seconds_after_finished: Option<u32>,
    /// The first stage. Give it either splits or tasks.
    pub map: MapStage,
    /// The second stage, which starts when every map task has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reduce: Option<ReduceStage>,
}

fn default_backoff_limit() -> u32 {
    3
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MapStage {
    /// The pieces of the input, with a task for each. Each may say where it is by one of nodes, nodeSelector and claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_SPLITS))]
    pub splits: Option<Vec<Split>>,
    /// How many tasks to run, where there is no data to be near.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_TASKS))]
    pub tasks: Option<u32>,
    /// Whether a task must run where its split is, or only should.
    #[serde(default)]
    pub locality: Locality,
    /// How long one task takes on a node of speed 1, such as 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_duration: Option<Duration>,
    /// The pod of each task.
    pub template: PodTemplate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Locality {
    #[default]
    Required,
    Preferred,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Split {
    /// Given to the task as WATTPLAN_SPLIT.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_NAME))]
    pub name: Option<String>,
    /// The names of the nodes that hold the split.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), inner(length(min = 1, max = MAX_NAME)))]
    pub nodes: Option<Vec<String>>,
    /// Selects the nodes that hold the split.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
    /// A PersistentVolumeClaim that holds the split. It becomes the pod's volume named split.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_NAME))]
    pub claim: Option<String>,
    /// How many tasks this entry makes; 1 if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_TASKS))]
    pub count: Option<u32>,
}

impl Split {
    pub fn tasks(&self) -> u32 {
        self.count.unwrap_or(1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReduceStage {
    /// How many tasks to run.
    #[schemars(range(min = 1, max = MAX_TASKS))]
    pub tasks: u32,
    /// How long one task takes on a node of speed 1, such as 1m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_duration: Option<Duration>,
    /// The pod of each task.
    pub template: PodTemplate,
}

/// A stage's number is its place among its job's stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StageKind {
    Map,
    Reduce,
}

impl StageKind {
    pub const ALL: [Self; 2] = [Self::Map, Self::Reduce];

    pub fn as_str(self) -> &'static str {
        ["map", "reduce"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }
}

impl std::fmt::Display for StageKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What both stages have.
#[derive(Clone, Copy, Debug)]
pub struct StageSpec<'a> {
    pub kind: StageKind,
    pub tasks: u32,
    pub splits: &'a [Split],
    pub estimated_duration: Option<Duration>,
    pub template: &'a PodTemplate,
}

impl<'a> StageSpec<'a> {
    /// The split of each task, by index. Empty if the stage has no splits.
    pub fn split_of_each_task(&self) -> impl Iterator<Item = &'a Split> + use<'a> {
        self.splits.iter().flat_map(|split| std::iter::repeat_n(split, split.tasks() as usize))
    }
}

impl EnergyJobSpec {
    /// The paths of the templates' fields that this build does not know. Each is a slip, or else newer than the build.
    pub fn unknown_fields(&self) -> Vec<String> {
        let of_stage = |stage: StageSpec| {
            let (_, fields) = crate::noting_unknown::<PodTemplateSpec>(&stage.template.0);
            let kind = stage.kind;
            fields.into_iter().map(move |field| format!("spec.{kind}.template.{field}"))
        };
        self.stages().flat_map(of_stage).collect()
    }

    /// The map stage, then the reduce stage if there is one.
    pub fn stages(&self) -> impl Iterator<Item = StageSpec<'_>> {
        let MapStage { tasks, estimated_duration, ref template, .. } = self.map;
        let splits = self.map.splits.as_deref().unwrap_or_default();
        let tasks = tasks.unwrap_or_else(|| splits.iter().map(Split::tasks).fold(0, u32::saturating_add));
        let map = StageSpec { kind: StageKind::Map, tasks, splits, estimated_duration, template };
        let reduce = self.reduce.as_ref().map(|&ReduceStage { tasks, estimated_duration, ref template }| StageSpec {
            kind: StageKind::Reduce,
            tasks,
            splits: &[],
            estimated_duration,
            template,
        });
        std::iter::once(map).chain(reduce)
    }
}
