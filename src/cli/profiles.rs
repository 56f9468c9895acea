//! `wattplan profiles`: a NodeProfile for each kind of node that has no curve of its own yet.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use wattplan_api::names::annotation;
use wattplan_forecast::PowerSamples;
use wattplan_forecast::catalogue::{self, Hardware};
use wattplan_model::{CurveSource, Labels, Millicores, Name, Node, PowerCurve, Selector, Watts};

use super::output::{count, plain, print, progress, tell};
use super::past::Past;
use crate::sources::{Directory, PowerOptions, Scope};

const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    past: Past,
    #[command(flatten)]
    power: PowerOptions,
}

type Readings = FxHashMap<Name, Vec<(Millicores, Watts)>>;

pub fn run(Args { past, power }: Args) -> anyhow::Result<()> {
    let (prometheus, runtime) =
        (past.prometheus.client()?, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let (meter, bar) = (power.meter(), progress("reading", 1));
    ensure!(
        meter.as_ref().is_none_or(|meter| meter.scope == Scope::Wall),
        "a profile's curve is of the whole node, so it cannot be fitted to CPU power alone"
    );
    let (state, history) = past.open(prometheus.as_ref(), &runtime)?;
    let (snapshot, cache) = state.as_opted_in()?;
    let mut readings = Readings::default();
    if let Some((history, meter)) = history.as_ref().zip(meter) {
        readings = runtime.block_on(history.power(&meter, &Directory::of(&cache.nodes)))?;
        ensure!(!readings.is_empty(), "no node has both a power reading and node_cpu_seconds_total in Prometheus");
    }
    bar.finish_and_clear();
    history.iter().flat_map(|history| &history.missing).for_each(|note| tell("note", note));

    let all = Vec::from_iter(snapshot.nodes.iter().map(|node| &**node));
    let (profiled, rest): (Vec<&Node>, Vec<&Node>) = all.iter().partition(|node| node.profile.name.is_some());
    if !profiled.is_empty() {
        tell("note", format_args!("left out {} that a NodeProfile selects already", count(profiled.len(), "node")));
    }
    let mut kinds = BTreeMap::<_, Vec<&Node>>::new();
    for node in rest {
        let labels =
            Vec::from_iter(catalogue::LABELS.iter().filter_map(|&key| Some((key, node.labels.get(key)?.clone()))));
        kinds.entry((labels, node.allocatable.cpu + node.reserved_cpu)).or_default().push(node);
    }
    let mut names = BTreeSet::from_iter(cache.profiles.keys().map(ToString::to_string));
    let documents = kinds.into_iter().map(|((labels, cpu), nodes)| {
        let hardware = Hardware::of(&Labels::from_iter(labels.clone()), cpu, &nodes[0].allocatable);
        let (curve, basis) = curve(&hardware, &nodes, &readings);
        let mut profile = json!({"apiVersion": "wattplan.dev/v1alpha1", "kind": "NodeProfile", "metadata": {"name": name(&hardware, &mut names)}});
        profile["spec"]["nodeSelector"] = selector(labels, &nodes, &all);
        if let Some((curve, source)) = curve {
            let point = |&(load, watts): &(f64, Watts)| json!({"cpuPercent": (load * 1e4).round() / 100.0, "watts": (watts * 10.0).round() / 10.0});
            let mut points = Vec::from_iter(curve.points().iter().map(point));
            points.dedup_by_key(|point| point["cpuPercent"].clone());
            (profile["spec"]["powerCurve"], profile["metadata"]["annotations"][annotation::CURVE_SOURCE]) = (points.into(), json!(source.name()));
        }
        Ok(format!("---\n# {}. {}\n{}", count(nodes.len(), "node"), plain(&basis), serde_saphyr::to_string(&profile)?))
    });
    print(&documents.collect::<anyhow::Result<String>>()?)
}

/// The curve if one is known, and a sentence on where it comes from.
fn curve(hardware: &Hardware, nodes: &[&Node], readings: &Readings) -> (Option<(PowerCurve, CurveSource)>, String) {
    let mut samples = PowerSamples::default();
    // Past readings do not say when GPUs were busy, and a curve leaves that power out.
    for node in nodes.iter().filter(|_| hardware.gpus().idle == 0.0) {
        readings
            .get(&node.name)
            .into_iter()
            .flatten()
            .for_each(|&(cpu, watts)| samples.add(cpu as f64 / hardware.cpu as f64, watts));
    }
    match (samples.fit(), hardware.curve().zip(hardware.description())) {
        (Some(fit), _) => {
            let (low, high) = (100.0 * fit.covered.0, 100.0 * fit.covered.1);
            let basis = format!(
                "The curve is fitted to {} readings from {low:.0}% to {high:.0}% load, within {:.1} W.",
                fit.samples, fit.error
            );
            (Some((fit.curve, CurveSource::Fitted)), basis)
        }
        (None, Some((curve, kind))) => (
            Some((curve, CurveSource::Catalogue)),
            format!("The curve is the catalogue's, for {kind}. Delete it to have the operator fit one."),
        ),
        (None, None) => (
            None,
            "The curve is unknown: state a powerCurve, or give the operator a power source to fit one to.".into(),
        ),
    }
}

/// Such as `skylake-48`, with a number after it if that is taken.
fn name(hardware: &Hardware, taken: &mut BTreeSet<String>) -> String {
    let kind = hardware.description().unwrap_or_else(|| "unknown".into());
    let gpus = if hardware.gpus().idle > 0.0 { "-gpu" } else { "" };
    let base = format!("{}-{}{gpus}", kind.split(' ').next().unwrap_or_default(), (hardware.cpu + 999) / 1000);
    let mut names = [base.clone()].into_iter().chain((2..).map(|number| format!("{base}-{number}")));
    names.find(|name| taken.insert(name.clone())).expect("there are always more names")
}

/// By their labels, and by their names too if those select other nodes as well.
fn selector(labels: Vec<(&str, Name)>, nodes: &[&Node], all: &[&Node]) -> Value {
    let by_labels = Selector::equal(labels.clone());
    let mut selector = json!({"matchLabels": BTreeMap::from_iter(labels)});
    if all.iter().filter(|node| by_labels.matches(&node.labels)).count() > nodes.len() {
        let hosts = Vec::from_iter(nodes.iter().map(|node| node.labels.get(HOSTNAME).unwrap_or(&node.name)));
        selector["matchExpressions"] = json!([{"key": HOSTNAME, "operator": "In", "values": hosts}]);
    }
    selector
}
