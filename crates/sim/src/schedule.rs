//! What a replay records.

use wattplan_model::{Millicores, NodeId, Seconds, Time, Watts};

use crate::Scenario;
use crate::power::Use;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    /// Every task, in the order in which they were placed.
    pub runs: Vec<TaskRecord>,
    /// The pods that were pending at the start. They never end.
    pub services: Vec<Stay>,
    /// Each stay of a replica, with its place among the scenario's services. The last ones never end.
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
    /// What its GPUs add to their idle power.
    pub gpu_watts: Watts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskRecord {
    /// An index into [`Scenario::submissions`].
    pub workload: usize,
    pub set: usize,
    pub index: u32,
    pub stay: Stay,
}

impl Stay {
    /// How long it runs before this time.
    pub(crate) fn seconds_until(&self, until: Time) -> Seconds {
        (self.end.min(until) - self.start).max(0.0)
    }

    /// In millicore-seconds.
    pub(crate) fn work_until(&self, until: Time) -> f64 {
        self.load as f64 * self.seconds_until(until)
    }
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

    pub(crate) fn uses<'a>(&'a self, scenario: &'a Scenario) -> impl Iterator<Item = Use<'a>> {
        let steady = self.runs.iter().map(|run| &run.stay).chain(&self.services).map(|&stay| (stay, None));
        steady.chain(self.replicas.iter().map(|&(service, stay)| (stay, Some(&scenario.services()[service].loads))))
    }

    pub fn last_end(&self) -> Time {
        self.runs.iter().map(|run| run.stay.end).fold(0.0, f64::max)
    }

    /// Energy is counted from 0 until here at least. Ending before the last deadline saves nothing, since the nodes stay.
    pub fn horizon(&self, scenario: &Scenario) -> Time {
        self.last_end().max(scenario.end())
    }
}
