//! What a replay records.

use wattplan_model::{Millicores, NodeId, Time};

use crate::Scenario;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    /// Every task, in the order in which they were placed.
    pub runs: Vec<TaskRecord>,
    /// The pods that were pending at the start. They never end.
    pub services: Vec<Stay>,
    /// Each stay of a replica, with its place among the scenario's services.
    pub replicas: Vec<(usize, Stay)>,
    pub sleeps: Vec<Sleep>,
    pub evictions: usize,
    /// Replicas that were wanted and had no node, times the seconds.
    pub short_replica_seconds: f64,
}

/// One time that the scheduler switched a node off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sleep {
    pub node: NodeId,
    pub off: Time,
    /// When it was told to start, if it ever was.
    pub on: Option<Time>,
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
        format!("{}/{}", workload.set_name(self.set), self.index)
    }
}

impl Schedule {
    pub fn stays(&self) -> impl Iterator<Item = &Stay> {
        self.runs.iter().map(|run| &run.stay).chain(&self.services).chain(self.replicas.iter().map(|(_, stay)| stay))
    }

    pub fn last_end(&self) -> Time {
        self.runs.iter().map(|run| run.stay.end).fold(0.0, f64::max)
    }

    /// Energy is counted from 0 until here. Ending before the last deadline saves nothing, since the nodes stay.
    pub fn horizon(&self, scenario: &Scenario) -> Time {
        self.last_end().max(scenario.end())
    }
}
