//! The objective `makespan`: the time until all waiting work has ended.

use wattplan_model::{Resources, Seconds};

use super::cost_model::{CostModel, Stay};
use super::{Cost, HostState, PlacementState};
use crate::constraints::Penalty;
use crate::problem::{Group, Host, HostId, ItemId};

/// The weight of a host's busy time against the square of its excess over the target. It is small, and only keeps
/// hosts that have time to spare from wasting it.
const BUSY_WEIGHT: f64 = 1e-5;
/// The most that the price of a host's time changes in one step, as a share. More makes the prices swing.
const TIME_PRICE_STEP: f64 = 0.05;

pub(super) struct Makespan;

impl CostModel for Makespan {
    /// Work is queued beyond the room that there is, so its total says nothing of overload.
    #[inline]
    fn change(state: &PlacementState, id: HostId, leaving: Stay, joining: Stay) -> Cost {
        let (busy, added) = (state.busy(id), joining.busy - leaving.busy);
        Cost {
            penalty: Penalty::NONE,
            objective: state.excess(id, busy + added) - state.excess(id, busy) + BUSY_WEIGHT * added,
        }
    }

    fn floor(state: &PlacementState, items: &[ItemId]) -> f64 {
        state.sum_of_least(items, |item, id| state.stay(item, id).busy) / state.problem.hosts.len() as f64
    }

    #[inline]
    fn complete(state: &PlacementState, group: &Group, id: HostId, stay: &mut Stay) {
        if group.estimate.is_some() {
            // Work that is late anywhere must not all queue for the fastest host.
            stay.late = stay.late.min(1);
            stay.busy = stay.span.seconds * share_of(state.problem.host(id), &group.spec.requests);
            stay.objective = state.excess(id, stay.span.seconds) - state.excess(id, stay.busy);
        }
    }
}

/// The share of a host that a request takes up: one over how many such fit side by side.
pub(super) fn share_of(host: &Host, request: &Resources) -> f64 {
    1.0 / host.room.times(request).max(1) as f64
}

impl PlacementState<'_> {
    /// Makespan is a maximum, which most moves leave as it is. This gives them a slope: the host's price at
    /// the target, and steeper beyond it.
    #[inline]
    fn excess(&self, id: HostId, seconds: Seconds) -> f64 {
        (seconds - self.target + self.hosts[id as usize].time_price * self.softness).max(0.0).powi(2) / self.softness
    }

    /// One step of the method of multipliers: the time of a host that ends after the others becomes
    /// dearer. Hosts are held to within about `gap` of each other, as a share of their time.
    /// Costs from before and after are not comparable, but scores are.
    pub fn aim(&mut self, gap: f64) {
        let sum = |of: &dyn Fn(&HostState) -> f64| {
            self.hosts.iter().filter(|host| !host.members.is_empty()).map(of).sum::<f64>()
        };
        let time_price = sum(&|host| host.time_price);
        let (level, mean) = (sum(&|host| host.busy * host.time_price) / time_price, time_price / sum(&|_| 1.0));
        if !level.is_normal() {
            return;
        }
        (self.target, self.softness) = (level, level * gap);
        for host in &mut self.hosts {
            let behind = ((host.busy - level) / self.softness).clamp(-1.0, 1.0);
            host.time_price = (host.time_price / mean * (1.0 + TIME_PRICE_STEP * behind)).clamp(0.01, 100.0);
        }
    }
}
