//! The figures by which schedules are compared.

use serde::Serialize;
use wattplan_model::{Footprint, Load, Seconds, Time};

use crate::{Scenario, Schedule, footprint, power_spans};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Modelled, for every node, from 0 to the horizon.
    pub kwh: f64,
    /// What that emits and costs, if every node has such a signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kg_co2: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The last deadline, or the end of any compared schedule's last task if that is later.
    pub horizon_seconds: Seconds,
    /// Jobs that end after their deadline.
    pub missed: usize,
    /// Each task's lateness times its cores, summed. It shows a large workload being sacrificed for small ones.
    pub late_core_seconds: f64,
    /// From the first arrival to the last end.
    pub makespan_seconds: Seconds,
    /// The share of the cores that are switched on that is in use.
    pub utilisation: Load,
    /// From when a task could start, its workload having arrived and the sets before its own having ended, until it does.
    pub mean_wait_seconds: Seconds,
    /// From a workload's arrival to its end.
    pub mean_turnaround_seconds: Seconds,
    pub evictions: usize,
    /// Replicas that were wanted and had no node, times the seconds.
    pub short_replica_seconds: f64,
    /// How often the scheduler switched a node off.
    pub power_cycles: usize,
}

impl Summary {
    /// One for each schedule, all over the same time: a node that is on draws power after its work has ended.
    pub fn of_all(scenario: &Scenario, schedules: &[Schedule]) -> Vec<Self> {
        let horizon = schedules.iter().map(|schedule| schedule.horizon(scenario)).fold(0.0, f64::max);
        schedules.iter().map(|schedule| Self::of(scenario, schedule, horizon)).collect()
    }

    fn of(scenario: &Scenario, schedule: &Schedule, horizon: Time) -> Self {
        let workloads: Vec<_> = scenario.workloads().collect();
        let progress = set_ends(scenario, schedule);
        let ends = || {
            workloads
                .iter()
                .zip(&progress)
                .map(|(workload, times)| (workload, times.iter().copied().fold(workload.created, Time::max)))
        };

        let (mut waited, mut late_core_seconds) = (0.0, 0.0);
        for run in &schedule.runs {
            let workload = workloads[run.workload];
            let cores = workload.pod_sets[run.set].spec.requests.cpu as f64 / 1000.0;
            let awaited = workload.pod_sets[run.set].after.iter().map(|&earlier| progress[run.workload][earlier]);
            waited += run.stay.start - awaited.fold(workload.created, Time::max);
            late_core_seconds += workload.deadline.map_or(0.0, |deadline| cores * (run.stay.end - deadline).max(0.0));
        }

        let (nodes, spans) = (&scenario.cluster().nodes, power_spans(scenario, schedule, horizon));
        let total: Footprint = nodes.iter().zip(&spans).map(|(node, spans)| footprint(node, spans)).sum();
        let (mut used, mut available) = (0.0, 0.0);
        for (node, spans) in nodes.iter().zip(&spans) {
            for (load, seconds) in spans.iter().filter_map(|span| Some((span.load?, span.seconds()))) {
                let capacity = node.full_load() as f64 * seconds;
                (used, available) = (used + load * capacity, available + capacity);
            }
        }

        Self {
            kwh: total.kwh(),
            kg_co2: total.grams.map(|grams| grams / 1000.0),
            cost: total.cost,
            horizon_seconds: horizon,
            missed: ends().filter(|(workload, end)| workload.deadline.is_some_and(|deadline| *end > deadline)).count(),
            late_core_seconds,
            makespan_seconds: workloads.first().map_or(0.0, |first| (schedule.last_end() - first.created).max(0.0)),
            utilisation: if available > 0.0 { used / available } else { 0.0 },
            mean_wait_seconds: waited / schedule.runs.len().max(1) as f64,
            mean_turnaround_seconds: ends().map(|(workload, end)| end - workload.created).sum::<f64>()
                / workloads.len().max(1) as f64,
            evictions: schedule.evictions,
            short_replica_seconds: schedule.short_replica_seconds,
            power_cycles: schedule.sleeps.len(),
        }
    }

    /// The share of `other`'s energy that this saves.
    pub fn saving(&self, other: &Self) -> f64 {
        if other.kwh > 0.0 { 1.0 - self.kwh / other.kwh } else { 0.0 }
    }
}

/// For each workload, when each of its sets ended.
fn set_ends(scenario: &Scenario, schedule: &Schedule) -> Vec<Vec<Time>> {
    let mut ends: Vec<_> =
        scenario.workloads().map(|workload| vec![workload.created; workload.pod_sets.len()]).collect();
    for run in &schedule.runs {
        ends[run.workload][run.set] = ends[run.workload][run.set].max(run.stay.end);
    }
    ends
}
