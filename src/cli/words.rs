//! Phrases that `plan` and `explain` share.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wattplan_model::Time;
use wattplan_planner::Wait;

use super::output::span;

/// How many nodes a line names.
pub const NAMED_NODES: usize = 6;

pub fn wait(reason: &Wait, now: Time) -> String {
    match reason {
        Wait::Held { until } => format!("{reason} (for {} at most)", span(until - now)),
        _ => reason.to_string(),
    }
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
