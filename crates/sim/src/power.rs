//! Each node's load and power through time, worked out from a schedule alone.

use wattplan_model::{Load, Millicores, Node, Seconds, Time, Watts};

use crate::{Scenario, Schedule};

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

#[derive(Clone, Copy)]
struct Change {
    at: Time,
    pods: i64,
    cpu: Millicores,
}

/// For each node, spans that cover the time from 0 to the schedule's horizon.
pub fn power_spans(scenario: &Scenario, schedule: &Schedule) -> Vec<Vec<Span>> {
    let (nodes, horizon) = (&scenario.cluster().nodes, schedule.horizon(scenario));
    let mut changes = vec![vec![Change { at: horizon, pods: 0, cpu: 0 }]; nodes.len()];
    for stay in schedule.runs.iter().map(|run| &run.stay).chain(&schedule.services) {
        changes[stay.node].extend([
            Change { at: stay.placed, pods: 1, cpu: 0 },
            Change { at: stay.start.min(horizon), pods: 0, cpu: stay.load },
            Change { at: stay.end.min(horizon), pods: -1, cpu: -stay.load },
        ]);
    }
    nodes.iter().zip(changes).map(|(node, changes)| spans(node, changes)).collect()
}

fn spans(node: &Node, mut changes: Vec<Change>) -> Vec<Span> {
    changes.sort_by(|a, b| a.at.total_cmp(&b.at));
    let (mut from, mut pods, mut cpu) = (0.0, i64::from(!node.is_empty()), node.cpu_use());
    let mut spans = Vec::new();
    for change in changes {
        let (until, load) = (change.at, node.share(cpu));
        let on = Span { from, until, watts: node.profile.curve().watts(load), load: Some(load) };
        match node.profile.power_off() {
            Some(off) if pods == 0 && until - from > off.after_idle => {
                let asleep = from + off.after_idle;
                spans
                    .extend([Span { until: asleep, ..on }, Span { from: asleep, until, watts: off.watts, load: None }]);
            }
            _ if until > from => spans.push(on),
            _ => {}
        }
        (from, pods, cpu) = (until, pods + change.pods, cpu + change.cpu);
    }
    spans
}
