//! The objective `optimal-point`, the energy GA's own: each node's squared distance from its optimal load.

use super::cost_model::{CostModel, Stay, rise_above};
use super::{Cost, PlacementState};
use crate::constraints::Penalty;
use crate::problem::{HostId, ItemId};

pub(super) struct OptimalPoint;

impl CostModel for OptimalPoint {
    #[inline]
    fn change(state: &PlacementState, id: HostId, leaving: Stay, joining: Stay) -> Cost {
        let (host, loads) = (state.problem.host(id), state.loads(id, leaving, joining));
        let [before, after] = loads.map(|cpu| (cpu as f64 * host.share - host.optimal_point).powi(2));
        Cost {
            penalty: Penalty { overload: rise_above(host.threshold, loads), ..Penalty::NONE },
            objective: after - before,
        }
    }

    fn floor(state: &PlacementState, _: &[ItemId]) -> f64 {
        -state.problem.hosts.iter().map(|host| (host.node.load() - host.optimal_point).powi(2)).sum::<f64>()
    }
}
