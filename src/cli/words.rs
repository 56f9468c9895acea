//! Phrases that the commands share.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use wattplan_model::{CurveSource, Footprint, HOUR, Node, Seconds, Signals, Time, Watts};
use wattplan_planner::{Plan, Wait, Waiting, Work};

use super::output::{count, figure, span};

/// How many nodes a line names.
pub const NAMED_NODES: usize = 6;

pub fn wait(waiting: &Waiting, plan: &Plan, now: Time) -> String {
    match (&waiting.reason, expected_wait(waiting, plan, now)) {
        (reason @ Wait::Held { until, .. }, Some(expected)) => {
            format!("{reason} (for {} at most, and likely {})", span(until - now), span(expected))
        }
        (reason, _) => reason.to_string(),
    }
}

/// How long held work is expected to wait.
pub fn expected_wait(waiting: &Waiting, plan: &Plan, now: Time) -> Option<Seconds> {
    let (Wait::Held { until, .. }, Some(&Work::Task { workload, .. })) = (&waiting.reason, waiting.work.first()) else {
        return None;
    };
    Some(plan.outlooks[workload].expected_start.unwrap_or(*until).min(*until) - now)
}

/// Each distinct item and how often it occurs, the most frequent first.
pub fn by_frequency<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, times)| Reverse(times));
    counts
}

/// From the node of each pod: `n2 (40), n1 (8), n3 and 12 more`.
pub fn tally<'a>(nodes: impl IntoIterator<Item = &'a str>) -> String {
    let nodes = by_frequency(nodes);
    let name = |&(node, pods): &(&str, usize)| if pods == 1 { node.to_owned() } else { format!("{node} ({pods})") };
    let named = nodes.iter().take(NAMED_NODES).map(name).collect::<Vec<_>>().join(", ");
    match nodes.len().saturating_sub(NAMED_NODES) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Where a node's watts come from.
pub fn curve(node: &Node) -> &'static str {
    [
        "modelled by a stated curve",
        "modelled by a fitted curve",
        "modelled by a curve from the catalogue",
        "estimated, since its curve is unknown",
    ][node.profile.source as usize]
}

/// How many nodes have each source of curve.
pub fn curve_counts(nodes: &[Arc<Node>]) -> BTreeMap<&'static str, usize> {
    CurveSource::ALL
        .map(|source| (source.name(), nodes.iter().filter(|node| node.profile.source == source).count()))
        .into()
}

/// The same, as a sentence.
pub fn curves(nodes: &[Arc<Node>]) -> String {
    let counts = curve_counts(nodes).into_iter().filter(|(_, nodes)| *nodes > 0);
    format!(
        "Power curves: {}.",
        Vec::from_iter(counts.map(|(source, nodes)| format!("{source} on {}", count(nodes, "node")))).join(", ")
    )
}

/// `1.20 kg of CO2 and 0.45 EUR`, or as much of that as is known.
pub fn footprint(grams: Option<f64>, cost: Option<f64>, nodes: &[Arc<Node>]) -> Option<String> {
    let carbon = grams.map(|grams| {
        if grams < 1000.0 {
            format!("{} g of CO2", figure(grams))
        } else {
            format!("{} kg of CO2", figure(grams / 1000.0))
        }
    });
    let money = cost.map(|cost| format!("{} {}", figure(cost), currency(nodes).unwrap_or("in money")));
    carbon.into_iter().chain(money).reduce(|carbon, money| format!("{carbon} and {money}"))
}

pub fn currency(nodes: &[Arc<Node>]) -> Option<&str> {
    nodes.iter().find_map(|node| node.signals.price.as_ref()?.currency.as_deref())
}

/// What an hour at these watts comes to, under the node's present signals.
pub fn hourly(node: &Node, watts: Watts, now: Time) -> Footprint {
    node.signals.current_or(&Signals::default(), now).footprint(watts * HOUR, now, now)
}
