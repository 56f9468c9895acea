//! Modelled power and energy, by node and namespace, and against kube-scheduler's default rule.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use wattplan_planner::Work;
use wattplan_planner::model::{Data, Job, Name, Node, PendingPod, PodSpec, Resident, Role, Snapshot, Watts};
use wattplan_sim::Rule;

use crate::cluster::{Attempt, Cluster, now};
use crate::telemetry::Metrics;
use wattplan_api::names::label;

const PERIOD: Duration = Duration::from_secs(2);
/// After a pass over every pod, the next waits this many times as long as it took: at most 0.5% of a core.
const REST_FACTOR: u32 = 200;
const MAX_NAMESPACES: usize = 500;
const OTHER_NAMESPACES: &str = "(other)";

/// Runs `work` on a thread of its own, and then rests.
async fn paced<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let began = Instant::now();
    let result = spawn_blocking(work).await.expect("metering does not panic");
    sleep(PERIOD.max(began.elapsed() * REST_FACTOR)).await;
    result
}

#[derive(Default)]
struct Meter {
    nodes: FxHashSet<Name>,
    namespaces: BTreeSet<Name>,
    total: Watts,
    by_namespace: FxHashMap<Name, Watts>,
}

/// Keeps the metrics of power and energy up to date.
pub async fn meter(cluster: Arc<Cluster>, metrics: Arc<Metrics>) {
    let (mut meter, mut version, mut last) = (Meter::default(), None, Instant::now());
    loop {
        meter.add_energy(&metrics, std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64());
        let snapshot = {
            let state = cluster.state();
            (version.replace(state.nodes.version()) != version).then(|| state.snapshot(now()))
        };
        let Some(snapshot) = snapshot else {
            sleep(PERIOD).await;
            continue;
        };
        let metrics = metrics.clone();
        meter = paced(move || {
            metrics.while_leading(|| meter.read(&snapshot, &metrics));
            meter
        })
        .await;
    }
}

impl Meter {
    fn add_energy(&self, metrics: &Metrics, seconds: f64) {
        metrics.joules.with_label_values(Metrics::PLAIN).inc_by(self.total * seconds);
        for (namespace, watts) in &self.by_namespace {
            metrics.namespace_joules.with_label_values(&[&**namespace]).inc_by(watts * seconds);
        }
    }

    fn read(&mut self, snapshot: &Snapshot, metrics: &Metrics) {
        for gone in self.namespaces.extract_if(.., |namespace| !snapshot.namespaces.contains_key(namespace)) {
            let _ = metrics.namespace_joules.remove_label_values(&[&*gone]);
        }
        let mut gone = std::mem::take(&mut self.nodes);
        let (mut by_namespace, mut generic) = (FxHashMap::<&Name, Watts>::default(), 0);
        self.total = 0.0;
        for node in &snapshot.nodes {
            let watts = node.watts();
            let values = [watts, node.load(), node.profile.optimal_point(), node.threshold];
            metrics
                .node_gauges()
                .iter()
                .zip(values)
                .for_each(|(gauge, value)| gauge.with_label_values(&[&*node.name]).set(value));
            let cpu = node.residents.iter().map(|pod| pod.load).sum::<i64>().max(node.cpu_use()).max(1);
            for pod in node.residents.iter().filter(|pod| pod.load > 0) {
                *by_namespace.entry(&pod.spec.namespace).or_default() += watts * pod.load as f64 / cpu as f64;
            }
            self.total += watts;
            generic += i64::from(node.profile.estimated);
            gone.remove(&node.name);
            self.nodes.insert(node.name.clone());
        }
        for (node, gauge) in gone.iter().flat_map(|node| metrics.node_gauges().map(|gauge| (node, gauge))) {
            let _ = gauge.remove_label_values(&[&**node]);
        }
        metrics.nodes.with_label_values(&["generic"]).set(generic);
        metrics.nodes.with_label_values(&["profiled"]).set(snapshot.nodes.len() as i64 - generic);

        self.by_namespace.clear();
        for (namespace, watts) in by_namespace {
            if self.namespaces.len() < MAX_NAMESPACES {
                self.namespaces.insert(namespace.clone());
            }
            let series = self.namespaces.get(namespace).cloned().unwrap_or_else(|| OTHER_NAMESPACES.into());
            *self.by_namespace.entry(series).or_default() += watts;
        }
    }
}

/// Keeps the estimate of the saving up to date.
pub async fn compare(cluster: Arc<Cluster>, metrics: Arc<Metrics>) {
    let mut version = None;
    loop {
        let changed = {
            let state = cluster.state();
            let changed = version.replace(state.nodes.version()) != version;
            changed.then(|| (state.snapshot(now()), state.jobs().cloned().collect::<Vec<_>>()))
        };
        let Some((snapshot, jobs)) = changed else {
            sleep(PERIOD).await;
            continue;
        };
        let metrics = metrics.clone();
        paced(move || {
            let actual: Watts = snapshot.nodes.iter().map(|node| node.watts()).sum();
            let baseline = baseline_watts(snapshot, &jobs);
            metrics.while_leading(|| {
                metrics.baseline_watts.with_label_values(&[Rule::Spread.name()]).set(baseline);
                metrics.saving_watts.with_label_values(&[Rule::Spread.name()]).set(baseline - actual);
            });
        })
        .await;
    }
}

/// The cluster's power, had the default rule placed the pods that wattplan did.
fn baseline_watts(mut snapshot: Snapshot, jobs: &[Arc<Job>]) -> Watts {
    let jobs: FxHashMap<_, _> = jobs.iter().map(|job| ((&job.namespace, &job.name), &**job)).collect();
    let (mut homes, mut specs) = (Vec::new(), FxHashSet::default());
    for (home, node) in snapshot.nodes.iter_mut().enumerate() {
        let is_ours = |pod: &Resident| pod.is_opted_in() && !pod.terminating;
        if node.residents.iter().any(is_ours) {
            let (ours, others): (Vec<_>, Vec<_>) = node.residents.iter().cloned().partition(is_ours);
            *node = Arc::new(Node { residents: others.into_iter().collect(), ..Node::clone(node) });
            for pod in ours {
                let spec = unpinned(&pod, &jobs).map_or(pod.spec, Arc::new);
                let spec = specs.get(&spec).cloned().unwrap_or(spec);
                specs.insert(spec.clone());
                snapshot.pods.push(PendingPod {
                    load: pod.load,
                    ..PendingPod::new(pod.name, spec, pod.running_since.unwrap_or(snapshot.now))
                });
                homes.push(home);
            }
        }
    }
    let mut plan = Rule::Spread.plan(&snapshot, false);
    // Both sides must do the same work, so a pod for which the rule finds no room is counted where it is.
    plan.placements.iter().for_each(|placed| {
        if let Work::Pod { pod } = placed.work {
            homes[pod] = placed.node;
        }
    });
    let reason = wattplan_planner::Start::AtOnce;
    let placed = homes.into_iter().enumerate();
    plan.placements =
        placed.map(|(pod, node)| wattplan_planner::Placement { work: Work::Pod { pod }, node, reason }).collect();
    plan.outcomes(&snapshot).iter().map(|outcome| outcome.watts).sum()
}

/// A task's spec without its pin, but kept to its split.
fn unpinned(pod: &Resident, jobs: &FxHashMap<(&Name, &Name), &Job>) -> Option<PodSpec> {
    let attempt = Attempt::from_pod_name(&pod.name).filter(|_| matches!(pod.role, Role::Task { .. }))?;
    let job = jobs.get(&(&pod.spec.namespace, pod.spec.labels.get(label::JOB)?))?;
    let stage = job.stages.get(attempt.stage as usize)?;
    let data = stage.waiting.get(attempt.index as usize)?.data.as_deref().filter(|data| data.binds(stage.locality));
    let mut spec = PodSpec::clone(&stage.spec);
    spec.nodes.required.extend(data.map(Data::selector));
    Some(spec)
}
