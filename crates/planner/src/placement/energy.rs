//! The objective `energy`: the joules that work adds.

use wattplan_model::Millicores;

use super::cost_model::{CostModel, Stay, rise_above};
use super::{Cost, PlacementState};
use crate::constraints::Penalty;
use crate::problem::{Group, HostId, ItemId};

pub(super) struct Energy;

impl CostModel for Energy {
    #[inline]
    fn change(state: &PlacementState, id: HostId, leaving: Stay, joining: Stay) -> Cost {
        let (host, loads) = (state.problem.host(id), state.loads(id, leaving, joining));
        let (overload, over_optimal) = (rise_above(host.threshold, loads), rise_above(host.optimal, loads));
        let objective = state.hosts[id as usize].ends.change(host, loads[0], leaving.span, joining.span);
        Cost { penalty: Penalty { overload, over_optimal, ..Penalty::NONE }, objective }
    }

    fn floor(state: &PlacementState, items: &[ItemId]) -> f64 {
        state.sum_of_least(items, |item, id| {
            let (group, host) = (state.problem.group_of(item), state.problem.host(id));
            host.best_price / host.slowness * group.load as f64 * group.duration(id, host)
        })
    }

    #[inline]
    fn complete(state: &PlacementState, group: &Group, id: HostId, stay: &mut Stay) {
        if !group.extras.is_empty() {
            let host = state.problem.host(id);
            stay.objective = host.weight * host.node.profile.gpus.watts(&group.spec.requests) * stay.span.seconds;
        }
    }

    /// Later pods share the steep start of a curve. Judged alone, the first pod would never open an efficient node.
    #[inline]
    fn rebate(state: &PlacementState, item: ItemId, id: HostId, following: Millicores) -> f64 {
        if following == 0 {
            return 0.0;
        }
        let (host, group) = (state.problem.host(id), state.problem.group_of(item));
        let (load, occupied) = (state.load(id), state.is_occupied(id));
        let (least, most) = (load + group.load, load + (group.load + following).min(state.free_cpu(id)));
        let saved = host.best_slope(load, least, least, occupied) - host.best_slope(load, least, most, occupied);
        saved * group.load as f64 * host.foreseen(group.duration(id, host))
    }
}
