//! A plan over the horizon for the work that may use a pool of hosts, beside the work that is expected to come.

use wattplan_forecast::Demand;
use wattplan_model::{HOUR, Seconds};

use super::relaxation::{Relaxation, Supply};
use super::slots::Slots;
use crate::problem::Price;

/// Work is held only while this share of the free capacity would do, since room is never used to the last core.
pub(super) const SAFE_SHARE: f64 = 0.9;
pub(crate) fn knob(at: usize) -> f64 {
    static K: std::sync::LazyLock<Vec<f64>> = std::sync::LazyLock::new(|| {
        std::env::var("K").unwrap_or("0,0.5,12,1.03,1".into()).split(',').map(|it| it.parse().unwrap()).collect()
    });
    K[at]
}

/// By slot, what work that must start by then is expected to cost. It is infinite where waiting is unsafe.
/// `due` is the work that would be done in each slot if all waited until its latest start, and `share` is the pool's
/// part of the cluster.
pub(super) fn prices(slots: &Slots, supply: &[Supply], due: &[f64], demand: &Demand, share: f64) -> Vec<Price> {
    let mut relaxation = Relaxation::new(supply);
    due.iter().enumerate().for_each(|(slot, &work)| relaxation.add(0, slot, work));
    let trust = |time: Seconds| knob(1) * (-time / (knob(2) * HOUR)).exp();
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
