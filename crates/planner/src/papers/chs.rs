//! The queue of "A Cluster Based Job Scheduling Algorithm for Grid Computing".

use wattplan_model::Seconds;

use crate::plan::Level;
use crate::problem::Problem;
use crate::queue::{Entry, QueueOrder};

/// The paper's examples use three clusters, and it gives no rule for the number.
const CLUSTERS: usize = 3;

/// Jobs of alike burst time.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// Indexes of the bursts given, the shortest first.
    pub jobs: Vec<usize>,
    /// The square root of their mean burst.
    pub quantum: Seconds,
}

pub(crate) struct Chs;

impl QueueOrder for Chs {
    fn order(&mut self, _: &Problem, entries: Vec<Entry>, _: &[Level]) -> Vec<(Option<Level>, Vec<usize>)> {
        vec![(None, order(&entries).iter().map(|entry| entry.group).collect())]
    }
}

/// Sorts jobs by burst time and cuts them into clusters of equal size, the lowest quantum first.
pub fn chs_clusters(bursts: &[Seconds]) -> Vec<Cluster> {
    let mut jobs: Vec<usize> = (0..bursts.len()).collect();
    jobs.sort_by(|&a, &b| bursts[a].total_cmp(&bursts[b]));
    let clusters = jobs.chunks(jobs.len().div_ceil(CLUSTERS).max(1)).map(|jobs| {
        let mean = jobs.iter().map(|&job| bursts[job]).sum::<f64>() / jobs.len() as f64;
        Cluster { jobs: jobs.to_vec(), quantum: mean.sqrt() }
    });
    clusters.collect()
}

/// Pods cannot be time-sliced, so the quantum shares out starts instead: a cluster's turn comes round once in
/// each of its quanta, and it then starts the stage of its own that has waited longest.
fn order(entries: &[Entry]) -> Vec<Entry> {
    let bursts: Vec<Seconds> = entries.iter().map(|entry| entry.burst).collect();
    let mut turns: Vec<(Seconds, Entry)> = Vec::new();
    for Cluster { mut jobs, quantum } in chs_clusters(&bursts) {
        jobs.sort_by(|&a, &b| entries[b].waited.total_cmp(&entries[a].waited));
        turns.extend(jobs.iter().zip(1..).map(|(&job, turn)| (f64::from(turn) * quantum, entries[job])));
    }
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    turns.into_iter().map(|(_, entry)| entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_hold_alike_bursts_and_their_quantum_is_the_root_of_the_mean() {
        let clusters = chs_clusters(&[90.0, 3.0, 30.0, 5.0, 110.0, 20.0]);
        let found: Vec<_> = clusters.iter().map(|cluster| (&cluster.jobs[..], cluster.quantum)).collect();
        assert_eq!(found, [(&[1, 3][..], 2.0), (&[5, 2], 5.0), (&[0, 4], 10.0)]);
        assert_eq!(chs_clusters(&[]), []);
    }
}
