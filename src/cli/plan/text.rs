//! A plan for people: nodes, what starts, what waits, and the totals last, where a long output ends.

use std::collections::BTreeMap;

use wattplan_planner::{Plan, Snapshot, Work};

use super::report::{Moved, Report, Standing};
use crate::cli::output::{count, plain, table};
use crate::cli::words;

pub fn render(report: &Report, snapshot: &Snapshot, plan: &Plan) -> String {
    let sections = [
        (!report.nodes.is_empty()).then(|| nodes(report)),
        (!plan.placements.is_empty()).then(|| starts(snapshot, plan)),
        (!plan.waiting.is_empty()).then(|| waits(snapshot, plan)),
        (!report.moves.is_empty()).then(|| moves(report)),
        (!report.unmoved.is_empty()).then(|| stays(report)),
        (!report.switches.is_empty()).then(|| switches(report)),
        Some(totals(report, plan)),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn nodes(report: &Report) -> String {
    let cells = |Standing { placed, cpu_percent, watts }: &Standing| {
        [placed.to_string(), format!("{cpu_percent:.0}%"), format!("{watts:.0}")]
    };
    let rows = report.nodes.iter().map(|node| {
        let profile = match (&node.profile, node.estimated) {
            (Some(name), false) => name.to_string(),
            (Some(name), true) => format!("{name} (estimated)"),
            (None, _) => "(estimated)".into(),
        };
        let ([placed, load, watts], [their_placed, their_load, their_watts]) =
            (cells(&node.planned), cells(&node.baseline));
        [node.name.to_string(), profile, placed, load, watts, their_placed, their_load, their_watts]
    });
    table(["NODE", "PROFILE", "NEW", "LOAD", "WATTS", "DEFAULT-NEW", "DEFAULT-LOAD", "DEFAULT-WATTS"], 2..8, rows)
}

/// The tasks of a stage stand on one row, under their first.
fn row_of(work: Work) -> Work {
    match work {
        Work::Task { workload: job, set: stage, .. } => Work::Task { workload: job, set: stage, task: 0 },
        pod => pod,
    }
}

fn title(row: Work, snapshot: &Snapshot) -> String {
    match row {
        Work::Task { workload, set, .. } => snapshot.workloads[workload].set_name(set),
        pod => pod.name(snapshot),
    }
}

fn starts(snapshot: &Snapshot, plan: &Plan) -> String {
    let mut rows = BTreeMap::<Work, Vec<&str>>::new();
    for placement in &plan.placements {
        rows.entry(row_of(placement.work)).or_default().push(&snapshot.nodes[placement.node].name);
    }
    let rows =
        rows.into_iter().map(|(row, nodes)| [title(row, snapshot), nodes.len().to_string(), words::tally(nodes)]);
    table(["STARTS", "PODS", "NODES"], [1], rows)
}

fn waits(snapshot: &Snapshot, plan: &Plan) -> String {
    let mut rows = BTreeMap::<(Work, String), usize>::new();
    for waiting in &plan.waiting {
        let reason = words::wait(&waiting.reason, snapshot.now);
        waiting.work.iter().for_each(|&work| *rows.entry((row_of(work), reason.clone())).or_default() += 1);
    }
    let rows = rows.into_iter().map(|((row, reason), pods)| [title(row, snapshot), pods.to_string(), reason]);
    table(["WAITS", "PODS", "REASON"], [1], rows)
}

fn moves(report: &Report) -> String {
    let row =
        |Moved { task, from, to, reason }: &Moved| [task.clone(), from.to_string(), to.to_string(), reason.clone()];
    table(["MOVES", "FROM", "TO", "REASON"], [], report.moves.iter().map(row))
}

fn stays(report: &Report) -> String {
    let mut rows = BTreeMap::<_, usize>::new();
    report.unmoved.iter().for_each(|pod| *rows.entry((&pod.node, &pod.reason)).or_default() += 1);
    let rows = rows.into_iter().map(|((node, reason), pods)| [node.to_string(), pods.to_string(), reason.clone()]);
    table(["STAYS-ON", "PODS", "REASON"], [1], rows)
}

fn switches(report: &Report) -> String {
    let mut rows = BTreeMap::<_, Vec<&str>>::new();
    report
        .switches
        .iter()
        .for_each(|it| rows.entry((it.state, it.would.as_deref(), &it.reason)).or_default().push(&it.node));
    let rows = rows.into_iter().map(|((state, would, reason), nodes)| {
        [state.into(), would.unwrap_or("stay so").into(), words::tally(nodes), reason.clone()]
    });
    table(["POWER", "WOULD", "NODES", "REASON"], [], rows)
}

fn totals(report: &Report, plan: &Plan) -> String {
    let (power, placed) = (&report.power, plan.placements.len());
    let waiting: usize = plan.waiting.iter().map(|waiting| waiting.work.len()).sum();
    let (watts, baseline) = (power.watts, power.baseline_watts);
    let comparison = match power.saving_percent {
        Some(saving) if saving.abs() < 0.05 => ", as with kube-scheduler's default rule on the same pods".into(),
        Some(saving) => format!(
            ", {:.1}% {} than the {baseline:.0} W of kube-scheduler's default rule on the same pods",
            saving.abs(),
            if saving < 0.0 { "more" } else { "less" }
        ),
        None if power.baseline_placed < placed => format!(
            ". kube-scheduler's default rule fits only {} of these pods, at {baseline:.0} W, so no saving is given",
            power.baseline_placed
        ),
        None => String::new(),
    };
    let lines = [
        format!("{} would start, and {waiting} would wait.", count(placed, "pod")),
        format!("Modelled power: {watts:.0} W{comparison}."),
    ];
    lines.iter().chain(&report.notes).map(|line| plain(line)).collect::<Vec<_>>().join("\n")
}
