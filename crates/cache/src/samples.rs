//! Brings measured usage into the cache.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wattplan_forecast::{Alarm, Sample};
use wattplan_model::{Load, Millicores, Name, Resident, Time, Watts};

use crate::{Cache, Key};

/// The latest CPU use of nodes and pods.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub nodes: FxHashMap<Name, Sample>,
    pub pods: FxHashMap<Key, Millicores>,
    /// What each node's GPUs draw.
    pub gpus: FxHashMap<Name, Watts>,
}

impl Cache {
    /// Takes in the latest samples. They reach each node when it is [`Cache::measure`]d.
    pub fn set_samples(&mut self, samples: Arc<Samples>) {
        self.samples = samples;
    }

    pub fn samples(&self) -> &Arc<Samples> {
        &self.samples
    }

    /// A node's sample, while it is fresh.
    pub fn node_sample(&self, node: &str, now: Time) -> Option<Sample> {
        self.samples.nodes.get(node).copied().filter(|sample| sample.is_fresh(now))
    }

    /// A pod's sample, while its node's is fresh.
    pub fn pod_sample(&self, pod: &Key, node: &str, now: Time) -> Option<Millicores> {
        self.node_sample(node, now)?;
        self.samples.pods.get(pod).copied()
    }

    /// Brings a node's load and threshold up to date. Returns the load that wattplan did not place, if it is known.
    pub fn measure(&mut self, name: &Name, threshold: Load, alarm: Alarm, now: Time) -> Option<Load> {
        let (id, sample) = (self.nodes.id(name)?, self.node_sample(name, now));
        let node = &self.nodes.all()[id];
        let reloaded = |pod: &Resident| {
            self.bound(&Key::of_resident(pod)).map_or_else(|| pod.clone(), |pod| self.resident(pod, name, now))
        };
        let has_samples = sample.is_some() || node.residents.iter().any(|pod| pod.measured);
        let residents = has_samples.then(|| node.residents.iter().map(reloaded).collect());
        self.nodes.set_gpu_reading(id, self.samples.gpus.get(name).copied().filter(|_| sample.is_some()), now);
        let before = self.nodes.version();
        let outside = self.nodes.measure(id, residents, sample, threshold, alarm, now);
        self.changes.affect_plan |= self.nodes.version() != before;
        outside
    }

    /// Takes each node's sample as a use that has long been steady, for a driver that has only one look at the cluster.
    pub fn measure_as_steady(&mut self, now: Time) {
        self.samples.nodes.iter().for_each(|(node, sample)| self.nodes.measure_as_steady(node, sample.cpu, now));
    }
}
