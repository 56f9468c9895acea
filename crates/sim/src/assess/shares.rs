//! Whose work the energy goes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use wattplan_model::{DAY, JOULES_PER_KWH, Name, Node, Time};

use crate::power::{Use, parts};

/// In kWh a day.
pub struct Shares {
    /// What the nodes would draw with no work.
    pub idle: f64,
    /// What no pod's use explains.
    pub system: f64,
    /// What each namespace's pods add, the most first.
    pub namespaces: Vec<(Name, f64)>,
}

impl Shares {
    /// A node's energy above idle goes to its pods by their CPU use, and that of busy GPUs to the pods that have them.
    pub(super) fn new<'a>(
        nodes: &'a [Arc<Node>],
        kwh: &[f64],
        uses: impl Iterator<Item = (&'a Name, Use<'a>)>,
        until: Time,
    ) -> Self {
        let per_day = |watts: f64| watts * DAY / JOULES_PER_KWH;
        // By node, the mean millicores and GPU watts of each of its pods.
        let mut by_node = Vec::from_iter(nodes.iter().map(|node| {
            let pods = node.residents.iter();
            Vec::from_iter(
                pods.map(|pod| (&pod.spec.namespace, pod.load as f64, node.profile.gpus.watts(&pod.spec.requests))),
            )
        }));
        for (namespace, (stay, loads)) in uses {
            let work: f64 = parts((stay, loads)).map(|part| part.work_until(until)).sum();
            by_node[stay.node].push((namespace, work / until, stay.gpu_watts * stay.seconds_until(until) / until));
        }
        let (mut idle, mut namespaces) = (0.0, BTreeMap::<&Name, f64>::new());
        for ((node, kwh), pods) in nodes.iter().zip(kwh).zip(by_node) {
            let (own_idle, gpus) = (per_day(node.profile.curve().idle()), per_day(pods.iter().map(|pod| pod.2).sum()));
            let cpu = (pods.iter().map(|pod| pod.1).sum::<f64>() + node.outside_load as f64).max(1.0);
            idle += own_idle;
            for (namespace, load, gpu_watts) in pods {
                *namespaces.entry(namespace).or_default() +=
                    (kwh - own_idle - gpus).max(0.0) * load / cpu + per_day(gpu_watts);
            }
        }
        let mut namespaces = Vec::from_iter(namespaces.into_iter().map(|(name, kwh)| (name.clone(), kwh)));
        namespaces.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self {
            idle,
            system: (kwh.iter().sum::<f64>() - idle - namespaces.iter().map(|it| it.1).sum::<f64>()).max(0.0),
            namespaces,
        }
    }
}
