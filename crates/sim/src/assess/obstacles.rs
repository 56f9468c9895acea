//! What stands in the way of a larger saving. Each kind is worth the idle energy of the further nodes that a plan
//! would drain without it, and that is shared among its cases.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use wattplan_model::{DAY, JOULES_PER_KWH, KeepOn, Millicores, Mobility, Name, Node, PodSpec, Refusal, Resident};
use wattplan_planner::{Policy, Rebalance, Snapshot, Stop, Switch, cycle};

use super::{Lever, Observation, ObservedPod, PodKind};

/// A request of this many times a pod's highest use leaves room for bursts. One of twice that is far above its use.
const HEADROOM: Millicores = 2;
const LEAST_REQUEST: Millicores = 50;
/// Less than this is not worth a line.
const LEAST_KWH: f64 = 0.005;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObstacleKind {
    UnmovablePod,
    KeptOn,
    DisruptionBudget,
    Requests,
    CronJob,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub subject: String,
    pub kwh_per_day: f64,
    pub change: String,
}

/// Cases by their subject and the change that they need, each with a weight.
type Cases = BTreeMap<(String, String), f64>;

fn share(kind: ObstacleKind, kwh: f64, cases: Cases) -> impl Iterator<Item = Obstacle> {
    let total: f64 = cases.values().sum();
    let each = cases.into_iter().map(move |((subject, change), weight)| Obstacle {
        kind,
        subject,
        kwh_per_day: kwh * weight / total,
        change,
    });
    each.filter(|obstacle| obstacle.kwh_per_day >= LEAST_KWH)
}

pub(super) fn find(observation: &Observation) -> Vec<Obstacle> {
    let cluster = WhatIf { observation, nodes: observation.nodes(|_| false, |node| Lever::PowerOff.node(node)) };
    let today = cluster.kwh(&cluster.drained(|_| true, |_| true, |_| None));
    let mut all = Vec::new();
    let mut add = |kind, drained: &[bool], cases| all.extend(share(kind, cluster.kwh(drained) - today, cases));

    let is_budget = |refusal| refusal == Refusal::DisruptionBudget;
    for (kind, budgets) in [(ObstacleKind::UnmovablePod, false), (ObstacleKind::DisruptionBudget, true)] {
        let held = cluster.held_by(|refusal| is_budget(refusal) == budgets);
        if !held.is_empty() {
            let drained = cluster.drained(|refusal| is_budget(refusal) != budgets, |_| true, |_| None);
            let held = held.into_iter().filter(|&(node, _)| drained[node]);
            let cases = held.flat_map(|(node, pods)| cluster.cases_on(&cluster.nodes[node], &pods, budgets));
            add(kind, &drained, summed(cases));
        }
    }
    let can_change = |reason: KeepOn| reason != KeepOn::ControlPlane;
    if cluster.nodes.iter().any(|node| node.power.keep_on.is_some_and(can_change)) {
        let drained = cluster.drained(|_| true, |reason| !can_change(reason), |_| None);
        let kept = cluster
            .nodes
            .iter()
            .zip(&drained)
            .filter_map(|(node, &drained)| Some((node, node.power.keep_on.filter(|_| drained)?)));
        let case = |(node, reason): (&Arc<Node>, KeepOn)| {
            (
                (format!("node {} stays on: {reason}", node.name), "gather such duties on fewer nodes".into()),
                node.watts_saved_off(),
            )
        };
        add(ObstacleKind::KeptOn, &drained, summed(kept.map(case)));
    }
    let oversized = Vec::from_iter(cluster.pods().filter_map(|pod| Some((pod, smaller_request(pod)?))));
    if !oversized.is_empty() {
        add(ObstacleKind::Requests, &cluster.drained(|_| true, |_| true, smaller_request), request_cases(oversized));
    }
    all
}

fn summed(cases: impl Iterator<Item = ((String, String), f64)>) -> Cases {
    let mut sums = Cases::new();
    cases.for_each(|(case, weight)| *sums.entry(case).or_default() += weight);
    sums
}

fn owner(pod: &ObservedPod) -> String {
    format!(
        "{}/{}",
        pod.spec.namespace,
        pod.spec.replica_of.as_ref().and_then(|owner| owner.split('/').next_back()).unwrap_or(&pod.name)
    )
}

fn smaller_request(pod: &ObservedPod) -> Option<Millicores> {
    let enough = (HEADROOM * pod.loads.0.iter().map(|step| step.1).max()?).max(LEAST_REQUEST);
    (pod.kind == PodKind::Replica && pod.spec.requests.cpu >= 2 * enough).then_some(enough)
}

fn request_cases(oversized: Vec<(&ObservedPod, Millicores)>) -> Cases {
    let mut by_owner = BTreeMap::<String, (Millicores, Millicores, f64)>::new();
    for (pod, enough) in oversized {
        let (request, most, freed) = by_owner.entry(owner(pod)).or_default();
        (*request, *most, *freed) =
            (pod.spec.requests.cpu, enough.max(*most), *freed + (pod.spec.requests.cpu - enough) as f64);
    }
    let case = |(owner, (request, enough, freed))| {
        ((format!("{owner} requests {request}m of CPU, far above its use"), format!("request about {enough}m")), freed)
    };
    by_owner.into_iter().map(case).collect()
}

/// The CronJobs that have no deadline yet, each with its share of what holding saves.
pub(super) fn cron_jobs(observation: &Observation, kwh: f64) -> impl Iterator<Item = Obstacle> {
    let seen = observation
        .runs()
        .map(|(run, pods)| (run, &pods[0].spec.namespace, pods.iter().map(|pod| pod.work()).sum::<f64>()));
    let coming = observation.scheduled.iter().map(|(run, it)| {
        let set = &it.workload.pod_sets[0];
        (&**run, &it.workload.namespace, f64::from(set.size) * set.load as f64 * set.estimate.expected())
    });
    let (mut all, mut by_cron_job) = (0.0, BTreeMap::<(&Name, &Name), (f64, f64)>::new());
    for (run, namespace, work) in seen.chain(coming).filter(|(run, ..)| run.deadline.is_some()) {
        all += work;
        if let Some((name, deadline)) = run.cron_job.as_ref().zip(run.deadline).filter(|_| run.is_assumed) {
            let (sum, least) = by_cron_job.entry((namespace, name)).or_insert((0.0, deadline));
            (*sum, *least) = (*sum + work, least.min(deadline));
        }
    }
    let case = |((namespace, name), (work, deadline)): (_, (f64, f64))| {
        (
            (
                format!("CronJob {namespace}/{name} could wait"),
                format!("label its jobTemplate wattplan.dev/deadline={}h", (deadline / 3600.0).round()),
            ),
            work,
        )
    };
    let cases: Cases = by_cron_job.into_iter().map(case).collect();
    share(ObstacleKind::CronJob, kwh * cases.values().sum::<f64>() / f64::max(all, 1.0), cases)
}

/// The cluster at the end of the observation.
struct WhatIf<'a> {
    observation: &'a Observation,
    /// With power control, and no pods.
    nodes: Vec<Arc<Node>>,
}

impl WhatIf<'_> {
    fn pods(&self) -> impl Iterator<Item = &ObservedPod> {
        self.observation
            .pods
            .iter()
            .filter(|pod| pod.end >= self.observation.until && !self.nodes[pod.node].profile.is_unknown())
    }

    /// By node, whether a plan would drain it, if only some refusals and reasons to stay on held, and with other requests.
    fn drained(
        &self,
        holds: impl Fn(Refusal) -> bool,
        keeps: impl Fn(KeepOn) -> bool,
        request: impl Fn(&ObservedPod) -> Option<Millicores>,
    ) -> Vec<bool> {
        let mut nodes = self.nodes.clone();
        for pod in self.pods() {
            let mut resident = pod.resident(pod.loads.at(pod.end));
            if !matches!(pod.kind, PodKind::Fixed(refusal) if holds(refusal)) {
                resident = Resident { running_since: None, mobility: Mobility::Replica, ..resident };
            }
            if let Some(cpu) = request(pod) {
                resident.spec = Arc::new(PodSpec {
                    requests: wattplan_model::Resources { cpu, ..pod.spec.requests.clone() },
                    ..PodSpec::default()
                });
            }
            Arc::make_mut(&mut nodes[pod.node]).residents.push(resident);
        }
        for node in &mut nodes {
            Arc::make_mut(node).power.keep_on.take_if(|reason| !keeps(*reason));
        }
        let mut drained = vec![false; nodes.len()];
        let plan = cycle(
            &Snapshot { nodes, ..Snapshot::default() },
            &Policy { rebalance: Rebalance::Off, ..Lever::PowerOff.policy() },
            0,
            Stop::QUICK,
        );
        plan.power.iter().for_each(|decision| drained[decision.node] = decision.switch == Some(Switch::Drain));
        drained
    }

    fn kwh(&self, drained: &[bool]) -> f64 {
        self.nodes
            .iter()
            .zip(drained)
            .filter(|(_, drained)| **drained)
            .map(|(node, _)| node.watts_saved_off() * DAY / JOULES_PER_KWH)
            .sum()
    }

    /// By node, its pods that cannot move for one of the chosen reasons.
    fn held_by(&self, is_chosen: impl Fn(Refusal) -> bool) -> BTreeMap<usize, Vec<(&ObservedPod, Refusal)>> {
        let mut held = BTreeMap::<_, Vec<_>>::new();
        for pod in self.pods() {
            if let PodKind::Fixed(refusal) = pod.kind
                && is_chosen(refusal)
            {
                held.entry(pod.node).or_default().push((pod, refusal));
            }
        }
        held
    }

    fn cases_on(&self, node: &Node, pods: &[(&ObservedPod, Refusal)], by_owner: bool) -> Vec<((String, String), f64)> {
        if by_owner {
            let case = |pod| {
                (
                    format!("the disruption budget of {} allows no eviction", owner(pod)),
                    "add a replica, or set maxUnavailable to 1".into(),
                )
            };
            return pods.iter().map(|(pod, _)| (case(pod), node.watts_saved_off() / pods.len() as f64)).collect();
        }
        let (pod, refusal) = pods[0];
        let more = if pods.len() > 1 { format!(" and {} more", pods.len() - 1) } else { String::new() };
        let change = match refusal {
            Refusal::LocalData => "if its emptyDirs may be lost, annotate it wattplan.dev/evictable=true",
            Refusal::Marked => "remove the annotation that forbids its eviction",
            Refusal::Bare => "run it under a Deployment",
            _ => "give it a node selector for a node that stays on anyway",
        };
        let cause = if refusal == Refusal::NotOptedIn { "it is in kube-system".into() } else { refusal.to_string() };
        let subject =
            format!("node {} is held on by pod {}/{}{more}: {cause}", node.name, pod.spec.namespace, pod.name);
        vec![((subject, change.into()), node.watts_saved_off())]
    }
}
