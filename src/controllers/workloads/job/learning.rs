//! What a job teaches history, and what it takes from it.

use std::sync::Arc;

use wattplan_api::StageKind;
use wattplan_cache::convert::{Attempt, TaskPod};
use wattplan_forecast::{Durations, Finished, SetKey};
use wattplan_model::{Learned, Millicores, PodSet, Seconds};

use super::JobState;
use crate::controllers::Context;

/// A pod's times are in whole seconds, so one that shows none took about this long.
const BRIEFEST: Seconds = 0.5;
/// A smaller change in what is learned is not worth updating a job's pods for.
const LEAST_CHANGE: f64 = 0.02;

impl JobState {
    fn key(&self, kind: StageKind, stage: &PodSet) -> SetKey<'_> {
        let digits = self.id.uid.chars().filter_map(|digit| digit.to_digit(16));
        let job = digits.take(16).fold(0, |job, digit| job << 4 | u64::from(digit));
        SetKey { kind: &self.kinds[kind as usize], workload: job, stated: stage.estimate.stated }
    }

    /// The duration and the CPU use that history predicts for a stage's tasks.
    pub(super) fn predict(
        &self,
        kind: StageKind,
        stage: &PodSet,
        durations: &Durations,
    ) -> (Option<Learned>, Millicores) {
        let key = self.key(kind, stage);
        (durations.learned(key), durations.cpu(key.kind, stage.spec.load()))
    }

    pub(super) fn record_success(&self, kind: StageKind, pod: &TaskPod, cx: &mut Context) {
        let Some((node, (start, end))) = pod.node.as_ref().and_then(|node| cx.cache.nodes.get(node)).zip(pod.ran)
        else {
            return;
        };
        let task = Finished { node: &node.name, speed: node.profile.speed, took: (end - start).max(BRIEFEST) };
        Arc::make_mut(&mut cx.history.durations).record(self.key(kind, &self.model.pod_sets[kind as usize]), task);
    }

    /// Records the mean use of each stage's running tasks, as one sample.
    pub fn record_usage(&self, cx: &mut Context) {
        for (kind, set) in StageKind::ALL.into_iter().zip(&self.model.pod_sets) {
            let pods = self.pods.iter().filter(|(attempt, _)| attempt.stage == kind).map(|(_, tracked)| &tracked.pod);
            let running = pods.filter(|pod| pod.outcome.is_none());
            let used: Vec<_> =
                running.filter_map(|pod| cx.cache.pod_sample(&pod.key, pod.node.as_ref()?, cx.now)).collect();
            if let Some(mean) = used.iter().sum::<Millicores>().checked_div(used.len() as Millicores) {
                Arc::make_mut(&mut cx.history.durations).record_cpu(&self.kinds[kind as usize], set.spec.load(), mean);
            }
        }
    }

    /// Brings the model up to date with history, if that has moved.
    pub fn relearn(&mut self, cx: &mut Context) {
        let figures = |learned: Option<&Learned>, load: Millicores| {
            let nodes = |learned: &Learned| learned.on_node.as_ref().map_or(0.0, |nodes| nodes.values().sum());
            let [expected, upper, nodes] = learned.map_or([0.0; 3], |it| [it.expected, it.upper, nodes(it)]);
            [expected, upper, nodes, load as f64]
        };
        let has_moved = |(kind, stage): (StageKind, &PodSet)| {
            let (learned, load) = self.predict(kind, stage, &cx.history.durations);
            let (old, new) = (figures(stage.estimate.learned.as_ref(), stage.load), figures(learned.as_ref(), load));
            old.into_iter().zip(new).any(|(old, new)| (new - old).abs() > LEAST_CHANGE * old)
        };
        if StageKind::ALL.into_iter().zip(&self.model.pod_sets).any(has_moved) {
            self.refine(cx);
        }
    }

    /// Whether this attempt, which is the next of a task that was evicted, is still to be made.
    pub fn needs(&self, attempt: Attempt) -> bool {
        !self.known.closes(attempt) && !self.model.suspended && !self.doomed
    }
}
