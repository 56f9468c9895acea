//! `--schedule` and `--power-log`: where and when each pod ran, and when each node was off, as CSV.

use std::path::Path;

use wattplan_sim::{Scenario, Schedule, Stay};

pub fn write(path: &Path, scenario: &Scenario, schedule: &Schedule) -> csv::Result<()> {
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(["task", "node", "start", "end"])?;
    let runs = schedule.runs.iter().map(|run| (run.name(scenario), run.stay));
    let horizon = schedule.horizon(scenario);
    let replicas = schedule.replicas.iter().map(|&(at, stay)| {
        let service = &scenario.services()[at];
        (format!("{}/{}", service.spec.namespace, service.name), Stay { end: stay.end.min(horizon), ..stay })
    });
    for (name, stay) in runs.chain(replicas) {
        let node = &scenario.cluster().nodes[stay.node].name;
        file.write_record([as_text(&name), as_text(node), seconds(stay.start), seconds(stay.end)])?;
    }
    Ok(file.flush()?)
}

pub fn write_power_log(path: &Path, scenario: &Scenario, schedule: &Schedule) -> csv::Result<()> {
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(["node", "off", "on"])?;
    for sleep in &schedule.sleeps {
        let node = &scenario.cluster().nodes[sleep.node].name;
        file.write_record([as_text(node), seconds(sleep.off), sleep.on.map(seconds).unwrap_or_default()])?;
    }
    Ok(file.flush()?)
}

fn seconds(time: f64) -> String {
    format!("{time:.3}")
}

/// A spreadsheet would run a cell that begins like a formula. No name that Kubernetes accepts does.
fn as_text(name: &str) -> String {
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{name}", if is_formula { "'" } else { "" })
}
