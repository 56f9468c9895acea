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

#[derive(Clone, Copy, Default)]
struct Change {
    at: Time,
    pods: i64,
    cpu: Millicores,
    /// The scheduler switches the node off, or on.
    switches: bool,
}

/// For each node, spans that cover the time from 0 to the schedule's horizon.
pub fn power_spans(scenario: &Scenario, schedule: &Schedule) -> Vec<Vec<Span>> {
    let (nodes, horizon) = (&scenario.cluster().nodes, schedule.horizon(scenario));
    let mut changes = vec![vec![Change { at: horizon, pods: 0, cpu: 0, switches: false }]; nodes.len()];
    for stay in schedule.stays() {
        changes[stay.node].extend([
            Change { at: stay.placed, pods: 1, cpu: 0, switches: false },
            Change { at: stay.start.min(horizon), pods: 0, cpu: stay.load, switches: false },
            Change { at: stay.end.min(horizon), pods: -1, cpu: -stay.load, switches: false },
        ]);
    }
    for sleep in &schedule.sleeps {
        let times = [sleep.off].into_iter().chain(sleep.on);
        changes[sleep.node].extend(times.map(|at| Change { at: at.min(horizon), switches: true, ..Change::default() }));
    }
    nodes.iter().zip(changes).map(|(node, changes)| spans(node, changes)).collect()
}

fn spans(node: &Node, mut changes: Vec<Change>) -> Vec<Span> {
    changes.sort_by(|a, b| a.at.total_cmp(&b.at));
    let (mut from, mut pods, mut cpu) = (0.0, i64::from(!node.is_empty()), node.cpu_use());
    let (mut spans, mut is_off) = (Vec::new(), false);
    for change in changes {
        let (until, load) = (change.at, node.share(cpu));
        let on = Span { from, until, watts: node.profile.curve().watts(load), load: Some(load) };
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
        (from, pods, cpu) = (until, pods + change.pods, cpu + change.cpu);
    }
    spans
}
