//! A plan for people: the result first, then the nodes, what starts and what waits.

use std::collections::BTreeMap;

use wattplan_planner::{Placement, Plan, Snapshot, Work};

use super::report::{Moved, NodeRow, Report, Standing};
use crate::cli::output::{count, figure, first_rows, plain, table};
use crate::cli::words;

/// Each table stops after this many rows, unless the output is wide.
const MOST_ROWS: usize = 20;

pub fn render(report: &Report, snapshot: &Snapshot, plan: &Plan, is_wide: bool) -> String {
    let most = if is_wide { usize::MAX } else { MOST_ROWS };
    let sections = [
        Some(totals(report, snapshot, plan)),
        (!report.nodes.is_empty()).then(|| nodes(report, is_wide, most)),
        (!plan.placements.is_empty()).then(|| starts(snapshot, plan, is_wide, most)),
        (!plan.waiting.is_empty()).then(|| waits(snapshot, plan, most)),
        (!report.moves.is_empty()).then(|| moves(report, most)),
        (!report.unmoved.is_empty()).then(|| stays(report, most)),
        (!report.switches.is_empty()).then(|| switches(report)),
        Some(Vec::from_iter(report.notes.iter().map(|note| plain(note))).join("\n")),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// Nodes of one profile and one size stand on one row, with their mean load.
fn nodes(report: &Report, is_wide: bool, most: usize) -> String {
    let mut kinds = BTreeMap::<_, Vec<&NodeRow>>::new();
    for node in &report.nodes {
        kinds.entry((is_wide.then_some(&node.name), &node.profile, node.curve, node.cpu)).or_default().push(node);
    }
    let rows = kinds.into_values().map(|nodes| {
        let cells = |side: fn(&NodeRow) -> &Standing| {
            let sum = |of: fn(&Standing) -> f64| nodes.iter().map(|node| of(side(node))).sum::<f64>();
            [
                format!("{}", sum(|it| it.placed as f64)),
                format!("{:.0}%", sum(|it| it.cpu_percent) / nodes.len() as f64),
                format!("{:.0}", sum(|it| it.watts)),
            ]
        };
        let ([placed, load, watts], [their_placed, their_load, their_watts]) =
            (cells(|node| &node.planned), cells(|node| &node.baseline));
        let NodeRow { name, profile, curve, .. } = nodes[0];
        let names = if nodes.len() > 1 { format!("{name} and {} more", nodes.len() - 1) } else { name.to_string() };
        [
            names,
            profile.as_deref().unwrap_or("<none>").into(),
            curve.to_string(),
            placed,
            load,
            watts,
            their_placed,
            their_load,
            their_watts,
        ]
    });
    first_rows(
        ["NODE", "PROFILE", "CURVE", "NEW", "LOAD", "WATTS", "DEFAULT-NEW", "DEFAULT-LOAD", "DEFAULT-WATTS"],
        3..9,
        rows,
        most,
    )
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

/// The replicas of one owner stand on one row too.
fn starts(snapshot: &Snapshot, plan: &Plan, is_wide: bool, most: usize) -> String {
    let mut rows = BTreeMap::<String, Vec<&str>>::new();
    for &Placement { work, node, .. } in &plan.placements {
        let spec = work.spec(snapshot);
        let owner = spec.replica_of.as_ref().filter(|_| !is_wide).map(|owner| format!("{}/{owner}", spec.namespace));
        rows.entry(owner.unwrap_or_else(|| title(row_of(work), snapshot)))
            .or_default()
            .push(&snapshot.nodes[node].name);
    }
    let rows = rows.into_iter().map(|(title, nodes)| [title, nodes.len().to_string(), words::tally(nodes)]);
    first_rows(["STARTS", "PODS", "NODES"], [1], rows, most)
}

fn waits(snapshot: &Snapshot, plan: &Plan, most: usize) -> String {
    let mut rows = BTreeMap::<(Work, String), usize>::new();
    for waiting in &plan.waiting {
        let reason = words::wait(waiting, plan, snapshot.now);
        waiting.work.iter().for_each(|&work| *rows.entry((row_of(work), reason.clone())).or_default() += 1);
    }
    let rows = rows.into_iter().map(|((row, reason), pods)| [title(row, snapshot), pods.to_string(), reason]);
    first_rows(["WAITS", "PODS", "REASON"], [1], rows, most)
}

fn moves(report: &Report, most: usize) -> String {
    let row =
        |Moved { task, from, to, reason }: &Moved| [task.clone(), from.to_string(), to.to_string(), reason.clone()];
    first_rows(["MOVES", "FROM", "TO", "REASON"], [], report.moves.iter().map(row), most)
}

fn stays(report: &Report, most: usize) -> String {
    let mut rows = BTreeMap::<_, usize>::new();
    report.unmoved.iter().for_each(|pod| *rows.entry((&pod.node, &pod.reason)).or_default() += 1);
    let rows = rows.into_iter().map(|((node, reason), pods)| [node.to_string(), pods.to_string(), reason.clone()]);
    first_rows(["STAYS-ON", "PODS", "REASON"], [1], rows, most)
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

fn totals(report: &Report, snapshot: &Snapshot, plan: &Plan) -> String {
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
    let hourly = words::footprint(power.grams_co2_per_hour, power.cost_per_hour, &snapshot.nodes)
        .map(|it| format!("That is {it} an hour."));
    let bound = power
        .tasks_least_kwh
        .map(|kwh| format!("Under any plan, the tasks need at least {} kWh above idle power.", figure(kwh)));
    lines.iter().chain(&hourly).chain(&bound).map(|line| plain(line)).collect::<Vec<_>>().join("\n")
}
