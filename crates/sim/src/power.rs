//! Each node's load and power through time, worked out from a schedule alone.

use std::sync::Arc;

use wattplan_model::{Footprint, Load, Meter, Millicores, Node, Seconds, Time, Watts};

use crate::{Loads, Scenario, Schedule, Sleep, Stay};

/// A time in which nothing changes on a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub from: Time,
    pub until: Time,
    pub watts: Watts,
    /// `None` while the node is off.
    pub load: Option<Load>,
}

impl Span {
    pub fn seconds(&self) -> Seconds {
        self.until - self.from
    }
}

#[derive(Clone, Copy, Default)]
struct Change {
    at: Time,
    pods: i64,
    cpu: Millicores,
    gpu_watts: Watts,
    /// The scheduler switches the node off, or on.
    switches: bool,
}

/// For each node, spans that cover the time from 0 to `horizon`.
pub fn power_spans(scenario: &Scenario, schedule: &Schedule, horizon: Time) -> Vec<Vec<Span>> {
    meter(&scenario.cluster().nodes, schedule.uses(scenario), &schedule.sleeps, horizon)
}

/// A stay, and how its use changes if it does.
pub(crate) type Use<'a> = (Stay, Option<&'a Loads>);

/// A stay in parts of one use each.
pub(crate) fn parts((stay, loads): Use) -> impl Iterator<Item = Stay> {
    loads.into_iter().flat_map(move |loads| loads.split(stay)).chain(loads.is_none().then_some(stay))
}

pub(crate) fn meter<'a>(
    nodes: &[Arc<Node>],
    uses: impl Iterator<Item = Use<'a>>,
    sleeps: &[Sleep],
    horizon: Time,
) -> Vec<Vec<Span>> {
    let mut by_node = vec![(Vec::new(), vec![Change { at: horizon, ..Change::default() }]); nodes.len()];
    uses.for_each(|it| by_node[it.0.node].0.push(it));
    for sleep in sleeps {
        let times = [sleep.off].into_iter().chain(sleep.on);
        by_node[sleep.node].1.extend(times.map(|at| Change {
            at: at.min(horizon),
            switches: true,
            ..Change::default()
        }));
    }
    let of_node = |(node, (uses, mut changes)): (&Arc<Node>, (Vec<Use>, Vec<Change>))| {
        for Stay { placed, start, end, load, gpu_watts, .. } in uses.into_iter().flat_map(parts) {
            changes.extend([
                Change { at: placed.min(horizon), pods: 1, ..Change::default() },
                Change { at: start.min(horizon), cpu: load, gpu_watts, ..Change::default() },
                Change { at: end.min(horizon), pods: -1, cpu: -load, gpu_watts: -gpu_watts, switches: false },
            ]);
        }
        spans(node, changes)
    };
    nodes.iter().zip(by_node).map(of_node).collect()
}

fn spans(node: &Node, mut changes: Vec<Change>) -> Vec<Span> {
    changes.sort_by(|a, b| a.at.total_cmp(&b.at));
    let (mut from, mut pods, mut cpu, mut gpu_watts) =
        (0.0, i64::from(!node.is_empty()), node.cpu_use(), node.gpu_watts());
    let (mut spans, mut is_off) = (Vec::new(), false);
    for change in changes {
        let (until, load) = (change.at, node.share(cpu));
        let on = Span { from, until, watts: node.profile.curve().watts(load) + gpu_watts, load: Some(load) };
        match node.profile.power_off() {
            Some(off) if is_off => spans.push(Span { from, until, watts: off.watts, load: None }),
            Some(off) if node.profile.control.is_none() && pods == 0 && until - from > off.after_idle => {
                let asleep = from + off.after_idle;
                spans
                    .extend([Span { until: asleep, ..on }, Span { from: asleep, until, watts: off.watts, load: None }]);
            }
            _ if until > from => spans.push(on),
            _ => {}
        }
        is_off ^= change.switches;
        (from, pods, cpu, gpu_watts) = (until, pods + change.pods, cpu + change.cpu, gpu_watts + change.gpu_watts);
    }
    spans
}

/// A node's energy over its spans, and what that comes to under its signals.
pub fn footprint(node: &Node, spans: &[Span]) -> Footprint {
    let mut meter = Meter::default();
    let each = |span: &Span| {
        meter.record(span.from, span.watts);
        node.signals.footprint(meter.read(span.until) - meter.read(span.from), span.from, span.until)
    };
    spans.iter().map(each).sum()
}
