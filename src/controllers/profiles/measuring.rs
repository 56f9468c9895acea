//! Applies a round of samples to the nodes, and learns from it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_json::json;
use wattplan_cache::convert::SelectedProfile;
use wattplan_forecast::{Overload, hour_of_day};
use wattplan_model::{Name, Node, Seconds, Watts};

use super::Profiles;
use super::measurements::{Measurements, Tally};
use crate::controllers::Context;
use crate::controllers::history::Metered;
use crate::sources::{Meter, Round, Scope, UsageSource};
use crate::telemetry::Metrics;

/// How long the history of a node that has gone is kept, in case it was only switched off for a weekend.
const ABSENCE: Seconds = 4.0 * 86_400.0;

impl Profiles {
    pub fn measure(&mut self, Round { usage, meter, watts, stale_watts }: Round, cx: &mut Context) {
        let (earlier, cause) = (cx.cache.samples().clone(), |error| format!("{error:#}"));
        // After a failure the last samples serve until they are stale.
        let source = usage.map_err(cause).map(|(source, samples)| {
            cx.cache.set_samples(samples.into());
            source
        });
        let (watts, fault) =
            watts.map_or_else(|error| (FxHashMap::default(), Some(cause(error))), |watts| (watts, None));
        meter.iter().for_each(|meter| start_fits(meter, cx));
        let mut found =
            Measurements { source, power: meter.map(|meter| (meter.scope, fault)), ..Measurements::default() };
        let mut thresholds = BTreeMap::new();
        for id in 0..cx.cache.nodes.all().len() {
            let (name, percents) = (cx.cache.nodes.all()[id].name.clone(), measure_node(id, cx));
            let (node, sample, reading) =
                (&cx.cache.nodes.all()[id], cx.cache.node_sample(&name, cx.now), watts.get(&name));
            if let Some(((sample, &watts), profile)) = sample.zip(reading).zip(node.profile.name.as_ref())
                && earlier.nodes.get(&name) != Some(&sample)
                && !stale_watts.contains(&name)
                && let Some(metered) = Arc::make_mut(&mut cx.history.power).get_mut(profile)
            {
                // A wall meter includes busy GPUs, which a curve leaves out.
                let is_wall = found.power.as_ref().is_some_and(|(scope, _)| *scope == Scope::Wall);
                metered.samples.add(node.share(sample.cpu), watts - if is_wall { node.gpu_watts() } else { 0.0 });
            }
            found.count(
                node.profile.name.as_ref(),
                Tally { nodes: 1, sampled: sample.is_some().into(), metered: reading.is_some().into(), percents },
            );
            thresholds.insert(name, percents);
        }
        Arc::make_mut(&mut cx.history.rises)
            .retain(|node, rises| thresholds.contains_key(node) || cx.now - rises.last_seen() < ABSENCE);
        found.fits.extend(cx.history.power.iter().filter_map(|(name, it)| Some((name.clone(), it.samples.fit()?))));
        cx.history.thresholds = Arc::new(thresholds);
        self.publish(&found, watts, &cx.metrics);
        super::report(Some(self.measurements.insert(found)), cx);
    }

    fn publish(&mut self, found: &Measurements, watts: FxHashMap<Name, Watts>, metrics: &Metrics) {
        let (Tally { nodes, sampled, .. }, source) = (found.all, found.source.as_ref().ok());
        for each in [UsageSource::MetricsApi, UsageSource::Prometheus] {
            metrics.usage_nodes.with_label_values(&[each.name()]).set(if source == Some(&each) {
                sampled.into()
            } else {
                0
            });
        }
        metrics.usage_nodes.with_label_values(&["requests"]).set((nodes - source.map_or(0, |_| sampled)).into());
        let scope = found.power.as_ref().map(|&(scope, _)| scope).unwrap_or_default().name();
        for node in self.metered.iter().filter(|&node| !watts.contains_key(node)) {
            let _ = metrics.measured_watts.remove_label_values(&[&**node, scope]);
        }
        watts.iter().for_each(|(node, &watts)| metrics.measured_watts.with_label_values(&[&**node, scope]).set(watts));
        self.metered = watts.into_keys().collect();
        let lines: Vec<_> = found.findings(&found.all).map(|finding| finding.message).collect();
        lines.iter().filter(|line| !self.logged.contains(line)).for_each(|line| tracing::info!("{line}"));
        self.logged = lines;
    }
}

/// Keeps the samples of power that are of today's profiles and today's query, and makes room for the rest.
fn start_fits(meter: &Meter, cx: &mut Context) {
    let power = Arc::make_mut(&mut cx.history.power);
    let mut old = mem::take(power);
    for profile in cx.cache.nodes.profiles().iter() {
        let basis = json!([profile.spec.node_selector, meter.query, meter.scope]).to_string();
        let kept = old.remove(&profile.name).filter(|metered| metered.basis == basis);
        power.insert(profile.name.clone(), Metered { basis, ..kept.unwrap_or_default() });
    }
}

/// Applies a node's sample and its threshold, learns from the sample, and returns the day's thresholds.
fn measure_node(id: usize, cx: &mut Context) -> [u8; 24] {
    let node: &Node = &cx.cache.nodes.all()[id];
    let overload = cx
        .cache
        .nodes
        .profiles()
        .selecting(&node.labels)
        .next()
        .map_or_else(Overload::default, SelectedProfile::overload);
    let (name, now) = (node.name.clone(), cx.now);
    let mut rises = cx.history.rises.get(&name).cloned().unwrap_or_default();
    let (thresholds, alarm) = (rises.thresholds(&overload), rises.alarm(now, &overload));
    let outside = cx.cache.measure(&name, thresholds[hour_of_day(now)], alarm, now);
    if let Some((sample, outside)) = cx.cache.node_sample(&name, now).zip(outside) {
        rises.observe(sample.at, outside, &overload);
        Arc::make_mut(&mut cx.history.rises).insert(name, rises);
    }
    thresholds.map(|threshold| (threshold * 100.0).round() as u8)
}
