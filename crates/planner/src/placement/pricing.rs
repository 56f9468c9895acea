//! What a change to one host costs. The objective's part is its cost model's to say.

use wattplan_model::{Locality, Millicores};

use super::cost_model::{CostModel, Stay};
use super::energy::Energy;
use super::makespan::Makespan;
use super::optimal_point::OptimalPoint;
use super::timeline::Span;
use super::{Cost, PlacementState};
use crate::constraints::Penalty;
use crate::policy::Objective;
use crate::problem::{HostId, ItemId};

/// A floor looks at only this many of an item's most efficient hosts.
const FLOOR_HOSTS: usize = 16;
/// Each earlier failure on a host outweighs any one preference for it.
const FAILURE_WEIGHT: i64 = 2 * Locality::WEIGHT as i64;

/// Calls the objective's cost model. Searches do so millions of times a second, so the call is not a dynamic one.
macro_rules! cost_model {
    ($state:ident.$method:ident($($argument:expr),*)) => {
        match $state.problem.objective {
            Objective::OptimalPoint => OptimalPoint::$method($state, $($argument),*),
            Objective::Makespan => Makespan::$method($state, $($argument),*),
            _ => Energy::$method($state, $($argument),*),
        }
    };
}

impl PlacementState<'_> {
    #[inline]
    pub(super) fn stay(&self, item: ItemId, id: HostId) -> Stay {
        let problem = self.problem;
        let (item, host) = (&problem.items[item], problem.host(id));
        let group = &problem.groups[item.group];
        let duration = group.duration(id, host);
        let remote = !item.near.is_empty() && !problem.is_in(item.near, id);
        let dislike = problem.classes[group.class].dislikes.get(id as usize).copied().unwrap_or(0);
        let failures = if item.is_under_way {
            problem.hosts_in(item.shunned).iter().filter(|&&other| other == id).count()
        } else {
            0
        };
        let mut stay = Stay {
            span: Span { load: group.load, seconds: duration },
            late: (host.delay + duration * group.margin - group.due).max(0.0) as i64,
            soft: dislike + i64::from(Locality::WEIGHT) * i64::from(remote) + FAILURE_WEIGHT * failures as i64,
            ..Stay::default()
        };
        cost_model!(self.complete(group, id, &mut stay));
        stay
    }

    /// The change in a host's cost, topology aside, when one pod leaves and another joins. Either may be absent.
    #[inline]
    pub(super) fn change(&self, id: HostId, leaving: Stay, joining: Stay) -> Cost {
        let Cost { penalty, objective } = cost_model!(self.change(id, leaving, joining));
        let (late, soft) = (joining.late - leaving.late, joining.soft - leaving.soft);
        Cost {
            penalty: Penalty { late, soft, ..penalty },
            objective: objective + joining.objective - leaving.objective,
        }
    }

    /// A rough lower bound on the objective of these items, each on its best host with the best of neighbours.
    pub fn floor(&self, items: &[ItemId]) -> f64 {
        cost_model!(self.floor(items))
    }

    /// How much less an item would cost if `following` more CPU could join it on the host.
    #[inline]
    pub fn rebate(&self, item: ItemId, id: HostId, following: Millicores) -> f64 {
        cost_model!(self.rebate(item, id, following))
    }

    /// The sum over these items of the least that each costs on one of its best hosts.
    pub(super) fn sum_of_least(&self, items: &[ItemId], cost: impl Fn(ItemId, HostId) -> f64) -> f64 {
        let least = |&item: &ItemId| {
            self.problem.candidates(item).iter().take(FLOOR_HOSTS).map(|&id| cost(item, id)).fold(f64::MAX, f64::min)
        };
        items.iter().map(least).sum()
    }

    /// A host's CPU use before and after one pod leaves and another joins.
    #[inline]
    pub(super) fn loads(&self, id: HostId, leaving: Stay, joining: Stay) -> [Millicores; 2] {
        [self.load(id), self.load(id) - leaving.span.load + joining.span.load]
    }
}
