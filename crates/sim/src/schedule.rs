//! What a replay records.

use wattplan_model::{Millicores, NodeId, Time};

use crate::Scenario;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    /// Every task, in the order in which they were placed.
    pub runs: Vec<TaskRecord>,
    /// The pods that were pending at the start. They never end.
    pub services: Vec<Stay>,
}

/// One pod's time on a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stay {
    pub node: NodeId,
    /// From here it holds room, and keeps the node on.
    pub placed: Time,
    /// Later than `placed` only if the node had to boot.
    pub start: Time,
    pub end: Time,
    pub load: Millicores,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskRecord {
    /// An index into [`Scenario::submissions`].
    pub workload: usize,
    pub set: usize,
    pub index: u32,
    pub stay: Stay,
}

impl TaskRecord {
    /// `namespace/workload/set/index`
    pub fn name(&self, scenario: &Scenario) -> String {
        let workload = &scenario.submissions()[self.workload].workload;
        format!("{}/{}/{}/{}", workload.namespace, workload.name, workload.pod_sets[self.set].name, self.index)
    }
}

impl Schedule {
    pub fn last_end(&self) -> Time {
        self.runs.iter().map(|run| run.stay.end).fold(0.0, f64::max)
    }

    /// Energy is counted from 0 until here. Ending before the last deadline saves nothing, since the nodes stay.
    pub fn horizon(&self, scenario: &Scenario) -> Time {
        self.last_end().max(scenario.last_deadline().unwrap_or(0.0))
    }
}
