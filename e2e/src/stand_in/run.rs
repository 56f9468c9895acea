//! The record of what ran.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

/// One pod's time on a node. It stays on record after the pod is deleted.
#[derive(Clone, Debug)]
pub struct Run {
    /// `namespace/name`.
    pub pod: String,
    pub uid: String,
    /// The UID of its controller.
    pub owner: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub node: String,
    /// The cores that its containers request.
    pub cores: f64,
    pub start: Timestamp,
    /// `None` while it runs.
    pub end: Option<(Timestamp, Ending)>,
    /// Its deletion had been asked for before its end was reported.
    pub was_being_deleted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// Its containers exited with this code.
    Exited(i32),
    /// The kubelet failed the pod itself, with a reason such as `OutOfcpu` or `Evicted`.
    Rejected(&'static str),
    /// It was deleted or evicted while it ran.
    Deleted,
}

impl Run {
    /// `namespace/job/stage/index`, as `wattplan plan` names a task. `None` for other pods.
    pub fn task(&self) -> Option<String> {
        let label = |key| self.labels.get(&format!("wattplan.dev/{key}"));
        Some(format!("{}/{}/{}/{}", self.pod.split_once('/')?.0, label("job")?, label("stage")?, label("index")?))
    }

    pub fn is_running(&self) -> bool {
        self.end.is_none()
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.end, Some((_, Ending::Exited(0))))
    }

    /// How long it ran, or has run so far.
    pub fn seconds(&self) -> f64 {
        self.end.as_ref().map_or_else(Timestamp::now, |(end, _)| *end).duration_since(self.start).as_secs_f64()
    }
}
