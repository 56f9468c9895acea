//! The cluster's power by team, and what that emits and costs.

use std::collections::BTreeMap;

use wattplan_cache::View;
use wattplan_model::{Footprint, HOUR, Name, Signals, Time};

/// What the nodes would draw with no work, and what no pod's use explains.
const IDLE: &str = "(idle)";
const SYSTEM: &str = "(system)";
const OTHERS: &str = "(other)";
const MOST_TEAMS: usize = 500;

pub struct Billing {
    /// The label of a Namespace that names its team. One without it is a team by itself.
    pub team_label: String,
    /// For the nodes that have no current signal.
    pub usual: Signals,
    pub pue: f64,
}

impl Billing {
    /// What an hour as it is now would come to, with the site's overhead.
    pub fn by_team(&self, view: &View, now: Time) -> BTreeMap<Name, Footprint> {
        let (mut teams, [idle, system, others]) =
            (BTreeMap::<Name, Footprint>::new(), [IDLE, SYSTEM, OTHERS].map(Name::from));
        for node in &view.nodes {
            let per_watt = node.signals.current_or(&self.usual, now).footprint(HOUR * self.pue, now, now);
            let mut bill = |team: &Name, watts: f64| {
                let team = if teams.len() < MOST_TEAMS || teams.contains_key(team) { team } else { &others };
                let sum = teams.entry(team.clone()).or_insert(Footprint::NONE);
                *sum = sum.plus_known(per_watt.times(watts));
            };
            let mut left = node.drawn_watts() - node.idle_watts();
            bill(&idle, node.idle_watts());
            bill(&system, 0.0);
            for pod in node.residents.iter().filter(|_| !node.is_down()) {
                let (namespace, watts) =
                    (&pod.spec.namespace, node.added_watts(pod.load) + node.billed_gpu_watts(&pod.spec.requests));
                bill(
                    view.namespaces()
                        .get(namespace)
                        .and_then(|labels| labels.get(&self.team_label))
                        .unwrap_or(namespace),
                    watts,
                );
                left -= watts;
            }
            bill(&system, left.max(0.0));
        }
        teams
    }
}
