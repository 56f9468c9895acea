//! Keeps from each cycle the alike tasks that a job's parallelism cannot reach yet, so that a long job costs no more.

use std::collections::BTreeMap;

use wattplan_model::{Task, Workload};

/// Fewer tasks than this cost a cycle less than its nodes do.
const LEAST_LISTED: usize = 16;

/// By submission and set, the next task last.
#[derive(Default)]
pub(super) struct Backlogs(BTreeMap<(usize, usize), Vec<Task>>);

fn listed(workload: &Workload) -> usize {
    workload.parallelism.map_or(usize::MAX, |cap| LEAST_LISTED.max(cap as usize))
}

impl Backlogs {
    pub fn shorten(&mut self, submission: usize, mut workload: Workload) -> Workload {
        let listed = listed(&workload);
        for (at, set) in workload.pod_sets.iter_mut().enumerate() {
            if set.waiting.len() > listed && set.waiting.iter().all(|task| task.data.is_none()) {
                set.unlisted = set.waiting.len() - listed;
                self.0.insert((submission, at), set.waiting.drain(listed..).rev().collect());
            }
        }
        workload
    }

    pub fn refill(&mut self, submission: usize, workload: &mut Workload) {
        let listed = listed(workload);
        for (at, set) in workload.pod_sets.iter_mut().enumerate().filter(|(_, set)| set.unlisted > 0) {
            let backlog = self.0.get_mut(&(submission, at)).expect("unlisted tasks are kept");
            set.unlisted = backlog.len().saturating_sub(listed - set.waiting.len());
            set.waiting.extend(backlog.drain(set.unlisted..).rev());
        }
    }
}
