//! A plan over the horizon for the work that may use a pool of hosts, beside the work that is expected to come.

use wattplan_forecast::Demand;
use wattplan_model::{HOUR, Seconds};

use super::relaxation::{Relaxation, Supply};
use super::slots::Slots;
use crate::problem::Price;

/// Work is held only while this share of the free capacity would do, since room is never used to the last core.
pub(super) const SAFE_SHARE: f64 = 0.9;
/// Only this share of the work that is expected is counted on. Staying ahead of work that never comes costs more than
/// catching up with a surprise.
const TRUST: f64 = 0.5;
/// The past says less and less, and a third as much of what comes this much later.
const TRUST_SPAN: Seconds = 12.0 * HOUR;

/// By slot, what work that must start by then is expected to cost. It is infinite where waiting is unsafe.
/// `due` is the work that would be done in each slot if all waited until its latest start, and `share` is the pool's
/// part of the cluster.
pub(super) fn prices(slots: &Slots, supply: &[Supply], due: &[f64], demand: &Demand, share: f64) -> Vec<Price> {
    let mut relaxation = Relaxation::new(supply);
    due.iter().enumerate().for_each(|(slot, &work)| relaxation.add(0, slot, work));
    // A busy cluster has no room to catch up, so it counts on more.
    let last = slots.len() - 1;
    let busyness = share * demand.rate() * slots.length(last) / supply[last].at(Price::INFINITY).max(1.0);
    let trust = |time: Seconds| busyness.clamp(TRUST, 1.0) * (-time / TRUST_SPAN).exp();
    for (slack, rate) in demand.by_slack() {
        for slot in 0..slots.len() {
            let arrival = slots.start(slot) + slots.length(slot) / 2.0;
            // Of a window that reaches past the horizon, only that part counts which lies within it.
            let within = ((slots.end() - arrival) / slack).min(1.0);
            relaxation.add(
                slot,
                slots.at(arrival + slack),
                within * share * rate * trust(arrival) * slots.length(slot),
            );
        }
    }
    let mut prices = relaxation.prices();
    let mut spare = 0.0;
    let is_short = |slot: usize| {
        spare += SAFE_SHARE * supply[slot].at(Price::INFINITY) - due[slot];
        spare < 0.0
    };
    let unsafe_until =
        (0..slots.len()).map(is_short).zip(1..).filter(|&(is_short, _)| is_short).last().map_or(0, |(_, end)| end);
    prices[..unsafe_until].fill(Price::INFINITY);
    prices
}
