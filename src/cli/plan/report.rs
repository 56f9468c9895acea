//! A plan as data, with names in place of indexes.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::Serialize;
use wattplan_cache::convert::Profiles;
use wattplan_model::{Footprint, JOULES_PER_KWH, Millicores, Name, Node, Seconds, Usage, Watts};
use wattplan_planner::{NodeOutcome, Plan, Snapshot, Wait, Work, energy_bound};
use wattplan_sim::Rule;

use crate::cli::output::count;
use crate::cli::words;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    placements: Vec<Placed>,
    unplaced: Vec<Unplaced>,
    pub moves: Vec<Moved>,
    /// Pods that stay, though their nodes would be better off without them.
    pub unmoved: Vec<Unmoved>,
    /// One for each node that wattplan switches.
    pub switches: Vec<Switched>,
    pub nodes: Vec<NodeRow>,
    pub power: Power,
    /// The solver whose result this is.
    solver: &'static str,
    /// What a reader must know to trust the figures no more than they deserve.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Placed {
    task: String,
    node: Name,
    reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Unplaced {
    task: String,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    latest_start_in_seconds: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_start_in_seconds: Option<Seconds>,
}

#[derive(Serialize)]
pub struct Moved {
    pub task: String,
    pub from: Name,
    pub to: Name,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Unmoved {
    task: String,
    pub node: Name,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Switched {
    pub node: Name,
    pub state: &'static str,
    /// Absent if it stays so.
    pub would: Option<String>,
    pub reason: String,
}

#[derive(Serialize)]
pub struct NodeRow {
    pub name: Name,
    pub profile: Option<Name>,
    /// Its curve is the generic one.
    pub estimated: bool,
    /// Where its curve comes from.
    pub curve: &'static str,
    #[serde(skip)]
    pub cpu: Millicores,
    #[serde(flatten)]
    pub planned: Standing,
    pub baseline: Standing,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub placed: usize,
    pub cpu_percent: f64,
    pub watts: Watts,
}

impl From<&NodeOutcome> for Standing {
    fn from(outcome: &NodeOutcome) -> Self {
        Self { placed: outcome.placed, cpu_percent: rounded(outcome.load * 100.0), watts: rounded(outcome.watts) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Power {
    /// Always `modelled`: no figure here comes from a meter.
    basis: &'static str,
    pub watts: Watts,
    /// What an hour at that power comes to, if every node has such a signal now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grams_co2_per_hour: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_hour: Option<f64>,
    /// No plan could do the waiting tasks that have an estimate in less, above idle power and GPUs aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks_least_kwh: Option<f64>,
    baseline_rule: &'static str,
    pub baseline_watts: Watts,
    /// How many of the plan's placements the baseline found room for.
    pub baseline_placed: usize,
    /// Absent unless both placed the same work, and only on nodes whose curves are known.
    pub saving_percent: Option<f64>,
}

impl Report {
    pub fn new(snapshot: &Snapshot, plan: &Plan, all_at_once: bool, profiles: &Profiles) -> Self {
        let same_work = started_only(snapshot, plan);
        let baseline = Rule::Spread.plan(&same_work, all_at_once);
        let (ours, theirs) = (plan.outcomes(snapshot), baseline.outcomes(&same_work));
        let [watts, baseline_watts] =
            [&ours, &theirs].map(|nodes| nodes.iter().fold(0.0, |sum, node| sum + node.watts));
        let hourly: Footprint =
            snapshot.nodes.iter().zip(&ours).map(|(node, it)| words::hourly(node, it.watts, snapshot.now)).sum();
        let is_guessed =
            |(id, node): (usize, &Arc<Node>)| node.profile.is_unknown() && ours[id].placed + theirs[id].placed > 0;
        let comparable = !snapshot.nodes.iter().enumerate().any(is_guessed)
            && !plan.placements.is_empty()
            && baseline.placements.len() == plan.placements.len();

        let placements = plan.placements.iter().map(|placement| Placed {
            task: placement.work.name(snapshot),
            node: snapshot.nodes[placement.node].name.clone(),
            reason: placement.reason.to_string(),
        });
        let unplaced = plan.waiting.iter().flat_map(|waiting| {
            let reason = waiting.reason.to_string();
            let latest_start_in_seconds = match waiting.reason {
                Wait::Held { until, .. } => Some((until - snapshot.now).round()),
                _ => None,
            };
            let expected_start_in_seconds = words::expected_wait(waiting, plan, snapshot.now).map(f64::round);
            let each = move |work: &Work| Unplaced {
                task: work.name(snapshot),
                reason: reason.clone(),
                latest_start_in_seconds,
                expected_start_in_seconds,
            };
            waiting.work.iter().map(each)
        });
        let moves = plan.moves.iter().map(|planned| Moved {
            task: format!("{}/{}", planned.pod.spec.namespace, planned.pod.name),
            from: snapshot.nodes[planned.from].name.clone(),
            to: snapshot.nodes[planned.to].name.clone(),
            reason: planned.reason.to_string(),
        });
        let unmoved = plan.refused.iter().map(|refused| Unmoved {
            task: format!("{}/{}", refused.namespace, refused.pod),
            node: snapshot.nodes[refused.node].name.clone(),
            reason: refused.reason.to_string(),
        });
        let nodes = snapshot.nodes.iter().zip(ours.iter().zip(&theirs)).map(|(node, (planned, baseline))| NodeRow {
            name: node.name.clone(),
            profile: node.profile.name.clone(),
            estimated: node.profile.is_unknown(),
            curve: node.profile.source.name(),
            cpu: node.allocatable.cpu,
            planned: planned.into(),
            baseline: baseline.into(),
        });
        Self {
            placements: placements.collect(),
            unplaced: unplaced.collect(),
            moves: moves.collect(),
            unmoved: unmoved.collect(),
            switches: plan
                .power
                .iter()
                .map(|it| Switched {
                    node: snapshot.nodes[it.node].name.clone(),
                    state: snapshot.nodes[it.node].power.state.name(),
                    would: it.switch.map(|switch| switch.to_string()),
                    reason: it.reason.to_string(),
                })
                .collect(),
            nodes: nodes.collect(),
            power: Power {
                basis: "modelled",
                watts: rounded(watts),
                grams_co2_per_hour: hourly.grams,
                cost_per_hour: hourly.cost,
                tasks_least_kwh: energy_bound(snapshot).map(|joules| joules / JOULES_PER_KWH),
                baseline_rule: Rule::Spread.name(),
                baseline_watts: rounded(baseline_watts),
                baseline_placed: baseline.placements.len(),
                saving_percent: (comparable && baseline_watts > 0.0)
                    .then(|| rounded(100.0 * (1.0 - watts / baseline_watts))),
            },
            solver: plan.search.winner.name(),
            notes: [caveats(snapshot, plan), overlaps(snapshot, profiles)].concat(),
        }
    }
}

/// The cluster with no waiting work but what the plan starts. Held work has yet to use its energy, so it must not
/// count against the baseline.
fn started_only(snapshot: &Snapshot, plan: &Plan) -> Snapshot {
    let started: FxHashSet<Work> = plan.placements.iter().map(|placement| placement.work).collect();
    let mut kept = snapshot.clone();
    let mut pods = (0..).map(|pod| Work::Pod { pod });
    kept.pods.retain(|_| pods.next().is_some_and(|work| started.contains(&work)));
    for (job, stages) in kept.workloads.iter_mut().map(|job| &mut job.pod_sets).enumerate() {
        for (stage, waiting) in stages.iter_mut().map(|stage| &mut stage.waiting).enumerate() {
            let mut tasks = (0..).map(|task| Work::Task { workload: job, set: stage, task });
            waiting.retain(|_| tasks.next().is_some_and(|work| started.contains(&work)));
        }
    }
    kept
}

fn caveats(snapshot: &Snapshot, plan: &Plan) -> Vec<String> {
    let profiles = || snapshot.nodes.iter().map(|node| &node.profile);
    let mut caveats = vec![words::curves(&snapshot.nodes)];
    let estimated = profiles().filter(|profile| profile.is_unknown()).count();
    if estimated > 0 {
        caveats.push(format!(
            "Estimated: a generic power curve stands in on {}. No saving is given for work there.",
            count(estimated, "node")
        ));
    }
    let unknown = snapshot.nodes.iter().filter(|node| node.usage == Usage::Unknown && !node.is_empty()).count();
    if unknown > 0 {
        caveats.push(format!(
            "No usage sample for {}: load there is by requests, and no pod leaves.",
            count(unknown, "occupied node")
        ));
    }
    if !plan.power.is_empty() {
        caveats.push("A node counts as off once it is draining and empty. No BMC was asked.".into());
    }
    if !plan.moves.is_empty() {
        caveats.push("Loads and watts are from before the moves.".into());
    }
    if profiles().any(|profile| profile.power_off().is_some() && profile.control.is_none()) {
        caveats.push("Idealised: an empty node whose profile has powerOff counts as off.".into());
    }
    if plan.waiting.iter().any(|waiting| matches!(waiting.reason, Wait::Held { .. })) {
        caveats.push("Held work counts on neither side. `wattplan simulate` shows what holding it saves.".into());
    }
    let starts_tasks = plan.placements.iter().any(|placement| matches!(placement.work, Work::Task { .. }));
    if starts_tasks && profiles().zip(profiles().skip(1)).any(|(one, next)| one.speed != next.speed) {
        caveats.push("Watts are not energy: a task ends sooner on a faster node, and the plan allows for that.".into());
    }
    caveats
}

fn overlaps(snapshot: &Snapshot, profiles: &Profiles) -> Vec<String> {
    let mut nodes = BTreeMap::<_, usize>::new();
    for node in &snapshot.nodes {
        let mut names = profiles.selecting(&node.labels).map(|profile| &profile.name);
        if let Some(winner) = names.next() {
            names.for_each(|loser| *nodes.entry((winner, loser)).or_default() += 1);
        }
    }
    let note = |((winner, loser), nodes)| {
        format!(
            "NodeProfile {winner} overrides {loser} on {}: the longer selector wins, and then the first name.",
            count(nodes, "node")
        )
    };
    nodes.into_iter().map(note).collect()
}

fn rounded(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}
