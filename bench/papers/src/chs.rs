//! "A Cluster Based Job Scheduling Algorithm for Grid Computing".

use anyhow::Result;
use wattplan_planner::papers::chs_clusters;
use wattplan_sim::swf::{Record, Trace};

use crate::table::{heading, row, section};
use crate::time_slices::Process;
use crate::{first, time_slices};

const JOBS: [usize; 2] = [19_000, 38_000];
const CPUS: [usize; 5] = [8, 16, 32, 64, 128];
const ROUND_ROBIN_QUANTUM: f64 = 50.0;
const NEVER: u64 = u64::MAX;

pub fn run(trace: &Trace) -> Result<()> {
    section(
        "CHS",
        &[
            "Published: CHS has the least waiting, turnaround and completion time, and round robin a better response.",
            "A job is one process on one CPU, whose burst is its run time. A switch costs nothing.",
            "The paper does not say when jobs arrive, so they come all at once, and again as in the trace.",
            "Completion is when the last CPU ends its work. The other figures are means. All are in seconds.",
            "The paper does not define PLRR or MDQ, so they are left out.",
        ],
    );
    for (at_once, arrivals) in [(true, "all at once"), (false, "as in the trace")] {
        for count in JOBS {
            let algorithms = algorithms(first(trace, count)?, at_once);
            heading([&format!("{count} jobs, {arrivals}"), "CPUs", "waiting", "turnaround", "response", "completion"]);
            for cpus in CPUS {
                for (name, processes) in &algorithms {
                    let means = time_slices::run(processes, cpus);
                    let cells = [cpus as f64, means.waiting, means.turnaround, means.response, means.completion];
                    row(name, cells.map(|value| format!("{value:.0}")));
                }
            }
        }
    }
    Ok(())
}

/// Each algorithm is a way to give the jobs ranks and quanta.
fn algorithms(jobs: &[Record], at_once: bool) -> [(&'static str, Vec<Process>); 5] {
    let milliseconds = |seconds: f64| (seconds * 1000.0).ceil() as u64;
    let quanta = chs_quanta(jobs);
    let processes = |rank_and_quantum: &dyn Fn(usize, u64) -> (u64, u64)| {
        let process = |(id, job): (usize, &Record)| {
            let burst = milliseconds(job.run_time);
            let (rank, quantum) = rank_and_quantum(id, burst);
            Process { arrival: if at_once { 0 } else { milliseconds(job.submitted) }, burst, rank, quantum }
        };
        jobs.iter().enumerate().map(process).collect()
    };
    [
        ("FCFS", processes(&|_, _| (0, NEVER))),
        ("LJF", processes(&|_, burst| (u64::MAX - burst, NEVER))),
        ("SPN", processes(&|_, burst| (burst, NEVER))),
        ("round robin", processes(&|_, _| (0, milliseconds(ROUND_ROBIN_QUANTUM)))),
        ("CHS", processes(&|id, _| (milliseconds(quanta[id]), milliseconds(quanta[id])))),
    ]
}

/// The quantum of each job's cluster.
fn chs_quanta(jobs: &[Record]) -> Vec<f64> {
    let mut quanta = vec![0.0; jobs.len()];
    for cluster in chs_clusters(&jobs.iter().map(|job| job.run_time).collect::<Vec<_>>()) {
        cluster.jobs.iter().for_each(|&job| quanta[job] = cluster.quantum);
    }
    quanta
}
