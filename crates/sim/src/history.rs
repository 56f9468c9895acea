//! Learns durations from the tasks that end, as the operator does.

use wattplan_forecast::{Durations, Finished, SetKey};
use wattplan_model::{Seconds, Time, Workload};

use crate::{Scenario, TaskRecord};

/// A workload learns from its own tasks at once, and from other workloads' within this long. Telling every waiting workload of
/// every task would take longer than the planning.
const NEWS_INTERVAL: Seconds = 60.0;

pub(crate) struct History<'a> {
    scenario: &'a Scenario,
    durations: Durations,
    /// For each submission, when its estimates must next be brought up to date.
    due: Vec<Time>,
}

impl<'a> History<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        Self { scenario, durations: Durations::default(), due: vec![0.0; scenario.submissions().len()] }
    }

    pub fn record(&mut self, &TaskRecord { workload, set, stay, .. }: &TaskRecord) {
        let node = &self.scenario.cluster().nodes[stay.node];
        let task = Finished { node: &node.name, speed: node.profile.speed, took: stay.end - stay.start };
        self.durations.record(self.key(workload, set), task);
        self.due[workload] = 0.0;
    }

    /// Tells a workload, which stems from this submission, what has been learned.
    pub fn inform(&mut self, submission: usize, workload: &mut Workload, now: Time) {
        if self.due[submission] > now {
            return;
        }
        self.due[submission] = now + NEWS_INTERVAL;
        for (position, set) in workload.pod_sets.iter_mut().enumerate().filter(|(_, set)| !set.is_done()) {
            set.estimate.learned = self.durations.learned(self.key(submission, position));
        }
    }

    fn key(&self, workload: usize, set: usize) -> SetKey<'a> {
        let submission = &self.scenario.submissions()[workload];
        let stated = submission.workload.pod_sets[set].estimate.stated;
        SetKey { kind: &submission.kinds[set], workload: workload as u64, stated }
    }
}
