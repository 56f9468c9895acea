//! Says why pods stay on nodes that would be better off without them, once for each pod and reason.

use std::collections::BTreeMap;

use kube::runtime::events::{Event, EventType};
use rustc_hash::FxHashMap;
use wattplan_cache::Key;
use wattplan_model::{NodeId, Refusal, Seconds, Time, Usage};
use wattplan_planner::{Refused, Snapshot};

use crate::controllers::Context;
use crate::controllers::action::{node_reference, pod_reference};
use crate::telemetry::Metrics;

/// A refusal that returns after this long is news again. Its Event has expired by then.
const MEMORY: Seconds = 3600.0;
/// When a whole cluster runs hot, the metric alone tells of the rest.
const MOST_EVENTS: usize = 50;

pub struct Refusals {
    /// When each was last made.
    told: FxHashMap<(Key, Refusal), Time>,
}

impl Refusals {
    pub fn new(metrics: &Metrics) -> Self {
        Refusal::ALL.iter().for_each(|reason| drop(metrics.move_refusals.with_label_values(&[reason.name()])));
        Self { told: FxHashMap::default() }
    }

    pub fn report(&mut self, snapshot: &Snapshot, refused: &[Refused], cx: &mut Context) {
        self.told.retain(|_, at| cx.now - *at < MEMORY);
        let mut nodes = BTreeMap::<NodeId, (bool, BTreeMap<Refusal, usize>)>::new();
        let mut pods = Vec::new();
        for &Refused { node, ref namespace, ref pod, reason } in refused {
            let pod = Key { namespace: namespace.clone(), name: pod.clone() };
            let is_news = self.told.insert((pod.clone(), reason), cx.now).is_none();
            cx.metrics.move_refusals.with_label_values(&[reason.name()]).inc_by(is_news.into());
            if snapshot.nodes[node].usage == Usage::Overloaded {
                let (has_news, counts) = nodes.entry(node).or_default();
                *has_news |= is_news;
                *counts.entry(reason).or_default() += 1;
                pods.extend((is_news && reason != Refusal::NotOptedIn).then_some((pod, reason)));
            }
        }

        for (node, (_, counts)) in nodes.into_iter().filter(|(_, (has_news, _))| *has_news).take(MOST_EVENTS) {
            let counts: Vec<_> = counts.iter().map(|(reason, pods)| format!("{} ({pods})", reason.name())).collect();
            let note = format!("it is over its threshold, and these pods stay: {}", counts.join(", "));
            cx.event(&node_reference(&snapshot.nodes[node].name), EventType::Warning, "Overloaded", &note);
        }
        for (pod, reason) in pods.into_iter().take(MOST_EVENTS) {
            let Some(uid) = cx.cache.bound(&pod).map(|pod| pod.uid.clone()) else { continue };
            let (action, note) = (reason.name().into(), Some(format!("its node is overloaded, but {reason}")));
            let event = Event { type_: EventType::Normal, reason: "NotMoved".into(), note, action, secondary: None };
            cx.publish(&pod_reference(&pod, &uid), event);
        }
    }
}
