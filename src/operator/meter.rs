//! Modelled power and energy, by node and namespace, and against kube-scheduler's default rule.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use wattplan_cache::{Version, View};
use wattplan_model::{CurveSource, HOUR, Joules, Meter, Name, Time, Watts};
use wattplan_sim::Rule;

use super::Billing;
use super::baseline::baseline_watts;
use crate::telemetry::Metrics;

const PERIOD: Duration = Duration::from_secs(2);
/// After a pass over every pod, the next waits this many times as long as it took: at most 0.5% of a core.
const REST_FACTOR: u32 = 200;
/// Signals and the labels of namespaces change while the nodes do not.
const LONGEST_REST: Time = 60.0;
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
struct Gauges {
    nodes: FxHashSet<Name>,
    namespaces: BTreeSet<Name>,
    total: Counter,
    read_at: Time,
    by_namespace: FxHashMap<Name, Counter>,
    by_team: FxHashMap<Name, Counter>,
}

/// A meter, and how much of its energy a metric has been given.
#[derive(Default)]
struct Counter {
    meter: Meter,
    given: Joules,
}

impl Counter {
    fn take(&mut self, now: Time) -> Joules {
        self.meter.read(now) - std::mem::replace(&mut self.given, self.meter.read(now))
    }
}

type Views = watch::Receiver<Arc<View>>;

/// The latest view, if its nodes differ from those of the last.
fn changed(views: &Views, version: &mut Option<Version>) -> Option<Arc<View>> {
    let view = views.borrow().clone();
    (version.replace(view.version) != *version).then_some(view)
}

/// Keeps the metrics of power and energy up to date.
pub async fn meter(views: Views, billing: Arc<Billing>, metrics: Arc<Metrics>) {
    let (mut gauges, mut version, start) = (Gauges::default(), None, Instant::now());
    loop {
        let (now, billing, metrics) = (start.elapsed().as_secs_f64(), billing.clone(), metrics.clone());
        if now - gauges.read_at > LONGEST_REST {
            version = None;
        }
        gauges.add_energy(&metrics, now);
        let Some(view) = changed(&views, &mut version) else {
            sleep(PERIOD).await;
            continue;
        };
        gauges = paced(move || {
            metrics.while_leading(|| {
                gauges.read(&view, &metrics, now);
                gauges.bill(&view, &billing, &metrics, now);
            });
            gauges
        })
        .await;
    }
}

impl Gauges {
    fn add_energy(&mut self, metrics: &Metrics, now: Time) {
        metrics.joules.with_label_values(Metrics::PLAIN).inc_by(self.total.take(now));
        for (team, counter) in &mut self.by_team {
            metrics.team_joules.with_label_values(&[&**team]).inc_by(counter.take(now));
        }
        for (namespace, counter) in &mut self.by_namespace {
            metrics.namespace_joules.with_label_values(&[&**namespace]).inc_by(counter.take(now));
        }
    }

    fn bill(&mut self, view: &View, billing: &Billing, metrics: &Metrics, now: Time) {
        let teams = billing.by_team(view, crate::kube::now());
        for (gone, _) in self.by_team.extract_if(|team, _| !teams.contains_key(team)) {
            let _ = metrics.team_grams.remove_label_values(&[&*gone]);
            let _ = metrics.team_cost.remove_label_values(&[&*gone]);
            let _ = metrics.team_joules.remove_label_values(&[&*gone]);
        }
        for (team, hourly) in teams {
            for (gauge, figure) in [(&metrics.team_grams, hourly.grams), (&metrics.team_cost, hourly.cost)] {
                match figure {
                    Some(figure) => gauge.with_label_values(&[&*team]).set(figure),
                    None => drop(gauge.remove_label_values(&[&*team])),
                }
            }
            self.by_team.entry(team).or_default().meter.record(now, hourly.joules / HOUR);
        }
        self.read_at = now;
    }

    fn read(&mut self, view: &View, metrics: &Metrics, now: Time) {
        for gone in self.namespaces.extract_if(.., |namespace| !view.namespaces().contains_key(namespace)) {
            let _ = metrics.namespace_joules.remove_label_values(&[&*gone]);
        }
        let mut gone = std::mem::take(&mut self.nodes);
        let (mut by_namespace, mut generic) = (FxHashMap::<&Name, Watts>::default(), 0);
        let mut total = 0.0;
        for node in &view.nodes {
            let watts = node.drawn_watts();
            let values =
                [watts, node.load(), node.profile.optimal_point(), node.threshold, node.avoided_until.is_some().into()];
            metrics
                .node_gauges()
                .iter()
                .zip(values)
                .for_each(|(gauge, value)| gauge.with_label_values(&[&*node.name]).set(value));
            for pod in node.residents.iter().filter(|pod| pod.load > 0) {
                *by_namespace.entry(&pod.spec.namespace).or_default() +=
                    node.billed_watts(pod.role, pod.load) + node.billed_gpu_watts(&pod.spec.requests);
            }
            total += watts;
            generic += i64::from(node.profile.is_unknown());
            gone.remove(&node.name);
            self.nodes.insert(node.name.clone());
        }
        for (node, gauge) in gone.iter().flat_map(|node| metrics.node_gauges().map(|gauge| (node, gauge))) {
            let _ = gauge.remove_label_values(&[&**node]);
        }
        metrics.nodes.with_label_values(&["generic"]).set(generic);
        metrics.nodes.with_label_values(&["profiled"]).set(view.nodes.len() as i64 - generic);

        for source in CurveSource::ALL {
            metrics
                .curves
                .with_label_values(&[source.name()])
                .set(view.nodes.iter().filter(|node| node.profile.source == source).count() as i64);
        }
        self.total.meter.record(now, total);
        let mut by_series = FxHashMap::<Name, Watts>::default();
        for (namespace, watts) in by_namespace {
            if self.namespaces.len() < MAX_NAMESPACES {
                self.namespaces.insert(namespace.clone());
            }
            let series = self.namespaces.get(namespace).cloned().unwrap_or_else(|| OTHER_NAMESPACES.into());
            *by_series.entry(series).or_default() += watts;
        }
        // Each has just been given all that it had.
        self.by_namespace.retain(|series, _| by_series.contains_key(series));
        by_series
            .into_iter()
            .for_each(|(series, watts)| self.by_namespace.entry(series).or_default().meter.record(now, watts));
    }
}

/// Keeps the estimate of the saving up to date.
pub async fn compare(views: Views, metrics: Arc<Metrics>) {
    let mut version = None;
    loop {
        let Some(view) = changed(&views, &mut version) else {
            sleep(PERIOD).await;
            continue;
        };
        let metrics = metrics.clone();
        paced(move || {
            let (actual, baseline) =
                (view.nodes.iter().map(|node| node.drawn_watts()).sum::<Watts>(), baseline_watts(&view));
            metrics.while_leading(|| {
                metrics.baseline_watts.with_label_values(&[Rule::Spread.name()]).set(baseline);
                metrics.saving_watts.with_label_values(&[Rule::Spread.name()]).set(baseline - actual);
            });
        })
        .await;
    }
}
