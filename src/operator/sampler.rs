//! Reads usage and power at intervals, applies them to the cluster, and learns from them.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use wattplan_planner::forecast::{Overload, hour_of_day};
use wattplan_planner::model::{Name, Node, Seconds, Time, Watts};

use super::findings::{Findings, Tally};
use super::history::{self, Metered};
use crate::cluster::{Cluster, now};
use crate::telemetry::Metrics;
use crate::telemetry::sources::{Sources, Usage, UsageSource};
use wattplan_cache::convert::{self, Profiles};

/// How long the history of a node that has gone is kept, in case it was only switched off for a weekend.
const ABSENCE: Seconds = 4.0 * 86_400.0;

pub struct Sampler {
    pub cluster: Arc<Cluster>,
    pub sources: Arc<Sources>,
    pub history: history::Shared,
    pub metrics: Arc<Metrics>,
}

/// What one round tells the next.
#[derive(Default)]
struct Last {
    usage: Arc<Usage>,
    metered: FxHashSet<Name>,
    said: Vec<String>,
}

impl Sampler {
    pub async fn run(self, period: Duration, findings: watch::Sender<Option<Arc<Findings>>>) {
        let (sampler, mut rounds, mut last) = (Arc::new(self), interval(period), Last::default());
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            let (sampler, directory) = (sampler.clone(), sampler.cluster.state().directory());
            let (usage, power) =
                tokio::join!(sampler.sources.usage(&directory, now()), sampler.sources.power(&directory));
            let round = move || (sampler.round(usage, power, &mut last), last);
            let found;
            (found, last) = tokio::task::spawn_blocking(round).await.expect("sampling does not panic");
            findings.send_replace(Some(Arc::new(found)));
        }
    }

    fn round(
        &self,
        usage: Result<(UsageSource, Usage)>,
        power: Result<FxHashMap<Name, Watts>>,
        last: &mut Last,
    ) -> Findings {
        let (now, earlier, cause) = (now(), last.usage.clone(), |error| format!("{error:#}"));
        // After a failure the last samples serve until they are stale.
        let source = usage.map_err(cause).map(|(source, usage)| {
            last.usage = Arc::new(usage);
            source
        });
        let (watts, fault) =
            power.map_or_else(|error| (FxHashMap::default(), Some(cause(error))), |watts| (watts, None));
        let (nodes, profiles) = {
            let mut state = self.cluster.state();
            state.set_usage(last.usage.clone());
            (state.nodes.all().to_vec(), state.nodes.profiles().clone())
        };
        self.start_fits(&profiles);

        let mut findings =
            Findings { source, power: self.sources.scope().map(|scope| (scope, fault)), ..Findings::default() };
        let mut thresholds = BTreeMap::new();
        for node in &nodes {
            let sample = last.usage.nodes.get(&node.name).filter(|sample| sample.is_fresh(now));
            let reading = watts.get(&node.name);
            let percents = self.measure(node, &overload(node, &profiles), sample.map(|sample| sample.at), now);
            if let Some(((sample, &watts), profile)) = sample.zip(reading).zip(node.profile.name.as_ref())
                && earlier.nodes.get(&node.name) != Some(sample)
                && let Some(metered) = Arc::make_mut(&mut self.history.lock().power).get_mut(profile)
            {
                metered.samples.add(node.share(sample.cpu), watts);
            }
            let tally =
                Tally { nodes: 1, sampled: sample.is_some().into(), metered: reading.is_some().into(), percents };
            findings.count(node.profile.name.as_ref(), tally);
            thresholds.insert(node.name.clone(), percents);
        }

        let mut history = self.history.lock();
        Arc::make_mut(&mut history.rises)
            .retain(|node, rises| thresholds.contains_key(node) || now - rises.last_seen() < ABSENCE);
        findings.fits.extend(history.power.iter().filter_map(|(name, it)| Some((name.clone(), it.samples.fit()?))));
        history.thresholds = Arc::new(thresholds);
        drop(history);
        self.report(&findings, watts, last);
        findings
    }

    /// Keeps the samples of power that are of today's profiles and today's query, and makes room for the rest.
    fn start_fits(&self, profiles: &Profiles) {
        let Some(meter) = self.sources.meter() else { return };
        let mut history = self.history.lock();
        let power = Arc::make_mut(&mut history.power);
        let mut old = mem::take(power);
        for profile in profiles.iter() {
            let basis = json!([profile.spec.node_selector, meter.query, meter.scope]).to_string();
            let kept = old.remove(&profile.name).filter(|metered| metered.basis == basis);
            power.insert(profile.name.clone(), kept.unwrap_or_else(|| Metered { basis, ..Metered::default() }));
        }
    }

    /// Applies a node's sample and its threshold, learns from the sample, and returns the day's thresholds.
    fn measure(&self, node: &Node, overload: &Overload, sampled_at: Option<Time>, now: Time) -> [u8; 24] {
        let mut rises = self.history.lock().rises.get(&node.name).cloned().unwrap_or_default();
        let (thresholds, alarm) = (rises.thresholds(overload), rises.alarm(now, overload));
        let outside = self.cluster.update(|state| state.measure(&node.name, thresholds[hour_of_day(now)], alarm, now));
        if let Some((at, outside)) = sampled_at.zip(outside) {
            rises.observe(at, outside, overload);
            Arc::make_mut(&mut self.history.lock().rises).insert(node.name.clone(), rises);
        }
        thresholds.map(|threshold| (threshold * 100.0).round() as u8)
    }

    fn report(&self, findings: &Findings, watts: FxHashMap<Name, Watts>, last: &mut Last) {
        let Self { metrics, .. } = self;
        // A round may outlast the lead.
        if metrics.leader.with_label_values(Metrics::PLAIN).get() != 1 {
            return;
        }
        let Tally { nodes, sampled, .. } = findings.all;
        let source = findings.source.as_ref().ok();
        for each in [UsageSource::MetricsApi, UsageSource::Prometheus] {
            metrics.usage_nodes.with_label_values(&[each.name()]).set(if source == Some(&each) {
                sampled.into()
            } else {
                0
            });
        }
        metrics.usage_nodes.with_label_values(&["requests"]).set((nodes - source.map_or(0, |_| sampled)).into());

        let scope = self.sources.scope().unwrap_or_default().name();
        for node in last.metered.iter().filter(|&node| !watts.contains_key(node)) {
            let _ = metrics.measured_watts.remove_label_values(&[&**node, scope]);
        }
        watts.iter().for_each(|(node, &watts)| metrics.measured_watts.with_label_values(&[&**node, scope]).set(watts));
        last.metered = watts.into_keys().collect();

        let said: Vec<_> = findings.verdicts(&findings.all).map(|verdict| verdict.message).collect();
        said.iter().filter(|line| !last.said.contains(line)).for_each(|line| tracing::info!("{line}"));
        last.said = said;
    }
}

fn overload(node: &Node, profiles: &Profiles) -> Overload {
    profiles.selecting(&node.labels).next().map_or_else(Overload::default, convert::SelectedProfile::overload)
}
