//! What a fresh cycle would do.

use wattplan_cache::convert::TaskRef;
use wattplan_planner::{Objective, Offer, Outlook, Placement, Plan, PowerDecision, Snapshot, Work};

use crate::cli::output::{count, span};
use crate::cli::words;
use crate::cli::words::{NAMED_NODES, by_frequency, tally};

const HEADING: &str = "Planned afresh, without the operator's memory of demand and durations:";

pub fn job(snapshot: &Snapshot, plan: &Plan, namespace: &str, name: &str) -> Option<Vec<String>> {
    let at = snapshot.workloads.iter().position(|job| &*job.namespace == namespace && &*job.name == name)?;
    let (job, Outlook { predicted_finish, at_risk, level, .. }) = (&snapshot.workloads[at], plan.outlooks[at]);
    let mut lines = vec![HEADING.to_owned()];
    for (stage_at, stage) in job.pod_sets.iter().enumerate() {
        let is_its =
            |work| matches!(work, Work::Task { workload: job, set: stage, .. } if (job, stage) == (at, stage_at));
        lines.extend(fate(snapshot, plan, is_its, |tasks| {
            count(tasks, &if stage.name.is_empty() { "pod".into() } else { format!("{} task", stage.name) })
        }));
    }
    lines.extend(predicted_finish.map(|finish| format!("Predicted finish: in {}.", span(finish - snapshot.now))));
    lines.push(match job.deadline.map(|deadline| deadline - snapshot.now) {
        None => "It has no deadline, so it is never held.".into(),
        Some(left @ 0.0..) => format!("Deadline: in {}{}.", span(left), if at_risk { ", and at risk" } else { "" }),
        Some(left) => format!("Deadline: missed {} ago. The job runs on.", span(-left)),
    });
    if job.deadline.is_some() && job.pod_sets.iter().all(|stage| stage.estimate.stated.is_none()) {
        lines.push(match job.pod_sets[0].is_released_whole {
            true => {
                "It has no annotation wattplan.dev/estimated-duration, so it is not held until three runs have ended."
                    .into()
            }
            false => "It has no estimatedDuration, so it is never held.".into(),
        });
    }
    lines.extend(level.map(|level| format!("Queue level: {}.", level.name())));
    Some(lines)
}

/// The pod of a task that waits is planned as that task.
pub fn task(snapshot: &Snapshot, plan: &Plan, namespace: &str, job: &str, task: &TaskRef) -> Option<Vec<String>> {
    let workload = snapshot.workloads.iter().position(|it| &*it.namespace == namespace && &*it.name == job)?;
    let set = task.stage as usize;
    let task = snapshot.workloads[workload].pod_sets.get(set)?.waiting.iter().position(|it| it.index == task.index)?;
    Some(alone(snapshot, plan, Work::Task { workload, set, task }))
}

fn alone(snapshot: &Snapshot, plan: &Plan, work: Work) -> Vec<String> {
    [vec![HEADING.to_owned()], fate(snapshot, plan, |other| other == work, |_| "It".into())].concat()
}

pub fn pod(snapshot: &Snapshot, plan: &Plan, namespace: &str, name: &str) -> Option<Vec<String>> {
    let pod = snapshot.pods.iter().position(|pod| &*pod.spec.namespace == namespace && &*pod.name == name)?;
    Some(alone(snapshot, plan, Work::Pod { pod }))
}

/// Where the chosen work starts and what that does to each node, or why it waits.
fn fate(
    snapshot: &Snapshot,
    plan: &Plan,
    chosen: impl Fn(Work) -> bool,
    subject: impl Fn(usize) -> String,
) -> Vec<String> {
    let placed: Vec<_> = plan.placements.iter().filter(|placement| chosen(placement.work)).collect();
    let mut lines = Vec::new();
    for (reason, tasks) in by_frequency(placed.iter().map(|placement| placement.reason.to_string())) {
        let these = placed.iter().filter(|placement| placement.reason.to_string() == reason);
        let nodes = tally(these.map(|placement| &*snapshot.nodes[placement.node].name));
        lines.push(format!("{} would start on {nodes}: {reason}.", subject(tasks)));
    }
    let outcomes = plan.outcomes(snapshot);
    let busiest = by_frequency(placed.iter().map(|placement| (&snapshot.nodes[placement.node].name, placement.node)));
    lines.extend(busiest.into_iter().take(NAMED_NODES).map(|((name, id), _)| {
        let (node, after) = (&snapshot.nodes[id], outcomes[id]);
        format!(
            "  {name} would go from {:.0}% to {:.0}% load, and from {:.0} W to {:.0} W ({}). Its optimal point is {:.0}%.",
            node.load() * 100.0,
            after.load * 100.0,
            node.watts(),
            after.watts,
            words::curve(node),
            node.profile.optimal_point() * 100.0,
        )
    }));
    lines.extend(placed.first().and_then(|placement| runner_up(snapshot, placement)));
    for waiting in &plan.waiting {
        let tasks = waiting.work.iter().filter(|&&work| chosen(work)).count();
        if tasks > 0 {
            lines.push(format!(
                "{} would not start yet: {}.",
                subject(tasks),
                words::wait(waiting, plan, snapshot.now)
            ));
        }
    }
    lines
}

/// What one pod adds on its node, and on the best of the others.
fn runner_up(snapshot: &Snapshot, &Placement { work, node, .. }: &Placement) -> Option<String> {
    let (Snapshot { now, nodes, namespaces, .. }, load) = (snapshot, work.load(snapshot));
    let others = Vec::from_iter((0..nodes.len()).filter(|&other| other != node));
    let offer = Offer { now: *now, nodes, namespaces, offered: &others, following: 0 };
    let second = offer.cheapest(&work.as_pod(snapshot), Objective::Auto)?;
    let [chosen, second] = [node, second].map(|id| {
        let node = &nodes[id];
        let watts = node.profile.curve().watts(node.share(node.cpu_use() + load))
            + node.gpu_watts()
            + node.profile.gpus.watts(&work.spec(snapshot).requests)
            - node.watts();
        let hourly = words::hourly(node, watts, *now);
        let more =
            words::footprint(hourly.grams, hourly.cost, nodes).map(|it| format!(" ({it} an hour)")).unwrap_or_default();
        format!("{watts:.1} W on {}{more}", node.name)
    });
    Some(format!("  One pod adds {chosen}, and would add {second}, the runner-up."))
}

/// `is_its` is given a pod's `namespace/name`.
pub fn replicas(snapshot: &Snapshot, plan: &Plan, is_its: impl Fn(&str) -> bool) -> Vec<String> {
    let chosen = |work: Work| matches!(work, Work::Pod { .. }) && is_its(&work.name(snapshot));
    [vec![HEADING.to_owned()], fate(snapshot, plan, chosen, |pods| count(pods, "pod"))].concat()
}

pub fn node(snapshot: &Snapshot, plan: &Plan, name: &str) -> Option<Vec<String>> {
    let (id, node) = snapshot.nodes.iter().enumerate().find(|(_, node)| &*node.name == name)?;
    let (curve, state) = (node.profile.curve(), node.power.state.name());
    let mut lines = vec![format!(
        "Node {name} holds {} at {:.0}% load, and draws {:.0} W ({}), between {:.0} W idle and {:.0} W full.",
        count(node.residents.iter().len(), "pod"),
        node.load() * 100.0,
        node.drawn_watts(),
        words::curve(node),
        curve.idle(),
        curve.peak(),
    )];
    let hourly = words::hourly(node, node.drawn_watts(), snapshot.now);
    lines.extend(
        words::footprint(hourly.grams, hourly.cost, &snapshot.nodes).map(|it| format!("That is {it} an hour.")),
    );
    lines.push(match plan.power.iter().find(|decision| decision.node == id) {
        Some(PowerDecision { switch: Some(switch), reason, .. }) => {
            format!("It is {state}, and would {switch} because {reason}.")
        }
        Some(PowerDecision { reason, .. }) => format!("It stays {state} because {reason}."),
        None => "wattplan does not switch it, since its profile has no powerOff.control.".into(),
    });
    let refused = plan.refused.iter().filter(|refused| refused.node == id);
    lines.extend(refused.map(|it| format!("Pod {}/{} stays on it because {}.", it.namespace, it.pod, it.reason)));
    Some(lines)
}
