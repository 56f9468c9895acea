//! The samples among the objects. Each is taken as sustained, and one in a file as current too.

use kube::api::DynamicObject;
use serde::Deserialize;
use wattplan_cache::convert::{self, Metrics};
use wattplan_cache::{Key, Samples};
use wattplan_forecast::Sample;
use wattplan_model::{Millicores, Time};

use super::{Objects, Sourced};

pub(super) fn samples(objects: &Objects, now: Time) -> Samples {
    let (fresh_at, current) = (objects.served.then_some(now), |cpu| Sample { at: now, window: 0.0, cpu });
    let nodes =
        readable(&objects.node_metrics, fresh_at).map(|(node, cpu)| (convert::name(&node.metadata), current(cpu)));
    let pods = readable(&objects.pod_metrics, fresh_at).map(|(pod, cpu)| (Key::of(&pod.metadata), cpu));
    Samples { nodes: nodes.collect(), pods: pods.collect(), ..Samples::default() }
}

fn readable(
    list: &[Sourced<DynamicObject>],
    fresh_at: Option<Time>,
) -> impl Iterator<Item = (&DynamicObject, Millicores)> {
    list.iter().filter_map(move |Sourced { object, .. }| {
        let metrics = Metrics::deserialize(&object.data).ok()?;
        let is_current = fresh_at.is_none_or(|now| metrics.sample().is_some_and(|sample| sample.is_fresh(now)));
        Some((object, metrics.cpu().filter(|_| is_current)?))
    })
}
